"""A list that waits on disk."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """It can be gone through many times, with one item in memory. ``path`` must be our own."""

    def __init__(self, path: Path) -> None:
        self._path, self._count = path, 0

    def append(self, item: Item) -> None:
        with self._path.open("ab") as stream:
            pickle.dump(item, stream, pickle.HIGHEST_PROTOCOL)
        self._count += 1

    def __iter__(self) -> Iterator[Item]:
        with self._path.open("rb") as stream:
            for _ in range(self._count):
                yield pickle.load(stream)
