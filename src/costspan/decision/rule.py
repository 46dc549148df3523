"""The rule: give each row the action whose expected cost is least."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from costspan.arrays import Array, blocks, log_odds_of
from costspan.costs import CostTable
from costspan.decision.mixture import Mixture
from costspan.rows.held_out import probability_names

_LARGEST_SCORE = 700.0  # Beyond about this, exp overflows.
_TINY = np.finfo(float).tiny
_CELLS = 2**21  # Bounds the memory for working on a block of rows.


def by_score(table: CostTable, scores: Array) -> dict[str, Array]:
    """Flag the rows whose score is positive. A tie is not, whichever class sorts first."""
    actions = np.take(table.preference, scores > 0)
    return {"action": actions, "score": np.where(scores == 0, -_TINY, scores)}


def break_even_ratio(log_odds: Array) -> Array:
    return np.exp(np.minimum(-log_odds, _LARGEST_SCORE))


@dataclass(frozen=True)
class Rule:
    table: CostTable
    mixture: Mixture
    """The costs that the criterion chose."""
    threshold: float | None
    """The model's ``threshold_``, which decides where there is one."""

    @cached_property
    def terms(self) -> Array:
        return self.mixture.terms(self.table.box)

    def decide(
        self, log_proba: Array, columns: Mapping[str, Array], in_detail: bool = False
    ) -> dict[str, Array]:
        """Each row's ``action``, by its place, and ``score``: the flag's, or minus each cost."""
        if self.threshold is not None and not in_detail:
            return self._decide(log_proba, columns, in_detail)
        size = _CELLS // max(len(self.terms), len(self.table.actions))
        parts = [
            self._decide(log_proba[rows], {k: v[rows] for k, v in columns.items()}, in_detail)
            for rows in blocks(len(log_proba), size) or [slice(0)]
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _decide(
        self, log_proba: Array, columns: Mapping[str, Array], in_detail: bool
    ) -> dict[str, Array]:
        if self.table.has_flag and not in_detail:  # The score alone decides.
            return by_score(self.table, self._scores(log_proba, columns))
        prospects = self.table.prospects(np.exp(log_proba), columns)
        costs = prospects.at(self.terms).T
        if self.table.has_flag:
            decided = by_score(self.table, self._scores(log_proba, columns))
        else:
            decided = {"action": prospects.cheapest(self.terms), "score": -costs}
        if not in_detail:
            return decided
        is_taken = decided["action"][:, None] == np.arange(costs.shape[1])
        own, next_best = costs[is_taken], np.where(is_taken, np.inf, costs).min(axis=1)
        return {
            **decided,
            **self._probabilities(log_proba),
            "depends_on_cost": prospects.depends_on_cost(),
            "expected_cost": own,
            "gain": np.maximum(next_best - own, 0.0),  # Rounding can put a tie below zero.
        }

    def _probabilities(self, log_proba: Array) -> dict[str, Array]:
        table = self.table
        if len(table.classes) > 2:
            return dict(zip(probability_names(table.classes), np.exp(log_proba.T), strict=True))
        columns = {"probability": np.exp(log_proba[:, table.pos_column])}
        if table.has_flag:
            columns["break_even_ratio"] = break_even_ratio(log_odds_of(log_proba, table.pos_column))
        return columns

    def _scores(self, log_proba: Array, columns: Mapping[str, Array]) -> Array:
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
