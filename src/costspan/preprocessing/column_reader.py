"""Read the columns that a fitted model needs, by name, from a data frame or from dicts.

Cells that already hold numbers, dates or known categories are read directly, without polars. That
is far faster for a few rows, and safe after a fork. The direct readers give what the ``cells``
package would, or raise ``NotPlain``, which leaves the reading and any message to that package.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from typing import Any, Self, TypeGuard, TypeVar

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series

from costspan.arrays import Array
from costspan.exceptions import InputError
from costspan.preprocessing.cells.column_type import CASE_SENSITIVE, NUMBER, ColumnType
from costspan.preprocessing.cells.conventions import Conventions
from costspan.preprocessing.cells.guessing import written_kind
from costspan.preprocessing.cells.numbers import PERCENT, check_unit
from costspan.preprocessing.cells.reading import DAY, LARGEST, Cells, as_floats
from costspan.preprocessing.cells.text import (
    AS_WRITTEN,
    ISO_DATE,
    find_columns,
    key_of_text,
    match_columns,
)
from costspan.preprocessing.cells.typed import floats_of, shown
from costspan.preprocessing.frames import (
    Column,
    Frame,
    Input,
    RawColumns,
    as_floats_array,
    is_records,
)
from costspan.preprocessing.typed_columns import CategoryCode, Codes
from costspan.runtime.forks import outside_fork
from costspan.validation import is_missing

Result = TypeVar("Result")
_NUMBERS = {int, float, np.int32, np.int64, np.float32, np.float64}
_TRUTHS = {bool, np.bool_}
_NONE = type(None)
_PANDAS_TEXT, _FEW = ("str", "string", "category"), 500  # More such cells are faster factorised.
_WRITTEN_IN_FULL = 1e15  # Larger floats are written with an exponent, which libraries spell apart.


class NotPlain(Exception):
    """The input cannot be read directly, because it needs interpreting or has a fault."""


def read_numbers(column: Column, or_truths: bool = False) -> Array | list[float]:
    """Read a column of numbers, with NaN where missing. ``or_truths`` admits booleans too."""
    if not isinstance(column, list) and _is_numeric(_kind(column.dtype), or_truths):
        return _bounded(
            floats_of(column) if isinstance(column, pl.Series) else column.to_numpy(float)
        )
    cells = listed(column)
    if len(cells) == 1 and type(cells[0]) in _NUMBERS and abs(cells[0]) <= _WRITTEN_IN_FULL:
        return cells  # One dict is the commonest request, and this saves it the checks below.
    types = set(map(type, cells)) - {_NONE}
    if not (types <= _NUMBERS or (or_truths and types <= _TRUTHS)):
        raise NotPlain
    if any(cell is not None and abs(cell) > _WRITTEN_IN_FULL for cell in cells):
        raise NotPlain  # It may be a long code, or infinite.
    return [np.nan if cell is None else cell for cell in cells]


def _is_pandas_or_polars(X: Input) -> TypeGuard[Frame]:
    return isinstance(X, pl.DataFrame) or is_pandas_dataframe(X)


def _is_numeric_frame_of(
    X: Input, names: Sequence[str], or_truths: Sequence[bool]
) -> TypeGuard[Frame]:
    """Tell whether X is a frame of these columns and no others, in order, and all are numbers."""
    if not _is_pandas_or_polars(X) or list(map(str, X.columns)) != list(names):
        return False
    return all(map(_is_numeric, map(_kind, X.dtypes), or_truths))


def _is_numeric(kind: str, or_truths: bool) -> bool:
    return kind in "fiu" or (or_truths and kind == "b")


def _bounded(values: Array) -> Array:
    if (np.abs(values) > LARGEST).any():
        raise NotPlain
    return values


def read_days(column: Column) -> Array:
    """Read a column of dates as days since 1970, with NaN where missing."""
    if not isinstance(column, list) and _kind(column.dtype) == "M":
        moments = column.to_numpy().astype("M8[ms]")
    else:
        try:
            moments = np.array(list(map(_moment, listed(column))), "M8[ms]")
        except ValueError:  # There is no such day.
            raise NotPlain from None
    return np.where(np.isnat(moments), np.nan, moments.view(np.int64) / DAY)


def _moment(cell: object) -> object:
    if is_missing(cell):
        return None
    is_naive = type(cell) is date or (type(cell) is datetime and cell.tzinfo is None)
    if is_naive or (isinstance(cell, str) and ISO_DATE.fullmatch(cell)):
        return cell
    raise NotPlain


def read_category_indices(
    column: Column, type_: ColumnType, known: Mapping[str, int]
) -> Array | list[float]:
    """Read each cell's index among the ``known`` categories: -1 if unseen, NaN if missing."""
    if len(column) > _FEW and is_pandas_series(column) and column.dtype.name in _PANDAS_TEXT:
        indices, values = column.factorize()  # A missing value gets the index -1.
        return np.append(read_category_indices(values.to_list(), type_, known), np.nan)[indices]
    cells, case_sensitive = listed(column), type_.detail == CASE_SENSITIVE

    def index(cell: object) -> float:
        key = _key(cell, case_sensitive)
        return np.nan if key is None else known.get(key, -1)

    if len(cells) == 1:
        return [index(cells[0])]
    try:
        distinct = dict.fromkeys(cells)
    except TypeError:  # A cell holds a list.
        raise NotPlain from None
    index_of_cell = {cell: index(cell) for cell in distinct}
    if 0 in distinct or 1 in distinct:  # To a dict, True is 1. As categories they differ.
        types = set(map(type, cells))
        if types & _TRUTHS and types & _NUMBERS:
            raise NotPlain
    return np.fromiter(map(index_of_cell.__getitem__, cells), float, len(cells))


