"""Find a table's header in any tabular source, and write CSV that a spreadsheet leaves alone."""

import csv
import io
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from .delimited import MAX_ROWS_ABOVE_HEADER, load_delimited
from .files import Location, get_format, make_input_error
from .sheets import (
    InvalidCell,
    Rows,
    Sheet,
    format_cell,
    is_dataframe,
    load_dataframe,
    load_parquet,
    load_workbook,
)

logger = logging.getLogger(__name__)

TABLE_FORMATS = (".csv", ".tsv", ".xlsx", ".parquet")
# Excel takes a file for UTF-8 only by its byte-order mark.
CSV_ENCODING = "utf-8-sig"

_FORMULA = r"[\t\r] | \s*[=+\-@＝＋－＠]"
# Text that a spreadsheet would run or rewrite. It is written behind one more apostrophe.
_NEEDS_APOSTROPHE = re.compile(
    rf"""'*(?:
        {_FORMULA}
        | (?: \d[\d.,:/%e+-]{{2,}} | true | false                             # 007, 1/2, 1e5
            | (?:jan|feb|mar|march|apr|may|jun|jul|aug|sept?|oct|nov|dec)[ -]?\d+  # SEPT2
        )\Z
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_IS_FORMULA = re.compile(rf"(?![+-]\d+(\.\d+)?\Z) (?: {_FORMULA} )", re.VERBOSE)
_NAME_SEPARATORS = re.compile(r"[\s_-]+")

# A path, or a pandas, Polars or Arrow table.
type Source = str | PathLike | Any


class Table(NamedTuple):
    """The non-empty rows of a sheet below its header, or all of them if `names` is empty."""

    origin: Path | str
    title: str
    names: list[str]
    rows: Rows

    def find_column(self, *candidates: str) -> int | None:
        """The index of the column named by the first candidate, or else by exactly one other."""
        keys = list(map(normalize_column_name, self.names))
        for names in candidates[:1], candidates[1:]:
            accepted = set(map(normalize_column_name, names))
            indices = [index for index, key in enumerate(keys) if key in accepted]
            if len(indices) > 1:
                first, second = (self.names[index] for index in indices[:2])
                problem = f"both {first!r} and {second!r} could be the {candidates[0]!r} column."
                hint = "Rename one, or select one with a --*-column option."
                raise make_input_error(self.origin, "header", f"{problem} {hint}")
            if indices:
                return indices[0]
        return None

    def get_text(self, location: Location, cell: Any) -> str:
        """The text of a cell in a required column."""
        if isinstance(cell, InvalidCell):
            raise make_input_error(self.origin, location, f"a cell {cell.problem}")
        if isinstance(cell, list | dict | bytes):
            raise make_input_error(self.origin, location, f"expected text, got {cell!r:.60}.")
        return format_cell(cell)


def is_source(value: object) -> bool:
    """Whether `value` is an argument for a reader, and not the texts or terms themselves."""
    return isinstance(value, str | PathLike) or is_dataframe(value)


def normalize_column_name(name: str) -> str:
    """What the spellings of a column name ("Entity type", "entity_type") have in common."""
    return _NAME_SEPARATORS.sub("", name).casefold()


def read_tables(
    source: Source,
    encoding: str | None,
    score_names: Callable[[set[str]], int],
    *,
    keep_empty: bool = False,
) -> list[Table]:
    """Open the sheets that have a header or, if none has, all that have rows.

    source (Source): The Path of a file in one of `TABLE_FORMATS`, or a DataFrame.
    encoding (str | None): As for `open_text`.
    score_names (Callable[[set[str]], int]): Counts the known names among a row's normalised
        cells, or returns 0 if a required name is missing.
    keep_empty (bool): Whether to keep the rows of nulls in a DataFrame or a Parquet file.
    """

    def score_header(cells: list[Any]) -> int:
        return score_names({normalize_column_name(c[:200]) for c in cells if isinstance(c, str)})

    if not isinstance(source, Path):
        sheets = [Sheet("", load_dataframe(source))]
    elif get_format(source) == ".xlsx":
        sheets = load_workbook(source)
    elif get_format(source) == ".parquet":
        sheets = [Sheet("", load_parquet(source))]
    else:
        sheets = [Sheet("", load_delimited(source, encoding, score_header))]
    origin = source if isinstance(source, Path) else "The DataFrame"
    keep_empty = keep_empty and (not isinstance(source, Path) or get_format(source) == ".parquet")
    tables = [t for s in sheets if (t := _split_header(origin, s, score_header, keep_empty))]
    if not any(table.names for table in tables):
        return tables
    for table in tables:
        if not table.names:
            logger.warning(f"Skipping sheet {table.title!r} of {origin}, which has no header.")
    return [table for table in tables if table.names]


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a table whose text stays text in a spreadsheet and reads back exactly as terms.

    path (str | Path): The file to write.
    header (Sequence[str]): The column names.
    rows (Iterable[Iterable[object]]): The cells. Give numbers as numbers, so that they sort.
    """
    delimiter = "\t" if get_format(Path(path)) == ".tsv" else ","
    content = format_rows((map(escape_text, row) for row in [header, *rows]), delimiter)
    Path(path).write_text(content, CSV_ENCODING, newline="")


def format_rows(rows: Iterable[Iterable[object]], delimiter: str = ",") -> str:
    """Format cells that have already been escaped."""
    lines = io.StringIO()
    # Quotes keep "a;=b" in one cell where a spreadsheet also splits at semicolons.
    csv.writer(lines, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return lines.getvalue()


def escape_text(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would run or convert."""
    return f"'{cell}" if isinstance(cell, str) and _NEEDS_APOSTROPHE.match(cell) else cell


def escape_formula(cell: object) -> object:
    """Prefix an apostrophe only to formulas, so that a join key such as 007 or -5 is unchanged."""
    return f"'{cell}" if isinstance(cell, str) and _IS_FORMULA.match(cell) else cell


def unescape_text(cell: str) -> str:
    """Invert `escape_text`."""
    return cell[1:] if cell.startswith("'") and _NEEDS_APOSTROPHE.match(cell, 1) else cell


def _count_values(cells: list[Any]) -> int:
    return sum(bool(format_cell(cell).strip()) for cell in cells)


def _split_header(
    origin: Path | str, sheet: Sheet, score: Callable[..., int], keep_empty: bool
) -> Table | None:
    above: list[tuple[Location, list[Any]]] = []
    max_width = previous_width = 0
    for location, cells in islice(sheet.rows, MAX_ROWS_ABOVE_HEADER + 1):
        width, name_count = _count_values(cells), score(cells)
        # A data cell can equal a column name. Titles are narrower, or end with a blank row.
        is_table_start = width > max_width or (width <= 2 and not previous_width)
        if name_count > 1 or (name_count and is_table_start):
            names = [format_cell(cell).strip() for cell in cells]
            rows = sheet.rows if keep_empty else _pad_rows(origin, sheet, names)
            return Table(origin, sheet.title, names, rows)
        above.append((location, cells))
        max_width, previous_width = max(max_width, width), width
    rows = (row for row in chain(above, sheet.rows) if _count_values(row[1]))
    return Table(origin, sheet.title, [], rows) if max_width else None


def _pad_rows(origin: Path | str, sheet: Sheet, names: list[str]) -> Rows:
    """Skip empty rows and repeated headers. A missing cell becomes None."""
    width = len(names)
    for location, cells in sheet.rows:
        if (cells == names and width > 1) or not any(map(str.strip, map(format_cell, cells))):
            continue
        if len(cells) != width:
            # Under 3 or more names, even a blank surplus cell can mean that the rest have shifted.
            is_shifted = len(cells) > width and (width > 2 or _count_values(cells[width:]))
            if is_shifted and not sheet.title:
                problem = f"{len(cells)} cells under a header of {width}."
                hint = "Put double quotes around a cell that holds the delimiter."
                raise make_input_error(origin, location, f"{problem} {hint}")
            cells = cells[:width] + ["" if sheet.title else None] * (width - len(cells))
        yield location, cells
