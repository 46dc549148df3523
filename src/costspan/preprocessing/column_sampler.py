"""Compare rows of any input type, and make new rows by mixing the cells of given ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, TypeAlias
from zlib import crc32

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe
from scipy.sparse import csr_array

from costspan.arrays import Array, Features, Matrix, Values, dense, is_sparse
from costspan.preprocessing.frames import as_narwhals
from costspan.preprocessing.typed_columns import TypedColumns
from costspan.validation import is_missing


def to_comparable(X: Features | TypedColumns) -> Matrix:
    """Convert any X to a matrix of numbers in which equal rows are still equal."""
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
    return np.nan if is_missing(cell) else _number_for(str(cell))


if TYPE_CHECKING:
    import pandas as pd


Columnar: TypeAlias = "TypedColumns | Matrix | pl.DataFrame | pd.DataFrame"


def as_columns(X: object) -> "Columnar | None":
    """Convert X for a ``ColumnSampler``. Return None if its rows are texts, dicts or images."""
    if isinstance(X, TypedColumns | pl.DataFrame) or is_pandas_dataframe(X) or is_sparse(X):
        return X
    try:
        cells = np.asarray(X)
    except ValueError:  # The rows differ in length.
        return None
    if cells.dtype.kind == "U" and not isinstance(X, np.ndarray):  # NumPy made text of numbers.
        cells = np.asarray(X, object)
    return cells if cells.ndim == 2 else None


@dataclass(frozen=True, repr=False, eq=False)
class ColumnSampler:
    """Makes new rows by mixing the cells of some given rows, in those rows' own form."""

    columns: Columnar

    @cached_property
    def values(self) -> Array:
        """The cells as numbers that are equal where the cells are, with NaN where missing."""
        return np.asarray(dense(to_comparable(self.columns)), float)

    @cached_property
    def holds_text(self) -> Array:
        """For each column, whether it holds text, for which ``values`` has only hashes."""
        if (frame := as_narwhals(self.columns)) is not None:
            return np.array([not dtype.is_numeric() for dtype in frame.schema.dtypes()])
        if isinstance(self.columns, TypedColumns):
            return np.isin(np.arange(len(self.columns.codes)), list(self.columns.texts))
        if isinstance(self.columns, np.ndarray) and self.columns.dtype.kind not in "biuf":
            return np.array([any(isinstance(cell, str) for cell in own) for own in self.columns.T])
        return np.zeros(self.values.shape[1], bool)

    def cells(self, column: int) -> list[object]:
        """Return the cells of one column as they were given."""
        frame = as_narwhals(self.columns)
        if frame is None:
            return np.asarray(self.columns)[:, column].tolist()
        return frame[:, column].to_list()

    def mix(self, sources: Array) -> Columnar:
        """Make new rows, whose column j comes from the rows ``sources[:, j]``."""
        columns = self.columns
        if isinstance(columns, TypedColumns):
            return replace(columns, values=np.take_along_axis(columns.values, sources, axis=0))
        if isinstance(columns, pl.DataFrame):
            return pl.DataFrame([cells[own] for cells, own in zip(columns, sources.T, strict=True)])
        if is_pandas_dataframe(columns):
            taken = [columns.iloc[own, j].reset_index(drop=True) for j, own in enumerate(sources.T)]
            return _pandas_of(taken)
        if is_sparse(columns):
            return csr_array(np.take_along_axis(self.values, sources, axis=0))
        return np.take_along_axis(columns, sources, axis=0)

    def after(self, first: Columnar) -> "ColumnSampler":
        """Return a sampler with the rows of ``first`` before these, in the form of ``first``."""
        columns = self.columns
        if isinstance(first, TypedColumns):
            assert isinstance(columns, TypedColumns)
            return ColumnSampler(first.stacked_on(columns))
        if isinstance(first, np.ndarray):
            return ColumnSampler(np.vstack([first, np.asarray(dense(columns))]))
        cells = _cells_by_column(columns)
        if isinstance(first, pl.DataFrame):
            later = pl.DataFrame(dict(zip(first.columns, cells, strict=True)), strict=False)
            return ColumnSampler(pl.concat([first, later], how="vertical_relaxed"))
        columns = [_extended(first.iloc[:, j], own) for j, own in enumerate(cells)]
        return ColumnSampler(_pandas_of(columns))


def _cells_by_column(columns: Columnar) -> list[Values]:
    if (frame := as_narwhals(columns)) is None:
        return [column.tolist() for column in dense(columns).T]
    return [nw.to_native(column) for column in frame.iter_columns()]


def with_categories(column: "pd.Series", dtype: "pd.CategoricalDtype") -> "pd.Series":
    """Make a column categorical, with the categories of training's ``dtype`` first."""
    import pandas as pd

    known = dtype.categories
    new = pd.Index(column.dropna().tolist()).difference(known, sort=False)
    categories = known.append(new) if len(new) else known
    return column.astype(pd.CategoricalDtype(categories, dtype.ordered))


def _extended(column: "pd.Series", cells: Values) -> "pd.Series":
    import pandas as pd

    joined = pd.concat([column, pd.Series(cells)], ignore_index=True).rename(column.name)
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return with_categories(joined, column.dtype) if is_categorical else joined


def _pandas_of(columns: "list[pd.Series]") -> "pd.DataFrame":
    import pandas as pd

    return pd.concat(columns, axis=1)
