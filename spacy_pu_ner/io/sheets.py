"""Load the rows of workbooks, Parquet files and DataFrames."""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from .files import Location

type Rows = Iterator[tuple[Location, list[Any]]]


class Sheet(NamedTuple):
    """The rows of a table, header included. An empty cell is "" or None."""

    title: str
    rows: Rows


class InvalidCell(str):
    """A workbook cell that has lost its text, which is an error only in a required column."""

    problem: str


def is_dataframe(source: object) -> bool:
    """Whether `source` is a pandas or Polars DataFrame, or an Arrow table."""
    return hasattr(source, "columns") and hasattr(source, "__arrow_c_stream__")


def format_cell(value: Any) -> str:
    """A cell's text. A column of integers that has a missing value holds floats in pandas."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def load_dataframe(frame: Any) -> Rows:
    """Stream a DataFrame's column names and then its rows."""
    if not hasattr(frame, "iloc"):
        import pyarrow

        table = pyarrow.table(frame)
        yield from _iter_batches(table.column_names, table.to_batches(1_000))
        return
    # Arrow would refuse the columns of mixed types that pandas allows.
    frame = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
    if list(frame.columns) != list(range(frame.shape[1])):
        yield "header", list(map(str, frame.columns))
    values = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    for number, cells in enumerate(values, 1):
        yield f"row {number}", [c.tolist() if hasattr(c, "tolist") else c for c in cells]


def load_parquet(path: Path) -> Rows:
    """Stream a Parquet file's column names and then its rows."""
    import pyarrow.parquet  # Slow to import.

    try:
        with path.open("rb") as stream, pyarrow.parquet.ParquetFile(stream) as file:
            yield from _iter_batches(file.schema_arrow.names, file.iter_batches(1_000))
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None


def load_workbook(path: Path) -> list[Sheet]:
    """Load every sheet of an XLSX file, with each cell as the text that it displays."""
    sheets = _load_cells(path, data_only=False)
    has_formulas = any(c.data_type == "f" for rows in sheets.values() for r in rows for c in r)
    results = _load_cells(path, data_only=True) if has_formulas else sheets
    return [Sheet(title, _format_rows(title, sheets[title], results[title])) for title in sheets]


def _iter_batches(names: list[str], batches: Iterable[Any]) -> Rows:
    yield "header", names
    columns = ([column.to_pylist() for column in batch.columns] for batch in batches)
    for number, cells in enumerate((row for c in columns for row in zip(*c, strict=True)), 1):
        yield f"row {number}", list(cells)


def _load_cells(path: Path, *, data_only: bool) -> dict[str, list[Sequence[Any]]]:
    import openpyxl  # Slow to import.

    try:
        # Its warnings are about styles and validation rules, which do not matter here.
        with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            sheets = openpyxl.load_workbook(stream, read_only=True, data_only=data_only).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # Some programs state a size that truncates the table.
            return {sheet.title: list(sheet.rows) for sheet in sheets}
    except Exception as error:  # A damaged workbook can raise nearly anything.
        hint = "Save it again as XLSX with no password, or as CSV."
        raise InputError(f"Cannot read the workbook {path} ({error}). {hint}") from None


def _format_rows(title: str, rows: list[Sequence[Any]], results: list[Sequence[Any]]) -> Rows:
    for number, pair in enumerate(zip(rows, results, strict=True), 1):
        cells = map(_format_workbook_cell, *pair, strict=True)
        yield f"sheet {title!r}, row {number}", list(cells)


def _format_workbook_cell(cell: Any, result: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = result.value
    # A program that writes a formula without computing it stores no result, or 0.
    if cell.data_type == "f" and result.data_type == "n" and not value:
        problem = "is a formula with no stored result. Open the file in a spreadsheet and save it."
        return _make_invalid_cell(str(cell.value), problem)
    if result.data_type == "e" or isinstance(value, date | time | timedelta):
        problem = f"was converted to {value} by the spreadsheet. Format it as text and retype it."
        return _make_invalid_cell(str(value), problem)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) and set(result.number_format) == {"0"}:
        return str(value).zfill(len(result.number_format))
    # Each half of an emoji has an escape of its own.
    text = unescape(format_cell(value))
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _make_invalid_cell(text: str, problem: str) -> InvalidCell:
    cell = InvalidCell(text)
    cell.problem = problem
    return cell
