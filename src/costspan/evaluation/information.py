"""What it would save to know the unknowns exactly, and to adjust the decisions to them.

The cost of fixed decisions is linear in each unknown, and the unknowns are independent. So on
average those decisions cost what they do at the centre, and the mean saving from learning some
unknowns is the mean regret, over their values, of the best rule for the centre.

Finding the best rule for a point takes a pass over the rows. But the rule that is found can be
priced anywhere for next to nothing, and is nearly the best close by. So a few passes collect rules,
and the cheapest of those stands in for the best one on a far finer sample of the points.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import qmc

from costspan.arrays import Array, blocks
from costspan.costs import criterion_named
from costspan.costs.action_costs import Alternatives
from costspan.costs.uncertainty import MOST_JOINED
from costspan.metrics.realised_costs import RealisedCosts

_FINE = 2**14  # The points at which the collected rules are priced.
_MOST_WORK = 1e7  # Passes times rows, for each of the three rounds of passes.
_PASSES_FOR_ONE, _PASSES_FOR_ALL = (8, 32), (16, 512)  # The least and the most.
_ROUNDING = 1e-11
_CELLS = 2**21


@dataclass(frozen=True)
class ValueOfInformation:
    """What knowing the costs could save per row, by deciding again from probabilities or scores."""

    realised: RealisedCosts

    @property
    def can_adjust(self) -> bool:
        """Whether the model gives probabilities or scores, from which to decide for other costs."""
        return self.realised.expectations is not None or self.realised.table.has_flag

    @cached_property
    def greatest(self) -> tuple[float | None, bool]:
        """The most that knowing all the unknowns could save, and whether that figure is exact."""
        uncertainty = self.realised.table.uncertainty
        if uncertainty.is_exact:
            return 0.0, True
        if not self.can_adjust:
            return None, True
        found = criterion_named("regret")(uncertainty, self._rules).judge(self._in_use[None])
        return max(float(found.losses[0]), 0.0), found.is_exact

    @cached_property
    def greatest_by_unknown(self) -> dict[str, float]:
        """For each unknown, the larger regret at its two ends, with the others central."""
        if not self.can_adjust:
            return {}
        uncertainty = self.realised.table.uncertainty
        prices = dict.fromkeys(self.realised.table.shown(uncertainty.centre), 0.0)
        for index in uncertainty.varying.tolist():
            ends = uncertainty.terms_at_ends(index)
            prices[uncertainty.names[index]] = max(self._regret(self._in_use, at) for at in ends)
        return dict(sorted(prices.items(), key=lambda item: -item[1]))

    @cached_property
    def mean_by_unknown(self) -> dict[str, float]:
        """For each unknown that varies, the mean saving from learning it alone (EVPPI)."""
        if not self.can_adjust:
            return {}
        uncertainty, means = self.realised.table.uncertainty, {}
        for index, rules in self._rules_by_unknown.items():
            # The terms are linear in the unknown, which is quicker than multiplying them out.
            high, low = uncertainty.terms_at_ends(index)
            start, width = uncertainty.low[index], uncertainty.high[index] - uncertainty.low[index]
            terms = low + np.outer((self._fine_quantiles[index] - start) / width, high - low)
            means[uncertainty.names[index]] = float(self._gain_among(rules, terms).mean())
        return dict(sorted(means.items(), key=lambda item: -item[1]))

    @cached_property
    def mean(self) -> float | None:
        """The mean saving from learning all the unknowns (EVPI)."""
        uncertainty = self.realised.table.uncertainty
        if not (self.can_adjust or uncertainty.is_exact):
            return None
        alone = max(self.mean_by_unknown.values(), default=0.0)
        if len(uncertainty.varying) < 2:
            return alone
        terms, passes = uncertainty.terms(self._sobol_points()), self._passes(*_PASSES_FOR_ALL)
        rules = np.vstack([*self._rules_by_unknown.values(), self._best_at(terms[:passes])])
        # Among many unknowns the rules fall short of the best. Further passes measure by how much.
        further = terms[passes : 2 * passes]
        reached = self._gain_among(np.vstack([rules, self._best_at(further)]), further)
        shortfall = reached - self._gain_among(rules, further)
        return max(float(self._gain_among(rules, terms).mean() + shortfall.mean()), alone)

    @cached_property
    def central_regret(self) -> float:
        """What the decisions in use cost at the centre, beyond those that are best there."""
        terms = self.realised.table.uncertainty.central_terms
        return self._regret(self._in_use, terms) if self.can_adjust else 0.0

    @cached_property
    def depends_on_cost(self) -> Array | None:
        """A mask of the rows whose best action changes within the ranges, if it is known."""
        realised, uncertainty = self.realised, self.realised.table.uncertainty
        if realised.expectations is not None:
            return realised.expectations.depends_on_cost()
        if uncertainty.is_exact:
            return np.zeros(len(realised.rows), bool)
        if not realised.table.has_flag or len(uncertainty.varying) > MOST_JOINED:
            return None
        corners = uncertainty.terms(uncertainty.corners(uncertainty.varying))
        cuts = [realised.best_cut(terms) for terms in corners]
        return (min(cuts) <= realised.ranks) & (realised.ranks < max(cuts))

    @property
    def _rules(self) -> Alternatives:
        realised = self.realised
        return realised.thresholds if realised.expectations is None else realised.expectations

    @cached_property
    def _central(self) -> Array:
        """The coefficients of the rule that is best at the centre."""
        return self._rules.best(self.realised.table.uncertainty.central_terms)

    @cached_property
    def _in_use(self) -> Array:
        """The coefficients of the decisions or, for mere scores, of the central rule."""
        expectations = self.realised.expectations
        return self._central if expectations is None else expectations.total(self.realised.actions)

    def _regret(self, rule: Array, terms: Array) -> float:
        regret = float((rule - self._rules.best(terms)) @ terms)
        return regret if regret > _ROUNDING * np.abs(rule) @ np.abs(terms) else 0.0

    def _passes(self, least: int, most: int, shared_by: int = 1) -> int:
        """Return the number of passes that the rows allow, as a power of two."""
        affordable = _MOST_WORK / (self._rules.work * shared_by)
        return 2 ** int(np.log2(np.clip(affordable, least, most)))

    @cached_property
    def _rules_by_unknown(self) -> dict[int, Array]:
        """The best rules along each unknown: at even steps of its value, and of its probability."""
        uncertainty, found = self.realised.table.uncertainty, {}
        for index in uncertainty.varying.tolist():
            count = self._passes(*_PASSES_FOR_ONE, shared_by=2 * len(uncertainty.varying))
            low, high = self._fine_quantiles[index][[0, -1]]
            values = np.union1d(np.linspace(low, high, count), self._quantiles(index, count))
            points = np.tile(uncertainty.centre, (len(values), 1))
            points[:, index] = values
            found[index] = self._best_at(uncertainty.terms(points))
        return found

    @cached_property
    def _fine_quantiles(self) -> dict[int, Array]:
        varying = self.realised.table.uncertainty.varying.tolist()
        return {index: self._quantiles(index, _FINE) for index in varying}

    def _quantiles(self, index: int, count: int) -> Array:
        """Return evenly spaced quantiles of one unknown."""
        table = self.realised.table
        unknown = table.unknowns[table.uncertainty.names[index]]
        return unknown.quantile((np.arange(count) + 0.5) / count)

    def _sobol_points(self) -> Array:
        """Return points that are spread evenly over the joint distribution of the unknowns."""
        uncertainty = self.realised.table.uncertainty
        ranks = qmc.Sobol(len(uncertainty.varying), seed=0).random(_FINE) * _FINE
        points = np.tile(uncertainty.centre, (_FINE, 1))
        for index, own in zip(uncertainty.varying.tolist(), ranks.astype(int).T, strict=True):
            points[:, index] = self._fine_quantiles[index][own]
        return points

    def _best_at(self, terms: Array) -> Array:
        return np.array(list(map(self._rules.best, terms)))

    def _gain_among(self, rules: Array, terms: Array) -> Array:
        """Return, for each row of terms, what the cheapest rule saves over the central one."""
        savings = (self._central - np.unique(rules, axis=0)).T
        parts = blocks(len(terms), _CELLS // savings.shape[1])
        gains = np.concatenate([(terms[part] @ savings).max(axis=1) for part in parts])
        return np.where(gains > _ROUNDING * np.abs(terms) @ np.abs(self._central), gains, 0.0)
