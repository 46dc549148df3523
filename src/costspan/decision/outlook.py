"""A bounded sample of held-out rows, from which a rule can be made for any costs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_softmax

from costspan.arrays import Array, require

MOST_ROWS = 5000  # Keeps the model small, and resolves a fiftieth of a percent of the weight.


@dataclass(frozen=True, repr=False)
class Outlook:
    """It has no labels, since a rule that is tuned on counted errors overfits."""

    log_proba: Array
    weight: Array
    columns: dict[str, Array]
    """Those that the cost formulas named."""
    class_shares: Array
    """Those for which the probabilities hold."""

    def __post_init__(self) -> None:
        count, classes = self.log_proba.shape
        require(count and self.class_shares.shape == (classes,), "held-out sample")
        require(
            all(np.shape(v) == (count,) for v in (self.weight, *self.columns.values())), "sample"
        )
        require((self.class_shares > 0).all() and (self.weight > 0).all(), "held-out sample")

    def __repr__(self) -> str:
        return f"<Outlook: {len(self.weight):,} rows>"

    @classmethod
    def of(
        cls, log_proba: Array, weight: Array, columns: Mapping[str, Array], class_shares: Array
    ) -> Self:
        """Of too many rows, take those at even steps of weight, in order of probability."""
        kept = np.arange(len(weight))
        if len(weight) > MOST_ROWS:
            order = np.argsort(log_proba[:, class_shares.argmax()], kind="stable")
            steps = (np.arange(MOST_ROWS) + 0.5) / MOST_ROWS * weight.sum()
            places, hits = np.unique(
                np.searchsorted(weight[order].cumsum(), steps), return_counts=True
            )
            kept, weight = order[places], hits.astype(float)
        return cls(log_proba[kept], weight, {k: v[kept] for k, v in columns.items()}, class_shares)

    def moved(self, log_proba: Array, in_use: Array) -> Array:
        """Probabilities for other class shares, by Bayes' rule."""
        return log_softmax(log_proba + np.log(in_use / self.class_shares), axis=1)

    def at(self, in_use: Array) -> Self:
        """The outlook when the classes have other shares."""
        growth = np.exp(self.log_proba) @ (in_use / self.class_shares)
        log_proba = self.moved(self.log_proba, in_use)
        return replace(self, log_proba=log_proba, weight=self.weight * growth, class_shares=in_use)
