"""One way in for every file format: :func:`open_table`."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from costspan.exceptions import InputError
from costspan.io.limits import check_memory
from costspan.io.readers import binary, delimited, records
from costspan.io.readers.source import Source, open_source
from costspan.io.readers.table import ReadOptions, Table
from costspan.validation import check_choice

__all__ = ["ReadOptions", "Table", "open_table", "read_table"]

_READERS: dict[str, Callable[[Source], Iterator[Table]]] = {
    "csv": delimited.read,
    "excel": binary.read_excel,
    "parquet": binary.read_parquet,
    "jsonl": records.read_json,
    "arff": records.read_arff,
    "libsvm": records.read_libsvm,
}
_SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}
_LIBSVM_LINE = re.compile(
    r"(?:[-+\d.e]+\s+)?(?:qid:\d+\s+)?\d+:[-+\w.]+(?:\s+\d+:[^\s,;]*)*\s*(?:#.*)?"
)
_COPIES = 6  # Of a table, at the peak of a fit: parsed, encoded, scaled, ranked and split.


@contextmanager
def open_table(name: str, options: ReadOptions) -> Iterator[Iterator[Table]]:
    """The rows of a file, or of standard input for ``-``, in one batch or more."""
    with open_source(name, options) as source:
        kind = check_choice(options.format or _recognise(source), "--format", _READERS)
        source.guesses["format"] = kind
        yield _non_empty(_READERS[kind](source), source.name)


def read_table(name: str, options: ReadOptions) -> Table:
    """The whole file, without columns that have neither a name nor a value."""
    parts, size = [], 0.0
    with open_table(name, options) as batches:
        for batch in batches:
            parts.append(batch)
            size += 8 * (
                batch.frame.height * batch.frame.width if batch.sparse is None else batch.sparse.nnz
            )
            check_memory(_COPIES * size, f"The rows of {name}")
    frame = pl.concat([part.frame for part in parts], how="diagonal_relaxed", rechunk=True)
    nameless = [
        c for c in frame if re.fullmatch(r"column_\d+", c.name) and not c.dtype.is_numeric()
    ]
    frame = frame.drop(
        c.name for c in nameless if (c.cast(pl.String).str.strip_chars().fill_null("") == "").all()
    )
    sparse = None if parts[0].sparse is None else records.stack([part.sparse for part in parts])
    return Table(frame, np.concatenate([part.lines for part in parts]), parts[0].source, sparse)


def _non_empty(batches: Iterator[Table], name: str) -> Iterator[Table]:
    rows = 0
    for batch in batches:
        rows += len(batch.lines)
        if len(batch.lines):
            yield batch
    if not rows:
        raise InputError(
            f"{name} has no data rows. Check the file; if its one line is data, add --no-header."
        )


def _recognise(source: Source) -> str:
    """By content alone: names are often missing or wrong."""
    if kind := _SIGNATURES.get(source.start(4)):
        return kind
    with source.text() as stream:
        lines = [line.strip() for line in stream.read(1 << 18).splitlines()]
    lines = [line for line in lines if line and not line.startswith(("%", "#"))][:20] or [""]
    if lines[0].lower().startswith("@relation"):
        return "arff"
    if re.match(r'\{\s*"|\[\s*\{', "".join(lines[:2])):
        return "jsonl"
    if 2 * sum(bool(_LIBSVM_LINE.fullmatch(line[:2000])) for line in lines) > len(lines):
        return "libsvm"
    return "csv"
