"""Read workbooks, whose cells come with types."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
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
# A formula with no stored value. One whose value is the empty text has the type "str".
_UNCALCULATED_CELL = re.compile(
    rb'<c( r="\w+")?(?:(?! t="str")[^>])*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_NO_VALUE = (b"<v/", b"<v /", b"<v></v", b"</f></c")
_UNCALCULATED = "#UNCALCULATED!"
_CALCULATE = (
    f"{_UNCALCULATED} is a formula with no stored value, so open the workbook in a spreadsheet "
    "program and save it again."
)
_EPOCH = datetime(1899, 12, 31)
_FALSE_LEAP_DAY = timedelta(60)  # Spreadsheets count a 29 February 1900.
_LONGEST = timedelta(3 * 365)  # Of a duration that is formatted as a time of day.
_FEW_ROWS = 10


@dataclass(frozen=True)
class _Sheet:
    content: "CalamineSheet"
    merged: list[tuple[int, int]]
    """The row and the column, from 0, at which each merged range starts."""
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
    with _open_sheet(source) as sheet:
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
    (table,) = bounds.drop_footer(
        [_with_whole_numbers(bounds.without_stray_cells(Table.joined(parts)))]
    )
    _report_merged_cells(sheet, table)
    yield table


def numbered_cells(source: Source) -> list[tuple[int, Sequence[object]]]:
    """Return the rows of the sheet that are not empty, with their numbers."""
    with _open_sheet(source) as sheet:
        rows = sheet.rows(1) if sheet else ()
        return [(number, row) for number, row in rows if any(cell != "" for cell in row)]


@contextmanager
def _open_sheet(source: Source) -> Iterator[_Sheet | None]:
    from python_calamine import CalamineError, CalamineWorkbook

    # zipfile raises RuntimeError for a password, or a way of packing that it lacks.
    damage = (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError)
    with refusing_damage(source, "a workbook", *damage):
        yield _choose_sheet(CalamineWorkbook.from_filelike(_content(source)), source)


def _content(source: Source) -> io.BytesIO:
    """Return the workbook's bytes, with errors and uncalculated formulas relabelled as text.

    The parser would give them as empty cells, and refuse a newer error such as #SPILL!.
    """
    if source.start(2) != b"PK":
        return io.BytesIO(source.path.read_bytes())
    with zipfile.ZipFile(source.path) as book, zipfile.ZipFile(copy := io.BytesIO(), "w") as new:
        unpacked = sum(entry.file_size for entry in book.infolist())
        packed = source.path.stat().st_size
        size_limits.check_unpacked(unpacked, packed, size_limits.MAX_IN_MEMORY, source.name)
        for name in dict.fromkeys(book.namelist()):
            part = book.read(name)
            new.writestr(name, _relabelled(part) if name.startswith("xl/worksheets/") else part)
    copy.seek(0)
    return copy


def _relabelled(sheet: bytes) -> bytes:
    # Each pattern is slow, and is tried only if a much quicker search shows that it could match.
    if b't="e' in sheet:
        sheet = _ERROR_CELL.sub(rb'\1"str"', sheet)
    if b"</f" in sheet and any(end in sheet for end in _NO_VALUE):
        marked = rb'<c\1 t="str"><v>%b</v></c>' % _UNCALCULATED.encode()
        sheet = _UNCALCULATED_CELL.sub(marked, sheet)
    return sheet


def _load_sheet(
    book: "CalamineWorkbook", name: str
) -> "tuple[CalamineSheet, list[tuple[int, int]]]":
    """Load a sheet, and find its merged ranges if its format tells of them."""
    from python_calamine import MergedCellsNotSupported

    try:
        content = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False), []
    return content, [start for start, _ in content.merged_cell_ranges]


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
        _Sheet(*_load_sheet(book, s.name), s.visible == SheetVisibleEnum.Visible, source.options)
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
        types = set(map(type, values))
        texts = {value for value in values if isinstance(value, str)} if str in types else ()
        if errors := set(filter(_ERROR.fullmatch, texts)):
            found = [k for k, value in enumerate(values) if value in errors]
            first, where = values[found[0]], f"row {numbers[found[0]]} of {source.name}"
            sentence = errors_sentence(name, len(found), first, where)
            notify(f"{sentence} {_CALCULATE}" if _UNCALCULATED in errors else sentence)
        missing = {"", *errors}
        known = [None if value in missing else value for value in values]
        if types & {time, timedelta} and types & {date, datetime}:
            known = _with_long_durations(known)
        columns.append(column_of(known, name))
    return Table(pl.DataFrame(columns), np.array(numbers), source, unit="row")


def _with_long_durations(cells: list[object]) -> list[object]:
    """Restore the durations of a day or more, which the format h:mm turns into dates in 1900."""

    def duration(cell: object) -> object:
        if isinstance(cell, time):
            return datetime.combine(_EPOCH, cell) - _EPOCH
        if not isinstance(cell, date):
            return cell
        since = (cell if isinstance(cell, datetime) else datetime.combine(cell, time())) - _EPOCH
        return since + timedelta(since >= _FALSE_LEAP_DAY) if since < _LONGEST else cell

    durations = list(map(duration, cells))
    return cells if any(isinstance(cell, date) for cell in durations) else durations


def _report_merged_cells(sheet: _Sheet, table: Table) -> None:
    """Give a notice of merged cells among the data, of which only the first holds the value."""
    lines = set(table.lines.tolist()) if sheet.merged else set()
    merged = [top for top in sheet.merged if top[0] + 1 in lines]
    if merged:
        row, column = min(merged)
        notify(
            f"{table.source.name} has {len(merged):,} merged range(s), from row {row + 1}, column "
            f"{column + 1}. All but the first cell of each count as missing values. If they share "
            "its value, unmerge them and fill it in."
        )


def _with_whole_numbers(table: Table) -> Table:
    """Turn columns of whole floats into integers. A workbook stores 1 as 1.0, but shows 1."""
    floats = [column for column in table.frame if column.dtype.is_float()]
    columns = [NumberColumn.from_values(c.to_numpy()).whole_if_possible(c.name) for c in floats]
    return replace(table, frame=table.frame.with_columns(columns))


FORMAT = Format(recognises=lambda source: source.start(4) in _SIGNATURES, read=read)
