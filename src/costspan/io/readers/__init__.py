"""Open files of any supported format, with :func:`open_table`. Each format has a module here."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from costspan.catalogue import FORMATS
from costspan.exceptions import InputError, by_interface, notify, option_name
from costspan.io.data_files import DataFile, find_files, name_of
from costspan.io.readers.bounds import without_stray_cells
from costspan.io.readers.joining import FileJoiner
from costspan.io.readers.opening import LARGE, check_exists, open_source, refuse_foreign
from costspan.io.readers.source import ReadOptions, Source
from costspan.io.readers.table import Format, Table
from costspan.runtime.progress import progress
from costspan.runtime.size_limits import check_memory
from costspan.validation import look_up

__all__ = ["NumberedCells", "ReadOptions", "Table", "open_table", "read_file", "read_rows"]

NumberedCells = tuple[int, Sequence[object]]
_COPIES = 6  # Of a table, at the peak of a fit: parsed, encoded, scaled, ranked and split.


@contextmanager
def open_table(data: str | Sequence[str], options: ReadOptions) -> Iterator[Iterator[Table]]:
    """Yield an iterator over the batches of files, folders or patterns. ``-`` is standard input."""
    data = [data] if isinstance(data, str) else list(data)
    files, name = find_files(data), name_of(data, with_folder=True)
    is_one_file = [file.name for file in files] == data[:1]
    batches = _read_one(name, options) if is_one_file else _read_several(files, name, options)
    with closing(batches):
        yield _counted(batches, name)


def _read_one(name: str, options: ReadOptions) -> Generator[Table, None, None]:
    """Yield those batches of a file that have rows."""
    with open_source(name, options) as source:
        kind = options.format or _recognise(source)
        reader = _format(kind)
        source.guesses["format"] = kind
        yield from (batch for batch in reader.read(source) if len(batch.lines))


def _read_several(
    files: Sequence[DataFile], name: str, options: ReadOptions
) -> Generator[Table, None, None]:
    for file in files:
        check_exists(file.name)
    sizes = [0 if file.name == "-" else Path(file.name).stat().st_size for file in files]
    joiner = None
    with progress(
        "Reading the rows", sum(sizes), options.verbose and sum(sizes) >= LARGE
    ) as advance:
        for file, size in zip(files, sizes, strict=True):
            expected = [*options.expected, *(joiner.columns if joiner else ())]
            with closing(_read_one(file.name, replace(options, expected=expected))) as batches:
                for batch in batches:
                    joiner = joiner or FileJoiner(name, batch)
                    yield joiner.add(batch, file)
            advance(size)


def read_file(data: str | Sequence[str], options: ReadOptions) -> Table:
    """Read all the rows into one table."""
    parts, cells = [], 0
    with open_table(data, options) as batches:
        for batch in batches:
            parts.append(batch)
            frame = batch.frame
            cells += frame.height * frame.width if batch.sparse is None else batch.sparse.nnz
            check_memory(_COPIES * 8 * cells, f"The rows of {batch.source.name}")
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
    """Yield the batches, refuse a table with none, and report any empty rows."""
    rows, empty, first_empty = 0, 0, ""
    for batch in batches:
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
