"""Another system's decisions or scores, judged on the same rows as ours."""

from contextlib import suppress
from dataclasses import asdict, dataclass

import numpy as np

from costspan.arrays import Array, Values, as_given, other_class
from costspan.costs import CostTable
from costspan.estimators.problem import set_limits
from costspan.estimators.scores import check_score_array, classifier_for_scores
from costspan.evaluation.basis import EstimateBasis
from costspan.evaluation.cross_validation import CrossValidation, TooFewRows
from costspan.evaluation.figures import EstimateFigures
from costspan.exceptions import InputError, listing, notify, without_notices
from costspan.metrics.roc import roc_curve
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


def read_other_system(values: Values, rows: Rows, table: CostTable) -> tuple[str, Array]:
    """Return ``"decisions"`` with the indices of its actions, or ``"scores"`` with those."""
    theirs = check_length(as_given(values), len(rows), "values")
    if (gaps := missing_mask(theirs).reshape(len(theirs), -1).any(axis=1)).any():
        raise InputError(
            f"The other system's value is missing at row {gaps.argmax()}. Fill in what it would "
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


def judge_other_system(ours: EstimateFigures, values: Values) -> Against:
    """Price another system's decisions or scores on the rows that ``ours`` held out."""
    read_as, theirs = read_other_system(values, ours.basis.rows, ours.basis.table)
    if read_as == "decisions":
        actions = theirs[ours.held_out.row]
        _report_excess(ours, actions)
    else:
        actions = _decide_from_scores(ours.basis, theirs)
    terms = ours.basis.table.uncertainty.central_terms
    their_cost = float(ours.basis.realised.outcomes.total(actions) @ terms)
    difference = their_cost - ours.central.cost
    ci = ours.basis.intervals(terms).interval_against_actions(difference, actions)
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


def _report_excess(ours: EstimateFigures, actions: Array) -> None:
    if (capacity := ours.basis.realised.capacity) is None:
        return
    share = np.average(actions == capacity.action, weights=capacity.size)
    if round(share, 3) > round(capacity.share, 3):
        notify(
            f"The other system gives {ours.basis.table.actions.tolist()[capacity.action]!r} to "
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
