"""The rule for two classes and two actions: flag a row whose probability is above a threshold."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from costspan.arrays import Array, first_minimum
from costspan.costs import CostSpan, Criterion
from costspan.decision.outlook import Outlook

_CANDIDATES = 401  # Thresholds tried across the span: under 1% apart even if it is 50 to 1 wide.
_LARGEST_EXPONENT = 700  # Beyond about this, exp overflows.


def best_threshold(span: CostSpan, criterion: Criterion, outlook: Outlook) -> float:
    point = span.central if span.is_exact else criterion.point(span)
    if point is not None:
        return point.threshold
    central = span.central.threshold
    across = np.geomspace(span.greatest_ratio.threshold, span.least_ratio.threshold, _CANDIDATES)
    # Those nearest to the central threshold come first, and so win ties.
    candidates = np.r_[central, across[np.argsort(np.abs(across - central), kind="stable")]]
    return float(candidates[first_minimum(criterion.losses(span, *outlook.errors(candidates)))])


def log_odds_of(log_proba: Array, column: int) -> Array:
    """The log odds of one of two classes."""
    return log_proba[:, column] - log_proba[:, 1 - column]


@dataclass(frozen=True)
class ThresholdRule:
    """A row's score is its log odds less the threshold's: positive if the row is flagged."""

    span: CostSpan
    threshold: float
    column: int
    """The class to flag."""

    def scores(self, log_proba: Array) -> Array:
        return log_odds_of(log_proba, self.column) - logit(self.threshold)

    def probability(self, scores: Array) -> Array:
        return expit(scores + logit(self.threshold))

    def break_even_ratio(self, scores: Array) -> Array:
        return np.exp(np.minimum(-scores - logit(self.threshold), _LARGEST_EXPONENT))

    def details(self, scores: Array) -> dict[str, Array]:
        """The columns that a table of decisions has beyond the prediction and the score."""
        ratios = self.break_even_ratio(scores)
        return {
            "probability": self.probability(scores),
            "break_even_ratio": ratios,
            "depends_on_cost": self.span.splits(ratios),
        }
