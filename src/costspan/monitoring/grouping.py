"""Allow for rows that come in groups, and so tell less than as many independent rows would.

The variance of a mean grows by Kish's design effect, 1 + (size - 1) * correlation. The correlation
within groups is measured on the new rows, and taken to hold in training too. Where it cannot be
measured, the rows of a group count as alike.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import fdtri

from costspan.arrays import Array
from costspan.exceptions import by_interface, notify
from costspan.model_selection.rows import group_size

_ENOUGH = 20  # Rows beyond the first of their groups, to measure a correlation.
_RISK = 0.1  # The chance that a correlation is higher than its bound.


class DesignEffect(NamedTuple):
    """How many rows it takes to tell as much as one independent row."""

    training: float
    now: float


@dataclass(frozen=True)
class Grouping:
    """How the rows are grouped, in training and now."""

    training_size: float
    size: float
    """The size of the group that a new row is in, on average."""
    groups: Array | None
    """Each new row's group, if it is known."""

    @classmethod
    def from_groups(cls, groups: Array | None, rows: int, training_size: float) -> Self:
        """Take the new rows' groups. A side whose groups are unknown counts as like the other."""
        if groups is None and training_size > 1:
            notify(
                "The model was trained on groups of rows, and those of these rows are not given. "
                f"So every {training_size:.3g} rows count as one, and only large changes can be "
                f"found. Give {by_interface(python='groups=', command_line='--group')}."
            )
        size = min(training_size, rows) if groups is None else group_size(groups)
        if groups is not None and size == rows > 1:
            notify("These rows are all of one group. They count as one row, which shows no change.")
        return cls(training_size if training_size > 1 else size, size, groups)

    def design_effect(self, values: Array) -> DesignEffect:
        """Return the largest effect on any column of ``values``, which has the first new rows."""
        if self.groups is None:
            return self.at_correlation(1.0)
        return self.at_correlation(_correlation(values, self.groups[: len(values)]))

    def at_correlation(self, correlation: float) -> DesignEffect:
        return DesignEffect(*(1 + (n - 1) * correlation for n in (self.training_size, self.size)))


def _correlation(values: Array, groups: Array) -> float:
    """Return an upper bound on any column's correlation within the groups, by an F statistic."""
    _, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    freedom, centred = (len(sizes) - 1, len(index) - len(sizes)), values - values.mean(axis=0)
    centred = centred[:, np.ptp(centred, axis=0) > 0]
    if not freedom[0] or freedom[1] < _ENOUGH or not centred.size:
        return 1.0
    sums = csr_array((np.ones(len(index)), (index, np.arange(len(index))))) @ centred
    explained = (1 / sizes) @ np.square(sums)
    between = explained / freedom[0] / fdtri(*freedom, _RISK)
    within = (np.square(centred).sum(axis=0) - explained) / freedom[1]
    return float(np.clip((between - within) / (between + (sizes.mean() - 1) * within), 0, 1).max())
