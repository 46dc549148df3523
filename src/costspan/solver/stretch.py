"""A stretch of path, followed on the rows near the margin while the others keep their states."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from costspan.arrays import Array
from costspan.solver import kinks
from costspan.solver.kinks import BOUND, FREE, ZERO
from costspan.solver.matrices import FullMatrix, KernelMatrix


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
    """The solution at one t, for all rows. See ``kinks`` for the terms."""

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
        """The same solution, as the point at ``time`` on a line that passes through it."""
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

    def up_to(self, place: float) -> Self:
        """Cut short at ``place``, which may lie between two steps."""
        last = max(int(np.ceil(place)), 1)

        def cut(values: Array) -> Array:
            values = values[: last + 1].copy()
            values[last] -= (last - place) * (values[last] - values[last - 1])
            return values

        times, intercepts, coefs = cut(self.times), cut(self.intercepts), cut(self.coefs)
        states = self.states[: last + 1].copy()
        return replace(self, times=times, intercepts=intercepts, states=states, coefs=coefs)

    def changes(self, steps: Array, rows: Array | None = None) -> Array:
        """How the errors of some rows, or of all, have changed from the start to these steps."""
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
    """The free rows. Those next to a bound come last, where the factor drops them most cheaply."""
    free = np.flatnonzero(point.state == FREE)
    alpha = np.abs(point.coef[free])
    room = np.minimum(alpha, point.line.bounds(point.time)[free] - alpha)
    return free[np.argsort(-room, kind="stable")]


def _near_problem(point: Point, near: Array) -> kinks.Near:
    line, push = point.line, point.held_rate.sum()
    m = int(np.count_nonzero(point.state == FREE))
    if isinstance(line.matrix, FullMatrix):
        source = kinks.Source(line.matrix.values, near, line.typical_value)
    else:
        source = kinks.Source(line.matrix.block(near), np.arange(len(near)), line.typical_value)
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
