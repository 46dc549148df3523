"""Write a policy into a graph: its cost formulas, its limits, and each row's choice of action.

Whatever goes by action is here a list, with a tensor of shape (n_rows,) or a constant for each.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
from scipy.special import logit

from costspan.allocation.problem import ROUNDING
from costspan.costs import arithmetic as plain
from costspan.costs.arithmetic import CONSTANT, NOWHERE, Arithmetic, Polynomial, Truth
from costspan.costs.formula import Formula, Step
from costspan.export.columns import GraphColumns
from costspan.export.graph import Operand, Tensor, where
from costspan.export.inputs import Input, Notices, NumberInput, TextInput, days_of
from costspan.policy.charges import TIE_WITH_CHARGE, LearnedPrices
from costspan.policy.constraints import linear_limits
from costspan.policy.limits.base import Limit, LimitedRows, action_indices
from costspan.policy.limits.ceiling import Ceiling
from costspan.policy.limits.promise import ProvenPromise, class_index
from costspan.policy.limits.rules import HardRule, Require
from costspan.policy.policy import DecisionPolicy
from costspan.preprocessing.cells.text import ISO_DATE, key_of_text


@dataclass(frozen=True)
class GraphArithmetic(Arithmetic):
    """Evaluates formulas on a graph's inputs. A row gets a notice where ``Arithmetic`` raises."""

    columns: Mapping[str, Any]
    notices: Notices = field(kw_only=True)

    def operand(self, formula: Formula, step: Step) -> Any:
        if step.kind != "name" or step.text in self.unknowns:
            return super().operand(formula, step)
        column = self.columns[step.text]
        return {CONSTANT: column.numbers} if step.reading == "number" else column

    def apply(self, formula: Formula, operation: str, *operands: Any) -> Polynomial | Truth:
        if operation == "missing":
            return Truth(operands[0].is_missing, NOWHERE, ~NOWHERE)
        if operation in plain.OPERATORS:
            return _compare(operation, *operands)
        return super().apply(formula, operation, *operands)

    def check_size(self, formula: Formula, polynomial: Polynomial) -> None:
        for amount in polynomial.values():
            self._refuse(
                formula, np.abs(amount) > plain.LARGEST, "gives a number that is too large"
            )

    def refuse_open(self, formula: Formula, is_open: Operand) -> None:
        self._refuse(formula, is_open, "needs a value that is missing, or divides by zero")

    def _refuse(self, formula: Formula, rows: Operand, what: str) -> None:
        self.notices.refuse(rows, f"The {formula.noun} {formula.text!r} {what}.")


def _compare(operation: str, *sides: Polynomial | Input | str) -> Truth:
    """Compare two sides as numbers if either has numbers, and otherwise as dates or categories."""
    text = next((side for side in sides if isinstance(side, str)), None)
    if text is not None and not ISO_DATE.fullmatch(text):
        column: Operand = next(side for side in sides if isinstance(side, Input))
        is_as_written = isinstance(column, TextInput) and column.is_case_sensitive
        is_equal = column.index_among([key_of_text(text, is_as_written) or ""]) == 0
        return Truth(is_equal == (operation == "=="), column.is_missing, NOWHERE)
    left, right = sides
    if isinstance(left, TextInput) and isinstance(right, TextInput) and operation in ("==", "!="):
        is_open: Operand = left.is_missing | right.is_missing
        return Truth((left.keys == right.keys) == (operation == "=="), is_open, NOWHERE)
    are_numbers = text is None and any(isinstance(side, dict | NumberInput) for side in sides)

    def values(side: Polynomial | Input | str) -> Operand:
        if isinstance(side, Input):
            return side.numbers if are_numbers else side.days
        return days_of(side) if isinstance(side, str) else side[CONSTANT]

    first, second = map(values, sides)
    is_open = np.isnan(first) | np.isnan(second)
    return Truth(plain.OPERATORS[operation](first, second), is_open, NOWHERE)


