"""Read a column as a known kind, with the right decimal mark, date order, unit and century."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from costspan.arrays import Array, require
from costspan.exceptions import InputError, by_interface, notify, option
from costspan.preprocessing.cells import dates, numbers
from costspan.preprocessing.cells.conventions import Conventions, Readings, plain_numbers
from costspan.preprocessing.cells.text import is_case_sensitive
from costspan.preprocessing.cells.text_column import TextColumn
from costspan.preprocessing.cells.typed import (
    MIXED,
    NumberColumn,
    floats_of,
    is_quantity,
    parts_of,
    shown,
)
from costspan.validation import check_choice

KINDS = ("number", "date", "category", "ignore")
CASE_SENSITIVE = "case-sensitive"
DAY = 86_400_000
"""The length of a day in milliseconds."""
LARGEST = 1e290
"""The largest number that is accepted, so that the sum of a column stays finite."""
_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
_AMBIGUITY = {
    "number": "may hold a decimal mark or a thousands mark",
    "date": "may be day first or month first",
}


@dataclass(frozen=True)
class ColumnType:
    """How a column is read, with what training saw of it.

    The defaults are those of a model from before each field existed.
    """

    kind: str
    detail: str = ""
    """A number's decimal mark, a date's order, that case counts in a category, or why a column is
    ignored. It is empty when no cell depends on it."""
    unit: str | None = None
    """The sign on numbers: a currency's, "%", "time", or "" for none. None if it is not known."""
    size: float = 0.0
    """The numbers' root mean square, by which a lost or added percent sign is told."""
    last_year: int = dates.USUAL_LAST_YEAR
    """The latest year that two digits can mean."""

    def __post_init__(self) -> None:
        check_choice(self.kind, "type", KINDS)
        require(self.size >= 0 and abs(self.last_year) < 20_000, "columns")


NOT_A_SCORE = ColumnType("ignore", "not a score")
"""The type of the columns that a classifier of scores has no use for."""


def ignored_columns(types: Mapping[str, ColumnType]) -> dict[str, str]:
    """Return the columns that are left out, each with the reason."""
    return {name: type_.detail for name, type_ in types.items() if type_.kind == "ignore"}


def is_opaque(column: pl.Series) -> bool:
    """Tell whether the cells are lists, bytes or objects, of which no feature can be made."""
    dtype = column.dtype
    return (dtype.is_nested() and dtype != MIXED) or isinstance(dtype, pl.Binary | pl.Object)


def is_written(column: pl.Series) -> bool:
    """Tell whether the column has text that may spell numbers or dates."""
    return isinstance(column.dtype, pl.String) or column.dtype == MIXED


