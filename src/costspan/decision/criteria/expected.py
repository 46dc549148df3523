"""The least mean cost."""

from costspan.arrays import Array
from costspan.costs import Costs, CostSpan


class Expected:
    """A rule's cost is linear in the costs, so its mean is its cost at their centres."""

    def losses(self, span: CostSpan, misses: Array, alarms: Array) -> Array:
        return span.central.of_errors(misses, alarms)

    def point(self, span: CostSpan) -> Costs:
        return span.central
