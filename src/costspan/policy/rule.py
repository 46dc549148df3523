"""The rule: give each row the action whose expected cost is least, within any limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from costspan.arrays import Array, blocks, log_odds_of
from costspan.costs import CostTable
from costspan.costs.action_costs import ActionCosts, Gains
from costspan.model_selection.held_out import probability_names
from costspan.policy.least_favourable import LeastFavourablePrior
from costspan.policy.promises import Cuts

_LARGEST_SCORE = 700.0  # Beyond about this, exp overflows.
_TINY = np.finfo(float).tiny
_CELLS = 2**21  # Bounds the memory for working on a block of rows.


def by_score(table: CostTable, scores: Array) -> dict[str, Array]:
    """Flag the rows whose score is positive. A tie is not, whichever class sorts first."""
    actions = np.take(table.preference, scores > 0)
    return {"action": actions, "score": np.where(scores == 0, -_TINY, scores)}


def break_even_ratio(log_odds: Array) -> Array:
    return np.exp(np.minimum(-log_odds, _LARGEST_SCORE))


def for_users(table: CostTable, decided: Mapping[str, Array]) -> dict[str, Array]:
    """The columns of ``decide``, from what a rule gives."""
    left_out = {"action"} if table.has_flag else {"action", "score"}
    details = {name: values for name, values in decided.items() if name not in left_out}
    return {"prediction": table.actions[decided["action"]], **details}


class Cutoff(NamedTuple):
    """What a row must beat to get a limited action: the first row that found no place."""

    priority: float = -np.inf
    position: int = 0

    def seen_from(self, first: int) -> "Cutoff":
        """For rows that are counted from that position."""
        return Cutoff(self.priority, self.position - first)

    def admits(self, gains: Gains) -> Array:
        is_earlier = np.arange(len(gains.gain)) < self.position
        return (gains.priority > self.priority) | ((gains.priority == self.priority) & is_earlier)


@dataclass(frozen=True)
class Rule:
    table: CostTable
    mixture: LeastFavourablePrior
    """The costs that the criterion chose."""
    threshold: float | None
    """The model's ``threshold_``, which gives the scores where there is one."""
    promised: Cuts | None = None
    limited: int | None = None
    """The action that has a capacity."""
    bars: Sequence[Cutoff] = ()
    """For that action, one for each of ``points``. The first is enough if no details are wanted."""

    @cached_property
    def terms(self) -> Array:
        return self.mixture.terms(self.table.uncertainty)

    @property
    def points(self) -> Array:
        """The terms at which decisions are made, and then those at which they are compared."""
        return np.vstack([self.terms, self.table.uncertainty.probed_terms])

    def blocks(self, count: int) -> list[slice]:
        return blocks(count, _CELLS // max(len(self.terms), len(self.table.actions))) or [slice(0)]

    def action_costs(
        self, log_proba: Array, columns: Mapping[str, Array], weight: Array | None = None
    ) -> ActionCosts:
        action_costs = self.table.action_costs(np.exp(log_proba), columns, weight)
        return (
            replace(action_costs, forced=self.forced(log_proba)) if self.promised else action_costs
        )

    def forced(self, log_proba: Array) -> Array | None:
        if self.promised is None:
            return None
        log_odds = log_odds_of(log_proba, self.table.pos_column)
        return self.promised.forced(log_odds, *self.table.preference)

    def decide(
        self, log_proba: Array, columns: Mapping[str, Array], in_detail: bool = False
    ) -> dict[str, Array]:
        """Each row's ``action``, by its place, and ``score``: the flag's, or minus each cost."""
        if self.threshold is not None and not in_detail:
            return self._decide(log_proba, columns, in_detail, self.bars)
        parts = []
        for rows in self.blocks(len(log_proba)):
            own = {name: values[rows] for name, values in columns.items()}
            bars = [bar.seen_from(rows.start or 0) for bar in self.bars]
            parts.append(self._decide(log_proba[rows], own, in_detail, bars))
        return joined(parts)

    def _decide(
        self,
        log_proba: Array,
        columns: Mapping[str, Array],
        in_detail: bool,
        bars: Sequence[Cutoff],
    ) -> dict[str, Array]:
        score_decides = self.table.has_flag and self.limited is None
        if score_decides and not in_detail:
            return by_score(self.table, self._scores(log_proba, columns))
        action_costs = self.action_costs(log_proba, columns)
        costs = action_costs.at(self.terms).T
        if score_decides:
            decided = by_score(self.table, self._scores(log_proba, columns))
        elif self.limited is None:
            decided = {"action": action_costs.cheapest(self.terms), "score": -costs}
        else:
            gains = action_costs.gains(self.terms, self.limited)
            actions = gains.actions(bars[0].admits(gains))
            scores = self._margins(gains, actions, log_proba) if self.table.has_flag else -costs
            decided = {"action": actions, "score": scores}
        if not in_detail:
            return decided
        is_taken = decided["action"][:, None] == np.arange(costs.shape[1])
        own, next_best = costs[is_taken], np.where(is_taken, np.inf, costs).min(axis=1)
        gain = next_best - own
        if self.limited is None and self.promised is None:
            gain = np.maximum(gain, 0.0)  # Rounding can put a tie below zero.
        return {
            **decided,
            **self._probabilities(log_proba),
            "depends_on_cost": self._depends_on_cost(action_costs, bars),
            "expected_cost": own,
            "gain": gain,
        }

    def _depends_on_cost(self, action_costs: ActionCosts, bars: Sequence[Cutoff]) -> Array:
        if self.limited is None:
            return action_costs.depends_on_cost()

        def actions_at(terms: Array, bar: Cutoff, action: int = self.limited) -> Array:
            gains = action_costs.gains(terms, action)
            return gains.actions(bar.admits(gains))

        decisions = map(actions_at, self.table.uncertainty.probed_terms, bars[1:])
        central, depends = next(decisions), np.zeros(len(action_costs), bool)
        for at_corner in decisions:
            depends |= at_corner != central
        return depends

    def _probabilities(self, log_proba: Array) -> dict[str, Array]:
        table = self.table
        if len(table.classes) > 2:
            return dict(zip(probability_names(table.classes), np.exp(log_proba.T), strict=True))
        columns = {"probability": np.exp(log_proba[:, table.pos_column])}
        if table.has_flag:
            columns["break_even_ratio"] = break_even_ratio(log_odds_of(log_proba, table.pos_column))
        return columns

    def _margins(self, gains: Gains, actions: Array, log_proba: Array) -> Array:
        """Scores under a capacity. Without a threshold, they are the gains beyond the bar's."""
        if self.threshold is not None:
            scores = self._scores(log_proba, {})
        else:
            beyond = gains.gain - max(self.bars[0].priority, 0.0)
            scores = beyond if self.limited == self.table.flag else -beyond
        is_flagged = actions == self.table.flag
        return np.where(is_flagged, np.maximum(scores, _TINY), np.minimum(scores, -_TINY))

    def _scores(self, log_proba: Array, columns: Mapping[str, Array]) -> Array:
        """Those of the costs, raised or lowered to the distance from any promise's cut."""
        scores = self._cost_scores(log_proba, columns)
        if self.promised is None:
            return scores
        log_odds = log_odds_of(log_proba, self.table.pos_column)
        return np.clip(scores, log_odds - self.promised.high, log_odds - self.promised.low)

    def _cost_scores(self, log_proba: Array, columns: Mapping[str, Array]) -> Array:
        """The log of what flagging is expected to save, over what it is expected to lose.

        Where both errors cost something, that is the log odds less those of the row's threshold.
        """
        column = self.table.pos_column
        if self.threshold is not None:
            return log_odds_of(log_proba, column) - logit(self.threshold)
        miss, alarm = (self.terms @ cost for cost in self.table.error_costs(columns))
        by_class, savings = log_proba[:, [column, 1 - column]], np.column_stack([miss, -alarm])
        with np.errstate(divide="ignore", invalid="ignore"):
            saved, lost = (
                np.logaddexp.reduce(by_class + np.log(np.maximum(amounts, 0)), axis=1)
                for amounts in (savings, -savings)
            )
            return np.nan_to_num(saved - lost).clip(-_LARGEST_SCORE, _LARGEST_SCORE)


def joined(parts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
