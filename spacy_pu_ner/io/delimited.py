"""Split CSV and TSV files into cells."""

import csv
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from .files import get_format, make_input_error, read_lines
from .sheets import Rows

MAX_ROWS_ABOVE_HEADER = 100
# Longer than any document, yet an unclosed quote cannot load a whole corpus into memory.
MAX_CELL_LENGTH = 20_000_000
_DELIMITERS = "\t;|,"
# For a single column, in which commas are text: a character that text never has.
_NO_DELIMITER = "\uffff"
_QUOTING_HINT = 'Put quotes around a cell that holds one, and double those inside: "a ""b"" c".'


def load_delimited(path: Path, encoding: str | None, score_header: Callable[..., int]) -> Rows:
    """Stream the rows of a file, with the delimiter that its header has.

    path (Path): The file.
    encoding (str | None): As for `open_text`.
    score_header (Callable[..., int]): Counts the known column names in a row; 0 if no header.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    lines = islice(read_lines(path, encoding), MAX_ROWS_ABOVE_HEADER + 1)
    sample = [line[:10_000] for _, line in lines]
    delimiter, header_index = _detect_delimiter(sample, score_header)
    header = sample[header_index] if sample else ""
    tab_count = header.count("\t")
    is_plain = delimiter == "\t" and _is_plain_tsv(path, encoding, header_index, tab_count)
    is_tsv = delimiter == "\t" or (delimiter == _NO_DELIMITER and get_format(path) == ".tsv")
    numbered_lines = read_lines(path, encoding, newline="")
    for number, line in islice(numbered_lines, header_index):
        yield number, _split_line(line[:10_000], delimiter)  # A title can have any quoting.
    reader = csv.reader(
        (line for _, line in numbered_lines),
        delimiter=delimiter,
        strict=True,
        quoting=csv.QUOTE_NONE if is_plain else csv.QUOTE_MINIMAL,
        skipinitialspace=0 < header.count(delimiter) == header.count(f"{delimiter} "),
    )
    number = header_index + 1
    try:
        for cells in reader:
            end = header_index + reader.line_num
            if is_tsv and end > number and any(_contains_row(cell, tab_count) for cell in cells):
                problem = f"a quoted cell extends to line {end} and may hold several rows."
                hint = "Give each line the header's number of tabs, or save the file as CSV."
                raise make_input_error(path, number, f"{problem} {hint}")
            yield number, cells
            number = end + 1
    except csv.Error:
        problem = f"a cell has an unmatched quote, or is over {MAX_CELL_LENGTH:,} characters."
        raise make_input_error(path, number, f"{problem} {_QUOTING_HINT}") from None


def _split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _detect_delimiter(lines: list[str], score_header: Callable[..., int]) -> tuple[str, int]:
    """Find the delimiter and the header's index. Prose would mislead `csv.Sniffer`."""
    for index, line in enumerate(lines):
        rows = {d: _split_line(line, d) for d in _NO_DELIMITER + _DELIMITERS}
        best = max(rows, key=lambda delimiter: score_header(rows[delimiter]))
        if score_header(rows[best]):
            return best, index
    lines = [line for line in lines if line.strip()]
    counts = {d: sum(len(_split_line(line, d)) > 1 for line in lines) for d in _DELIMITERS}
    best = max(counts, key=counts.__getitem__)
    if lines and (2 * counts[best] >= len(lines) or len(_split_line(lines[0], best)) > 1):
        return best, 0
    return _NO_DELIMITER, 0


def _is_plain_tsv(path: Path, encoding: str | None, header_index: int, tab_count: int) -> bool:
    """Quotation marks are text if each line is a whole row, and one is invalid as quoted TSV."""
    has_invalid_line = False
    for _, line in islice(read_lines(path, encoding), header_index, None):
        if line.strip() and line.count("\t") != tab_count:
            return False
        if '"' in line and not has_invalid_line:
            try:
                next(csv.reader([line], delimiter="\t", strict=True))
            except csv.Error:
                has_invalid_line = True
    return has_invalid_line


def _contains_row(cell: str, tab_count: int) -> bool:
    lines: Iterator[str] = islice(cell.split("\n"), 1, None)
    return any(min(tab_count, 1) <= line.strip().count("\t") <= tab_count for line in lines)
