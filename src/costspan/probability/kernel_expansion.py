"""The fitted form of the default's members that are linear or use a kernel."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.linalg import solve_triangular

from costspan.arrays import Array, Matrix, PickledWithoutCaches, blocks, require
from costspan.probability.scalers import fill_missing
from costspan.solver.kernels import TILE, Products, rbf_sums

_TILE = TILE // 16  # Each tile is read once per width, so it should fit in a nearer cache.
_RIDGE = 1e-3  # Keeps the nearly collinear columns of a wide kernel from getting huge coefficients.
_LEAST_ROWS = 128  # With fewer, a matrix product spends its time on copying the vectors.


@dataclass(frozen=True, repr=False)
class Expansion(PickledWithoutCaches):
    """A sum of RBF kernels of several widths on shared vectors, plus a linear term."""

    stored_as: ClassVar[str] = "expansion"

    ranked: bool
    """Whether it reads the ranked features, and not the standardised ones."""
    vectors: Matrix
    gammas: Array
    coef: Array
    """The coefficient of each vector at each width, of shape (n_widths, n_vectors)."""
    linear: Array
    intercept: float
    curved: Array | None = None
    """The features that the kernels read, if not all. The others enter only the linear term."""

    def __post_init__(self) -> None:
        count, width = self.vectors.shape
        require(self.coef.ndim == 2 and self.linear.ndim == 1, "coefficients")
        require(self.coef.shape == (*self.gammas.shape, count), "coefficients")
        require((self.gammas > 0).all(), "coefficients")
        require(self._curved(self.linear[None]).shape == (1, width), "coefficients")

    def __repr__(self) -> str:
        return f"<Expansion: {self.vectors.shape[0]:,} vectors, {len(self.gammas)} widths>"

    def fits(self, width: int) -> bool:
        return len(self.linear) == width

    def scores(self, standard: Matrix, ranked: Matrix) -> Array:
        # In single precision, a row's score would depend on the rows beside it in the product.
        X = (ranked if self.ranked else fill_missing(standard)).astype(np.float64)
        total = X @ self.linear + self.intercept
        if not self.coef.size:
            return total
        products, coef = self._products, np.ascontiguousarray(self.coef)
        left = products.left(self._curved(X))
        for rows in blocks(len(total), max(_TILE // coef.shape[1], _LEAST_ROWS)):
            total[rows] += rbf_sums(products.of_left(left[rows]), self.gammas, coef)
        return total

    def shortened(self, X: Array, tolerance: float) -> "Expansion":
        """Drop as many vectors as the others and the linear term can stand in for.

        The scores of rows like X change by at most ``tolerance``, as a root mean square. Wide
        kernels are nearly linear, so few of their vectors remain.
        """
        curved, gamma = self._curved(X).astype(float), self.gammas.max()
        products = self._products.of(curved)
        target = rbf_sums(products, self.gammas, self.coef)
        kernel = np.exp(gamma * products[:, : products.shape[1] * 2 // 3])
        design = np.hstack([np.ones((len(X), 1)), curved, kernel])
        # One factorisation gives the least squares fit to the first k columns, for every k.
        factor = np.linalg.cholesky(design.T @ design + _RIDGE * np.eye(design.shape[1]))
        explained = solve_triangular(factor, target @ design, lower=True)
        spare_rows = len(X) - np.arange(1, len(explained) + 1)
        # That is generalised cross-validation, which foretells the error on other rows.
        errors = (target @ target - np.cumsum(explained**2)) * len(X) / spare_rows.clip(1) ** 2
        suffices = ((errors <= tolerance**2) & (2 * spare_rows > len(X)))[curved.shape[1] :]
        if not suffices.any():
            return self
        count = int(suffices.argmax())
        size = 1 + curved.shape[1] + count
        fitted = solve_triangular(factor[:size, :size].T, explained[:size])
        linear = self.linear.copy()
        linear[slice(None) if self.curved is None else self.curved] += fitted[1 : size - count]
        return replace(
            self,
            vectors=self.vectors[:count],
            gammas=np.array([gamma]),
            coef=fitted[None, size - count :],
            linear=linear,
            intercept=self.intercept + float(fitted[0]),
        )

    def _curved(self, X: Matrix) -> Matrix:
        return X if self.curved is None else X[:, self.curved]

    @cached_property
    def _products(self) -> Products:
        return Products(self.vectors.astype(np.float64), "rbf")
