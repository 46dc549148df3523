"""Cells that come with types, as in JSON, workbooks and dicts. Their numbers are never parsed.

A call to polars costs as much as a thousand cells, and one to NumPy as much as a hundred. So short
columns are stacked and worked on together, and a wide table costs what a long one does.
"""

from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

import numpy as np
import polars as pl

from costspan.arrays import Array, blocks, root_sum_of_squares

LARGEST_EXACT = 2**53
"""Up to here, a float holds every whole number."""
MIXED = pl.Struct({"as text": pl.String, "as number": pl.Float64})
"""The type of a column in which some cells are text and others are numbers."""
_LARGEST_INTEGER = 2**63
_NUMBERS = (Real, Decimal)
_TRUTHS = (bool, np.bool_)
_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}

Column = TypeVar("Column")
_STACKED_CELLS = 100_000


def column_of(values: Sequence[object], name: str = "") -> pl.Series:
    """Make a column of the type that the values share, or else a mixed one. None is missing."""
    types = set(map(type, values)) - {type(None)}

    def all_are(*kinds: type) -> bool:
        return all(issubclass(type_, kinds) for type_ in types)

    if all_are(str):
        return pl.Series(name, values, pl.String if types else pl.Null, strict=False)
    if all_are(*_TRUTHS):
        return pl.Series(name, [None if value is None else bool(value) for value in values])
    if types in ({float}, {timedelta}, {time}, {date}):
        return pl.Series(name, values)
    if all_are(Integral) and np.timedelta64 not in types and _fit_int64(values):
        return pl.Series(name, values, pl.Int64, strict=False)
    numbers = [_as_number(value) for value in values]
    texts = [
        str(value) if number is None and value is not None else None
        for value, number in zip(values, numbers, strict=True)
    ]
    text, number = pl.Series(name, texts, pl.String), pl.Series(name, numbers, pl.Float64)
    if text.count() and number.count():
        return pl.DataFrame({"as text": text, "as number": number}).to_struct(name)
    return text if text.count() else number


def _fit_int64(values: Sequence[Any]) -> bool:
    return all(value is None or abs(int(value)) < _LARGEST_INTEGER for value in values)


def _as_number(value: object) -> float | None:
    """Convert a cell to a float, with a time in seconds. A long code stays text, to stay exact."""
    if isinstance(value, time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    if isinstance(value, timedelta):
        return value / timedelta(seconds=1)
    if isinstance(value, np.timedelta64):  # NumPy counts it among the integers.
        has_fixed_length = np.datetime_data(value.dtype)[0] not in ("Y", "M", "generic")
        return float(value / np.timedelta64(1, "s")) if has_fixed_length else None
    is_long = isinstance(value, Integral) and abs(int(value)) >= LARGEST_EXACT
    if is_long or isinstance(value, _TRUTHS) or not isinstance(value, _NUMBERS):
        return None
    return float(value)


def parts_of(mixed: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Split a mixed column into its text and its numbers. Each is null where the other is set."""
    text, number = mixed.struct.unnest()
    return text, number


def joined(parts: Sequence[pl.Series]) -> pl.Series:
    """Join the batches of one column, which may differ in type."""
    types = {part.dtype for part in parts if part.dtype != pl.Null}
    if len(types) > 1:
        return column_of([cell for part in parts for cell in _cells_of(part)], parts[0].name)
    dtype = types.pop() if types else pl.Null
    return pl.concat([part.cast(dtype) for part in parts])


def _cells_of(column: pl.Series) -> list[object]:
    if column.dtype != MIXED:
        return column.to_list()
    return [number if text is None else text for text, number in column.struct.unnest().rows()]


def shown(column: pl.Series) -> pl.Series:
    """Convert any column to the text that a person would see."""
    dtype = column.dtype
    if dtype == pl.String:
        return column
    if dtype == MIXED:
        text, number = parts_of(column)
        return text.fill_null(shown(number).str.strip_suffix(".0")).alias(column.name)
    if dtype == pl.Duration:
        return shown(pl.Series(column.name, floats_of(column), nan_to_null=True))
    if isinstance(dtype, pl.BaseExtension):
        return shown(column.ext.storage())
    if dtype == pl.Binary:
        return pl.Series(column.name, _shown_bytes(column.to_list()), pl.String)
    if dtype.is_nested() or dtype == pl.Object:
        texts = [None if cell is None else str(cell) for cell in column.to_list()]
        return pl.Series(column.name, texts, pl.String)
    return column.cast(pl.String)


def _shown_bytes(cells: list[bytes | None]) -> list[str | None]:
    """Convert bytes to text. Parquet stores both text and UUIDs as bytes."""
    known = [cell for cell in cells if cell is not None]
    are_uuids = all(len(cell) == 16 for cell in known) and not all(
        cell.decode(errors="surrogateescape").isprintable() for cell in known
    )
    if are_uuids:
        return [None if cell is None else str(UUID(bytes=cell)) for cell in cells]
    return [None if cell is None else cell.decode(errors="backslashreplace") for cell in cells]


def is_quantity(column: pl.Series) -> bool:
    """Tell whether the column holds numbers, durations or times of day."""
    dtype = column.dtype
    return dtype.is_numeric() or isinstance(dtype, pl.Duration | pl.Time)


def floats_of(quantities: pl.Series) -> Array:
    """Convert a column to floats, with NaN where missing. Durations and times become seconds."""
    dtype = quantities.dtype
    if isinstance(dtype, pl.Float64):
        return quantities.to_numpy()
    if dtype.is_temporal():
        return floats_of(quantities.to_physical()) / _PER_SECOND[getattr(dtype, "time_unit", "ns")]
    return quantities.cast(pl.Float64).to_numpy()


def in_stacks(columns: Sequence[Column], rows: int) -> list[Sequence[Column]]:
    """Divide columns of so many rows into groups that are small enough to work on at once."""
    return [columns[part] for part in blocks(len(columns), _STACKED_CELLS // max(rows, 1))]


class NumberColumn(NamedTuple):
    """A column's values, with NaN where they are missing, and summaries of the others."""

    values: Array
    known: int
    """How many values are not missing."""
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
        """Summarise each row of a matrix of shape (n_columns, n_rows)."""
        missing = np.isnan(stack)
        known = stack.shape[1] - np.count_nonzero(missing, axis=1)
        filled = np.where(missing, 0, stack) if missing.any() else stack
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
            found |= zip((column.name for column in stack), cls.from_stack(values), strict=True)
        return found

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    def as_floats(self, name: str) -> pl.Series:
        return pl.Series(name, self.values, nan_to_null=self.known < len(self.values))

    def whole_if_possible(self, name: str) -> pl.Series:
        """Return the values as a column of integers, if that changes none of them."""
        if not self.are_whole or self.magnitude >= LARGEST_EXACT:
            return self.as_floats(name)
        if self.known < len(self.values):
            return self.as_floats(name).cast(pl.Int64)
        return pl.Series(name, self.values.astype(np.int64))
