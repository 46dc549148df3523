"""The default method."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from costspan.arrays import Array
from costspan.estimators.base import Training
from costspan.estimators.blend.recipe import fit_blend, strategy_for
from costspan.estimators.calibrated import CalibratedClassifier


@dataclass(kw_only=True, repr=False, eq=False)
class CostSpanClassifier(CalibratedClassifier):
    """A calibrated blend of SVMs, forests and boosted trees, which decides for a span of costs.

    It scales its input and needs no tuning. Costs, ``pos_label``, ``cv``, ``n_jobs``,
    ``random_state`` and ``verbose`` are as for :class:`~costspan.estimators.svm.KernelClassifier`;
    ``criterion`` and ``prevalence`` as for
    :class:`~costspan.estimators.calibrated.CalibratedClassifier`.

    Attributes
    ----------
    threshold_ : float
        Rows whose probability is above it are flagged.
    strategy_ : {"small", "large", "huge"}
        Which members were trained: exact SVMs up to 5,000 rows, a low-rank kernel beyond, and
        no forest beyond 100,000.
    member_weights_ : dict
    """

    def _fit_odds(self, data: Training) -> tuple[Array, Array]:
        self.blend_, rows, odds = fit_blend(data, self.n_jobs, self.verbose)
        self.strategy_ = strategy_for(int(np.count_nonzero(data.target.weight)))
        return rows, odds

    def _odds(self, X: Any) -> Array:
        return self.blend_.log_odds(X, self.n_jobs)

    @property
    def member_weights_(self) -> dict[str, float]:
        return {member.name: member.weight for member in self.blend_.members}
