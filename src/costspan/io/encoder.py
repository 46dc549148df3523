"""From a data frame with text and gaps to a numeric matrix."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from costspan.arrays import Array, Matrix, dense, require
from costspan.exceptions import InputError, notify
from costspan.io.cells.guessing import Given, guess_types
from costspan.io.cells.names import find_columns
from costspan.io.cells.reading import Cells, Conventions, as_floats
from costspan.io.limits import check_memory
from costspan.validation import check_count


@dataclass(frozen=True)
class NumberCode:
    """A standardised value, with gaps at the median and, if training had any, an indicator."""

    fill: float
    centre: float
    scale: float
    marks_gaps: bool

    def __post_init__(self) -> None:
        require(self.scale > 0, "scale")

    @classmethod
    def fit(cls, values: pl.Series) -> "NumberCode":
        known = values.drop_nulls().to_numpy()
        fill = float(np.median(known)) if len(known) else 0.0
        filled = values.fill_null(fill).to_numpy()
        scale = float(filled.std()) if np.ptp(filled) else 0.0
        return cls(fill, float(filled.mean()), scale or 1.0, len(known) < len(values))

    def names(self, column: str) -> list[str]:
        return [column, f"{column} is missing"][: 1 + self.marks_gaps]

    def write(self, values: pl.Series, out: Array) -> None:
        out[:, 0] = (values.fill_null(self.fill).to_numpy() - self.centre) / self.scale
        if self.marks_gaps:
            out[:, 1] = values.is_null().to_numpy()


@dataclass(frozen=True)
class CategoryCode:
    """An indicator for each of the first ``width`` categories. A gap is the category "".

    If there are more, one further column holds how common each category is.
    """

    keys: list[str]
    counts: Array
    width: int

    def __post_init__(self) -> None:
        require(self.counts.shape == (len(set(self.keys)),) == (len(self.keys),), "categories")
        require(
            isinstance(self.keys, list) and all(isinstance(k, str) for k in self.keys), "categories"
        )
        require(0 < self.width <= len(self.keys) and (self.counts > 0).all(), "categories")

    @classmethod
    def fit(cls, values: pl.Series, most: int) -> "CategoryCode":
        tally = values.fill_null("").alias("key").value_counts()
        tally = tally.sort(["count", "key"], descending=[True, False])
        return cls(tally["key"].to_list(), tally["count"].to_numpy(), min(len(tally), most))

    def names(self, column: str) -> list[str]:
        names = [
            f"{column}={key}" if key else f"{column} is missing" for key in self.keys[: self.width]
        ]
        return names + [f"{column} frequency"] * (len(self.keys) > self.width)

    def places(self, values: pl.Series) -> Array:
        """Each value's position among the keys, or -1 if training never saw it."""
        known = values.fill_null("").cast(pl.Enum(self.keys), strict=False)
        return known.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()

    def write(self, values: pl.Series, out: Array) -> None:
        places = self.places(values)
        rows = np.flatnonzero((places >= 0) & (places < self.width))
        out[rows, places[rows]] = 1.0
        if len(self.keys) > self.width:
            out[:, -1] = np.log1p(np.r_[self.counts, 0][places]) / np.log1p(self.counts[0])


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns a pandas or polars frame into a scaled numeric matrix.

    Numbers and dates are standardised, categories become indicators, and identifiers, free text
    and constant columns are left out. Text is parsed as the command line parses it.

    Parameters
    ----------
    types : dict, optional
        Column name to ``"number"``, ``"date"``, ``"category"``, ``"ignore"``, or ``"use"`` to keep
        a column that would be left out.
    decimal : {".", ","}, optional
    date_order : {"ymd", "dmy", "mdy"}, optional
        Needed only where the text allows two readings.
    max_categories : int, default=50
        The most indicators for one column.

    Attributes
    ----------
    features_ : list of str
        The columns that are used.
    ignored_ : dict
        The others, each with the reason.
    """

    def __init__(
        self,
        *,
        types: Given | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
        max_categories: int = 50,
    ) -> None:
        self.types = types
        self.decimal = decimal
        self.date_order = date_order
        self.max_categories = max_categories

    def fit(self, X: Any, y: Any = None) -> Self:
        cells = self._cells(X)
        frame = cells.frame
        if frame.is_empty():
            raise InputError(f"X has shape {frame.shape}. Give at least one row and one column.")
        most = check_count(self.max_categories, "max_categories")
        self.types_ = guess_types(cells, self.types or {})
        self.feature_names_in_, self.n_features_in_ = np.array(frame.columns, object), frame.width
        if not self.features_:
            raise InputError(
                f"No column is usable: {self.ignored_}. Keep one with types={{name: 'use'}}."
            )
        self.codes_: dict[str, NumberCode | CategoryCode] = {
            values.name: CategoryCode.fit(values, most)
            if values.dtype == pl.String
            else NumberCode.fit(values)
            for values in self.parse(cells)
        }
        return self

    @property
    def features_(self) -> list[str]:
        return [name for name, type_ in self.types_.items() if type_.kind != "ignore"]

    @property
    def ignored_(self) -> dict[str, str]:
        return {name: t.detail for name, t in self.types_.items() if t.kind == "ignore"}

    def _cells(self, X: Any) -> Cells:
        return Cells(as_polars(X), Conventions(self.decimal, self.date_order))

    def parse(self, cells: Cells) -> pl.DataFrame:
        """The used columns, found by name and read as in training."""
        found = find_columns(self.features_, cells.frame.columns).items()
        return pl.DataFrame(
            {name: as_floats(cells.read(at, self.types_[name])) for name, at in found}
        )

    def unseen(self, parsed: pl.DataFrame) -> dict[str, int]:
        """For each column, how many cells hold a category that training never saw."""
        counts = {
            name: int((code.places(parsed[name].drop_nulls()) < 0).sum())
            for name, code in self.codes_.items()
            if isinstance(code, CategoryCode)
        }
        return {name: count for name, count in counts.items() if count}

    def encode(self, parsed: pl.DataFrame) -> Array:
        widths = [len(code.names(name)) for name, code in self.codes_.items()]
        check_memory(
            8 * len(parsed) * sum(widths), f"{len(parsed):,} rows of {sum(widths):,} features"
        )
        matrix = np.zeros((len(parsed), sum(widths)))
        parts = np.split(matrix, np.cumsum(widths)[:-1], axis=1)
        for (name, code), out in zip(self.codes_.items(), parts, strict=True):
            code.write(parsed[name], out)
        return matrix

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        parsed = self.parse(self._cells(X))
        report_unseen(self.unseen(parsed))
        return self.encode(parsed)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        return np.array([n for name, code in self.codes_.items() for n in code.names(name)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class SparseEncoder(TransformerMixin, BaseEstimator):
    """Keeps the columns that training rows use, scaled to at most 1. Later widths may differ."""

    def fit(self, X: Matrix, y: Any = None) -> Self:
        X = sp.csr_array(X)
        self.columns_, place = np.unique(X.indices[X.data != 0], return_inverse=True)
        if not len(self.columns_):
            raise InputError(
                "Every feature is zero in every row, so there is nothing to learn from."
            )
        self.scale_ = np.zeros(len(self.columns_))
        np.maximum.at(self.scale_, place, np.abs(X.data[X.data != 0]))
        return self

    def transform(self, X: Matrix) -> Matrix:
        X = sp.coo_array(X)
        place = np.searchsorted(self.columns_, X.col).clip(max=len(self.columns_) - 1)
        kept = self.columns_[place] == X.col
        cells = X.data[kept] / self.scale_[place[kept]], (X.row[kept], place[kept])
        return sp.csr_array(cells, shape=(X.shape[0], len(self.columns_)))


def report_unseen(counts: Mapping[str, int]) -> None:
    if counts:
        where = ", ".join(f"{count:,} in {name!r}" for name, count in counts.items())
        notify(f"Some cells hold unseen categories, and count as none of the known ones: {where}.")


def as_polars(X: Any) -> pl.DataFrame:
    """Any eager frame, or an array, as polars. Going by columns avoids needing PyArrow."""
    if isinstance(X, pl.DataFrame):
        return X
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        array = np.asarray(dense(X))
        if array.ndim != 2:
            raise InputError(f"X has shape {array.shape}. Give a data frame or a 2d array.")
        return pl.DataFrame({f"x{j}": _from_array(column) for j, column in enumerate(array.T)})
    return pl.DataFrame(
        {str(column.name): _from_narwhals(column) for column in frame.iter_columns()}
    )


def _from_array(column: Array) -> pl.Series:
    if column.dtype.kind in "fiub":
        return pl.Series(column)
    return pl.Series([None if cell is None else str(cell) for cell in column], dtype=pl.String)


def _from_narwhals(column: Any) -> pl.Series:
    if column.dtype.is_numeric():
        return pl.Series(column.cast(nw.Float64).to_numpy())
    if column.dtype in (nw.Datetime, nw.Duration):
        return pl.Series(
            column.to_numpy().astype("M8[ms]" if column.dtype == nw.Datetime else "m8[ms]")
        )
    cells = column.to_numpy().astype(object)
    cells[column.is_null().to_numpy()] = None
    text = _from_array(cells)
    return text.cast(pl.Categorical) if column.dtype in (nw.Categorical, nw.Enum) else text
