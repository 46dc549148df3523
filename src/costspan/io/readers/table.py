"""The interface of a file format, and the table that its reader returns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack

from costspan.arrays import Array
from costspan.exceptions import InputError, by_interface, closest, given_option, notify
from costspan.io.readers.source import Source
from costspan.preprocessing.cells.conventions import Conventions
from costspan.preprocessing.cells.reading import Cells
from costspan.preprocessing.cells.text import (
    find_column,
    is_positional,
    positional_name,
    refuse_patterns,
)
from costspan.preprocessing.cells.typed import MIXED, joined, shown
from costspan.runtime.size_limits import check_columns

LINES_PER_FILE = 2**40
"""In a table of several files, each file's lines are numbered from its index times this."""
_BATCH_CELLS = 1_000_000
_LEAST_ROWS = 1_000  # Each batch has a cost for each column, so a wide table needs larger ones.


@dataclass(frozen=True)
class Table:
    """Rows of a file, with their line numbers. For LIBSVM, ``frame`` has only the label."""

    frame: pl.DataFrame
    lines: Array
    source: Source
    sparse: csr_array | None = None
    unit: str = "line"
    """What ``lines`` counts, for messages."""
    label_is_last: bool = False
    """Whether the format says which column is the label."""
    weights: Array | None = None
    """The rows' own weights, in a format that has them."""
    file_columns: Sequence[str] = ()
    """All the file's columns in order, including blank ones that have been dropped."""
    absent: Mapping[str, str] | None = None
    """As in ``Conventions``, for a format of records."""
    is_padded: bool = False
    """Whether spaces follow the separators. ``frame`` keeps them, and ``cells`` does not."""

    def __post_init__(self) -> None:
        refuse_patterns(self.frame.columns)

    @staticmethod
    def joined(parts: Sequence["Table"]) -> "Table":
        """Join batches into one table. A later batch may have more columns, or other types."""
        first = parts[0]
        if len(parts) == 1:
            return first
        weights = [np.ones(len(p.lines)) if p.weights is None else p.weights for p in parts]
        return replace(
            first,
            frame=_stacked([part.frame for part in parts]),
            lines=np.concatenate([part.lines for part in parts]),
            sparse=_stacked_sparse([part.sparse for part in parts if part.sparse is not None]),
            weights=np.concatenate(weights) if any(p.weights is not None for p in parts) else None,
            is_padded=any(part.is_padded for part in parts),
        )

    @cached_property
    def cells(self) -> Cells:
        source = self.source
        conventions = Conventions(
            decimal=source.options.decimal,
            date_order=source.options.date_order,
            separator=source.guesses.get("separator"),
            where=self.where,
            chosen=source.chosen,
            input_warnings=source.input_warnings,
            absent=self.absent,
        )
        frame = self.frame
        if self.is_padded:
            frame = frame.with_columns(pl.col(pl.String).str.strip_chars_start(" "))
        if pl.Binary in frame.dtypes:  # Some writers of Parquet store text as bytes.
            frame = pl.DataFrame([shown(c) if c.dtype == pl.Binary else c for c in frame])
        return Cells(frame, conventions)

    @property
    def where(self) -> Callable[[int], str]:
        """Names a row for a message, by its line and its file."""
        # It must not refer back to the table, or batches would linger in memory.
        return partial(name_row, self.source.files or [(self.source.name, self.unit)], self.lines)

    def rows(self, mask: Array) -> "Table":
        """Keep the rows that the mask marks."""
        if mask.all():
            return self
        return replace(
            self,
            frame=self.frame.filter(mask),
            lines=self.lines[mask],
            sparse=None if self.sparse is None else self.sparse[mask],
            weights=None if self.weights is None else self.weights[mask],
        )

    @cached_property
    def empty_rows(self) -> Array:
        """A mask of the rows that have nothing in any cell."""
        empty = np.full(len(self.lines), self.sparse is None)
        for column in self.frame.iter_columns():
            if not empty.any():
                break
            if column.null_count() < len(column):
                empty[empty] = _are_blank(column if empty.all() else column.filter(empty))
        return empty

    @property
    def has_header(self) -> bool:
        return self.source.guesses.get("header") != "none"

    def without_blanks(self) -> "Table":
        """Drop the columns that have neither a name nor a value.

        In a file with no header, a column is known by its position, so only the last ones are
        dropped.
        """
        blanks = []
        for column in reversed(self.frame.get_columns()):
            if is_positional(column.name) and is_blank(column):
                blanks.append(column.name)
            elif not self.has_header:
                break
        frame = self.frame.drop(blanks) if blanks else self.frame
        return replace(self, frame=frame, file_columns=self.frame.columns)

    def without(self, name: str) -> "Table":
        others = (column for column in self.frame if column.name != name)  # drop("*") drops all.
        return self if self.sparse is not None else replace(self, frame=pl.DataFrame(list(others)))

    def column(self, given: str, option_name: str) -> str:
        """Find the column that ``given`` means: a name, a position from 1, or ``last``."""
        if found := find_column(given, self.frame.columns):
            return found
        names = self.without_blanks().frame.columns
        if given == "last":
            return names[-1]
        if given.isdecimal() and len(given) < 10 and 1 <= int(given) <= len(names):
            return names[int(given) - 1]
        advice = closest(given, names)
        if not self.has_header:
            header = by_interface(python="header=True", command_line="--header")
            advice += f" If its first line holds the names, add {header}."
        raise InputError(
            f"{given_option(option_name, given)} is not one of the {len(names)} columns of "
            f"{self.source.name}. {advice}"
        )


