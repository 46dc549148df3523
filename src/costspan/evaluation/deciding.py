"""Decisions on tested rows. Under a capacity, the rows of all splits compete for its places."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from costspan.arrays import Array, Label
from costspan.costs.action_costs import FREE
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.estimators.pipeline import classifier_decisions
from costspan.exceptions import InputError, without_notices
from costspan.model_selection.held_out import IS_PROMISED, UNPROMISED, Columns
from costspan.policy.allocation import Batch, allot
from costspan.policy.limits import PROMISES, LimitParams
from costspan.policy.rule import Rule, for_users
from costspan.preprocessing.frames import Input


class Pending(NamedTuple):
    """Rows that a model with limits has scored."""

    limits: LimitParams
    batch: Batch
    unpromised: Rule | None
    """The same model's rule without its promises, if it makes any."""


Scored: TypeAlias = Columns | Pending
"""The decisions themselves, if no limit bears on them."""


def scored(classifier: BaseEstimator, features: Input, pos_label: Label) -> Scored:
    if not (isinstance(classifier, CalibratedClassifier) and classifier._limits.bind_decisions):
        return classifier_decisions(classifier, features, pos_label)
    limits, unpromised = classifier._limits, None
    if len(classifier.classes_) == 2 and classifier.pos_label_ != pos_label:
        raise InputError(
            f"The model has {limits.listed(*limits.binding)} with pos_label="
            f"{classifier.pos_label_!r}, so it cannot be judged with pos_label={pos_label!r}. "
            "Use the same for both."
        )
    if limits.promises:
        with without_notices():
            unpromised = classifier.with_costs(**dict.fromkeys(PROMISES))._rule
    return Pending(limits, classifier._batch(*classifier._read(features)), unpromised)


def limits_of(parts: Sequence[Scored], otherwise: LimitParams) -> LimitParams:
    """Those that all the parts obey."""
    first, *others = (part.limits if isinstance(part, Pending) else otherwise for part in parts)
    if different := [other for other in others if other != first]:
        raise InputError(
            f"The fits chose different limits, {first.as_dict()} and {different[0].as_dict()}, so "
            "their decisions cannot be counted together. Leave the limits out of the search."
        )
    return first


def settled(parts: Sequence[Scored], size: Array, volume: int) -> list[Columns]:
    """Each part's decisions. ``size`` is for all their rows, one part after another."""
    pending = [part for part in parts if isinstance(part, Pending)]
    if not pending:
        return [part for part in parts if not isinstance(part, Pending)]
    limits = limits_of(parts, LimitParams())
    sizes = np.split(size, np.cumsum([len(part.batch.size) for part in pending])[:-1])
    batches = [part.batch._replace(size=own) for part, own in zip(pending, sizes, strict=True)]
    results = decided_together(batches, limits, volume, in_detail=True)
    freed = [
        batch._replace(rule=part.unpromised)
        for batch, part in zip(batches, pending, strict=True)
        if part.unpromised is not None
    ]
    if freed:
        others = decided_together(freed, limits, volume, in_detail=False)
        for result, batch, other in zip(results, batches, others, strict=True):
            result[IS_PROMISED] = np.asarray(batch.rule.forced(batch.log_proba)) != FREE
            result[UNPROMISED] = other["prediction"]
    return list(results)


def decided_together(
    batches: list[Batch], limits: LimitParams, volume: int, in_detail: bool
) -> list[dict[str, Array]]:
    """``volume`` applies if the limits give none."""
    if limits.count is not None:
        places = limits.places(sum(batch.size.sum() for batch in batches), volume)
        batches = list(allot(batches, limits, places, in_detail))
    return [for_users(batch.rule.table, batch.decide(in_detail)) for batch in batches]
