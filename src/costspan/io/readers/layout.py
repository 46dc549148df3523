"""Finding the table in a grid of text: its title rows, its header and its width."""

import re
from collections import Counter
from dataclasses import dataclass

from costspan.io.cells.names import folded
from costspan.io.cells.text import GAPS
from costspan.io.readers.source import ReadOptions
from costspan.io.readers.table import column_names

Row = list[str]
_FIGURE = re.compile(r"[^\w]{0,3}\d[\d\W]*(?:[eE][-+]?\d+|T[\d:.]+Z?)?")


@dataclass(frozen=True)
class Layout:
    first: int
    """The index of the header or, without one, of the first data row."""
    header: bool
    names: list[str]


def is_empty(row: Row) -> bool:
    return not any(map(str.strip, row))


def find_layout(rows: list[Row], options: ReadOptions) -> Layout:
    """From the first rows of a file, none of them empty."""
    lengths = Counter(map(len, rows))
    length = max(lengths, key=lambda cells: (lengths[cells], cells))  # The longer wins a tie.
    regular = [row for row in rows if len(row) == length]
    width = max(map(_extent, regular))
    expected = {folded(name) for name in options.expected if not name.isdecimal()}

    def named(row: Row) -> int:
        return sum(folded(cell) in expected for cell in row)

    def is_title(row: Row) -> bool:
        short = len(row) < width - 1 or 2 * _filled(row) <= max(map(_filled, regular))
        return short or row[0].startswith("# ") or (width > 1 and _filled(row) == 1)

    first = 0
    if options.skip_lines is None:
        first = next((k for k, row in enumerate(rows) if not is_title(row)), 0)
        if options.header is not False and not named(rows[first]):
            first = next(
                (
                    k
                    for k, row in enumerate(rows[:30])
                    if named(row) and not is_title(row) and not _has_figures(row)
                ),
                first,
            )
    header = options.header
    if header is None:
        body = [row for row in rows[first + 1 :] if len(row) == length]
        lacks_index_name = _extent(rows[first]) == len(rows[first]) == width - 1
        cells = ["", *rows[first]] if lacks_index_name else rows[first]
        header = bool(named(rows[first])) or _stands_out(cells, body, width)
    if not header:
        # Without a header to anchor on, a row with many gaps is data, not a title.
        first = next(
            (k for k, row in enumerate(rows[:first]) if len(row) == length and _has_figures(row)),
            first,
        )
        return Layout(first, False, column_names([""] * width))
    cells = rows[first][: max(width, _extent(rows[first]))]
    if len(cells) == width - 1:  # R leaves the column of row names out of the header.
        cells = ["", *cells]
    return Layout(first, True, column_names(cells))


def _stands_out(first: Row, body: list[Row], width: int) -> bool:
    """Whether the first row is unlike the others, as names are unlike values."""
    cells = [cell.strip() for cell in first]
    counting = [str(k) for k in range(width + 1)]
    if width > 3 and cells in (counting[:-1], counting[1:], ["", *counting[:-2]]):
        return True
    if not body:
        return not _has_figures(first)
    columns = [
        [c.strip() for c in column if c.strip().lower() not in GAPS]
        for column in zip(*body, strict=True)
    ]
    pairs = [
        (cell, column)
        for cell, column in zip(cells, columns, strict=False)
        if cell.lower() not in GAPS and column
    ]
    numeric = [cell for cell, column in pairs if 2 * sum(map(_is_figure, column)) > len(column)]
    words = sum(not _is_figure(cell) for cell in numeric)
    if words and 2 * words >= len(numeric):
        return True
    repeated = [
        (cell, set(column))
        for cell, column in pairs
        if 4 * len(set(column)) < len(column) and not _is_figure(cell)
    ]
    if repeated:
        return not any(cell in values for cell, values in repeated)
    return not numeric and not any(cell in column for cell, column in pairs)


def _is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell.strip()))


def _has_figures(row: Row) -> bool:
    return 2 * sum(map(_is_figure, row)) > _filled(row)


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _extent(row: Row) -> int:
    """The row's length without its trailing empty cells."""
    return max((k for k, cell in enumerate(row, 1) if cell.strip()), default=0)
