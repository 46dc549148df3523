"""Share out one action by sorting: in each group, the rows that gain most from it get it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from costspan.allocation.problem import (
    Block,
    BlockActions,
    Blocks,
    Constraints,
    Infeasible,
    cheapest,
    of_actions,
    with_changes,
)
from costspan.arrays import Array, one_hot
from costspan.runtime.partitions import Partitions

_KEPT_BITS = 36  # Of a gain's 53, so that rounding does not decide between equal rows.
_SLACK = 1e-9  # For the rounding in a sum of sizes.


class Entries(NamedTuple):
    """Entries in several queues at once. Each field has shape (n_entries,)."""

    queue: Array
    priority: Array
    """The highest goes first, and of equals the earlier. Minus infinity asks for no slot."""
    size: Array
    """The number of slots that the entry takes."""
    position: Array

    def take(self, indices: Array) -> "Entries":
        return Entries(*(values[indices] for values in self))


class Queues:
    """Queues for some slots. Of the entries that are added, only those that lead are kept."""

    def __init__(self, slots: Array) -> None:
        self._slots = slots
        self._leading = Entries(np.empty(0, int), np.empty(0), np.empty(0), np.empty(0, int))
        self._has_slot = np.empty(0, bool)
        self.cutoffs = np.full(len(slots), -np.inf)
        """The priority of each queue's first entry that is refused, or minus infinity."""

    @property
    def served(self) -> Array:
        """The positions of the entries that get a slot."""
        return self._leading.position[self._has_slot]

    def add(self, part: Entries) -> Self:
        hopeful = part.take(np.flatnonzero(part.priority > self.cutoffs[part.queue]))
        entries = Entries(*map(np.concatenate, zip(self._leading, hopeful, strict=True)))
        entries = entries.take(np.lexsort((-entries.priority, entries.queue)))
        is_head = np.diff(entries.queue, prepend=-1) != 0
        taken = entries.size.cumsum()
        taken -= (taken - entries.size)[is_head][is_head.cumsum() - 1]
        room = self._slots[entries.queue]
        # An entry that takes no slot is served if one is still free when its turn comes.
        has_slot = (taken <= room * (1 + _SLACK)) & (taken - entries.size < room * (1 - _SLACK))
        is_next = ~has_slot & (is_head | np.roll(has_slot, 1))
        self.cutoffs[entries.queue[is_next]] = entries.priority[is_next]
        is_leading = has_slot | is_next
        self._leading, self._has_slot = entries.take(is_leading), has_slot[is_leading]
        return self


def priorities(costs: Array, action: int, preference: Sequence[int]) -> tuple[Array, Array]:
    """Return each row's best other action, and what ``action`` saves over that.

    The saving is infinite for a row that may have no other action, and minus infinity for one that
    would not get the action anyway.
    """
    otherwise = cheapest(costs, [other for other in preference if other != action])
    fraction, exponent = np.frexp(of_actions(costs, otherwise) - costs[action])
    gain = np.ldexp(np.round(fraction * 2**_KEPT_BITS), exponent - _KEPT_BITS)
    return otherwise, np.where(cheapest(costs, preference) == action, gain, -np.inf)


def allocate_by_sorting(
    constraints: Constraints, blocks: Blocks, preference: Sequence[int]
) -> tuple[Partitions[BlockActions], Array]:
    """Solve a problem that ``is_queue``. A price is the gain of the first row that is refused."""
    (action,), (queues, slots) = constraints.actions, _queues(constraints)
    otherwise, found = blocks.scan(partial(_line_up, action, preference, queues), Queues(slots))
    actions = with_changes(otherwise, found.served, np.full(len(found.served), action, np.int16))
    return actions, _prices(found.cutoffs)


def _line_up(
    action: int, preference: Sequence[int], queue_of_cell: Array, queues: Queues, block: Block
) -> BlockActions:
    """Add a block's rows to the queues, and return the actions that they get without a slot."""
    otherwise, priority = priorities(block.costs, action, preference)
    usage = block.usage
    queues.add(Entries(queue_of_cell[usage.cell], priority, usage.size, block.positions))
    return BlockActions(otherwise.astype(np.int16), block.start)


def shares_by_sorting(
    constraints: Constraints, block: Block, preference: Sequence[int]
) -> tuple[Array, Array]:
    """Return each row's chance of each action, with lots for the last slots, and the prices."""
    (action,), (queues, slots) = constraints.actions, _queues(constraints)
    otherwise, priority = priorities(block.costs, action, preference)
    chances, cutoffs = chances_of_slot(queues[block.usage.cell], priority, block.usage.size, slots)
    shares = one_hot(otherwise, len(block.costs)) * (1 - chances)
    shares[action] = chances
    return shares, _prices(cutoffs)


def chances_of_slot(
    queue: Array, priority: Array, size: Array, slots: Array
) -> tuple[Array, Array]:
    """Return each entry's chance of a slot and each queue's cutoff, at which lots are drawn."""
    cutoffs = Queues(slots).add(Entries(queue, priority, size, np.arange(len(size)))).cutoffs
    is_ahead, is_tied = priority > cutoffs[queue], priority == cutoffs[queue]
    is_tied &= priority > -np.inf
    taken, tied = (np.bincount(queue, size * mask, len(slots)) for mask in (is_ahead, is_tied))
    odds = np.divide((slots - taken).clip(0), tied, out=np.zeros(len(slots)), where=tied > 0)
    return is_ahead + is_tied * odds[queue], cutoffs


def _prices(cutoffs: Array) -> Array:
    """Turn the queues' cutoffs into prices. Raise if a row that has no other action was refused."""
    if (cutoffs == np.inf).any():
        raise Infeasible
    return cutoffs[:-1].clip(0)


def _queues(constraints: Constraints) -> tuple[Array, Array]:
    """Return each cell's queue and each queue's slots. A last queue takes the unlimited cells."""
    queues = np.full(constraints.n_cells, len(constraints.bounds))
    found = constraints.matrix.tocoo()
    queues[found.col] = found.row
    return queues, np.r_[constraints.bounds, np.inf]
