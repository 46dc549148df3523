"""Parse one cost that is written as text, on the command line or in a cell of a file."""

import math
import re
from pathlib import Path

from costspan.costs.arguments import Cell
from costspan.costs.forms import CostForm, CostSamples
from costspan.costs.formula import refuse_lookalike
from costspan.exceptions import InputError
from costspan.io.readers import ReadOptions, read_file
from costspan.preprocessing.cells.column_type import ColumnType

_FORMS = (
    "5, 5:15, uniform:5:15, normal:10:2 (mean and deviation), triangular:5:8:15 or samples:FILE"
)


def is_formula(text: str) -> bool:
    """Tell whether the text has a name, a bracket or an operator, and is no other form of cost."""
    if ":" in re.sub(r"`[^`]*`", "", text) or _numbers(text):
        return False
    return re.search(r"[^\W\d]|[`(*/]|\d\s*[-+]", text) is not None


def parse_cell(text: str, where: str, any_sign: bool = True, folder: Path = Path()) -> Cell:
    """Parse one cost, leaving a formula as text. A file of samples is looked for in ``folder``."""
    refuse_lookalike(text, where)
    return text.strip() if is_formula(text) else parse_cost(text, where, any_sign, folder)


def parse_cost(text: str, where: str, any_sign: bool = False, folder: Path = Path()) -> CostForm:
    """Parse a number, a range, a distribution or a file of samples. ``where`` starts an error."""
    family, _, rest = text.strip().partition(":")
    if family.lower() == "samples" and rest:
        return _read_samples(str(folder / rest), where)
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
    kind = "finite and distributions positive" if any_sign else "positive and finite"
    raise InputError(
        f"{where} {text!r} is not a cost. Costs are {kind}, with the lower end first and a dot "
        f"for decimals. Write {_FORMS}."
    )


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(":")]
    except ValueError:
        return []


def _distribution(name: str, *arguments: float) -> CostForm:
    from scipy import stats

    return getattr(stats, name)(*arguments)


def _read_samples(name: str, where: str) -> CostForm:
    table = read_file(name, ReadOptions()).without_blanks()
    if min(table.frame.shape) > 1:
        raise InputError(
            f"{where}: {name} has {table.frame.width} columns. "
            "Put one cost on each line, with a dot for decimals."
        )
    columns = [table.cells.numbers(name, ColumnType("number", ".")) for name in table.frame.columns]
    return CostSamples(value for column in columns for value in column.drop_nulls())
