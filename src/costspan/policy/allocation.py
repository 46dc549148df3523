"""Sharing out a number of places among rows that come in batches.

The batches are gone through once to find each bar, holding only the rows that lead so far, and
once more to decide. So they may wait on disk, and they may come from different models.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from costspan.arrays import Array
from costspan.costs.action_costs import queue
from costspan.policy.limits import InfeasibleLimits, LimitParams
from costspan.policy.rule import Cutoff, Rule


class Batch(NamedTuple):
    """Rows whose probabilities are known, and whose actions are still open."""

    rule: Rule
    log_proba: Array
    columns: Mapping[str, Array]
    size: Array
    """How many rows in use each stands for."""

    @classmethod
    def of(cls, rule: Rule, log_proba: Array, columns: Mapping[str, Array]) -> Self:
        """Of rows that each stand for one."""
        return cls(rule, log_proba, columns, np.ones(len(log_proba)))

    def decide(self, in_detail: bool) -> dict[str, Array]:
        return self.rule.decide(self.log_proba, self.columns, in_detail)

    def in_blocks(self) -> list[Self]:
        return [
            self._replace(
                log_proba=self.log_proba[rows],
                columns={name: values[rows] for name, values in self.columns.items()},
                size=self.size[rows],
            )
            for rows in self.rule.blocks(len(self.size))
        ]


def allot(
    batches: Iterable[Batch], limits: LimitParams, places: float, in_detail: bool
) -> Iterator[Batch]:
    """The batches, each with a rule that gives it its part of the places.

    ``batches`` must start again each time that it is gone through.
    """
    bars, first = find_bars(batches, limits, places, in_detail), 0
    for batch in batches:
        yield batch._replace(rule=replace(batch.rule, bars=[bar.seen_from(first) for bar in bars]))
        first += len(batch.size)


def find_bars(
    batches: Iterable[Batch], limits: LimitParams, places: float, in_detail: bool
) -> list[Cutoff]:
    """One for each of the rule's points or, without details, for the first."""
    count = len(next(iter(batches)).rule.points) if in_detail else 1
    bars = [_bar_at(point, batches, places) for point in range(count)]
    if bars[0].priority == np.inf:
        raise _too_few_places(batches, limits, places)
    return bars


def _bar_at(point: int, batches: Iterable[Batch], places: float) -> Cutoff:
    priority, size, position = np.empty(0), np.empty(0), np.empty(0, int)
    bar, first = Cutoff(), 0
    for block in (block for batch in batches for block in batch.in_blocks()):
        priority = np.r_[priority, _priority(block, point)]
        size = np.r_[size, block.size]
        position = np.r_[position, first + np.arange(len(block.size))]
        served, waiting = queue(priority, size, places)
        if len(waiting):
            bar = Cutoff(float(priority[waiting[0]]), int(position[waiting[0]]))
        leading = np.r_[served, waiting[:1]]
        priority, size, position = priority[leading], size[leading], position[leading]
        first += len(block.size)
    return bar


def _priority(batch: Batch, point: int) -> Array:
    rule = batch.rule
    assert rule.limited is not None
    action_costs = rule.action_costs(batch.log_proba, batch.columns)
    return action_costs.gains(rule.points[point], rule.limited).priority


def _too_few_places(
    batches: Iterable[Batch], limits: LimitParams, places: float
) -> InfeasibleLimits:
    rows, demanded = np.sum(
        [(b.size.sum(), b.size[_priority(b, 0) == np.inf].sum()) for b in batches], axis=0
    )
    rule = next(iter(batches)).rule
    promise = "min_recall" if rule.limited == rule.table.flag else "max_false_alarm_rate"
    return InfeasibleLimits(
        f"{limits.listed(promise, 'capacity')} cannot both hold: the promise needs "
        f"{rule.table.actions.tolist()[rule.limited]!r} for {demanded:,.0f} of {rows:,.0f} rows, "
        f"and there is room for {places:,.0f}. Raise the capacity, or promise less."
    )
