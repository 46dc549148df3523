"""Find the columns whose distribution in new rows differs from that in training.

The same shares are computed on both sides, such as the share of a column that lies above a quantile
or is missing. A column has drifted if the change in one share is both significant and large.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, rel_entr

from costspan.arrays import Array, dense
from costspan.exceptions import listing
from costspan.inspection.display_rows import ColumnHeadings, DisplayRows
from costspan.monitoring.findings import Shift
from costspan.monitoring.grouping import DesignEffect, Grouping
from costspan.preprocessing.reference_profile import (
    BINS,
    FIRST_BIN,
    JUST_BELOW,
    MARKS,
    MISSING_BIN,
    SPECIAL_BIN,
    UNSEEN,
    ReferenceProfile,
    histograms,
)

FALSE_ALARMS = 0.01
"""The chance that any change at all is taken for real when there is none."""
LARGE = 0.2
"""The least change that matters, in Cohen's h: from 50% to 60%, or from 5% to 10%."""
_LEAST = 0.05  # In shares. Near zero, h alone would call 1% large.
_SIZEABLE = 0.02  # A question about some of the rows counts only if they are this share of all.

_NAMED_ROWS = 500  # Of each batch, whose categories are read in order to name those that grew.
_MOST_KEPT = 1000  # Spellings for a column, which bounds the memory.
_MOST_NAMED = 3
_KEPT_ROWS = 20_000  # Whose bins are kept, to measure how alike the rows of a group are.
_LATER = 0.05  # If this share of a date column lies beyond training, time has passed.
_NEXT_STEPS = {
    "missing": "Find out why the share of empty cells has changed, and fix any failed source.",
    "zeros": "Check whether 0 now stands for a missing value, or no longer does.",
    "above": "Check the unit and the source.",
    "words": "Check whether the text has been cut short, or has a new source, subject or language.",
    "category": "Check whether categories have been renamed, merged or added to.",
}


class Question(NamedTuple):
    """A share to compare: that of the rows in the bins ``among`` which lie in the bins ``hits``."""

    kind: str
    hits: Array
    among: Array


class Change(NamedTuple):
    """The answer to a question in training, and now."""

    question: Question
    training: float
    now: float


@dataclass(frozen=True)
class Reference:
    """The training columns, as they would be with the classes in given shares."""

    profile: ReferenceProfile
    shares: Array
    """The share of each bin, of shape (n_columns, BINS)."""
    rows: float
    """The effective number of rows behind those shares."""

    @classmethod
    def from_profile(cls, profile: ReferenceProfile, class_shares: Array | None) -> "Reference":
        counts = profile.class_counts
        if class_shares is None or len(class_shares) != len(counts) or not counts.all():
            class_shares = counts / counts.sum()
        per_row = class_shares / counts.clip(1)
        shares = np.tensordot(per_row, profile.counts, axes=1)
        return cls(profile, shares, 1 / float(class_shares @ per_row))

    def changes(self, counts: Array, effects: Sequence[DesignEffect]) -> dict[int, Change]:
        """Return each drifted column's clearest change under its index, the largest first."""
        level = FALSE_ALARMS / (len(counts) * (BINS + 1))
        found = {}
        for j, is_category in enumerate(self.profile.is_category):
            before = self.shares[j] * self.rows / effects[j].training
            now = counts[j] / effects[j].now
            questions = _OF_CATEGORIES if is_category else _OF_NUMBERS
            candidates = [*_real_and_large(questions, before, now, chdtri(1, level))]
            if is_category and not candidates:  # Many categories may each have moved a little.
                grown = Question("category", now / now.sum() > self.shares[j], _ALL)
                # It was chosen by looking, so it must pass the test of all the bins at once.
                freedom = max(np.count_nonzero(before + now) - 1, 1)
                candidates = [*_real_and_large([grown], before, now, chdtri(freedom, level))]
            if candidates:
                found[j] = max(candidates, key=_clarity)
        return dict(sorted(found.items(), key=lambda item: -_size(item[1])))


