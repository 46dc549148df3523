"""A sequence that need not fit in memory, and the passes that an algorithm can make over it.

The items may be in a list, on disk, or on the workers of a cluster. The same functions are applied
to the same items in the same order, so the result does not depend on where they are.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
State = TypeVar("State")
Pieces: TypeAlias = list[tuple[int, slice]]
"""What a new item is made of: the index of each old item, with the rows to take from it."""


class Partitions(ABC, Generic[Item]):
    """Items in order. A function for them may run in another process, so it must pickle."""

    @abstractmethod
    def __iter__(self) -> Iterator[Item]:
        """Bring the items here. They should be small, such as each partition's sums."""

    @abstractmethod
    def first(self) -> Item:
        """Bring just the first item here."""

    @abstractmethod
    def map(self, function: Callable[..., Result], *others: Any) -> "Partitions[Result]":
        """Apply a function to each item, and to the matching items of any other partitions.

        That happens anew whenever the results are used, unless they are :meth:`stored`.
        """

    @abstractmethod
    def stored(self) -> "Partitions[Item]":
        """Work the items out once, and keep them."""

    @abstractmethod
    def scan(
        self, step: Callable[..., Result], state: State, *others: Any
    ) -> tuple["Partitions[Result]", State]:
        """Call ``step(state, item, ...)`` for each item in turn, which may change the state.

        Return the stored results and the last state, which may be a copy.
        """

    def recut(
        self,
        lengths: Sequence[int],
        wanted: Sequence[int],
        take: Callable[[Item, slice], Item],
        join: Callable[[list[Item]], Item],
    ) -> "Partitions[Item]":
        """Cut and join items of these numbers of rows, into items of the ``wanted`` numbers."""
        return self if lengths == wanted else self._joined(_plan(lengths, wanted), take, join)

    @abstractmethod
    def _joined(
        self,
        plan: list[Pieces],
        take: Callable[[Item, slice], Item],
        join: Callable[[list[Item]], Item],
    ) -> "Partitions[Item]": ...


@dataclass(frozen=True)
class LocalPartitions(Partitions[Item]):
    """Partitions in this process, which are worked on one at a time."""

    read: Callable[[], Iterable[Item]]
    store: Callable[[Iterable[Any]], Iterable[Any]] = list
    """Keeps some items, so that they can be read many times."""

    def __iter__(self) -> Iterator[Item]:
        return iter(self.read())

    def first(self) -> Item:
        return next(iter(self))

    def map(self, function: Callable[..., Result], *others: Any) -> Partitions[Result]:
        return LocalPartitions(lambda: map(function, self, *others), self.store)

    def stored(self) -> Partitions[Item]:
        return LocalPartitions(self.store(self).__iter__, self.store)

    def scan(
        self, step: Callable[..., Result], state: State, *others: Any
    ) -> tuple[Partitions[Result], State]:
        return self.map(lambda *items: step(state, *items), *others).stored(), state

    def _joined(
        self,
        plan: list[Pieces],
        take: Callable[[Item, slice], Item],
        join: Callable[[list[Item]], Item],
    ) -> Partitions[Item]:
        def read() -> Iterator[Item]:
            items = enumerate(self)
            reached, item = next(items)
            for pieces in plan:
                parts = []
                for index, rows in pieces:
                    while reached < index:
                        reached, item = next(items)
                    parts.append(take(item, rows))
                yield join(parts)

        return LocalPartitions(read, self.store)


def in_memory(items: Sequence[Item]) -> Partitions[Item]:
    return LocalPartitions(items.__iter__)


def _plan(lengths: Sequence[int], wanted: Sequence[int]) -> list[Pieces]:
    """Work out the pieces of each new item. Even an empty one gets a piece, for its types."""
    plan, index, start = [], 0, 0
    for missing in wanted:
        pieces: Pieces = []
        while missing or not pieces:
            while missing and start == lengths[index]:
                index, start = index + 1, 0
            count = min(missing, lengths[index] - start)
            pieces.append((index, slice(start, start + count)))
            start, missing = start + count, missing - count
        plan.append(pieces)
    return plan
