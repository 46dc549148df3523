"""Read Parquet files, whose cells come with types."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from costspan.io.readers.source import Source, refusing_damage
from costspan.io.readers.table import Format, Table, batch_rows
from costspan.runtime import size_limits


def read(source: Source) -> Iterator[Table]:
    with refusing_damage(source, "Parquet", OSError):
        scan = _scan(source)
        width, height = len(scan.collect_schema()), scan.select(pl.len()).collect().item()
        size_limits.check_columns(width)
        size = batch_rows(width)
        for start in range(0, height, size):
            frame = scan.slice(start, size).collect()
            source.reached((start + len(frame)) / height)
            yield Table(frame, start + 1 + np.arange(len(frame)), source, unit="row")


def _scan(source: Source) -> pl.LazyFrame:
    """Scan the file, in microseconds where nanoseconds cannot hold a date.

    Polars reads Spark's INT96 as nanoseconds, and gives their largest value for 9999-12-31.
    """
    scan, nanoseconds = pl.scan_parquet(source.path, glob=False), pl.Datetime("ns")
    if nanoseconds not in (schema := scan.collect_schema()).dtypes():
        return scan
    latest = scan.select(pl.col(nanoseconds).max()).collect()
    overflowing = [c.name for c in latest if c.to_physical().item() == np.iinfo(np.int64).max]
    wider = {**schema, **dict.fromkeys(overflowing, pl.Datetime("us"))}
    return pl.scan_parquet(source.path, glob=False, schema=wider)


FORMAT = Format(recognises=lambda source: source.start(4) == b"PAR1", read=read)
