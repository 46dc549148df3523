"""Write a table as an Excel workbook, in which numbers are rounded only on display."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import polars as pl

from costspan.exceptions import InputError
from costspan.io.output import scratch_folder
from costspan.preprocessing.cells.typed import shown

if TYPE_CHECKING:
    from xlsxwriter import Workbook
    from xlsxwriter.worksheet import Worksheet

MOST_ROWS = 2**20 - 1
"""The rows of a sheet, below its header."""
_MOST_EXACT = 10**15  # A spreadsheet keeps 15 digits of a number.
_FIRST_YEAR = 1901  # Excel's calendar starts in 1900, and is wrong about that year.
_WIDTHS = 10, 50
_ARROW = 3  # The width of a filter's arrow in the header.
_SAMPLE = 200  # The rows by which the columns' widths are set.


def check_fits_sheet(rows: int, path: Path) -> None:
    """Refuse more rows than a sheet has."""
    if rows > MOST_ROWS:
        raise InputError(
            f"{path} would have more than the {MOST_ROWS:,} rows of a sheet. End the name in .csv "
            "or .parquet or, in predict, keep the rows of one action with --only."
        )


def write_workbook(batches: Iterable[pl.DataFrame], stream: BinaryIO, path: Path) -> None:
    """Write the batches to one sheet, with few of them in memory. ``path`` is for messages."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with scratch_folder() as folder:
        options = {"constant_memory": True, "tmpdir": folder, "nan_inf_to_errors": True}
        book = Workbook(stream, options | {"use_zip64": True})
        sheet, rows, width = book.add_worksheet(), 0, 0
        try:
            for batch in batches:
                check_fits_sheet(rows + len(batch), path)
                if not width:
                    _write_header(book, sheet, batch)
                if not rows:
                    formats = [book.add_format(_style(column)) for column in batch]
                columns, writers = zip(*(_with_writer(own, sheet) for own in batch), strict=True)
                for row, cells in enumerate(pl.DataFrame(columns).iter_rows(), rows + 1):
                    for k, cell in enumerate(cells):
                        if cell is not None and writers[k](row, k, cell, formats[k]):
                            raise InputError(
                                f"Column {columns[k].name!r} has more text in row {row:,} than a "
                                f"cell of {path} can hold. Leave the column out, or write CSV."
                            )
                rows, width = rows + len(batch), batch.width
            sheet.autofilter(0, 0, rows, width - 1)
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None


def _write_header(book: "Workbook", sheet: "Worksheet", batch: pl.DataFrame) -> None:
    for k, column in enumerate(batch.head(_SAMPLE)):
        texts = [] if column.dtype.is_float() else shown(column).drop_nulls().to_list()
        longest = max(len(column.name) + _ARROW, *map(len, texts), _WIDTHS[0])
        sheet.set_column(k, k, min(longest + 2, _WIDTHS[1]))
        sheet.write_string(0, k, column.name, book.add_format({"bold": True} | _alignment(column)))
    sheet.freeze_panes(1, 0)


def _with_writer(column: pl.Series, sheet: "Worksheet") -> tuple[pl.Series, Callable[..., Any]]:
    """Choose how to write a column. What a spreadsheet would change or run is written as text."""
    dtype = column.dtype
    if dtype == pl.Boolean:
        return column, sheet.write_boolean
    if dtype.is_float():
        return column.fill_nan(None), sheet.write_number
    if dtype.is_integer() and (column.cast(float).abs() < _MOST_EXACT).all():
        return column, sheet.write_number
    is_local_date = dtype in (pl.Date, pl.Datetime) and not getattr(dtype, "time_zone", None)
    if is_local_date and column.dt.year().is_between(_FIRST_YEAR, 9999).all():
        return column, sheet.write_datetime
    return shown(column), sheet.write_string


def _alignment(column: pl.Series) -> dict[str, object]:
    """Put numbers to the right, clear of the filter's arrow and of the text that follows."""
    return {"align": "right", "indent": 2} if column.dtype.is_numeric() else {"align": "left"}


def _style(column: pl.Series) -> dict[str, object]:
    return _alignment(column) | {"num_format": _number_format(column)}


def _number_format(column: pl.Series) -> str:
    """Choose how a column is shown: with about three digits for the typical one of its numbers."""
    dtype = column.dtype
    if dtype in (pl.Date, pl.Datetime):
        return "yyyy-mm-dd" if dtype == pl.Date else "yyyy-mm-dd hh:mm:ss"
    if dtype == pl.Boolean:
        return '"TRUE";"TRUE";"FALSE"'  # Or LibreOffice would show 1 and 0.
    if not dtype.is_float():
        return "0" if dtype.is_integer() else "@"
    sizes = column.filter(column.is_finite() & (column != 0)).abs()
    if (sizes == sizes.round()).all():  # Later numbers may have decimals, which this still shows.
        return "General"
    typical: Any = sizes.quantile(0.5)
    return "#,##0.00" if typical > 1 else "0.000" if typical >= 0.01 else "0.00000"