class Cells:
    """The raw columns of a frame or of a file's batch, each of which can be read as any kind."""

    def __init__(self, frame: pl.DataFrame, conventions: Conventions) -> None:
        self.frame, self.conventions, self._rows = frame, conventions, len(frame)
        self.columns = {column.name: column for column in frame.get_columns()}

    def __len__(self) -> int:
        return self._rows

    def text(self, name: str) -> TextColumn:
        """Return a column as text, whatever its type."""
        column = self.columns[name]
        is_text = isinstance(column.dtype, _TEXT_TYPES)
        return self._texts[name] if is_text else TextColumn.from_column(column)

    @cached_property
    def _texts(self) -> dict[str, TextColumn]:
        texts = [c for c in self.columns.values() if isinstance(c.dtype, _TEXT_TYPES)]
        return TextColumn.from_columns(texts)

    @cached_property
    def _quantities(self) -> dict[str, NumberColumn]:
        quantities = list(filter(is_quantity, self.columns.values()))
        return NumberColumn.from_columns(quantities, len(self))

    @cached_property
    def _plain(self) -> dict[str, tuple[NumberColumn, str]]:
        if self.conventions.decimal == ",":
            return {}
        return plain_numbers(list(self._texts.values()), len(self))

    def is_plain(self, name: str) -> bool:
        """Tell whether a column's text is all numbers as programs write them."""
        return name in self._plain

    def learn(self, name: str, kind: str) -> tuple[ColumnType, NumberColumn]:
        """Find the type that reads a column of numbers or dates. Return it with the values."""
        if kind == "number":
            found, unit = self._numbers(name, "")
            mark = self.conventions.chosen.get(name, "")
            return ColumnType(kind, mark, unit or "", found.size), found
        values, lacks_century = self._dates(name, "")
        known = ~np.isnan(values)
        last_year = dates.fitting_last_year(name, values[known], lacks_century[known])
        order = self.conventions.chosen.get(name, "")
        return ColumnType(kind, order, last_year=last_year), NumberColumn.from_values(values)

    def exact_numbers(self, name: str, type_: ColumnType) -> pl.Series:
        """Read numbers as :meth:`read` does, but as integers if that changes none of them."""
        found, _ = self._numbers(name, type_.detail)
        return found.whole_if_possible(name)

    def numbers(self, name: str, type_: ColumnType | None = None, remedy: str = "") -> pl.Series:
        """Read a column of amounts, with true as 1.

        ``type_`` is the column's type in training, and ``remedy`` ends the error for a bad cell.
        Text such as 10:30 is refused, because where a cost is expected it would mean a range.
        """
        if (column := self.columns[name]).dtype == pl.Boolean:
            return column.cast(pl.Float64)
        if type_ is None or type_.kind != "number":
            type_ = ColumnType("number")
        found, unit = self._numbers(name, type_.detail, remedy)
        if unit == numbers.TIME:
            row = int(np.isnan(found.values).argmin())
            raise self._fault(name, row, "is not a number", remedy)
        return self._checked(name, found, unit, type_)

    def _checked(
        self, name: str, found: NumberColumn, unit: str | None, type_: ColumnType
    ) -> pl.Series:
        """Return the numbers as a column, unless their unit has changed since training."""
        if type_.unit is not None:
            numbers.check_unit(name, found.values, unit, type_.unit, type_.size)
        column = self.columns[name]
        if found.known == len(self) and isinstance(column.dtype, pl.Float64):
            return column
        return found.as_floats(name)

    def read(self, name: str, type_: ColumnType) -> pl.Series:
        """Read a column as floats, datetimes or category keys, with null for a missing value."""
        if type_.kind == "category":
            self._check_readable(name)
            return self.text(name).keys(type_.detail == CASE_SENSITIVE)
        if type_.kind == "number":
            return self._checked(name, *self._numbers(name, type_.detail), type_)
        values, lacks_century = self._dates(name, type_.detail)
        if lacks_century.any():
            values[lacks_century] = dates.in_window(values[lacks_century], type_.last_year)
            notify(
                f"Column {name!r} has two-digit years, which are read as {type_.last_year - 99} to "
                f"{type_.last_year}. If the century is wrong, write all four digits."
            )
        return pl.Series(name, values, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))

    def category_type(self, name: str) -> ColumnType:
        """Return the type that reads a column as categories."""
        self._check_readable(name)
        return ColumnType("category", CASE_SENSITIVE * is_case_sensitive(self.columns[name]))

    def _check_readable(self, name: str) -> None:
        if is_opaque(column := self.columns[name]):
            raise InputError(f"Column {name!r} holds {column.dtype}. Convert it or leave it out.")

    def _numbers(self, name: str, mark: str, remedy: str = "") -> tuple[NumberColumn, str | None]:
        """Return the values, and their unit if any of them is written as text."""
        found, unit = self._unchecked_numbers(name, mark, remedy)
        if found.magnitude > LARGEST:
            row = int((np.abs(found.values) > LARGEST).argmax())
            raise self._fault(name, row, "is too large to compute with", remedy)
        return found, unit

    def _unchecked_numbers(
        self, name: str, mark: str, remedy: str
    ) -> tuple[NumberColumn, str | None]:
        if name in self._quantities:
            return self._quantities[name], None
        if name in self._plain:
            found, dot = self._plain[name]
            if not dot or self.conventions.chosen.setdefault(name, dot) == dot:
                return found, ""
        if self.columns[name].dtype == MIXED:
            text, typed = parts_of(self.columns[name])
            written = TextColumn.from_column(text.alias(name))
            values, unit = self._written_numbers(written, mark, remedy)
            # Beside typed numbers, text without a sign says nothing of the column's unit.
            values = np.where(np.isnan(values), floats_of(typed), values)
            return NumberColumn.from_values(values), unit or None
        self._check_readable(name)
        values, unit = self._written_numbers(self.text(name), mark, remedy)
        return NumberColumn.from_values(values), unit

    def _written_numbers(
        self, text: TextColumn, mark: str, remedy: str
    ) -> tuple[Array, str | None]:
        readings = Readings(text, "number", self.conventions.decimal)
        mark = self._convention(readings, "number", mark, remedy)
        if not len(readings.used):
            return readings.rows(mark), None
        signs = text.vocabulary.as_numbers.unit[readings.used]
        # Zero is zero in any unit, and is often written without the sign.
        informative = set(signs[readings.values[mark] != 0]) or {signs.max()}
        return readings.rows(mark), numbers.one_unit(text.name, informative)

    def _dates(self, name: str, order: str) -> tuple[Array, Array]:
        """Return the milliseconds since 1970, and a mask of the cells with two-digit years."""
        if (column := self.columns[name]).dtype in (pl.Date, pl.Datetime):
            return floats_of(column.dt.epoch("ms")), np.zeros(len(column), bool)
        self._check_readable(name)
        text = self.text(name)
        readings = Readings(text, "date", self.conventions.date_order)
        values = readings.rows(self._convention(readings, "date", order))
        return values, text.vocabulary.dates.lacks_century[text.indices]

    def _convention(self, readings: Readings, kind: str, trained: str, remedy: str = "") -> str:
        """Choose the column's convention, and check that earlier batches used the same."""
        text, known = readings.text, self.conventions
        if not readings.valid:
            unreadable = readings.first_unreadable(known.chosen.get(text.name))
            raise self._fault(text.name, unreadable, f"is not a {kind}", remedy)
        if text.any(is_error := text.vocabulary.as_numbers.is_error):
            rows = np.flatnonzero(is_error[text.indices])
            notify(errors_sentence(text.name, len(rows), text.cell(rows[0]), known.where(rows[0])))
        choice = self._choose(readings, kind, trained)
        if readings.depends_on(choice) and known.chosen.setdefault(text.name, choice) != choice:
            raise InputError(
                f"From {known.where(0)} on, column {text.name!r} needs the convention {choice!r}, "
                f"but earlier rows were read with {known.chosen[text.name]!r}. "
                f"{_ambiguity_remedy(kind)}"
            )
        return choice

    def _choose(self, readings: Readings, kind: str, trained: str) -> str:
        """Go by the column's earlier rows, its own cells, the other columns, and training."""
        text, likely = readings.text, readings.likely
        if (earlier := self.conventions.chosen.get(text.name)) in readings.valid:
            return earlier
        if trained in readings.valid and trained not in likely:
            return trained
        if len(likely) == 1:
            return likely[0]
        for evidence in (self._conventions_elsewhere, {trained}):
            if len(agreed := evidence.intersection(likely)) == 1:
                return agreed.pop()
        first, second = map(readings.rows, likely)
        row, separator = int((np.abs(first - second) > 0).argmax()), self.conventions.separator
        # Fixed decimals mark every cell, whereas grouping leaves small numbers unmarked.
        spellings = text.vocabulary.spellings[readings.used]
        fixed = separator != ";" and spellings.str.contains(".", literal=True).all()
        if kind == "number" and "." in text.cell(row) and (fixed or separator in (",", None)):
            notify(
                f"Column {text.name!r}: {text.cell(row)} is read with a decimal point. "
                f"Override that with {option('decimal', ',')}"
            )
            return "."
        raise self._fault(text.name, row, _AMBIGUITY[kind], _ambiguity_remedy(kind))

    @cached_property
    def _conventions_elsewhere(self) -> set[str]:
        """The file's conventions, as shown by the columns that can be read in one way only."""
        found = set()
        for name, column in self.columns.items():
            if column.dtype != pl.String:
                continue
            readings = Readings(self.text(name), "number")
            if not readings.valid:
                readings = Readings(self.text(name), "date")
            if len(readings.likely) == 1 and readings.depends_on(readings.likely[0]):
                found.add(readings.likely[0])
        return found

    def _fault(self, name: str, row: int, fault: str, remedy: str) -> InputError:
        value = shown(self.columns[name].slice(row, 1))[0][:60]
        return InputError(
            f"In {self.conventions.where(row)}, column {name!r}, {value!r} {fault}. "
            f"{remedy or _cell_remedy(name)}"
        )


