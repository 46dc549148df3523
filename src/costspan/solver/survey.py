"""The rows that a stretch of path leaves out: which to watch, and where another meets the margin.

All rows' errors are computed at a few steps, the *knots*. Between two knots, a row x strays from
the straight line by at most ‖φ(x)‖·‖δw‖ + |δb|, where δw and δb are how far the solution itself
strays. That clears most rows. The rest are computed at every step, so a row that crosses and
returns is caught too.
"""

from itertools import pairwise

import numpy as np

from costspan.arrays import Array, blocks
from costspan.solver.kinks import FREE
from costspan.solver.stretch import Point, Stretch

# These set only the speed. Watching a row costs at every kink, and the others cost once a stretch,
# so the two balance when about the root of their number is watched.
_LEAST_WATCHED, _WATCHED_PER_ROOT = 400, 4
_STEPS_PER_WATCHED = 0.4  # Most stretches get this far before a row that is not watched crosses.
_STEPS_PER_KNOT = 32
_MEMORY = 0.75  # The weight of earlier stretches in how restless a row is.
_TIE = 1e-6
_SUSPECTS_AT_ONCE = 4096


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
        """Its place among the steps, or the last step if no row crosses."""
        if np.isinf(self._room).all():  # Every row was followed.
            return self._stretch.last
        lengths, before = self._stretch.start.line.lengths, np.zeros_like(self._room)
        spans = zip(pairwise(self._knots), self.retreats, *self._strays(), strict=True)
        for (first, last), after, stray_w, stray_b in spans:
            least_room = self._room + np.minimum(before, after)
            suspects = np.flatnonzero(least_room < stray_w * lengths + stray_b)
            steps, batches = np.arange(first, last + 1), blocks(len(suspects), _SUSPECTS_AT_ONCE)
            place = min((self._crossing(steps, suspects[own]) for own in batches), default=np.inf)
            if place <= last:
                return place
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
        distance, is_held = point.distance, point.state != FREE
        wait = distance / self._pace
        watched = _least(wait, is_held, self._size)
        # Where w is zero or nearly, thousands of rows tie on the margin and would take every place.
        if 2 * np.count_nonzero(distance[watched] < _TIE) > self._size:
            watched = np.union1d(watched, _least(wait, distance >= _TIE, self._size // 2))
        return watched

    def learn(self, survey: Survey) -> None:
        """A row's pace, in typical moves: its approach, its restlessness, and a half for chance."""
        moves = np.abs(survey.retreats).mean(axis=0)
        typical = moves.mean() or 1.0
        self._restlessness = _MEMORY * self._restlessness + (1 - _MEMORY) * moves / typical
        self._pace = np.maximum(-survey.retreats[-1], 0) / typical + self._restlessness + 0.5


def _least(values: Array, among: Array, count: int) -> Array:
    """The positions, in order, of the ``count`` least values that are marked in ``among``."""
    rows = np.flatnonzero(among)
    return rows if len(rows) <= count else np.sort(rows[values[rows].argpartition(count)[:count]])
