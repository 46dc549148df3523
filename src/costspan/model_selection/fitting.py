"""Fit any scikit-learn estimator on ``Rows``, with their weights, groups and prevalence.

Weights, groups and time go to the classifiers that take them, however those are wrapped, and
never to transformers.
"""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from costspan.arrays import Array, Label
from costspan.exceptions import InputError
from costspan.model_selection import meta_estimators as meta
from costspan.model_selection.rows import Prevalence, Rows
from costspan.model_selection.splits import Split, is_fold_count, plan_splits

_NAME_A_LABEL = ("pos_label", "constant")
_LISTED_BY_CLASS = ("priors", "class_prior", "class_weights")


def seeded_clone(estimator: BaseEstimator, seed: int) -> BaseEstimator:
    """Clone an estimator, and set every ``random_state`` that the user left open to ``seed``."""
    model = clone(estimator)
    params = model.get_params()
    unset = [name for name in params if name.endswith("random_state") and params[name] is None]
    return model.set_params(**dict.fromkeys(unset, seed)) if unset else model


def encode_labels_for(estimator: BaseEstimator, rows: Rows) -> Rows:
    """Number the labels from 0, which all estimators accept, unless a parameter names one."""
    labels = rows.classes.tolist()
    if any(_refers_to(labels, name, value) for name, value in meta.parameters_inside(estimator)):
        return rows
    return rows.renumbered()


def _refers_to(labels: list[Label], name: str, value: object) -> bool:
    if name in _LISTED_BY_CLASS and not isinstance(value, Mapping):
        return value is not None
    if name in _NAME_A_LABEL:
        return isinstance(value, Label) and value in labels
    if isinstance(value, Mapping):  # Such as class_weight={"fraud": 20}.
        return bool(value) and all(key in labels for key in value)
    scorer_settings = getattr(value, "_kwargs", {})
    return any(scorer_settings.get(key) in labels for key in ("pos_label", "positive"))


def is_pairwise(estimator: BaseEstimator) -> bool:
    """Tell whether X has a column for each training row, as a precomputed kernel does."""
    return hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise


def split_rows(estimator: BaseEstimator, rows: Rows, split: Split) -> tuple[Rows, Rows]:
    """Return a split's training rows and test rows, as ``estimator`` needs them."""
    train, test = rows.take(split.train), rows.take(split.test)
    if not is_pairwise(estimator):
        return train, test
    return train.with_features(train.X[:, split.train]), test.with_features(test.X[:, split.train])


class _InputTypeError(InputError, TypeError):
    """An input error that is also a ``TypeError``, where scikit-learn's conventions want one."""


@contextmanager
def reraise_as_input_error(model: BaseEstimator) -> Iterator[None]:
    """Turn another library's error at bad input into an ``InputError`` that names the step."""
    try:
        yield
    except (InputError, NotFittedError):
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        kind = _InputTypeError if isinstance(error, TypeError) else InputError
        raise kind(
            f"{_failed_step(model, error)} failed on this input: {str(error).rstrip('. ')}. "
            "Check its settings and what it needs. For a frame with text or missing values, put a "
            "TableEncoder before it, or pass encoder=TableEncoder() to the classifier around it."
        ) from error


def _failed_step(model: BaseEstimator, error: Exception) -> str:
    """Name the innermost part of the model that was running. Wrappers fit clones, so go by type."""
    kinds = {type(part) for part in meta.estimators_inside(model)}
    frames = traceback.walk_tb(error.__traceback__)
    running = [type(frame.f_locals.get("self")) for frame, _ in frames]
    failed = next((kind for kind in reversed(running) if kind in kinds), type(model))
    names = [name for name, value in model.get_params().items() if type(value) is failed]
    return f"The step {names[0]!r} ({failed.__name__})" if len(names) == 1 else failed.__name__


def fit_estimator(model: BaseEstimator, rows: Rows) -> BaseEstimator:
    """Fit ``model`` on the rows. Its parameters may change on the way, so give it a clone."""
    step, past = meta.last_step(model), {}
    takes_history = getattr(step, "observed_under", None) is not None and not _resamples(model)
    if (history := rows.history) and takes_history:
        past = {"taken": history.taken, "chance": history.chance}
        rows = rows.with_weight(rows.cost_weight)
    elif history and not is_pairwise(model):  # It might learn from rows that have no weight.
        rows = rows.without_history()
    arguments = _arguments_for(model, rows) | past
    if meta.is_wrapper(step):
        _respect_groups_and_time(step, rows)
    routed = bool(arguments) and not meta.passes_on_unasked(step, arguments)
    with config_context(enable_metadata_routing=routed), reraise_as_input_error(model):
        if routed:
            meta.request(model, arguments)
            with _final_estimator_choosing(step):
                model.fit(rows.X, rows.y, **arguments)
        else:
            path = _path_to_last_step(model)
            model.fit(rows.X, rows.y, **{path + name: value for name, value in arguments.items()})
    return model


