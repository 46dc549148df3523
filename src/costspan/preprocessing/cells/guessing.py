"""Guess the type of each column, and whether it is worth learning from."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from costspan.arrays import Array
from costspan.exceptions import InputError, closest, notify
from costspan.preprocessing.cells.column_type import KINDS, ColumnType
from costspan.preprocessing.cells.conventions import Readings
from costspan.preprocessing.cells.reading import Cells, is_opaque, is_written, reading_as
from costspan.preprocessing.cells.text import (
    WORD,
    is_case_sensitive,
    is_positional,
    positional_name,
)
from costspan.preprocessing.cells.text_column import TextColumn, categories
from costspan.preprocessing.cells.typed import LARGEST_EXACT, NumberColumn, is_quantity
from costspan.validation import check_choice

GivenTypes = Mapping[str, str | ColumnType]
"""Column names with a type, a kind, or ``"use"`` to keep the column whatever it holds."""
FREE_TEXT = ColumnType("ignore", "free text")
"""The type of a column of free text, for a method that does not learn from it."""

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|idx|key|row|no|nr|number|identifier|serial|unnamed: ?\d+)\.?$|^index$"
    r"|(^|[\W_])id[\W_]"
    r"|^(cust|customer|client|user|member|patient|emp|employee|account|order|loan|record|row|case)"
    r"(id|no|nr|num|number|key)$)"
    r"|[a-z](I[dD]|No|Nr|Number|Key)$"
)
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_INDEX_NAME = re.compile(r"(?i)unnamed: ?0|row[\W_]?(id|no|nr|num|number)?")
_CALENDAR_NAME = re.compile(r"(?i)second|minute|hour|day|week|month|time|doy")
_PERSONAL_NAME = re.compile(
    r"(?i)^((full|first|last|given|family|sur|cust|customer|client|user|member|patient|employee"
    r"|applicant|contact|holder|cardholder)[\W_]?)?name$|(address|street)[\W_]?(line)?[\W_]?\d?$"
)
_FEW_CATEGORIES, _SENTENCE = 50, 5  # More values than that, of so many words each, are free text.
_SAMPLED_TEXTS = 500
_ROW_NUMBER = "row number or identifier"
_PILE = 0.1  # Of zeros. An even spread over the values must give less than half as many.
_FEW_ROWS = 10  # With fewer, distinct values say nothing about being an identifier.
# A row counter skips the rows that were deleted or held out, which may be a third of them.
# Measurements as close together as that would repeat by chance.
_COUNTER_SPREAD = 1.55
# Stacked tables are few and long: each has at least this many times as many rows as there are
# tables. A count within each customer or machine has many short runs, and is a feature.
_RUN_PER_PART = 5


def guess_types(cells: Cells, given: GivenTypes, with_text: bool = False) -> dict[str, ColumnType]:
    """Return the type of every column. ``given`` has what the user asked for.

    ``with_text`` is for a method that learns from free text. For any other, that is left out.
    """
    for name in given.keys() - cells.columns.keys():
        # A column that costspan itself leaves out, for its role, need not be there.
        if getattr(given[name], "kind", None) != "ignore":
            raise InputError(f"There is no column {name!r}. {closest(name, cells.columns)}")
    # A column that the user leaves out has no say in how the others are read.
    used = cells.select({name: name for name in cells.columns if given.get(name) != "ignore"})
    types = {name: guess_type(used, name, given.get(name), with_text) for name in cells.columns}
    for name in types.keys() & (cells.conventions.absent or {}):
        types[name] = replace(types[name], is_optional=True)
    return types


def guess_type(
    cells: Cells, name: str, request: str | ColumnType | None = None, with_text: bool = False
) -> ColumnType:
    """Return one column's type. ``request`` is the user's type, kind or ``"use"``, if any."""
    if getattr(request, "kind", request) == "text":
        return ColumnType("text") if with_text else FREE_TEXT
    if isinstance(request, ColumnType):
        return request
    if request is None and _PANDAS_INDEX.fullmatch(name):
        return ColumnType("ignore", _ROW_NUMBER)
    kind = written_kind(cells, name) if request is None or request == "use" else request
    if check_choice(kind, "type", KINDS) == "ignore":
        reason = "left out on request" if request == kind else "lists or binary data"
        return ColumnType(kind, reason)
    if kind == "category":
        type_ = cells.category_type(name)
        may_be_text = with_text and request != kind and _holds_phrases(cells, name)
        if may_be_text and (request or not _phrases_identify(cells, name)):
            return ColumnType("text")
        reason = "" if request else _useless_text(cells, name)
        return _unless_useless(type_, "identifier" if may_be_text and reason else reason)
    type_, numbers = cells.learn(name, kind)
    may_be_codes = kind == "number" and request != "number"
    if may_be_codes and (why := _why_read_as_codes(cells, name, numbers)):
        return _type_of_codes(cells, name, why, keep=request is not None)
    return type_ if request else _unless_useless(type_, _useless_values(cells, name, numbers, kind))


def written_kind(cells: Cells, name: str) -> str:
    """Tell what kind the cells look like, even if they are only codes or of no use."""
    column = cells.columns[name]
    if is_quantity(column) or (is_written(column) and cells.is_plain(name)):
        return "number"
    if column.dtype in (pl.Date, pl.Datetime):
        return "date"
    if is_opaque(column):
        return "ignore"
    if is_written(column):
        text = cells.text(name)
        return next((kind for kind in ("number", "date") if _is_written_as(text, kind)), "category")
    return "category"


def has_any(text: TextColumn, kind: str) -> bool:
    """Tell whether any cell reads as this kind, which is "number" or "date"."""
    return text.any(text.vocabulary.has_digits) and bool(Readings(text, kind).is_readable().any())


def _is_written_as(text: TextColumn, kind: str) -> bool:
    """Tell whether the cells are of this kind, apart from a few that can pass for faults."""
    if not has_any(text.sampled(), kind):
        return False
    readings = Readings(text, kind)
    if readings.valid:
        return True
    readable = readings.is_readable()
    good, odd = readings.counts[readable].sum(), readings.counts[~readable].sum()
    if good <= odd:
        return False
    # Many values beside a word or two are measurements with faults, not categories.
    keys = text.vocabulary.key_numbers[readings.used]
    if odd <= max(1, good // 20) or _distinct(keys[readable]) > 10 * _distinct(keys[~readable]):
        return True
    notify(
        f"Column {text.name!r} mixes {kind}s with text such as "
        f"{text.cell(readings.first_unreadable())!r}, and is read as categories."
    )
    return False


def _is_zero_padded(cells: Cells, name: str) -> bool:
    if not is_written(cells.columns[name]):
        return False
    text = cells.text(name)
    return text.any(text.vocabulary.is_zero_padded)


def _piles_up_at_zero(numbers: NumberColumn) -> bool:
    """Tell whether many values are zero, as with counts and amounts but not with codes."""
    known = numbers.values[~np.isnan(numbers.values)]
    return (known == 0).mean() >= _PILE and _distinct(known) > 2 / _PILE


def _why_read_as_codes(cells: Cells, name: str, numbers: NumberColumn) -> str:
    """Say why these whole numbers are codes and not amounts. Return "" if they are not."""
    if not numbers.are_whole:
        return ""
    if _is_zero_padded(cells, name) and not _piles_up_at_zero(numbers):
        return "its leading zeros mark it as codes"
    column = cells.columns[name]
    if numbers.magnitude < LARGEST_EXACT or column.dtype.is_float():
        return ""
    huge = np.abs(numbers.values) >= LARGEST_EXACT
    merge = categories(column.filter(huge)).n_unique() > _distinct(numbers.values[huge])
    return "as numbers, its long codes would merge" if merge else ""


def _type_of_codes(cells: Cells, name: str, why: str, keep: bool) -> ColumnType:
    if not keep and (reason := _useless_text(cells, name)):
        return ColumnType("ignore", _ROW_NUMBER if reason == "identifier" else reason)
    notify(
        f"Column {name!r} is read as categories: {why}. If it holds amounts, give "
        f"{reading_as(name, 'number')}."
    )
    return ColumnType("category")


def _unless_useless(type_: ColumnType, reason: str) -> ColumnType:
    return ColumnType("ignore", reason) if reason else type_


def _useless_text(cells: Cells, name: str) -> str:
    """Say why a column of categories should be left out. Return "" to keep it."""
    text = cells.text(name)
    if is_case_sensitive(cells.columns[name]):
        return "constant" if text.keys(case_sensitive=True).n_unique() == 1 else ""
    keys = text.vocabulary.key_numbers[text.used]
    distinct = _distinct(keys[keys >= 0])
    filled = len(text) - (text.counts[keys < 0].sum() if (keys < 0).any() else 0)
    if not filled:
        return "empty"
    if distinct == 1 and filled == len(cells):
        return "constant"
    if filled < _FEW_ROWS or 2 * distinct <= filled:
        return ""
    if text.count(text.vocabulary.spaces) > filled:
        return FREE_TEXT.detail
    return "identifier" if distinct > 0.9 * filled or _is_named_as_id(name, cells) else ""


def _holds_phrases(cells: Cells, name: str) -> bool:
    """Tell whether a column has several words to a cell, and too many values for categories."""
    text = cells.text(name)
    keys = text.vocabulary.key_numbers[text.used]
    distinct, is_filled = _distinct(keys[keys >= 0]), keys >= 0
    if distinct < _FEW_ROWS or is_case_sensitive(cells.columns[name]):
        return False
    words = text.vocabulary.word_counts[text.used][is_filled].mean()
    if 2 * distinct > text.counts[is_filled].sum():
        return words > 2
    return distinct > _FEW_CATEGORIES and words >= _SENTENCE


def _phrases_identify(cells: Cells, name: str) -> bool:
    """Tell whether the phrases are names, addresses or codes, such as "Order 17 of 2024"."""
    if _is_named_as_id(name, cells) or _PERSONAL_NAME.search(name):
        return True
    text = cells.text(name)
    distinct = text.vocabulary.keys[text.used].drop_nulls().unique().sort()
    phrases = distinct.gather_every(len(distinct) // _SAMPLED_TEXTS + 1).to_list()
    words = [WORD.findall(phrase) for phrase in phrases]
    plain = [[word for word in own if word.isalpha()] for own in words]
    if 2 * sum(map(len, plain)) <= sum(word.isalnum() for own in words for word in own):
        return True
    counts = Counter(word for own in plain for word in set(own))
    return not any(1 < count < len(phrases) for count in counts.values())


def _useless_values(cells: Cells, name: str, numbers: NumberColumn, kind: str) -> str:
    """Say why a column of numbers or dates should be left out. Return "" to keep it."""
    known, spread = numbers.known, numbers.high - numbers.low
    if not known:
        return "empty"
    if not spread and known == len(cells):
        return "constant"
    if kind != "number" or not numbers.are_whole or known < _FEW_ROWS:
        return ""
    if spread < known * _COUNTER_SPREAD and _is_restarted_counter(name, cells, numbers):
        return _ROW_NUMBER
    if spread < known - 1:  # Whole numbers cannot all differ unless they spread this far.
        return ""
    if spread >= known * _COUNTER_SPREAD and not _is_named_as_id(name, cells):
        return ""
    return _ROW_NUMBER if _distinct(numbers.values[~np.isnan(numbers.values)]) == known else ""


def _is_restarted_counter(name: str, cells: Cells, numbers: NumberColumn) -> bool:
    """Tell whether whole numbers count the rows of several tables that have been stacked."""
    known, span = numbers.known, numbers.high - numbers.low + 1
    if span < _FEW_ROWS or known < len(cells) or _CALENDAR_NAME.search(name):
        return False
    if _is_named_as_index(name, cells):  # Then the rows may have been shuffled since.
        return numbers.low <= _FEW_ROWS and span**2 >= known
    if span**2 < _RUN_PER_PART * known:
        return False
    starts = np.flatnonzero(np.diff(numbers.values, prepend=np.inf) <= 0)
    if len(starts) < 2 or _RUN_PER_PART * len(starts) ** 2 > known:
        return False
    firsts, lasts = numbers.values[starts], numbers.values[starts - 1]
    start_again = np.median(firsts) <= numbers.low + 1
    return bool(start_again and (lasts - firsts + 1).sum() < known * _COUNTER_SPREAD)


def _is_named_as_index(name: str, cells: Cells) -> bool:
    # pandas and R write the index as a first column without a name, beside others that have one.
    is_nameless = name == positional_name(1) and not all(map(is_positional, cells.columns))
    return is_nameless or bool(_INDEX_NAME.fullmatch(name))


def _is_named_as_id(name: str, cells: Cells) -> bool:
    return _is_named_as_index(name, cells) or bool(_ID_NAME.search(name))


def _distinct(values: Array) -> int:
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + bool(len(values))
