"""Parse costs that are written as text, on the command line or in a cost table file."""

import math
import os
import re
from pathlib import Path

from costspan.arrays import Label
from costspan.costs.arguments import Cell
from costspan.costs.forms import CostForm, CostSamples
from costspan.costs.formula import LIKE_A_RANGE
from costspan.exceptions import InputError, listing
from costspan.io.readers import ReadOptions, read_file
from costspan.io.readers.delimited import numbered_rows
from costspan.io.readers.opening import open_source
from costspan.io.readers.splitting import Numbered
from costspan.preprocessing.cells.reading import ColumnType
from costspan.preprocessing.labels import is_whole, keys_of

_FORMS = (
    "5, 5:15, uniform:5:15, normal:10:2 (mean and deviation), triangular:5:8:15 or samples:FILE"
)

_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


def is_formula(text: str) -> bool:
    """Tell whether the text has a name, a bracket or an operator, and is no other form of cost."""
    if ":" in re.sub(r"`[^`]*`", "", text) or _numbers(text) or LIKE_A_RANGE.fullmatch(text):
        return False
    return re.search(r"[^\W\d]|[`(*/]|\d\s*[-+]", text) is not None


def parse_cell(text: str, where: str, any_sign: bool = True, folder: Path = Path()) -> Cell:
    """Parse one cost, leaving a formula as text. A file of samples is looked for in ``folder``."""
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


def read_cost_table(path: str | os.PathLike[str]) -> dict[Label, dict[Label, Cell]]:
    """Read a file for ``cost_table``, as ``--cost-table`` does.

    Parameters
    ----------
    path : str or path
        CSV or a relative, with a row for each action under the header ``action,CLASS,CLASS…``, or
        a row for each class under ``actual,ACTION,ACTION…``. A cell is a number, a range such as
        ``10:30`` or ``normal:20:5``, or a formula. A plain number may have a decimal comma.

    Returns
    -------
    dict
        Each action's cost under each class. Names that are whole numbers become integers.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "costs.csv")
    ...     _ = file.write_text("action;ill;well\\ntreat;2,5;4\\nwait;10:30;0\\n")
    ...     read_cost_table(file)
    {'treat': {'ill': 2.5, 'well': 4.0}, 'wait': {'ill': (10.0, 30.0), 'well': 0.0}}
    """
    name = os.fspath(path)
    with open_source(name, ReadOptions()) as source:
        lines = [(number, _trimmed(cells)) for number, cells in numbered_rows(source)]
    corner, *across = lines[0][1] if lines else [""]
    if corner.casefold() not in ("action", "actual") or not across or len(lines) < 2:
        raise InputError(
            f"{name} starts with {corner!r} and has {len(lines)} line(s), so it is not a cost "
            "table. Write the header action,CLASS,CLASS and a line for each action, or the header "
            "actual,ACTION,ACTION and a line for each class."
        )
    body = lines[1:]
    columns, heads = _names(across, name), _names([cells[0] for _, cells in body], name)
    has_commas = source.guesses["separator"] == ";" or any(
        _DECIMAL_COMMA.fullmatch(cell) for _, cells in body for cell in cells[1:]
    )
    headed = zip(heads, body, strict=True)
    grid = {head: _costs(line, columns, Path(name), has_commas) for head, line in headed}
    if corner.casefold() == "action":
        return grid
    return {action: {label: grid[label][action] for label in heads} for action in columns}


def _trimmed(cells: list[str]) -> list[str]:
    """Strip spaces, and drop the empty cells that spreadsheets leave at the end of a row."""
    cells = [cell.strip() for cell in cells]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells


def _names(texts: list[str], file: str) -> list[Label]:
    keys = [key or text for key, text in zip(keys_of(texts), texts, strict=True)]
    if not all(texts) or len(set(keys)) < len(keys):
        raise InputError(
            f"{file} has an empty or repeated name among {listing(texts)}. "
            "Give each action and each class a name of its own."
        )
    return [int(text) if is_whole(text) else text for text in texts]


def _costs(line: Numbered, columns: list[Label], path: Path, has_commas: bool) -> dict[Label, Cell]:
    number, (_, *cells) = line
    if len(cells) != len(columns):
        raise InputError(
            f"Line {number} of {path} has {len(cells)} cost(s), but the header has "
            f"{listing(columns)}. Fill every cell, and quote any that holds the separator."
        )
    costs = {}
    for column, text in zip(columns, cells, strict=True):
        where = f"In line {number} of {path}, under {column!r},"
        if (found := _MAYBE_THOUSANDS.fullmatch(text)) and has_commas:
            raise InputError(
                f"{where} {text!r} may hold a decimal mark or a thousands mark. Write "
                f"{text.replace(found[1], '')} or {text}0."
            )
        plain = text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text
        costs[column] = parse_cell(plain, where, folder=path.parent)
    return costs
