"""What a capacity and a budget share: a sum that may not exceed a bound, in each of some groups."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import eye_array, kron

from costspan.arrays import Array
from costspan.costs.formula import Formula
from costspan.exceptions import InputError
from costspan.policy.limits.base import (
    Groups,
    LimitConstraints,
    LinearLimit,
    check_on_average,
    group_name,
    kind_of,
    listed_columns,
)
from costspan.wording import in_turn


class Ceiling(LinearLimit):
    """A bound on a sum, in one call or for each value of the ``per`` columns."""

    bound: float | str
    per: str | Sequence[str] | None

    def __post_init__(self) -> None:
        check_on_average(self.on_average)
        if self.per_columns and not isinstance(self.per, str):  # Editing the list changes no model.
            object.__setattr__(self, "per", list(self.per_columns))

    @property
    def per_columns(self) -> list[str]:
        """The ``per`` columns, as a list."""
        return listed_columns(self.per, "per")

    @property
    def group_columns(self) -> list[str]:
        return self.per_columns + ([self.bound] if isinstance(self.bound, str) else [])

    @property
    def formulas(self) -> list[Formula]:
        return self._columns

    def constrain(self, groups: Groups) -> LimitConstraints:
        weights = self._weights(groups)
        matrix = kron(eye_array(len(groups.size)), weights, format="csr")
        matrix.eliminate_zeros()
        bounds, periods = np.repeat([self._bounds(groups), groups.periods], len(weights), axis=1)
        return LimitConstraints(matrix, bounds, periods)

    def measure(self, groups: Groups, totals: Array) -> tuple[float, float]:
        used = (totals @ self._weights(groups).T).max(axis=1).sum() / groups.periods.sum()
        is_column = isinstance(self.bound, str)
        bound = (
            np.average(self._stated(groups), weights=groups.periods) if is_column else self.bound
        )
        return float(used), float(bound)

    @abstractmethod
    def _weights(self, groups: Groups) -> Array:
        """Return the sums that must each keep to the bound, in shape (n_sums, n_amounts)."""

    def _bounds(self, groups: Groups) -> Array:
        return self._stated(groups) * groups.periods

    def _stated(self, groups: Groups) -> Array:
        """Return each group's bound for one period."""
        if not isinstance(self.bound, str):
            return np.full(len(groups.size), float(self.bound))
        seen: dict[tuple[object, ...], str] = {}
        for block, (*key, bound) in zip(groups.block.tolist(), groups.keys, strict=True):
            first = seen.setdefault((block, *key), bound)
            if first != bound or float(bound) < 0:
                among = f" for {group_name(self.per_columns, tuple(key))}" if key else ""
                found = f"both {first} and {bound}" if first != bound else bound
                raise InputError(
                    f"Column {self.bound!r} is the bound of the {self}, and holds {found}{among}. "
                    "Give all the rows that share a bound one value, of zero or more."
                )
        return np.array([key[-1] for key in groups.keys], float)

    @cached_property
    def _columns(self) -> list[Formula]:
        where = f"the {kind_of(self)}"
        found = [Formula.from_column(name, where, "category") for name in self.per_columns]
        if isinstance(self.bound, str):
            found.append(Formula.from_column(self.bound, where, "number"))
        return found

    @property
    def _bound_text(self) -> str:
        return self.bound if isinstance(self.bound, str) else f"{self.bound:,.12g}"

    @property
    def _scope(self) -> str:
        """The words that follow the bound, with a space before them."""
        per = f" per {in_turn(self.per_columns)}" if self.per_columns else ""
        return per + " on average" * bool(self.on_average)
