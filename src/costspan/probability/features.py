"""Turn typed columns into the features that the default's members are trained on.

A column with too many categories for one-hot encoding gets target encoding: the frequency of each
category, and the class shares among its rows. So do pairs of such columns. A training row is
encoded from other rows only, since its own label would otherwise leak into its features.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import logit

from costspan.arrays import Array, PickledWithoutCaches, require
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Split, plan_cross_fitting, tested_rows
from costspan.preprocessing.typed_columns import CategoryCode, Codes, NumberCode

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

    def __init__(self, rows: Rows[Array], columns: list[int], seed: int) -> None:
        self._rows, self._seed = rows.with_features(None), seed
        most = min(_MOST_PAIRS, _MOST_CELLS // len(rows))
        largest_first = sorted(columns, key=lambda j: -rows.X[:, j].max())[:most]
        pairs = sorted(combinations(largest_first, 2), key=lambda p: largest_first.index(p[1]))
        self._pairs = np.array([(j, j) for j in columns] + pairs[:most], np.int64)
        self._base = int(rows.X[:, columns].max()) + 2
        keys = _keys(rows.X, self._pairs, self._base)
        self._keys, indices = np.unique(keys, return_inverse=True)
        self._indices = indices.reshape(keys.shape)

    def target_encoding(self) -> TargetEncoding:
        """Return the encodings that all the rows give, for use on new rows."""
        features = self._from(np.arange(len(self._rows)))
        return TargetEncoding(self._pairs, self._base, self._keys, features)

    def for_split(self, split: Split) -> Array:
        """Return features for all rows that use no label outside ``split.train``."""
        return self._tested_by([split, *self._cross_fitting(split.train)])

    def for_all(self, splits: list[Split]) -> Array:
        """Return one set of features for all splits. A tested row's come from its training rows."""
        untested = np.setdiff1d(np.arange(len(self._rows)), tested_rows(splits))
        # A split that tests on its own training rows would show them their labels.
        if any(np.intersect1d(*split).size for split in splits):
            return self._tested_by(self._cross_fitting(np.arange(len(self._rows))))
        return self._tested_by([*splits, *self._cross_fitting(untested)])

    def _cross_fitting(self, indices: Array) -> list[Split]:
        if not len(indices):
            return []
        inner = plan_cross_fitting(self._rows.take(indices), self._seed)
        return [Split(indices[train], indices[test]) for train, test in inner]

    def _tested_by(self, splits: list[Split]) -> Array:
        features = np.zeros((*self._indices.shape, 2), np.float32)
        for train, test in splits:
            if len(train) and len(test):
                features[test] = self._from(train)[self._indices[test]]
        return features.reshape(len(features), -1)

    def _from(self, train: Array) -> Array:
        """Return each key's features from these rows, with counts scaled up to all rows."""
        rows = self._rows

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

    Each feature has a typed column and a level, which is ``NUMBER``, ``IS_MISSING`` or the index of
    a category to indicate. The features of the target encoding come after those.
    """

    width: int
    columns: Array
    levels: Array
    target_encoding: TargetEncoding | None = None

    def __post_init__(self) -> None:
        require(self.columns.dtype == self.levels.dtype == np.int64, "feature map")
        require(self.columns.ndim == 1 and self.columns.shape == self.levels.shape, "feature map")
        require(((self.columns >= 0) & (self.columns < self.width)).all(), "feature map")
        encoding = self.target_encoding
        require(encoding is None or (encoding.pairs < self.width).all(), "feature map")

    @classmethod
    def from_codes(cls, codes: Codes) -> "FeatureMap":
        """Map an encoder's columns to features, as yet without any target encoding."""
        levels = [_levels(code) for code in codes.values()]
        columns = np.arange(len(codes), dtype=np.int64).repeat(list(map(len, levels)))
        return cls(len(codes), columns, np.array([k for own in levels for k in own], np.int64))

    def __repr__(self) -> str:
        return f"<FeatureMap: {self.size:,} features from {self.width:,} columns>"

    @property
    def size(self) -> int:
        encoding = self.target_encoding
        return len(self.columns) + (2 * len(encoding.pairs) if encoding else 0)

    def features(self, values: Array) -> Array:
        """Turn typed values of shape (n_rows, width) into features of shape (n_rows, size)."""
        features = values[:, self.columns]
        missing, indicators = self._indicator_columns
        features[:, missing] = np.isnan(features[:, missing])
        features[:, indicators] = features[:, indicators] == self.levels[indicators]
        encoding = self.target_encoding
        return np.hstack([features, encoding.transform(values)]) if encoding else features

    @cached_property
    def _indicator_columns(self) -> tuple[Array, Array]:
        return np.flatnonzero(self.levels == IS_MISSING), np.flatnonzero(self.levels >= 0)


def target_encoded_columns(codes: Codes) -> list[int]:
    """Return the indices of the columns that have too many categories for one-hot encoding."""
    return [j for j, code in enumerate(codes.values()) if _is_large(code)]


def _is_large(code: NumberCode | CategoryCode) -> bool:
    return isinstance(code, CategoryCode) and len(code.keys) > min(_FEW, code.width)


def _levels(code: NumberCode | CategoryCode) -> list[int]:
    """List the level of each feature that a column gives."""
    if isinstance(code, NumberCode):
        return [NUMBER, IS_MISSING][: code.n_features]
    if _is_large(code):
        return np.flatnonzero(code.counts[: code.width] >= _COMMON * code.counts.sum()).tolist()
    # One indicator tells two apart. It is the rarer one's, so an unseen value counts as the usual.
    return [1] if len(code.keys) == 2 else list(range(len(code.keys)))
