"""The four costs of a binary problem: as exact numbers, and as ranges."""

from typing import NamedTuple, TypeVar

import numpy as np

from costspan.arrays import Array
from costspan.costs.action_costs import ListedRules
from costspan.costs.criteria import Judgement, criterion_named
from costspan.costs.forms import Cost, CostForm, as_cost
from costspan.costs.uncertainty import UncertaintySet
from costspan.docstrings import with_shared_parameters
from costspan.exceptions import InputError
from costspan.validation import is_number

Amount = TypeVar("Amount", float, Array)


class Costs(NamedTuple):
    """One exact cost for each of the four outcomes."""

    fn: float
    fp: float
    tp: float = 0.0
    tn: float = 0.0

    @property
    def miss(self) -> float:
        """What missing a positive costs beyond catching it."""
        return self.fn - self.tp

    @property
    def alarm(self) -> float:
        """What flagging a negative costs beyond passing it."""
        return self.fp - self.tn

    @property
    def ratio(self) -> float:
        """The cost of a miss over that of a false alarm."""
        return self.miss / self.alarm

    @property
    def threshold(self) -> float:
        """The probability above which flagging pays."""
        return self.alarm / (self.miss + self.alarm)

    def of_errors(self, misses: Amount, alarms: Amount) -> Amount:
        """Return what so many misses and false alarms cost beyond perfect decisions."""
        return self.miss * misses + self.alarm * alarms

    def per_row(self, positive: Array, flagged: Array) -> Array:
        """Return the cost of each row's outcome."""
        if_positive = np.where(flagged, self.tp, self.fn)
        return np.where(positive, if_positive, np.where(flagged, self.fp, self.tn))

    def relative(self, positive: Array) -> Array:
        """Return each row's cost of error, divided by the smaller of the two errors' costs."""
        return np.where(positive, self.miss, self.alarm) / min(self.miss, self.alarm)


