"""Convert between the user's frames and dicts, and the polars frames that costspan works on."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeGuard, TypeVar

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.dependencies import (
    get_pyarrow,
    is_dask_dataframe,
    is_pandas_dataframe,
    is_pandas_series,
)

from costspan.arrays import Array, Features, SupportsArray, Values, dense, is_sparse
from costspan.exceptions import InputError, listing, notify
from costspan.model_selection.held_out import Columns
from costspan.preprocessing.cells.conventions import Conventions
from costspan.preprocessing.cells.guessing import guess_type, written_kind
from costspan.preprocessing.cells.input_warnings import InputWarnings
from costspan.preprocessing.cells.reading import Cells, as_floats
from costspan.preprocessing.cells.typed import column_of, floats_of, shown
from costspan.preprocessing.records import RecordColumns
from costspan.runtime.forks import outside_fork
from costspan.validation import is_missing, refuse_lazy

if TYPE_CHECKING:
    import pandas as pd

    Frame: TypeAlias = pl.DataFrame | pd.DataFrame
else:  # pandas is optional.
    Frame = SupportsArray

FrameKind = TypeVar("FrameKind", covariant=True)
"""The kind of a result's tables: that of pandas if X was pandas, and otherwise that of polars."""
Input: TypeAlias = Features | Cells
"""What a model takes: the user's X, or the cells of a file."""
Records: TypeAlias = Mapping[str, object] | Sequence[Mapping[str, object]]
Column: TypeAlias = "list[object] | pl.Series | pd.Series"
_NUMBERS = (int, float, Decimal, np.floating, np.bool_, np.int64, np.int32)


def is_records(X: object) -> TypeGuard[Records]:
    """Tell whether X is a dict, which is one row, or a list of dicts."""
    if isinstance(X, list | tuple):
        return bool(X) and all(isinstance(row, Mapping) for row in X)
    return isinstance(X, Mapping) and not is_sparse(X)


def collected(X: Input) -> Input:
    """Bring a Dask DataFrame into memory. Return any other X as it is."""
    return X.compute() if is_dask_dataframe(X) else X


def has_no_rows(X: object) -> bool:
    """Tell whether X is an empty frame, matrix or list."""
    shape = getattr(X.frame if isinstance(X, Cells) else X, "shape", None)
    return shape[0] == 0 if shape else isinstance(X, list | tuple) and not X


def needs_encoding(X: Input) -> bool:
    """Tell whether X is a table that holds anything but complete numbers."""
    if is_records(X) or isinstance(X, Cells):
        return True
    if not has_named_columns(X):
        return False
    frame = as_narwhals(X)
    assert frame is not None
    for name, dtype in frame.schema.items():
        if dtype in (nw.Object, nw.Unknown):
            if not all(isinstance(cell, _NUMBERS) for cell in frame.get_column(name).to_list()):
                return True
        elif not (dtype.is_numeric() or dtype == nw.Boolean):
            return True
    try:
        return bool(np.isnan(as_floats_array(X)).any())
    except (TypeError, ValueError, OverflowError):
        return True


def has_named_columns(X: Input) -> bool:
    """Tell whether X is dicts, a file's cells or a frame. A sparse frame counts as a matrix."""
    if is_records(X) or isinstance(X, Cells | pl.DataFrame):
        return True
    return not hasattr(X, "sparse") if is_pandas_dataframe(X) else as_narwhals(X) is not None


def as_floats_array(X: Features) -> Array:
    """Convert numbers to a matrix. Polars goes column by column, which is safe after a fork."""
    if isinstance(X, pl.DataFrame) and X.width:
        return np.column_stack([floats_of(column) for column in X.get_columns()])
    return X.to_numpy(float) if is_pandas_dataframe(X) else np.asarray(X).astype(float, copy=False)


