"""The one way to train any estimator on rows: :func:`fit_on`.

Weights, groups and time go to the classifiers that take them, however those are wrapped, and
never to transformers.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline

from costspan.arrays import Array
from costspan.rows.foreign import naming_the_failed_step
from costspan.rows.nesting import (
    estimators_inside,
    final_estimators,
    is_resampler,
    is_search,
    is_stack,
    last_step,
    parts,
)
from costspan.rows.record import Rows
from costspan.rows.routing import is_wrapper, passes_on_unasked, receivers, request, takes
from costspan.rows.splits import is_fold_count, plan_splits


def fit_on(model: BaseEstimator, rows: Rows) -> BaseEstimator:
    """Fit ``model``, whose settings may change on the way. Give it a clone."""
    arguments, step = _arguments_for(model, rows), last_step(model)
    if is_wrapper(step):
        _respect_groups_and_time(step, rows)
    routed = bool(arguments) and not passes_on_unasked(step, arguments)
    with config_context(enable_metadata_routing=routed), naming_the_failed_step(model):
        if routed:
            request(model, arguments)
            with _final_estimator_choosing(step):
                model.fit(rows.X, rows.y, **arguments)
        else:
            path = _path_to_last_step(model)
            model.fit(rows.X, rows.y, **{path + name: value for name, value in arguments.items()})
    return model


def obstacle_to_weights(model: BaseEstimator) -> str | None:
    """Why weights would not reach every classifier in ``model``, or None if they would."""
    for part in estimators_inside(model):
        if is_resampler(part):
            return f"{type(part).__name__} resamples the rows"
    finals = [receiver for final in final_estimators(model) for receiver in receivers(final)]
    for receiver in receivers(model) + finals:
        if not takes(receiver, "sample_weight"):
            return f"{type(receiver).__name__} takes no sample_weight"
    return None


def _arguments_for(model: BaseEstimator, rows: Rows) -> dict[str, Array]:
    if any(map(is_resampler, estimators_inside(model))):
        return {}  # The rows that come out are not those that went in.
    offered = {"sample_weight": rows.weight if rows.has_weights else None}
    # A stack deeper inside would hand these to its final estimator, which may not take them.
    if not _holds_stack(last_step(model)):
        offered |= {"groups": rows.groups, "time": rows.time}
    return {
        name: values
        for name, values in offered.items()
        if values is not None and any(takes(receiver, name) for receiver in receivers(model))
    }


def _holds_stack(model: BaseEstimator) -> bool:
    inside = parts(model) if is_wrapper(model) else []
    return any(is_stack(part) or _holds_stack(part) for part in inside)


class _Choosing(ClassifierMixin, BaseEstimator):
    """Takes every argument, and passes on those that ``estimator`` takes."""

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def fit(self, X: Array, y: Array, **arguments: Array) -> Self:
        self.estimator_ = fit_on(self.estimator, Rows.of(X, y, None, **arguments, several=True))
        return self


@contextmanager
def _final_estimator_choosing(step: BaseEstimator) -> Iterator[None]:
    """A stack routes nothing to its final estimator, but hands it every argument."""
    if not is_stack(step):
        yield
        return
    from sklearn.linear_model import LogisticRegression  # Predicting should not wait for this.

    final = step.final_estimator
    step.final_estimator = _Choosing(LogisticRegression() if final is None else final)
    yield
    step.final_estimator, step.final_estimator_ = final, step.final_estimator_.estimator_


def _respect_groups_and_time(wrapper: BaseEstimator, rows: Rows) -> None:
    """Plan the splits of a search or a stack."""
    cv = getattr(wrapper, "cv", "prefit")
    # A stack needs every row tested once, which splits in time do not give.
    if not (is_search(wrapper) and is_fold_count(cv)):
        rows = replace(rows, time=None)
    plannable = is_fold_count(cv) or hasattr(cv, "get_n_splits")
    if not plannable or (rows.groups is None and rows.time is None):
        return
    if splits := plan_splits(rows.unweighted(), cv, seed=0):
        wrapper.set_params(cv=splits)


def _path_to_last_step(model: BaseEstimator) -> str:
    if not isinstance(model, Pipeline):
        return ""
    name, step = model.steps[-1]
    return f"{name}__{_path_to_last_step(step)}"
