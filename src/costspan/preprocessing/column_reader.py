"""Read the columns that a fitted model needs, by name, from a data frame or from dicts.

Cells that already hold numbers, dates or known categories are read directly, without polars. That
is far faster for a few rows, and safe after a fork. The direct readers give what the ``cells``
package would, or raise ``NotPlain``, which leaves the reading and any message to that package.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe

from costspan.arrays import Array
from costspan.preprocessing.cells.numbers import PERCENT, check_unit
from costspan.preprocessing.cells.reading import (
    CASE_SENSITIVE,
    DAY,
    LARGEST,
    Cells,
    ColumnType,
    as_floats,
)
from costspan.preprocessing.cells.text import find_columns, key_of_printable
from costspan.preprocessing.frames import Input, as_cells, is_records
from costspan.preprocessing.typed_columns import CategoryCode, Codes
from costspan.runtime.forks import outside_fork
from costspan.validation import is_missing

if TYPE_CHECKING:
    import pandas as pd

Column: TypeAlias = "list[object] | pl.Series | pd.Series"

_NUMBERS = {int, float, np.int32, np.int64, np.float32, np.float64}
_TRUTHS = {bool, np.bool_}
_NONE = type(None)
_ISO_DATE = re.compile(r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-9]{2})?")
_WRITTEN_IN_FULL = 1e15  # Larger floats are written with an exponent, which libraries spell apart.


class NotPlain(Exception):
    """The input cannot be read directly, because it needs interpreting or has a fault."""


def columns_named(X: Input, names: Sequence[str]) -> list[Column]:
    """Pick the named columns out of dicts, or out of a pandas or polars frame."""
    if is_records(X):
        rows = [X] if isinstance(X, Mapping) else X
        keys = _found(names, dict.fromkeys(key for row in rows for key in row))
        return [[row.get(key) for row in rows] for key in keys]
    if isinstance(X, pl.DataFrame):
        return [X.get_column(name) for name in _found(names, X.columns)]
    if is_pandas_dataframe(X) and X.columns.is_unique:
        return [X[name] for name in _found(names, X.columns.tolist())]
    raise NotPlain


def _found(names: Sequence[str], present: Collection[str]) -> Collection[str]:
    if not all(isinstance(name, str) for name in present):
        raise NotPlain
    return find_columns(names, list(present)).values()


def read_numbers(column: Column, or_truths: bool = False) -> Array | list[float]:
    """Read a column of numbers, with NaN where missing. ``or_truths`` admits booleans too."""
    if not isinstance(column, list) and _kind(column) in ("fiub" if or_truths else "fiu"):
        values = np.asarray(column.to_numpy(), float)
        if (np.abs(values) > LARGEST).any():
            raise NotPlain
        return values
    cells = listed(column)
    types = set(map(type, cells)) - {_NONE}
    if not (types <= _NUMBERS or (or_truths and types <= _TRUTHS)):
        raise NotPlain
    if any(cell is not None and abs(cell) > _WRITTEN_IN_FULL for cell in cells):
        raise NotPlain  # It may be a long code, or infinite.
    return [np.nan if cell is None else cell for cell in cells]


def read_days(column: Column) -> Array:
    """Read a column of dates as days since 1970, with NaN where missing."""
    if not isinstance(column, list) and _kind(column) == "M":
        moments = column.to_numpy().astype("M8[ms]")
    else:
        try:
            moments = np.array(list(map(_moment, listed(column))), "M8[ms]")
        except ValueError:  # There is no such day.
            raise NotPlain from None
    return np.where(np.isnat(moments), np.nan, moments.view(np.int64) / DAY)


def _moment(cell: object) -> object:
    if is_missing(cell):
        return None
    is_naive = type(cell) is date or (type(cell) is datetime and cell.tzinfo is None)
    if is_naive or (isinstance(cell, str) and _ISO_DATE.fullmatch(cell)):
        return cell
    raise NotPlain


def read_category_indices(
    column: Column, type_: ColumnType, known: Mapping[str, int]
) -> Array | list[float]:
    """Read each cell's index among the ``known`` categories: -1 if unseen, NaN if missing."""
    cells, case_sensitive = listed(column), type_.detail == CASE_SENSITIVE

    def index(cell: object) -> float:
        key = _key(cell, case_sensitive)
        return np.nan if key is None else known.get(key, -1)

    if len(cells) == 1:
        return [index(cells[0])]
    try:
        distinct = dict.fromkeys(cells)
    except TypeError:  # A cell holds a list.
        raise NotPlain from None
    index_of_cell = {cell: index(cell) for cell in distinct}
    if 0 in distinct or 1 in distinct:  # To a dict, True is 1. As categories they differ.
        types = set(map(type, cells))
        if types & _TRUTHS and types & _NUMBERS:
            raise NotPlain
    return np.fromiter(map(index_of_cell.__getitem__, cells), float, len(cells))