def _real_and_large(
    questions: list[Question], before: Array, now: Array, critical: float
) -> Iterator[Change]:
    """Yield the changes that are large, and whose G statistic reaches ``critical``."""
    sides = np.array([before, now], float)
    hits = sides @ np.transpose([question.hits for question in questions])
    among = sides @ np.transpose([question.among for question in questions])
    is_asked = (among >= _SIZEABLE * sides.sum(axis=1, keepdims=True)).all(axis=0)
    for k in np.flatnonzero(is_asked):
        shares = (hits[:, k] / among[:, k]).clip(0, 1)
        change = Change(questions[k], *shares.tolist())
        is_large = abs(change.now - change.training) >= _LEAST and _size(change) >= LARGE
        # Training's share of unseen categories is a guess, and to meet fewer is no cause for alarm.
        is_relief = change.question is _UNSEEN and change.now < change.training
        if is_large and not is_relief and deviance(shares, among[:, k]) >= critical:
            yield change


def deviance(shares: Array, rows: Array) -> float:
    """Return the G statistic for two samples having one share, with Yates's correction."""
    pooled = np.average(shares, weights=rows)
    shares = shares + (pooled - shares).clip(-0.5 / rows, 0.5 / rows)
    return float(2 * rows @ (rel_entr(shares, pooled) + rel_entr(1 - shares, 1 - pooled)))


def cohens_h(first: float, second: float) -> float:
    """Return the size of a change between two shares."""
    return float(2 * abs(np.arcsin(first**0.5) - np.arcsin(second**0.5)))


def _size(change: Change) -> float:
    return cohens_h(change.training, change.now)


def _clarity(change: Change) -> tuple[bool, float]:
    """Rank changes for naming one. A category that has grown is clearer than one that has gone."""
    return change.question.kind != "category" or change.now > change.training, _size(change)


_BIN = np.arange(BINS)
_ALL, _IS_NUMBER = _BIN >= MISSING_BIN, _BIN >= FIRST_BIN
_MISSING = Question("missing", _BIN == MISSING_BIN, _ALL)
_OF_NUMBERS = [
    _MISSING,
    Question("zeros", _BIN == SPECIAL_BIN, _BIN != MISSING_BIN),
    # Zeros are left out, so that a change shows also in an amount that most rows lack.
    *(Question("above", FIRST_BIN + k < _BIN, _IS_NUMBER) for k in range(MARKS)),
]
_UNSEEN = Question("category", _BIN == SPECIAL_BIN, _ALL)
_EACH_CATEGORY = [Question("category", k == _BIN, _ALL) for k in _BIN[FIRST_BIN:]]
_OF_CATEGORIES = [_MISSING, _UNSEEN, *_EACH_CATEGORY]
_DECILES = np.r_[MISSING_BIN, SPECIAL_BIN, FIRST_BIN, FIRST_BIN + np.arange(3, MARKS - 1, 2)]
"""The first bin of each tenth of the numbers, after those for missing values and zeros."""


