"""Costs of several methods on the same splits, and tests of their differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from costspan.arrays import Array
from costspan.costs import Costs
from costspan.metrics import significance
from costspan.metrics.significance import Tally

CENTRE = 2  # The middle one of the five points, which is the central costs.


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
        costs = ", ".join(
            f"{name} {self.costs[name][:, CENTRE].mean():.3g}" for name in self.ranking
        )
        return f"<Comparison: {costs}>"

    def p_value(self, first: str, second: str, point: int = CENTRE) -> float:
        """Of the two-sided t-test between two methods."""
        return significance.paired_t_test(*self._pair(first, second, point), self.overlap)

    def verdict(self, first: str, second: str, point: int = CENTRE) -> int:
        """1 if ``first`` is significantly cheaper, -1 if dearer, and 0 otherwise."""
        return significance.verdict(*self._pair(first, second, point), self.overlap)

    def tally(self, first: str, second: str) -> Tally:
        """The verdicts at the five points."""
        return Tally.of(self.verdict(first, second, point) for point in range(len(self.points)))

    def split_tally(self, first: str, second: str, point: int = CENTRE) -> Tally:
        """On how many splits ``first`` is cheaper, equal and dearer."""
        own, other = self._pair(first, second, point)
        return Tally.of(np.where(np.isclose(own, other, rtol=1e-12, atol=0), 0, other - own))

    def significantly_best(self, point: int = CENTRE) -> list[str]:
        """The cheapest method, and those that it does not significantly beat."""
        at_point = {name: costs[:, point] for name, costs in self.costs.items()}
        return significance.significantly_best(at_point, self.overlap)

    @property
    def ranking(self) -> list[str]:
        """The methods, cheapest first at the central costs."""
        return sorted(self.costs, key=lambda name: self.costs[name][:, CENTRE].mean())

    def _pair(self, first: str, second: str, point: int) -> tuple[Array, Array]:
        return self.costs[first][:, point], self.costs[second][:, point]

    def as_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON. Tests and counts are at the central costs unless named."""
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
