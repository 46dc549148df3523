"""The parts that every policy shares: scored rows, the protocol of a limit, and decisions.

A classifier scores rows, and its policy gives each row an action. A policy first takes the cheapest
action, and then lets each of its limits revise that choice.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from costspan.arrays import Array, blocks, log_odds_of
from costspan.costs import CostTable
from costspan.costs.action_costs import ActionCosts, Quota
from costspan.costs.error_costs import dominant_side
from costspan.model_selection.held_out import Columns
from costspan.policy.limits import LimitParams
from costspan.preprocessing.column_reader import ColumnReader

Decisions: TypeAlias = dict[str, Array]
"""Each row's ``action`` as an index, its ``score``, and any further columns of ``decide``.

The score has shape (n_rows,) with two classes and two actions, and is then positive exactly where
the row is flagged. Otherwise it is minus each action's expected cost, of shape (n_rows, n_actions).
"""
TINY = np.finfo(float).tiny
_BLOCK_CELLS = 2**21  # Bounds the memory for the costs of one block of rows.


class Limit:
    """A restriction on decisions, with whatever it has learned in order to be obeyed.

    A kind of limit overrides the methods that concern it. The others change nothing. In all of
    them, ``volume`` is the number of rows in one period of use.
    """

    @property
    def needs_all_rows(self) -> bool:
        """Whether rows compete, so that none can be decided before all have been scored.

        If so, :meth:`revise` must work out every row's action and score afresh.
        """
        return False

    def required_actions(self, rows: "ScoredRows") -> Array | None:
        """Return the action that the limit demands for each row, or ``FREE`` where it has none."""
        return None

    def quota(self, sample: "ScoredRows", volume: int | None) -> Quota | None:
        """Return the room that the limit leaves for an action among the held-out sample."""
        return None

    def learn(self, sample: "ScoredRows", volume: int | None) -> Self:
        """Return the limit with what it learns from the held-out sample, once the costs are set."""
        return self

    def allocate(
        self, batches: Iterable["ScoredRows"], volume: int | None, in_detail: bool, rounded: bool
    ) -> Self:
        """Return the limit as it applies to exactly these rows. See :func:`allocate`."""
        return self

    def revise(self, decisions: Decisions, rows: "ScoredRows") -> Decisions:
        """Return the decisions, changed where they would break the limit."""
        return decisions

    def depends_on_cost(self, rows: "ScoredRows") -> Array | None:
        """Mark the rows whose action depends on the unknowns, if the limit makes rows compete."""
        return None

    def revise_threshold(self, threshold: float | None, policy: "Policy") -> float | None:
        """Return the threshold on the probability within the limit, or None if there is none."""
        return threshold


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Policy(ABC):
    """The rule by which a classifier turns its scores into actions."""

    table: CostTable
    reader: ColumnReader | None = None
    """Reads the columns of X by name, as training did. An old model without an encoder has none."""
    limit_params: LimitParams = field(default_factory=LimitParams)
    """The limits as the user stated them."""
    limits: Sequence[Limit] = ()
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
    def needs_all_rows(self) -> bool:
        """Whether some limit makes rows compete, so that they must go through :func:`allocate`."""
        return any(limit.needs_all_rows for limit in self.limits)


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
    """The columns that the cost formulas name."""
    size: Array
    """How many rows in use each row stands for, of shape (n_rows,)."""
    limits: Sequence[Limit]
    """The policy's limits or, after :func:`allocate`, those limits as they apply to these rows."""
    start: int = 0
    """The position of the first row among all the rows that compete."""

    @classmethod
    def from_policy(
        cls, policy: Policy, log_proba: Array, columns: Columns, size: Array | None = None
    ) -> Self:
        """Join rows with a policy. By default, each row stands for one row in use."""
        size = np.ones(len(log_proba)) if size is None else size
        return cls(policy, log_proba, columns, size, policy.limits)

    def __len__(self) -> int:
        return len(self.log_proba)

    @cached_property
    def log_odds(self) -> Array:
        """The log odds of the positive class, of two classes."""
        return log_odds_of(self.log_proba, self.policy.table.pos_column)

    @cached_property
    def required_actions(self) -> Array | None:
        """The action that some limit demands for each row, or ``FREE``. None if none ever does."""
        demands = (limit.required_actions(self) for limit in self.limits)
        found = [actions for actions in demands if actions is not None]
        return np.maximum.reduce(found) if found else None

    @cached_property
    def action_costs(self) -> ActionCosts:
        """The expected cost of each action on each row."""
        costs = self.policy.table.action_costs(np.exp(self.log_proba), self.columns)
        required = self.required_actions
        return costs if required is None else replace(costs, forced=required)

    @property
    def missing_columns(self) -> list[str]:
        """The columns that the formulas name and these rows lack, as a held-out sample can."""
        return [name for name in self.policy.table.stated.columns if name not in self.columns]

    @cached_property
    def actions(self) -> Array:
        """The index of each row's action."""
        return self.decide()["action"]

    def decide(self, in_detail: bool = False) -> Decisions:
        """Decide for the rows. If they compete, they must have been allocated first."""
        return self.policy._choose(self, in_detail)  # noqa: SLF001 (Users are not offered it.)

    def allocated(self, in_detail: bool = False) -> "ScoredRows":
        """Return the rows with their limits shared out among them alone, as one period's rows."""
        return next(allocate([self], None, in_detail)) if self.policy.needs_all_rows else self

    def to_columns(self, in_detail: bool = True) -> dict[str, Array]:
        """Decide for the rows, and return the columns of the table that ``decide`` gives."""
        table, decisions = self.policy.table, self.decide(in_detail)
        actions = decisions.pop("action")
        if not table.has_flag:
            del decisions["score"]
        return {"prediction": table.actions[actions], **decisions}

    def blocks(self) -> Iterator["ScoredRows"]:
        """Yield the rows in blocks whose costs fit in memory. There is always at least one."""
        width = max(len(self.policy.terms), len(self.policy.table.actions))
        for rows in blocks(len(self), _BLOCK_CELLS // width) or [slice(0, 0)]:
            columns = {name: values[rows] for name, values in self.columns.items()}
            log_proba, size, start = self.log_proba[rows], self.size[rows], self.start + rows.start
            yield ScoredRows(self.policy, log_proba, columns, size, self.limits, start)


def allocate(
    batches: Iterable[ScoredRows], volume: int | None, in_detail: bool, rounded: bool = True
) -> Iterator[ScoredRows]:
    """Share out the limits for which rows compete, and yield the batches ready to be decided.

    The batches are read several times, so they may wait on disk but cannot be a generator. They may
    come from different fits of a model, provided that those have the same limits.

    With ``volume=None`` the rows are those of one period. Otherwise a count is scaled to the share
    of a period that they make up, and is ``rounded`` to whole rows if that is asked for.
    """
    allocated = {
        index: limit.allocate(batches, volume, in_detail, rounded)
        for index, limit in enumerate(next(iter(batches)).limits)
        if limit.needs_all_rows
    }
    start = 0
    for batch in batches:
        limits = [allocated.get(index, limit) for index, limit in enumerate(batch.limits)]
        yield replace(batch, limits=limits, start=start)
        start += len(batch)


def decide_by_score(table: CostTable, scores: Array) -> Decisions:
    """Flag the rows whose score is positive. A tie is not flagged, whichever class sorts first."""
    actions = np.take(table.preference, scores > 0)
    return {"action": actions, "score": np.where(scores == 0, -TINY, scores)}


def decide_by_margin(table: CostTable, margins: Array, sides: Array) -> Decisions:
    """Flag by an SVM's margin, except where ``sides`` says that one action is never costlier."""
    return decide_by_score(table, np.where(sides, sides * np.maximum(abs(margins), 1), margins))
