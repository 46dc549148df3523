"""Confidence intervals, at 95%, for a mean cost per row."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from costspan.arrays import Array

Z = 1.96
"""The normal quantile for a two-sided 95% interval."""

REFIT_WIDENING = 1.15
"""For results from cross-validation. Folds share training rows, so their errors are correlated and
the plain standard error is too small. The size is empirical: ``benchmarks.honesty`` checks it."""

# With few errors the gamma interval grows too wide to be of use. This keeps it under one and a
# half times the normal interval, with a little to spare for the small-sample correction.
_MOST_WIDENING = 1.45


def standard_error(values: Array, groups: Array | None, strata: Array | None) -> float:
    """Of a mean, with Student's correction for few units.

    Groups are the units if there are any. If the shares of ``strata``, numbered from 0, are
    given in advance, only the variation within each counts.
    """
    if strata is None:
        deviations = values - values.mean()
    else:
        deviations = values - (np.bincount(strata, values) / np.bincount(strata))[strata]
    if groups is not None:
        deviations = np.bincount(np.unique(groups, return_inverse=True)[1], deviations)
    freedom = max(len(deviations) - 1, 1)
    small_sample = stats.t.ppf(0.975, freedom) / Z * np.sqrt((freedom + 1) / freedom)
    return float(small_sample * np.linalg.norm(deviations) / len(values))


class SplitErrors(NamedTuple):
    """The standard errors of a cost's two parts, and of their sum."""

    avoidable: float
    unavoidable: float
    total: float


def cost_margins(
    avoidable: float, errors: SplitErrors, widening: float, one_error: float
) -> tuple[float, float]:
    """How far the interval reaches below the cost, and above it.

    What errors cost gets a gamma interval. What even perfect decisions cost varies with the rows
    too, and gets a normal one. They are joined as two correlated errors are.
    """
    low, high = gamma_interval(avoidable, errors.avoidable, widening, one_error)
    product = errors.avoidable * errors.unavoidable
    covariance = (errors.total**2 - errors.avoidable**2 - errors.unavoidable**2) / 2
    correlation = np.clip(covariance / product, -1, 1) if product else 0.0
    own, other = np.array([avoidable - low, high - avoidable]), Z * errors.unavoidable
    below, above = np.sqrt(np.maximum(own**2 + other**2 + 2 * correlation * own * other, 0))
    return float(below), float(above)


def gamma_interval(
    mean: float, error: float, widening: float, one_error: float
) -> tuple[float, float]:
    """As for a weighted count of rare events. The upper end allows for half an error more."""
    wide, unseen = widening * error, one_error / 2
    below = mean - _gamma_quantile(0.025, mean, wide)
    above = _gamma_quantile(0.975, mean + unseen, np.hypot(wide, unseen)) - mean
    noisy = error > 1e-9 * one_error
    shrink = min(1.0, _MOST_WIDENING * 2 * Z * error / (below + above)) if noisy else 1.0
    return mean - shrink * below, mean + shrink * above


def _gamma_quantile(q: float, mean: float, deviation: float) -> float:
    if min(mean, deviation) <= 1e-9 * max(mean, deviation):
        return max(mean, 0.0)
    return float(stats.gamma.ppf(q, (mean / deviation) ** 2, scale=deviation**2 / mean))
