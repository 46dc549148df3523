"""How probabilities are spread over the rows, from which any threshold's errors follow."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from costspan.arrays import Array

_BINS = 2000  # Keeps the model small, and resolves a twentieth of a percent of the rows.


class Outlook(NamedTuple):
    """A histogram of held-out log odds, in rising order, with the weight in each bin."""

    odds: Array
    mass: Array

    @classmethod
    def of(cls, odds: Array, weight: Array) -> Self:
        ranks = np.argsort(np.argsort(odds))
        bins = ranks * min(_BINS, len(odds)) // len(odds)
        mass = np.bincount(bins, weight)
        return cls(np.bincount(bins, weight * odds) / mass, mass)

    def shifted(self, shift: float) -> "Outlook":
        """The outlook when positives are ``exp(shift)`` times as common."""
        growth = expit(self.odds) * np.exp(shift) + expit(-self.odds)
        return Outlook(self.odds + shift, self.mass * growth)

    def errors(self, thresholds: Array) -> tuple[Array, Array]:
        """The expected misses and false alarms. Unlike counted ones, they do not overfit."""
        passed = np.searchsorted(self.odds, logit(thresholds), "right")
        positives = np.cumsum(np.r_[0, self.mass * expit(self.odds)])
        negatives = np.cumsum(np.r_[0, self.mass * expit(-self.odds)])
        return positives[passed], negatives[-1] - negatives[passed]
