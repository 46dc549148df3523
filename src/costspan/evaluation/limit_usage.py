"""What the model's held-out decisions use of each limit, and what each limit costs."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costspan.allocation.allocator import Allocator
from costspan.allocation.problem import Infeasible, cheapest
from costspan.arrays import Array, one_hot
from costspan.costs.action_costs import ActionCosts
from costspan.evaluation.deciding import ScoredSplits
from costspan.evaluation.limits import AppliedLimits
from costspan.metrics.intervals import Sampling, Z
from costspan.metrics.realised_costs import RealisedCosts
from costspan.model_selection.held_out import HeldOut
from costspan.policy.constraints import ConstraintBuilder, linear_limits
from costspan.policy.limits.capacity import Capacity
from costspan.policy.limits.ceiling import Ceiling
from costspan.policy.policy import limited_by

_NEIGHBOURS = 50  # Rows at the head of the queue, whose mean weight the next one is given.
_POINTS_BY_SORTING, _POINTS_BY_PRICES = 41, 7  # On the curve of cost against capacity.


class CapacityCurve(NamedTuple):
    """Capacities for one period, and what the period's decisions cost with each."""

    capacity: Array
    cost: Array


class LimitUsage(NamedTuple):
    """One line of an estimate's ``limit_usage``, which explains the fields."""

    limit: str
    used: float | None
    bound: float | None
    value_of_one_more: float | None
    price: float


def with_room_as_used(
    applied: AppliedLimits, scored: ScoredSplits, actions: Array
) -> AppliedLimits:
    """Give the alternatives as much of a bound that holds on average as the model took of it.

    A fit uses a little more or less by luck, which should count neither for it nor against it.
    """
    priced, table = linear_limits(applied.limits, priced=True), applied.table
    if not priced or (allocator := applied.allocator) is None:
        return applied
    free = scored.in_data_order(
        policy.table.actions[cheapest(part.action_costs.at(policy.terms), policy.table.preference)]
        for policy, part in zip(scored.policies, scored.batches, strict=True)
    )
    used, wanted = (
        allocator.used(one_hot(own, len(table.actions)))
        for own in (actions, table.action_indices(free))
    )
    constraints = allocator.constraints
    is_binding = np.isin(constraints.limit, list(scored.binding)) & (wanted > used)
    room = np.where(is_binding, used, np.maximum(used, constraints.bounds))
    is_priced = np.isin(constraints.limit, list(priced)) & constraints.are_ceilings
    return replace(applied, bounds=np.where(is_priced, room, constraints.bounds))


