"""Find and word a smallest set of limits that cannot all hold."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, islice

from costspan.exceptions import by_interface
from costspan.wording import capitalised, in_turn

_MOST_TRIES = 200


def smallest_conflict(
    limits: Sequence[int], can_hold: Callable[[Sequence[int]], bool]
) -> list[int]:
    """Return the fewest of these limits that cannot hold together. All of them must conflict.

    Dropping one at a time leaves a set in which each is needed. Smaller sets are then tried in
    turn, though only so many of them.
    """
    needed = list(limits)
    for limit in limits:
        others = [own for own in needed if own != limit]
        if others and not can_hold(others):
            needed = others
    smaller = (own for size in range(1, len(needed)) for own in combinations(limits, size))
    untried = (own for own in smaller if not set(own) <= set(needed))
    return list(next((own for own in islice(untried, _MOST_TRIES) if not can_hold(own)), needed))


def cannot_hold(names: Iterable[str], verb: str = "hold") -> str:
    """Start the error for these limits."""
    first, *others = names
    together = {0: "", 1: "both "}.get(len(others), "all ")
    return f"{in_turn([at_start(first), *others])} cannot {together}{verb}"


def at_start(name: str) -> str:
    """Write a limit's name for the start of a sentence. A keyword keeps its spelling."""
    return capitalised(name) if name.startswith("the ") else name


def name_position(position: int) -> str:
    """Name a row whose line is not known."""
    return by_interface(python=f"row {position}", command_line=f"data row {position + 1:,}")


def name_held_out(_: int) -> str:
    """Name a row of a policy's sample, which the user cannot look up."""
    return "a held-out row"
