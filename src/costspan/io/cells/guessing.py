"""Deciding what each column is, and whether it is worth learning from."""

import re
from collections.abc import Mapping

import polars as pl

from costspan.exceptions import InputError, closest, notify
from costspan.io.cells.reading import Cells, ColumnType, Readings, has_digits
from costspan.io.cells.text import first_row

Given = Mapping[str, str | ColumnType]
"""Column names with a type, a kind, or ``"use"`` to keep the column whatever it holds."""

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|idx|key|row|unnamed: ?\d+)$|^id[\W_]|^index$)|[a-z]I[dD]$"
)
_FEW_ROWS = 10  # With fewer, distinct values say nothing about being an identifier.


def guess_types(cells: Cells, given: Given) -> dict[str, ColumnType]:
    names = cells.frame.columns
    for name in given.keys() - set(names):
        raise InputError(f"There is no column {name!r}. {closest(name, names)}")
    return {name: guess_type(cells, name, given.get(name)) for name in names}


def guess_type(cells: Cells, name: str, wish: str | ColumnType | None = None) -> ColumnType:
    if isinstance(wish, ColumnType):
        return wish
    kind = _kind(cells.frame[name]) if wish is None or wish == "use" else wish
    if kind == "ignore":
        return ColumnType(
            kind, "left out on request" if wish == "ignore" else "lists or binary data"
        )
    values = cells.read(name, ColumnType(kind))
    if wish is None and (reason := _reason_to_ignore(values, kind)):
        return ColumnType("ignore", reason)
    return ColumnType(kind, cells.conventions.settled.get(name, ""))


def _kind(column: pl.Series) -> str:
    if column.dtype.is_numeric() or column.dtype in (pl.Duration, pl.Time):
        return "number"
    if column.dtype in (pl.Date, pl.Datetime):
        return "date"
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return "ignore"
    for kind in ("number", "date") if has_digits(column) else ():
        readings = Readings(column, kind)
        options = pl.DataFrame(readings.options)
        good = readings.cells.filter(
            options.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        )
        odd = readings.cells.count() - len(good)
        if len(good) <= odd:
            continue
        # Many values beside a word or two are measurements with faults, not categories.
        words = readings.cells.drop_nulls().n_unique() - good.n_unique()
        if odd <= max(1, len(good) // 20) or good.n_unique() > 10 * words:
            return kind
        notify(
            f"Column {column.name!r} mixes {kind}s with text such as "
            f"{column[first_row(readings.strays)]!r}, and is read as categories."
        )
    return "category"


def _reason_to_ignore(values: pl.Series, kind: str) -> str:
    present = values.drop_nulls()
    n, distinct = len(present), present.n_unique()
    if not n or values.n_unique() == 1:
        return "constant" if n else "empty"
    if n < _FEW_ROWS:
        return ""
    named = _ID_NAME.search(values.name) and distinct > n / 2
    if kind == "category":
        wordy = present.str.count_matches(" ").sum() > n
        if named or distinct > n * (0.5 if wordy else 0.9):
            return "free text" if wordy else "identifier"
    elif kind == "number" and (present == present.round()).all():
        ordered = present.is_sorted() or present.is_sorted(descending=True)
        # Measurements this close together would repeat by chance.
        packed = present.sort().diff().sum() < n * max(1, n / 30)
        if named or (distinct == n and (ordered or packed)):
            return "row number or identifier"
    return ""
