"""Fit and calibrate a classifier of the user's, and read its scores."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logit
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from costspan.arrays import Array, Features, log_proba_of
from costspan.exceptions import InputError, listing, notify, without_notices
from costspan.model_selection import fitting
from costspan.model_selection.held_out import HeldOut, mean_by_row
from costspan.model_selection.meta_estimators import fitted_steps, parameters_inside
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Folds, Split, tested_rows
from costspan.probability.calibration import Sigmoid, Softmax, calibration_splits, held_out_proba
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress

_ROUNDING = 1e-6  # A probability in single precision may lie so far outside its range.


@dataclass(frozen=True)
class ScoreFunction:
    """The uncalibrated scores of a fitted classifier, on the scale of log odds.

    They have shape (n_rows,) for two classes, and otherwise (n_rows, n_classes) in sorted order.
    """

    estimator: BaseEstimator
    column: int | None
    """The index of ``pos_label`` among the estimator's two classes. None for several classes."""
    n_rows: int
    """The number of training rows. No such sample supports a probability of exactly 0 or 1."""

    def __call__(self, X: Features, numbers: Array | None = None) -> Array:
        """Score the rows. ``numbers`` are their positions in the user's data, for messages."""
        estimator, column, count = self.estimator, self.column, self.n_rows
        has_margin = hasattr(estimator, "decision_function")
        uses_proba = hasattr(estimator, "predict_proba") if column is None else not has_margin
        with fitting.reraise_as_input_error(estimator):
            method = estimator.predict_proba if uses_proba else estimator.decision_function
            scores = np.asarray(method(X), float)
            self._check(scores.reshape(len(scores), -1), uses_proba, numbers)
            if column is None:
                scores = scores[:, np.argsort(estimator.classes_)]
            else:
                scores = scores[:, column] if uses_proba else np.ravel(scores)
        if column is None:
            return np.log(scores.clip(0) + 0.5 / count) if uses_proba else scores
        if uses_proba:
            return logit((scores.clip(0, 1) * count + 0.5) / (count + 1))
        return scores if column else -scores

    def _check(self, scores: Array, are_proba: bool, numbers: Array | None) -> None:
        is_valid = abs(scores - 0.5) <= 0.5 + _ROUNDING if are_proba else ~np.isnan(scores)
        if not is_valid.all():
            row, column = np.argwhere(~is_valid)[0]
            inner = fitted_steps(self.estimator)[-1]
            kind = "a probability, which must lie between 0 and 1" if are_proba else "a score"
            raise InputError(
                f"For row {row if numbers is None else numbers[row]}, {type(inner).__name__} gave "
                f"{scores[row, column]:g} as {kind}. No action can follow from that. Check the "
                "row's features, and the model."
            )


def fit_wrapped(
    estimator: BaseEstimator, rows: Rows, cv: Folds, seed: int, n_jobs: int | None, verbose: int
) -> tuple[ScoreFunction, Sigmoid | Softmax, HeldOut]:
    """Fit a classifier and its calibration, and return both with the held-out probabilities."""
    if not hasattr(estimator, "predict_proba"):
        _check_decision_function(estimator, rows)
    if isinstance(estimator, FrozenEstimator):
        function = _score_function(estimator, _frozen_column(estimator, rows), rows)
        splits = [Split(np.empty(0, int), rows.weighted)]
        scores = function(rows.take(rows.weighted).X, rows.numbers[rows.weighted])
    else:
        splits = calibration_splits(rows, cv, seed)
        function, scores = _cross_fit(estimator, rows, splits, seed, n_jobs, verbose)
    tested = np.unique(tested_rows(splits))
    if not rows.is_binary:
        softmax = Softmax.fit(scores, rows.indicators[tested], rows.weight[tested])
        return function, softmax, held_out_proba(rows, splits, softmax(scores))
    sigmoid, _ = Sigmoid.fit(scores, rows.positive[tested], rows.weight[tested])
    log_proba = log_proba_of(sigmoid(scores), rows.pos_column)
    return function, sigmoid, held_out_proba(rows, splits, log_proba)


def _score_function(fitted: BaseEstimator, column: int, rows: Rows) -> ScoreFunction:
    return ScoreFunction(fitted, column if rows.is_binary else None, len(rows.weighted))


def _check_decision_function(estimator: BaseEstimator, rows: Rows) -> None:
    if not hasattr(estimator, "decision_function"):
        raise InputError(
            f"estimator={estimator!r} gives no scores. Pass a classifier with "
            "decision_function or predict_proba."
        )
    inside = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    shapes = [v for name, v in parameters_inside(inside) if name == "decision_function_shape"]
    if "ovo" in shapes and not rows.is_binary:
        raise InputError(
            f"estimator={estimator!r} scores pairs of classes, and not each class. "
            "Set decision_function_shape='ovr'."
        )


def _cross_fit(
    estimator: BaseEstimator,
    rows: Rows,
    splits: list[Split],
    seed: int,
    n_jobs: int | None,
    verbose: int,
) -> tuple[ScoreFunction, Array]:
    """Return the classifier of all rows, and each tested row's out-of-fold score."""
    if np.ptp(rows.weight[rows.weighted]) and (reason := fitting.why_weights_are_lost(estimator)):
        notify(f"{reason}, so the weights reach only the calibration.")
    # Later rows will come with a kernel column for every row here, also for the weightless ones.
    everything = np.arange(len(rows)) if fitting.is_pairwise(estimator) else rows.weighted
    fit = partial(_fit_and_score, estimator, fitting.encode_labels_for(estimator, rows), seed)
    with progress("Cross-fitting", len(splits) + 1, verbose) as advance:
        trainings = [*splits, Split(everything, everything[:0])]
        *folds, (function, _) = on_workers(fit, trainings, n_jobs, advance)
    return function, mean_by_row([split.test for split in splits], [scores for _, scores in folds])


def _fit_and_score(
    estimator: BaseEstimator, rows: Rows, seed: int, split: Split
) -> tuple[ScoreFunction, Array]:
    train, test = fitting.split_rows(estimator, rows, split)
    weight = train.weight
    train = train.with_weight(weight / weight.mean()) if np.ptp(weight) else train.unweighted()
    with without_notices() if len(test) else nullcontext():
        model = fitting.fit_estimator(fitting.seeded_clone(estimator, seed), train)
        function = _score_function(model, rows.pos_column, rows)
        return function, function(test.X, test.numbers) if len(test) else np.empty(0)


def _frozen_column(estimator: FrozenEstimator, rows: Rows) -> int:
    """Return the index of ``pos_label`` among a frozen model's classes, which may be numbers."""
    known, labels = estimator.classes_.tolist(), rows.classes.tolist()
    if sorted(known) == labels:
        return known.index(rows.pos_label)
    if known != list(range(len(labels))):
        raise InputError(
            f"The frozen model was fitted on {listing(known)}, but y holds {listing(labels)}. "
            "Use the same labels for both."
        )
    return 1
