"""The compiled steps of the dual solver: pick a working set, solve it, update the residual.

``coef`` is the signed dual vector, boxed by ``lower`` and ``upper``, and ``residual`` is the
negative gradient. A row can *rise* if it is below its upper bound and *fall* if it is above its
lower one. At the optimum no row that can rise has a larger residual than one that can fall.

Every loop over rows is branch-free so that it vectorises. LLVM does not vectorise an argmax, so
a value and its position are packed into one integer, whose plain maximum does vectorise.
"""

import numpy as np

from costspan.arrays import Array
from costspan.runtime.jit import compiled
from costspan.solver.loops import gather, subtract_rows

WORKING_SET, LARGEST_SET = 384, 768
KEPT = 250  # Of a working set's rows, the most that stay for the next.
PATIENCE = 100 * WORKING_SET  # Pair updates on one working set, before Newton steps take over.
_NEWCOMERS = 128  # A set grows to hold every free row, if that leaves room for so many others.
# A set is solved until its violation shrinks to this share: further, if it holds every free row.
_ROUGHLY, _CLOSELY = 0.15, 0.05
_OVERSHOOT = 1.3  # Going past the best point on each line saves a quarter of a slow set's updates.
_EXACT_STEPS = 16  # The first updates do not, so that a tiny problem is solved exactly.
_SETS_PER_CALL = 32  # Compiled code cannot be interrupted, so it returns this often.
_POSITION = (1 << 10) - 1  # The low bits of a packed key, which must hold a working set's indices.
_HUGE = 1e30
_MIN_CURVATURE = 1e-12


@compiled
def descend(
    matrix: Array,
    residual: Array,
    coef: Array,
    lower: Array,
    upper: Array,
    tol: float,
    budget: int,
    rows: Array,
    count: int,
) -> tuple[int, int, bool]:
    """Solve one working set after another, starting from ``rows[:count]``.

    Returns the pair updates taken, the last set's count, and whether its updates crawled.
    """
    change, steps = np.empty(LARGEST_SET), 0
    for _ in range(_SETS_PER_CALL):
        top, bottom = extremes(residual, coef, lower, upper)
        if top - bottom <= tol:
            break
        free = 0
        for i in range(len(coef)):
            free += (lower[i] < coef[i]) & (coef[i] < upper[i])
        size, kept, share = WORKING_SET, KEPT, _ROUGHLY
        if free + _NEWCOMERS <= LARGEST_SET:
            size, kept, share = max(_padded(free + _NEWCOMERS), size), free, _CLOSELY
        count = choose_rows(residual, coef, lower, upper, top, bottom, rows, count, size, kept)
        chosen, centre = rows[:count], (top + bottom) / 2
        goal, allowed = max(share * (top - bottom), 0.8 * tol), min(PATIENCE, budget - steps)
        taken = _solve_rows(
            matrix, chosen, residual, coef, lower, upper, centre, goal, allowed, change
        )
        subtract_rows(matrix, chosen, change[:count], residual)
        steps += taken
        if taken == 0 or taken == PATIENCE:
            return steps, count, taken == PATIENCE
    return steps, count, False


@compiled
def extremes(residual: Array, coef: Array, lower: Array, upper: Array) -> tuple[float, float]:
    """Return the largest residual that can rise, and the smallest that can fall."""
    top, bottom = -_HUGE, _HUGE
    for i in range(len(residual)):
        value = residual[i]
        rising = value if coef[i] < upper[i] else -_HUGE
        falling = value if coef[i] > lower[i] else _HUGE
        top = rising if rising > top else top
        bottom = falling if falling < bottom else bottom
    return top, bottom


