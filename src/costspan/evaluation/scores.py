"""A threshold for the scores of someone else's model, and what it will cost."""

from typing import NamedTuple

from costspan.arrays import Features, Label, Values, other_class
from costspan.costs import Cell, StatedCosts, TableForm, Unknowns
from costspan.costs.arguments import given_costs, without_defaults
from costspan.docstrings import with_shared_parameters
from costspan.estimators.inputs import labelled_rows
from costspan.evaluation.cross_validation import TooFewRows
from costspan.evaluation.estimate import estimate_on
from costspan.evaluation.evaluate import evaluate
from costspan.evaluation.result import Estimate, Origin
from costspan.evaluation.score_rules import BestCut, checked_scores, rule_for, run_backwards
from costspan.exceptions import by_interface, notify, without_notices
from costspan.io.cost_columns import match_costs
from costspan.metrics.profile import CostProfile, cost_profile
from costspan.model_selection.fitting import fit_clone
from costspan.model_selection.prevalence import Prevalence


class ScoreEvaluation(NamedTuple):
    """The result of :func:`evaluate_scores`."""

    profile: CostProfile
    """On all rows. Flag those whose score is at least its ``threshold``, if it has one."""
    estimate: Estimate | None
    """With the rule made on other rows. None if too few can be held out."""


@with_shared_parameters
def evaluate_scores(
    y: Values,
    scores: Values,
    *,
    fn_cost: Cell = 1.0,
    fp_cost: Cell = 1.0,
    tp_cost: Cell = 0.0,
    tn_cost: Cell = 0.0,
    cost_table: TableForm | None = None,
    unknowns: Unknowns | None = None,
    X: Features | None = None,
    criterion: str = "expected",
    prevalence: Prevalence | None = None,
    pos_label: Label | None = None,
    sample_weight: Values | None = None,
    groups: Values | None = None,
    time: Values | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> ScoreEvaluation:
    """Choose a threshold for another model's scores, as ``costspan scores`` does.

    No one threshold suits costs that vary by row, or more classes or actions. The scores are then
    calibrated, and each row gets its cheapest action, as by :class:`CostThresholdClassifier`.

    Parameters
    ----------
    scores : array-like of shape (n_rows,) or (n_rows, n_classes)
        Larger means more likely ``pos_label``. Several classes need a column each, in sorted order.
    X : data frame or None
        The columns that the formulas name.
    $shared_parameters

    Returns
    -------
    profile : CostProfile
        On all rows. Flag those whose score is at least its ``threshold``, which is None if the
        scores were calibrated.
    estimate : Estimate or None
        The cost when the rule is made on other rows. None if too few can be held out.

    Examples
    --------
    >>> profile, estimate = evaluate_scores([0] * 10 + [1] * 10, range(20), fn_cost=(5, 15))
    >>> profile.threshold, estimate.scheme
    (10.0, '5-fold cross-validation')
    """
    given = given_costs(fn_cost, fp_cost, tp_cost, tn_cost, cost_table, unknowns)
    costs = StatedCosts(without_defaults(given))
    rows = labelled_rows(scores, y, pos_label, sample_weight, groups, time, several=True)
    rows, table = match_costs(rows, costs, X)
    values, origin = checked_scores(scores, rows), Origin.of(rows)
    if run_backwards(values, rows):
        notify(
            f"Higher scores go with {other_class(rows.classes, rows.pos_label)!r}. Check "
            f"{by_interface(python='pos_label=', command_line='--positive')}, or negate the scores."
        )
    model, rows = rule_for(values, rows, table, criterion=criterion, random_state=random_state)
    if isinstance(model, BestCut):
        profile = cost_profile(
            y,
            scores=values,
            **costs.arguments,
            criterion=criterion,
            pos_label=rows.pos_label,
            sample_weight=rows.weight,
            prevalence=prevalence,
        )
    else:
        fitted = fit_clone(model, rows, prevalence)
        with without_notices():  # These rows are meant to be those of training.
            profile = evaluate(fitted, rows.X, rows.y, sample_weight=rows.weight).profile
    try:
        estimate = estimate_on(
            rows, model, table, prevalence, origin, n_jobs=n_jobs, random_state=random_state
        )
    except TooFewRows as error:
        notify(str(error))
        return ScoreEvaluation(profile, None)
    return ScoreEvaluation(profile, estimate)
