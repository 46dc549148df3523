"""Parse costs that are written as text, on the command line or in the cells of a file."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from costspan.costs.arguments import Cell
from costspan.costs.forms import CostForm, CostSamples
from costspan.costs.formula import refuse_lookalike
from costspan.exceptions import InputError, listing
from costspan.io.readers import ReadOptions, read_file
from costspan.preprocessing.cells.column_type import ColumnType
from costspan.preprocessing.cells.numbers import MARKS, PERCENT, clashing_currencies
from costspan.preprocessing.cells.text_column import Vocabulary

_FORMS = (
    "5, 5:15, uniform:5:15, normal:10:2 (mean and deviation), triangular:5:8:15 or samples:FILE"
)
_NAME_FIRST = re.compile(r"(?i)[-+]?[a-z]+(\d|\s*[-+])")  # eur-5 and usd5 are formulas.


def is_formula(text: str) -> bool:
    """Tell whether the text has a name, a bracket or an operator, and is no other form of cost."""
    if ":" in re.sub(r"""`[^`]*`|'[^']*'|"[^"]*\"""", "", text) or _numbers(text):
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


class WrittenNumbers:
    """Reads the numbers in a cost table's text as those of a data file are read.

    A table may mix decimal marks, since its formulas need a point. So 1.250 is settled by the other
    cells only if they all have the same mark.
    """

    def __init__(self, texts: Iterable[str], separator: str | None, file: str) -> None:
        spellings = [text for text in set(texts) if not _NAME_FIRST.match(text)]
        found = Vocabulary(pl.Series(spellings, dtype=pl.String)).as_numbers
        self._readings: dict[str, dict[str, float]] = {}
        units = set()
        for k, text in enumerate(spellings):
            values = {mark: float(found.values[mark][k]) for mark in MARKS}
            if valid := {mark: value for mark, value in values.items() if math.isfinite(value)}:
                self._readings[text] = valid
                units.add(found.unit[k])
        if currencies := clashing_currencies(units - {PERCENT}):
            raise InputError(f"{file} mixes the currencies {listing(currencies)}. Convert them.")
        proven = {mark for own in self._readings.values() if len(own) == 1 for mark in own}
        has_commas = separator == ";" or any("," in text for text in self._readings)
        self._marks = proven or (set(MARKS) if has_commas else {"."})

    def value(self, cell: object) -> float:
        """Return the number in a cell, or NaN if it holds anything else or is ambiguous."""
        if isinstance(cell, int | float):
            return cell
        values = self._values(str(cell).strip())
        return values[0] if len(values) == 1 else math.nan

    def plain(self, text: str, where: str) -> str:
        """Write a number as on the command line, and return any other text as it is."""
        if len(values := self._values(text)) > 1:
            raise InputError(
                f"{where} {text.strip()!r} may hold a decimal mark or a thousands mark. Write "
                f"{values[1]:g} or {re.sub('(?<=[.,][0-9]{3})', '0', text.strip())}."
            )
        return text if values in ([], _numbers(text)) else repr(values[0])

    def _values(self, text: str) -> list[float]:
        readings = self._readings.get(text, {})
        if len(set(readings.values())) > 1:
            readings = {mark: readings[mark] for mark in self._marks}
        return sorted(set(readings.values()), key=abs)
