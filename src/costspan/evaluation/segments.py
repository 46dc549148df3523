"""Break an estimate down by segment."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from itertools import pairwise
from numbers import Real

import narwhals as nw
import numpy as np

from costspan.arrays import Array, Label, Values, as_given
from costspan.evaluation.basis import EstimateBasis
from costspan.exceptions import InputError, notify
from costspan.metrics.intervals import CostIntervals, Measurement, ratio_of
from costspan.preprocessing.frames import as_narwhals, category_order
from costspan.validation import check_length, check_numbers, missing_mask, warn_if_reordered
from costspan.wording import MISSING

MOST_CODES = 20
"""More distinct numbers or dates than this are a measure, which is cut into ranges."""
_MOST_SEGMENTS, _MOST_PERIODS = 50, 36
_PERIODS = ("Y", "M", "D", "h")  # NumPy's units, from a year to an hour.
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?")
_OTHERS = "(others)"


def segment_figures(
    basis: EstimateBasis, values: Values, cuts: Sequence[float] | None
) -> dict[str, Array]:
    """Return the columns of the table of segments. What has no meaning for a segment is NaN."""
    columns = _columns(values, len(basis.rows))
    for column in columns:
        warn_if_reordered(X=basis.index, values=column)
    names, indices = _crossed(columns, basis.held_out.row, cuts)
    # The capacity is left out, because a segment has no slots of its own.
    intervals = CostIntervals(basis.realised, basis.table.uncertainty.central_terms, basis.sampling)
    lines = [_figures(intervals, basis.limit_size, indices == k) for k in range(len(names))]
    return {
        "segment": np.array(names, str if any(isinstance(n, str) for n in names) else None),
        "rows": np.bincount(indices, None if basis.prevalence is None else basis.size),
        **{column: np.array([line[column] for line in lines]) for column in lines[0]},
    }


def _figures(intervals: CostIntervals, size: Array, inside: Array) -> dict[str, float]:
    """Work out the figures of the rows that ``inside`` marks. Shares of actions go by ``size``."""
    realised, sampling, rows = intervals.realised, intervals.sampling, np.flatnonzero(inside)
    table, total = realised.table, sampling.size[rows].sum() or np.nan
    shares = np.bincount(realised.actions[rows], size[rows], len(table.actions))
    shares = shares / (shares.sum() or np.nan)
    figures = {f"share_{name}": share for name, share in zip(table.actions, shares, strict=True)}

    def add(name: str, found: Measurement | None) -> None:
        keys = name, f"{name}_low", f"{name}_high"
        figures.update(zip(keys, found or [np.nan] * 3, strict=True))

    def shares_among(members: Array) -> list[Measurement | None]:
        within, actions = sampling.within(members), realised.actions[members]
        return [within.share(actions == action) for action in range(len(table.actions))]

    is_positive = realised.rows.positive
    for name, members in ("recall", is_positive), ("false_alarm_rate", ~is_positive):
        add(name, None if table.flag is None else shares_among(inside & members)[table.flag])
    cost = intervals.by_row[rows].sum() / total
    add("cost", Measurement(cost, *intervals.cost_interval(cost, rows)) if total > 0 else None)
    classes = zip(table.classes, realised.rows.indicators.T, strict=True)
    subsets = {"": np.ones_like(inside)} | {f"_in_{label}": own for label, own in classes}
    for among, members in subsets.items():
        here, elsewhere = shares_among(inside & members), shares_among(~inside & members)
        for action, own, other in zip(table.actions, here, elsewhere, strict=True):
            if among:
                add(f"rate_{action}{among}", own)
            add(f"ratio_{action}{among}", own and other and ratio_of(own, other))
    return figures


def _columns(values: Values, count: int) -> list[Values]:
    """Split a frame, a matrix or a list of columns into columns of ``count`` values each."""
    columns = [values]
    if (frame := as_narwhals(values)) is not None:
        columns = [nw.to_native(column) for column in frame.iter_columns()]
    elif (given := as_given(values)).ndim == 2:
        is_list_of_columns = isinstance(values, list | tuple) and len(values) != count
        columns = list(values if is_list_of_columns else given.T)  # type: ignore[arg-type]
    for column in columns or [[]]:
        if (cells := check_length(as_given(column), count, "values")).ndim != 1:
            raise InputError(f"values has shape {cells.shape}. Give one per row, or a frame.")
    return columns


def _crossed(
    columns: list[Values], rows: Array, cuts: Sequence[float] | None
) -> tuple[list[Label], Array]:
    """Return the names of the segments that hold some of the rows, and each row's segment."""
    cells = [as_given(column)[rows] for column in columns]
    known = [_typed(own[~missing_mask(own)]) for own in cells]
    edges = np.empty(0) if cuts is None else _checked(cuts)
    names, indices, cut = [], [], _column_to_cut(known, edges)
    for k, (column, own, values) in enumerate(zip(columns, cells, known, strict=True)):
        is_known, order = ~missing_mask(own), category_order(column)
        if k == cut:
            found, index = _by_range(values, edges)
        else:
            found, index = _in_order(own[is_known], order) if order else _by_value(values)
        names.append([*found, MISSING])
        indices.append(np.full(len(rows), len(found)))
        indices[-1][is_known] = index
    present, index = np.unique(np.column_stack(indices), axis=0, return_inverse=True)
    parts = [[own[k] for own, k in zip(names, line, strict=True)] for line in present]
    if len(columns) == 1:
        return [name for (name,) in parts], index.ravel()
    return _commonest([", ".join(map(str, part)) for part in parts], index.ravel())


