"""An RBF kernel of low rank, for many rows."""

from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from costspan.arrays import Array, blocks, dense
from costspan.probability.expansion import Expansion
from costspan.probability.members.learner import Learner, Task, Trained
from costspan.probability.sigmoid import Sigmoid
from costspan.rows.splits import Split
from costspan.runtime.parallel import checkpoint, on_threads
from costspan.solver.exponential import exponential
from costspan.solver.kernels import Products, mean_squared_distance

_RANK = 300
_TUNING_ROWS = 5000
_TRAINING_ROWS = 20_000
_ROWS_OF_EACH_CLASS = 20  # Added to every sample, so that a very rare class is never absent.
_WIDTHS = (2.0, 0.4)  # In mean squared distances between rows.
_CS = (0.3, 3.0, 30.0)
_SMALLEST_EIGENVALUE = 1e-4  # Whitening a smaller one would only magnify single-precision noise.


class _Nystrom:
    """Features whose inner products approximate an RBF kernel plus a linear one."""

    def __init__(self, task: Task, ranked: bool, width: float) -> None:
        self.ranked, self.X = ranked, task.features(ranked)
        self.landmarks = self.X[_sample(task, np.arange(len(task.rows)), _RANK)]
        exact = self.landmarks.astype(np.float64)
        self.distance = mean_squared_distance(exact, np.ones(exact.shape[0]))
        self.gamma, self.products = 1 / (width * self.distance), Products(exact, "rbf")
        values, vectors = np.linalg.eigh(np.exp(self.gamma * self.products.of(exact)))
        kept = values > _SMALLEST_EIGENVALUE
        self.whitening = vectors[:, kept] / np.sqrt(values[kept])
        self.n_linear = self.X.shape[1] if self.X.shape[1] <= _RANK else 0

    def features(self, indices: Array) -> Array:
        curved = self.whitening.shape[1]
        features = np.empty((len(indices), curved + self.n_linear), np.float32)
        for block in blocks(len(indices), 4096):
            chosen = self.X[indices[block]]
            kernel = self.products.of(chosen.astype(np.float64)).astype(np.float32)
            exponential(kernel, self.gamma, kernel)
            features[block, :curved] = kernel @ self.whitening.astype(np.float32)
            features[block, curved:] = dense(chosen[:, : self.n_linear]) / np.sqrt(self.distance)
        return features

    def expansion(self, fitted: Array) -> Expansion:
        """From the features' coefficients, followed by the intercept."""
        curved, straight = np.split(fitted[:-1], [self.whitening.shape[1]])
        return Expansion(
            ranked=self.ranked,
            vectors=self.landmarks,
            gammas=np.array([self.gamma]),
            coef=(self.whitening @ curved)[None],
            linear=np.pad(straight / np.sqrt(self.distance), (0, self.X.shape[1] - self.n_linear)),
            intercept=float(fitted[-1]),
        )


class _Trial(NamedTuple):
    loss: float
    basis: _Nystrom
    model: LogisticRegression


@dataclass(frozen=True, kw_only=True)
class LowRank(Learner):
    """Logistic regression on Nyström features, with its settings tuned on a subsample."""

    model_type = Expansion

    def train(self, task: Task) -> Trained:
        rows, everything = task.rows, np.arange(len(task.rows))
        _, basis, start = _tune(task)
        of_each_fold = (_sample(task, split.train, most=0) for split in task.splits)
        pool = np.unique(np.concatenate([_sample(task, everything, _TRAINING_ROWS), *of_each_fold]))
        features = basis.features(pool)

        def fit(train: Array) -> Array:
            checkpoint()
            kept = np.isin(pool, train)
            used = pool[kept]
            model = deepcopy(start).fit(features[kept], rows.positive[used], rows.weight[used])
            return np.r_[model.coef_[0], model.intercept_].astype(float)

        def score(fold: int) -> Array:
            test = task.splits[fold].test
            return basis.expansion(folds[fold]).scores(rows.X[test], task.ranked[test])

        folds = on_threads(fit, [split.train for split in task.splits], task.n_jobs)
        final = fit(everything) if task.refit else np.mean(folds, axis=0)
        scores = on_threads(score, range(len(folds)), task.n_jobs)
        return Trained(basis.expansion(final), task.pool(scores))


def _tune(task: Task) -> _Trial:
    """The best view, width and C on one split, preferably one that tests both classes."""
    split = max(task.splits, key=lambda split: len(np.unique(task.rows.positive[split.test])))
    sample = Split(*(_sample(task, indices, _TUNING_ROWS) for indices in split))
    bases = [(ranked, width) for ranked in (True, False) for width in _WIDTHS]
    trials = on_threads(partial(_best_C, task, sample), bases, task.n_jobs)
    return min(trials, key=lambda trial: trial.loss)


def _best_C(task: Task, split: Split, ranked_and_width: tuple[bool, float]) -> _Trial:
    """Raise C, each fit starting from the last, until the held-out loss stops falling."""
    basis, (train, test) = _Nystrom(task, *ranked_and_width), split
    positive, weight = task.rows.positive, task.rows.weight
    known, unseen = basis.features(train), basis.features(test)
    best = _Trial(
        np.inf, basis, LogisticRegression(solver="newton-cholesky", tol=1e-3, warm_start=True)
    )
    for C in _CS:
        checkpoint()
        model = deepcopy(best.model).set_params(C=C).fit(known, positive[train], weight[train])
        scores = model.decision_function(unseen).astype(float)
        _, loss = Sigmoid.fit(scores, positive[test], weight[test])
        if loss >= best.loss:
            break
        best = _Trial(loss, basis, model)
    return best


def _sample(task: Task, indices: Array, most: int) -> Array:
    """About ``most`` of the rows, with some of each class that they hold."""
    shuffled = np.random.default_rng(task.seed).permutation(indices)
    positive = task.rows.positive[shuffled]
    of_each_class = (shuffled[mask][:_ROWS_OF_EACH_CLASS] for mask in (positive, ~positive))
    return np.unique(np.concatenate([shuffled[:most], *of_each_class]))


LEARNERS = (LowRank(name="low-rank kernel", strategies=("large", "huge")),)
