"""The features that a regression member is linear in, and the way back to an ``Expansion``."""

from typing import Protocol

import numpy as np
from scipy.linalg import eigh

from costspan.arrays import Array, Matrix, blocks, dense
from costspan.probability.expansion import Expansion
from costspan.solver.exponential import exponential
from costspan.solver.kernels import Products, mean_squared_distance

_SMALLEST_EIGENVALUE = 1e-4  # Whitening a smaller one would only magnify single-precision noise.


class Basis(Protocol):
    width: float
    """The kernel's, in mean squared distances between rows. A linear one's is infinite."""
    signs: Array
    """The sign that each coefficient must keep, or 0."""

    def features(self, X: Matrix) -> Matrix: ...

    def expansion(self, coef: Array) -> Expansion:
        """From the features' coefficients, followed by the intercept."""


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
        return Expansion(
            True, none, np.empty(0), np.empty((0, 0)), self._factor * coef[:-1], float(coef[-1])
        )


class Landmarks:
    """The rows on which a kernel is expanded. Features with a direction stay out of distances."""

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
    """Nyström's features, whose products approximate the kernel; then those with a direction.

    They are nearly uncorrelated, which is what makes the solver quick.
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
