"""Read a cost table from a workbook or a delimited file."""

import os
import re
from collections.abc import Sequence
from datetime import date, time, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from costspan.arrays import Label
from costspan.costs.arguments import Cell
from costspan.costs.formula import refuse_lookalike
from costspan.exceptions import InputError, listing, notify
from costspan.io.cost_text import WrittenNumbers, parse_cell
from costspan.io.readers import NumberedCells, read_rows
from costspan.io.readers.bounds import TOTAL, report_notes
from costspan.preprocessing.cells.text import key_of_text
from costspan.preprocessing.labels import as_label
from costspan.runtime.forks import outside_fork

_CORNERS = ("action", "actual")
_REMARKS = re.compile(r"(?i)(remark|note|comment|description|source)s?")


class _Line(NamedTuple):
    """A line of the table: its number, the action or class that heads it, and its other cells."""

    number: int
    head: str
    cells: list[object]


def read_cost_table(path: str | os.PathLike[str]) -> dict[Label, dict[Label, Cell]]:
    """Read a file for ``cost_table``, as ``--cost-table`` does.

    Parameters
    ----------
    path : str or path
        A workbook, or CSV or a relative, with a row for each action under the header
        ``action,CLASS,CLASS…``, or a row for each class under ``actual,ACTION,ACTION…``. A cell is
        a number, a range such as ``10:30`` or ``normal:20:5``, or a formula. Titles, notes and the
        spellings of numbers are handled as in :func:`read_table`.

    Returns
    -------
    dict
        Each action's cost under each class. Names that are whole numbers become integers.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "costs.csv")
    ...     _ = file.write_text("action;ill;well\\ntreat;2,5;4\\nwait;10:30;0\\n")
    ...     read_cost_table(file)
    {'treat': {'ill': 2.5, 'well': 4.0}, 'wait': {'ill': (10.0, 30.0), 'well': 0.0}}
    """
    return outside_fork(partial(_read, os.fspath(path)))


def _read(file: str) -> dict[Label, dict[Label, Cell]]:
    rows, separator = read_rows(file, expected=_CORNERS)
    header, *body = _without_notes(_lines_of_table(rows, file, is_sheet=separator is None), file)
    numbers = WrittenNumbers(_texts(body), separator, file)
    columns = _names(list(map(_text, header.cells)), file)
    if len(body) > 2 and _is_totals(body, numbers):
        notify(f"The totals in line {body.pop().number} of {file} were skipped.")
    heads = _names([line.head for line in body], file)
    headed = zip(heads, body, strict=True)
    grid = {head: _costs(line, columns, numbers, Path(file)) for head, line in headed}
    if key_of_text(header.head) == "action":
        return grid
    return {action: {label: grid[label][action] for label in heads} for action in columns}


def _lines_of_table(rows: Sequence[NumberedCells], file: str, is_sheet: bool) -> list[_Line]:
    """Return the header and the lines under it, without any titles, margins and remarks."""
    top, corner = _find_corner(rows, file)
    columns, width = _cost_columns(rows[top:], corner), len(_trimmed(rows[top][1]))
    lines: list[_Line] = []
    for number, row in rows[top:]:
        cells = [_at(row, k) for k in columns]
        beside = [k for k, cell in enumerate(row) if _text(cell) and k not in (corner, *columns)]
        if not is_sheet and width in beside:  # An unquoted separator may have split a cell.
            cells += _trimmed(row[width:])
        elif beside:
            text = _text(row[beside[0]])[:60]
            notify(f"{text!r}, beside the costs in line {number} of {file}, was left out.")
        line = _Line(number, _text(_at(row, corner)), _trimmed(cells))
        if (line.head or line.cells) and not (lines and line[1:] == lines[0][1:]):
            lines.append(line)
    return lines


def _cost_columns(rows: Sequence[NumberedCells], corner: int) -> list[int]:
    """List the columns that hold costs, given the rows from the header on.

    A column beyond a gap in the header counts only if most lines of the table fill it.
    """
    names = list(map(_text, rows[0][1]))
    body = [row for _, row in rows[1:] if _text(_at(row, corner))]

    def holds_costs(k: int) -> bool:
        if k == corner or not names[k] or _REMARKS.fullmatch(names[k]):
            return False
        is_adjoining = all(names[min(k, corner) : max(k, corner)])
        return is_adjoining or 2 * sum(bool(_text(_at(row, k))) for row in body) > len(body)

    return list(filter(holds_costs, range(len(names))))


