"""The analysis in the two sources, as functions."""

from costspan.theory.densities import GaussianMixture, gaussian
from costspan.theory.extremes import Extreme, extreme
from costspan.theory.population import Population
from costspan.theory.robustness import (
    Risks,
    distortion,
    interval_loss,
    risks,
    robustness,
    weighted_hinge_loss,
    zero_c_loss,
)

__all__ = [
    "Extreme",
    "GaussianMixture",
    "Population",
    "Risks",
    "distortion",
    "extreme",
    "gaussian",
    "interval_loss",
    "risks",
    "robustness",
    "weighted_hinge_loss",
    "zero_c_loss",
]
