"""A bounded sample of held-out probabilities, from which a policy can be fitted for any costs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_softmax

from costspan.arrays import Array, require
from costspan.exceptions import InputError, listing
from costspan.model_selection.rows import Rows
from costspan.policy.base import ScoredRows
from costspan.policy.periods import Periods, are_during, period_columns

MOST_ROWS = 5000  # Keeps the model small, and resolves a fiftieth of a percent of the weight.


@dataclass(frozen=True, repr=False)
class CalibrationSample:
    """The probabilities of rows that were held out in training.

    The sample has no labels, because a rule that is tuned on counted errors overfits.
    """

    log_proba: Array
    """Of shape (n_rows, n_classes)."""
    weight: Array
    """The factor on each row's costs, of shape (n_rows,)."""
    columns: dict[str, Array]
    """The columns that the cost formulas and the limits named in training."""
    class_shares: Array
    """The shares of the classes for which the probabilities hold, of shape (n_classes,)."""
    size: Array
    """How many training rows each row stands for, in any unit, of shape (n_rows,)."""
    rows: int | None
    """The number of training rows. It is None in a model of release 0.1.0."""
    period_columns: Sequence[str] = ()
    """Those of the columns whose values name periods."""
    coverage: float = 1.0
    """The share of such a period's rows that the sample has."""

    def __post_init__(self) -> None:
        count, classes = self.log_proba.shape
        require(count and self.class_shares.shape == (classes,), "held-out sample")
        by_row = self.weight, self.size, *self.columns.values()
        require(all(np.shape(values) == (count,) for values in by_row), "held-out sample")
        positive = self.class_shares, self.weight, self.size
        require(all(values.min() > 0 for values in positive), "held-out sample")

    def __repr__(self) -> str:
        return f"<CalibrationSample: {len(self.weight):,} rows>"

    @classmethod
    def from_held_out(
        cls, log_proba: Array, tested: Rows, class_shares: Array, training: Rows
    ) -> Self:
        """Keep all the tested rows or, of too many, those at even steps in order of probability.

        Costs go by weight and a capacity goes by rows, so a step is measured half in each.
        ``training`` has all the rows that have a weight.
        """
        kept, weight, size = np.arange(len(tested)), tested.weight, np.ones(len(tested))
        if len(tested) > MOST_ROWS:
            extent = (weight / weight.mean() + 1) / 2
            order = np.argsort(log_proba[:, class_shares.argmax()], kind="stable")
            steps = (np.arange(MOST_ROWS) + 0.5) / MOST_ROWS * len(tested)
            reached = np.searchsorted(extent[order].cumsum(), steps)
            ranks, hits = np.unique(reached, return_counts=True)
            kept = order[ranks]
            size = hits / extent[kept]
            weight = weight[kept] * size
        columns = {name: values[kept] for name, values in tested.cost_columns.items()}
        periods = period_columns(tested.cost_columns, tested.cost_columns, tested.time)
        coverage = float(size.sum() / are_during(training, tested.time).sum())
        return cls(
            log_proba[kept], weight, columns, class_shares, size, len(training), periods, coverage
        )

    @classmethod
    def without_model(cls, rows: Rows) -> Self:
        """Keep all the rows, with the class shares in place of their probabilities."""
        shares, ones = rows.class_sizes / rows.class_sizes.sum(), np.ones(len(rows))
        log_proba = np.broadcast_to(np.log(shares), (len(rows), len(shares)))
        periods = period_columns(rows.cost_columns, rows.cost_columns, rows.time)
        return cls(log_proba, ones, dict(rows.cost_columns), shares, ones, len(rows), periods)

    def periods(self, volume: int | None) -> Periods:
        """Return how the sample makes up periods of ``volume`` rows, or else of training's."""
        rows = volume or self.rows or float(self.size.sum())
        return Periods(rows, self.period_columns, self.coverage, is_rounded=False)

    @property
    def has_weights(self) -> bool:
        return not np.allclose(self.weight / self.size, self.weight[0] / self.size[0])

    @property
    def effective_rows(self) -> float:
        """The number of equal rows that would tell as much as the held-out rows did."""
        count = len(self.size)
        if count >= MOST_ROWS and self.rows:  # The sample stands for more.
            count = self.rows
        return float(count * self.size.mean() ** 2 / np.mean(self.size**2))

    @property
    def weighted_class_shares(self) -> Array:
        """Each class's share of the weight, of shape (n_classes,)."""
        proba = np.exp(self.log_proba)
        shares = self.class_shares * (self.weight @ proba) / (self.size @ proba)
        return shares / shares.sum()

    def adjust(self, log_proba: Array, class_shares: Array) -> Array:
        """Convert log probabilities to other class shares, by Bayes' rule."""
        return log_softmax(log_proba + np.log(class_shares / self.class_shares), axis=1)

    def at_class_shares(self, class_shares: Array) -> Self:
        """Return the sample as it would be if the classes had these shares."""
        growth = np.exp(self.log_proba) @ (class_shares / self.class_shares)
        return replace(
            self,
            log_proba=self.adjust(self.log_proba, class_shares),
            weight=self.weight * growth,
            size=self.size * growth,
            class_shares=class_shares,
        )


def check_columns_kept(sample: ScoredRows, what: str) -> None:
    """Refuse formulas that name a column which the sample lacks. ``what`` is what needs it."""
    if sample.missing_columns:
        raise InputError(
            f"{what} needs held-out values of {listing(sample.missing_columns)}, which the model "
            "did not keep, since no formula or limit named that in training. Fit again with these "
            "costs and limits, or use the criterion 'expected' and no limit that holds on average."
        )
