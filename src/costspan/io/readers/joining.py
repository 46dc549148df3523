"""Make the batches of several files into the batches of one table."""

from dataclasses import replace

import polars as pl

from costspan.exceptions import InputError, listing, notify
from costspan.io.data_files import DataFile
from costspan.io.readers.table import LINES_PER_FILE, Table
from costspan.preprocessing.cells.text import is_positional, match_columns


class FileJoiner:
    """Gives each batch the columns of the first file, under its spellings and in its order.

    Files must have the same columns, except for those with no name, and for the keys of records.
    """

    def __init__(self, name: str, first: Table) -> None:
        """``name`` is that of all the files together."""
        self._first = first
        self._files: list[tuple[str, str]] = []
        self._source = replace(first.source, name=name, files=self._files)
        self.columns: list[str] = []
        """The columns so far."""
        self._absent: dict[str, str] | None = None if first.absent is None else {}

    def add(self, table: Table, file: DataFile) -> Table:
        """Return a batch of this file as a batch of the whole."""
        is_new_file = not self._files or self._files[-1][0] != table.source.name
        if is_new_file:
            self._check_kind(table)
            self._files.append((table.source.name, table.unit))
        columns = {column.name: column for column in table.frame}
        for name, value in file.partition.items() if table.sparse is None else ():
            columns.setdefault(
                name, pl.repeat(value, len(table.lines), dtype=pl.String, eager=True)
            )
        found = match_columns(self.columns, columns)
        lacking = [name for name in self.columns if name not in found]
        matched = set(found.values())
        new = [name for name in columns if name not in matched]
        if self.columns:
            self._report_differences(table, lacking, new, is_new_file)
        self.columns += new
        found |= zip(new, new, strict=True)
        if self._absent is not None:
            own = table.absent or {}
            self._absent.update({n: own[at] for n, at in found.items() if at in own} | self._absent)
        empty = pl.Series().clear(len(table.lines))
        frame = pl.DataFrame({n: columns[found[n]] if n in found else empty for n in self.columns})
        lines = table.lines.astype(int) + LINES_PER_FILE * (len(self._files) - 1)
        return replace(table, frame=frame, lines=lines, source=self._source, absent=self._absent)

    def _check_kind(self, table: Table) -> None:
        first, names = self._first, f"{self._first.source.name} and {table.source.name}"
        if (first.sparse is None) != (table.sparse is None):
            raise InputError(
                f"One of {names} is in the LIBSVM format, and the other is not. Give files of one "
                "kind, as with a pattern such as 'folder/*.csv'."
            )
        separators = {own.source.guesses.get("separator") for own in (first, table)} - {None}
        if len(separators) > 1:
            notify(
                f"{names} have different separators, but each column is read with one decimal "
                "mark and one order of day and month. If the files differ in those, convert one."
            )

    def _report_differences(
        self, table: Table, lacking: list[str], new: list[str], is_new_file: bool
    ) -> None:
        """Refuse a batch whose columns differ from those so far, or else note the differences."""
        if not (lacking or new):
            return
        first = self._first
        how = [f"lacks {listing(lacking)}"] * bool(lacking) + [f"adds {listing(new)}"] * bool(new)
        differs = (
            f"The columns of {table.source.name} differ from those of {first.source.name}: it "
            f"{' and '.join(how)}."
        )
        are_unnamed = first.has_header and all(map(is_positional, lacking + new))
        if self._absent is not None and table.absent is not None:
            noted = dict.fromkeys(lacking, table.where(0)) | dict.fromkeys(new, first.where(0))
            self._absent.update(noted | self._absent)
        elif not (are_unnamed and table.has_header):
            raise InputError(
                f"{differs} Give every file the same columns, or leave this one out, as with a "
                "pattern such as 'folder/*.csv'."
            )
        if is_new_file:
            notify(f"{differs} Where a file lacks a column, its values are missing.")
