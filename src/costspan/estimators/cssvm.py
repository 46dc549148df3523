"""The cost-weighted SVM at one point of the span."""

from dataclasses import dataclass

from costspan.arrays import Array
from costspan.estimators.base import Training
from costspan.estimators.svm import KernelClassifier
from costspan.validation import check_choice


@dataclass(kw_only=True, repr=False, eq=False)
class CSSVM(KernelClassifier):
    """The SVM whose hinge loss is weighted by each class's cost (Liu and Zhou's Eq. 9).

    Parameters
    ----------
    at : {"min", "mean", "max"}, default="mean"
        The costs to train with: CSMIN, CSMEAN or CSMAX. Settings are always chosen at the centre.

    The other parameters, and the attributes, are those of
    :class:`~costspan.estimators.svm.KernelClassifier`.
    """

    at: str = "mean"

    def _member_costs(self, data: Training) -> list[Array]:
        points = {"min": self.span_.low, "mean": self.span_.central, "max": self.span_.high}
        return [points[check_choice(self.at, "at", points)].relative(data.target.positive)]
