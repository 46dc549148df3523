"""Read a column as a known kind, with the right decimal mark, date order, unit and century."""

from collections.abc import Collection, Hashable, Mapping
from functools import cached_property

import numpy as np
import polars as pl

from costspan.arrays import Array
from costspan.exceptions import InputError, by_interface, notify
from costspan.preprocessing.cells import dates, numbers
from costspan.preprocessing.cells.ambiguity import MEANINGS, ConventionChooser, delimiter_of
from costspan.preprocessing.cells.column_type import CASE_SENSITIVE, NUMBER, ColumnType
from costspan.preprocessing.cells.conventions import Conventions, Readings, plain_numbers
from costspan.preprocessing.cells.text import TRUTH_VALUES, is_case_sensitive, refuse_patterns
from costspan.preprocessing.cells.text_column import TextColumn
from costspan.preprocessing.cells.typed import (
    MIXED,
    NumberColumn,
    floats_of,
    is_quantity,
    parts_of,
    shown,
)

DAY = 86_400_000
"""The length of a day in milliseconds."""
LARGEST = 1e290
"""The largest number that is accepted, so that the sum of a column stays finite."""
_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
_BOOLEANS = {"true": 1, "false": 0}


def is_opaque(column: pl.Series) -> bool:
    """Tell whether the cells are lists, bytes or objects, of which no feature can be made."""
    dtype = column.dtype
    is_foreign = isinstance(dtype, pl.Binary | pl.Object | pl.BaseExtension)
    return is_foreign or (dtype.is_nested() and dtype != MIXED)


def is_written(column: pl.Series) -> bool:
    """Tell whether the column has text that may spell numbers or dates."""
    return isinstance(column.dtype, pl.String) or column.dtype == MIXED


