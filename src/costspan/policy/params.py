"""The parameters that ask for limits: the list ``limits``, and its short forms."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from costspan.arrays import Label, LabelKey, other_class
from costspan.costs.formula import Formula
from costspan.costs.table import CostTable
from costspan.exceptions import InputError, by_interface, given_option, listing, option_name
from costspan.policy.limits.base import Limit, LinearLimit, stated_fields
from costspan.policy.limits.budget import Budget
from costspan.policy.limits.capacity import Capacity, check_count_or_share
from costspan.policy.limits.promise import Promise
from costspan.preprocessing.labels import matching
from costspan.validation import check_count, check_share

CapacityForm: TypeAlias = int | float | Mapping[LabelKey, int | float]
"""A count or a share of the rows: for the flag, or for each action that is named."""
CONFIDENCE = 0.95
PROMISES = ("min_recall", "max_false_alarm_rate")
SHORT_FORMS = ("capacity", *PROMISES)


class StatedLimit(NamedTuple):
    """A limit, with the keyword that it came from if it did not come from ``limits``."""

    limit: Limit
    keyword: str | None


@dataclass(frozen=True)
class LimitParams:
    """The checked values of the parameters that ask for limits."""

    capacity: CapacityForm | None = None
    volume: int | None = None
    min_recall: float | None = None
    max_false_alarm_rate: float | None = None
    confidence: float = CONFIDENCE
    limits: Sequence[Limit] | None = None

    def __post_init__(self) -> None:
        if self.capacity is not None:
            for bound in self.capacities.values() or [None]:  # An empty dict is refused too.
                check_count_or_share(bound, given_option("capacity", self.capacity))
        if self.volume is not None:
            check_count(self.volume, option_name("volume"))
        for name in ("confidence", *self.promise_keywords):
            check_share(getattr(self, name), option_name(name))
        is_list = isinstance(self.limits, list | tuple | None)
        if not is_list or not all(isinstance(own, Limit) for own in self.listed):
            raise InputError(
                f"limits={self.limits!r} is not a list of limits. Give one such as "
                "[Capacity('review', 12), Require('refer', when='amount > 50000')]."
            )

    @classmethod
    def from_estimator(cls, owner: object) -> Self:
        """Copy the limits from an estimator's parameters, which the user may edit later."""
        return cls(**{name: copy(getattr(owner, name)) for name in LIMIT_NAMES})

    @property
    def listed(self) -> list[Limit]:
        """The limits that were given as ``limits``."""
        return list(self.limits or ())

    @property
    def binding(self) -> list[str]:
        """The names of the parameters that restrict decisions. A volume does not."""
        keywords = [name for name in SHORT_FORMS if getattr(self, name) is not None]
        return keywords + ["limits"] * bool(self.limits)

    @property
    def bind_decisions(self) -> bool:
        return bool(self.binding)

    @property
    def promise_keywords(self) -> list[str]:
        """Those of ``min_recall`` and ``max_false_alarm_rate`` that are given."""
        return [name for name in PROMISES if getattr(self, name) is not None]

    @property
    def promising(self) -> list[str]:
        """The names of the parameters that make a promise."""
        is_listed = any(isinstance(limit, Promise) for limit in self.listed)
        return self.promise_keywords + ["limits"] * is_listed

    @property
    def counting(self) -> list[str]:
        """The names of the parameters with a limit that is shared out among the rows of a call."""
        has_count = any(isinstance(bound, Integral) for bound in self.capacities.values())
        is_listed = any(isinstance(own, LinearLimit) and not own.is_priced for own in self.listed)
        return ["capacity"] * has_count + ["limits"] * is_listed

    @property
    def formulas(self) -> list[Formula]:
        """The formulas, conditions and lone columns that the limits read."""
        return [formula for limit in self.listed for formula in limit.formulas]

    def fewest_slots(self, rows: float, volume: int) -> float:
        """Return the least room that any capacity has among so many rows, or infinity if none.

        ``volume`` applies if the user gave none.
        """
        listed = [limit.bound for limit in self.listed if isinstance(limit, Capacity)]
        bounds = [own for own in (*self.capacities.values(), *listed) if not isinstance(own, str)]
        shares = (
            own / (self.volume or volume) if isinstance(own, Integral) else own for own in bounds
        )
        return rows * min(shares, default=np.inf)

    def without_promises(self) -> Self:
        """Return the same limits and volume, with no promise."""
        others = [limit for limit in self.listed if not isinstance(limit, Promise)]
        return replace(self, min_recall=None, max_false_alarm_rate=None, limits=others or None)

    def stated(self, table: CostTable) -> list[StatedLimit]:
        """List all the limits in full, and refuse any that do not suit the actions and classes."""
        found = [StatedLimit(self._promise(name, table), name) for name in self.promise_keywords]
        for action, bound in self.capacities.items():
            found.append(StatedLimit(Capacity(self._limited(action, table), bound), "capacity"))
        found += [StatedLimit(limit, None) for limit in self.listed]
        for limit, _ in found:
            limit.check(table)
        return found

    def in_full(self, table: CostTable) -> list[Limit]:
        """List all the limits, with the keywords written out."""
        return [limit for limit, _ in self.stated(table)]

    def quote(self, limit: Limit, table: CostTable) -> str:
        """Name a limit for a message, as its keyword if the user gave it as one."""
        keyword = next((name for own, name in self.stated(table) if str(own) == str(limit)), None)
        is_one_of_several = keyword == "capacity" and len(self.capacities) > 1
        return f"the {limit}" if keyword is None or is_one_of_several else self.describe(keyword)

    def changed(
        self, given: Mapping[str, Any], table: CostTable | None, keep_others: bool = False
    ) -> Self:
        """Return the limits with new values of some parameters, where None drops one.

        A keyword replaces the limits of its kind and action. ``limits`` replaces all the limits or,
        with ``keep_others``, those of the same kinds and actions as its own.
        """
        dropped: dict[str, Any] = dict.fromkeys([*SHORT_FORMS, "limits"])
        new = replace(self, **dropped | dict(given))
        if "limits" in given and not keep_others:
            return new
        drops_capacities = "capacity" in given and new.capacity is None
        replacing = new.listed + new.named_capacities if table is None else new.in_full(table)

        def stays(limit: Limit) -> bool:
            if isinstance(limit, Capacity) and drops_capacities:
                return False
            return not any(_replaces(other, limit) for other in replacing)

        params = new.as_keywords()
        params["limits"] = [*filter(stays, self.listed), *new.listed] or None
        for name in (name for name in self.promise_keywords if name not in given):
            if table is None or not table.has_flag or stays(self._promise(name, table)):
                params[name] = getattr(self, name)
        if self.capacity is not None and not isinstance(self.capacity, Mapping):
            is_replaced = drops_capacities or any(isinstance(o, Capacity) for o in replacing)
            if not is_replaced and new.capacity is None:
                params["capacity"] = self.capacity
        elif isinstance(new.capacity, Mapping | None):
            kept = {k: v for k, v in self.capacities.items() if stays(Capacity(k, v))}
            params["capacity"] = (kept | dict(new.capacity or {})) or None
        return type(self)(**params)

    def as_keywords(self) -> dict[str, Any]:
        """Return the parameters under their names."""
        return {name: getattr(self, name) for name in LIMIT_NAMES}

    def as_dict(self) -> dict[str, object]:
        """Return the limits that restrict decisions, as plain data."""
        found = {name: _plain(getattr(self, name)) for name in self.promise_keywords}
        if self.promising:
            found["confidence"] = float(self.confidence)
        if self.capacity is not None:
            found["capacity"] = _plain(self.capacity)
        if self.limits:
            found["limits"] = _plain(self.listed)
        return found

    def describe(self, *names: str) -> str:
        """Write these parameters with their values, for a message."""
        words = [given_option(name, getattr(self, name)) for name in names if name != "limits"]
        return " and ".join(words + [f"the {own}" for own in self.listed if "limits" in names])

    @property
    def capacities(self) -> Mapping[Any, int | float]:
        """The keyword's bound for each action. None stands for the flag."""
        if isinstance(self.capacity, Mapping):
            return self.capacity
        return {} if self.capacity is None else {None: self.capacity}

    @property
    def named_capacities(self) -> list[Limit]:
        """Those of the keyword's capacities that can be stated in full without the table."""
        return [Capacity(k, bound) for k, bound in self.capacities.items() if k is not None]

    def _limited(self, action: Label | None, table: CostTable) -> Label:
        actions = table.actions.tolist()
        if action is None and table.flag is None:
            example = by_interface(
                python=f"capacity={{{actions[0]!r}: {self.capacity}}}",
                command_line=f"--capacity {actions[0]}={self.capacity}",
            )
            raise InputError(
                f"{given_option('capacity', self.capacity)} does not say which of the actions "
                f"{listing(actions)} it limits. Name one, like {example}."
            )
        return actions[table.flag] if action is None else action

    def _promise(self, name: str, table: CostTable) -> Promise:
        if not table.has_flag:
            general = by_interface(
                python="limits=[Promise(action, label, at_most)]",
                command_line="--at-most ACTION:LABEL=SHARE",
            )
            raise InputError(
                f"{self.describe(name)} can be promised only with two classes and two actions, but "
                f"there are {len(table.classes)} and {len(table.actions)}. Give {general} instead."
            )
        passes, flags = table.actions[list(table.preference)].tolist()
        if name == "min_recall":
            return Promise(passes, table.pos_label, 1 - getattr(self, name))
        return Promise(flags, other_class(table.classes, table.pos_label), getattr(self, name))


LIMIT_NAMES = tuple(field.name for field in fields(LimitParams))


def given_limits(*values: object) -> dict[str, Any]:
    """Check arguments in the order of ``LIMIT_NAMES``, and return those that are not None."""
    pairs = zip(LIMIT_NAMES, values, strict=True)
    given: dict[str, Any] = {name: value for name, value in pairs if value is not None}
    LimitParams(**given)
    return given


def _replaces(new: Limit, old: Limit) -> bool:
    """Tell whether a limit is of another's kind and label, and covers all its actions.

    A budget is one sum of money, so for that a single shared action is enough.
    """
    labels = [[getattr(limit, "label", 0)] for limit in (new, old)]
    are_covered = [index is not None for index in matching(old.actions, new.actions)]
    is_covered = any(are_covered) if isinstance(old, Budget) else all(are_covered)
    return type(new) is type(old) and matching(*labels) == [0] and is_covered


def _plain(value: object) -> object:
    """Convert a parameter's value to what JSON can hold."""
    if isinstance(value, Limit):
        return _plain(
            {"kind": type(value).__name__.lower(), "limit": str(value), **stated_fields(value)}
        )
    if isinstance(value, Mapping):
        return {str(key): _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value
