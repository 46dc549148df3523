"""Drives the compiled path loop: feeds it kernel rows, checks it, and restarts it on drift.

Ties stall path following, so every margin is 1 plus a tiny fixed random number. The addition is
never negative, which keeps the true duality gap within twice its size, relative to the objective.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from costspan.arrays import Array, Matrix
from costspan.exceptions import InputError
from costspan.runtime.parallel import checkpoint
from costspan.solver import kinks
from costspan.solver.kernels import Kernel, Products
from costspan.solver.kinks import BOUND, FREE, ZERO

_NUDGES = (1e-8, 1e-8, 3e-8, 1e-7, 1e-6, 1e-5, 1e-4)  # One per attempt.
_KINKS_PER_CHECK = 512


@dataclass(frozen=True)
class Piece:
    """A stretch of path: the rows' states where it starts, then only what changes."""

    bounds: tuple[Array, Array]
    """The signed bounds at t = 0, and their rate."""
    state: Array
    free: Array
    log: Array
    """Lines of (t, b, row, new state). The first line is the start, and changes no row."""
    values: Array
    """The free rows' coefficients at each line, end to end."""
    gap: float

    def coef(self, line: int) -> Array:
        state, free, start = self.state.copy(), self.free.tolist(), 0
        for row, new in self.log[:line, 2:].astype(int).tolist():
            start += len(free)
            if row >= 0 and state[row] != new:
                (free.append if new == FREE else free.remove)(row)
                state[row] = new
        base, rate = self.bounds
        bound = base + self.log[line, 0] * rate
        coef = np.where(state == BOUND, bound, 0.0)
        coef[free] = self.values[start : start + len(free)]
        return np.clip(coef, np.minimum(bound, 0), np.maximum(bound, 0))