def as_floats(values: pl.Series) -> pl.Series:
    """Return numbers as they are, and dates as days since 1970."""
    return values.to_physical() / DAY if isinstance(values.dtype, pl.Datetime) else values


def errors_sentence(name: str, count: int, first: str, where: str) -> str:
    """Write the notice that a column holds spreadsheet errors such as #DIV/0!."""
    counted = f"{count:,}, from {first} in {where}"
    return f"Spreadsheet errors in column {name!r} count as missing values: {counted}."


def leaving_out(name: str) -> str:
    """Name the option that leaves a column out, as the current user would write it."""
    return by_interface(python=f"types={{{name!r}: 'ignore'}}", command_line="--ignore")


def reading_as(name: str, kind: str) -> str:
    """Name the option that reads a column as this kind, as the current user would write it."""
    flag = f"--type '{name}={kind}'"
    return by_interface(python=f"types={{{name!r}: {kind!r}}}", command_line=flag)


def _cell_remedy(name: str) -> str:
    return (
        "Correct or empty the cell; or, when training, read the column as text "
        f"({reading_as(name, 'category')}) or leave it out ({leaving_out(name)})."
    )


def _ambiguity_remedy(kind: str) -> str:
    name = "decimal" if kind == "number" else "date_order"
    choices = numbers.MARKS if kind == "number" else ("dmy", "mdy")
    where = by_interface(python=", in TableEncoder or read_table.", command_line="")
    return f"Say which: {' or '.join(option(name, choice) for choice in choices)}{where}"
