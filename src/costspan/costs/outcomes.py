"""Exact costs of the four outcomes."""

from typing import NamedTuple, TypeVar

import numpy as np

from costspan.arrays import Array

Amount = TypeVar("Amount", float, Array)


class Costs(NamedTuple):
    """One exact cost for each of the four outcomes."""

    fn: float
    fp: float
    tp: float = 0.0
    tn: float = 0.0

    @property
    def miss(self) -> float:
        """What missing a positive costs beyond catching it."""
        return self.fn - self.tp

    @property
    def alarm(self) -> float:
        """What flagging a negative costs beyond passing it."""
        return self.fp - self.tn

    @property
    def ratio(self) -> float:
        return self.miss / self.alarm

    @property
    def threshold(self) -> float:
        """The probability above which flagging pays."""
        return self.alarm / (self.miss + self.alarm)

    def of_errors(self, misses: Amount, alarms: Amount) -> Amount:
        """The cost beyond that of perfect decisions."""
        return self.miss * misses + self.alarm * alarms

    def per_row(self, positive: Array, flagged: Array) -> Array:
        """The cost of each row's outcome."""
        return np.where(
            positive, np.where(flagged, self.tp, self.fn), np.where(flagged, self.fp, self.tn)
        )

    def relative(self, positive: Array) -> Array:
        """Each row's cost of error, over the smaller of the two."""
        return np.where(positive, self.miss, self.alarm) / min(self.miss, self.alarm)
