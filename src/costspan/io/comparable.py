"""Whatever a model takes as X, as a matrix of numbers in which equal rows stay equal."""

from numbers import Real
from zlib import crc32

import narwhals as nw
import numpy as np

from costspan.arrays import Array, Features, Matrix, is_sparse
from costspan.io.frames import as_narwhals
from costspan.io.typed_columns import TypedColumns
from costspan.validation import is_gap


def comparable(X: Features | TypedColumns) -> Matrix:
    if isinstance(X, TypedColumns):
        return X.values
    if is_sparse(X):
        return X
    if (frame := as_narwhals(X)) is not None:
        return np.column_stack([_of_column(column) for column in frame.iter_columns()])
    try:
        cells = np.asarray(X)
    except ValueError:  # The rows differ in length, so each is one cell.
        cells = np.fromiter(X, object)  # type: ignore[arg-type]
    cells = cells.reshape(len(cells), -1)
    if cells.dtype.kind in "biuf":
        return cells
    return _of_objects(cells.ravel().tolist()).reshape(cells.shape)


def _of_column(column: nw.Series) -> Array:
    if column.dtype.is_numeric():
        return column.cast(nw.Float64).to_numpy()
    return _of_objects(column.to_list())


def _of_objects(cells: list[object]) -> Array:
    return np.fromiter(map(_number_for, cells), float, len(cells))


def _number_for(cell: object) -> float:
    if isinstance(cell, str):
        return crc32(cell.encode(errors="replace"))
    if isinstance(cell, Real):
        return float(cell)
    return np.nan if is_gap(cell) else _number_for(str(cell))