def _key(cell: object, case_sensitive: bool) -> str | None:
    if isinstance(cell, str):
        if cell.isprintable():
            return key_of_printable(cell, case_sensitive)
    elif is_missing(cell):
        return None
    elif not case_sensitive and (type(cell) in _TRUTHS or _is_small_and_whole(cell)):
        return key_of_printable(str(cell), case_sensitive)
    raise NotPlain


def _is_small_and_whole(cell: object) -> bool:
    if not isinstance(cell, int | float | np.integer):
        return False
    return bool(-_WRITTEN_IN_FULL < cell < _WRITTEN_IN_FULL) and float(cell).is_integer()


def _kind(column: "pl.Series | pd.Series") -> str:
    """Return NumPy's letter for the column's type, or "O" if NumPy has no such type."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return dtype.kind
    if isinstance(column, pl.Series):
        if isinstance(dtype, pl.Date | pl.Datetime):
            return "M"
        if isinstance(dtype, pl.Float64 | pl.Float32 | pl.Int64 | pl.Int32):
            return "f"
    return "O"


def listed(column: Column) -> list:
    """Return the column's cells as a list."""
    return column if isinstance(column, list) else column.to_list()


@dataclass(frozen=True)
class ColumnReader:
    """Reads columns as training did: directly if their cells are plain, and else as text."""

    types: Mapping[str, ColumnType]
    decimal: str | None = None
    date_order: str | None = None

    def values(self, X: Input, codes: Codes) -> Array:
        """Read the columns of ``codes``, in shape (n_rows, n_columns), with NaN where missing.

        A date becomes its days since 1970, and a category its index, or -1 if it is unseen.
        """
        with suppress(NotPlain):
            columns = zip(columns_named(X, list(codes)), codes.items(), strict=True)
            found = [
                read_category_indices(column, self.types[name], code.indices)
                if isinstance(code, CategoryCode)
                else (read_days if self.types[name].kind == "date" else read_numbers)(column)
                for column, (name, code) in columns
            ]
            return self._checked(list(codes), found)
        task = partial(self._interpreted_values, X, codes)
        return task() if isinstance(X, Cells) else outside_fork(task)

    def amounts(self, X: Input, names: Sequence[str], remedy: str = "") -> Array:
        """Read columns of numbers, in shape (n_rows, n_columns), with true as 1.

        ``remedy`` ends the error for a cell that is not a number.
        """
        with suppress(NotPlain):
            found = [read_numbers(column, or_truths=True) for column in columns_named(X, names)]
            return self._checked(names, found)
        task = partial(self._interpreted_amounts, X, names, remedy)
        return task() if isinstance(X, Cells) else outside_fork(task)

    def parsed(self, cells: Cells, names: Sequence[str]) -> pl.DataFrame:
        """Read the named columns of text as floats, or as the keys of categories."""
        found = find_columns(names, cells.frame.columns).items()
        columns = [as_floats(cells.read(at, self.types[name])).alias(name) for name, at in found]
        return pl.DataFrame(columns)

    def _checked(self, names: Sequence[str], columns: Sequence[Array | list[float]]) -> Array:
        values = np.array(columns, float)
        for name, column in zip(names, values, strict=True):
            if (type_ := self.types.get(name)) and type_.unit == PERCENT:
                check_unit(name, column, None, type_.unit, type_.size)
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
    """Convert what :meth:`ColumnReader.parsed` gives to what :meth:`ColumnReader.values` does."""
    values = np.empty((len(parsed), len(codes)), order="F")
    for j, (name, code) in enumerate(codes.items()):
        column = parsed.get_column(name)
        values[:, j] = (
            code.indices_of(column) if isinstance(code, CategoryCode) else column.to_numpy()
        )
        if column.has_nulls():
            values[column.is_null().to_numpy(), j] = np.nan
    return values
