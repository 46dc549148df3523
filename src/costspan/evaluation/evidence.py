"""Break an estimate down by segment, and compare it with another system on the same rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import pairwise
from numbers import Real

import numpy as np

from costspan.arrays import Array, Label, Values, as_given, other_class
from costspan.costs import CostTable
from costspan.estimators.problem import set_limits
from costspan.estimators.scores import check_score_array, classifier_for_scores
from costspan.evaluation.basis import EstimateBasis
from costspan.evaluation.cross_validation import CrossValidation, TooFewRows
from costspan.evaluation.figures import EstimateFigures
from costspan.exceptions import InputError, listing, notify, without_notices
from costspan.metrics.intervals import CostIntervals, Interval
from costspan.metrics.roc import roc_curve
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import FOLDS
from costspan.policy.limits import LimitParams
from costspan.validation import check_length, check_numbers, missing_mask
from costspan.wording import MISSING

_MOST_NUMBERS = 20  # More distinct numbers are a measure, and not a code.
_MOST_SEGMENTS = 50
_OTHERS = "(others)"


@dataclass(frozen=True)
class Against:
    """How another system does on the same held-out rows, per row and at the central costs.

    Attributes
    ----------
    their_cost : float
        What its decisions cost.
    difference : float
        Their cost less the model's, so that a positive difference favours the model.
    ci : (float, float)
        The paired 95% interval for ``difference``.
    read_as : {"decisions", "scores"}
        What its values were taken for.
    """

    their_cost: float
    difference: float
    ci: tuple[float, float]
    read_as: str


def read_other_system(values: Values, rows: Rows, table: CostTable) -> tuple[str, Array]:
    """Return ``"decisions"`` with the indices of its actions, or ``"scores"`` with those."""
    theirs = check_length(as_given(values), len(rows), "values")
    if (missing := missing_mask(theirs).reshape(len(theirs), -1).any(axis=1)).any():
        raise InputError(
            f"The other system's value is missing at row {missing.argmax()}. Fill in what it would "
            "have done, or drop such rows."
        )
    if (actions := _as_decisions(theirs, table)) is not None:
        return "decisions", actions
    if not rows.is_binary and theirs.ndim == 1:
        raise InputError(
            f"The other system's values are numbers, but not the actions "
            f"{listing(table.actions.tolist())}, and one score cannot rank {len(rows.classes)} "
            "classes. Give its decisions or, in Python, a column of scores for each class."
        )
    return "scores", check_score_array(theirs, rows)


def judge_other_system(estimate: EstimateFigures, values: Values) -> Against:
    """Price another system's decisions or scores on the rows that ``estimate`` held out."""
    read_as, theirs = read_other_system(values, estimate.basis.rows, estimate.basis.table)
    if read_as == "decisions":
        actions = theirs[estimate.held_out.row]
        _report_excess(estimate, actions)
    else:
        actions = _decide_from_scores(estimate.basis, theirs)
    terms = estimate.basis.table.uncertainty.central_terms
    their_cost = float(estimate.basis.realised.outcomes.total(actions) @ terms)
    difference = their_cost - estimate.central.cost
    ci = estimate.basis.intervals(terms).interval_against_actions(difference, actions)
    return Against(their_cost, difference, ci, read_as)


def _as_decisions(values: Array, table: CostTable) -> Array | None:
    """Return the indices of the actions, or None for numbers that are not all labels or actions."""
    if values.size != len(values):
        return None
    values = values.ravel()
    distinct = set(values.tolist())
    if any(isinstance(value, str) for value in distinct):
        remedy = "Give its decisions under those names, or its scores as numbers."
        return table.action_indices(values, "The other system's values hold", remedy)
    if len(distinct) <= len(table.actions):
        with suppress(InputError):
            return table.action_indices(values)
    if table.has_flag and all(isinstance(value, bool) for value in distinct):
        return np.take(table.preference, values.astype(int))
    return None


def _report_excess(estimate: EstimateFigures, actions: Array) -> None:
    """Give a notice if the other system's decisions exceed the capacity."""
    if (capacity := estimate.basis.realised.capacity) is None:
        return
    share = np.average(actions == capacity.action, weights=capacity.size)
    if round(share, 3) > round(capacity.share, 3):
        notify(
            f"The other system gives {estimate.basis.table.actions.tolist()[capacity.action]!r} to "
            f"{share:.1%} of the rows, where our model has room for {capacity.share:.1%}. Give its "
            "scores to hold it to the same capacity."
        )


