"""Prove promises on rows that are set aside, and place their cuts.

Take m rows of a class that played no part in making the model, and cut at the k-th lowest of their
log odds of that class. More than a share a of new rows fall below that cut only if fewer than k of
the m did, and the chance of that is binomial, whatever the scores' distribution.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtr
from scipy.stats import binom

from costspan.arrays import Array, log_odds_of
from costspan.costs import CostTable
from costspan.exceptions import InputError, notify
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import unit_numbers
from costspan.policy.conflicts import at_start
from costspan.policy.limits.base import InfeasibleLimits
from costspan.policy.limits.promise import Promise, ProvenPromise, class_index
from costspan.policy.params import LimitParams

_MOST_KEPT = 10_000  # Scores of a class, unless a promise needs more.
_LEAST_ASIDE, _USUAL_MOST_ASIDE, _MOST_ASIDE = 0.25, 0.5, 0.8  # Shares of a class.
_EXCESS = 0.015  # By so much a rule may overshoot what all the rows would have allowed.
_ROUNDING = 1e-6  # In log odds. A row at a cut must not fall on the wrong side through it.


@dataclass(frozen=True)
class Proof:
    """What it takes to prove one promise."""

    promise: Promise
    label: int
    """The index of its class."""
    risk: float
    """The chance that it may fail."""
    quoted: str
    """The promise and the confidence, as the user gave them."""

    @property
    def rows_needed(self) -> int:
        """The fewest rows of the class that can prove the promise."""
        return math.ceil(math.log(self.risk) / math.log1p(-self.promise.at_most) - 1e-9)

    def rank(self, count: Array | int) -> Array:
        """Return the largest k with P(Binomial(count, at_most) < k) ≤ risk."""
        share = self.promise.at_most
        quantile = binom.ppf(self.risk, count, share).astype(int)
        return quantile + (bdtr(quantile, count, share) <= self.risk * (1 + 1e-9))

    def members(self, rows: Rows) -> Array:
        """Mark the rows of the class that the promise is about."""
        return (rows.codes == self.label) & (rows.weight > 0)

    def rows_to_set_aside(self, available: int) -> int:
        """Return the fewest rows that give nearly the same cut as all the available ones would."""
        needed = self.rows_needed
        most = max(min(int(_USUAL_MOST_ASIDE * available), _MOST_KEPT), needed)
        counts = np.arange(np.clip(int(_LEAST_ASIDE * available), needed, most), most + 1)
        mean_errors = self.rank(counts) / (counts + 1)
        best = self.rank(available) / (available + 1)
        is_close = mean_errors >= best - min(_EXCESS, self.promise.at_most / 5)
        return int(counts[is_close.argmax() if is_close.any() else mean_errors.argmax()])

    def proven(self, kept: Mapping[int, Array]) -> ProvenPromise:
        """Return the promise with its cut, from the scores that were ``kept`` for each class."""
        scores = kept.get(self.label, np.empty(0))
        if len(scores) < self.rows_needed:
            raise InputError(
                f"{self.quoted} needs {self.rows_needed:,} rows that training left out, and the "
                f"model has {len(scores) or 'none'} for it. Fit again with this promise."
            )
        return ProvenPromise(self.promise, float(scores[self.rank(len(scores)) - 1]) - _ROUNDING)


def proofs_for(params: LimitParams, table: CostTable) -> list[Proof]:
    """List what it takes to prove each promise. The promises share the risk."""
    promises = [limit for limit in params.in_full(table) if isinstance(limit, Promise)]
    proofs, confidence = [], params.describe("confidence")
    for promise in promises:
        others = [params.quote(other, table) for other in promises if other is not promise]
        quoted = f"{params.quote(promise, table)} with {' and '.join([*others, confidence])}"
        risk = (1 - params.confidence) / len(promises)
        proofs.append(Proof(promise, class_index(promise, table), risk, at_start(quoted)))
    return proofs


def keep_promise_scores(proofs: list[Proof], rows: Rows, log_proba: Array) -> dict[int, Array]:
    """Return, for each promised class, its set-aside rows' log odds of it, in rising order.

    Rows that are not independent, or too many, are thinned at even steps of their order.
    """
    scores = {}
    for proof in sorted(proofs, key=lambda proof: proof.rows_needed):
        members = proof.members(rows)
        ordered = np.sort(log_odds_of(log_proba[members], proof.label))
        count = min(_independent(rows, members), max(_MOST_KEPT, proof.rows_needed))
        scores[proof.label] = ordered[np.arange(count) * len(ordered) // count]
    return scores


def with_share_beyond(promise: ProvenPromise, log_odds: Array, share: float) -> ProvenPromise:
    """Return the promise with its cut moved, so that about this share of the rows lie beyond it."""
    values, counts = np.unique(-log_odds, return_counts=True)
    last = values[np.abs(counts.cumsum() / len(log_odds) - share).argmin()]
    return replace(promise, cut=float(-last - _ROUNDING))


def set_aside(proofs: list[Proof], rows: Rows, seed: int) -> Array:
    """Choose the indices of the rows that will prove the promises.

    They are the latest rows if there is a time, and otherwise some of each class at random. A
    group, or a row with its duplicates, is one *unit*, which is set aside whole.
    """
    check_enough(proofs, rows, _MOST_ASIDE)
    units = unit_numbers(rows)
    turns = _turns(rows, units, seed)
    last = 0
    for proof in proofs:
        counts = _running_independent(np.bincount(turns[units[proof.members(rows)]]))
        wanted = proof.rows_to_set_aside(int(counts[-1]))
        last = max(last, int(np.argmax(counts >= wanted)))
    is_aside = (turns[units] <= last) & (rows.weight > 0)
    _check_rest(rows, np.setdiff1d(rows.weighted, np.flatnonzero(is_aside)))
    return np.flatnonzero(is_aside)


def _turns(rows: Rows, units: Array, seed: int) -> Array:
    """Return each unit's rank in the order in which units are set aside."""
    count = units.max() + 1
    if rows.time is not None:
        keys = np.full(count, -np.inf)  # Minus the moment of its first row.
        np.maximum.at(keys, units, -np.unique(rows.time, return_inverse=True)[1])
    else:
        rng, keys = np.random.default_rng(seed), np.full(count, np.inf)
        positive_first = [rows.pos_column, 1 - rows.pos_column]
        for code in positive_first if rows.is_binary else np.argsort(rows.class_counts):
            alike = (np.bincount(units, rows.weight * (rows.codes == code)) > 0) & (keys == np.inf)
            keys[alike] = (rng.permutation(alike.sum()) + 0.5) / max(alike.sum(), 1)
    return np.argsort(np.argsort(keys, kind="stable"))


