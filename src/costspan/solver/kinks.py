"""The compiled loop that follows an SVM's solution from kink to kink.

The bounds move as u = base + t·rate. Each row is at ZERO, at its BOUND, or FREE (the set F).
Bound rows move with their bounds, which adds ``pull`` to df/dt and ``push`` to d(Σa)/dt. The
free rows must stay on the margin and keep Σa = 0:

    K_FF da + db = −pull_F,    Σ da = −push

Adding a constant ``ridge`` to every kernel value leaves that solution unchanged, and makes the
matrix positive definite whenever the system is regular. ``factor`` is its upper Cholesky factor,
updated as rows come and go. Exactly one row changes state per kink.
"""

import numpy as np

from costspan.arrays import Array
from costspan.runtime.jit import compiled

ZERO, BOUND, FREE = 0, 1, 2
ARRIVED, LOG_FULL, NEEDS_ROW, NEEDS_ROOM, STUCK = range(5)
# Places in the two arrays of scalars that survive between calls.
TIME, INTERCEPT, PUSH = range(3)
N_FREE, N_KINKS, N_VALUES, PENDING, NEW_STATE, LAST, LAST_STATE = range(7)
_NEVER = 1e300


@compiled
def follow(
    end: float,
    ridge: float,
    signs: Array,
    base: Array,
    rate: Array,
    store: Array,
    slot_of: Array,
    state: Array,
    side: Array,
    error: Array,
    pull: Array,
    free: Array,
    coef: Array,
    factor: Array,
    reals: Array,
    counts: Array,
    log: Array,
    values: Array,
) -> int:
    """Advance towards ``t = end``, logging each kink, and return why it stopped.

    Kernel row i is ``store[slot_of[i]]``. ``error`` is f − ym, and ``side * error`` is how far a
    row is from the margin (``side`` is 0 for rows that are not watched). ``coef`` lists the free
    rows' coefficients. A line of ``log`` is (t, b, row, new state), and ``values`` receives
    ``coef`` as it stood just before that change.
    """
    n = len(signs)
    speed, step_of, work = np.empty(n), np.empty(len(free)), np.empty(len(free))
    balanced = 0.0
    for i in range(n):
        balanced += 1e-13 * abs(rate[i])
    while True:
        m, row = counts[N_FREE], counts[PENDING]
        if row >= 0:
            if slot_of[row] < 0:
                return NEEDS_ROW
            if m == len(free):
                return NEEDS_ROOM
            kernel_row, old, new = store[slot_of[row]], state[row], counts[NEW_STATE]
            counts[PENDING] = -1
            if new != FREE:
                _remove(factor, free, coef, m, row)
                m -= 1
                for i in range(n):  # Rows that depended on F may no longer do so.
                    side[i] = signs[i] * ((state[i] == ZERO) - (state[i] == BOUND))
            elif _append(factor, free, m, row, kernel_row, ridge, work):
                coef[m] = old * signs[row] * (base[row] + reals[TIME] * rate[row])
                m += 1
            else:  # The row depends on F, so only rounding brought it to the margin.
                new = old
                log[counts[N_KINKS] - 1, 3] = old
            joined = ((new == BOUND) - (old == BOUND)) * signs[row] * rate[row]
            if joined != 0.0:
                reals[PUSH] += joined
                _add(joined, kernel_row, pull)
            state[row], counts[N_FREE] = new, m
            side[row] = 0.0  # It moves away from the margin, so it cannot be the next to enter.
            if counts[LAST] >= 0 and counts[LAST_STATE] == FREE and counts[LAST] != row:
                last = counts[LAST]
                side[last] = signs[last] * ((state[last] == ZERO) - (state[last] == BOUND))
            counts[LAST], counts[LAST_STATE] = row, old
        if counts[N_KINKS] == len(log) or counts[N_VALUES] + m > len(values):
            return LOG_FULL

        # With no free row to balance the bound ones, b jumps while t stands still.
        jumping = m == 0 and abs(reals[PUSH]) > balanced
        db = 0.0
        if jumping:
            db = 1.0 if reals[PUSH] > 0 else -1.0
        elif m > 0:
            db = _direction(factor, free, m, pull, reals[PUSH], ridge, step_of, work)
        for i in range(n):
            speed[i] = db if jumping else db + pull[i]
        _add_rows(store, slot_of, free, step_of, m, speed)

        step, row = _first_to_margin(error, speed, side, free, m)
        new = FREE
        for k in range(m):
            i = free[k]
            alpha, moving = signs[i] * coef[k], signs[i] * step_of[k]
            room = base[i] + reals[TIME] * rate[i] - alpha
            came_from = counts[LAST_STATE] if i == counts[LAST] else FREE
            if moving < 0 and came_from != ZERO and alpha < -moving * step:
                step, row, new = max(alpha, 0.0) / -moving, i, ZERO
            if moving > rate[i] and came_from != BOUND and room < (moving - rate[i]) * step:
                step, row, new = max(room, 0.0) / (moving - rate[i]), i, BOUND
        if jumping and row < 0:
            return STUCK
        if not jumping:
            if step >= end - reals[TIME]:
                step, row = end - reals[TIME], -1
            reals[TIME] = end if row < 0 else reals[TIME] + step

        reals[INTERCEPT] += step * db
        _add(step, speed, error)
        for k in range(m):
            coef[k] += step * step_of[k]
            values[counts[N_VALUES] + k] = coef[k]
        line = log[counts[N_KINKS]]
        line[0], line[1], line[2], line[3] = reals[TIME], reals[INTERCEPT], row, new
        counts[N_KINKS] += 1
        counts[N_VALUES] += m
        counts[PENDING], counts[NEW_STATE] = row, new
        if row < 0:
            return ARRIVED


