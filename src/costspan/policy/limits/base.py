"""What every kind of limit provides.

A limit does one of two things. It may say which actions each row is *allowed*, as a hard rule does.
Or it may be a ``LinearLimit``, which bounds sums over the rows, so that rows compete.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import sparray

from costspan.arrays import Array, Label, PickledWithoutCaches
from costspan.costs import CostTable
from costspan.costs.arithmetic import Arithmetic
from costspan.costs.formula import Formula
from costspan.exceptions import InputError, closest
from costspan.model_selection.held_out import Columns
from costspan.preprocessing.labels import matching
from costspan.wording import Wording, in_turn

Actions: TypeAlias = Label | Sequence[Label]
"""One action, or a list of them."""
GroupKey: TypeAlias = tuple[str, ...]
"""A group's value in each of some columns, as text. A missing value is empty."""


class InfeasibleLimits(InputError):
    """The limits are well formed, but these rows do not allow them."""


class LimitedRows(NamedTuple):
    """What a limit may know of some rows."""

    table: CostTable
    columns: Columns
    log_proba: Array
    """Of shape (n_rows, n_classes), at the class shares of training."""

    @property
    def n_rows(self) -> int:
        return len(self.log_proba)

    @property
    def arithmetic(self) -> Arithmetic:
        return Arithmetic(self.table.stated.unknowns, self.columns)


class Amount(NamedTuple):
    """What each row would add to a sum, if it got this action."""

    action: int
    values: Array | float


class Groups(NamedTuple):
    """The groups into which a limit's columns divide some rows. Arrays have shape (n_groups,)."""

    table: CostTable
    keys: Sequence[GroupKey]
    block: Array
    """The period in which the group lies, where rows are cut into periods of ``volume`` rows."""
    size: Array
    """The number of rows in use that it stands for."""
    periods: Array
    """How many periods its rows make up. That is 1 in a call, and may be a fraction in a sample."""
    may_be_negative: Array
    """For each of the limit's amounts, whether some row's is below zero."""


class LimitConstraints(NamedTuple):
    """The constraints ``matrix @ totals <= bounds``. The totals go group by group."""

    matrix: sparray
    bounds: Array
    periods: Array
    """For each constraint, the number of periods that its bound is for."""
    notice: str = ""
    """Something that the user should know of how the limit applies to these groups."""


class Limit(PickledWithoutCaches, ABC):
    """A restriction on decisions. A subclass is a frozen dataclass of what the user states."""

    @abstractmethod
    def __str__(self) -> str:
        """Name the limit, as ``limited_by`` and ``limit_usage`` do."""

    @property
    @abstractmethod
    def actions(self) -> list[Label]:
        """The actions that the limit is about."""

    @property
    def formulas(self) -> list[Formula]:
        """The formulas and conditions that the limit evaluates, with any lone columns it reads."""
        return []

    def describe(self, wording: Wording) -> str:
        """Say in a sentence what the limit demands.

        Parameters
        ----------
        wording : Wording
            The user's name for a row.

        Returns
        -------
        str
        """
        return f"Limit: {self}."

    def check(self, table: CostTable) -> None:
        """Refuse a limit that does not suit the actions, the classes or the unknowns.

        Parameters
        ----------
        table : CostTable
            The model's costs.
        """
        action_indices(self, table)

    def allowed(self, rows: LimitedRows) -> Array | None:
        """Mark the actions that the limit leaves each row.

        Parameters
        ----------
        rows : LimitedRows
            The rows' columns and probabilities.

        Returns
        -------
        ndarray of shape (n_actions, n_rows), or None if the limit never rules an action out
        """
        return None