def why_weights_are_lost(model: BaseEstimator) -> str | None:
    """Say why weights would not reach every classifier in ``model``, or return None."""
    for part in meta.estimators_inside(model):
        if meta.is_resampler(part):
            return f"{type(part).__name__} resamples the rows"
    finals = [
        receiver for final in meta.final_estimators(model) for receiver in meta.receivers(final)
    ]
    for receiver in meta.receivers(model) + finals:
        if not meta.takes(receiver, "sample_weight"):
            return f"{type(receiver).__name__} takes no sample_weight"
    return None


def _arguments_for(model: BaseEstimator, rows: Rows) -> dict[str, Array]:
    """Return those of the rows' weights, groups and times that some classifier in it takes."""
    if _resamples(model):
        return {}  # The rows that come out are not those that went in.
    offered = {"sample_weight": rows.weight if rows.has_weights else None}
    # A stack deeper inside would hand these to its final estimator, which may not take them.
    if not _holds_stack(meta.last_step(model)):
        offered |= {"groups": rows.groups, "time": rows.time}
    return {
        name: values
        for name, values in offered.items()
        if values is not None
        and any(meta.takes(receiver, name) for receiver in meta.receivers(model))
    }


def _resamples(model: BaseEstimator) -> bool:
    return any(map(meta.is_resampler, meta.estimators_inside(model)))


def _holds_stack(model: BaseEstimator) -> bool:
    inside = meta.parts(model) if meta.is_wrapper(model) else []
    return any(meta.is_stack(part) or _holds_stack(part) for part in inside)


class _Choosing(ClassifierMixin, BaseEstimator):
    """A wrapper that takes every fit argument, and passes on those that ``estimator`` takes."""

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def fit(self, X: Array, y: Array, **arguments: Array) -> Self:
        rows = Rows.from_arrays(X, y, None, **arguments, several=True)
        self.estimator_ = fit_estimator(self.estimator, rows)
        return self


@contextmanager
def _final_estimator_choosing(step: BaseEstimator) -> Iterator[None]:
    """Wrap a stack's final estimator while it is fitted, as it is handed every argument."""
    if not meta.is_stack(step):
        yield
        return
    from sklearn.linear_model import LogisticRegression  # Predicting should not wait for this.

    final = step.final_estimator
    step.final_estimator = _Choosing(LogisticRegression() if final is None else final)
    yield
    step.final_estimator, step.final_estimator_ = final, step.final_estimator_.estimator_


def _respect_groups_and_time(wrapper: BaseEstimator, rows: Rows) -> None:
    """Give a search or a stack splits that keep groups together and go forward in time."""
    cv = getattr(wrapper, "cv", "prefit")
    # A stack needs every row tested once, which splits in time do not give.
    if not (meta.is_search(wrapper) and is_fold_count(cv)):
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


def fit_clone(estimator: BaseEstimator, rows: Rows, prevalence: Prevalence | None) -> BaseEstimator:
    """Fit a clone for a prevalence: by its parameter of that name, or else through weights."""
    model = clone(estimator)
    if prevalence is None:
        return fit_estimator(model, rows)
    if _follows_prevalence(model):
        _set_prevalence(model, prevalence)
        return fit_estimator(model, rows)
    _set_prevalence(model, None)
    return fit_estimator(model, rows.at_prevalence(prevalence))


def needs_weights(model: BaseEstimator, rows: Rows, prevalence: Prevalence | None) -> bool:
    """Tell whether :func:`fit_clone` will have weights to pass."""
    has_weights = rows.with_features(None).without_history().has_weights
    return has_weights or (prevalence is not None and not _follows_prevalence(model))


def _follows_prevalence(model: BaseEstimator) -> bool:
    if isinstance(model, Pipeline) or meta.is_vote(model) or meta.is_search(model):
        return all(map(_follows_prevalence, meta.parts(model) + meta.substitutes(model)))
    return meta.has_parameter(model, "prevalence")


def _set_prevalence(model: BaseEstimator, prevalence: Prevalence | None) -> None:
    if meta.has_parameter(model, "prevalence"):
        model.set_params(prevalence=prevalence)
    elif not isinstance(model, FrozenEstimator):
        for part in meta.parts(model) + meta.substitutes(model) + meta.final_estimators(model):
            _set_prevalence(part, prevalence)
