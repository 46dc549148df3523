"""Find the separator and quoting of delimited text, and split the text into cells.

Polars does the splitting. It pads short rows and gives no line numbers, so this module counts each
row's separators too. Python's ``csv`` takes what polars cannot: other dialects and loose quotes.
"""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import polars as pl

from costspan.arrays import Array
from costspan.exceptions import InputError, given_option
from costspan.io.readers.bounds import Row, is_empty
from costspan.io.readers.source import lines_of
from costspan.io.readers.table import batch_rows, text_columns
from costspan.runtime.size_limits import MAX_LINE

# On a tie the earlier wins, because a comma may be a decimal mark.
_SEPARATORS = ("\t", ";", "|", ",")
_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|"}
_ESCAPED_QUOTE = re.compile(r'\\"(?![,;|\t\n])|\\""[,;|\t\n]')
_DOUBLED_QUOTE = re.compile(r'[^\\,;|\t\n]""[^,;|\t\n]')
_IN_SINGLE_QUOTES = re.compile(r"(?m)(?:^|[,;|\t ])'[^'\n]*'(?=[,;|\t ]|$)")

Numbered = tuple[int, Row]
_END = "\0\n"  # A row of its own, unless a quote is still open. No text holds NUL.
_SAMPLED_BYTES = 1 << 16  # The bytes at the start of a block that are taken to show its habits.
_NEWLINE = ord("\n")
_SWALLOWED_SEPARATORS = 8  # Fewer may well stand in a cell's own text.


@dataclass(frozen=True)
class Dialect:
    """How a delimited file separates and quotes its cells."""

    separator: str
    quote: str = '"'
    backslash_escapes: bool = False

    @property
    def is_standard(self) -> bool:
        """Whether polars can read it. Polars knows no escapes, and does not merge spaces."""
        return self.separator.isascii() and self.separator != " " and not self.backslash_escapes

    def split(self, lines: Iterable[str], strict: bool = False) -> Iterator[Row]:
        """Yield rows, taking no more lines than needed. ``strict`` refuses loose quotes."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        if self.separator == " ":
            lines = (line.strip() + "\n" for line in lines)
        if self.backslash_escapes:
            lines = map(self._with_literal_backslashes, lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar="\\" if self.backslash_escapes else None,
            skipinitialspace=True,
            strict=strict,
        )

    def _with_literal_backslashes(self, line: str) -> str:
        r"""Keep each backslash before an ordinary character, as in the missing value \N."""
        special = ("\\", "\n", '"', "'", self.separator)
        return re.sub(r"(?s)\\(.)", lambda pair: "\\" * (pair[1] not in special) + pair[0], line)


def find_dialect(lines: list[str], separator: str | None) -> Dialect:
    """Return the dialect under which the most rows have the same width."""
    text = "".join(lines)
    quotings = [Dialect(",")]
    if '\\"' in text and _ESCAPED_QUOTE.search(text) and not _DOUBLED_QUOTE.search(text):
        quotings.insert(0, Dialect(",", backslash_escapes=True))
    if "'" in text and len(_IN_SINGLE_QUOTES.findall(text)) > max(text.count('"'), len(lines) // 4):
        quotings.insert(0, Dialect(",", quote="'"))

    def agreement(dialect: Dialect) -> float:
        if dialect.separator not in text:
            return 0.0
        try:
            widths = [len(row) for row in dialect.split(lines) if not is_empty(row)]
        except csv.Error:
            return 0.0
        counts = Counter(width for width in widths if width > 1)
        return max(counts.values()) / len(widths) if counts else 0.0

    def best(separators: Iterable[str]) -> tuple[Dialect, float]:
        dialects = [replace(quoting, separator=s) for s in separators for quoting in quotings]
        return max(((dialect, agreement(dialect)) for dialect in dialects), key=itemgetter(1))

    if separator:
        return best(_usable(separator))[0]
    (usual, usual_fit), (spaced, spaced_fit) = best(_SEPARATORS), best(" ")
    if usual_fit < 0.5 and spaced_fit > 0.9:
        return spaced
    return usual if usual_fit else best(",")[0]


def _usable(given: str) -> str:
    separator = _NAMES.get(given, given)
    if len(separator) != 1 or separator in "\"'\r\n\\":
        raise InputError(
            f"{given_option('separator', given)} is not usable. Give one character, 'tab' or "
            "'space'."
        )
    return separator


class CellGrid(NamedTuple):
    """A block of a delimited file, split into cells."""

    cells: pl.DataFrame
    """The rows that have a cell for each name."""
    lines: Array
    long_rows: Array
    """A mask of the rows that may span several lines."""
    others: list[Numbered]
    """Every other row that is not empty."""


class _Outline(NamedTuple):
    """The whole rows of a block: the byte after each, its number of cells, and its last line."""

    ends: Array
    widths: Array
    last_lines: Array


def numbered(lines: Iterable[str], first: int, dialect: Dialect, file: str) -> Iterator[Numbered]:
    """Yield every row with its line number, using Python's reader. Lines count from ``first``."""
    taken: list[str] = []

    def noting() -> Iterator[str]:
        for text in chain(lines, [_END]):
            taken.append(text)
            yield text

    line = first
    try:
        for row in dialect.split(noting()):
            if taken == [_END]:
                return
            if len(taken) > 1:
                _check_closes(taken, dialect)
            yield line, row
            line += len(taken)
            taken.clear()
    except csv.Error as error:
        raise _open_quote(line, file, str(error)) from None


