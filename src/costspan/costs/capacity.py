"""Rows that compete for an action which only so many can have."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from costspan.arrays import Array

_KEPT_BITS = 36  # Of a gain's 53, so that rounding does not decide between equal rows.
_SLACK = 1e-9  # For the rounding in a sum of sizes.


class Claims(NamedTuple):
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
    def of(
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
class Capacity:
    """The room for an action among some rows."""

    action: int
    places: float
    size: Array
    """How many rows in use each row stands for, and so how many places it takes."""

    @property
    def share(self) -> float:
        return min(self.places / float(self.size.sum()), 1.0)

    def holds(self, taken: Array) -> Array:
        return taken <= self.places * (1 + _SLACK)

    def queue(self, priority: Array) -> tuple[Array, Array]:
        return queue(priority, self.size, self.places)


def queue(priority: Array, size: Array, places: float) -> tuple[Array, Array]:
    """The positions of the rows that get a place, and of those that wait for one, each in turn.

    Of equal rows, the earlier goes first.
    """
    wanting = np.flatnonzero(priority > -np.inf)
    order = wanting[np.argsort(-priority[wanting], kind="stable")]
    count = np.searchsorted(size[order].cumsum(), places * (1 + _SLACK), side="right")
    return order[:count], order[count:]
