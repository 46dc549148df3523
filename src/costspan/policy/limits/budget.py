"""The limit that what the actions spend adds up to no more than a budget."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from costspan.arrays import Array, Label, LabelKey
from costspan.costs import CostTable
from costspan.costs.arithmetic import CONSTANT, Arithmetic, Term
from costspan.costs.formula import Formula, refuse_lookalike
from costspan.costs.named_columns import NamedColumns
from costspan.costs.uncertainty import UncertaintySet
from costspan.exceptions import InputError, listing
from costspan.policy.limits.base import (
    Amount,
    Groups,
    LimitedRows,
    action_indices,
    listed_actions,
    quoted_actions,
)
from costspan.policy.limits.ceiling import Ceiling
from costspan.validation import is_number
from costspan.wording import Wording, in_turn

_MOST_UNKNOWNS = 8  # The budget may need a constraint for each corner of their ranges.


@dataclass(frozen=True)
class Budget(Ceiling):
    """The limit that what the actions spend adds up to no more than a bound.

    Spending is not added to the costs. If an offer is a cost too, put it in the cost table as well.

    Parameters
    ----------
    bound : float or str
        The budget for one call, or the name of a column that holds it.
    spend : dict
        What each action spends, as a number or a formula. Other actions spend nothing. If a formula
        has unknowns, the budget holds at any of their values.
    per : str, list of str or None
        Columns, for each value of which the bound holds by itself, such as the month.
    on_average : bool
        Whether the budget holds on average over ``volume`` rows, by a price that is learned in
        training, so that rows can be decided one at a time.

    Examples
    --------
    >>> from costspan import ScoreClassifier
    >>> rows = [{"p": 0.9, "offer": 80}, {"p": 0.8, "offer": 50}, {"p": 0.8, "offer": 40}]
    >>> model = ScoreClassifier("p", calibrate=False, limits=[Budget(100, spend={1: "offer"})])
    >>> model.fit(rows).predict(rows).tolist()
    [0, 1, 1]
    """

    bound: float | str
    spend: Mapping[LabelKey, object]
    _: KW_ONLY
    per: str | Sequence[str] | None = None
    on_average: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.bound, str) or (is_number(self.bound) and self.bound >= 0)):
            raise InputError(
                f"A budget of {self.bound!r} is not allowed. Give an amount of zero or more, or "
                "the name of a column."
            )
        if not isinstance(self.spend, Mapping) or not self.spend:
            raise InputError(
                f"spend={self.spend!r} does not say what the actions spend. Give a dict such as "
                "{'mail': 2, 'call': 'offer'}."
            )
        object.__setattr__(self, "spend", dict(self.spend))  # Editing the dict changes no model.
        self._spending  # noqa: B018 (It refuses a faulty formula.)

    def __str__(self) -> str:
        return f"budget of {self._bound_text} for {quoted_actions(self, 'and')}{self._scope}"

    @property
    def actions(self) -> list[Label]:
        return listed_actions(self, list(self.spend))

    @property
    def formulas(self) -> list[Formula]:
        return [*super().formulas, *(formula for formula in self._spending if formula.names)]

    def describe(self, wording: Wording) -> str:
        spent = in_turn(f"{action!r} spends {self.spend[action]}" for action in self.spend)
        return (
            f"Budget: at most {self._bound_text}{self._scope}, where {spent}. That spending is not "
            "added to the costs."
        )

    def check(self, table: CostTable) -> None:
        super().check(table)
        if len(names := self._uncertainty(table).varying_names) > _MOST_UNKNOWNS:
            raise InputError(
                f"The {self} has {len(names)} unknowns, and the limit is {_MOST_UNKNOWNS}: "
                f"{listing(names)}. Put the highest value of some in their place."
            )

    def amounts(self, rows: LimitedRows) -> list[Amount]:
        arithmetic, actions = rows.arithmetic, action_indices(self, rows.table)
        return [
            Amount(action, values)
            for action, formula in zip(actions, self._spending, strict=True)
            for values in arithmetic.expand(formula).values()
        ]

    def _weights(self, groups: Groups) -> Array:
        """Return the terms' values at each corner, but for corners where no row spends most."""
        uncertainty, is_signed = self._uncertainty(groups.table), groups.may_be_negative
        corners = np.unique(uncertainty.terms(uncertainty.corners(uncertainty.varying)), axis=0)
        excess = corners[:, None] - corners
        covers = np.where(is_signed, excess == 0, excess >= 0).all(axis=2)
        return corners[covers.sum(axis=0) == 1]

    def _uncertainty(self, table: CostTable) -> UncertaintySet:
        """Return the unknowns of the spending, with a term for each amount."""
        unknowns = table.stated.unknowns
        on_no_rows = Arithmetic(unknowns, NamedColumns(self._spending, unknowns).completed({}, 0))
        terms: list[Term] = [t for formula in self._spending for t in on_no_rows.expand(formula)]
        return UncertaintySet(
            {name: unknowns[name] for name in sorted(CONSTANT.union(*terms))}, terms
        )

    @cached_property
    def _spending(self) -> list[Formula]:
        found = []
        for action, cell in zip(self.actions, self.spend.values(), strict=True):
            where = f"what {action!r} spends"
            if isinstance(cell, str):
                refuse_lookalike(cell, "The text")
            elif not is_number(cell):
                raise InputError(
                    f"spend gives {action!r} the value {cell!r}. Give a number or a formula. For a "
                    "range, give the formula an unknown."
                )
            found.append(Formula.parse(cell if isinstance(cell, str) else repr(float(cell)), where))
        return found
