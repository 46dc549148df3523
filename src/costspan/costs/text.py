"""Costs as they are written on the command line and in cost files."""

import math
import re
from pathlib import Path

from costspan.costs.arguments import Cell
from costspan.costs.forms import CostForm, CostSamples
from costspan.costs.formula import LIKE_A_RANGE
from costspan.exceptions import InputError
from costspan.io.cells.reading import ColumnType
from costspan.io.readers import ReadOptions, read_file

_FORMS = (
    "5, 5:15, uniform:5:15, normal:10:2 (mean and deviation), triangular:5:8:15 or samples:FILE"
)


def is_formula(text: str) -> bool:
    """Whether it has a name, a bracket or an operator between values, and is no other form."""
    if ":" in re.sub(r"`[^`]*`", "", text) or _numbers(text) or LIKE_A_RANGE.fullmatch(text):
        return False
    return re.search(r"[^\W\d]|[`(*/]|\d\s*[-+]", text) is not None


def parse_cell(text: str, place: str, any_sign: bool = True, folder: Path = Path()) -> Cell:
    """A formula stays text. ``folder`` is where a file of samples is looked for."""
    return text.strip() if is_formula(text) else parse_cost(text, place, any_sign, folder)


def parse_cost(text: str, place: str, any_sign: bool = False, folder: Path = Path()) -> CostForm:
    """The Python form of a number or a range."""
    family, _, rest = text.strip().partition(":")
    if family.lower() == "samples" and rest:
        return _read_samples(str(folder / rest), place)
    family, parts = (family.lower(), rest) if family.isalpha() and rest else ("", text)
    numbers = _numbers(parts)
    if all(math.isfinite(number) for number in numbers):
        match family, numbers:
            case "", [cost] if cost > 0 or any_sign:
                return cost
            case "", [low, high] if low <= high and (low > 0 or any_sign):
                return low, high
            case "uniform", [low, high] if 0 <= low < high:
                return _distribution("uniform", low, high - low)
            case "normal", [mean, deviation] if mean > 0 and deviation > 0:
                return _distribution("norm", mean, deviation)
            case "triangular", [low, peak, high] if 0 <= low <= peak <= high and low < high:
                return _distribution("triang", (peak - low) / (high - low), low, high - low)
    kind = (
        "Costs are finite and distributions positive"
        if any_sign
        else "Costs are positive and finite"
    )
    raise InputError(
        f"{place} {text!r} is not a cost. {kind}, with the lower end first and a dot for "
        f"decimals. Write {_FORMS}."
    )


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(":")]
    except ValueError:
        return []


def _distribution(name: str, *arguments: float) -> CostForm:
    from scipy import stats

    return getattr(stats, name)(*arguments)


def _read_samples(name: str, place: str) -> CostForm:
    table = read_file(name, ReadOptions()).without_blanks()
    if min(table.frame.shape) > 1:
        raise InputError(
            f"{place}: {name} has {table.frame.width} columns. "
            "Put one cost on each line, with a dot for decimals."
        )
    columns = [table.cells.numbers(name, ColumnType("number", ".")) for name in table.frame.columns]
    return CostSamples(value for column in columns for value in column.drop_nulls())
