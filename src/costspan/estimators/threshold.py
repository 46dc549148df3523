"""Cost-aware decisions from someone else's classifier."""

from dataclasses import dataclass

from sklearn.base import BaseEstimator

from costspan.arrays import Features
from costspan.docstrings import with_shared_parameters
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.probability.model import ProbabilityModel, TwoClasses
from costspan.probability.wrapped import Scorer, Wrapped, fit_wrapped
from costspan.rows import Rows
from costspan.rows.held_out import HeldOut


@with_shared_parameters
@dataclass(repr=False, eq=False)
class CostThresholdClassifier(CalibratedClassifier):
    """Calibrates any classifier on held-out rows, and decides for a span of costs.

    Parameters
    ----------
    estimator : classifier, pipeline or search
        Needs ``decision_function`` or ``predict_proba``. It is cloned, and fitted on your labels
        if one of its settings refers to them, as ``class_weight`` can, and otherwise on 1 for
        ``pos_label`` and 0 for the other. For one that is already fitted, pass
        ``FrozenEstimator(model)`` and fit on rows that it has not seen.
    encoder : TableEncoder or None
        Turns X into numbers. With None, the estimator gets X untouched.
    $shared_parameters

    Attributes
    ----------
    $fitted_attributes
    threshold_ : float
        Rows whose probability of ``pos_label`` is above it are flagged.
    estimator_ : classifier
        The estimator, fitted on all rows.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0], [1], [2], [3]] * 10, [0, 0, 1, 1] * 10
    >>> model = CostThresholdClassifier(LogisticRegression(), fn_cost=(5, 13)).fit(X, y)
    >>> model.threshold_, model.with_costs(fn_cost=3).threshold_
    (0.1, 0.25)
    """

    estimator: BaseEstimator

    def _fit_probabilities(self, rows: Rows, seed: int) -> HeldOut:
        model, held_out = fit_wrapped(
            self.estimator, rows, self.cv, seed, self.n_jobs, self.verbose
        )
        self.estimator_, self.sigmoid_ = model.scorer.estimator, model.sigmoid
        self.column_, self.n_rows_ = model.scorer.column, model.scorer.n_rows
        return held_out

    @property
    def _probability_model(self) -> ProbabilityModel[Features]:
        scorer = Scorer(self.estimator_, self.column_, self.n_rows_)
        return TwoClasses(Wrapped(scorer, self.sigmoid_), self._pos_column)
