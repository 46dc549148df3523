"""Reading a column as a known kind, under the right decimal mark or date order."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from costspan.exceptions import InputError, by_interface, listing, notify, option
from costspan.io.cells import dates, numbers
from costspan.io.cells.text import categories, first_row, tidy
from costspan.validation import check_choice

KINDS = ("number", "date", "category", "ignore")
LARGEST_EXACT = 2**53
"""Up to here, a float holds every whole number."""
_AMBIGUITY = {
    "number": "may hold a decimal mark or a thousands mark",
    "date": "may be day first or month first",
}


def whole_if_possible(values: pl.Series) -> pl.Series:
    """As integers, if that changes none of them."""
    whole = ((values == values.round()) & (values.abs() < LARGEST_EXACT)).all()
    return values.cast(pl.Int64) if whole else values


@dataclass(frozen=True)
class ColumnType:
    """``detail`` is a number's decimal mark, a date's order, or why a column is ignored.

    It is empty when no cell depends on it.
    """

    kind: str
    detail: str = ""

    def __post_init__(self) -> None:
        check_choice(self.kind, "type", KINDS)


def ignored_columns(types: Mapping[str, ColumnType]) -> dict[str, str]:
    """The columns that are left out, each with the reason."""
    return {name: type_.detail for name, type_ in types.items() if type_.kind == "ignore"}


@dataclass(frozen=True)
class Conventions:
    """What is known about a file, and how to name one of its rows in a message."""

    decimal: str | None = None
    date_order: str | None = None
    separator: str | None = None
    where: Callable[[int], str] = field(default="row {}".format)
    settled: dict[str, str] = field(default_factory=dict)
    """The convention under which each column has been read so far, in this batch or an earlier."""
    unseen: Counter[str] | None = None
    """For a file: where its batches' unseen categories are counted, to be reported at its end."""

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice(self.decimal, "decimal", numbers.MARKS)
        if self.date_order is not None:
            check_choice(self.date_order, "date_order", dates.ORDERS)


class Readings:
    """A text column's values under each convention that could apply to it."""

    def __init__(self, column: pl.Series, kind: str, given: str | None = None) -> None:
        quick = numbers.plain(column) if kind == "number" and given != "," else None
        if quick is not None:
            self.options, self.cells = {".": quick}, quick
            self.depends_on_convention = bool(column.str.contains(".", literal=True).any())
            return
        self.cells = tidy(column)
        if kind == "number":
            bare = numbers.bare(self.cells)
            self.options = {mark: numbers.parse(bare, mark) for mark in numbers.MARKS}
        else:
            fields = dates.split(self.cells)
            self.options = {order: dates.parse(fields, order) for order in dates.ORDERS[::-1]}
        first, *others = self.options.values()
        self.depends_on_convention = any(not first.equals(other) for other in others)
        if given:
            self.options = {given: self.options[given]}

    @property
    def strays(self) -> pl.Series:
        """The cells that the best convention cannot read."""
        best = min(self.options.values(), key=pl.Series.null_count)
        return best.is_null() & self.cells.is_not_null()

    @cached_property
    def valid(self) -> list[str]:
        """The conventions that read every cell, one for each distinct result."""
        fitting: list[str] = []
        for name, values in self.options.items():
            whole = values.null_count() == self.cells.null_count()
            if whole and not any(values.equals(self.options[other]) for other in fitting):
                fitting.append(name)
        # A two-digit year comes last unless nothing else fits.
        return [name for name in fitting if name != "ymd"] or fitting


