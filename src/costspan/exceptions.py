"""The error and the warning that costspan raises on purpose, and how their messages are worded."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import NamedTuple


class InputError(ValueError):
    """Bad input. The message gives the value, the cause and the remedy.

    Examples
    --------
    >>> from costspan import CostSpan
    >>> try:
    ...     CostSpan(fn_cost=(15, 5))
    ... except InputError as error:
    ...     print(str(error).split(".")[0])
    fn_cost=(15, 5) has its higher end first
    """


class CostSpanWarning(UserWarning):
    """A notice: something about the data or the result that the user should know.

    Examples
    --------
    >>> import warnings
    >>> warnings.filterwarnings("ignore", category=CostSpanWarning)
    """


class Audience(NamedTuple):
    """Whom messages are for. Each thread has its own, so that one call never affects another."""

    on_command_line: bool = False
    wants_notices: bool = True
    record: list[str] | None = None
    """The notices so far, if they are being kept."""


_PYTHON_USER = Audience()
_audience = ContextVar("audience", default=_PYTHON_USER)


def current_audience() -> Audience:
    return _audience.get()


@contextmanager
def addressing(audience: Audience) -> Iterator[None]:
    """Word the messages for this audience while the block runs."""
    token = _audience.set(audience)
    try:
        yield
    finally:
        _audience.reset(token)


def without_notices() -> AbstractContextManager[None]:
    """Silence notices in a block, such as a refit in which they would repeat or mislead."""
    return addressing(current_audience()._replace(wants_notices=False))


@contextmanager
def recording_notices() -> Iterator[None]:
    """Keep the notices that are given while the block runs, for :func:`recorded_notices`.

    Inside another such block, the outer one's record goes on.
    """
    audience = current_audience()
    with addressing(audience._replace(record=[]) if audience.record is None else audience):
        yield


def recorded_notices() -> list[str]:
    """Return each notice that has been recorded so far, once."""
    return list(dict.fromkeys(current_audience().record or ()))


def notify(message: str, bears_on_result: bool = True) -> None:
    """Tell the user something. The command line prints these as notices."""
    if (audience := current_audience()).wants_notices:
        if bears_on_result and audience.record is not None:
            audience.record.append(message)
        warnings.warn(message, CostSpanWarning, stacklevel=3)


def by_interface(*, python: str, command_line: str) -> str:
    """Choose the wording for the interface that is in use."""
    return command_line if current_audience().on_command_line else python


def option(name: str, value: str | None = None) -> str:
    """Write an option as its user would type it: ``date_order='dmy'`` or ``--date-order dmy``."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return by_interface(python=f"{name}=", command_line=flag)
    return by_interface(python=f"{name}={value!r}", command_line=f"{flag} {value}")


def option_name(name: str) -> str:
    """Write an option's name alone, as its user would: ``date_order`` or ``--date-order``."""
    return option(name).rstrip("=")


def the_default() -> str:
    """Name the default method, which takes any costs, as its user would type it."""
    return by_interface(python="CostSpanClassifier", command_line="--method auto")


def given_option(name: str, value: object) -> str:
    """Write an option with the value that the user gave it, to start a message with."""
    return option(name) + by_interface(python="", command_line=" ") + repr(value)


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values for a message."""
    quoted = [repr(value) for value in values]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def closest(name: str, known: Iterable[str]) -> str:
    """Write a sentence that points from a misspelt name to the likely ones."""
    folded = {candidate.casefold(): candidate for candidate in known}
    if near := get_close_matches(name.casefold(), folded):
        return f"Did you mean {' or '.join(repr(folded[match]) for match in near)}?"
    return f"Choose from {listing(folded.values(), 12)}."
