"""Liu and Zhou's losses, risks and robustness, computed from their definitions.

A loss takes the cost of a miss (a false alarm costs 1), the margins y·f(x), and which rows are
positive.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from costspan.arrays import Array
from costspan.costs import as_cost
from costspan.evaluation.envelope import check_scores
from costspan.exceptions import InputError
from costspan.validation import check_numbers, check_positive, check_target

Loss = Callable[[Any, Any, Any], Array]
_POINTS = 201  # Odd, so that a grid holds its ends and its middle, where these losses peak.


def zero_c_loss(cost: Any, margin: Any, positive: Any) -> Array:
    """The real loss (Eq. 1)."""
    return np.where(positive, cost, 1.0) * np.less_equal(margin, 0)


def interval_loss(cost: Any, margin: Any, positive: Any) -> Array:
    """CISVM's loss (Eq. 4): the cost moves the hinge."""
    return np.maximum(np.where(positive, cost, 1.0) - margin, 0)


def weighted_hinge_loss(cost: Any, margin: Any, positive: Any) -> Array:
    """CSSVM's loss (Eq. 9): the cost scales the hinge."""
    return np.where(positive, cost, 1.0) * np.maximum(np.subtract(1, margin), 0)


class Risks(NamedTuple):
    best: float
    mean: float
    worst: float


def risks(loss: Loss, y: Any, scores: Any, interval: Any, *, pos_label: Any = None) -> Risks:
    """The summed loss at its least over the interval, at the centre, and at its greatest."""
    cost, target = as_cost(interval, "interval"), check_target(y, pos_label)
    margins = target.signs * check_scores(scores, len(target.positive))
    costs = np.r_[cost.centre, np.linspace(cost.low, cost.high, _POINTS)]
    totals = [float(loss(c, margins, target.positive).sum()) for c in costs]
    return Risks(min(totals), totals[0], max(totals))


def distortion(
    loss: Loss, at: float, interval: Any, margins: tuple[float, float] = (-1.0, 1.0)
) -> float:
    """How far the loss at cost ``at`` can be from the loss at the true cost (Definition 1).

    ``margins`` is the range of y·f(x). The paper's values for CSSVM assume that it starts at −1;
    that loss's distortion grows without limit as the range reaches lower.
    """
    cost, ends = as_cost(interval, "interval"), check_numbers(margins, "margins")
    if ends.shape != (2,) or not ends[0] <= min(ends[1], 0):
        raise InputError(f"margins={margins!r} must be (lowest, highest), starting at 0 or below.")
    true, margin, positive = np.ix_(
        np.linspace(cost.low, cost.high, _POINTS),
        np.linspace(ends[0], ends[1], _POINTS),
        np.arange(2),
    )
    used = loss(check_positive(at, "at"), margin, positive)
    return float(np.abs(loss(true, margin, positive) - used).max())


def robustness(
    loss: Loss, at: float, interval: Any, margins: tuple[float, float] = (-1.0, 1.0)
) -> float:
    """The least distortion of the real loss, over this loss's distortion (Eq. 12)."""
    cost, own = as_cost(interval, "interval"), distortion(loss, at, interval, margins)
    choices = np.linspace(cost.low, cost.high, _POINTS)
    least = min(distortion(zero_c_loss, c, interval, margins) for c in choices)
    return least / own if own else np.inf
