"""Find the terms, labels, ids and synonyms in a table."""

import ast
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from .files import Location, get_plain_name, make_input_error
from .sheets import format_cell
from .tables import Table, normalize_column_name, unescape_text

logger = logging.getLogger(__name__)

# Normalised column names. The first of each has precedence.
_TERM_NAMES = (
    *("term", "terms", "name", "names", "pattern", "text", "entity", "entityname", "word"),
    *("phrase", "keyword", "mention", "preferredterm", "preferredname", "preferredlabel"),
)
_LABEL_NAMES = ("label", "labels", "type", "category", "class", "tag", "entitytype", "entitylabel")
_ID_NAMES = ("id", "kbid", "conceptid", "entityid", "termid", "classid", "identifier", "cui")
_SYNONYM_NAME = re.compile(r"(synonym|alias|variant|alt(ernat(e|ive))?(name|label))(e?s)?\d*")
_METADATA_NAME = re.compile(r"(description|definition|comment|note|source|code|count|url)s?")
_LAYOUT_HINT = (
    "Add a header with 'term' and 'label' columns, or select the columns with --term-column and "
    "--label-column. For a column per label, write the labels in upper case in the first row."
)

# A location, a label, an id or "", and the names: a term or a token pattern, then its synonyms.
type Entry = tuple[Location, str, str, list[Any]]


class TermColumns(NamedTuple):
    """The column names that the user has selected."""

    term: str | None = None
    label: str | None = None
    id: str | None = None
    # With several files, the selected names apply to those that have them.
    is_required: bool = True

    def get_candidates(self, role: str) -> tuple[str, ...]:
        """The normalised names that the "term", "label" or "id" column may have."""
        defaults = {"term": _TERM_NAMES, "label": _LABEL_NAMES, "id": _ID_NAMES}[role]
        selected = {normalize_column_name(name) for name in self[:3] if name}
        defaults = tuple(name for name in defaults if name not in selected)
        if not (name := getattr(self, role)):
            return defaults
        return normalize_column_name(name), *(() if self.is_required else defaults)

    def score_names(self, names: set[str]) -> int:
        """Count the roles that a header's names have. It must have a term column."""
        matches = [not names.isdisjoint(self.get_candidates(r)) for r in ("term", "label", "id")]
        return sum(matches) if matches[0] else 0


def read_term_table(
    table: Table, columns: TermColumns, get_label: Callable[[], str]
) -> Iterator[Entry]:
    """Stream a table's entries. `get_label` supplies the label if no column has it."""
    if not table.names and not (columns.term and columns.is_required):
        return _read_without_header(table, get_label)
    term, label, id_ = (_find_role(table, columns, role) for role in ("term", "label", "id"))
    keys = list(map(normalize_column_name, table.names))
    others = [index for index, key in enumerate(keys) if key and index not in (term, label, id_)]
    synonyms = [index for index in others if _SYNONYM_NAME.fullmatch(keys[index])]
    unknown = [i for i in others if i not in synonyms and not _METADATA_NAME.fullmatch(keys[i])]
    is_selected = columns.term and normalize_column_name(columns.term) in keys
    if term is None or (label is None and unknown and not is_selected):
        raise InputError(
            f"{table.origin} has no 'term' and 'label' columns among {table.names!r:.200}. Select "
            "them with --term-column and --label-column. With only --term-column, the file name "
            "is the label."
        )
    return _read_rows(table, term, get_label() if label is None else label, id_, synonyms)


def _find_role(table: Table, columns: TermColumns, role: str) -> int | None:
    index = table.find_column(*columns.get_candidates(role) or [role])
    if index is None and columns.is_required and (name := getattr(columns, role)):
        names = table.names or next(table.rows)[1]
        raise InputError(f"{table.origin} has no {role} column {name!r} among {names!r:.200}.")
    return index


def _read_rows(
    table: Table, term: int, label: int | str, id_: int | None, synonyms: list[int]
) -> Iterator[Entry]:
    def get_text(location: Location, cell: Any) -> str:
        if type(cell) is str and cell[:1] != "'":
            return cell
        return unescape_text(table.get_text(location, cell))

    rows = list(table.rows) if synonyms else table.rows
    separators = {index: _detect_separator(table, index, rows) for index in synonyms}
    for location, cells in rows:
        name = cells[term]
        if not isinstance(name, list) and not (name := get_text(location, name)).strip():
            problem = "the term is missing. Give one, or remove the row."
            raise make_input_error(table.origin, location, problem)
        names = [name]
        for index, separator in separators.items():
            if isinstance(cell := _parse_list(cells[index]), list):
                names += [table.get_text(location, item) for item in cell]
            elif cell:
                names += get_text(location, cell).replace("\n", separator).split(separator)
        yield (
            location,
            label if isinstance(label, str) else get_text(location, cells[label]),
            "" if id_ is None else get_text(location, cells[id_]).strip(),
            names,
        )


