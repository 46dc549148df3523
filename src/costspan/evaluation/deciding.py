"""Score the test rows of each split, and decide for the rows of all the splits together.

Deciding waits until every split has been scored, because the rows of one period compete for its
counts and budgets, whichever splits tested them.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from costspan.arrays import Array, Label
from costspan.costs import CostTable
from costspan.estimators.fitted_model import FittedModel
from costspan.exceptions import InputError, without_notices
from costspan.model_selection.held_out import Columns, HeldOut
from costspan.model_selection.rows import Prevalence, Rows
from costspan.policy.base import ScoredRows
from costspan.policy.fitting import report_idle_limits, with_limits
from costspan.policy.params import LimitParams
from costspan.policy.periods import Periods, plan_periods, report_doubtful_periods
from costspan.policy.policy import DecisionPolicy, binding_limits
from costspan.policy.sharing import Competition
from costspan.preprocessing.frames import Input
from costspan.runtime.partitions import in_memory

Scored: TypeAlias = ScoredRows | Columns
"""Rows that a policy has yet to decide or, from any other classifier, its finished predictions."""


def score_for_label(
    model: FittedModel,
    transformed: Input,
    pos_label: Label | None,
    where: Callable[[int], str] | None = None,
) -> Scored:
    """Score rows that have been through ``model.transform``, to be judged with this label.

    A classifier that has no policy, or that flags the other class, gives its ``prediction`` and,
    for two classes, a ``score`` that rises with ``pos_label``.
    """
    classifier, has_several = model.classifier, len(model.classifier.classes_) > 2
    if model.has_policy and (has_several or classifier.pos_label_ == pos_label):
        return model.score_transformed(transformed, where)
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


@dataclass(frozen=True, eq=False)
class ScoredSplits:
    """The scored test rows of some splits. Arrays hold one split's rows after another's."""

    parts: Sequence[Scored]
    tests: Sequence[Array]
    rows: Rows[None]
    """All the rows, tested or not."""
    prevalence: Prevalence | None

    @cached_property
    def limit_params(self) -> LimitParams:
        """The limits that all the parts obey."""
        first, *others = (
            part.policy.limit_params
            if isinstance(part, ScoredRows) and part.policy.limits
            else LimitParams()
            for part in self.parts
        )
        if different := [other for other in others if other != first]:
            raise InputError(
                f"The fits chose different limits, {first.as_dict()} and {different[0].as_dict()}, "
                "so their decisions cannot be counted together. Leave the limits out of the search."
            )
        return first

    @property
    def policies(self) -> list[DecisionPolicy]:
        """Each part's policy, or none unless all of them decide from probabilities."""
        found = [getattr(part, "policy", None) for part in self.parts]
        calibrated = [policy for policy in found if isinstance(policy, DecisionPolicy)]
        return calibrated if len(calibrated) == len(found) else []

    @property
    def batches(self) -> list[ScoredRows]:
        """The parts that have a policy. Under limits, that is all of them."""
        return [part for part in self.parts if isinstance(part, ScoredRows)]

    @cached_property
    def periods(self) -> Periods:
        """The periods that the rows make up, under limits."""
        policy, volume = self.policies[0], self.limit_params.volume
        if missing := sorted(policy.named_columns.readings.keys() - self.rows.cost_columns.keys()):
            raise InputError(
                f"The fits read the column {missing[0]!r} for limits that a search chose. Give the "
                "limits to the classifier or to this call, and leave them out of the search."
            )
        periods = plan_periods(
            policy.limits, self.rows, self._tested, self.size, volume or len(self.rows)
        )
        return replace(periods, training_rows=None if volume else policy.sample.rows)

    def allocated(self, in_detail: bool = False, exact: bool = True) -> Self:
        """Share the limits out period by period. ``exact`` is as for the allocator."""
        if not self.limit_params.bind_decisions:
            return self
        sizes = np.split(self.size, np.cumsum(list(map(len, self.tests)))[:-1])
        batches = [replace(own, size=size) for own, size in zip(self.batches, sizes, strict=True)]
        if batches[0].policy.needs_all_rows:
            competition = Competition(
                in_memory(batches), self.periods, where=None, of_several_fits=True
            )
            if in_detail:
                competition.report()
                report_doubtful_periods(batches[0].policy.limits, self.rows, self.periods)
            batches = list(competition.share_out(in_detail, exact))
        return replace(self, parts=batches)

    def held_out(self, table: CostTable, in_detail: bool = True) -> HeldOut:
        """Decide for rows that have been allocated, and note the action behind each prediction."""
        results = [p.to_columns(in_detail) if isinstance(p, ScoredRows) else p for p in self.parts]
        held_out = HeldOut.from_splits(self.rows, self.tests, results)
        actions = table.action_indices(held_out.results["prediction"])
        return replace(held_out, actions=actions, flag=table.flag)

    def actions(self, table: CostTable, exact: bool = True) -> Array:
        """Allocate and decide, and return the indices of the actions in the order of the data."""
        return np.asarray(self.allocated(exact=exact).held_out(table, in_detail=False).actions)

    def without(self, dropped: Collection[int]) -> Self:
        """Return the same rows, with each policy refitted without the limits at these indices."""
        parts = []
        for policy, part in zip(self.policies, self.batches, strict=True):
            kept = [limit for index, limit in enumerate(policy.limits) if index not in dropped]
            with without_notices():
                freer = with_limits(policy, kept, in_detail=False)
            parts.append(ScoredRows.from_policy(freer, part.log_proba, part.columns))
        return replace(self, parts=parts)

    def with_all_rows_scored(self, scored: Scored) -> Self:
        """Return the same splits with another model's results, which are given for all the rows."""
        return replace(self, parts=[_take(scored, test) for test in self.tests])

    def only(self, is_kept: Array) -> Self:
        """Keep the tested rows that the mask over all rows marks, and drop any empty split."""
        kept = [np.flatnonzero(is_kept[test]) for test in self.tests]
        found = [own for own in zip(self.parts, self.tests, kept, strict=True) if len(own[2])]
        parts = [_take(part, indices) for part, _, indices in found]
        return replace(self, parts=parts, tests=[test[indices] for _, test, indices in found])

    def in_data_order(self, by_part: Iterable[Array]) -> Array:
        """Join arrays whose last axis is each part's rows, in the order of the held-out results."""
        return np.concatenate(list(by_part), axis=-1)[..., np.argsort(self._tested, kind="stable")]

    @cached_property
    def binding(self) -> set[int]:
        """The indices of the limits that bear on some decision, once the rows are allocated."""
        return set().union(*map(binding_limits, self.batches))

    def report_idle_limits(self) -> None:
        """Give a notice of each limit that bears on no decision. There must be limits."""
        report_idle_limits(self.policies[0].limits, self.binding, self.periods)

    @cached_property
    def _tested(self) -> Array:
        return np.concatenate(self.tests)

    @cached_property
    def size(self) -> Array:
        """How many rows each counts as under the limits."""
        return self.rows.take(self._tested).sizes_for_limits(self.prevalence)


def _take(scored: Scored, indices: Array) -> Scored:
    """Take some of the rows, with no limit shared out among them yet."""
    if isinstance(scored, ScoredRows):
        return replace(scored, allocation=None).take(indices)
    return {name: values[indices] for name, values in scored.items()}
