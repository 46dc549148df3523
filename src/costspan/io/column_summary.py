"""An account of how a file is read, for the user to check."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from costspan.exceptions import InputError
from costspan.io.readers import Table
from costspan.preprocessing.cells.guessing import guess_type
from costspan.preprocessing.cells.numbers import TIME
from costspan.preprocessing.cells.reading import ColumnType
from costspan.preprocessing.cells.typed import shown
from costspan.preprocessing.labels import OBVIOUS_PAIRS

_PLAIN_CSV = {"format": "csv", "encoding": "utf-8", "separator": ",", "header": "line 1"}
_CONVENTIONS = {",": "a decimal comma", "dmy": "the day first", "mdy": "the month first"}
_LABEL_NAMES = {"class", "target", "label", "outcome", "result", "diagnosis", "response", "y"}
_OUTCOMES = {
    *("bad", "default", "defaulted", "fraud", "fraudulent", "churn", "churned", "attrition"),
    *("exited", "survived", "died", "death", "disease", "sick", "malignant", "positive"),
    *("spam", "defect", "defects", "failure", "failed", "anomaly", "approved", "converted"),
}
"""Words that, in the name or the values of a column with two values, make it a likely label."""
_MOST_CLASSES = 50


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    type: str
    """A kind of ``ColumnType``, or "unreadable" with the fault as its ``detail``."""
    detail: str
    gaps: int
    distinct: int
    examples: list[str]


def summarise(table: Table, name: str, wish: str | ColumnType | None) -> ColumnSummary:
    """A column that cannot be read is described too: finding such faults is the point."""
    cells = table.cells
    try:
        type_ = guess_type(cells, name, wish)
        kind, detail = type_.kind, "time, in seconds" if type_.unit == TIME else type_.detail
        values = cells.text(name).keys() if kind == "ignore" else cells.read(name, type_)
    except InputError as error:
        kind, detail, values = "unreadable", str(error), cells.text(name).keys()
    filled = cells.columns[name].filter(values.is_not_null())
    return ColumnSummary(
        name=name,
        type=kind,
        detail=detail,
        gaps=values.null_count(),
        distinct=values.n_unique() - values.has_nulls(),
        examples=[cell[:24] for cell in shown(filled.unique(maintain_order=True).head(3))],
    )


def likely_target(table: Table, columns: Sequence[ColumnSummary]) -> str | None:
    """The column that the format, its name or its values mark as the label, if one is."""
    if table.label_is_last:
        return columns[-1].name
    few = [column for column in reversed(columns) if 2 <= column.distinct <= _MOST_CLASSES]
    values = {
        column.name: set(table.cells.text(column.name).keys().drop_nulls().unique())
        for column in few
        if column.distinct == 2
    }

    def words(name: str) -> set[str]:
        return set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))

    switches = [name for name, keys in values.items() if tuple(sorted(keys)) in OBVIOUS_PAIRS]
    last = columns[-1].name
    by_strength = (
        (column.name for column in few if column.name.lower() in _LABEL_NAMES),
        (name for name in values if words(name) & _LABEL_NAMES),
        (name for name in values if words(name) & _OUTCOMES),
        (name for name, keys in values.items() if any(words(key) & _OUTCOMES for key in keys)),
        [last] if switches == [last] or (last in values and not table.has_header) else [],
    )
    return next(chain(*by_strength), None)


def unusual_guesses(table: Table) -> list[str]:
    """A sentence on how the file differs from a plain CSV file, if it does."""
    unusual = [
        f"{key} {value!r}" if key == "separator" else f"{key} {value}"
        for key, value in table.source.guesses.items()
        if _PLAIN_CSV.get(key) != value
    ]
    return [f"Reading {table.source.name} with {', '.join(unusual)}."] if unusual else []


def unusual_conventions(types: Mapping[str, ColumnType]) -> list[str]:
    """A sentence for each way of writing numbers or dates that was settled on."""
    sentences = []
    for detail, meaning in _CONVENTIONS.items():
        if names := [name for name, type_ in types.items() if type_.detail == detail]:
            sentences.append(f"Read with {meaning}: {', '.join(names)}.")
    return sentences
