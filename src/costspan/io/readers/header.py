"""Finding the table in a grid of text: its title rows, its header and its width."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from costspan.io.readers.source import ReadOptions
from costspan.io.readers.table import column_names
from costspan.preprocessing.cells.names import folded
from costspan.preprocessing.cells.text import GAPS, GAPS_AMONG_NUMBERS

Row = list[str]
AnyRow = TypeVar("AnyRow", bound=Sequence[object])
_FIGURE = re.compile(r"[^\w]{0,3}\d[\d\W]*(?:[eE][-+]?\d+|T[\d:.]+Z?)?")
_SERIAL_NAME = re.compile(r"(?i)(?:[a-z]|var|col|column|field|attr|unnamed:)[ _]?\d+")
_MOST_TITLES, _SAMPLE_ROWS, _SAMPLE_CELLS = 30, 300, 20_000
_JUDGED_COLUMNS = 100  # Of a wider table, so many, evenly spread, tell whether a row is a header.


@dataclass(frozen=True)
class TableLayout:
    """Rows are counted among those that are not empty."""

    titles: int
    header: int | None
    first: int
    """The first data row. A second header row may stand before it."""
    names: list[str]

    def names_for(self, width: int) -> list[str]:
        """With a name by position for each column that the header leaves out."""
        return column_names(self.names + [""] * (width - len(self.names)))

    def guesses(self, places: Sequence[int], unit: str) -> dict[str, str]:
        """To show to the user. ``places`` are the rows' numbers in the file."""
        found = {"header": "none" if self.header is None else f"{unit} {places[self.header]}"}
        if self.titles:
            found["title lines skipped"] = str(self.titles)
        for other in set(range(self.titles, self.first)) - {self.header}:
            found["other header row skipped"] = f"{unit} {places[other]}"
        return found

    def start(self, places: Sequence[int], all_places: Sequence[int]) -> int | None:
        """The place at which the data start, which may be an empty row's, if there are any."""
        if self.header is None and self.titles:
            return places[self.first]
        above = places[self.first - 1] if self.first else 0
        return next((place for place in all_places if place > above), None)


class _Evidence(NamedTuple):
    """How a row compares with the columns below it, as counts of columns."""

    words: int
    """Of figures, where the row has a word."""
    figures: int
    """Of figures, where the row has one too."""
    gaps: int
    """Of figures, where the row has a gap."""
    strangers: int
    """Of a few repeated values, none of which is the row's."""
    members: int
    """Of a few repeated values, one of which is the row's."""
    recurs: int
    """Of any kind, in which the row's cell stands again."""


def is_empty(row: Row) -> bool:
    return not any(map(str.strip, row))


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell.strip()))


def sample_rows(rows: Iterable[tuple[int, AnyRow]]) -> list[tuple[int, AnyRow]]:
    """As many of the top rows as it takes to find the layout."""
    sample, filled, cells = [], 0, 0
    for place, row in rows:
        sample.append((place, row))
        if any(cell != "" for cell in row):
            filled, cells = filled + 1, cells + len(row)
        if filled >= _SAMPLE_ROWS or (filled > _MOST_TITLES and cells > _SAMPLE_CELLS):
            break
    return sample


