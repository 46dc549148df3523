"""How a column is read, and what training saw of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from costspan.arrays import Array, require
from costspan.preprocessing.cells.dates import USUAL_LAST_YEAR
from costspan.validation import check_choice

KINDS = ("number", "date", "category", "text", "ignore")
CASE_SENSITIVE = "case-sensitive"


@dataclass(frozen=True)
class ColumnType:
    """How a column is read, with what training saw of it.

    The defaults are those of a model from before each field existed.
    """

    kind: str
    detail: str = ""
    """A number's decimal mark, a date's order, that case counts in a category, or why a column is
    ignored. It is empty when no cell depends on it."""
    unit: str | None = None
    """The sign on numbers: a currency's, "%", "time", or "" for none. None if it is not known."""
    size: float = 0.0
    """The numbers' root mean square, by which a lost or added percent sign is told."""
    last_year: int = USUAL_LAST_YEAR
    """The latest year that two digits can mean."""
    delimiter: str = ""
    """What stood between day and month. The date order holds only for dates that have it too."""
    smallest: float = 0.0
    largest: float = 0.0
    """The range of the absolute values that are not zero. Both ends are 0 if it is not known."""
    has_negatives: bool = True
    is_optional: bool = False
    """Whether some training records lacked the key, so that later ones may lack it too."""

    def __post_init__(self) -> None:
        check_choice(self.kind, "type", KINDS)
        require(self.size >= 0 and abs(self.last_year) < 20_000, "columns")
        require(0 < self.smallest <= self.largest or self.smallest == self.largest == 0, "columns")

    def with_range(self, values: Array) -> Self:
        """Note the range of the training values, unless it is known already."""
        magnitudes = np.abs(values)
        largest = float(np.fmax.reduce(magnitudes, initial=0.0))
        if self.kind != "number" or self.largest or not largest:
            return self
        smallest = float(np.where(magnitudes > 0, magnitudes, largest).min())
        has_negatives = bool((values < 0).any())
        return replace(self, smallest=smallest, largest=largest, has_negatives=has_negatives)

    @property
    def is_binary(self) -> bool:
        """Whether training saw only 0 and 1, so that false and true may stand for them."""
        return self.smallest == self.largest == 1 and not self.has_negatives

    def times_outside(self, values: Array) -> Array:
        """Return the factor by which each value lies outside the training range, or else 1."""
        if not self.largest:
            return np.ones(len(values))
        magnitudes = np.abs(values)
        return np.maximum(magnitudes / self.largest, self.smallest / magnitudes).clip(1)


NUMBER = ColumnType("number")
"""The type of a column of numbers of which nothing else is known."""
NOT_A_SCORE = ColumnType("ignore", "not a score")
"""The type of the columns that a classifier of scores has no use for."""


def ignored_columns(types: Mapping[str, ColumnType]) -> dict[str, str]:
    """Return the columns that are left out, each with the reason."""
    return {name: type_.detail for name, type_ in types.items() if type_.kind == "ignore"}
