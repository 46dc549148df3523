"""Logistic regression, on the features themselves or on a low-rank RBF kernel."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import eigh

from costspan.arrays import Array, Matrix, blocks, dense, is_sparse
from costspan.model_selection.held_out import mean_by_row
from costspan.probability.calibration import Sigmoid
from costspan.probability.kernel_expansion import Expansion
from costspan.probability.task import Learner, Task, TrainedMember
from costspan.runtime.parallel import on_threads
from costspan.solver.kernels import Products, exponential, mean_squared_distance
from costspan.solver.logistic import Regressions

_SMALLEST_EIGENVALUE = 1e-4  # Whitening a smaller one would only magnify single-precision noise.

_CS = 0.3 * 4.0 ** np.arange(7)  # For features whose rows are about 1 apart.
_WIDTHS = (4.0, 1.0, 0.25)  # In mean squared distances between rows.
_TUNING_ROWS, _TUNING_RANK = 1500, 200
_TRAINING_ROWS, _LARGEST_RANK = 30_000, 400
_SHORTENING = 0.08  # The change in log odds that is accepted for the sake of faster predictions.
_AVERAGED = 2  # So many of the best candidates are averaged, which is steadier than taking one.


class Basis(Protocol):
    """The features that a regression is linear in."""

    width: float
    """The kernel's width, in mean squared distances between rows. It is infinite if linear."""
    signs: Array
    """The sign that each coefficient must keep, or 0."""

    def features(self, X: Matrix) -> Matrix: ...

    def expansion(self, coef: Array) -> Expansion:
        """Make a model from the features' coefficients, which are followed by the intercept."""


class LinearBasis:
    """The features themselves, shrunk so that rows are about 1 apart."""

    width = np.inf

    def __init__(self, X: Matrix, directions: Array) -> None:
        self.signs = directions
        self._factor = mean_squared_distance(X, np.ones(X.shape[0])) ** -0.5

    def features(self, X: Matrix) -> Matrix:
        return X * self._factor

    def expansion(self, coef: Array) -> Expansion:
        none = np.empty((0, len(self.signs)))
        linear, intercept = self._factor * coef[:-1], float(coef[-1])
        return Expansion(True, none, np.empty(0), np.empty((0, 0)), linear, intercept)


class Landmarks:
    """The rows on which a kernel is expanded. Monotone features stay out of its distances."""

    def __init__(self, rows: Matrix, directions: Array, ranked: bool) -> None:
        self.directions, self.ranked = directions, ranked
        self.straight = np.flatnonzero(directions)
        self.curved = np.flatnonzero(directions == 0) if len(self.straight) else None
        self.vectors = self.curved_part(rows)
        exact = self.vectors.astype(np.float64)
        self.distance = mean_squared_distance(exact, np.ones(exact.shape[0]))
        self.products = Products(exact, "rbf")
        self.among_themselves = self.products.of(exact)

    def curved_part(self, X: Matrix) -> Matrix:
        return X if self.curved is None else X[:, self.curved]

    def basis(self, width: float) -> "KernelBasis":
        return KernelBasis(self, width)


class KernelBasis:
    """Nyström features, whose products approximate the kernel, and then the monotone features.

    They are nearly uncorrelated, which is what makes the solver fast.
    """

    def __init__(self, landmarks: Landmarks, width: float) -> None:
        self._landmarks, self.width = landmarks, width
        self._gamma = 1 / (width * landmarks.distance)
        kernel = np.exp(self._gamma * landmarks.among_themselves)
        # Centring keeps the intercept from standing in for the largest feature.
        self._centre = kernel.mean(axis=0)
        centred = kernel - self._centre - self._centre[:, None] + self._centre.mean()
        values, vectors = eigh(centred, driver="evd", check_finite=False)
        kept = values > _SMALLEST_EIGENVALUE
        self._whitening = vectors[:, kept] / np.sqrt(values[kept])
        self.signs = np.r_[np.zeros(kept.sum()), landmarks.directions[landmarks.straight]]

    def features(self, X: Matrix) -> Array:
        landmarks, whitening = self._landmarks, self._whitening.astype(np.float32)
        features = np.empty((X.shape[0], len(self.signs)), np.float32)
        curved, straight = np.hsplit(features, [whitening.shape[1]])
        for block in blocks(len(features), 1024):
            tile = landmarks.products.of(landmarks.curved_part(X[block]).astype(np.float64))
            kernel = exponential(tile, self._gamma, tile) - self._centre
            curved[block] = kernel.astype(np.float32) @ whitening
        straight[:] = dense(X[:, landmarks.straight])
        return features

    def expansion(self, coef: Array) -> Expansion:
        landmarks = self._landmarks
        curved, straight = np.split(coef[:-1], [self._whitening.shape[1]])
        on_vectors, linear = self._whitening @ curved, np.zeros(len(landmarks.directions))
        linear[landmarks.straight] = straight
        return Expansion(
            ranked=landmarks.ranked,
            vectors=landmarks.vectors,
            gammas=np.array([self._gamma]),
            coef=on_vectors[None],
            linear=linear,
            intercept=float(coef[-1] - self._centre @ on_vectors),
            curved=landmarks.curved,
        )


class _Candidate(NamedTuple):
    """The regressions of all the trainings, for one basis and one C."""

    loss: float
    """The log loss on the held-out rows, after ``sigmoid``."""
    sigmoid: Sigmoid
    basis: Basis
    C: float
    coef: Array
    """The coefficients, of shape (n_trainings, n_features + 1)."""


