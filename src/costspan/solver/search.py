"""Train many SVMs on one set of rows: for every kernel, every C and every set of row bounds.

All jobs share each kernel matrix, since a fold or a CODIS round only changes the bounds. Within a
job, each C starts from the last. Starting from another fold or another width was measured to
save no more than that, and would chain tasks that can otherwise run side by side.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike
from sklearn.exceptions import ConvergenceWarning

from costspan.arrays import Array, Matrix, blocks
from costspan.model_selection.duplicates import row_hashes, with_labels
from costspan.runtime.parallel import is_distributed, on_threads, on_workers, serial_blas
from costspan.solver import boxes, linear
from costspan.solver.dual import Dual
from costspan.solver.kernels import Kernel
from costspan.solver.matrices import (
    KernelMatrix,
    LinearMatrix,
    RowCache,
    kernel_matrices,
    largest_value,
    matrices_that_fit,
    precision,
)

C_GRID = (0.01, 0.1, 1.0, 10.0, 100.0)
"""Liu and Zhou's values of C."""


@dataclass(frozen=True)
class FitJob:
    """One training: each row's bound at C = 1, zero if it takes no part, and the rows to score."""

    bounds: Array
    scored: Array = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def from_rows(cls, rows: Array, bounds: Array, scored: Array) -> "FitJob":
        """Make the job that trains on ``rows`` only. A row that is listed twice counts twice."""
        return cls(bounds * np.bincount(rows, minlength=len(bounds)), scored)

    def merged(self, kinds: Array) -> "FitJob":
        """Return the same job, with all the equal rows of each kind merged into one."""
        return FitJob(np.bincount(kinds, self.bounds), kinds[self.scored])


@dataclass(frozen=True)
class Fit:
    """The solution of one job, at one kernel and one C."""

    coef: Array
    """The signed coefficient of each row. It is empty unless the search keeps them."""
    intercept: float
    scores: Array
    n_iter: int
    converged: bool


Fits = list[list[list[Fit]]]
"""Indexed by kernel, job and C."""


