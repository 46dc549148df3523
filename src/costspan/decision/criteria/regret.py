"""The least regret in the worst case."""

from costspan.arrays import Array
from costspan.costs import CostSpan


class Regret:
    """Regret is the excess over the best rule for the true costs. No single point stands for it."""

    def losses(self, span: CostSpan, misses: Array, alarms: Array) -> Array:
        return span.regrets(misses, alarms).max(axis=0)

    def point(self, span: CostSpan) -> None:
        return None
