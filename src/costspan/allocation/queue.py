"""Share out one action by sorting: in each group, the rows that gain most from it get it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from costspan.allocation.problem import (
    Allocation,
    Block,
    Blocks,
    Constraints,
    Infeasible,
    cheapest,
    of_actions,
    with_positions,
)
from costspan.arrays import Array, one_hot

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


def serve(parts: Iterable[Entries], slots: Array) -> tuple[Entries, Array]:
    """Return the entries that get a slot, and each queue's cutoff.

    A cutoff is the priority of the first entry that is refused, or minus infinity if none is. Only
    the entries that lead so far are held in memory.
    """
    cutoffs = np.full(len(slots), -np.inf)
    leading = served = Entries(np.empty(0, int), np.empty(0), np.empty(0), np.empty(0, int))
    for part in parts:
        hopeful = part.take(np.flatnonzero(part.priority > cutoffs[part.queue]))
        entries = Entries(*map(np.concatenate, zip(leading, hopeful, strict=True)))
        entries = entries.take(np.lexsort((-entries.priority, entries.queue)))
        is_head = np.diff(entries.queue, prepend=-1) != 0
        taken = entries.size.cumsum()
        taken -= (taken - entries.size)[is_head][is_head.cumsum() - 1]
        room = slots[entries.queue]
        # An entry that takes no slot is served if one is still free when its turn comes.
        has_slot = (taken <= room * (1 + _SLACK)) & (taken - entries.size < room * (1 - _SLACK))
        is_next = ~has_slot & (is_head | np.roll(has_slot, 1))
        cutoffs[entries.queue[is_next]] = entries.priority[is_next]
        leading, served = entries.take(has_slot | is_next), entries.take(has_slot)
    return served, cutoffs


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
) -> Allocation:
    """Solve a problem that ``is_queue``. A price is the gain of the first row that is refused."""
    (action,), (queues, slots) = constraints.actions, _queues(constraints)
    parts: list[Array] = []

    def entries() -> Iterable[Entries]:
        for (costs, usage), positions in with_positions(blocks):
            otherwise, priority = priorities(costs, action, preference)
            parts.append(otherwise.astype(np.int16))
            yield Entries(queues[usage.cell], priority, usage.size, positions)

    served, cutoffs = serve(entries(), slots)
    actions = np.concatenate(parts)
    actions[served.position] = action
    return Allocation(actions, _prices(cutoffs))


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
    _, cutoffs = serve([Entries(queue, priority, size, np.arange(len(size)))], slots)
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
