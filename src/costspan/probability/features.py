"""Turn typed columns into the features that the default's members are trained on.

A column with too many categories for one-hot encoding gets target encoding: the frequency of each
category, and the class shares among its rows. So do pairs of such columns. A training row is
encoded from other rows only, since its own label would otherwise leak into its features.
Free text and dates have modules of their own, ``text_scores`` and ``calendar``.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import logit

from costspan.arrays import Array, PickledWithoutCaches, require
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Split, cross_fit_within
from costspan.preprocessing.free_text import TextCode
from costspan.preprocessing.typed_columns import (
    CategoryCode,
    Code,
    Codes,
    DateCode,
    NumberCode,
    TypedColumns,
)
from costspan.probability.calendar import PARTS, date_pairs, useful_parts
from costspan.probability.text_scores import TextModel

_PRIOR_ROWS = 2.0  # Each category is lent so many rows at the overall rate.
_MOST_PAIRS = 45
_MOST_CELLS = 5_000_000  # Rows times pairs, which bounds the size of the model.

NUMBER, IS_MISSING = -2, -3
"""In ``FeatureMap.levels``, these stand for the number itself, and for whether it is missing."""
_FEW = 16  # With more categories, a column is target encoded and only common ones are indicated.
_COMMON = 0.02


@dataclass(frozen=True, repr=False)
class TargetEncoding:
    """The fitted target encodings, each of one categorical column or of a pair of them."""

    pairs: Array
    """The two typed columns of each encoding, of shape (n_encodings, 2). A single column is named
    twice.
    """
    base: int
    """The largest number of categories in a column, plus one for the unseen."""
    keys: Array
    """Sorted numbers, whose three digits in that base are an encoding and two categories."""
    features: Array
    """For each key, how it raises the log odds, and the log of one plus its rows."""

    def __post_init__(self) -> None:
        require(self.pairs.dtype == self.keys.dtype == np.int64, "target encoding")
        require(self.pairs.shape[1:] == (2,) and (self.pairs >= 0).all(), "target encoding")
        keys = self.keys
        require(self.features.shape == (*keys.shape, 2) and keys.ndim == 1, "target encoding")
        require(
            len(keys) and (np.diff(keys) > 0).all() and 0 < self.base < 2**31, "target encoding"
        )

    def __repr__(self) -> str:
        return f"<TargetEncoding: {len(self.pairs):,}, of {len(self.keys):,} combinations>"

    def transform(self, values: Array) -> Array:
        """Return two features for each encoding. They are zero for what training never saw."""
        keys = _keys(values, self.pairs, self.base)
        at = np.searchsorted(self.keys, keys.T).T.clip(max=len(self.keys) - 1)
        return (self.features[at] * (self.keys[at] == keys)[..., None]).reshape(len(keys), -1)


class TargetEncoder:
    """Fits the target encodings, and cross-fits the features of the training rows."""

    def __init__(self, values: Array, columns: list[int], seed: int) -> None:
        self._seed = seed
        most = min(_MOST_PAIRS, _MOST_CELLS // len(values))
        largest_first = sorted(columns, key=lambda j: -values[:, j].max())[:most]
        pairs = sorted(combinations(largest_first, 2), key=lambda p: largest_first.index(p[1]))
        self._pairs = np.array([(j, j) for j in columns] + pairs[:most], np.int64)
        self._base = int(values[:, columns].max()) + 2
        keys = _keys(values, self._pairs, self._base)
        self._keys, indices = np.unique(keys, return_inverse=True)
        self._indices = indices.reshape(keys.shape)

    def target_encoding(self, rows: Rows) -> TargetEncoding:
        """Return the encodings that the labels of all the rows give, for use on new rows."""
        features = self._from(rows, np.arange(len(rows)))
        return TargetEncoding(self._pairs, self._base, self._keys, features)

    def for_split(self, rows: Rows, split: Split) -> Array:
        """Return features for all rows that use no label outside ``split.train``."""
        return self.tested_by(rows, [split, *cross_fit_within(rows, split.train, self._seed)])

    def tested_by(self, rows: Rows, splits: list[Split]) -> Array:
        """Return each row's features from the training rows of the split that tests it."""
        features = np.zeros((*self._indices.shape, 2), np.float32)
        for train, test in splits:
            if len(train) and len(test):
                features[test] = self._from(rows, train)[self._indices[test]]
        return features.reshape(len(features), -1)

    def _from(self, rows: Rows, train: Array) -> Array:
        """Return each key's features from these rows, with counts scaled up to all rows."""

        def total(indices: Array) -> Array:
            weight = rows.weight[indices].repeat(len(self._pairs))
            return np.bincount(self._indices[indices].ravel(), weight, len(self._keys))

        seen, positives = total(train), total(train[rows.positive[train]])
        mass = rows.weight[train].sum()
        rate = (rows.weight[train] @ rows.positive[train] + 0.5) / (mass + 1)
        lift = logit((positives + _PRIOR_ROWS * rate) / (seen + _PRIOR_ROWS)) - logit(rate)
        return np.column_stack([lift, np.log1p(seen * len(rows) / mass)]).astype(np.float32)