@compiled
def choose_rows(
    residual: Array,
    coef: Array,
    lower: Array,
    upper: Array,
    top: float,
    bottom: float,
    rows: Array,
    count: int,
    size: int,
    most_kept: int,
) -> int:
    """Refill ``rows``, of which ``count`` are in use, up to ``size``, and return the new count.

    The newest free rows stay, which prevents zigzagging. The worst violators on each side take
    the other slots, found by bisecting on a cut-off in place of sorting.
    """
    n = len(residual)
    keys = np.empty((2, n), np.int32)
    rising, falling = keys[0], keys[1]
    scale = (1 << 30) / (top - bottom)
    for i in range(n):
        height = (residual[i] - bottom) * scale
        height = height if height > 0.0 else 0.0
        level = np.int32(height if height < (1 << 30) else (1 << 30))
        rising[i] = level if coef[i] < upper[i] else 0
        falling[i] = (1 << 30) - level if coef[i] > lower[i] else 0

    surplus = -most_kept
    for k in range(count):
        surplus += lower[rows[k]] < coef[rows[k]] < upper[rows[k]]
    kept = np.int64(0)
    for k in range(count):
        i = rows[k]
        if lower[i] < coef[i] < upper[i]:
            surplus -= 1
            if surplus < 0:
                rows[kept] = i
                kept += 1
                rising[i] = falling[i] = 0

    for side in range(2):
        key = keys[side]
        wanted = (size - kept) // (2 - side)
        low, high, above = np.int32(0), np.int32((1 << 30) + 1), np.int32(0)
        while high - low > 1 and 16 * above < 15 * wanted:
            middle = np.int32(low + (high - low) // 2)
            found = np.int32(0)
            for i in range(n):
                found = np.int32(found + (key[i] >= middle))
            if found > wanted:
                low = middle
            else:
                high, above = middle, found
        # Rows tied at the cut-off share the slots that are left.
        ties = wanted - above if high - low == 1 and low > 0 else 0
        floor = low if ties else high
        for i in range(n):
            if key[i] >= floor and (key[i] >= high or ties > 0):
                ties -= key[i] < high
                rows[kept] = i
                kept += 1
                rising[i] = falling[i] = 0
    return kept


@compiled
def _solve_rows(
    matrix: Array,
    rows: Array,
    residual: Array,
    coef: Array,
    lower: Array,
    upper: Array,
    offset: float,
    tol: float,
    budget: int,
    change: Array,
) -> int:
    """Optimise ``coef[rows]`` by second-order SMO; return the number of pair updates.

    The rows' kernel values are copied into ``block`` when first needed. ``offset`` centres the
    residuals, to keep their precision. ``change`` receives how far each row moved.
    """
    count = len(rows)
    padded = _padded(count)
    block, work = np.empty((padded, padded), matrix.dtype), np.empty((5, padded), matrix.dtype)
    local, diagonal, no_rise, no_fall, copied = work[0], work[1], work[2], work[3], work[4]
    real = work.dtype.type
    for t in range(padded):
        local[t] = diagonal[t] = copied[t] = block[0, t] = 0.0
        no_rise[t] = no_fall[t] = -_HUGE
    for t in range(count):
        row = rows[t]
        local[t] = residual[row] - offset
        diagonal[t] = matrix[row, row]
        no_rise[t] = 0.0 if coef[row] < upper[row] else -_HUGE
        no_fall[t] = 0.0 if coef[row] > lower[row] else -_HUGE
        change[t] = coef[row]

    i = j = steps = np.int64(0)
    moved = real(0.0)
    while steps < budget:
        # Apply the last step, and find the row i that most wants to rise.
        best = np.int32(-(1 << 31))
        for t in range(padded):
            value = local[t] - moved * (block[i, t] - block[j, t])
            local[t] = value
            bits = np.float32(value + no_rise[t]).view(np.int32)
            ordered = np.int32(bits ^ 0x7FFFFFFF) if bits < 0 else bits  # Sorts as the float does.
            key = np.int32(ordered & ~_POSITION | t)
            best = key if key > best else best
        i = best & _POSITION
        if no_rise[i] < 0:
            break
        if copied[i] == 0:
            _copy_row(matrix, rows, i, padded, block, copied)

        # Its partner j is the row whose fall gains most.
        best, widest = np.int32(0), np.int32(0)
        height, own = local[i], diagonal[i]
        for t in range(padded):
            gap = height - local[t] + no_fall[t]
            gap = gap if gap > real(0.0) else real(0.0)
            curve = own + diagonal[t] - real(2.0) * block[i, t]
            curve = curve if curve > real(_MIN_CURVATURE) else real(_MIN_CURVATURE)
            key = np.int32(np.float32(gap * gap / curve).view(np.int32) & ~_POSITION | t)
            best = key if key > best else best
            width = np.float32(gap).view(np.int32)
            widest = width if width > widest else widest
        j = best & _POSITION
        if best <= _POSITION or np.int32(widest).view(np.float32) < tol:
            break
        if copied[j] == 0:
            _copy_row(matrix, rows, j, padded, block, copied)

        up, down = rows[i], rows[j]
        curvature = np.float64(own) + diagonal[j] - 2.0 * block[i, j]
        step = (height - local[j]) / (curvature if curvature > _MIN_CURVATURE else _MIN_CURVATURE)
        step = step if steps < _EXACT_STEPS else _OVERSHOOT * step
        room_up, room_down = upper[up] - coef[up], coef[down] - lower[down]
        step = step if step < room_up else room_up
        step = step if step < room_down else room_down
        # A row within rounding of its bound lands on it, so that it does not count as free.
        reach = step * (1 + 1e-13)
        coef[up] = coef[up] + step if reach < room_up else upper[up]
        coef[down] = coef[down] - step if reach < room_down else lower[down]
        no_fall[i] = no_rise[j] = 0.0
        no_rise[i] = 0.0 if reach < room_up else -_HUGE
        no_fall[j] = 0.0 if reach < room_down else -_HUGE
        moved = real(step)
        steps += 1

    for t in range(count):
        change[t] = coef[rows[t]] - change[t]
    return steps


@compiled
def _padded(count: int) -> int:
    """Round a length up, so that a vectorised loop leaves no remainder."""
    return (count + 31) // 32 * 32


@compiled
def _copy_row(matrix: Array, rows: Array, s: int, end: int, block: Array, copied: Array) -> None:
    gather(matrix[rows[s]], rows, block[s])
    for t in range(len(rows), end):
        block[s, t] = 0.0
    copied[s] = 1.0
