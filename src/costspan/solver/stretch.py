"""Follow a stretch of the SVM path on the rows near the margin, and watch the other rows.

The other rows keep their states during a stretch, which ends when one of them meets the margin.
All rows' errors are computed at a few steps, the *knots*. Between two knots, a row x strays from
the straight line by at most ‖φ(x)‖·‖δw‖ + |δb|, where δw and δb are how far the solution itself
strays. That bound clears most rows. The rest are computed at every step, so a row that crosses
the margin and returns is caught too.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from costspan.arrays import Array, blocks
from costspan.solver import kinks
from costspan.solver.kinks import BOUND, FREE, ZERO
from costspan.solver.matrices import FullMatrix, KernelMatrix

# These set only the speed. Watching a row costs at every kink, and the others cost once a stretch,
# so the two balance when about the root of their number is watched.
_LEAST_WATCHED, _WATCHED_PER_ROOT = 400, 4
_STEPS_PER_WATCHED = 0.4  # Most stretches get this far before a row that is not watched crosses.
_STEPS_PER_KNOT = 32
_MEMORY = 0.75  # The weight of earlier stretches in how restless a row is.
_TIE = 1e-6
_SUSPECTS_AT_ONCE = 4096


@dataclass(frozen=True)
class Line:
    """The SVMs whose bounds are ``base + t·rate``."""

    matrix: KernelMatrix
    lengths: Array
    """Each row's ‖φ(x)‖, which is the root of its kernel value with itself."""
    signs: Array
    base: Array
    rate: Array

    def bounds(self, time: float) -> Array:
        return self.base + time * self.rate

    @cached_property
    def typical_value(self) -> float:
        """Of the kernel, and never zero."""
        return float(np.median(self.lengths[self.lengths > 0])) ** 2 if self.lengths.any() else 1.0


@dataclass(frozen=True)
class Point:
    """The solution at one t, for all rows. The module ``kinks`` defines the terms."""

    line: Line
    time: float
    intercept: float
    state: Array
    coef: Array
    error: Array
    pull: Array

    @cached_property
    def side(self) -> Array:
        """The sign that a row's error must keep, or zero if it is free."""
        return self.line.signs * ((self.state == ZERO).astype(np.int8) - (self.state == BOUND))

    @cached_property
    def distance(self) -> Array:
        """From the margin, for the rows that are not free."""
        return self.side * self.error

    @cached_property
    def held_rate(self) -> Array:
        """da/dt of the bound rows, and zero for the others."""
        return self.line.signs * self.line.rate * (self.state == BOUND)

    def on(self, line: Line, time: float) -> Self:
        """Return the same solution, as the point at ``time`` on a line that passes through it."""
        held = np.flatnonzero(self.state == BOUND)
        [pull] = line.matrix.combine(held, (line.signs * line.rate)[None, held])
        return replace(self, line=line, time=time, pull=pull)


