"""A column of text, stored as indices into its distinct spellings.

Each spelling is interpreted once, however many cells hold it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, count
from typing import NamedTuple

import numpy as np
import polars as pl

from costspan.arrays import Array
from costspan.preprocessing.cells import dates, numbers
from costspan.preprocessing.cells.text import (
    MISSING_AMONG_NUMBERS,
    SPREADSHEET_ERRORS,
    UNSPACED_LETTERS,
    folded_keys,
    is_case_sensitive,
    tidy,
    written_keys,
)
from costspan.preprocessing.cells.typed import floats_of, in_stacks, shown

_PLAIN_START = re.compile(r"[-+.\deE]*|NA|\?")
_SAMPLE = 2_000
_MOSTLY_DISTINCT = 0.9  # Of a sample. Finding the few repeats would take longer than it saves.


class NumberSpellings(NamedTuple):
    """What each spelling means in a column of numbers."""

    values: dict[str, Array]
    """For each decimal mark, the value of each spelling, or NaN."""
    unit: Array
    is_missing: Array
    is_error: Array
    """Whether it is a spreadsheet's error, which counts as missing too."""
    is_plain: Array
    """Whether it is a number as programs write it, or a missing value that needs no notice."""


class Vocabulary:
    """Spellings, and what each could mean. Every property has one entry for each spelling."""

    def __init__(self, spellings: pl.Series) -> None:
        self.spellings = spellings

    @cached_property
    def as_numbers(self) -> NumberSpellings:
        values, size = numbers.plain(self.spellings), len(self.spellings)
        is_missing, is_error = np.zeros((2, size), bool)
        units, is_plain = np.full(size, "", object), ~np.isnan(values["."])
        found = NumberSpellings(values, units, is_missing, is_error, is_plain)
        rest = np.flatnonzero(~found.is_plain)
        if not len(rest):
            return found
        text = tidy(self.spellings[rest])
        is_missing[rest] = text.is_in(MISSING_AMONG_NUMBERS).to_numpy()
        is_error[rest] = text.is_in(SPREADSHEET_ERRORS).to_numpy()
        found.is_plain[is_missing & ~is_error] = True
        may_be_number = text.str.contains(r"\d") & ~text.str.contains("[a-z]{4}")
        if may_be_number.any():
            rest, text = rest[may_be_number.to_numpy()], text.filter(may_be_number)
            found.unit[rest] = numbers.units(text)
            for mark, decorated in numbers.decorated(text).items():
                values[mark][rest] = decorated
        return found

    @cached_property
    def dates(self) -> dates.Dates:
        return dates.parse(tidy(self.spellings))

    @cached_property
    def has_digits(self) -> Array:
        return self.spellings.str.contains(r"\d").to_numpy()

    @cached_property
    def is_zero_padded(self) -> Array:
        return self.spellings.str.contains(r"""^\s*(?:'|=")?0[0-9]+"?\s*$""").to_numpy()

    @cached_property
    def keys(self) -> pl.Series:
        """The key of each spelling as a category, or null if it stands for a missing value."""
        return folded_keys(self.spellings)

    @cached_property
    def key_numbers(self) -> Array:
        """Integers that are equal where the keys are, with -1 for a missing value."""
        return self.keys.rank("dense").cast(pl.Int64).fill_null(-1).to_numpy()

    @cached_property
    def spaces(self) -> Array:
        return self.keys.str.count_matches(" ", literal=True).fill_null(0).to_numpy()

    @cached_property
    def word_counts(self) -> Array:
        word = f"[{UNSPACED_LETTERS}]|[^ {UNSPACED_LETTERS}]+"
        return self.keys.str.count_matches(word).fill_null(0).to_numpy()


def factorised(texts: pl.Series) -> tuple[list[str], Array]:
    """Return the distinct texts, with "" for null, and the index of each cell among them."""
    if len(texts) > _SAMPLE:
        distinct = (texts := _without_nulls(texts)).unique()
        return distinct.to_list(), _indices_in(texts, distinct)
    cells = [text or "" for text in texts.to_list()] if texts.has_nulls() else texts.to_list()
    index_of_cell = dict(zip(dict.fromkeys(cells), count()))
    return list(index_of_cell), np.fromiter(map(index_of_cell.__getitem__, cells), int, len(cells))


def _indices_in(texts: pl.Series, distinct: pl.Series) -> Array:
    return texts.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(int)


def _without_nulls(texts: pl.Series) -> pl.Series:
    return texts.fill_null("") if texts.has_nulls() else texts