def _check_closes(lines: list[str], dialect: Dialect) -> None:
    """Refuse a loose quote in a row of several lines, where it would swallow other rows."""
    if lines[-1] == _END:
        raise csv.Error("it is never closed")
    padding = re.compile(f"(?<={dialect.quote}) +(?=[{re.escape(dialect.separator)}\n])")
    try:
        list(dialect.split((padding.sub("", line) for line in lines), strict=True))
    except csv.Error:
        raise csv.Error(f"it runs on for {len(lines)} lines, into the middle of a cell") from None


def _running_parity(marks: Array) -> Array:
    """Mark where the marks so far are odd in number. Packing them is several times faster."""
    bits = np.packbits(marks)
    for shift in (1, 2, 4):
        bits ^= bits >> shift
    bits[1:] ^= np.bitwise_xor.accumulate(bits[:-1] & 1) * np.uint8(255)
    return np.unpackbits(bits, count=len(marks)).view(bool)


def _open_quote(line: int, file: str, cause: str) -> InputError:
    remedy = "Close or remove it."
    return InputError(f"A quote on line {line} of {file} cannot be read: {cause}. {remedy}")


@dataclass(frozen=True)
class Splitter:
    """Splits the blocks of one file into cells, by the fastest way that is safe for each."""

    dialect: Dialect
    names: list[str]
    file: str

    def grids(self, blocks: Iterator[bytes], line: int) -> Iterator[CellGrid]:
        """Yield the cells of the blocks. ``line`` is the number of the first block's first line."""
        for grid in self._grids(blocks, line):
            self._check_not_swallowed(grid)
            yield grid

    def _grids(self, blocks: Iterator[bytes], line: int) -> Iterator[CellGrid]:
        unfinished = b""
        for block in blocks if self.dialect.is_standard else ():
            is_runaway = len(unfinished) > MAX_LINE
            unfinished += block
            if (cells := self._if_simple(unfinished)) is not None:
                yield CellGrid(cells, line + np.arange(len(cells)), np.zeros(len(cells), bool), [])
                unfinished, line = b"", line + len(cells)
            elif is_runaway or (outline := self._outline(unfinished)) is None:
                break
            elif len(outline.ends):
                yield self._by_outline(unfinished, outline, line)
                unfinished = unfinished[outline.ends[-1] :]
                line += int(outline.last_lines[-1])
        lines = (text for block in chain([unfinished], blocks) for text in lines_of(block.decode()))
        rows = numbered(lines, line, self.dialect, self.file)
        while batch := list(islice(rows, batch_rows(len(self.names)))):
            yield self._from_rows(batch)

    def _if_simple(self, block: bytes) -> pl.DataFrame | None:
        """Return the cells if there are no quotes and each line is plainly a whole row.

        A filled last column proves that no row is short, and then the count of separators proves
        that none is long.
        """
        separator, each = self.dialect.separator.encode(), len(self.names) - 1
        if ord(self.dialect.quote) in block or block.count(separator, 0, block.find(b"\n")) != each:
            return None
        if block.find(separator + b"\n", 0, _SAMPLED_BYTES) >= 0:  # The proof would fail.
            return None
        cells = self._cells(block)
        separators = np.count_nonzero(np.frombuffer(block, np.uint8) == ord(separator))
        is_regular = separators == each * len(cells) and not cells.to_series(each).has_nulls()
        return cells if is_regular else None

    def _outline(self, block: bytes) -> _Outline | None:
        """Find the rows of a block. Return None if a quote is neither around a cell nor doubled."""
        data, separator = np.frombuffer(block, np.uint8), ord(self.dialect.separator)
        is_break, separates = data == _NEWLINE, data == separator
        breaks = np.flatnonzero(is_break)
        last_lines = np.arange(1, len(breaks) + 1)
        if (quote := ord(self.dialect.quote)) in block:
            is_quote = data == quote
            is_border = is_quote | separates | is_break
            outside = ~_running_parity(is_quote)
            opens_midway = is_quote[1:] & ~outside[1:] & ~is_border[:-1]
            closes_midway = is_quote[:-1] & outside[:-1] & ~is_border[1:]
            if opens_midway.any() or closes_midway.any():
                return None
            separates &= outside
            breaks, last_lines = breaks[outside[breaks]], last_lines[outside[breaks]]
        if not len(breaks):
            return _Outline(breaks, breaks, last_lines)
        starts = np.r_[0, breaks[:-1] + 1]
        narrowest = np.min_scalar_type((breaks - starts).max())  # It sums several times faster.
        marks = separates[: breaks[-1] + 1].view(np.uint8)
        counts = np.add.reduceat(marks, starts, dtype=narrowest)
        return _Outline(breaks + 1, counts.astype(int) + 1, last_lines)

    def _by_outline(self, block: bytes, outline: _Outline, line: int) -> CellGrid:
        starts, lines = np.r_[0, outline.ends[:-1]], line + np.r_[0, outline.last_lines[:-1]]
        long_rows = np.diff(outline.last_lines, prepend=0) > 1
        fits, others = outline.widths == len(self.names), []
        for k in np.flatnonzero(~fits & (outline.ends - starts > 1)):
            (row,) = self.dialect.split(lines_of(block[starts[k] : outline.ends[k]].decode()))
            others += [] if is_empty(row) else [(int(lines[k]), row)]
        cells = text_columns([], self.names)
        if fits.any():
            first = int(fits.argmax())
            cells = self._cells(block[starts[first] : outline.ends[-1]])
            cells = cells if fits[first:].all() else cells.filter(fits[first:])
        return CellGrid(cells, lines[fits], long_rows[fits], others)

    def _cells(self, rows: bytes) -> pl.DataFrame:
        """Split rows with polars, cutting or padding each to the width of the first."""
        separator, quote = self.dialect.separator, self.dialect.quote
        return pl.read_csv(
            # Polars would take a start such as x^ for zlib's signature. It skips a byte-order mark.
            codecs.BOM_UTF8 + rows if rows.startswith(b"x") else rows,
            has_header=False,
            separator=separator,
            quote_char=quote if ord(quote) in rows else None,
            schema=dict.fromkeys(self.names, pl.String),
            truncate_ragged_lines=True,
            raise_if_empty=False,
        )

    def _from_rows(self, rows: list[Numbered]) -> CellGrid:
        lines, cells, others = [], [], []
        for line, row in rows:
            if len(row or [""]) == len(self.names):
                lines.append(line)
                cells += row or [""]
            elif not is_empty(row):
                others.append((line, row))
        frame = text_columns([cell or None for cell in cells], self.names)
        return CellGrid(frame, np.array(lines, int), np.diff(lines, append=np.inf) > 1, others)

    def _check_not_swallowed(self, grid: CellGrid) -> None:
        """Refuse a quoted cell whose lines look like rows, as two stray quotes can pair up."""
        separator, each = self.dialect.separator, len(self.names) - 1
        if not grid.long_rows.any():
            return
        rows = grid.cells.filter(grid.long_rows).iter_rows()
        for first, row in zip(grid.lines[grid.long_rows], rows, strict=True):
            lines = separator.join(cell or "" for cell in row).split("\n")
            are_many = each * (len(lines) - 1) >= _SWALLOWED_SEPARATORS
            if are_many and all(line.count(separator) == each for line in lines):
                cause = f"it takes in {len(lines)} lines that look like rows"
                raise _open_quote(first, self.file, cause)
