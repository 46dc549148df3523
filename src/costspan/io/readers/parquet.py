"""Parquet, whose cells come with types."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from costspan.io import limits
from costspan.io.readers.binary import refusing_damage
from costspan.io.readers.source import Source
from costspan.io.readers.table import BATCH_CELLS, Format, Table


def read(source: Source) -> Iterator[Table]:
    with refusing_damage(source, "Parquet", OSError):
        scan = pl.scan_parquet(source.path, glob=False)
        width, height = len(scan.collect_schema()), scan.select(pl.len()).collect().item()
        limits.check_columns(width)
        size = max(4 * BATCH_CELLS // max(width, 1), 1)
        for start in range(0, height, size):
            frame = scan.slice(start, size).collect()
            yield Table(frame, start + 1 + np.arange(len(frame)), source, unit="row")


FORMAT = Format(recognises=lambda source: source.start(4) == b"PAR1", read=read)
