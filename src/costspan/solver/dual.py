"""The dual solver behind every SVM in costspan.

With signs y, margins m, bounds u and signed coefficients a, it solves

    minimise ½ aᵀKa − Σ mᵢ yᵢ aᵢ    subject to Σ aᵢ = 0 and 0 ≤ yᵢ aᵢ ≤ uᵢ

for f(x) = Σ aᵢ k(xᵢ, x) + b. A row with uᵢ = 0 takes no part, but its residual is kept up to
date with the others, so held-out rows are scored for free.
"""

import numpy as np

from costspan.arrays import Array
from costspan.runtime.parallel import checkpoint
from costspan.solver import smo
from costspan.solver.finish import newton_steps
from costspan.solver.matrices import KernelMatrix

_WORKING_SET = 384
_PATIENCE = 100  # Pair updates per row of a working set, before Newton steps take over.
_INNER_REDUCTION = 0.05  # A working set is solved until its violation shrinks to this share.


class Dual:
    """A solution that can be moved to new bounds and solved again from where it stands."""

    def __init__(self, matrix: KernelMatrix, signs: Array, margins: Array | float = 1.0) -> None:
        n = len(signs)
        self.matrix, self.signs = matrix, signs
        self.target = signs * margins
        self.residual = self.target.copy()
        self.coef, self.lower, self.upper = np.zeros(n), np.zeros(n), np.zeros(n)
        self.n_iter = 0

    def set_bounds(self, bounds: Array) -> None:
        """Change u, keeping as much of the solution as is useful."""
        previous = (self.upper - self.lower).max()
        held = (self.coef == self.lower) | (self.coef == self.upper)
        mostly_bound = 2 * np.abs(self.coef[held]).sum() > np.abs(self.coef).sum()
        self.lower = np.minimum(self.signs * bounds, 0.0)
        self.upper = np.maximum(self.signs * bounds, 0.0)
        if mostly_bound:
            # Such a solution grows with its bounds. A mostly free one has stopped growing.
            growth = bounds.max() / previous
            self.coef *= growth
            self.residual = self.target - growth * (self.target - self.residual)
        self.move_to(self.coef)

    def move_to(self, coef: Array) -> None:
        """Start from the feasible point next to ``coef``."""
        coef = np.where(coef >= self.upper * (1 - 1e-12), self.upper, coef)
        coef = np.where(coef <= self.lower * (1 - 1e-12), self.lower, coef)
        change = self._balanced(coef) - self.coef
        moved = np.flatnonzero(np.abs(change) > 1e-14 * np.abs(coef))
        if len(moved):
            self.matrix.subtract(moved, change[moved], self.residual)
        self.coef = coef

    def _balanced(self, coef: Array) -> Array:
        """Restore Σ a = 0 in place, moving the rows that lose least by it."""
        excess = coef.sum()
        if abs(excess) > 1e-13 * np.abs(coef).sum():
            limit = self.lower if excess > 0 else self.upper
            order = np.argsort(np.sign(excess) * self.residual, kind="stable")
            reached = np.cumsum(np.abs(coef - limit)[order])
            last = min(int(np.searchsorted(reached, abs(excess))), len(order) - 1)
            coef[order[:last]] = limit[order[:last]]
            coef[order[last]] -= coef.sum()
            np.clip(coef, self.lower, self.upper, out=coef)
        return coef

    def solve(self, tol: float, max_iter: int) -> bool:
        """Take at most ``max_iter`` pair updates, and say whether the violation fell to ``tol``."""
        n, dtype = len(self.coef), self.matrix.dtype
        size = min(_WORKING_SET, (n + 31) // 32 * 32)
        rows, keys, change = np.empty(size, np.int64), np.empty((2, n), np.int32), np.empty(size)
        block, work = np.empty((size, size), dtype), np.empty((5, size), dtype)
        state = (self.residual, self.coef, self.lower, self.upper)
        count = self.n_iter = 0
        while True:
            checkpoint()
            top, bottom = smo.extremes(*state)
            if top - bottom <= tol:
                return True
            count = smo.choose_rows(*state, top, bottom, rows, count, keys)
            chosen = rows[:count]
            goal = max(_INNER_REDUCTION * (top - bottom), 0.8 * tol)
            budget = min(_PATIENCE * size, max_iter - self.n_iter)
            centre, scratch = (top + bottom) / 2, (block, work, change)
            steps = smo.solve_rows(
                *self.matrix.view(chosen), chosen, *state, centre, goal, budget, *scratch
            )
            if steps == 0:
                return False
            self.matrix.subtract(chosen, change[:count], self.residual)
            self.n_iter += steps
            if steps == _PATIENCE * size:
                self._finish(chosen)

    def _finish(self, rows: Array) -> None:
        rows = rows[(self.lower[rows] < self.coef[rows]) & (self.coef[rows] < self.upper[rows])]
        if len(rows) > 1:
            matrix, index = self.matrix.view(rows)
            block = matrix[np.ix_(index, index)].astype(np.float64)
            state = (values[rows] for values in (self.residual, self.coef, self.lower, self.upper))
            better = newton_steps(block, *state)
            self.matrix.subtract(rows, better - self.coef[rows], self.residual)
            self.coef[rows] = better

    def intercept(self) -> float:
        """The free rows' b or, when no row is free, the midpoint of its optimal interval."""
        slack = 1e-10 * np.abs(self.coef).max()  # Rounding in Σ a = 0 must not free a row.
        slack = np.minimum(slack, 1e-6 * (self.upper - self.lower))
        can_rise, can_fall = self.coef < self.upper - slack, self.coef > self.lower + slack
        if (free := can_rise & can_fall).any():
            return float(self.residual[free].mean())
        ends = [self.residual[can_rise].max()] if can_rise.any() else []
        ends += [self.residual[can_fall].min()] if can_fall.any() else []
        return float(np.mean(ends))

    def scores(self, rows: Array, intercept: float) -> Array:
        """f at the given rows."""
        return self.target[rows] - self.residual[rows] + intercept