@dataclass(frozen=True)
class Stretch:
    """The solution at some *steps*: the start, each kink and the end.

    It holds only the ``rows`` that are free at some step, in the columns of ``states`` and
    ``coefs``. A step's states are those on the way to it.
    """

    start: Point
    rows: Array
    times: Array
    intercepts: Array
    states: Array
    coefs: Array

    @classmethod
    def follow(cls, start: Point, watched: Array, most_steps: int, end: float) -> Self:
        """Go towards ``t = end``, as if only the ``watched`` rows could reach the margin."""
        line, near = start.line, np.concatenate([_steadiest_first(start), watched])
        log = kinks.Log(
            times=np.full(most_steps, start.time),
            intercepts=np.full(most_steps, start.intercept),
            states=np.empty((most_steps, len(near)), np.int8),
            coefs=np.empty((most_steps, len(near))),
        )
        log.states[0], log.coefs[0] = start.state[near], start.coef[near]
        used = slice(kinks.follow(_near_problem(start, near), log, end))

        moving = np.flatnonzero((log.states[used] == FREE).any(axis=0))
        rows, states = near[moving], log.states[used].take(moving, axis=1)
        bounds = line.base[rows] + np.outer(log.times[used], line.rate[rows])
        held = line.signs[rows] * bounds * (states == BOUND)
        coefs = np.where(states == FREE, log.coefs[used].take(moving, axis=1), held)
        return cls(start, rows, log.times[used], log.intercepts[used], states, coefs)

    @property
    def last(self) -> int:
        return len(self.times) - 1

    def up_to(self, position: float) -> Self:
        """Cut the stretch short at a position, which may lie between two steps."""
        last = max(int(np.ceil(position)), 1)

        def cut(values: Array) -> Array:
            values = values[: last + 1].copy()
            values[last] -= (last - position) * (values[last] - values[last - 1])
            return values

        times, intercepts, coefs = cut(self.times), cut(self.intercepts), cut(self.coefs)
        states = self.states[: last + 1].copy()
        return replace(self, times=times, intercepts=intercepts, states=states, coefs=coefs)

    def changes(self, steps: Array, rows: Array | None = None) -> Array:
        """Return how the errors of some rows, or all, changed from the start to these steps."""
        start, elapsed = self.start, self.times[steps, None] - self.start.time
        moved = self.coefs[steps] - self.coefs[0] - elapsed * start.held_rate[self.rows]
        changes = start.line.matrix.combine(self.rows, moved, rows)
        changes += elapsed * (start.pull if rows is None else start.pull[rows])
        changes += self.intercepts[steps, None] - start.intercept
        return changes

    def end(self) -> Point:
        """Bring all rows up to date."""
        start, line, rows = self.start, self.start.line, self.rows
        time, intercept, state = self.times[-1], self.intercepts[-1], start.state.copy()
        state[rows] = self.states[-1]
        held = line.signs * (state == BOUND)
        coef = held * line.bounds(time)
        coef[rows] = self.coefs[-1]
        elapsed, held_rate = time - start.time, start.held_rate[rows]
        moved = coef[rows] - start.coef[rows] - elapsed * held_rate
        joined = held[rows] * line.rate[rows] - held_rate
        change, more_pull = line.matrix.combine(rows, np.array([moved, joined]))
        error = start.error + change + elapsed * start.pull + (intercept - start.intercept)
        return Point(line, time, intercept, state, coef, error, start.pull + more_pull)


def _steadiest_first(point: Point) -> Array:
    """Order the free rows. Those next to a bound come last, where they are cheapest to drop."""
    free = np.flatnonzero(point.state == FREE)
    alpha = np.abs(point.coef[free])
    room = np.minimum(alpha, point.line.bounds(point.time)[free] - alpha)
    return free[np.argsort(-room, kind="stable")]


def _near_problem(point: Point, near: Array) -> kinks.Near:
    line, push = point.line, point.held_rate.sum()
    m = int(np.count_nonzero(point.state == FREE))
    if isinstance(line.matrix, FullMatrix):
        source = kinks.KernelSource(line.matrix.values, near, line.typical_value)
    else:
        source = kinks.KernelSource(
            line.matrix.block(near), np.arange(len(near)), line.typical_value
        )
    K, factor = np.empty((2, len(near), len(near)))
    kinks.copy_rows(source, 0, m, K)
    factor[:m, :m] = np.linalg.cholesky(K[:m, :m].T).T
    return kinks.Near(
        source=source,
        K=K,
        factor=factor,
        signs=line.signs[near],
        base=line.base[near],
        rate=line.rate[near],
        error=point.error[near],
        side=point.side[near],
        pull=point.pull[near] + source.constant * push,
        push=push,
        least_push=1e-13 * np.abs(line.rate).sum(),
    )


