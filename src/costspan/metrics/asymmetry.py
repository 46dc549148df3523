"""The three ROC curves of a family of classifiers indexed by training asymmetry."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array
from costspan.costs import CostSpan
from costspan.metrics.envelope import RocCurve, RocEnvelope, envelope, roc_curve
from costspan.validation import check_share


class TrainingChoice(NamedTuple):
    """Train at ``asymmetry``, then add ``shift`` to the intercept."""

    asymmetry: float
    shift: float
    cost: float
    """Per row, with the two costs summing to 1."""


@dataclass(frozen=True, repr=False)
class AsymmetryRoc:
    """The result of :func:`costspan.asymmetry_roc`."""

    asymmetries: Array
    training_asymmetry: float
    intercept_curve: RocCurve
    """One classifier, trained at ``training_asymmetry``, with its intercept varied."""
    asymmetry_curve: RocCurve
    """A point for each asymmetry, with the intercept that training gave it."""
    asymmetry_envelope: RocEnvelope
    both: RocEnvelope
    """The envelope when asymmetry and intercept both vary."""

    def __repr__(self) -> str:
        return (
            f"<AsymmetryRoc: area {self.both.auc:.3f}, {self.consistent.sum()} of "
            f"{len(self.asymmetries)} asymmetries ROC-consistent>"
        )

    @classmethod
    def of(
        cls, positive: Array, scores: Array, weight: Array, asymmetries: Array, reference: int
    ) -> "AsymmetryRoc":
        """From held-out ``scores`` with a column per asymmetry."""
        one = roc_curve(positive, scores[:, reference], weight, reference)
        flagged = scores > 0
        fpr, tpr = (
            weight[rows] @ flagged[rows] / weight[rows].sum() for rows in (~positive, positive)
        )
        points = RocCurve(
            fpr,
            tpr,
            np.zeros(len(fpr)),
            np.arange(len(fpr)),
            one.positive_weight,
            one.negative_weight,
        )
        hull = envelope(positive, flagged.astype(float), weight)
        both = envelope(positive, scores, weight)
        return cls(asymmetries, float(asymmetries[reference]), one, points, hull, both)

    @property
    def consistent(self) -> Array:
        """Which asymmetries are ROC-consistent: on the envelope of their own curve."""
        return self.asymmetry_envelope.touches(self.asymmetry_curve.fpr, self.asymmetry_curve.tpr)

    @property
    def testing_asymmetries(self) -> Array:
        """For each training asymmetry, the lowest and highest testing asymmetry that it suits.

        Both are NaN where it is ROC-inconsistent, and so suits none.
        """
        hull, points = self.asymmetry_envelope, self.asymmetry_curve
        ranges = 1 - 1 / (1 + hull.ratio_ranges)
        corners, place = hull.fpr + hull.tpr, points.fpr + points.tpr
        low = ranges[np.searchsorted(corners, place - 1e-12), 0]
        high = ranges[np.searchsorted(corners, place + 1e-12) - 1, 1]
        return np.where(self.consistent[:, None], np.column_stack([low, high]), np.nan)

    def best_training(self, testing_asymmetry: float) -> TrainingChoice:
        """The cheapest asymmetry and intercept on these rows, for fn / (fn + fp) as given."""
        beta = check_share(testing_asymmetry, "testing_asymmetry")
        point = self.both.best_for(CostSpan(beta, 1 - beta))
        constant = point.fpr == point.tpr  # Every asymmetry offers the constant rules.
        asymmetry = self.training_asymmetry if constant else float(self.asymmetries[point.column])
        shift = np.inf if constant and point.fpr else -point.threshold
        return TrainingChoice(asymmetry, shift, point.cost)