@dataclass(frozen=True, kw_only=True)
class LinearLogistic(Learner):
    """Logistic regression on sparse features, whose many rare ones no other member can use."""

    model_type = Expansion

    def suits(self, task: Task) -> bool:
        return is_sparse(task.features.standard)

    def train(self, task: Task) -> TrainedMember:
        X = task.view(ranked=True)
        basis = LinearBasis(X, task.directions)
        return _mean_of_best(task, X, _raise_C(task, X, np.arange(len(task.rows)), basis, _CS))


@dataclass(frozen=True, kw_only=True)
class KernelLogistic(Learner):
    """Kernel logistic regression. The width is chosen on a sample, and then C on more rows."""

    model_type = Expansion

    ranked: bool

    def suits(self, task: Task) -> bool:
        return not (self.ranked and is_sparse(task.features.standard))

    def train(self, task: Task) -> TrainedMember:
        X, sample = task.view(self.ranked), task.sample(_TUNING_ROWS)
        landmarks = self._landmarks(task, X, sample, _TUNING_RANK)

        def path_at(width: float) -> list[_Candidate]:
            return _raise_C(task, X, sample, landmarks.basis(width), _CS)

        paths = on_threads(path_at, _WIDTHS, task.n_jobs)
        candidates = [candidate for path in paths for candidate in path]
        if len(sample) == len(task.rows):
            return _mean_of_best(task, X, candidates)
        best, more = _best(candidates)[0], task.sample(_TRAINING_ROWS)
        rank = int(np.clip(3 * np.sqrt(len(more)), _TUNING_RANK, _LARGEST_RANK))
        basis = self._landmarks(task, X, more, rank).basis(best.basis.width)
        model, scores = _mean_of_best(
            task, X, _raise_C(task, X, more, basis, _CS[best.C / 4 <= _CS])
        )
        if isinstance(model, Expansion) and not is_sparse(X) and 2 * X.shape[1] < len(sample):
            model = model.shortened(X[sample], _SHORTENING)
        return TrainedMember(model, scores)

    def _landmarks(self, task: Task, X: Matrix, sample: Array, rank: int) -> Landmarks:
        """Draw landmarks, favouring the rarer class, since the boundary runs near it."""
        positive = task.rows.positive[sample]
        chances = 1 / np.sqrt(np.bincount(positive)[positive.astype(int)])
        rng = np.random.default_rng([task.seed, self.ranked])
        chances /= chances.sum()
        chosen = rng.choice(sample, min(rank, len(sample)), replace=False, p=chances)
        return Landmarks(X[chosen], task.directions, self.ranked)


def _raise_C(task: Task, X: Matrix, sample: Array, basis: Basis, Cs: Array) -> list[_Candidate]:
    """Train all folds at each C in turn, until the held-out loss stops falling."""
    rows = task.rows.take(sample)
    uses = [np.bincount(train, minlength=len(task.rows))[sample] for train, _ in task.trainings]
    tests = [np.flatnonzero(np.isin(sample, test)) for _, test in task.splits]
    tested = np.unique(np.concatenate(tests))
    regressions = Regressions(
        basis.features(X[sample]), rows.positive, np.array(uses) * rows.weight, basis.signs
    )
    candidates: list[_Candidate] = []
    for C in Cs:
        regressions.solve(C)
        by_fold = [z[test] for z, test in zip(regressions.z, tests, strict=False)]
        scores = mean_by_row(tests, by_fold).astype(float)
        sigmoid, loss = Sigmoid.fit(scores, rows.positive[tested], rows.weight[tested])
        candidates.append(_Candidate(loss, sigmoid, basis, C, regressions.coef.astype(float)))
        if len(candidates) > 1 and loss >= candidates[-2].loss:
            break
    return candidates


def _best(candidates: list[_Candidate]) -> list[_Candidate]:
    # Rounding keeps a change of unit from reordering equal losses.
    return sorted(candidates, key=lambda candidate: round(candidate.loss, 9))[:_AVERAGED]


def _mean_of_best(task: Task, X: Matrix, candidates: list[_Candidate]) -> TrainedMember:
    """Average the best candidates, each scaled by the slope of its calibration."""
    best = _best(candidates)

    def model(trainings: slice) -> Expansion:
        coefs = [c.sigmoid.slope / len(best) * c.coef[trainings].mean(axis=0) for c in best]
        return _summed([c.basis.expansion(coef) for c, coef in zip(best, coefs, strict=True)])

    def score(fold: int) -> Array:
        held_out = X[task.splits[fold].test]
        return model(slice(fold, fold + 1)).scores(held_out, held_out)

    scores = on_threads(score, range(len(task.splits)), task.n_jobs)
    return TrainedMember(model(task.kept), task.pool(scores))


def _summed(parts: list[Expansion]) -> Expansion:
    """Add up expansions that have the same vectors."""
    gammas, indices = np.unique_inverse(np.concatenate([part.gammas for part in parts]))
    coef = np.zeros((len(gammas), parts[0].coef.shape[1]))
    np.add.at(coef, indices, np.concatenate([part.coef for part in parts]))
    return replace(
        parts[0],
        gammas=gammas,
        coef=coef,
        linear=np.sum([part.linear for part in parts], axis=0),
        intercept=sum(part.intercept for part in parts),
    )


LEARNERS = (
    KernelLogistic(name="kernel", ranked=False),
    KernelLogistic(name="kernel on ranks", ranked=True),
    LinearLogistic(name="linear", prior=2.0),
)
