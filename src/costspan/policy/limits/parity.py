"""The limit that groups get an action at similar rates."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from itertools import permutations

import numpy as np
from scipy.sparse import csr_array, kron

from costspan.arrays import Array, Label
from costspan.costs.formula import Formula
from costspan.exceptions import InputError
from costspan.policy.limits.base import (
    Actions,
    Groups,
    LimitConstraints,
    LinearLimit,
    check_on_average,
    group_name,
    listed_actions,
    listed_columns,
    quoted_actions,
)
from costspan.validation import check_share
from costspan.wording import Wording, capitalised, in_turn

LEAST_ROWS = 30
"""A smaller group's share says too little, and would hold back all the others."""
_MOST_GROUPS = 60  # Each pair of groups takes two constraints.


@dataclass(frozen=True)
class Parity(LinearLimit):
    """The limit that each group's share of an action is at least a part of any other group's.

    Groups of fewer than 30 rows, and rows with no group, are exempt, with a notice. The rows'
    groups bear on their actions, and deciding by a protected column is unlawful in some places.

    Parameters
    ----------
    action : action or list of actions
        The share counts the rows that get any of them.
    by : str or list of str
        The column of the groups. Several are crossed. It need not be a feature.
    min_ratio : float
        The least ratio of two groups' shares, between 0 and 1.
    on_average : bool
        Whether the ratio holds on average, by prices that are learned in training, so that rows can
        be decided one at a time. Otherwise it holds among the rows of each call.

    Examples
    --------
    >>> from costspan import ScoreClassifier
    >>> rows = [{"p": k / 100, "sex": "f" if k % 4 and k < 90 else "m"} for k in range(100)]
    >>> model = ScoreClassifier("p", calibrate=False, limits=[Parity(1, by="sex", min_ratio=0.9)])
    >>> model.fit(rows).decide(rows)["limited_by"].drop_nulls()[0]
    'parity of 0.9 for 1 by sex'
    """

    action: Actions
    by: str | Sequence[str]
    min_ratio: float = 0.8
    _: KW_ONLY
    on_average: bool = False

    def __post_init__(self) -> None:
        check_share(self.min_ratio, "min_ratio")
        check_on_average(self.on_average)
        listed_actions(self, self.action)
        if not self.group_columns:
            raise InputError(f"by={self.by!r} names no column. Give the column of the groups.")

    def __str__(self) -> str:
        by = in_turn(self.group_columns) + " on average" * bool(self.on_average)
        return f"parity of {self.min_ratio:g} for {quoted_actions(self)} by {by}"

    @property
    def actions(self) -> list[Label]:
        return listed_actions(self, self.action)

    @property
    def group_columns(self) -> list[str]:
        return listed_columns(self.by, "by")

    @property
    def formulas(self) -> list[Formula]:
        return self._columns

    def describe(self, wording: Wording) -> str:
        return (
            f"Parity: by {in_turn(self.group_columns)}, each group's share of "
            f"{quoted_actions(self)} is at least {self.min_ratio:g} times any other's"
            f"{', on average' * bool(self.on_average)}."
        )

    def constrain(self, groups: Groups) -> LimitConstraints:
        pairs = [pair for own in self._compared(groups) for pair in permutations(own.tolist(), 2)]
        members = np.array(pairs, int).reshape(-1, 2)
        factors = np.array([self.min_ratio, -1.0]) / groups.size[members]
        starts = 2 * np.arange(len(pairs) + 1)
        by_group = csr_array(
            (factors.ravel(), members.ravel(), starts), (len(pairs), len(groups.size))
        )
        matrix = kron(by_group, np.ones((1, len(groups.may_be_negative))), format="csr")
        periods = groups.periods[members[:, 0]]
        return LimitConstraints(matrix, np.zeros(len(pairs)), periods, self._exemptions(groups))

    def measure(self, groups: Groups, totals: Array) -> tuple[float, float]:
        taken = totals.sum(axis=1)
        shares = [taken[own] / groups.size[own] for own in self._compared(groups)]
        ratios = [own.min() / own.max() for own in shares if own.any()]
        return float(min(ratios, default=1.0)), float(self.min_ratio)

    def _is_compared(self, groups: Groups) -> Array:
        """Mark the groups that are not exempt. A part of a period counts as the whole would."""
        periods = np.minimum(groups.periods, 1) if self.on_average else groups.periods
        is_large = groups.size >= (LEAST_ROWS - 1e-6) * periods
        return is_large & np.array([all(key) for key in groups.keys], bool)

    def _compared(self, groups: Groups) -> Iterator[Array]:
        """Yield, for each period, the indices of the groups that are compared with each other."""
        is_compared = self._is_compared(groups)
        for block in np.unique(groups.block[is_compared]):
            members = np.flatnonzero(is_compared & (groups.block == block))
            if len(members) > _MOST_GROUPS:
                raise InputError(
                    f"The {self} has {len(members):,} groups to compare, and the limit is "
                    f"{_MOST_GROUPS}. Join them into fewer, in a column of their own."
                )
            yield members

    def _exemptions(self, groups: Groups) -> str:
        keys = dict.fromkeys(
            groups.keys[k] for k in np.flatnonzero(~self._is_compared(groups)).tolist()
        )
        small = [group_name(self.group_columns, key) for key in keys if all(key)]
        found = ["Rows with no group"] * (len(small) < len(keys))
        if small:
            named = ", ".join(small[:3]) + f" and {len(small) - 3:,} more" * (len(small) > 3)
            found.append(f"groups of fewer than {LEAST_ROWS} rows ({named})")
        exempt = " and ".join(found)
        return exempt and f"{capitalised(exempt)} are exempt from the {self}."

    @cached_property
    def _columns(self) -> list[Formula]:
        return [
            Formula.from_column(name, "the Parity limit", "category", may_be_missing=True)
            for name in self.group_columns
        ]
