"""Deciding what each column is, and reading it that way."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from costspan.exceptions import InputError, closest, listing, notify
from costspan.io.cells import dates, numbers
from costspan.io.cells.text import categories, first_row, tidy
from costspan.validation import check_choice

KINDS = ("number", "date", "category", "ignore")
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|index|idx|key|row|unnamed: ?\d+)$|^id[\W_])|[a-z]I[dD]$"
)
_FEW_ROWS = 10  # With fewer, distinct values say nothing about being an identifier.


@dataclass(frozen=True)
class ColumnType:
    """``detail`` is a number's decimal mark, a date's order, or why a column is ignored.

    It is empty when no cell depends on it.
    """

    kind: str
    detail: str = ""

    def __post_init__(self) -> None:
        check_choice(self.kind, "type", KINDS)


@dataclass(frozen=True)
class Conventions:
    """What the user has said about a table, and how to name a row in a message."""

    decimal: str | None = None
    date_order: str | None = None
    separator: str | None = None
    where: Callable[[int], str] = field(default="row {}".format)

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice(self.decimal, "decimal", numbers.MARKS)
        if self.date_order is not None:
            check_choice(self.date_order, "date_order", dates.ORDERS)


class _Readings:
    """A text column's values under each convention that could apply to it."""

    def __init__(self, column: pl.Series, kind: str, conventions: Conventions) -> None:
        self.column, self.kind, self.conventions = column, kind, conventions
        given = conventions.decimal if kind == "number" else conventions.date_order
        quick = numbers.plain(column) if kind == "number" and given != "," else None
        if quick is not None and not column.str.contains(r"^[-+]?[1-9]\d{0,2}\.\d{3}$").any():
            self.options, self.cells = {".": quick}, quick
            self.telling = bool(column.str.contains(".", literal=True).any())
            return
        self.cells = tidy(column)
        if kind == "number":
            bare = numbers.bare(self.cells)
            self.options = {
                m: numbers.parse(bare, m) for m in ([given] if given else numbers.MARKS)
            }
        else:
            fields = dates.split(self.cells)
            self.options = {
                o: dates.parse(fields, o) for o in ([given] if given else dates.ORDERS[::-1])
            }
        first, *others = self.options.values()
        self.telling = bool(given) or any(not first.equals(other) for other in others)

    def strays(self) -> pl.Series:
        """The cells that the best convention cannot read."""
        return (
            min(self.options.values(), key=pl.Series.null_count).is_null()
            & self.cells.is_not_null()
        )

    def valid(self) -> list[str]:
        """The conventions that read every cell, one for each distinct result."""
        fitting: list[str] = []
        for name, values in self.options.items():
            whole = values.null_count() == self.cells.null_count()
            if whole and not any(values.equals(self.options[other]) for other in fitting):
                fitting.append(name)
        # A two-digit year comes last unless nothing else fits.
        return [name for name in fitting if name != "ymd"] or fitting

    def settle(self, preferred: Collection[str]) -> str:
        """The convention to use, or an error that names the cell at fault."""
        valid, name = self.valid(), self.column.name
        if not valid:
            raise self._blame(first_row(self.strays()), f"is not a {self.kind}", _mend(name))
        if self.cells.dtype == pl.String and len(signs := numbers.currencies(self.cells)) > 1:
            raise InputError(
                f"Column {name!r} mixes the currencies {listing(signs)}. Convert them to one."
            )
        if len(valid) == 1:
            return valid[0]
        if len(agreed := [option for option in valid if option in preferred]) == 1:
            return agreed[0]
        row = first_row(self.options[valid[0]] != self.options[valid[1]])
        if self.kind == "date":
            raise self._blame(
                row, "may be day first or month first", "Say which: --date-order dmy or mdy."
            )
        dotted, separator = "." in self.column[row], self.conventions.separator
        # Fixed decimals mark every cell, whereas grouping leaves small numbers unmarked.
        if dotted and separator != ";" and self.cells.str.contains(".", literal=True).all():
            return "."
        if dotted and separator in (",", None):
            notify(
                f"Column {name!r}: {self.column[row]} is read with a decimal point (--decimal , overrides)."
            )
            return "."
        raise self._blame(
            row,
            "may hold a decimal mark or a thousands mark",
            "Name the decimal mark: --decimal . or --decimal ,",
        )

    def _blame(self, row: int, fault: str, remedy: str) -> InputError:
        return _cell_error(self.column, row, fault, remedy, self.conventions)


def _cell_error(
    column: pl.Series, row: int, fault: str, remedy: str, conventions: Conventions
) -> InputError:
    value = str(column[row])[:60]
    return InputError(
        f"In {conventions.where(row)}, column {column.name!r}, {value!r} {fault}. {remedy}"
    )


def _mend(name: str) -> str:
    return (
        "Correct or empty the cell; or, when training, read the column as text "
        f"(--type '{name}=category') or leave it out (--ignore)."
    )


