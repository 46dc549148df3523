"""Calibrate a score of any scale, by a smooth monotone curve through its ranks.

A sigmoid suits a score only if that is on the scale of log odds, and isotonic regression makes
steps, whose ties spoil the order that a capacity needs. So the scores are replaced by their normal
scores (the probit of their ranks), which are the same for odds, points and percentiles. The log
odds are then a rising, piecewise linear function of those, with a penalty on every bend.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit, ndtri

from costspan.arrays import Array, require

_KNOT_SPACING = 0.01  # In normal scores. Rows that lie closer together than this are pooled.
_SEGMENTS = 32
_PENALTIES = (1e3, 1e2, 10.0, 1.0, 0.1, 0.01)  # On the squared change of slope at each bend.
_LEAST_SLOPE = 1e-3  # Keeps the order of the scores where the labels show no trend.
_RIDGE = 1e-3  # On the squared slopes, so that the fit has one solution.


@dataclass(frozen=True, repr=False)
class MonotoneCurve:
    """Log odds as a strictly monotone function of a score, interpolated between knots."""

    knots: Array
    """Scores in rising order, of shape (n_knots,)."""
    log_odds: Array
    """The log odds at each knot. They fall if the scores run the other way."""

    def __post_init__(self) -> None:
        require(self.knots.shape == self.log_odds.shape == (len(self.knots),), "knots")
        require(len(self.knots) and (np.diff(self.knots) > 0).all(), "knots")

    def __repr__(self) -> str:
        return f"<MonotoneCurve: {'falling' if self.is_reversed else 'rising'}>"

    @property
    def is_reversed(self) -> bool:
        """Whether higher scores mean a lower probability."""
        return bool(self.log_odds[-1] < self.log_odds[0])

    def __call__(self, scores: Array) -> Array:
        """Return the log odds."""
        return np.interp(scores, self.knots, self.log_odds) + self.beyond(scores)

    def beyond(self, scores: Array) -> Array:
        """Return the little that scores beyond the knots add to the log odds, to keep the order."""
        low, high = self.knots[[0, -1]]
        distance = (scores - scores.clip(low, high)) / (high - low or np.inf)
        return (-_LEAST_SLOPE if self.is_reversed else _LEAST_SLOPE) * np.arctan(distance)

    @classmethod
    def fit(cls, scores: Array, positive: Array, weight: Array) -> Self:
        """Fit the curve to scores, labels and positive weights, each of shape (n_rows,).

        As in Platt's calibration, one imagined row of each class softens the labels, so that
        separable scores give finite log odds. The curve falls if the AUC is below a half.
        """
        values, inverse, counts = np.unique(scores, return_inverse=True, return_counts=True)
        normal = ndtri((counts.cumsum() - counts / 2) / len(scores))
        is_knot = np.diff(np.floor(normal / _KNOT_SPACING), prepend=-np.inf) > 0
        is_knot[-1] = True
        pool = (is_knot.cumsum() - 1)[inverse]

        count = positive.sum()
        soft = np.where(positive, 1 - 1 / (count + 2), 1 / (len(scores) - count + 2))
        weight = weight * weight.sum() / (weight @ weight)  # It adds up to the effective rows.
        hits, misses = np.bincount(pool, weight * soft), np.bincount(pool, weight * (1 - soft))
        auc = hits @ (misses.cumsum() - misses / 2) / (hits.sum() * misses.sum())
        direction = 1 if auc >= 0.5 else -1
        return cls(values[is_knot], _rising_log_odds(direction * normal[is_knot], hits, misses))


def _rising_log_odds(x: Array, hits: Array, misses: Array) -> Array:
    """Fit log odds that rise with ``x``, at the penalty with the best marginal likelihood.

    ``hits`` and ``misses`` are the weights of the positive and the negative rows at each x.
    """
    edges = np.linspace(x.min(), x.max(), _SEGMENTS + 1)
    ramps = x[:, None].clip(edges[:-1], edges[1:])
    design = np.column_stack([np.ones(len(x)), ramps - np.average(ramps, 0, hits + misses)])
    slopes = np.eye(_SEGMENTS + 1)[1:]
    bends = np.diff(slopes, axis=0)

    def objective(coefficients: Array, penalty: Array) -> tuple[float, Array]:
        z, pull = design @ coefficients, penalty @ coefficients
        loss = coefficients @ pull / 2 - hits @ log_expit(z) - misses @ log_expit(-z)
        return loss, design.T @ ((hits + misses) * expit(z) - hits) + pull

    coefficients = np.r_[logit(hits.sum() / (hits + misses).sum()), np.full(_SEGMENTS, 1.0)]
    bounds = [(None, None)] + [(_LEAST_SLOPE, None)] * _SEGMENTS
    fits = []
    for strength in _PENALTIES:
        penalty = strength * bends.T @ bends + _RIDGE * slopes.T @ slopes
        options = {"ftol": 1e-13, "gtol": 1e-8}
        found = minimize(objective, coefficients, penalty, jac=True, bounds=bounds, options=options)
        coefficients = found.x
        z = design @ coefficients
        hessian = design.T * ((hits + misses) * expit(z) * expit(-z)) @ design + penalty
        complexity = np.linalg.slogdet(hessian)[1] - len(bends) * np.log(strength)  # By Laplace.
        fits.append((found.fun + complexity / 2, z))
    return min(fits, key=lambda fit: fit[0])[1]
