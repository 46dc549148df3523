"""What it would be worth to know the costs exactly."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array
from costspan.costs import criterion_named
from costspan.costs.action_costs import Alternatives
from costspan.costs.uncertainty import MOST_JOINED
from costspan.metrics.realised_costs import RealisedCosts


class Price(NamedTuple):
    value: float | None
    is_exact: bool = True


@dataclass(frozen=True)
class ValueOfInformation:
    """A price needs a way to decide anew: probabilities, or else a threshold on scores."""

    realised: RealisedCosts

    @property
    def _rivals(self) -> Alternatives | None:
        realised = self.realised
        if realised.expectations is not None:
            return realised.expectations
        return realised.thresholds if realised.table.has_flag else None

    @cached_property
    def of_all(self) -> Price:
        realised, uncertainty, alternatives = (
            self.realised,
            self.realised.table.uncertainty,
            self._rivals,
        )
        if uncertainty.is_exact:
            return Price(0.0)
        if alternatives is None:
            return Price(None)
        if realised.expectations is None:
            rule = alternatives.best(uncertainty.central_terms)
        else:
            rule = realised.expectations.total(realised.actions)
        verdict = criterion_named("regret")(uncertainty, alternatives).judge(rule[None])
        return Price(max(float(verdict.losses[0]), 0.0), verdict.is_exact)

    @cached_property
    def by_unknown(self) -> dict[str, float]:
        """The central rule's larger regret at an unknown's two ends, the rest being central."""
        table, alternatives = self.realised.table, self._rivals
        if alternatives is None:
            return {}
        uncertainty, prices = table.uncertainty, {}
        central = alternatives.best(uncertainty.central_terms)
        for name in table.shown(uncertainty.centre):
            ends = uncertainty.terms(uncertainty.corners([uncertainty.names.index(name)]))
            prices[name] = max(_regret(central, alternatives, terms) for terms in ends)
        return dict(sorted(prices.items(), key=lambda item: -item[1]))

    @cached_property
    def depends_on_cost(self) -> Array | None:
        realised, uncertainty = self.realised, self.realised.table.uncertainty
        if realised.expectations is not None:
            return realised.expectations.depends_on_cost()
        if uncertainty.is_exact:
            return np.zeros(len(realised.rows), bool)
        if not realised.table.has_flag or len(uncertainty.varying) > MOST_JOINED:
            return None
        cuts = [
            realised.best_cut(terms)
            for terms in uncertainty.terms(uncertainty.corners(uncertainty.varying))
        ]
        return (min(cuts) <= realised.ranks) & (realised.ranks < max(cuts))


def _regret(rule: Array, alternatives: Alternatives, terms: Array) -> float:
    return max(float((rule - alternatives.best(terms)) @ terms), 0.0)
