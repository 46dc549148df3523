"""The limit that only so many rows may get an action. The rows that gain most from it get it.

A count is shared out among the rows of each call. A share is turned into a cutoff on the gain when
the policy is fitted, so that it can decide one row at a time.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from costspan.arrays import Array
from costspan.costs.action_costs import Gains, Quota, queue
from costspan.exceptions import InputError, notify, option
from costspan.policy.base import TINY, Decisions, Limit, Policy, ScoredRows
from costspan.policy.calibration_sample import check_columns_kept
from costspan.policy.limits import InfeasibleLimits

Cutoff: TypeAlias = tuple[float, int]
"""The priority and the position of the first row that was refused the action.

A row gets the action if its priority is higher, or if it is equal and the row comes earlier.
"""


@dataclass(frozen=True)
class Capacity(Limit):
    """At most ``count`` rows of a period, or else a ``share`` of the rows, get ``action``."""

    action: int
    count: int | None
    share: float | None
    cutoffs: Sequence[Cutoff] = ()
    """One for each row of :func:`compared_terms`. Only the first is needed to decide."""

    @property
    def needs_all_rows(self) -> bool:
        return self.count is not None

    def quota(self, sample: ScoredRows, volume: int | None) -> Quota:
        share = self.share
        if self.count is not None and volume:
            share = self.count / volume
        if share is None:
            stated = sample.policy.limit_params.describe("capacity")
            raise InputError(
                f"This criterion needs to know among how many rows {stated} applies, and the model "
                f"does not know its training size. Give {option('volume')}."
            )
        return Quota(self.action, float(share * sample.size.sum()), sample.size)

    def learn(self, sample: ScoredRows, volume: int | None) -> Self:
        if sample.required_actions is not None:
            self._check_room(sample, volume)
        if self.share is None:
            return self
        check_columns_kept(sample, "A capacity that is a share")
        quota = self.quota(sample, volume)
        cutoffs = self._find_cutoffs([sample], quota.slots, in_detail=True)
        learned = replace(self, cutoffs=[(priority, 0) for priority, _ in cutoffs])
        actions = learned.actions(sample.action_costs.gains(sample.policy.terms, self.action), 0)
        reached = np.average(actions == self.action, weights=sample.size)
        if cutoffs[0][0] > -np.inf and reached < quota.share / 2:
            notify(
                f"With {sample.policy.limit_params.describe('capacity')}, only about {reached:.1%} "
                "of rows will get the action: the next are tied, or too few were held out to place "
                "the cut. A capacity that is a count fills every place."
            )
        return learned

    def allocate(
        self, batches: Iterable[ScoredRows], volume: int | None, in_detail: bool, rounded: bool
    ) -> Self:
        slots: float = self.count or 0
        if volume is not None:
            slots = slots * sum(batch.size.sum() for batch in batches) / volume
        cutoffs = self._find_cutoffs(batches, round(slots) if rounded else slots, in_detail)
        return replace(self, cutoffs=cutoffs)

    def revise(self, decisions: Decisions, rows: ScoredRows) -> Decisions:
        policy, scores = rows.policy, decisions["score"]
        gains = rows.action_costs.gains(policy.terms, self.action)
        actions = self.actions(gains, rows.start)
        if not policy.table.has_flag:
            return {"action": actions, "score": scores}
        if policy.threshold is None:  # The score is then the gain beyond the cutoff.
            scores = self._sign(policy) * (gains.gain - self._charge)
        is_flagged = actions == policy.table.flag
        scores = np.where(is_flagged, np.maximum(scores, TINY), np.minimum(scores, -TINY))
        return {"action": actions, "score": scores}

    def depends_on_cost(self, rows: ScoredRows) -> Array:
        decisions = (
            self.actions(rows.action_costs.gains(terms, self.action), rows.start, index)
            for index, terms in enumerate(compared_terms(rows.policy)[1:], start=1)
        )
        central, depends = next(decisions), np.zeros(len(rows), bool)
        for at_corner in decisions:
            depends |= at_corner != central
        return depends

    def revise_threshold(self, threshold: float | None, policy: Policy) -> float | None:
        if self.count is not None:  # A count has another threshold in every call.
            return None
        return policy.table.threshold(policy.terms, self._sign(policy) * self._charge)

    @property
    def _charge(self) -> float:
        """The gain that a row must exceed, which acts as a charge on the action."""
        return max(self.cutoffs[0][0], 0.0)

    def _sign(self, policy: Policy) -> int:
        return 1 if self.action == policy.table.flag else -1

    def actions(self, gains: Gains, start: int, index: int = 0) -> Array:
        """Return each row's action under one of the cutoffs. The rows begin at ``start``."""
        priority, position = self.cutoffs[index]
        is_earlier = start + np.arange(len(gains.gain)) < position
        is_tied = gains.priority == priority
        return gains.actions((gains.priority > priority) | (is_tied & is_earlier))

    def _find_cutoffs(
        self, batches: Iterable[ScoredRows], slots: float, in_detail: bool
    ) -> list[Cutoff]:
        count = len(compared_terms(next(iter(batches)).policy)) if in_detail else 1
        cutoffs = [self._find_cutoff(batches, slots, index) for index in range(count)]
        if cutoffs[0][0] == np.inf:  # A row was refused although a promise demands the action.
            demanded, rows = np.sum([self._demand(batch) for batch in batches], axis=0)
            need = f"{demanded:,.0f} of {rows:,.0f} rows"
            raise self._conflict(next(iter(batches)).policy, need, f"{slots:,.0f}")
        return cutoffs

    def _find_cutoff(self, batches: Iterable[ScoredRows], slots: float, index: int) -> Cutoff:
        """Go through the rows once, and hold only those that lead so far."""
        priority, size, position = np.empty(0), np.empty(0), np.empty(0, int)
        cutoff, start = (-np.inf, 0), 0
        for block in (block for batch in batches for block in batch.blocks()):
            gains = block.action_costs.gains(compared_terms(block.policy)[index], self.action)
            priority, size = np.r_[priority, gains.priority], np.r_[size, block.size]
            position = np.r_[position, start + np.arange(len(block))]
            served, waiting = queue(priority, size, slots)
            if len(waiting):
                cutoff = float(priority[waiting[0]]), int(position[waiting[0]])
            leading = np.r_[served, waiting[:1]]
            priority, size, position = priority[leading], size[leading], position[leading]
            start += len(block)
        return cutoff

    def _demand(self, rows: ScoredRows) -> tuple[float, float]:
        """Count the rows for which another limit demands the action, and all the rows."""
        return rows.size[rows.required_actions == self.action].sum(), rows.size.sum()

    def _check_room(self, sample: ScoredRows, volume: int | None) -> None:
        share, demanded = self.quota(sample, volume).share, np.divide(*self._demand(sample))
        if demanded > share:
            room = f"{share:.1%}" + ("" if self.count is None else f" of a volume of {volume:,}")
            raise self._conflict(sample.policy, f"about {demanded:.1%} of the rows", room)

    def _conflict(self, policy: Policy, need: str, room: str) -> InfeasibleLimits:
        promise = "min_recall" if self.action == policy.table.flag else "max_false_alarm_rate"
        return InfeasibleLimits(
            f"{policy.limit_params.describe(promise, 'capacity')} cannot both hold: the promise "
            f"needs {policy.table.actions.tolist()[self.action]!r} for {need}, and there is room "
            f"for {room}. Raise the capacity, or promise less."
        )


def compared_terms(policy: Policy) -> Array:
    """Return the terms at which decisions are made, and below them those of the centre and corners.

    The result has shape (n_points, n_terms). ``depends_on_cost`` compares the later points.
    """
    return np.vstack([policy.terms, policy.table.uncertainty.probed_terms])
