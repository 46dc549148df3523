"""Declaring a parameter once, with its type, its default and its check."""

from collections.abc import Callable, Collection
from dataclasses import field, fields
from functools import partial
from typing import Any, TypeVar

from costspan.validation import check_choice

Value = TypeVar("Value")
Check = Callable[[Any, str], object]
"""Takes a value and its name, and raises ``InputError`` if the value is not allowed."""


def parameter(default: Value, check: Check) -> Value:
    """Declare a field that :func:`check_parameters` checks. A default of None is allowed."""
    return field(default=default, metadata={"check": check})


def one_of(choices: Collection[str]) -> Check:
    return partial(check_choice, choices=choices)


def check_parameters(estimator: Any, only: Collection[str] | None = None) -> None:
    for declared in fields(estimator):
        value, check = getattr(estimator, declared.name), declared.metadata.get("check")
        left_open = value is None and declared.default is None
        if check and not left_open and (only is None or declared.name in only):
            check(value, declared.name)
