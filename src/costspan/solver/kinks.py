"""The compiled loop that follows an SVM's solution from kink to kink.

The bounds move as u = base + t·rate. Each row is at ZERO, at its BOUND, or FREE (the set F).
Bound rows move with their bounds, which adds ``pull`` to df/dt and ``push`` to d(Σa)/dt. The
free rows must stay on the margin and keep Σa = 0:

    K_FF da + db = −pull_F,    Σ da = −push

The other rows are *watched*, in case they reach the margin. Exactly one row changes state per kink.
"""

from typing import NamedTuple

import numpy as np

from costspan.arrays import Array
from costspan.runtime.jit import compiled
from costspan.solver import cholesky
from costspan.solver.loops import gather, subtract_rows

ZERO, BOUND, FREE = 0, 1, 2
_ONES, _PULL = 0, 1  # The right-hand sides that the factor keeps: 1 and −pull_F.
_NEVER = 1e300


class KernelSource(NamedTuple):
    """The kernel of rows i and j is ``values[rows[i], rows[j]] + constant``.

    The constant changes no solution, but it lets K_FF have a Cholesky factor.
    """

    values: Array
    rows: Array
    constant: float


class Near(NamedTuple):
    """The rows that are followed, with the free ones first. ``error`` and ``pull`` get changed."""

    source: KernelSource
    K: Array
    """The rows' kernel values. A row is copied from ``source`` only once it is free."""
    factor: Array
    """An array as large as K, with the Cholesky factor of K_FF in its corner."""
    signs: Array
    base: Array
    rate: Array
    error: Array
    """Each row's f − ym, which is zero on the margin."""
    side: Array
    """The sign that a row's error must keep at the start, or zero if it is free."""
    pull: Array
    push: float
    least_push: float
    """The largest push that counts as rounding."""


class Log(NamedTuple):
    """The solution at the start and at each kink, which are the *steps*."""

    times: Array
    intercepts: Array
    states: Array
    """The state of each row on the way to each step."""
    coefs: Array
    """The coefficients at each step. The loop writes only those of free rows."""


class _Free(NamedTuple):
    """The free rows. The first m entries of each array are in use, in the order of the factor."""

    rows: Array
    coef: Array
    da: Array
    solved: Array


class _Watched(NamedTuple):
    """The watched rows. Only the first n − m entries of ``rows``, ``fall`` and ``K[i]`` count."""

    rows: Array
    fall: Array
    """The rate −df/dt at which each row's decision value falls."""
    K: Array
    """For each free row, its kernel values with these. Side by side, they are quick to add up."""
    side: Array
    """For each row, the sign that its error must keep, or zero if it is passed over."""


@compiled
def follow(near: Near, log: Log, end: float) -> int:
    """Go from the log's first step towards ``t = end``, and return how many steps are in use."""
    signs, rate, push = near.signs, near.rate, near.push
    t, b, state = log.times[0], log.intercepts[0], log.states[0].copy()
    free, watched, m = _sort_rows(near, state, log.coefs[0])
    step, last, came_from = 1, -1, FREE
    while True:
        # With no free row to balance the bound ones, b jumps while t stands still.
        jumping, count = m == 0 and abs(push) > near.least_push, len(state) - m
        db = np.sign(push) if jumping else _direction(near.factor, free, m, push)
        for p in range(count):
            watched.fall[p] = -db if jumping else -db - near.pull[watched.rows[p]]
        subtract_rows(watched.K, free.rows[:m], free.da[:m], watched.fall[:count])

        length, index, new = _next_kink(near, free, watched, m, t, last, came_from)
        if jumping:
            length = length if index >= 0 else 1 + abs(b)  # A row that is not near will end it.
        elif length >= end - t:
            length, t, index = end - t, end, -1
        else:
            t += length
        b += length * db
        for p in range(count):
            near.error[watched.rows[p]] -= length * watched.fall[p]
        for k in range(m):
            free.coef[k] += length * free.da[k]
            log.coefs[step, free.rows[k]] = free.coef[k]
        for i in range(len(state)):
            log.states[step, i] = state[i]
        log.times[step], log.intercepts[step] = t, b
        if index < 0 or step + 1 == len(log.times):
            return step + 1

        row = watched.rows[index] if new == FREE else free.rows[index]
        old = state[row]
        if new == FREE:
            if not _set_free(near, free, watched, m, index):
                watched.side[row] = 0.0  # It depends on F, so only rounding brought it here.
                continue
            free.coef[m] = (old == BOUND) * signs[row] * (near.base[row] + t * rate[row])
            index, m = m, m + 1
        joined = ((new == BOUND) - (old == BOUND)) * signs[row] * rate[row]
        if joined != 0.0:
            push += joined
            _add_pull(near, free, index, joined)
        if new != FREE:
            _set_watched(near, free, watched, m, index)
            m -= 1
        state[row] = new
        for i in range(len(state)):  # Rows that depended on F may no longer do so.
            if new != FREE or i == last:
                watched.side[i] = signs[i] * ((state[i] == ZERO) - (state[i] == BOUND))
        watched.side[row] = 0.0  # It moves away from the margin, so it cannot be the next to enter.
        step, last, came_from = step + 1, row, old


