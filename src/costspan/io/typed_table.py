"""Read a file into a typed frame, and describe how it was read so that the user can check."""

import logging
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from costspan.arrays import dense
from costspan.exceptions import InputError, notify, without_notices
from costspan.io.readers import ReadOptions, Table, read_file
from costspan.io.readers.table import column_names
from costspan.preprocessing.cells.ambiguity import MEANINGS
from costspan.preprocessing.cells.column_type import CASE_SENSITIVE, ColumnType
from costspan.preprocessing.cells.guessing import guess_type, guess_types, has_any
from costspan.preprocessing.cells.numbers import TIME
from costspan.preprocessing.cells.reading import Cells
from costspan.preprocessing.cells.text_column import TextColumn
from costspan.preprocessing.cells.typed import MIXED, shown
from costspan.runtime.forks import outside_fork
from costspan.runtime.size_limits import check_columns, check_memory

_PLAIN_CSV = {"format": "csv", "encoding": "utf-8", "separator": ",", "header": "line 1"}
_LABEL_NAMES = {"class", "target", "label", "outcome", "result", "diagnosis", "response", "y"}
_EVENTS = {
    *("defaulted", "fraud", "fraudulent", "churn", "churned", "attrition", "exited", "survived"),
    *("died", "death", "disease", "sick", "malignant", "spam", "defect", "defects", "anomaly"),
}
"""Words that, as the name or a value of a column with two values, make it a likely label."""
_OUTCOMES = {"bad", "default", "positive", "failure", "failed", "approved", "converted", "won"}
"""Words that do so only as a name, since many features have them among their values."""
_FILLERS = {"is", "was", "has", "did", "flag", "status"}
_MOST_CLASSES = 50


@dataclass(frozen=True)
class ColumnSummary:
    """How one column is read, as ``costspan inspect`` shows it."""

    name: str
    type: str
    """A kind of ``ColumnType``, or "unreadable" with the fault as its ``detail``."""
    detail: str
    gaps: int
    """The number of missing values. The JSON of ``inspect`` has it under this name."""
    distinct: int
    examples: list[str]


def summarise(table: Table, name: str, request: str | ColumnType | None) -> ColumnSummary:
    """Describe a column, even one that cannot be read, since the user wants to find such faults."""
    cells = table.cells
    try:
        type_ = guess_type(cells, name, request, with_text=True)
        kind, detail = type_.kind, "time, in seconds" if type_.unit == TIME else type_.detail
        values = cells.text(name).keys() if kind == "ignore" else cells.read(name, type_)
    except InputError as error:
        kind, detail, values = "unreadable", str(error), cells.text(name).keys()
    filled = cells.columns[name].filter(values.is_not_null())
    return ColumnSummary(
        name=name,
        type=kind,
        detail=detail,
        gaps=values.null_count(),
        distinct=values.n_unique() - values.has_nulls(),
        examples=[cell[:24] for cell in shown(filled.unique(maintain_order=True).head(3))],
    )


def likely_target(table: Table, columns: Sequence[ColumnSummary]) -> str | None:
    """Return the column that the format, its name or its values mark as the label, if any.

    Features may have such names too, so most of them count only in the first or the last column.
    """
    if table.label_is_last:
        return columns[-1].name
    used = [column for column in columns if column.type != "ignore"]
    ends = [column for column in used[-1:] + used[:1] if 2 <= column.distinct <= _MOST_CLASSES]
    by_strength = (
        (column.name for column in used if column.name.lower() in ("target", "label")),
        (column.name for column in ends if column.name.lower() in _LABEL_NAMES),
        (column.name for column in ends if column.distinct == 2 and _is_label(table, column.name)),
        [columns[-1].name] if columns[-1].distinct == 2 and not table.has_header else [],
    )
    return next(chain(*by_strength), None)


def _is_label(table: Table, name: str) -> bool:
    """Tell whether the name or the two values of a column are those of a label."""
    found = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    first, *others = [word for word in found if word not in _FILLERS] or [""]
    is_named = first in _LABEL_NAMES or (first in _EVENTS | _OUTCOMES and not others)
    return is_named or not _EVENTS.isdisjoint(table.cells.text(name).keys().unique())


def unusual_guesses(table: Table) -> list[str]:
    """Write a sentence on how the file differs from a plain CSV file, if it does."""
    unusual = [
        f"{key} {value!r}" if key == "separator" else f"{key} {value}"
        for key, value in table.source.guesses.items()
        if _PLAIN_CSV.get(key) != value
    ]
    return [f"Reading {table.source.name} with {', '.join(unusual)}."] if unusual else []


def unusual_conventions(types: Mapping[str, ColumnType]) -> list[str]:
    """Write a sentence for each unusual decimal mark or date order that was chosen."""
    sentences = []
    for detail in (",", "dmy", "mdy"):
        if names := [name for name, type_ in types.items() if type_.detail == detail]:
            sentences.append(f"Read with {MEANINGS[detail]}: {', '.join(names)}.")
    return sentences


