"""What each held-out row costs, or would under another class, and the intervals that follow."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costspan.arrays import Array
from costspan.metrics.intervals import Interval, Part, Sampling
from costspan.metrics.realised_costs import RealisedCosts


@dataclass(frozen=True)
class CostIntervals:
    """At exact costs. Arrays have a line for each class and a column for each row."""

    realised: RealisedCosts
    terms: Array
    sampling: Sampling
    charge: float = 0.0
    """The worth of a place under a capacity. Charging it to the rows that have one makes the
    intervals allow for the cut, which moves with the rows too."""

    @cached_property
    def by_row(self) -> Array:
        """What each row does cost."""
        return self._own[self._codes, np.arange(len(self._codes))]

    def beyond_rounding(self, saving: float) -> float:
        """Rounding must not claim a saving."""
        return saving if abs(saving) > 1e-12 * np.abs(self.by_row).mean() else 0.0

    def cost_interval(self, cost: float, rows: Array | slice = slice(None)) -> Interval:
        """What errors cost is one part. What even perfect decisions cost varies too."""
        sampling = self.sampling if isinstance(rows, slice) else self.sampling.within(rows)
        own, perfect, codes = self._own[:, rows], self._perfect[:, rows], self._codes[rows]
        counted = np.flatnonzero(sampling.size)
        usual = np.median(perfect[codes[counted], counted] / sampling.size[counted])
        errors = Part.of(own - perfect, codes, np.max)
        unavoidable = Part.both_of(perfect - usual * sampling.size, codes, np.max)
        return sampling.around(cost, [errors, *unavoidable])

    def interval_against_actions(self, saving: float, actions: Array) -> Interval:
        """Paired, for what the decisions save against others."""
        return self._paired(saving, self._of(actions))

    def interval_against_constant(self, saving: float, rule: int) -> Interval:
        shares = self.realised.outcomes.constant_shares[rule]
        return self._paired(saving, np.array([shares @ costs for costs in self._by_class()]))

    def _paired(self, saving: float, theirs: Array) -> Interval:
        parts = Part.both_of(theirs - self._own, self._codes, _mean_by_size)
        return self.sampling.around(saving, parts)

    @property
    def _codes(self) -> Array:
        return self.realised.rows.codes

    @cached_property
    def _own(self) -> Array:
        return self._of(self.realised.actions)

    @cached_property
    def _perfect(self) -> Array:
        return np.array([costs.min(axis=0) for costs in self._by_class()])

    def _of(self, actions: Array) -> Array:
        return np.array([costs[actions, np.arange(len(actions))] for costs in self._by_class()])

    def _by_class(self) -> Iterator[Array]:
        """For each class, every action's weighted cost on every row."""
        table, rows, capacity = self.realised.table, self.realised.rows, self.realised.capacity
        for indicator in np.eye(len(table.classes)):
            proba = np.tile(indicator, (len(rows) if table.varies_by_row else 1, 1))
            costs = table.action_costs(proba, rows.cost_columns).at(self.terms) * rows.weight
            if capacity is not None:
                costs[capacity.action] += self.charge * capacity.size * (rows.weight > 0)
            yield costs


def _mean_by_size(amounts: Array) -> float:
    """Each amount counts in proportion to itself.

    In a difference, the largest would hide most true savings once weights differ.
    """
    return float(np.average(amounts, weights=amounts / amounts.max()))
