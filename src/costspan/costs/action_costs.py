"""The expected cost of each action on each row, at any values of the unknowns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from costspan.arrays import Array, one_hot
from costspan.costs.uncertainty import UncertaintySet

_KEPT_BITS = 36  # Of a gain's 53, so that rounding does not decide between equal rows.
_SLACK = 1e-9  # For the rounding in a sum of sizes.

_ROUNDING = 1e-11  # Costs that differ by less than this share of their size are equal.
FREE = -1
"""Stands in place of an action, for a row whose action no limit demands."""


class Gains(NamedTuple):
    """What each row would gain from an action that not all rows can have."""

    action: int
    gain: Array
    """What the action saves over the row's best other action."""
    otherwise: Array
    """The index of that other action."""
    priority: Array
    """The gain by which rows queue. It is infinite if a promise demands the action, and minus
    infinity for a row that would not get the action anyway.
    """

    @classmethod
    def from_costs(
        cls, action: int, gain: Array, otherwise: Array, wants: Array, forced: Array | None
    ) -> Self:
        fraction, exponent = np.frexp(gain)
        rounded = np.ldexp(np.round(fraction * 2**_KEPT_BITS), exponent - _KEPT_BITS)
        priority = np.where(wants, rounded, -np.inf)
        if forced is not None:
            priority[forced == action] = np.inf
        return cls(action, rounded, otherwise, priority)

    def actions(self, served: Array) -> Array:
        """Return each row's action. ``served`` selects the rows that get the limited one."""
        actions = self.otherwise.copy()
        actions[served] = self.action
        return actions


@dataclass(frozen=True)
class Quota:
    """The room for one action among some rows."""

    action: int
    slots: float
    size: Array
    """How many rows in use each row stands for, and so how many slots it takes."""

    @property
    def share(self) -> float:
        return min(self.slots / float(self.size.sum()), 1.0)

    def holds(self, taken: Array) -> Array:
        """Tell whether there is room for so many taken slots."""
        return taken <= self.slots * (1 + _SLACK)

    def queue(self, priority: Array) -> tuple[Array, Array]:
        return queue(priority, self.size, self.slots)

    def chances(self, priority: Array) -> Array:
        """Return each row's chance of a slot, if lots are drawn among equal rows."""
        _, waiting = self.queue(priority)
        cutoff = priority[waiting[0]] if len(waiting) else -np.inf
        chances = (priority > cutoff).astype(float)
        if len(waiting):
            is_tied = priority == cutoff
            chances[is_tied] = max(self.slots - self.size @ chances, 0) / (self.size @ is_tied)
        return chances


def queue(priority: Array, size: Array, slots: float) -> tuple[Array, Array]:
    """Return the indices of the rows that get a slot, and of those that wait, each in turn.

    Of equal rows, the earlier goes first.
    """
    wanting = np.flatnonzero(priority > -np.inf)
    order = wanting[np.argsort(-priority[wanting], kind="stable")]
    count = np.searchsorted(size[order].cumsum(), slots * (1 + _SLACK), side="right")
    return order[:count], order[count:]


class Alternatives(Protocol):
    """A family of decision rules, each known by the coefficients of its cost per row."""

    def __len__(self) -> int:
        """Return a measure of the work in :meth:`best`."""

    def best(self, terms: Array) -> Array:
        """Return the coefficients of the rule that is cheapest at these terms."""

    @property
    def constants(self) -> Array:
        """The rules that give every row the same action, of shape (n_actions, n_terms)."""


@dataclass(frozen=True)
class ListedRules:
    """Alternatives that are few enough to list, in an array of shape (n_rules, n_terms)."""

    rules: Array
    constants: Array

    def __len__(self) -> int:
        return len(self.rules)

    def best(self, terms: Array) -> Array:
        return self.rules[np.argmin(self.rules @ terms)]


