"""The fitted form of the members that use a kernel."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from costspan.arrays import Array, Matrix, blocks, require
from costspan.solver.exponential import exponential
from costspan.solver.kernels import TILE, Products

_TILE = TILE // 16  # Each tile is read once per width, so it should fit in a nearer cache.


@dataclass(frozen=True, repr=False)
class Expansion:
    """RBF expansions of several widths on shared vectors, plus a linear term."""

    stored_as: ClassVar[str] = "expansion"

    ranked: bool
    vectors: Matrix
    gammas: Array
    coef: Array
    linear: Array
    intercept: float

    def __post_init__(self) -> None:
        count, width = self.vectors.shape
        require(self.coef.ndim == 2, "coefficients")
        require(self.coef.shape == (*self.gammas.shape, count), "coefficients")
        require(self.linear.shape == (width,) and (self.gammas > 0).all(), "coefficients")

    def __repr__(self) -> str:
        return f"<Expansion: {self.vectors.shape[0]:,} vectors, {len(self.gammas)} widths>"

    def fits(self, width: int) -> bool:
        return len(self.linear) == width

    def scores(self, standard: Matrix, ranked: Matrix) -> Array:
        X = (ranked if self.ranked else standard).astype(np.float64)
        products = Products(self.vectors.astype(np.float64), "rbf")
        total = X @ self.linear + self.intercept
        for rows in blocks(len(total), max(_TILE // max(self.coef.shape[1], 1), 16)):
            tile = products.of(X[rows])
            kernel = np.empty_like(tile)
            for gamma, coef in zip(self.gammas, self.coef, strict=True):
                total[rows] += exponential(tile, gamma, kernel) @ coef
        return total
