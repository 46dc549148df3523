"""Derive features from dates: their parts in the calendar, and the days between two columns.

The parts use only arithmetic, so that an exported graph works them out by the same functions.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array

_MOST_PAIRS = 15
_LEAST_CYCLES = 2  # A part that has not come round again says no more than the date itself.
_THURSDAY = 3  # The weekday of 1 January 1970.
_FIRST_OF_MARCH = 11_017  # In 2000, when a cycle of 400 years began. Its leap days end a year.


def _hour(days: Array) -> Array:
    return np.rint(days % 1 * 86_400) / 3600


def _weekday(days: Array) -> Array:
    return (np.floor(days) + _THURSDAY) % 7


def _day_of_month(days: Array) -> Array:
    return (5 * _days_since_march(days) + 2) % 153 // 5


def _month(days: Array) -> Array:
    """Return 0 for January. From March on, every five months have 153 days."""
    return ((5 * _days_since_march(days) + 2) // 153 + 2) % 12


def _days_since_march(days: Array) -> Array:
    """Count the days since the last 1 March, in quarters of a day so that each cycle is whole."""
    in_century = (4 * (np.floor(days) - _FIRST_OF_MARCH) + 3) % 146_097 // 4
    return (4 * in_century + 3) % 1461 // 4


class DatePart(NamedTuple):
    """A part of a date."""

    of_days: Callable[[Array], Array]
    """Works it out from the days since 1970. NaN stays NaN."""
    period: float
    """The days after which it comes round again."""


PARTS = {
    -4: DatePart(_hour, 1),
    -5: DatePart(_weekday, 7),
    -6: DatePart(_day_of_month, 30),
    -7: DatePart(_month, 365),
}
"""The parts, under their levels in a feature map."""


def useful_parts(days: Array) -> list[int]:
    """List the levels of the parts that vary among these dates, and that come round again."""
    known = days[~np.isnan(days)]
    span = np.ptp(known) if len(known) else 0
    recurring = (level for level, (_, period) in PARTS.items() if span >= _LEAST_CYCLES * period)
    return [level for level in recurring if np.ptp(PARTS[level].of_days(known))]


def date_pairs(values: Array, columns: list[int]) -> Array:
    """Pair up these date columns, in shape (n_pairs, 2). Of many, only the closest are paired."""
    known = {j: own for j in columns if len(own := values[~np.isnan(values[:, j]), j])}
    middles = {j: np.median(own) for j, own in known.items()}
    pairs = sorted(
        combinations(known, 2), key=lambda pair: abs(middles[pair[0]] - middles[pair[1]])
    )
    return np.array(pairs[:_MOST_PAIRS], np.int64).reshape(-1, 2)
