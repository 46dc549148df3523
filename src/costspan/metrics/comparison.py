"""Compare the costs of several methods on the same splits.

The significance tests are those of Liu and Zhou's section 6.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from costspan.arrays import Array
from costspan.costs import Costs

LEVEL = 0.05

CENTRE = 2  # The middle one of the five points, which is the central costs.


def paired_t_test(first: Array, second: Array, overlap: float = 0.0) -> float:
    """Return the two-sided p-value of a paired t-test.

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
    """Return 1 if ``first`` is significantly cheaper, -1 if it is costlier, and otherwise 0."""
    significant = paired_t_test(first, second, overlap) < LEVEL
    return int(np.sign(np.mean(second) - np.mean(first))) * significant


class Tally(NamedTuple):
    """How often one method won, tied and lost against another."""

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
    """List the method with the least mean cost, and those that it does not clearly beat."""
    best = min(costs.values(), key=np.mean)
    return [name for name, own in costs.items() if verdict(own, best, overlap) == 0]


@dataclass(frozen=True, repr=False)
class Comparison:
    """Test costs per row, for each method an array of shape (n_splits, 5), and tests on them.

    ``overlap`` is test rows over training rows, by which the t-tests are corrected. At 0 they are
    the plain paired tests of Liu and Zhou. For formulas, ``points`` are unknowns' values.
    """

    costs: dict[str, Array]
    points: Sequence[Costs | Mapping[str, float]]
    overlap: float
    scheme: str = ""

    def __repr__(self) -> str:
        costs = ", ".join(f"{k} {self.costs[k][:, CENTRE].mean():.3g}" for k in self.ranking)
        return f"<Comparison: {costs}>"

    def p_value(self, first: str, second: str, point: int = CENTRE) -> float:
        """Return the p-value of the two-sided t-test between two methods."""
        return paired_t_test(*self._pair(first, second, point), self.overlap)

    def verdict(self, first: str, second: str, point: int = CENTRE) -> int:
        """Return 1 if ``first`` is significantly cheaper, -1 if costlier, and otherwise 0."""
        return verdict(*self._pair(first, second, point), self.overlap)

    def tally(self, first: str, second: str) -> Tally:
        """Count the verdicts at the five points."""
        return Tally.of(self.verdict(first, second, point) for point in range(len(self.points)))

    def split_tally(self, first: str, second: str, point: int = CENTRE) -> Tally:
        """Count the splits on which ``first`` is cheaper, equal and costlier."""
        own, other = self._pair(first, second, point)
        return Tally.of(np.where(np.isclose(own, other, rtol=1e-12, atol=0), 0, other - own))

    def significantly_best(self, point: int = CENTRE) -> list[str]:
        """List the cheapest method, and those that it does not significantly beat."""
        at_point = {name: costs[:, point] for name, costs in self.costs.items()}
        return significantly_best(at_point, self.overlap)

    @property
    def ranking(self) -> list[str]:
        """The methods, cheapest first at the central costs."""
        return sorted(self.costs, key=lambda name: self.costs[name][:, CENTRE].mean())

    def _pair(self, first: str, second: str, point: int) -> tuple[Array, Array]:
        return self.costs[first][:, point], self.costs[second][:, point]

    def as_dict(self) -> dict[str, Any]:
        """Return plain data for JSON. Tests and counts are at the central costs unless named."""
        best = [self.significantly_best(point) for point in range(len(self.points))]
        return {
            "scheme": self.scheme,
            "test": "corrected resampled t-test" if self.overlap else "paired t-test",
            "points": [_described(point) for point in self.points],
            "methods": {
                name: {
                    "cost": float(self.costs[name][:, CENTRE].mean()),
                    "cost_by_point": self.costs[name].mean(axis=0).tolist(),
                    "cost_by_split": self.costs[name][:, CENTRE].tolist(),
                    "significantly_best": sum(name in names for names in best),
                    "against": {o: self._against(name, o) for o in self.ranking if o != name},
                }
                for name in self.ranking
            },
        }

    def _against(self, first: str, second: str) -> dict[str, Any]:
        by_split = self.split_tally(first, second)
        return {
            "p_value": self.p_value(first, second),
            "by_point": self.tally(first, second)._asdict(),
            "by_split": by_split._asdict(),
            "sign_test": by_split.sign_test,
        }


def _described(point: Costs | Mapping[str, float]) -> dict[str, object]:
    if isinstance(point, Costs):
        return {"fn_cost": point.fn, "fp_cost": point.fp}
    return {"fn_cost": None, "fp_cost": None, "unknowns": dict(point)}
