"""The arguments in which a user gives costs."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias, TypedDict, cast

from costspan.arrays import Label, LabelKey
from costspan.costs.forms import CostForm
from costspan.costs.formula import Formula, refuse_lookalike
from costspan.exceptions import InputError, by_interface

Cell: TypeAlias = CostForm | str
"""One cost in any form. Text is a formula."""
TableForm: TypeAlias = Mapping[LabelKey, object]
"""For each action, a ``Cell`` under each class, or one for all classes."""
Unknowns: TypeAlias = Mapping[str, object]
"""A ``CostForm`` for each name. mypy takes the values of a dict that mixes forms for objects."""

COST_NAMES = ("fn_cost", "fp_cost", "tp_cost", "tn_cost")
DEFAULTS = {
    "fn_cost": 1.0,
    "fp_cost": 1.0,
    "tp_cost": 0.0,
    "tn_cost": 0.0,
    "cost_table": None,
    "unknowns": None,
}


class CostArguments(TypedDict, total=False):
    """The cost arguments that the user has given."""

    fn_cost: Cell
    fp_cost: Cell
    tp_cost: Cell
    tn_cost: Cell
    cost_table: TableForm
    unknowns: Unknowns


def given_costs(
    fn_cost: object = None,
    fp_cost: object = None,
    tp_cost: object = None,
    tn_cost: object = None,
    cost_table: object = None,
    unknowns: object = None,
) -> CostArguments:
    """Collect those of the cost arguments that are not None."""
    values = fn_cost, fp_cost, tp_cost, tn_cost, cost_table, unknowns
    pairs = zip(DEFAULTS, values, strict=True)
    given = cast(CostArguments, {name: value for name, value in pairs if value is not None})
    return without_lookalikes(given)


def without_lookalikes(arguments: CostArguments) -> CostArguments:
    """Return new costs, unless one only looks like arithmetic. Saved costs are not checked."""
    for cell in _texts(arguments):
        refuse_lookalike(cell, "The text")
    return arguments


def without_defaults(arguments: Mapping[str, object]) -> CostArguments:
    """Collect those of an estimator's cost parameters that differ from ``DEFAULTS``."""
    changed = {
        name: value
        for name, value in arguments.items()
        if type(value) is not type(DEFAULTS[name]) or value != DEFAULTS[name]
    }
    return cast(CostArguments, changed)


def merged(
    own: CostArguments, changes: CostArguments, others: Iterable[Formula] = ()
) -> CostArguments:
    """Apply changes to a model's own costs.

    A new table replaces all the costs. An unknown stays for as long as a formula names it: one of
    the costs, or one of the ``others``, such as what a budget spends.
    """
    arguments: dict[str, Any] = {**changes} if "cost_table" in changes else {**own, **changes}
    arguments.pop("unknowns", None)
    given = changes.get("unknowns", {})
    if not isinstance(given, Mapping):  # StatedCosts will report it.
        return given_costs(**arguments, unknowns=given)
    named = {*_names(arguments), *(name for formula in others for name in formula.names)}
    kept = {name: form for name, form in own.get("unknowns", {}).items() if name in named}
    unknowns = kept | dict(given)
    arguments = {
        name: _filled(value, [] if name == "cost_table" else [name], unknowns)
        for name, value in arguments.items()
    }
    return given_costs(**arguments, unknowns=unknowns or None)


def states_costs(arguments: CostArguments) -> bool:
    """Tell whether the arguments give a cost or a cost table, and not merely ``unknowns``."""
    return bool(arguments.keys() - {"unknowns"})


def no_costs_notice() -> str:
    """Write the notice for costs that are all at their defaults."""
    example = by_interface(python="fn_cost=(5, 15)", command_line="--fn-cost 5:15")
    return f"No costs were given beyond the default, so all errors count the same. Try {example}."


def own_name(*path: Label) -> str:
    """Name a cell as an unknown: ``[fn_cost]``, ``[refer]`` or ``[call, 1]``."""
    return f"[{', '.join(map(str, path))}]"


def _filled(cells: object, path: list[Label], unknowns: dict[str, object]) -> object:
    """Move each unknown that is named after a cell out of ``unknowns``, and into that cell."""
    if isinstance(cells, Mapping):
        return {key: _filled(cell, [*path, key], unknowns) for key, cell in cells.items()}
    return unknowns.pop(own_name(*path), cells)


def _names(cells: Mapping[Any, object]) -> Iterator[str]:
    """Yield every name in the formulas among these cells."""
    for cell in _texts(cells):
        with suppress(InputError):  # StatedCosts will report it, and say where it is.
            yield from Formula.parse(cell, "a cost").names


def _texts(cells: Mapping[Any, object]) -> Iterator[str]:
    for cell in cells.values():
        if isinstance(cell, str):
            yield cell
        elif isinstance(cell, Mapping):
            yield from _texts(cell)
