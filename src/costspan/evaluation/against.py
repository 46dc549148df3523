"""Another system's decisions or scores, judged on the same rows as ours."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array, Values, as_given, other_class
from costspan.costs import CostTable
from costspan.estimators.terms import set_limits
from costspan.evaluation.cross_validation import CrossValidation, TooFewRows
from costspan.evaluation.held_out_costs import HeldOutCosts
from costspan.evaluation.score_rules import checked_scores, rule_for, run_backwards
from costspan.exceptions import InputError, listing, notify, without_notices
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import FOLDS
from costspan.policy.limits import LimitParams
from costspan.validation import check_length, missing_mask


@dataclass(frozen=True)
class Against:
    """How another system does on the same held-out rows, per row and at the central costs.

    Attributes
    ----------
    their_cost : float
        What its decisions cost.
    difference : float
        Theirs less ours, so that a positive one favours us.
    ci : (float, float)
        The paired 95% interval for ``difference``.
    read_as : {"decisions", "scores"}
        What its values were taken for.
    """

    their_cost: float
    difference: float
    ci: tuple[float, float]
    read_as: str


class Rival(NamedTuple):
    """The other system's values: its actions by their places, or its scores."""

    read_as: str
    values: Array


def read_rival(values: Values, rows: Rows, table: CostTable) -> Rival:
    theirs = check_length(as_given(values), len(rows), "values")
    if (gaps := missing_mask(theirs).reshape(len(theirs), -1).any(axis=1)).any():
        raise InputError(
            f"The other system's value is missing at row {gaps.argmax()}. Fill in what it would "
            "have done, or drop such rows."
        )
    if (actions := _as_decisions(theirs, table)) is not None:
        return Rival("decisions", actions)
    if not rows.is_binary and theirs.ndim == 1:
        raise InputError(
            f"The other system's values are numbers, but not the actions "
            f"{listing(table.actions.tolist())}, and one score cannot rank {len(rows.classes)} "
            "classes. Give its decisions or, in Python, a column of scores for each class."
        )
    return Rival("scores", checked_scores(theirs, rows))


def judge_rival(ours: HeldOutCosts, values: Values, trial: CrossValidation | None) -> Against:
    """``trial`` is None if our model was not refitted."""
    read_as, theirs = read_rival(values, ours._data, ours._table)
    if read_as == "decisions":
        actions = theirs[ours.held_out.row]
        _report_excess(ours, actions)
    else:
        actions = _from_scores(ours, theirs, trial)
    terms = ours._table.uncertainty.central_terms
    their_cost = float(ours._realised.outcomes.total(actions) @ terms)
    difference = their_cost - ours.central.cost
    ci = ours._intervals(terms).interval_against_actions(difference, actions)
    return Against(their_cost, difference, ci, read_as)


def _as_decisions(values: Array, table: CostTable) -> Array | None:
    """None if they are numbers, and not all of them labels or actions."""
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


def _report_excess(ours: HeldOutCosts, actions: Array) -> None:
    if (capacity := ours._realised.capacity) is None:
        return
    share = np.average(actions == capacity.action, weights=capacity.size)
    if round(share, 3) > round(capacity.share, 3):
        notify(
            f"The other system gives {ours._table.actions.tolist()[capacity.action]!r} to "
            f"{share:.1%} of the rows, where our model has room for {capacity.share:.1%}. Give its "
            "scores to hold it to the same capacity."
        )


def _from_scores(ours: HeldOutCosts, scores: Array, trial: CrossValidation | None) -> Array:
    """The rule for the scores is made on other rows than it decides, within our limits."""
    rows, limits = ours._data, ours._limits
    if run_backwards(scores, rows):
        negative = other_class(rows.classes, rows.pos_label)
        notify(f"The other system's higher scores go with {negative!r}, so they are reversed.")
        scores = 1 - scores if scores.min() >= 0 and scores.max() <= 1 else -scores
    with without_notices():
        trial = trial or CrossValidation.plan(rows, FOLDS, 0, limits)
    try:
        theirs = _held_out(ours, scores, trial, limits)
    except TooFewRows:
        if not limits.promises:
            raise
        notify(
            f"The other system's scores cannot keep to {limits.listed(*limits.binding)}, so they "
            "are judged without any promise."
        )
        unpromised = replace(limits, min_recall=None, max_false_alarm_rate=None)
        theirs = _held_out(ours, scores, trial, unpromised)
    if not np.array_equal(theirs.row, ours.held_out.row):
        raise InputError(
            "The other system's scores need a rule, and some class has too few rows or groups to "
            "make one on other rows. Add rows of it, or give that system's decisions."
        )
    return np.asarray(theirs._actions)


def _held_out(
    ours: HeldOutCosts, scores: Array, trial: CrossValidation, limits: LimitParams
) -> HeldOut:
    model, rows = rule_for(scores, ours._data, ours._table, calibrated=limits.bind_decisions)
    set_limits(model, asdict(limits), len(rows))
    return trial.run(rows, model, ours._table, ours.prevalence).held_out