def _find_corner(rows: Sequence[NumberedCells], file: str) -> tuple[int, int]:
    """Return the row and the column of the header's word "action" or "actual".

    A title may have the word too, so a row with three filled cells is preferred to one with two.
    """
    filled = [sum(bool(_text(cell)) for cell in row) for _, row in rows]
    found = [
        (k, j)
        for k, (_, row) in enumerate(rows[:-1])
        for j, cell in enumerate(row)
        if filled[k] > 1 and key_of_text(_text(cell)) in _CORNERS
    ]
    if not found:
        raise InputError(
            f"{file} starts with {_text(rows[0][1][0]) if rows else ''!r} and has {len(rows)} "
            "line(s), but no cost table. Write the header action,CLASS,CLASS and a line for each "
            "action, or the header actual,ACTION,ACTION and a line for each class."
        )
    return next(((k, j) for k, j in found if filled[k] > 2), found[0])


def _without_notes(lines: list[_Line], file: str) -> list[_Line]:
    """Drop a line of units under the header, and the notes under the table.

    A lone word right under the table is kept, since it may be an action that lacks its costs.
    """
    if lines[1:] and not lines[1].head and not re.search(r"\d", str(lines[1].cells)):
        notify(f"Line {lines.pop(1).number} of {file} was skipped, as a second header.")
    end = max((k + 1 for k, line in enumerate(lines) if line.cells), default=len(lines))
    if end == len(lines):
        return lines
    first, last = lines[end], lines[end - 1]
    is_prose = not first.head.isidentifier() and all(" " not in own.head for own in lines[1:end])
    if first.number == last.number + 1 and not is_prose:
        return lines
    report_notes(f"line {first.number} of {file}", first.head)
    return lines[:end]


def _is_totals(body: list[_Line], numbers: WrittenNumbers) -> bool:
    """Tell whether the last line is named as a total, and sums one of the columns."""
    if not TOTAL.fullmatch(body[-1].head):
        return False
    columns = zip(*(map(numbers.value, line.cells) for line in body), strict=False)
    return any(
        total and np.isclose(np.nansum(above), total, rtol=1e-3) for *above, total in columns
    )


def _costs(
    line: _Line, columns: list[Label], numbers: WrittenNumbers, path: Path
) -> dict[Label, Cell]:
    if len(line.cells) != len(columns):
        raise InputError(
            f"Line {line.number} of {path} has {len(line.cells)} cost(s), but the header has "
            f"{listing(columns)}. Fill every cell, and quote any that holds the separator."
        )
    costs = {}
    for column, cell in zip(columns, line.cells, strict=True):
        where, text = f"In line {line.number} of {path}, under {column!r},", _text(cell)
        if isinstance(cell, date | time | timedelta):
            raise InputError(
                f"{where} the sheet holds the date or time {cell}, which the spreadsheet may have "
                "made of a range. Format the cell as text, and write a range like 5:15."
            )
        if text.lower() == "n/a" or text.startswith("#"):
            raise InputError(f"{where} {text!r} is a missing value or an error. Fill in the cost.")
        refuse_lookalike(text, where)
        if isinstance(cell, str) and not text.lower().startswith("samples:"):
            text = ":".join(numbers.plain(part, where) for part in text.split(":"))
        costs[column] = parse_cell(text, where, folder=path.parent)
    return costs


def _texts(lines: list[_Line]) -> list[str]:
    """List the text in the cells, with each end of a range by itself."""
    cells = (cell.strip() for line in lines for cell in line.cells if isinstance(cell, str))
    return [part for cell in cells for part in cell.split(":")]


def _at(row: Sequence[object], column: int) -> object:
    return row[column] if column < len(row) else ""


def _text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _trimmed(cells: Sequence[object]) -> list[object]:
    """Drop the empty cells that spreadsheets leave at the end of a row."""
    return list(cells[: max((k + 1 for k, cell in enumerate(cells) if _text(cell)), default=0)])


def _names(texts: list[str], file: str) -> list[Label]:
    keys = [key_of_text(text) or text for text in texts]
    if not all(texts) or len(set(keys)) < len(keys):
        raise InputError(
            f"{file} has an empty or repeated name among {listing(texts)}. "
            "Give each action and each class a name of its own."
        )
    return list(map(as_label, texts))
