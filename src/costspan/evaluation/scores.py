"""A threshold for the scores of someone else's model, and what it will cost."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin

from costspan.arrays import Array, Features, Label, Matrix, Values, other_class
from costspan.costs import Cell, StatedCosts, TableForm, Unknowns
from costspan.costs.arguments import given_costs, without_defaults
from costspan.costs.columns import priced
from costspan.decision.rule import by_score
from costspan.docstrings import with_shared_parameters
from costspan.estimators.base import CostClassifier
from costspan.estimators.inputs import labelled_rows
from costspan.estimators.threshold import CostThresholdClassifier
from costspan.evaluation.estimate import TooFewRows, estimate_on
from costspan.evaluation.evaluate import evaluate
from costspan.evaluation.result import Estimate, Origin
from costspan.exceptions import InputError, by_interface, listing, notify
from costspan.metrics.envelope import check_scores, roc_curve
from costspan.metrics.ledger import best_threshold
from costspan.metrics.profile import CostProfile, cost_profile
from costspan.rows import Rows
from costspan.rows.held_out import Columns
from costspan.rows.prevalence import fit_clone
from costspan.rows.shares import Prevalence


class ScoreEvaluation(NamedTuple):
    """The result of :func:`evaluate_scores`."""

    profile: CostProfile
    """On all rows. Flag those whose score is at least its ``threshold``, if it has one."""
    estimate: Estimate | None
    """With the rule made on other rows. None if too few can be held out."""


@dataclass(kw_only=True, repr=False, eq=False)
class _BestCut(CostClassifier):
    """The best cut through one column of scores, as an estimator so that it can be validated."""

    criterion: str = "expected"

    def _fit(self, rows: Rows[Array], seed: int) -> None:
        scores = rows.X[:, 0]
        best = best_threshold(self._table_, rows, scores, self.criterion)
        self.threshold_ = float(roc_curve(rows.positive, scores, rows.weight).cuts[best])

    def _choose(self, X: Matrix, columns: Columns, in_detail: bool) -> dict[str, Array]:
        return by_score(self._table_, X[:, 0] - self.threshold_)


class _FirstColumns(ClassifierMixin, BaseEstimator):
    """The scores as a classifier, so that they can be calibrated. It learns nothing."""

    def fit(self, X: pl.DataFrame, y: Array, sample_weight: Array | None = None) -> Self:
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X: pl.DataFrame) -> Array:
        return X[:, : 1 if len(self.classes_) == 2 else len(self.classes_)].to_numpy()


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
    rows, table = priced(rows, costs, X)
    values, origin = _checked(scores, rows), Origin.of(rows)
    terms: dict[str, Any] = {**costs.arguments, "criterion": criterion, "pos_label": rows.pos_label}
    model: CostClassifier
    if table.has_flag and not table.varies_by_row:
        model, rows = _BestCut(**terms), rows.with_features(values[:, None])
        profile = cost_profile(
            y, scores=values, **terms, sample_weight=rows.weight, prevalence=prevalence
        )
    else:
        model = CostThresholdClassifier(_FirstColumns(), **terms, random_state=random_state)
        rows = rows.with_features(_beside_costs(values, rows.cost_columns))
        fitted = fit_clone(model, rows, prevalence)
        profile = evaluate(fitted, rows.X, rows.y, sample_weight=rows.weight).profile
    try:
        estimate = estimate_on(
            rows, model, table, prevalence, origin, n_jobs=n_jobs, random_state=random_state
        )
    except TooFewRows as error:
        notify(str(error))
        return ScoreEvaluation(profile, None)
    return ScoreEvaluation(profile, estimate)


def _checked(scores: Values, rows: Rows) -> Array:
    values = check_scores(scores, len(rows))
    if not rows.is_binary:
        if values.shape[1:] != rows.classes.shape:
            raise InputError(
                f"scores has shape {values.shape}. Give a column for each of the classes "
                f"{listing(rows.classes.tolist())}, in that order."
            )
    elif values.ndim != 1:
        raise InputError(f"scores has shape {values.shape}. Give one score per row, as a 1d array.")
    elif roc_curve(rows.positive, values, rows.weight).auc < 0.5:
        notify(
            f"Higher scores go with {other_class(rows.classes, rows.pos_label)!r}. Check "
            f"{by_interface(python='pos_label=', command_line='--positive')}, or negate the scores."
        )
    return values


def _beside_costs(scores: Array, cost_columns: Columns) -> pl.DataFrame:
    """Scores that look like probabilities are put on the scale on which calibration is linear."""
    if scores.min() >= 0 and scores.max() <= 1:
        inside = (scores * len(scores) + 0.5) / (len(scores) + 1)
        scores = logit(inside) if scores.ndim == 1 else np.log(inside)
    columns = scores.reshape(len(scores), -1).T
    # No formula can name a column that has a backtick in its name.
    return pl.DataFrame(
        {f"`score {k}`": column for k, column in enumerate(columns)} | dict(cost_columns)
    )
