"""The parts that every policy shares: scored rows, and decisions.

A classifier scores rows, and its policy gives each row the cheapest action that its limits allow,
with whatever they charge for it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from costspan.allocation.problem import Constraints, Usage, of_actions
from costspan.arrays import Array, PickledWithoutCaches, blocks, log_odds_of
from costspan.costs import CostTable
from costspan.costs.action_costs import ActionCosts
from costspan.costs.error_costs import dominant_side
from costspan.costs.named_columns import NamedColumns
from costspan.exceptions import notify
from costspan.model_selection.held_out import Columns
from costspan.policy.charges import Charges, LearnedPrices, PricedUsage
from costspan.policy.conflicts import cannot_hold, smallest_conflict
from costspan.policy.constraints import linear_limits
from costspan.policy.limits.base import (
    InfeasibleLimits,
    Limit,
    LimitedRows,
    allowed_by_all,
    allowed_by_each,
    group_name,
)
from costspan.policy.limits.ceiling import Ceiling
from costspan.policy.limits.promise import ProvenPromise
from costspan.policy.params import LimitParams
from costspan.preprocessing.column_reader import ColumnReader

Decisions: TypeAlias = dict[str, Array]
"""Each row's ``action`` as an index, its ``score``, and any further columns of ``decide``.

The score has shape (n_rows,) with two classes and two actions, and is then positive exactly where
the row is flagged. Otherwise it is minus each action's expected cost, of shape (n_rows, n_actions).
"""
TINY = np.finfo(float).tiny
_BLOCK_CELLS = 2**21  # Bounds the memory for the costs of one block of rows.


class RowAllocation(NamedTuple):
    """What some rows were given when they competed with others."""

    actions: Array
    charges: Charges
    typical: Array
    """The mean charge for each action, among all the rows that competed."""
    depends_on_cost: Array | None


class ControlRows(NamedTuple):
    """The rows of a control group, which will get one action whatever is decided for them.

    They are decided at the prices that the other rows pay, and use only what that action uses.
    """

    action: int
    share: Array
    """The part of each row that is in the group. It is 0 or 1, except in a held-out sample."""

    def competing(self, usage: Usage) -> Usage:
        """Return the usage of the rows that compete, in which the group's rows take no room."""
        return usage._replace(size=usage.size * (1 - self.share))

    def used(self, constraints: Constraints, usage: Usage, n_actions: int) -> Array:
        """Return what the group uses of each constraint, given the usage of all the rows."""
        return constraints.used(usage, np.outer(np.arange(n_actions) == self.action, self.share))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Policy(PickledWithoutCaches, ABC):
    """The rule by which a classifier turns its scores into actions."""

    table: CostTable
    reader: ColumnReader | None = None
    """Reads the columns of X by name, as training did. An old model without an encoder has none."""
    limit_params: LimitParams = field(default_factory=LimitParams)
    """The limits as the user stated them."""
    limits: Sequence[Limit] = ()
    """The same limits in full, with each promise proven."""
    prices: Sequence[LearnedPrices] = ()
    """What was learned for each limit that holds on average."""
    threshold: float | None = None
    """The probability above which a row is flagged, if one threshold holds for all rows."""

    @abstractmethod
    def _choose(self, rows: "ScoredRows", in_detail: bool) -> Decisions:
        """Decide for the rows. With ``in_detail``, add all the columns of ``decide``."""

    @property
    def terms(self) -> Array:
        """The values of the costs' terms at which decisions are made, of shape (n_terms,)."""
        return self.table.uncertainty.central_terms

    @property
    def compared_terms(self) -> Array:
        """The terms at the points that ``depends_on_cost`` compares, of shape (n_points, n_terms).

        The policy's own ``terms`` come first, then the centre's, and then those of the corners.
        """
        return np.vstack([self.terms, self.table.uncertainty.probed_terms])

    @property
    def prevalence_offsets(self) -> Array | float:
        """What the prevalence in use adds to each class's log probability, but for a constant."""
        return 0.0

    @property
    def named_columns(self) -> NamedColumns:
        """The columns that the cost formulas and the limits name."""
        return self._named_columns

    @property
    def needs_all_rows(self) -> bool:
        """Whether rows compete, so that none can be decided before all are scored."""
        return bool(self.limits) and bool(linear_limits(self.limits, priced=False))

    def _allocate(self, rows: "ScoredRows", in_detail: bool) -> "ScoredRows":
        """Share the limits out among the rows of one call."""
        return rows

    @cached_property
    def _named_columns(self) -> NamedColumns:
        """The cache behind ``named_columns``. Its private name keeps it out of pickles."""
        return self.table.stated.named_columns(f for limit in self.limits for f in limit.formulas)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MarginPolicy(Policy):
    """The policy of an SVM, which was trained for its costs: flag the rows with a positive margin.

    The margin takes the place of the log odds.
    """

    flag_rates: Array | None = None
    """The share of each class's held-out rows that was flagged, of shape (2,), if it is known."""

    def _choose(self, rows: "ScoredRows", in_detail: bool) -> Decisions:
        return decide_by_margin(self.table, rows.log_odds, dominant_side(self.table, rows.columns))