def _decide_from_scores(basis: EstimateBasis, scores: Array) -> Array:
    """Return the actions of a policy for the scores, which is fitted on other rows than it decides.

    It has the same costs and limits as the estimate's own model.
    """
    rows, limits = basis.rows, basis.limits
    if rows.is_binary and roc_curve(rows.positive, scores, rows.weight).auc < 0.5:
        negative = other_class(rows.classes, rows.pos_label)
        notify(f"The other system's higher scores go with {negative!r}, so they are reversed.")
    with without_notices():
        splits = basis.cross_validation or CrossValidation.plan(rows, FOLDS, 0, limits)

    def held_out(limits: LimitParams) -> HeldOut:
        model, scored = classifier_for_scores(scores, rows, basis.table)
        set_limits(model, asdict(limits), len(rows))
        return splits.run(scored, model, basis.table, basis.prevalence)[0]

    try:
        theirs = held_out(limits)
    except TooFewRows:
        if not limits.promises:
            raise
        notify(
            f"The other system's scores cannot keep to {limits.describe(*limits.binding)}, so they "
            "are judged without any promise."
        )
        theirs = held_out(limits.without_promises())
    if not np.array_equal(theirs.row, basis.held_out.row):
        raise InputError(
            "The other system's scores need a rule, and some class has too few rows or groups to "
            "make one on other rows. Add rows of it, or give that system's decisions."
        )
    return np.asarray(theirs.actions)


def segment_figures(
    estimate: EstimateFigures, values: Values, cuts: Sequence[float] | None
) -> dict[str, Array]:
    """Return the columns of the table of segments. What has no meaning for a segment is NaN."""
    given = as_given(values)
    if check_length(given, len(estimate.basis.rows), "values").size != len(given):
        raise InputError(f"values has shape {given.shape}. Give one per row, as a 1d array.")
    segments = _segments(given.ravel()[estimate.held_out.row], cuts)
    terms = estimate.basis.table.uncertainty.central_terms
    # The capacity is left out, because a segment has no slots of its own.
    intervals = CostIntervals(estimate.basis.realised, terms, estimate.basis.sampling)
    lines = [_figures(estimate, intervals, rows) for _, rows in segments]
    names = [name for name, _ in segments]
    return {
        "segment": np.array(names, str if any(isinstance(n, str) for n in names) else None),
        "rows": np.array([len(rows) for _, rows in segments]),
        **{column: np.array([line[column] for line in lines]) for column in lines[0]},
    }


def _figures(estimate: EstimateFigures, intervals: CostIntervals, rows: Array) -> dict[str, float]:
    realised, size = estimate.basis.realised, estimate.row_weight
    table, total = realised.table, size[rows].sum() or np.nan
    shares = np.bincount(realised.actions[rows], size[rows], len(table.actions)) / total
    figures = {f"share_{name}": share for name, share in zip(table.actions, shares, strict=True)}

    def add(name: str, value: float, interval: Interval | None) -> None:
        figures[name] = value if interval else np.nan
        figures[f"{name}_low"], figures[f"{name}_high"] = interval or (np.nan, np.nan)

    is_positive = realised.rows.positive[rows]
    for name, members in ("recall", rows[is_positive]), ("false_alarm_rate", rows[~is_positive]):
        flagged = realised.actions[members] == table.flag
        interval = intervals.sampling.within(members).of_share(flagged) if table.has_flag else None
        add(name, size[members] @ flagged / (size[members].sum() or np.nan), interval)
    cost = intervals.by_row[rows].sum() / total
    add("cost", cost, intervals.cost_interval(cost, rows) if total > 0 else None)
    return figures


def _segments(values: Array, cuts: Sequence[float] | None) -> list[tuple[Label, Array]]:
    """Return the name of each segment, with the indices of its values."""
    missing = missing_mask(values)
    rows, known = np.flatnonzero(~missing), values[~missing]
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
        names, indices = _by_value(known)
    elif are_numbers:
        names, indices = _by_range(known, cuts)
    else:
        raise InputError(
            f"Cuts divide numbers, but the values are such as {str(known[0])!r}. Leave them out."
        )
    found = [(name, rows[indices == k]) for k, name in enumerate(names)]
    return [(name, own) for name, own in [*found, (MISSING, np.flatnonzero(missing))] if len(own)]


def _by_value(values: Array) -> tuple[list[Label], Array]:
    are_floats = values.dtype.kind == "f"
    if are_floats and np.abs(values).max(initial=0) < 2**53 and (values % 1 == 0).all():
        values = values.astype(int)
    elif values.dtype.kind in "mM":
        is_date = values.dtype.kind == "M"
        values = np.datetime_as_string(values, "auto") if is_date else values.astype(str)
    names, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(names) <= _MOST_SEGMENTS:
        return names.tolist(), indices
    notify(
        f"There are {len(names):,} different values, so all but the commonest {_MOST_SEGMENTS} "
        f"make one segment, {_OTHERS}."
    )
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_SEGMENTS])
    renumbered = np.full(len(names), len(kept))
    renumbered[kept] = np.arange(len(kept))
    return [*names[kept].tolist(), _OTHERS], renumbered[indices]


def _by_range(values: Array, cuts: Sequence[float]) -> tuple[list[Label], Array]:
    if not len(edges := np.unique(check_numbers(cuts, "cuts"))):
        raise InputError("cuts is empty. Give one number or more, or leave it out.")
    written = [f"{edge:.12g}" for edge in edges]
    between = [f"{low} to under {high}" for low, high in pairwise(written)]
    names: list[Label] = [f"under {written[0]}", *between, f"{written[-1]} and over"]
    return names, np.searchsorted(edges, values, side="right")
