"""Looking inside pipelines, searches, votes, stacks and other wrappers."""

import sys
from collections.abc import Iterator, Mapping

from sklearn.base import BaseEstimator, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def is_estimator(value: object) -> bool:
    return hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type)


def is_search(model: BaseEstimator) -> bool:
    """scikit-learn's searches and their imitations have no public base class."""
    return hasattr(model, "refit") and hasattr(model, "scoring") and hasattr(model, "error_score")


def is_vote(model: BaseEstimator) -> bool:
    return _is_ensemble(model, "VotingClassifier")


def is_stack(model: BaseEstimator) -> bool:
    return _is_ensemble(model, "StackingClassifier")


def is_committee(model: BaseEstimator) -> bool:
    return is_vote(model) or is_stack(model)


def _is_ensemble(model: BaseEstimator, kind: str) -> bool:
    """That module is slow to import, and whoever made such a model has imported it."""
    return isinstance(model, getattr(sys.modules.get("sklearn.ensemble"), kind, ()))


def is_resampler(step: object) -> bool:
    return hasattr(step, "fit_resample")


def last_step(model: BaseEstimator) -> BaseEstimator:
    return last_step(model.steps[-1][1]) if isinstance(model, Pipeline) else model


def flat_steps(model: BaseEstimator) -> list[BaseEstimator]:
    """The estimators that a row passes through, without pipelines and ``"passthrough"``."""
    if not isinstance(model, Pipeline):
        return [model] if hasattr(model, "fit") else []
    return [inner for _, step in model.steps for inner in flat_steps(step)]


def parts(model: BaseEstimator) -> list[BaseEstimator]:
    """The estimators directly inside a wrapper, whose predictions it passes on or combines."""
    if isinstance(model, Pipeline):
        inside = [model.steps[-1][1]]
    elif is_committee(model):
        inside = [member for _, member in model.estimators]
    else:
        inside = [getattr(model, "estimator", None)]
    return [part for part in inside if is_estimator(part)]


def substitutes(model: BaseEstimator) -> list[BaseEstimator]:
    """The classifiers that a search tries in place of one of its parts."""
    if not is_search(model):
        return []
    grids = [value for name, value in model.get_params(deep=False).items() if name != "estimator"]
    return [found for found in estimators_inside(grids) if is_classifier(found)]


def final_estimators(model: BaseEstimator) -> list[BaseEstimator]:
    """The one that a stack was given, if any."""
    final = getattr(last_step(model), "final_estimator", None)
    return [] if final is None else [final]


def has_setting(model: BaseEstimator, name: str) -> bool:
    return name in model.get_params(deep=False)


def settings_inside(value: object, name: str = "") -> Iterator[tuple[str, object]]:
    """Every setting at any depth, with its name. A search's candidates count; frozen models don't.

    ``get_params(deep=True)`` would miss the candidates.
    """
    if isinstance(value, FrozenEstimator):
        return
    yield name, value
    if isinstance(value, list | tuple):
        for item in value:
            yield from settings_inside(item, name)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from settings_inside(item, str(key).rpartition("__")[2])
    elif is_estimator(value):
        yield from settings_inside(value.get_params(deep=False))  # type: ignore[attr-defined]


def estimators_inside(model: object) -> list[BaseEstimator]:
    """The model and all that it holds, transformers included."""
    return [value for _, value in settings_inside(model) if is_estimator(value)]