@dataclass(frozen=True)
class Search:
    """The rows and the solver's parameters that the fits share. ``cache_size`` is in megabytes."""

    X: Matrix
    signs: Array
    margins: Array | float = 1.0
    tol: float = 1e-3
    max_iter: int | None = None
    cache_size: float = 1024
    n_jobs: int | None = None
    keep_coef: bool = False

    def run(
        self,
        kernels: Sequence[Kernel],
        jobs: Sequence[FitJob],
        Cs: Sequence[float],
        advance: Callable[..., None] = lambda steps=1: None,
    ) -> Fits:
        """Solve every combination, calling ``advance`` for each kernel and job that is done."""
        # Equal rows act as one with the sum of their bounds, which gives the same scores sooner.
        if not self.keep_coef and kernels[0].name != "precomputed":
            first, kinds = _equal_rows(self.X, self.signs * self.margins)
            if len(first) < len(kinds):
                jobs = [job.merged(kinds) for job in jobs]
                return self._subset(first).run_distinct(kernels, jobs, Cs, advance)
        return self.run_distinct(kernels, jobs, Cs, advance)

    def _subset(self, rows: Array) -> "Search":
        margins = np.broadcast_to(self.margins, len(self.signs))[rows]
        return replace(self, X=self.X[rows], signs=self.signs[rows], margins=margins)

    def run_distinct(
        self,
        kernels: Sequence[Kernel],
        jobs: Sequence[FitJob],
        Cs: Sequence[float],
        advance: Callable[..., None],
    ) -> Fits:
        """Do what :meth:`run` does, once equal rows have been merged."""
        largest = max(largest_value(self.X, kernel) for kernel in kernels)
        dtype = precision(self.X, kernels, self.tol, max(Cs) * max(j.bounds.max() for j in jobs))
        solve = partial(self._run_here, Cs=Cs, dtype=dtype, largest=largest)
        if not is_distributed():
            fits = solve((kernels, jobs), advance=advance)
        elif len(kernels) == 1 and matrices_that_fit(len(self.signs), dtype, self.cache_size):
            parts = on_workers(solve, [(kernels, [job]) for job in jobs], self.n_jobs, advance)
            fits = [[part[0][0] for part in parts]]
        else:
            shares = [([kernel], jobs) for kernel in kernels]
            parts = on_workers(solve, shares, self.n_jobs, lambda: advance(len(jobs)))
            fits = [part[0] for part in parts]
        self._warn_if_unconverged(fits)
        return fits

    def run_one(
        self,
        kernel: Kernel,
        jobs: Sequence[FitJob],
        C: float,
        advance: Callable[..., None] = lambda steps=1: None,
    ) -> list[Fit]:
        """Return a fit for each job, at one kernel and one C."""
        by_job = self.run([kernel], jobs, [C], advance)[0]
        return [by_C[0] for by_C in by_job]

    def _run_here(
        self,
        share: tuple[Sequence[Kernel], Sequence[FitJob]],
        Cs: Sequence[float],
        dtype: DTypeLike,
        largest: float,
        advance: Callable[..., None] = lambda: None,
    ) -> Fits:
        def run_job(task: tuple[KernelMatrix, FitJob]) -> list[Fit]:
            fits = self._solve_each_C(*task, Cs, largest)
            advance()
            return fits

        kernels, jobs = share
        done: list[list[Fit]] = []
        # The last kernels are the narrowest and slowest. Threads idle less if those go first.
        with serial_blas():
            for group in kernel_matrices(
                self.X, kernels[::-1], dtype, self.cache_size, self.n_jobs
            ):
                threads = 1 if isinstance(group[0], RowCache) else self.n_jobs
                done += on_threads(run_job, [(K, job) for K in group for job in jobs], threads)
                del group  # A row cache must be freed before the next is filled.
        return [done[own] for own in reversed(blocks(len(done), len(jobs)))]

    def _solve_each_C(
        self, matrix: KernelMatrix, job: FitJob, Cs: Sequence[float], largest: float
    ) -> list[Fit]:
        # Calling the first row's class +1 makes swapping the classes an exact symmetry.
        side = self.signs[0]
        dual = Dual(matrix, side * self.signs, self.margins)
        max_iter = self.max_iter or 500 * max(len(self.signs), 1000)
        fits = []
        for C in Cs:
            dual.set_bounds(C * job.bounds)
            steps = 0
            few_features = self.X.shape[1] <= linear.MAX_FEATURES
            if isinstance(matrix, LinearMatrix) and few_features and not self.max_iter:
                steps = linear.seed(dual, matrix.X, self.tol)
            converged = dual.solve(self.tol, max_iter)
            # With huge kernel values the residuals are rounding noise, however small they look.
            converged &= 1e-16 * largest * boxes.largest(dual.coef) < max(self.tol, 1e-6)
            b = dual.intercept()
            coef = side * dual.coef if self.keep_coef else np.empty(0)
            scores = side * dual.scores(job.scored, b)
            fits.append(Fit(coef, side * b, scores, steps + dual.n_iter, converged))
        return fits

    def _warn_if_unconverged(self, fits: Fits) -> None:
        converged = [fit.converged for kernel in fits for job in kernel for fit in job]
        if not all(converged):
            warnings.warn(
                f"{converged.count(False)} of {len(converged)} SVM fits stopped before reaching "
                f"tol={self.tol:g}. Scaling the features (StandardScaler) usually cures this; "
                "otherwise lower C or raise max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )


def _equal_rows(X: Matrix, targets: Array) -> tuple[Array, Array]:
    """Return the first of each set of equal rows, in order, and the set that each row is in."""
    hashes = with_labels(row_hashes(X), targets > 0)
    _, first, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    own, originals = np.arange(len(targets)), first[kinds]
    # The hashes overlook the margins, and the last few bits of a number.
    later = np.flatnonzero(originals != own)
    is_unequal = np.ravel((X[later] != X[originals[later]]).sum(axis=1)) > 0
    is_unequal |= targets[later] != targets[originals[later]]
    originals[later[is_unequal]] = later[is_unequal]
    return np.unique(originals, return_inverse=True)
