"""Cost-aware decisions from someone else's classifier."""

from dataclasses import dataclass

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from costspan.arrays import Array, Features, log_proba_of
from costspan.docstrings import with_shared_parameters
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.exceptions import InputError
from costspan.model_selection.fitting import is_pairwise, why_weights_are_lost
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.meta_estimators import check_frozen
from costspan.model_selection.rows import Rows
from costspan.policy.proof import Proof, check_enough
from costspan.probability.calibration import Sigmoid
from costspan.probability.wrapping import ScoreFunction, fit_wrapped


@with_shared_parameters
@dataclass(repr=False, eq=False)
class CostThresholdClassifier(CalibratedClassifier):
    """Calibrates any classifier on held-out rows, and decides for uncertain costs.

    Parameters
    ----------
    estimator : classifier, pipeline or search
        Needs ``decision_function`` or ``predict_proba``. It is cloned, and fitted on your labels
        if one of its parameters refers to them, as ``class_weight`` can, and otherwise on 1 for
        ``pos_label`` and 0 for the other, or on the indices of several classes. For one that is
        already fitted, pass ``FrozenEstimator(model)`` and fit on rows that it has not seen.
    encoder : TableEncoder or None
        Turns X into numbers. With None, the estimator gets X untouched.
    $shared_parameters

    Attributes
    ----------
    $fitted_attributes
    threshold_ : float or None
        Rows whose probability of ``pos_label`` is above it are flagged. None if no one threshold
        holds for all rows.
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

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_frozen(self.estimator)

    def _fit_probabilities(self, rows: Rows, seed: int) -> HeldOut:
        function, calibration, held_out = fit_wrapped(
            self.estimator, rows, self.cv, seed, self.n_jobs, self.verbose
        )
        self.estimator_, self.n_rows_ = function.estimator, function.n_rows
        if isinstance(calibration, Sigmoid):
            self.sigmoid_, self.column_ = calibration, function.column
        else:
            self._softmax_ = calibration
        return held_out

    def _set_aside(self, rows: Rows, proofs: list[Proof], seed: int) -> tuple[Rows, Rows]:
        if isinstance(self.estimator, FrozenEstimator):
            check_enough(proofs, rows)
            return rows, rows.take(rows.weighted)  # Calibration does not change their order.
        if is_pairwise(self.estimator) and (obstacle := why_weights_are_lost(self.estimator)):
            raise InputError(
                f"{obstacle}, so rows of a precomputed X cannot be kept out of its training to "
                "prove a promise. Give it the features instead."
            )
        return super()._set_aside(rows, proofs, seed)

    def _training_log_proba(self, features: Features) -> Array:
        if len(self.classes_) > 2:
            return self._softmax_(ScoreFunction(self.estimator_, None, self.n_rows_)(features))
        scores = ScoreFunction(self.estimator_, self.column_, self.n_rows_)(features)
        return log_proba_of(self.sigmoid_(scores), self._pos_column)