class RawColumns(NamedTuple):
    """The columns of the user's X under their names, each of which is fetched only if needed."""

    names: Collection[str]
    fetch: Callable[[str], Column]
    rows: int
    absent: Mapping[str, str] | None = None
    """As in ``Conventions``."""

    @classmethod
    def from_input(cls, X: Features, expected: Collection[str] = ()) -> "RawColumns":
        """Take X apart. ``expected`` is as in ``RecordColumns``. An array's names are x0 and on."""
        if is_records(X):
            rows, records = [X] if isinstance(X, Mapping) else X, RecordColumns(expected)
            lists = records.gather(rows, "row {}".format)
            return cls(lists, lambda name: _single_values(name, lists), len(rows), records.absent)
        if isinstance(X, pl.DataFrame):
            return cls(X.columns, X.get_column, len(X))
        if is_pandas_dataframe(X):
            labels = dict(zip(_distinct_names(X), X.columns.tolist(), strict=True))
            return cls(labels, lambda name: X[labels[name]], len(X))
        if (frame := as_narwhals(X)) is not None:
            return cls(frame.columns, lambda name: _from_narwhals(frame[name]), len(frame))
        array = dense(X) if is_sparse(X) else np.asarray(X)
        if array.ndim != 2:
            raise InputError(
                f"X has shape {array.shape}. Reshape your data to 2d, or give a data frame."
            )
        columns = {f"x{j}": column for j, column in enumerate(array.T)}
        return cls(columns, lambda name: _from_array(columns[name]), len(array))

    def column(self, name: str | None) -> Column:
        """Return the named column or, for None, one of missing values."""
        return [None] * self.rows if name is None else self.fetch(name)

    def frame(self, found: Mapping[str, str | None] | None = None) -> pl.DataFrame:
        """Convert to polars all the columns, or the one that ``found`` gives for each name.

        It goes column by column, so that PyArrow is not needed.
        """
        columns = []
        for name, at in (found or {name: name for name in self.names}).items():
            try:
                columns.append(_as_series(self.column(at)).alias(name))
            except UnicodeError as error:
                raise InputError(
                    f"Column {name!a} holds broken Unicode: {error}. Decode its source again, "
                    "with the right encoding."
                ) from None
        return pl.DataFrame(columns)


def as_cells(X: Input, decimal: str | None = None, date_order: str | None = None) -> Cells:
    """Wrap X so that its columns can be read as numbers, dates or categories."""
    if isinstance(X, Cells):
        return X
    raw = RawColumns.from_input(X)
    return Cells(raw.frame(), Conventions(decimal, date_order, absent=raw.absent))


@contextmanager
def counting_warnings(X: Input, rows: int) -> Iterator[InputWarnings]:
    """Yield the counts to which warnings about X are added.

    A file's counts add up until its reader reports them. Any others are reported on leaving.
    """
    of_file = X.conventions.input_warnings if isinstance(X, Cells) else None
    input_warnings = of_file or InputWarnings()
    input_warnings.rows += rows
    yield input_warnings
    if of_file is None:
        input_warnings.report()


def as_polars(X: Features) -> pl.DataFrame:
    """Convert X to a polars frame."""
    return X if isinstance(X, pl.DataFrame) else RawColumns.from_input(X).frame()


def column_names(X: Input | None) -> list[str]:
    """Return the names of X's columns. An array has none."""
    if isinstance(X, Cells):
        return X.frame.columns
    if is_records(X):
        return list(RawColumns.from_input(X).names)
    frame = as_narwhals(X)
    return [] if frame is None else frame.columns


def only_columns(X: Input, names: Sequence[str]) -> Input:
    """Drop a frame's other columns, which then need no converting. Return any other X as it is."""
    if isinstance(X, pl.DataFrame):
        return pl.DataFrame([X.get_column(name) for name in names])
    frame = None if isinstance(X, Cells) or is_records(X) else as_narwhals(X)
    return X if frame is None else frame[:, list(names)].to_native()


def as_times(time: Values | None) -> Values | None:
    """Convert times that would otherwise sort wrongly: text, and ordered categories."""
    values = np.asarray(time)
    if order := category_order(time):
        ranks = {category: rank for rank, category in enumerate(order)}
        return np.array([ranks.get(value, np.nan) for value in np.asarray(time, object)])
    if values.ndim != 1 or not any(isinstance(value, str) for value in values[:100]):
        return time
    return outside_fork(partial(_written_times, values))


def _written_times(values: Array) -> Array:
    cells = as_cells(pl.DataFrame({"time": _from_array(values)}))
    try:
        type_ = guess_type(cells, "time", written_kind(cells, "time"))
    except InputError as error:  # Its remedy is for a column of X.
        fault, _, _ = str(error).partition(". ")
        raise InputError(f"{fault}. Convert time to numbers or dates first.") from None
    if type_.kind != "category":
        return as_floats(cells.read("time", type_)).to_numpy()
    first = listing(sorted(set(map(str, values))), 4)
    notify(
        f"time is text, so it is put in alphabetical order: {first}. "
        "If that is not the order in time, give numbers, dates or an ordered category."
    )
    return values


