"""Dicts and frames whose cells need no interpreting, read with no query to polars.

That is far quicker for a few rows, and safe after a fork. Each function gives what ``io/cells``
would, or raises ``NotPlain`` and leaves the reading, and any message, to that.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe

from costspan.arrays import Array
from costspan.io.cells.names import find_columns
from costspan.io.cells.reading import CASE_SENSITIVE, DAY, LARGEST, ColumnType
from costspan.io.cells.text import key_of_printable
from costspan.io.frames import Input, is_records
from costspan.validation import is_gap

if TYPE_CHECKING:
    import pandas as pd

Column: TypeAlias = "list[object] | pl.Series | pd.Series"

_NUMBERS = {int, float, np.int32, np.int64, np.float32, np.float64}
_TRUTHS = {bool, np.bool_}
_NONE = type(None)
_ISO_DATE = re.compile(r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-9]{2})?")
_WRITTEN_IN_FULL = 1e15  # Larger floats are written with an exponent, which libraries spell apart.


class NotPlain(Exception):
    """The input needs interpreting, or has a fault."""


def columns_named(X: Input, names: Sequence[str]) -> list[Column]:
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


def numbers(column: Column, or_truths: bool = False) -> Array | list[float]:
    """With NaN for gaps."""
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


def days(column: Column) -> Array:
    """Since 1970, with NaN for gaps."""
    if not isinstance(column, list) and _kind(column) == "M":
        moments = column.to_numpy().astype("M8[ms]")
    else:
        try:
            moments = np.array(list(map(_moment, listed(column))), "M8[ms]")
        except ValueError:  # There is no such day.
            raise NotPlain from None
    return np.where(np.isnat(moments), np.nan, moments.view(np.int64) / DAY)


def _moment(cell: object) -> object:
    if is_gap(cell):
        return None
    is_naive = type(cell) is date or (type(cell) is datetime and cell.tzinfo is None)
    if is_naive or (isinstance(cell, str) and _ISO_DATE.fullmatch(cell)):
        return cell
    raise NotPlain


def places(column: Column, type_: ColumnType, known: Mapping[str, int]) -> Array | list[float]:
    """Of each cell's category among the ``known`` ones: -1 if it is not, and NaN for a gap."""
    cells, case_sensitive = listed(column), type_.detail == CASE_SENSITIVE

    def place(cell: object) -> float:
        key = _key(cell, case_sensitive)
        return np.nan if key is None else known.get(key, -1)

    if len(cells) == 1:
        return [place(cells[0])]
    try:
        distinct = dict.fromkeys(cells)
    except TypeError:  # A cell holds a list.
        raise NotPlain from None
    place_of = {cell: place(cell) for cell in distinct}
    if 0 in distinct or 1 in distinct:  # To a dict, True is 1. As categories they differ.
        types = set(map(type, cells))
        if types & _TRUTHS and types & _NUMBERS:
            raise NotPlain
    return np.fromiter(map(place_of.__getitem__, cells), float, len(cells))


def _key(cell: object, case_sensitive: bool) -> str | None:
    if isinstance(cell, str):
        if cell.isprintable():
            return key_of_printable(cell, case_sensitive)
    elif is_gap(cell):
        return None
    elif not case_sensitive and (type(cell) in _TRUTHS or _is_small_and_whole(cell)):
        return key_of_printable(str(cell), case_sensitive)
    raise NotPlain


def _is_small_and_whole(cell: object) -> bool:
    if not isinstance(cell, int | float | np.integer):
        return False
    return bool(-_WRITTEN_IN_FULL < cell < _WRITTEN_IN_FULL) and float(cell).is_integer()


def _kind(column: "pl.Series | pd.Series") -> str:
    """NumPy's letter for the column's type, or "O" if NumPy has no such type."""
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
    return column if isinstance(column, list) else column.to_list()
