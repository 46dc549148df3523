"""The problem that the allocator solves.

Row i takes one action a, and pays ``costs[a, i]``. It also has some *amounts*, each of which
belongs to one action: the 1 that it takes of a capacity, or what it spends of a budget. Rows that
all constraints treat alike make up a *cell*. A *total* is the sum of one amount over the rows of
one cell that take that amount's action. The constraints are ``matrix @ totals <= bounds``.

A row stands for ``size`` rows, which multiplies both its costs and its amounts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from costspan.arrays import Array
from costspan.runtime.partitions import Partitions

ROUNDING = 1e-11
"""Costs that differ by less than this share of their size are equal."""
SLACK = 1e-11
"""A sum may exceed its bound by this share, which is the rounding in adding it up."""


class Infeasible(Exception):
    """No actions were found under which all the constraints hold."""


class Usage(NamedTuple):
    """What some rows would use of the limits."""

    amounts: Array
    """Of shape (n_amounts, n_rows)."""
    cell: Array
    size: Array


class Block(NamedTuple):
    """Some consecutive rows."""

    costs: Array
    """Of shape (n_actions, n_rows). It is infinite where a row may not have an action."""
    usage: Usage
    start: int = 0
    """The position of its first row among all the rows."""

    @property
    def positions(self) -> Array:
        return self.start + np.arange(len(self.usage.cell))


Blocks: TypeAlias = Partitions[Block]
"""All the rows, in order. They need not fit in memory together, or be in this process."""


class BlockActions(NamedTuple):
    """The actions of a block's rows."""

    actions: Array
    start: int

    def changed(self, positions: Array, actions: Array) -> "BlockActions":
        """Give other actions to the rows at some positions, which may lie in any block."""
        own, rows = self.actions.copy(), positions - self.start
        is_here = (rows >= 0) & (rows < len(own))
        own[rows[is_here]] = actions[is_here]
        return self._replace(actions=own)


class Allocation(NamedTuple):
    """The action of each row, and the price of each constraint per unit of its bound."""

    actions: Array
    prices: Array


@dataclass(frozen=True, eq=False)
class Constraints:
    """Linear constraints on the totals, which are laid out cell by cell."""

    actions: Array
    """The action that each amount belongs to, of shape (n_amounts,)."""
    typical: Array
    """The usual magnitude of each amount."""
    are_counts: bool
    """Whether every amount is 1."""
    matrix: csr_array
    """Of shape (n_constraints, n_cells * n_amounts)."""
    bounds: Array
    limit: Array
    """The index of the limit that each constraint comes from."""
    periods: Array
    """For each constraint, the number of periods that its bound is for. It may be a fraction."""

    @property
    def n_cells(self) -> int:
        return self.matrix.shape[1] // len(self.actions)

    @cached_property
    def is_queue(self) -> bool:
        """Whether they only count one action in separate groups, which sorting can solve."""
        are_separate = np.bincount(self.matrix.indices).max(initial=0) <= 1
        are_sums = self.are_counts and (self.matrix.data == 1).all()
        return bool(len(self.actions) == 1 and are_sums and are_separate)

    @cached_property
    def are_ceilings(self) -> Array:
        """A mask of the constraints that only add totals up, unlike one that compares groups."""
        return self.matrix.minimum(0).sum(axis=1) == 0

    @cached_property
    def units(self) -> Array:
        """What a typical row adds to each constraint."""
        scaled = abs(self.matrix).multiply(np.tile(self.typical, self.n_cells)).tocsr()
        largest = np.ravel(scaled.max(axis=1).toarray()) if len(self.bounds) else np.empty(0)
        return np.where(largest > 0, largest, 1.0)

    @cached_property
    def room(self) -> Array:
        """The bounds, with an allowance for rounding."""
        return self.bounds + SLACK * (np.abs(self.bounds) + self.units)

    def totals(self, usage: Usage, shares: Array) -> Array:
        """Return shape (n_cells, n_amounts), for ``shares`` of shape (n_actions, n_rows or 1)."""
        taken = usage.amounts * shares[self.actions] * usage.size
        return np.column_stack([np.bincount(usage.cell, own, self.n_cells) for own in taken])

    def used(self, usage: Usage, shares: Array) -> Array:
        """Return each constraint's left side."""
        return self.matrix @ self.totals(usage, shares).ravel()

    def by_row(self, usage: Usage, actions: Array) -> csr_array:
        """Return what each row adds under these actions, in shape (n_constraints, n_rows)."""
        amount, row = np.nonzero(self.actions[:, None] == actions)
        values = usage.amounts[amount, row] * usage.size[row]
        total = usage.cell[row] * len(self.actions) + amount
        return self.matrix @ csr_array((values, (total, row)), (self.matrix.shape[1], len(actions)))

    def rates(self, prices: Array) -> Array:
        """Turn the constraints' prices into those of the amounts, of shape (n_cells, n_amounts)."""
        return (prices @ self.matrix).reshape(-1, len(self.actions))

    def charges(self, rates: Array, usage: Usage, n_actions: int) -> Array:
        """Return what each row pays for each action at these rates: (n_actions, n_rows)."""
        belongs = np.arange(n_actions)[:, None] == self.actions
        return belongs @ (rates[usage.cell].T * usage.amounts)


def with_changes(
    given: Partitions[BlockActions], positions: Array, actions: Array
) -> Partitions[BlockActions]:
    """Give other actions to the rows at some positions."""
    return given.map(partial(BlockActions.changed, positions=positions, actions=actions))


def cheapest(costs: Array, preference: Sequence[int]) -> Array:
    """Choose each row's cheapest action among ``preference``, where the earlier wins a tie."""
    candidates = costs if len(preference) == len(costs) else costs[list(preference)]
    enough = candidates.min(axis=0) + ROUNDING * magnitudes(candidates)
    actions = np.zeros(costs.shape[1], int)
    for action in reversed(preference):
        np.copyto(actions, action, where=costs[action] <= enough)
    return actions


def magnitudes(costs: Array) -> Array:
    """Return the largest magnitude among each row's finite costs."""
    return np.abs(costs).max(axis=0, where=costs < np.inf, initial=0.0)


def of_actions(values: Array, actions: Array) -> Array:
    """Take each row's value under its action, from an array of shape (n_actions, n_rows)."""
    return values[actions, np.arange(len(actions))]
