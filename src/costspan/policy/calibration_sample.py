"""A bounded sample of held-out rows, from which a rule can be made for any costs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_softmax

from costspan.arrays import Array, require
from costspan.model_selection.rows import Rows

MOST_ROWS = 5000  # Keeps the model small, and resolves a fiftieth of a percent of the weight.


@dataclass(frozen=True, repr=False)
class CalibrationSample:
    """It has no labels, since a rule that is tuned on counted errors overfits."""

    log_proba: Array
    weight: Array
    columns: dict[str, Array]
    """Those that the cost formulas named."""
    class_shares: Array
    """Those for which the probabilities hold."""
    size: Array
    """How many rows each stands for, in any unit."""
    rows: int | None
    """How many there were in training. Release 0.1.0 did not note it."""

    def __post_init__(self) -> None:
        count, classes = self.log_proba.shape
        require(count and self.class_shares.shape == (classes,), "held-out sample")
        by_row = self.weight, self.size, *self.columns.values()
        require(all(np.shape(values) == (count,) for values in by_row), "held-out sample")
        require(
            min(map(np.min, (self.class_shares, self.weight, self.size))) > 0, "held-out sample"
        )

    def __repr__(self) -> str:
        return f"<Outlook: {len(self.weight):,} rows>"

    @classmethod
    def from_held_out(cls, log_proba: Array, tested: Rows, training: Rows, count: int) -> Self:
        """Of too many rows, take those at even steps, in order of probability.

        Costs go by weight and a capacity by rows, so the steps are half of each.
        """
        shares = training.class_counts / training.class_counts.sum()
        kept, weight, size = np.arange(len(tested)), tested.weight, np.ones(len(tested))
        if len(tested) > MOST_ROWS:
            extent = (weight / weight.mean() + 1) / 2
            order = np.argsort(log_proba[:, shares.argmax()], kind="stable")
            steps = (np.arange(MOST_ROWS) + 0.5) / MOST_ROWS * len(tested)
            places, hits = np.unique(
                np.searchsorted(extent[order].cumsum(), steps), return_counts=True
            )
            kept = order[places]
            size = hits / extent[kept]
            weight = weight[kept] * size
        columns = {name: values[kept] for name, values in tested.cost_columns.items()}
        return cls(log_proba[kept], weight, columns, shares, size, count)

    def moved(self, log_proba: Array, in_use: Array) -> Array:
        """Probabilities for other class shares, by Bayes' rule."""
        return log_softmax(log_proba + np.log(in_use / self.class_shares), axis=1)

    def at(self, in_use: Array) -> Self:
        """The outlook when the classes have other shares."""
        growth = np.exp(self.log_proba) @ (in_use / self.class_shares)
        log_proba = self.moved(self.log_proba, in_use)
        weight, size = self.weight * growth, self.size * growth
        return replace(self, log_proba=log_proba, weight=weight, size=size, class_shares=in_use)
