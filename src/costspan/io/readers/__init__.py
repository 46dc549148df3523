"""One way in for every file format: :func:`open_table`. Each format has a file here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import polars as pl
import scipy.sparse as sp

from costspan.catalogue import FORMATS
from costspan.exceptions import InputError, by_interface, option
from costspan.io.cells.names import is_positional
from costspan.io.limits import check_memory
from costspan.io.readers.source import ReadOptions, Source, open_source
from costspan.io.readers.table import Format, Table
from costspan.validation import look_up

__all__ = ["ReadOptions", "Table", "open_table", "read_file"]

_COPIES = 6  # Of a table, at the peak of a fit: parsed, encoded, scaled, ranked and split.


@contextmanager
def open_table(name: str, options: ReadOptions) -> Iterator[Iterator[Table]]:
    """The rows of a file, or of standard input for ``-``, in one batch or more."""
    with open_source(name, options) as source:
        kind = options.format or _recognise(source)
        reader = _format(kind)
        source.guesses["format"] = kind
        yield _non_empty(reader.read(source), source.name)


def read_file(name: str, options: ReadOptions) -> Table:
    """The whole file, without columns that have neither a name nor a value."""
    parts, cells = [], 0
    with open_table(name, options) as batches:
        for batch in batches:
            parts.append(batch)
            frame = batch.frame
            cells += frame.height * frame.width if batch.sparse is None else batch.sparse.nnz
            check_memory(_COPIES * 8 * cells, f"The rows of {name}")
    frame = pl.concat([part.frame for part in parts], how="diagonal_relaxed", rechunk=True)
    return replace(
        parts[0],
        frame=frame.drop(column.name for column in frame if _is_blank(column)),
        lines=np.concatenate([part.lines for part in parts]),
        sparse=_stack([part.sparse for part in parts if part.sparse is not None]),
    )


def _format(name: str) -> Format:
    return look_up(name, option("format").rstrip("="), FORMATS)


def _recognise(source: Source) -> str:
    """By content alone: names are often missing or wrong."""
    return next(name for name in FORMATS if _format(name).recognises(source))


def _non_empty(batches: Iterator[Table], name: str) -> Iterator[Table]:
    rows = 0
    for batch in batches:
        rows += len(batch.lines)
        if len(batch.lines):
            yield batch
    if not rows:
        no_header = by_interface(python="header=False", command_line="--no-header")
        raise InputError(
            f"{name} has no data rows. Check the file; if its one line is data, add {no_header}."
        )


def _is_blank(column: pl.Series) -> bool:
    if not is_positional(column.name) or column.dtype.is_numeric():
        return False
    return (column.cast(pl.String).str.strip_chars().fill_null("") == "").all()


def _stack(parts: list[sp.csr_array]) -> sp.csr_array | None:
    if not parts:
        return None
    width = max(part.shape[1] for part in parts)
    for part in parts:
        part.resize(part.shape[0], width)
    return sp.vstack(parts, format="csr")
