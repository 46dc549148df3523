"""Cuts on the probability that keep a promised recall, or false alarm rate, on new rows.

Take m rows of a class that played no part in making the model, and cut at the k-th worst of their
scores. More than a share a of new rows fall beyond that cut only if fewer than k of the m did, and
the chance of that is binomial, whatever the scores' distribution.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import bdtr
from scipy.stats import binom

from costspan.arrays import Array, require
from costspan.costs.action_costs import FREE
from costspan.exceptions import InputError, notify
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import unit_numbers
from costspan.policy.limits import InfeasibleLimits, LimitParams

_MOST_KEPT = 10_000  # Scores of a class, unless a promise needs more.
_LEAST_ASIDE, _USUAL_MOST_ASIDE, _MOST_ASIDE = 0.25, 0.5, 0.8  # Shares of a class.
_EXCESS = 0.015  # By so much a rule may overshoot what all the rows would have allowed.
_ROUNDING = 1e-6  # In log odds. A row at a cut must not fall on the wrong side through it.


class Promise(NamedTuple):
    """That at most a share ``allowed`` of one class gets the wrong action, but for a ``risk``."""

    name: str
    allowed: float
    risk: float

    @classmethod
    def all_of(cls, limits: LimitParams) -> list[Self]:
        """Two promises share the risk."""
        risk = (1 - limits.confidence) / max(len(limits.promises), 1)
        return [
            cls(name, 1 - value if name == "min_recall" else value, risk)
            for name, value in limits.promises.items()
        ]

    @property
    def is_recall(self) -> bool:
        return self.name == "min_recall"

    @property
    def needed(self) -> int:
        """The fewest rows that can prove it."""
        return math.ceil(math.log(self.risk) / math.log1p(-self.allowed) - 1e-9)

    def rank(self, count: Array | int) -> Array:
        """The largest k with P(Binomial(count, allowed) < k) ≤ risk."""
        quantile = binom.ppf(self.risk, count, self.allowed).astype(int)
        return quantile + (bdtr(quantile, count, self.allowed) <= self.risk * (1 + 1e-9))

    def members(self, rows: Rows) -> Array:
        """Which rows it is about."""
        return (rows.positive == self.is_recall) & (rows.weight > 0)

    def worth_setting_aside(self, available: int) -> int:
        """The fewest rows that give nearly the cut that all would. Training needs the others."""
        most = max(min(int(_USUAL_MOST_ASIDE * available), _MOST_KEPT), self.needed)
        counts = np.arange(np.clip(int(_LEAST_ASIDE * available), self.needed, most), most + 1)
        mean_errors = self.rank(counts) / (counts + 1)
        best = self.rank(available) / (available + 1)
        is_close = mean_errors >= best - min(_EXCESS, self.allowed / 5)
        return int(counts[is_close.argmax() if is_close.any() else mean_errors.argmax()])


class Cuts(NamedTuple):
    """In log odds: rows from ``high`` up must be flagged, and rows up to ``low`` passed."""

    low: float = -math.inf
    high: float = math.inf

    def forced(self, log_odds: Array, passes: int, flags: int) -> Array:
        return np.select([log_odds >= self.high, log_odds <= self.low], [flags, passes], FREE)


@dataclass(frozen=True, repr=False)
class CalibrationScores:
    """For each promise, the log odds of rows that were set aside for it, with the worst first."""

    scores: dict[str, Array]

    def __post_init__(self) -> None:
        require(all(np.ndim(values) == 1 for values in self.scores.values()), "witnesses")

    def __repr__(self) -> str:
        return f"<Witnesses: for {', '.join(self.scores)}>"

    @classmethod
    def from_rows(cls, limits: LimitParams, rows: Rows, log_odds: Array) -> Self:
        """Rows that are not independent, or too many, are thinned at even steps of their order."""
        scores = {}
        for promise in Promise.all_of(limits):
            members = promise.members(rows)
            ordered = np.sort(log_odds[members])[:: 1 if promise.is_recall else -1]
            count = min(_independent(rows, members), max(_MOST_KEPT, promise.needed))
            scores[promise.name] = ordered[np.arange(count) * len(ordered) // count]
        return cls(scores)

    def cuts(self, limits: LimitParams) -> Cuts:
        cuts = Cuts()
        for promise in Promise.all_of(limits):
            scores = self.scores.get(promise.name, np.empty(0))
            if len(scores) < promise.needed:
                raise InputError(
                    f"{_promised(limits, promise)} needs {promise.needed:,} rows that training "
                    f"left out, and the model has {len(scores) or 'none'} for it. Fit again with "
                    "this promise."
                )
            cut = float(scores[promise.rank(len(scores)) - 1])
            if promise.is_recall:
                cuts = cuts._replace(high=cut - _ROUNDING)
            else:
                cuts = cuts._replace(low=cut + _ROUNDING)
        if cuts.high <= cuts.low:
            raise InfeasibleLimits(
                f"{limits.listed(*limits.promises)} cannot both be promised: the model does not "
                "separate the classes well enough. Ease one of them, or add rows or columns."
            )
        return cuts


def set_aside(limits: LimitParams, rows: Rows, seed: int) -> Array:
    """The rows that will prove the promises: the latest, or else some of each class at random.

    Groups and copies go whole.
    """
    check_enough(limits, rows, _MOST_ASIDE)
    units = unit_numbers(rows)
    turns = _turns(rows, units, seed)
    last = 0
    for promise in Promise.all_of(limits):
        members = promise.members(rows)
        counts = _running_independent(np.bincount(turns[units[members]]))
        wanted = promise.worth_setting_aside(int(counts[-1]))
        last = max(last, int(np.argmax(counts >= wanted)))
    is_aside = (turns[units] <= last) & (rows.weight > 0)
    _check_rest(limits, rows, np.setdiff1d(rows.weighted, np.flatnonzero(is_aside)))
    return np.flatnonzero(is_aside)


def _turns(rows: Rows, units: Array, seed: int) -> Array:
    """Each unit's place in the order in which they are set aside."""
    count = units.max() + 1
    if rows.time is not None:
        keys = np.full(count, -np.inf)  # Minus the moment of its first row.
        np.maximum.at(keys, units, -np.unique(rows.time, return_inverse=True)[1])
    else:
        rng, keys = np.random.default_rng(seed), np.full(count, np.inf)
        has_weight, has_positive = (
            np.bincount(units, rows.weight * own) > 0 for own in (True, rows.positive)
        )
        for alike in (has_positive, has_weight & ~has_positive):
            keys[alike] = (rng.permutation(alike.sum()) + 0.5) / max(alike.sum(), 1)
    return np.argsort(np.argsort(keys, kind="stable"))


