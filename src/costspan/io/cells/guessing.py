"""Deciding what each column is, and whether it is worth learning from."""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from costspan.exceptions import InputError, closest, notify
from costspan.io.cells.names import is_positional, positional_name
from costspan.io.cells.reading import LARGEST_EXACT, Cells, ColumnType, Readings, has_digits
from costspan.io.cells.text import categories, first_row

Given = Mapping[str, str | ColumnType]
"""Column names with a type, a kind, or ``"use"`` to keep the column whatever it holds."""

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|idx|key|row|unnamed: ?\d+)$|^id[\W_]|^index$|^__index_level_)"
    r"|[a-z]I[dD]$"
)
_FEW_ROWS = 10  # With fewer, distinct values say nothing about being an identifier.
# A row counter skips the rows that were deleted or held out, which may be a third of them.
# Measurements as close together as that would repeat by chance.
_COUNTER_SPREAD = 1.55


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
    if kind == "number" and wish != "number" and _merges_codes(cells.frame[name], values):
        if wish is None and _is_marked_as_id(name, cells) and cells.frame[name].is_unique().all():
            return ColumnType("ignore", "row number or identifier")
        notify(f"Column {name!r} is read as categories: as numbers, its long codes would merge.")
        return ColumnType("category")
    if wish is None and (reason := _reason_to_ignore(values, kind, _is_marked_as_id(name, cells))):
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


def _merges_codes(column: pl.Series, values: pl.Series) -> bool:
    """Whether reading whole numbers as floats has made different ones equal."""
    huge = (values.abs() >= LARGEST_EXACT).fill_null(False)
    if column.dtype.is_float() or not huge.any():
        return False
    return categories(column.filter(huge)).n_unique() > values.filter(huge).n_unique()


def _is_marked_as_id(name: str, cells: Cells) -> bool:
    """By its name, or by leading zeros, which no amount has."""
    # pandas and R write the index as a first column without a name, beside others that have one.
    if name == positional_name(1) and not all(map(is_positional, cells.frame.columns)):
        return True
    return is_zero_padded(cells.frame[name]) or bool(_ID_NAME.search(name))


def is_zero_padded(column: pl.Series) -> bool:
    return column.dtype == pl.String and column.str.contains(r"^0\d+$").any()


def _reason_to_ignore(values: pl.Series, kind: str, marked_as_id: bool) -> str:
    present = values.drop_nulls()
    n, distinct = len(present), present.n_unique()
    if not n or values.n_unique() == 1:
        return "constant" if n else "empty"
    if n < _FEW_ROWS:
        return ""
    if kind == "category":
        wordy = present.str.count_matches(" ").sum() > n
        if distinct > n * (0.5 if wordy or marked_as_id else 0.9):
            return "free text" if wordy else "identifier"
    elif kind == "number" and distinct == n and (present == present.round()).all():
        counts_rows = np.ptp(present.to_numpy()) < n * _COUNTER_SPREAD
        if marked_as_id or counts_rows:
            return "row number or identifier"
    return ""
