"""Fitting an estimator that is not ours."""

from typing import Any

from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from costspan.arrays import Array


def take(X: Any, rows: Array) -> Any:
    """Rows of an array, sparse matrix, list or data frame."""
    return _safe_indexing(X, rows)  # Documented as public, despite its name.


def final_step(model: Any) -> Any:
    return final_step(model[-1]) if isinstance(model, Pipeline) else model


def accepts(model: Any, argument: str) -> bool:
    return has_fit_parameter(final_step(model), argument)


def fit_with(model: Any, X: Any, y: Array, **arguments: Array | None) -> Any:
    """Fit ``model``, handing the arguments that are not None to its final step."""
    prefix, step = "", model
    while isinstance(step, Pipeline):
        prefix, step = f"{prefix}{step.steps[-1][0]}__", step[-1]
    given = {prefix + name: value for name, value in arguments.items() if value is not None}
    with config_context(enable_metadata_routing=False):
        return model.fit(X, y, **given)


def seeded_clone(estimator: Any, seed: int) -> Any:
    """A clone in which every ``random_state`` that the user left open is ``seed``."""
    copy = clone(estimator)
    unset = [k for k, v in copy.get_params().items() if k.endswith("random_state") and v is None]
    return copy.set_params(**dict.fromkeys(unset, seed)) if unset else copy
