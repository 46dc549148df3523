"""Each row's cost of error, which is the form in which the SVMs take their costs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costspan.arrays import Array
from costspan.costs.table import CostTable
from costspan.model_selection.rows import Rows


@dataclass(frozen=True)
class ErrorCosts:
    """What the wrong action costs on each labelled row, beyond the right one."""

    table: CostTable
    rows: Rows

    @cached_property
    def _coefficients(self) -> Array:
        miss, alarm = self.table.error_costs(self.rows.cost_columns)
        return np.where(self.rows.positive, miss, alarm)

    @property
    def low(self) -> Array:
        return self.table.uncertainty.lowest(self._coefficients)

    @cached_property
    def central(self) -> Array:
        return self.table.uncertainty.central_terms @ self._coefficients

    @property
    def high(self) -> Array:
        return self.table.uncertainty.highest(self._coefficients)

    def draws(self, rounds: int, rng: np.random.Generator) -> list[Array]:
        """Return the costs for each round, with the unknowns drawn anew for every row."""
        uncertainty, positive = self.table.uncertainty, self.rows.positive
        by_class = [(positive, self._unknowns(True)), (~positive, self._unknowns(False))]
        layers = max(len(names) for _, names in by_class)
        draws = []
        for uniform in rng.random((layers, rounds, len(positive))).swapaxes(0, 1):
            points = np.tile(uncertainty.centre, (len(positive), 1))
            for members, names in by_class:
                for name, numbers in zip(names, uniform, strict=False):
                    drawn = self.table.unknowns[name].quantile(numbers[members])
                    points[members, uncertainty.names.index(name)] = drawn
            draws.append((uncertainty.terms(points) * self._coefficients.T).sum(axis=1))
        return draws

    def relative(self, costs: Array, typical: Array) -> Array:
        """Divide ``costs``, or zero, by the smaller of the two classes' means of ``typical``."""
        means = []
        for members in (self.rows.positive, ~self.rows.positive):
            counted = members & (typical > 0) & (self.rows.weight > 0)
            least = typical[counted].min()  # Counting from here keeps a constant cost exact.
            excess = np.average(typical[counted] - least, weights=self.rows.weight[counted])
            means.append(least + excess)
        return np.maximum(costs, 0.0) / min(means)

    def _unknowns(self, positive: bool) -> list[str]:
        """List the unknowns that vary in one class's two cells, the wrong action's first."""
        table = self.table
        label = table.pos_column if positive else 1 - table.pos_column
        actions = table.preference if positive else table.preference[::-1]
        cells = [table.cells[action][label] for action in actions]
        names = dict.fromkeys(name for cell in cells for name in cell.names)
        return [name for name in names if name in table.uncertainty.varying_names]


def dominant_side(table: CostTable, columns: Mapping[str, Array]) -> Array:
    """Give -1 for a row where passing is never costlier, 1 where flagging never is, and else 0."""
    if table.span is not None:  # Both errors always cost something.
        return np.zeros(1)
    uncertainty = table.uncertainty
    miss, alarm = table.error_costs(columns)
    passes = (uncertainty.highest(miss) <= 0) & (uncertainty.lowest(alarm) >= 0)
    flags = (uncertainty.lowest(miss) >= 0) & (uncertainty.highest(alarm) <= 0)
    return np.select([passes, flags], [-1, 1], 0)