def _key(cell: object, case_sensitive: bool) -> str | None:
    if isinstance(cell, str):
        if cell.isprintable():
            return key_of_text(cell, case_sensitive)
    elif is_missing(cell):
        return None
    elif not case_sensitive and (type(cell) in _TRUTHS or _is_small_and_whole(cell)):
        return key_of_text(str(cell), case_sensitive)
    raise NotPlain


def _is_small_and_whole(cell: Any) -> bool:
    if type(cell) not in _NUMBERS:
        return False
    return bool(-_WRITTEN_IN_FULL < cell < _WRITTEN_IN_FULL) and float(cell).is_integer()


def _kind(dtype: object) -> str:
    """Return NumPy's letter for a type of pandas or polars, or "O" if NumPy has no such type."""
    if isinstance(dtype, np.dtype):
        return dtype.kind
    if isinstance(dtype, pl.Date | pl.Datetime):
        return "M"
    if isinstance(dtype, pl.DataType) and dtype.is_numeric():
        return "f"
    return "b" if isinstance(dtype, pl.Boolean) else "O"


def listed(column: Column) -> list:
    """Return the column's cells as a list."""
    return column if isinstance(column, list) else column.to_list()


@dataclass(frozen=True)
class ColumnReader:
    """Reads columns as training did: directly if their cells are plain, and else as text."""

    types: Mapping[str, ColumnType]
    """All the columns of training. There are none while training is still to come."""
    decimal: str | None = None
    date_order: str | None = None

    def values(self, X: Input, codes: Codes) -> Array:
        """Read the columns of ``codes``, in shape (n_rows, n_columns), with NaN where missing.

        A date becomes its days since 1970, and a category its index, or -1 if it is unseen.
        """
        with suppress(NotPlain):
            found = []
            for column, (name, code) in zip(self._plain(X, codes), codes.items(), strict=True):
                type_ = self.types[name]
                if isinstance(code, CategoryCode):
                    found.append(read_category_indices(column, type_, code.indices))
                elif type_.kind == "date":
                    found.append(read_days(column))
                else:
                    found.append(read_numbers(column, type_.is_binary))
            return self._checked(codes, found)
        return self._through_cells(X, partial(self._interpreted_values, X, codes))

    def amounts(self, X: Input, names: Sequence[str], remedy: str = "") -> Array:
        """Read columns of numbers, in shape (n_rows, n_columns), with true as 1.

        ``remedy`` ends the error for a cell that is not a number.
        """
        with suppress(NotPlain):
            types = (self.types.get(name, NUMBER) for name in names)
            takes_truths = [type_.is_binary or not type_.largest for type_ in types]
            if _is_numeric_frame_of(X, names, takes_truths):  # Then a wide frame is read at once.
                return self._checked(names, _bounded(as_floats_array(X)).T)
            found = list(map(read_numbers, self._plain(X, names), takes_truths))
            return self._checked(names, found)
        return self._through_cells(X, partial(self._interpreted_amounts, X, names, remedy))

    def keys(self, X: Input, name: str) -> Array:
        """Read a column as the keys of categories, in an array of text with "" where missing."""
        is_case_sensitive = self.types.get(name, NUMBER).detail == CASE_SENSITIVE
        try:
            cells = listed(self._plain(X, [name])[0])
            found = {cell: _key(cell, is_case_sensitive) for cell in dict.fromkeys(cells)}
            keys = list(map(found.__getitem__, cells))
        except (NotPlain, TypeError):
            type_ = ColumnType("category", CASE_SENSITIVE * is_case_sensitive)
            keys = self._through_cells(X, partial(self._interpreted, X, name, type_))
        mark = AS_WRITTEN * is_case_sensitive
        return np.array([mark + key if key else "" for key in keys], str)

    def dates(self, X: Input, name: str) -> Array:
        """Read a column of dates as text in ISO form, with "" where missing."""
        try:
            days = read_days(self._plain(X, [name])[0])
        except NotPlain:
            type_ = self.types.get(name, NUMBER)
            type_ = type_ if type_.kind == "date" else ColumnType("date")
            days = np.array(
                self._through_cells(X, partial(self._interpreted, X, name, type_)), float
            )
        distinct, indices = np.unique(days, return_inverse=True)
        texts = np.datetime_as_string((distinct * DAY).round().astype("M8[ms]"), "auto").tolist()
        return np.array(["" if text == "NaT" else text for text in texts], str)[indices]

    def kind_of(self, X: Input, name: str) -> str:
        """Tell whether a column holds numbers, dates or categories: in training, or else in X."""
        type_ = self.types.get(name, NUMBER)
        if type_.kind in ("date", "category") or type_.largest:
            return type_.kind
        with suppress(NotPlain):
            read_numbers(self._plain(X, [name])[0])
            return "number"
        return self._through_cells(X, partial(self._written_kind, X, name))

    def texts(self, X: Input, name: str) -> list[object] | None:
        """Return the cells of a column of free text, or None if X lacks that column."""
        if isinstance(X, Cells):
            found = match_columns(self.types, X.columns).get(name)
            return None if found is None else shown(X.columns[found]).to_list()
        if isinstance(X, Mapping) and name in X:
            return [X[name]]
        raw = RawColumns.from_input(X, self.types)
        found = match_columns(self.types, raw.names).get(name)
        return None if found is None else listed(raw.column(found))

    def written(self, X: Input, names: Sequence[str]) -> list[list[object]]:
        """Return the cells of the named columns as the user wrote them."""
        with suppress(NotPlain):
            return list(map(listed, self._plain(X, names)))
        cells = self._cells(X, names)
        return [shown(cells.columns[name]).to_list() for name in names]

    def parsed(self, X: Input, names: Sequence[str]) -> pl.DataFrame:
        """Read the named columns as floats, or as the keys of categories."""
        cells = self._cells(X, names)
        return pl.DataFrame([as_floats(cells.read(name, self.types[name])) for name in names])

    def with_amounts(self, columns: Mapping[str, Array]) -> Self:
        """Return a reader that knows these training columns as numbers, with their ranges."""
        types = dict(self.types)
        for name, values in columns.items():
            known = types.get(name, NUMBER)
            types[name] = (known if known.kind == "number" else NUMBER).with_range(values)
        return replace(self, types=types)

    def _plain(self, X: Input, names: Collection[str]) -> list[Column]:
        """Pick the named columns out of dicts, or out of a pandas or polars frame."""
        if is_records(X):
            rows, needed = [X] if isinstance(X, Mapping) else X, set(names)
            if all(row.keys() >= needed for row in rows):
                return [[row[name] for row in rows] for name in names]
        elif not _is_pandas_or_polars(X):
            raise NotPlain
        raw = RawColumns.from_input(X, self.types)
        return list(map(raw.column, self._find(names, raw.names, raw.absent).values()))

    def _cells(self, X: Input, names: Sequence[str]) -> Cells:
        """Return the named columns and the others in use, under the names of training.

        The others may show how the named ones are written, unless they hold categories.
        """
        categories = dict.fromkeys(n for n, type_ in self.types.items() if type_.kind == "category")
        if isinstance(X, Cells):
            found = self._find(names, X.columns, X.conventions.absent, with_others=True)
            return X.select(found, categories)
        raw = RawColumns.from_input(X, self.types)
        found = self._find(names, raw.names, raw.absent, with_others=True)
        conventions = Conventions(self.decimal, self.date_order, absent=raw.absent)
        return Cells(raw.frame(found), conventions, categories)

    def _find(
        self,
        names: Collection[str],
        present: Collection[str],
        absent: Mapping[str, str] | None,
        with_others: bool = False,
    ) -> Mapping[str, str | None]:
        """Find the column for each name, or None for an optional key that no record has.

        ``absent`` is as in ``Conventions``. ``with_others`` adds any other columns that are in use.
        """
        optional = [
            n for n in names if absent is not None and self.types.get(n, NUMBER).is_optional
        ]
        found = find_columns([name for name in names if name not in optional], present, self.types)
        for name, key in found.items():
            if absent and key in absent:
                raise InputError(
                    f"The model needs the column {name!r}, which {absent[key]} lacks. Add the key, "
                    "with None or null for a missing value, or correct its spelling."
                )
        if not (optional or with_others):
            return found
        used = [name for name, type_ in self.types.items() if type_.kind not in ("ignore", "text")]
        matches = match_columns(dict.fromkeys([*(self.types or present), *optional]), present)
        others = {n: matches[n] for n in used or present if n in matches} if with_others else {}
        return others | {name: found.get(name, matches.get(name)) for name in names}

    def _checked(
        self, names: Collection[str], columns: Array | Sequence[Array | list[float]]
    ) -> Array:
        values = np.array(columns, float)
        for name, column in zip(names, values, strict=True):
            if (type_ := self.types.get(name)) and type_.unit == PERCENT:
                check_unit(name, column, None, type_.unit, type_.size)
        return values.T

    @staticmethod
    def _through_cells(X: Input, task: Callable[[], Result]) -> Result:
        """Run a task that needs polars. A file's cells have been through polars here already."""
        return task() if isinstance(X, Cells) else outside_fork(task)

    def _interpreted(self, X: Input, name: str, type_: ColumnType) -> list:
        return as_floats(self._cells(X, [name]).read(name, type_)).to_list()

    def _written_kind(self, X: Input, name: str) -> str:
        return written_kind(self._cells(X, [name]), name)

    def _interpreted_values(self, X: Input, codes: Codes) -> Array:
        return values_of(self.parsed(X, list(codes)), codes)

    def _interpreted_amounts(self, X: Input, names: Sequence[str], remedy: str) -> Array:
        cells = self._cells(X, names)
        columns = [cells.numbers(name, self.types.get(name), remedy) for name in names]
        return np.array([column.to_numpy() for column in columns]).T


def values_of(parsed: pl.DataFrame, codes: Codes) -> Array:
    """Convert what :meth:`ColumnReader.parsed` gives to what :meth:`ColumnReader.values` does."""
    values = np.empty((len(parsed), len(codes)), order="F")
    for j, (name, code) in enumerate(codes.items()):
        column = parsed.get_column(name)
        values[:, j] = (
            code.indices_of(column) if isinstance(code, CategoryCode) else column.to_numpy()
        )
        if column.has_nulls():
            values[column.is_null().to_numpy(), j] = np.nan
    return values
