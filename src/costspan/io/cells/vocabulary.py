"""Text is interpreted once for each spelling, and a column only looks the results up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from costspan.arrays import Array
from costspan.io.cells import dates, numbers
from costspan.io.cells.stacks import in_stacks
from costspan.io.cells.text import (
    GAPS_AMONG_NUMBERS,
    SPREADSHEET_ERRORS,
    folded_keys,
    is_case_sensitive,
    tidy,
    written_keys,
)
from costspan.io.cells.typed import shown

_PLAIN_START = re.compile(r"[-+.\deE]*|NA|\?")
_SAMPLE = 2_000
_MOSTLY_DISTINCT = 0.9  # Of a sample. Finding the few repeats would take longer than it saves.


def factorised(texts: pl.Series) -> tuple[pl.Series, Array]:
    """The distinct texts, with "" for null, and the place of each cell among them."""
    distinct, (places,) = _factorised_together([texts])
    return distinct, places


def _factorised_together(parts: Sequence[pl.Series]) -> tuple[pl.Series, list[Array]]:
    if sum(map(len, parts)) <= _SAMPLE:
        seen: dict[str, int] = {}
        places = [[seen.setdefault(t or "", len(seen)) for t in part.to_list()] for part in parts]
        return pl.Series(list(seen), dtype=pl.String), [np.array(p, np.uint32) for p in places]
    known = pl.Categories.random()
    coded: list[pl.Series] = []
    for _, equally_long in groupby(parts, len):
        frame = pl.DataFrame({str(k): _without_nulls(part) for k, part in enumerate(equally_long)})
        coded += frame.lazy().cast(pl.Categorical(known)).collect(engine="in-memory").get_columns()
    # Threads that race to add a text can leave a place unused.
    distinct = _without_nulls(known.to_series())
    return distinct, [column.to_physical().to_numpy() for column in coded]


def _without_nulls(texts: pl.Series) -> pl.Series:
    return texts.fill_null("") if texts.has_nulls() else texts


def _repeats_itself(texts: pl.Series) -> bool:
    if len(texts) <= _SAMPLE:
        return True
    sample = texts.slice((len(texts) - _SAMPLE) // 2, _SAMPLE)
    return sample.n_unique() < _MOSTLY_DISTINCT * _SAMPLE


class Figures(NamedTuple):
    """What each spelling means in a column of numbers."""

    values: dict[str, Array]
    """Under each decimal mark, or NaN."""
    unit: Array
    is_gap: Array
    is_error: Array
    """A spreadsheet's, which is a gap too."""
    is_plain: Array
    """A number as programs write it, or a gap that needs no notice."""


class Vocabulary:
    """Spellings, and what each could mean. Every property has one entry for each spelling."""

    def __init__(self, spellings: pl.Series) -> None:
        self.spellings = spellings

    @cached_property
    def figures(self) -> Figures:
        values, size = numbers.plain(self.spellings), len(self.spellings)
        is_gap, is_error = np.zeros((2, size), bool)
        found = Figures(values, np.full(size, "", object), is_gap, is_error, ~np.isnan(values["."]))
        rest = np.flatnonzero(~found.is_plain)
        if not len(rest):
            return found
        text = tidy(self.spellings[rest])
        is_gap[rest] = text.is_in(GAPS_AMONG_NUMBERS).to_numpy()
        is_error[rest] = text.is_in(SPREADSHEET_ERRORS).to_numpy()
        found.is_plain[is_gap & ~is_error] = True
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
    def of_all(cls, columns: Sequence[pl.Series]) -> dict[str, "Text"]:
        """Columns of one length, by name. Short ones are stacked, to be treated as one.

        The stacks that repeat themselves share a vocabulary. Any other is its own vocabulary.
        """
        groups = in_stacks(columns, len(columns[0]) if columns else 0)
        stacks = [pl.concat(map(shown, group), rechunk=len(group) > 1) for group in groups]
        repeating = [k for k, stack in enumerate(stacks) if _repeats_itself(stack)]
        spellings, places = _factorised_together([stacks[k] for k in repeating])
        shared, shared_places = Vocabulary(spellings), dict(zip(repeating, places, strict=True))
        texts = {}
        for k, (group, stack) in enumerate(zip(groups, stacks, strict=True)):
            if k in shared_places:
                vocabulary, own = shared, shared_places[k]
            else:
                vocabulary, own = Vocabulary(_without_nulls(stack)), np.arange(len(stack))
            for column, row in zip(group, own.reshape(len(group), len(group[0])), strict=True):
                texts[column.name] = cls(column.name, vocabulary, row)
        return texts

    @classmethod
    def of(cls, column: pl.Series) -> "Text":
        return cls.of_all([column])[column.name]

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

    def starts_as_number(self) -> bool:
        """Whether it may be worth reading as plain numbers: its first cell is one, or is empty."""
        return len(self.places) > 0 and bool(_PLAIN_START.fullmatch(self.cell(0)))

    def any(self, holds: Array) -> bool:
        """Whether a cell has one of the spellings for which something holds."""
        return bool(holds.take(self.tally[0]).any())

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
