"""From scores to log odds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from costspan.arrays import Array, root_sum_of_squares
from costspan.probability.wild import is_tame
from costspan.solver.newton import Derivatives, logistic_loss, minimise


@dataclass(frozen=True)
class Sigmoid:
    """Log odds as a rising straight line in a score."""

    slope: float
    offset: float

    def __call__(self, scores: Array | float) -> Array:
        return self.slope * np.asarray(scores) + self.offset

    @classmethod
    def fit(cls, scores: Array, positive: Array, weight: Array) -> tuple["Sigmoid", float]:
        """Platt's fit, with its mean log loss.

        Labels are softened by one imagined row of each class, so separable scores give a finite
        slope. Scores that point the wrong way are noise, and give a flat line. Wild scores
        take no part.
        """
        tame = is_tame(scores, positive)
        scores, positive, weight = scores[tame], positive[tame], weight[tame]
        share, positives = weight / weight.sum(), positive.sum()
        soft = np.where(positive, 1 - 1 / (positives + 2), 1 / (len(positive) - positives + 2))
        centre = share @ scores
        spread = root_sum_of_squares(np.sqrt(share) * (scores - centre))
        design = np.array([(scores - centre) / (spread or 1.0), np.ones(len(scores))])

        def objective(line: Array) -> Derivatives:
            z = line @ design
            value, slope, curvature = logistic_loss(z)
            gradient = design @ (share * (slope + 1 - soft))
            return (
                share @ (value + (1 - soft) * z),
                gradient,
                design * (share * curvature) @ design.T,
            )

        line = np.array([0.0, logit(np.clip(share @ positive, 1e-12, 1 - 1e-12))])
        if spread > 1e-9 * np.abs(scores).max() and design[0] @ (share * soft) > 0:
            line = minimise(objective, line)
        slope = float(line[0] / (spread or 1.0))
        return cls(slope, float(line[1] - slope * centre)), float(objective(line)[0])
