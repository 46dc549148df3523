"""Columns that an encoder has read, and how each one becomes numeric features."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from costspan.arrays import Array, require, root_sum_of_squares
from costspan.preprocessing.cells.text import TRUTH_VALUES
from costspan.preprocessing.cells.text_column import factorised
from costspan.preprocessing.free_text import TextCode, Texts
from costspan.runtime.size_limits import check_memory


@dataclass(frozen=True)
class NumberCode:
    """How a numeric column is encoded: standardised, with the median for a missing value.

    If training had missing values, an indicator of them follows.
    """

    fill: float
    centre: float
    scale: float
    marks_missing: bool

    def __post_init__(self) -> None:
        require(self.scale > 0, "scale")

    @classmethod
    def fit(cls, values: pl.Series) -> Self:
        floats = values.to_numpy()
        ordered = np.sort(floats)
        known = int(ordered.searchsorted(np.nan))  # NaN sorts last.
        if not known:
            return cls(0.0, 0.0, 1.0, len(floats) > 0)
        fill = float(ordered[(known - 1) // 2] + ordered[known // 2]) / 2
        has_missing, varies = known < len(floats), ordered[0] < ordered[known - 1]
        filled = np.where(np.isnan(floats), fill, floats) if has_missing else floats
        centre = float(filled.sum()) / len(filled)
        scale = root_sum_of_squares(filled - centre) / math.sqrt(len(filled)) if varies else 0.0
        return cls(fill, centre, float(scale) or 1.0, has_missing)

    def names(self, column: str) -> list[str]:
        return [column, f"{column} is missing"] if self.marks_missing else [column]

    @property
    def n_features(self) -> int:
        return 1 + self.marks_missing

    @property
    def missing_value(self) -> float:
        """What a missing value becomes in ``TypedColumns``."""
        return math.nan if self.marks_missing else self.fill

    def write_values(self, floats: Array, out: Array) -> None:
        """Write the features of these values into ``out``, of shape (n_rows, n_features)."""
        missing = np.isnan(floats)
        out[:, 0] = (np.where(missing, self.fill, floats) - self.centre) / self.scale
        if self.marks_missing:
            out[:, 1] = missing


@dataclass(frozen=True)
class DateCode(NumberCode):
    """How a column of dates is encoded: as a number, which is the days since 1970."""

    has_times: bool = False
    """Whether most training dates had a time of day."""

    @classmethod
    def fit(cls, values: pl.Series) -> Self:
        days = values.drop_nulls().to_numpy()
        return replace(
            super().fit(values), has_times=bool(2 * np.count_nonzero(days % 1) > len(days))
        )

    @property
    def missing_value(self) -> float:
        """A missing date stays missing, since the median's hour and weekday would be arbitrary."""
        return math.nan


@dataclass(frozen=True)
class CategoryCode:
    """How a categorical column is encoded: an indicator for each of its first ``width`` keys.

    If there are more keys, one further feature holds each category's frequency. A missing value is
    the category "".
    """

    keys: list[str] = field(repr=False)
    counts: Array = field(repr=False)
    width: int

    def __post_init__(self) -> None:
        require(self.counts.shape == (len(set(self.keys)),) == (len(self.keys),), "categories")
        are_texts = isinstance(self.keys, list) and all(isinstance(k, str) for k in self.keys)
        require(are_texts, "categories")
        require(0 < self.width <= len(self.keys) and (self.counts > 0).all(), "categories")

    @classmethod
    def fit(cls, values: pl.Series, most: int) -> "CategoryCode":
        keys, indices = factorised(values)
        counts = np.bincount(indices).astype(np.uint32)
        order = sorted(range(len(keys)), key=lambda k: (-int(counts[k]), keys[k]))
        return cls([keys[k] for k in order], counts[order], min(len(keys), most))

    @property
    def marks_missing(self) -> bool:
        return "" in self.indices

    def names(self, column: str) -> list[str]:
        names = [f"{column}={k}" if k else f"{column} is missing" for k in self.keys[: self.width]]
        return [*names, f"{column} frequency"] if len(self.keys) > self.width else names

    def indices_of(self, values: pl.Series) -> Array:
        """Return each value's index among the keys, or -1 if training never saw it."""
        distinct, indices = factorised(values)
        return np.array([self.indices.get(key, -1) for key in distinct], int)[indices]

    @cached_property
    def indices(self) -> dict[str, int]:
        """The index of each key. A code is also found without its leading zeros, and a column of
        true and false in any spelling of those.
        """
        indices = {key: index for index, key in enumerate(self.keys)}
        unpadded = {key: key.lstrip("0") or "0" for key in self.keys if key.isdecimal()}
        key_counts = Counter(unpadded.values())
        unique = {bare: indices[key] for key, bare in unpadded.items() if key_counts[bare] == 1}
        truths = {TRUTH_VALUES.get(key): indices[key] for key in reversed(self.keys) if key}
        words = {word: truths[value] for word, value in TRUTH_VALUES.items() if value in truths}
        return ({} if None in truths else words) | indices | unique

    @property
    def n_features(self) -> int:
        return min(len(self.keys), self.width + 1)

    @property
    def missing_value(self) -> float:
        return self.indices.get("", -1)

    def write_values(self, indices: Array, out: Array) -> None:
        """Write the features of these indices into ``out``, of shape (n_rows, n_features)."""
        indices = indices.astype(int)
        rows = np.flatnonzero((indices >= 0) & (indices < self.width))
        out[rows, indices[rows]] = 1.0
        if len(self.keys) > self.width:
            out[:, -1] = np.log1p(np.r_[self.counts, 0][indices]) / np.log1p(self.counts[0])


