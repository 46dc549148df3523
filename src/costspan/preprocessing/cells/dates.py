"""Parse dates in the common spellings, including those with a two-digit year.

This module works out the format of each spelling, and polars parses it. A two-digit year is read
into a window of 100 years that training chose for its column.
"""

import re
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from costspan.arrays import Array

ORDERS = ("ymd", "dmy", "mdy")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = "|".join(_MONTHS)
_RECENT_YEAR = r"(?:19|20)\d\d"  # Other numbers beside a slash are more likely fractions.
_REWRITES = (
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
    (r"(\d)(?:st|nd|rd|th)", "$1"),
    (rf"({_MONTH})[a-z]+", "$1"),
    (r" ?(?:z|utc|gmt)([-+][\d:]+)?$", "$1"),
    # A month stands for its first day.
    (rf"^({_MONTH})(?:[-/]|[.,]? )(\d{{4}})$", "1 $1 $2"),
    (rf"^({_MONTH})-(\d\d)$", "1 $1 $2"),
    (rf"^(\d{{4}})-(\d\d|{_MONTH})$", "$1 $2 1"),
    (rf"^({_RECENT_YEAR})[/ ](\d\d|{_MONTH})$", "$1 $2 1"),
    (rf"^(\d\d?)/({_RECENT_YEAR})$", "$2 $1 1"),
)
# A shape is a text with 9 for each digit, and M for a month's name.
_BETWEEN = r"[-/]|[.,]? |\."
_SHAPE = (
    rf"(?:(?P<compact>9{{8}})|(?P<first>9{{1,4}}|M)(?P<after_first>{_BETWEEN})"
    rf"(?P<second>99?|M)(?P<after_second>{_BETWEEN})(?P<third>9{{1,4}}))"
    r"(?:(?P<before_time>t|,? )99?:99(?P<seconds>:99(?:\.9+)?)?"
    r"(?P<half> ?[ap]m)?(?P<zone> ?[-+]99(?::?99)?)?)?"
)
_YEARS = {"99": "%y", "9999": "%Y"}

USUAL_LAST_YEAR = 2068
"""POSIX's window, which is that of a model that does not remember its own."""
_BIRTH = re.compile(r"(?i)birth|born|(^|[\W_])dob($|[\W_])|geburt|naissance|nacimiento")
_DEADLINE = re.compile(r"(?i)matur|expir|(^|[\W_])due($|[\W_])")
_YEARS_AHEAD, _YEARS_AHEAD_OF_DEADLINES = 10, 50


class Dates(NamedTuple):
    """What each spelling means as a date."""

    values: dict[str, Array]
    """For each date order, the milliseconds since 1970, or NaN where the order cannot read it."""
    lacks_century: Array


def parse(tidy: pl.Series) -> Dates:
    """Read lower-case spellings as dates, under every date order."""
    text = pl.lit(tidy)
    for pattern, replacement in _REWRITES:
        text = text.str.replace(pattern, replacement)
    shape = pl.col("text").str.replace_all("[0-9]", "9").str.replace(_MONTH, "M")
    candidates = (
        pl.select(text=text)
        .with_row_index()
        .with_columns(shape=shape)
        .filter(pl.col("shape").str.contains(f"^{_SHAPE}$"))
    )
    values = {order: np.full(len(tidy), np.nan) for order in ORDERS}
    lacks_century = np.zeros(len(tidy), bool)
    for alike in candidates.partition_by("shape"):
        indices, formats = alike["index"].to_numpy(), _formats(alike["shape"][0])
        parsed = {format: _milliseconds(alike["text"], format) for format in set(formats.values())}
        for order, format in formats.items():
            values[order][indices] = parsed[format]
            lacks_century[indices] = "%y" in format
    return Dates(values, lacks_century)


def _milliseconds(texts: pl.Series, format: str) -> Array:
    dates = texts.str.to_datetime(format, time_unit="ms", strict=False, cache=False)
    return dates.to_physical().to_numpy()


