"""The label column of a file."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from costspan.exceptions import InputError, closest, listing
from costspan.io.cells.text import categories

_OBVIOUS = {("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes")}


@dataclass(frozen=True)
class LabelPair:
    """The two labels, as the training file spelled them."""

    positive: str
    negative: str

    @classmethod
    def find(cls, column: pl.Series, positive: str | None, one_vs_rest: bool) -> "LabelPair":
        """From a column without gaps."""
        spelled = spellings(column)
        shown = listing([(text, count) for text, count in spelled.values()])
        if len(spelled) > 2 and not one_vs_rest:
            raise InputError(
                f"Column {column.name!r} has {len(spelled)} labels, with counts {shown}. Check "
                "--target, or add --one-vs-rest to set --positive against all the others."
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
                    f"Say which label to flag with --positive. Column {column.name!r} has {shown}."
                )
            positive = max(spelled)
        if (key := key_of(positive)) not in spelled:
            known = [text for text, _ in spelled.values()]
            raise InputError(
                f"--positive {positive!r} is not a label in column {column.name!r}. "
                f"{closest(positive, known)}"
            )
        flagged, others = spelled[key][0], [text for k, (text, _) in spelled.items() if k != key]
        return cls(flagged, others[0] if len(others) == 1 else f"not {flagged}")

    @property
    def values(self) -> tuple[Any, Any]:
        """The labels for the estimator: integers if both are written as such, or else text."""
        pair = self.positive, self.negative
        whole = all(
            text.removeprefix("-").isdecimal() and len(text) < 10 and str(int(text)) == text
            for text in pair
        )
        return (int(self.positive), int(self.negative)) if whole else pair


def key_of(label: str) -> str:
    return categories(pl.Series([label]))[0]


def spellings(column: pl.Series) -> dict[str, tuple[str, int]]:
    """For each label, commonest first: its commonest spelling, and its count."""
    frame = pl.DataFrame(
        {"key": categories(column), "text": column.cast(pl.String).str.strip_chars()}
    )
    counts = frame.group_by("key", "text").len().sort(["len", "text"], descending=True)
    labels = counts.group_by("key", maintain_order=True).agg(
        pl.col("text").first(), pl.col("len").sum()
    )
    return {key: (text, count) for key, text, count in labels.rows()}
