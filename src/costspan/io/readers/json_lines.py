"""JSON Lines, and a JSON array of objects."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from costspan.exceptions import InputError
from costspan.io.limits import check_columns
from costspan.io.readers.source import Source
from costspan.io.readers.table import Format, Table

_LINES = 20_000


def read(source: Source) -> Iterator[Table]:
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


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield (
                prefix + key,
                value if value is None or isinstance(value, str) else json.dumps(value),
            )


def recognises(source: Source) -> bool:
    return bool(re.match(r'\{\s*"|\[\s*\{', "".join(source.first_lines[:2])))


FORMAT = Format(recognises, read)
