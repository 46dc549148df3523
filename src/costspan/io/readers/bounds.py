"""Find the table in a grid of cells: below any title rows, and above any totals and notes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from costspan.arrays import Array
from costspan.exceptions import InputError, notify, without_notices
from costspan.io.readers.source import ReadOptions
from costspan.io.readers.table import Table, column_names
from costspan.preprocessing.cells.conventions import Conventions
from costspan.preprocessing.cells.reading import Cells
from costspan.preprocessing.cells.text import (
    MISSING_AMONG_NUMBERS,
    MISSING_WORDS,
    first_row,
    folded,
    is_positional,
    positional_name,
)
from costspan.preprocessing.cells.typed import shown

Row = list[str]
AnyRow = TypeVar("AnyRow", bound=Sequence[object])
_NUMERIC = re.compile(r"[^\w]{0,3}\d[\d\W]*(?:[eE][-+]?\d+|T[\d:.]+Z?)?")
_SERIAL_NAME = re.compile(r"(?i)(?:[a-z]|var|col|column|field|attr|unnamed:)[ _]?\d+")
_MOST_TITLES, _SAMPLE_ROWS, _SAMPLE_CELLS = 30, 300, 20_000
_JUDGED_COLUMNS = 100  # Of a wider table, so many, evenly spread, tell whether a row is a header.

MOST_NOTES = 10
TOTAL = re.compile(
    r"(?i)(grand |overall )?(totals?|sums?|totale?|totaal|summ[ae]|gesamt\w*|suma|somme|итого"
    r"|всего|合計|合计|总计|합계)( general| général| \(.*\))?:?"
)
_FEW_ROWS = 5  # With fewer above it, a row may equal their sums by chance.


@dataclass(frozen=True)
class TableLayout:
    """Where a table's header and data are. Positions count only the rows that are not empty."""

    titles: int
    """The number of title rows above the header."""
    header: int | None
    first: int
    """The position of the first data row. A second header row may stand before it."""
    names: list[str]

    def names_for(self, width: int) -> list[str]:
        """Return so many names, with one by position for each column that the header omits."""
        return column_names(self.names + [""] * (width - len(self.names)))

    def guesses(self, positions: Sequence[int], unit: str) -> dict[str, str]:
        """Describe the layout for the user. ``positions`` are the rows' numbers in the file."""
        found = {"header": "none" if self.header is None else f"{unit} {positions[self.header]}"}
        if self.titles:
            found["title lines skipped"] = str(self.titles)
        for other in set(range(self.titles, self.first)) - {self.header}:
            found["other header row skipped"] = f"{unit} {positions[other]}"
        return found

    def start(self, positions: Sequence[int], all_positions: Sequence[int]) -> int | None:
        """Return the number in the file of the first data row, which may be empty, if any."""
        if self.header is None and self.titles:
            return positions[self.first]
        above = positions[self.first - 1] if self.first else 0
        return next((position for position in all_positions if position > above), None)


class _Evidence(NamedTuple):
    """How a row compares with the columns below it. Each field is a count of columns."""

    words: int
    """Numeric columns in which the row has a word."""
    numbers: int
    """Numeric columns in which the row has a number too."""
    missing: int
    """Numeric columns in which the row has a missing value."""
    outsiders: int
    """Columns of a few repeated values, none of which is the row's."""
    members: int
    """Columns of a few repeated values, one of which is the row's."""
    recurs: int
    """Columns of any kind in which the row's cell occurs again."""


def is_empty(row: Row) -> bool:
    return not any(map(str.strip, row))


def looks_numeric(cell: str) -> bool:
    """Tell whether a cell looks like a number or a date."""
    return bool(_NUMERIC.fullmatch(cell.strip()))


