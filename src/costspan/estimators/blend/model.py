"""The fitted blend: calibrated members, their mean probability, and a last sigmoid."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from costspan.arrays import Array, Matrix, blocks, require
from costspan.estimators.blend.scaling import Scaling
from costspan.estimators.blend.trees import Trees
from costspan.estimators.calibration import Sigmoid
from costspan.runtime.parallel import on_threads
from costspan.solver.exponential import exponential
from costspan.solver.kernels import TILE, Products

_BLOCK = 2048


@dataclass(frozen=True)
class Expansion:
    """RBF expansions of several widths on shared vectors, plus a linear term."""

    ranked: bool
    vectors: Matrix
    gammas: Array
    coef: Array
    linear: Array
    intercept: float

    def __post_init__(self) -> None:
        count, width = self.vectors.shape
        require(
            self.coef.shape == (*self.gammas.shape, count) and self.coef.ndim == 2, "coefficients"
        )
        require(self.linear.shape == (width,) and (self.gammas > 0).all(), "coefficients")

    def fits(self, width: int) -> bool:
        return len(self.linear) == width

    def scores(self, standard: Matrix, ranked: Matrix) -> Array:
        X = (ranked if self.ranked else standard).astype(np.float64)
        products = Products(self.vectors.astype(np.float64), "rbf")
        total = X @ self.linear + self.intercept
        for rows in blocks(len(total), max(TILE // 16 // max(self.coef.shape[1], 1), 16)):
            tile = products.of(X[rows])
            kernel = np.empty_like(tile)
            for gamma, coef in zip(self.gammas, self.coef, strict=True):
                total[rows] += exponential(tile, gamma, kernel) @ coef
        return total


@dataclass(frozen=True)
class Member:
    name: str
    model: Expansion | Trees
    sigmoid: Sigmoid
    weight: float


@dataclass(frozen=True)
class Blend:
    scaling: Scaling
    members: list[Member]
    sigmoid: Sigmoid

    def __post_init__(self) -> None:
        require(all(m.model.fits(len(self.scaling.scale)) for m in self.members), "member widths")

    def log_odds(self, X: Matrix, n_jobs: int | None) -> Array:
        weights = np.array([member.weight for member in self.members])

        def score(rows: slice) -> Array:
            standard = self.scaling.standard(X[rows])
            ranked = self.scaling.ranked(standard)
            odds = [m.sigmoid(m.model.scores(standard, ranked)) for m in self.members]
            return self.sigmoid(mix(np.reshape(odds, (len(odds), standard.shape[0])), weights))

        return np.concatenate(on_threads(score, blocks(X.shape[0], _BLOCK), n_jobs))


def mix(odds: Array, weights: Array) -> Array:
    """The log odds of the members' mean probability; zero if there are no members."""
    return np.log(weights @ expit(odds) + 1e-300) - np.log(weights @ expit(-odds) + 1e-300)
