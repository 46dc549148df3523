"""The columns that a fitted model needs, as one matrix, from whatever the user gave."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from costspan.arrays import Array
from costspan.io import plain
from costspan.io.cells import units
from costspan.io.cells.names import find_columns
from costspan.io.cells.reading import Cells, ColumnType, as_floats
from costspan.io.codes import CategoryCode, Codes
from costspan.io.frames import Input, as_cells
from costspan.runtime.forks import outside_fork


@dataclass(frozen=True)
class ByName:
    """Reads columns as training did: directly if their cells are plain, and else as text."""

    types: Mapping[str, ColumnType]
    decimal: str | None = None
    date_order: str | None = None

    def values(self, X: Input, codes: Codes) -> Array:
        """Numbers, days and the places of categories, with -1 for an unseen one. Gaps are NaN."""
        with suppress(plain.NotPlain):
            columns = zip(plain.columns_named(X, list(codes)), codes.items(), strict=True)
            found = [
                plain.places(column, self.types[name], code._places)
                if isinstance(code, CategoryCode)
                else (plain.days if self.types[name].kind == "date" else plain.numbers)(column)
                for column, (name, code) in columns
            ]
            return self._checked(list(codes), found)
        task = partial(self._interpreted_values, X, codes)
        return task() if isinstance(X, Cells) else outside_fork(task)

    def amounts(self, X: Input, names: Sequence[str], remedy: str = "") -> Array:
        """Columns of numbers, with true as 1. ``remedy`` is for a cell that is not one."""
        with suppress(plain.NotPlain):
            found = [
                plain.numbers(column, or_truths=True) for column in plain.columns_named(X, names)
            ]
            return self._checked(names, found)
        task = partial(self._interpreted_amounts, X, names, remedy)
        return task() if isinstance(X, Cells) else outside_fork(task)

    def parsed(self, cells: Cells, names: Sequence[str]) -> pl.DataFrame:
        """Floats, and the keys of categories."""
        found = find_columns(names, cells.frame.columns).items()
        return pl.DataFrame(
            [as_floats(cells.read(at, self.types[name])).alias(name) for name, at in found]
        )

    def _checked(self, names: Sequence[str], columns: Sequence[Array | list[float]]) -> Array:
        values = np.array(columns, float)
        for name, column in zip(names, values, strict=True):
            if (type_ := self.types.get(name)) and type_.unit == units.PERCENT:
                units.check_unit(name, column, None, type_.unit, type_.size)
        return values.T

    def _interpreted_values(self, X: Input, codes: Codes) -> Array:
        cells = as_cells(X, self.decimal, self.date_order)
        return values_of(self.parsed(cells, list(codes)), codes)

    def _interpreted_amounts(self, X: Input, names: Sequence[str], remedy: str) -> Array:
        cells = as_cells(X, self.decimal, self.date_order)
        found = find_columns(names, cells.frame.columns)
        columns = [cells.numbers(found[name], self.types.get(name), remedy) for name in names]
        return np.array([column.to_numpy() for column in columns]).T


def values_of(parsed: pl.DataFrame, codes: Codes) -> Array:
    """As :meth:`ByName.values`, from what :meth:`ByName.parsed` gave."""
    values = np.empty((len(parsed), len(codes)), order="F")
    for j, (name, code) in enumerate(codes.items()):
        column = parsed.get_column(name)
        values[:, j] = code.places(column) if isinstance(code, CategoryCode) else column.to_numpy()
        if column.has_nulls():
            values[column.is_null().to_numpy(), j] = np.nan
    return values
