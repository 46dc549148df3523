"""The expected cost of each action on each row, at any values of the unknowns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from costspan.allocation.allocator import Allocator
from costspan.allocation.problem import ROUNDING, cheapest, magnitudes
from costspan.arrays import Array, one_hot
from costspan.costs.uncertainty import UncertaintySet

_PASSES, _LEAST_ROWS = 200, 5000  # Finding prices takes as long as so many passes over the rows.


class Alternatives(Protocol):
    """A family of decision rules, each known by the coefficients of its cost per row."""

    @property
    def work(self) -> int:
        """A measure of the work in :meth:`best`, in rows."""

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

    @property
    def work(self) -> int:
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
    allowed: Array | None = None
    """The actions that hard rules and promises leave each row, of shape (n_actions, n_rows)."""
    allocator: Allocator | None = None
    """The limits for which the rows compete."""
    _best: dict[bytes, Array] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.design)

    @property
    def needs_prices(self) -> bool:
        """Whether the rows compete in a way that sorting cannot settle."""
        return self.allocator is not None and not self.allocator.constraints.is_queue

    @property
    def work(self) -> int:
        return _PASSES * max(len(self), _LEAST_ROWS) if self.needs_prices else len(self)

    def at(self, terms: Array) -> Array:
        """Return the costs at these terms, in shape (n_actions, n_rows)."""
        return self.coefficients @ terms @ self.design.T

    def allowed_at(self, terms: Array) -> Array:
        """Return the same costs, but infinite where an action is not allowed."""
        costs = self.at(terms)
        return costs if self.allowed is None else np.where(self.allowed, costs, np.inf)

    def cheapest(self, terms: Array) -> Array:
        """Return the index of each row's cheapest action, within any limits.

        Where that needs prices, a constraint may be off by a row or two.
        """
        if self.allocator is None:
            return cheapest(self.allowed_at(terms), self.preference)
        return self.allocator.allocate(self.allowed_at(terms), exact=False).actions

    def shares(self, terms: Array) -> Array:
        """Return those decisions as each row's chance of each action: (n_actions, n_rows).

        Where that needs prices, a few rows are split between actions, which is far quicker.
        """
        if self.allocator is not None and self.needs_prices:
            return self.allocator.relax(self.allowed_at(terms))[0]
        return one_hot(self.cheapest(terms), len(self.coefficients))

    def least(self, terms: Array) -> float:
        """Return the least weighted cost per row that the limits allow."""
        costs = self.allowed_at(terms)
        if self.allocator is None:
            return float(costs.min(axis=0) @ self.weight / len(self))
        size = self.allocator.usage.size
        by_size = np.divide(self.weight, size, out=np.zeros(len(self)), where=size > 0)
        np.multiply(costs, by_size, out=costs, where=costs < np.inf)
        return float(self.total_of_shares(self.allocator.relax(costs)[0]) @ terms)

    def total(self, actions: Array) -> Array:
        """Return the weighted cost per row of these decisions, of shape (n_terms,)."""
        return self.total_of_shares(one_hot(actions, len(self.coefficients)))

    def total_of_shares(self, shares: Array) -> Array:
        """Do the same for each row's chance of each action, of shape (n_actions, n_rows or 1)."""
        return np.tensordot((shares * self.weight) @ self.design, self.coefficients) / len(self)

    def best(self, terms: Array) -> Array:
        if (key := terms.tobytes()) not in self._best:
            self._best[key] = self.total_of_shares(self.shares(terms))
        return self._best[key]

    @cached_property
    def always(self) -> Array:
        """The cost of giving each action to every row, of shape (n_actions, n_terms)."""
        return self.weight @ self.design @ self.coefficients / len(self)

    @cached_property
    def constant_rules(self) -> list[Array]:
        """For each action, the shares of the rule that gives it to every row, as far as it can.

        A limited action goes to rows at random. The other rows, and those that may not have it, get
        the best of the rest. Each rule has shape (n_actions, n_rows or 1).
        """
        count = len(self.coefficients)
        if self.allocator is None and self.allowed is None:
            return list(np.eye(count)[:, :, None])
        ranking = np.argsort(self.always @ self.uncertainty.central_terms, kind="stable").tolist()
        orders = [sorted(ranking, key=lambda other: other != action) for action in range(count)]
        allowed = np.ones((count, len(self)), bool) if self.allowed is None else self.allowed
        if self.allocator is not None:
            return [self.allocator.at_random(order, allowed) for order in orders]
        return [one_hot(np.take(order, allowed[order].argmax(axis=0)), count) for order in orders]

    def is_rationed(self, action: int) -> bool:
        """Tell whether there is too little room to give the action to all who may have it."""
        allowed = 1.0 if self.allowed is None else self.allowed[action]
        return bool((self.constant_rules[action][action] < allowed - 1e-9).any())

    @cached_property
    def constants(self) -> Array:
        if self.allocator is None and self.allowed is None:
            return self.always
        return np.array(list(map(self.total_of_shares, self.constant_rules)))

    def excess(self, action: int, other: int, rows: Array | slice = slice(None)) -> Array:
        """Return what ``action`` costs beyond ``other``, in shape (n_terms, n_rows)."""
        return (self.coefficients[action] - self.coefficients[other]).T @ self.design[rows].T

    def depends_on_cost(self) -> Array:
        """Mark the rows for which some corner has a cheaper action than the centre's."""
        central = self.uncertainty.central_terms
        actions, depends = self.cheapest(central), np.zeros(len(self), bool)
        if self.allocator is not None:  # Rows compete, so they cannot be judged one by one.
            for terms in np.unique(self.uncertainty.probed_terms, axis=0):
                depends |= self.cheapest(terms) != actions
            return depends
        noise = ROUNDING * magnitudes(self.at(central))
        for action in np.flatnonzero(np.bincount(actions)).tolist():
            for other in set(self.preference) - {action}:
                is_open = (actions == action) & ~depends
                rows = np.flatnonzero(
                    is_open if self.allowed is None else is_open & self.allowed[other]
                )
                if len(rows):
                    depends[rows] = (
                        self.uncertainty.highest(self.excess(action, other, rows)) > noise[rows]
                    )
        return depends
