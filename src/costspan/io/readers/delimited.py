"""Read CSV and its relatives as text, so that nothing is converted before it is understood."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from costspan.arrays import Array
from costspan.exceptions import InputError, notify, option
from costspan.io.readers import bounds
from costspan.io.readers.source import Source
from costspan.io.readers.splitting import (
    CellGrid,
    Dialect,
    Numbered,
    Splitter,
    find_dialect,
    numbered,
)
from costspan.io.readers.table import Format, Table, batch_rows

_LARGEST_BLOCK = 64 << 20


def read(source: Source) -> Iterator[Table]:
    dialect, skipped = _dialect(source)
    top = bounds.sample_rows(numbered(source.lines(skipped), skipped + 1, dialect, source.name))
    filled = [(line, row) for line, row in top if not bounds.is_empty(row)]
    if not filled:
        return
    lines, rows = [line for line, _ in filled], [row for _, row in filled]
    layout = bounds.find_layout(rows, source.options)
    source.guesses.update(layout.guesses(lines, "line"))
    start = layout.start(lines, [line for line, _ in top])
    if start is None:
        return
    header = None if layout.header is None else rows[layout.header]
    names = layout.names_for(_usual_length(rows[layout.first :], len(layout.names)))
    row_size = sum(len(",".join(row)) + 1 for row in rows) // len(rows)
    block_size = min(row_size * batch_rows(len(names)), _LARGEST_BLOCK)
    blocks = _merged(source.blocks(start - 1), block_size)
    grids = Splitter(dialect, names, source.name).grids(blocks, start)
    is_padded = any(f"{dialect.separator} " in line for line in source.top(start - 1))
    yield from bounds.drop_footer(_data_rows(grids, header, source, is_padded))


def numbered_rows(source: Source) -> list[Numbered]:
    """Return the rows that are not empty, with their line numbers. Only the dialect is guessed."""
    dialect, skipped = _dialect(source)
    rows = numbered(source.lines(skipped), skipped + 1, dialect, source.name)
    return [(line, row) for line, row in rows if not bounds.is_empty(row)]


def _dialect(source: Source) -> tuple[Dialect, int]:
    """Return the dialect, and the number of lines to skip, which includes Excel's ``sep=`` line."""
    skipped = source.options.skip_lines or 0
    head = source.top(skipped)
    declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0]) if head else None
    dialect = find_dialect(head, source.options.separator or (declared[1] if declared else None))
    source.guesses["separator"] = dialect.separator
    return dialect, skipped + bool(declared)


def _merged(blocks: Iterable[str], size: int) -> Iterator[bytes]:
    """Join the blocks of text into UTF-8 pieces of about ``size`` bytes."""
    parts, length = [], 0
    for block in blocks:
        parts.append(block.encode())
        if (length := length + len(parts[-1])) >= size:
            yield b"".join(parts)
            parts, length = [], 0
    if parts:
        yield b"".join(parts)


def _usual_length(rows: list[bounds.Row], named: int) -> int:
    """Return the commonest row length. It exceeds the names if rows end in a separator."""
    lengths = Counter(len(row) for row in rows if len(row) >= named)
    return max(sorted(lengths), key=lengths.__getitem__, default=named)


def _data_rows(
    grids: Iterable[CellGrid], header: bounds.Row | None, source: Source, is_padded: bool
) -> Iterator[Table]:
    """Yield the data rows. A row of another length is refused, as a guess could shift columns."""
    notes: list[Numbered] = []
    repeats = 0
    for grid in grids:
        others = [(line, row) for line, row in grid.others if row != header]
        are_header = _repeats_of(header, grid)
        repeats += len(grid.others) - len(others) + are_header.sum()
        table = Table(grid.cells, grid.lines, source, is_padded=is_padded).rows(~are_header)
        notes += others
        if notes:
            below = table.rows(table.lines > notes[0][0])
            are_notes = len(notes) <= bounds.MOST_NOTES and all(len(row) == 1 for _, row in notes)
            if not are_notes or not below.empty_rows.all():
                raise _ragged(*notes[0], grid.cells.width, source.name)
            table = table.rows(table.lines < notes[0][0])
        yield table
    if repeats:
        notify(f"Rows that repeat the header were skipped: {repeats}.")
    if notes:
        bounds.report_notes(f"line {notes[0][0]}", notes[0][1][0])


def _repeats_of(header: bounds.Row | None, grid: CellGrid) -> Array:
    """Mark the rows that repeat the header."""
    found = np.zeros(len(grid.lines), bool)
    if header is not None and len(header) == grid.cells.width:
        index, name = next((k, cell) for k, cell in enumerate(header) if cell)
        for row in grid.cells.to_series(index).str.ends_with(name).arg_true():
            found[row] = [(cell or "").lstrip(" ") for cell in grid.cells.row(row)] == header
    return found


def _ragged(line: int, row: bounds.Row, width: int, name: str) -> InputError:
    return InputError(
        f"Line {line} of {name} has {len(row)} cells, but the table has {width} columns. Fix the "
        f"line (quote any cell that holds the separator), or set {option('separator')} or "
        f"{option('skip_lines')}."
    )


FORMAT = Format(recognises=lambda source: True, read=read)
