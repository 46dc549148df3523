"""Warn of what new rows hold that training did not: new categories, missing values, outliers."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from costspan.arrays import Array
from costspan.exceptions import by_interface, listing, notify

ENOUGH_ROWS = 20
"""With fewer rows, a column may well be all missing, or all unusual, by chance."""
_MUCH = 0.2  # The share of unusual rows that earns a notice. In training it is one in fifty.
_BY_CHANCE = 8  # A share may be off by this many rows, in training or in use.


@dataclass
class InputWarnings:
    """Counts of suspicious cells by column, which add up over the batches of a file."""

    rows: int = 0
    unseen: Counter[str] = field(default_factory=Counter)
    missing: Counter[str] = field(default_factory=Counter)
    had_missing: set[str] = field(default_factory=set)
    """The columns that had missing values in training too."""
    absent: set[str] = field(default_factory=set)
    """The columns of free text that the rows lack altogether."""
    with_times: Counter[str] = field(default_factory=Counter)
    """The counts of dates with a time of day, in the columns where most of training's had one."""
    unusual: Counter[str] = field(default_factory=Counter)
    """The counts of numbers beyond the first or the last percentile of training."""
    training_rows: int = 1
    negative: dict[str, str] = field(default_factory=dict)
    """The first negative amount of each cost column that had none in training, with its row."""

    def count_missing(self, names: Iterable[str], values: Array) -> list[str]:
        """Count the missing values in a matrix, and return the names of the columns with any."""
        if not (is_missing := np.isnan(values)).any():
            return []
        counts = zip(names, is_missing.sum(axis=0).tolist(), strict=True)
        self.missing.update(found := {name: count for name, count in counts if count})
        return list(found)

    def report(self) -> None:
        """Give a notice for each kind of finding that is large enough to matter."""
        if self.unseen:
            where = ", ".join(f"{count:,} in {name!r}" for name, count in self.unseen.items())
            notify(
                f"Some cells hold unseen categories, and count as none of the known ones: {where}."
            )
        for name, first in self.negative.items():
            notify(
                f"Column {name!r} goes into the costs and was never negative in training, but is "
                f"{first}. A negative amount can turn a row's decision around, so check the signs."
            )
        if self.absent:
            notify(
                f"The data lack the free text in {listing(sorted(self.absent))}, so the rows are "
                "decided without it, and may cost more than was estimated. Add it, or fit a model "
                "that leaves it out."
            )
        if untimed := list(filter(self._has_lost_times, self.with_times)):
            notify(
                f"The dates in {listing(untimed)} had a time of day in training, but have none "
                "here, so they are all read as midnight. Add the times."
            )
        if emptied := list(filter(self._is_emptied, self.missing)):
            first, *others = emptied
            likewise = f" The same goes for {listing(others)}." if others else ""
            notify(
                f"Column {first!r} is empty in {self.missing[first]:,} of {self.rows:,} rows, but "
                f"was filled in training. Those rows are decided without it.{likewise}"
            )
        if far := [name for name, _ in self.unusual.most_common() if self._is_far(name)]:
            first, *others = far
            likewise = f" The same goes for {listing(others, 3)}." if others else ""
            check = by_interface(python="the model's monitor", command_line="costspan monitor")
            notify(
                f"In {self.unusual[first] / self.rows:.0%} of the rows, {first!r} lies outside the "
                f"range that held 98% of training.{likewise} Check the units, and see {check}."
            )

    def _is_emptied(self, name: str) -> bool:
        if name in self.absent:
            return False
        if name in self.had_missing:
            return self.missing[name] == self.rows >= ENOUGH_ROWS
        return 2 * self.missing[name] >= self.rows

    def _has_lost_times(self, name: str) -> bool:
        return not self.with_times[name] and self.rows - self.missing[name] >= ENOUGH_ROWS

    def _is_far(self, name: str) -> bool:
        chance = _BY_CHANCE / self.rows + _BY_CHANCE / self.training_rows
        return self.unusual[name] / self.rows >= max(_MUCH, chance)
