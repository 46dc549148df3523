"""A threshold for the scores of someone else's model, and what it will cost."""

from dataclasses import dataclass
from typing import NamedTuple

from costspan.arrays import Array, Label, Matrix, Values, first_minimum, other_class
from costspan.costs import CostForm, CostSpan
from costspan.docstrings import with_shared_parameters
from costspan.estimators.base import CostClassifier
from costspan.estimators.inputs import labelled_rows
from costspan.evaluation.estimate import TooFewRows, estimate_on
from costspan.evaluation.result import Estimate, Origin
from costspan.exceptions import InputError, by_interface, notify
from costspan.metrics.envelope import check_scores, roc_curve
from costspan.metrics.profile import CostProfile, cost_profile
from costspan.rows import Rows


class ScoreEvaluation(NamedTuple):
    """The result of :func:`evaluate_scores`."""

    profile: CostProfile
    """On all rows. Flag those whose score is at least its ``threshold``."""
    estimate: Estimate | None
    """With the threshold chosen on other rows. None if too few can be held out."""


@dataclass(kw_only=True, repr=False, eq=False)
class _BestCut(CostClassifier):
    """The best cut through one column of scores, as an estimator so that it can be validated."""

    criterion: str = "expected"

    def _fit(self, rows: Rows[Array], seed: int) -> None:
        curve = roc_curve(rows.positive, rows.X[:, 0], rows.weight)
        best = first_minimum(self.span_.losses(curve.misses, curve.alarms, self.criterion))
        self.threshold_ = float(curve.cuts[best])

    def _margin(self, X: Matrix) -> Array:
        return X[:, 0] - self.threshold_


@with_shared_parameters
def evaluate_scores(
    y: Values,
    scores: Values,
    *,
    fn_cost: CostForm = 1.0,
    fp_cost: CostForm = 1.0,
    tp_cost: float = 0.0,
    tn_cost: float = 0.0,
    criterion: str = "expected",
    prevalence: float | None = None,
    pos_label: Label | None = None,
    sample_weight: Values | None = None,
    groups: Values | None = None,
    time: Values | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> ScoreEvaluation:
    """Choose a threshold for another model's scores, as ``costspan scores`` does.

    Parameters
    ----------
    scores : array-like of shape (n_rows,)
        Larger means more likely ``pos_label``.
    $shared_parameters

    Returns
    -------
    profile : CostProfile
        On all rows. Flag those whose score is at least its ``threshold``.
    estimate : Estimate or None
        The cost when the threshold is chosen on other rows. None if too few can be held out.

    Examples
    --------
    >>> profile, estimate = evaluate_scores([0] * 10 + [1] * 10, range(20), fn_cost=(5, 15))
    >>> profile.threshold, estimate.scheme
    (10.0, '5-fold cross-validation')
    """
    rows = labelled_rows(scores, y, pos_label, sample_weight, groups, time)
    values = check_scores(scores, len(rows))
    if values.ndim != 1:
        raise InputError(f"scores has shape {values.shape}. Give one score per row, as a 1d array.")
    span = CostSpan(fn_cost, fp_cost, tp_cost, tn_cost)
    profile = cost_profile(
        y,
        scores=values,
        **span._arguments,
        criterion=criterion,
        pos_label=rows.pos_label,
        sample_weight=rows.weight,
        prevalence=prevalence,
    )
    if roc_curve(rows.positive, values, rows.weight).auc < 0.5:
        notify(
            f"Higher scores go with {other_class(rows.classes, rows.pos_label)!r}. Check "
            f"{by_interface(python='pos_label=', command_line='--positive')}, or negate the scores."
        )
    try:
        estimate = estimate_on(
            rows.with_features(values[:, None]),
            _BestCut(**span._arguments, criterion=criterion, pos_label=rows.pos_label),
            span,
            prevalence,
            Origin.of(rows),
            n_jobs=n_jobs,
            random_state=random_state,
        )
    except TooFewRows as error:
        notify(str(error))
        return ScoreEvaluation(profile, None)
    return ScoreEvaluation(profile, estimate)
