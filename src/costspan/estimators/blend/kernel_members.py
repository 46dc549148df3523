"""The members that use an RBF kernel: exact for few rows, low-rank for many."""

import warnings
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from costspan.arrays import Array, blocks, dense
from costspan.estimators.blend.model import Expansion
from costspan.estimators.blend.study import Study
from costspan.estimators.calibration import Sigmoid
from costspan.estimators.svm import C_GRID
from costspan.runtime.parallel import checkpoint, on_threads
from costspan.solver.exponential import exponential
from costspan.solver.kernels import WIDTHS, Kernel, Products, mean_squared_distance
from costspan.solver.search import Job, Search

_RANK, _TUNING_ROWS, _POOL_ROWS = 300, 5000, 20_000


def svms(study: Study, ranked: bool, best: int = 5) -> tuple[Expansion, Array]:
    """The mean of the best calibrated SVMs, from a plain grid and one tilted to the rare class."""
    X = study.ranked if ranked else study.standard
    distance = mean_squared_distance(X.astype(np.float64), study.weight)
    kernels = [Kernel("rbf", 1 / (width * distance)) for width in WIDTHS]
    favour = max(3.0, study.weight[~study.y].sum() / study.weight[study.y].sum())
    tilts = [study.weight, study.weight * np.where(study.y, favour, 1.0) / max(favour / 10, 1)]
    splits = study.splits + study.repeats
    jobs = [Job.on(train, bounds, test) for bounds in tilts for train, test in splits]
    signs = np.where(study.y, 1.0, -1.0)
    search = Search(X.astype(np.float64), signs, n_jobs=study.n_jobs, keep_coef=True, quiet=True)
    fits = search.run(kernels, jobs, C_GRID)

    candidates = []
    for c, k, tilt in np.ndindex(len(C_GRID), len(kernels), len(tilts)):
        folds = [along[c] for along in fits[k][tilt * len(splits) : (tilt + 1) * len(splits)]]
        scores = study.pool([fit.scores for fit in folds])
        sigmoid, loss = study.calibrate(scores)
        candidates.append((round(loss, 9), c, k, tilt, sigmoid, scores, folds))
    coef, intercept, total = np.zeros((len(kernels), len(signs))), 0.0, np.zeros(len(study.tested))
    for _, c, k, tilt, sigmoid, scores, folds in sorted(candidates, key=lambda x: x[:4])[:best]:
        if study.refit:
            # The folds saw fewer rows, and so less total weight, than the refit will.
            seen = np.mean([len(train) for train, _ in splits]) / len(signs)
            [[folds]] = search.run([kernels[k]], [Job(tilts[tilt])], [C_GRID[c] * seen])
        coef[k] += sigmoid.slope * np.mean([fit.coef for fit in folds], axis=0) / best
        intercept += float(sigmoid(np.mean([fit.intercept for fit in folds]))) / best
        total += sigmoid(scores) / best
    widths, rows = coef.any(axis=1), coef.any(axis=0)
    gammas = np.array([kernel.gamma for kernel in kernels])[widths]
    model = Expansion(
        ranked, X[rows], gammas, coef[widths][:, rows], np.zeros(X.shape[1]), intercept
    )
    return model, total


