"""Write a table batch by batch, in the format that the file's name asks for."""

import gzip
import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from costspan.exceptions import InputError
from costspan.io.output import atomic, for_terminal, scratch_folder
from costspan.io.workbook import write_workbook
from costspan.preprocessing.cells.typed import MIXED, shown

_FORMULA = r"^\s*[-=+@]."
_NUMBER = r"^\s*[-+]\p{Sc}?[\d., ']+(?:[eE][-+]?\d+)? ?[%\p{Sc}]?\s*$"
_PARQUET, _WORKBOOK = (".parquet", ".pq"), ".xlsx"
_NOT_WRITTEN = {
    "an Excel workbook of another kind than .xlsx": (".xlsm", ".xlsb", ".xls"),
    "an OpenDocument spreadsheet": (".ods",),
    "JSON": (".json", ".jsonl", ".ndjson"),
    "ARFF": (".arff",),
    "an Arrow file": (".feather", ".arrow"),
    "an SPSS file": (".sav",),
    "a SAS file": (".sas7bdat", ".xpt"),
    "a Stata file": (".dta",),
    "a packed file other than gzip": (".zip", ".bz2", ".xz", ".zst", ".7z"),
}


def check_table_name(path: Path | None) -> None:
    """Refuse the name of a format that is not written, since no program would open the file."""
    for kind, endings in _NOT_WRITTEN.items():
        if path is not None and _ending(path) in endings:
            raise InputError(
                f"{path} is named as {kind}, which costspan does not write. End the name in .csv, "
                ".tsv, .csv.gz, .parquet or .xlsx."
            )
    if path is not None and _ending(path) == _WORKBOOK and not is_workbook(path):
        raise InputError(f"{path} is named as a workbook, which is packed already. Drop the .gz.")


def is_workbook(path: Path | None) -> bool:
    """Tell whether :func:`write_batches` writes an Excel workbook under this name."""
    return path is not None and path.suffix.lower() == _WORKBOOK


def write_batches(batches: Iterable[pl.DataFrame], path: Path | None) -> None:
    """Write the batches to one file or, without a path, as CSV to standard output."""
    if path is None:
        _write_csv(batches, sys.stdout.buffer, ",")
        return
    separator = "\t" if _ending(path) == ".tsv" else ","
    with atomic(path) as stream:
        if path.suffix.lower() in _PARQUET:
            _write_parquet(batches, stream)
        elif is_workbook(path):
            write_workbook(batches, stream, path)
        elif path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                _write_csv(batches, packed, separator)
        else:
            _write_csv(batches, stream, separator)


def with_plain_types(batch: pl.DataFrame) -> pl.DataFrame:
    """Turn each column whose cells are of several types into text."""
    return pl.DataFrame([shown(column) if column.dtype == MIXED else column for column in batch])


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _write_csv(
    batches: Iterable[pl.DataFrame], stream: BinaryIO | io.BufferedIOBase, separator: str
) -> None:
    for number, batch in enumerate(batches):
        safe = pl.DataFrame([_for_spreadsheet(column) for column in batch])
        safe.columns = _for_spreadsheet(pl.Series(batch.columns)).to_list()
        text = safe.write_csv(include_header=number == 0, separator=separator)
        stream.write((for_terminal(text) if stream.isatty() else text).encode())
    stream.flush()


def _for_spreadsheet(column: pl.Series) -> pl.Series:
    """Put an apostrophe before cells that a spreadsheet would run as formulas."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time):
        return column
    text = shown(column)
    risky = (text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).fill_null(False)
    return ("'" + text).zip_with(risky, text).alias(column.name)


def _write_parquet(batches: Iterable[pl.DataFrame], stream: BinaryIO) -> None:
    # Polars cannot append to a Parquet file, but it can merge parts without holding them.
    with scratch_folder() as folder:
        parts = []
        for number, batch in enumerate(batches):
            parts.append(folder / f"{number}.parquet")
            with _as_os_error():
                with_plain_types(batch).write_parquet(
                    parts[-1], compression="lz4", row_group_size=len(batch) or None
                )
        with _as_os_error():
            _merged(parts).sink_parquet(stream)


def _merged(parts: list[Path]) -> pl.LazyFrame:
    """Scan the parts as one table. A column from JSON may differ in type among them."""
    scans = [pl.scan_parquet(part, glob=False) for part in parts]
    if all(scan.collect_schema() == scans[0].collect_schema() for scan in scans):
        return pl.scan_parquet(parts, glob=False, low_memory=True)
    return pl.concat(scans, how="vertical_relaxed")


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Turn the errors by which polars reports a full disk into ``OSError``."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0].rpartition(": ")[2]
        raise OSError(f"The Parquet file cannot be written: {cause}") from None
