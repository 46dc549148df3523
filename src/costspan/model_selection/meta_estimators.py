"""Look inside pipelines, searches and ensembles, and route fit arguments to their steps."""

import copy
import inspect
import sys
from collections.abc import Collection, Iterator, Mapping

from sklearn.base import BaseEstimator, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from costspan.exceptions import InputError
from costspan.model_selection.splits import is_fold_count


def is_estimator(value: object) -> bool:
    return hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type)


def is_search(model: BaseEstimator) -> bool:
    """Tell a search by its attributes, since searches have no public base class."""
    return hasattr(model, "refit") and hasattr(model, "scoring") and hasattr(model, "error_score")


def is_vote(model: BaseEstimator) -> bool:
    return _is_ensemble(model, "VotingClassifier")


def is_stack(model: BaseEstimator) -> bool:
    return _is_ensemble(model, "StackingClassifier")


def is_vote_or_stack(model: BaseEstimator) -> bool:
    return is_vote(model) or is_stack(model)


def _is_ensemble(model: BaseEstimator, kind: str) -> bool:
    """Test for a class of ``sklearn.ensemble`` without importing that slow module."""
    return isinstance(model, getattr(sys.modules.get("sklearn.ensemble"), kind, ()))


def is_resampler(step: object) -> bool:
    return hasattr(step, "fit_resample")


def last_step(model: BaseEstimator) -> BaseEstimator:
    """Return the estimator at the end of any nested pipelines."""
    return last_step(model.steps[-1][1]) if isinstance(model, Pipeline) else model


def flat_steps(model: BaseEstimator) -> list[BaseEstimator]:
    """List the estimators that a row passes through, without pipelines and ``"passthrough"``."""
    if not isinstance(model, Pipeline):
        return [model] if hasattr(model, "fit") else []
    return [inner for _, step in model.steps for inner in flat_steps(step)]


def fitted_steps(model: BaseEstimator) -> list[BaseEstimator]:
    """List what a new row passes through, ending in the classifier.

    A search is replaced by the estimator that it chose, and a frozen model by what it holds.
    """
    *transformers, last = flat_steps(model)
    transformers = [step for step in transformers if not is_resampler(step)]
    is_frozen = isinstance(last, FrozenEstimator)
    inner = last.estimator if is_frozen else getattr(last, "best_estimator_", None)
    return [*transformers, last] if inner is None else transformers + fitted_steps(inner)


def check_frozen(model: BaseEstimator) -> None:
    """Refuse a ``FrozenEstimator`` around anything but a fitted scikit-learn classifier."""
    inner = model.estimator if isinstance(model, FrozenEstimator) else None
    is_classifier = hasattr(inner, "__sklearn_tags__") and hasattr(inner, "classes_")
    if inner is not None and not is_classifier:
        raise InputError(
            f"FrozenEstimator holds a {type(inner).__name__}, which is not a fitted scikit-learn "
            "classifier. Fit it first or, for any other model, put its scores in a column of X and "
            "use ScoreClassifier."
        )


def parts(model: BaseEstimator) -> list[BaseEstimator]:
    """List the estimators directly inside a wrapper, whose predictions it passes on or combines."""
    if isinstance(model, Pipeline):
        inside = [model.steps[-1][1]]
    elif is_vote_or_stack(model):
        inside = [member for _, member in model.estimators]
    else:
        inside = [getattr(model, "estimator", None)]
    return [part for part in inside if is_estimator(part)]


def substitutes(model: BaseEstimator) -> list[BaseEstimator]:
    """List the classifiers that a search tries in place of one of its parts."""
    if not is_search(model):
        return []
    grids = [value for name, value in model.get_params(deep=False).items() if name != "estimator"]
    return [found for found in estimators_inside(grids) if is_classifier(found)]


def final_estimators(model: BaseEstimator) -> list[BaseEstimator]:
    """List the final estimator that a stack was given, if it was given one."""
    final = getattr(last_step(model), "final_estimator", None)
    return [] if final is None else [final]


def has_parameter(model: BaseEstimator, name: str) -> bool:
    return name in model.get_params(deep=False)


def parameters_inside(value: object, name: str = "") -> Iterator[tuple[str, object]]:
    """Yield every parameter at any depth, with its name. Frozen models are not entered.

    This includes a search's candidates, which ``get_params(deep=True)`` would miss.
    """
    if isinstance(value, FrozenEstimator):
        return
    yield name, value
    if isinstance(value, list | tuple):
        for item in value:
            yield from parameters_inside(item, name)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from parameters_inside(item, str(key).rpartition("__")[2])
    elif is_estimator(value):
        yield from parameters_inside(value.get_params(deep=False))  # type: ignore[attr-defined]


def estimators_inside(model: object) -> list[BaseEstimator]:
    """List the model and every estimator that it holds, transformers included."""
    return [value for _, value in parameters_inside(model) if is_estimator(value)]


def is_wrapper(model: BaseEstimator) -> bool:
    """Tell whether the model's ``fit`` only passes arguments on, as a search's or a vote's does."""
    if isinstance(model, FrozenEstimator) or not parts(model):
        return False
    if isinstance(model, Pipeline) or is_vote_or_stack(model):
        return True
    parameters = inspect.signature(model.fit).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return takes_any and "sample_weight" not in parameters


def receivers(model: BaseEstimator) -> list[BaseEstimator]:
    """List the classifiers at which the arguments of ``fit`` end up."""
    if not is_wrapper(model):
        return [model]
    return [receiver for part in parts(model) + substitutes(model) for receiver in receivers(part)]


def takes(model: BaseEstimator, argument: str) -> bool:
    """Tell whether the model's ``fit`` should be given this argument."""
    # A classifier with a splitter of its own has been told how to split.
    own_splitter = argument == "time" and not is_fold_count(getattr(model, "cv", None))
    return has_fit_parameter(model, argument) and not own_splitter


def passes_on_unasked(step: BaseEstimator, arguments: Collection[str]) -> bool:
    """Tell whether metadata routing can stay off, which suits classifiers that lack it."""
    if not is_wrapper(step):
        return True
    inside = parts(step) + substitutes(step) + final_estimators(step)
    passes_weights = is_search(step) or is_vote_or_stack(step)
    all_take_weights = all(takes(part, "sample_weight") for part in inside)
    return passes_weights and all_take_weights and set(arguments) == {"sample_weight"}


def request(model: BaseEstimator, arguments: Collection[str]) -> None:
    """Ask scikit-learn's metadata routing to send these arguments to the parts that take them."""
    for part in estimators_inside(model):
        for name in arguments:
            if has_fit_parameter(part, name) and hasattr(part, "set_fit_request"):
                part.set_fit_request(**{name: is_classifier(part) and takes(part, name)})
        if "sample_weight" in arguments:
            if hasattr(part, "set_score_request"):
                part.set_score_request(sample_weight=True)
            if (scoring := _scoring_of(part)) is not None:
                part.scoring = _weighted_scoring(scoring)


def _scoring_of(model: BaseEstimator) -> object:
    """Return what the model will make a scorer from, or None if it makes none."""
    scoring = getattr(model, "scoring", None)
    if scoring is None and hasattr(model, "min_features_to_select") and is_classifier(model):
        return "accuracy"  # RFECV makes its own scorer, which would not ask for the weights.
    is_own_word = isinstance(scoring, str) and scoring not in get_scorer_names()
    return None if is_own_word else scoring  # Histogram boosting has "loss", for example.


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
