"""Cost-aware decisions from someone else's classifier or scores."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.frozen import FrozenEstimator

from costspan.arrays import Array, Split
from costspan.estimators.base import CostClassifier, Training
from costspan.estimators.calibrated import CalibratedClassifier, calibration_splits
from costspan.estimators.calibration import Sigmoid, pooled
from costspan.estimators.wrapping import accepts, fit_with, seeded_clone, take
from costspan.evaluation.envelope import first_minimum, roc_curve
from costspan.exceptions import InputError, listing, notify
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress


@dataclass(repr=False, eq=False)
class CostThresholdClassifier(CalibratedClassifier):
    """Calibrates any classifier on held-out rows, and decides for a span of costs.

    Parameters
    ----------
    estimator : classifier or pipeline
        Needs ``decision_function`` or ``predict_proba``. It is cloned, and fitted on X as given
        and on 0/1 labels. For one that is already fitted, pass ``FrozenEstimator(model)`` and
        fit on rows that it has not seen.

    The other parameters, and the attributes, are those of
    :class:`~costspan.estimators.calibrated.CalibratedClassifier`; ``estimator_`` is the
    classifier fitted on all rows.
    """

    estimator: Any

    def _fit_odds(self, data: Training) -> tuple[Array, Array]:
        if not any(
            hasattr(self.estimator, name) for name in ("decision_function", "predict_proba")
        ):
            raise InputError(
                f"estimator={self.estimator!r} gives no scores. Pass a classifier with "
                "decision_function or predict_proba."
            )
        rows = np.flatnonzero(data.target.weight)
        self.n_rows_ = len(rows)
        if isinstance(self.estimator, FrozenEstimator):
            self.estimator_, self.column_ = self.estimator, self._frozen_column()
            scores = self._scores(self.estimator_, take(data.X, rows))
        else:
            rows, scores = self._cross_fit(data, rows)
        self.sigmoid_, _ = Sigmoid.fit(scores, data.target.positive[rows], data.target.weight[rows])
        return rows, self.sigmoid_(scores)

    def _cross_fit(self, data: Training, rows: Array) -> tuple[Array, Array]:
        if np.ptp(data.target.weight[rows]) and not accepts(self.estimator, "sample_weight"):
            notify(
                "The estimator takes no sample_weight, so the weights reach only the calibration."
            )
        splits = calibration_splits(data)
        with progress("Cross-fitting", len(splits) + 1, self.verbose) as advance:
            fit = partial(_fit_on, self.estimator, data)
            *models, self.estimator_ = on_workers(
                fit, [*splits, (rows, rows)], self.n_jobs, advance
            )
        self.column_, tests = 1, [test for _, test in splits]
        pairs = zip(models, tests, strict=True)
        return pooled(tests, [self._scores(model, take(data.X, test)) for model, test in pairs])

    def _frozen_column(self) -> int:
        known, ours = self.estimator.classes_.tolist(), self.classes_.tolist()
        if sorted(known) == ours:
            return known.index(self.pos_label_)
        if known != [0, 1]:
            raise InputError(
                f"The frozen model was fitted on {listing(known)}, but y holds {listing(ours)}. "
                "Use the same labels for both."
            )
        return 1

    def _scores(self, model: Any, X: Any) -> Array:
        if hasattr(model, "decision_function"):
            return (2 * self.column_ - 1) * np.ravel(model.decision_function(X)).astype(float)
        # No sample of this size supports a probability of exactly 0 or 1.
        probability = model.predict_proba(X)[:, self.column_].astype(float)
        return logit((probability * self.n_rows_ + 0.5) / (self.n_rows_ + 1))

    def _odds(self, X: Any) -> Array:
        return self.sigmoid_(self._scores(self.estimator_, X))


def _fit_on(estimator: Any, data: Training, split: Split) -> Any:
    rows, model = split[0], seeded_clone(estimator, data.seed)
    weight = data.target.weight[rows]
    weighted = np.ptp(weight) and accepts(model, "sample_weight")
    labels, weight = data.target.positive[rows].astype(int), weight / weight.mean()
    return fit_with(model, take(data.X, rows), labels, sample_weight=weight if weighted else None)


@dataclass(kw_only=True, repr=False, eq=False)
class ScoreThreshold(CostClassifier):
    """The best cut through one column of scores, as an estimator so that it can be validated."""

    criterion: str = "expected"

    def _fit(self, data: Training) -> None:
        curve = roc_curve(data.target.positive, data.X[:, 0], data.target.weight)
        best = first_minimum(self.span_.losses(curve.misses, curve.alarms, self.criterion))
        self.threshold_ = float(curve.cuts[best])

    def _margin(self, X: Any) -> Array:
        return X[:, 0] - self.threshold_