def sample_rows(rows: Iterable[tuple[int, AnyRow]]) -> list[tuple[int, AnyRow]]:
    """Take as many of the top rows, with their numbers, as are needed to find the layout."""
    sample, filled, cells = [], 0, 0
    for position, row in rows:
        sample.append((position, row))
        if any(cell != "" for cell in row):
            filled, cells = filled + 1, cells + len(row)
        if filled >= _SAMPLE_ROWS or (filled > _MOST_TITLES and cells > _SAMPLE_CELLS):
            break
    return sample


def find_layout(rows: list[Row], options: ReadOptions) -> TableLayout:
    """Find the titles and the header among the first rows of a file, none of them empty."""
    lengths = Counter(map(len, rows))
    length = max(lengths, key=lambda cells: (lengths[cells], cells))  # The longer wins a tie.
    regular = [row for row in rows if len(row) == length]
    width, fullest = max(map(_extent, regular)), max(map(_filled, regular))
    expected = {folded(name) for name in options.expected if not name.isdecimal()}

    def named(row: Row) -> int:
        return sum(folded(cell) in expected for cell in row) if expected else 0

    def is_title(row: Row) -> bool:
        if len(row) == length and not row[0].strip() and _filled(row) == width - 1:
            return False  # pandas and R leave the index without a name.
        short = len(row) < width - 1 or 2 * _filled(row) <= fullest
        return short or row[0].startswith("# ") or (width > 1 and _filled(row) == 1)

    def below(position: int) -> list[Row]:
        return [row for row in rows[position + 1 :] if len(row) == length]

    def aligned(row: Row) -> Row:
        """Pad a header that lacks the column of row names, as R writes it."""
        cells = row[: max(width, _extent(row))]
        return ["", *cells] if len(cells) == width - 1 else cells

    top = 0
    if options.skip_lines is None:
        top = next((k for k, row in enumerate(rows) if not is_title(row)), 0)
        if options.header is not False and expected and not named(rows[top]):
            naming = (k for k, row in enumerate(rows[:_MOST_TITLES]) if named(row))
            headers = (
                k for k in naming if not is_title(rows[k]) and not _is_mostly_numeric(rows[k])
            )
            top = next(headers, top)
    has_header = options.header
    if has_header is None:
        has_header = _stands_out(aligned(rows[top]), below(top), width) or bool(named(rows[top]))
    if not has_header:
        # Without a header to anchor on, a row with many missing values is data, not a title.
        sparse = (k for k in range(top) if len(rows[k]) == length and not _is_caption(rows[k]))
        top = next(sparse, top)
        return TableLayout(top, None, top, [""] * width)
    upper = aligned(rows[top])
    if len(rows) < top + 3 or not _continues_header(rows[top + 1], below(top + 1)):
        return TableLayout(top, top, top + 1, upper)
    lower = aligned(rows[top + 1])
    of_lower, of_upper = ((named(row), _informative_names(row)) for row in (lower, upper))
    lower_is_better = of_lower > of_upper
    best, other = (lower, upper) if lower_is_better else (upper, lower)
    names = [name.strip() or spare for name, spare in zip_longest(best, other, fillvalue="")]
    return TableLayout(top, top + lower_is_better, top + 2, names)


def _stands_out(first: Row, body: list[Row], width: int) -> bool:
    """Tell whether the first row is unlike the others, as names are unlike values."""
    counting = [str(k) for k in range(width + 1)]
    numberings = counting[:-1], counting[1:], ["", *counting[:-2]]
    if width > 3 and [cell.strip() for cell in first] in numberings:
        return True
    if not body:
        return not _is_mostly_numeric(first)
    found = _evidence(first, body)
    if found.words and found.words >= found.numbers:
        return True
    if found.outsiders or found.members:
        return not found.members
    return not (found.words or found.numbers or found.recurs)


def _continues_header(row: Row, body: list[Row]) -> bool:
    """Tell whether the row under a header holds more names, or units. One word is too few."""
    if not body or len(row) != len(body[0]):
        return False
    found = _evidence(row, body)
    is_unlike = found.words > 0 and not (found.numbers or found.members or found.recurs)
    return is_unlike and found.words + found.missing + found.outsiders > 1


