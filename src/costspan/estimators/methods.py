"""The methods by their command-line names."""

from typing import Any

from costspan.estimators.base import CostClassifier
from costspan.estimators.cisvm import CISVM
from costspan.estimators.codis import CODIS
from costspan.estimators.cssvm import CSSVM
from costspan.estimators.default import CostSpanClassifier
from costspan.estimators.path import AsymmetryPathClassifier
from costspan.validation import check_choice

METHODS: dict[str, type[CostClassifier]] = {
    "auto": CostSpanClassifier,
    "cisvm": CISVM,
    "cssvm": CSSVM,
    "codis": CODIS,
    "path": AsymmetryPathClassifier,
}


def make_method(name: str, **settings: Any) -> CostClassifier:
    """The named method, with those of ``settings`` that it has and that are not None."""
    estimator = METHODS[check_choice(name, "method", METHODS)]()
    own = estimator.get_params()
    return estimator.set_params(**{k: v for k, v in settings.items() if k in own and v is not None})