def _formats(shape: str) -> dict[str, str]:
    """Return the format that reads a shape, for each date order that can read it."""
    parts = re.fullmatch(_SHAPE, shape)
    assert parts is not None
    time = ""
    if parts["before_time"]:
        time = parts["before_time"] + ("%I:%M" if parts["half"] else "%H:%M")
        time += ":%S%.f" if parts["seconds"] else ""
        time += re.sub("[ap]m", "%p", parts["half"] or "")
        time += re.sub("[-+].*", "%#z", parts["zone"] or "")
    if parts["compact"]:
        return dict.fromkeys(ORDERS, f"%Y%m%d{time}")
    fields, formats = parts.group("first", "second", "third"), {}
    for order in ORDERS:
        codes = list(map(_code, _roles(fields, order), fields))
        if all(codes):
            first, second, third = codes
            day = f"{first}{parts['after_first']}{second}{parts['after_second']}{third}"
            formats[order] = day + time
    return formats


def _roles(fields: tuple[str, ...], order: str) -> str:
    """Return the order of a date's fields. A leading full year, or a month's name, decides it."""
    if fields[0] == "9999":
        return "ymd"
    if "M" in fields and order != "ymd":
        return "mdy" if fields[0] == "M" else "dmy"
    return order


def _code(role: str, field: str) -> str:
    """Return a field's format code in the role y, m or d, or "" if it cannot play that role."""
    if role == "y":
        return _YEARS.get(field, "")
    if field == "M":
        return "%b" if role == "m" else ""
    return f"%{role}" if len(field) <= 2 else ""


def fitting_last_year(name: str, milliseconds: Array, lacks_century: Array) -> int:
    """Return the last year of the 100-year window that has the column's dates in its middle.

    Two-digit years first get the centuries that keep the column compact, and no further in the
    future than its name makes likely.
    """
    years = _years(milliseconds)
    if not len(years):
        return USUAL_LAST_YEAR
    if lacks_century.any():
        short, full = np.unique(years[lacks_century]), np.unique(years[~lacks_century])
        years = _choose_centuries(name, short, full)
    # Placeholders such as 9999-12-31 must not carry the window away.
    near = years[np.abs(years - np.quantile(years, 0.5, method="lower")) < 100]
    return int(near.min() + near.max()) // 2 + 50


def _choose_centuries(name: str, short: Array, full: Array) -> Array:
    """Give the ``short`` years a century, and return them together with the ``full`` ones."""
    now = date.today().year
    if _BIRTH.search(name):
        return np.r_[_within(short, now), full]
    horizon = now + (_YEARS_AHEAD_OF_DEADLINES if _DEADLINE.search(name) else _YEARS_AHEAD)
    full = full[np.abs(full - now) < 200]

    def implausibility(years: Array) -> int:
        too_late, too_early = years.max() - horizon, horizon - 99 - years.min()
        return int(np.ptp(years) + max(too_late, 0) + max(too_early, 0))

    last_years = range(horizon - 50, horizon + 50)
    return min((np.r_[_within(short, last), full] for last in last_years), key=implausibility)


def in_window(milliseconds: Array, last_year: int) -> Array:
    """Move each date by whole centuries into the 100 years that end with ``last_year``."""
    years = _years(milliseconds)
    moves = pl.Series(_within(years, last_year) - years).cast(pl.String) + "y"
    dates = pl.Series(milliseconds.astype(np.int64)).cast(pl.Datetime("ms"))
    return dates.dt.offset_by(moves).to_physical().to_numpy()


def _within(years: Array, last_year: int) -> Array:
    return last_year - (last_year - years) % 100


def _years(milliseconds: Array) -> Array:
    return milliseconds.astype(np.int64).astype("M8[ms]").astype("M8[Y]").astype(np.int64) + 1970
