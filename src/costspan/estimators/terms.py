"""The costs, limits, label and prevalence by which a model is judged: those given, or its own."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from costspan.arrays import Label, Values
from costspan.costs import CostArguments, StatedCosts, as_cost
from costspan.costs.arguments import DEFAULTS, given_costs, merged, without_defaults
from costspan.estimators.base import CostClassifier
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.exceptions import InputError, by_interface, notify
from costspan.model_selection.meta_estimators import (
    has_parameter,
    is_estimator,
    is_stack,
    is_vote_or_stack,
    last_step,
    parts,
)
from costspan.model_selection.rows import Rows
from costspan.policy.limits import LimitParams
from costspan.validation import check_labels


def own_setting(models: Iterable[BaseEstimator], name: str) -> Any:
    """The value that these models, or the classifiers that they wrap, agree on, if any."""
    values = [getattr(owner, name) for model in models for owner, _ in _owners(model, name)]
    return _agreed(values, name)


def own_pos_label(models: Iterable[BaseEstimator], y: Values) -> Label | None:
    owners = [found for model in models for found in _owners(model, "pos_label")]
    return _agreed([_flagged_label(*found, y) for found in owners], "pos_label")


def _flagged_label(owner: BaseEstimator, renumbered: bool, y: Values) -> Label | None:
    if renumbered and owner.pos_label in (0, 1):
        return np.unique(check_labels(y)).tolist()[-1 if owner.pos_label else 0]
    return owner.pos_label


def costs_for(models: Iterable[BaseEstimator], given: CostArguments) -> StatedCosts:
    """The costs that were given, and for the rest the models' own."""
    models = list(models)
    rest = [name for name in DEFAULTS if name not in given or name == "unknowns"]
    own = given_costs(**{name: own_setting(models, name) for name in rest})
    return StatedCosts(merged(without_defaults(own), given))


def fitted_costs(classifier: BaseEstimator, given: CostArguments) -> StatedCosts:
    """The costs that were given, and for the rest those that the classifier was fitted for."""
    if isinstance(classifier, CostClassifier):
        own = classifier._table_.stated
        return StatedCosts(merged(own.arguments, given)) if given else own
    return costs_for([classifier], given)


def fitted_pos_label(classifier: BaseEstimator) -> Label:
    """The label that a fitted classifier flags: its own, or else the later one."""
    if isinstance(classifier, CostClassifier):
        return classifier.pos_label_
    own = own_pos_label([classifier], classifier.classes_)
    return classifier.classes_.tolist()[-1] if own is None else own


def set_limits(model: BaseEstimator, given: Mapping[str, Any], volume: int) -> LimitParams:
    """Give an unfitted model these limits beside its own, and return them all.

    A fit on some of the rows must take a count to be for the ``volume`` of them all.
    """
    owners = [
        (owner, in_committee)
        for owner, in_committee in _owners(model, "capacity")
        if isinstance(owner, CalibratedClassifier)
    ]
    if not owners:
        return without_obeying(given, model)
    for owner, in_committee in owners:
        limits = LimitParams.from_estimator(owner.set_params(**given))
        if limits.count is not None:
            owner.set_params(volume=limits.volume or volume)
            if in_committee:
                notify(
                    f"Inside a vote or a stack, {limits.listed('capacity')} is not scaled to the "
                    "rows that a split tests. Give it as a share."
                )
    return limits


def without_obeying(given: Mapping[str, Any], model: BaseEstimator) -> LimitParams:
    """For a model that cannot keep to limits. It can still be given a ``volume``."""
    limits = LimitParams(**given)
    if limits.bind_decisions:
        remedy = by_interface(
            python="Use CostSpanClassifier, or wrap it in CostThresholdClassifier",
            command_line="Fit with --method auto",
        )
        raise InputError(
            f"{limits.listed(*limits.binding)} needs calibrated probabilities, which "
            f"{type(last_step(model)).__name__} does not give. {remedy}."
        )
    return limits


def warn_if_repriced(model: BaseEstimator, given: CostArguments) -> None:
    for name, cost in given.items():
        for owner, _ in _owners(model, name):
            if _differ(own := getattr(owner, name), cost, name):
                notify(
                    f"The model decides for its own costs, such as {name}={own!r}. "
                    "The costs given here only price those decisions. To judge decisions made for "
                    "these costs, set them on the model."
                )
                return


def warn_if_relabelled(model: BaseEstimator, rows: Rows) -> None:
    if not rows.is_binary or own_setting([model], "cost_table") is not None:
        return  # A table names the classes, so its costs cannot be swapped.
    last = rows.classes.tolist()[-1]
    flagged = [_flagged_label(*found, rows.classes) for found in _owners(model, "pos_label")]
    for own in {last if label is None else label for label in flagged} - {rows.pos_label}:
        notify(
            f"The model flags {own!r}, but is judged with pos_label={rows.pos_label!r}, so its "
            "costs are swapped. Set pos_label on the model."
        )


def _owners(
    model: BaseEstimator, name: str, renumbered: bool = False
) -> list[tuple[BaseEstimator, bool]]:
    """The outermost estimators with this setting, and whether each sees the labels as 0 and 1."""
    if is_estimator(model) and has_parameter(model, name):
        return [(model, renumbered)]
    renumbered = renumbered or is_vote_or_stack(model)
    if is_stack(model) and (final := _owners(model.final_estimator, name, renumbered)):
        return final
    return [found for part in parts(model) for found in _owners(part, name, renumbered)]


def _agreed(values: list[Any], name: str) -> Any:
    values = [value for value in values if value is not None]
    for other in values[1:]:
        if _differ(values[0], other, name):
            notify(
                f"The classifiers differ in {name}: {values[0]!r} and {other!r}. They are judged "
                f"by its default, unless you give {name}=."
            )
            return None
    return values[0] if values else None


def _differ(first: Any, second: Any, name: str) -> bool:
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        same_keys = first.keys() == second.keys()
        return not same_keys or any(_differ(first[key], second[key], name) for key in first)
    if name not in DEFAULTS or (isinstance(first, str) and isinstance(second, str)):
        return first != second
    try:
        return as_cost(first, name, any_sign=True) != as_cost(second, name, any_sign=True)
    except InputError:  # Another library's classifier may have costs in forms that we do not.
        return True
