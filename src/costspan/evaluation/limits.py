"""Hold any rule to the limits that the model obeys, on the same labelled rows.

A rule is an array of *shares*, of shape (n_actions, n_rows or 1): each row's chance of each action.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costspan.allocation.allocator import Allocator
from costspan.allocation.problem import Infeasible
from costspan.allocation.queue import chances_of_slot
from costspan.arrays import Array
from costspan.costs import CostTable
from costspan.metrics.intervals import Measurement, Sampling
from costspan.model_selection.rows import Rows
from costspan.policy.constraints import ConstraintBuilder, build_allocator, linear_limits
from costspan.policy.limits.base import (
    Limit,
    LimitedRows,
    action_mask,
    allowed_by_all,
    allowed_by_each,
)
from costspan.policy.limits.capacity import Capacity
from costspan.policy.limits.promise import Promise, class_index
from costspan.policy.params import LimitParams
from costspan.policy.periods import Periods

SAME_SHARE = 1e-5
"""Shares that differ by less are the same, since prices are found only so closely."""


class PromisedRate(NamedTuple):
    """The share of a promise's class that gets its action, as the held-out rows show it."""

    promise: Promise
    keyword: str | None
    """``min_recall`` or ``max_false_alarm_rate``, if it was given as that."""
    rate: Measurement

    @property
    def is_broken(self) -> bool:
        """Whether the whole interval lies above what was promised."""
        return self.rate.low > self.promise.at_most


@dataclass(frozen=True, eq=False)
class AppliedLimits:
    """Limits, with the labelled rows to which they apply. There may be no limits."""

    params: LimitParams
    table: CostTable
    rows: Rows[None]
    size: Array
    """How many rows in use each row stands for."""
    periods: Periods
    bounds: Array | None = None
    """Bounds for the constraints, in place of those that were stated."""

    @cached_property
    def limits(self) -> list[Limit]:
        return self.params.in_full(self.table)

    @cached_property
    def promises(self) -> dict[int, Promise]:
        """The promises, under their indices among the limits."""
        return {k: limit for k, limit in enumerate(self.limits) if isinstance(limit, Promise)}

    @cached_property
    def masks(self) -> dict[int, Array]:
        """The actions that each hard rule allows, under its index."""
        return allowed_by_each(self.limits, self._limited)

    @cached_property
    def allowed(self) -> Array | None:
        return allowed_by_all(self.masks)

    @cached_property
    def allocator(self) -> Allocator | None:
        return self._allocator_with([])

    def counted(self, shares: Array) -> ConstraintBuilder:
        """Add up what a rule uses of the linear limits, of which there must be some."""
        builder = ConstraintBuilder(linear_limits(self.limits), self.table, self.periods)
        builder.add(self._limited, self.size, shares)
        return builder

    def keeps(self, shares: Array) -> bool:
        """Tell whether a rule keeps to the limits. It must obey hard rules and know no labels."""
        for promise in self.promises.values():
            members, gets = self._members(promise), action_mask(promise, self.table)[:, 0] @ shares
            if np.sum(members * gets) > (promise.at_most + SAME_SHARE) * members.sum():
                return False
        return self.allocator is None or self.allocator.holds(shares)

    def rates(self, actions: Array, sampling: Sampling) -> dict[int, PromisedRate]:
        """Measure the rate that each promise is about, if its class has rows."""
        stated, found = self.params.stated(self.table), {}
        for index, promise in self.promises.items():
            members = self._members(promise) > 0
            hits = action_mask(promise, self.table)[actions[members], 0]
            if rate := sampling.within(members).share(hits):
                found[index] = PromisedRate(promise, stated[index].keyword, rate)
        return found

    def decide_without_model(self, proba: Array, terms: Array) -> Array:
        """Return the shares that the policy gives if it knows only ``proba``, the class shares.

        A limit is met by the rows that gain most or lose least by it. Where they tie, a coin
        decides. A promise that cannot be kept beside the other limits is given up.
        """
        action_costs = replace(
            self.table.action_costs(proba, self.rows.cost_columns), allowed=self.allowed
        )
        costs = action_costs.allowed_at(terms)
        capacities = [self._as_capacity(promise, costs) for promise in self.promises.values()]
        for start in range(len(capacities) + 1):
            if allocator := self._allocator_with(capacities[start:]):
                with suppress(Infeasible):
                    return allocator.relax(costs)[0]
        return action_costs.shares(terms)

    def _as_capacity(self, promise: Promise, costs: Array) -> Capacity:
        """Restate a promise as a capacity on all the rows, since a rule cannot see the labels.

        Rows get the action in order of their gain, until the promised share of the class has it.
        """
        is_promised, members = action_mask(promise, self.table)[:, 0], self._members(promise)
        gain = costs[~is_promised].min(axis=0) - costs[is_promised].min(axis=0)
        slots = np.array([promise.at_most * members.sum()])
        chances, _ = chances_of_slot(np.zeros(len(gain), int), gain, members, slots)
        share = np.average(chances, weights=self.size)
        return Capacity(promise.actions, float(np.clip(share, np.finfo(float).tiny, 1)))

    def _allocator_with(self, others: Sequence[Limit]) -> Allocator | None:
        if not (limits := linear_limits([*self.limits, *others])):
            return None
        builder = ConstraintBuilder(limits, self.table, self.periods)
        allocator = build_allocator(builder, self._limited, self.size, self.allowed)
        if self.bounds is None:
            return allocator
        return allocator.with_bounds(
            np.r_[self.bounds, allocator.constraints.bounds[len(self.bounds) :]]
        )

    def _members(self, promise: Promise) -> Array:
        """Return how many rows of the promise's class each row stands for."""
        return (self.rows.codes == class_index(promise, self.table)) * self.rows.sizes_at(None)

    @cached_property
    def _limited(self) -> LimitedRows:
        return LimitedRows(self.table, self.rows.cost_columns, np.empty((len(self.rows), 0)))
