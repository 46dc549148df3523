"""Hard rules, which demand or rule out an action for the rows that meet a condition."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from costspan.arrays import Array, Label
from costspan.costs.formula import Formula
from costspan.exceptions import InputError
from costspan.policy.limits.base import (
    Actions,
    Limit,
    LimitedRows,
    action_mask,
    listed_actions,
    quoted_actions,
)
from costspan.wording import Wording


@dataclass(frozen=True)
class HardRule(Limit):
    """A rule that holds for every row that meets its condition, whatever that costs."""

    _requires: ClassVar[bool]

    action: Actions
    when: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.when, str | None):
            raise InputError(
                f"when={self.when!r} is not a condition. Give it as text, such as 'amount > 5000'."
            )
        self._conditions  # noqa: B018 (It refuses a faulty condition.)

    def __str__(self) -> str:
        verb = "requires" if self._requires else "forbids"
        return f"rule that {verb} {quoted_actions(self)}{self._when}"

    @property
    def actions(self) -> list[Label]:
        return listed_actions(self, self.action)

    @property
    def formulas(self) -> list[Formula]:
        return self._conditions

    def describe(self, wording: Wording) -> str:
        who = "every" if self._requires else "no"
        return f"Hard rule: {who} {wording.row} gets {quoted_actions(self)}{self._when}."

    def allowed(self, rows: LimitedRows) -> Array:
        applies = np.ones(rows.n_rows, bool)
        for condition in self._conditions:
            applies &= rows.arithmetic.holds(condition)
        return ~applies | (action_mask(self, rows.table) == self._requires)

    @property
    def _when(self) -> str:
        return "" if self.when is None else f" when {self.when.strip()}"

    @cached_property
    def _conditions(self) -> list[Formula]:
        where = f"the rule on {quoted_actions(self)}"
        return [] if self.when is None else [Formula.parse(self.when, where, is_condition=True)]


class Require(HardRule):
    """The hard rule that every row which meets a condition gets an action.

    Parameters
    ----------
    action : action or list of actions
        Of several, a row gets the cheapest.
    when : str or None
        A condition on the row's columns, such as ``"amount > 50000 and region != 'north'"``. It is
        parsed, and never run as code. None stands for every row.

    Examples
    --------
    >>> from costspan import ScoreClassifier
    >>> rows = [{"p": 0.1, "amount": 90000}, {"p": 0.1, "amount": 300}]
    >>> model = ScoreClassifier("p", calibrate=False, limits=[Require(1, when="amount > 50000")])
    >>> model.fit(rows).decide(rows)["limited_by"].to_list()
    ['rule that requires 1 when amount > 50000', None]
    """

    _requires = True


class Forbid(HardRule):
    """The hard rule that no row which meets a condition gets an action.

    Parameters
    ----------
    action : action or list of actions
        Such a row gets the cheapest of the others.
    when : str or None
        A condition on the row's columns, such as ``"missing(phone) or age < 18"``. It is parsed,
        and never run as code. None stands for every row.

    Examples
    --------
    >>> from costspan import ScoreClassifier
    >>> rows = [{"p": 0.9, "age": 16}, {"p": 0.9, "age": 40}]
    >>> model = ScoreClassifier("p", calibrate=False, limits=[Forbid(1, when="age < 18")])
    >>> model.fit(rows).predict(rows).tolist()
    [0, 1]
    """

    _requires = False
