"""What each action would cost on each of some rows, at any values of the unknowns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from costspan.arrays import Array
from costspan.costs.box import Box

_ROUNDING = 1e-11  # Costs that differ by less than this share of their size are equal.


class Rivals(Protocol):
    """A family of rules. A rule is known by the coefficients of its cost per row; see ``box``."""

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
class Prospects:
    """Row i's cost of action a is ``design[i] @ coefficients[a] @ terms``.

    ``design`` has each class's probability, and that times each amount that varies by row. As
    rivals, these are the rules that take each row's cheapest action.
    """

    box: Box
    coefficients: Array
    design: Array
    weight: Array
    preference: tuple[int, ...]
    """The actions in the order in which they win a tie."""

    def __len__(self) -> int:
        return len(self.design)

    def at(self, terms: Array) -> Array:
        """A line for each action, with its cost on each row."""
        return self.coefficients @ terms @ self.design.T

    def cheapest(self, terms: Array) -> Array:
        """Each row's action."""
        costs = self.at(terms)
        enough = costs.min(axis=0) + _ROUNDING * np.abs(costs).max(axis=0)
        actions = np.zeros(len(self), int)
        for action in reversed(self.preference):
            np.copyto(actions, action, where=costs[action] <= enough)
        return actions

    def least(self, terms: Array) -> float:
        """The weighted cost per row of the cheapest actions."""
        return float(self.at(terms).min(axis=0) @ self.weight / len(self))

    def total(self, actions: Array) -> Array:
        """The coefficients of the weighted cost per row of these decisions."""
        is_taken = actions == np.arange(len(self.coefficients))[:, None]
        return np.tensordot((is_taken * self.weight) @ self.design, self.coefficients) / len(self)

    def best(self, terms: Array) -> Array:
        return self.total(self.cheapest(terms))

    @cached_property
    def constants(self) -> Array:
        return self.weight @ self.design @ self.coefficients / len(self)

    def excess(self, action: int, other: int, rows: Array | slice = slice(None)) -> Array:
        """What ``action`` costs beyond ``other``, as a column of coefficients for each row."""
        return (self.coefficients[action] - self.coefficients[other]).T @ self.design[rows].T

    def depends_on_cost(self) -> Array:
        """Whether some corner has a cheaper action for the row than the centre's."""
        central = self.box.central_terms
        actions, depends = self.cheapest(central), np.zeros(len(self), bool)
        noise = _ROUNDING * np.abs(self.at(central)).max(axis=0)
        for action in np.flatnonzero(np.bincount(actions)).tolist():
            rows = np.flatnonzero(actions == action)
            for other in set(self.preference) - {action}:
                depends[rows] |= self.box.highest(self.excess(action, other, rows)) > noise[rows]
                rows = rows[~depends[rows]]
        return depends