def read_table(
    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    format: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_lines: int | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    types: Mapping[str, str] | None = None,
    verbose: bool = False,
) -> pl.DataFrame:
    """Read a file as the command line does. Whatever is not given is worked out from the content.

    Parameters
    ----------
    path : str, path, or a list of them
        CSV and its relatives, Excel, Parquet, JSON Lines, ARFF or LIBSVM, plain or packed. Several
        files, a folder, or a pattern like ``2025-*.csv`` are read as one table. Folders with names
        such as "month=3" add a column.
    format : {"csv", "excel", "parquet", "jsonl", "arff", "libsvm"} or None
        The kind of file.
    separator : str or None
        Between cells: one character, "tab" or "space".
    encoding : str or None
        Such as "utf-8" or "cp1252".
    header : bool or None
        Whether the first row holds names.
    skip_lines : int or None
        The lines above the table.
    sheet : str, int or None
        A workbook's sheet, by name or by position from 1.
    decimal : {".", ","} or None
        The decimal mark.
    date_order : {"ymd", "dmy", "mdy"} or None
        The order of year, month and day.
    types : dict or None
        Column name to "number", "date", "category", or "ignore" to drop the column.
    verbose : bool
        Whether to show progress on standard error while a large file is read.

    Returns
    -------
    polars.DataFrame
        Every row, with numbers, dates and times parsed, missing values as null, and one spelling
        for each category. Text that training would leave out stays as written. A LIBSVM file is
        made dense, with a column for each index that it uses. The weights in an ARFF file become a
        last column, "row weight".

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "loans.csv")
    ...     _ = file.write_text("amount;paid\\n1.200,50;yes\\n?;no\\n80;yes\\n")
    ...     read_table(file).rows()
    [(1200.5, 'yes'), (None, 'no'), (80.0, 'yes')]
    """
    requested = dict(types or {})
    options = ReadOptions(
        format=format,
        separator=separator,
        encoding=encoding,
        header=header,
        skip_lines=skip_lines,
        sheet=None if sheet is None else str(sheet),
        decimal=decimal,
        date_order=date_order,
        expected=list(requested),
        verbose=verbose,
    )
    paths = [path] if isinstance(path, str | os.PathLike) else path
    return outside_fork(partial(_read_table, [os.fspath(own) for own in paths], options, requested))


def _read_table(data: list[str], options: ReadOptions, types: Mapping[str, str]) -> pl.DataFrame:
    table = read_file(data, options).without_blanks()
    requested = {table.column(name, "types"): kind for name, kind in types.items()}
    found = guess_types(table.cells, requested)
    for sentence in unusual_guesses(table) + unusual_conventions(found):
        logging.getLogger("costspan").info(sentence)
    kept = [name for name in found if requested.get(name) != "ignore"]
    columns = [_typed(table.cells, name, found[name]) for name in kept]
    return pl.DataFrame(_sparse_columns(table) + columns + _weight_column(table))


def _typed(cells: Cells, name: str, type_: ColumnType) -> pl.Series:
    column = cells.columns[name]
    if type_.kind == "ignore":  # Training would leave it out, but the user may have a use for it.
        with without_notices():
            type_ = guess_type(cells, name, "use")
        if type_.kind not in ("number", "date"):
            return shown(column) if column.dtype == MIXED else column
    if column.dtype in (pl.Boolean, pl.Duration("ns")) or type_.detail == CASE_SENSITIVE:
        return column
    if type_.kind == "category":
        return _one_spelling_each(cells, name)
    if type_.kind == "date":
        return cells.read(name, type_)
    if type_.unit == TIME or column.dtype.is_temporal():
        return _as_times(cells.read(name, type_), is_duration=column.dtype == pl.Duration)
    return cells.exact_numbers(name, type_)


def _as_times(seconds: pl.Series, is_duration: bool) -> pl.Series:
    microseconds = (1e6 * seconds).round().cast(pl.Int64, strict=False)
    if is_duration or not seconds.is_between(0, 86_400, closed="left").all():
        return microseconds.cast(pl.Duration("us"))
    return (1000 * microseconds).cast(pl.Time)


def _one_spelling_each(cells: Cells, name: str) -> pl.Series:
    """Return a column of categories in which each has only its commonest spelling."""
    text, column = cells.text(name), cells.columns[name]
    written = text.vocabulary.spellings[text.used].to_list()
    chosen = _commonest_spellings(text, [spelling.strip() for spelling in written])
    # As plain text, codes such as 1, 2 and 3 would later be taken for numbers.
    dtype = pl.Categorical if has_any(text, "number") or has_any(text, "date") else pl.String
    if chosen == written:
        return shown(column).cast(dtype)
    return pl.Series(name, chosen, dtype)[text.used.searchsorted(text.indices)]


def _commonest_spellings(text: TextColumn, spellings: list[str]) -> list[str | None]:
    """Map each spelling to the commonest of its category, or to None if it is missing."""
    pairs = list(zip(text.vocabulary.key_numbers[text.used].tolist(), spellings, strict=True))
    rising = pairs
    if len(dict(pairs)) < len(pairs):
        cells: Counter[tuple[int, str]] = Counter()
        for pair, count in zip(pairs, text.counts.tolist(), strict=True):
            cells[pair] += count
        rising = sorted(cells, key=lambda pair: (cells[pair], pair[1]))
    commonest = {key: spelling for key, spelling in rising if key >= 0}
    return [commonest.get(key) for key, _ in pairs]


def _weight_column(table: Table) -> list[pl.Series]:
    if table.weights is None:
        return []
    *_, name = column_names([*table.frame.columns, "row weight"])
    notify(f"The weights that {table.source.name} gives its rows are in the column {name!r}.")
    return [pl.Series(name, table.weights)]


def _sparse_columns(table: Table) -> list[pl.Series]:
    if table.sparse is None:
        return []
    used = np.unique(table.sparse.indices)
    check_columns(len(used))
    check_memory(8 * len(table.lines) * len(used), f"The dense rows of {table.source.name}")
    values = dense(table.sparse[:, used])
    return [pl.Series(str(index), column) for index, column in zip(used, values.T, strict=True)]
