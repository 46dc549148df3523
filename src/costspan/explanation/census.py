"""Counting new rows as a portrait counted those of training, and saying what has changed."""

from collections import Counter, defaultdict

import numpy as np

from costspan.arrays import Array, dense
from costspan.exceptions import listing
from costspan.explanation.cases import Cases, Headings
from costspan.explanation.findings import Shift
from costspan.explanation.shifts import Change, Reference
from costspan.io.portrait import BINS, FIRST, SPECIAL, UNSEEN, Portrait, histograms

_NAMED_ROWS = 500  # Of each batch, whose categories are read in order to name those that grew.
_MOST_KEPT = 1000  # Spellings for a column, which bounds the memory.
_MOST_NAMED = 3


class Census:
    def __init__(self, portrait: Portrait, headings: Headings) -> None:
        self._portrait, self._headings = portrait, headings
        self._counts = np.zeros((len(portrait.columns), BINS), int)
        self._spellings: dict[int, Counter[tuple[int, str]]] = defaultdict(Counter)

    def add(self, cases: Cases) -> None:
        portrait = self._portrait
        bins = portrait.bins(dense(cases.values[:, portrait.columns]))
        self._counts += histograms(bins)
        rows = range(0, len(cases), len(cases) // _NAMED_ROWS + 1)
        for j in np.flatnonzero(portrait.is_category).tolist():
            spellings = self._spellings[j]
            spellings.update((int(bins[row, j]), cases.shown(row, j)) for row in rows)
            self._spellings[j] = Counter(dict(spellings.most_common(_MOST_KEPT)))

    def shifts(self, in_use: Array | None, estimated: Array | None) -> list[Shift]:
        """Against training with the classes in the shares ``in_use``."""
        changes = Reference.of(self._portrait, in_use).changes(self._counts)
        unexplained = changes
        if changes and estimated is not None:
            unexplained = Reference.of(self._portrait, estimated).changes(self._counts)
        return [
            Shift(
                column=self._headings.names[self._portrait.columns[j]],
                what=self._described(j, change),
                training=change.training,
                now=change.now,
                follows_class_shares=j not in unexplained,
            )
            for j, change in changes.items()
        ]

    def _described(self, j: int, change: Change) -> str:
        kind, hits, _ = change.question
        place = int(self._portrait.columns[j])
        if kind == "gaps":
            return "empty"
        if kind == "zeros":
            return f"exactly {self._headings.shown(place, 0.0)}"
        if kind == "above":
            mark = self._portrait.marks[j, hits.argmax() - FIRST - 1]
            has_zeros = self._counts[j, SPECIAL] or self._portrait.counts[:, j, SPECIAL].any()
            among = ", of those not 0" if has_zeros else ""
            return f"above {self._headings.shown(place, mark)}{among}"
        found = [text for (own, text), _ in self._spellings[j].most_common() if hits[own]]
        names = listing(found[:_MOST_NAMED])
        if hits.sum() > 1:
            kinds = "of the categories that grew"
        elif hits[SPECIAL]:
            kinds = "of new categories"
        elif (self._portrait.marks[j, hits[FIRST:-1]] != UNSEEN).any():
            return names or "of one category"
        else:
            kinds = "of a group of categories"
        return f"{kinds}, such as {names}" if names else kinds
