"""Write figures in the user's unit, and call rows and classes by the user's names for them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

from costspan.exceptions import InputError, given_option

if TYPE_CHECKING:  # That module imports NumPy, and the command line must start without it.
    from costspan.arrays import LabelKey

MISSING = "(missing)"
"""How a missing value is shown."""
_PLURALS = (
    (r"(?<![aeiou])y$", "ies"),
    (r"(?<=[sxz])$|(?<=[cs]h)$", "es"),
    (r"(?<=[A-Za-z])$", "s"),
)
_SINGULARS = (("ies$", "y"), (r"(?<=ss)es$|(?<=x)es$|(?<=[cs]h)es$", ""), ("s$", ""))
_IS_PLURAL = r"[^sui]s$"
_LONGEST = 60
_ALIKE = 0.4  # The least similarity of a noun and its plural. That of mouse and mice is 0.44.


def figure(value: float) -> str:
    """Write three significant digits, or all the whole ones, without a needless exponent."""
    if not value or not 1e-6 < abs(value) < 1e15:
        return f"{value:z.3g}"
    return f"{value:,.{max(2 - math.floor(math.log10(abs(value))), 0)}f}"


def rows_figure(rows: float) -> str:
    """Write a number of rows. One below ten keeps two digits, since it may be an average."""
    return f"{rows:,.0f}" if rows >= 10 else f"{float(f'{rows:.2g}'):zf}".rstrip("0").rstrip(".")


def percent(share: float) -> str:
    """Write a percentage, with a decimal where it is close to 0 or 100."""
    return percents(share)[0]


def percents(*shares: float) -> list[str]:
    """Write percentages that belong together, all with a decimal if one of them needs it."""
    decimals = int(any(0 < min(abs(share), 1 - share) < 0.095 for share in shares))
    return [f"{share:z.{decimals}%}" for share in shares]


def parse_number(text: str) -> float | None:
    """Parse a number that is written like 0.5 or 50%. Return None for any other text."""
    try:
        return float(text[:-1].strip() + "e-2") if text.endswith("%") else float(text)
    except ValueError:
        return None


def range_ends(low: float, high: float) -> tuple[str, str]:
    """Write the ends of a range with at least two decimals, and enough to show its width."""
    decimals = max(2, 1 - math.floor(math.log10(max(high - low, 1e-9))))
    return f"{low:z.{decimals}f}", f"{high:z.{decimals}f}"


def whole_rows(shares: Sequence[float], total: int) -> list[int]:
    """Turn shares into counts that add up to the total, each within one of its share."""
    ends = [0, *(round(share * total) for share in accumulate(shares))]
    return [end - start for start, end in pairwise(ends)]


def first_rows(lines: list[list[str]], most: int = 10) -> list[list[str]]:
    """Cut a long table short, with a last row that counts the rest."""
    if len(lines) <= most:
        return lines
    return [*lines[:most], [f"and {len(lines) - most:,} more", *[""] * len(lines[0][1:])]]


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def in_turn(items: Iterable[str], conjunction: str = "and") -> str:
    """Join items as "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def first_few(items: Sequence[str], most: int) -> str:
    """Join the first few items, and count the rest, as in "a, b and 5 more"."""
    rest = [f"{len(items) - most:,} more"] if len(items) > most else []
    return in_turn([*items[:most], *rest])


@dataclass(frozen=True)
class Wording:
    """The user's unit for costs, and the user's names for a row and for the classes."""

    unit: str | None = None
    row_name: str | None = None
    """An English noun, or its singular and plural with a slash between."""
    label_names: "Mapping[LabelKey, str]" = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.label_names, Mapping):
            raise InputError(
                f"label_names={self.label_names!r} does not map labels to names. Give a dict such "
                "as {1: 'leaver', 0: 'stayer'}."
            )
        texts = [("unit", self.unit), ("row_name", self.row_name)]
        for name, text in texts + [("label_names", own) for own in self.label_names.values()]:
            if text is not None and not (isinstance(text, str) and len(text) <= _LONGEST):
                raise InputError(
                    f"{given_option(name, text)} is not a name. Give text of at most {_LONGEST} "
                    "characters, such as 'EUR' or 'customer'."
                )

    def changed(
        self, unit: str | None, row_name: str | None, label_names: "Mapping[LabelKey, str] | None"
    ) -> "Wording":
        """Return the wording with another unit or other names. None keeps one as it is."""
        return Wording(
            self.unit if unit is None else unit,
            self.row_name if row_name is None else row_name,
            self.label_names if label_names is None else label_names,
        )

    @property
    def row(self) -> str:
        return self._forms[0]

    @property
    def rows(self) -> str:
        return self._forms[1]

    def count(self, rows: float) -> str:
        digits = rows_figure(rows)
        return f"{digits} {self.row if digits == '1' else self.rows}"

    @property
    def affixes(self) -> tuple[str, str]:
        """What stands before a figure and after it: a currency's sign, or any other unit."""
        unit = (self.unit or "").strip()
        if unit and unicodedata.category(unit[-1]) == "Sc":
            return unit, ""
        return "", unit and f" {unit}"

    def amount(self, value: float) -> str:
        before, after = self.affixes
        digits = figure(abs(value))
        if before and len(digits.partition(".")[2]) == 1:  # Money never has just one decimal.
            digits = f"{abs(value):.2f}"
        return f"{'-' if value < 0 else ''}{before}{digits}{after}"

    def between(self, ends: tuple[float, float]) -> str:
        low, high = map(self.amount, ends)
        return f"{low.removesuffix(self.affixes[1])} to {high}"

    def per_row(self, value: float) -> str:
        return f"{self.amount(value)} per {self.row}"

    @property
    def _forms(self) -> tuple[str, str]:
        name = (self.row_name or "").strip() or "case"
        singular, _, plural = (part.strip() for part in name.partition("/"))
        # A slash may also be part of one name, as in "claim/appeal".
        if singular[:1] == plural[:1] and SequenceMatcher(None, singular, plural).ratio() > _ALIKE:
            return singular, plural
        if re.search(_IS_PLURAL, name):
            return _inflected(name, _SINGULARS), name
        return name, _inflected(name, _PLURALS)


OF_A_FILE = Wording(row_name="row")
"""The wording for messages about a data file, whose rows are just rows."""


def _inflected(noun: str, endings: tuple[tuple[str, str], ...]) -> str:
    """Change a noun's ending by the first rule that fits. One in another script stays as it is."""
    pattern, ending = next((rule for rule in endings if re.search(rule[0], noun)), ("", ""))
    return re.sub(pattern, ending, noun, count=1)
