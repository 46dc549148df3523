"""Read JSON Lines, and a JSON array of objects."""

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from costspan.exceptions import InputError
from costspan.io.readers.source import Source
from costspan.io.readers.table import Format, Table, name_row
from costspan.preprocessing.cells.typed import column_of
from costspan.preprocessing.records import RecordColumns

Record = dict[str, object]
_LINES = 20_000
_NESTED = {dict, list}


def read(source: Source) -> Iterator[Table]:
    """Yield the batches.

    Polars' reader would turn a column of numbers into text for one string in it.
    """
    gathered = RecordColumns(source.options.expected)
    is_array = source.first_lines[0].startswith("[")
    records, unit = (_array(source), "object") if is_array else (_lines(source), "line")
    while batch := list(islice(records, _LINES)):
        positions, rows = zip(*batch, strict=True)
        lines = np.array(positions)
        columns = gathered.gather(rows, partial(name_row, [(source.name, unit)], lines))
        try:
            frame = pl.DataFrame([column_of(cells, name) for name, cells in columns.items()])
        except (UnicodeError, TypeError):
            raise InputError(
                f"{source.name} holds broken Unicode from line {positions[0]} on. Export it again."
            ) from None
        yield Table(frame, lines, source, unit=unit, absent=gathered.absent)


def _lines(source: Source) -> Iterator[tuple[int, Record]]:
    for line, text in enumerate(source.lines(), 1):
        if text.strip():
            yield line, _flat(_decoded(text, line, source), f"Line {line}", source)


def _array(source: Source) -> Iterator[tuple[int, Record]]:
    records = _decoded("".join(source.blocks()), 1, source)
    for number, record in enumerate(records if isinstance(records, list) else [records], 1):
        yield number, _flat(record, f"Item {number}", source)


def _decoded(text: str, line: int, source: Source) -> object:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        raise _no_object(f"Line {line + error.lineno - 1}", source, error.msg) from None
    except (ValueError, RecursionError) as error:
        raise _no_object(f"Line {line}", source, str(error)) from None


def _flat(record: object, where: str, source: Source) -> Record:
    """Flatten nested objects into columns whose names are joined by dots."""
    if not isinstance(record, dict):
        raise _no_object(where, source, f"it is {json.dumps(record)[:40]}")
    return record if _NESTED.isdisjoint(map(type, record.values())) else dict(_leaves(record))


def _leaves(record: Record, prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value) if isinstance(value, list) else value


def _no_object(where: str, source: Source, cause: str) -> InputError:
    remedy = "Put one object on each line."
    return InputError(f"{where} of {source.name} is not a JSON object ({cause}). {remedy}")


def recognises(source: Source) -> bool:
    """Accept objects under a stray first line too, so that the error names that line."""
    start = "\n".join(source.first_lines[:2])
    return bool(re.match(r'\{\s*"|\[\s*\{|.*\n\{\s*".*\}$', start))


FORMAT = Format(recognises, read)
