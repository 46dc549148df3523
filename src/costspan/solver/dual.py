"""The dual solver behind every SVM in costspan.

With signs y, margins m, bounds u and signed coefficients a, it solves

    minimise ½ aᵀKa − Σ mᵢ yᵢ aᵢ    subject to Σ aᵢ = 0 and 0 ≤ yᵢ aᵢ ≤ uᵢ

for f(x) = Σ aᵢ k(xᵢ, x) + b. A row with uᵢ = 0 takes no part, but its residual is kept up to
date with the others, so held-out rows are scored at no extra cost.

Pair updates (SMO) converge slowly when C is large and the kernel is nearly singular. They still
find which rows are free, and :func:`newton_steps` then solves a linear system for those rows.
"""

import numpy as np
from scipy.linalg.lapack import dgesv

from costspan.arrays import Array
from costspan.runtime.parallel import checkpoint
from costspan.solver import boxes, smo
from costspan.solver.matrices import FullMatrix, KernelMatrix

_STEPS = 24

# A part is slower to set up than a working set in memory, so its violation must shrink further.
_PART_REDUCTION = 0.05


def newton_steps(K: Array, residual: Array, coef: Array, lower: Array, upper: Array) -> Array:
    """Improve these rows' coefficients and keep their sum. A row that meets its bound stays."""
    coef, residual = coef.copy(), residual.copy()
    for _ in range(_STEPS):
        free = np.flatnonzero((lower < coef) & (coef < upper))
        if len(free) < 2:
            break
        block, wish = K[np.ix_(free, free)], residual[free] - residual[free].mean()
        ridge = 1e-13 * np.abs(block.diagonal()).max() + 1e-100
        *_, solved, singular = dgesv(
            block + ridge * np.eye(len(free)), np.c_[wish, np.ones(len(free))]
        )
        direction = solved[:, 0] * solved[:, 1].sum() - solved[:, 1] * solved[:, 0].sum()
        direction -= direction.mean()
        if singular or not abs(gain := direction @ wish) > 0:
            break
        # A line search on the true quadratic keeps this a descent, whatever rounding did to K.
        direction /= gain
        curvature = direction @ block @ direction
        limit = np.where(direction > 0, upper[free], lower[free])
        with np.errstate(divide="ignore"):
            room = np.abs((limit - coef[free]) / direction)
        length = min(room.min(), 1 / curvature if curvature > 0 else np.inf)
        moved = np.where(room <= length, limit, coef[free] + length * direction)
        residual -= (moved - coef[free]) @ K[free]
        coef[free] = moved
        if length < room.min():
            break
    return coef.clip(lower, upper)


class Dual:
    """A solution that can be moved to new bounds and solved again from where it stands."""

    def __init__(self, matrix: KernelMatrix, signs: Array, margins: Array | float = 1.0) -> None:
        n = len(signs)
        self.matrix, self.signs = matrix, signs
        self.target = signs * margins
        self.residual = self.target.copy()
        self.coef, self.lower, self.upper = np.zeros(n), np.zeros(n), np.zeros(n)
        self.n_iter = 0
        self._working_set, self._count = np.empty(smo.LARGEST_SET, np.int64), 0

    def set_bounds(self, bounds: Array) -> None:
        """Change u, keeping as much of the solution as is useful."""
        boxes.change(self.signs * bounds, self.target, *self._state)
        self.move_to(self.coef)

    def move_to(self, coef: Array) -> None:
        """Start from the feasible point next to ``coef``."""
        coef = coef.copy()
        if excess := boxes.clip(coef, self.lower, self.upper):
            self._balance(coef, excess)
        rows, steps = boxes.moves(self.coef, coef)
        if len(rows):
            self.matrix.subtract(rows, steps, self.residual)
        self.coef = coef

    def _balance(self, coef: Array, excess: float) -> None:
        """Restore Σ a = 0 in place, moving the rows that lose least by it."""
        limit = self.lower if excess > 0 else self.upper
        order = np.argsort(np.sign(excess) * self.residual, kind="stable")
        reached = np.cumsum(np.abs(coef - limit)[order])
        last = min(int(np.searchsorted(reached, abs(excess))), len(order) - 1)
        coef[order[:last]] = limit[order[:last]]
        coef[order[last]] -= coef.sum()
        np.clip(coef, self.lower, self.upper, out=coef)

    def solve(self, tol: float, max_iter: int) -> bool:
        """Take at most ``max_iter`` pair updates, and say whether the violation fell to ``tol``."""
        self.n_iter = 0
        while self._violation() > tol:
            checkpoint()
            if isinstance(self.matrix, FullMatrix):
                steps = self._descend(self.matrix.values, tol, max_iter - self.n_iter)
            else:
                steps = self._solve_part(tol, max_iter - self.n_iter)
            if steps == 0:
                return False
            self.n_iter += steps
        return True

    @property
    def _state(self) -> tuple[Array, Array, Array, Array]:
        return self.residual, self.coef, self.lower, self.upper

    def _violation(self) -> float:
        top, bottom = smo.extremes(*self._state)
        return top - bottom

    def _descend(self, values: Array, tol: float, budget: int) -> int:
        steps, self._count, crawled = smo.descend(
            values, *self._state, tol, budget, self._working_set, self._count
        )
        if crawled:
            rows = self._working_set[: self._count]
            block = self.matrix.block(rows).astype(np.float64)
            self._assign(rows, newton_steps(block, *(own[rows] for own in self._state)))
        return steps

    def _solve_part(self, tol: float, budget: int) -> int:
        """Solve the next working set as a problem of its own, whose matrix does fit in memory."""
        top, bottom = smo.extremes(*self._state)
        self._count = smo.choose_rows(
            *self._state, top, bottom, self._working_set, self._count, smo.WORKING_SET, smo.KEPT
        )
        rows = self._working_set[: self._count]
        part = Dual(FullMatrix(self.matrix.block(rows)), self.signs[rows])
        part.residual, part.coef, part.lower, part.upper = (own[rows] for own in self._state)
        part.solve(max(_PART_REDUCTION * (top - bottom), 0.8 * tol), min(smo.PATIENCE, budget))
        self._assign(rows, part.coef)
        return part.n_iter

    def _assign(self, rows: Array, coef: Array) -> None:
        self.matrix.subtract(rows, coef - self.coef[rows], self.residual)
        self.coef[rows] = coef

    def intercept(self) -> float:
        """Return the intercept b of the current solution."""
        return boxes.intercept(*self._state)

    def scores(self, rows: Array, intercept: float) -> Array:
        """Return the decision values f at the given training rows."""
        return self.target[rows] - self.residual[rows] + intercept
