"""The members that use an RBF kernel: exact for few rows, low-rank for many."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from costspan.arrays import Array, blocks, dense
from costspan.estimators.blend.model import Expansion
from costspan.estimators.blend.study import Study
from costspan.estimators.calibration import Sigmoid
from costspan.estimators.svm import C_GRID
from costspan.runtime.parallel import checkpoint, on_threads
from costspan.solver.kernels import WIDTHS, Kernel, Products, mean_squared_distance
from costspan.solver.search import Job, Search


def svms(study: Study, ranked: bool, best: int = 5) -> tuple[Expansion, Array]:
    """The mean of the best calibrated SVMs, from a plain grid and one that favours the rare class."""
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


def low_rank(study: Study, rank: int = 300, most_rows: int = 50_000) -> tuple[Expansion, Array]:
    """Logistic regression on Nyström features, with width and penalty tuned on a subsample."""
    X, rng = study.ranked, np.random.default_rng(study.seed)
    landmarks = X[np.sort(rng.choice(len(study.y), min(rank, len(study.y)), replace=False))]
    products = Products(landmarks.astype(np.float64), "rbf")
    distance = mean_squared_distance(landmarks.astype(np.float64), np.ones(landmarks.shape[0]))
    n_linear = X.shape[1] if X.shape[1] <= rank else 0

    def basis(width: float) -> Array:
        values, vectors = np.linalg.eigh(np.exp(products.of(landmarks) / (width * distance)))
        return vectors[:, values > 1e-6] / np.sqrt(values[values > 1e-6])

    def features(rows: Array, width: float, whitening: Array) -> Array:
        parts = []
        for block in blocks(len(rows), 4096):
            chosen = X[rows[block]].astype(np.float64)
            curved = np.exp(products.of(chosen) / (width * distance)) @ whitening
            parts.append(np.hstack([curved, dense(chosen[:, :n_linear]) / np.sqrt(distance)]))
        return np.vstack(parts)

    def sample(rows: Array, most: int) -> Array:
        """At most about ``most`` rows, and never without one of each class."""
        firsts = rows[np.unique(study.y[rows], return_index=True)[1]]
        return np.union1d(np.random.default_rng(study.seed).permutation(rows)[:most], firsts)

    def learner() -> Any:
        return LogisticRegression(solver="newton-cholesky", tol=1e-3, warm_start=True)

    def tune(width: float) -> tuple[float, float, float]:
        train, test = sample(study.splits[-1][0], 6000), sample(study.tested, 12_000)
        test, whitening, model = np.setdiff1d(test, train), basis(width), learner()
        test = test if len(set(study.y[test])) == 2 else train
        known, unseen = features(train, width, whitening), features(test, width, whitening)
        trials = []
        for C in (0.1, 1.0, 10.0, 100.0):
            checkpoint()
            model.set_params(C=C).fit(known, study.y[train], study.weight[train])
            scores = model.decision_function(unseen)
            trials.append((Sigmoid.fit(scores, study.y[test], study.weight[test])[1], width, C))
        return min(trials)

    _, width, C = min(on_threads(tune, (4.0, 1.5, 0.5, 0.2), study.n_jobs))
    whitening = basis(width)

    def train(rows: Array) -> Array:
        checkpoint()
        rows = sample(rows, most_rows)
        model = (
            learner()
            .set_params(C=C)
            .fit(features(rows, width, whitening), study.y[rows], study.weight[rows])
        )
        return np.r_[model.coef_[0], model.intercept_]

    def expansion(fitted: Array) -> Expansion:
        curved, straight = np.split(fitted[:-1], [whitening.shape[1]])
        linear = np.pad(straight / np.sqrt(distance), (0, X.shape[1] - n_linear))
        gammas = np.array([1 / (width * distance)])
        return Expansion(
            True, landmarks, gammas, (whitening @ curved)[None], linear, float(fitted[-1])
        )

    folds = on_threads(train, [rows for rows, _ in study.splits], study.n_jobs)
    tests = [X[test] for _, test in study.splits]
    scores = [expansion(fold).scores(test, test) for fold, test in zip(folds, tests, strict=True)]
    return expansion(np.mean(study.final(folds, train), axis=0)), study.pool(scores)
