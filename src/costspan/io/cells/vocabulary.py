"""What spellings could mean. Text is interpreted once for each, however many cells have it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from costspan.arrays import Array
from costspan.io.cells import dates, numbers
from costspan.io.cells.text import GAPS_AMONG_NUMBERS, SPREADSHEET_ERRORS, folded_keys, tidy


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
