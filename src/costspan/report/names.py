"""Name the classes, actions and unknowns of a cost table as a report's reader knows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from costspan.arrays import Label
from costspan.costs import CostTable
from costspan.costs.arguments import own_name
from costspan.preprocessing.labels import class_names
from costspan.wording import Wording, in_turn

_FOUR_COSTS = {
    "fn_cost": "the cost of a miss",
    "fp_cost": "the cost of a false alarm",
    "tp_cost": "the cost of a correct flag",
    "tn_cost": "the cost of a correct pass",
}


@dataclass(frozen=True)
class Names:
    """The words for a cost table's classes, actions and unknowns. Actions go by their indices."""

    table: CostTable
    wording: Wording

    @cached_property
    def classes(self) -> dict[Label, str]:
        return class_names(self.table.classes, self.wording)

    @cached_property
    def actions(self) -> dict[int, str]:
        """The name of each action, in the order in which to show them."""
        table = self.table
        if table.only_flags:
            passes, flags = table.preference
            return {flags: "flag", passes: "pass"}
        if table.stated.is_table:
            return dict(enumerate(map(str, table.actions.tolist())))
        return dict(enumerate(self.classes.values()))  # The actions are the classes.

    def index_of(self, action: Label) -> int:
        return self.table.actions.tolist().index(action)

    def outcome(self, label: Label) -> str:
        """Write what the rows of a class have in common, such as "the outcome 'fraud'"."""
        return f"the outcome '{self.classes[label]}'"

    def verb(self, actions: Sequence[int], label: Label | None = None) -> str:
        """Write what is done to rows, such as "choose 'call' for", or "miss" for a known class."""
        if not self.table.only_flags:
            quoted = (f"'{self.actions[action]}'" for action in actions)
            return f"choose {in_turn(quoted, 'or')} for"
        flags = self.table.flag in actions
        if label is None or flags == (label == self.table.pos_label):
            return "flag" if flags else "pass"
        return "raise a false alarm for" if flags else "miss"

    def unknown(self, name: str, in_sentence: bool = True) -> str:
        """Put an unknown into words. A cell that is an unknown of its own goes by its position."""
        costs = self.table.stated
        if name in costs.named:
            return f"'{name}'" if in_sentence else name
        if not costs.is_table:
            return next(phrase for cell, phrase in _FOUR_COSTS.items() if own_name(cell) == name)
        for action, by_class in zip(costs.cells, self.table.cells, strict=True):
            for label, cell in zip(self.classes.values(), by_class, strict=True):
                if cell.steps[0].text == name:
                    which = "" if own_name(action) == name else f" for '{label}'"
                    return f"the cost of '{action}'{which}"
        return name

    def value(self, unknown: str, value: float, digits: int = 6) -> str:
        """Write a value of an unknown. Only one that is a whole cost is known to have the unit."""
        before, after = ("", "") if unknown in self.table.stated.named else self.wording.affixes
        rounded = float(f"{abs(value):.{digits}g}")
        return f"{'-' if value < 0 else ''}{before}{rounded:,.15g}{after}"
