"""Name the columns that explain why a row got its action, rather than one other action.

The reasons are the largest Shapley values of the action's *advantage*: what it is expected to save
over the other one. They are measured from typical rows that get the other action, so they say why
this row is not one of those. A column that a cost formula names acts in the same sum. Where a hard
rule denies the row the other action, that rule is the one reason.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from costspan.allocation.problem import of_actions
from costspan.arrays import Array, Label, blocks
from costspan.costs.arithmetic import is_text
from costspan.exceptions import InputError, closest, given_option, option, option_name
from costspan.inspection.display_rows import DisplayRows, shown_cell
from costspan.inspection.shapley import Shapley, Value
from costspan.model_selection.held_out import Columns
from costspan.model_selection.rows import take
from costspan.policy.base import Policy, ScoredRows
from costspan.policy.limits.rules import HardRule
from costspan.policy.policy import DecisionPolicy, decided_as_typical, sample_in_use, without_limits
from costspan.preprocessing.cells.text import find_column
from costspan.preprocessing.column_sampler import ColumnSampler
from costspan.preprocessing.labels import matching

ReasonNames: TypeAlias = Mapping[str, str | None]
"""For some columns, the words to give in their place, or None to hide them."""

THROUGH_COSTS = "(through the costs)"
_CELLS = 2**21  # Bounds the memory for the contributions of a block of rows.
_LEAST_STARTS = 4  # Fewer background rows would pass their own quirks on to the reasons.
_LEAST_ORDERS = 24  # Orders of the columns, over which the Shapley values are averaged.
_NEGLIGIBLE = 0.01  # As a share of a row's largest contribution.


@dataclass(frozen=True)
class ReasonRequest:
    """The reasons that the user has asked for, checked against a model."""

    count: int
    rather_than: int | None
    """The index of the action to explain against. None stands for each row's next best."""
    names: ReasonNames

    @classmethod
    def from_arguments(
        cls,
        count: int,
        rather_than: Label | None,
        names: ReasonNames | None,
        policy: Policy,
        columns: Sequence[str],
    ) -> Self:
        """Check the arguments of ``decide``. ``columns`` are all that the model was trained on."""
        if not count:
            needless = "rather_than" if rather_than is not None else "reason_names"
            raise InputError(
                f"{option_name(needless)} is about reasons, but none are asked for. Say how "
                f"many with {option('reasons')}."
            )
        actions = policy.table.actions.tolist()
        (index,) = [None] if rather_than is None else matching([rather_than], actions)
        if index is None and rather_than is not None:
            raise InputError(
                f"{given_option('rather_than', rather_than)} is not an action. "
                f"{closest(str(rather_than), map(str, actions))}"
            )
        known = [*columns, *policy.named_columns.names]
        return cls(count, index, _checked_names({} if names is None else names, known))


def _checked_names(names: ReasonNames, columns: Sequence[str]) -> ReasonNames:
    """Return the names under the model's own spelling of the columns."""
    argument, checked = option_name("reason_names"), {}
    if not isinstance(names, Mapping):
        raise InputError(f"{argument} is {names!r}. Give a dict such as {{'age': 'Your age'}}.")
    for key, words in names.items():
        if (column := find_column(str(key), dict.fromkeys(columns))) is None:
            raise InputError(
                f"{argument} names {key!r}, which is not a column of the model. "
                f"{closest(str(key), columns)}"
            )
        if words is not None and not (isinstance(words, str) and words.strip()):
            raise InputError(f"{argument} gives {key!r} the name {words!r}. Give text, or None.")
        checked[column] = words
    return checked