@dataclass(frozen=True)
class ActionCosts:
    """The cost of each action on each row, as a function of the unknowns.

    Row i's cost of action a is ``design[i] @ coefficients[a] @ terms``. ``design`` has a column for
    each class's probability, and one for that times each amount that varies by row. As
    ``Alternatives``, these are the rules that take each row's cheapest action, within any limits.
    """

    uncertainty: UncertaintySet
    coefficients: Array
    """Of shape (n_actions, n_design_columns, n_terms)."""
    design: Array
    weight: Array
    preference: tuple[int, ...]
    """The actions in the order in which they win a tie."""
    forced: Array | None = None
    """The action that a promise demands for each row, or ``FREE``."""
    capacity: Quota | None = None

    def __len__(self) -> int:
        return len(self.design)

    def at(self, terms: Array) -> Array:
        """Return the costs at these terms, in shape (n_actions, n_rows)."""
        return self.coefficients @ terms @ self.design.T

    def cheapest(self, terms: Array) -> Array:
        """Return the index of each row's cheapest action, within any limits."""
        if self.capacity is None:
            return self._or_forced(_cheapest(self.at(terms), self.preference))
        gains = self.gains(terms, self.capacity.action)
        served, _ = self.capacity.queue(gains.priority)
        return gains.actions(served)

    def gains(self, terms: Array, action: int) -> Gains:
        """Work out what each row has to gain from an action that not all can have."""
        costs = self.at(terms)
        otherwise = _cheapest(costs, [other for other in self.preference if other != action])
        gain = np.take_along_axis(costs, otherwise[None], axis=0)[0] - costs[action]
        wants = self._or_forced(_cheapest(costs, self.preference)) == action
        return Gains.from_costs(action, gain, otherwise, wants, self.forced)

    def _or_forced(self, actions: Array) -> Array:
        forced = self.forced
        return actions if forced is None else np.where(forced == FREE, actions, forced)

    def least(self, terms: Array) -> float:
        """Return the least weighted cost per row that the capacity allows."""
        costs = self.at(terms) * self.weight
        least = costs.min(axis=0)
        if (capacity := self.capacity) is None:
            return float(least.mean())
        without = np.delete(costs, capacity.action, axis=0).min(axis=0)
        gain = without - least
        by_place = np.divide(gain, capacity.size, out=np.full(len(self), -np.inf), where=gain > 0)
        served, _ = capacity.queue(by_place)
        return float(without.sum() - gain[served].sum()) / len(self)

    def total(self, actions: Array) -> Array:
        """Return the weighted cost per row of these decisions, of shape (n_terms,)."""
        return self.total_of_shares(one_hot(actions, len(self.coefficients)))

    def total_of_shares(self, shares: Array) -> Array:
        """Do the same for each row's chance of each action, of shape (n_actions, n_rows or 1)."""
        return np.tensordot((shares * self.weight) @ self.design, self.coefficients) / len(self)

    def best(self, terms: Array) -> Array:
        return self.total(self.cheapest(terms))

    @cached_property
    def always(self) -> Array:
        """The cost of giving each action to every row, of shape (n_actions, n_terms)."""
        return self.weight @ self.design @ self.coefficients / len(self)

    def is_rationed(self, action: int) -> bool:
        """Tell whether the capacity keeps some rows from getting the action."""
        quota = self.capacity
        return quota is not None and quota.action == action and quota.share < 1

    @cached_property
    def constant_shares(self) -> Array:
        """For each constant rule, the share of the rows that it gives each action.

        A limited action goes to rows at random, and the others get the best of the rest.
        """
        shares = np.eye(len(self.always))
        if (capacity := self.capacity) is not None:
            costs = self.always @ self.uncertainty.central_terms
            costs[capacity.action] = np.inf
            action, share = capacity.action, capacity.share
            shares[action, [action, costs.argmin()]] = share, 1 - share
        return shares

    @cached_property
    def constants(self) -> Array:
        return self.always if self.capacity is None else self.constant_shares @ self.always

    def excess(self, action: int, other: int, rows: Array | slice = slice(None)) -> Array:
        """Return what ``action`` costs beyond ``other``, in shape (n_terms, n_rows)."""
        return (self.coefficients[action] - self.coefficients[other]).T @ self.design[rows].T

    def depends_on_cost(self) -> Array:
        """Mark the rows for which some corner has a cheaper action than the centre's."""
        central = self.uncertainty.central_terms
        actions, depends = self.cheapest(central), np.zeros(len(self), bool)
        if self.capacity is not None:  # Rows compete, so they cannot be judged one by one.
            for terms in self.uncertainty.probed_terms:
                depends |= self.cheapest(terms) != actions
            return depends
        noise = _ROUNDING * np.abs(self.at(central)).max(axis=0)
        for action in np.flatnonzero(np.bincount(actions)).tolist():
            rows = np.flatnonzero(actions == action)
            for other in set(self.preference) - {action}:
                most_saved = self.uncertainty.highest(self.excess(action, other, rows))
                depends[rows] |= most_saved > noise[rows]
                rows = rows[~depends[rows]]
        return depends if self.forced is None else depends & (self.forced == FREE)


def _cheapest(costs: Array, preference: Sequence[int]) -> Array:
    """Choose each row's cheapest action among ``preference``, where the earlier wins a tie."""
    candidates = costs if len(preference) == len(costs) else costs[list(preference)]
    enough = candidates.min(axis=0) + _ROUNDING * np.abs(candidates).max(axis=0)
    actions = np.zeros(costs.shape[1], int)
    for action in reversed(preference):
        np.copyto(actions, action, where=costs[action] <= enough)
    return actions