class Typing:
    """Works out the type of each column of a frame.

    ``given`` maps names to a type, to a kind, or to ``"use"`` to keep a column whatever it holds.
    """

    def __init__(
        self,
        frame: pl.DataFrame,
        conventions: Conventions,
        given: Mapping[str, str | ColumnType] | None = None,
    ) -> None:
        self.frame, self.conventions, self.given = frame, conventions, dict(given or {})
        for name in self.given.keys() - set(frame.columns):
            raise InputError(f"There is no column {name!r}. {closest(name, frame.columns)}")

    def of_all(self) -> dict[str, ColumnType]:
        return {name: self.of(name) for name in self.frame.columns}

    def of(self, name: str) -> ColumnType:
        column, wish = self.frame[name], self.given.get(name, "use")
        if isinstance(wish, ColumnType):
            return wish
        kind, readings = _guess(column, self.conventions) if wish == "use" else (wish, None)
        type_ = ColumnType(kind, "left out on request" if wish == "ignore" else "")
        if kind in ("number", "date") and column.dtype == pl.String:
            readings = readings or _Readings(column, kind, self.conventions)
            detail = readings.settle(self._shown if len(readings.valid()) > 1 else ())
            type_ = ColumnType(kind, detail if readings.telling else "")
        reason = name not in self.given and _reason_to_ignore(column, type_, self.conventions)
        return ColumnType("ignore", reason) if reason else type_

    @cached_property
    def _shown(self) -> set[str]:
        """The file's conventions, as shown by the columns that can be read in one way only."""
        columns = [column for column in self.frame if column.dtype == pl.String]
        readings = (
            _Readings(c, kind, self.conventions) for c in columns for kind in ("number", "date")
        )
        return {r.valid()[0] for r in readings if r.telling and len(r.valid()) == 1}


def _guess(column: pl.Series, conventions: Conventions) -> tuple[str, _Readings | None]:
    if column.dtype.is_numeric() or column.dtype in (pl.Duration, pl.Time):
        return "number", None
    if column.dtype in (pl.Date, pl.Datetime):
        return "date", None
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return "ignore", None
    if column.dtype != pl.String:
        return "category", None
    for kind in ("number", "date"):
        # The kind is guessed under every convention, so that a wrong flag is an error later.
        readings = _Readings(
            column, kind, Conventions(separator=conventions.separator, where=conventions.where)
        )
        readable = pl.DataFrame(
            {str(k): v.is_not_null() for k, v in enumerate(readings.options.values())}
        )
        good = readings.cells.filter(readable.select(pl.any_horizontal(pl.all())).to_series())
        present = readings.cells.count()
        odd = present - len(good)
        if len(good) <= odd:
            continue
        # Many values beside a word or two are measurements with faults, not categories.
        words = readings.cells.drop_nulls().n_unique() - good.n_unique()
        if odd <= max(1, present // 20) or good.n_unique() > 10 * words:
            flagged = conventions.decimal or conventions.date_order
            return kind, None if flagged else readings
        notify(
            f"Column {column.name!r} mixes {kind}s with text such as "
            f"{column[first_row(readings.strays())]!r}, and is read as categories."
        )
    return "category", None


def _reason_to_ignore(column: pl.Series, type_: ColumnType, conventions: Conventions) -> str:
    if type_.kind == "ignore":
        return "lists or binary data"
    values = read_column(column, type_, conventions)
    present = values.drop_nulls()
    n, distinct = len(present), present.n_unique()
    if not n or values.n_unique() == 1:
        return "constant" if n else "empty"
    if n < _FEW_ROWS:
        return ""
    named = _ID_NAME.search(column.name) and distinct > n / 2
    if type_.kind == "category":
        wordy = present.str.count_matches(" ").sum() > 2 * n
        if named or distinct > n * (0.5 if wordy else 0.9):
            return "free text" if wordy else "identifier"
    elif type_.kind == "number" and (present == present.round()).all():
        ordered = present.is_sorted() or present.is_sorted(descending=True)
        packed = distinct == n and present.sort().diff().sum() < (1.5 * n if n > 50 else n)
        if named or packed or (distinct == n and ordered):
            return "row number or identifier"
    return ""


def read_column(column: pl.Series, type_: ColumnType, conventions: Conventions) -> pl.Series:
    """Floats for numbers and dates, keys for categories, and null for gaps."""
    if type_.kind == "category":
        return categories(column)
    if column.dtype in (pl.Date, pl.Datetime):
        return dates.from_temporal(column)
    if column.dtype in (pl.Duration, pl.Time):
        return (
            column - pl.time(0) if column.dtype == pl.Time else column
        ).dt.total_milliseconds() / 1000
    if column.dtype.is_numeric() or column.dtype == pl.Null:
        values = column.cast(pl.Float64).fill_nan(None)
        if (huge := values.abs() > 1e150).any():
            raise _cell_error(
                column, first_row(huge), "is too large", _mend(column.name), conventions
            )
        return values
    readings = _Readings(column.cast(pl.String), type_.kind, conventions)
    values = readings.options[readings.settle([type_.detail])].alias(column.name)
    return read_column(values, type_, conventions)


def find_column(name: str, columns: Collection[str]) -> str | None:
    """The column of that name or, failing that, the only one that differs just in case or spaces."""
    if name in columns:
        return name
    alike = [c for c in columns if c.casefold().split() == name.casefold().split()]
    return alike[0] if len(alike) == 1 else None


def select_columns(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """The columns that a model needs, under the names that it knows them by."""
    present = dict.fromkeys(frame.columns)
    found = {name: find_column(name, present) for name in names}
    if missing := [name for name, match in found.items() if match is None]:
        spare = [name for name in present if name not in set(found.values())]
        raise InputError(
            f"The model needs the column{'s' * (len(missing) > 1)} {listing(missing)}, which the "
            f"data lack. Add or rename it; unused columns: {listing(spare) or 'none'}."
        )
    return pl.DataFrame({name: frame[str(match)] for name, match in found.items()})
