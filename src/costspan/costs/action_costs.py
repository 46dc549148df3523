"""The expected cost of each action on each row, at any values of the unknowns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from costspan.arrays import Array
from costspan.costs.uncertainty import UncertaintySet

_KEPT_BITS = 36  # Of a gain's 53, so that rounding does not decide between equal rows.
_SLACK = 1e-9  # For the rounding in a sum of sizes.

_ROUNDING = 1e-11  # Costs that differ by less than this share of their size are equal.
FREE = -1
"""In place of an action, for a row that no promise binds."""


class Gains(NamedTuple):
    """Each row's claim to the limited action."""

    action: int
    gain: Array
    """What it saves over the best other action."""
    otherwise: Array
    """That other action."""
    priority: Array
    """The gain. It is infinite if a promise demands the action, and minus infinity for a row
    that would not get it anyway."""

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
        """``served`` marks the rows that get the limited action, or has their positions."""
        actions = self.otherwise.copy()
        actions[served] = self.action
        return actions


@dataclass(frozen=True)
class Quota:
    """The room for an action among some rows."""

    action: int
    slots: float
    size: Array
    """How many rows in use each row stands for, and so how many places it takes."""

    @property
    def share(self) -> float:
        return min(self.slots / float(self.size.sum()), 1.0)

    def holds(self, taken: Array) -> Array:
        return taken <= self.slots * (1 + _SLACK)

    def queue(self, priority: Array) -> tuple[Array, Array]:
        return queue(priority, self.size, self.slots)


def queue(priority: Array, size: Array, slots: float) -> tuple[Array, Array]:
    """The positions of the rows that get a place, and of those that wait for one, each in turn.

    Of equal rows, the earlier goes first.
    """
    wanting = np.flatnonzero(priority > -np.inf)
    order = wanting[np.argsort(-priority[wanting], kind="stable")]
    count = np.searchsorted(size[order].cumsum(), slots * (1 + _SLACK), side="right")
    return order[:count], order[count:]


class Alternatives(Protocol):
    """A family of decision rules, each known by the coefficients of its cost per row."""

    def __len__(self) -> int:
        """A measure of the work in ``best``."""

    def best(self, terms: Array) -> Array:
        """The cheapest of them, where the products of unknowns have these values."""

    @property
    def constants(self) -> Array:
        """A line for each rule that gives every row the same action."""


@dataclass(frozen=True)
class ListedRules:
    """Rivals that are few enough to write down, with a line for each."""

    rules: Array
    constants: Array

    def __len__(self) -> int:
        return len(self.rules)

    def best(self, terms: Array) -> Array:
        return self.rules[np.argmin(self.rules @ terms)]


@dataclass(frozen=True)
class ActionCosts:
    """Row i's cost of action a is ``design[i] @ coefficients[a] @ terms``.

    ``design`` has each class's probability, and that times each amount that varies by row. As
    rivals, these are the rules that take each row's cheapest action, within any limits.
    """

    uncertainty: UncertaintySet
    coefficients: Array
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
        """A line for each action, with its cost on each row."""
        return self.coefficients @ terms @ self.design.T

    def cheapest(self, terms: Array) -> Array:
        """Each row's action."""
        if self.capacity is None:
            return self._or_forced(_cheapest(self.at(terms), self.preference))
        gains = self.gains(terms, self.capacity.action)
        served, _ = self.capacity.queue(gains.priority)
        return gains.actions(served)

    def gains(self, terms: Array, action: int) -> Gains:
        """What each row has to gain from an action that not all can have."""
        costs = self.at(terms)
        otherwise = _cheapest(costs, [other for other in self.preference if other != action])
        gain = np.take_along_axis(costs, otherwise[None], axis=0)[0] - costs[action]
        wants = self._or_forced(_cheapest(costs, self.preference)) == action
        return Gains.from_costs(action, gain, otherwise, wants, self.forced)

    def _or_forced(self, actions: Array) -> Array:
        return (
            actions if self.forced is None else np.where(self.forced == FREE, actions, self.forced)
        )

    def least(self, terms: Array) -> float:
        """The least weighted cost per row that the capacity allows."""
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
        """The coefficients of the weighted cost per row of these decisions."""
        is_taken = actions == np.arange(len(self.coefficients))[:, None]
        return np.tensordot((is_taken * self.weight) @ self.design, self.coefficients) / len(self)

    def best(self, terms: Array) -> Array:
        return self.total(self.cheapest(terms))

    @cached_property
    def always(self) -> Array:
        """A line for each action, if every row gets it whatever the limits."""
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
            shares[capacity.action, [capacity.action, costs.argmin()]] = (
                capacity.share,
                1 - capacity.share,
            )
        return shares

    @cached_property
    def constants(self) -> Array:
        return self.always if self.capacity is None else self.constant_shares @ self.always

    def excess(self, action: int, other: int, rows: Array | slice = slice(None)) -> Array:
        """What ``action`` costs beyond ``other``, as a column of coefficients for each row."""
        return (self.coefficients[action] - self.coefficients[other]).T @ self.design[rows].T

    def depends_on_cost(self) -> Array:
        """Whether some corner has a cheaper action for the row than the centre's."""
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
                depends[rows] |= (
                    self.uncertainty.highest(self.excess(action, other, rows)) > noise[rows]
                )
                rows = rows[~depends[rows]]
        return depends if self.forced is None else depends & (self.forced == FREE)


def _cheapest(costs: Array, preference: Sequence[int]) -> Array:
    """Among the actions in ``preference``."""
    candidates = costs if len(preference) == len(costs) else costs[list(preference)]
    enough = candidates.min(axis=0) + _ROUNDING * np.abs(candidates).max(axis=0)
    actions = np.zeros(costs.shape[1], int)
    for action in reversed(preference):
        np.copyto(actions, action, where=costs[action] <= enough)
    return actions
