"""Kernel functions, and the products of rows from which they are computed.

A search spends a fifth of its time on the RBF kernel's exponential. Numba would call the scalar
``exp`` and NumPy would need two passes, so :func:`exponential` scales and exponentiates in one
vectorised pass. It raises values below 2⁻⁶⁰ to that, to keep slow denormal numbers out.
"""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from sklearn.utils import check_array

from costspan.arrays import Array, Features, Matrix, blocks, dense, is_sparse
from costspan.catalogue import KERNELS
from costspan.exceptions import InputError
from costspan.runtime.jit import compiled
from costspan.runtime.parallel import on_threads
from costspan.validation import (
    check_choice,
    check_count,
    check_finite,
    check_number,
    check_positive,
)

Real: TypeAlias = np.float32 | np.float64
# The Taylor series of 2**x, highest power first, to the precision of each type for |x| ≤ ½.
_SERIES = {
    np.dtype(real): tuple(real(math.log(2) ** k / math.factorial(k)) for k in range(degree, -1, -1))
    for real, degree in ((np.float32, 7), (np.float64, 12))
}

WIDTHS = (10.0, 2.0, 1.0, 0.5, 0.1)
"""Liu and Zhou's kernel widths, smoothest first, in mean squared distances between rows."""
TILE = 1 << 19
"""Kernel values computed at a time: enough for BLAS, and few enough to stay in the CPU's cache."""
AS_MATRIX = {"accept_sparse": "csr", "dtype": np.float64, "order": "C", "ensure_all_finite": False}
"""Options for scikit-learn's checks of X. ``check_finite`` reports missing values, by row."""


def exponential(values: Array, scale: float, out: Array) -> Array:
    """Set ``out`` to exp(scale * values), for contiguous arrays and values up to about zero."""
    factor, series = out.dtype.type(scale / math.log(2)), _SERIES[out.dtype]
    if out is values:
        _in_place(out.reshape(-1), factor, series)
    else:
        _into(out.reshape(-1), values.reshape(-1), factor, series)
    return out


def rbf_sums(products: Array, gammas: Array, coef: Array) -> Array:
    """Return the sum of ``exp(gamma * products) @ coef`` over the widths, in one pass for each."""
    return _sums(products, gammas / math.log(2), coef, _SERIES[np.dtype(float)])


@compiled
def _sums(products: Array, factors: Array, coef: Array, series: tuple[Real, ...]) -> Array:
    out = np.zeros(len(products))
    for i in range(len(products)):
        for k, factor in enumerate(factors):
            total = 0.0
            for j in range(products.shape[1]):
                total += coef[k, j] * _power_of_two(products[i, j] * factor, series, np.float64)
            out[i] += total
    return out


@compiled
def _into(out: Array, values: Array, factor: Real, series: tuple[Real, ...]) -> None:
    for i in range(len(values)):
        out[i] = _power_of_two(values[i] * factor, series, values.dtype.type)


@compiled
def _in_place(values: Array, factor: Real, series: tuple[Real, ...]) -> None:
    """Overwrite the values. ``_into`` would notice the overlap, and not be vectorised."""
    for i in range(len(values)):
        values[i] = _power_of_two(values[i] * factor, series, values.dtype.type)


@compiled
def _power_of_two(x: Real, series: tuple[Real, ...], real: type[Real]) -> Real:
    x = x if x > real(-60) else real(-60)
    x = x if x < real(0) else real(0)
    whole = np.floor(x + real(0.5))
    total = real(0)
    for k in range(len(series)):
        total = total * (x - whole) + series[k]
    return total * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@dataclass(frozen=True)