class DriftCounter:
    """Counts new rows in the bins of a reference profile, batch by batch."""

    def __init__(self, profile: ReferenceProfile, headings: ColumnHeadings) -> None:
        self.profile, self._headings = profile, headings
        self._counts = np.zeros((len(profile.columns), BINS), int)
        self._first_bins = np.empty((0, len(profile.columns)), np.uint8)
        self._spellings: dict[int, Counter[tuple[int, str]]] = defaultdict(Counter)

    def add(self, shown: DisplayRows) -> None:
        profile = self.profile
        bins = profile.bins(dense(shown.values[:, profile.columns]))
        self._counts += histograms(bins)
        self._first_bins = np.vstack([self._first_bins, bins[: _KEPT_ROWS - len(self._first_bins)]])
        rows = range(0, len(shown), len(shown) // _NAMED_ROWS + 1)
        for j in np.flatnonzero(profile.is_category).tolist():
            spellings = self._spellings[j]
            spellings.update((int(bins[row, j]), shown.shown(row, j)) for row in rows)
            self._spellings[j] = Counter(dict(spellings.most_common(_MOST_KEPT)))

    def shifts(
        self, in_use: Array | None, estimated: Array | None, grouping: Grouping
    ) -> list[Shift]:
        """List the drifted columns, against training with the class shares ``in_use``.

        Each says whether the ``estimated`` class shares would explain it.
        """
        effects = [self._design_effect(j, grouping) for j in range(len(self._counts))]

        def changes_from(class_shares: Array | None) -> dict[int, Change]:
            reference = Reference.from_profile(self.profile, class_shares)
            return reference.changes(self._without_time_passing(reference), effects)

        changes = unexplained = changes_from(in_use)
        if changes and estimated is not None:
            unexplained = changes_from(estimated)
        return [
            Shift(
                column=self._headings.names[self.profile.columns[j]],
                what=self._described(j, change),
                training=change.training,
                now=change.now,
                follows_class_shares=j not in unexplained,
                next_step=_NEXT_STEPS[self._kind_of(j, change)],
            )
            for j, change in changes.items()
        ]

    def divergences(self, in_use: Array | None) -> tuple[dict[str, float], float]:
        """Return each column's population stability index, and the largest chi-squared divergence.

        Numbers are binned by training's deciles. Half a row is added to each bin that is in use.
        """
        reference, psi, chi_squared = Reference.from_profile(self.profile, in_use), {}, 0.0
        for j, now in enumerate(self._without_time_passing(reference)):
            sides = np.array([reference.shares[j] * reference.rows, now])
            if not self.profile.is_category[j]:
                sides = np.add.reduceat(sides, _DECILES, axis=1)
            sides = sides[:, sides.any(axis=0)] + 0.5
            before, after = sides / sides.sum(axis=1, keepdims=True)
            name = self._headings.names[self.profile.columns[j]]
            psi[name] = float((after - before) @ np.log(after / before))
            chi_squared = max(chi_squared, float(after @ (after / before)) - 1)
        return dict(sorted(psi.items(), key=lambda item: -item[1])), chi_squared

    def _design_effect(self, j: int, grouping: Grouping) -> DesignEffect:
        if grouping.groups is None:
            return grouping.at_correlation(1.0)
        questions = _OF_CATEGORIES if self.profile.is_category[j] else _OF_NUMBERS
        hits = np.transpose([question.hits for question in questions])
        return grouping.design_effect(hits[self._first_bins[:, j]].astype(float))

    def _without_time_passing(self, reference: Reference) -> Array:
        """Return the counts, with dates that have moved on beyond training spread as they were.

        Dates that have moved back, or have gone missing, still count.
        """
        counts = self._counts.astype(float)
        for j in np.flatnonzero(np.array(self._headings.kinds)[self.profile.columns] == "date"):
            now, before = counts[j, _IS_NUMBER], reference.shares[j, _IS_NUMBER]
            # The latest day of training may have a bin of its own, with none beyond it in use.
            latest = np.flatnonzero(before).max(initial=0)
            gained = now / max(now.sum(), 1) - before / (before.sum() or 1)
            if gained[latest:].sum() >= _LATER and gained.cumsum().max() < _LEAST and before.any():
                counts[j, _IS_NUMBER] = before / before.sum() * now.sum()
        return counts

    def _kind_of(self, j: int, change: Change) -> str:
        """Return the kind of a change's question, or "words" if it is about those of free text."""
        is_text = self._headings.kinds[self.profile.columns[j]] == "text"
        return "words" if is_text and change.question is not _MISSING else change.question.kind

    def _described(self, j: int, change: Change) -> str:
        """Say in words which cells a change is about."""
        kind, hits, _ = change.question
        index = int(self.profile.columns[j])
        if kind == "missing":
            return "empty"
        if self._kind_of(j, change) == "words":
            if kind == "zeros":
                return "without any word that was common in training"
            share = min(self.profile.marks[j, hits.argmax() - FIRST_BIN - 1], 0.99)
            return f"more than {share:.0%} made of words that were common in training"
        if kind == "zeros":
            return f"exactly {self._headings.shown(index, 0.0)}"
        if kind == "above":
            mark, *later = self.profile.marks[j, hits.argmax() - FIRST_BIN - 1 :]
            has_zeros = self._counts[j, SPECIAL_BIN] or self.profile.counts[:, j, SPECIAL_BIN].any()
            among = ", of those not 0" if has_zeros else ""
            if later and 0 < later[0] - mark < 1.01 * JUST_BELOW * abs(later[0]):
                return f"at least {self._headings.shown(index, later[0])}{among}"
            return f"above {self._headings.shown(index, mark)}{among}"
        found = [text for (own, text), _ in self._spellings[j].most_common() if hits[own]]
        names = listing(found[:_MOST_NAMED])
        if hits.sum() > 1:
            kinds = "of the categories that grew"
        elif hits[SPECIAL_BIN]:
            kinds = "of new categories"
        elif (self.profile.marks[j, hits[FIRST_BIN:-1]] != UNSEEN).any():
            return names or "of one category"
        else:
            kinds = "of a group of categories"
        return f"{kinds}, such as {names}" if names else kinds
