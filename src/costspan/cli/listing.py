"""The flags that say which rows and columns ``predict`` writes, in which order, and where."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from costspan.cli.flags import flag
from costspan.exceptions import InputError, closest, without_notices
from costspan.io.data_files import file_names

if TYPE_CHECKING:
    import polars as pl

    from costspan.arrays import Array
    from costspan.io.readers import ReadOptions, Table
    from costspan.preprocessing.column_reader import ColumnReader


@dataclass(frozen=True)
class ListFlags:
    """The flags that make the list of decisions."""

    out: Path | None = flag(
        "FILE", "CSV, or .parquet or .xlsx by its name; standard output by default."
    )
    keep: list[str] | None = flag("COL", "Copy this column to the output. Repeatable.")
    only: list[str] | None = flag("ACTION", "Write only the rows that get it. Repeatable.")
    sort: bool = flag(None, "Write the rows that gain most first.", "--sort", default=False)

    @property
    def path(self) -> Path | None:
        """The file to write, or None for standard output."""
        return None if str(self.out) == "-" else self.out

    def check_room(self, data: list[str], options: "ReadOptions") -> None:
        """Count the rows, if all of them are to go on a sheet and the file can be read twice."""
        from costspan.io.readers import open_table
        from costspan.io.workbook import check_fits_sheet
        from costspan.io.writers import is_workbook

        if not self.path or not is_workbook(self.path) or self.only:
            return
        if all(Path(name).is_file() for name in file_names(data)):
            with without_notices(), open_table(data, options) as tables:
                for count in accumulate(len(table.lines) for table in tables):
                    check_fits_sheet(count, self.path)

    def wanted(self, actions: "Array") -> list[str]:
        """Return the actions whose rows are written, as text. An empty list stands for all."""
        from costspan.preprocessing.labels import matching

        known, found = list(map(str, actions.tolist())), []
        for name, index in zip(self.only or [], matching(self.only or [], known), strict=True):
            if index is None:
                raise InputError(f"--only {name!r} is not an action. {closest(name, known)}")
            found.append(known[index])
        return found

    def kept(self, table: "Table", name: str, reader: "ColumnReader | None") -> "pl.Series":
        """Return a column as it was written or, for a workbook, as the model's plain numbers."""
        from costspan.io.writers import is_workbook
        from costspan.preprocessing.cells.reading import is_written
        from costspan.preprocessing.cells.text import find_column

        column = table.frame[name]
        if reader and is_workbook(self.path) and is_written(column):
            type_ = reader.types.get(find_column(name, reader.types) or "")
            if type_ and type_.kind == "number" and not type_.unit:
                return table.cells.exact_numbers(name, type_).cast(float)
        return column

    def arranged(
        self, batches: "Iterable[pl.DataFrame]", wanted: list[str], has_gain: bool
    ) -> "Iterator[pl.DataFrame]":
        """Yield the rows of the ``wanted`` actions. To be sorted, they must all be in memory."""
        import polars as pl

        from costspan.io.writers import with_plain_types

        if wanted:
            batches = (batch.filter(_has_any(batch["prediction"], wanted)) for batch in batches)
        if not self.sort:
            yield from batches
            return
        joined = pl.concat(map(with_plain_types, batches), how="vertical_relaxed")
        # An SVM knows no gain, but it is surer of a row that lies further from its boundary.
        gain = pl.col("gain") if has_gain else pl.col("score").abs()
        yield joined.sort(gain, descending=True, maintain_order=True)


def _has_any(predictions: "pl.Series", wanted: list[str]) -> "pl.Series":
    found = [action for action in predictions.unique() if str(action) in wanted]
    return predictions.is_in(found)
