"""The least cost in the worst case."""

from costspan.arrays import Array
from costspan.costs.criterion import Criterion, Verdict


class Worst(Criterion):
    """Each rule is judged at the corner where it is dearest."""

    def judge(self, rules: Array) -> Verdict:
        return Verdict(self.box.dearest(rules.T), self.box.highest(rules.T))
