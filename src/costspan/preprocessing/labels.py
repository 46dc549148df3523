"""Read the label column of a file, and match labels that are spelled differently."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from costspan.arrays import Array, Label
from costspan.exceptions import InputError, closest, given_option, listing, option, the_default
from costspan.preprocessing.cells.text import is_case_sensitive, key_of_text
from costspan.preprocessing.cells.text_column import categories
from costspan.preprocessing.cells.typed import shown
from costspan.wording import Wording

OBVIOUS_PAIRS = {("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes")}


class Spelling(NamedTuple):
    """A label's commonest spelling, and the rows that have the label in any spelling."""

    text: str
    rows: int


class LabelOptions(NamedTuple):
    """What the user said about the labels."""

    positive: str | None = None
    one_vs_rest: bool = False
    by_table: bool = False
    """Whether a cost table names the classes. There may then be several, and no positive."""


@dataclass(frozen=True)
class LabelSet:
    """The labels, as the training file spelled them."""

    positive: str
    others: tuple[str, ...]

    @classmethod
    def find(cls, column: pl.Series, requested: LabelOptions) -> "LabelSet":
        """Work out the labels of a column that has no missing value."""
        spelled, positive = spellings(column), requested.positive
        counted = listing(map(tuple, spelled.values()))
        if len(spelled) > 2 and not (requested.one_vs_rest or requested.by_table):
            raise InputError(
                f"Column {column.name!r} has {len(spelled)} labels, with counts {counted}. Check "
                f"{option('target')}, give a {option('cost_table')} for {the_default()}, or add "
                f"{option('one_vs_rest')} to set {option('positive')} against all the others."
            )
        if len(spelled) < 2:
            is_named = positive is not None and key_of_text(positive) not in spelled
            absent = repr(positive) if is_named else "the other class"
            raise InputError(
                f"Column {column.name!r} has one label only, {counted}: {absent} is absent. "
                "Both are needed."
            )
        if positive is None:
            needs_naming = requested.one_vs_rest or not requested.by_table
            if needs_naming and tuple(sorted(spelled)) not in OBVIOUS_PAIRS:
                raise InputError(
                    f"Say which label to flag with {option('positive')}. "
                    f"Column {column.name!r} has {counted}."
                )
            positive = max(spelled)
        known = [label.text for label in spelled.values()]
        (index,) = matching([positive], known)
        if index is None:
            raise InputError(
                f"{given_option('positive', positive)} is not a label in column {column.name!r}. "
                f"{closest(positive, known)}"
            )
        flagged = known.pop(index)
        others = tuple(known)
        return cls(flagged, (f"not {flagged}",) if requested.one_vs_rest and others[1:] else others)

    @property
    def values(self) -> list[Label]:
        """The labels, positive first. They are integers if all are written so, and else text."""
        texts = [self.positive, *self.others]
        are_whole = all(map(is_whole, texts))
        return [int(text) if are_whole else text for text in texts]

    def row_labels(self, column: pl.Series) -> Array:
        """Return each row's label. One that is not named belongs to the rest, which is last."""
        named = [self.positive, *self.others]
        keys = named if is_case_sensitive(column) else keys_of(named)
        indices = {key: at for at, key in enumerate(keys)}
        found = categories(column).replace_strict(indices, default=len(self.others))
        return np.array(self.values)[found.to_numpy()]


def is_whole(text: str) -> bool:
    """Tell whether the text is a small integer, written in the usual way."""
    return text.removeprefix("-").isdecimal() and len(text) < 10 and str(int(text)) == text


def as_label(text: str) -> Label:
    """Return the name of a class or an action as an integer if it is written as one."""
    return int(text) if is_whole(text) else text


def keys_of(labels: Iterable[Label]) -> list[str | None]:
    """Return, for each label, the key that all its spellings share."""
    return [key_of_text(str(label)) for label in labels]


def matching(labels: Sequence[Label], known: Sequence[Label]) -> list[int | None]:
    """Return each label's index among the known ones, or None. " yes" finds "Yes", and 1.0 "1"."""
    indices = {label: index for index, label in enumerate(known)}
    if all(label in indices for label in labels):
        return [indices[label] for label in labels]
    keys = keys_of(known)
    key_counts = Counter(keys)
    by_key = {key: at for at, key in enumerate(keys) if key_counts[key] == 1} | {None: None}
    wanted = zip(labels, keys_of(labels), strict=True)
    return [indices.get(label, by_key.get(key)) for label, key in wanted]


def class_names(classes: Array, wording: Wording) -> dict[Label, str]:
    """Return what to call each class, and refuse a name for a label that is not a class."""
    labels, given = classes.tolist(), wording.label_names
    names = {label: str(label) for label in labels}
    for (label, name), index in zip(given.items(), matching(list(given), labels), strict=True):
        if index is None:
            raise InputError(
                f"The name {name!r} is for the label {label!r}, which is not a class. "
                f"{closest(str(label), map(str, labels))}"
            )
        names[labels[index]] = name
    if len(set(names.values())) < len(names):
        raise InputError(
            f"The classes would be called {listing(names.values())}. Give each a name of its own."
        )
    return names


def spellings(column: pl.Series) -> dict[str, Spelling]:
    """Return the spelling of each label under its key, commonest first, without missing values."""
    frame = pl.DataFrame({"key": categories(column), "text": shown(column).str.strip_chars()})
    counts = frame.drop_nulls("key").group_by("key", "text").len()
    by_key = counts.sort(["len", "text"], descending=True).group_by("key", maintain_order=True)
    labels = by_key.agg(pl.col("text").first(), pl.col("len").sum())
    return {key: Spelling(text, count) for key, text, count in labels.rows()}
