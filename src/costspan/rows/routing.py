"""Which classifiers in a model take which arguments, and telling scikit-learn's routing so."""

import copy
import inspect
from collections.abc import Collection

from sklearn.base import BaseEstimator, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from costspan.rows.nesting import (
    estimators_inside,
    final_estimators,
    is_committee,
    is_search,
    parts,
    substitutes,
)
from costspan.rows.splits import is_fold_count


def is_wrapper(model: BaseEstimator) -> bool:
    """Whether its ``fit`` only passes arguments on, as a search's or a vote's does."""
    if isinstance(model, FrozenEstimator) or not parts(model):
        return False
    if isinstance(model, Pipeline) or is_committee(model):
        return True
    parameters = inspect.signature(model.fit).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return takes_any and "sample_weight" not in parameters


def receivers(model: BaseEstimator) -> list[BaseEstimator]:
    """The classifiers at which the arguments of ``fit`` end up."""
    if not is_wrapper(model):
        return [model]
    return [receiver for part in parts(model) + substitutes(model) for receiver in receivers(part)]


def takes(model: BaseEstimator, argument: str) -> bool:
    # A classifier with a splitter of its own has been told how to split.
    own_splitter = argument == "time" and not is_fold_count(getattr(model, "cv", None))
    return has_fit_parameter(model, argument) and not own_splitter


def passes_on_unasked(step: BaseEstimator, arguments: Collection[str]) -> bool:
    """Whether metadata routing can stay off, which suits the classifiers that do not know it."""
    if not is_wrapper(step):
        return True
    inside = parts(step) + substitutes(step) + final_estimators(step)
    passes_weights = is_search(step) or is_committee(step)
    all_take_weights = all(takes(part, "sample_weight") for part in inside)
    return passes_weights and all_take_weights and set(arguments) == {"sample_weight"}


def request(model: BaseEstimator, arguments: Collection[str]) -> None:
    """Tell scikit-learn's routing who gets what."""
    for part in estimators_inside(model):
        for name in arguments:
            if has_fit_parameter(part, name) and hasattr(part, "set_fit_request"):
                part.set_fit_request(**{name: is_classifier(part) and takes(part, name)})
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
