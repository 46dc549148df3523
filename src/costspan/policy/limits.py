"""The limits on decisions as the user states them: a capacity, and promises."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, Self, TypeAlias

from costspan.arrays import Label
from costspan.costs.table import CostTable
from costspan.exceptions import InputError, by_interface, closest, given_option, listing, option
from costspan.preprocessing.labels import matching
from costspan.validation import check_count, check_share, is_number

CapacityForm: TypeAlias = int | float | Mapping[Label, int | float]
"""A count or a share of the rows: for the flag, or for the one action that is named."""
CONFIDENCE = 0.95
PROMISES = ("min_recall", "max_false_alarm_rate")


class InfeasibleLimits(InputError):
    """The limits are well formed, but these rows do not allow them."""


@dataclass(frozen=True)
class LimitParams:
    """The checked values of the parameters that ask for limits."""

    capacity: CapacityForm | None = None
    volume: int | None = None
    min_recall: float | None = None
    max_false_alarm_rate: float | None = None
    confidence: float = CONFIDENCE

    def __post_init__(self) -> None:
        if self.capacity is not None:
            _check_capacity(self.capacity)
        if self.volume is not None:
            check_count(self.volume, _named("volume"))
        for name, value in {**self.promises, "confidence": self.confidence}.items():
            check_share(value, _named(name))

    @classmethod
    def from_estimator(cls, owner: object) -> Self:
        """Copy the limits from an estimator's parameters."""
        params = {name: getattr(owner, name) for name in LIMIT_NAMES}
        if isinstance(params["capacity"], Mapping):  # So that editing it changes no model.
            params["capacity"] = dict(params["capacity"])
        return cls(**params)

    @property
    def promises(self) -> dict[str, float]:
        """The promised shares, under the names of their parameters."""
        return {name: value for name in PROMISES if (value := getattr(self, name)) is not None}

    @property
    def binding(self) -> list[str]:
        """The names of the parameters that restrict decisions. A volume does not."""
        return [name for name in ("capacity", *PROMISES) if getattr(self, name) is not None]

    @property
    def bind_decisions(self) -> bool:
        return bool(self.binding)

    @property
    def count(self) -> int | None:
        """The capacity, if it is a number of rows."""
        amount = _amount(self.capacity)
        return int(amount) if isinstance(amount, Integral) else None

    @property
    def share(self) -> float | None:
        """The capacity, if it is a share of the rows."""
        return None if self.capacity is None or self.count is not None else _amount(self.capacity)

    def slots(self, rows: float, volume: int) -> float:
        """Return the capacity among so many rows. ``volume`` applies if the user gave none."""
        if self.count is None:
            return _amount(self.capacity) * rows
        return round(self.count * rows / (self.volume or volume))

    def keeps_promises(self, recall: float, false_alarm_rate: float) -> bool:
        """Tell whether a rule with these rates keeps the promises, apart from rounding."""
        shortfall = (self.min_recall or 0) - recall
        return max(shortfall, false_alarm_rate - (self.max_false_alarm_rate or 1)) <= 1e-9

    def without_promises(self) -> Self:
        """Return the same capacity and volume, with no promise."""
        return replace(self, min_recall=None, max_false_alarm_rate=None)

    def limited_action(self, table: CostTable) -> int:
        """Return the index of the action that has the capacity."""
        actions = table.actions.tolist()
        if isinstance(self.capacity, Mapping):
            (name,) = self.capacity
            (index,) = matching([name], actions)
            if index is None:
                raise InputError(
                    f"{_named('capacity')} is for {name!r}, which is not an action. "
                    f"{closest(str(name), map(str, actions))}"
                )
            return index
        if table.flag is None:
            example = by_interface(
                python=f"capacity={{{actions[0]!r}: {self.capacity}}}",
                command_line=f"--capacity {actions[0]}={self.capacity}",
            )
            raise InputError(
                f"{given_option('capacity', self.capacity)} does not say which of the actions "
                f"{listing(actions)} it limits. Name one, like {example}."
            )
        return table.flag

    def check_against(self, table: CostTable) -> None:
        """Refuse limits that do not suit the table's actions and classes."""
        if self.capacity is not None:
            self.limited_action(table)
        if self.promises and not table.has_flag:
            raise InputError(
                f"{self.describe(*self.promises)} can be promised only with two classes and two "
                f"actions, but there are {len(table.classes)} and {len(table.actions)}. Leave it "
                "out, and make the errors that matter costlier."
            )

    def as_dict(self) -> dict[str, object]:
        """Return the limits that restrict decisions, as plain data."""
        found: dict[str, object] = {name: float(value) for name, value in self.promises.items()}
        if found:
            found["confidence"] = float(self.confidence)
        if self.capacity is not None:
            amount = self.count if self.share is None else float(self.share)
            named = self.capacity if isinstance(self.capacity, Mapping) else {}
            found["capacity"] = {str(action): amount for action in named} or amount
        return found

    def describe(self, *names: str) -> str:
        """Write these parameters with their values, for a message."""
        return " and ".join(given_option(name, getattr(self, name)) for name in names)


LIMIT_NAMES = tuple(field.name for field in fields(LimitParams))


def given_limits(*values: object) -> dict[str, Any]:
    """Check arguments in the order of ``LIMIT_NAMES``, and return those that are not None."""
    pairs = zip(LIMIT_NAMES, values, strict=True)
    given: dict[str, Any] = {name: value for name, value in pairs if value is not None}
    LimitParams(**given)
    return given


def _named(name: str) -> str:
    return option(name).rstrip("=")


def _amount(capacity: Any) -> Any:
    return next(iter(capacity.values())) if isinstance(capacity, Mapping) else capacity


def _check_capacity(capacity: object) -> None:
    if isinstance(capacity, Mapping) and len(capacity) != 1:
        raise InputError(
            f"{given_option('capacity', capacity)} names {len(capacity)} actions, and just one can "
            "be limited. Name the scarcest, and raise the cost of any other."
        )
    amount = _amount(capacity)
    is_count = isinstance(amount, Integral)
    if not is_number(amount) or not (amount >= 0 if is_count else 0 < amount <= 1):
        share = by_interface(python="0.05", command_line="5%")
        raise InputError(
            f"{given_option('capacity', capacity)} is not allowed. Give a count of rows with no "
            f"decimal point, such as 150, or a share of them, such as {share}."
        )
