"""Everything that is chosen by name. A new one is a new file and a line here.

An entry is imported when it is looked up, so listing them, as ``--help`` does, loads nothing.
"""

from typing import Literal, TypeAlias

METHODS = {
    "auto": "costspan.estimators.default:CostSpanClassifier",
    "cisvm": "costspan.estimators.cisvm:CISVM",
    "cssvm": "costspan.estimators.cisvm:CSSVM",
    "codis": "costspan.estimators.codis:CODIS",
    "path": "costspan.estimators.path:AsymmetryPathClassifier",
}

MEMBERS = {
    "boosting": "costspan.probability.members.boosting:LEARNERS",
    "forests": "costspan.probability.members.forests:LEARNERS",
    "regression": "costspan.probability.members.regression:LEARNERS",
    "svm": "costspan.probability.members.svm:LEARNERS",
}
"""The members of the default method, each a sequence of ``Learner``."""

CRITERIA = {
    "expected": "costspan.costs.criteria:Expected",
    "worst": "costspan.costs.criteria:Worst",
    "regret": "costspan.costs.criteria:Regret",
}
"""Subclasses of ``costs.Criterion``."""
CriterionName: TypeAlias = Literal["expected", "worst", "regret"]
"""The same names, for type checkers."""

LIMITS = {
    "capacity": "costspan.policy.limits.capacity:Capacity",
    "budget": "costspan.policy.limits.budget:Budget",
    "require": "costspan.policy.limits.rules:Require",
    "forbid": "costspan.policy.limits.rules:Forbid",
    "promise": "costspan.policy.limits.promise:Promise",
    "parity": "costspan.policy.limits.parity:Parity",
}
"""Subclasses of ``Limit``, under the names that they have in JSON and in the model file."""

FORMATS = {
    "parquet": "costspan.io.readers.parquet:FORMAT",
    "excel": "costspan.io.readers.excel:FORMAT",
    "arff": "costspan.io.readers.arff:FORMAT",
    "jsonl": "costspan.io.readers.json_lines:FORMAT",
    "libsvm": "costspan.io.readers.libsvm:FORMAT",
    "csv": "costspan.io.readers.delimited:FORMAT",
}
"""In the order in which they are asked to recognise a file: binary before text, and CSV last."""

SMOOTH_LOSSES = {
    "square": "costspan.solver.newton:square_loss",
    "erf": "costspan.solver.newton:erf_loss",
    "logistic": "costspan.solver.newton:logistic_loss",
}
LOSSES = ("hinge", *SMOOTH_LOSSES)

FEATURE_KERNELS = ("rbf", "linear", "poly")
KERNELS = (*FEATURE_KERNELS, "precomputed")