def find_layout(rows: list[Row], options: ReadOptions) -> TableLayout:
    """From the first rows of a file, none of them empty."""
    lengths = Counter(map(len, rows))
    length = max(lengths, key=lambda cells: (lengths[cells], cells))  # The longer wins a tie.
    regular = [row for row in rows if len(row) == length]
    width, fullest = max(map(_extent, regular)), max(map(_filled, regular))
    expected = {folded(name) for name in options.expected if not name.isdecimal()}

    def named(row: Row) -> int:
        return sum(folded(cell) in expected for cell in row) if expected else 0

    def is_title(row: Row) -> bool:
        if len(row) == length and not row[0].strip() and _filled(row) == width - 1:
            return False  # pandas and R leave the index without a name.
        short = len(row) < width - 1 or 2 * _filled(row) <= fullest
        return short or row[0].startswith("# ") or (width > 1 and _filled(row) == 1)

    def below(place: int) -> list[Row]:
        return [row for row in rows[place + 1 :] if len(row) == length]

    def aligned(row: Row) -> Row:
        """R leaves the column of row names out of the header."""
        cells = row[: max(width, _extent(row))]
        return ["", *cells] if len(cells) == width - 1 else cells

    top = 0
    if options.skip_lines is None:
        top = next((k for k, row in enumerate(rows) if not is_title(row)), 0)
        if options.header is not False and expected and not named(rows[top]):
            naming = (k for k, row in enumerate(rows[:_MOST_TITLES]) if named(row))
            top = next(
                (k for k in naming if not is_title(rows[k]) and not _has_figures(rows[k])), top
            )
    has_header = options.header
    if has_header is None:
        has_header = _stands_out(aligned(rows[top]), below(top), width) or bool(named(rows[top]))
    if not has_header:
        # Without a header to anchor on, a row with many gaps is data, not a title.
        sparse = (k for k in range(top) if len(rows[k]) == length and not _is_caption(rows[k]))
        top = next(sparse, top)
        return TableLayout(top, None, top, [""] * width)
    upper = aligned(rows[top])
    if len(rows) < top + 3 or not _continues_header(rows[top + 1], below(top + 1)):
        return TableLayout(top, top, top + 1, upper)
    lower = aligned(rows[top + 1])
    lower_is_better = (named(lower), _telling_names(lower)) > (named(upper), _telling_names(upper))
    best, other = (lower, upper) if lower_is_better else (upper, lower)
    names = [name.strip() or spare for name, spare in zip_longest(best, other, fillvalue="")]
    return TableLayout(top, top + lower_is_better, top + 2, names)


def _stands_out(first: Row, body: list[Row], width: int) -> bool:
    """Whether the first row is unlike the others, as names are unlike values."""
    counting = [str(k) for k in range(width + 1)]
    if width > 3 and [cell.strip() for cell in first] in (
        counting[:-1],
        counting[1:],
        ["", *counting[:-2]],
    ):
        return True
    if not body:
        return not _has_figures(first)
    found = _evidence(first, body)
    if found.words and found.words >= found.figures:
        return True
    if found.strangers or found.members:
        return not found.members
    return not (found.words or found.figures or found.recurs)


def _continues_header(row: Row, body: list[Row]) -> bool:
    """Whether the row under a header holds more names, or units. One stray word is not enough."""
    if not body or len(row) != len(body[0]):
        return False
    found = _evidence(row, body)
    is_unlike = found.words > 0 and not (found.figures or found.members or found.recurs)
    return is_unlike and found.words + found.gaps + found.strangers > 1


def _evidence(row: Row, body: list[Row]) -> _Evidence:
    tally: Counter[str] = Counter()
    width = min(len(row), len(body[0]))
    for k in range(0, width, 1 + width // _JUDGED_COLUMNS):
        cell = row[k].strip()
        counts = Counter(other[k].strip() for other in body)
        values = {text: count for text, count in counts.items() if text.lower() not in GAPS}
        if not (filled := sum(values.values())):
            continue
        of_figures = 2 * sum(count for text, count in values.items() if is_figure(text)) > filled
        if cell.lower() in (GAPS_AMONG_NUMBERS if of_figures else GAPS):
            tally["gaps"] += of_figures
            continue
        if of_figures:
            tally["figures" if is_figure(cell) else "words"] += 1
        if 4 * len(values) < filled and not is_figure(cell):
            tally["members" if cell in values else "strangers"] += 1
        tally["recurs"] += cell in values
    return _Evidence(**{name: tally[name] for name in _Evidence._fields})


def _telling_names(row: Row) -> int:
    """Names of groups and units repeat or leave gaps, and names such as X1 say nothing."""
    names = [name for name, count in Counter(map(str.strip, row)).items() if name and count == 1]
    return sum(not (_SERIAL_NAME.fullmatch(name) or name[0] in "([") for name in names)


def _is_caption(row: Row) -> bool:
    return bool(row[0].strip()) and not _has_figures(row)


def _has_figures(row: Row) -> bool:
    return 2 * sum(map(is_figure, row)) > _filled(row)


def _filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def _extent(row: Row) -> int:
    """The row's length without its trailing empty cells."""
    return next((k for k in range(len(row), 0, -1) if row[k - 1].strip()), 0)
