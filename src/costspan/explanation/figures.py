"""The shares of actions and classes, and the cost to expect, for new rows and for training."""

from typing import NamedTuple, TypeVar

import numpy as np

from costspan.arrays import Array, Label
from costspan.costs import CostTable
from costspan.explanation.findings import Figures
from costspan.explanation.reasons import Decided
from costspan.explanation.shares import Mixing
from costspan.rows.held_out import Columns

Value = TypeVar("Value")


class Past(NamedTuple):
    """What a model knows of training, at the class shares in use. None is what it does not."""

    class_shares: Array | None
    action_shares: dict[Label, float] | None
    mixing: Mixing | None = None
    actions: Array | None = None
    """Those of the rows of the mixing's outlook."""

    def figures(self, table: CostTable, weighted: bool) -> Figures:
        cost = None
        if self.mixing is not None and self.actions is not None:
            outlook = self.mixing.outlook
            proba = self.mixing.posterior(outlook.log_proba, outlook.class_shares)
            weight = (outlook.weight if weighted else outlook.size) / outlook.size.mean()
            cost = _expected_cost(table, proba, outlook.columns, self.actions, weight)
        classes = self.class_shares
        named = None if classes is None else _named(table.classes, classes.tolist())
        return Figures(self.action_shares, named, cost)


class Present(NamedTuple):
    figures: Figures = Figures()
    class_shares: Array | None = None
    class_shares_ci: dict[Label, tuple[float, float]] | None = None

    @classmethod
    def of(cls, decided: Decided, weight: Array, mixing: Mixing | None) -> "Present":
        table, log_proba, actions = decided.table, decided.log_proba, decided.actions
        taken = table.action_shares(actions)
        if mixing is None:
            return cls(Figures(taken))
        shares = mixing.likeliest(log_proba)
        proba = mixing.posterior(log_proba, shares)
        cost = _expected_cost(table, proba, decided.columns, actions, weight)
        margins = mixing.margins(shares, len(actions))
        low, high = np.clip([shares - margins, shares + margins], 0, 1).tolist()
        return cls(
            Figures(taken, _named(table.classes, shares.tolist()), cost),
            shares,
            _named(table.classes, list(zip(low, high, strict=True))),
        )


def _expected_cost(
    table: CostTable, proba: Array, columns: Columns, actions: Array, weight: Array
) -> float:
    return float(table.prospects(proba, columns, weight).total(actions) @ table.box.central_terms)


def _named(names: Array, values: list[Value]) -> dict[Label, Value]:
    return dict(zip(names.tolist(), values, strict=True))
