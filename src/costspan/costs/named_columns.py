"""The columns that some formulas name, and how each must be read."""

from collections.abc import Collection, Iterable, Mapping
from typing import get_args

import numpy as np

from costspan.arrays import Array
from costspan.costs.formula import Formula, Reading

_LARGE_AMOUNT = 1e6
_SOME_TEXT = {"date": "2000-01-01", "category": "other"}


class NamedColumns:
    """The columns of the cost formulas, and of any limits' formulas and conditions."""

    def __init__(self, formulas: Iterable[Formula], unknowns: Collection[str]) -> None:
        self.formulas, self.unknowns = list(formulas), unknowns
        self.readings: dict[str, Reading] = {}
        """How each column is read. Of several uses, the most particular one decides."""
        self.complete: set[str] = set()
        """The columns that need a value in every row."""
        for formula in self.formulas:
            for kind, name, reading in formula.steps:
                if kind == "name" and name not in unknowns:
                    uses = reading, self.readings.get(name, reading)
                    self.readings[name] = min(uses, key=get_args(Reading).index)
                    if not formula.has_condition:
                        self.complete.add(name)

    @property
    def names(self) -> list[str]:
        return list(self.readings)

    def completed(self, known: Mapping[str, Array], count: int) -> dict[str, Array]:
        """Return ``count`` rows of all the columns, with large amounts made up for unknown ones."""
        # The amounts differ, so that no formula divides by a difference of zero.
        amounts = _LARGE_AMOUNT * (1 + np.random.default_rng(0).random(len(self.readings)))
        return {
            name: known.get(name, np.full(count, _SOME_TEXT.get(self.readings[name], amount)))
            for name, amount in zip(sorted(self.readings), amounts, strict=True)
        }
