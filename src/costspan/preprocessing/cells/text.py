"""Match text whatever its spelling: missing values, categories and the names of columns.

A *key* is what all the spellings of one category have in common.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

import polars as pl

from costspan.exceptions import InputError, listing

MISSING_WORDS = ("", "?", "na", "n/a", "null", "nan", "#n/a", "<na>", "\\n")
SPREADSHEET_ERRORS = (
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
    *("#spill!", "#calc!", "#error!"),
)
MISSING_AMONG_NUMBERS = (
    *MISSING_WORDS,
    *SPREADSHEET_ERRORS,
    "none",
    "nat",
    "n.a.",
    "-",
    "--",
    "–",
    "—",
    ".",
)
_TRUE = ("1", "true", "t", "yes", "y", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "si")
_FALSE = ("0", "false", "f", "no", "n", "falsch", "nein", "faux", "non", "falso")
TRUTH_VALUES = dict.fromkeys(_TRUE, 1) | dict.fromkeys(_FALSE, 0)
"""The keys of the usual spellings of true and false, with those that spreadsheets translate."""
AS_WRITTEN = " "
"""Starts the key of a case-sensitive category where keys travel without their column's type."""
ISO_DATE = re.compile(r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}(:[0-9]{2})?)?")
UNSPACED_LETTERS = "\u3040-\u30ff\u3400-\u9fff"
"""The ranges of Chinese and Japanese, which put no spaces between words. Each counts as one."""
WORD = re.compile(rf"[^\W{UNSPACED_LETTERS}]+|\S")
"""A run of letters and digits, or any other one sign, such as "?" or an emoji."""
_INVISIBLE = "[\u200b\ufeff]"
_MISSING_AS_WRITTEN = ("", "?")
_WHOLE_NUMBER = re.compile(r"^\+?(-?[0-9]+)(?:\.0+|,00?)?$")


def tidy(texts: pl.Series) -> pl.Series:
    """Return the texts in lower case, with single spaces."""
    text = pl.lit(texts).str.normalize("NFKC").str.to_lowercase()
    visible = text.str.replace_all(_INVISIBLE, "")
    return pl.select(visible.str.replace_all(r"\s+", " ").str.strip_chars()).to_series()


def folded_keys(texts: pl.Series) -> pl.Series:
    """Return keys that equate ``Yes`` with `` yes ``, and ``1`` with ``+1`` and ``1.0``."""
    keys = tidy(texts).str.replace(_WHOLE_NUMBER.pattern, "$1")
    return keys.set(keys.is_in(MISSING_WORDS), None)


def written_keys(texts: pl.Series) -> pl.Series:
    """Return keys under which ``a`` and ``A`` differ, and ``NA`` is a value."""
    keys = texts.str.strip_chars()
    return keys.set(keys.is_in(_MISSING_AS_WRITTEN), None)


@lru_cache(4096)
def key_of_text(text: str, case_sensitive: bool = False) -> str | None:
    """Return the key of one text without using polars, which is safe after a fork."""
    if case_sensitive:
        key = text.strip()
        return None if key in _MISSING_AS_WRITTEN else key
    key = " ".join(re.sub(_INVISIBLE, "", unicodedata.normalize("NFKC", text).lower()).split())
    if whole := _WHOLE_NUMBER.match(key):
        return whole[1]
    return None if key in MISSING_WORDS else key


def folding_loses(declared: Collection[str]) -> bool:
    """Tell whether ``folded_keys`` would merge two of these values, or take one as missing."""
    values = {value.strip() for value in declared}.difference(_MISSING_AS_WRITTEN)
    return len({value.lower() for value in values}.difference(MISSING_WORDS)) < len(values)


def is_case_sensitive(column: pl.Series) -> bool:
    """Tell whether the column declares values that differ only in case, as ARFF can."""
    return isinstance(column.dtype, pl.Enum) and folding_loses(column.dtype.categories.to_list())


def first_row(mask: pl.Series) -> int:
    """Return the index of the first true value."""
    return int(mask.arg_true()[0])


def positional_name(position: int) -> str:
    """Return the name for a column that has none, from its position."""
    return f"column_{position}"


def is_positional(name: str) -> bool:
    """Tell whether the name is one that :func:`positional_name` gives."""
    return re.fullmatch(r"column_\d+", name) is not None


def refuse_patterns(names: Iterable[str]) -> None:
    """Refuse a column whose name polars would take for a regular expression."""
    for name in names:
        if name.startswith("^") and name.endswith("$"):
            raise InputError(
                f"The column {name!r} cannot be read, because a name that starts with ^ and ends "
                "with $ is taken for a pattern. Rename it."
            )


def folded(name: str) -> str:
    """Normalise a column's name, so that ``Credit Amount`` equals ``credit_amount``."""
    return re.sub(r"[\s_]+", " ", name.casefold()).strip()


def find_column(name: str, columns: Collection[str]) -> str | None:
    """Find the column of that name or, failing that, the only one that is the same when folded."""
    if name in columns:
        return name
    alike = [column for column in columns if folded(column) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def match_columns(names: Collection[str], columns: Collection[str]) -> dict[str, str]:
    """Find the column for as many of the names as have one. No column serves two names."""
    present = set(columns)
    if present.issuperset(names):
        return dict(zip(names, names, strict=True))
    absent = Counter(folded(name) for name in names if name not in present)
    spare = defaultdict(list)
    for column in present.difference(names):
        spare[folded(column)].append(column)
    alike = {key: found[0] for key, found in spare.items() if len(found) == absent[key] == 1}
    matches = ((name, name if name in present else alike.get(folded(name))) for name in names)
    return {name: column for name, column in matches if column is not None}


def find_columns(
    names: Sequence[str], columns: Collection[str], trained: Collection[str] = ()
) -> dict[str, str]:
    """Find the column for each name that a model needs.

    ``trained`` are all the names in training. A column that has one of them stands for no other.
    """
    if set(columns).issuperset(names):
        return dict(zip(names, names, strict=True))
    found = match_columns(dict.fromkeys([*names, *trained]), columns)
    if missing := [name for name in names if name not in found]:
        spare = set(columns).difference(map(found.get, names))
        raise InputError(
            f"The model needs the column{'s' * (len(missing) > 1)} {listing(missing)}, which the "
            f"data lack. Add or rename it; unused columns: {listing(sorted(spare)) or 'none'}."
        )
    return {name: found[name] for name in names}
