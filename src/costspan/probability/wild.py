"""Scores so far from all others that they would decide a calibration alone."""

import numpy as np

from costspan.arrays import Array

_TAIL = 0.05  # The share of each class, at either end, that may be wild.
_REACH = 3  # In widths of the bulk. Normal scores would have to be 11 deviations out.


def is_tame(scores: Array, classes: Array) -> Array:
    """Which rows lie near the bulk of the classes, with all their scores if they have several.

    Each class is asked apart, so that a rare one which is well separated is not taken for wild.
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
