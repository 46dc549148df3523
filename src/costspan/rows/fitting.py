"""The one way to train any estimator on rows: :func:`fit_on`.

Weights, groups and time go to the classifiers that take them, however those are wrapped, and
never to transformers.
"""

import copy
import inspect
from collections.abc import Collection
from dataclasses import replace

from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from costspan.arrays import Array
from costspan.rows.foreign import naming_the_failed_step
from costspan.rows.nesting import (
    estimators_inside,
    has_setting,
    is_resampler,
    is_search,
    last_step,
    parts,
)
from costspan.rows.record import Rows
from costspan.rows.splits import is_fold_count, plan_splits


def fit_on(model: BaseEstimator, rows: Rows) -> BaseEstimator:
    """Fit ``model``, whose settings may change on the way. Give it a clone."""
    arguments, step = _arguments_for(model, rows), last_step(model)
    if _is_wrapper(step):
        _respect_groups_and_time(step, rows)
    routed = bool(arguments) and not _passes_on_unasked(step, arguments)
    with config_context(enable_metadata_routing=routed), naming_the_failed_step(model):
        if routed:
            _request(model, arguments)
        prefix = "" if routed else _path_to_last_step(model)
        model.fit(rows.X, rows.y, **{prefix + name: value for name, value in arguments.items()})
    return model


def fit_clone(estimator: BaseEstimator, rows: Rows, prevalence: float | None) -> BaseEstimator:
    """Train for a prevalence: by the setting of that name if there is one, or else by weights."""
    model = clone(estimator)
    if prevalence is None:
        return fit_on(model, rows)
    if _follows_prevalence(model):
        _set_prevalence(model, prevalence)
        return fit_on(model, rows)
    _set_prevalence(model, None)
    return fit_on(model, rows.at_prevalence(prevalence))


def obstacle_to_weights(model: BaseEstimator) -> str | None:
    """Why weights would not reach every classifier in ``model``, or None if they would."""
    for part in estimators_inside(model):
        if is_resampler(part):
            return f"{type(part).__name__} resamples the rows"
    for receiver in _receivers(model):
        if not _takes(receiver, "sample_weight"):
            return f"{type(receiver).__name__} takes no sample_weight"
    return None


def needs_weights(model: BaseEstimator, rows: Rows, prevalence: float | None) -> bool:
    """Whether :func:`fit_clone` will have weights to pass."""
    return _has_weights(rows) or (prevalence is not None and not _follows_prevalence(model))


def _has_weights(rows: Rows) -> bool:
    return bool((rows.weight != 1).any())


def _arguments_for(model: BaseEstimator, rows: Rows) -> dict[str, Array]:
    inside = estimators_inside(model)
    if any(map(is_resampler, inside)):  # The rows that come out are not those that went in.
        return {}
    offered = {"sample_weight": rows.weight if _has_weights(rows) else None}
    # A stack would hand these to its final estimator too, whether that takes them or not.
    if not _has_stack(model):
        offered |= {"groups": rows.groups, "time": rows.time}
    receivers = _receivers(model)
    return {
        name: values
        for name, values in offered.items()
        if values is not None and any(_takes(receiver, name) for receiver in receivers)
    }


def _is_wrapper(model: BaseEstimator) -> bool:
    """Whether its ``fit`` only passes arguments on, as a search's or a vote's does."""
    if isinstance(model, FrozenEstimator) or not parts(model):
        return False
    if isinstance(model, Pipeline | VotingClassifier | StackingClassifier):
        return True
    parameters = inspect.signature(model.fit).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return takes_any and "sample_weight" not in parameters


def _receivers(model: BaseEstimator) -> list[BaseEstimator]:
    if not _is_wrapper(model):
        return [model]
    return [receiver for part in parts(model) for receiver in _receivers(part)]


def _has_stack(model: BaseEstimator) -> bool:
    is_stack = isinstance(model, StackingClassifier)
    return is_stack or (_is_wrapper(model) and any(map(_has_stack, parts(model))))


def _takes(model: BaseEstimator, argument: str) -> bool:
    # A classifier with a splitter of its own has been told how to split.
    own_splitter = argument == "time" and not is_fold_count(getattr(model, "cv", None))
    return has_fit_parameter(model, argument) and not own_splitter


def _respect_groups_and_time(wrapper: BaseEstimator, rows: Rows) -> None:
    """Plan the splits of a search or a stack."""
    cv = getattr(wrapper, "cv", "prefit")
    # A stack needs every row tested once, which splits in time do not give.
    if not (is_search(wrapper) and is_fold_count(cv)):
        rows = replace(rows, time=None)
    plannable = is_fold_count(cv) or (hasattr(cv, "split") and not isinstance(cv, str))
    if not plannable or (rows.groups is None and rows.time is None):
        return
    if splits := plan_splits(rows.unweighted(), cv, seed=0):
        wrapper.set_params(cv=splits)


def _passes_on_unasked(step: BaseEstimator, arguments: Collection[str]) -> bool:
    """Whether metadata routing can stay off, which suits the classifiers that do not know it."""
    if not _is_wrapper(step):
        return True
    passes_weights = is_search(step) or isinstance(step, VotingClassifier | StackingClassifier)
    all_take_weights = all(_takes(part, "sample_weight") for part in parts(step))
    return passes_weights and all_take_weights and set(arguments) == {"sample_weight"}


def _path_to_last_step(model: BaseEstimator) -> str:
    if not isinstance(model, Pipeline):
        return ""
    name, step = model.steps[-1]
    return f"{name}__{_path_to_last_step(step)}"


def _request(model: BaseEstimator, arguments: Collection[str]) -> None:
    """Tell scikit-learn's routing who gets what."""
    for part in estimators_inside(model):
        for name in arguments:
            if has_fit_parameter(part, name) and hasattr(part, "set_fit_request"):
                part.set_fit_request(**{name: is_classifier(part) and _takes(part, name)})
        if "sample_weight" in arguments:
            if hasattr(part, "set_score_request"):
                part.set_score_request(sample_weight=True)
            if getattr(part, "scoring", None) is not None:
                part.scoring = _weighted_scoring(part.scoring)


def _weighted_scoring(scoring: object) -> object:
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: _weighted_scoring(scorer) for name, scorer in scoring.items()}
    scorer = copy.copy(get_scorer(scoring))
    if not hasattr(scorer, "set_score_request"):
        return scorer
    takes_weights = "sample_weight" in scorer.get_metadata_routing().score.requests
    return scorer.set_score_request(sample_weight=True) if takes_weights else scorer


def _follows_prevalence(model: BaseEstimator) -> bool:
    if isinstance(model, Pipeline | VotingClassifier) or is_search(model):
        return all(map(_follows_prevalence, parts(model)))
    return has_setting(model, "prevalence")


def _set_prevalence(model: BaseEstimator, prevalence: float | None) -> None:
    if has_setting(model, "prevalence"):
        model.set_params(prevalence=prevalence)
    elif not isinstance(model, FrozenEstimator):
        for part in (*parts(model), getattr(model, "final_estimator", None)):
            if part is not None:
                _set_prevalence(part, prevalence)
