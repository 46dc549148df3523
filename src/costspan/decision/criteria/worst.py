"""The least cost in the worst case."""

from costspan.arrays import Array
from costspan.costs import Costs, CostSpan


class Worst:
    """Every rule is at its worst where both errors are dearest."""

    def losses(self, span: CostSpan, misses: Array, alarms: Array) -> Array:
        return span.high.of_errors(misses, alarms)

    def point(self, span: CostSpan) -> Costs:
        return span.high
