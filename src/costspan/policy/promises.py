"""The limit that promises a recall, or a false alarm rate, on new rows.

Take m rows of a class that played no part in making the model, and cut at the k-th worst of their
scores. More than a share a of new rows fall beyond that cut only if fewer than k of the m did, and
the chance of that is binomial, whatever the scores' distribution.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import bdtr, expit
from scipy.stats import binom

from costspan.arrays import Array
from costspan.costs.action_costs import FREE
from costspan.exceptions import InputError, notify
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import unit_numbers
from costspan.policy.base import Decisions, Limit, Policy, ScoredRows, decide_by_score
from costspan.policy.limits import InfeasibleLimits, LimitParams

_MOST_KEPT = 10_000  # Scores of a class, unless a promise needs more.
_LEAST_ASIDE, _USUAL_MOST_ASIDE, _MOST_ASIDE = 0.25, 0.5, 0.8  # Shares of a class.
_EXCESS = 0.015  # By so much a rule may overshoot what all the rows would have allowed.
_ROUNDING = 1e-6  # In log odds. A row at a cut must not fall on the wrong side through it.


@dataclass(frozen=True)
class Promise(Limit):
    """The limit that at most a share of one class gets the wrong action on new rows."""

    name: str
    """The parameter that asked for it: ``min_recall`` or ``max_false_alarm_rate``."""
    allowed: float
    """The share of the class that may get the wrong action."""
    risk: float
    """The chance that the promise fails."""
    cut: float = 0.0
    """Log odds at the prevalence in use. For a recall, rows from the cut upwards must be flagged.
    For a false alarm rate, rows from the cut downwards must be passed."""

    def required_actions(self, rows: ScoredRows) -> Array:
        passes, flags = rows.policy.table.preference
        if self.is_recall:
            return np.where(rows.log_odds >= self.cut, flags, FREE)
        return np.where(rows.log_odds <= self.cut, passes, FREE)

    def revise(self, decisions: Decisions, rows: ScoredRows) -> Decisions:
        bound = np.maximum if self.is_recall else np.minimum
        scores = bound(decisions["score"], rows.log_odds - self.cut)
        return decide_by_score(rows.policy.table, scores)

    def revise_threshold(self, threshold: float | None, policy: Policy) -> float | None:
        bound = min if self.is_recall else max
        return None if threshold is None else bound(threshold, float(expit(self.cut)))

    @property
    def is_recall(self) -> bool:
        return self.name == "min_recall"

    @property
    def rows_needed(self) -> int:
        """The fewest rows of the class that can prove the promise."""
        return math.ceil(math.log(self.risk) / math.log1p(-self.allowed) - 1e-9)

    def rank(self, count: Array | int) -> Array:
        """Return the largest k with P(Binomial(count, allowed) < k) ≤ risk."""
        quantile = binom.ppf(self.risk, count, self.allowed).astype(int)
        return quantile + (bdtr(quantile, count, self.allowed) <= self.risk * (1 + 1e-9))

    def settled_share(self, log_odds: Array) -> float:
        """Return the share of these rows whose action the promise settles."""
        return float(np.mean(log_odds >= self.cut if self.is_recall else log_odds <= self.cut))

    def settling(self, log_odds: Array, share: float) -> Self:
        """Return the promise with its cut moved, to settle about this share of the rows."""
        sign = 1 if self.is_recall else -1
        values, counts = np.unique(-sign * log_odds, return_counts=True)
        last = values[np.abs(counts.cumsum() / len(log_odds) - share).argmin()]
        return replace(self, cut=float(-sign * (last + _ROUNDING)))

    def members(self, rows: Rows) -> Array:
        """Mark the rows of the class that the promise is about."""
        return (rows.positive == self.is_recall) & (rows.weight > 0)

    def rows_to_set_aside(self, available: int) -> int:
        """Return the fewest rows that give nearly the same cut as all the available ones would."""
        needed = self.rows_needed
        most = max(min(int(_USUAL_MOST_ASIDE * available), _MOST_KEPT), needed)
        counts = np.arange(np.clip(int(_LEAST_ASIDE * available), needed, most), most + 1)
        mean_errors = self.rank(counts) / (counts + 1)
        best = self.rank(available) / (available + 1)
        is_close = mean_errors >= best - min(_EXCESS, self.allowed / 5)
        return int(counts[is_close.argmax() if is_close.any() else mean_errors.argmax()])


def stated_promises(params: LimitParams) -> list[Promise]:
    """Return the promises that the user asked for, as yet without cuts. They share the risk."""
    risk = (1 - params.confidence) / max(len(params.promises), 1)
    allowed = {k: 1 - value if k == "min_recall" else value for k, value in params.promises.items()}
    return [Promise(name, share, risk) for name, share in allowed.items()]


def keep_promise_scores(params: LimitParams, rows: Rows, log_odds: Array) -> dict[str, Array]:
    """Return, for each promise, the log odds of its class's set-aside rows, with the worst first.

    Rows that are not independent, or too many, are thinned at even steps of their order.
    """
    scores = {}
    for promise in stated_promises(params):
        members = promise.members(rows)
        ordered = np.sort(log_odds[members])[:: 1 if promise.is_recall else -1]
        count = min(_independent(rows, members), max(_MOST_KEPT, promise.rows_needed))
        scores[promise.name] = ordered[np.arange(count) * len(ordered) // count]
    return scores


def fit_promises(params: LimitParams, kept: Mapping[str, Array], shift: float) -> list[Promise]:
    """Return the promises with their cuts, from the scores that were ``kept`` for them.

    ``shift`` is what the prevalence in use adds to the log odds.
    """
    promises = []
    for promise in stated_promises(params):
        scores = kept.get(promise.name, np.empty(0))
        if len(scores) < promise.rows_needed:
            raise InputError(
                f"{_describe(params, promise)} needs {promise.rows_needed:,} rows that training "
                f"left out, and the model has {len(scores) or 'none'} for it. Fit again with "
                "this promise."
            )
        cut = float(scores[promise.rank(len(scores)) - 1])
        cut += -_ROUNDING if promise.is_recall else _ROUNDING
        promises.append(replace(promise, cut=cut + shift))
    if len(promises) == 2 and promises[0].cut <= promises[1].cut:
        raise InfeasibleLimits(
            f"{params.describe(*params.promises)} cannot both be promised: the model does not "
            "separate the classes well enough. Ease one of them, or add rows or columns."
        )
    return promises


def set_aside(params: LimitParams, rows: Rows, seed: int) -> Array:
    """Choose the indices of the rows that will prove the promises.

    They are the latest rows if there is a time, and otherwise some of each class at random. A
    group, or a row with its duplicates, is one *unit*, which is set aside whole.
    """
    check_enough(params, rows, _MOST_ASIDE)
    units = unit_numbers(rows)
    turns = _turns(rows, units, seed)
    last = 0
    for promise in stated_promises(params):
        members = promise.members(rows)
        counts = _running_independent(np.bincount(turns[units[members]]))
        wanted = promise.rows_to_set_aside(int(counts[-1]))
        last = max(last, int(np.argmax(counts >= wanted)))
    is_aside = (turns[units] <= last) & (rows.weight > 0)
    _check_rest(params, rows, np.setdiff1d(rows.weighted, np.flatnonzero(is_aside)))
    return np.flatnonzero(is_aside)


def _turns(rows: Rows, units: Array, seed: int) -> Array:
    """Return each unit's rank in the order in which units are set aside."""
    count = units.max() + 1
    if rows.time is not None:
        keys = np.full(count, -np.inf)  # Minus the moment of its first row.
        np.maximum.at(keys, units, -np.unique(rows.time, return_inverse=True)[1])
    else:
        rng, keys = np.random.default_rng(seed), np.full(count, np.inf)
        has_weight = np.bincount(units, rows.weight) > 0
        has_positive = np.bincount(units, rows.weight * rows.positive) > 0
        for alike in (has_positive, has_weight & ~has_positive):
            keys[alike] = (rng.permutation(alike.sum()) + 0.5) / max(alike.sum(), 1)
    return np.argsort(np.argsort(keys, kind="stable"))


