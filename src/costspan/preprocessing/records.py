"""Gather records, which are dicts or JSON objects, into columns.

Each record stands alone: it may spell a key in its own way, and a key that it lacks is noted even
if the records beside it have that key.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from costspan.preprocessing.cells.text import folded
from costspan.runtime.size_limits import check_columns


class RecordColumns:
    """Turns batches of records into columns, under the first spelling of each key.

    Keys that differ only in case or underscores are one column, unless one record or ``expected``
    has both.
    """

    def __init__(self, expected: Collection[str] = ()) -> None:
        self.absent: dict[str, str] = {}
        """Each column that some record lacks, with the first such record."""
        self._keys: dict[str, dict[Any, None]] = {}
        """The spellings of each column."""
        self._names: dict[str, str] = {}
        """The column for each folded key."""
        self._kept_apart = _repeated(map(folded, set(expected)))
        self._first_record: str | None = None

    def gather(
        self, records: Sequence[Mapping[Any, object]], where: Callable[[int], str]
    ) -> dict[str, list[object]]:
        """Return the cells of each column so far, with None where a record lacks it."""
        layouts: dict[tuple[Any, ...], int] = {}
        for row, record in enumerate(records):
            layouts.setdefault(tuple(record), row)
        folds = {key: folded(str(key)) for key in set().union(*layouts)}
        check_columns(len(folds.keys() | self._keys.keys()))
        if len(set(folds.values())) < len(folds):
            for keys in layouts:
                self._kept_apart |= _repeated(map(folds.__getitem__, keys))
        for keys, row in layouts.items():
            names = {self._column_for(key, folds[key]) for key in keys}
            for name in self._keys.keys() - names - self.absent.keys():
                self.absent[name] = where(row)
            self._first_record = self._first_record or where(row)
        return {name: _cells(records, *keys) for name, keys in self._keys.items()}

    def _column_for(self, key: object, fold: str) -> str:
        name = str(key) if fold in self._kept_apart else self._names.setdefault(fold, str(key))
        if name not in self._keys and self._first_record:
            self.absent[name] = self._first_record
        self._keys.setdefault(name, {})[key] = None
        return name


def _cells(records: Sequence[Mapping[Any, object]], key: object, *others: object) -> list[object]:
    cells = [record.get(key) for record in records]
    for other in others:
        cells = [record.get(other, cell) for record, cell in zip(records, cells, strict=True)]
    return cells


def _repeated(texts: Iterable[str]) -> set[str]:
    return {text for text, count in Counter(texts).items() if count > 1}
