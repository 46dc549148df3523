"""The signs that numbers are written with, and what it means when a column's sign changes."""

from collections.abc import Collection
from itertools import combinations

import numpy as np

from costspan.arrays import Array
from costspan.exceptions import InputError, listing, notify

PERCENT, TIME = "%", "time"
CURRENCY = r"(?:us\$|[rca]\$|\p{Sc}|usd|eur|gbp|chf|jpy|cad|aud|inr|sek|nok|dkk|pln|kr\.?|zł)"
_SIGNS_OF_ONE_CURRENCY = (
    {"$", "us$", "usd"},
    {"$", "c$", "cad"},
    {"$", "a$", "aud"},
    {"€", "eur"},
    {"£", "gbp"},
    {"¥", "jpy"},
    {"₹", "inr"},
    {"zł", "pln"},
    *({"kr", "kr.", code} for code in ("sek", "nok", "dkk")),
)
_OFF_SCALE = 10  # Halfway, by ratio, between reading a percentage right and 100 times wrong.


def one_unit(name: str, signs: Collection[str]) -> str:
    """The unit of a column whose cells have these signs. A currency need not be on every cell."""
    for pair in combinations(sorted(signs), 2):
        if PERCENT in pair or TIME in pair:
            first, second = map(_described, pair)
            raise InputError(f"Column {name!r} mixes {first} with {second}. Write them all alike.")
        if _are_different_currencies(*pair):
            raise InputError(
                f"Column {name!r} mixes the currencies {listing(pair)}. Convert them to one."
            )
    return max(signs, default="")


def check_unit(name: str, values: Array, unit: str | None, trained: str, size: float) -> None:
    """Refuse a change of sign that changes what the numbers mean, and tell of any other.

    ``unit`` is None for typed numbers, which cannot show one. ``size`` is that of training.
    """
    if unit == trained or (unit is None and trained != PERCENT):
        return
    magnitudes = np.abs(values[np.abs(values) > 0])
    if not len(magnitudes):
        return
    lost_percent = trained == PERCENT and np.median(magnitudes) > _OFF_SCALE * size
    gained_percent = unit == PERCENT and magnitudes.max() < size / _OFF_SCALE
    change = (
        f"Column {name!r} held {_described(trained)} in training, but has {_described(unit)} now"
    )
    if lost_percent or gained_percent:
        message = (
            f"{change}, which read as far {'larger' if lost_percent else 'smaller'} values: 20% is "
            "0.2. Write them as in training."
        )
        if unit is not None:
            raise InputError(message)
        notify(message)
    elif unit is None:
        return
    elif TIME in (unit, trained) or _are_different_currencies(unit, trained):
        raise InputError(f"{change}. Convert them, or train again.")
    elif not (unit and trained):
        notify(f"{change}. They are taken to mean the same.")


def _are_different_currencies(first: str, second: str) -> bool:
    pair = {first, second}
    return "" not in pair and not any(pair <= signs for signs in _SIGNS_OF_ONE_CURRENCY)


def _described(unit: str | None) -> str:
    if not unit:
        return "plain numbers"
    return {PERCENT: "percentages (%)", TIME: "times"}.get(unit, f"amounts in {unit.upper()}")
