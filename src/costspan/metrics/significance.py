"""The tests of Liu and Zhou's section 6, on paired costs from the same splits."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import stats

from costspan.arrays import Array

LEVEL = 0.05


def paired_t_test(first: Array, second: Array, overlap: float = 0.0) -> float:
    """The two-sided p-value.

    Splits of one data set share rows, which the plain test ignores. Setting ``overlap`` to test
    rows over training rows applies Nadeau and Bengio's correction.
    """
    differences = np.subtract(first, second)
    n, mean = len(differences), differences.mean()
    if n < 2 or abs(mean) <= 1e-12 * np.abs(first).max():
        return 1.0
    error = np.sqrt((1 / n + overlap) * differences.var(ddof=1))
    return float(2 * stats.t.sf(abs(mean) / error, n - 1)) if error else 0.0


def verdict(first: Array, second: Array, overlap: float = 0.0) -> int:
    """1 if ``first`` is significantly cheaper, -1 if dearer, and 0 otherwise."""
    significant = paired_t_test(first, second, overlap) < LEVEL
    return int(np.sign(np.mean(second) - np.mean(first))) * significant


class Tally(NamedTuple):
    wins: int
    ties: int
    losses: int

    @classmethod
    def of(cls, verdicts: Iterable[float]) -> "Tally":
        signs = np.sign(list(verdicts))
        return cls(*(int((signs == sign).sum()) for sign in (1, 0, -1)))

    @property
    def sign_test(self) -> float:
        """The two-sided p-value of wins against losses; ties are dropped."""
        decided = self.wins + self.losses
        return float(stats.binomtest(self.wins, decided).pvalue) if decided else 1.0

    def __str__(self) -> str:
        return f"{self.wins}/{self.ties}/{self.losses}"


def significantly_best(costs: Mapping[str, Array], overlap: float = 0.0) -> list[str]:
    """The method with the least mean cost, and those that it does not significantly beat."""
    best = min(costs.values(), key=np.mean)
    return [name for name, own in costs.items() if verdict(own, best, overlap) == 0]
