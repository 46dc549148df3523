"""What the user could do instead of using the model, and the verdict that follows.

Every alternative is a rule on the model's own held-out rows, under the same limits. A rule may toss
a coin, so it is an array of *shares*, of shape (n_actions, n_rows): each row's chance of each
action.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from costspan.arrays import Array
from costspan.evaluation.limits import SAME_SHARE, AppliedLimits, PromisedRate
from costspan.metrics.intervals import CostIntervals

Verdict: TypeAlias = Literal["suspect", "promise_broken", "worse", "unproven", "use"]
NOTHING, CONSTANT, NO_MODEL = BUILT_IN = "nothing", "constant", "no_model"
UNNAMED = "against"
"""The name of another system whose values came without one."""
ALTERNATIVE_COLUMNS = ("name", "cost", "saving", "low", "high", "keeps_limits")


class Alternative(NamedTuple):
    """Something else that the user could do. Amounts are per row, at the central costs."""

    name: str
    cost: float
    saving: float
    """Its cost less the model's, with the paired 95% interval from ``low`` to ``high``."""
    low: float
    high: float
    keeps_limits: bool
    coefficients: Array
    """Its cost at any values of the unknowns, of shape (n_terms,)."""
    rule: str | None = None
    """The name of the constant rule, if it is one."""
    changed: float | None = None
    """For another system, the share of the model's decisions that differ from its own."""
    rows: int | None = None
    """The number of rows that it was compared on, if those are only some of the held-out ones."""


@dataclass(frozen=True)
class Against:
    """How another system does on the same held-out rows, per row and at the central costs.

    Attributes
    ----------
    their_cost : float
        What its decisions cost.
    difference : float
        Their cost less the model's, so that a positive difference favours the model.
    ci : (float, float)
        The paired 95% interval for ``difference``.
    read_as : {"decisions", "scores", "model"}
        What it was given as.
    keeps_limits : bool
        False if it clearly breaks one of the model's limits.
    implied_ratio : float or None
        The cost of a miss over that of a false alarm at which the model would flag as many rows.
        It needs decisions, two plain errors and a calibrated model.
    changed : float
        The share of the decisions that differ.
    rows : int or None
        For a fitted model that was trained on some of the held-out rows, the number of the others,
        on which alone it is compared. Otherwise None.
    """

    their_cost: float
    difference: float
    ci: tuple[float, float]
    read_as: str
    keeps_limits: bool
    implied_ratio: float | None
    changed: float
    _coefficients: tuple[float, ...] = field(repr=False, compare=False)
    rows: int | None = None

    def _as_alternative(self, name: str) -> Alternative:
        figures = self.their_cost, self.difference, *self.ci
        name += "_input" * (name in BUILT_IN)
        coefficients = np.array(self._coefficients)
        return Alternative(
            name, *figures, self.keeps_limits, coefficients, None, self.changed, self.rows
        )


class Doubt(NamedTuple):
    """A reason why the alternatives' figures alone cannot settle the verdict."""

    verdict: Verdict
    """The verdict that it calls for: ``suspect`` or ``unproven``."""
    sentence: str


@dataclass(frozen=True)
class Advice:
    """The verdict on a model, with all that it rests on."""

    alternatives: Sequence[Alternative]
    rates: Sequence[PromisedRate]
    is_suspect: bool
    doubts: Sequence[Doubt] = ()

    @property
    def doubt(self) -> Doubt | None:
        """The doubt that the verdict follows from, if any."""
        return next((own for own in self.doubts if own.verdict == self.verdict), None)

    @property
    def allowed(self) -> list[Alternative]:
        """The alternatives that keep to the limits, with the cheapest first."""
        kept = (other for other in self.alternatives if other.keeps_limits)
        return sorted(kept, key=lambda other: other.saving)

    @property
    def best(self) -> Alternative | None:
        """The cheapest of those. There may be none if two promises bind."""
        return next(iter(self.allowed), None)

    @property
    def obstacle(self) -> Alternative | None:
        """An alternative that clearly beats the model, or else one that is not clearly beaten."""
        better = [other for other in self.allowed if other.high < 0]
        return next(iter(better or [other for other in self.allowed if other.low <= 0]), None)

    @property
    def verdict(self) -> Verdict:
        if self.is_suspect or any(own.verdict == "suspect" for own in self.doubts):
            return "suspect"
        if any(rate.is_broken for rate in self.rates):
            return "promise_broken"
        if self.doubts:
            return "unproven"
        if (obstacle := self.obstacle) is None:
            return "use"
        return "worse" if obstacle.high < 0 else "unproven"


def list_alternatives(
    intervals: CostIntervals, limits: AppliedLimits, no_model: Array, others: Mapping[str, Against]
) -> list[Alternative]:
    """Price doing nothing, the best constant rule and the rule ``no_model``; add the others."""
    realised = intervals.realised
    constants = realised.outcomes.constant_rules

    def price(name: str, shares: Array) -> Alternative:
        is_same = np.array([np.abs(shares - own).max() <= SAME_SHARE for own in constants])
        rule = None
        if is_same.any():  # Equal rules must tie exactly, so that the simplest is named.
            action = min(np.flatnonzero(is_same).tolist(), key=realised.outcomes.is_rationed)
            shares, rule = constants[action], realised.rule_name(action)
        is_kept = limits.keeps(shares)
        return price_rule(intervals, shares)._replace(name=name, keeps_limits=is_kept, rule=rule)

    return [
        price(NOTHING, constants[realised.idle_action]),
        price(CONSTANT, constants[realised.best_constant(intervals.terms)]),
        price(NO_MODEL, no_model),
        *(other._as_alternative(name) for name, other in others.items()),  # noqa: SLF001
    ]


def price_rule(intervals: CostIntervals, shares: Array) -> Alternative:
    """Return the figures of a rule, as yet without a name."""
    realised, terms = intervals.realised, intervals.terms
    coefficients = realised.outcomes.total_of_shares(shares)
    cost = float(coefficients @ terms)
    saving = intervals.beyond_rounding(cost - float(realised.own @ terms))
    low, high = intervals.saving_interval(saving, shares)
    return Alternative("", cost, saving, low, high, keeps_limits=True, coefficients=coefficients)
