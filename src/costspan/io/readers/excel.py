"""Workbooks, whose cells come with types."""

import zipfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from costspan.exceptions import InputError, closest, given_option, listing
from costspan.io import limits
from costspan.io.cells.names import positional_name
from costspan.io.cells.reading import whole_if_possible
from costspan.io.readers.binary import refusing_damage
from costspan.io.readers.layout import Row, find_layout, is_empty
from costspan.io.readers.source import Source
from costspan.io.readers.table import Format, Table

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # Of .xlsx and .ods, and of .xls.


def read(source: Source) -> Iterator[Table]:
    import fastexcel

    with refusing_damage(source, "a workbook", fastexcel.FastExcelError, zipfile.BadZipFile):
        if source.start(2) == b"PK":
            with zipfile.ZipFile(source.path) as archive:
                unpacked = sum(entry.file_size for entry in archive.infolist())
            limits.check_unpacked(
                unpacked, source.path.stat().st_size, limits.MAX_IN_MEMORY, source.name
            )
        book = fastexcel.read_excel(source.path.read_bytes())
        sheet, sample = _choose_sheet(book, source)
        if not sample:
            return
        layout = find_layout([row for _, row in sample], source.options)
        skipped = sample[layout.first][0] + layout.header
        source.guesses["header"] = f"row {skipped}" if layout.header else "none"
        # Read again below the header, so that number and date cells keep their exact values.
        frame = book.load_sheet(
            sheet, header_row=None, skip_rows=skipped, schema_sample_rows=None
        ).to_polars()
    extra = [positional_name(k + 1) for k in range(len(layout.names), frame.width)]
    frame.columns = (layout.names + extra)[: frame.width]
    # A workbook stores 1 as 1.0, but shows it as 1.
    frame = frame.with_columns(whole_if_possible(c) for c in frame if c.dtype.is_float())
    filled = frame.select(
        pl.any_horizontal(pl.all().cast(pl.String).str.strip_chars() != "")
    ).to_series()
    table = Table(frame, skipped + 1 + np.arange(len(frame)), source, unit="row")
    yield table.rows(filled.fill_null(False).to_numpy())


def _choose_sheet(book: "ExcelReader", source: Source) -> tuple[str, list[tuple[int, Row]]]:
    """The sheet that was asked for, or the first that looks like the table; and its top rows."""
    names, asked = book.sheet_names, source.options.sheet
    if asked is not None and asked not in names:
        if not (asked.isdecimal() and 1 <= int(asked) <= len(names)):
            raise InputError(
                f"{given_option('sheet', asked)} is not in {source.name}. {closest(asked, names)}"
            )
        asked = names[int(asked) - 1]

    def top(name: str) -> list[tuple[int, Row]]:
        rows = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        numbered = list(enumerate(map(list, rows.head(1000).fill_null("").rows())))
        return [
            (k, row) for k, row in numbered[source.options.skip_lines or 0 :] if not is_empty(row)
        ]

    def promise(name: str) -> tuple[bool, bool, bool]:
        cells = {cell.strip().casefold() for _, row in samples[name][:30] for cell in row}
        expected = any(column.casefold() in cells for column in source.options.expected)
        return expected and len(samples[name]) > 9, expected, len(samples[name]) > 9

    samples = {name: top(name) for name in ([asked] if asked else names)}
    chosen = max([name for name in samples if samples[name]] or samples, key=promise)
    if len(names) > 1:
        source.guesses["sheet"] = f"{chosen!r} of {listing(names)}"
    return chosen, samples[chosen]


FORMAT = Format(recognises=lambda source: source.start(4) in _SIGNATURES, read=read)
