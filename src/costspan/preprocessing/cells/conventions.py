"""Find which decimal marks or date orders can read a column of text.

A *convention* is one decimal mark ("." or ",") or one date order ("ymd", "dmy" or "mdy").
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

import numpy as np

from costspan.arrays import Array
from costspan.preprocessing.cells import dates, numbers
from costspan.preprocessing.cells.input_warnings import InputWarnings
from costspan.preprocessing.cells.text_column import TextColumn
from costspan.preprocessing.cells.typed import NumberColumn, in_stacks
from costspan.validation import check_choice

_ALTERNATIVE = {".": ",", ",": ".", "dmy": "mdy", "mdy": "dmy", "ymd": "dmy"}


@dataclass(frozen=True)
class Conventions:
    """What is known about a file's conventions, and how to name one of its rows in a message."""

    decimal: str | None = None
    date_order: str | None = None
    separator: str | None = None
    where: Callable[[int], str] = field(default="row {}".format)
    chosen: dict[str, str] = field(default_factory=dict)
    """The convention under which each column has been read so far, in this batch or an earlier."""
    input_warnings: InputWarnings | None = None
    """For a file: where its batches are counted, to be reported at its end."""
    absent: Mapping[str, str] | None = None
    """If the rows were records: each key that some of them lack, with the first such record."""

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice(self.decimal, "decimal", numbers.MARKS)
        if self.date_order is not None:
            check_choice(self.date_order, "date_order", dates.ORDERS)

    @property
    def is_file(self) -> bool:
        return self.input_warnings is not None

    @property
    def are_records(self) -> bool:
        return self.absent is not None


class Readings:
    """The values of a text column under each convention that could apply to it."""

    def __init__(self, text: TextColumn, kind: str, given: str | None = None) -> None:
        vocabulary, self.text, self.kind, self.is_given = text.vocabulary, text, kind, bool(given)
        self._by_spelling = (vocabulary.as_numbers if kind == "number" else vocabulary.dates).values
        self._is_filled = ~vocabulary.as_numbers.is_missing[text.used]
        self.used = text.used[self._is_filled]
        """The indices of the column's spellings that are not missing values."""
        self.values = {name: values[self.used] for name, values in self._by_spelling.items()}
        self._candidates = [given] if given else list(self.values)

    @property
    def counts(self) -> Array:
        """The number of cells that have each spelling in ``used``."""
        return self.text.counts[self._is_filled]

    @property
    def rivals(self) -> tuple[str, str]:
        """The two conventions between which a cell can be ambiguous."""
        return numbers.MARKS if self.kind == "number" else ("dmy", "mdy")

    @cached_property
    def valid(self) -> list[str]:
        """The conventions that read every cell."""
        return [name for name in self._candidates if not np.isnan(self.values[name]).any()]

    @cached_property
    def likely(self) -> list[str]:
        """The valid conventions that give distinct results.

        A two-digit year is taken to come last, unless nothing else fits.
        """
        fitting = [name for name in self.valid if name != "ymd"] or self.valid
        return fitting if len(fitting) < 2 or self.depends_on(fitting[0]) else fitting[:1]

    def depends_on(self, convention: str) -> bool:
        """Tell whether the other convention would read the column differently."""
        return bool((self.values[convention] != self.values[_ALTERNATIVE[convention]]).any())

    def is_readable(self) -> Array:
        """Mark the spellings in ``used`` that some convention can read."""
        return np.logical_or.reduce([~np.isnan(values) for values in self.values.values()])

    def rows(self, convention: str) -> Array:
        """Return each row's value under a convention, with NaN where it is missing."""
        return self._by_spelling[convention].take(self.text.indices)

    def conventions_for(self, row: int) -> list[str]:
        """List the conventions that can read one row."""
        return [name for name in self._by_spelling if not np.isnan(self.rows(name)[row])]

    def rows_that_need(self, convention: str) -> Array:
        """Mark the rows that this convention can read and the other cannot."""
        return ~np.isnan(self.rows(convention)) & np.isnan(self.rows(_ALTERNATIVE[convention]))

    def first_unreadable(self, chosen: str | None = None) -> int:
        """Find the first row that the chosen convention, or else the best, cannot read."""
        candidates = [chosen] if chosen in self._candidates else self._candidates
        best = min(candidates, key=lambda name: np.isnan(self.values[name]) @ self.counts)
        is_missing = self.text.vocabulary.as_numbers.is_missing[self.text.indices]
        return int((np.isnan(self.rows(best)) & ~is_missing).argmax())


def plain_numbers(texts: Sequence[TextColumn], rows: int) -> dict[str, tuple[NumberColumn, str]]:
    """Find the columns that hold only numbers as programs write them, with no dot in doubt.

    Each comes with "." if it has a dot, and otherwise with "". ``Readings`` would find the same,
    but this handles a whole stack of columns at once.
    """
    found = {}
    likely = [text for text in texts if text.starts_as_number()]
    for vocabulary, sharing in groupby(likely, lambda text: text.vocabulary):
        as_numbers = vocabulary.as_numbers
        for stack in in_stacks(list(sharing), rows):
            used = np.array([t.indices for t in stack]) if len(stack) > 1 else stack[0].used[None]
            dot, comma = as_numbers.values["."].take(used), as_numbers.values[","].take(used)
            has_dot = (~np.isnan(dot) & (dot != comma)).any(axis=1)
            refuses_comma = (~np.isnan(dot) & np.isnan(comma)).any(axis=1)
            is_clear = as_numbers.is_plain.take(used).all(axis=1) & (refuses_comma | ~has_dot)
            values = dot if len(stack) > 1 else stack[0].plain_numbers()[None]
            for k, column in enumerate(NumberColumn.from_stack(values)):
                if is_clear[k] and column.known:
                    found[stack[k].name] = column, "." if has_dot[k] else ""
    return found
