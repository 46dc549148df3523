"""An account of how a file is read, for the user to check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from costspan.exceptions import InputError
from costspan.io.cells.guessing import guess_type
from costspan.io.cells.reading import ColumnType
from costspan.io.cells.text import categories
from costspan.io.readers import Table

_PLAIN_CSV = {"format": "csv", "encoding": "utf-8", "separator": ",", "header": "line 1"}
_CONVENTIONS = {",": "a decimal comma", "dmy": "the day first", "mdy": "the month first"}
_LABEL_NAMES = ("class", "target", "label", "outcome", "y")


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
    raw = table.frame[name]
    values = raw if raw.dtype.is_nested() else categories(raw)
    try:
        type_ = guess_type(table.cells, name, wish)
        kind, detail = type_.kind, type_.detail
        values = values if kind == "ignore" else table.cells.read(name, type_)
    except InputError as error:
        kind, detail = "unreadable", str(error)
    examples = raw.filter(values.is_not_null()).unique(maintain_order=True).head(3)
    return ColumnSummary(
        name=name,
        type=kind,
        detail=detail,
        gaps=values.null_count(),
        distinct=values.drop_nulls().n_unique(),
        examples=[str(cell)[:24] for cell in examples],
    )


def likely_target(columns: Sequence[ColumnSummary]) -> str:
    """The last column that is named like a label or, failing that, has two values."""

    def evidence(column: ColumnSummary) -> tuple[bool, bool]:
        return column.name.lower() in _LABEL_NAMES, column.distinct == 2

    return max(reversed(columns), key=evidence).name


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
