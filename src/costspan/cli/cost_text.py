"""Costs as they are written on the command line."""

import math
from typing import TYPE_CHECKING

from costspan.exceptions import InputError

if TYPE_CHECKING:
    from costspan.costs import CostForm

_FORMS = (
    "5, 5:15, uniform:5:15, normal:10:2 (mean and deviation), triangular:5:8:15 or samples:FILE"
)


def parse_cost(text: str, flag: str) -> "CostForm":
    """The Python form of a cost."""
    family, _, rest = text.strip().partition(":")
    if family.lower() == "samples" and rest:
        return _read_samples(rest, flag)
    family, parts = (family.lower(), rest) if family.isalpha() and rest else ("", text)
    try:
        numbers = [float(part) for part in parts.split(":")]
    except ValueError:
        numbers = []
    if all(math.isfinite(number) for number in numbers):
        match family, numbers:
            case "", [cost] if cost > 0:
                return cost
            case "", [low, high] if 0 < low <= high:
                return low, high
            case "uniform", [low, high] if 0 <= low < high:
                return _distribution("uniform", low, high - low)
            case "normal", [mean, deviation] if mean > 0 and deviation > 0:
                return _distribution("norm", mean, deviation)
            case "triangular", [low, peak, high] if 0 <= low <= peak <= high and low < high:
                return _distribution("triang", (peak - low) / (high - low), low, high - low)
    raise InputError(
        f"{flag} {text!r} is not a cost. Costs are positive and finite, with the lower end first "
        f"and a dot for decimals. Write {_FORMS}."
    )


def _distribution(name: str, *arguments: float) -> "CostForm":
    from scipy import stats

    return getattr(stats, name)(*arguments)


def _read_samples(name: str, flag: str) -> "CostForm":
    from costspan.costs import CostSamples
    from costspan.io.cells.reading import ColumnType
    from costspan.io.readers import ReadOptions, read_file

    table = read_file(name, ReadOptions())
    if min(table.frame.shape) > 1:
        raise InputError(
            f"{flag}: {name} has {table.frame.width} columns. "
            "Put one cost on each line, with a dot for decimals."
        )
    columns = [table.cells.read(name, ColumnType("number", ".")) for name in table.frame.columns]
    return CostSamples(value for column in columns for value in column.drop_nulls())