class Cells:
    """The columns of a frame, ready to be read."""

    def __init__(self, frame: pl.DataFrame, conventions: Conventions) -> None:
        self.frame, self.conventions = frame, conventions

    def __len__(self) -> int:
        return len(self.frame)

    def numbers(self, name: str, mark: str = "", remedy: str = "") -> pl.Series:
        """Floats, with true as 1. ``mark`` is the decimal mark that training saw."""
        if (column := self.frame[name]).dtype == pl.Boolean:
            return column.cast(pl.Float64)
        return self.read(name, ColumnType("number", mark), remedy)

    def read(self, name: str, type_: ColumnType, remedy: str = "") -> pl.Series:
        """Floats, datetimes or category keys, with null for gaps. ``remedy`` is for a bad cell."""
        remedy = remedy or _mend(name)
        column = self.frame[name]
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            raise InputError(f"Column {name!r} holds {column.dtype}. Convert it or leave it out.")
        if type_.kind == "category":
            return categories(column)
        if type_.kind == "date" and column.dtype in (pl.Date, pl.Datetime):
            return column.dt.epoch("ms").cast(pl.Datetime("ms"))
        if type_.kind == "number" and column.dtype in (pl.Duration, pl.Time):
            column = column.cast(pl.Duration("us")).to_physical() / 1e6
        elif not (type_.kind == "number" and column.dtype.is_numeric()):
            column = self._parse(column.cast(pl.String), type_, remedy).alias(name)
        if type_.kind == "date":
            return column
        values = column.cast(pl.Float64).fill_nan(None)
        if (huge := values.abs() > 1e150).any():
            raise self._fault(name, first_row(huge), "is too large to compute with", remedy)
        return values

    def _parse(self, column: pl.Series, type_: ColumnType, remedy: str) -> pl.Series:
        name, known = column.name, self.conventions
        readings = Readings(
            column, type_.kind, known.decimal if type_.kind == "number" else known.date_order
        )
        if not readings.valid:
            raise self._fault(name, first_row(readings.strays), f"is not a {type_.kind}", remedy)
        if (
            readings.cells.dtype == pl.String
            and len(signs := numbers.currencies(readings.cells)) > 1
        ):
            raise InputError(
                f"Column {name!r} mixes the currencies {listing(signs)}. Convert them to one."
            )
        choice = (
            readings.valid[0] if len(readings.valid) == 1 else self._resolve(name, type_, readings)
        )
        if readings.depends_on_convention and known.settled.setdefault(name, choice) != choice:
            raise InputError(
                f"From {known.where(0)} on, column {name!r} needs the convention {choice!r}, but "
                f"earlier rows were read with {known.settled[name]!r}. {_settle(type_.kind)}"
            )
        return readings.options[choice]

    def _resolve(self, name: str, type_: ColumnType, readings: Readings) -> str:
        """Go by this column's earlier rows, then by the other columns, then by training."""
        if (earlier := self.conventions.settled.get(name)) in readings.valid:
            return earlier
        for evidence in (self._conventions_elsewhere, {type_.detail}):
            if len(agreed := evidence.intersection(readings.valid)) == 1:
                return agreed.pop()
        first, second = (readings.options[option] for option in readings.valid[:2])
        row, separator = first_row(first != second), self.conventions.separator
        # Fixed decimals mark every cell, whereas grouping leaves small numbers unmarked.
        fixed = separator != ";" and readings.cells.str.contains(".", literal=True).all()
        example = self.frame[name][row]
        if type_.kind == "number" and "." in example and (fixed or separator in (",", None)):
            notify(
                f"Column {name!r}: {example} is read with a decimal point. "
                f"Override that with {option('decimal', ',')}"
            )
            return "."
        raise self._fault(name, row, _AMBIGUITY[type_.kind], _settle(type_.kind))

    @cached_property
    def _conventions_elsewhere(self) -> set[str]:
        """The file's conventions, as shown by the columns that can be read in one way only."""
        columns = [column for column in self.frame if has_digits(column)]
        readings = (Readings(column, kind) for column in columns for kind in _AMBIGUITY)
        return {r.valid[0] for r in readings if r.depends_on_convention and len(r.valid) == 1}

    def _fault(self, name: str, row: int, fault: str, remedy: str) -> InputError:
        value = str(self.frame[name][row])[:60]
        return InputError(
            f"In {self.conventions.where(row)}, column {name!r}, {value!r} {fault}. {remedy}"
        )


def has_digits(column: pl.Series) -> bool:
    return column.dtype == pl.String and bool(column.str.contains(r"\d").any())


def as_floats(values: pl.Series) -> pl.Series:
    """Numbers as they are, and dates as days since 1970."""
    return values.to_physical() / 86_400_000 if values.dtype == pl.Datetime else values


def leaving_out(name: str) -> str:
    return by_interface(python=f"types={{{name!r}: 'ignore'}}", command_line="--ignore")


def _mend(name: str) -> str:
    as_text = by_interface(
        python=f"types={{{name!r}: 'category'}}", command_line=f"--type '{name}=category'"
    )
    return (
        f"Correct or empty the cell; or, when training, read the column as text ({as_text}) or "
        f"leave it out ({leaving_out(name)})."
    )


def _settle(kind: str) -> str:
    name, choices = (
        ("decimal", numbers.MARKS) if kind == "number" else ("date_order", ("dmy", "mdy"))
    )
    where = by_interface(python=", in TableEncoder or read_table.", command_line="")
    return f"Say which: {' or '.join(option(name, choice) for choice in choices)}{where}"