@dataclass(frozen=True, repr=False, eq=False)
class ScoredRows:
    """Rows that a classifier has scored, with the policy that will decide for them."""

    policy: Policy
    log_proba: Array
    """Of shape (n_rows, n_classes). An SVM gives 0 for one class and its margin for the other."""
    columns: Columns
    """The columns that the cost formulas and the limits name."""
    size: Array
    """How many rows in use each row stands for, of shape (n_rows,)."""
    allocation: RowAllocation | None = None
    control: ControlRows | None = None

    @classmethod
    def from_policy(
        cls, policy: Policy, log_proba: Array, columns: Columns, size: Array | None = None
    ) -> Self:
        """Join rows with a policy. By default, each row stands for one row in use."""
        size = np.ones(len(log_proba)) if size is None else size
        return cls(policy, log_proba, columns, size)

    @classmethod
    def without_rows(cls, policy: Policy) -> Self:
        """Return no rows at all, with the columns that the policy names."""
        log_proba = np.empty((0, len(policy.table.classes)))
        return cls.from_policy(policy, log_proba, policy.named_columns.completed({}, 0))

    def __len__(self) -> int:
        return len(self.log_proba)

    @cached_property
    def log_odds(self) -> Array:
        """The log odds of the positive class, of two classes."""
        return log_odds_of(self.log_proba, self.policy.table.pos_column)

    @cached_property
    def limited(self) -> LimitedRows:
        """The rows as a limit takes them."""
        log_proba = self.log_proba - self.policy.prevalence_offsets
        return LimitedRows(self.policy.table, self.columns, log_proba)

    @cached_property
    def masks(self) -> dict[int, Array]:
        """The actions that each hard rule and promise allows, under its index among the limits."""
        return allowed_by_each(self.policy.limits, self.limited)

    @cached_property
    def allowed(self) -> Array | None:
        """The actions that all the hard rules and promises allow, if any: (n_actions, n_rows)."""
        return allowed_by_all(self.masks)

    def may_have(self, action: int) -> Array:
        """Mark the rows for which no hard rule or promise forbids this action."""
        return np.ones(len(self), bool) if self.allowed is None else self.allowed[action]

    @cached_property
    def action_costs(self) -> ActionCosts:
        """The expected cost of each action on each row."""
        costs = self.policy.table.action_costs(np.exp(self.log_proba), self.columns)
        return costs if self.allowed is None else replace(costs, allowed=self.allowed)

    def charges(self, point: int = 0) -> Charges | None:
        """Return what the limits charge, at one of the policy's ``compared_terms``."""
        parts = [usage.charges(point) for usage in self._priced]
        parts += [] if self.allocation is None else [self.allocation.charges]
        return Charges.join(parts) if parts else None

    def loss_by_control(self, otherwise: Array) -> Array:
        """Return what each row's given action is expected to cost beyond the one ``otherwise``.

        Room under a limit that holds on average goes to other rows, so it counts at its price.
        """
        costs = self.action_costs.at(self.policy.terms)
        charges = replace(self, allocation=None).charges()
        priced = costs if charges is None else costs + charges.by_action(len(costs))
        return self.size * (of_actions(priced, self.given_actions) - of_actions(priced, otherwise))

    @property
    def missing_columns(self) -> list[str]:
        """The columns that the policy names and these rows lack, as a held-out sample can."""
        return [name for name in self.policy.named_columns.readings if name not in self.columns]

    def check(self, where: Callable[[int], str]) -> Self:
        """Refuse a row that may have no action, and report groups that have no price."""
        if self.allowed is not None and not (has_action := self.allowed.any(axis=0)).all():
            raise self._conflict(int(has_action.argmin()), where)
        for usage in self._priced:
            if unseen := usage.unseen:
                limit = usage.limit
                fate = "pay its highest price" if isinstance(limit, Ceiling) else "are exempt"
                notify(
                    f"The {limit} has learned no price for "
                    f"{group_name(limit.group_columns, unseen[0])}, which training did not have. "
                    f"Such rows {fate}. Fit again to include them."
                )
        return self

    @cached_property
    def _priced(self) -> list[PricedUsage]:
        limits = linear_limits(self.policy.limits) if self.policy.prices else {}
        return [prices.usage(limits[prices.limit], self.limited) for prices in self.policy.prices]

    def _conflict(self, row: int, where: Callable[[int], str]) -> InfeasibleLimits:
        def can_hold(some: Sequence[int]) -> bool:
            return bool(np.all([self.masks[k][:, row] for k in some], axis=0).any())

        policy = self.policy
        limits = [policy.limits[k] for k in smallest_conflict(list(self.masks), can_hold)]
        names = [policy.limit_params.quote(limit, policy.table) for limit in limits]
        if all(isinstance(limit, ProvenPromise) for limit in limits):
            return InfeasibleLimits(
                f"{cannot_hold(names, 'be promised')}: the model does not separate the classes "
                "well enough. Ease one of them, or add rows or columns."
            )
        return InfeasibleLimits(
            f"{cannot_hold(names)}: {where(row)} is left no action. Narrow a condition, so that "
            "every row may have one."
        )

    @cached_property
    def actions(self) -> Array:
        """The index of each row's action."""
        return self.decide()["action"]

    @property
    def given_actions(self) -> Array:
        """The same, but with the control group's action for its rows."""
        if self.control is None:
            return self.actions
        return np.where(self.control.share, self.control.action, self.actions)

    def decide(self, in_detail: bool = False) -> Decisions:
        """Decide for the rows. If they compete, they must have been allocated first."""
        return self.policy._choose(self, in_detail)  # noqa: SLF001 (Users are not offered it.)

    def allocated(self, in_detail: bool = False) -> "ScoredRows":
        """Return the rows with their limits shared out among them alone, as one period's rows."""
        return self.policy._allocate(self, in_detail)  # noqa: SLF001

    def to_columns(self, in_detail: bool = True) -> dict[str, Array]:
        """Decide for the rows, and return the columns of the table that ``decide`` gives."""
        table, decisions = self.policy.table, self.decide(in_detail)
        actions = decisions.pop("action")
        if not table.has_flag:
            del decisions["score"]
        return {"prediction": table.actions[actions], **decisions}

    @property
    def block_rows(self) -> int:
        """The number of rows whose costs fit in memory together."""
        return max(_BLOCK_CELLS // max(len(self.policy.terms), len(self.policy.table.actions)), 1)

    def blocks(self) -> Iterator["ScoredRows"]:
        """Yield the rows in blocks of ``block_rows``. There is always at least one."""
        if len(self) <= self.block_rows:
            return iter([self])
        return map(self.take, blocks(len(self), self.block_rows))

    def take(self, rows: slice | Array) -> "ScoredRows":
        """Return some of the rows."""
        columns, given = {name: own[rows] for name, own in self.columns.items()}, self.allocation
        if given is not None:
            actions, charges, typical, depends = given
            charges = charges._replace(values=charges.values[:, rows])
            given = RowAllocation(
                actions[rows], charges, typical, None if depends is None else depends[rows]
            )
        control = self.control and self.control._replace(share=self.control.share[rows])
        log_proba, size = self.log_proba[rows], self.size[rows]
        return ScoredRows(self.policy, log_proba, columns, size, given, control)


def decide_by_score(table: CostTable, scores: Array) -> Decisions:
    """Flag the rows whose score is positive. A tie is not flagged, whichever class sorts first."""
    actions = np.take(table.preference, scores > 0)
    return {"action": actions, "score": np.where(scores == 0, -TINY, scores)}


def decide_by_margin(table: CostTable, margins: Array, sides: Array) -> Decisions:
    """Flag by an SVM's margin, except where ``sides`` says that one action is never costlier."""
    return decide_by_score(table, np.where(sides, sides * np.maximum(abs(margins), 1), margins))