def _running_independent(sizes: Array) -> Array:
    """Return the effective number of rows in the first 1, 2, ... units, which have these sizes."""
    return sizes.cumsum() ** 2 // np.maximum((sizes**2).cumsum(), 1)


def _independent(rows: Rows, members: Array) -> int:
    """Return the effective number of the marked rows, if the rows of a unit are all alike."""
    return int(_running_independent(np.bincount(unit_numbers(rows)[members]))[-1])


def check_enough(proofs: list[Proof], rows: Rows, spared: float = 1.0) -> None:
    """Refuse promises that the rows cannot prove, if a share ``spared`` of them may be used."""
    for proof in proofs:
        members = proof.members(rows)
        available, needed = _independent(rows, members), math.ceil(proof.rows_needed / spared)
        if available >= needed:
            continue
        in_all = f" that training leaves out, so {needed:,} in all" if spared < 1 else ""
        found = f"{members.sum():,}"
        if available < members.sum():
            found += f", whose groups or copies make them worth {available:,}"
        raise InfeasibleLimits(
            f"{proof.quoted} needs {proof.rows_needed:,} rows of the class "
            f"{rows.classes.tolist()[proof.label]!r}{in_all}, and there are {found}. Add rows, "
            "promise less, or lower the confidence."
        )


def _check_rest(rows: Rows, rest: Array) -> None:
    """Check that the rows which are not set aside are enough to train on."""
    if not rows.has_every_class(rest):
        raise InfeasibleLimits(
            "Once rows are set aside to prove what is promised, the others lack a class to train "
            "on. Add rows, or promise less."
        )
    if len(rest) < (1 - _USUAL_MOST_ASIDE) * 0.9 * len(rows.weighted):
        notify(
            f"Proving what is promised takes so many rows that only {len(rest):,} of "
            f"{len(rows.weighted):,} are left to train on. More rows would give a better model."
        )
