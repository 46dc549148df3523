"""Decisions on labelled rows, whose cost can be worked out at any values of the unknowns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from costspan.allocation.allocator import Allocator
from costspan.arrays import Array, first_minimum
from costspan.costs import CostTable, criterion_named
from costspan.costs.action_costs import ActionCosts, Alternatives, ListedRules
from costspan.metrics.roc import RocCurve, ranking, roc_curve
from costspan.model_selection.rows import Rows

WITHIN_RULES = " within the hard rules"
"""Ends the name of a constant rule to which hard rules make exceptions."""


@dataclass(frozen=True)
class RealisedCosts:
    """Decisions beside their labels, with weights at the prevalence in use.

    A cost is an array of coefficients, of shape (n_terms,), as ``costs.uncertainty`` explains.
    """

    table: CostTable
    rows: Rows
    actions: Array
    scores: Array | None = None
    """The scores for the flag, of shape (n_rows,) or (n_rows, n_models)."""
    proba: Array | None = None
    allocator: Allocator | None = None
    """The limits for which rows compete. They bind every alternative too."""
    allowed: Array | None = None
    """The actions that hard rules leave each row, of shape (n_actions, n_rows)."""
    allowed_to_model: Array | None = None
    """Those that the model's promises leave it as well."""
    cost_weight: Array | None = None
    """The weights for figures that need no labels, if some labels stand in for other rows."""

    @cached_property
    def outcomes(self) -> ActionCosts:
        """What each action would cost on each row, given its label."""
        return replace(
            self.table.outcomes(self.rows), allocator=self.allocator, allowed=self.allowed
        )

    @cached_property
    def expectations(self) -> ActionCosts | None:
        """What each action is expected to cost on each row, if there are probabilities."""
        if self.proba is None:
            return None
        weight = self.rows.weight if self.cost_weight is None else self.cost_weight
        action_costs = self.table.action_costs(self.proba, self.rows.cost_columns, weight)
        return replace(action_costs, allocator=self.allocator, allowed=self.allowed_to_model)

    @cached_property
    def hindsight(self) -> ActionCosts:
        """The ``outcomes`` for a rule that knows the labels, each of which needs room for all the
        rows that it stands for."""
        if self.allocator is None or self.cost_weight is None or self.rows.size is None:
            return self.outcomes
        return replace(
            self.outcomes, allocator=self.allocator.with_sizes(self.rows.size, self.allowed)
        )

    @cached_property
    def own(self) -> Array:
        """The cost per row of the decisions."""
        return self.outcomes.total(self.actions)

    @property
    def avoidable(self) -> float:
        """What errors cost per row at the centre, which is the excess over perfect decisions."""
        terms = self.table.uncertainty.central_terms
        return max(float(self.own @ terms) - self.hindsight.least(terms), 0.0)

    @property
    def flagged(self) -> Array:
        return self.actions == self.table.flag

    @property
    def ranks(self) -> Array:
        """The scores or, without any, the flags themselves."""
        return self.flagged.astype(float) if self.scores is None else self.scores

    @cached_property
    def thresholds(self) -> ListedRules:
        """The rule of every threshold on the scores that a lone capacity has room for."""
        columns = self.ranks.reshape(len(self.rows), -1).T
        rules = np.vstack([threshold_rules(self.outcomes, scores) for scores in columns])
        if (allocator := self.hindsight.allocator) is not None:
            rules = rules[self._has_room(allocator)]
        return ListedRules(rules, self.outcomes.constants)

    def _has_room(self, allocator: Allocator) -> Array:
        order, ends = ranking(self.ranks, self.rows.weight)
        flagged = np.r_[0.0, allocator.usage.size[order].cumsum()[ends]]
        is_for_flag = allocator.constraints.actions[0] == self.table.flag
        return (flagged if is_for_flag else flagged[-1] - flagged) <= allocator.constraints.room

    @property
    def _suits_thresholds(self) -> bool:
        """Whether one threshold for all rows can keep to the limits as well as any rule can."""
        constraints = self.allocator.constraints if self.allocator else None
        is_one_queue = constraints is None or (
            constraints.is_queue and len(constraints.bounds) == 1
        )
        return self.table.has_flag and self.allowed is None and is_one_queue

    @cached_property
    def regret_baseline(self) -> tuple[Alternatives, Array]:
        """The rules that regret is measured against, and the decisions' cost by that measure."""
        if self._suits_thresholds:
            return self.thresholds, self.own
        if self.expectations is not None:
            return self.expectations, self.expectations.total(self.actions)
        constants = self.outcomes.constants
        return ListedRules(constants, constants), self.own

    def best_constant(self, terms: Array) -> int:
        """Return the action that is cheapest for all rows together."""
        order = sorted(self.table.preference, key=self.outcomes.is_rationed)
        return order[first_minimum(self.outcomes.constants[order] @ terms)]

    @cached_property
    def idle_action(self) -> int:
        """What doing nothing means: passing or, in a table, the action that is most often free.

        If none ever is, it is the one that suits the commonest class.
        """
        table, rows = self.table, self.rows
        order = [action for action in table.preference if not self.outcomes.is_rationed(action)]
        order = order or list(table.preference)
        if table.only_flags:
            return order[0]
        costs = self.outcomes.at(table.uncertainty.central_terms)
        is_commonest = rows.codes == np.bincount(rows.codes, rows.weight).argmax()
        times_free, usual_cost = (costs == 0) @ rows.weight, costs @ (rows.weight * is_commonest)
        return min(order, key=lambda action: (-times_free[action], usual_cost[action]))

    def rule_name(self, action: int) -> str:
        """Name the constant rule for this action."""
        has_exceptions = self.allowed is not None and not self.allowed[action].all()
        name = self.table.rule_name(action, self.outcomes.is_rationed(action))
        return name + WITHIN_RULES * has_exceptions

    def best_cut(self, terms: Array) -> float:
        """Return the threshold on one column of scores that is cheapest on these very rows."""
        return float(self._curve.thresholds[first_minimum(self.thresholds.rules @ terms)])

    @cached_property
    def _curve(self) -> RocCurve:
        return roc_curve(self.rows.positive, self.ranks, self.rows.weight)


def threshold_rules(outcomes: ActionCosts, scores: Array) -> Array:
    """Return the cost of each rule on the scores' ROC curve, in shape (n_rules, n_terms)."""
    passes, flags = outcomes.preference
    order, ends = ranking(scores, outcomes.weight)
    steps = outcomes.excess(flags, passes, order) * outcomes.weight[order] / len(outcomes)
    none = outcomes.always[passes]
    return np.vstack([none, none + steps.cumsum(axis=1).T[ends]])


def best_threshold(table: CostTable, rows: Rows, scores: Array, criterion: str) -> int:
    """Return the index on the scores' ROC curve of the rule that is best on these very rows."""
    outcomes = table.outcomes(rows)
    alternatives = ListedRules(threshold_rules(outcomes, scores), outcomes.constants)
    return first_minimum(
        criterion_named(criterion)(table.uncertainty, alternatives).judge(alternatives.rules).losses
    )
