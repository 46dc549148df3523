"""Confidence intervals, at 95%, for a mean cost per row and for a share of rows.

Costs are skewed: a few costly errors make up most of them, and the costliest may not have happened
yet. So a mean is split into parts that have one sign each. Each part gets Fay and Feuer's gamma
interval, with room for an amount that was not seen, and the parts' margins are joined as correlated
errors are (Zou and Donner's method of variance estimates recovery).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.special import gammaincinv, stdtrit

from costspan.allocation.problem import of_actions
from costspan.arrays import Array, root_sum_of_squares
from costspan.metrics.realised_costs import RealisedCosts

Z = 1.959964
"""The normal quantile for a two-sided 95% interval."""

REFIT_WIDENING = 1.15
"""For results from cross-validation. Folds share training rows, so their errors are correlated and
the plain standard error is too small. The size is empirical: ``benchmarks.coverage`` checks it."""

PROMISE_WIDENING = 1.45
"""The same under a promise, where only the set-aside rows tell how many rows its cut settles."""
LEAST_PERIODS = 3
"""Fewer periods cannot show how much periods differ."""

_ROUNDING = 1e-9

Interval: TypeAlias = tuple[float, float]
SizeRule: TypeAlias = Callable[[Array], float]
"""The size to assume for an unseen amount, given those that were possible."""


class Measurement(NamedTuple):
    """A measured value, with the ends of its 95% interval."""

    value: float
    low: float
    high: float


def ratio_of(first: Measurement, second: Measurement) -> Measurement | None:
    """Divide two independent shares, and join their intervals as Donner and Zou do."""
    if not second.low:
        return None
    product = first.value * second.value

    def end(above: float, below: float, sign: int) -> float:
        top, bottom = above * (2 * first.value - above), below * (2 * second.value - below)
        root = np.sqrt(max(product**2 - top * bottom, 0.0))
        return top / (product + root or 1.0) if sign < 0 else (product + root) / bottom

    low, high = end(first.low, second.high, -1), end(first.high, second.low, 1)
    return Measurement(first.value / second.value, float(low), float(high))


class Unseen(NamedTuple):
    """A Poisson number of amounts of one size, which a sum may lack by luck."""

    number: float = 0.0
    size: float = 0.0

    @property
    def mean(self) -> float:
        return self.number * self.size


class Part(NamedTuple):
    """Amounts of zero or more for each row, which a mean adds or subtracts."""

    amounts: Array
    unseen: Unseen
    sign: int

    @classmethod
    def above_and_below(cls, by_class: Array, codes: Array, size_of: SizeRule) -> list[Self]:
        """Return the parts above and below zero of values of shape (n_classes, n_rows)."""
        sides = {sign: np.maximum(sign * by_class, 0.0) for sign in (1, -1)}
        return [cls.from_amounts(amounts, codes, size_of, sign) for sign, amounts in sides.items()]

    @classmethod
    def from_amounts(cls, by_class: Array, codes: Array, size_of: SizeRule, sign: int = 1) -> Self:
        """Take each row's amount under its own class, from amounts of shape (n_classes, n_rows).

        Any row might have had another class, which tells how large an unseen amount can be. Half of
        one such amount is allowed for, as in Jeffreys's interval, or as many as a blind guess
        expects among the rows that are exposed to it, if that is less.
        """
        shares = (np.bincount(codes, minlength=len(by_class)) + 0.5) / (len(codes) + 1)
        candidates = [
            Unseen(min(share * len(exposed), 0.5), size_of(exposed))
            for amounts, share in zip(by_class, shares, strict=True)
            if len(exposed := amounts[amounts > 0])
        ]
        unseen = max(candidates, key=lambda candidate: candidate.mean, default=Unseen())
        return cls(by_class[codes, np.arange(len(codes))], unseen, sign)


@dataclass(frozen=True)
class Sampling:
    """How some held-out rows were sampled, which determines how far their mean may be off."""

    size: Array
    """How many rows in use each row stands for."""
    groups: Array | None = None
    """The independent unit of each row, if the rows are not independent."""
    strata: Array | None = None
    """Each row's stratum, from 0. Their shares are fixed, so only variation within them counts."""
    widening: float = 1.0
    periods: Array | None = None
    """Each row's period, if the rows have times. The rows of a period rise and fall together, so
    an interval also covers the one in which the periods are the units."""

    def within(self, rows: Array) -> "Sampling":
        """Return the sampling of some of the rows, among which no stratum's share is fixed."""
        groups, periods = (
            None if own is None else own[rows] for own in (self.groups, self.periods)
        )
        return Sampling(self.size[rows], groups, None, self.widening, periods)

    def around(self, mean: float, parts: Sequence[Part]) -> Interval:
        """Return the interval for a mean per row that is a constant plus these parts."""
        total = self.size.sum()
        deviations = np.array([self._deviations(part.amounts) for part in parts])
        errors = root_sum_of_squares(deviations)
        directions = deviations / np.where(errors > 0, errors, 1.0)[:, None]
        signs = np.array([part.sign for part in parts])
        correlation = np.outer(signs, signs) * (directions @ directions.T)
        np.fill_diagonal(correlation, 1.0)

        stretch = self.widening * self._small_sample
        pairs = zip(parts, stretch * errors, strict=True)
        margins = np.array([_gamma_margins(part, error)[:: part.sign] for part, error in pairs])
        below, above = (_joined(side, correlation) / total for side in margins.T)
        interval = float(mean - below), float(mean + above)
        return _covering(interval, [other.around(mean, parts) for other in self._by_period])

    def share(self, hits: Array) -> Measurement | None:
        """Return the share of hits, with Wilson's interval at the effective number of rows.

        The result is None if there are no rows.
        """
        if not (total := self.size.sum()):
            return None
        share = self.size[hits].sum() / total
        if variance := np.square(self._deviations(self.size * hits) / total).sum():
            count = min(share * (1 - share) / variance, np.count_nonzero(self.size))
        else:
            count = total**2 / np.square(self._by_unit(self.size)).sum()
        quantile = Z * self.widening * (1.0 if self._units is None else self._small_sample)
        pull = quantile**2 / count
        margin = np.sqrt(pull * (share * (1 - share) + pull / 4))
        low, high = (share + pull / 2 + np.array([-margin, margin])) / (1 + pull)
        interval = float(np.clip(low, 0, share)), float(np.clip(high, share, 1))
        by_period = filter(None, (other.share(hits) for other in self._by_period))
        return Measurement(float(share), *_covering(interval, [own[1:] for own in by_period]))

    def margin_between_periods(self, values: Array) -> float:
        """Return how far the mean of values may be off if the periods are the units, or else 0."""
        if self.periods is None or not self._by_period:
            return 0.0
        deviations = values - self.size * (values.sum() / self.size.sum())
        sums = np.bincount(np.unique(self.periods, return_inverse=True)[1], deviations)
        error = float(np.linalg.norm(sums) / self.size.sum())
        return Z * self.widening * _stretch(len(sums)) * error

    @cached_property
    def _by_period(self) -> "list[Sampling]":
        """The sampling in which the periods are the units, if there are enough of them."""
        if self.periods is None or len(np.unique(self.periods)) < LEAST_PERIODS:
            return []
        return [replace(self, groups=self.periods, periods=None)]

    @cached_property
    def _units(self) -> Array | None:
        """The number of each row's group. With a single group, the rows count one by one."""
        if self.groups is None:
            return None
        found, units = np.unique(self.groups, return_inverse=True)
        return units if len(found) > 1 else None

    @cached_property
    def _small_sample(self) -> float:
        return _stretch(len(self._by_unit(self.size)))

    def _by_unit(self, values: Array) -> Array:
        return values if self._units is None else np.bincount(self._units, values)

    def _deviations(self, values: Array) -> Array:
        """Return deviations whose sum of squares estimates the variance of the values' sum."""
        deviations = values - self.size * (values.sum() / self.size.sum())
        if (strata := self.strata) is not None:
            sizes = np.bincount(strata, self.size).clip(_ROUNDING)
            deviations -= self.size * (np.bincount(strata, deviations) / sizes)[strata]
        deviations = self._by_unit(deviations)
        is_rounding = np.abs(deviations).max() <= _ROUNDING * np.abs(values).max()
        return np.zeros_like(deviations) if is_rounding else deviations