def _running_independent(sizes: Array) -> Array:
    """Return the effective number of rows in the first 1, 2, ... units, which have these sizes."""
    return sizes.cumsum() ** 2 // np.maximum((sizes**2).cumsum(), 1)


def _independent(rows: Rows, members: Array) -> int:
    """Return the effective number of the marked rows, if the rows of a unit are all alike."""
    return int(_running_independent(np.bincount(unit_numbers(rows)[members]))[-1])


def _describe(params: LimitParams, promise: Promise) -> str:
    others = [name for name in params.promises if name != promise.name]
    return params.describe(promise.name, *others, "confidence").replace(" and ", " with ", 1)


def check_enough(params: LimitParams, rows: Rows, spared: float = 1.0) -> None:
    """Refuse promises that the rows cannot prove, if a share ``spared`` of them may be used."""
    for promise in stated_promises(params):
        members = promise.members(rows)
        available, needed = _independent(rows, members), math.ceil(promise.rows_needed / spared)
        if available >= needed:
            continue
        in_all = f" that training leaves out, so {needed:,} in all" if spared < 1 else ""
        found = f"{members.sum():,}"
        if available < members.sum():
            found += f", whose groups or copies make them worth {available:,}"
        raise InfeasibleLimits(
            f"{_describe(params, promise)} needs {promise.rows_needed:,} rows of the class "
            f"{rows.y[members].tolist()[0]!r}{in_all}, and there are {found}. Add rows, promise "
            "less, or lower the confidence."
        )


def _check_rest(params: LimitParams, rows: Rows, rest: Array) -> None:
    """Check that the rows which are not set aside are enough to train on."""
    promised = params.describe(*params.promises)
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