def category_order(column: Values | None) -> list[object]:
    """List the categories of an ordered type of pandas or polars. Any other column has none."""
    dtype: Any = getattr(column, "dtype", None)
    return list(dtype.categories) if getattr(dtype, "ordered", isinstance(dtype, pl.Enum)) else []


def index_of(X: object) -> "pd.Index | None":
    """Return the index of a pandas object, or None for anything else."""
    return X.index if is_pandas_dataframe(X) or is_pandas_series(X) else None


def result_table(columns: Columns, index: "pd.Index | None", actions: Array | None = None) -> Frame:
    """Make a table with a row for each row of X: in pandas if there is an index, else in polars."""
    if index is not None:
        import pandas as pd

        return pd.DataFrame(dict(columns), index=index)
    if actions is not None and len(set(map(type, actions.tolist()))) > 1:
        # A column of polars cannot mix types.
        named = columns.keys() & {"prediction", "recommended", "rather_than"}
        columns = {**columns, **{name: columns[name].astype(str) for name in named}}
    return pl.DataFrame({k: _for_polars(v) for k, v in columns.items()})


def _for_polars(values: Array) -> Array | pl.Series:
    """Convert an array of objects, so that text stays text even if every cell is missing."""
    if values.dtype != object:
        return values
    column = pl.Series(values.tolist())
    return pl.Series(values.tolist(), dtype=pl.String) if column.dtype == pl.Null else column


def summary_table(columns: Columns, as_pandas: bool) -> Frame:
    """Make a table whose rows are not those of X. NaN stands for a missing value."""
    if as_pandas:
        import pandas as pd

        return pd.DataFrame(dict(columns))
    return pl.DataFrame([pl.Series(k, v, nan_to_null=True) for k, v in columns.items()])


def to_records(table: Frame) -> list[dict[str, Any]]:
    """Convert a table to a list of dicts, with None for a missing value."""
    records = nw.from_native(table, eager_only=True).rows(named=True)
    return [{k: None if is_missing(cell) else cell for k, cell in row.items()} for row in records]


def as_narwhals(X: object) -> nw.DataFrame | None:
    """Wrap any data frame in narwhals' common interface. Return None if X is not a frame."""
    if is_pandas_dataframe(X):
        names = _distinct_names(X)
        X = X if names == list(X.columns) else X.set_axis(names, axis="columns")
    refuse_lazy(X)
    if (pyarrow := get_pyarrow()) and isinstance(X, pyarrow.RecordBatch):
        X = pyarrow.table(X)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def _distinct_names(frame: "pd.DataFrame") -> list[str]:
    names = [str(name) for name in frame.columns.tolist()]
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"X has several columns named {listing(repeated)}. Rename or drop them.")
    return names


def _single_values(name: str, columns: Mapping[str, list[object]]) -> list[object]:
    for type_ in set(map(type, columns[name])):
        if issubclass(type_, Sized) and not issubclass(type_, str | bytes):
            raise InputError(
                f"{name!r} holds a {type_.__name__}, but a dict is one row, with one value for "
                "each column. For several rows, give a list of dicts or a data frame."
            )
    return columns[name]


def _as_series(column: Column) -> pl.Series:
    if isinstance(column, pl.Series):
        return column
    if isinstance(column, list):
        return _from_objects(column)
    return _from_narwhals(nw.from_native(column, series_only=True))


def _from_objects(values: Iterable[object]) -> pl.Series:
    return column_of([None if is_missing(value) else value for value in values])


def _from_array(column: Array) -> pl.Series:
    return pl.Series(column) if column.dtype.kind in "fiub" else _from_objects(column)


def _from_narwhals(column: nw.Series) -> pl.Series:
    missing = column.is_null().to_numpy()
    if column.dtype.is_integer():  # Floats would merge long codes.
        return pl.Series(column.fill_null(0).to_numpy()).scatter(np.flatnonzero(missing), None)
    if column.dtype.is_numeric():
        return pl.Series(column.cast(nw.Float64).to_numpy())
    if column.dtype == nw.Datetime:
        return pl.Series(column.to_numpy().astype("M8[ms]"))
    if column.dtype == nw.Duration:
        return pl.Series(column.to_numpy() / np.timedelta64(1, "s"), nan_to_null=True)
    cells = np.fromiter(column.to_list(), object, len(column))
    cells[missing] = None
    typed = column_of(cells.tolist())
    return shown(typed).cast(pl.Categorical) if column.dtype in (nw.Categorical, nw.Enum) else typed