def low_rank(study: Study) -> tuple[Expansion, Array]:
    """Logistic regression on Nyström features, with its settings tuned on a subsample."""
    train, test = max(study.splits, key=lambda split: len(set(study.y[split[1]])))
    train, test = _sample(study, train, _TUNING_ROWS), _sample(study, test, _TUNING_ROWS)

    def tune(setting: tuple[bool, float]) -> tuple[float, _Nystrom, Any]:
        basis = _Nystrom(study, *setting)
        known, unseen = basis.features(train), basis.features(test)
        model = LogisticRegression(solver="newton-cholesky", tol=1e-3, warm_start=True)
        best: tuple[float, _Nystrom, Any] = (np.inf, basis, model)
        for C in (0.3, 3.0, 30.0):
            checkpoint()
            model = deepcopy(model).set_params(C=C).fit(known, study.y[train], study.weight[train])
            scores = model.decision_function(unseen).astype(float)
            loss = Sigmoid.fit(scores, study.y[test], study.weight[test])[1]
            if loss >= best[0]:
                break
            best = loss, basis, model
        return best

    settings = [(ranked, width) for ranked in (True, False) for width in (2.0, 0.4)]
    with warnings.catch_warnings(action="ignore"):  # An inexact fit is judged like any other.
        _, basis, start = min(on_threads(tune, settings, study.n_jobs), key=lambda trial: trial[0])
        pool = _sample(study, np.arange(len(study.y)), _POOL_ROWS)
        pool = np.unique(
            np.concatenate([pool, *(_sample(study, rows, 0) for rows, _ in study.splits)])
        )
        features = basis.features(pool)

        def fit(rows: Array) -> Array:
            checkpoint()
            kept = np.isin(pool, rows)
            model = deepcopy(start).fit(
                features[kept], study.y[pool[kept]], study.weight[pool[kept]]
            )
            return np.r_[model.coef_[0], model.intercept_].astype(float)

        folds = on_threads(fit, [rows for rows, _ in study.splits], study.n_jobs)
        final = np.mean(study.final(folds, fit), axis=0)

    def score(fold: int) -> Array:
        rows = study.splits[fold][1]
        return basis.expansion(folds[fold]).scores(study.standard[rows], study.ranked[rows])

    return basis.expansion(final), study.pool(on_threads(score, range(len(folds)), study.n_jobs))


class _Nystrom:
    """Features whose inner products approximate an RBF kernel plus a linear one."""

    def __init__(self, study: Study, ranked: bool, width: float) -> None:
        self.ranked, self.X = ranked, study.ranked if ranked else study.standard
        self.landmarks = self.X[_sample(study, np.arange(len(study.y)), _RANK)]
        exact = self.landmarks.astype(np.float64)
        self.distance = mean_squared_distance(exact, np.ones(exact.shape[0]))
        self.gamma, self.products = 1 / (width * self.distance), Products(exact, "rbf")
        values, vectors = np.linalg.eigh(np.exp(self.gamma * self.products.of(exact)))
        self.whitening = vectors[:, values > 1e-4] / np.sqrt(values[values > 1e-4])
        self.n_linear = self.X.shape[1] if self.X.shape[1] <= _RANK else 0

    def features(self, rows: Array) -> Array:
        curved = self.whitening.shape[1]
        features = np.empty((len(rows), curved + self.n_linear), np.float32)
        for block in blocks(len(rows), 4096):
            chosen = self.X[rows[block]]
            kernel = self.products.of(chosen.astype(np.float64)).astype(np.float32)
            exponential(kernel, self.gamma, kernel)
            features[block, :curved] = kernel @ self.whitening.astype(np.float32)
            features[block, curved:] = dense(chosen[:, : self.n_linear]) / np.sqrt(self.distance)
        return features

    def expansion(self, fitted: Array) -> Expansion:
        """From the features' coefficients, followed by the intercept."""
        curved, straight = np.split(fitted[:-1], [self.whitening.shape[1]])
        linear = np.pad(straight / np.sqrt(self.distance), (0, self.X.shape[1] - self.n_linear))
        coef = (self.whitening @ curved)[None]
        return Expansion(
            self.ranked, self.landmarks, np.array([self.gamma]), coef, linear, float(fitted[-1])
        )


def _sample(study: Study, rows: Array, most: int) -> Array:
    """About ``most`` of the rows, with some of each class that they hold."""
    rows = np.random.default_rng(study.seed).permutation(rows)
    return np.unique(np.r_[rows[:most], rows[study.y[rows]][:20], rows[~study.y[rows]][:20]])
