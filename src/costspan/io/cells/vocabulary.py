"""Text is interpreted once for each spelling, and for many short columns at a time.

A call to polars costs as much as a thousand cells do. So short columns share a vocabulary, and
all that is done column by column is to look its arrays up in NumPy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from costspan.arrays import Array
from costspan.io.cells import dates, numbers
from costspan.io.cells.text import (
    GAPS_AMONG_NUMBERS,
    SPREADSHEET_ERRORS,
    folded_keys,
    is_case_sensitive,
    tidy,
    written_keys,
)
from costspan.io.cells.typed import shown

SHARED_CELLS = 100_000
"""Columns share a vocabulary until they have this many cells."""
_SAMPLE = 2_000
_MOSTLY_DISTINCT = 0.9  # Of a sample. Finding the few repeats would take longer than it saves.


def factorised(texts: pl.Series) -> tuple[pl.Series, Array]:
    """The distinct texts, with "" for null, and the place of each cell among them."""
    if len(texts) <= _SAMPLE:
        seen: dict[str, int] = {}
        places = [seen.setdefault(text or "", len(seen)) for text in texts.to_list()]
        return pl.Series(list(seen), dtype=pl.String), np.array(places, np.uint32)
    coded = _without_nulls(texts).cast(pl.Categorical(pl.Categories.random()))
    codes, distinct = coded.to_physical().to_numpy(), coded.unique()
    places_by_code = np.zeros(codes.max() + 1, np.uint32)
    places_by_code[distinct.to_physical().to_numpy()] = np.arange(len(distinct))
    return distinct.cast(pl.String), places_by_code.take(codes)


def _without_nulls(texts: pl.Series) -> pl.Series:
    return texts.fill_null("") if texts.has_nulls() else texts


class Figures(NamedTuple):
    """What each spelling means in a column of numbers."""

    values: dict[str, Array]
    """Under each decimal mark, or NaN."""
    unit: Array
    is_gap: Array
    is_error: Array
    """A spreadsheet's, which is a gap too."""


class Vocabulary:
    """Spellings, and what each could mean. Every property has one entry for each spelling."""

    def __init__(self, spellings: pl.Series) -> None:
        self.spellings = spellings

    @cached_property
    def figures(self) -> Figures:
        values, size = numbers.plain(self.spellings), len(self.spellings)
        found = Figures(values, np.full(size, "", object), *np.zeros((2, size), bool))
        rest = np.flatnonzero(np.isnan(values["."]))
        if not len(rest):
            return found
        text = tidy(self.spellings[rest])
        found.is_gap[rest] = text.is_in(GAPS_AMONG_NUMBERS).to_numpy()
        found.is_error[rest] = text.is_in(SPREADSHEET_ERRORS).to_numpy()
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
        """Of categories, with null for gaps."""
        return folded_keys(self.spellings)

    @cached_property
    def key_numbers(self) -> Array:
        """Equal for equal keys, and -1 for gaps."""
        return self.keys.rank("dense").cast(pl.Int64).fill_null(-1).to_numpy()

    @cached_property
    def spaces(self) -> Array:
        return self.keys.str.count_matches(" ", literal=True).fill_null(0).to_numpy()


@dataclass(frozen=True)
class Text:
    """A column of text, as each cell's place in a vocabulary."""

    name: str
    vocabulary: Vocabulary
    places: Array

    @classmethod
    def sharing(cls, columns: Sequence[pl.Series]) -> list["Text"]:
        """Columns of one length, with one vocabulary."""
        cells = _without_nulls(pl.concat(map(shown, columns)))
        sample = cells.gather_every(len(cells) // _SAMPLE) if len(cells) > _SAMPLE else None
        if sample is not None and sample.n_unique() > _MOSTLY_DISTINCT * len(sample):
            spellings, places = cells, np.arange(len(cells))
        else:
            spellings, places = factorised(cells)
        vocabulary, rows = Vocabulary(spellings), places.reshape(len(columns), len(columns[0]))
        return [cls(c.name, vocabulary, own) for c, own in zip(columns, rows, strict=True)]

    @classmethod
    def of(cls, column: pl.Series) -> "Text":
        return cls.sharing([column])[0]

    @cached_property
    def tally(self) -> tuple[Array, Array]:
        """The places that the column uses, and the number of cells at each. A place may repeat."""
        if len(self.places) <= len(self.vocabulary.spellings):
            return self.places, np.ones(len(self.places), int)
        counts = np.bincount(self.places)
        return np.flatnonzero(counts), counts[counts > 0]

    def sampled(self) -> "Text":
        """Some evenly spread cells, if the column has so many spellings that reading is slow."""
        if len(self.tally[0]) <= 5 * _SAMPLE:
            return self
        return Text.of(self.vocabulary.spellings[self.places[:: len(self.places) // _SAMPLE]])

    def any(self, holds: Array) -> bool:
        """Whether a cell has one of the spellings for which something holds."""
        return bool(holds[self.tally[0]].any())

    def count(self, each: Array) -> int:
        """The sum, over the cells, of what is given for each spelling."""
        used, counts = self.tally
        return int(each[used] @ counts)

    def cell(self, row: int) -> str:
        return self.vocabulary.spellings[int(self.places[row])]

    def keys(self, case_sensitive: bool = False) -> pl.Series:
        """Each cell's category, with null for gaps."""
        if case_sensitive:
            return written_keys(self.vocabulary.spellings[self.places]).alias(self.name)
        return self.vocabulary.keys[self.places].alias(self.name)


def categories(column: pl.Series) -> pl.Series:
    """One key for all the spellings of each value, and null for gaps."""
    return Text.of(column).keys(is_case_sensitive(column))
