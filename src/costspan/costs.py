"""The four kinds of cost, and the span that a pair of them covers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from costspan.arrays import Array
from costspan.exceptions import InputError
from costspan.validation import check_choice, check_numbers, is_number

CRITERIA = ("expected", "worst", "regret")
COST_NAMES = ("fn_cost", "fp_cost", "tp_cost", "tn_cost")
_FORMS = (
    "Give a positive number, an interval such as (5, 15), a frozen scipy.stats distribution, "
    "or CostSamples([4, 9, 12])."
)


class CostSamples:
    """Observed or proposed values of one cost, each as likely as the others."""

    def __init__(self, values: Iterable[float]) -> None:
        self.values = check_numbers(list(values), "CostSamples")
        if self.values.ndim != 1 or not len(self.values):
            raise InputError(
                f"CostSamples got shape {self.values.shape}. Give a flat list of one or more costs."
            )
        if (self.values <= 0).any():
            raise InputError(f"CostSamples holds {self.values.min():g}. Costs must be positive.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CostSamples) and np.array_equal(self.values, other.values)

    def __hash__(self) -> int:
        return hash(self.values.tobytes())

    def __repr__(self) -> str:
        return f"CostSamples({np.array2string(self.values, separator=', ', threshold=8)})"


@dataclass(frozen=True)
class Cost:
    """What is known about the cost of one kind of error."""

    kind: str
    low: float
    centre: float
    high: float
    quantile: Callable[[Array], Any] = field(repr=False, compare=False)
    """Turns uniform numbers into draws of the cost."""

    def __str__(self) -> str:
        if self.low == self.high:
            return f"{self.centre:.6g}"
        return f"{self.low:.6g} to {self.high:.6g} (centre {self.centre:.6g})"


def as_cost(value: Any, name: str) -> Cost:
    """Read any accepted form of a cost. ``name`` is the argument that errors blame."""
    if isinstance(value, CostSamples):
        ordered = np.sort(value.values)
        low, mean, high = float(ordered[0]), float(ordered.mean()), float(ordered[-1])
        return Cost(
            "samples", low, mean, high, partial(np.quantile, ordered, method="inverted_cdf")
        )
    if hasattr(value, "dist") and hasattr(value, "ppf"):
        return _from_distribution(value, name)
    if isinstance(value, list | np.ndarray):
        raise InputError(f"{name}={value!r} is a bare array, which is ambiguous. {_FORMS}")
    ends = value if isinstance(value, tuple) else (value, value)
    if len(ends) != 2 or not all(is_number(end) and end > 0 for end in ends):
        raise InputError(f"{name}={value!r} is not a positive, finite cost. {_FORMS}")
    low, high = float(ends[0]), float(ends[1])
    if low > high:
        raise InputError(f"{name}={value!r} has its higher end first. {_FORMS}")
    kind = "known" if low == high else "interval"
    return Cost(kind, low, low / 2 + high / 2, high, partial(np.interp, xp=(0, 1), fp=(low, high)))


def _from_distribution(distribution: Any, name: str) -> Cost:
    with np.errstate(all="ignore"):
        cut, mean = distribution.cdf(0), distribution.mean()
    if np.ndim(mean) or not np.isfinite(mean) or not cut < 0.999:
        arguments = [
            *map(str, distribution.args),
            *(f"{k}={v}" for k, v in distribution.kwds.items()),
        ]
        raise InputError(
            f"{name}={distribution.dist.name}({', '.join(arguments)}) needs valid parameters, one "
            f"finite mean and some of its mass above zero. {_FORMS}"
        )
    if cut > 0:
        mean = (mean - _partial_mean_below_zero(distribution, cut)) / (1 - cut)
    quantile = partial(_truncated_quantile, distribution, cut)
    low, high = distribution.support()
    if not 0 < low <= high < np.inf:
        low, high = quantile(np.array([0.025, 0.975]))
    return Cost(
        "distribution", float(min(low, mean)), float(mean), float(max(high, mean)), quantile
    )


def _partial_mean_below_zero(distribution: Any, cut: float) -> float:
    if hasattr(distribution, "pmf"):
        return distribution.expect(ub=0)
    from scipy.integrate import fixed_quad

    # Integrating the quantile function works at any scale; u = cut·t⁴ tames its singular end.
    return cut * fixed_quad(lambda t: distribution.ppf(cut * t**4) * 4 * t**3, 0, 1, n=128)[0]


def _truncated_quantile(distribution: Any, cut: float, uniform: Array) -> Array:
    return distribution.ppf(cut + (1 - cut) * np.clip(uniform, 1e-12, 1 - 1e-12))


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
        return self.miss / self.alarm

    @property
    def threshold(self) -> float:
        """The probability above which flagging pays."""
        return self.alarm / (self.miss + self.alarm)

    def of_errors(self, misses: Any, alarms: Any) -> Any:
        """The cost beyond that of perfect decisions."""
        return self.miss * misses + self.alarm * alarms

    def per_row(self, positive: Array, flagged: Array) -> Array:
        return np.where(
            positive, np.where(flagged, self.tp, self.fn), np.where(flagged, self.fp, self.tn)
        )

    def relative(self, positive: Array) -> Array:
        """Each row's cost of error, over the smaller of the two."""
        return np.where(positive, self.miss, self.alarm) / min(self.miss, self.alarm)


