"""The limit that only so many rows may get an action."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral

import numpy as np

from costspan.arrays import Array, Label
from costspan.exceptions import InputError, by_interface
from costspan.policy.limits.base import (
    Actions,
    Groups,
    listed_actions,
    quoted_actions,
)
from costspan.policy.limits.ceiling import Ceiling
from costspan.validation import is_number
from costspan.wording import Wording


@dataclass(frozen=True)
class Capacity(Ceiling):
    """The limit that at most so many rows get an action. Those that gain most from it get it.

    Parameters
    ----------
    action : action or list of actions
        Several actions share the one bound.
    bound : int, float or str
        A count of rows, which is shared out among the rows of each call. Or a share of the rows,
        such as 0.05, which holds on average. Or the name of a column that holds the count.
    per : str, list of str or None
        Columns, for each value of which the bound holds by itself, such as the day and the team.
    on_average : bool
        Whether a count holds on average over ``volume`` rows, by a price that is learned in
        training, so that rows can be decided one at a time.

    Examples
    --------
    >>> from costspan import ScoreClassifier
    >>> rows = [{"p": 0.9, "team": "a"}, {"p": 0.8, "team": "a"}, {"p": 0.6, "team": "b"}]
    >>> model = ScoreClassifier("p", calibrate=False, limits=[Capacity(1, 1, per="team")])
    >>> model.fit(rows).predict(rows).tolist()
    [1, 0, 1]
    """

    action: Actions
    bound: int | float | str
    _: KW_ONLY
    per: str | Sequence[str] | None = None
    on_average: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.bound, str):
            check_count_or_share(
                self.bound, f"A capacity of {self.bound!r} for {quoted_actions(self)}"
            )

    def __str__(self) -> str:
        return f"capacity of {self._bound_text} for {quoted_actions(self)}{self._scope}"

    @property
    def actions(self) -> list[Label]:
        return listed_actions(self, self.action)

    @property
    def is_share(self) -> bool:
        """Whether the bound is a share of the rows."""
        return not isinstance(self.bound, Integral | str)

    @property
    def is_priced(self) -> bool:
        return self.on_average or self.is_share

    def describe(self, wording: Wording) -> str:
        given = f"may get {quoted_actions(self)}{self._scope}"
        if isinstance(self.bound, str):
            return f"Capacity: the column {self.bound} says how many {wording.rows} {given}."
        if self.is_share:
            return f"Capacity: about {self._bound_text} of the {wording.rows} {given}."
        return f"Capacity: at most {wording.count(self.bound)} {given}."

    def measure(self, groups: Groups, totals: Array) -> tuple[float, float]:
        if self.is_share:
            return float(totals.sum() / groups.size.sum()), float(self.bound)
        return super().measure(groups, totals)

    def format_figure(self, figure: float) -> str:
        return f"{figure:.1%}" if self.is_share else super().format_figure(figure)

    def _weights(self, groups: Groups) -> Array:
        return np.ones((1, len(groups.may_be_negative)))

    def _bounds(self, groups: Groups) -> Array:
        if self.is_share:
            return float(self.bound) * groups.size
        return np.floor(self._stated(groups)) * groups.periods

    @property
    def _bound_text(self) -> str:
        return f"{100 * float(self.bound):g}%" if self.is_share else super()._bound_text


def check_count_or_share(bound: object, given: str) -> None:
    """Refuse a capacity's bound unless it is a count or a share. ``given`` starts the error."""
    is_count = isinstance(bound, Integral)
    if not is_number(bound) or not (bound >= 0 if is_count else 0 < bound <= 1):
        share = by_interface(python="0.05", command_line="5%")
        raise InputError(
            f"{given} is not allowed. Give a count of rows with no decimal point, such as 150, or "
            f"a share of them, such as {share}."
        )
