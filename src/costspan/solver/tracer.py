"""Follow the SVM path stretch by stretch, watch its duality gap, and restart it on drift.

Ties stall path following, so every margin is 1 plus a tiny fixed random number. The addition is
never negative, which keeps the true duality gap within twice its size, relative to the objective.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from costspan.arrays import Array
from costspan.exceptions import InputError
from costspan.runtime.parallel import checkpoint
from costspan.solver.kinks import BOUND, FREE, ZERO
from costspan.solver.stretch import Line, Point, Stretch, Survey, Watchlist

_NUDGES = (1e-8, 1e-8, 3e-8, 1e-7, 1e-6, 1e-5, 1e-4)  # One per attempt.
_MOST_KINKS_PER_ROW = 200  # Real paths take under ten, so this many must be going in circles.


class Piece:
    """A stretch as it is kept: the rows' states at its start, and then only what changes."""

    def __init__(self, stretch: Stretch, gap: float) -> None:
        self.times, self.intercepts, self.gap = stretch.times, stretch.intercepts, gap
        self.is_kink = np.append(np.diff(stretch.states, axis=0).any(axis=1), False)
        line = stretch.start.line  # Keeping that would keep its matrix.
        self._signs, self._base, self._rate = line.signs, line.base, line.rate
        self._state, self._rows, self._states = stretch.start.state, stretch.rows, stretch.states
        self._free_coefs = stretch.coefs[stretch.states == FREE]

    def coef(self, step: int) -> Array:
        state = self._state.copy()
        state[self._rows] = self._states[step]
        free = self._rows[self._states[step] == FREE]
        first = np.count_nonzero(self._states[:step] == FREE)
        bounds = self._base + self.times[step] * self._rate
        alpha = np.where(state == BOUND, bounds, 0.0)
        alpha[free] = self._signs[free] * self._free_coefs[first : first + len(free)]
        return self._signs * alpha.clip(0, bounds)


class _Drift(Exception):
    """The followed solution is no longer optimal, or no longer moves."""


def trace(line: Line, end: float, advance: Callable[[float], None]) -> list[Piece]:
    """Return the solution from t = 0 to ``end``, in pieces."""
    pieces: list[Piece] = []
    time = 0.0
    for attempt, nudge in enumerate(_NUDGES):
        tracer = _Tracer(len(line.signs), nudge, attempt)
        try:
            for point, piece in tracer.pieces(tracer.solve(line, time), end):
                advance(point.time - time)
                time = point.time
                pieces.append(piece)
        except (_Drift, np.linalg.LinAlgError):
            continue
        return pieces
    raise InputError(
        f"The path could not be followed beyond {time / end:.1%} of its length: rounding errors "
        "swamp the margins. Scale the features (StandardScaler) or lower the total, and check "
        "that a precomputed kernel is positive semidefinite."
    )


class _Tracer:
    """One attempt, with its own way of breaking ties."""

    def __init__(self, count: int, nudge: float, seed: int) -> None:
        self._nudge, self._nudges = nudge, nudge * np.random.default_rng(seed).random(count)

    def solve(self, line: Line, time: float) -> Point:
        """Find the solution at ``time`` by following the ray from the origin.

        All coefficients are 0 at the origin, so no earlier solution is needed.
        """
        signs, bounds = line.signs, line.bounds(time)
        sides, zeros = np.unique(signs[bounds > 0]), np.zeros_like(bounds)
        state, intercept = np.full(len(signs), BOUND, np.int8), 0.0
        if len(sides) == 1:  # One class is alone, so a = 0 and b clears all its margins.
            intercept = sides[0] * (1 + self._nudge)
            state[signs == sides[0]] = ZERO
        error = intercept - signs * (1 + self._nudges)
        point = Point(line, time, intercept, state, coef=zeros, error=error, pull=zeros)
        if len(sides) == 2:
            ray = replace(line, base=zeros, rate=bounds)
            for reached, _ in self.pieces(point.on(ray, 0.0), 1.0):
                point = reached
        return point.on(line, time)

    def pieces(self, point: Point, end: float) -> Iterator[tuple[Point, Piece]]:
        """Yield each stretch from ``point`` on, with the point at its end."""
        watchlist = Watchlist(len(point.state))
        for _ in range((_MOST_KINKS_PER_ROW * len(point.state) + 10_000) // watchlist.most_steps):
            checkpoint()
            watched = watchlist.choose(point)
            stretch = Stretch.follow(point, watched, watchlist.most_steps, end)
            survey = Survey(stretch, watched, tolerance=self._nudge / 100)
            watchlist.learn(survey)
            stretch = stretch.up_to(survey.first_crossing())
            point = stretch.end()
            gap = self._gap(point)
            if not gap < max(2e-7, 4 * self._nudge):
                break
            yield point, Piece(stretch, gap)
            if point.time >= end:
                return
        raise _Drift

    def _gap(self, point: Point) -> float:
        """Return the relative duality gap, for margins of exactly 1."""
        signs, bounds = point.line.signs, point.line.bounds(point.time)
        alpha, slack = signs * point.coef, signs * point.error + self._nudges
        hinge = bounds @ np.maximum(-slack, 0)
        infeasible = abs(point.coef.sum()) + np.abs(alpha - np.clip(alpha, 0, bounds)).sum()
        objective = alpha @ (slack + 1) / 2 + hinge
        # The floor matters only next to an axis, where the objective itself vanishes.
        scale = abs(objective) + 1e-6 * bounds.mean()
        return float((abs(hinge + alpha @ slack) + infeasible) / scale) if scale > 0 else 0.0
