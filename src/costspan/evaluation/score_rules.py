"""Estimators that decide from another model's scores, so that their rule can be validated."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin

from costspan.arrays import Array, Matrix, Values
from costspan.costs import CostTable
from costspan.estimators.base import CostClassifier
from costspan.estimators.threshold import CostThresholdClassifier
from costspan.exceptions import InputError, listing
from costspan.metrics.realised_costs import best_threshold
from costspan.metrics.roc import check_scores, roc_curve
from costspan.model_selection.held_out import Columns
from costspan.model_selection.rows import Rows
from costspan.policy.rule import by_score


@dataclass(kw_only=True, repr=False, eq=False)
class BestCut(CostClassifier):
    """The best cut through one column of scores."""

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


def checked_scores(scores: Values, rows: Rows) -> Array:
    """One for each row or, with several classes, a column for each class."""
    values = check_scores(scores, len(rows))
    if not rows.is_binary and values.shape[1:] != rows.classes.shape:
        raise InputError(
            f"scores has shape {values.shape}. Give a column for each of the classes "
            f"{listing(rows.classes.tolist())}, in that order."
        )
    if rows.is_binary and values.ndim != 1:
        raise InputError(f"scores has shape {values.shape}. Give one score per row, as a 1d array.")
    return values


def run_backwards(scores: Array, rows: Rows) -> bool:
    """Whether higher scores go with the negative class."""
    return rows.is_binary and roc_curve(rows.positive, scores, rows.weight).auc < 0.5


def rule_for(
    scores: Array, rows: Rows, table: CostTable, calibrated: bool = False, **settings: Any
) -> tuple[CostClassifier, Rows]:
    """An unfitted estimator, and the rows as it takes them.

    It is a cut if one can suit the costs, unless the scores must be ``calibrated`` anyway.
    """
    settings |= {**table.stated.arguments, "pos_label": rows.pos_label}
    if table.has_flag and not table.varies_by_row and not calibrated:
        return BestCut(**settings), rows.with_features(scores[:, None])
    model = CostThresholdClassifier(_FirstColumns(), **settings)
    return model, rows.with_features(_beside_costs(scores, rows.cost_columns))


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
