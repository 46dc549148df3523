"""Read Parquet files, whose cells come with types."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from costspan.io.readers.source import Source, refusing_damage
from costspan.io.readers.table import Format, Table, batch_rows
from costspan.preprocessing.cells.typed import shown
from costspan.runtime import size_limits


def read(source: Source) -> Iterator[Table]:
    with refusing_damage(source, "Parquet", OSError):
        scan = pl.scan_parquet(source.path, glob=False)
        width, height = len(scan.collect_schema()), scan.select(pl.len()).collect().item()
        size_limits.check_columns(width)
        size = batch_rows(width)
        for start in range(0, height, size):
            frame = scan.slice(start, size).collect()
            # Some writers store text as bytes.
            frame = pl.DataFrame([shown(c) if c.dtype == pl.Binary else c for c in frame])
            source.reached((start + len(frame)) / height)
            yield Table(frame, start + 1 + np.arange(len(frame)), source, unit="row")


FORMAT = Format(recognises=lambda source: source.start(4) == b"PAR1", read=read)
