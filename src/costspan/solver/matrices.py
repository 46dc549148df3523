"""Three ways to hold a training set's kernel matrix, behind the calls that the solvers make."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from costspan.arrays import Array, Matrix, blocks, dense, is_sparse
from costspan.exceptions import InputError
from costspan.runtime.jit import compiled
from costspan.runtime.parallel import on_threads, thread_count
from costspan.solver.kernels import TILE, Kernel, Products, compact, squared_norms
from costspan.solver.loops import gather, subtract_rows

MEGABYTE = 1 << 20
_PANEL = 2048  # Columns of the row cache that one thread handles at a time.


class KernelMatrix(Protocol):
    """The operations that the solvers need on a training set's kernel matrix K."""

    def block(self, rows: Array) -> Array:
        """Return ``K[rows][:, rows]``."""

    def subtract(self, rows: Array, weights: Array, out: Array) -> None:
        """Subtract ``weights @ K[rows]`` from ``out``."""

    def combine(self, rows: Array, weights: Array, columns: Array | None = None) -> Array:
        """Return ``weights @ K[rows][:, columns]`` for a matrix of weights, on any thread."""


class FullMatrix:
    """A kernel matrix with every value in memory. Any number of threads can share it."""

    def __init__(self, values: Array) -> None:
        self.values = values

    def block(self, rows: Array) -> Array:
        return _submatrix(self.values, rows, rows)

    def subtract(self, rows: Array, weights: Array, out: Array) -> None:
        subtract_rows(self.values, rows, weights, out)

    def combine(self, rows: Array, weights: Array, columns: Array | None = None) -> Array:
        if columns is not None:
            return weights @ _submatrix(self.values, rows, columns)
        total = np.zeros((len(weights), len(self.values)))
        _add_rows(self.values, rows, weights, total)
        return total


@compiled
def _add_rows(values: Array, rows: Array, weights: Array, out: Array) -> None:
    """Add ``weights @ values[rows]`` to ``out``, in batches of rows that stay in the cache."""
    for first in range(0, len(rows), 8):
        for line in range(len(out)):
            own = -weights[line, first : first + 8]
            subtract_rows(values, rows[first : first + 8], own, out[line])


@compiled
def _submatrix(values: Array, rows: Array, columns: Array) -> Array:
    out = np.empty((len(rows), len(columns)), values.dtype)
    for s in range(len(rows)):
        gather(values[rows[s]], columns, out[s])
    return out


class LinearMatrix:
    """The linear kernel ``X @ X.T``, which is never formed. Threads can share it."""

    def __init__(self, X: Matrix) -> None:
        self.X = compact(X)

    def block(self, rows: Array) -> Array:
        chosen = self.X[rows]
        return np.ascontiguousarray(dense(chosen @ chosen.T))

    def subtract(self, rows: Array, weights: Array, out: Array) -> None:
        chosen = self.X if len(rows) == len(out) and (np.diff(rows) == 1).all() else self.X[rows]
        out -= self.X @ (chosen.T @ weights)

    def combine(self, rows: Array, weights: Array, columns: Array | None = None) -> Array:
        chosen, others = self.X[rows], self.X if columns is None else self.X[columns]
        if columns is not None and is_sparse(chosen):  # A w for every line may be very wide.
            return weights @ dense(chosen @ others.T)
        return (weights @ chosen) @ others.T


