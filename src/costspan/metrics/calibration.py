"""Measure how good probabilities are, as is usual for clinical prediction models."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, root
from scipy.special import expit, logit

from costspan.arrays import Array
from costspan.model_selection.rows import Rows

_THRESHOLDS = np.arange(1, 100) / 100
_INSIDE = 1e-15  # A probability of 0 or 1 would have infinite log odds.


@dataclass(frozen=True)
class Calibration:
    """How well held-out probabilities match the labels. Each row counts by its weight.

    Attributes
    ----------
    brier : float
        The mean squared error of the probability of ``pos_label``, or summed over several classes.
    slope : float or None
        Of a logistic regression of the label on the log odds. Below 1, the probabilities are too
        extreme. None for several classes, or if the log odds separate the classes or never vary.
    intercept : float or None
        Of the same with the slope held at 1. Above 0, the probabilities are too low.
    """

    brier: float
    slope: float | None
    intercept: float | None


def calibration_of(rows: Rows, proba: Array) -> Calibration:
    """Measure the calibration of probabilities of shape (n_rows, n_classes)."""
    squares = np.average((proba - rows.indicators) ** 2, axis=0, weights=rows.weight)
    if not rows.is_binary:
        return Calibration(float(squares.sum()), None, None)
    counted = rows.take(rows.weighted)
    odds = logit(proba[rows.weighted, rows.pos_column].clip(_INSIDE, 1 - _INSIDE))
    weight = counted.weight / counted.weight.sum()
    brier = float(squares[rows.pos_column])
    if counted.positive.all() or not counted.positive.any():
        return Calibration(brier, None, None)
    return Calibration(
        brier, _slope(counted.positive, odds, weight), _intercept(counted.positive, odds, weight)
    )


def _intercept(positive: Array, odds: Array, weight: Array) -> float:
    """Find the shift in log odds that makes the mean probability match the labels."""
    reach = np.abs(odds).max() - logit(_INSIDE)
    return float(brentq(lambda shift: weight @ (expit(odds + shift) - positive), -reach, reach))


def _slope(positive: Array, odds: Array, weight: Array) -> float | None:
    """Regress the labels on the log odds. Return None if the classes are separable."""
    positives, negatives = odds[positive], odds[~positive]
    if positives.min() >= negatives.max() or positives.max() <= negatives.min():
        return None
    spread = odds.std()
    design = np.array([(odds - odds.mean()) / spread, np.ones(len(odds))])

    def gradient_and_hessian(coefficients: Array) -> tuple[Array, Array]:
        p = expit(coefficients @ design)
        return design @ (weight * (p - positive)), design * (weight * p * (1 - p)) @ design.T

    found = root(gradient_and_hessian, [0.0, logit(weight @ positive)], jac=True, method="lm")
    return float(found.x[0] / spread) if found.success else None


class DecisionCurve(NamedTuple):
    """Vickers and Elkin's net benefit: true positives per row, less false ones at the odds."""

    threshold: Array
    model: Array
    """The net benefit of flagging the rows whose probability is at least the threshold."""
    flag_all: Array

    @classmethod
    def from_probabilities(
        cls, positive: Array, probability: Array, weight: Array
    ) -> "DecisionCurve":
        reached = np.searchsorted(_THRESHOLDS, probability, side="right")
        shares = weight / weight.sum()
        # Index 0 counts all rows, and index k those that reach the k-th threshold.
        caught, alarms = (
            np.bincount(reached, shares * own, len(_THRESHOLDS) + 1)[::-1].cumsum()[::-1]
            for own in (positive, ~positive)
        )
        odds = _THRESHOLDS / (1 - _THRESHOLDS)
        return cls(_THRESHOLDS.copy(), caught[1:] - odds * alarms[1:], caught[0] - odds * alarms[0])
