"""Rows as a model has read them, which can be shown again as the user wrote them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, timedelta

import numpy as np

from costspan.arrays import Array, Features, Matrix
from costspan.validation import is_missing
from costspan.wording import MISSING

_IN_FULL = 10_000  # From here on, six digits would round an amount's cents away.
_EXCERPT = 50  # Characters.
_EPOCH, _DAY = datetime(1970, 1, 1), 86_400


@dataclass(frozen=True)
class ColumnHeadings:
    """The columns' names, and what turns the model's number for a cell back into the user's."""

    names: Sequence[str]
    scale: Array
    offset: Array
    kinds: Sequence[str]
    """The kind of each column's ``ColumnType``."""

    def shown(self, column: int, value: float) -> str:
        """Write the model's number for a cell as the user would."""
        scaled, offset = value * self.scale[column], self.offset[column]
        own = 0.0 if np.isclose(scaled, -offset, rtol=1e-9, atol=0) else float(scaled + offset)
        if self.kinds[column] == "date":
            with suppress(OverflowError):
                return shown_cell(_EPOCH + timedelta(seconds=round(own * _DAY)))
        return shown_cell(own)


@dataclass(frozen=True)
class DisplayRows:
    """Rows as a model has read them, beside their cells as the user wrote them."""

    headings: ColumnHeadings
    columns: Features
    """The rows, in the form of the model's background rows."""
    values: Matrix
    """The rows as the reference profile counts them, with NaN where a value is missing."""
    written: Mapping[int, Sequence[object]]
    """The cells, by column index, that the user would not recognise by their numbers."""

    def __len__(self) -> int:
        return self.values.shape[0]

    def shown(self, row: int, column: int) -> str:
        """Write one cell as the user would recognise it."""
        if np.isnan(value := self.values[row, column]):
            return MISSING
        if self.headings.kinds[column] == "text":
            return _excerpt(str(self.written[column][row]))
        if column in self.written:
            return shown_cell(self.written[column][row])
        return self.headings.shown(column, value)


def _excerpt(text: str) -> str:
    """Quote the start of a free text, on one line."""
    line = " ".join(text.split())
    return f'"{line}"' if len(line) <= _EXCERPT else f'"{line[:_EXCERPT].rstrip()}..."'


def shown_cell(cell: object) -> str:
    """Write a cell for a reason: a date without midnight, and a number without noise."""
    if is_missing(cell):
        return MISSING
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    if not isinstance(cell, float | np.floating):
        return str(cell).strip()
    if _IN_FULL <= abs(float(cell)) < 1e15:
        return f"{cell:.2f}".rstrip("0").rstrip(".")
    return f"{cell:z.6g}"
