"""The methods by their command-line names."""

from costspan.catalogue import METHODS
from costspan.estimators.base import CostClassifier
from costspan.validation import look_up


def method_class(name: str) -> type[CostClassifier]:
    return look_up(name, "method", METHODS)


def make_method(name: str, **settings: object) -> CostClassifier:
    """The named method, with those of ``settings`` that it has and that are not None."""
    estimator = method_class(name)()
    own = estimator.get_params()
    return estimator.set_params(**{k: v for k, v in settings.items() if k in own and v is not None})
