"""Change the bounds of the dual problem, and read off its solution. ``smo`` defines the terms.

These few passes over the rows are compiled for the sake of threads. As dozens of NumPy calls, each
of which gives up the GIL and waits to get it back, they make a small search a fifth slower.
"""

import numpy as np

from costspan.arrays import Array
from costspan.runtime.jit import compiled

_HUGE = 1e300


@compiled
def change(
    signed_bounds: Array, target: Array, residual: Array, coef: Array, lower: Array, upper: Array
) -> None:
    """Put new bounds in place. A solution that is mostly at its bounds grows with them.

    A mostly free one has stopped growing, and stays as it is.
    """
    at_bounds = total = old_reach = new_reach = 0.0
    for i in range(len(coef)):
        total += abs(coef[i])
        at_bounds += 0.0 if lower[i] < coef[i] < upper[i] else abs(coef[i])
        old_reach = max(old_reach, upper[i] - lower[i])
        new_reach = max(new_reach, abs(signed_bounds[i]))
        lower[i], upper[i] = min(signed_bounds[i], 0.0), max(signed_bounds[i], 0.0)
    if 2 * at_bounds > total:
        growth = new_reach / old_reach
        for i in range(len(coef)):
            coef[i] *= growth
            residual[i] = target[i] - growth * (target[i] - residual[i])


@compiled
def clip(coef: Array, lower: Array, upper: Array) -> float:
    """Put each row that is beyond a bound, or within rounding of one, on it.

    Returns the sum that results, or zero if that is mere rounding.
    """
    excess = total = 0.0
    for i in range(len(coef)):
        if coef[i] >= upper[i] * (1 - 1e-12):
            coef[i] = upper[i]
        if coef[i] <= lower[i] * (1 - 1e-12):
            coef[i] = lower[i]
        excess += coef[i]
        total += abs(coef[i])
    return excess if abs(excess) > 1e-13 * total else 0.0


@compiled
def moves(old: Array, new: Array) -> tuple[Array, Array]:
    """Return the rows that differ by more than rounding, and by how much."""
    rows, steps, count = np.empty(len(new), np.int64), np.empty(len(new)), 0
    for i in range(len(new)):
        rows[count], steps[count] = i, new[i] - old[i]
        count += abs(steps[count]) > 1e-14 * abs(new[i])
    return rows[:count], steps[:count]


@compiled
def largest(coef: Array) -> float:
    """Return the largest absolute coefficient."""
    size = 0.0
    for i in range(len(coef)):
        size = max(size, abs(coef[i]))
    return size


@compiled
def intercept(residual: Array, coef: Array, lower: Array, upper: Array) -> float:
    """Return the free rows' intercept b or, if no row is free, the middle of its optimal range."""
    rounding = 1e-10 * largest(coef)  # Rounding in Σ a = 0 must not free a row.
    total, free, top, bottom = 0.0, 0, -_HUGE, _HUGE
    for i in range(len(coef)):
        slack = min(rounding, 1e-6 * (upper[i] - lower[i]))
        can_rise, can_fall = coef[i] < upper[i] - slack, coef[i] > lower[i] + slack
        if can_rise and can_fall:
            total += residual[i]
            free += 1
        elif can_rise:
            top = max(top, residual[i])
        elif can_fall:
            bottom = min(bottom, residual[i])
    if free:
        return total / free
    if bottom == _HUGE:
        return top
    return bottom if top == -_HUGE else (top + bottom) / 2
