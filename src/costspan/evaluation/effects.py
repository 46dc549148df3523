"""Measure what past actions did to the labels, and what the control group cost.

An effect is measured among *comparable* rows: those that might have got either the action or
``observed_under``, with a random draw deciding which. It needs no model, so it uses all the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from costspan.arrays import Array, Label
from costspan.costs import CostTable
from costspan.evaluation.alternatives import Doubt
from costspan.evaluation.deciding import ScoredSplits
from costspan.exceptions import notify, option, option_name
from costspan.io.history import indices_among, observed_index
from costspan.metrics.intervals import Measurement, Sampling, ratio_of
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.history import History
from costspan.model_selection.rows import Rows
from costspan.policy.base import ControlRows
from costspan.policy.limits.base import InfeasibleLimits
from costspan.wording import range_ends

EFFECT_COLUMNS = ("action", "label", "share_without", "share_with", "prevented", "low", "high")
DETAIL_COLUMNS = ("action", "label", "unknown", "range", "likelier", "less_likely", "differs")

_ROUNDING = 0.0101  # Thirds may be written as 0.33.
_NOT_RANDOM = 1e-3  # The p-value below which the actions clearly follow the probabilities.
_MANY_OF_ALL, _MANY_OF_ACTED_ON = 0.1, 0.25  # Shares of rows that nobody represents.
_MOST_ROWS_MATCHED = 1000


class Effect(NamedTuple):
    """What one action did to the share of one label. ``Estimate.effects`` explains the figures."""

    action: Label
    label: Label
    share_without: float
    share_with: float
    prevented: float | None
    low: float | None
    high: float | None
    unknown: str | None
    """The unknown of the costs that stands for ``prevented`` or for the rest, if there is one."""
    range: tuple[float, float] | None
    """The interval, as a range for that unknown."""
    likelier: float | None
    less_likely: float | None
    """``prevented`` in the two halves of the held-out rows, by their probability of the label."""
    differs: bool | None
    """Whether those two differ by more than chance would explain."""

    def contradiction(self, table: CostTable) -> str | None:
        """Say that the costs assume another effect than was measured, if they do."""
        if not (self.unknown and self.range):
            return None
        (low, high), centre = self.range, table.unknowns[self.unknown].centre
        if low <= centre <= high:
            return None
        return (
            f"The figures take {self.unknown} to be {centre:.3g}, but it was measured as "
            f"{' to '.join(range_ends(low, high))}, so correct that first."
        )


class ControlCost(NamedTuple):
    """The number of rows in the control group, and what leaving them alone is expected to cost."""

    rows: int
    cost: float | None
    """For all of them together. It is None if the model gives no probabilities."""


@dataclass(frozen=True, eq=False)
class Experiment:
    """Past rows with the actions that they got, beside a model's results for some of them."""

    rows: Rows[None]
    history: History
    table: CostTable
    held_out: HeldOut

    def effects(self) -> Iterator[Effect]:
        """Yield the effect of each action that can be measured, on each label."""
        actions, classes = self.table.actions.tolist(), self.table.classes.tolist()
        for action, is_comparable in self._comparable().items():
            among = np.flatnonzero(is_comparable & self.history.has_outcome)
            for column, label in enumerate(classes):
                without, treated = self._shares(action, column, among)
                if without is None or treated is None:
                    break
                ratio = ratio_of(treated, without)
                unknown, is_the_rest = self._unknown_for(action, column)
                interval = ratio and (1 - ratio.high, 1 - ratio.low)
                likelier, less_likely, differs = self._in_each_half(action, column, among)
                yield Effect(
                    action=actions[action],
                    label=label,
                    share_without=without.value,
                    share_with=treated.value,
                    prevented=1 - ratio.value if ratio else None,
                    low=interval[0] if interval else None,
                    high=interval[1] if interval else None,
                    unknown=unknown,
                    range=(ratio.low, ratio.high) if ratio and is_the_rest else interval,
                    likelier=likelier,
                    less_likely=less_likely,
                    differs=differs,
                )

    def control_cost(self, scored: ScoredSplits) -> ControlCost | None:
        """Price the control group by the model's probabilities, if there is such a group."""
        history = self.history
        if not (count := int(history.is_control.sum())):
            return None
        if not scored.policies or not (tested := history.is_control[self.held_out.row].sum()):
            return ControlCost(count, None)
        own = self.table.action_indices(scored.policies[0].actions).tolist().index(self._observed)
        parts = [
            replace(part, allocation=None, control=ControlRows(own, 1.0 * history.is_control[test]))
            for part, test in zip(scored.batches, scored.tests, strict=True)
        ]
        try:
            controlled = replace(scored, parts=parts).allocated()
        except InfeasibleLimits:  # The limits may have been tightened since the draw.
            return ControlCost(count, None)
        pairs = zip(controlled.batches, scored.batches, strict=True)
        losses = scored.in_data_order(part.loss_by_control(plain.actions) for part, plain in pairs)
        return ControlCost(count, float(losses @ self.held_out.rows.cost_weight * count / tested))

    def doubts(self, allowed: Array | None) -> list[Doubt]:
        """Doubt the figures if the chances are wrong, or if nobody represents many of the rows.

        That may be many of all the rows, or many of those that the model acts on. Rows to which
        hard rules leave one action (``allowed``) cannot change any comparison.
        """
        history, count = self.history, len(self.rows)
        if history.excess > _MANY_OF_ALL * count and not history.has_true_label.all():
            return [
                Doubt("unproven", f"The values of {option_name('chance')} do not fit the rows.")
            ]
        has_choice = np.True_ if allowed is None else allowed.sum(axis=0) > 1
        is_missed = history.is_unrepresented[self.held_out.row] & has_choice
        is_acted_on = (self.held_out.actions != self._observed) & has_choice
        share = is_missed.mean() + max(-history.excess, 0) / count
        of_acted_on = np.sum(is_missed & is_acted_on) / max(is_acted_on.sum(), 1)
        if share <= _MANY_OF_ALL and of_acted_on <= _MANY_OF_ACTED_ON:
            return []
        sentence = (
            f"The figures leave out {history.unrepresented_rows:,} of the {count:,} rows, since "
            f"nothing shows how those would have turned out after {history.observed_under!r}. "
            "A control group would show it."
        )
        return [Doubt("unproven", sentence)]

    @cached_property
    def _observed(self) -> int:
        return observed_index(self.history.observed_under, self.table)

    @cached_property
    def _taken(self) -> Array:
        return indices_among(self.history.taken, self.table.actions.tolist())

    def _comparable(self) -> dict[int, Array]:
        """Return the mask of the comparable rows under each action that has any with outcomes."""
        history = self.history
        is_drawn = history.is_randomised if history.chance is not None else history.has_outcome
        is_treated = is_drawn & ~history.has_true_label
        actions = np.unique(self._taken[is_treated]).tolist()
        measured = [
            k for k in actions if history.has_outcome[is_drawn & (self._taken == k)].mean() > 0.5
        ]
        if not measured or (history.chance is None and not self._passes_for_random()):
            return {}
        if history.chance is None or self._is_plain_experiment(history.chance, is_drawn):
            return dict.fromkeys(measured, is_drawn)
        if history.recommended is not None:
            recommended = indices_among(history.recommended, self.table.actions.tolist())
            return {k: is_drawn & (recommended == k) for k in measured}
        if len(actions) == 1:
            return dict.fromkeys(measured, is_drawn)
        notify(
            "The effects are not measured, since nothing tells which of several actions each row "
            f"of the control group would have got. Give {option('recommended')}."
        )
        return {}

    def _is_plain_experiment(self, chance: Array, is_drawn: Array) -> bool:
        """Tell whether every row had the same chances, which then add up to 1 over the actions."""
        taken = self._taken[is_drawn]
        by_action = [chance[is_drawn][taken == k] for k in np.unique(taken)]
        is_constant = all(np.ptp(own) <= _ROUNDING for own in by_action)
        return is_constant and abs(sum(own.mean() for own in by_action) - 1) <= _ROUNDING

    def _passes_for_random(self) -> bool:
        """Tell whether actions that came without chances are unrelated to the model's scores.

        That is an analysis of variance. If they are, a notice says what the effects then assume.
        """
        scores = [self._scores_of_class(column) for column in range(len(self.table.classes))]
        taken = np.unique(self._taken[self.held_out.row], return_inverse=True)[1]
        counts = np.bincount(taken)
        for own in scores:
            if own is None or not own.var():
                return False
            between = np.sum(np.bincount(taken, own - own.mean()) ** 2 / counts) / own.var()
            if not chdtrc(len(counts) - 1, between) > _NOT_RANDOM:
                return False
        notify(
            f"Without {option_name('chance')}, the effects assume that the actions were drawn at "
            "random, which the features do not contradict. If they were not, ignore the effects."
        )
        return True

    def _scores_of_class(self, column: int) -> Array | None:
        """Return what ranks the held-out rows by how likely this class is, if anything does."""
        if (proba := self.held_out.proba) is not None:
            return proba[:, column]
        scores = self.held_out.scores
        return scores if scores is None or column == self.table.pos_column else -scores

    def _shares(self, action: int, column: int, among: Array) -> list[Measurement | None]:
        """Measure the label's share without the action and with it, among the rows at ``among``."""
        history, label = self.history, self.table.classes[column]
        size = np.ones(len(self.rows)) if history.chance is None else 1 / history.chance
        sampling = Sampling(size, self.rows.units)
        arms = (among[self._taken[among] == own] for own in (self._observed, action))
        return [sampling.within(arm).share(history.outcome[arm] == label) for arm in arms]

    def _in_each_half(
        self, action: int, column: int, among: Array
    ) -> tuple[float | None, float | None, bool | None]:
        """Return the effect in the likelier half and in the other, and whether they differ."""
        tested, first = np.unique(self.held_out.row, return_index=True)
        is_among = np.isin(tested, among)
        if (scores := self._scores_of_class(column)) is None or not is_among.any():
            return None, None, None
        tested, scores, ratios = tested[is_among], scores[first][is_among], []
        for half in (scores > np.median(scores), scores <= np.median(scores)):
            without, treated = self._shares(action, column, tested[half])
            if (ratio := without and treated and ratio_of(treated, without)) is None:
                return None, None, None
            ratios.append(ratio)
        # Each ratio's margin towards the other, joined as Zou and Donner do.
        lower, upper = sorted(ratios)
        margin = np.hypot(lower.high - lower.value, upper.value - upper.low)
        return 1 - ratios[0].value, 1 - ratios[1].value, bool(upper.value - lower.value > margin)

    def _unknown_for(self, action: int, column: int) -> tuple[str | None, bool]:
        """Find the unknown that is the share prevented, or the rest, and tell if it is the rest.

        Such an unknown moves the action's cost by just what a change of class would.
        """
        table, uncertainty = self.table, self.table.uncertainty
        sample = {k: own[:_MOST_ROWS_MATCHED] for k, own in self.rows.cost_columns.items()}
        count = min(len(self.rows), _MOST_ROWS_MATCHED)

        def costs(point: Array) -> Array:
            return np.array(list(table.costs_by_class(sample, count, uncertainty.terms(point))))

        central = costs(uncertainty.centre)
        others = np.delete(central, column, axis=0)[:, [self._observed, action]]
        changes = others - central[column, self._observed]
        for name in table.stated.named.keys() & set(table.cells[action][column].names):
            moved = costs(uncertainty.centre + (np.array(uncertainty.names) == name))
            slope = (moved - central)[column, action]
            for sign in (1, -1):
                if slope.any() and np.isclose(sign * slope, changes).all(axis=-1).any():
                    return name, sign < 0
        return None, False
