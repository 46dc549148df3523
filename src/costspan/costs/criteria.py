"""The criteria that choose among decision rules: expected cost, worst case and regret."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from costspan.arrays import Array, blocks
from costspan.catalogue import CRITERIA
from costspan.costs.action_costs import Alternatives
from costspan.costs.uncertainty import UncertaintySet
from costspan.validation import look_up

_ALWAYS_LISTED = 2**6  # Corners.
_MOST_LISTED = 2**12
_MOST_WORK = 2.5e7  # Corners times rows: a second or two.
_CLIMBERS = 8  # Of many rules, only so many get a search of their own.
_LIGHT = 1e-3  # A cost with this weight settles only the unknowns that another leaves open.
_CELLS = 2**22


class Judgement(NamedTuple):
    """For each rule, the point that it is judged at, and its loss there."""

    points: Array
    losses: Array
    is_exact: bool = True
    """False if the points come from a search, so that the true losses may be greater."""


@dataclass
class Criterion(ABC):
    """A way to choose among decision rules. A new one also needs a line in the catalogue.

    A rule's loss is its cost at some point, less an amount that depends on the point alone.
    """

    is_relative: ClassVar[bool] = False
    """Whether that amount is the cost of the best alternative. Otherwise it is zero."""

    uncertainty: UncertaintySet
    alternatives: Alternatives

    @abstractmethod
    def judge(self, rules: Array) -> Judgement:
        """Find each rule's point and loss, from coefficients of shape (n_rules, n_terms)."""


def criterion_named(name: object) -> type[Criterion]:
    """Return the criterion that has this name, or refuse the name."""
    return look_up(name, "criterion", CRITERIA)


class Expected(Criterion):
    """The mean cost. A cost is linear in each independent unknown, so that is at the centre."""

    def judge(self, rules: Array) -> Judgement:
        centre = self.uncertainty.centre
        return Judgement(np.tile(centre, (len(rules), 1)), rules @ self.uncertainty.terms(centre))


class Worst(Criterion):
    """The worst case. Each rule is judged at the corner where it costs most."""

    def judge(self, rules: Array) -> Judgement:
        return Judgement(self.uncertainty.costliest(rules.T), self.uncertainty.highest(rules.T))


class _Corner(NamedTuple):
    """One corner of the unknowns' ranges, with the cheapest alternative there."""

    point: Array
    terms: Array
    best: Array
    """The coefficients of that alternative's cost."""

    def regret(self, rule: Array) -> float:
        return float((rule - self.best) @ self.terms)


@dataclass
class Regret(Criterion):
    """Regret is the excess over the best rule for the true costs.

    It is convex in each unknown, so it peaks at a corner, but it does not separate into groups of
    unknowns as cost does. All corners are tried while that is quick, and searched beyond.
    """

    is_relative = True

    _seen: dict[bytes, _Corner] = field(default_factory=dict, init=False)

    def judge(self, rules: Array) -> Judgement:
        if self._is_quick:
            points, terms, least = self._all_corners
        else:
            for rule in rules[:: math.ceil(len(rules) / _CLIMBERS)]:
                self._search(rule)
            points, terms, least = _stacked(list(self._seen.values()))
        worst, losses = np.empty(len(rules), int), np.empty(len(rules))
        for part in blocks(len(rules), _CELLS // len(points)):
            regrets = rules[part] @ terms.T - least
            worst[part], losses[part] = regrets.argmax(axis=1), regrets.max(axis=1)
        return Judgement(points[worst], losses, self._is_quick)

    @property
    def _is_quick(self) -> bool:
        affordable = np.clip(_MOST_WORK / self.alternatives.work, _ALWAYS_LISTED, _MOST_LISTED)
        return bool(len(self.uncertainty.varying) <= np.log2(affordable))

    @cached_property
    def _all_corners(self) -> tuple[Array, Array, Array]:
        corners = self.uncertainty.corners(self.uncertainty.varying)
        return _stacked([self._visit(point) for point in corners])

    def _search(self, rule: Array) -> None:
        """Climb from corners that favour or penalise one action, and then vary the worst."""
        constants = self.alternatives.constants
        for direction in constants - constants.mean(axis=0):
            self._climb(rule, direction)
            self._climb(rule, -direction)
        varied = None
        while (worst := self._worst_seen(rule)) is not varied:
            varied = worst
            for constant in np.vstack([constants, -constants]):
                self._climb(rule, constant + _LIGHT * (rule - worst.best))

    def _worst_seen(self, rule: Array) -> _Corner:
        return max(self._seen.values(), key=lambda corner: corner.regret(rule))

    def _climb(self, rule: Array, cost: Array) -> None:
        """Start where ``cost`` peaks, and alternate the best alternative and the worst corner."""
        highest = -np.inf
        while (corner := self._visit(self.uncertainty.costliest(cost))).regret(rule) > highest:
            highest, cost = corner.regret(rule), rule - corner.best

    def _visit(self, point: Array) -> _Corner:
        if (key := point.tobytes()) not in self._seen:
            terms = self.uncertainty.terms(point)
            self._seen[key] = _Corner(point, terms, self.alternatives.best(terms))
        return self._seen[key]


def _stacked(corners: list[_Corner]) -> tuple[Array, Array, Array]:
    """Return the corners' points, their terms, and the least cost at each."""
    points, terms, best = map(np.array, zip(*corners, strict=True))
    return points, terms, (terms * best).sum(axis=1)
