"""The default's exact SVMs, which follow finer detail than a low-rank kernel can.

Most tables have no such detail. So a pilot on part of the folds comes first, and the SVM is trained
in full only if the pilot improves on the blend of the other members. It is kept only if all the
folds then show a clear gain, since it is the slowest member to predict with.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from costspan.arrays import Array, is_sparse
from costspan.model_selection.held_out import mean_by_row
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Split
from costspan.probability.calibration import Sigmoid
from costspan.probability.kernel_expansion import Expansion
from costspan.probability.task import Learner, Task, TrainedMember
from costspan.runtime.parallel import on_threads
from costspan.solver.dual import Dual
from costspan.solver.kernels import Kernel, mean_squared_distance
from costspan.solver.matrices import KernelMatrix, kernel_matrices

_WIDTHS = (4.0, 1.0, 0.25, 0.0625)  # In mean squared distances between rows.
_CS = (2.0, 16.0, 128.0)
_AVERAGED = 2  # So many of the best trials are averaged, which is steadier than taking one.
_TOLERANCE, _STEPS_PER_ROW = 0.2, 20  # A closer solution would hardly change a probability.

_PILOT_ROWS, _TRAINING_ROWS = 4000, 8000
_MEGABYTES = 256  # Room for the whole kernel matrix of so many rows.
_MOST_ROWS = 30_000  # By then, an SVM on a sample has long fallen behind the other members.
_PILOT_POSITIVES = 250  # The pilot takes folds until it has tested so many rows of the rarer class.
_CLEAR_GAIN = 2.0  # In log likelihood. A smaller gain may well be chance.
_LARGE_GAIN = 0.02  # As a share of the log loss, for classes that are nearly apart already.
_PROMISING = 0.5  # The pilot has fewer rows, so this part of such a gain will do there.
_SHARES = np.linspace(0, 1, 11)


class _Trial(NamedTuple):
    """How one width and one C did in the pilot."""

    gain: float
    """What it adds to the other members' blend, as a multiple of the least that is worth having."""
    slope: float
    """The slope of its calibration."""
    width: float
    C: float


class _Sample:
    """The rows that SVMs are trained on. All the folds share their kernel matrix."""

    def __init__(self, task: Task, X: Array, most: int) -> None:
        self.task, self.indices = task, task.sample(most)
        self.X, self.rows = X[self.indices], task.rows.take(self.indices)
        self.distance = mean_squared_distance(self.X.astype(float), np.ones(len(self.X)))

    def kernel(self, width: float) -> Kernel:
        return Kernel("rbf", 1 / (width * self.distance))

    def matrix(self, width: float) -> KernelMatrix:
        kernels, n_jobs = [self.kernel(width)], self.task.n_jobs
        [[matrix]] = kernel_matrices(self.X, kernels, np.float32, _MEGABYTES, n_jobs)
        return matrix

    def solve(
        self, matrix: KernelMatrix, train: Array, C: float, start: Dual | None = None
    ) -> Dual:
        """Train on the sampled rows among the task's rows ``train``, going on from ``start``."""
        dual = start or Dual(matrix, np.where(self.rows.positive, 1.0, -1.0))
        uses = np.bincount(train, minlength=len(self.task.rows))[self.indices]
        dual.set_bounds(C * uses * self.rows.weight)
        dual.solve(_TOLERANCE, _STEPS_PER_ROW * len(uses))
        return dual


@dataclass(frozen=True, kw_only=True)
class ExactSVM(Learner):
    """An RBF SVM on ranks. It reads no monotone feature, so it cannot break their directions."""

    model_type = Expansion
    follows_others = True

    def suits(self, task: Task) -> bool:
        is_dense = not is_sparse(task.features.standard)
        return is_dense and len(task.rows) <= _MOST_ROWS and len(_columns(task)) > 0

    def train(self, task: Task) -> TrainedMember | None:
        columns = _columns(task)
        X = task.features.ranked[:, columns]
        pilot = partial(_try_each_C, _Sample(task, X, _PILOT_ROWS))
        paths = on_threads(pilot, _WIDTHS, task.n_jobs)
        worthwhile = [trial for path in paths for trial in path if trial.gain >= _PROMISING]
        if not worthwhile:
            return None
        # Rounding keeps a change of unit from reordering equal gains.
        best = sorted(worthwhile, key=lambda trial: -round(trial.gain, 6))[:_AVERAGED]
        *folds, whole = _train_in_full(_Sample(task, X, _TRAINING_ROWS), best)

        def score(fold: int) -> Array:
            held_out = X[task.splits[fold].test]
            return folds[fold].scores(held_out, held_out)

        scores = task.pool(on_threads(score, range(len(folds)), task.n_jobs))
        own, others = (task.calibrate(odds)[0](odds) for odds in (scores, task.others_odds))
        if _gain(own, others, task.rows.take(task.tested)) < 1:
            return None
        if len(columns) < len(task.directions):
            whole = replace(whole, linear=np.zeros(len(task.directions)), curved=columns)
        return TrainedMember(whole, scores)


