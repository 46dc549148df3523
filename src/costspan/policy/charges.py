"""What limits charge the rows for their actions, and the prices that training learns for that."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costspan.allocation.problem import ROUNDING, cheapest, magnitudes
from costspan.arrays import Array, PickledWithoutCaches, require
from costspan.policy.constraints import amounts_of, number_groups
from costspan.policy.limits.base import GroupKey, LimitedRows, LinearLimit

TIE_WITH_CHARGE = 10 * ROUNDING
"""Priced costs that differ by less than this share of their size are equal."""


class Charges(NamedTuple):
    """The price of each of some limits' amounts, for each row."""

    limit: Array
    """The index of each amount's limit, of shape (n_amounts,)."""
    action: Array
    values: Array
    """Of shape (n_amounts, n_rows)."""

    @classmethod
    def join(cls, parts: Sequence["Charges"]) -> "Charges":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def by_action(self, n_actions: int) -> Array:
        """Add the charges up, in shape (n_actions, n_rows)."""
        return (np.arange(n_actions)[:, None] == self.action) @ self.values

    def most_against(self, wanted: Array, taken: Array) -> Array:
        """Return the limit that most favours each row's ``taken`` action over ``wanted``."""
        sides = (self.action[:, None] == wanted).astype(float) - (self.action[:, None] == taken)
        limits = np.unique(self.limit)
        # A limit may bind without a price, as whole rows seldom fill it exactly.
        against = (limits[:, None] == self.limit) @ (sides * (self.values + 1e-200))
        return limits[against.argmax(axis=0)]


def cheapest_with_charges(costs: Array, charges: Array, preference: Sequence[int]) -> Array:
    """Choose each row's cheapest action with its charge. In a tie, it does without the charge."""
    priced = costs + charges
    is_best = priced <= priced.min(axis=0) + TIE_WITH_CHARGE * magnitudes(costs)
    return cheapest(np.where(is_best, charges, np.inf), preference)


class PricedUsage(NamedTuple):
    """Some rows' amounts under a limit that holds on average, with its learned prices."""

    limit: LinearLimit
    owners: Array
    actions: Array
    amounts: Array
    rates: Array
    groups: Array
    """The index of each row's group among the ``rates``."""
    unseen: list[GroupKey]
    """The groups that training did not see."""

    def charges(self, point: int) -> Charges:
        return Charges(self.owners, self.actions, self.rates[point, self.groups].T * self.amounts)


@dataclass(frozen=True, eq=False)
class LearnedPrices(PickledWithoutCaches):
    """The prices by which one limit holds on average."""

    limit: int
    """The limit's index among those of the policy."""
    groups: list[GroupKey]
    rates: Array
    """Of shape (n_points, n_groups + 1, n_amounts), for each of the policy's ``compared_terms``.
    The last group stands for any that training did not see."""
    typical: Array
    """The mean charge for each action on the held-out rows."""

    def __post_init__(self) -> None:
        require(self.rates.ndim == 3 and self.rates.shape[1] == len(self.groups) + 1, "prices")

    def usage(self, limit: LinearLimit, rows: LimitedRows) -> PricedUsage:
        """Work out what the rows would use of the limit, and which prices they pay."""
        unseen, groups = [], np.zeros(1, int)
        if limit.group_columns:
            keys, codes = number_groups([rows.columns[n] for n in limit.group_columns], rows.n_rows)
            unseen = [key for key in keys if key not in self._indices]
            groups = np.array([self._indices.get(key, -1) for key in keys], int)[codes]
        return PricedUsage(
            limit, *amounts_of({self.limit: limit}, rows), self.rates, groups, unseen
        )

    @cached_property
    def _indices(self) -> dict[GroupKey, int]:
        return {key: index for index, key in enumerate(self.groups)}
