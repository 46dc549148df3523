"""Yes/no decisions whose error costs are known only roughly.

Names are imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from costspan import plot, theory
    from costspan.assessment.comparison import compare
    from costspan.assessment.estimate import estimate_cost
    from costspan.assessment.roc import asymmetry_roc
    from costspan.costs import CostSamples, CostSpan
    from costspan.estimators.cisvm import CISVM
    from costspan.estimators.codis import CODIS
    from costspan.estimators.cssvm import CSSVM
    from costspan.estimators.default import CostSpanClassifier
    from costspan.estimators.path import AsymmetryPathClassifier
    from costspan.estimators.threshold import CostThresholdClassifier
    from costspan.evaluation.envelope import roc_envelope
    from costspan.evaluation.profile import cost_profile
    from costspan.evaluation.scorer import make_cost_scorer
    from costspan.exceptions import CostSpanWarning, InputError
    from costspan.io.encoder import TableEncoder
    from costspan.io.model_file import load, save
    from costspan.solver.newton import linear_path
    from costspan.solver.path import svm_line, svm_path

__all__ = [
    "CISVM",
    "CODIS",
    "CSSVM",
    "AsymmetryPathClassifier",
    "CostSamples",
    "CostSpan",
    "CostSpanClassifier",
    "CostSpanWarning",
    "CostThresholdClassifier",
    "InputError",
    "TableEncoder",
    "asymmetry_roc",
    "compare",
    "cost_profile",
    "estimate_cost",
    "linear_path",
    "load",
    "make_cost_scorer",
    "plot",
    "roc_envelope",
    "save",
    "svm_line",
    "svm_path",
    "theory",
]

_HOMES = {
    "CISVM": "estimators.cisvm",
    "CODIS": "estimators.codis",
    "CSSVM": "estimators.cssvm",
    "AsymmetryPathClassifier": "estimators.path",
    "CostSamples": "costs",
    "CostSpan": "costs",
    "CostSpanClassifier": "estimators.default",
    "CostSpanWarning": "exceptions",
    "CostThresholdClassifier": "estimators.threshold",
    "InputError": "exceptions",
    "TableEncoder": "io.encoder",
    "asymmetry_roc": "assessment.roc",
    "compare": "assessment.comparison",
    "cost_profile": "evaluation.profile",
    "estimate_cost": "assessment.estimate",
    "linear_path": "solver.newton",
    "load": "io.model_file",
    "make_cost_scorer": "evaluation.scorer",
    "roc_envelope": "evaluation.envelope",
    "save": "io.model_file",
    "svm_line": "solver.path",
    "svm_path": "solver.path",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