@with_shared_parameters
class CostSpan:
    """The rectangle of costs that the user thinks possible.

    Parameters
    ----------
    fn_cost, fp_cost : float, (low, high), frozen scipy.stats distribution or CostSamples
        The costs of missing a positive and of a false alarm.
    tp_cost, tn_cost : float
        The known costs of the correct decisions; negative for gains.

    Attributes
    ----------
    fn, fp : Cost
        Each error's ``low``, ``centre`` and ``high``.
    tp, tn : float
        The costs of the correct decisions.
    low, central, high : Costs
        Both errors at their lowest, at their centres, and at their highest.
    least_ratio, greatest_ratio : Costs
        The corners at which a miss is cheapest and costliest against a false alarm.
    corners : tuple of Costs
        All four.

    Examples
    --------
    >>> span = CostSpan(fn_cost=(5, 15), fp_cost=(1, 2))
    >>> span.least_ratio.ratio, span.greatest_ratio.ratio
    (2.5, 15.0)
    """

    def __init__(
        self,
        fn_cost: CostForm = 1.0,
        fp_cost: CostForm = 1.0,
        tp_cost: float = 0.0,
        tn_cost: float = 0.0,
    ) -> None:
        self.fn, self.fp = as_cost(fn_cost, "fn_cost"), as_cost(fp_cost, "fp_cost")
        self.tp = _below(tp_cost, "tp_cost", self.fn, "fn_cost")
        self.tn = _below(tn_cost, "tn_cost", self.fp, "fp_cost")
        self.low = self.at(self.fn.low, self.fp.low)
        self.central = self.at(self.fn.centre, self.fp.centre)
        self.high = self.at(self.fn.high, self.fp.high)
        self.least_ratio = self.at(self.fn.low, self.fp.high)
        self.greatest_ratio = self.at(self.fn.high, self.fp.low)
        self.corners = (self.low, self.least_ratio, self.greatest_ratio, self.high)

    def at(self, fn_cost: float, fp_cost: float) -> Costs:
        """Return exact costs of the errors, with this span's costs of correct decisions.

        Parameters
        ----------
        fn_cost, fp_cost : float
            The costs of a miss and of a false alarm.

        Returns
        -------
        Costs
        """
        return Costs(float(fn_cost), float(fp_cost), self.tp, self.tn)

    @property
    def is_exact(self) -> bool:
        """Whether the span is a single point."""
        return self.low == self.high

    def explored(self) -> "CostSpan":
        """Return this span or, if it is one point, one where a miss costs half to twice as much.

        Returns
        -------
        CostSpan
        """
        if not self.is_exact:
            return self
        half, twice = self.tp + self.central.miss / 2, self.tp + 2 * self.central.miss
        return CostSpan((max(half, self.fn.low / 2), twice), self.fp.low, self.tp, self.tn)

    def quarter_points(self) -> list[Costs]:
        """Return five evenly spaced points from the low costs to the high ones.

        Returns
        -------
        list of Costs
        """
        return _between(self, self.low, self.high, 5)

    def draw(self, positive: Array, uniform: Array) -> Array:
        """Draw each row's cost of error from its class's distribution, over the smaller centre.

        Parameters
        ----------
        positive : ndarray of bool
            Which rows are positive.
        uniform : ndarray
            A random number from 0 to 1 for each row.

        Returns
        -------
        ndarray
        """
        drawn = np.empty(len(positive))
        drawn[positive] = self.fn.quantile(uniform[positive]) - self.tp
        drawn[~positive] = self.fp.quantile(uniform[~positive]) - self.tn
        return np.maximum(drawn, 0.0) / min(self.central.miss, self.central.alarm)

    def splits(self, break_even_ratios: Array) -> Array:
        """Mark the rows whose decision changes within the span.

        Parameters
        ----------
        break_even_ratios : ndarray
            The ratio of the costs above which flagging each row pays.

        Returns
        -------
        ndarray of bool
        """
        ratios = break_even_ratios
        return (self.least_ratio.ratio <= ratios) & (ratios < self.greatest_ratio.ratio)

    def regrets(self, misses: Array, alarms: Array) -> Array:
        """Return each rule's excess over the best of them at each corner, where regret peaks.

        Parameters
        ----------
        misses, alarms : ndarray of shape (n_rules,)
            Each rule's share of either error.

        Returns
        -------
        ndarray of shape (4, n_rules)
        """
        costs = np.array([corner.of_errors(misses, alarms) for corner in self.corners])
        return costs - costs.min(axis=1, keepdims=True)

    @with_shared_parameters
    def losses(self, misses: Array, alarms: Array, criterion: str) -> Array:
        """Return what a criterion minimises, for each of several rules.

        Parameters
        ----------
        misses, alarms : ndarray of shape (n_rules,)
            Each rule's share of either error.
        $shared_parameters

        Returns
        -------
        ndarray of shape (n_rules,)
        """
        return _judge(self, misses, alarms, criterion).losses

    def __repr__(self) -> str:
        return f"<CostSpan: fn {self.fn}, fp {self.fp}, tp {self.tp:g}, tn {self.tn:g}>"


def ratio_points(span: CostSpan) -> list[Costs]:
    """Return five points that cover the whole range of the ratio, with the centre in the middle."""
    both_vary = span.fn.low < span.fn.high and span.fp.low < span.fp.high
    start, end = (span.least_ratio, span.greatest_ratio) if both_vary else (span.low, span.high)
    return _between(span, start, span.central, 3) + _between(span, span.central, end, 3)[1:]


def criterion_point(span: CostSpan, criterion: str) -> Costs:
    """Return the exact costs that rank rules as the criterion does or, if none do, the centre."""
    if criterion_named(criterion).is_relative:
        return span.central
    return span.at(*_judge(span, np.ones(1), np.ones(1), criterion).points[0])


def _between(span: CostSpan, start: Costs, end: Costs, count: int) -> list[Costs]:
    return [span.at(fn, fp) for fn, fp, _, _ in np.linspace(start, end, count)]


def _below(value: float, name: str, error: Cost, error_name: str) -> float:
    if not is_number(value) or value >= error.low:
        raise InputError(
            f"{name}={value!r} must be one finite number below the lowest {error_name}, "
            f"{error.low:g}: a correct decision has to cost less than an error. Gains are negative."
        )
    return float(value)


def _judge(span: CostSpan, misses: Array, alarms: Array, criterion: str) -> Judgement:
    """Judge rules at pairs of fn and fp. Losses leave out what perfect decisions would cost."""
    uncertainty = UncertaintySet(
        {"fn": span.fn, "fp": span.fp}, [frozenset(), frozenset(["fn"]), frozenset(["fp"])]
    )
    rules = np.column_stack([-span.tp * misses - span.tn * alarms, misses, alarms])
    return criterion_named(criterion)(uncertainty, ListedRules(rules, rules[[0, -1]])).judge(rules)
