"""What a reader provides, and what it returns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import polars as pl
from scipy.sparse import csr_array

from costspan.arrays import Array
from costspan.exceptions import InputError, by_interface, closest, given_option, notify
from costspan.io.cells.names import find_column, positional_name
from costspan.io.cells.reading import Cells, Conventions
from costspan.io.limits import check_columns
from costspan.io.readers.source import Source

BATCH_CELLS = 400_000


@dataclass(frozen=True)
class Table:
    """Rows with their places in the file. For LIBSVM, ``frame`` has only the label."""

    frame: pl.DataFrame
    lines: Array
    source: Source
    sparse: csr_array | None = None
    unit: str = "line"
    """What ``lines`` counts, for messages."""
    label_is_last: bool = False
    """Whether the format says which column is the label."""

    @cached_property
    def cells(self) -> Cells:
        source = self.source
        conventions = Conventions(
            decimal=source.options.decimal,
            date_order=source.options.date_order,
            separator=source.guesses.get("separator"),
            # Naming a row must not refer back to the table, or batches would linger in memory.
            where=partial(_place, self.unit, self.lines, source.name),
            settled=source.settled,
            unseen=source.unseen,
        )
        return Cells(self.frame, conventions)

    def where(self, row: int) -> str:
        return self.cells.conventions.where(row)

    def rows(self, mask: Array) -> "Table":
        sparse = None if self.sparse is None else self.sparse[mask]
        return replace(self, frame=self.frame.filter(mask), lines=self.lines[mask], sparse=sparse)

    def without(self, name: str) -> "Table":
        return self if self.sparse is not None else replace(self, frame=self.frame.drop(name))

    def column(self, given: str, option_name: str) -> str:
        """The name of the column that ``given`` means: a name, a 1-based position, or ``last``."""
        names = self.frame.columns
        if found := find_column(given, names):
            return found
        if given == "last":
            return names[-1]
        if given.isdecimal() and len(given) < 10 and 1 <= int(given) <= len(names):
            return names[int(given) - 1]
        advice = closest(given, names)
        if self.source.guesses.get("header") == "none":
            header = by_interface(python="header=True", command_line="--header")
            advice += f" If its first line holds the names, add {header}."
        raise InputError(
            f"{given_option(option_name, given)} is not one of the {len(names)} columns of "
            f"{self.source.name}. {advice}"
        )


class Format(NamedTuple):
    """A kind of file. The catalogue names them."""

    recognises: Callable[[Source], bool]
    read: Callable[[Source], Iterator[Table]]


def _place(unit: str, lines: Array, name: str, row: int) -> str:
    return f"{unit} {lines[row]} of {name}"


def column_names(cells: Sequence[str]) -> list[str]:
    """Distinct, non-empty names. A nameless column is called after its position."""
    check_columns(len(cells))
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = wanted = " ".join(cell.replace("\ufeff", "").split()) or positional_name(position)
        while name in names:
            name += f"_{position}"
        if name != wanted:
            notify(
                f"Two columns are named {wanted!r}; the one in position {position} is now {name!r}."
            )
        names[name] = None
    return list(names)
