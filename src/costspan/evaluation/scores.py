"""Decisions from an array of another model's scores, and what they will cost."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from costspan.arrays import Array, Features, Label, Values
from costspan.catalogue import CriterionName
from costspan.costs import Cell, StatedCosts, TableForm, Unknowns
from costspan.costs.arguments import given_costs, without_defaults
from costspan.docstrings import with_shared_parameters
from costspan.estimators.inputs import labelled_rows
from costspan.estimators.scores import ScoreClassifier, check_score_array, classifier_for_scores
from costspan.evaluation.cross_validation import TooFewRows
from costspan.evaluation.estimate import estimate_cost, evaluate
from costspan.evaluation.other_systems import OtherSystems
from costspan.evaluation.result import Estimate
from costspan.exceptions import notify, recording_notices, without_notices
from costspan.io.cost_columns import match_costs
from costspan.metrics.profile import CostProfile, cost_profile
from costspan.model_selection.fitting import fit_clone
from costspan.model_selection.rows import Prevalence, Rows
from costspan.policy.limits.base import Limit
from costspan.policy.params import CapacityForm, LimitParams, given_limits
from costspan.preprocessing.frames import index_of
from costspan.validation import warn_if_reordered


class ScoreEvaluation(NamedTuple):
    """The result of :func:`evaluate_scores`."""

    profile: CostProfile
    """On all rows. Flag those whose score is at least its ``threshold``, if it has one."""
    estimate: Estimate | None
    """With the rule made on other rows. None if too few can be held out."""


@recording_notices()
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
    criterion: CriterionName = "expected",
    prevalence: Prevalence | None = None,
    capacity: CapacityForm | None = None,
    volume: int | None = None,
    min_recall: float | None = None,
    max_false_alarm_rate: float | None = None,
    confidence: float | None = None,
    limits: Sequence[Limit] | None = None,
    pos_label: Label | None = None,
    sample_weight: Values | None = None,
    groups: Values | None = None,
    time: Values | None = None,
    against: OtherSystems | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> ScoreEvaluation:
    """Fit a :class:`ScoreClassifier` to another model's scores, and estimate what it will cost.

    This is what ``costspan scores`` does. To decide for new scores, fit the classifier yourself.

    Parameters
    ----------
    scores : array-like of shape (n_rows,) or (n_rows, n_classes)
        Larger means more likely ``pos_label``. Several classes need a column each, in sorted order.
    X : data frame or None
        The columns that the formulas and the limits name.
    $shared_parameters

    Returns
    -------
    profile : CostProfile
        On all rows. Flag those whose score is at least its ``threshold``, which is None if no
        one threshold holds for all rows, or if the scores run the other way.
    estimate : Estimate or None
        The cost when the rule is made on other rows. None if too few can be held out.

    Examples
    --------
    >>> profile, estimate = evaluate_scores([0] * 50 + [1] * 50, range(100), fn_cost=(1, 3))
    >>> round(profile.threshold), estimate.scheme
    (47, '5-fold cross-validation')
    """
    given = given_costs(fn_cost, fp_cost, tp_cost, tn_cost, cost_table, unknowns)
    limited = given_limits(capacity, volume, min_recall, max_false_alarm_rate, confidence, limits)
    per_row = {"sample_weight": sample_weight, "groups": groups, "time": time, "against": against}
    warn_if_reordered(scores=scores, y=y, X=X, **per_row)
    rows = labelled_rows(scores, y, pos_label, sample_weight, groups, time, several=True)
    formulas = LimitParams(**limited).formulas
    costs = StatedCosts(without_defaults(given)).check_unknowns_used(formulas)
    rows, table = match_costs(rows, costs, X, others=formulas)
    values = check_score_array(scores, rows)
    model, rows = classifier_for_scores(
        values, rows, table, criterion=criterion, prevalence=prevalence, **limited
    )
    profile = in_sample_profile(fit_clone(model, rows, prevalence), rows, values)
    try:
        estimate = estimate_cost(
            model,
            rows.X,
            rows.y,
            **rows.keywords(),
            against=against,
            n_jobs=n_jobs,
            random_state=random_state,
        )
    except TooFewRows as error:
        notify(str(error))
        return ScoreEvaluation(profile, None)
    basis = replace(estimate.basis, index=index_of(scores), features=(), ablations=None, given=None)
    return ScoreEvaluation(profile, replace(estimate, basis=basis))


def in_sample_profile(model: ScoreClassifier, rows: Rows, scores: Array) -> CostProfile:
    """Profile the model's decisions on its own training rows, whose scores these are.

    If a threshold on the scores makes the decisions, the profile is on the scores' own scale.
    """
    threshold = model.score_threshold_
    if threshold is None or model.is_reversed_ or model.limits or rows.history:
        with without_notices():  # These rows are meant to be those of training.
            keywords = rows.keywords() | {"groups": None, "time": None}
            return evaluate(model, rows.X, rows.recorded_labels, **keywords).profile
    return cost_profile(
        rows.y,
        scores=scores,
        threshold=threshold,
        **model.policy_.costs,
        pos_label=rows.pos_label,
        sample_weight=rows.weight,
        prevalence=model.prevalence,
    )