def _repeats_itself(texts: pl.Series) -> bool:
    if len(texts) <= _SAMPLE:
        return True
    sample = texts.slice((len(texts) - _SAMPLE) // 2, _SAMPLE)
    return sample.n_unique() < _MOSTLY_DISTINCT * _SAMPLE


@dataclass(frozen=True)
class _Stack:
    """Several columns, one below another. Their spellings are a run of the vocabulary."""

    cells: pl.Series
    vocabulary: Vocabulary
    first: int
    size: int
    repeats: bool
    """Whether cells repeat. If they do not, the spellings are the cells themselves."""

    @cached_property
    def indices(self) -> Array:
        """Each cell's index in the vocabulary. It is found late, as the spellings often suffice."""
        if not self.repeats:
            return np.arange(self.size)
        distinct = self.vocabulary.spellings.slice(self.first, self.size)
        return self.first + _indices_in(self.cells, distinct)

    @cached_property
    def keys(self) -> pl.Series:
        return self.vocabulary.keys[self.indices]


@dataclass(frozen=True)
class TextColumn:
    """One column of text, as a view into a stack of columns that share a vocabulary."""

    name: str
    _stack: _Stack
    _rows: slice

    @classmethod
    def from_columns(cls, columns: Sequence[pl.Series]) -> dict[str, "TextColumn"]:
        """Stack columns of equal length, and return the view of each under its name."""
        rows = len(columns[0]) if columns else 0
        groups = in_stacks(columns, rows)
        stacked = [pl.concat(map(shown, group), rechunk=len(group) > 1) for group in groups]
        stacks = _with_vocabularies(list(map(_without_nulls, stacked)))
        return {
            column.name: cls(column.name, stack, slice(k * rows, (k + 1) * rows))
            for group, stack in zip(groups, stacks, strict=True)
            for k, column in enumerate(group)
        }

    @classmethod
    def from_column(cls, column: pl.Series) -> "TextColumn":
        return cls.from_columns([column])[column.name]

    def __len__(self) -> int:
        return self._rows.stop - self._rows.start

    @property
    def _fills_its_stack(self) -> bool:
        return len(self) == len(self._stack.cells)

    @property
    def vocabulary(self) -> Vocabulary:
        return self._stack.vocabulary

    @property
    def indices(self) -> Array:
        """Each cell's index in the vocabulary."""
        return self._stack.indices[self._rows]

    @cached_property
    def used(self) -> Array:
        """The distinct vocabulary indices that the column uses, in rising order."""
        if self._fills_its_stack:
            return self._stack.first + np.arange(self._stack.size)
        indices = np.sort(self.indices)
        return indices[np.concatenate(([True], indices[1:] != indices[:-1]))]

    @cached_property
    def counts(self) -> Array:
        """The number of cells that have each spelling in ``used``."""
        return np.bincount(self.used.searchsorted(self.indices), minlength=len(self.used))

    def sampled(self) -> "TextColumn":
        """Return a sample of the spellings, if there are so many that reading all is slow."""
        if len(self.used) <= 5 * _SAMPLE:
            return self
        sample = self.used[:: len(self.used) // _SAMPLE]
        return TextColumn.from_column(self.vocabulary.spellings[sample])

    def starts_as_number(self) -> bool:
        """Tell whether the first cell is a plain number or empty, as a quick first test."""
        return len(self) > 0 and bool(_PLAIN_START.fullmatch(self.cell(0)))

    def plain_numbers(self) -> Array:
        """Return each cell's value, if all are plain numbers or missing."""
        if self._stack.repeats and self._fills_its_stack:
            is_integer = self.vocabulary.spellings[self.used].str.contains("^-?[0-9]{1,15}$")
            quickest = pl.Int64 if is_integer.all() else pl.Float64
            query = self._stack.cells.to_frame().lazy().cast(quickest, strict=False)
            return floats_of(query.collect(engine="streaming").to_series())  # On all cores.
        return self.vocabulary.as_numbers.values["."].take(self.indices)

    def any(self, holds: Array) -> bool:
        """Tell whether any cell has a spelling that is marked in ``holds``."""
        return bool(holds.take(self.used).any())

    def count(self, each: Array) -> int:
        """Sum over the cells a number that ``each`` gives for every spelling."""
        return int(each[self.used] @ self.counts)

    def cell(self, row: int) -> str:
        return self._stack.cells[self._rows.start + int(row)]

    def keys(self, case_sensitive: bool = False) -> pl.Series:
        """Return each cell's category key, with null for a missing value."""
        if case_sensitive:
            return written_keys(self._stack.cells[self._rows]).alias(self.name)
        return self._stack.keys.slice(self._rows.start, len(self)).alias(self.name)


def _with_vocabularies(stacked: list[pl.Series]) -> list[_Stack]:
    """Give the stacks whose cells repeat one shared vocabulary, and any other its own."""
    repeating = [k for k, cells in enumerate(stacked) if _repeats_itself(cells)]
    queries = (stacked[k].to_frame().lazy().select(pl.all().unique()) for k in repeating)
    distinct = [frame.to_series() for frame in pl.collect_all(queries, engine="in-memory")]
    shared = Vocabulary(pl.concat([pl.Series(dtype=pl.String), *distinct], rechunk=True))
    sizes = list(map(len, distinct))
    spans = dict(zip(repeating, zip(accumulate([0, *sizes]), sizes, strict=False), strict=True))
    return [
        _Stack(cells, shared, *spans[k], repeats=True)
        if k in spans
        else _Stack(cells, Vocabulary(cells), 0, len(cells), repeats=False)
        for k, cells in enumerate(stacked)
    ]


def categories(column: pl.Series) -> pl.Series:
    """Return one key for all the spellings of each value, and null for a missing value."""
    return TextColumn.from_column(column).keys(is_case_sensitive(column))
