"""An estimate's figures for each part of the rows."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Real
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array, Label, Values, as_given
from costspan.evaluation.cost_intervals import CostIntervals
from costspan.evaluation.figures import EstimateFigures
from costspan.exceptions import InputError, notify
from costspan.metrics.intervals import Interval
from costspan.validation import check_length, check_numbers, missing_mask
from costspan.wording import MISSING

_MOST_NUMBERS = 20  # More distinct numbers are a measure, and not a code.
_MOST_SEGMENTS = 50
_OTHERS = "(others)"


class Segment(NamedTuple):
    name: Label
    rows: Array
    """Positions among the held-out results."""


def segment_figures(
    estimate: EstimateFigures, values: Values, cuts: Sequence[float] | None
) -> dict[str, Array]:
    """The columns of the table. What has no meaning for a segment is NaN."""
    given = as_given(values)
    if check_length(given, len(estimate.basis.rows), "values").size != len(given):
        raise InputError(f"values has shape {given.shape}. Give one per row, as a 1d array.")
    segments = _segments(given.ravel()[estimate.held_out.row], cuts)
    terms = estimate.basis.table.uncertainty.central_terms
    intervals = CostIntervals(
        estimate.basis.realised, terms, estimate.basis.sampling
    )  # A segment has no places of its own.
    lines = [_figures(estimate, intervals, segment.rows) for segment in segments]
    names = [segment.name for segment in segments]
    return {
        "segment": np.array(names, str if any(isinstance(n, str) for n in names) else None),
        "rows": np.array([len(segment.rows) for segment in segments]),
        **{column: np.array([line[column] for line in lines]) for column in lines[0]},
    }


def _figures(estimate: EstimateFigures, intervals: CostIntervals, rows: Array) -> dict[str, float]:
    realised, size = estimate.basis.realised, estimate.row_weight
    table, total = realised.table, size[rows].sum() or np.nan
    shares = np.bincount(realised.actions[rows], size[rows], len(table.actions)) / total
    figures = {f"share_{name}": share for name, share in zip(table.actions, shares, strict=True)}

    def add(name: str, value: float, interval: Interval | None) -> None:
        low, high = interval or (np.nan, np.nan)
        figures.update(
            {name: value if interval else np.nan, f"{name}_low": low, f"{name}_high": high}
        )

    is_positive = realised.rows.positive[rows]
    for name, members in ("recall", rows[is_positive]), ("false_alarm_rate", rows[~is_positive]):
        flagged = realised.actions[members] == table.flag
        interval = intervals.sampling.within(members).of_share(flagged) if table.has_flag else None
        add(name, size[members] @ flagged / (size[members].sum() or np.nan), interval)
    cost = intervals.by_row[rows].sum() / total
    add("cost", cost, intervals.cost_interval(cost, rows) if total > 0 else None)
    return figures


def _segments(values: Array, cuts: Sequence[float] | None) -> list[Segment]:
    gaps = missing_mask(values)
    rows, known = np.flatnonzero(~gaps), values[~gaps]
    if known.dtype == object:
        are_numbers = all(isinstance(value, Real | np.bool_) for value in known)
        known = np.array(known.tolist()) if are_numbers else known.astype(str)
    are_numbers = known.dtype.kind in "iuf"
    if cuts is None and are_numbers and len(np.unique(known)) > _MOST_NUMBERS:
        cuts = np.unique(np.quantile(known, [0.25, 0.5, 0.75], method="lower")).tolist()
        notify(
            f"The values are {len(np.unique(known)):,} different numbers, so they are cut at their "
            "quartiles. Give cuts to choose others."
        )
    if cuts is None:
        names, places = _by_value(known)
    elif are_numbers:
        names, places = _by_range(known, cuts)
    else:
        raise InputError(
            f"Cuts divide numbers, but the values are such as {str(known[0])!r}. Leave them out."
        )
    found = [Segment(name, rows[places == k]) for k, name in enumerate(names)]
    return [own for own in [*found, Segment(MISSING, np.flatnonzero(gaps))] if len(own.rows)]


def _by_value(values: Array) -> tuple[list[Label], Array]:
    if (
        values.dtype.kind == "f"
        and np.abs(values).max(initial=0) < 2**53
        and (values % 1 == 0).all()
    ):
        values = values.astype(int)
    elif values.dtype.kind in "mM":
        is_date = values.dtype.kind == "M"
        values = np.datetime_as_string(values, "auto") if is_date else values.astype(str)
    names, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(names) <= _MOST_SEGMENTS:
        return names.tolist(), places
    notify(
        f"There are {len(names):,} different values, so all but the commonest {_MOST_SEGMENTS} "
        f"make one segment, {_OTHERS}."
    )
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_SEGMENTS])
    renumbered = np.full(len(names), len(kept))
    renumbered[kept] = np.arange(len(kept))
    return [*names[kept].tolist(), _OTHERS], renumbered[places]


def _by_range(values: Array, cuts: Sequence[float]) -> tuple[list[Label], Array]:
    if not len(edges := np.unique(check_numbers(cuts, "cuts"))):
        raise InputError("cuts is empty. Give one number or more, or leave it out.")
    written = [f"{edge:.12g}" for edge in edges]
    between = [f"{low} to under {high}" for low, high in pairwise(written)]
    names: list[Label] = [f"under {written[0]}", *between, f"{written[-1]} and over"]
    return names, np.searchsorted(edges, values, side="right")