class Cells:
    """The raw columns of a frame or of a file's batch, each of which can be read as any kind.

    ``categories`` names columns that say nothing of conventions, even where they look like numbers.
    """

    def __init__(
        self, frame: pl.DataFrame, conventions: Conventions, categories: Collection[str] = ()
    ) -> None:
        self.frame, self.conventions, self._rows = frame, conventions, len(frame)
        self._categories = categories
        self.columns = {column.name: column for column in frame.get_columns()}
        refuse_patterns(self.columns)
        self._selections: dict[Hashable, Cells] = {}

    def __len__(self) -> int:
        return self._rows

    def select(self, found: Mapping[str, str | None], categories: Collection[str] = ()) -> "Cells":
        """Keep only the column that ``found`` gives for each name. None gives an empty one."""
        if not categories and list(found) == list(found.values()) == list(self.columns):
            return self
        if (key := (*found.items(), *categories)) not in self._selections:
            empty = pl.Series().clear(len(self))
            columns = {
                name: empty if at is None else self.columns[at] for name, at in found.items()
            }
            self._selections[key] = Cells(pl.DataFrame(columns), self.conventions, categories)
        return self._selections[key]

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
            found, unit = self._numbers(name, NUMBER)
            mark = self.conventions.chosen.get(name, "")
            return ColumnType(kind, mark, unit or "", found.size), found
        values, lacks_century = self._dates(name, ColumnType(kind))
        known = ~np.isnan(values)
        last_year = dates.fitting_last_year(name, values[known], lacks_century[known])
        order = self.conventions.chosen.get(name, "")
        delimiter = delimiter_of(self.text(name).cell(int(known.argmax()))) if order else ""
        type_ = ColumnType(kind, order, last_year=last_year, delimiter=delimiter)
        return type_, NumberColumn.from_values(values)

    def exact_numbers(self, name: str, type_: ColumnType) -> pl.Series:
        """Read numbers as :meth:`read` does, but as integers if that changes none of them."""
        found, _ = self._numbers(name, type_)
        return found.whole_if_possible(name)

    def numbers(self, name: str, type_: ColumnType | None = None, remedy: str = "") -> pl.Series:
        """Read a column of amounts, with true as 1.

        ``type_`` is the column's type in training, and ``remedy`` ends the error for a bad cell.
        Text such as 10:30 is refused, because where a cost is expected it would mean a range.
        """
        type_ = type_ if type_ and type_.kind == "number" else NUMBER
        if not type_.largest and (truths := self._truth_values(name, _BOOLEANS)) is not None:
            return truths.as_floats(name)
        found, unit = self._numbers(name, type_, remedy)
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
        """Read a column as floats, datetimes, category keys or texts, with null where missing."""
        if type_.kind == "text":
            self._check_readable(name)
            return shown(self.columns[name]).set(self.text(name).keys().is_null(), None)
        if type_.kind == "category":
            self._check_readable(name)
            return self.text(name).keys(type_.detail == CASE_SENSITIVE)
        if type_.kind == "number":
            return self._checked(name, *self._numbers(name, type_), type_)
        values, lacks_century = self._dates(name, type_)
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

    def _truth_values(self, name: str, meanings: Mapping[str, int]) -> NumberColumn | None:
        """Read a column as 1 and 0 if all its cells are among these words for true and false."""
        if name in self._quantities or name in self._plain or is_opaque(self.columns[name]):
            return None
        keys = self.text(name).keys()
        values = keys.replace_strict(meanings, default=None, return_dtype=pl.Float64)
        are_all = 0 < values.count() == keys.count()
        return NumberColumn.from_values(values.to_numpy()) if are_all else None

    def _numbers(
        self, name: str, type_: ColumnType, remedy: str = ""
    ) -> tuple[NumberColumn, str | None]:
        """Return the values, and their unit if any of them is written as text."""
        if type_.is_binary and (truths := self._truth_values(name, TRUTH_VALUES)) is not None:
            return truths, None
        found, unit = self._unchecked_numbers(name, type_, remedy)
        if found.magnitude > LARGEST:
            row = int((np.abs(found.values) > LARGEST).argmax())
            raise self._fault(name, row, "is too large to compute with", remedy)
        return found, unit

    def _unchecked_numbers(
        self, name: str, type_: ColumnType, remedy: str
    ) -> tuple[NumberColumn, str | None]:
        if name in self._quantities:
            return self._quantities[name], None
        if name in self._plain and type_.detail != ",":
            found, dot = self._plain[name]
            if not dot or self.conventions.chosen.setdefault(name, dot) == dot:
                return found, ""
        if self.columns[name].dtype == MIXED:
            _, typed = parts_of(self.columns[name])
            values, unit = self._written_numbers(self._written_text(name), type_, remedy)
            # Beside typed numbers, text without a sign says nothing of the column's unit.
            values = np.where(np.isnan(values), floats_of(typed), values)
            return NumberColumn.from_values(values), unit or None
        self._check_readable(name)
        values, unit = self._written_numbers(self.text(name), type_, remedy)
        return NumberColumn.from_values(values), unit

    def _written_numbers(
        self, text: TextColumn, type_: ColumnType, remedy: str
    ) -> tuple[Array, str | None]:
        readings = Readings(text, "number", self.conventions.decimal)
        mark = self._convention(readings, type_, remedy)
        if not len(readings.used):
            return readings.rows(mark), None
        signs = text.vocabulary.as_numbers.unit[readings.used]
        # Zero is zero in any unit, and is often written without the sign.
        informative = set(signs[readings.values[mark] != 0]) or {signs.max()}
        return readings.rows(mark), numbers.one_unit(text.name, informative)

    def _dates(self, name: str, type_: ColumnType) -> tuple[Array, Array]:
        """Return the milliseconds since 1970, and a mask of the cells with two-digit years."""
        if (column := self.columns[name]).dtype in (pl.Date, pl.Datetime):
            return floats_of(column.dt.epoch("ms")), np.zeros(len(column), bool)
        self._check_readable(name)
        text = self.text(name)
        readings = Readings(text, "date", self.conventions.date_order)
        values = readings.rows(self._convention(readings, type_))
        return values, text.vocabulary.dates.lacks_century[text.indices]

    def _convention(self, readings: Readings, trained: ColumnType, remedy: str = "") -> str:
        """Refuse a cell that no convention can read, and choose the column's convention."""
        text, known = readings.text, self.conventions
        if not readings.valid:
            row = readings.first_unreadable(known.chosen.get(text.name))
            fault = f"is not a {readings.kind}"
            if own := readings.conventions_for(row):
                usual = "that was asked for" if readings.is_given else "of the other rows"
                fault += f" in the convention {usual}: it can be read only with {MEANINGS[own[0]]}"
                remedy = "Write the whole column in one convention."
            raise self._fault(text.name, row, fault, remedy)
        if text.any(is_error := text.vocabulary.as_numbers.is_error):
            rows = np.flatnonzero(is_error[text.indices])
            notify(errors_sentence(text.name, len(rows), text.cell(rows[0]), known.where(rows[0])))
        return self._chooser.choose(readings, trained)

    @cached_property
    def _chooser(self) -> ConventionChooser:
        written = [name for name, column in self.columns.items() if is_written(column)]
        texts = [self._written_text(name) for name in written if name not in self._categories]
        return ConventionChooser(self.conventions, texts)

    def _written_text(self, name: str) -> TextColumn:
        """Return a column's text, without any typed numbers that stand among it."""
        if (column := self.columns[name]).dtype != MIXED:
            return self.text(name)
        return TextColumn.from_column(parts_of(column)[0].alias(name))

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
