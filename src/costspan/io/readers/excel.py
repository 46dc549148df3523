"""Read workbooks, whose cells come with types."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from costspan.exceptions import InputError, closest, given_option, listing, notify
from costspan.io.readers import bounds
from costspan.io.readers.source import ReadOptions, Source, refusing_damage
from costspan.io.readers.table import Format, Table, batch_rows
from costspan.preprocessing.cells.reading import errors_sentence
from costspan.preprocessing.cells.text import folded
from costspan.preprocessing.cells.typed import NumberColumn, column_of
from costspan.runtime import size_limits

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # Of .xlsx and .ods, and of .xls.
_ERROR_CELL = re.compile(rb'(<(?:\w+:)?c [^>]*?\bt=)"e"')
_ERROR = re.compile(r"#(?:N/A|NAME\?|GETTING_DATA|[A-Z/0]+!)")
_FEW_ROWS = 10


@dataclass(frozen=True)
class _Sheet:
    content: "CalamineSheet"
    is_visible: bool
    options: ReadOptions

    def rows(self, start: int) -> Iterator[tuple[int, list[object]]]:
        """Yield the rows with their numbers, from the row ``start`` and from column A."""
        if self.content.start is not None:
            margin: list[object] = [""] * self.content.start[1]
            rows = enumerate(self.content.iter_rows(), 1)
            yield from ((k, [*margin, *row]) for k, row in islice(rows, start - 1, None))

    @cached_property
    def top(self) -> dict[int, bounds.Row]:
        """The first rows that are not empty, as text, under their numbers."""
        sample = bounds.sample_rows(self.rows(1 + (self.options.skip_lines or 0)))
        texts = ((k, list(map(_as_text, row))) for k, row in sample)
        return {k: row for k, row in texts if not bounds.is_empty(row)}

    @cached_property
    def layout(self) -> bounds.TableLayout:
        return bounds.find_layout(list(self.top.values()), self.options)

    @property
    def names(self) -> set[str]:
        return {folded(name) for name in self.layout.names} - {""}

    @property
    def size(self) -> int:
        return self.content.height * self.content.width

    def describes(self, other: "_Sheet") -> bool:
        """Tell whether this sheet is a data dictionary, with a column of the other's names."""
        names = other.names
        for column in zip(*self.top.values(), strict=True):
            listed = [name for name in map(folded, column) if name in names]
            if len(set(listed)) == len(listed) > max(len(names) / 2, 1):
                return other is not self
        return False


def read(source: Source) -> Iterator[Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    # zipfile raises RuntimeError for a password, or a way of packing that it lacks.
    damage = (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError)
    with refusing_damage(source, "a workbook", *damage):
        sheet = _choose_sheet(CalamineWorkbook.from_filelike(_content(source)), source)
        if sheet is None:
            return
        positions, layout = list(sheet.top), sheet.layout
        source.guesses.update(layout.guesses(positions, "row"))
        start = layout.start(positions, range(positions[0], positions[-1] + 1))
        if start is None:
            return
        names = layout.names_for(len(sheet.top[positions[0]]))
        rows, parts = sheet.rows(start), []
        while batch := list(islice(rows, batch_rows(len(names)))):
            parts.append(_table(batch, names, source))
            source.reached(batch[-1][0] / (sheet.content.total_height + 1))
    # As one batch, so that each column has one type.
    yield from bounds.drop_footer([_with_whole_numbers(Table.joined(parts))])


def _content(source: Source) -> io.BytesIO:
    """Return the workbook's bytes, with its error cells relabelled as text.

    The parser would give a known error as an empty cell, and refuse a newer one such as #SPILL!.
    """
    if source.start(2) != b"PK":
        return io.BytesIO(source.path.read_bytes())
    with zipfile.ZipFile(source.path) as book, zipfile.ZipFile(copy := io.BytesIO(), "w") as new:
        unpacked = sum(entry.file_size for entry in book.infolist())
        packed = source.path.stat().st_size
        size_limits.check_unpacked(unpacked, packed, size_limits.MAX_IN_MEMORY, source.name)
        for name in dict.fromkeys(book.namelist()):
            part = book.read(name)
            has_errors = name.startswith("xl/worksheets/") and b't="e"' in part
            new.writestr(name, _ERROR_CELL.sub(rb'\1"str"', part) if has_errors else part)
    copy.seek(0)
    return copy


def _choose_sheet(book: "CalamineWorkbook", source: Source) -> _Sheet | None:
    """Return the sheet that was asked for, or else the first that looks most like the table."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    names, asked = book.sheet_names, source.options.sheet
    if asked is not None and asked not in names:
        if not (asked.isdecimal() and 1 <= int(asked) <= len(names)):
            raise InputError(
                f"{given_option('sheet', asked)} is not in {source.name}. {closest(asked, names)}"
            )
        asked = names[int(asked) - 1]
    sheets = [
        _Sheet(
            book.get_sheet_by_name(s.name), s.visible == SheetVisibleEnum.Visible, source.options
        )
        for s in book.sheets_metadata
        if s.typ == SheetTypeEnum.WorkSheet and asked in (None, s.name)
    ]
    sheets = [sheet for sheet in sheets if sheet.top]
    sheets = [s for s in sheets if not any(map(s.describes, sheets))] or sheets
    if not sheets:
        return None
    expected = set(map(folded, source.options.expected))
    sheets = [sheet for sheet in sheets if sheet.names & expected] or sheets
    sheets = [sheet for sheet in sheets if sheet.is_visible] or sheets
    if not sheets[0].names & expected:  # A cover or a summary is much smaller than the data.
        largest = max(sheet.size for sheet in sheets)
        sheets = [sheet for sheet in sheets if 5 * sheet.size >= largest]
    chosen = next((sheet for sheet in sheets if len(sheet.top) >= _FEW_ROWS), sheets[0])
    if len(names) > 1:
        source.guesses["sheet"] = f"{chosen.content.name!r} of {listing(names)}"
    return chosen


def _as_text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _table(rows: list[tuple[int, list[object]]], names: list[str], source: Source) -> Table:
    numbers, cells = zip(*rows, strict=True)
    columns = []
    for name, values in zip(names, zip(*cells, strict=True), strict=True):
        texts = {value for value in values if isinstance(value, str)}
        if errors := set(filter(_ERROR.fullmatch, texts)):
            found = [k for k, value in enumerate(values) if value in errors]
            where = f"row {numbers[found[0]]} of {source.name}"
            notify(errors_sentence(name, len(found), values[found[0]], where))
        missing = {"", *errors}
        columns.append(column_of([None if value in missing else value for value in values], name))
    return Table(pl.DataFrame(columns), np.array(numbers), source, unit="row")


def _with_whole_numbers(table: Table) -> Table:
    """Turn columns of whole floats into integers. A workbook stores 1 as 1.0, but shows 1."""
    floats = [column for column in table.frame if column.dtype.is_float()]
    columns = [NumberColumn.from_values(c.to_numpy()).whole_if_possible(c.name) for c in floats]
    return replace(table, frame=table.frame.with_columns(columns))


FORMAT = Format(recognises=lambda source: source.start(4) in _SIGNATURES, read=read)
