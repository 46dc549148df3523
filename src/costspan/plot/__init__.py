"""Displays in scikit-learn's style: each holds computed data, and ``plot`` draws it."""

from costspan.plot.asymmetry import AsymmetryRocDisplay, MismatchDisplay
from costspan.plot.calibration import CalibrationDisplay, DecisionCurveDisplay
from costspan.plot.profile import CostDisplay, RegretDisplay, RocEnvelopeDisplay

__all__ = [
    "AsymmetryRocDisplay",
    "CalibrationDisplay",
    "CostDisplay",
    "DecisionCurveDisplay",
    "MismatchDisplay",
    "RegretDisplay",
    "RocEnvelopeDisplay",
]