def _stretch(units: int) -> float:
    """Return the factor by which Student's t widens an interval for so few units."""
    freedom = max(units - 1, 1)
    return float(stdtrit(freedom, 0.975) / Z * np.sqrt((freedom + 1) / freedom))


def _covering(first: Interval, others: Sequence[Interval]) -> Interval:
    lows, highs = zip(first, *others, strict=True)
    return min(lows), max(highs)


def _gamma_margins(part: Part, error: float) -> tuple[float, float]:
    """Return how far the interval reaches below the part's sum, and how far above it."""
    total, unseen = part.amounts.sum(), part.unseen
    # A few rows may all cost the same by luck, so the sum is unsure by one row's worth at least.
    low = _gamma_quantile(0.025, total, max(error, part.amounts.mean()))
    wider = np.hypot(error, np.sqrt(unseen.number) * unseen.size)
    high = _gamma_quantile(0.975, total + unseen.mean, wider)
    return total - low, max(high - total, Z * wider)  # A very wide gamma piles up near zero.


def _gamma_quantile(q: float, mean: float, deviation: float) -> float:
    if min(mean, deviation) <= _ROUNDING * max(mean, deviation):
        return mean
    shape = (mean / deviation) ** 2
    return float(gammaincinv(shape, q) * mean / shape)