def _train_in_full(sample: _Sample, trials: list[_Trial]) -> list[Expansion]:
    """Return a model for each split, and then one on all rows. Each adds up the trials' SVMs."""
    task, widths = sample.task, sorted({trial.width for trial in trials})
    trainings = [*(split.train for split in task.splits), np.arange(len(task.rows))]
    coef = np.zeros((len(trainings), len(widths), len(sample.X)))
    intercepts = np.zeros(len(trainings))
    for k, width in enumerate(widths):
        matrix = sample.matrix(width)
        for trial in (trial for trial in trials if trial.width == width):
            fit = partial(sample.solve, matrix, C=trial.C)
            duals = on_threads(fit, trainings, task.n_jobs)
            coef[:, k] += [trial.slope * dual.coef for dual in duals]
            intercepts += [trial.slope * dual.intercept() for dual in duals]
    gammas = np.array([sample.kernel(width).gamma for width in widths])
    linear = np.zeros(sample.X.shape[1])
    return [
        Expansion(
            True, sample.X[own.any(axis=0)], gammas, own[:, own.any(axis=0)], linear, intercept
        )
        for own, intercept in zip(coef, intercepts.tolist(), strict=True)
    ]


def _columns(task: Task) -> Array:
    """List the features to read. In target encodings, an SVM could find held-out labels."""
    encoded = task.features.target_encoded[0].shape[1] if task.features.target_encoded else 0
    return np.flatnonzero(task.directions[: len(task.directions) - encoded] == 0)


def _try_each_C(sample: _Sample, width: float) -> list[_Trial]:
    """Train the pilot's folds at each C in turn, until the held-out loss stops falling."""
    task, splits = sample.task, _pilot_splits(sample)
    tests = [split.test for split in splits]
    tested = np.unique(np.concatenate(tests))
    rows = sample.rows.take(tested)
    others = task.others_odds[task.tested.searchsorted(sample.indices[tested])]
    others = Sigmoid.fit(others, rows.positive, rows.weight)[0](others)

    matrix, trials, least = sample.matrix(width), [], np.inf
    duals: Sequence[Dual | None] = [None] * len(splits)
    for C in _CS:
        pairs = zip(splits, duals, strict=True)
        duals = solved = [sample.solve(matrix, train, C, start) for (train, _), start in pairs]
        by_fold = [d.scores(test, d.intercept()) for d, test in zip(solved, tests, strict=True)]
        scores = mean_by_row(tests, by_fold)
        sigmoid, loss = Sigmoid.fit(scores, rows.positive, rows.weight)
        if loss >= least:
            break
        least = loss
        trials.append(_Trial(_gain(sigmoid(scores), others, rows), sigmoid.slope, width, C))
    return trials


def _pilot_splits(sample: _Sample) -> list[Split]:
    """Return the last few splits, with their test rows as positions in the sample."""
    splits = [sample.task.splits[k] for k in sample.task.pilot_folds(_PILOT_POSITIVES)]
    return [Split(train, np.flatnonzero(np.isin(sample.indices, test))) for train, test in splits]


def _gain(own: Array, others: Array, rows: Rows) -> float:
    """Measure, as ``_Trial.gain``, what the best share of ``own`` adds. Both are log odds."""
    own, others = (expit(np.where(rows.positive, odds, -odds)) + 1e-12 for odds in (own, others))
    likelihoods = np.log(others + np.outer(_SHARES, own - others)) @ rows.weight
    worth_having = min(_CLEAR_GAIN, -_LARGE_GAIN * likelihoods[0])
    return float((likelihoods.max() - likelihoods[0]) / worth_having)


LEARNERS = (ExactSVM(name="SVM on ranks"),)
