"""The two views of the features: standardised, and ranked."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from costspan.arrays import Array, Matrix, dense, is_sparse, require

_KNOTS = 64
_RANKED_ROWS = 20_000  # A sample of this size places 64 quantiles well.
_BINARY_STEP = 1.5  # Standardising a rare indicator would let it dominate every distance.


@dataclass(frozen=True)
class Scaling:
    """Sparse features are only divided, and have no ranked view (``knots`` is then empty).

    Output is single precision, which hides the rounding left by a change of unit.
    """

    centre: Array
    scale: Array
    knots: Array
    levels: Array

    def __post_init__(self) -> None:
        require(self.centre.ndim == 1 and self.centre.shape == self.scale.shape, "scale")
        require((self.scale > 0).all() and self.knots.shape == self.levels.shape, "scale")
        require(self.knots.shape in ((0, _KNOTS), (len(self.scale), _KNOTS)), "ranks")

    @classmethod
    def fit(cls, X: Matrix, rng: np.random.Generator) -> "Scaling":
        none = np.empty((0, _KNOTS))
        if is_sparse(X):
            largest = dense(abs(X).max(axis=0)).ravel()
            return cls(np.zeros(X.shape[1]), np.where(largest > 0, largest, 1.0), none, none)
        sample = X[rng.permutation(len(X))[:_RANKED_ROWS]]
        # Centring on a value that occurs keeps indicators mostly zero, which LightGBM exploits.
        centre, scale = np.quantile(sample, 0.5, axis=0, method="lower"), X.std(axis=0)
        scale[(np.ptp(X, axis=0) == 0) | (scale == 0)] = 1.0
        columns = cls(centre, scale, none, none).standard(sample).T
        knots, levels = zip(*(_ranks(column.astype(float)) for column in columns), strict=True)
        return cls(centre, scale, np.array(knots), np.array(levels))

    def standard(self, X: Matrix) -> Matrix:
        if is_sparse(X) and not len(self.knots):
            scaled = sp.csr_array(X @ sp.diags_array(1 / self.scale), dtype=np.float32)
            # scikit-learn's trees take 32-bit indices only.
            scaled.indices = scaled.indices.astype(np.int32)
            scaled.indptr = scaled.indptr.astype(np.int32)
            return scaled
        scaled = dense(X) - self.centre
        scaled /= self.scale
        return np.clip(scaled, -1e9, 1e9, out=scaled).round(9, out=scaled).astype(np.float32)

    def ranked(self, standard: Matrix) -> Matrix:
        if not len(self.knots):
            return standard
        ranked = np.empty_like(standard)
        for j, (knots, levels) in enumerate(zip(self.knots, self.levels, strict=True)):
            ranked[:, j] = np.interp(standard[:, j], knots, levels)
        return ranked


def _ranks(column: Array) -> tuple[Array, Array]:
    """The knots and levels of a map that makes the column roughly uniform, with unit variance."""
    even = np.linspace(0, 1, _KNOTS)
    knots = np.quantile(column, even, method="nearest")
    _, tie, counts = np.unique(knots, return_inverse=True, return_counts=True)
    levels = (np.bincount(tie, even) / counts)[tie]
    levels[tie == tie[-1]], levels[tie == 0] = 1.0, 0.0
    mapped = np.interp(column, knots, levels)
    return knots, (levels - mapped.mean()) / (mapped.std() if len(counts) > 2 else 1 / _BINARY_STEP)