class RowCache:
    """The most recently used rows. It serves one solver at a time, and uses the threads itself.

    Only rows whose coefficient moved are computed, in one batch per working set.
    """

    def __init__(
        self, X: Matrix, kernel: Kernel, dtype: DTypeLike, megabytes: float, n_jobs: int | None
    ) -> None:
        n = X.shape[0]
        self.X, self.kernel, self.n_jobs = X, kernel, n_jobs
        self.products = Products(X, kernel.name, dtype)
        capacity = max(int(megabytes * MEGABYTE) // (n * np.dtype(dtype).itemsize), 2)
        self.panels = [
            (columns, np.empty((capacity, columns.stop - columns.start), dtype))
            for columns in blocks(n, _PANEL)
        ]
        self.slot_of = np.full(n + 1, -1)  # The extra entry owns the unused slots.
        self.owner = np.full(capacity, n)
        self.last_used = np.zeros(capacity, np.int64)

    def block(self, rows: Array) -> Array:
        return self._values(self.products.left(self.X[rows]), rows)

    def subtract(self, rows: Array, weights: Array, out: Array) -> None:
        moved = np.flatnonzero(weights)
        for batch in blocks(len(moved), min(len(self.owner), 1024)):
            self._subtract_batch(rows[moved[batch]], weights[moved[batch]], out)

    def combine(self, rows: Array, weights: Array, columns: Array | None = None) -> Array:
        left = self.products.left(self.X[rows])
        columns = np.arange(self.X.shape[0]) if columns is None else columns
        panels = blocks(len(columns), max(TILE // max(len(rows), 1), 16))
        return np.hstack([weights @ self._values(left, columns[panel]) for panel in panels])

    def _subtract_batch(self, rows: Array, weights: Array, out: Array) -> None:
        missing = self._reserve(rows)
        left = self.products.left(self.X[missing])
        slots, fresh = self.slot_of[rows], self.slot_of[missing]

        def update(panel: tuple[slice, Array]) -> None:
            columns, store = panel
            if len(missing):
                store[fresh] = self._values(left, columns)
            subtract_rows(store, slots, weights, out[columns])

        on_threads(update, self.panels, self.n_jobs)

    def _reserve(self, rows: Array) -> Array:
        """Give every row a slot, and return those whose values are yet to be computed."""
        now = self.last_used.max() + 1
        cached = self.slot_of[rows] >= 0
        self.last_used[self.slot_of[rows[cached]]] = now
        missing = rows[~cached]
        slots = np.argsort(self.last_used, kind="stable")[: len(missing)]
        self.slot_of[self.owner[slots]] = -1
        self.slot_of[missing], self.owner[slots], self.last_used[slots] = slots, missing, now
        return missing

    def _values(self, left: Matrix, columns: Array | slice) -> Array:
        tile = np.ascontiguousarray(dense(left @ self.products.right[columns].T))
        return self.kernel.finish(tile, tile)


def matrices_that_fit(n: int, dtype: DTypeLike, megabytes: float) -> int:
    """Return how many full kernel matrices of ``n`` rows fit in so many megabytes."""
    return int(megabytes * MEGABYTE) // (n * n * np.dtype(dtype).itemsize)


def kernel_matrices(
    X: Matrix, kernels: Sequence[Kernel], dtype: DTypeLike, megabytes: float, n_jobs: int | None
) -> Iterator[list[KernelMatrix]]:
    """Yield a matrix for each kernel, a few at a time. Each group reuses the last one's memory."""
    n, name = X.shape[0], kernels[0].name
    room = matrices_that_fit(n, dtype, megabytes)
    if name == "precomputed":
        yield [FullMatrix(np.require(dense(X), np.float64, ["C", "W"]))]
    elif name == "linear" and (is_sparse(X) or X.shape[1] < n or not room):
        yield [LinearMatrix(X)]
    elif not room:
        for kernel in kernels:
            yield [RowCache(X, kernel, dtype, megabytes, n_jobs)]
    else:
        # Holding a matrix per thread lets the threads finish together, whatever the fold count.
        at_once = min(room, len(kernels), thread_count(n_jobs))
        products = Products(X, name, dtype)
        shared = np.empty((n, n), dtype) if room > at_once and len(kernels) > at_once else None
        buffers = [np.empty((n, n), dtype) for _ in range(at_once)]
        for group in blocks(len(kernels), at_once):
            targets = list(zip(kernels[group], buffers, strict=False))
            _fill(targets, X, products, shared, group.start > 0, n_jobs)
            yield [FullMatrix(buffer) for _, buffer in targets]


def _fill(
    targets: list[tuple[Kernel, Array]],
    X: Matrix,
    products: Products,
    shared: Array | None,
    shared_is_filled: bool,
    n_jobs: int | None,
) -> None:
    def fill_rows(rows: slice) -> None:
        if shared is None:
            tile = products.of(X[rows])
        else:
            tile = shared[rows]
            if not shared_is_filled:
                tile[...] = products.of(X[rows])
        for kernel, buffer in targets:
            kernel.finish(tile, buffer[rows])

    n = X.shape[0]
    on_threads(fill_rows, blocks(n, max(TILE // n // 2, 64)), n_jobs)


def largest_value(X: Matrix, kernel: Kernel) -> float:
    """Return a bound on the kernel's values. Refuse features that would overflow the solver."""
    with np.errstate(over="ignore"):
        norm = (
            np.abs(X.diagonal()).max() if kernel.name == "precomputed" else squared_norms(X).max()
        )
        poly = kernel.name == "poly"
        largest = (kernel.gamma * norm + abs(kernel.coef0)) ** kernel.degree if poly else norm
    if not largest < (1e300 if kernel.name == "rbf" else 1e27):
        raise InputError(
            f"The {kernel.name} kernel reaches {largest:.3g} on these features, which is too "
            "large to compute with. Scale the features first, for example with StandardScaler."
        )
    return 1.0 if kernel.name == "rbf" else float(largest)


def precision(X: Matrix, kernels: Sequence[Kernel], tol: float, largest_bound: float) -> DTypeLike:
    """Choose single precision, which is twice as fast, if its rounding stays well below ``tol``."""
    if kernels[0].name != "rbf" or tol < 1e-4 or largest_bound > 1e7 * tol:
        return np.float64
    X = compact(X)
    reach = squared_norms(X if is_sparse(X) else X - X.mean(axis=0)).max()
    exponent = reach * max(kernel.gamma for kernel in kernels)
    return np.float32 if exponent < 1e3 and 1e-20 < reach < 1e20 else np.float64