Code: TypeAlias = NumberCode | CategoryCode | TextCode
Codes: TypeAlias = Mapping[str, Code]
"""The encoding of each column that is used, in order."""


@dataclass(frozen=True, repr=False, eq=False)
class TypedColumns:
    """Columns that an encoder has read, but not yet scaled or one-hot encoded.

    The default classifier reads ``values``. To anything else this object is the encoded matrix,
    which is made when it is asked for.
    """

    values: Array
    """Of shape (n_rows, n_columns). Numbers are in their own units, with NaN for a missing value if
    training had any. A category is its index among the keys, or -1 if it is unseen. A text is its
    ID.
    """
    codes: Codes
    texts: Mapping[int, Texts] = field(default_factory=dict)
    """The texts behind the IDs, under the index of each column of free text."""

    # scikit-learn asks for this whenever it takes rows. Without it, that would encode the matrix.
    device = "cpu"

    def filled(self) -> Self:
        """Replace each NaN by its column's ``missing_value``, such as the median."""
        if not (missing := np.isnan(self.values)).any():
            return self
        fills = [code.missing_value for code in self.codes.values()]
        return replace(self, values=np.where(missing, fills, self.values))

    @classmethod
    def from_background(cls, values: Array, codes: Codes) -> Self:
        """Take the rows of a reference profile's background, whose texts the codes hold."""
        own = enumerate(codes.values())
        texts = {j: code.background_texts for j, code in own if isinstance(code, TextCode)}
        return cls(values.copy(), codes, texts).filled()

    def stacked_on(self, below: "TypedColumns") -> Self:
        """Return these rows, followed by the others."""
        texts = {j: own.joined(below.texts[j]) for j, own in self.texts.items()}
        return replace(self, values=np.vstack([self.values, below.values]), texts=texts)

    @property
    def profiled(self) -> Array:
        """The values that a reference profile counts. A text's is its share of common words."""
        values = self.values.copy() if self.texts else self.values
        for j, texts in self.texts.items():
            values[:, j] = texts.common_shares_of(values[:, j])
        return values

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<TypedColumns: {len(self):,} rows of {len(self.codes):,} columns>"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), sum(code.n_features for code in self.codes.values())

    def __getitem__(self, key: object) -> "TypedColumns | Array":
        """Keep whole rows typed. Take any other part from the encoded matrix."""
        rows, *rest = key if isinstance(key, tuple) else (key,)
        takes_all = (k is ... or (isinstance(k, slice) and k == slice(None)) for k in rest)
        if all(takes_all) and (values := self.values[rows]).ndim == 2:
            return replace(self, values=values)
        return np.asarray(self)[(rows, *rest)]

    def __getattr__(self, name: str) -> object:
        """Offer the attributes of the encoded matrix, as programs expect of a pipeline's output."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        rows, width = self.shape
        check_memory(8 * rows * width, f"{rows:,} rows of {width:,} features")
        matrix, start = np.zeros((rows, width)), 0
        for code, column in zip(self.codes.values(), self.values.T, strict=True):
            code.write_values(column, matrix[:, start : start + code.n_features])
            start += code.n_features
        return np.asarray(matrix, dtype)