class CostSpan:
    """The rectangle of costs that the user thinks possible.

    Parameters
    ----------
    fn_cost, fp_cost : float, tuple, frozen scipy.stats distribution or CostSamples
        The cost of missing a positive and of a false alarm.
    tp_cost, tn_cost : float
        The known costs of the correct decisions, negative for gains.
    """

    def __init__(
        self, fn_cost: Any = 1.0, fp_cost: Any = 1.0, tp_cost: float = 0.0, tn_cost: float = 0.0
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
        return Costs(float(fn_cost), float(fp_cost), self.tp, self.tn)

    @property
    def is_exact(self) -> bool:
        return self.low == self.high

    def explored(self) -> "CostSpan":
        """This span or, if it is one point, one in which a miss costs half to twice as much."""
        if not self.is_exact:
            return self
        ends = self.tp + self.central.miss / 2, self.tp + 2 * self.central.miss
        return CostSpan((max(ends[0], self.fn.low / 2), ends[1]), self.fp.low, self.tp, self.tn)

    def quarter_points(self) -> list[Costs]:
        """Five evenly spaced points from the low costs to the high ones."""
        return [self.at(fn, fp) for fn, fp, _, _ in np.linspace(self.low, self.high, 5)]

    def draw(self, positive: Array, uniform: Array) -> Array:
        """A cost of error for each row from its class's distribution, over the smaller centre."""
        drawn = np.empty(len(positive))
        drawn[positive] = self.fn.quantile(uniform[positive]) - self.tp
        drawn[~positive] = self.fp.quantile(uniform[~positive]) - self.tn
        return np.maximum(drawn, 0.0) / min(self.central.miss, self.central.alarm)

    def splits(self, break_even_ratios: Array) -> Array:
        """Which rows, given their break-even ratios, have a decision that changes in the span."""
        ratios = break_even_ratios
        return (self.least_ratio.ratio <= ratios) & (ratios < self.greatest_ratio.ratio)

    def regrets(self, misses: Array, alarms: Array) -> Array:
        """Each rule's excess over the best of them, at each corner. Regret peaks at a corner."""
        costs = np.array([corner.of_errors(misses, alarms) for corner in self.corners])
        return costs - costs.min(axis=1, keepdims=True)

    def losses(self, misses: Array, alarms: Array, criterion: str) -> Array:
        """What ``criterion`` minimises, for rules with these shares of each error."""
        if check_choice(criterion, "criterion", CRITERIA) == "regret":
            return self.regrets(misses, alarms).max(axis=0)
        return (self.high if criterion == "worst" else self.central).of_errors(misses, alarms)

    def __repr__(self) -> str:
        return f"<CostSpan: fn {self.fn}, fp {self.fp}, tp {self.tp:g}, tn {self.tn:g}>"


def _below(value: Any, name: str, error: Cost, error_name: str) -> float:
    if not is_number(value) or value >= error.low:
        raise InputError(
            f"{name}={value!r} must be one finite number below the lowest {error_name}, "
            f"{error.low:g}: a correct decision has to cost less than an error. Gains are negative."
        )
    return float(value)
