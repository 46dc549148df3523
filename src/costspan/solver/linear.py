"""A near-exact start for the dual solver when the kernel is linear and the features are few.

Pair updates crawl on a low-rank kernel with a large C. The proximal point method on the dual does
not: each of its steps is a smooth problem in (w, b) alone, which Newton's method solves from the
few rows near the margin. At (w, b), and for a step σ from a₀, the coefficients are

    a = clip(a₀ + σ (ym − Xw − b), lower, upper)

and the gradient is (w − Xᵀa, −Σ a).
"""

import numpy as np
from scipy.optimize import brentq

from costspan.arrays import Array, Matrix, dense
from costspan.runtime.parallel import checkpoint
from costspan.solver import smo
from costspan.solver.dual import Dual

MAX_FEATURES = 1000
_STEPS, _NEWTON_STEPS, _GROWTH = 30, 40, 4.0


def seed(dual: Dual, X: Matrix, tol: float) -> int:
    """Move ``dual`` to within about ``tol`` of its optimum, and return the Newton steps taken."""
    lower, upper, centre = dual.lower, dual.upper, dual.coef
    w, errors = X.T @ centre, dual.residual - dual.intercept()
    sigma, steps = float((upper - lower).mean()), 0
    for _ in range(_STEPS):
        before = steps
        for _ in range(_NEWTON_STEPS):
            steps += 1
            checkpoint()
            wanted = centre + sigma * errors
            coef = np.clip(wanted, lower, upper)
            free = (lower < wanted) & (wanted < upper)
            gradient = np.append(w - X.T @ coef, -coef.sum())
            direction = _newton_direction(X[free], gradient, sigma)
            shift = X @ direction[:-1] + direction[-1]
            length = _line_search(w, direction[:-1], shift, wanted, sigma, lower, upper)
            w, errors = w + length * direction[:-1], errors - length * shift
            moved = centre + sigma * errors
            # A full step that leaves the same rows free has solved a quadratic exactly.
            if length == 0 or (free == ((lower < moved) & (moved < upper))).all():
                break
        centre = np.clip(centre + sigma * errors, lower, upper)
        top, bottom = smo.extremes(errors, centre, lower, upper)
        # Once the free rows have settled, each further digit is nearly free, so finish exactly.
        if top - bottom < (tol / 2 if steps - before > 1 else min(tol / 2, 1e-9)):
            break
        sigma *= _GROWTH
    dual.move_to(centre)
    return steps


def _newton_direction(X: Matrix, gradient: Array, sigma: float) -> Array:
    n, d = X.shape
    hessian = np.empty((d + 1, d + 1))
    hessian[:d, :d] = dense(X.T @ X) + np.eye(d) / sigma
    hessian[d, :d] = hessian[:d, d] = X.T @ np.ones(n)
    hessian[d, d] = max(n, 1)  # With no free row, b is left to the line search.
    hessian[np.diag_indices(d + 1)] *= 1 + 1e-13
    return -np.linalg.solve(hessian, gradient) / sigma


def _line_search(
    w: Array, dw: Array, shift: Array, wanted: Array, sigma: float, lower: Array, upper: Array
) -> float:
    """Minimise exactly along a direction, at the root of a rising, piecewise linear slope."""
    start, rate, push = w @ dw, dw @ dw, sigma * shift

    def slope(length: float) -> float:
        return start + length * rate - shift @ np.clip(wanted - length * push, lower, upper)

    if not slope(0.0) < 0:
        return 0.0
    low, high = 0.0, 1.0
    while slope(high) < 0:
        if high > 1e9:
            return high
        low, high = high, 4 * high
    return brentq(slope, low, high, xtol=1e-12, rtol=1e-6, disp=False)
