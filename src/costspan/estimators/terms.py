"""The costs, the label and the prevalence by which a model is judged: those given, or its own."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import StackingClassifier, VotingClassifier

from costspan.arrays import Label, Values
from costspan.costs import COST_NAMES, CostArguments, CostForm, CostSpan, as_cost
from costspan.estimators.base import CostClassifier
from costspan.exceptions import InputError, notify
from costspan.rows import Rows
from costspan.rows.nesting import has_setting, is_estimator, parts
from costspan.validation import check_labels


def given_costs(
    fn_cost: CostForm | None, fp_cost: CostForm | None, tp_cost: float | None, tn_cost: float | None
) -> CostArguments:
    costs = zip(COST_NAMES, (fn_cost, fp_cost, tp_cost, tn_cost), strict=True)
    return cast(CostArguments, {name: cost for name, cost in costs if cost is not None})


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


def span_for(models: Iterable[BaseEstimator], given: CostArguments) -> CostSpan:
    """The costs that were given, and for the rest the models' own."""
    models = list(models)
    own = {name: own_setting(models, name) for name in COST_NAMES if name not in given}
    return CostSpan(**{name: cost for name, cost in own.items() if cost is not None}, **given)


def fitted_span(classifier: BaseEstimator, given: CostArguments) -> CostSpan:
    """The costs that were given, and for the rest those that the classifier was fitted for."""
    if isinstance(classifier, CostClassifier):
        return CostSpan(**classifier.span_._arguments | given)
    return span_for([classifier], given)


def fitted_pos_label(classifier: BaseEstimator) -> Label:
    """The label that a fitted classifier flags: its own, or else the later one."""
    if isinstance(classifier, CostClassifier):
        return classifier.pos_label_
    own = own_pos_label([classifier], classifier.classes_)
    return classifier.classes_.tolist()[-1] if own is None else own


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
    if is_estimator(model) and has_setting(model, name):
        return [(model, renumbered)]
    renumbered = renumbered or isinstance(model, VotingClassifier | StackingClassifier)
    if isinstance(model, StackingClassifier) and (
        final := _owners(model.final_estimator, name, renumbered)
    ):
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
    if name not in ("fn_cost", "fp_cost"):
        return first != second
    try:
        return as_cost(first, name) != as_cost(second, name)
    except InputError:  # Another library's classifier may have costs in forms that we do not.
        return True