class LinearLimit(Limit):
    """A limit on sums of amounts over the rows, within groups of them."""

    on_average: bool

    @property
    def is_priced(self) -> bool:
        """Whether the limit holds on average, by prices that are learned in training."""
        return self.on_average

    @property
    def group_columns(self) -> list[str]:
        """The columns whose values divide the rows into groups."""
        return []

    def amounts(self, rows: LimitedRows) -> list[Amount]:
        """List what the limit adds up. By default, it counts the rows that get its actions.

        The list's length and actions do not depend on the rows.

        Parameters
        ----------
        rows : LimitedRows
            The rows' columns and probabilities.

        Returns
        -------
        list of Amount
        """
        return [Amount(action, 1.0) for action in action_indices(self, rows.table)]

    @abstractmethod
    def constrain(self, groups: Groups) -> LimitConstraints:
        """State the limit as constraints on each group's total of each amount.

        Parameters
        ----------
        groups : Groups
            The groups that the rows have.

        Returns
        -------
        LimitConstraints
        """

    @abstractmethod
    def measure(self, groups: Groups, totals: Array) -> tuple[float, float]:
        """Sum up what some decisions use of the limit, in the unit in which it was stated.

        Parameters
        ----------
        groups : Groups
            The groups that the rows have.
        totals : ndarray of shape (n_groups, n_amounts)
            What the decisions add up to.

        Returns
        -------
        used, bound : float
        """

    def format_figure(self, figure: float) -> str:
        """Write a figure that is in the unit of the limit's bound.

        Parameters
        ----------
        figure : float
            One of the results of :meth:`measure`.

        Returns
        -------
        str
        """
        return f"{figure:,.0f}" if abs(figure) >= 1000 else f"{figure:.3g}"


def allowed_by_each(limits: Sequence[Limit], rows: LimitedRows) -> dict[int, Array]:
    """Return the actions that each limit allows, under its index, for those that rule any out."""
    found = ((index, limit.allowed(rows)) for index, limit in enumerate(limits))
    return {index: mask for index, mask in found if mask is not None}


def allowed_by_all(masks: Mapping[int, Array]) -> Array | None:
    """Return the actions that all of these masks allow, or None if there are no masks."""
    return reduce(np.logical_and, masks.values()) if masks else None


def action_indices(limit: Limit, table: CostTable) -> list[int]:
    """Find the limit's actions among those of the table, or refuse them."""
    known, found = table.actions.tolist(), []
    for name, index in zip(limit.actions, matching(limit.actions, known), strict=True):
        if index is None:
            raise InputError(
                f"The {kind_of(limit)} is for {name!r}, which is not an action. "
                f"{closest(str(name), map(str, known))}"
            )
        if index in found:
            raise InputError(f"The {kind_of(limit)} names the action {name!r} twice. Keep one.")
        found.append(index)
    return found


def action_mask(limit: Limit, table: CostTable) -> Array:
    """Mark the limit's actions, in shape (n_actions, 1)."""
    mask = np.zeros((len(table.actions), 1), bool)
    mask[action_indices(limit, table)] = True
    return mask


def kind_of(limit: Limit) -> str:
    """Name the limit's kind, for a message."""
    return f"{type(limit).__name__} limit"


def stated_fields(limit: Limit) -> dict[str, object]:
    """Return the arguments with which the limit was made."""
    return {field.name: getattr(limit, field.name) for field in fields(limit)}  # type: ignore[arg-type]


def listed_actions(limit: Limit, action: object) -> list[Label]:
    """Turn one action or a list of them into a list, or refuse anything else."""
    given: list[Any] = list(action) if isinstance(action, list | tuple) else [action]
    if not given or not all(isinstance(own, str | int | float | np.generic) for own in given):
        raise InputError(
            f"The {kind_of(limit)} is for {action!r}. Give an action's name, or a list of them."
        )
    return [own.item() if isinstance(own, np.generic) else own for own in given]


def listed_columns(value: object, name: str) -> list[str]:
    """Turn None, one column's name or a list of names into a list, or refuse anything else."""
    given: list[Any] = (
        [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    )
    if not all(isinstance(column, str) and column.strip() for column in given):
        raise InputError(f"{name}={value!r} is not allowed. Give a column's name, or a list.")
    return list(dict.fromkeys(given))


def check_on_average(value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"on_average={value!r} is not allowed. Give True or False.")


def quoted_actions(limit: Limit, conjunction: str = "or") -> str:
    """Write the limit's actions for a sentence."""
    return in_turn(map(repr, limit.actions), conjunction)


def group_name(columns: Sequence[str], key: GroupKey) -> str:
    """Write a group's values for a message."""
    return in_turn(f"{name} {value.strip()!r}" for name, value in zip(columns, key, strict=False))
