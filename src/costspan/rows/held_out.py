"""The one record of results on held-out rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from costspan.arrays import Array
from costspan.rows.record import Rows

Columns: TypeAlias = Mapping[str, Array]
"""Arrays by name, each with an entry for every row."""


@dataclass(frozen=True, repr=False, eq=False)
class HeldOut:
    """What a model said of rows that took no part in making it, in the order of the data.

    A row that several splits tested appears once for each.

    Attributes
    ----------
    row : ndarray
        Each result's position in the data, from 0.
    fold : ndarray
        The split that tested it, from 0.
    label, positive, weight : ndarray
        The row's label, whether that is ``pos_label``, and its weight.
    flagged, scores : ndarray
        The decision, and the score for ``pos_label``.
    probability : ndarray or None
        The probability of ``pos_label``, if the model is calibrated.
    groups : ndarray or None
        Results with the same value are not independent. None if all are.
    """

    _rows: Rows[None]
    fold: Array
    _results: Columns

    @classmethod
    def _gather(cls, rows: Rows, tests: Sequence[Array], results: Sequence[Columns]) -> Self:
        """From each split's test indices and its results on them."""
        tested = np.concatenate(tests)
        order = np.argsort(tested, kind="stable")
        return cls(
            rows.with_features(None).take(tested[order]),
            np.repeat(np.arange(len(tests)), [len(test) for test in tests])[order],
            {name: np.concatenate([part[name] for part in results])[order] for name in results[0]},
        )

    def __repr__(self) -> str:
        return f"<HeldOut: {len(self.fold):,} results from {self.fold.max() + 1} splits>"

    @property
    def row(self) -> Array:
        return self._rows.numbers

    @property
    def label(self) -> Array:
        return self._rows.y

    @property
    def positive(self) -> Array:
        return self._rows.positive

    @property
    def weight(self) -> Array:
        return self._rows.weight

    @property
    def groups(self) -> Array | None:
        if self._rows.groups is not None:
            return self._rows.groups
        return self.row if (np.diff(self.row) == 0).any() else None

    @property
    def flagged(self) -> Array:
        return self._results["prediction"] == self._rows.pos_label

    @property
    def scores(self) -> Array:
        return self._results["score"]

    @property
    def probability(self) -> Array | None:
        return self._results.get("probability")


def mean_by_row(tests: Sequence[Array], scores: Sequence[Array]) -> Array:
    """Each tested row's mean score over the splits that tested it, in the order of the data."""
    _, place, counts = np.unique(np.concatenate(tests), return_inverse=True, return_counts=True)
    return np.bincount(place, np.concatenate(scores)) / counts
