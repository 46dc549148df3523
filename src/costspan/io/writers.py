"""Writing a table batch by batch."""

import gzip
import sys
from collections.abc import Iterable
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

import polars as pl

from costspan.io.output import atomic, scratch_folder

_FORMULA = r"^\s*[-=+@]."
_NUMBER = r"^\s*[-+]\p{Sc}?[\d., ']+(?:[eE][-+]?\d+)? ?[%\p{Sc}]?\s*$"


def write_batches(batches: Iterable[pl.DataFrame], path: Path | None) -> None:
    """Write Parquet if the name asks for it, and otherwise CSV. No path means standard output."""
    if path is None:
        _write_csv(batches, sys.stdout.buffer)
        return
    with atomic(path) as stream:
        if path.suffix.lower() in (".parquet", ".pq"):
            _write_parquet(batches, stream)
        elif path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                _write_csv(batches, packed)
        else:
            _write_csv(batches, stream)


def _write_csv(batches: Iterable[pl.DataFrame], stream: BinaryIO | BufferedIOBase) -> None:
    for number, batch in enumerate(batches):
        safe = batch.with_columns(
            _as_text(column) for column in batch if not column.dtype.is_numeric()
        )
        safe.columns = _as_text(pl.Series(batch.columns)).to_list()
        stream.write(safe.write_csv(include_header=number == 0).encode())
    stream.flush()


def _as_text(column: pl.Series) -> pl.Series:
    """Put an apostrophe before cells that a spreadsheet would run as formulas."""
    if column.dtype.is_nested():
        column = pl.Series(
            column.name, [None if cell is None else str(cell) for cell in column.to_list()]
        )
    elif column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    risky = (text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).fill_null(False)
    return ("'" + text).zip_with(risky, text).alias(column.name)


def _write_parquet(batches: Iterable[pl.DataFrame], stream: BinaryIO) -> None:
    # Polars cannot append to a Parquet file, but it can merge parts without holding them.
    with scratch_folder() as folder:
        parts = []
        for number, batch in enumerate(batches):
            parts.append(folder / f"{number}.parquet")
            batch.write_parquet(parts[-1], compression="lz4", row_group_size=len(batch))
        pl.scan_parquet(parts, glob=False, low_memory=True).sink_parquet(stream)