def _parse_list(cell: Any) -> Any:
    """pandas writes a list to CSV as its repr."""
    if isinstance(cell, str) and cell.startswith(("['", '["', "[]")):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(cell)
    return cell


def _detect_separator(table: Table, index: int, rows: Any) -> str:
    """One separator applies to a whole column, since names can contain the others."""

    def iter_cells() -> Iterator[tuple[Location, str]]:
        return ((r[0], cell) for r in rows if isinstance(cell := _parse_list(r[1][index]), str))

    for separator in "|;\n":
        if any(separator in cell for _, cell in iter_cells()):
            return separator
    if table.names[index].lower().endswith(("ms", "es", "ts", "ls")):
        for location, cell in iter_cells():
            if "," in cell:
                problem = f"{cell!r:.60} can be one synonym or several."
                hint = (
                    "Separate synonyms with |. If the commas are part of names, end a cell with |."
                )
                raise make_input_error(table.origin, location, f"{problem} {hint}")
    return "|"


def _read_without_header(table: Table, get_label: Callable[[], str]) -> Iterator[Entry]:
    """Infer the layout: a single list, pairs of a term and a label, or a column per label."""
    rows = list(table.rows)
    texts = [[format_cell(cell).strip() for cell in cells] for _, cells in rows]
    columns = {i: c for i, c in enumerate(zip_longest(*texts, fillvalue="")) if any(c)}
    rows = [(location, cells + [""] * (max(columns) + 1 - len(cells))) for location, cells in rows]
    if len(columns) == 1:
        [(index, (first, *rest))] = columns.items()
        label = get_label()
        # An upper-case first cell above other text could be the label or an acronym.
        if label.isupper() or not first.isupper() or all(cell.isupper() for cell in rest):
            skip = normalize_column_name(first) == normalize_column_name(label)
            return _read_rows(table._replace(rows=iter(rows[skip:])), index, label, None, [])
    elif len(columns) == 2 and (label_index := _find_label_column(table, columns)) is not None:
        [term] = columns.keys() - {label_index}
        logger.info(f"{table.origin} has no header: column {label_index + 1} holds the labels.")
        return _read_rows(table._replace(rows=iter(rows)), term, label_index, None, [])
    else:
        start = next((i for i, row in enumerate(texts) if sum(map(bool, row)) > 1), 0)
        columns = {index: column[start:] for index, column in columns.items()}
        if _is_column_per_label(list(columns.values())):
            logger.info(f"{table.origin} has a column per label.")
            return (
                (location, column[0], "", [unescape_text(table.get_text(location, cells[index]))])
                for index, column in columns.items()
                for location, cells in rows[start + 1 :]
            )
    problem = f"cannot identify the term and label columns in {texts[0]!r:.200}."
    raise make_input_error(table.origin, rows[0][0], f"{problem} {_LAYOUT_HINT}")


def _find_label_column(table: Table, columns: dict[int, tuple[str, ...]]) -> int | None:
    """The column with few distinct values, provided that the first row is data."""
    label_index, term_index = sorted(columns, key=lambda index: len(set(columns[index])))
    labels, terms = columns[label_index], columns[term_index]
    if not all(labels) or not all(terms) or len(set(labels)) == len(set(terms)):
        return None
    stem = get_plain_name(Path(table.origin)).stem
    if stem.isupper() and stem not in labels:  # In LOC.csv, the column can hold countries.
        return None
    is_upper = all(label.isupper() for label in labels)
    is_data = labels[0] in labels[1:] or (is_upper and not terms[0].isupper())
    has_few_values = is_upper or 3 * len(set(labels)) <= len(labels)
    has_words = all(any(map(str.isalpha, label)) for label in set(labels))
    return label_index if is_data and has_few_values and has_words else None


def _is_column_per_label(columns: list[tuple[str, ...]]) -> bool:
    """Independent lists have upper-case headings or unequal lengths, and few duplicates."""
    lengths = set()
    for heading, *cells in columns:
        key, values = normalize_column_name(heading), list(filter(None, cells))
        is_role = key in _LABEL_NAMES + _ID_NAMES or _SYNONYM_NAME.fullmatch(key)
        if not key or is_role or _METADATA_NAME.fullmatch(key) or heading in values:
            return False
        if len(set(values)) < 0.7 * len(values):
            return False
        lengths.add(len(values) if all(cells[: len(values)]) else -1)
    is_ragged = len(lengths) > 1 and -1 not in lengths
    return is_ragged or all(column[0].isupper() for column in columns)
