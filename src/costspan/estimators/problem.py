"""Resolve the costs, label, weights, prevalence and limits by which a model is judged.

Every entry point calls :func:`resolve_problem`, so all follow one rule. What the caller gives comes
first. Next comes the model's own value, and then what ``costspan fit`` noted when it saved it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from costspan.arrays import Array, Label, Values, other_class
from costspan.costs import CostArguments, StatedCosts, as_cost
from costspan.costs.arguments import DEFAULTS, given_costs, merged, states_costs, without_defaults
from costspan.estimators.base import CostClassifier
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.estimators.fitted_model import FittedModel, saved_weight, saved_wording
from costspan.estimators.inputs import labelled_rows, without_columns
from costspan.exceptions import InputError, by_interface, notify
from costspan.io.history import PastActions, read_history
from costspan.model_selection import meta_estimators as meta
from costspan.model_selection.history import History
from costspan.model_selection.rows import Prevalence, Rows
from costspan.policy.conflicts import at_start
from costspan.policy.params import LimitParams
from costspan.preprocessing.frames import Input
from costspan.preprocessing.labels import matching
from costspan.validation import check_labels, warn_if_reordered
from costspan.wording import Wording


@dataclass(frozen=True)
class DecisionProblem:
    """Everything besides the model that determines what its decisions cost."""

    X: Any
    y: Any
    """The labels, spelled as a fitted or a saved model spells them."""
    costs: StatedCosts
    pos_label: Label | None
    sample_weight: Any
    prevalence: Prevalence | None
    limits: LimitParams
    wording: Wording
    observed_under: Label | None
    history: History | None

    def rows(self, groups: Values | None, time: Values | None) -> Rows:
        """Check the labelled rows, which may have any number of classes."""
        warn_if_reordered(X=self.X, groups=groups, time=time)
        return labelled_rows(
            self.X, self.y, self.pos_label, self.sample_weight, groups, time, several=True
        ).with_history(self.history)


def resolve_problem(
    models: Sequence[BaseEstimator],
    X: Input | None = None,
    y: Values | None = None,
    *,
    refit: bool,
    costs: CostArguments,
    limits: Mapping[str, Any] | None = None,
    pos_label: Label | None = None,
    sample_weight: Values | float | None = None,
    prevalence: Prevalence | None = None,
    observed_under: Label | None = None,
    past: PastActions | None = None,
    same_for_all: bool = False,
) -> DecisionProblem:
    """Fill in whatever the caller did not give from the models.

    With ``refit``, clones of the models will be trained, so their parameters count. Otherwise there
    is one fitted model, and what it was fitted for counts.

    ``same_for_all`` is for judging models whose own costs or prevalence may differ, as in a search.
    If any cost is given, neither of those is then taken from the models.
    """
    for model in models:
        for estimator in (meta.last_step(model), *meta.parts(meta.last_step(model))):
            meta.check_frozen(estimator)
    warn_if_reordered(X=X, y=y, sample_weight=sample_weight)
    saved = next((model for model in models if getattr(model, "metadata_", None)), None)
    metadata = getattr(saved, "metadata_", {})
    owners = list(models) if refit else [FittedModel.from_estimator(models[0]).classifier]
    fitted = None if refit else owners[0]
    if sample_weight is None and saved is not None:
        sample_weight = saved_weight(metadata, X, FittedModel.from_estimator(saved).reader)
    if observed_under is None:
        observed_under = _own_value(owners, "observed_under")
    past, history = past or PastActions(), None
    if y is not None:
        y, history = read_history(y, past, observed_under, sample_weight)
    if y is not None and hasattr(labelled_like := meta.last_step(saved) or fitted, "classes_"):
        spell = partial(_spell_like, labelled_like, one_vs_rest=metadata.get("one_vs_rest", False))
        y = spell(y)
        history = history and replace(history, outcome=np.asarray(spell(history.outcome)))
    if pos_label is None:
        pos_label = _own_pos_label(owners, y) if fitted is None else _fitted_pos_label(fitted)

    limit_params = _own_limits(owners, refit, limits or {})
    if same_for_all and states_costs(costs):
        stated = StatedCosts(costs)
    else:
        stated = _own_costs(owners, fitted, costs, limit_params)
        if prevalence is None:
            prevalence = _own_value(owners, "prevalence")
        if prevalence is None and saved is not None and not _owners(saved, "prevalence"):
            prevalence = metadata.get("prevalence")  # An SVM was trained for it through weights.
    if "unknowns" in costs:
        stated.check_unknowns_used(limit_params.formulas)

    if refit and X is not None:  # A refit must not learn from what ``costspan fit`` did not.
        left_out = {metadata.get("target") or "", *metadata.get("ignored", ()), *past.column_names}
        named = stated.named_columns(limit_params.formulas).names
        X = without_columns(X, left_out - {"", *named})
    return DecisionProblem(
        X=X,
        y=y,
        costs=stated,
        pos_label=pos_label,
        sample_weight=sample_weight,
        prevalence=prevalence,
        limits=limit_params,
        wording=saved_wording(metadata),
        observed_under=observed_under,
        history=history,
    )


def limits_of(model: BaseEstimator, given: Mapping[str, Any]) -> LimitParams:
    """Return the limits that an unfitted model would have, if it were given these."""
    return _own_limits([model], True, given)


def set_limits(model: BaseEstimator, given: Mapping[str, Any], volume: int) -> None:
    """Give an unfitted model these limits, as ``LimitParams.changed`` joins them with its own.

    A fit on some of the rows must take a count to be for the ``volume`` of them all.
    """
    for owner, in_ensemble in _limit_owners(model):
        limits = LimitParams.from_estimator(owner).changed(given, None)
        owner.set_params(**limits.as_keywords())
        if limits.bind_decisions:
            owner.set_params(volume=limits.volume or volume)
        if in_ensemble and (counted := limits.counting):
            notify(
                f"Inside a vote or a stack, {limits.describe(*counted)} is not scaled to the rows "
                "that a split tests. Give a share, or let it hold on average."
            )


def check_can_obey(model: BaseEstimator, limits: LimitParams, refit: bool = True) -> None:
    """Refuse limits for a model that has no calibrated probabilities. A volume is no limit."""
    obeys = _limit_owners(model) if refit else isinstance(model, CalibratedClassifier)
    if limits.bind_decisions and not obeys:
        remedy = by_interface(
            python="Use CostSpanClassifier, or wrap it in CostThresholdClassifier",
            command_line="Fit with --method auto",
        )
        raise InputError(
            f"{at_start(limits.describe(*limits.binding))} needs calibrated probabilities, which "
            f"{type(meta.last_step(model)).__name__} does not give. {remedy}."
        )


def warn_if_repriced(model: BaseEstimator, given: CostArguments) -> None:
    """Give a notice if the model will decide for other costs than it is judged by."""
    for name, cost in given.items():
        for owner, _ in _owners(model, name):
            if _differ(own := getattr(owner, name), cost, name):
                notify(
                    f"The model decides for its own costs, such as {name}={own!r}. "
                    "The costs given here only price those decisions. To judge decisions made for "
                    "these costs, set them on the model."
                )
                return


def differs_from_training(model: FittedModel, given: Mapping[str, Any]) -> bool:
    """Tell whether any of the given parameters differs from what an SVM was trained for."""
    own = {"criterion": "expected", "prevalence": model.metadata.get("prevalence")}
    own |= {"volume": given.get("volume"), **model.classifier.get_params(deep=False)}
    return any(_differ(own.get(name), value, name) for name, value in given.items())


def warn_if_relabelled(model: BaseEstimator, rows: Rows) -> None:
    """Give a notice if the model flags the other class than the one that it is judged by."""
    if not rows.is_binary or _own_value([model], "cost_table") is not None:
        return  # A table names the classes, so its costs cannot be swapped.
    last = rows.classes.tolist()[-1]
    flagged = [_flagged_label(*found, rows.classes) for found in _owners(model, "pos_label")]
    for own in {last if label is None else label for label in flagged} - {rows.pos_label}:
        notify(
            f"The model flags {own!r}, but is judged with pos_label={rows.pos_label!r}, so its "
            "costs are swapped. Set pos_label on the model."
        )


def _spell_like(classifier: BaseEstimator, y: Values, one_vs_rest: bool) -> Values:
    """Spell the labels as the classifier does, so that " yes" is "Yes" and 1.0 is "1".

    If some label is not one of its classes, y is returned as it is.
    """
    classes = np.asarray(classifier.classes_)
    found, inverse = np.unique(check_labels(y), return_inverse=True)
    indices = matching(found.tolist(), classes.tolist())
    if one_vs_rest and len(classes) == 2:
        rest = classes.tolist().index(other_class(classes, classifier.pos_label_))
        indices = [rest if index is None else index for index in indices]
    return y if None in indices else classes[np.array(indices)][inverse]


def _own_costs(
    models: Sequence[BaseEstimator],
    fitted: BaseEstimator | None,
    given: CostArguments,
    limits: LimitParams,
) -> StatedCosts:
    if isinstance(fitted, CostClassifier):
        stated = fitted.policy_.table.stated
        return StatedCosts(merged(stated.arguments, given, limits.formulas)) if given else stated
    rest = [name for name in DEFAULTS if name not in given or name == "unknowns"]
    own = given_costs(**{name: _own_value(models, name) for name in rest})
    return StatedCosts(merged(without_defaults(own), given, limits.formulas))


def _own_limits(
    models: Sequence[BaseEstimator], refit: bool, given: Mapping[str, Any]
) -> LimitParams:
    """Return the given limits, and with one model also its own."""
    own, table = LimitParams(), None
    for model in models:
        check_can_obey(model, LimitParams(**given), refit)
    if len(models) == 1 and refit and (owners := _limit_owners(models[0])):
        own = LimitParams.from_estimator(owners[-1][0])
    elif not refit and isinstance(models[0], CalibratedClassifier):
        own, table = models[0].policy_.limit_params, models[0].policy_.table
    return own.changed(given, table)


def _own_pos_label(models: Iterable[BaseEstimator], y: Values | None) -> Label | None:
    owners = [found for model in models for found in _owners(model, "pos_label")]
    return _agreed([_flagged_label(*found, y) for found in owners], "pos_label")


def _fitted_pos_label(classifier: BaseEstimator) -> Label | None:
    """Return the label that a fitted classifier flags: its own, or else the later of two."""
    if isinstance(classifier, CostClassifier):
        return classifier.pos_label_
    classes: Array | None = getattr(classifier, "classes_", None)
    if classes is None:
        return None
    own = _own_pos_label([classifier], classes)
    return classes.tolist()[-1] if own is None else own


def _flagged_label(owner: BaseEstimator, renumbered: bool, y: Values | None) -> Label | None:
    if renumbered and owner.pos_label in (0, 1) and y is not None:
        return np.unique(check_labels(y)).tolist()[-1 if owner.pos_label else 0]
    return owner.pos_label


def _own_value(models: Iterable[BaseEstimator], name: str) -> Any:
    """Return the value of a parameter that the models, or those inside them, agree on."""
    values = [getattr(owner, name) for model in models for owner, _ in _owners(model, name)]
    return _agreed(values, name)


def _limit_owners(model: BaseEstimator) -> list[tuple[BaseEstimator, bool]]:
    owners = _owners(model, "capacity")
    return [found for found in owners if isinstance(found[0], CalibratedClassifier)]


def _owners(
    model: BaseEstimator, name: str, renumbered: bool = False
) -> list[tuple[BaseEstimator, bool]]:
    """Find the outermost estimators that have this parameter.

    Each comes with whether it is inside a vote or a stack, which renumber the labels from 0.
    """
    if meta.is_estimator(model) and meta.has_parameter(model, name):
        return [(model, renumbered)]
    renumbered = renumbered or meta.is_vote_or_stack(model)
    if meta.is_stack(model) and (final := _owners(model.final_estimator, name, renumbered)):
        return final
    return [found for part in meta.parts(model) for found in _owners(part, name, renumbered)]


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
    except InputError:  # Another library's classifier may take costs in other forms.
        return True
