"""Record a model's results on held-out rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from costspan.arrays import Array
from costspan.model_selection.rows import Rows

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
        The row's label, whether that is ``pos_label``, and its weight. With ``taken``, a row whose
        true class is not known has a made-up label, and a weight of 0.
    flagged, scores : ndarray or None
        For two classes and two actions, the decision and the score for the flag.
    probability : ndarray or None
        The probability of ``pos_label``, if the model is calibrated and there are two classes.
    groups : ndarray or None
        Results with the same value are not independent. None if all are.
    """

    rows: Rows[None]
    fold: Array
    results: Columns
    actions: Array | None = None
    """The index of each prediction among the actions, once the costs are known."""
    flag: int | None = None

    @classmethod
    def from_splits(cls, rows: Rows, tests: Sequence[Array], results: Sequence[Columns]) -> Self:
        """Join each split's results, given the indices of the rows that it tested."""
        tested = np.concatenate(tests)
        order = np.argsort(tested, kind="stable")
        return cls(
            rows.with_features(None).take(tested[order]),
            np.repeat(np.arange(len(tests)), [len(test) for test in tests])[order],
            {name: values[order] for name, values in concatenate_columns(results).items()},
        )

    def __repr__(self) -> str:
        return f"<HeldOut: {len(self.fold):,} results from {self.fold.max() + 1} splits>"

    @property
    def row(self) -> Array:
        return self.rows.numbers

    @property
    def label(self) -> Array:
        return self.rows.y

    @property
    def positive(self) -> Array:
        return self.rows.positive

    @property
    def weight(self) -> Array:
        return self.rows.weight

    @property
    def groups(self) -> Array | None:
        if self.rows.units is not None:
            return self.rows.units
        return self.row if (np.diff(self.row) == 0).any() else None

    @property
    def flagged(self) -> Array | None:
        return None if self.flag is None else np.asarray(self.actions) == self.flag

    @property
    def scores(self) -> Array | None:
        return self.results.get("score")

    @property
    def probability(self) -> Array | None:
        return self.results.get("probability")

    @property
    def proba(self) -> Array | None:
        """The probabilities, of shape (n_results, n_classes), if the model is calibrated."""
        if (p := self.probability) is not None:
            return np.column_stack([1 - p, p] if self.rows.pos_column else [p, 1 - p])
        names = probability_names(self.rows.classes)
        if names[0] not in self.results:
            return None
        return np.column_stack([self.results[name] for name in names])


def concatenate_columns(parts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Join the rows of several tables that have the same columns."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def probability_names(classes: Array) -> list[str]:
    """Name the columns that hold the probabilities of several classes."""
    return [f"probability_{label}" for label in classes.tolist()]


def mean_by_row(tests: Sequence[Array], scores: Sequence[Array]) -> Array:
    """Average each tested row's scores over the splits that tested it, in the order of the data."""
    _, index, counts = np.unique(np.concatenate(tests), return_inverse=True, return_counts=True)
    joined = np.concatenate(scores)
    if joined.ndim == 1:
        return np.bincount(index, joined) / counts
    return np.column_stack([np.bincount(index, column) / counts for column in joined.T])
