"""Score the test rows of each split, and decide for the rows of all the splits together.

Deciding waits until every split has been scored, because under a capacity that is a count the rows
of all the splits compete with each other.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from costspan.arrays import Array, Label
from costspan.costs import CostTable
from costspan.costs.action_costs import FREE
from costspan.estimators.fitted_model import FittedModel
from costspan.exceptions import InputError, without_notices
from costspan.model_selection.held_out import IS_PROMISED, UNPROMISED, Columns, HeldOut
from costspan.model_selection.rows import Rows
from costspan.policy.base import ScoredRows, allocate
from costspan.policy.limits import LimitParams
from costspan.policy.policy import DecisionPolicy, fit_policy
from costspan.preprocessing.frames import Input

Scored: TypeAlias = ScoredRows | Columns
"""Rows that a policy has yet to decide or, from any other classifier, its finished predictions."""


def score_for_label(model: FittedModel, transformed: Input, pos_label: Label | None) -> Scored:
    """Score rows that have been through ``model.transform``, to be judged with this label.

    A classifier that has no policy, or that flags the other class, gives its ``prediction`` and,
    for two classes, a ``score`` that rises with ``pos_label``.
    """
    classifier, has_several = model.classifier, len(model.classifier.classes_) > 2
    if model.has_policy and (has_several or classifier.pos_label_ == pos_label):
        return model.score_transformed(transformed)
    if model.has_policy and (limits := model.policy.limit_params).bind_decisions:
        raise InputError(
            f"The model has {limits.describe(*limits.binding)} with pos_label="
            f"{classifier.pos_label_!r}, so it cannot be judged with pos_label={pos_label!r}. "
            "Use the same for both."
        )
    predictions = classifier.predict(transformed)
    if has_several:
        return {"prediction": predictions}
    column = classifier.classes_.tolist().index(pos_label)
    scores_actions = model.has_policy and not model.policy.table.has_flag
    if hasattr(classifier, "decision_function") and not scores_actions:
        scores = classifier.decision_function(transformed) * (1 if column else -1)
    elif hasattr(classifier, "predict_proba"):
        scores = classifier.predict_proba(transformed)[:, column]
    else:
        scores = (predictions == pos_label).astype(float)
    return {"prediction": predictions, "score": scores}


def common_limits(parts: Sequence[Scored]) -> LimitParams:
    """Return the limits that all the parts obey."""
    first, *others = (
        part.policy.limit_params if isinstance(part, ScoredRows) and part.limits else LimitParams()
        for part in parts
    )
    if different := [other for other in others if other != first]:
        raise InputError(
            f"The fits chose different limits, {first.as_dict()} and {different[0].as_dict()}, so "
            "their decisions cannot be counted together. Leave the limits out of the search."
        )
    return first


def policies_of(parts: Sequence[Scored]) -> list[DecisionPolicy]:
    """Return each part's policy, or none unless all of them decide from probabilities."""
    found = [getattr(part, "policy", None) for part in parts]
    calibrated = [policy for policy in found if isinstance(policy, DecisionPolicy)]
    return calibrated if len(calibrated) == len(parts) else []


def decide_together(
    parts: Sequence[Scored], size: Array, volume: int, in_detail: bool, mark_promises: bool = False
) -> list[Columns]:
    """Return each part's columns of ``decide``.

    ``size`` is how many rows in use each row stands for, with the parts one after another.
    ``volume`` is the number of rows in a period, unless the limits give their own. With
    ``mark_promises``, the columns ``IS_PROMISED`` and ``UNPROMISED`` are added if there are any.
    """
    limits = common_limits(parts)
    if not limits.bind_decisions:
        return [p.to_columns(in_detail) if isinstance(p, ScoredRows) else p for p in parts]
    scored, volume = [p for p in parts if isinstance(p, ScoredRows)], limits.volume or volume
    sizes = np.split(size, np.cumsum([len(part) for part in scored])[:-1])
    batches = [replace(part, size=own) for part, own in zip(scored, sizes, strict=True)]
    results = [batch.to_columns(in_detail) for batch in allocate(batches, volume, in_detail)]
    if limits.promises and mark_promises:
        freed = allocate(list(map(_without_promises, batches)), volume, in_detail=False)
        for result, batch, free in zip(results, batches, freed, strict=True):
            result[IS_PROMISED] = np.asarray(batch.required_actions) != FREE
            result[UNPROMISED] = free.to_columns(in_detail=False)["prediction"]
    return list(results)


def gather_held_out(
    table: CostTable, rows: Rows, tests: Sequence[Array], results: Sequence[Columns]
) -> HeldOut:
    """Join each split's results on its test rows, and note the action behind each prediction."""
    held_out = HeldOut.from_splits(rows, tests, results)
    actions = table.action_indices(held_out.results["prediction"])
    return replace(held_out, actions=actions, flag=table.flag)


def _without_promises(rows: ScoredRows) -> ScoredRows:
    policy = rows.policy
    assert isinstance(policy, DecisionPolicy)
    with without_notices():
        free = fit_policy(replace(policy, limit_params=policy.limit_params.without_promises()))
    return ScoredRows.from_policy(free, rows.log_proba, rows.columns, rows.size)
