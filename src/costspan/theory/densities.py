"""The density of one class."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from costspan.arrays import Array
from costspan.exceptions import InputError
from costspan.validation import check_numbers


class GaussianMixture:
    """A mixture of Gaussians.

    Parameters
    ----------
    means : array-like of shape (n_components, n_features)
    covariances : array-like of shape (n_components, n_features, n_features)
    weights : array-like of shape (n_components,), default: equal
    """

    def __init__(self, means: Any, covariances: Any, weights: Any = None) -> None:
        self.means = np.atleast_2d(check_numbers(means, "means"))
        self.covariances = check_numbers(covariances, "covariances")
        k, d = self.means.shape
        weights = np.ones(k) if weights is None else check_numbers(weights, "weights")
        if self.covariances.shape != (k, d, d) or weights.shape != (k,) or (weights <= 0).any():
            raise InputError(
                f"{k} means of {d} features need covariances of shape {(k, d, d)} and {k} positive "
                f"weights, not shape {self.covariances.shape} and weights {weights.tolist()}."
            )
        symmetric = np.allclose(self.covariances, self.covariances.transpose(0, 2, 1))
        if not symmetric or np.linalg.eigvalsh(self.covariances).min() <= 0:
            raise InputError("Each covariance must be symmetric and positive definite.")
        self.weights = weights / weights.sum()

    def __iter__(self) -> Iterator[tuple[float, Array, Array]]:
        return zip(self.weights, self.means, self.covariances, strict=True)

    @property
    def mean(self) -> Array:
        return self.weights @ self.means

    @property
    def covariance(self) -> Array:
        offsets = self.means - self.mean
        return np.tensordot(self.weights, self.covariances, 1) + offsets.T * self.weights @ offsets

    def variances_along(self, direction: Array) -> Array:
        return self.covariances @ direction @ direction

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        parts = zip(rng.multinomial(n, self.weights), self.means, self.covariances, strict=True)
        return rng.permutation(np.vstack([rng.multivariate_normal(m, c, k) for k, m, c in parts]))


def gaussian(mean: Any, covariance: Any) -> GaussianMixture:
    """A mixture of one."""
    return GaussianMixture([np.atleast_1d(mean)], [np.atleast_2d(covariance)])