class Kernel:
    """A kernel function, with scikit-learn's parameters."""

    name: str = "rbf"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def __post_init__(self) -> None:
        check_choice(self.name, "kernel", KERNELS)
        check_positive(self.gamma, "gamma")
        check_count(self.degree, "degree")
        check_number(self.coef0, "coef0")

    @property
    def has_width(self) -> bool:
        return self.name in ("rbf", "poly")

    def check_training_rows(self, X: Matrix) -> None:
        if self.name != "precomputed":
            return
        if X.shape[0] != X.shape[1]:
            raise InputError(
                f"A precomputed kernel must be a square matrix, but X has shape {X.shape}. "
                "Pass the kernel between all training rows."
            )
        probe = np.linspace(1, 2, X.shape[0])
        if np.abs(X @ probe - X.T @ probe).max() > 1e-5 * len(probe) * np.abs(X.diagonal()).max():
            raise InputError(
                "The precomputed kernel is not symmetric. Pass the kernel between the training "
                "rows, in the same order on both axes."
            )

    def finish(self, products: Array, out: Array) -> Array:
        """Turn the output of :class:`Products` into kernel values."""
        if self.name == "rbf":
            return exponential(products, self.gamma, out)
        if self.name == "poly":
            np.multiply(products, self.gamma, out=out)
            out += self.coef0
            return np.power(out, self.degree, out=out)
        if out is not products:
            out[...] = products
        return out

    def expand(self, X: Matrix, vectors: Matrix, coef: Array, n_jobs: int | None) -> Array:
        """Return ``K(X, vectors) @ coef``, working on a block of rows at a time."""
        if self.name == "linear":
            return np.asarray(X @ (vectors.T @ coef))
        products = Products(vectors, self.name)

        def expand_block(rows: slice) -> Array:
            tile = products.of(X[rows])
            return self.finish(tile, tile) @ coef

        size = max(TILE // max(vectors.shape[0], 1), 16)
        return np.concatenate(on_threads(expand_block, blocks(X.shape[0], size), n_jobs))


class Products:
    """Inner products with the rows of ``X`` or, for RBF, negated squared distances from them.

    Two extra columns carry the squared norms, so that either is a single matrix product.
    """

    def __init__(self, X: Matrix, kernel: str, dtype: DTypeLike = np.float64) -> None:
        self.distances, self.dtype = kernel == "rbf", dtype
        X = compact(X)
        self.sparse = is_sparse(X)
        # Distances ignore the origin, and centring keeps them from cancelling away.
        centred = self.distances and not self.sparse and X.shape[0] > 0
        self.centre = X.mean(axis=0) if centred else None
        self.right = self._lift(X, left=False)

    def left(self, X: Matrix) -> Matrix:
        """Return rows in the form that multiplies ``right``."""
        return self._lift(sp.csr_array(X) if self.sparse else dense(X), left=True)

    def of(self, X: Matrix) -> Array:
        """Return the products of the rows of ``X`` with the stored rows, one row for each."""
        return self.of_left(self.left(X))

    def of_left(self, left: Matrix) -> Array:
        """Do what :meth:`of` does, for rows that :meth:`left` has already converted."""
        return np.ascontiguousarray(dense(left @ self.right.T))

    def _lift(self, X: Matrix, left: bool) -> Matrix:
        if not self.distances:
            return X.astype(self.dtype, copy=False)
        if self.centre is not None:
            X = X - self.centre
        norms, ones = -squared_norms(X)[:, None], np.ones((X.shape[0], 1))
        parts = [2 * X, norms, ones] if left else [X, ones, norms]
        if self.sparse:
            return sp.hstack(parts, format="csr", dtype=self.dtype)
        return np.concatenate(parts, axis=1, dtype=self.dtype)


def check_matrix(X: Features, width: int | None = None) -> Matrix:
    """Return ``X`` as finite floats, with ``width`` columns if that is given."""
    matrix = check_array(X, **AS_MATRIX)
    check_finite(matrix)
    if width is not None and matrix.shape[1] != width:
        raise InputError(
            f"X has {matrix.shape[1]} columns. Give the {width} that were used in training."
        )
    return matrix


def compact(X: Matrix) -> Matrix:
    """Return ``X`` as a dense array, unless it is so sparse that sparse products are faster."""
    if is_sparse(X) and 16 * X.nnz < X.shape[0] * X.shape[1]:
        return sp.csr_array(X)
    return dense(X)


def diagonal(X: Matrix, kernel: Kernel) -> Array:
    """Return each row's kernel value with itself."""
    if kernel.name == "precomputed":
        return X.diagonal()
    products = np.zeros(X.shape[0]) if kernel.name == "rbf" else squared_norms(X)
    return kernel.finish(products, products)


def squared_norms(X: Matrix) -> Array:
    if is_sparse(X):
        return np.asarray(X.multiply(X).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", X, X)


def mean_squared_distance(X: Matrix, weight: Array) -> float:
    """Return the weighted mean squared distance between rows, or 1 if all are the same."""
    share = weight / weight.sum()
    if is_sparse(X):
        square = share @ squared_norms(X)
        spread = square - np.square(X.T @ share).sum()
        spread = spread if spread > 1e-12 * square else 0.0
    else:
        shifted = X - X[0]  # Exactly zero for constant columns.
        spread = share @ squared_norms(shifted - share @ shifted)
    return 2 * float(spread) if spread > 0 else 1.0
