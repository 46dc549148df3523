"""Partitions that Dask keeps and works on, with whichever scheduler is in use.

Every item comes from a task, and none is sent from here. So if a worker is lost, Dask can work its
items out again.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import getitem
from typing import Any, NamedTuple, Self

import dask
from dask.delayed import Delayed

from costspan.runtime.partitions import Item, Partitions, Pieces, Result, State


class _Call(NamedTuple):
    """A function of some results of tasks. Calls are composed, so that a pass is one task each."""

    function: Callable[..., Any]
    inputs: Sequence[Delayed]

    @classmethod
    def from_task(cls, task: Delayed) -> Self:
        return cls(_itself, [task])

    @classmethod
    def from_calls(cls, function: Callable[..., Any], arguments: Sequence["_Call"]) -> Self:
        inner = [(own.function, len(own.inputs)) for own in arguments]
        inputs = [task for own in arguments for task in own.inputs]
        return cls(partial(_composed, function, inner), inputs)

    def to_task(self) -> Delayed:
        if self.function is _itself:
            return self.inputs[0]
        return dask.delayed(self.function)(*self.inputs)


@dataclass(frozen=True)
class DaskPartitions(Partitions[Item]):
    """Partitions whose items are the results of Dask's tasks."""

    calls: Sequence[_Call]

    @classmethod
    def from_tasks(cls, tasks: Sequence[Delayed]) -> Self:
        return cls(list(map(_Call.from_task, tasks)))

    def to_tasks(self) -> list[Delayed]:
        return [call.to_task() for call in self.calls]

    def __iter__(self) -> Iterator[Item]:
        return iter(dask.compute(*self.to_tasks()))

    def first(self) -> Item:
        return self.calls[0].to_task().compute()

    def map(self, function: Callable[..., Result], *others: Any) -> "DaskPartitions[Result]":
        matching = zip(self.calls, *(other.calls for other in others), strict=True)
        return DaskPartitions([_Call.from_calls(function, own) for own in matching])

    def stored(self) -> Self:
        return self.from_tasks(dask.persist(*self.to_tasks()))

    def scan(
        self, step: Callable[..., Result], state: State, *others: Any
    ) -> tuple["DaskPartitions[Result]", State]:
        results, latest = [], dask.delayed(state, traverse=False)
        for own in zip(self.calls, *(other.calls for other in others), strict=True):
            both = _Call.from_calls(partial(_step, step), [_Call.from_task(latest), *own]).to_task()
            result, latest = (dask.delayed(getitem)(both, k) for k in range(2))
            results.append(result)
        *results, latest = dask.persist(*results, latest)
        return DaskPartitions.from_tasks(results), latest.compute()

    def _joined(
        self,
        plan: list[Pieces],
        take: Callable[[Item, slice], Item],
        join: Callable[[list[Item]], Item],
    ) -> Self:
        calls = []
        for pieces in plan:
            indices, rows = zip(*pieces, strict=True)
            joined = partial(_taken_and_joined, take, join, rows)
            calls.append(_Call.from_calls(joined, [self.calls[index] for index in indices]))
        return type(self)(calls)


def _itself(item: Item) -> Item:
    return item


def _composed(
    function: Callable[..., Result], inner: Sequence[tuple[Callable[..., Any], int]], *inputs: Any
) -> Result:
    waiting = iter(inputs)
    return function(*(own(*islice(waiting, count)) for own, count in inner))


def _step(step: Callable[..., Result], state: State, *items: Any) -> tuple[Result, State]:
    state = deepcopy(state)  # A task must leave its inputs as they are, since it may be run again.
    return step(state, *items), state


def _taken_and_joined(
    take: Callable[[Item, slice], Item],
    join: Callable[[list[Item]], Item],
    rows: Sequence[slice],
    *items: Item,
) -> Item:
    return join(list(map(take, items, rows)))
