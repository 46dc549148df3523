"""Summarise the training columns, by a histogram of each and a few typical rows.

Monitoring compares new rows with the histograms, and reasons are measured from the typical rows.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from costspan.arrays import Array, Features, is_sparse, require
from costspan.preprocessing.cells.input_warnings import ENOUGH_ROWS, InputWarnings
from costspan.preprocessing.column_sampler import ColumnSampler

MISSING_BIN, SPECIAL_BIN, FIRST_BIN = 0, 1, 2
"""The bins for missing values, for zeros or unseen categories, and for the first mark."""
UNSEEN = -1
"""The value of a category that training never saw."""
_LEVELS = np.r_[0.01, np.arange(1, 20) / 20, 0.99]
MARKS = len(_LEVELS)
BINS = FIRST_BIN + MARKS + 1

_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 20_000, 1000, 2**21
_MOST_SPARSE_COLUMNS = 200
_MOST_APART = 14  # Of categories that do not all fit. It leaves eight bins for the others.
_LARGEST = 1e300
_SLACK = 1e-6  # A value that was stored in single precision must stay in its bin.
JUST_BELOW = 3 * _SLACK
"""How far, relatively, a mark lies below a value that has a bin of its own."""


@dataclass(frozen=True, repr=False, eq=False)
class ReferenceProfile:
    """The summaries of the training columns. A sparse matrix has them only for its fullest."""

    columns: Array
    """The indices of the summarised columns, of shape (n_columns,)."""
    is_category: Array
    marks: Array
    """What defines the bins, of shape (n_columns, MARKS). For numbers they are quantiles of the
    values that are not zero. For categories they are those that have a bin of their own, padded
    with ``UNSEEN``; the others share the remaining bins.
    """
    usual: Array
    """The 1st, 50th and 99th percentiles of the numbers, of shape (n_columns, 3)."""
    counts: Array
    """The histograms, of shape (n_classes, n_columns, BINS)."""
    background: Any = None
    """A few rows, in which each column is spread as in training. None for a sparse matrix."""

    def __post_init__(self) -> None:
        width = len(self.columns)
        require(self.columns.shape == self.is_category.shape == (width,), "summaries")
        require(self.columns.dtype == np.int64 and (self.columns >= 0).all(), "summaries")
        require(self.marks.shape == (width, MARKS) and self.usual.shape == (width, 3), "summaries")
        require(self.is_category.dtype == bool and self.counts.dtype == np.uint16, "summaries")
        require(self.counts.shape[1:] == (width, BINS) and self.counts.any(), "summaries")

    def __repr__(self) -> str:
        return f"<ReferenceProfile: {len(self.columns):,} columns>"

    @classmethod
    def from_sample(cls, sample: Features, classes: Array) -> Self:
        """Summarise a matrix or a frame, as a classifier gets it. Classes are numbered from 0."""
        if is_sparse(sample):
            entries = np.bincount(sample.indices[sample.data != 0], minlength=sample.shape[1])
            columns = np.sort(np.argsort(-entries, kind="stable")[:_MOST_SPARSE_COLUMNS])
            profile = cls.from_sample(sample[:, columns].toarray(), classes)
            return replace(profile, columns=columns.astype(np.int64), background=None)
        sampler = ColumnSampler(sample)
        return cls.from_values(sampler.values, sampler.holds_text, classes, sampler)

    @classmethod
    def from_values(
        cls, values: Array, is_category: Array, classes: Array, sampler: ColumnSampler
    ) -> Self:
        """Make the histograms from ``values``, and the background from ``sampler``."""
        is_nominal = is_category | sampler.holds_text
        values = values.clip(-_LARGEST, _LARGEST)
        marks = _quantiles(np.where(values == 0, np.nan, values), _LEVELS)
        # A value that many rows share gets a bin of its own, so that a fall from it shows too.
        repeats = np.diff(marks, prepend=np.nan, append=np.nan) == 0
        marks -= JUST_BELOW * np.abs(marks) * (repeats[:, 1:] & ~repeats[:, :-1])
        for j in np.flatnonzero(is_category):
            marks[j] = _own_bin_categories(values[:, j])
        bins = _bins(values, is_category, marks)
        counts = [histograms(bins[classes == k]) for k in range(classes.max() + 1)]
        return cls(
            columns=np.arange(values.shape[1], dtype=np.int64),
            is_category=is_category,
            marks=marks,
            usual=_quantiles(values, np.array([0.01, 0.5, 0.99])),
            counts=np.array(counts, np.uint16),
            background=sampler.mix(_background(sampler.values, is_nominal, classes)),
        )

    @cached_property
    def class_counts(self) -> Array:
        return self.counts[:, 0].sum(axis=1, dtype=int)

    def bins(self, values: Array) -> Array:
        """Return the bin of each cell, in the shape of ``values``, which is (n_rows, n_columns)."""
        return _bins(values, self.is_category, self.marks)

    def with_medians(self, values: Array) -> Array:
        """Put the training medians in place of the missing values of a matrix of numbers."""
        missing = np.isnan(values)
        return np.where(missing, self.usual[:, 1], values) if missing.any() else values

    def note_unusual(
        self,
        input_warnings: InputWarnings,
        names: Sequence[str],
        values: Array,
        dates: Collection[str] = (),
        texts: Collection[int] = (),
    ) -> None:
        """Count the numbers beyond the first or the last percentile. ``dates`` may be later.

        The columns of free text, whose indices are ``texts``, are passed over.
        """
        if input_warnings.rows < ENOUGH_ROWS:
            return
        low, _, high = self.usual.T
        high = np.where([name in dates for name in names], np.inf, high)
        is_beyond = (values < low - _SLACK * np.abs(low)) | (values > _with_slack(high))
        counts = is_beyond.sum(axis=0) * ~self.is_category
        counts[list(texts)] = 0
        input_warnings.unusual.update({names[j]: int(counts[j]) for j in counts.nonzero()[0]})
        input_warnings.training_rows = int(self.class_counts.sum())


def sampled_rows(count: int, width: int) -> Array:
    """Choose the indices of the rows that a profile is made from."""
    most = np.clip(_MOST_CELLS // max(width, 1), _LEAST_ROWS, _MOST_ROWS)
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def histograms(bins: Array) -> Array:
    """Count the cells in each bin of each column. The result has shape (n_columns, BINS)."""
    width = bins.shape[1]
    cells = (bins + BINS * np.arange(width)).ravel(order="K")
    return np.bincount(cells, minlength=BINS * width).reshape(width, BINS)


def _bins(values: Array, is_category: Array, marks: Array) -> Array:
    numbers, categories = values[:, ~is_category], values[:, is_category]
    above = np.zeros(numbers.shape, np.uint8)
    for cuts in _with_slack(marks[~is_category]).T:
        above += numbers > cuts
    apart = np.count_nonzero(marks[is_category] != UNSEEN, axis=1)
    indices = apart + np.nan_to_num(categories) % (MARKS + 1 - apart) // 1
    for index, keys in enumerate(marks[is_category].T):
        indices[categories == keys] = index
    bins = np.empty(values.shape, np.uint8)
    bins[:, ~is_category] = np.where(numbers == 0, SPECIAL_BIN, FIRST_BIN + above)
    bins[:, is_category] = np.where(categories == UNSEEN, SPECIAL_BIN, FIRST_BIN + indices)
    bins[np.isnan(values)] = MISSING_BIN
    return bins


def _with_slack(cuts: Array) -> Array:
    return cuts + _SLACK * np.abs(cuts)


def _quantiles(values: Array, levels: Array) -> Array:
    """Return quantiles that occur in each column, or zeros for a column that is all missing."""
    known = np.count_nonzero(~np.isnan(values), axis=0)
    indices = np.outer(levels, np.maximum(known - 1, 0)).round().astype(int)
    found = np.take_along_axis(np.sort(values, axis=0), indices, axis=0)  # NaN sorts last.
    return np.nan_to_num(found.T)


def _own_bin_categories(categories: Array) -> Array:
    """Choose the categories that get a bin each: all if they fit, else the clearly commonest.

    One that was merely lucky in training would shrink in new rows, which would look like drift. A
    category with a single row suggests that there are others, which may not fit.
    """
    is_seen = ~np.isnan(categories) & (categories != UNSEEN)
    keys, counts = np.unique(categories[is_seen], return_counts=True)
    order = np.argsort(-counts, kind="stable")
    counts = counts[order]
    if len(keys) > MARKS or 1 in counts or UNSEEN in categories:
        next_most = counts[_MOST_APART:].max(initial=1)
        order = order[counts - 3 * np.sqrt(counts) > next_most]
    marks = np.full(MARKS, float(UNSEEN))
    marks[: len(order)] = keys[order]
    return marks


def _background(values: Array, is_category: Array, classes: Array) -> Array:
    """Choose the source rows of a Latin hypercube that keeps the ranks of some real rows.

    So few real rows would misplace each column's mean, and every contribution with it. But a column
    of many categories keeps the real rows' cells: others would make pairs that never occur.
    """
    count, width = values.shape
    stays_real = is_category.copy()
    stays_real[is_category] = [len(np.unique(own)) > MARKS for own in values.T[is_category]]
    size = _background_size(width, bool(stays_real.any()))
    indices = ((np.arange(size) + 0.5) / size * count).astype(int)
    rng = np.random.default_rng(0)
    by_class = np.argsort(classes + rng.random(count))
    real = rng.permutation(by_class[indices])
    ranks = values[real].argsort(axis=0, kind="stable").argsort(axis=0)
    evened = np.take_along_axis(values.argsort(axis=0)[indices], ranks, axis=0)
    return np.where(stays_real, real[:, None], evened)


def _background_size(width: int, has_real_cells: bool) -> int:
    """Choose the number of background rows.

    Explaining a row scores two others for each cell of the background, so the work grows with the
    square of the width. Real cells are spread less evenly, so it takes more of them.
    """
    cells, most_rows = (2560, 256) if has_real_cells else (1280, 64)
    affordable = 4_000_000 // width**2
    return int(np.clip(affordable, 1, np.clip(cells // width, 16, most_rows)))
