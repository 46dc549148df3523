"""Which century a two-digit year means. Each column has a window of 100 years."""

import re
from datetime import date

import numpy as np
import polars as pl

from costspan.arrays import Array

USUAL_LAST_YEAR = 2068
"""POSIX's window, which is that of a model that does not remember its own."""
_BIRTH = re.compile(r"(?i)birth|born|(^|[\W_])dob($|[\W_])|geburt|naissance|nacimiento")
_DEADLINE = re.compile(r"(?i)matur|expir|(^|[\W_])due($|[\W_])")
_YEARS_AHEAD, _YEARS_AHEAD_OF_DEADLINES = 10, 50


def fitting_last_year(name: str, milliseconds: Array, lacks_century: Array) -> int:
    """The end of the window that has this column's dates in its middle.

    Two-digit years are first placed so that the column is compact, and reaches no further into
    the future than its name makes likely.
    """
    years = _years(milliseconds)
    if not len(years):
        return USUAL_LAST_YEAR
    if lacks_century.any():
        years = _placed(name, np.unique(years[lacks_century]), np.unique(years[~lacks_century]))
    # Placeholders such as 9999-12-31 must not carry the window away.
    near = years[np.abs(years - np.quantile(years, 0.5, method="lower")) < 100]
    return int(near.min() + near.max()) // 2 + 50


def _placed(name: str, short: Array, full: Array) -> Array:
    now = date.today().year
    if _BIRTH.search(name):
        return np.r_[_within(short, now), full]
    horizon = now + (_YEARS_AHEAD_OF_DEADLINES if _DEADLINE.search(name) else _YEARS_AHEAD)
    full = full[np.abs(full - now) < 200]

    def misfit(years: Array) -> int:
        too_late, too_early = years.max() - horizon, horizon - 99 - years.min()
        return int(np.ptp(years) + max(too_late, 0) + max(too_early, 0))

    last_years = range(horizon - 50, horizon + 50)
    return min((np.r_[_within(short, last), full] for last in last_years), key=misfit)


def in_window(milliseconds: Array, last_year: int) -> Array:
    """The dates, each moved by whole centuries to the window that ends with that year."""
    years = _years(milliseconds)
    moves = pl.Series(_within(years, last_year) - years).cast(pl.String) + "y"
    dates = pl.Series(milliseconds.astype(np.int64)).cast(pl.Datetime("ms"))
    return dates.dt.offset_by(moves).to_physical().to_numpy()


def _within(years: Array, last_year: int) -> Array:
    return last_year - (last_year - years) % 100


def _years(milliseconds: Array) -> Array:
    return milliseconds.astype(np.int64).astype("M8[ms]").astype("M8[Y]").astype(np.int64) + 1970