@dataclass(frozen=True)
class Reasons:
    """Finds the reasons for the decisions on some rows."""

    request: ReasonRequest
    names: Sequence[str]
    """The columns that the model reads."""
    number_names: Sequence[str]
    """Those of them that it reads as numbers."""
    scored: ScoredRows
    """The rows, with any limits already shared out."""
    shapley: Shapley

    def columns(self, shown: DisplayRows | None) -> dict[str, Array]:
        """Return ``reason_1`` and on, and ``rather_than``. Without rows, ``shown`` is None."""
        count = min(self.request.count, len(self.names) + len(self._cost_columns))
        texts, others = np.full((len(self.scored), count), None, object), self._other_actions()
        is_ruled = np.zeros(len(others), bool)
        for index, allowed in reversed(self.scored.masks.items()):
            if isinstance(rule := self.scored.policy.limits[index], HardRule):
                is_ruled |= (is_denied := ~of_actions(allowed, others))
                texts[is_denied, 0] = self._written_rule(rule)
        for other in np.unique(others[~is_ruled]).tolist():
            assert shown is not None
            rows, starts = np.flatnonzero((others == other) & ~is_ruled), self._starts_for(other)
            for part in blocks(len(rows), _CELLS // len(self.names)):
                pushes = self._contributions(shown, rows[part], other, starts)
                for row, own in zip(rows[part], self._strongest(pushes, count), strict=True):
                    found = [self._written(shown, row, *reason) for reason in own]
                    texts[row, : len(found)] = found
        reasons = {f"reason_{k + 1}": texts[:, k] for k in range(count)}
        return reasons | {"rather_than": self.scored.policy.table.actions[others]}

    def _other_actions(self) -> Array:
        """Return the index of the action that each row's own is explained against."""
        actions, order = self.scored.actions, np.array(self.scored.policy.table.preference)
        merits = np.where(order == actions[:, None], -np.inf, _merits(self.scored)[:, order])
        next_best, fixed = order[merits.argmax(axis=1)], self.request.rather_than
        return next_best if fixed is None else np.where(actions == fixed, next_best, fixed)

    def _written_rule(self, rule: HardRule) -> str:
        """Name a hard rule or, if the request renames or hides its columns, use those words."""
        named = self.request.names
        columns = [find_column(name, named) for own in rule.formulas for name in own.names]
        words = [named[column] for column in columns if column is not None]
        if not words:
            return str(rule)
        return next(filter(None, words), "a hard rule")

    @cached_property
    def _cost_columns(self) -> Columns:
        return {name: self.scored.columns[name] for name in self.scored.policy.table.stated.columns}

    @cached_property
    def _typical_amounts(self) -> Columns:
        """The background rows' values in each cost column for which training has left any."""
        policy, background, found = self.scored.policy, self.shapley.background, {}
        if background is None:
            return {}
        cells = ColumnSampler(background).values
        sample = sample_in_use(policy) if isinstance(policy, DecisionPolicy) else None
        levels = (np.random.default_rng(0).permutation(len(cells)) + 0.5) / len(cells)
        for name in (name for name, own in self._cost_columns.items() if not is_text(own)):
            column = find_column(name, self.number_names)
            if column and not np.isnan(own := cells[:, self.names.index(column)]).all():
                found[name] = np.where(np.isnan(own), np.nanmedian(own), own)
            elif (
                sample is not None
                and name in sample.columns
                and not is_text(own := sample.columns[name])
            ):
                is_known = ~np.isnan(own)
                if is_known.any():
                    found[name] = np.quantile(
                        own[is_known], levels, weights=sample.size[is_known], method="inverted_cdf"
                    )
        return found

    def _starts_for(self, action: int) -> Array | None:
        """Choose the background rows that get this action or, of too few, those closest to it.

        A few are repeated, since each is walked from in an order of its own.
        """
        background, amounts = self.shapley.background, self._typical_amounts
        if background is None:
            return None
        log_proba = self.shapley.log_proba(background)
        everyone = np.arange(len(log_proba))
        if len(amounts) < len(self._cost_columns):  # What they would get cannot be known.
            return everyone
        typical = decided_as_typical(self.scored, log_proba, amounts)
        merits, gets = _merits(typical), typical.actions == action
        shortfall = np.delete(merits, action, axis=1).max(axis=1) - merits[:, action]
        chosen = np.lexsort((shortfall, ~gets))[: max(gets.sum(), _LEAST_STARTS)]
        return np.resize(np.sort(chosen), max(len(chosen), min(len(everyone), _LEAST_ORDERS)))

    def _contributions(
        self, shown: DisplayRows, rows: Array, other: int, starts: Array | None
    ) -> Array:
        """Return the Shapley values of the model's columns, and then of ``_typical_amounts``."""
        X, advantage = take(shown.columns, rows), self._advantage(rows, other)
        if starts is None:
            return self.shapley.contributions(X, advantage).columns
        amounts = np.empty((len(starts) + len(rows), len(self._typical_amounts)))
        for k, (name, typical) in enumerate(self._typical_amounts.items()):
            amounts[:, k] = np.r_[typical[starts], self.scored.columns[name][rows]]
        shapley = replace(self.shapley, background=take(self.shapley.background, starts))
        try:
            return shapley.contributions(X, advantage, amounts).columns
        except InputError:  # Two rows' amounts, mixed, make a formula divide by zero.
            if not amounts.size:
                raise
            fixed = self._advantage(rows, other, reads_amounts=False)
            return shapley.contributions(X, fixed, 0 * amounts).columns

    def _advantage(self, rows: Array, other: int, reads_amounts: bool = True) -> Value:
        """Return the value to explain: how much better these rows' actions are than ``other``."""
        policy, table = self.scored.policy, self.scored.policy.table
        is_calibrated = isinstance(policy, DecisionPolicy)
        policy = without_limits(policy) if isinstance(policy, DecisionPolicy) else policy

        def advantage(log_proba: Array, amounts: Array, ends: Array) -> Array:
            columns = {name: own[rows[ends]] for name, own in self._cost_columns.items()}
            if reads_amounts:
                columns |= dict(zip(self._typical_amounts, amounts.T, strict=True))
            mixed = ScoredRows.from_policy(policy, log_proba, columns)
            sign = -1 if other == table.flag else 1
            if not is_calibrated:
                return sign * mixed.decide()["score"]
            if table.threshold(policy.terms) is not None:  # Log odds do not saturate.
                return sign * mixed.log_odds
            costs = mixed.action_costs.at(policy.terms)
            return costs[other] - costs[self.scored.actions[rows[ends]], np.arange(len(ends))]

        return advantage

    @cached_property
    def _sources(self) -> list[str]:
        """The user's column behind each Shapley value."""
        return [*self.names, *(find_column(k, self.names) or k for k in self._typical_amounts)]

    @cached_property
    def _merging(self) -> csr_array:
        """The matrix that adds each reason's Shapley values up in the first of them."""
        named = self.request.names
        keys = [(name in named, named.get(name, name)) for name in self._sources]
        first: dict[tuple[bool, str | None], int] = {}
        heads = [first.setdefault(key, k) for k, key in enumerate(keys)]
        is_shown = [float(words is not None) for _, words in keys]
        return csr_array((is_shown, (range(len(keys)), heads)), (len(keys), len(keys)))

    def _strongest(self, pushes: Array, count: int) -> list[list[tuple[int, bool]]]:
        """List each row's reasons: a Shapley value's index, and whether costs make most of it."""
        adding, width = self._merging, len(self.names)
        totals = pushes @ adding
        by_costs = pushes[:, width:] @ adding[width:] > totals / 2
        counts = totals > _NEGLIGIBLE * pushes.max(axis=1, keepdims=True).clip(0)
        order = np.argsort(-totals, axis=1, kind="stable")[:, :count].tolist()
        return [
            [(k, by_costs[row, k]) for k in own if counts[row, k]] for row, own in enumerate(order)
        ]

    def _written(self, shown: DisplayRows, row: int, index: int, by_costs: bool) -> str:
        column, width = self._sources[index], len(self.names)
        if words := self.request.names.get(column):
            return words
        if not by_costs:
            return f"{column} = {shown.shown(row, index)}"
        name = list(self._typical_amounts)[self._sources.index(column, width) - width]
        return f"{column} = {shown_cell(self.scored.columns[name][row])} {THROUGH_COSTS}"


def _merits(rows: ScoredRows) -> Array:
    """Return scores of shape (n_rows, n_actions), which are higher for a better action."""
    scores, table = rows.decide()["score"], rows.policy.table
    return np.outer(scores, np.arange(2) == table.flag) if table.has_flag else scores
