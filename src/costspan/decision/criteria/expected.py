"""The least mean cost."""

import numpy as np

from costspan.arrays import Array
from costspan.costs.criterion import Criterion, Verdict


class Expected(Criterion):
    """A cost is linear in each of the independent unknowns, so its mean is at their centres."""

    def judge(self, rules: Array) -> Verdict:
        centre = self.box.centre
        return Verdict(np.tile(centre, (len(rules), 1)), rules @ self.box.terms(centre))
