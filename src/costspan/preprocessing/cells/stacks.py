"""Short columns are worked on many at a time, so that a wide table costs what a long one does.

A call to polars costs as much as a thousand cells, and one to NumPy as much as a hundred.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from costspan.arrays import Array, blocks, root_sum_of_squares
from costspan.preprocessing.cells.typed import LARGEST_EXACT, floats_of

Column = TypeVar("Column")
_STACKED_CELLS = 100_000


def in_stacks(columns: Sequence[Column], rows: int) -> list[Sequence[Column]]:
    return [columns[part] for part in blocks(len(columns), _STACKED_CELLS // max(rows, 1))]


class NumberColumn(NamedTuple):
    """A column's values, with NaN for gaps, and what is asked of those that are known."""

    values: Array
    known: int
    low: float
    high: float
    size: float
    """The root mean square."""
    are_whole: bool

    @classmethod
    def from_values(cls, values: Array) -> "NumberColumn":
        return cls.from_stack(values[None])[0]

    @classmethod
    def from_stack(cls, stack: Array) -> list["NumberColumn"]:
        """From a matrix with a row for each column."""
        gaps = np.isnan(stack)
        known = stack.shape[1] - np.count_nonzero(gaps, axis=1)
        filled = np.where(gaps, 0, stack) if gaps.any() else stack
        low = np.fmin.reduce(stack, axis=1, initial=np.inf)
        high = np.fmax.reduce(stack, axis=1, initial=-np.inf)
        size = root_sum_of_squares(filled) / np.sqrt(np.maximum(known, 1))
        are_whole = (filled == np.floor(filled)).all(axis=1)
        facts = (fact.tolist() for fact in (known, low, high, size, are_whole))
        return list(map(cls, stack, *facts))

    @classmethod
    def from_columns(cls, columns: Sequence[pl.Series], rows: int) -> dict[str, "NumberColumn"]:
        found: dict[str, NumberColumn] = {}
        for stack in in_stacks(columns, rows):
            floats = [floats_of(column) for column in stack]
            values = np.array(floats) if len(floats) > 1 else floats[0][None]  # That is no copy.
            found |= dict(
                zip((column.name for column in stack), cls.from_stack(values), strict=True)
            )
        return found

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    def as_floats(self, name: str) -> pl.Series:
        return pl.Series(name, self.values, nan_to_null=self.known < len(self.values))

    def whole_if_possible(self, name: str) -> pl.Series:
        """As integers, if that changes none of them."""
        if not self.are_whole or self.magnitude >= LARGEST_EXACT:
            return self.as_floats(name)
        if self.known < len(self.values):
            return self.as_floats(name).cast(pl.Int64)
        return pl.Series(name, self.values.astype(np.int64))