def _in_order(values: Array, order: list[object]) -> tuple[list[Label], Array]:
    ranks = {category: rank for rank, category in enumerate(order)}
    indices = np.array([ranks[value] for value in values], int)
    return _commonest(_written(_typed(np.fromiter(order, object))), indices)


def _checked(cuts: Sequence[float]) -> Array:
    if not len(edges := np.unique(check_numbers(cuts, "cuts"))):
        raise InputError("cuts is empty. Give one number or more, or leave it out.")
    return edges


def _column_to_cut(columns: list[Array], edges: Array) -> int | None:
    """Find the last column of numbers that the cuts divide, or else the last column of numbers."""
    numbers = [k for k, values in enumerate(columns) if values.dtype.kind in "iuf"]
    if not len(edges):
        return None
    if not numbers:
        raise InputError(
            f"Cuts divide numbers, but the values are such as {str(columns[-1][0])!r}. "
            "Leave them out."
        )
    divided = [k for k in numbers if len(np.unique(_by_range(columns[k], edges)[1])) > 1]
    return (divided or numbers)[-1]


def _typed(values: Array) -> Array:
    """Convert objects to numbers or to dates if all of them are such, and otherwise to text."""
    if values.dtype.kind not in "OU":
        return values
    are_dates = all(isinstance(value, str) and _ISO_DATE.fullmatch(value) for value in values)
    if are_dates and len(set(values)) > MOST_CODES:
        with suppress(ValueError):
            return values.astype("M8[s]")
    if all(isinstance(value, Real | np.bool_) for value in values):
        return np.array(values.tolist())
    if all(isinstance(value, date) for value in values):  # Any time zone is dropped.
        return np.array([value.isoformat()[:19] for value in values], "M8[s]")
    return values.astype(str)


def _by_value(values: Array) -> tuple[list[Label], Array]:
    """Name the segments of one column, and return the index of each value's segment."""
    distinct, indices = np.unique(values, return_inverse=True)
    is_measure = len(distinct) > MOST_CODES
    if is_measure and values.dtype.kind in "iuf":
        notify(
            f"The values are {len(distinct):,} different numbers, so they are cut at their "
            "quartiles. Give cuts to choose others."
        )
        return _by_range(values, np.unique(np.quantile(values, [0.25, 0.5, 0.75], method="lower")))
    if is_measure and values.dtype.kind == "M":
        counts = {unit: len(np.unique(distinct.astype(f"M8[{unit}]"))) for unit in _PERIODS}
        fitting = (unit for unit, count in counts.items() if count <= _MOST_PERIODS)
        unit = max(fitting, key=counts.__getitem__, default="Y")
        periods, indices = np.unique(values.astype(f"M8[{unit}]"), return_inverse=True)
        return _commonest(np.datetime_as_string(periods).tolist(), indices)
    return _commonest(_written(distinct), indices)


def _written(values: Array) -> list[Label]:
    """Return the values as names: whole numbers without a point, and times as text."""
    if (
        values.dtype.kind == "f"
        and np.abs(values).max(initial=0) < 2**53
        and not (values % 1).any()
    ):
        return values.astype(int).tolist()
    if values.dtype.kind == "M":
        return np.datetime_as_string(values, "auto").tolist()
    return (values.astype(str) if values.dtype.kind == "m" else values).tolist()


def _commonest(names: list[Label], indices: Array) -> tuple[list[Label], Array]:
    """Join the rarest of too many segments into one."""
    if len(names) <= _MOST_SEGMENTS:
        return names, indices
    notify(
        f"There are {len(names):,} different values, so all but the commonest {_MOST_SEGMENTS} "
        f"make one segment, {_OTHERS}."
    )
    kept = np.sort(
        np.argsort(-np.bincount(indices, minlength=len(names)), kind="stable")[:_MOST_SEGMENTS]
    )
    renumbered = np.full(len(names), len(kept))
    renumbered[kept] = np.arange(len(kept))
    return [*(names[k] for k in kept), _OTHERS], renumbered[indices]


def _by_range(values: Array, edges: Array) -> tuple[list[Label], Array]:
    written = [f"{edge:.12g}" for edge in edges]
    between = [f"{low} to under {high}" for low, high in pairwise(written)]
    names: list[Label] = [f"under {written[0]}", *between, f"{written[-1]} and over"]
    return names, np.searchsorted(edges, values, side="right")
