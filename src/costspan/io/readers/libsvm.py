"""Read LIBSVM's sparse format."""

import io
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from costspan.exceptions import InputError
from costspan.io.readers.source import Source
from costspan.io.readers.table import Format, Table
from costspan.runtime.size_limits import MAX_SPARSE_INDEX

_LINES = 20_000
_JUDGED_FIELDS = 50
_LABEL = r"[-+\d.][-+\d.e]*"
_LINE = re.compile(rf"(?:{_LABEL} )?(?:qid:\d+ )?\d+:[-+\w.]+(?: \d+:[^\s,;]*)*")


def read(source: Source) -> Iterator[Table]:
    records = ((k, _fields(text)) for k, text in enumerate(source.lines(), 1))
    filled = (record for record in records if record[1])
    while batch := list(islice(filled, _LINES)):
        lines, rows = zip(*batch, strict=True)
        labels = [None if ":" in row[0] else row[0] for row in rows]
        pairs = [" ".join(["0", *(row if ":" in row[0] else row[1:])]) for row in rows]
        matrix = _sparse_rows(pairs)
        if matrix is None:
            line = lines[next(k for k, text in enumerate(pairs) if _sparse_rows([text]) is None)]
            raise InputError(
                f"Line {line} of {source.name} is not valid LIBSVM. Give a label and then "
                "index:value pairs, with finite values and rising indices up to "
                f"{MAX_SPARSE_INDEX:,}."
            )
        frame = pl.DataFrame([pl.Series("label", labels, pl.String)])
        yield Table(frame, np.array(lines), source, matrix, label_is_last=True)


def _fields(line: str) -> list[str]:
    return line.partition("#")[0].split()


def _sparse_rows(lines: list[str]) -> csr_array | None:
    """Parse lines into a matrix, or return None if one is faulty. Indices are kept as written."""
    from sklearn.datasets import load_svmlight_file

    try:
        matrix = load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)[0]
    except (ValueError, OverflowError):
        return None
    usable = matrix.shape[1] <= MAX_SPARSE_INDEX + 1 and np.isfinite(matrix.data).all()
    return matrix if usable else None


def recognises(source: Source) -> bool:
    """Tell whether most of the first lines hold pairs of an index and a value.

    A row of zeros is only a label. A column of times, such as 19:24, has a name above it.
    """
    starts = [" ".join(_fields(line)[:_JUDGED_FIELDS]) for line in source.first_lines]
    have_pairs = [bool(_LINE.fullmatch(start)) for start in starts]
    is_named = not (have_pairs[0] or re.match(_LABEL, starts[0]))
    return not is_named and 2 * sum(have_pairs) > len(starts)


FORMAT = Format(recognises, read)
