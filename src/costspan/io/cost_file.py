"""Read a cost table from a workbook or a delimited file."""

import os
import re
from collections.abc import Iterable, Sequence
from datetime import date, time, timedelta
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from costspan.arrays import Label
from costspan.costs.arguments import Cell
from costspan.costs.formula import refuse_lookalike
from costspan.exceptions import InputError, listing, notify
from costspan.io.cost_text import parse_cell
from costspan.io.readers import read_rows
from costspan.io.readers.bounds import TOTAL, report_notes
from costspan.preprocessing.cells.numbers import MARKS, PERCENT, clashing_currencies
from costspan.preprocessing.cells.text import key_of_text
from costspan.preprocessing.cells.text_column import Vocabulary
from costspan.preprocessing.labels import is_whole
from costspan.runtime.forks import outside_fork

_CORNERS = ("action", "actual")
_NAME_THEN_SIGN = re.compile(r"(?i)[-+]?[a-z]+\s*[-+]|[-+]?[a-z]+\d")  # eur-5 is a formula.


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
    header, *body = _table_in(rows, file, is_sheet=separator is None)
    columns = _names(list(map(_text, header.cells)), file)
    texts = {}
    for line in body:
        if len(line.cells) != len(columns):
            raise InputError(
                f"Line {line.number} of {file} has {len(line.cells)} cost(s), but the header has "
                f"{listing(columns)}. Fill every cell, and quote any that holds the separator."
            )
        for column, cell in zip(columns, line.cells, strict=True):
            texts[f"In line {line.number} of {file}, under {column!r},"] = cell
    plain = _with_plain_numbers(texts, separator, file)
    costs = (parse_cell(text, where, folder=Path(file).parent) for where, text in plain.items())
    heads = _names([line.head for line in body], file)
    grid = {head: {column: next(costs) for column in columns} for head in heads}
    if key_of_text(header.head) == "action":
        return grid
    return {action: {label: grid[label][action] for label in heads} for action in columns}


def _table_in(rows: list[tuple[int, Sequence[object]]], file: str, is_sheet: bool) -> list[_Line]:
    """Find the header and the lines under it, among any titles, margins, notes and totals."""
    corners = (
        (k, j)
        for k, (_, row) in enumerate(rows[:-1])
        for j, cell in enumerate(row[:-1])
        if key_of_text(_text(cell)) in _CORNERS and _text(row[j + 1])
    )
    if (corner := next(corners, None)) is None:
        raise InputError(
            f"{file} starts with {_text(rows[0][1][0]) if rows else ''!r} and has {len(rows)} "
            "line(s), but no cost table. Write the header action,CLASS,CLASS and a line for each "
            "action, or the header actual,ACTION,ACTION and a line for each class."
        )
    top, left = corner
    end = left + len(list(takewhile(_text, rows[top][1][left:])))
    lines: list[_Line] = []
    for number, row in rows[top:]:
        # In a delimited file, a cell next to the table more likely comes of a decimal comma.
        is_apart = is_sheet or not any(map(_text, row[end : end + 1]))
        inside, beside = (row[left:end], row[end:]) if is_apart else (row[left:], ())
        if stray := next(filter(None, map(_text, [*row[:left], *beside])), None):
            notify(f"{stray[:60]!r}, beside the table in line {number} of {file}, was left out.")
        head, *cells = _trimmed(inside) or [""]
        if (line := _Line(number, _text(head), cells))[1:] != (lines[0][1:] if lines else None):
            lines += [line] if line.head or cells else []
    return _without_footer(lines, file)


def _without_footer(lines: list[_Line], file: str) -> list[_Line]:
    """Drop the notes and the totals under the table. A lone word may be an action without costs."""
    end = max(k for k, line in enumerate(lines) if line.cells) + 1
    if notes := lines[end:]:
        has_spaces = any(" " in line.head for line in lines[1:end])
        is_set_off = notes[0].number > lines[end - 1].number + 1
        if not (is_set_off or (" " in notes[0].head and not has_spaces)):
            return lines
        report_notes(f"line {notes[0].number} of {file}", notes[0].head)
    if end > 3 and TOTAL.fullmatch((last := lines[end - 1]).head):
        notify(f"The totals in line {last.number} of {file} were skipped.")
        end -= 1
    return lines[:end]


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
    return [int(text) if is_whole(text) else text for text in texts]


def _with_plain_numbers(
    cells: dict[str, object], separator: str | None, file: str
) -> dict[str, str]:
    """Rewrite each cell as on the command line. Its key is the start of any error about it."""
    for where, cell in cells.items():
        if isinstance(cell, date | time | timedelta):
            raise InputError(
                f"{where} the spreadsheet holds the date or time {cell}, which it may have made of "
                "a range. Format the cell as text, and write a range like 5:15."
            )
        refuse_lookalike(_text(cell), where)
    parts = {where: cell.split(":") for where, cell in cells.items() if isinstance(cell, str)}
    numbers = _WrittenNumbers((part for own in parts.values() for part in own), separator, file)
    texts = {where: _text(cell) for where, cell in cells.items()}
    for where, own in parts.items():
        if own[0].strip().lower() != "samples":
            texts[where] = ":".join(numbers.plain(part, where) for part in own).strip()
    return texts


class _WrittenNumbers:
    """The numbers among the texts of one table, where each may show how the others are written."""

    def __init__(self, texts: Iterable[str], separator: str | None, file: str) -> None:
        spellings = [text for text in set(texts) if not _NAME_THEN_SIGN.match(text.strip())]
        found = Vocabulary(pl.Series(spellings, dtype=pl.String)).as_numbers
        self._readings = {
            text: {
                mark: found.values[mark][k] for mark in MARKS if np.isfinite(found.values[mark][k])
            }
            for k, text in enumerate(spellings)
        }
        units = {unit for unit, own in zip(found.unit, self._readings.values(), strict=True) if own}
        if currencies := clashing_currencies(units - {PERCENT}):
            raise InputError(f"{file} mixes the currencies {listing(currencies)}. Convert them.")
        proven = {mark for own in self._readings.values() if len(own) == 1 for mark in own}
        has_commas = separator == ";" or any(
            "," in text for text, own in self._readings.items() if own
        )
        self._marks = proven or (set(MARKS) if has_commas else {"."})

    def plain(self, text: str, where: str) -> str:
        """Write a number as programs do, and return any other text as it is."""
        readings = self._readings.get(text, {})
        if len(set(readings.values())) > 1:
            readings = {mark: readings[mark] for mark in self._marks}
        if len(values := sorted(set(readings.values()), key=abs)) > 1:
            raise InputError(
                f"{where} {text.strip()!r} may hold a decimal mark or a thousands mark. Write "
                f"{values[1]:g} or {re.sub(r'(?<=[.,][0-9]{3})', '0', text.strip())}."
            )
        return f"{values[0]:.17g}" if values and not _is_plain(text, values[0]) else text


def _is_plain(text: str, value: float) -> bool:
    try:
        return float(text) == value
    except ValueError:
        return False