@dataclass(frozen=True, eq=False)
class LimitFigures:
    """The figures of the limits that some held-out decisions obey."""

    applied: AppliedLimits
    scored: ScoredSplits
    held_out: HeldOut
    realised: RealisedCosts
    sampling: Sampling
    deciding_terms: Array
    """The terms at which each split decided, of shape (n_splits, n_terms)."""
    volume: int
    _charges: dict[bytes, Array] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def usage(self) -> list[LimitUsage]:
        return [
            LimitUsage(str(limit), *self.measure(k), self.value_of_one_more(k), self.price([k]))
            for k, limit in enumerate(self.applied.limits)
        ]

    @cached_property
    def capacity(self) -> int | None:
        """The index of the first capacity among the limits, if there is one."""
        return next(
            (k for k, own in enumerate(self.applied.limits) if isinstance(own, Capacity)), None
        )

    @property
    def slots(self) -> float:
        """The mean room under the first capacity, in one of its groups and periods."""
        constraints = self._allocator.constraints
        own = constraints.limit == self.capacity
        return float(constraints.bounds[own].sum() / constraints.periods[own].sum())

    @cached_property
    def counted(self) -> ConstraintBuilder:
        """What the decisions use of the linear limits."""
        shares = one_hot(self.realised.actions, len(self.realised.table.actions))
        return self.applied.counted(shares)

    def measure(self, index: int) -> tuple[float | None, float | None]:
        """Return what the decisions use of a limit, and its bound."""
        applied = self.applied
        if index in applied.promises:
            found = applied.rates(self.realised.actions, self.sampling).get(index)
            return found and found.rate.value, applied.promises[index].at_most
        if index in applied.masks:
            share = np.average(self._limited_by == index, weights=applied.size)
            return float(share * self.volume), None
        return self.counted.measure(index)

    @cached_property
    def exceeded(self) -> list[int]:
        """The indices of the limits that hold on average, and that these rows clearly exceed."""
        if not (priced := linear_limits(self.applied.limits, priced=True)):
            return []
        return [k for k in self.counted.exceeded(Z * self.sampling.widening) if k in priced]

    def value_of_one_more(self, index: int) -> float | None:
        """Return what one more unit of a capacity or budget is expected to save, where it applies.

        It is the mean over the limit's groups and periods, at the costs that the fits decide by.
        """
        if not isinstance(self.applied.limits[index], Ceiling):
            return None
        if index not in self.scored.binding:
            return 0.0
        constraints, groups = self._allocator.constraints, self.counted.groups[index][0]
        own, prices = constraints.limit == index, self._prices
        if isinstance(self.applied.limits[index], Capacity) and not constraints.is_queue:
            prices = self._allocator.next_row_prices(self._deciding_costs, prices, own)
        value = prices[own] @ constraints.periods[own]
        return float(value / groups.periods.sum() * self._weight_of_next(self._limited_by == index))

    def price(self, dropped: Collection[int]) -> float:
        """Return what deciding without these limits would have saved per row, at the centre."""
        if self.scored.binding.isdisjoint(dropped):
            return 0.0
        realised = self.realised
        freer = realised.outcomes.total(self.scored.without(dropped).actions(realised.table))
        return float((realised.own - freer) @ realised.table.uncertainty.central_terms)

    def charges(self, terms: Array) -> Array | None:
        """Return the ``charges`` of :class:`CostIntervals`, at each amount's mean price."""
        if not (shared := linear_limits(self.applied.limits, priced=False)):
            return None
        if (key := terms.tobytes()) not in self._charges:
            constraints, usage = self._allocator.constraints, self._allocator.usage
            prices = self._prices_for(self._expectations.allowed_at(terms))
            rates = constraints.rates(prices * np.isin(constraints.limit, list(shared)))
            rates[:] = np.average(rates[usage.cell], axis=0, weights=usage.size)
            by_row = constraints.charges(rates, usage, len(self.realised.table.actions))
            weight = self._weight_of_next(np.isin(self._limited_by, list(shared)))
            self._charges[key] = by_row * usage.size * weight
        return self._charges[key]

    @cached_property
    def capacity_curve(self) -> CapacityCurve | None:
        """The central cost, from the least of the first capacity to the most that pays."""
        if self.capacity is None:
            return None
        allocator, expectations = self._allocator, self._expectations
        constraints, costs = allocator.constraints, self._deciding_costs
        own, outcomes = constraints.limit == self.capacity, self.realised.outcomes
        stated, periods = constraints.bounds[own], constraints.periods[own]
        now = self.slots
        each = stated / now if now else periods  # What one more slot adds to each bound.

        def shares_with(bounds: Array) -> Array:
            changed = constraints.bounds.copy()
            changed[own] = bounds
            if expectations.needs_prices:
                return allocator.with_bounds(changed).relax(costs)[0]
            return one_hot(allocator.with_bounds(changed).allocate(costs).actions, len(costs))

        def needed(shares: Array) -> float:
            return float(np.max(allocator.used(shares)[own] / each, where=each > 0, initial=0.0))

        allowed = expectations.allowed
        least = 0.0 if allowed is None else needed(Allocator.forced(allowed))
        most = needed(shares_with(np.where(each > 0, 2 * allocator.usage.size.sum(), 0.0)))
        count = _POINTS_BY_PRICES if expectations.needs_prices else _POINTS_BY_SORTING
        between = np.floor(np.linspace(least, most, count)[1:-1] + 1e-9).clip(least, most)
        points, terms = [], self.realised.table.uncertainty.central_terms
        for capacity in np.unique(np.r_[least, between, most, min(now, most)].round(9)):
            with suppress(Infeasible):  # The other limits may need more than the hard rules do.
                cost = outcomes.total_of_shares(shares_with(capacity * each * (1 + 1e-9))) @ terms
                points.append((capacity, cost * self.volume))
        return CapacityCurve(*np.reshape(points, (-1, 2)).T)

    @property
    def _expectations(self) -> ActionCosts:
        assert self.realised.expectations is not None  # Limits need probabilities.
        return self.realised.expectations

    @property
    def _allocator(self) -> Allocator:
        assert self.realised.allocator is not None
        return self.realised.allocator

    @cached_property
    def _limited_by(self) -> Array:
        """The index of the limit that kept each row from its cheapest action, or else -1."""
        parts = self.scored.batches
        return self.scored.in_data_order(
            limited_by(own, own.actions, own.charges()) for own in parts
        )

    @cached_property
    def _deciding_costs(self) -> Array:
        """Each row's expected costs at the terms of its split, of shape (n_actions, n_rows)."""
        costs = self._expectations.allowed_at(self.deciding_terms[0])
        for fold, terms in enumerate(self.deciding_terms):
            np.copyto(costs, self._expectations.allowed_at(terms), where=self.held_out.fold == fold)
        return costs

    @cached_property
    def _prices(self) -> Array:
        return self._prices_for(self._deciding_costs)

    def _prices_for(self, costs: Array) -> Array:
        try:
            return self._allocator.relax(costs)[1]
        except Infeasible:  # Only a limit that holds on average can fail on these very rows.
            return np.zeros(len(self._allocator.constraints.bounds))

    def _weight_of_next(self, is_waiting: Array) -> float:
        """Return the mean weight of those of the marked rows that lose most by waiting."""
        size = self.applied.size
        waiting = np.flatnonzero(is_waiting & (size > 0))
        gains = self.held_out.results["gain"][waiting]
        head = waiting[np.argsort(gains, kind="stable")[:_NEIGHBOURS]]
        head = head if len(head) else np.arange(len(size))
        return float(self._expectations.weight[head].sum() / size[head].sum())
