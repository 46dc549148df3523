"""Calibrated probabilities from someone else's classifier."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logit
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from costspan.arrays import Array, Features, log_proba_of
from costspan.exceptions import InputError, listing, notify, without_notices
from costspan.model_selection.fitting import (
    encode_labels_for,
    fit_estimator,
    is_pairwise,
    reraise_as_input_error,
    seeded_clone,
    split_rows,
    why_weights_are_lost,
)
from costspan.model_selection.held_out import HeldOut, mean_by_row
from costspan.model_selection.meta_estimators import parameters_inside
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Folds, Split, tested_rows
from costspan.probability.base import calibration_splits, held_out_proba
from costspan.probability.calibration import Sigmoid, Softmax
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress


@dataclass(frozen=True)
class Scorer:
    """A fitted classifier, read as a score for the class in ``column``."""

    estimator: BaseEstimator
    column: int
    n_rows: int

    def __call__(self, X: Features) -> Array:
        with reraise_as_input_error(self.estimator):
            if hasattr(self.estimator, "decision_function"):
                scores = np.ravel(self.estimator.decision_function(X)).astype(float)
                return scores if self.column else -scores
            probability = self.estimator.predict_proba(X)[:, self.column].astype(float)
        # No sample of this size supports a probability of exactly 0 or 1.
        return logit((probability * self.n_rows + 0.5) / (self.n_rows + 1))


@dataclass(frozen=True)
class Wrapped:
    scorer: Scorer
    sigmoid: Sigmoid

    def log_odds(self, X: Features, n_jobs: int | None) -> Array:
        return self.sigmoid(self.scorer(X))


@dataclass(frozen=True)
class ClassScorer:
    """A fitted classifier of several classes, read as a column of scores for each."""

    estimator: BaseEstimator
    n_rows: int

    def __call__(self, X: Features) -> Array:
        with reraise_as_input_error(self.estimator):
            if hasattr(self.estimator, "predict_proba"):
                scores = np.log(self.estimator.predict_proba(X).astype(float) + 0.5 / self.n_rows)
            else:
                scores = np.asarray(self.estimator.decision_function(X), float)
        return scores[:, np.argsort(self.estimator.classes_)]


@dataclass(frozen=True)
class WrappedClasses:
    scorer: ClassScorer
    softmax: Softmax

    def log_proba(self, X: Features, n_jobs: int | None) -> Array:
        return self.softmax(self.scorer(X))


def fit_wrapped(
    estimator: BaseEstimator, rows: Rows, cv: Folds, seed: int, n_jobs: int | None, verbose: int
) -> tuple[Wrapped | WrappedClasses, HeldOut]:
    """The model of ``pos_label`` or of several classes, and its probabilities on held-out rows."""
    if not hasattr(estimator, "predict_proba"):
        _check_decision_function(estimator, rows)
    if isinstance(estimator, FrozenEstimator):
        scorer = _scorer(estimator, _frozen_column(estimator, rows), rows)
        splits = [Split(np.empty(0, int), rows.weighted)]
        scores = scorer(rows.take(rows.weighted).X)
    else:
        splits = calibration_splits(rows, cv, seed)
        scorer, scores = _cross_fit(estimator, rows, splits, seed, n_jobs, verbose)
    tested = np.unique(tested_rows(splits))
    if isinstance(scorer, ClassScorer):
        softmax = Softmax.fit(scores, rows.indicators[tested], rows.weight[tested])
        return WrappedClasses(scorer, softmax), held_out_proba(rows, splits, softmax(scores))
    sigmoid, _ = Sigmoid.fit(scores, rows.positive[tested], rows.weight[tested])
    log_proba = log_proba_of(sigmoid(scores), rows.pos_column)
    return Wrapped(scorer, sigmoid), held_out_proba(rows, splits, log_proba)


def _check_decision_function(estimator: BaseEstimator, rows: Rows) -> None:
    if not hasattr(estimator, "decision_function"):
        raise InputError(
            f"estimator={estimator!r} gives no scores. Pass a classifier with "
            "decision_function or predict_proba."
        )
    inside = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    shapes = [
        value for name, value in parameters_inside(inside) if name == "decision_function_shape"
    ]
    if "ovo" in shapes and not rows.is_binary:
        raise InputError(
            f"estimator={estimator!r} scores pairs of classes, and not each class. "
            "Set decision_function_shape='ovr'."
        )


def _scorer(fitted: BaseEstimator, column: int, rows: Rows) -> Scorer | ClassScorer:
    count = len(rows.weighted)
    return Scorer(fitted, column, count) if rows.is_binary else ClassScorer(fitted, count)


def _cross_fit(
    estimator: BaseEstimator,
    rows: Rows,
    splits: list[Split],
    seed: int,
    n_jobs: int | None,
    verbose: int,
) -> tuple[Scorer | ClassScorer, Array]:
    """The classifier of all rows, and each tested row's score from those that did not see it."""
    if np.ptp(rows.weight[rows.weighted]) and (obstacle := why_weights_are_lost(estimator)):
        notify(f"{obstacle}, so the weights reach only the calibration.")
    # Later rows will come with a kernel column for every row here, also for the weightless ones.
    everything = np.arange(len(rows)) if is_pairwise(estimator) else rows.weighted
    fit = partial(_fit_and_score, estimator, encode_labels_for(estimator, rows), seed)
    with progress("Cross-fitting", len(splits) + 1, verbose) as advance:
        *folds, (scorer, _) = on_workers(
            fit, [*splits, Split(everything, everything[:0])], n_jobs, advance
        )
    return scorer, mean_by_row([split.test for split in splits], [scores for _, scores in folds])


def _fit_and_score(
    estimator: BaseEstimator, rows: Rows, seed: int, split: Split
) -> tuple[Scorer | ClassScorer, Array]:
    train, test = split_rows(estimator, rows, split)
    weight = train.weight
    train = train.with_weight(weight / weight.mean()) if np.ptp(weight) else train.unweighted()
    with without_notices() if len(test) else nullcontext():
        model = fit_estimator(seeded_clone(estimator, seed), train)
        scorer = _scorer(model, rows.pos_column, rows)
        return scorer, scorer(test.X) if len(test) else np.empty(0)


def _frozen_column(estimator: FrozenEstimator, rows: Rows) -> int:
    known, ours = estimator.classes_.tolist(), rows.classes.tolist()
    if sorted(known) == ours:
        return known.index(rows.pos_label)
    if known != list(range(len(ours))):
        raise InputError(
            f"The frozen model was fitted on {listing(known)}, but y holds {listing(ours)}. "
            "Use the same labels for both."
        )
    return 1
