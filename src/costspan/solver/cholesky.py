"""Update a Cholesky factor as rows join a set F and leave it.

The first m rows and columns of ``factor`` hold the upper triangular R with RᵀR = K_FF, the kernel
matrix of the m rows of F. Each row of ``solved`` holds R⁻ᵀv for a right-hand side v that is kept,
so that solving K_FF x = v takes only the second of its two substitutions.
"""

import numpy as np

from costspan.arrays import Array
from costspan.runtime.jit import compiled

_LEAST_PIVOT = 1e-13  # Of the row's own kernel value. Less than that is rounding.


@compiled
def solve_forwards(factor: Array, vector: Array) -> None:
    """Replace ``vector`` by R⁻ᵀ vector."""
    m = len(vector)
    for k in range(m):
        value = vector[k] = vector[k] / factor[k, k]
        later, rest = factor[k, k + 1 : m], vector[k + 1 :]
        for j in range(len(rest)):
            rest[j] -= value * later[j]


@compiled
def solve_backwards(factor: Array, vector: Array) -> None:
    """Replace ``vector`` by R⁻¹ vector. Each row waits for the one below, so they go in fours."""
    m = len(vector)
    for stop in range(m, 0, -4):
        first, known = max(stop - 4, 0), vector[stop:]
        end = m
        if stop - first == 4:
            row0, row1 = factor[first, stop:m], factor[first + 1, stop:m]
            row2, row3 = factor[first + 2, stop:m], factor[first + 3, stop:m]
            sum0 = sum1 = sum2 = sum3 = 0.0
            for j in range(len(known)):
                sum0, sum1 = sum0 + row0[j] * known[j], sum1 + row1[j] * known[j]
                sum2, sum3 = sum2 + row2[j] * known[j], sum3 + row3[j] * known[j]
            for k, total in enumerate((sum0, sum1, sum2, sum3), first):
                vector[k] -= total
            end = stop
        for k in range(stop - 1, first - 1, -1):
            total = vector[k]
            for j in range(k + 1, end):
                total -= factor[k, j] * vector[j]
            vector[k] = total / factor[k, k]


@compiled
def append(factor: Array, solved: Array, column: Array, own: float) -> bool:
    """Add a row, unless it depends on the others. ``column`` is its kernel values with them.

    Its entries of the right-hand sides must already be in ``solved``.
    """
    m, pivot = len(column), own
    solve_forwards(factor, column)
    for k in range(m):
        factor[k, m] = column[k]
        pivot -= column[k] * column[k]
    if pivot <= _LEAST_PIVOT * own:
        return False
    factor[m, m] = np.sqrt(pivot)
    for line in range(len(solved)):
        total = solved[line, m]
        for k in range(m):
            total -= column[k] * solved[line, k]
        solved[line, m] = total / factor[m, m]
    return True


@compiled
def remove(factor: Array, solved: Array, m: int, gone: int) -> None:
    """Drop column ``gone`` of m, and rotate the rest back to triangular form."""
    for k in range(m):
        tail = factor[k, max(gone, k - 1) : m]
        for j in range(len(tail) - 1):
            tail[j] = tail[j + 1]
    for k in range(gone, m - 1):
        upper, lower = factor[k, k : m - 1], factor[k + 1, k : m - 1]
        length = np.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cos, sin = upper[0] / length, lower[0] / length
        for j in range(len(upper)):
            upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]
        for line in range(len(solved)):
            above, below = solved[line, k], solved[line, k + 1]
            solved[line, k] = cos * above + sin * below
            solved[line, k + 1] = cos * below - sin * above
