"""How limits bore on held-out decisions, and what they cost."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array
from costspan.costs.action_costs import FREE, Quota, queue
from costspan.metrics.realised_costs import RealisedCosts
from costspan.model_selection.held_out import IS_PROMISED, UNPROMISED, Columns
from costspan.policy.limits import LimitParams

_NEIGHBOURS = 50  # Rows at the head of the queue, whose mean weight the next one is given.
_CURVE_POINTS = 41


class CapacityCurve(NamedTuple):
    """For one period: numbers of places, and what the decisions cost with each."""

    capacity: Array
    cost: Array


@dataclass(frozen=True)
class Limited:
    limits: LimitParams
    free: RealisedCosts
    """The decisions, as yet without the limits on their yardsticks."""
    results: Columns
    size: Array
    """How many rows in use each row stands for."""
    volume: int

    @cached_property
    def realised(self) -> RealisedCosts:
        if not self.limits.bind_decisions:
            return self.free
        forced = np.where(self._is_promised, self.free.actions, FREE)
        return replace(
            self.free, capacity=self._capacity, forced=forced if self.limits.promises else None
        )

    def value_of_one_more(self, terms: Array) -> float | None:
        """What the first row in the queue is expected to gain from a place."""
        if self._action is None or (expectations := self.free.expectations) is None:
            return None
        if not len(head := self._waiting[:_NEIGHBOURS]):
            return 0.0
        gain = expectations.gains(terms, self._action).gain[head[0]]
        return float(gain * self.free.rows.weight[head].sum() / self.size[head].sum())

    def price_of_promise(self, terms: Array) -> float | None:
        """Per row, against the same model's decisions without the promises."""
        if not self.limits.promises:
            return None
        realised = self.free
        unpromised = realised.table.action_indices(self.results[UNPROMISED])
        return float((realised.own - realised.outcomes.total(unpromised)) @ terms)

    def curve(self, terms: Array) -> CapacityCurve | None:
        """From the places that promises need to as many as there are rows that gain."""
        realised, capacity = self.realised, self._capacity
        if capacity is None or (expectations := realised.expectations) is None:
            return None
        gains = expectations.gains(terms, capacity.action)
        turns, _ = queue(gains.priority, self.size, np.inf)
        costs = realised.outcomes.at(terms) * realised.rows.weight
        without = costs[gains.otherwise, np.arange(len(self.size))]
        saved = np.r_[0.0, (without - costs[capacity.action])[turns].cumsum()]
        taken = np.r_[0.0, self.size[turns].cumsum()]
        least = taken[np.count_nonzero(gains.priority == np.inf)]
        asked = np.r_[np.linspace(least, taken[-1], _CURVE_POINTS), capacity.places]
        served = np.unique(np.searchsorted(taken, asked * (1 + 1e-9), side="right") - 1)
        return CapacityCurve(
            capacity=taken[served] * self.volume / self.size.sum(),
            cost=(without.sum() - saved[served]) * self.volume / len(without),
        )

    @cached_property
    def _action(self) -> int | None:
        limits = self.limits
        return None if limits.capacity is None else limits.limited_action(self.free.table)

    @property
    def _is_promised(self) -> Array:
        return self.results.get(IS_PROMISED, np.zeros(len(self.size), bool))

    @cached_property
    def _waiting(self) -> Array:
        """The rows that found no place, in turn. Only a limit makes a gain negative."""
        gain = self.results["gain"]
        is_denied = (gain < 0) & (self.free.actions != self._action) & ~self._is_promised
        rows = np.flatnonzero(is_denied & (self.size > 0))
        return rows[np.argsort(gain[rows], kind="stable")]

    @property
    def _capacity(self) -> Quota | None:
        """A share is met only roughly. Yardsticks get as many places as the decisions took."""
        if self._action is None:
            return None
        places = self.limits.places(self.size.sum(), self.volume)
        if self.limits.share:
            taken = float(self.size[self.free.actions == self._action].sum())
            places = taken if len(self._waiting) else max(taken, places)
        return Quota(self._action, places, self.size)