class GraphPolicy:
    """Does for a graph's rows what a ``DecisionPolicy`` does for rows that do not compete."""

    def __init__(self, policy: DecisionPolicy, columns: GraphColumns, log_proba: Tensor) -> None:
        """``log_proba`` is at the prevalence in use, and has shape (n_rows, n_classes)."""
        self._policy, self._table, self._columns = policy, policy.table, columns
        self._log_proba: list[Operand] = list(map(log_proba.columns, range(len(policy.classes))))
        self._arithmetic = GraphArithmetic(
            policy.table.stated.unknowns, columns.named, notices=columns.notices
        )

    def actions(self) -> Tensor:
        """Return the index of each row's action."""
        allowed, preference = self._allowed(), self._table.preference
        if self._table.has_flag and not self._policy.prices:
            passes, flags = preference
            is_flagged = (self._pays_to_flag() & allowed[flags]) | ~allowed[passes]
            return where(is_flagged, flags, passes)
        proba = list(map(np.exp, self._log_proba))
        costs = [
            where(is_allowed, sum(p * cost for p, cost in zip(proba, own, strict=True)), np.inf)
            for is_allowed, own in zip(allowed, self._costs_by_class(), strict=True)
        ]
        if not self._policy.prices:
            return _cheapest(costs, preference)
        charges = self._charges()
        priced = [cost + charge for cost, charge in zip(costs, charges, strict=True)]
        enough = reduce(np.minimum, priced) + TIE_WITH_CHARGE * _magnitudes(costs)
        best = [where(own <= enough, c, np.inf) for own, c in zip(priced, charges, strict=True)]
        return _cheapest(best, preference)

    def _costs_by_class(self) -> list[list[Operand]]:
        """Return what each action costs under each class, at the policy's ``terms``."""
        values = dict(zip(self._table.term_names, self._policy.terms.tolist(), strict=True))

        def cost(formula: Formula) -> Operand:
            terms = self._arithmetic.expand(formula).items()
            return sum((values[term] * amount for term, amount in terms), 0.0)

        return [list(map(cost, by_class)) for by_class in self._table.cells]

    def _pays_to_flag(self) -> Operand:
        positive = self._table.pos_column
        if (threshold := self._policy.threshold) is not None:
            return self._log_odds(positive, self._log_proba) - logit(threshold) > ROUNDING
        costs = self._costs_by_class()
        by_class = zip(self._log_proba, *(costs[k] for k in self._table.preference), strict=True)
        first, second = (
            np.exp(log_p) * (passing - flagging) for log_p, passing, flagging in by_class
        )
        return first + second > ROUNDING * np.minimum(abs(first), abs(second))

    def _allowed(self) -> list[Operand]:
        """Mark the rows that the hard rules and the promises allow each action."""
        allowed: list[Operand] = [~NOWHERE] * len(self._table.actions)
        for limit in self._policy.limits:
            if isinstance(limit, HardRule | ProvenPromise):
                is_free, named = ~self._applies(limit), action_indices(limit, self._table)
                for action, own in enumerate(allowed):
                    if (action in named) != isinstance(limit, Require):
                        allowed[action] = own & is_free
        sentence = "The hard rules and the promises leave this row no action."
        self._columns.notices.refuse(~reduce(or_, allowed), sentence)
        return allowed

    def _applies(self, limit: Limit) -> Operand:
        if not isinstance(limit, ProvenPromise):
            return self._arithmetic.holds(limit.formulas[0]) if limit.formulas else ~NOWHERE
        offsets = np.broadcast_to(self._policy.prevalence_offsets, len(self._log_proba))
        in_training = [own - offset for own, offset in zip(self._log_proba, offsets, strict=True)]
        return self._log_odds(class_index(limit.promise, self._table), in_training) >= limit.cut

    @staticmethod
    def _log_odds(label: int, log_proba: list[Operand]) -> Operand:
        return log_proba[label] - reduce(np.logaddexp, log_proba[:label] + log_proba[label + 1 :])

    def _charges(self) -> list[Operand]:
        """Return what the limits that hold on average charge for each action."""
        charges: list[Operand] = [0.0] * len(self._table.actions)
        rows = _GraphRows(self._table, {}, np.empty(0))
        rows.arithmetic = self._arithmetic
        for prices in self._policy.prices:
            groups = self._groups(prices)
            amounts = linear_limits(self._policy.limits)[prices.limit].amounts(rows)
            for (action, amount), rates in zip(amounts, prices.rates[0].T, strict=True):
                rate = rates[0] if groups is None else groups.select_from(rates)
                charges[action] = charges[action] + rate * amount
        return charges

    def _groups(self, prices: LearnedPrices) -> Tensor | None:
        """Return the index of each row's group among the rates. None is for a limit with none."""
        limit = linear_limits(self._policy.limits)[prices.limit]
        if not limit.group_columns:
            return None
        # A group gets a number with a digit for each column, which is 0 for an unseen value.
        numbers: Operand = 0
        known: Operand = 0
        for name, keys in zip(limit.group_columns, zip(*prices.groups, strict=True), strict=True):
            distinct, digits = np.unique(keys, return_inverse=True)
            own = self._columns.named[name].index_among(distinct.tolist())
            numbers = numbers * (len(distinct) + 1) + own + 1
            known = known * (len(distinct) + 1) + digits + 1
        groups = numbers.look_up({number: k for k, number in enumerate(known.tolist())}, -1)
        fate = "pays its highest price" if isinstance(limit, Ceiling) else "is exempt"
        self._columns.notices.remark(
            groups < 0, f"The {limit} has learned no price for this row's group, so the row {fate}."
        )
        return groups


class _GraphRows(LimitedRows):
    """Rows whose formulas are evaluated in a graph."""

    arithmetic: Any = None


def _cheapest(costs: Sequence[Operand], preference: Sequence[int]) -> Operand:
    """Choose each row's cheapest action, where the earlier in ``preference`` wins a tie."""
    enough = reduce(np.minimum, costs) + ROUNDING * _magnitudes(costs)
    actions: Operand = 0
    for action in reversed(preference):
        actions = where(costs[action] <= enough, action, actions)
    return actions


def _magnitudes(costs: Sequence[Operand]) -> Operand:
    return reduce(np.maximum, (where(own < np.inf, abs(own), 0) for own in costs))
