"""Choose the decimal mark or the date order of a column, or say why it cannot be chosen.

A cell such as 2.375 or 01/02/2024 is *ambiguous*: the two conventions give it different values. The
user's option settles it, and otherwise cells that can be read in one way only. Failing those, it is
read as it would be alone, by what training saw. Where the cells beside it would give it another
value than it has alone, and both are credible, that is an error.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array
from costspan.exceptions import InputError, by_interface, notify, option
from costspan.preprocessing.cells.column_type import ColumnType
from costspan.preprocessing.cells.conventions import Conventions, Readings
from costspan.preprocessing.cells.numbers import MARKS
from costspan.preprocessing.cells.text_column import TextColumn

# How many times further from the training range one reading must lie than the other, to be the
# less likely one, and to be ruled out. The two readings differ by a factor of 1000.
_UNLIKELY, _RULED_OUT = 10, 30
_USUAL_MARK = {",": ".", ";": ","}  # For each separator.
_DELIMITER = re.compile(r"\d([-/. ])")
MEANINGS = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day first",
    "mdy": "the month first",
    "ymd": "the year first",
}


class _Alone(NamedTuple):
    """The convention that some of a column's ambiguous cells would get if each stood alone."""

    rows: Array
    convention: str | None
    """None if they would be refused."""
    is_doubtful: bool = False
    """Whether the user should be told of the choice."""
    by_range: bool = False
    """Whether the training range rules the other reading out."""


