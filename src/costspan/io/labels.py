"""The label column of a file."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from costspan.arrays import Label
from costspan.exceptions import InputError, closest, given_option, listing, option
from costspan.io.cells.text import categories

_OBVIOUS = {("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes")}


class Spelling(NamedTuple):
    """A label's commonest spelling, and the rows that have the label in any spelling."""

    text: str
    rows: int


@dataclass(frozen=True)
class LabelPair:
    """The two labels, as the training file spelled them."""

    positive: str
    negative: str

    @classmethod
    def find(cls, column: pl.Series, positive: str | None, one_vs_rest: bool) -> "LabelPair":
        """From a column without gaps."""
        spelled = spellings(column)
        shown = listing(map(tuple, spelled.values()))
        if len(spelled) > 2 and not one_vs_rest:
            raise InputError(
                f"Column {column.name!r} has {len(spelled)} labels, with counts {shown}. Check "
                f"{option('target')}, or add {option('one_vs_rest')} to set {option('positive')} "
                "against all the others."
            )
        if len(spelled) < 2:
            absent = (
                "the other class"
                if positive is None or key_of(positive) in spelled
                else repr(positive)
            )
            raise InputError(
                f"Column {column.name!r} has one label only, {shown}: {absent} is absent. "
                "Both are needed."
            )
        if positive is None:
            if tuple(sorted(spelled)) not in _OBVIOUS:
                raise InputError(
                    f"Say which label to flag with {option('positive')}. "
                    f"Column {column.name!r} has {shown}."
                )
            positive = max(spelled)
        if (key := key_of(positive)) not in spelled:
            known = [label.text for label in spelled.values()]
            raise InputError(
                f"{given_option('positive', positive)} is not a label in column {column.name!r}. "
                f"{closest(positive, known)}"
            )
        flagged = spelled.pop(key).text
        others = [label.text for label in spelled.values()]
        return cls(flagged, others[0] if len(others) == 1 else f"not {flagged}")

    @property
    def values(self) -> tuple[int, int] | tuple[str, str]:
        """The labels for the estimator: integers if both are written as such, or else text."""
        pair = self.positive, self.negative
        whole = all(
            text.removeprefix("-").isdecimal() and len(text) < 10 and str(int(text)) == text
            for text in pair
        )
        return (int(self.positive), int(self.negative)) if whole else pair


def key_of(label: str) -> str:
    return keys_of([label])[0]


def keys_of(labels: Iterable[Label]) -> list[str]:
    """What each label's spellings have in common."""
    return categories(pl.Series([str(label) for label in labels])).to_list()


def spellings(column: pl.Series) -> dict[str, Spelling]:
    """Each label by its key, commonest first. Gaps are left out."""
    frame = pl.DataFrame(
        {"key": categories(column), "text": column.cast(pl.String).str.strip_chars()}
    )
    counts = (
        frame.drop_nulls("key").group_by("key", "text").len().sort(["len", "text"], descending=True)
    )
    labels = counts.group_by("key", maintain_order=True).agg(
        pl.col("text").first(), pl.col("len").sum()
    )
    return {key: Spelling(text, count) for key, text, count in labels.rows()}
