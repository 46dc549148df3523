"""The set of values that the unknown costs can take, and the extremes of a cost within it.

A *point* has a value for each unknown. A *term* is a product of different unknowns, and the empty
product is the constant 1. A cost is a vector with a *coefficient* for each term, so its value at a
point is ``coefficients @ terms(point)``. It is linear in each unknown, and so has its extremes at
the corners of the set.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from costspan.arrays import Array, blocks
from costspan.costs.arithmetic import Term
from costspan.costs.forms import Cost
from costspan.exceptions import InputError, listing
from costspan.validation import check_choice, check_number

MOST_JOINED = 12  # The corners of unknowns that multiply each other are all tried.
_CELLS = 2**21  # Bounds the memory for that.
_MOST_PROBED = 6  # Unknowns. Each corner takes a pass over the rows.


class _Groups(NamedTuple):
    """Groups of varying unknowns that share terms. Each group's extremes are found by themselves.

    Groups of one shape are stacked along the first axis, so that they are worked on together.
    """

    unknowns: Array
    terms: Array
    corners: Array
    """The unknowns at each corner, from all high to all low: (n_groups, n_corners, n_unknowns)."""
    values: Array
    """The terms at each corner, of shape (n_groups, n_corners, n_terms)."""


class UncertaintySet:
    """The ranges of the unknowns, and the terms that the costs are made of."""

    def __init__(self, unknowns: Mapping[str, Cost], terms: Sequence[Term]) -> None:
        self.names = list(unknowns)
        ranges = [(cost.low, cost.centre, cost.high) for cost in unknowns.values()]
        self.low, self.centre, self.high = np.reshape(ranges, (-1, 3)).T
        self.varying = np.flatnonzero(self.low < self.high)
        self.varying_names = [self.names[k] for k in self.varying]
        self.holds = np.array([[name in term for name in unknowns] for term in terms], bool)
        self._is_fixed = ~self.holds[:, self.varying].any(axis=1)
        self.central_terms = self.terms(self.centre)
        self._fixed_values = self.central_terms[self._is_fixed]
        self._groups = self._separate()

    @property
    def is_exact(self) -> bool:
        """Whether no unknown varies."""
        return not len(self.varying)

    def terms(self, points: Array) -> Array:
        """Turn points of shape (..., n_unknowns) into their terms, of shape (..., n_terms)."""
        return _products(self.holds, points)

    def point(self, values: Mapping[str, float]) -> Array:
        """Return the point with these values, and the centre for every other unknown."""
        point = self.centre.copy()
        for name, value in values.items():
            index = self.names.index(check_choice(name, "unknown", self.names))
            point[index] = check_number(value, name)
        return point

    def corners(self, unknowns: Iterable[int]) -> Array:
        """Return every combination of these unknowns' ends, with the others at their centres."""
        indices = list(unknowns)
        ends = np.array(list(product(*((self.high[k], self.low[k]) for k in indices))))
        points = np.tile(self.centre, (len(ends), 1))
        points[:, indices] = ends
        return points

    def terms_at_ends(self, index: int) -> Array:
        """Return the terms with one unknown at its high end, and then at its low end."""
        return self.terms(self.corners([index]))

    @cached_property
    def probed_terms(self) -> Array:
        """The terms at the centre and then at every corner or, of too many, at a fixed sample."""
        if len(self.varying) <= _MOST_PROBED:
            return self.terms(np.vstack([self.centre, self.corners(self.varying)]))
        is_high = np.random.default_rng(0).random((2**_MOST_PROBED, len(self.names))) < 0.5
        return self.terms(np.vstack([self.centre, np.where(is_high, self.high, self.low)]))

    def diagonal(self) -> Array:
        """Return five points from all the low ends, through the centre, to the high ends."""
        halves = np.linspace(self.low, self.centre, 3), np.linspace(self.centre, self.high, 3)[1:]
        return np.vstack(halves)

    def highest(self, costs: Array) -> Array:
        """Return the greatest value of each cost, from an array of shape (n_terms, n_costs)."""
        total = self._fixed_values @ costs[self._is_fixed]
        for _, part, values in self._at_corners(costs):
            total[part] += values.max(axis=1).sum(axis=0)
        return total

    def lowest(self, costs: Array) -> Array:
        """Return the least value of each cost, from an array of shape (n_terms, n_costs)."""
        return -self.highest(-costs)

    def costliest(self, costs: Array) -> Array:
        """Return the corner at which a cost, or each of several, peaks. Ties go high."""
        return self._peak(costs, order=slice(None))

    def cheapest(self, costs: Array) -> Array:
        """Return the corner at which a cost, or each of several, is least. Ties go low."""
        return self._peak(-costs, order=slice(None, None, -1))

    def _peak(self, costs: Array, order: slice) -> Array:
        columns = costs.reshape(len(costs), -1)
        points = np.tile(self.centre[:, None], columns.shape[1])
        for groups, part, values in self._at_corners(columns):
            peaks = values[:, order].argmax(axis=1)
            corners = np.take_along_axis(groups.corners[:, order], peaks[:, :, None], axis=1)
            points[groups.unknowns, part] = corners.swapaxes(1, 2)
        return points.T.reshape(*costs.shape[1:], len(self.names))

    def _at_corners(self, costs: Array) -> Iterator[tuple[_Groups, slice, Array]]:
        """Yield blocks of the costs' values, of shape (n_groups, n_corners, n_costs)."""
        for groups in self._groups:
            count, corners, _ = groups.values.shape
            for part in blocks(costs.shape[1], _CELLS // (count * corners)):
                yield groups, part, groups.values @ costs[groups.terms, part]

    def _separate(self) -> list[_Groups]:
        holds = self.holds[:, self.varying].astype(float)
        count, labels = connected_components(holds.T @ holds, directed=False)
        by_shape = defaultdict(list)
        for label in range(count):
            group = self._group(self.varying[labels == label])
            by_shape[group.values.shape].append(group)
        return [_Groups(*map(np.array, zip(*alike, strict=True))) for alike in by_shape.values()]

    def _group(self, unknowns: Array) -> _Groups:
        if len(unknowns) > MOST_JOINED:
            raise InputError(
                f"{len(unknowns)} unknowns are joined by being multiplied with each other, and the "
                f"limit is {MOST_JOINED}: {listing(self.names[k] for k in unknowns)}. Give some of "
                "them one value, or give a product its own name and range."
            )
        terms = np.flatnonzero(self.holds[:, unknowns].any(axis=1))
        points = self.corners(unknowns)
        return _Groups(unknowns, terms, points[:, unknowns], _products(self.holds[terms], points))


def _products(holds: Array, points: Array) -> Array:
    """Multiply out the terms. ``holds``, of shape (n_terms, n_unknowns), marks their factors."""
    factors = np.broadcast_to(points[..., None, :], (*points.shape[:-1], *holds.shape))
    return np.prod(factors, axis=-1, where=holds)
