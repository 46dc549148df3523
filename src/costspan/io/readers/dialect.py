"""How a delimited file separates and quotes its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from operator import itemgetter

from costspan.exceptions import InputError, given_option
from costspan.io.limits import MAX_LINE
from costspan.io.readers.layout import Row, is_empty

# On a tie the earlier wins, because a comma may be a decimal mark.
_SEPARATORS = ("\t", ";", "|", ",")
_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|"}
_ESCAPED_QUOTE = re.compile(r'\\"(?![,;|\t\n])|\\""[,;|\t\n]')
_DOUBLED_QUOTE = re.compile(r'[^\\,;|\t\n]""[^,;|\t\n]')
_IN_SINGLE_QUOTES = re.compile(r"(?m)(?:^|[,;|\t ])'[^'\n]*'(?=[,;|\t ]|$)")


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'
    backslash_escapes: bool = False

    @property
    def is_standard(self) -> bool:
        """Whether polars can read it. It has no escapes, and does not merge runs of spaces."""
        return self.separator.isascii() and self.separator != " " and not self.backslash_escapes

    def split(self, lines: Iterable[str], strict: bool = False) -> Iterator[Row]:
        """Takes no more lines than each row needs. ``strict`` refuses text after a last quote."""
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
        r"""A backslash before an ordinary character, as in the gap \N, must stay."""
        special = ("\\", "\n", '"', "'", self.separator)
        return re.sub(r"(?s)\\(.)", lambda pair: "\\" * (pair[1] not in special) + pair[0], line)


def find_dialect(lines: list[str], separator: str | None) -> Dialect:
    """The one under which the most rows have the same width."""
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