class Survey:
    """How all rows have moved along a stretch. One may go ``tolerance`` beyond the margin.

    ``retreats`` is how far each has moved away from the margin, at each knot after the start.
    """

    def __init__(self, stretch: Stretch, watched: Array, tolerance: float) -> None:
        self._stretch, self._side, self._tolerance = stretch, stretch.start.side, tolerance
        spans = -(-stretch.last // _STEPS_PER_KNOT)
        self._knots = np.arange(spans + 1) * stretch.last // spans
        self.retreats = stretch.changes(self._knots[1:])
        self.retreats *= self._side
        self._room = np.maximum(stretch.start.distance, 0) + tolerance
        self._room[watched] = self._room[stretch.rows] = np.inf

    def first_crossing(self) -> float:
        """Return the position among the steps at which a row first crosses, or the last step."""
        if np.isinf(self._room).all():  # Every row was followed.
            return self._stretch.last
        lengths, before = self._stretch.start.line.lengths, np.zeros_like(self._room)
        spans = zip(pairwise(self._knots), self.retreats, *self._strays(), strict=True)
        for (first, last), after, stray_w, stray_b in spans:
            least_room = self._room + np.minimum(before, after)
            suspects = np.flatnonzero(least_room < stray_w * lengths + stray_b)
            steps, batches = np.arange(first, last + 1), blocks(len(suspects), _SUSPECTS_AT_ONCE)
            position = min(
                (self._crossing(steps, suspects[own]) for own in batches), default=np.inf
            )
            if position <= last:
                return position
            before = after
        return self._stretch.last

    def _crossing(self, steps: Array, rows: Array) -> float:
        room = self._room[rows] + self._side[rows] * self._stretch.changes(steps, rows)
        has_crossed = room[1:] < 0
        if not has_crossed.any():
            return np.inf
        k = has_crossed.any(axis=1).argmax()
        before, after = room[k : k + 2, has_crossed[k]] - self._tolerance
        before = np.maximum(before, 0)
        return float(steps[k] + (before / (before - after)).min())

    def _strays(self) -> Array:
        """Between each two knots, the largest ‖δw‖; and below those, the largest |δb|.

        The line runs straight in t, as the bound rows do, so only the stretch's rows stray.
        """
        stretch, knots, times = self._stretch, self._knots, self._stretch.times
        first, last = (np.repeat(ends, np.diff(knots)) for ends in (knots[:-1], knots[1:]))
        duration = times[last] - times[first]
        share = (times[:-1] - times[first]) / np.where(duration > 0, duration, 1)

        def stray(values: Array) -> Array:
            return values[:-1] - values[first] - share[:, None] * (values[last] - values[first])

        coefs, intercepts = stray(stretch.coefs), stray(stretch.intercepts[:, None])
        products = stretch.start.line.matrix.combine(stretch.rows, coefs, stretch.rows)
        squares = np.einsum("ij,ij->i", coefs, products)
        sizes = np.sqrt(np.abs(squares)), np.abs(intercepts[:, 0])
        return np.maximum.reduceat(sizes, knots[:-1], axis=1)


class Watchlist:
    """Guesses which rows will reach the margin first, from their distance and their recent pace."""

    def __init__(self, count: int) -> None:
        self._size = max(_LEAST_WATCHED, int(_WATCHED_PER_ROOT * count**0.5))
        self.most_steps = 2 + int(_STEPS_PER_WATCHED * self._size)
        self._pace = self._restlessness = np.ones(count)

    def choose(self, point: Point) -> Array:
        """Choose the rows to watch on the next stretch."""
        distance, is_held = point.distance, point.state != FREE
        wait = distance / self._pace
        watched = _least(wait, is_held, self._size)
        # Where w is zero or nearly, thousands of rows tie on the margin and would take every slot.
        if 2 * np.count_nonzero(distance[watched] < _TIE) > self._size:
            watched = np.union1d(watched, _least(wait, distance >= _TIE, self._size // 2))
        return watched

    def learn(self, survey: Survey) -> None:
        """Update each row's pace, from its approach, its variability, and a half for chance."""
        moves = np.abs(survey.retreats).mean(axis=0)
        typical = moves.mean() or 1.0
        self._restlessness = _MEMORY * self._restlessness + (1 - _MEMORY) * moves / typical
        self._pace = np.maximum(-survey.retreats[-1], 0) / typical + self._restlessness + 0.5


def _least(values: Array, among: Array, count: int) -> Array:
    """Return the sorted indices of the ``count`` least values that are marked in ``among``."""
    rows = np.flatnonzero(among)
    return rows if len(rows) <= count else np.sort(rows[values[rows].argpartition(count)[:count]])
