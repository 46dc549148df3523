"""Open a file of any supported format, with :func:`open_table`. Each format has a module here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from costspan.catalogue import FORMATS
from costspan.exceptions import InputError, by_interface, notify, option_name
from costspan.io.readers.bounds import without_stray_cells
from costspan.io.readers.opening import open_source, refuse_foreign
from costspan.io.readers.source import ReadOptions, Source
from costspan.io.readers.table import Format, Table
from costspan.runtime.size_limits import check_memory
from costspan.validation import look_up

__all__ = ["NumberedCells", "ReadOptions", "Table", "open_table", "read_file", "read_rows"]

NumberedCells = tuple[int, Sequence[object]]
_COPIES = 6  # Of a table, at the peak of a fit: parsed, encoded, scaled, ranked and split.


@contextmanager
def open_table(name: str, options: ReadOptions) -> Iterator[Iterator[Table]]:
    """Yield an iterator over the batches of a file, or of standard input if the name is ``-``."""
    with open_source(name, options) as source:
        kind = options.format or _recognise(source)
        reader = _format(kind)
        source.guesses["format"] = kind
        yield _counted(reader.read(source), source.name)


def read_file(name: str, options: ReadOptions) -> Table:
    """Read a whole file into one table."""
    parts, cells = [], 0
    with open_table(name, options) as batches:
        for batch in batches:
            parts.append(batch)
            frame = batch.frame
            cells += frame.height * frame.width if batch.sparse is None else batch.sparse.nnz
            check_memory(_COPIES * 8 * cells, f"The rows of {name}")
    table = Table.joined(parts)
    return without_stray_cells(table) if table.source.guesses["format"] == "csv" else table


def read_rows(name: str, expected: Sequence[str] = ()) -> tuple[list[NumberedCells], str | None]:
    """Read the rows of a small sheet or delimited file, without looking for a table in them.

    Return those that are not empty, with their numbers, and the separator if there is one.
    ``expected`` are names by which to choose among a workbook's sheets.
    """
    from costspan.io.readers import delimited, excel

    with open_source(name, ReadOptions(expected=expected)) as source:
        refuse_foreign(source)
        if excel.FORMAT.recognises(source):
            return excel.numbered_cells(source), None
        return list(delimited.numbered_rows(source)), source.guesses["separator"]


def _format(name: str) -> Format:
    return look_up(name, option_name("format"), FORMATS)


def _recognise(source: Source) -> str:
    """Name the file's format from its content alone, since extensions are often wrong."""
    refuse_foreign(source)
    return next(name for name in FORMATS if _format(name).recognises(source))


def _counted(batches: Iterator[Table], name: str) -> Iterator[Table]:
    """Yield the batches that have rows, refuse a file with none, and report any empty rows."""
    rows, empty, first_empty = 0, 0, ""
    for batch in batches:
        if not len(batch.lines):
            continue
        are_empty = batch.empty_rows
        if are_empty.any() and not empty:
            first_empty = batch.where(int(are_empty.argmax()))
        rows, empty = rows + len(are_empty), empty + are_empty.sum()
        yield batch
    if not rows:
        no_header = by_interface(python="header=False", command_line="--no-header")
        raise InputError(
            f"{name} has no data rows. Check the file; if its one line is data, add {no_header}."
        )
    if empty:
        notify(f"Empty rows count as rows of missing values: {empty:,}, from {first_empty}.")
