"""CSV and its relatives, read as text so that nothing is converted before it is understood."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from costspan.exceptions import InputError, given_option, notify, option
from costspan.io.limits import MAX_LINE
from costspan.io.readers.layout import Layout, Row, find_layout, is_empty
from costspan.io.readers.source import Source
from costspan.io.readers.table import BATCH_CELLS, Format, Table

# On a tie the earlier wins, because a comma may be a decimal mark.
_SEPARATORS = ("\t", ";", "|", ",")
_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|"}
_SAMPLE = 300
_END = "\0"  # Read as a row of its own unless a quote is still open.

Numbered = tuple[int, Row]


def read(source: Source) -> Iterator[Table]:
    with numbered_rows(source) as rows:
        sample = list(islice(rows, _SAMPLE))
        if not sample:
            return
        layout = find_layout([row for _, row in sample], source.options)
        source.guesses["header"] = f"line {sample[layout.first][0]}" if layout.header else "none"
        if layout.first:
            source.guesses["title lines skipped"] = str(layout.first)
        body = chain(sample[layout.first + layout.header :], rows)
        regular = _regular(body, layout, sample[layout.first][1], source.name)
        while (batch := _batch(regular, layout.names, source)) is not None:
            yield batch


@contextmanager
def numbered_rows(source: Source) -> Iterator[Iterator[Numbered]]:
    """The cells of each line, under the dialect that fits. Nothing else is guessed."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    with source.text() as stream:
        skipped = sum(1 for _ in islice(stream, source.options.skip_lines or 0))
        head = list(islice(stream, _SAMPLE))
        declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0]) if head else None
        if declared:
            head[0] = "\n"
        dialect = _dialect(head, source.options.separator or (declared[1] if declared else None))
        source.guesses["separator"] = dialect["delimiter"]
        yield _rows(chain(head, stream), dialect, skipped, source.name)


def _batch(rows: Iterator[Numbered], names: list[str], source: Source) -> Table | None:
    # One flat list: keeping a list per row would have the garbage collector take most of the time.
    lines, cells, width = [], [], len(names)
    for line, row in islice(rows, max(BATCH_CELLS // width, 1)):
        lines.append(line)
        cells += row
    columns = [pl.Series(name, cells[k::width], pl.String) for k, name in enumerate(names)]
    return Table(pl.DataFrame(columns), np.array(lines), source) if lines else None


def _dialect(lines: list[str], separator: str | None) -> dict[str, Any]:
    """The options for ``csv.reader`` under which the most rows have the same width."""
    separator = _NAMES.get(separator, separator) if separator else None
    if separator is not None and (len(separator) != 1 or separator in "\"'\r\n\\"):
        raise InputError(
            f"{given_option('separator', separator)} is not usable. Give one character, 'tab' or "
            "'space'."
        )
    text = "".join(lines)
    quotings: list[dict[str, Any]] = [{}]
    if re.search(r'\\"(?![,;|\t\r\n])|\\""[,;|\t\r\n]', text) and not re.search(
        r'[^\\,;|\t\n]""[^,;|\t\r\n]', text
    ):
        quotings.insert(0, {"escapechar": "\\"})
    if len(re.findall(r"(?m)(?:^|[,;|\t ])'[^'\n]*'(?=[,;|\t \r]|$)", text)) > max(
        text.count('"'), len(lines) // 4
    ):
        quotings.insert(0, {"quotechar": "'"})

    def agreement(dialect: dict[str, Any]) -> float:
        widths = [len(row) for row in _parse(lines, dialect) if not is_empty(row)]
        counts = Counter(width for width in widths if width > 1)
        return max(counts.values()) / len(widths) if counts else 0.0

    def best(separators: Iterable[str]) -> dict[str, Any]:
        return max(
            ({"delimiter": s} | quoting for s in separators for quoting in quotings), key=agreement
        )

    if separator:
        return best(separator)
    usual, spaced = best(_SEPARATORS), best(" ")
    if agreement(usual) < 0.5 and agreement(spaced) > 0.9:
        return spaced
    return usual if agreement(usual) else best(",")


def _parse(lines: Iterable[str], dialect: dict[str, Any]) -> Any:
    if dialect["delimiter"] == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, skipinitialspace=True, **dialect)


def _rows(
    lines: Iterable[str], dialect: dict[str, Any], skipped: int, name: str
) -> Iterator[Numbered]:
    """The rows that are not empty, each with the line on which it starts."""
    reader, line = _parse(chain(lines, [_END]), dialect), skipped + 1
    try:
        for row in reader:
            if row and _END in row[-1]:
                if len(row) > 1 or row[0].strip(_END):
                    raise csv.Error("it is never closed")
            elif not is_empty(row) and row[0] != "\x1a":  # The mark with which DOS ends a file.
                yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"A quote on line {line} of {name} cannot be read: {error}. Close or remove it."
        ) from None


def _regular(rows: Iterable[Numbered], layout: Layout, first: Row, name: str) -> Iterator[Numbered]:
    """The data rows, all of one width. Guessing which cell a row lacks could shift its columns."""
    width, header = len(layout.names), first if layout.header else None
    notes: list[Numbered] = []
    repeats = 0
    for line, row in rows:
        if row == header:
            repeats += 1
        elif len(row) == 1 < width:
            notes.append((line, row))
        elif not notes and len(row) == width:
            yield line, row
        elif not notes and len(row) > width and is_empty(row[width:]):
            yield line, row[:width]
        else:
            raise _ragged(*(notes[0] if notes else (line, row)), width, name)
    if len(notes) > 10:
        raise _ragged(*notes[0], width, name)
    if repeats:
        notify(f"Rows that repeat the header were skipped: {repeats}.")
    if notes:
        notify(
            f"The text under the table, from line {notes[0][0]}, was skipped: "
            f"{notes[0][1][0][:60]!r}."
        )


def _ragged(line: int, row: Row, width: int, name: str) -> InputError:
    return InputError(
        f"Line {line} of {name} has {len(row)} cells, but the table has {width} columns. Mend the "
        f"line (quote any cell that holds the separator), or set {option('separator')} or "
        f"{option('skip_lines')}."
    )


FORMAT = Format(recognises=lambda source: True, read=read)