@compiled
def copy_rows(source: KernelSource, first: int, stop: int, K: Array) -> None:
    """Copy the kernel rows from ``first`` up to ``stop`` into K."""
    for i in range(first, stop):
        values = source.values[source.rows[i]]
        for j in range(len(K)):
            K[i, j] = values[np.uint64(source.rows[j])] + source.constant


@compiled
def _sort_rows(near: Near, state: Array, coef: Array) -> tuple[_Free, _Watched, int]:
    n, m = len(state), 0
    free = _Free(np.empty(n, np.int64), np.empty(n), np.empty(n), np.empty((2, n)))
    watched = _Watched(np.empty(n, np.int64), np.empty(n), np.empty((n, n)), near.side.copy())
    for i in range(n):
        if state[i] == FREE:
            free.rows[i], free.coef[i] = i, coef[i]
            free.solved[_ONES, i], free.solved[_PULL, i] = 1.0, -near.pull[i]
            m += 1
        else:
            watched.rows[i - m] = i
    for i in range(m):
        gather(near.K[i], watched.rows[: n - m], watched.K[i])
    for line in range(2):
        cholesky.solve_forwards(near.factor, free.solved[line, :m])
    return free, watched, m


@compiled
def _direction(factor: Array, free: _Free, m: int, push: float) -> float:
    """Fill ``free.da`` and return db."""
    ones, pull = free.solved[_ONES], free.solved[_PULL]
    surplus, weight = push, 0.0
    for k in range(m):
        surplus += ones[k] * pull[k]
        weight += ones[k] * ones[k]
    db = surplus / weight if m else 0.0
    for k in range(m):
        free.da[k] = pull[k] - db * ones[k]
    cholesky.solve_backwards(factor, free.da[:m])
    return db


@compiled
def _next_kink(
    near: Near, free: _Free, watched: _Watched, m: int, t: float, last: int, came_from: int
) -> tuple[float, int, int]:
    """Return the distance to the next kink, the index of the row that changes, and its state."""
    noise = 1e-15  # About what rounding adds to a row's speed.
    for k in range(m):
        noise += 1e-15 * abs(free.da[k]) * near.K[free.rows[k], free.rows[k]]
    length, index, new = _NEVER, -1, FREE
    for p in range(len(watched.rows) - m):
        i = np.uint64(watched.rows[p])
        closing, distance = watched.side[i] * watched.fall[p], watched.side[i] * near.error[i]
        if (max(distance, 0.0) < closing * length) and (closing > noise):
            length, index = max(distance, 0.0) / closing, p
    for k in range(m):
        i = np.uint64(free.rows[k])
        alpha, rising = near.signs[i] * free.coef[k], near.signs[i] * free.da[k]
        room, closing = max(near.base[i] + t * near.rate[i] - alpha, 0.0), rising - near.rate[i]
        barred = came_from if i == last else FREE  # Only rounding could send it straight back.
        if max(alpha, 0.0) < -rising * length and barred != ZERO:
            length, index, new = max(alpha, 0.0) / -rising, k, ZERO
        if room < closing * length and barred != BOUND:
            length, index, new = room / closing, k, BOUND
    return length, index, new


@compiled
def _set_free(near: Near, free: _Free, watched: _Watched, m: int, index: int) -> bool:
    """Make a watched row the last free one, unless the factor would become singular."""
    row, others = watched.rows[index], len(watched.rows) - m - 1
    column = np.empty(m)
    copy_rows(near.source, row, row + 1, near.K)
    gather(near.K[row], free.rows[:m], column)
    free.solved[_ONES, m], free.solved[_PULL, m] = 1.0, -near.pull[row]
    if not cholesky.append(near.factor, free.solved, column, near.K[row, row]):
        return False
    free.rows[m], watched.rows[index] = row, watched.rows[others]
    for i in free.rows[:m]:
        watched.K[i, index] = watched.K[i, others]
    gather(near.K[row], watched.rows[:others], watched.K[row])
    return True


@compiled
def _set_watched(near: Near, free: _Free, watched: _Watched, m: int, index: int) -> None:
    """Make a free row the last watched one."""
    row, others = free.rows[index], len(watched.rows) - m
    cholesky.remove(near.factor, free.solved, m, index)
    for k in range(index, m - 1):
        free.rows[k], free.coef[k] = free.rows[k + 1], free.coef[k + 1]
    watched.rows[others] = row
    for i in free.rows[: m - 1]:
        watched.K[i, others] = near.K[row, i]


@compiled
def _add_pull(near: Near, free: _Free, index: int, rate: float) -> None:
    """Update the pull for a free row that has just left its bound, or is about to join it."""
    values = near.K[free.rows[index]]
    for i in range(len(values)):
        near.pull[i] += rate * values[i]
    for k in range(index + 1):  # R⁻ᵀ turns its kernel values into its column of R.
        free.solved[_PULL, k] -= rate * near.factor[k, index]