def _joined(margins: Array, correlation: Array) -> float:
    if not (unit := np.abs(margins).max()):
        return 0.0
    return float(unit * np.sqrt(max((margins / unit) @ correlation @ (margins / unit), 0.0)))


@dataclass(frozen=True)
class CostIntervals:
    """Makes confidence intervals for held-out decisions, at exact costs.

    Its private arrays hold what each row would cost under each class, in shape (n_classes, n_rows).
    """

    realised: RealisedCosts
    terms: Array
    sampling: Sampling
    charges: Array | None = None
    """The value of what each action would use of the counts and budgets, of shape (n_actions,
    n_rows). Adding it makes the intervals allow for the cutoffs, which move with the rows too.
    """

    @cached_property
    def by_row(self) -> Array:
        """What each row really costs."""
        return self._own[self._codes, np.arange(len(self._codes))]

    def beyond_rounding(self, saving: float) -> float:
        """Return the saving, or zero if it is no more than rounding."""
        return saving if abs(saving) > 1e-12 * np.abs(self.by_row).mean() else 0.0

    def cost_interval(self, cost: float, rows: Array | slice = slice(None)) -> Interval:
        """Return the interval for the cost, from that of errors and that of perfect decisions."""
        sampling = self.sampling if isinstance(rows, slice) else self.sampling.within(rows)
        own, perfect, codes = self._own[:, rows], self._perfect[:, rows], self._codes[rows]
        counted = np.flatnonzero(sampling.size)
        usual = np.median(perfect[codes[counted], counted] / sampling.size[counted])
        errors = Part.from_amounts(own - perfect, codes, np.max)
        unavoidable = Part.above_and_below(perfect - usual * sampling.size, codes, np.max)
        return sampling.around(cost, [errors, *unavoidable])

    def saving_interval(self, saving: float, shares: Array) -> Interval:
        """Return the paired interval for the saving against another rule.

        ``shares`` has each row's chance of each action, in shape (n_actions, n_rows or 1).
        """
        theirs = np.array([(shares * costs).sum(axis=0) for costs in self._by_class()])
        parts = Part.above_and_below(theirs - self._own, self._codes, _mean_by_size)
        return self.sampling.around(saving, parts)

    @property
    def _codes(self) -> Array:
        return self.realised.rows.codes

    @cached_property
    def _own(self) -> Array:
        return np.array([of_actions(costs, self.realised.actions) for costs in self._by_class()])

    @cached_property
    def _perfect(self) -> Array:
        return np.array([costs.min(axis=0) for costs in self._by_class()])

    def _by_class(self) -> Iterator[Array]:
        """Yield, for each class, the weighted costs of shape (n_actions, n_rows)."""
        table, rows = self.realised.table, self.realised.rows
        for unweighted in table.costs_by_class(rows.cost_columns, len(rows), self.terms):
            costs = unweighted * rows.weight
            yield costs if self.charges is None else costs + self.charges * (rows.cost_weight > 0)


def _mean_by_size(amounts: Array) -> float:
    """Return the mean in which each amount counts in proportion to itself.

    In a difference, the largest would hide most true savings once weights differ.
    """
    return float(np.average(amounts, weights=amounts / amounts.max()))
