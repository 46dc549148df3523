"""Liu and Zhou's losses, risks and robustness, computed from their definitions.

A loss takes the cost of a miss (a false alarm costs 1), the margins y·f(x), and which rows are
positive.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array, Label, Values
from costspan.costs import CostForm, as_cost
from costspan.docstrings import with_shared_parameters
from costspan.exceptions import InputError
from costspan.metrics.roc import check_scores
from costspan.model_selection.rows import Rows
from costspan.validation import check_numbers, check_positive

NumberColumn = Array | Sequence[float] | float
Loss = Callable[[NumberColumn, NumberColumn, NumberColumn], Array]
_POINTS = 201  # Odd, so that a grid holds its ends and its middle, where these losses peak.


def zero_c_loss(cost: NumberColumn, margin: NumberColumn, positive: NumberColumn) -> Array:
    """Compute the real loss (Liu and Zhou's Eq. 1).

    Parameters
    ----------
    cost : float or ndarray
        The cost of a miss. A false alarm costs 1.
    margin : float or ndarray
        Each row's y·f(x).
    positive : bool or ndarray
        Which rows are positive.

    Returns
    -------
    ndarray
        Each row's loss.

    Examples
    --------
    >>> zero_c_loss(5, margin=-1, positive=[True, False]).tolist()
    [5.0, 1.0]
    """
    return np.where(positive, cost, 1.0) * np.less_equal(margin, 0)


def interval_loss(cost: NumberColumn, margin: NumberColumn, positive: NumberColumn) -> Array:
    """CISVM's loss (Eq. 4): the cost moves the hinge.

    Parameters
    ----------
    cost : float or ndarray
        The cost of a miss. A false alarm costs 1.
    margin : float or ndarray
        Each row's y·f(x).
    positive : bool or ndarray
        Which rows are positive.

    Returns
    -------
    ndarray
        Each row's loss.

    Examples
    --------
    >>> interval_loss(5, margin=-1, positive=[True, False]).tolist()
    [6.0, 2.0]
    """
    return np.maximum(np.where(positive, cost, 1.0) - np.asarray(margin), 0)


def weighted_hinge_loss(cost: NumberColumn, margin: NumberColumn, positive: NumberColumn) -> Array:
    """CSSVM's loss (Eq. 9): the cost scales the hinge.

    Parameters
    ----------
    cost : float or ndarray
        The cost of a miss. A false alarm costs 1.
    margin : float or ndarray
        Each row's y·f(x).
    positive : bool or ndarray
        Which rows are positive.

    Returns
    -------
    ndarray
        Each row's loss.

    Examples
    --------
    >>> weighted_hinge_loss(5, margin=-1, positive=[True, False]).tolist()
    [10.0, 2.0]
    """
    return np.where(positive, cost, 1.0) * np.maximum(np.subtract(1, margin), 0)


class Risks(NamedTuple):
    """A summed loss across an interval of costs, as :func:`risks` finds it.

    Parameters
    ----------
    best, mean, worst : float
        At its least, at the centre of the interval, and at its greatest.

    Examples
    --------
    >>> risks(zero_c_loss, [0, 1], [-1, -1], (5, 15)).worst
    15.0
    """

    best: float
    mean: float
    worst: float


@with_shared_parameters
def risks(
    loss: Loss, y: Values, scores: Values, interval: CostForm, *, pos_label: Label | None = None
) -> Risks:
    """Sum the loss at its least over the interval, at the centre, and at its greatest.

    Parameters
    ----------
    loss : callable
        Such as :func:`interval_loss`.
    scores : array-like of shape (n_rows,)
        Each row's f(x), positive for ``pos_label``.
    interval : (low, high)
        The possible costs of a miss.
    $shared_parameters

    Returns
    -------
    Risks

    Examples
    --------
    >>> risks(zero_c_loss, [0, 1], [-1, -1], (5, 15))
    Risks(best=5.0, mean=10.0, worst=15.0)
    """
    cost, rows = as_cost(interval, "interval"), Rows.from_arrays(None, y, pos_label)
    margins = rows.signs * check_scores(scores, len(rows))
    costs = np.r_[cost.centre, np.linspace(cost.low, cost.high, _POINTS)]
    totals = [float(loss(c, margins, rows.positive).sum()) for c in costs]
    return Risks(min(totals), totals[0], max(totals))


def distortion(
    loss: Loss, at: float, interval: CostForm, margins: tuple[float, float] = (-1.0, 1.0)
) -> float:
    """Measure how far the loss at one cost can be from the loss at the true cost (Definition 1).

    Parameters
    ----------
    loss : callable
        Such as :func:`interval_loss`.
    at : float
        The cost that the loss is trained with.
    interval : (low, high)
        The possible costs of a miss.
    margins : (lowest, highest)
        The range of y·f(x). The paper's values for CSSVM assume that it starts at −1; that loss's
        distortion grows without limit as the range reaches lower.

    Returns
    -------
    float

    Examples
    --------
    >>> distortion(interval_loss, at=15, interval=(5, 15))
    10.0
    """
    cost, ends = as_cost(interval, "interval"), check_numbers(margins, "margins")
    if ends.shape != (2,) or not ends[0] <= min(ends[1], 0):
        raise InputError(f"margins={margins!r} must be (lowest, highest), starting at 0 or below.")
    costs = np.linspace(cost.low, cost.high, _POINTS)
    true, margin, positive = np.ix_(costs, np.linspace(ends[0], ends[1], _POINTS), np.arange(2))
    used = loss(check_positive(at, "at"), margin, positive)
    return float(np.abs(loss(true, margin, positive) - used).max())


def robustness(
    loss: Loss, at: float, interval: CostForm, margins: tuple[float, float] = (-1.0, 1.0)
) -> float:
    """Divide the least distortion of the real loss by this loss's distortion (Eq. 12).

    Parameters
    ----------
    loss : callable
        Such as :func:`interval_loss`.
    at : float
        The cost that the loss is trained with.
    interval : (low, high)
        The possible costs of a miss.
    margins : (lowest, highest)
        The range of y·f(x), as for :func:`distortion`.

    Returns
    -------
    float

    Examples
    --------
    >>> robustness(weighted_hinge_loss, at=10, interval=(5, 15))
    0.5
    """
    cost, own = as_cost(interval, "interval"), distortion(loss, at, interval, margins)
    choices = np.linspace(cost.low, cost.high, _POINTS)
    least = min(distortion(zero_c_loss, c, interval, margins) for c in choices)
    return least / own if own else np.inf
