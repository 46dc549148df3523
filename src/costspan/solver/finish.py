"""Newton steps on the free rows, for when pair updates crawl.

That happens when C is large and the kernel nearly singular. Pair updates still find which rows
are free; on those, the optimum is the solution of a linear system.
"""

import numpy as np
from scipy.linalg.lapack import dgesv

from costspan.arrays import Array

_STEPS = 24


def newton_steps(K: Array, residual: Array, coef: Array, lower: Array, upper: Array) -> Array:
    """Better coefficients for these rows, with the same sum. A row that meets its bound stays."""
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
