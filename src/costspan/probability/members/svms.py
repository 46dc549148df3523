"""Exact RBF SVMs, for few rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array
from costspan.probability.expansion import Expansion
from costspan.probability.members.learner import Learner, Task, Trained
from costspan.probability.sigmoid import Sigmoid
from costspan.solver.kernels import WIDTHS, Kernel, mean_squared_distance
from costspan.solver.search import C_GRID, Fit, Job, Search

_LEAST_TILT = 3.0  # So that the tilted grid differs from the plain one on balanced data too.
_MOST_GROWTH = 10  # Bounds grow by no more than this, since large ones are slow to solve.


class _Setting(NamedTuple):
    """Places in the grid. In this order the smoother setting sorts first, and so wins a tie."""

    c: int
    kernel: int
    tilt: int


class _Candidate(NamedTuple):
    setting: _Setting
    loss: float
    sigmoid: Sigmoid
    scores: Array
    fits: list[Fit]


@dataclass(frozen=True, kw_only=True)
class Svms(Learner):
    """The mean of the best calibrated SVMs, from a plain grid and one tilted to the rare class."""

    model_type = Expansion

    ranked: bool
    best: int = 5

    def train(self, task: Task) -> Trained:
        X, rows = task.features(self.ranked), task.rows
        exact = X.astype(np.float64)
        distance = mean_squared_distance(exact, rows.weight)
        kernels = [Kernel("rbf", 1 / (width * distance)) for width in WIDTHS]
        tilts = [rows.weight, _tilted_weight(task)]
        search = Search(exact, rows.signs, n_jobs=task.n_jobs, keep_coef=True, quiet=True)
        candidates = _cross_validate(task, search, kernels, tilts)
        # Rounding keeps a change of unit or of class order from reordering equal losses.
        candidates.sort(key=lambda candidate: (round(candidate.loss, 9), candidate.setting))

        coef, intercept = np.zeros((len(kernels), len(rows))), 0.0
        held_out = np.zeros(len(task.tested))
        for setting, _, sigmoid, scores, fits in candidates[: self.best]:
            if task.refit:
                # The folds saw fewer rows, and so less total weight, than the refit will.
                seen = np.mean([len(train) for train, _ in task.splits + task.repeats]) / len(rows)
                job = Job(tilts[setting.tilt])
                fits = search.run_one(kernels[setting.kernel], [job], C_GRID[setting.c] * seen)
            mean_coef = np.mean([fit.coef for fit in fits], axis=0)
            coef[setting.kernel] += sigmoid.slope * mean_coef / self.best
            intercept += (
                float(sigmoid(np.array([fit.intercept for fit in fits]).mean())) / self.best
            )
            held_out += sigmoid(scores) / self.best

        widths, support = coef.any(axis=1), coef.any(axis=0)
        model = Expansion(
            ranked=self.ranked,
            vectors=X[support],
            gammas=np.array([kernel.gamma for kernel in kernels])[widths],
            coef=coef[widths][:, support],
            linear=np.zeros(X.shape[1]),
            intercept=intercept,
        )
        return Trained(model, held_out)


def _tilted_weight(task: Task) -> Array:
    """Weights under which the rare class counts as much as the other, or more."""
    weight, rare = task.rows.weight, task.rows.positive
    tilt = max(_LEAST_TILT, weight[~rare].sum() / weight[rare].sum())
    return weight * np.where(rare, tilt, 1.0) / max(tilt / _MOST_GROWTH, 1)


def _cross_validate(
    task: Task, search: Search, kernels: list[Kernel], tilts: list[Array]
) -> list[_Candidate]:
    splits = task.splits + task.repeats
    jobs = [Job.on(train, bounds, test) for bounds in tilts for train, test in splits]
    fits = search.run(kernels, jobs, C_GRID)
    candidates = []
    for setting in map(_Setting._make, np.ndindex(len(C_GRID), len(kernels), len(tilts))):
        own_jobs = slice(setting.tilt * len(splits), (setting.tilt + 1) * len(splits))
        folds = [by_C[setting.c] for by_C in fits[setting.kernel][own_jobs]]
        scores = task.pool([fit.scores for fit in folds])
        sigmoid, loss = task.calibrate(scores)
        candidates.append(_Candidate(setting, loss, sigmoid, scores, folds))
    return candidates


LEARNERS = (
    Svms(name="SVMs", strategies=("small",), ranked=False),
    Svms(name="SVMs on ranks", strategies=("small",), ranked=True),
)
