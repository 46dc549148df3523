"""Where a table made in a spreadsheet ends: before its totals, its notes and its padding."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from costspan.arrays import Array
from costspan.exceptions import InputError, notify, without_notices
from costspan.io.readers.header import Row, is_figure
from costspan.io.readers.table import Table
from costspan.preprocessing.cells.conventions import Conventions
from costspan.preprocessing.cells.reading import Cells
from costspan.preprocessing.cells.typed import shown

MOST_NOTES = 10
_TOTAL = re.compile(
    r"(?i)(grand |overall )?(totals?|sums?|totale?|totaal|summ[ae]|gesamt\w*|suma|somme|итого"
    r"|всего|合計|合计|总计|합계)( general| général| \(.*\))?:?"
)
_FEW_ROWS = 5  # With fewer above it, a row may equal their sums by chance.


def up_to_the_end(batches: Iterable[Table]) -> Iterator[Table]:
    """The last batch is held back until it is known to be the last."""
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


def report_notes(place: str, text: str) -> None:
    notify(f"The text under the table, from {place}, was skipped: {text[:60]!r}.")


def _end_of(table: Table, before: Table | None) -> int:
    """The number of its rows that are data. ``before`` is the batch before it, if there is one."""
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
    # One last row of separators is a row of gaps. Spreadsheets pad with several.
    if end + 1 == height and table.frame.width > 1:
        return height
    if table.frame.width > 1:
        notify(f"The empty rows under the table, from {table.where(end)}, were skipped.")
    return end


def _row(table: Table, row: int) -> Row:
    cells = table.frame.slice(int(row), 1).iter_columns()
    return [(shown(cell).item() or "").strip() for cell in cells]


def _notes(table: Table, filled: Array) -> int:
    """How many of the last rows are only a remark, set off from the table or unlike its column."""
    if table.frame.width < 2 or len(filled) < 2:
        return 0
    count = 0
    for row in filled[: -MOST_NOTES - 1 : -1][: len(filled) - 1]:
        first, *rest = _row(table, row)
        if any(rest) or is_figure(first) or " " not in first:
            break
        count += 1
    if not count:
        return 0
    is_set_off = table.lines[filled[-count]] > table.lines[filled[-count - 1]] + 1
    above = shown(table.frame.to_series(0).gather(filled[:-count]))
    return count if is_set_off or not above.str.contains(r"\pL.* ").any() else 0


def _is_totals(table: Table, last: int, before: Table | None) -> bool:
    """Whether the row holds only figures, perhaps after a word such as Total, that are sums."""
    row = zip(table.frame.columns, _row(table, last), strict=True)
    cells = {name: cell for name, cell in row if cell}
    column, first = next(iter(cells.items()), ("", ""))
    is_named = bool(_TOTAL.fullmatch(first))
    figures = [name for name in cells if not (is_named and name == column)]
    has_enough_rows = last >= _FEW_ROWS or before is not None
    if not is_named and not (cells and has_enough_rows and all(map(is_figure, cells.values()))):
        return False
    rows = table.rows(np.arange(len(table.lines)) <= last)
    rows = rows if before is None else Table.joined([before, rows])
    sums = (_holds_sum(rows, name, is_whole=before is None) for name in figures)
    if not is_named:
        return all(sums) and (len(figures) > 1 or len(cells) < table.frame.width)
    labels = shown(rows.frame[column])[:-1]
    if labels.str.strip_chars().eq(first).any():  # Then it is one of the column's values.
        return False
    if any(sums) or all(map(is_figure, labels.drop_nulls().tail(100))):
        return True
    notify(
        f"{first!r} in {table.where(last)} may be a row of totals, but its figures are no sums, so "
        "it is kept. Remove it if it is no data row."
    )
    return False


def _holds_sum(table: Table, name: str, is_whole: bool) -> bool:
    """Whether the last cell sums those above it, or, if these are only some, exceeds their sum."""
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
