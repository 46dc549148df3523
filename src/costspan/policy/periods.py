"""How some rows make up the periods for which counts and budgets are stated.

In use, the rows of one call are one period. Held-out rows may be many periods, or part of one.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from costspan.arrays import Array
from costspan.costs.arithmetic import is_text
from costspan.exceptions import listing, notify, option_name
from costspan.model_selection.held_out import Columns
from costspan.model_selection.rows import Rows
from costspan.policy.limits.base import Limit, LinearLimit
from costspan.policy.limits.ceiling import Ceiling

_DATE = re.compile(r"\d{4}[-/.]w?\d\d?([-/.]\d\d?.*)?|\d\d?[-/.](\d\d?|[a-z]{3})[-/.]\d{2,4}.*")
_CALENDAR_WORDS = {"date", "day", "week", "month", "quarter", "year", "period", "batch"}


@dataclass(frozen=True)
class Periods:
    """How some rows divide into periods, in each of which a count or a budget applies anew."""

    volume: float | None = None
    """The number of rows in a period. None means that the rows are those of one call."""
    columns: Collection[str] = ()
    """The columns whose values name periods, as a day does and a team does not."""
    coverage: float = 1.0
    """The share of each such period's rows that are here."""
    block: Array | None = None
    """Each row's period for the limits that name none. None pools the rows."""
    is_rounded: bool = True
    """Whether counts are rounded to whole rows."""
    training_rows: int | None = None
    """The rows over which limits hold on average, if the user gave no volume."""

    def volume_for(self, limit: LinearLimit) -> float | None:
        """Return the number of rows that the limit's bound is for, if no column names periods."""
        if self.are_named_by(limit):
            return None
        return (self.training_rows if limit.on_average else None) or self.volume

    def are_named_by(self, limit: LinearLimit) -> bool:
        """Tell whether the limit's own columns say which period a row is in."""
        return isinstance(limit, Ceiling) and any(
            name in self.columns for name in limit.per_columns
        )

    def are_blocks_for(self, limit: LinearLimit) -> bool:
        """Tell whether the limit is shared out block by block."""
        return self.block is not None and not (limit.is_priced or self.are_named_by(limit))


def plan_periods(
    limits: Sequence[Limit], rows: Rows, tested: Array, size: Array, volume: int
) -> Periods:
    """Divide the ``tested`` ones among the rows into periods, whatever order they are given in.

    Blocks of ``volume`` rows follow the time, or else keep together the rows of a period that a
    column names, or else are drawn at random.
    """
    named = period_columns(per_columns(limits), rows.cost_columns, rows.time)
    eligible = int(are_during(rows, None if rows.time is None else rows.time[tested]).sum())
    periods = Periods(volume, named, coverage=len(tested) / eligible)
    if size.sum() < volume + 0.5:
        return periods
    order = np.argsort(tested, kind="stable")
    if rows.time is not None:
        order = order[np.argsort(rows.time[tested[order]], kind="stable")]
    elif named:
        _, first, codes = np.unique(rows.cost_columns[named[0]], True, True)
        order = order[np.argsort(first[codes][tested[order]], kind="stable")]
    else:
        order = np.random.default_rng(0).permutation(order)
    block = np.empty(len(tested), int)
    block[order] = (size[order].cumsum() - size[order] / 2) // volume
    return replace(periods, block=block)


def are_during(rows: Rows, times: Array | None) -> Array:
    """Mark the rows from the first to the last of these times, or all if they have no time."""
    if rows.time is None or times is None:
        return np.ones(len(rows), bool)
    return (times.min() <= rows.time) & (rows.time <= times.max())


def report_doubtful_periods(limits: Sequence[Limit], rows: Rows, periods: Periods) -> None:
    """Give a notice of each ``per`` column whose number of values belies how it was understood."""
    expected = len(rows) / (periods.volume or len(rows))
    for limit in (own for own in limits if isinstance(own, Ceiling) and not own.is_priced):
        counts = {name: len(np.unique(rows.cost_columns[name])) for name in limit.per_columns}
        named = [name for name in counts if name in periods.columns]
        if named and 2 * prod(counts[name] for name in named) < expected:
            notify(
                f"The estimate takes each value of {listing(named)} for one period of the {limit}, "
                "though it has far more rows than the volume. If the values recur, as weekdays "
                "do, give per a column of dates."
            )
        alike = [name for name, count in counts.items() if expected / 2 <= count <= 2 * expected]
        if alike and not named and rows.time is None and expected >= 2:
            notify(
                f"The estimate takes {alike[0]!r} for groups that recur in every period, as teams "
                f"do, and gives each its {limit} every {periods.volume:,.0f} rows. If its values "
                f"are periods instead, give it as {option_name('time')} too."
            )


def per_columns(limits: Iterable[Limit]) -> list[str]:
    """List the columns that these limits have as ``per``."""
    ceilings = (limit for limit in limits if isinstance(limit, Ceiling))
    return list(dict.fromkeys(name for limit in ceilings for name in limit.per_columns))


def period_columns(names: Iterable[str], columns: Columns, time: Array | None = None) -> list[str]:
    """Keep those of the named columns whose values name periods.

    Such a column holds dates, or its values follow each other in ``time``, or its name is that of a
    period, like ``day`` or ``week_number``.
    """
    return [
        name
        for name in names
        if _holds_dates(columns[name])
        or _is_named_as_period(name)
        or (time is not None and _follows_time(columns[name], time))
    ]


def _holds_dates(values: Array) -> bool:
    return (
        is_text(values) and bool(len(values)) and all(map(_DATE.fullmatch, values[:100].tolist()))
    )


def _is_named_as_period(name: str) -> bool:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    return not _CALENDAR_WORDS.isdisjoint(words) and "of" not in words  # A day of the week recurs.


def _follows_time(values: Array, time: Array) -> bool:
    """Tell whether there are several values, whose rows do not overlap in time."""
    codes, moments = (np.unique(own, return_inverse=True)[1] for own in (values, time))
    first, last = np.full(codes.max() + 1, len(time)), np.zeros(codes.max() + 1, int)
    np.minimum.at(first, codes, moments)
    np.maximum.at(last, codes, moments)
    order = np.argsort(first)
    return len(order) > 1 and bool((last[order][:-1] < first[order][1:]).all())