@dataclass(frozen=True)
class ConventionChooser:
    """Chooses the convention of each column of one batch of rows."""

    known: Conventions
    texts: Sequence[TextColumn]
    """The text of the columns that may show how the others are written."""

    def choose(self, readings: Readings, trained: ColumnType) -> str:
        """Return the column's convention, and check that earlier batches had the same."""
        name, chosen = readings.text.name, self.known.chosen
        choice = self._choose(readings, trained)
        if self.known.are_records and not readings.is_given:
            self._check_against_own_record(readings, choice)
        if readings.depends_on(choice) and chosen.setdefault(name, choice) != choice:
            raise InputError(
                f"From {self.known.where(0)} on, column {name!r} needs the convention {choice!r}, "
                f"but earlier rows were read with {chosen[name]!r}. {_remedy(readings.kind)}"
            )
        return choice

    def _choose(self, readings: Readings, trained: ColumnType) -> str:
        earlier, likely = self.known.chosen.get(readings.text.name), readings.likely
        if earlier in readings.valid:
            likely = [earlier]
        elif trained.detail in readings.valid and trained.detail not in likely:
            return trained.detail
        shown = likely if len(likely) == 1 else [c for c in likely if c in self._proving_rows]
        if len(shown) != 1:
            return self._by_training(readings, trained)
        # An option that is given for this very file is final. An encoder's was given for training.
        is_final = readings.is_given and self.known.is_file
        if not is_final and (trained.detail or trained.largest):
            self._check_same_alone(readings, trained, shown[0])
        return shown[0]

    @cached_property
    def _proving_rows(self) -> dict[str, Array]:
        """For each convention that some column proves, a mask of the rows that prove it."""
        found: dict[str, Array] = {}
        for text in self.texts:
            if not (readings := Readings(text, "number")).valid:
                readings = Readings(text, "date")
            if len(readings.likely) == 1 and readings.depends_on(only := readings.likely[0]):
                found[only] = readings.rows_that_need(only) | found.get(only, False)
        return found

    def _by_training(self, readings: Readings, trained: ColumnType) -> str:
        """Choose for a column that both conventions can read, as for each of its cells alone."""
        groups = list(self._alone(readings, trained))
        if not self.known.are_records:  # Then a cell that has no answer alone follows the others.
            groups = [group for group in groups if group.convention] or groups
        rows, choice, *_ = groups[0]
        if choice is None:
            raise self._ambiguous(readings, rows[0], "")
        for group in groups:
            if group.convention != choice:
                raise self._ambiguous(readings, group.rows[0], "")
        if all(group.is_doubtful for group in groups):
            (other,) = set(MARKS) - {choice}
            notify(
                f"Column {readings.text.name!r}: {readings.text.cell(rows[0])} is read with "
                f"{MEANINGS[choice]}. Override that with {option('decimal', other)}"
            )
        return choice

    def _check_same_alone(self, readings: Readings, trained: ColumnType, choice: str) -> None:
        """Refuse a cell that would mean something else without the other rows.

        A column of a file or a frame is written in one way, unless the training range says that it
        is not. But each record may come from a source of its own.
        """
        may_differ = self.known.are_records and not readings.is_given
        source = "the encoder is set to" if readings.is_given else "other rows have"
        for rows, convention, _, by_range in self._alone(readings, trained):
            if convention is None or convention == choice or not (by_range or may_differ):
                continue
            if len(rows := rows[~self._rows_showing(readings, choice)[rows]]):
                why = f": {source} {MEANINGS[choice]}, but training suggests {MEANINGS[convention]}"
                raise self._ambiguous(readings, rows[0], why)

    def _check_against_own_record(self, readings: Readings, choice: str) -> None:
        """Refuse an ambiguous cell of a record whose other cells show the other convention."""
        if choice not in readings.rivals:
            return
        (other,) = set(readings.rivals) - {choice}
        is_ambiguous = np.abs(readings.rows(choice) - readings.rows(other)) > 0
        if not is_ambiguous.any():
            return
        if len(rows := np.flatnonzero(is_ambiguous & self._rows_showing(readings, other))):
            why = f": its record has {MEANINGS[other]}, but others have {MEANINGS[choice]}"
            raise self._ambiguous(readings, rows[0], why)

    def _rows_showing(self, readings: Readings, convention: str) -> Array:
        """Mark the rows whose own cells prove this convention, and not also its rival."""
        none = np.zeros(len(readings.text.indices), bool)
        first, second = (self._proving_rows.get(rival, none) for rival in readings.rivals)
        return self._proving_rows.get(convention, none) & (first != second)

    def _alone(self, readings: Readings, trained: ColumnType) -> Iterator[_Alone]:
        """Group the ambiguous cells by the convention that each would get alone."""
        text, rivals = readings.text, readings.rivals
        first, second = (readings.values[convention] for convention in rivals)
        if not (is_ambiguous := np.abs(first - second) > 0).any():
            return
        spellings, first, second = (v[is_ambiguous] for v in (readings.used, first, second))

        def rows_of(members: Array) -> Array:
            return np.flatnonzero(np.isin(text.indices, spellings[members]))

        if readings.kind == "date":
            delimiters = text.vocabulary.spellings[spellings].str.extract(_DELIMITER.pattern)
            is_alike = delimiters.eq_missing(trained.delimiter).to_numpy() | (not trained.delimiter)
            order = trained.detail if trained.detail in rivals else None
            for members, convention in ((is_alike, order), (~is_alike, None)):
                if members.any():
                    yield _Alone(rows_of(members), convention)
            return
        has_dot = np.abs(first) < np.abs(second)
        for_dot = np.log(trained.times_outside(second) / trained.times_outside(first))
        support = np.sign(for_dot) * np.digitize(abs(for_dot), np.log([_UNLIKELY, _RULED_OUT]))
        for dotted, level in sorted(set(zip(has_dot.tolist(), support.tolist(), strict=True))):
            rows = rows_of((has_dot == dotted) & (support == level))
            yield self._mark_alone(readings, trained, rows, "." if dotted else ",", int(level))

    def _mark_alone(
        self, readings: Readings, trained: ColumnType, rows: Array, written: str, support: int
    ) -> _Alone:
        """Choose the decimal mark for cells that hold the mark ``written``.

        ``support`` says how well the training range fits a decimal point, from -2 if it rules that
        out to 2 if it rules out a decimal comma.
        """
        in_range = None if not support else "." if support > 0 else ","
        if abs(support) == 2 and in_range == written:
            return _Alone(rows, written, trained.detail not in ("", written), by_range=True)
        usual = trained.detail or ("." if written == "." and self._takes_dots(readings) else None)
        by_separator = _USUAL_MARK.get(self.known.separator or "")
        if in_range:  # The range alone never makes a number a thousand times larger than usual.
            is_backed = usual is None or in_range in (usual, by_separator)
            return _Alone(rows, in_range if is_backed else None, usual != in_range)
        if by_separator not in (None, usual):
            return _Alone(rows, None)
        return _Alone(rows, usual, not trained.detail or (usual != written and trained.largest > 0))

    def _takes_dots(self, readings: Readings) -> bool:
        """Tell whether a dot is a decimal point when nothing speaks against it."""
        if (separator := self.known.separator) in (",", None):
            return True
        # Fixed decimals mark every cell, whereas grouping leaves small numbers unmarked.
        spellings = readings.text.vocabulary.spellings[readings.used]
        return separator != ";" and spellings.str.contains(".", literal=True).all()

    def _ambiguous(self, readings: Readings, row: int, why: str) -> InputError:
        text = readings.text
        fault = (
            "may hold a decimal mark or a thousands mark"
            if readings.kind == "number"
            else "may be day first or month first"
        )
        return InputError(
            f"In {self.known.where(int(row))}, column {text.name!r}, {text.cell(row)[:60]!r} "
            f"{fault}{why}. {_remedy(readings.kind)}"
        )


def delimiter_of(date: str) -> str:
    """Return the character that follows the first number of a written date."""
    return found[1] if (found := _DELIMITER.search(date)) else ""


def _remedy(kind: str) -> str:
    name, choices = ("decimal", MARKS) if kind == "number" else ("date_order", ("dmy", "mdy"))
    where = by_interface(
        python=", in TableEncoder or read_table, or convert the text first.", command_line=""
    )
    return f"Say which: {' or '.join(option(name, choice) for choice in choices)}{where}"
