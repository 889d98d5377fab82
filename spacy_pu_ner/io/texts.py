"""Stream documents from every format of TEXTS."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab

from ..errors import InputError
from .conll import CONLL_FORMATS, join_sentences, read_documents
from .files import (
    LONE_SURROGATE,
    Location,
    find_files,
    get_format,
    make_input_error,
    open_text,
    read_lines,
)
from .prose import detect_wrap_width, unwrap_lines
from .records import read_records
from .sheets import format_cell
from .tables import TABLE_FORMATS, Source, is_source, normalize_column_name, read_tables

logger = logging.getLogger(__name__)

MAX_DOCUMENT_LENGTH = 10_000_000
_WRAP_SAMPLE_LINES = 500
_FORMATS = (".txt", ".md", ".markdown", ".json", ".jsonl", ".spacy", *TABLE_FORMATS, *CONLL_FORMATS)

type _Rows = Iterator[tuple[Location, dict[str, Any]]]


def read_texts(
    source: Source, encoding: str | None = None, text_column: str | None = None
) -> Iterator[str]:
    """Stream the documents of a file, a directory or a DataFrame. See docs/input.md.

    source (Source): The path and suffixes are checked at once, the contents as they are read.
    encoding (str | None): The encoding of files that are not Unicode.
    text_column (str | None): The column or JSON key that holds the text. By default "text".
    RETURNS (Iterator[str]): The text of each document.
    """
    return (row[text_column or "text"] for row in read_rows(source, encoding, text_column))


def iter_texts(
    texts: Source | Iterable[str | Doc], encoding: str | None = None, text_column: str | None = None
) -> Iterator[str]:
    """Stream the texts of a source, as `read_texts` does, or of an iterable of strings or Docs."""
    items: Any = read_texts(texts, encoding, text_column) if is_source(texts) else texts
    for text in items:
        if not isinstance(text, str | Doc):
            raise InputError(f"One of the texts is {text!r:.40}. Give each as a string or a Doc.")
        yield text if isinstance(text, str) else text.text


def read_rows(
    source: Source, encoding: str | None = None, text_column: str | None = None
) -> Iterator[dict[str, Any]]:
    """Like `read_texts`, but yield each text with the other fields of its row, or its "file"."""
    key = text_column or "text"
    if not is_source(source):
        raise InputError(f"source must be a path or a DataFrame, got {type(source).__name__}.")
    if not isinstance(source, str | PathLike):
        return _check_rows(_read_table(source, encoding, key), key, "The DataFrame")
    root = Path(source)
    return chain.from_iterable(
        _check_rows(_read_file(file, root, encoding, key), key, file)
        for file in find_files(root, _FORMATS)
    )


def read_docs(path: Path) -> Iterator[Doc]:
    """The documents of a DocBin, with a separate vocabulary."""
    try:
        yield from DocBin().from_disk(path).get_docs(Vocab())
    except (OSError, ValueError, KeyError, TypeError) as error:
        hint = "Check that it is readable, complete and written by DocBin.to_disk."
        raise InputError(f"Cannot read {path} as a DocBin. {hint}") from error


def validate_text(text: str, origin: Path | str, location: Location) -> str:
    """Enforce the length limit, and replace lone surrogates, which spaCy cannot encode."""
    if len(text) > MAX_DOCUMENT_LENGTH:
        problem = f"the document is longer than {MAX_DOCUMENT_LENGTH:,} characters."
        raise make_input_error(origin, location, f"{problem} Split it into shorter ones.")
    try:
        text.encode()
    except UnicodeEncodeError:
        return LONE_SURROGATE.sub("\ufffd", text)
    return text


def _check_rows(rows: _Rows, key: str, origin: Path | str) -> Iterator[dict[str, Any]]:
    for location, row in rows:
        row[key] = validate_text(row[key], origin, location)
        yield row


def _read_file(path: Path, root: Path, encoding: str | None, key: str) -> _Rows:
    suffix = get_format(path)
    if suffix in TABLE_FORMATS:
        yield from _read_table(path, encoding, key)
    elif suffix in (".json", ".jsonl"):
        yield from _read_json(path, encoding, key)
    elif suffix in CONLL_FORMATS:
        for sentences in read_documents(path, encoding):
            yield sentences[0][0].line, {key: join_sentences(sentences)}
    elif suffix == ".spacy":
        for number, doc in enumerate(read_docs(path), 1):
            yield f"document {number}", {key: doc.text}
    elif suffix == ".txt" and path == root:
        yield from _read_paragraphs(path, encoding, key)
    else:
        name = path.name if path == root else path.relative_to(root).as_posix()
        yield 1, {"file": name, key: _read_document(path, encoding)}


def _read_paragraphs(path: Path, encoding: str | None, key: str) -> _Rows:
    lines = read_lines(path, encoding)
    sample = [line[:200] for _, line in islice(read_lines(path, encoding), _WRAP_SAMPLE_LINES)]
    if width := detect_wrap_width(sample):
        logger.info(f"{path} is wrapped at about {width} columns: a paragraph is a document.")
        lines = unwrap_lines(lines, width)
    return ((number, {key: text}) for number, line in lines if (text := line.rstrip()))


def _read_document(path: Path, encoding: str | None) -> str:
    with open_text(path, encoding) as stream:
        text = stream.read(MAX_DOCUMENT_LENGTH + 1)
    lines = text.splitlines(keepends=True)
    if width := detect_wrap_width(lines[:_WRAP_SAMPLE_LINES]):
        return "".join(paragraph for _, paragraph in unwrap_lines(enumerate(lines), width))
    return text


def _read_json(path: Path, encoding: str | None, key: str) -> _Rows:
    for location, row in read_records(path, encoding):
        if key not in row:
            expected = normalize_column_name(key)
            row = {key if normalize_column_name(k) == expected else k: v for k, v in row.items()}
        if key not in row:
            problem = (
                f'there is no "{key}" key. Select one of {list(row)!r:.200} with --text-column.'
            )
            raise make_input_error(path, location, problem)
        if not isinstance(row[key], str):
            problem = f'"{key}" is not a string. Write each row as {{"{key}": "..."}}.'
            raise make_input_error(path, location, problem)
        yield location, row


def _read_table(source: Source, encoding: str | None, key: str) -> _Rows:
    expected = normalize_column_name(key)

    def score_names(names: set[str]) -> int:
        return len(names & {expected, "id"}) if expected in names else 0

    for table in read_tables(source, encoding, score_names, keep_empty=True):
        if (index := table.find_column(key)) is None:
            location, cells = next(table.rows)
            first_row = list(filter(None, map(format_cell, cells)))
            problem = (
                f"there is no header with a {key!r} column. The first row is {first_row!r:.200}."
            )
            hint = "Select a column with --text-column, or add a header."
            raise make_input_error(table.origin, location, f"{problem} {hint}")
        names = _deduplicate_names([key if i == index else n for i, n in enumerate(table.names)])
        for location, cells in table.rows:
            if isinstance(location, int):  # In a text file, None is a cell that the line lacks.
                if cells[index] is None:
                    problem = f"the row ends early, with no {key!r} cell. Complete or remove it."
                    raise make_input_error(table.origin, location, problem)
                cells = [cell or "" for cell in cells]
            cells[index] = table.get_text(location, cells[index])
            yield location, {name: cell for name, cell in zip(names, cells, strict=True) if name}


def _deduplicate_names(names: list[str]) -> list[str]:
    """Number repeated column names as pandas does: note, note.1."""
    counts = (names[:index].count(name) for index, name in enumerate(names))
    return [f"{name}.{n}" if name and n else name for name, n in zip(names, counts, strict=True)]