class KernelRows:
    """Kernel rows in numbered slots: all of them, or a few that are computed on demand."""

    def __init__(self, X: Matrix, kernel: Kernel, full: Array | None) -> None:
        self.X, self.kernel, self.full = X, kernel, full
        n = X.shape[0]
        if full is not None:
            self.store, self.slot_of = full, np.arange(n)
        else:
            self.products = Products(X, kernel.name)
            self.store, self.slot_of = np.empty((0, n)), np.full(n, -1)

    def load(self, row: int, keep: Array) -> None:
        """Compute ``row`` into a slot that none of the rows in ``keep`` holds."""
        held = self.slot_of[keep]
        if len(held) == len(self.store):
            self.store = np.vstack([self.store, np.empty((len(held) // 2 + 16, len(self.slot_of)))])
        slot = np.bincount(held, minlength=len(self.store)).argmin()
        self.slot_of.fill(-1)
        self.slot_of[keep], self.slot_of[row] = held, slot
        self.kernel.finish(self.products.of(self.X[row : row + 1])[0], self.store[slot])

    def times(self, coef: Array) -> Array:
        """``coef @ K``, for a few rows of coefficients."""
        if self.full is not None:
            return np.array([vector @ self.full for vector in coef])
        used = slice(None) if self.kernel.name == "linear" else coef.any(axis=0)
        return self.kernel.expand(self.X, self.X[used], coef[:, used].T, 1).T.copy()


class _Drift(Exception):
    """The followed solution is no longer optimal, or no longer moves."""


def trace(
    rows: KernelRows,
    signs: Array,
    base: Array,
    rate: Array,
    end: float,
    advance: Callable[[float], None],
) -> list[Piece]:
    """The solution for the bounds ``base + t·rate``, from t = 0 to ``end``."""
    pieces: list[Piece] = []
    time, bounds = 0.0, (signs * base, signs * rate)
    for attempt, nudge in enumerate(_NUDGES):
        tracer = _Tracer(rows, signs, nudge, attempt)
        try:
            tracer.start_at(base + time * rate)
            for piece in tracer.pieces(base, rate, bounds, time, end):
                advance(piece.log[-1, 0] - time)
                time = piece.log[-1, 0]
                pieces.append(piece)
        except _Drift:
            continue
        return pieces
    raise InputError(
        f"The path could not be followed beyond {time / end:.1%} of its length: rounding errors "
        "swamp the margins. Scale the features (StandardScaler) or lower the total, and check "
        "that a precomputed kernel is positive semidefinite."
    )


class _Tracer:
    def __init__(self, rows: KernelRows, signs: Array, nudge: float, seed: int) -> None:
        n = len(signs)
        self.rows, self.signs, self.nudge = rows, signs, nudge
        self.margins = 1 + nudge * np.random.default_rng(seed).random(n)
        self.state = np.full(n, BOUND, np.int8)
        self.free, self.coef, self.factor = np.zeros(64, np.int64), np.zeros(64), np.zeros((64, 64))
        self.reals, self.counts = np.zeros(3), np.array([0, 0, 0, -1, 0, -1, 0])
        probes = np.eye(1, n, 0), np.eye(1, n, n // 2), np.eye(1, n, n - 1)
        self.ridge = float(np.abs(rows.times(np.vstack(probes))).max(axis=1).mean()) or 1.0

    def start_at(self, bounds: Array) -> None:
        """Reach the solution for ``bounds``, along the ray from the origin where a = 0."""
        sides = np.unique(self.signs[bounds > 0])
        if len(sides) == 2:
            zero = np.zeros_like(bounds)
            for _ in self.pieces(zero, bounds, (zero, self.signs * bounds), 0.0, 1.0):
                pass
        elif len(sides) == 1:  # One class is alone, so a = 0 and b clears all its margins.
            self.reals[kinks.INTERCEPT] = sides[0] * (1 + self.nudge)
            self.state[self.signs == sides[0]] = ZERO

    def pieces(
        self, base: Array, rate: Array, bounds: tuple[Array, Array], start: float, end: float
    ) -> Iterator[Piece]:
        self.reals[kinks.TIME], self.counts[kinks.LAST] = start, -1
        error, pull, _ = self._measure(base, rate)
        status, budget = None, 200 * len(base) + 10_000
        while status != kinks.ARRIVED:
            state, free = self.state.copy(), self._free_rows.copy()
            log = np.empty((_KINKS_PER_CHECK, 4))
            values = np.empty(len(log) * (len(free) + 64))
            log[0] = *self.reals[:2], -1, 0
            values[: len(free)] = self.coef[: len(free)]
            self.counts[[kinks.N_KINKS, kinks.N_VALUES]] = 1, len(free)
            status = self._follow(base, rate, end, error, pull, log, values)
            error, pull, gap = self._measure(base, rate)
            budget -= len(log)
            if status == kinks.STUCK or budget < 0 or not gap < max(2e-7, 4 * self.nudge):
                raise _Drift
            lines, count = self.counts[[kinks.N_KINKS, kinks.N_VALUES]]
            yield Piece(bounds, state, free, log[:lines].copy(), values[:count].copy(), gap)

    @property
    def _free_rows(self) -> Array:
        return self.free[: self.counts[kinks.N_FREE]]

    def _follow(
        self, base: Array, rate: Array, end: float, error: Array, pull: Array, *logs: Array
    ) -> int:
        side = self.signs * np.select([self.state == ZERO, self.state == BOUND], [1.0, -1.0])
        while True:
            checkpoint()
            # Compiled code takes plain arrays, and those below are replaced as they grow.
            problem = end, self.ridge, self.signs, base, rate
            kernel_rows = self.rows.store, self.rows.slot_of
            every_row = self.state, side, error, pull
            free_rows = self.free, self.coef, self.factor
            status = kinks.follow(
                *problem, *kernel_rows, *every_row, *free_rows, self.reals, self.counts, *logs
            )
            if status == kinks.NEEDS_ROW:
                self.rows.load(self.counts[kinks.PENDING], self._free_rows)
            elif status == kinks.NEEDS_ROOM:
                more = (0, len(self.free) // 2 + 8)
                self.free, self.coef = np.pad(self.free, more), np.pad(self.coef, more)
                self.factor = np.pad(self.factor, more)
            else:
                return status

    def _measure(self, base: Array, rate: Array) -> tuple[Array, Array, float]:
        """Recompute f − ym and the pull from scratch, with the relative duality gap."""
        time, b, _ = self.reals
        bounds, held = base + time * rate, self.signs * (self.state == BOUND)
        coef = held * bounds
        coef[self._free_rows] = self.coef[: len(self._free_rows)]
        products, pull = self.rows.times(np.array([coef, held * rate]))
        self.reals[kinks.PUSH] = held @ rate

        alpha, slack = self.signs * coef, self.signs * (products + b) - 1
        hinge = bounds @ np.maximum(-slack, 0)
        infeasible = abs(coef.sum()) + np.abs(alpha - np.clip(alpha, 0, bounds)).sum()
        objective = coef @ products / 2 + hinge
        # The floor matters only next to an axis, where the objective itself vanishes.
        scale = objective + 1e-6 * bounds.sum() / len(bounds)
        gap = (abs(hinge + alpha @ slack) + infeasible) / scale if scale > 0 else 0.0
        return products + b - self.signs * self.margins, pull, float(gap)
