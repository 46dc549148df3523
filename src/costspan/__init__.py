"""Decisions whose costs are known only roughly.

Names are imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from costspan._compat import paths as _old_paths
from costspan.version import __version__ as __version__

_old_paths.install()

if TYPE_CHECKING:
    from costspan import plot, theory
    from costspan.cli.job_classifier import read_job
    from costspan.costs import CostSamples, CostSpan
    from costspan.estimators.cisvm import CISVM, CSSVM
    from costspan.estimators.codis import CODIS
    from costspan.estimators.default import CostSpanClassifier
    from costspan.estimators.path import AsymmetryPathClassifier
    from costspan.estimators.scores import ScoreClassifier
    from costspan.estimators.threshold import CostThresholdClassifier
    from costspan.evaluation.comparison import compare
    from costspan.evaluation.estimate import estimate_cost, evaluate
    from costspan.evaluation.importance import importance
    from costspan.evaluation.roc import asymmetry_roc
    from costspan.evaluation.scores import evaluate_scores
    from costspan.evaluation.scoring import make_cost_scorer
    from costspan.exceptions import CostSpanWarning, InputError
    from costspan.export.onnx_file import to_onnx
    from costspan.io.cost_file import read_cost_table
    from costspan.io.typed_table import read_table
    from costspan.metrics.profile import cost_profile
    from costspan.metrics.roc import roc_envelope
    from costspan.model_file.store import load, save
    from costspan.policy.limits.budget import Budget
    from costspan.policy.limits.capacity import Capacity
    from costspan.policy.limits.parity import Parity
    from costspan.policy.limits.promise import Promise
    from costspan.policy.limits.rules import Forbid, Require
    from costspan.policy.policy import DecisionPolicy
    from costspan.preprocessing.encoder import TableEncoder
    from costspan.solver.newton import linear_path
    from costspan.solver.path import svm_line, svm_path

__all__ = [
    "CISVM",
    "CODIS",
    "CSSVM",
    "AsymmetryPathClassifier",
    "Budget",
    "Capacity",
    "CostSamples",
    "CostSpan",
    "CostSpanClassifier",
    "CostSpanWarning",
    "CostThresholdClassifier",
    "DecisionPolicy",
    "Forbid",
    "InputError",
    "Parity",
    "Promise",
    "Require",
    "ScoreClassifier",
    "TableEncoder",
    "asymmetry_roc",
    "compare",
    "cost_profile",
    "estimate_cost",
    "evaluate",
    "evaluate_scores",
    "importance",
    "linear_path",
    "load",
    "make_cost_scorer",
    "plot",
    "read_cost_table",
    "read_job",
    "read_table",
    "roc_envelope",
    "save",
    "svm_line",
    "svm_path",
    "theory",
    "to_onnx",
]

_HOMES = {
    "CISVM": "estimators.cisvm",
    "CODIS": "estimators.codis",
    "CSSVM": "estimators.cisvm",
    "AsymmetryPathClassifier": "estimators.path",
    "Budget": "policy.limits.budget",
    "Capacity": "policy.limits.capacity",
    "CostSamples": "costs",
    "CostSpan": "costs",
    "CostSpanClassifier": "estimators.default",
    "CostSpanWarning": "exceptions",
    "CostThresholdClassifier": "estimators.threshold",
    "DecisionPolicy": "policy.policy",
    "Forbid": "policy.limits.rules",
    "InputError": "exceptions",
    "Parity": "policy.limits.parity",
    "Promise": "policy.limits.promise",
    "Require": "policy.limits.rules",
    "ScoreClassifier": "estimators.scores",
    "TableEncoder": "preprocessing.encoder",
    "asymmetry_roc": "evaluation.roc",
    "compare": "evaluation.comparison",
    "cost_profile": "metrics.profile",
    "estimate_cost": "evaluation.estimate",
    "evaluate": "evaluation.estimate",
    "evaluate_scores": "evaluation.scores",
    "importance": "evaluation.importance",
    "linear_path": "solver.newton",
    "load": "model_file.store",
    "make_cost_scorer": "evaluation.scoring",
    "read_cost_table": "io.cost_file",
    "read_job": "cli.job_classifier",
    "read_table": "io.typed_table",
    "roc_envelope": "metrics.roc",
    "save": "model_file.store",
    "svm_line": "solver.path",
    "svm_path": "solver.path",
    "to_onnx": "export.onnx_file",
}


if not TYPE_CHECKING:  # With this function in sight, a type checker would accept any name.

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        if name in __all__:
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
