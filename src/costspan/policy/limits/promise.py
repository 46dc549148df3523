"""The limit that at most a share of one class gets an action. ``policy/proof.py`` proves it."""

from dataclasses import dataclass

from costspan.arrays import Array, Label, log_odds_of
from costspan.costs import CostTable
from costspan.exceptions import InputError, closest
from costspan.policy.limits.base import (
    Actions,
    Limit,
    LimitedRows,
    action_indices,
    action_mask,
    listed_actions,
    quoted_actions,
)
from costspan.preprocessing.labels import matching
from costspan.validation import check_share
from costspan.wording import Wording


@dataclass(frozen=True)
class Promise(Limit):
    """The limit that at most a share of a class's new rows gets an action.

    It holds with the probability that the model has as ``confidence``. Training sets rows aside to
    prove it, and the rows that are likeliest to have the label may then not have the action.

    Parameters
    ----------
    action : action or list of actions
        The share counts the rows that get any of them.
    label : label
        The class.
    at_most : float
        The share of its rows, between 0 and 1.

    Examples
    --------
    >>> from costspan import ScoreClassifier
    >>> X, y = [[k] for k in range(400)], ["well", "well", "well", "sick"] * 50 + ["sick"] * 200
    >>> table = {"discharge": {"sick": 2, "well": 0}, "observe": 1.5}
    >>> table["admit"] = {"sick": 0, "well": 9}
    >>> limits = [Promise("discharge", label="sick", at_most=0.1)]
    >>> model = ScoreClassifier(cost_table=table, limits=limits).fit(X, y)
    >>> model.predict([[10], [120], [390]]).tolist()
    ['discharge', 'observe', 'admit']
    """

    action: Actions
    label: Label
    at_most: float

    def __post_init__(self) -> None:
        check_share(self.at_most, "at_most")
        listed_actions(self, self.action)

    def __str__(self) -> str:
        return f"promise that {promise_clause(self)}"

    @property
    def actions(self) -> list[Label]:
        return listed_actions(self, self.action)

    def describe(self, wording: Wording) -> str:
        return f"Promise: {promise_clause(self)}."

    def check(self, table: CostTable) -> None:
        class_index(self, table)
        if len(action_indices(self, table)) == len(table.actions):
            raise InputError(f"The {self} leaves those rows no other action. Name fewer actions.")


@dataclass(frozen=True)
class ProvenPromise(Limit):
    """A promise, with the log odds of its class from which a row may not have its action."""

    promise: Promise
    cut: float

    def __str__(self) -> str:
        return str(self.promise)

    @property
    def actions(self) -> list[Label]:
        return self.promise.actions

    def allowed(self, rows: LimitedRows) -> Array:
        return ~action_mask(self, rows.table) | (self.margins(rows) < 0)

    def margins(self, rows: LimitedRows) -> Array:
        """Return how far each row lies beyond the cut, in log odds."""
        return log_odds_of(rows.log_proba, class_index(self.promise, rows.table)) - self.cut

    def side(self, table: CostTable) -> int:
        """Return 1 for a promise that flags the likeliest positives, and -1 for its mirror image.

        Any other promise gives 0, since it does not act as a threshold on the probability.
        """
        if not table.has_flag:
            return 0
        is_positive = class_index(self.promise, table) == table.pos_column
        return int(is_positive) - int(action_indices(self, table) == [table.flag])


def promise_clause(promise: Promise) -> str:
    """Write what is promised, as a clause."""
    share = f"{100 * promise.at_most:g}%"
    return f"at most {share} of class {promise.label!r} get {quoted_actions(promise)}"


def class_index(promise: Promise, table: CostTable) -> int:
    """Find the promise's label among the classes, or refuse it."""
    (index,) = matching([promise.label], table.classes.tolist())
    if index is None:
        raise InputError(
            f"The Promise limit is about the label {promise.label!r}, which is not a class. "
            f"{closest(str(promise.label), map(str, table.classes.tolist()))}"
        )
    return index
