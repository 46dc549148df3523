"""Training any estimator for the class shares that it will meet in use."""

from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from costspan.rows.fitting import fit_on
from costspan.rows.nesting import (
    final_estimators,
    has_setting,
    is_search,
    is_vote,
    parts,
    substitutes,
)
from costspan.rows.record import Rows
from costspan.rows.shares import Prevalence


def fit_clone(estimator: BaseEstimator, rows: Rows, prevalence: Prevalence | None) -> BaseEstimator:
    """Train for a prevalence: by the setting of that name if there is one, or else by weights."""
    model = clone(estimator)
    if prevalence is None:
        return fit_on(model, rows)
    if _follows_prevalence(model):
        _set_prevalence(model, prevalence)
        return fit_on(model, rows)
    _set_prevalence(model, None)
    return fit_on(model, rows.at_prevalence(prevalence))


def needs_weights(model: BaseEstimator, rows: Rows, prevalence: Prevalence | None) -> bool:
    """Whether :func:`fit_clone` will have weights to pass."""
    return rows.has_weights or (prevalence is not None and not _follows_prevalence(model))


def _follows_prevalence(model: BaseEstimator) -> bool:
    if isinstance(model, Pipeline) or is_vote(model) or is_search(model):
        return all(map(_follows_prevalence, parts(model) + substitutes(model)))
    return has_setting(model, "prevalence")


def _set_prevalence(model: BaseEstimator, prevalence: Prevalence | None) -> None:
    if has_setting(model, "prevalence"):
        model.set_params(prevalence=prevalence)
    elif not isinstance(model, FrozenEstimator):
        for part in parts(model) + substitutes(model) + final_estimators(model):
            _set_prevalence(part, prevalence)
