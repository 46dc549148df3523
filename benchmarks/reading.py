"""Reading long and wide CSV files, against ``pandas.read_csv``."""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.timing import options
from costspan import TableEncoder, read_table
from studies import data
from studies.harness import table

LONG_ROWS, WIDE_ROWS, WIDTHS = 400_000, 200, (2_000, 20_000)


def in_turns(runs, repeats):
    """The median seconds of each. They take turns, so that a slow spell hits all alike."""
    times = [[] for _ in runs]
    for _ in range(1 + repeats):
        for run, own in zip(runs, times, strict=True):
            start = time.perf_counter()
            run()
            own.append(time.perf_counter() - start)
    return [statistics.median(own[1:]) for own in times]


def read_and_encode(path):
    return TableEncoder().fit_transform(read_table(path))


def long(folder, name, source, repeats):
    if source is None:
        frame = data.load(name, None, 1000).frame
    else:
        frame = pl.read_csv(next(source.glob(f"{name}.csv*")), infer_schema_length=None)
    frame = frame[np.arange(LONG_ROWS) % len(frame)]
    rows = []
    for quoting in ("necessary", "non_numeric"):
        frame.write_csv(path := folder / "long.csv", quote_style=quoting)
        read = read_table(path)
        assert read.select(pl.selectors.numeric()).equals(frame.select(pl.selectors.numeric()))
        theirs, ours = in_turns([partial(pd.read_csv, path), partial(read_table, path)], repeats)
        rows.append([quoting, theirs, ours, ours / theirs])
    header = ["quotes", "pandas, s", "read_table, s", "ratio"]
    print(table(f"{LONG_ROWS:,} rows of {name}", header, rows))


def wide(folder, repeats):
    random, rows = np.random.default_rng(0), []
    makers = {
        "numbers": lambda shape: random.normal(size=shape).round(4),
        "categories": lambda shape: random.choice(["aa", "ab", "bb"], shape),
    }
    for kind, make in makers.items():
        paths = [folder / f"{width}.csv" for width in WIDTHS]
        for path, width in zip(paths, WIDTHS, strict=True):
            pl.DataFrame(make((WIDE_ROWS, width)), [f"x{k}" for k in range(width)]).write_csv(path)
        runs = [partial(read, path) for read in (pd.read_csv, read_and_encode) for path in paths]
        theirs, ours = np.reshape(in_turns(runs, repeats), (2, 2))
        rows.append([kind, *ours, ours[1] / ours[0], *(ours / theirs)])
    header = [
        "cells",
        *(f"{width:,} columns, s" for width in WIDTHS),
        "growth",
        *(f"over pandas at {width:,}" for width in WIDTHS),
    ]
    print(table(f"Reading and encoding {WIDE_ROWS} rows", header, rows))


def main() -> None:
    args = options(__doc__, ["credit-g"])
    with tempfile.TemporaryDirectory() as folder:
        for name in args.sets:
            long(Path(folder), name, args.data, args.repeats)
        wide(Path(folder), args.repeats)


if __name__ == "__main__":
    main()
