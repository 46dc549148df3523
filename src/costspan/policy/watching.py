"""Notice when the rows of a call do not suit the limits as they were stated."""

from typing import Self

from costspan.arrays import one_hot
from costspan.exceptions import notify, option_name
from costspan.policy.base import Policy, ScoredRows
from costspan.policy.constraints import ConstraintBuilder, linear_limits
from costspan.policy.limits.ceiling import Ceiling
from costspan.policy.periods import Periods, per_columns, period_columns

_FAR = 2  # A call with so many times the volume, or with so small a part of it, is far from it.
_LEAST_ROWS = 100  # Fewer say too little about a limit that holds on average.
_DEVIATIONS = 4  # Prices are learned from a sample, which adds its own error to that of the rows.


class UsageWatch:
    """Counts the rows of one call or file, and what they use of the limits that hold on average."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._rows = policy, 0
        sample = getattr(policy, "sample", None)
        self._period_columns = set(getattr(sample, "period_columns", ()))
        volume = policy.limit_params.volume or getattr(sample, "rows", None) or 1
        priced = linear_limits(policy.limits, priced=True)
        self._builder = ConstraintBuilder(priced, policy.table, Periods(volume))

    @staticmethod
    def has_work(policy: Policy, count: int) -> bool:
        """Tell whether a call of so many rows could lead to a notice."""
        is_counted = policy.limit_params.volume is not None and policy.needs_all_rows
        return is_counted or (count >= _LEAST_ROWS and bool(policy.prices))

    def add(self, rows: ScoredRows) -> Self:
        """Count rows that are ready to be decided."""
        if not self._rows:
            self._period_columns.update(
                period_columns(per_columns(rows.policy.limits), rows.columns)
            )
        self._rows += len(rows)
        if self._builder.limits and len(rows):
            shares = one_hot(rows.given_actions, len(rows.policy.table.actions))
            self._builder.add(rows.limited, rows.size, shares)
        return self

    def report(self) -> None:
        volume, rows = self._policy.limit_params.volume, self._rows
        periods = Periods(volume, self._period_columns)
        for limit in linear_limits(self._policy.limits, priced=False).values():
            is_for_all = isinstance(limit, Ceiling) and not periods.are_named_by(limit)
            if is_for_all and volume and rows and not volume / _FAR <= rows <= volume * _FAR:
                notify(
                    f"The {limit} was meant for a {option_name('volume')} of {volume:,} "
                    f"rows, but is shared among {rows:,} here. Decide one period at a time, name "
                    "the period's column as per, or let the limit hold on average."
                )
        if self._builder.limits and rows >= _LEAST_ROWS:
            for index in self._builder.exceeded(_DEVIATIONS):
                notify(
                    f"These rows break the {self._policy.limits[index]} by more than chance would "
                    f"explain: {self._builder.describe_excess(index)}. They differ from those "
                    "of training, so fit again, or give a limit that does not hold on average."
                )
