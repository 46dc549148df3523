"""Costs as the user stated them: parsed and checked, but not yet matched with any classes."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from costspan.arrays import Label
from costspan.costs.arguments import COST_NAMES, DEFAULTS, CostArguments, own_name
from costspan.costs.arithmetic import Arithmetic
from costspan.costs.forms import LARGEST_COST, Cost, as_cost
from costspan.costs.formula import Formula, Step
from costspan.costs.named_columns import NamedColumns
from costspan.costs.span import CostSpan
from costspan.exceptions import InputError, listing, option
from costspan.validation import is_number

PASS, FLAG = "pass", "flag"
NEGATIVE, POSITIVE = "negative", "positive"
FOUR_CELLS = {
    "fn_cost": (PASS, POSITIVE),
    "fp_cost": (FLAG, NEGATIVE),
    "tp_cost": (FLAG, POSITIVE),
    "tn_cost": (PASS, NEGATIVE),
}


class StatedCosts:
    """The user's costs in one form: a formula for each action and class.

    The four costs become a table of two actions. A cell that is not a formula becomes an unknown of
    its own, which is named by its position in brackets.
    """

    def __init__(self, arguments: CostArguments) -> None:
        self.arguments: CostArguments = _copied(arguments)
        self.is_table = "cost_table" in arguments
        self.named = _named_unknowns(arguments.get("unknowns", {}))
        self.unknowns = dict(self.named)
        self.forms: dict[str, Any] = dict(arguments.get("unknowns", {}))
        """Each unknown as it was given."""
        self.cells = self._read_table() if self.is_table else self._read_four()
        self.columns = self.named_columns().names
        on_no_rows = Arithmetic(self.unknowns, self.named_columns().completed({}, 0))
        for formula in self.formulas():  # Most faults of a formula show without any rows.
            for term in on_no_rows.expand(formula):
                if math.prod(self.unknowns[name].magnitude for name in term) > LARGEST_COST:
                    raise formula.fault("is too large to compute with", "Use a larger unit.")

    def named_columns(self, others: Iterable[Formula] = ()) -> NamedColumns:
        """Return the columns that the costs name, together with those of some other formulas."""
        return NamedColumns([*self.formulas(), *others], self.unknowns)

    def check_unknowns_used(self, others: Iterable[Formula] = ()) -> Self:
        """Refuse an unknown that neither the costs nor these other formulas name."""
        used = {name for formula in [*self.formulas(), *others] for name in formula.names}
        for name in self.named.keys() - used:
            hint = f" The formulas name {listing(self.columns)}." if self.columns else ""
            raise InputError(
                f"The unknown {name!r} is in no formula.{hint} Use it in one, or leave it out."
            )
        return self

    @property
    def gives_four(self) -> bool:
        """Whether any of the four costs was given."""
        return any(name in self.arguments for name in COST_NAMES)

    def formulas(self) -> Iterator[Formula]:
        """Yield the formula of every cell."""
        for by_class in self.cells.values():
            yield from [by_class] if isinstance(by_class, Formula) else by_class.values()

    def cell(self, action: Label, label: Label) -> Formula:
        by_class = self.cells[action]
        return by_class if isinstance(by_class, Formula) else by_class[label]

    def __reduce__(self) -> tuple[type, tuple[CostArguments]]:
        """Pickle just what the user wrote, which every later release can read."""
        return StatedCosts, (self.arguments,)

    def _read_four(self) -> dict[Label, dict[Label, Formula] | Formula]:
        arguments: dict[str, Any] = {**DEFAULTS, **self.arguments}
        four = {name: arguments[name] for name in FOUR_CELLS}
        errors_are_plain = not any(isinstance(four[name], str) for name in ("fn_cost", "fp_cost"))
        if errors_are_plain and is_number(four["tp_cost"]) and is_number(four["tn_cost"]):
            CostSpan(**four)  # Refuses an error that costs no more than the correct decision.
        cells: dict[Label, Any] = {PASS: {}, FLAG: {}}
        for name, (action, label) in FOUR_CELLS.items():
            cells[action][label] = self._read_cell(four[name], name, own_name(name))
        return cells

    def _read_table(self) -> dict[Label, dict[Label, Formula] | Formula]:
        table = self.arguments["cost_table"]
        if clashing := [option(name) for name in COST_NAMES if name in self.arguments]:
            raise InputError(
                f"{' and '.join(clashing)} cannot go with a cost table, which gives every cost. "
                "Put that cost in the table, or do without the table."
            )
        if not isinstance(table, Mapping) or len(table) < 2:
            raise InputError(
                f"cost_table={table!r} does not give two actions or more. Give a dict such as "
                "{'approve': {'bad': 9, 'good': 0}, 'refuse': 1}, or read_cost_table(path)."
            )
        _check_names(table, "action")
        cells: dict[Label, Any] = {}
        for action, by_class in table.items():
            if isinstance(by_class, Mapping):
                _check_names(by_class, "class")
                names = {label: own_name(action, label) for label in by_class}
                cells[action] = {k: self._read_cell(by_class[k], at, at) for k, at in names.items()}
            else:
                cells[action] = self._read_cell(by_class, own_name(action), own_name(action))
        return cells

    def _read_cell(self, cell: object, where: str, name: str) -> Formula:
        if isinstance(cell, str):
            formula = Formula.parse(cell, where)
            if formula.names:
                return formula
            (cell,) = Arithmetic((), {}).expand(formula).values()
        cost = as_cost(cell, where, any_sign=True)
        # Two actions may be priced at any other costs later, so their exact cells are unknowns too.
        if cost.low == cost.high and len(self.arguments.get("cost_table", ())) > 2:
            return Formula(str(cost), where, (Step("number", repr(cost.centre)),))
        if name in self.unknowns:
            raise InputError(f"Two costs go by the name {name}. Rename an action or an unknown.")
        self.unknowns[name], self.forms[name] = cost, cell
        return Formula(str(cost), where, (Step("name", name),))


def _copied(value: Any) -> Any:
    """Copy nested dicts, so that editing one later does not change a fitted model."""
    return {k: _copied(v) for k, v in value.items()} if isinstance(value, Mapping) else value


def _named_unknowns(given: object) -> dict[str, Cost]:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError(
            f"unknowns={given!r} does not map names to ranges. Give a dict such as "
            "{'loss': (0.4, 0.75)}."
        )
    return {name: as_cost(form, name, any_sign=True) for name, form in given.items()}


def _check_names(names: Mapping[Any, object], kind: str) -> None:
    for name in names:
        if not (isinstance(name, str | bool | np.bool_) or is_number(name)):
            raise InputError(
                f"The {kind} {name!r} in cost_table is not a name. Use text or a number."
            )
    if len(set(map(str, names))) < len(names):
        raise InputError(f"cost_table has the same {kind} twice among {listing(names)}. Drop one.")
