"""The one error and the one warning that costspan raises on purpose."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message gives the value, the cause and the remedy."""


class CostSpanWarning(UserWarning):
    """Something about the data or the result that the user should know."""


def notify(message: str) -> None:
    """Tell the user something. The command line prints these as notices."""
    warnings.warn(message, CostSpanWarning, stacklevel=3)


@contextmanager
def hushed() -> Iterator[None]:
    """Drop notices. For refits on part of the data, where they would only repeat or mislead."""
    with warnings.catch_warnings(action="ignore", category=CostSpanWarning):
        yield


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values for a message."""
    quoted = [repr(value) for value in values]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def closest(name: str, known: Iterable[str]) -> str:
    """A sentence that points from a misspelt name to the likely ones."""
    folded = {candidate.casefold(): candidate for candidate in known}
    if near := get_close_matches(name.casefold(), folded):
        return f"Did you mean {' or '.join(repr(folded[match]) for match in near)}?"
    return f"Choose from {listing(folded.values(), 12)}."
