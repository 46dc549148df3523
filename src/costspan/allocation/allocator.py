"""Choose how to solve a problem: by sorting, by leaving the rows free, or by prices.

The modules for prices load Numba, so they are imported only when a problem needs them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from costspan.allocation.problem import (
    Allocation,
    Block,
    BlockActions,
    Blocks,
    Constraints,
    Usage,
    cheapest,
)
from costspan.allocation.queue import allocate_by_sorting, shares_by_sorting
from costspan.arrays import Array, one_hot
from costspan.runtime.partitions import Partitions, in_memory

_FOR_ACTIONS, _FOR_SHARES = 1e-8, 1e-6  # What smoothing may cost, as a share of the stakes.


def allocate(
    constraints: Constraints, blocks: Blocks, preference: Sequence[int], exact: bool = True
) -> tuple[Partitions[BlockActions], Array]:
    """Return an action for each row and a price for each constraint, or raise ``Infeasible``.

    The earlier action in ``preference`` wins a tie. Unless ``exact``, a constraint may be off by a
    row or two. That is quicker, and serves to compare.
    """
    if constraints.is_queue:
        return allocate_by_sorting(constraints, blocks, preference)
    if (free := _free_actions(constraints, blocks, preference)) is not None:
        return free, np.zeros(len(constraints.bounds))
    from costspan.allocation.prices import find_prices
    from costspan.allocation.rounding import repair, round_roughly

    soft = find_prices(constraints, blocks, _FOR_ACTIONS)
    actions = round_roughly(constraints, blocks, preference, soft)
    return repair(constraints, blocks, soft, actions) if exact else actions, soft.prices


def _free_actions(
    constraints: Constraints, blocks: Blocks, preference: Sequence[int]
) -> Partitions[BlockActions] | None:
    """Return each row's cheapest action, if those keep to the constraints."""
    actions = blocks.map(partial(_cheapest_actions, preference)).stored()
    used = sum(blocks.map(partial(_used, constraints), actions))
    return actions if np.all(used <= constraints.room) else None


def _cheapest_actions(preference: Sequence[int], block: Block) -> BlockActions:
    return BlockActions(cheapest(block.costs, preference).astype(np.int16), block.start)


def _used(constraints: Constraints, block: Block, given: BlockActions) -> Array:
    return constraints.used(block.usage, one_hot(given.actions, len(block.costs)))


@dataclass(frozen=True, eq=False)
class Allocator:
    """Constraints on some rows that are in memory, which can be solved for any costs.

    Costs and shares have shape (n_actions, n_rows), and a cost is infinite where it is not allowed.
    """

    constraints: Constraints
    usage: Usage
    preference: Sequence[int]

    def allocate(self, costs: Array, exact: bool = True) -> Allocation:
        """Give each row an action, as :func:`allocate` does."""
        block = Block(np.ascontiguousarray(costs), self.usage)
        given, prices = allocate(self.constraints, in_memory([block]), self.preference, exact)
        return Allocation(given.first().actions, prices)

    def relax(self, costs: Array) -> tuple[Array, Array]:
        """Return the best shares, where a row may be split between actions, and their prices."""
        constraints, block = self.constraints, Block(np.ascontiguousarray(costs), self.usage)
        if constraints.is_queue:
            return shares_by_sorting(constraints, block, self.preference)
        if (free := _free_actions(constraints, in_memory([block]), self.preference)) is not None:
            return one_hot(free.first().actions, len(costs)), np.zeros(len(constraints.bounds))
        from costspan.allocation.prices import find_prices

        soft = find_prices(constraints, in_memory([block]), _FOR_SHARES)
        return soft.shares(constraints, block), soft.prices

    def next_row_prices(self, costs: Array, prices: Array, counts: Array) -> Array:
        """Return the prices, with those of the marked ``counts`` set to what one more row gains.

        At a whole bound, any price between the gains of the last row and the next is a best one.
        Half a row more leaves only the latter. The other constraints meanwhile keep their prices.
        """
        stated, prices = self.constraints, np.where(counts, 0.0, prices)
        costs = costs + stated.charges(stated.rates(prices), self.usage, len(costs))
        kept = {name: getattr(stated, name)[counts] for name in ("matrix", "limit", "periods")}
        alone = replace(stated, bounds=stated.bounds[counts] + 0.5, **kept)
        prices[counts] = replace(self, constraints=alone).relax(costs)[1]
        return prices

    def at_random(self, order: Sequence[int], allowed: Array) -> Array:
        """Return the shares if all rows ask for the actions in this order, and lots are drawn.

        Only ceilings ration an action, so the result may break other constraints. So may a row for
        which no action has room: it gets the last one that it is allowed.
        """
        constraints, entries = self.constraints, self.constraints.matrix.tocoo()
        cells, amounts = np.divmod(entries.col, len(constraints.actions))
        shares = self.forced(allowed)
        left, last = 1 - shares.sum(axis=0), np.zeros(allowed.shape[1], int)
        for action in order:
            wanted = np.outer(np.arange(len(allowed)) == action, left * allowed[action])
            need, room = self.used(wanted), (constraints.bounds - self.used(shares)).clip(0)
            is_short = constraints.are_ceilings & (need > room)
            fits = np.divide(room, need, out=np.ones(len(need)), where=is_short)
            chances, bears = np.ones(constraints.n_cells), constraints.actions[amounts] == action
            np.minimum.at(chances, cells[bears], fits[entries.row[bears]])
            given = wanted[action] * chances[self.usage.cell]
            shares[action] += given
            left, last = left - given, np.where(allowed[action], action, last)
        return shares + left * one_hot(last, len(allowed))

    @staticmethod
    def forced(allowed: Array) -> Array:
        """Return the shares of the rows that are allowed only one action, and 0 for the others."""
        return (allowed & (allowed.sum(axis=0) == 1)).astype(float)

    def holds(self, shares: Array) -> bool:
        """Tell whether these shares keep to the constraints, as closely as :meth:`relax` does."""
        constraints = self.constraints
        margin = 1e-3 * constraints.units + 1e-6 * np.abs(constraints.bounds)
        return bool((self.used(shares) <= constraints.bounds + margin).all())

    def used(self, shares: Array) -> Array:
        """Return the left side of each constraint under these shares."""
        return self.constraints.used(self.usage, shares)

    def with_bounds(self, bounds: Array) -> Self:
        return replace(self, constraints=replace(self.constraints, bounds=bounds))

    def with_sizes(self, size: Array, allowed: Array | None) -> Self:
        """Let the rows stand for other numbers of rows, with room for any that have no choice."""
        resized = replace(self, usage=self.usage._replace(size=size))
        if allowed is None:
            return resized
        bounds, needed = self.constraints.bounds, resized.used(self.forced(allowed))
        return resized.with_bounds(
            np.where(self.constraints.are_ceilings, np.maximum(bounds, needed), bounds)
        )