def _running_independent(sizes: Array) -> Array:
    """How many independent rows the first units are worth, if each one's rows are all alike."""
    return sizes.cumsum() ** 2 // np.maximum((sizes**2).cumsum(), 1)


def _independent(rows: Rows, members: Array) -> int:
    return int(_running_independent(np.bincount(unit_numbers(rows)[members]))[-1])


def _promised(limits: LimitParams, promise: Promise) -> str:
    others = [name for name in limits.promises if name != promise.name]
    return limits.listed(promise.name, *others, "confidence").replace(" and ", " with ", 1)


def check_enough(limits: LimitParams, rows: Rows, spared: float = 1.0) -> None:
    """``spared`` is the share of the rows that can go to proving the promises."""
    for promise in Promise.all_of(limits):
        members = promise.members(rows)
        available, needed = _independent(rows, members), math.ceil(promise.needed / spared)
        if available >= needed:
            continue
        in_all = f" that training leaves out, so {needed:,} in all" if spared < 1 else ""
        found = f"{members.sum():,}"
        if available < members.sum():
            found += f", whose groups or copies make them worth {available:,}"
        raise InfeasibleLimits(
            f"{_promised(limits, promise)} needs {promise.needed:,} rows of the class "
            f"{rows.y[members].tolist()[0]!r}{in_all}, and there are {found}. Add rows, promise "
            "less, or lower the confidence."
        )


def _check_rest(limits: LimitParams, rows: Rows, rest: Array) -> None:
    promised = limits.listed(*limits.promises)
    if not rows.has_both_classes(rest):
        raise InfeasibleLimits(
            f"Once rows are set aside to prove {promised}, the others lack a class to train on. "
            "Add rows, or promise less."
        )
    if len(rest) < (1 - _USUAL_MOST_ASIDE) * 0.9 * len(rows.weighted):
        notify(
            f"Proving {promised} takes so many rows that only {len(rest):,} of "
            f"{len(rows.weighted):,} are left to train on. More rows would give a better model."
        )
