"""A file as a typed frame."""

import logging
import os
from collections.abc import Mapping

import numpy as np
import polars as pl

from costspan.arrays import dense
from costspan.io.cells.guessing import guess_type, guess_types, is_zero_padded
from costspan.io.cells.reading import Cells, ColumnType, whole_if_possible
from costspan.io.cells.text import categories
from costspan.io.inspection import unusual_conventions, unusual_guesses
from costspan.io.labels import spellings
from costspan.io.limits import check_columns, check_memory
from costspan.io.readers import ReadOptions, Table, read_file


def read_table(
    path: str | os.PathLike[str],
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
) -> pl.DataFrame:
    """Read a file as the command line does. Whatever is not given is worked out from the content.

    Parameters
    ----------
    path : str or path
        CSV and its relatives, Excel, Parquet, JSON Lines, ARFF or LIBSVM, plain or packed.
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

    Returns
    -------
    polars.DataFrame
        Every row, with numbers and dates parsed, gaps as null, and one spelling for each category.
        Text that training would leave out stays as written. A LIBSVM file is made dense, with a
        column for each index that it uses.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "loans.csv")
    ...     _ = file.write_text("amount;paid\\n1.200,50;yes\\n?;no\\n80;yes\\n")
    ...     read_table(file).rows()
    [(1200.5, 'yes'), (None, 'no'), (80.0, 'yes')]
    """
    wishes = dict(types or {})
    options = ReadOptions(
        format=format,
        separator=separator,
        encoding=encoding,
        header=header,
        skip_lines=skip_lines,
        sheet=None if sheet is None else str(sheet),
        decimal=decimal,
        date_order=date_order,
        expected=list(wishes),
    )
    table = read_file(os.fspath(path), options)
    wishes = {table.column(name, "types"): kind for name, kind in wishes.items()}
    found = guess_types(table.cells, wishes)
    for sentence in unusual_guesses(table) + unusual_conventions(found):
        logging.getLogger("costspan").info(sentence)
    kept = [name for name in found if wishes.get(name) != "ignore"]
    columns = [_typed(table.cells, name, found[name]) for name in kept]
    return pl.DataFrame(_sparse_columns(table) + columns)


def _typed(cells: Cells, name: str, type_: ColumnType) -> pl.Series:
    column = cells.frame[name]
    if type_.kind == "ignore":  # Training would leave it out, but the user may have a use for it.
        type_ = guess_type(cells, name, "use")
        if is_zero_padded(column) or type_.kind not in ("number", "date"):
            return column
    if column.dtype == pl.Boolean:
        return column
    if type_.kind == "category":
        return _one_spelling_each(column)
    values = cells.read(name, type_)
    return whole_if_possible(values) if type_.kind == "number" else values


def _one_spelling_each(column: pl.Series) -> pl.Series:
    spelled = {key: label.text for key, label in spellings(column).items()}
    text = categories(column).replace_strict(spelled, return_dtype=pl.String)
    # As plain text, codes such as 1, 2 and 3 would later be taken for numbers.
    return text.cast(pl.Categorical) if text.str.contains(r"^\W*\d").any() else text


def _sparse_columns(table: Table) -> list[pl.Series]:
    if table.sparse is None:
        return []
    used = np.unique(table.sparse.indices)
    check_columns(len(used))
    check_memory(8 * len(table.lines) * len(used), f"The dense rows of {table.source.name}")
    values = dense(table.sparse[:, used])
    return [pl.Series(str(index), column) for index, column in zip(used, values.T, strict=True)]
