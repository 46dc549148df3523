"""From a score for each of several classes to their probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from costspan.arrays import Array, require
from costspan.probability.wild import is_tame


@dataclass(frozen=True)
class Softmax:
    """Log probabilities from one rising slope for all scores, and an offset for each class."""

    slope: float
    offsets: Array

    def __post_init__(self) -> None:
        require(self.offsets.ndim == 1 and self.offsets.dtype == float, "offsets")

    def __call__(self, scores: Array) -> Array:
        return log_softmax(self.slope * scores + self.offsets, axis=1)

    @classmethod
    def fit(cls, scores: Array, indicators: Array, weight: Array) -> "Softmax":
        """The least log loss, for labels that are given as a column for each class.

        As in Platt's fit, each class lends an imagined row to the others. So separable scores give
        a finite slope, and a class that was never tested keeps some probability. Rows with a wild
        score take no part.
        """
        tame = is_tame(scores, indicators.argmax(axis=1))
        scores, indicators, weight = scores[tame], indicators[tame], weight[tame]
        share = weight / weight.sum()
        doubt = (indicators @ (1 / (indicators.sum(axis=0) + 2)))[:, None]
        soft = np.where(indicators, 1 - doubt, doubt / (indicators.shape[1] - 1))
        centre = share @ scores
        spread = np.sqrt(share @ (scores - centre).var(axis=1))
        is_flat = spread <= 1e-9 * np.abs(scores).max()
        standard = np.zeros_like(scores) if is_flat else (scores - centre) / spread

        def objective(line: Array) -> tuple[float, Array]:
            log_proba = log_softmax(line[0] * standard + line[1:], axis=1)
            excess = share[:, None] * (np.exp(log_proba) - soft)
            gradient = np.r_[(excess * standard).sum(), excess.sum(axis=0)]
            return -share @ (soft * log_proba).sum(axis=1), gradient

        start = np.r_[0.0, np.log(share @ soft)]
        bounds = [(0, None)] + [(None, None)] * len(centre)
        precise = {"ftol": 1e-15, "gtol": 1e-10}
        line = minimize(objective, start, jac=True, bounds=bounds, options=precise).x
        slope = 0.0 if is_flat else float(line[0] / spread)
        return cls(slope, line[1:] - slope * centre)
