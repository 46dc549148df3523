"""The four forms of one cost: a number, an interval, a distribution and samples."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeAlias, runtime_checkable

import numpy as np

from costspan.arrays import Array
from costspan.exceptions import InputError
from costspan.validation import check_numbers, is_number

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

LARGEST_COST = 1e200
"""It leaves room to multiply by the largest amount that a formula may give."""
_FORMS = (
    "Give a number, an interval such as (5, 15), a frozen scipy.stats distribution, "
    "or CostSamples([4, 9, 12])."
)


class CostSamples:
    """Observed or proposed values of one cost, each as likely as the others.

    Parameters
    ----------
    values : iterable of float
        One or more positive costs. Their mean is the centre, and their extremes are the range.

    Examples
    --------
    >>> from costspan import CostSpan
    >>> print(CostSpan(fn_cost=CostSamples([4, 5, 12])).fn)
    4 to 12 (centre 7)
    """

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


@runtime_checkable
class Distribution(Protocol):
    """A frozen distribution of ``scipy.stats``, such as ``norm(10, 2)``."""

    @property
    def dist(self) -> object: ...

    def ppf(self, q: Array) -> Array: ...


CostForm: TypeAlias = float | tuple[float, float] | Distribution | CostSamples


@dataclass(frozen=True)
class Cost:
    """What is known about one cost, or one unknown."""

    kind: str
    low: float
    centre: float
    high: float
    quantile: Callable[[Array], Array] = field(repr=False, compare=False)
    """Turns uniform numbers into draws of the cost."""

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    def __str__(self) -> str:
        if self.low == self.high:
            return f"{self.centre:.6g}"
        return f"{self.low:.6g} to {self.high:.6g} (centre {self.centre:.6g})"


def as_cost(value: object, name: str, any_sign: bool = False) -> Cost:
    """Read any accepted form of a cost. ``name`` is the argument that an error names.

    With ``any_sign``, a number or an interval may be zero or negative.
    """
    cost = _read_cost(value, name, any_sign)
    if cost.magnitude > LARGEST_COST:
        raise InputError(
            f"{name} reaches {cost.magnitude:g}, which is too large to compute with. Use a larger "
            "unit."
        )
    return cost


def _read_cost(value: object, name: str, any_sign: bool) -> Cost:
    if isinstance(value, CostSamples):
        ordered = np.sort(value.values)
        low, mean, high = float(ordered[0]), float(ordered.mean()), float(ordered[-1])
        quantile = partial(np.quantile, ordered, method="inverted_cdf")
        return Cost("samples", low, mean, high, quantile)
    if isinstance(value, Distribution):
        return _from_distribution(value, name)
    if isinstance(value, list | np.ndarray):
        raise InputError(f"{name}={value!r} is a bare array, which is ambiguous. {_FORMS}")
    ends = value if isinstance(value, tuple) else (value, value)
    if len(ends) != 2 or not all(is_number(end) and (any_sign or end > 0) for end in ends):
        needed = "finite" if any_sign else "positive, finite"
        raise InputError(f"{name}={value!r} is not a {needed} cost. {_FORMS}")
    low, high = float(ends[0]), float(ends[1])
    if low > high:
        raise InputError(f"{name}={value!r} has its higher end first. {_FORMS}")
    kind = "known" if low == high else "interval"
    return Cost(kind, low, low / 2 + high / 2, high, partial(_uniform_quantile, low, high))


def _uniform_quantile(low: float, high: float, uniform: Array) -> Array:
    return np.interp(uniform, (0, 1), (low, high))


def _from_distribution(distribution: "rv_frozen", name: str) -> Cost:
    """Summarise a distribution, of which any part below zero is cut off."""
    with np.errstate(all="ignore"):
        cut, mean = distribution.cdf(0), distribution.mean()
    if np.ndim(mean) or not np.isfinite(mean) or not cut < 0.999:
        keywords = (f"{k}={v}" for k, v in distribution.kwds.items())
        arguments = [*map(str, distribution.args), *keywords]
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
    low, high = float(min(low, mean)), float(max(high, mean))
    return Cost("distribution", low, float(mean), high, quantile)


def _partial_mean_below_zero(distribution: "rv_frozen", cut: float) -> float:
    if hasattr(distribution, "pmf"):
        return distribution.expect(ub=0)
    from scipy.integrate import fixed_quad

    # Integrating the quantile function works at any scale; u = cut·t⁴ tames its singular end.
    return cut * fixed_quad(lambda t: distribution.ppf(cut * t**4) * 4 * t**3, 0, 1, n=128)[0]


def _truncated_quantile(distribution: "rv_frozen", cut: float, uniform: Array) -> Array:
    return distribution.ppf(cut + (1 - cut) * np.clip(uniform, 1e-12, 1 - 1e-12))