@compiled
def _first_to_margin(
    error: Array, speed: Array, side: Array, free: Array, m: int
) -> tuple[float, int]:
    """How long until a watched row reaches the margin, and which row."""
    noise = 1e-15  # Free rows should not move at all, so their speed measures the rounding.
    for k in range(m):
        noise = max(noise, 4 * abs(speed[free[k]]))
    step, row = _NEVER, -1
    for i in range(len(error)):
        closing, distance = -side[i] * speed[i], side[i] * error[i]
        if (closing > noise) & (distance < closing * step):
            step, row = distance / closing, i
    return max(step, 0.0), row


@compiled
def _direction(
    factor: Array, free: Array, m: int, pull: Array, push: float, ridge: float, da: Array, q: Array
) -> float:
    """Fill ``da`` and return db."""
    for k in range(m):
        da[k], q[k] = -pull[free[k]], 1.0
    across, squared = push, 0.0
    for k in range(m):
        da[k] /= factor[k, k]
        q[k] /= factor[k, k]
        across += da[k] * q[k]
        squared += q[k] * q[k]
        _add(-da[k], factor[k, k + 1 : m], da[k + 1 : m])
        _add(-q[k], factor[k, k + 1 : m], q[k + 1 : m])
    multiplier = across / squared
    for k in range(m - 1, -1, -1):
        total = da[k] - multiplier * q[k]
        later, solved = factor[k, k + 1 : m], da[k + 1 : m]
        for j in range(len(later)):
            total -= later[j] * solved[j]
        da[k] = total / factor[k, k]
    return multiplier - ridge * push


@compiled
def _append(
    factor: Array, free: Array, m: int, row: int, kernel_row: Array, ridge: float, column: Array
) -> bool:
    """Extend the factor by ``row``, unless that would make it singular."""
    for k in range(m):
        column[k] = kernel_row[free[k]] + ridge
    pivot = kernel_row[row] + ridge
    for k in range(m):
        value = column[k] / factor[k, k]
        factor[k, m] = value
        pivot -= value * value
        _add(-value, factor[k, k + 1 : m], column[k + 1 : m])
    if pivot <= 1e-13 * (kernel_row[row] + ridge):
        return False
    factor[m, m], free[m] = np.sqrt(pivot), row
    return True


@compiled
def _remove(factor: Array, free: Array, coef: Array, m: int, row: int) -> None:
    """Drop ``row``'s column from the factor, and rotate it back to triangular form."""
    gone = 0
    while free[gone] != row:
        gone += 1
    for k in range(m):
        tail = factor[k, max(gone, k - 1) : m]
        for j in range(len(tail) - 1):
            tail[j] = tail[j + 1]
    for k in range(gone, m - 1):
        free[k], coef[k] = free[k + 1], coef[k + 1]
        upper, lower = factor[k, k : m - 1], factor[k + 1, k : m - 1]
        length = np.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cos, sin = upper[0] / length, lower[0] / length
        for j in range(len(upper)):
            upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]


@compiled
def _add_rows(store: Array, slot_of: Array, free: Array, da: Array, m: int, out: Array) -> None:
    """``out += da @ K[free]``, four rows to a pass."""
    for k in range(0, m - 3, 4):
        r0, r1 = store[slot_of[free[k]]], store[slot_of[free[k + 1]]]
        r2, r3 = store[slot_of[free[k + 2]]], store[slot_of[free[k + 3]]]
        w0, w1, w2, w3 = da[k], da[k + 1], da[k + 2], da[k + 3]
        for i in range(len(out)):
            out[i] += (w0 * r0[i] + w1 * r1[i]) + (w2 * r2[i] + w3 * r3[i])
    for k in range(m - m % 4, m):
        _add(da[k], store[slot_of[free[k]]], out)


@compiled
def _add(scale: float, source: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] += scale * source[i]