class Format(NamedTuple):
    """A file format. ``catalogue.FORMATS`` lists them."""

    recognises: Callable[[Source], bool]
    read: Callable[[Source], Iterator[Table]]


def batch_rows(width: int) -> int:
    """Return the number of rows in a batch of a table with so many columns."""
    return max(_BATCH_CELLS // max(width, 1), _LEAST_ROWS)


def text_columns(cells: Sequence[str | None], names: Sequence[str]) -> pl.DataFrame:
    """Make a frame of text from the cells of whole rows, given one row after another."""
    columns = [pl.Series(name, cells[k :: len(names)], pl.String) for k, name in enumerate(names)]
    return pl.DataFrame(columns)


def is_blank(column: pl.Series) -> bool:
    return bool(_are_blank(column[:10]).all() and _are_blank(column).all())


def _are_blank(column: pl.Series) -> Array:
    if column.dtype not in (pl.String, MIXED):
        return column.is_null().to_numpy()
    text = shown(column)
    if not text.has_nulls() and not (text < "!").any():  # Spaces sort before all else.
        return np.zeros(len(text), bool)
    return text.str.strip_chars().eq("").fill_null(True).to_numpy()


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    if all(frame.schema == frames[0].schema for frame in frames):
        return pl.concat(frames)

    def part(frame: pl.DataFrame, name: str) -> pl.Series:
        column = frame.get_column(name, default=None)
        return pl.Series(name, [None] * len(frame)) if column is None else column

    names = frames[-1].columns
    return pl.DataFrame([joined([part(frame, name) for frame in frames]) for name in names])


def _stacked_sparse(parts: list[csr_array]) -> csr_array | None:
    if not parts:
        return None
    width = max(part.shape[1] for part in parts)
    for part in parts:
        part.resize(part.shape[0], width)
    return vstack(parts, format="csr")


def name_row(files: Sequence[tuple[str, str]], lines: Array, row: int) -> str:
    """Name a row for a message. Each file has a name, and a word for what its ``lines`` count."""
    index, line = divmod(int(lines[row]), LINES_PER_FILE)
    name, unit = files[index]
    return f"{unit} {line} of {name}"


def column_names(cells: Sequence[str]) -> list[str]:
    """Make a header's names distinct and not empty. A nameless column is named by position."""
    check_columns(len(cells))
    refuse_patterns(map(str.strip, cells))
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = wanted = " ".join(cell.replace("\ufeff", "").split()) or positional_name(position)
        while name in names:
            name += f"_{position}"
        if name != wanted:
            notify(
                f"Two columns are named {wanted!r}; the one in position {position} is now {name!r}."
            )
        names[name] = None
    return list(names)
