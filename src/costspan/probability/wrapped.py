"""Calibrated probabilities from someone else's classifier."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logit
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from costspan.arrays import Array, Features
from costspan.exceptions import InputError, listing, notify, without_notices
from costspan.probability.model import calibration_splits, held_out_odds
from costspan.probability.sigmoid import Sigmoid
from costspan.rows import Rows
from costspan.rows.fitting import fit_on, obstacle_to_weights
from costspan.rows.foreign import (
    cut_for,
    is_pairwise,
    labelled_for,
    naming_the_failed_step,
    seeded_clone,
)
from costspan.rows.held_out import HeldOut, mean_by_row
from costspan.rows.splits import Folds, Split, tested_rows
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress


@dataclass(frozen=True)
class Scorer:
    """A fitted classifier, read as a score for the class in ``column``."""

    estimator: BaseEstimator
    column: int
    n_rows: int

    def __call__(self, X: Features) -> Array:
        with naming_the_failed_step(self.estimator):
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


def fit_wrapped(
    estimator: BaseEstimator, rows: Rows, cv: Folds, seed: int, n_jobs: int | None, verbose: int
) -> tuple[Wrapped, HeldOut]:
    """The model of ``pos_label``, and its probabilities on held-out rows."""
    if not (hasattr(estimator, "decision_function") or hasattr(estimator, "predict_proba")):
        raise InputError(
            f"estimator={estimator!r} gives no scores. Pass a classifier with "
            "decision_function or predict_proba."
        )
    if isinstance(estimator, FrozenEstimator):
        scorer = Scorer(estimator, _frozen_column(estimator, rows), len(rows.weighted))
        splits = [Split(np.empty(0, int), rows.weighted)]
        scores = scorer(rows.take(rows.weighted).X)
    else:
        splits = calibration_splits(rows, cv, seed)
        scorer, scores = _cross_fit(estimator, rows, splits, seed, n_jobs, verbose)
    tested = np.unique(tested_rows(splits))
    sigmoid, _ = Sigmoid.fit(scores, rows.positive[tested], rows.weight[tested])
    return Wrapped(scorer, sigmoid), held_out_odds(rows, splits, sigmoid(scores))


def _cross_fit(
    estimator: BaseEstimator,
    rows: Rows,
    splits: list[Split],
    seed: int,
    n_jobs: int | None,
    verbose: int,
) -> tuple[Scorer, Array]:
    """The classifier of all rows, and each tested row's score from those that did not see it."""
    if np.ptp(rows.weight[rows.weighted]) and (obstacle := obstacle_to_weights(estimator)):
        notify(f"{obstacle}, so the weights reach only the calibration.")
    # Later rows will come with a kernel column for every row here, also for the weightless ones.
    everything = np.arange(len(rows)) if is_pairwise(estimator) else rows.weighted
    fit = partial(_fit_and_score, estimator, labelled_for(estimator, rows), seed)
    with progress("Cross-fitting", len(splits) + 1, verbose) as advance:
        *folds, (scorer, _) = on_workers(
            fit, [*splits, Split(everything, everything[:0])], n_jobs, advance
        )
    return scorer, mean_by_row([split.test for split in splits], [scores for _, scores in folds])


def _fit_and_score(
    estimator: BaseEstimator, rows: Rows, seed: int, split: Split
) -> tuple[Scorer, Array]:
    train, test = cut_for(estimator, rows, split)
    weight = train.weight
    train = train.with_weight(weight / weight.mean()) if np.ptp(weight) else train.unweighted()
    with without_notices() if len(test) else nullcontext():
        model = fit_on(seeded_clone(estimator, seed), train)
        scorer = Scorer(model, rows.pos_column, len(rows.weighted))
        return scorer, scorer(test.X) if len(test) else np.empty(0)


def _frozen_column(estimator: FrozenEstimator, rows: Rows) -> int:
    known, ours = estimator.classes_.tolist(), rows.classes.tolist()
    if sorted(known) == ours:
        return known.index(rows.pos_label)
    if known != [0, 1]:
        raise InputError(
            f"The frozen model was fitted on {listing(known)}, but y holds {listing(ours)}. "
            "Use the same labels for both."
        )
    return 1
