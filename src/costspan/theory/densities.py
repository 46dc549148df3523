"""The density of one class."""

from collections.abc import Iterator

import numpy as np

from costspan.arrays import Array, Values
from costspan.exceptions import InputError
from costspan.validation import check_numbers


class GaussianMixture:
    """A mixture of Gaussians.

    Parameters
    ----------
    means : array-like of shape (n_components, n_features)
        Each component's centre.
    covariances : array-like of shape (n_components, n_features, n_features)
        Each must be symmetric and positive definite.
    weights : array-like of shape (n_components,) or None
        The components' shares, in any unit. None makes them equal.

    Examples
    --------
    >>> GaussianMixture([[0], [4]], [[[1]], [[1]]], weights=[3, 1]).mean.tolist()
    [1.0]
    """

    def __init__(self, means: Values, covariances: Values, weights: Values | None = None) -> None:
        self.means = np.atleast_2d(check_numbers(means, "means"))
        self.covariances = check_numbers(covariances, "covariances")
        k, d = self.means.shape
        shares = np.ones(k) if weights is None else check_numbers(weights, "weights")
        if self.covariances.shape != (k, d, d) or shares.shape != (k,) or (shares <= 0).any():
            raise InputError(
                f"{k} means of {d} features need covariances of shape {(k, d, d)} and {k} positive "
                f"weights, not shape {self.covariances.shape} and weights {shares.tolist()}."
            )
        symmetric = np.allclose(self.covariances, self.covariances.transpose(0, 2, 1))
        if not symmetric or np.linalg.eigvalsh(self.covariances).min() <= 0:
            raise InputError("Each covariance must be symmetric and positive definite.")
        self.weights = shares / shares.sum()

    def __repr__(self) -> str:
        components, features = self.means.shape
        return f"<GaussianMixture: {components} × {features} features>"

    def __iter__(self) -> Iterator[tuple[float, Array, Array]]:
        return zip(self.weights, self.means, self.covariances, strict=True)

    @property
    def mean(self) -> Array:
        """The mean of the whole mixture."""
        return self.weights @ self.means

    @property
    def covariance(self) -> Array:
        """The covariance of the whole mixture."""
        offsets = self.means - self.mean
        return np.tensordot(self.weights, self.covariances, 1) + offsets.T * self.weights @ offsets

    def variances_along(self, direction: Array) -> Array:
        """Return each component's variance of ``direction @ x``.

        Parameters
        ----------
        direction : ndarray of shape (n_features,)
            It need not have unit length.

        Returns
        -------
        ndarray of shape (n_components,)
        """
        return self.covariances @ direction @ direction

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """Draw rows.

        Parameters
        ----------
        n : int
            How many.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        ndarray of shape (n, n_features)
        """
        parts = zip(rng.multinomial(n, self.weights), self.means, self.covariances, strict=True)
        return rng.permutation(np.vstack([rng.multivariate_normal(m, c, k) for k, m, c in parts]))


def gaussian(mean: Values | float, covariance: Values | float) -> GaussianMixture:
    """Make the density of a single Gaussian.

    Parameters
    ----------
    mean : array-like of shape (n_features,)
        Its centre.
    covariance : array-like of shape (n_features, n_features)
        Symmetric and positive definite.

    Returns
    -------
    GaussianMixture
        With one component.

    Examples
    --------
    >>> gaussian([1, 0], [[2, 0], [0, 1]])
    <GaussianMixture: 1 × 2 features>
    """
    mean, covariance = check_numbers(mean, "mean"), check_numbers(covariance, "covariance")
    return GaussianMixture([np.atleast_1d(mean)], [np.atleast_2d(covariance)])
