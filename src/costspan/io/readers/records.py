"""Text formats with a record on each line: JSON Lines, ARFF and LIBSVM."""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from costspan.arrays import Matrix
from costspan.exceptions import InputError
from costspan.io.limits import MAX_SPARSE_INDEX, check_columns
from costspan.io.readers.source import Source
from costspan.io.readers.table import BATCH_CELLS, Table, column_names

_LINES = 20_000
# The parser has no dates, and would cut the decimals off a column declared as integer.
_ARFF_TYPE = re.compile(
    r"""(?i)^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)(date|integer|real|numeric)\b.*"""
)


def read_json(source: Source) -> Iterator[Table]:
    names: dict[str, None] = {}
    records = _json_records(source)
    while batch := list(islice(records, _LINES)):
        lines, rows = zip(*batch, strict=True)
        for row in rows:
            names |= dict.fromkeys(row)
        check_columns(len(names))
        try:
            frame = pl.DataFrame(
                [pl.Series(n, [row.get(n) for row in rows], pl.String) for n in names]
            )
        except (UnicodeError, TypeError):
            raise InputError(
                f"{source.name} holds broken Unicode from line {lines[0]} on. Export it again."
            ) from None
        yield Table(frame, np.array(lines), source)


def _json_records(source: Source) -> Iterator[tuple[int, dict[str, str | None]]]:
    """Numbers stay as text, as in CSV, so that one set of rules reads them."""
    decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
    with source.text() as stream:
        array = stream.read(4096).lstrip().startswith("[")
        stream.seek(0)
        for line, text in enumerate([stream.read()] if array else stream, 1):
            try:
                for record in decode(text) if array else [decode(text)] if text.strip() else []:
                    yield line, dict(_flat(record))
            except (ValueError, AttributeError, RecursionError) as error:
                raise InputError(
                    f"Line {line} of {source.name} is not a JSON object ({error}). "
                    "Put one object on each line."
                ) from None


def _flat(record: Any, prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield (
                prefix + key,
                value if value is None or isinstance(value, str) else json.dumps(value),
            )


def read_arff(source: Source) -> Iterator[Table]:
    import arff

    line = 0

    def lines() -> Iterator[str]:
        nonlocal line
        for text in stream:
            line += 1
            if text.lstrip().startswith("@"):
                text = _ARFF_TYPE.sub(
                    lambda m: m[1] + ("string" if m[2].lower() == "date" else "real"), text
                )
                text = re.sub(r"^\s*(@\w+)\s+", r"\1 ", text)
            yield text

    with source.text() as stream:
        try:
            content = arff.load(lines(), return_type=arff.DENSE_GEN)
            names = column_names([name for name, _ in content["attributes"]])
            kinds = [kind for _, kind in content["attributes"]]
            types = [
                pl.Float64 if k == "REAL" else pl.String if k == "STRING" else pl.Categorical
                for k in kinds
            ]
            rows = ((line, row) for row in content["data"])
            while batch := list(islice(rows, max(BATCH_CELLS // max(len(names), 1), 1))):
                numbers, cells = zip(*batch, strict=True)
                columns = zip(names, zip(*cells, strict=True), types, strict=True)
                yield Table(
                    pl.DataFrame([pl.Series(*column) for column in columns]),
                    np.array(numbers),
                    source,
                )
        except InputError:
            raise
        except (arff.ArffException, ValueError, TypeError, IndexError) as error:
            cause = re.sub(r",? (at|in) line %d.?", "", getattr(error, "message", "") or str(error))
            raise InputError(
                f"Line {line} of {source.name} is not valid ARFF: {cause[:200]}. Mend that line."
            ) from None


def read_libsvm(source: Source) -> Iterator[Table]:
    with source.text() as stream:
        records = ((k, text.partition("#")[0].split()) for k, text in enumerate(stream, 1))
        filled = (record for record in records if record[1])
        while batch := list(islice(filled, _LINES)):
            lines, rows = zip(*batch, strict=True)
            labels = [None if ":" in row[0] else row[0] for row in rows]
            pairs = [
                " ".join(["0", *row[label is not None :]])
                for row, label in zip(rows, labels, strict=True)
            ]
            matrix = _sparse_rows(pairs)
            if matrix is None:
                line = next(
                    k for k, text in zip(lines, pairs, strict=True) if _sparse_rows([text]) is None
                )
                raise InputError(
                    f"Line {line} of {source.name} is not valid LIBSVM. Give a label and then "
                    "index:value pairs, with finite values and rising indices up to "
                    f"{MAX_SPARSE_INDEX:,}."
                )
            yield Table(
                pl.DataFrame([pl.Series("label", labels, pl.String)]),
                np.array(lines),
                source,
                matrix,
            )


def _sparse_rows(lines: list[str]) -> Matrix:
    """Indices are taken as written, so files that count from 0 and from 1 both stay aligned."""
    from sklearn.datasets import load_svmlight_file

    try:
        matrix = load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)[0]
    except (ValueError, OverflowError):
        return None
    return (
        matrix
        if matrix.shape[1] <= MAX_SPARSE_INDEX + 1 and np.isfinite(matrix.data).all()
        else None
    )


def stack(parts: list[Matrix]) -> Matrix:
    import scipy.sparse as sp

    width = max(part.shape[1] for part in parts)
    for part in parts:
        part.resize(part.shape[0], width)
    return sp.vstack(parts, format="csr")
