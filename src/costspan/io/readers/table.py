"""What readers are told, and what they return."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import polars as pl

from costspan.arrays import Array, Matrix
from costspan.exceptions import InputError, closest, notify
from costspan.io.cells.names import find_column
from costspan.io.cells.reading import Cells, Conventions
from costspan.io.limits import check_columns

if TYPE_CHECKING:
    from costspan.io.readers.source import Source

BATCH_CELLS = 400_000


@dataclass(frozen=True)
class ReadOptions:
    """The user's word on how to read a file. None leaves a matter to be guessed."""

    format: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_lines: int | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    expected: Sequence[str] = ()
    """Column names that the header probably holds."""


@dataclass(frozen=True)
class Table:
    """Rows with their places in the file. For LIBSVM, ``frame`` has only the label."""

    frame: pl.DataFrame
    lines: Array
    source: "Source"
    sparse: Matrix = None

    @cached_property
    def cells(self) -> Cells:
        options, separator = self.source.options, self.source.guesses.get("separator")
        # Naming a row must not refer back to the table, or batches would linger in memory.
        unit = "row" if self.source.guesses["format"] in ("excel", "parquet") else "line"
        where = partial(_place, unit, self.lines, self.source.name)
        known = Conventions(
            options.decimal, options.date_order, separator, where, self.source.settled
        )
        return Cells(self.frame, known)

    def where(self, row: int) -> str:
        return self.cells.conventions.where(row)

    def rows(self, mask: Array) -> "Table":
        sparse = None if self.sparse is None else self.sparse[mask]
        return Table(self.frame.filter(mask), self.lines[mask], self.source, sparse)

    def without(self, name: str) -> "Table":
        return self if self.sparse is not None else replace(self, frame=self.frame.drop(name))

    def column(self, given: str, flag: str) -> str:
        """The name of the column that ``given`` means: a name, a 1-based position, or ``last``."""
        names = self.frame.columns
        if found := find_column(given, names):
            return found
        if given == "last":
            return names[-1]
        if given.isdecimal() and len(given) < 10 and 1 <= int(given) <= len(names):
            return names[int(given) - 1]
        unnamed = " If its first line holds the names, add --header." * (
            self.source.guesses.get("header") == "none"
        )
        raise InputError(
            f"{flag} {given!r} is not one of the {len(names)} columns of {self.source.name}. "
            f"{closest(given, names)}{unnamed}"
        )


def _place(unit: str, lines: Array, name: str, row: int) -> str:
    return f"{unit} {lines[row]} of {name}"


def column_names(cells: Sequence[str]) -> list[str]:
    """Distinct, non-empty names. A nameless column is called after its position."""
    check_columns(len(cells))
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = wanted = " ".join(cell.replace("\ufeff", "").split()) or f"column_{position}"
        while name in names:
            name += f"_{position}"
        if name != wanted:
            notify(
                f"Two columns are named {wanted!r}; the one in position {position} is now {name!r}."
            )
        names[name] = None
    return list(names)
