"""The fitted form of the default's members that are linear or use a kernel."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from costspan.arrays import Array, Matrix, PickledWithoutCaches, blocks, require
from costspan.probability.scalers import fill_missing
from costspan.solver.kernels import TILE, Products, exponential

_TILE = TILE // 16  # Each tile is read once per width, so it should fit in a nearer cache.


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
        X = self._curved(X)
        for rows in blocks(len(total), max(_TILE // self.coef.shape[1], 16)):
            tile = self._products.of(X[rows])
            kernel = np.empty_like(tile)
            for gamma, coef in zip(self.gammas, self.coef, strict=True):
                total[rows] += exponential(tile, gamma, kernel) @ coef
        return total

    def _curved(self, X: Matrix) -> Matrix:
        return X if self.curved is None else X[:, self.curved]

    @cached_property
    def _products(self) -> Products:
        return Products(self.vectors.astype(np.float64), "rbf")
