"""The actions that past rows got, and so which of their labels show the true class.

An action can change a label, as an offer keeps a leaver, or hide it, as a refused loan is never
repaid. Only the action ``observed_under`` does neither. A row that got it with chance c stands for
1 / c rows like it, which is inverse probability weighting.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from costspan.arrays import Array, Label

_DEVIATIONS, _LEAST_MISMATCH = 4, 0.1


@dataclass(frozen=True, repr=False, eq=False)
class History:
    """What was done with some past rows. Every array has shape (n_rows,)."""

    observed_under: Label
    taken: Array
    chance: Array | None
    """The probability of the action that each row got. None means that it was not given."""
    recommended: Array | None
    has_true_label: Array
    """Whether the row got ``observed_under``."""
    outcome: Array
    """The label that was recorded after the action. It has no meaning unless ``has_outcome``."""
    has_outcome: Array
    cost_weight: Array
    """The factor on each row's costs, as the user gave it."""

    def take(self, indices: Array) -> Self:
        """Return the history of the rows at these indices."""
        found = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: own[indices] for name, own in found.items() if isinstance(own, np.ndarray)}
        return replace(self, **arrays)

    @property
    def size(self) -> Array:
        """How many rows each label stands for. It is 0 unless the label shows the true class."""
        return self.has_true_label / (1.0 if self.chance is None else self.chance)

    @property
    def is_randomised(self) -> Array:
        """A mask of the rows that might have got another action than they did."""
        return np.zeros(len(self.taken), bool) if self.chance is None else self.chance < 1

    @property
    def is_control(self) -> Array:
        """A mask of the rows that got ``observed_under`` by a random draw."""
        return self.has_true_label & self.is_randomised

    @cached_property
    def is_unrepresented(self) -> Array:
        """A mask of the rows that have no true label, and for which no other row's label stands."""
        return ~self.has_true_label & ~(self.is_randomised & self.is_control.any())

    @cached_property
    def excess(self) -> float:
        """How many more rows the labels stand for than they should, or 0 if luck explains that.

        It is far from 0 if the chances are wrong, or if some of the rows were left out.
        """
        if self.chance is None or not self.is_control.any():
            return 0.0
        of_controls = self.chance[self.is_control]
        of_others = self.chance[self.is_randomised & ~self.is_control]
        expected = len(of_controls) + len(of_others)
        excess = float(np.sum(1 / of_controls) - expected)
        # Either side of the draw estimates the variance, and one side may have few rows by luck.
        variance = max(np.sum((1 - of_controls) / of_controls**2), np.sum(1 / (1 - of_others)))
        is_clear = abs(excess) > max(_DEVIATIONS * np.sqrt(variance), _LEAST_MISMATCH * expected)
        return excess if is_clear else 0.0

    @property
    def unrepresented_rows(self) -> int:
        """How many rows nobody represents, including any for which the controls are too few."""
        return int(self.is_unrepresented.sum() + round(max(-self.excess, 0)))
