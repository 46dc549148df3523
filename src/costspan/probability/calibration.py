"""Calibrate scores on held-out rows: by a sigmoid for two classes, and a softmax for more."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logit

from costspan.arrays import Array, require, root_sum_of_squares
from costspan.exceptions import notify
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Folds, Split, plan_splits, tested_rows
from costspan.solver.newton import Derivatives, logistic_loss, minimise

_TAIL = 0.05  # The share of each class, at either end, that may be outliers.
_REACH = 3  # In widths of the bulk. Normal scores would have to be 11 deviations out.


def is_inlier(scores: Array, classes: Array) -> Array:
    """Mark the rows whose scores all lie near the bulk of the classes.

    Each class is looked at apart, so that a rare class which is well separated is not taken for
    outliers.
    """
    scores = scores.reshape(len(scores), -1)
    lows, highs = [], []
    for label in np.unique(classes):
        ordered = np.sort(scores[classes == label], axis=0)
        tail = min(int(np.ceil(_TAIL * len(ordered))), (len(ordered) - 1) // 2)
        lows.append(ordered[tail].min())
        highs.append(ordered[-1 - tail].max())
    low, high = min(lows), max(highs)
    reach = _REACH * (high - low) or np.inf  # If the bulk is one value, the rest is all the news.
    return ((low - reach <= scores) & (scores <= high + reach)).all(axis=1)


@dataclass(frozen=True)
class Sigmoid:
    """Log odds as a rising straight line in a score."""

    slope: float
    offset: float

    def __call__(self, scores: Array | float) -> Array:
        return self.slope * np.asarray(scores) + self.offset

    @classmethod
    def fit(cls, scores: Array, positive: Array, weight: Array) -> tuple["Sigmoid", float]:
        """Fit Platt's calibration, and return it with its mean log loss.

        Labels are softened by one imagined row of each class, so separable scores give a finite
        slope. Scores that point the wrong way are noise, and give a flat line. Outliers take no
        part.
        """
        inlier = is_inlier(scores, positive)
        scores, positive, weight = scores[inlier], positive[inlier], weight[inlier]
        share, positives = weight / weight.sum(), positive.sum()
        soft = np.where(positive, 1 - 1 / (positives + 2), 1 / (len(positive) - positives + 2))
        centre = share @ scores
        spread = root_sum_of_squares(np.sqrt(share) * (scores - centre))
        design = np.array([(scores - centre) / (spread or 1.0), np.ones(len(scores))])

        def objective(line: Array) -> Derivatives:
            z = line @ design
            value, slope, curvature = logistic_loss(z)
            gradient = design @ (share * (slope + 1 - soft))
            hessian = design * (share * curvature) @ design.T
            return share @ (value + (1 - soft) * z), gradient, hessian

        line = np.array([0.0, logit(np.clip(share @ positive, 1e-12, 1 - 1e-12))])
        if spread > 1e-9 * np.abs(scores).max() and design[0] @ (share * soft) > 0:
            line = minimise(objective, line)
        slope = float(line[0] / (spread or 1.0))
        return cls(slope, float(line[1] - slope * centre)), float(objective(line)[0])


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
        """Minimise the log loss, for scores and label indicators of shape (n_rows, n_classes).

        As in Platt's fit, each class lends an imagined row to the others. So separable scores give
        a finite slope, and a class that was never tested keeps some probability. Outliers take no
        part.
        """
        inlier = is_inlier(scores, indicators.argmax(axis=1))
        scores, indicators, weight = scores[inlier], indicators[inlier], weight[inlier]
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


def held_out_proba(rows: Rows, splits: list[Split], log_proba: Array) -> HeldOut:
    """Record held-out log probabilities, which have a row for each tested row, in order."""
    tested, first = np.unique(tested_rows(splits), return_index=True)
    folds = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
    return HeldOut(rows.with_features(None).take(tested), folds[first], {"log_proba": log_proba})


def calibration_splits(rows: Rows, cv: Folds, seed: int) -> list[Split]:
    """Plan the splits. If they hold out one class only, test on the training rows instead."""
    splits = plan_splits(rows, cv, seed)
    if rows.has_both_classes(tested_rows(splits)):
        return splits
    notify("Too few rows could be held out, so probabilities are calibrated on the training rows.")
    return [Split(rows.weighted, rows.weighted)]
