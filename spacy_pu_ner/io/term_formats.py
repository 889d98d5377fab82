"""Stream the entries of every format of TERMS."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from ..errors import InputError
from .files import find_files, get_format, get_plain_name, make_input_error, read_lines
from .records import read_json_values, read_records
from .tables import TABLE_FORMATS, Source, Table, is_source, read_tables
from .term_tables import Entry, TermColumns, read_term_table

_FORMATS = (".txt", ".json", ".jsonl", ".obo", *TABLE_FORMATS)
# Numbers stay as typed, and pairs keep both lists of a label that is given twice.
_LITERAL_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=tuple)
_OBO_SYNONYM = re.compile(r'"((?:[^"\\]|\\.)*)"\s*(\w*)')
_OBO_ESCAPE = re.compile(r"\\(.)")


def read_entries(
    sources: Iterable[Source],
    encoding: str | None,
    columns: TermColumns,
    map_label: Callable[[Callable[[], str]], str] = lambda get_label: get_label(),
) -> Iterator[tuple[Path | str, Iterator[Entry]]]:
    """Stream each file or DataFrame with its entries.

    map_label (Callable): Gives the label of a list that has none, from the function that derives
        one from its path.
    """
    inputs: list[tuple[Source, Callable[[], str]]] = []
    sources = list(sources)
    for source in sources:
        if not is_source(source):
            raise InputError(f"source must be a path or a DataFrame, got {type(source).__name__}.")
    paths = [Path(source) for source in sources if isinstance(source, str | PathLike)]
    has_label_roots = len(paths) > 1 and all(p.is_dir() and p.name.isupper() for p in paths)
    for source in sources:
        if isinstance(source, str | PathLike):
            files = find_files(Path(source), _FORMATS)
            root = Path(source).parent if has_label_roots else Path(source)
            inputs += [(file, partial(_derive_label, file, root, files)) for file in files]
        else:
            inputs.append((source, _require_label_column))
    columns = columns._replace(is_required=columns.is_required and len(inputs) == 1)
    for source, get_label in inputs:
        origin = source if isinstance(source, Path) else "The DataFrame"
        yield origin, _read_source(source, encoding, columns, partial(map_label, get_label))


def _require_label_column() -> str:
    raise InputError("The DataFrame has no 'label' column. Add one, or give label_column.")


def _derive_label(path: Path, root: Path, files: list[Path]) -> str:
    """The file's name, or that of its upper-case subdirectory: LOC/cities.txt."""
    stem = get_plain_name(path).stem
    directories = [] if path == root else path.relative_to(root).parts[:-1]
    if not directories:
        return stem
    labels = {name for name in (*directories, stem) if name.isupper()}
    if len(labels) == 1:
        return labels.pop()
    if not labels and all(file.parent in (root, path.parent) for file in files):
        return stem
    raise InputError(
        f"The label of {path} could be {stem!r} or {directories[-1]!r}. Write only the label in "
        f"upper case, or move the file into {root} and name it after the label."
    )


def _read_source(
    source: Any, encoding: str | None, columns: TermColumns, get_label: Callable[[], str]
) -> Iterator[Entry]:
    suffix = get_format(source) if isinstance(source, Path) else ""
    if suffix == ".txt":
        yield from _read_list(source, encoding, get_label())
    elif suffix == ".obo":
        yield from _read_obo(source, encoding, get_label())
    elif suffix in (".json", ".jsonl"):
        yield from _read_json(source, encoding, columns, get_label)
    else:
        tables = read_tables(source, encoding, columns.score_names)
        for table in tables:
            # A workbook can have a sheet per label.
            get_sheet_label = partial(str, table.title) if len(tables) > 1 else get_label
            yield from read_term_table(table, columns, get_sheet_label)


def _read_list(path: Path, encoding: str | None, label: str) -> Iterator[Entry]:
    yield 1, label, "", []
    for number, line in read_lines(path, encoding):
        if "\t" in line.strip():
            hint = "Write one term per line, or name the file .tsv if it is a table."
            raise make_input_error(path, number, f"the line has several columns. {hint}")
        yield number, label, "", [line]


def _read_json(
    path: Path, encoding: str | None, columns: TermColumns, get_label: Callable[[], str]
) -> Iterator[Entry]:
    """Read {"LABEL": [terms]}, an array of terms, or records such as entity-ruler patterns."""
    values = read_json_values(path, encoding, _LITERAL_DECODER)
    _, first = next(values, (1, ()))
    pairs: Any = ()
    if isinstance(first, list) and all(isinstance(term, str) for term in first):
        yield from ((1, get_label(), "", [term]) for term in first)
    elif get_format(path) == ".json" and _is_label_mapping(first, columns):
        pairs = first
    else:
        yield from _read_term_records(path, encoding, columns, get_label)
        return
    if (extra := next(values, None)) is not None:
        raise make_input_error(path, extra[0], "expected a single JSON value. Merge the values.")
    for label, terms in pairs:
        location = f"key {label!r}"
        if not isinstance(terms, list) or not all(isinstance(term, str) for term in terms):
            problem = 'the value is not a list of strings. Write {"LABEL": ["term", ...], ...}.'
            raise make_input_error(path, location, problem)
        yield location, label, "", []
        yield from ((location, label, "", [term]) for term in terms)


def _is_label_mapping(value: Any, columns: TermColumns) -> bool:
    """A record has a term column whose value is not a list of strings."""
    return isinstance(value, tuple) and not any(
        columns.score_names({key}) and not (isinstance(v, list) and all(type(x) is str for x in v))
        for key, v in value
    )


def _read_term_records(
    path: Path, encoding: str | None, columns: TermColumns, get_label: Callable[[], str]
) -> Iterator[Entry]:
    records = list(read_records(path, encoding))
    names = list(dict.fromkeys(key for _, record in records for key in record))
    if "pattern" in names and not columns.term:
        columns = columns._replace(
            term="pattern", label=columns.label or "label", is_required=False
        )
        names = list(dict.fromkeys([*names, "label"]))
    rows = ((location, [record.get(name) for name in names]) for location, record in records)
    if names:
        yield from read_term_table(Table(path, "", names, rows), columns, get_label)


def _read_obo(path: Path, encoding: str | None, label: str) -> Iterator[Entry]:
    """Read the name and the exact synonyms of each term that is not obsolete."""
    from obonet.read import get_sections  # Slow to import.

    # The parser needs a blank line before each stanza, and none inside one.
    lines = (
        part
        for _, line in read_lines(path, encoding)
        if (content := line.strip()) and not content.startswith("!")
        for part in (["", content] if content.startswith("[") else [content])
    )
    try:
        _, terms, _, _ = get_sections(lines)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"Cannot read {path} as OBO: {' '.join(str(error).split()):.200}"
        ) from None
    for term in terms:
        if term.get("name") and term.get("is_obsolete") != "true":
            names = [term["name"]]
            for tag in "synonym", "exact_synonym":
                matches = filter(None, map(_OBO_SYNONYM.match, term.get(tag, [])))
                names += [match[1] for match in matches if tag != "synonym" or match[2] == "EXACT"]
            id_ = term.get("id", "")
            yield (
                f"term {id_}",
                label,
                id_,
                [_OBO_ESCAPE.sub(_unescape_obo, name) for name in names],
            )


def _unescape_obo(match: re.Match[str]) -> str:
    return " " if match[1] in "nWt" else match[1]