def _keys(values: Array, pairs: Array, base: int) -> Array:
    # A category that no weighted row had may lie beyond the base, and is as good as unseen.
    indices = values[:, pairs].astype(np.int64) + 1
    indices[indices >= base] = 0
    return (np.arange(len(pairs)) * base + indices[..., 0]) * base + indices[..., 1]


@dataclass(frozen=True, repr=False)
class FeatureMap(PickledWithoutCaches):
    """The recipe that turns typed columns into features.

    The *plain* features need no labels. Each has a typed column and a level, which is ``NUMBER``,
    ``IS_MISSING``, a part of a date or the index of a category to indicate. The days between dates
    follow. The *learned* features come last: the scores of texts, and then the target encodings.
    """

    width: int
    columns: Array
    levels: Array
    target_encoding: TargetEncoding | None = None
    date_pairs: Array | None = None
    """The typed columns whose differences are features, of shape (n_pairs, 2)."""
    text_models: tuple[TextModel, ...] = ()

    def __post_init__(self) -> None:
        require(self.columns.dtype == self.levels.dtype == np.int64, "feature map")
        require(self.columns.ndim == 1 and self.columns.shape == self.levels.shape, "feature map")
        require(((self.columns >= 0) & (self.columns < self.width)).all(), "feature map")
        encoding = self.target_encoding
        require(encoding is None or (encoding.pairs < self.width).all(), "feature map")
        if (pairs := self.date_pairs) is not None:
            require(pairs.dtype == np.int64 and pairs.shape[1:] == (2,), "feature map")
            require(((pairs >= 0) & (pairs < self.width)).all(), "feature map")
        require(all(isinstance(model, TextModel) for model in self.text_models), "feature map")

    @classmethod
    def from_columns(cls, X: TypedColumns, directions: Array) -> "FeatureMap":
        """Choose the plain features. Nothing is derived from a date that has a direction."""
        codes = list(X.codes.values())
        dates = [
            j for j, code in enumerate(codes) if isinstance(code, DateCode) and not directions[j]
        ]
        levels = list(map(_levels, codes))
        for j in dates:
            levels[j] += useful_parts(X.values[:, j])
        return cls(
            width=len(codes),
            columns=np.arange(len(codes), dtype=np.int64).repeat(list(map(len, levels))),
            levels=np.array([k for own in levels for k in own], np.int64),
            date_pairs=date_pairs(X.values, dates) if len(dates) > 1 else None,
        )

    def __repr__(self) -> str:
        return f"<FeatureMap: {self.size:,} features from {self.width:,} columns>"

    @property
    def plain_size(self) -> int:
        return len(self.columns) + (0 if self.date_pairs is None else len(self.date_pairs))

    @property
    def size(self) -> int:
        encoding = self.target_encoding
        return (
            self.plain_size + len(self.text_models) + (2 * len(encoding.pairs) if encoding else 0)
        )

    def plain_features(self, values: Array) -> Array:
        """Turn typed values of shape (n_rows, width) into shape (n_rows, plain_size)."""
        features = values[:, self.columns]
        missing, indicators, parts = self._kinds_of_feature
        features[:, missing] = np.isnan(features[:, missing])
        features[:, indicators] = features[:, indicators] == self.levels[indicators]
        for level, own in parts.items():
            features[:, own] = PARTS[level].of_days(features[:, own])
        if (pairs := self.date_pairs) is None:
            return features
        return np.hstack([features, values[:, pairs[:, 1]] - values[:, pairs[:, 0]]])

    def learned_features(self, X: TypedColumns) -> Array:
        """Return the features that follow the plain ones. There must be some."""
        columns = [model.scores(X) for model in self.text_models]
        if self.target_encoding:
            columns.append(self.target_encoding.transform(X.values))
        return np.column_stack(columns)

    @cached_property
    def _kinds_of_feature(self) -> tuple[Array, Array, dict[int, Array]]:
        """The indices of the features that mark missing values, categories, and parts of dates."""
        levels = self.levels
        parts = {level: np.flatnonzero(levels == level) for level in PARTS if level in levels}
        return np.flatnonzero(levels == IS_MISSING), np.flatnonzero(levels >= 0), parts


def target_encoded_columns(codes: Codes) -> list[int]:
    """Return the indices of the columns that have too many categories for one-hot encoding."""
    return [j for j, code in enumerate(codes.values()) if _is_large(code)]


def _is_large(code: Code) -> bool:
    return isinstance(code, CategoryCode) and len(code.keys) > min(_FEW, code.width)


def _levels(code: Code) -> list[int]:
    """List the level of each feature that a column gives."""
    if isinstance(code, TextCode):
        return []
    if isinstance(code, NumberCode):
        return [NUMBER, IS_MISSING][: code.n_features]
    if _is_large(code):
        return np.flatnonzero(code.counts[: code.width] >= _COMMON * code.counts.sum()).tolist()
    # One indicator tells two apart. It is the rarer one's, so an unseen value counts as the usual.
    return [1] if len(code.keys) == 2 else list(range(len(code.keys)))