def _evidence(row: Row, body: list[Row]) -> _Evidence:
    tally: Counter[str] = Counter()
    width = min(len(row), len(body[0]))
    for k in range(0, width, 1 + width // _JUDGED_COLUMNS):
        cell = row[k].strip()
        counts = Counter(other[k].strip() for other in body)
        values = {text: n for text, n in counts.items() if text.lower() not in MISSING_WORDS}
        if not (filled := sum(values.values())):
            continue
        is_numeric_column = 2 * sum(n for text, n in values.items() if looks_numeric(text)) > filled
        if cell.lower() in (MISSING_AMONG_NUMBERS if is_numeric_column else MISSING_WORDS):
            tally["missing"] += is_numeric_column
            continue
        if is_numeric_column:
            tally["numbers" if looks_numeric(cell) else "words"] += 1
        if 4 * len(values) < filled and not looks_numeric(cell):
            tally["members" if cell in values else "outsiders"] += 1
        tally["recurs"] += cell in values
    return _Evidence(**{name: tally[name] for name in _Evidence._fields})


def _informative_names(row: Row) -> int:
    """Count the names that identify a column. Units repeat, and a name like X1 says nothing."""
    names = [name for name, count in Counter(map(str.strip, row)).items() if name and count == 1]
    return sum(not (_SERIAL_NAME.fullmatch(name) or name[0] in "([") for name in names)


def _is_caption(row: Row) -> bool:
    return bool(row[0].strip()) and not _is_mostly_numeric(row)


def _is_mostly_numeric(row: Row) -> bool:
    return 2 * sum(map(looks_numeric, row)) > _filled(row)


def _filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def _extent(row: Row) -> int:
    """Return the row's length without its trailing empty cells."""
    return next((k for k in range(len(row), 0, -1) if row[k - 1].strip()), 0)


def without_stray_cells(table: Table) -> Table:
    """Empty the columns that hold only a few notes or sums beside a whole sheet's table.

    Such a column has no name, or is cut off from the table by an empty column.
    """
    columns, expected = table.frame.get_columns(), set(map(folded, table.source.options.expected))
    few = min(MOST_NOTES, (len(table.lines) - 1) // 4)
    is_sparse = [column.count() <= few for column in columns]
    if all(is_sparse) or not any(is_sparse):
        return table
    has_names = not all(is_positional(column.name) for column in columns)
    first, last = np.flatnonzero(np.logical_not(is_sparse))[[0, -1]]
    empty = [k for k, c in enumerate(columns) if is_positional(c.name) and not c.count()]
    start = max((k for k in empty if k < first), default=-1)
    end = min((k for k in empty if k > last), default=len(columns))
    for k, column in enumerate(columns):
        is_apart = not start < k < end or (has_names and is_positional(column.name))
        if is_apart and 0 < column.count() <= few and folded(column.name) not in expected:
            row = first_row(column.is_not_null())
            notify(
                f"Cells beside the table were left out: {column.count()} in column {k + 1}, from "
                f"{shown(column)[row][:40]!r} in {table.where(row)}. To keep them, name their "
                "column and move it next to the others."
            )
            columns[k] = pl.Series(positional_name(k + 1)).clear(len(column))
    return replace(table, frame=pl.DataFrame(columns))


def drop_footer(batches: Iterable[Table]) -> Iterator[Table]:
    """Yield the batches without the totals, notes and empty rows that end the last of them."""
    before = held = None
    for batch in batches:
        if held is None:
            held = batch
        elif (~batch.empty_rows).sum() <= MOST_NOTES:
            held = Table.joined([held, batch])
        else:
            yield held
            before, held = held, batch
    if held is not None:
        yield held.rows(np.arange(len(held.lines)) < _end_of(held, before))


def report_notes(position: str, text: str) -> None:
    notify(f"The text under the table, from {position}, was skipped: {text[:60]!r}.")


def _end_of(table: Table, before: Table | None) -> int:
    """Count the rows of the last batch that are data. ``before`` is the batch before it, if any."""
    filled, height = np.flatnonzero(~table.empty_rows), len(table.lines)
    notes = _notes(table, filled)
    if notes:
        report_notes(f"{table.unit} {table.lines[filled[-notes]]}", _row(table, filled[-notes])[0])
    filled = filled[: len(filled) - notes]
    has_totals = len(filled) > 1 and _is_totals(table, filled[-1], before)
    if has_totals:
        notify(f"The totals in {table.where(filled[-1])} were skipped: they are no data row.")
        filled = filled[:-1]
    end = filled[-1] + 1 if len(filled) else 0
    if notes or has_totals or end == height:
        return end
    # One last row of separators is a row of missing values. Spreadsheets pad with several.
    if end + 1 == height and table.frame.width > 1:
        return height
    if table.frame.width > 1:
        notify(f"The empty rows under the table, from {table.where(end)}, were skipped.")
    return end


def _row(table: Table, row: int) -> Row:
    cells = table.frame.slice(int(row), 1).iter_columns()
    return [(shown(cell).item() or "").strip() for cell in cells]


def _notes(table: Table, filled: Array) -> int:
    """Count the last rows that are only a remark, set off from the table or unlike it."""
    if table.frame.width < 2 or len(filled) < 2:
        return 0
    count = 0
    for row in filled[: -MOST_NOTES - 1 : -1][: len(filled) - 1]:
        first, *rest = _row(table, row)
        if any(rest) or looks_numeric(first) or " " not in first:
            break
        count += 1
    if not count:
        return 0
    is_set_off = table.lines[filled[-count]] > table.lines[filled[-count - 1]] + 1
    above = shown(table.frame.to_series(0).gather(filled[:-count]))
    return count if is_set_off or not above.str.contains(r"\pL.* ").any() else 0


def _is_totals(table: Table, last: int, before: Table | None) -> bool:
    """Tell whether the row holds only sums of its columns, perhaps after a word such as Total."""
    row = zip(table.frame.columns, _row(table, last), strict=True)
    cells = {name: cell for name, cell in row if cell}
    column, first = next(iter(cells.items()), ("", ""))
    is_named = bool(TOTAL.fullmatch(first))
    numbers = [name for name in cells if not (is_named and name == column)]
    has_enough_rows = last >= _FEW_ROWS or before is not None
    if not is_named and not (cells and has_enough_rows and all(map(looks_numeric, cells.values()))):
        return False
    rows = table.rows(np.arange(len(table.lines)) <= last)
    rows = rows if before is None else Table.joined([before, rows])
    sums = (_holds_sum(rows, name, is_whole=before is None) for name in numbers)
    if not is_named:
        return all(sums) and (len(numbers) > 1 or len(cells) < table.frame.width)
    labels = shown(rows.frame[column])[:-1]
    if labels.str.strip_chars().eq(first).any():  # Then it is one of the column's values.
        return False
    if any(sums) or all(map(looks_numeric, labels.drop_nulls().tail(100))):
        return True
    notify(
        f"{first!r} in {table.where(last)} may be a row of totals, but its figures are no sums, so "
        "it is kept. Remove it if it is no data row."
    )
    return False


def _holds_sum(table: Table, name: str, is_whole: bool) -> bool:
    """Tell whether the last cell sums those above it or, if they are only some, exceeds that."""
    column = table.frame[name]
    for mark in (table.source.options.decimal or ".", ","):
        with suppress(InputError), without_notices():
            values = Cells(pl.DataFrame(column), Conventions(mark)).numbers(name).to_numpy()
            above, total = np.nan_to_num(values[:-1]), values[-1]
            if np.count_nonzero(above) < 2 or not above.sum():
                return False
            # The shown figures may be rounded.
            return abs(total / above.sum() - 1) < 1e-3 if is_whole else total > np.abs(above).sum()
    return False
