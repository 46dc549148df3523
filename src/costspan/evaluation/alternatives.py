"""What the user could do instead of using the model, and the verdict that follows.

Every alternative is a rule on the model's own held-out rows, under the same limits. A rule may toss
a coin, so it is an array of *shares*, of shape (n_actions, n_rows): each row's chance of each
action.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from costspan.arrays import Array, one_hot
from costspan.costs.action_costs import Quota
from costspan.metrics.intervals import CostIntervals, Measurement
from costspan.metrics.realised_costs import RealisedCosts
from costspan.policy.limits import LimitParams

Verdict: TypeAlias = Literal["suspect", "promise_broken", "worse", "unproven", "use"]
NOTHING, CONSTANT, NO_MODEL = BUILT_IN = "nothing", "constant", "no_model"
UNNAMED = "against"
"""The name of another system whose values came without one."""
ALTERNATIVE_COLUMNS = ("name", "cost", "saving", "low", "high", "keeps_limits")
_ROUNDING = 1e-9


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
    read_as : {"decisions", "scores"}
        What its values were taken for.
    keeps_limits : bool
        False if it clearly exceeds the model's capacity, or breaks one of the model's promises.
    implied_ratio : float or None
        The cost of a miss over that of a false alarm at which the model would flag as many rows.
        It needs decisions, two plain errors and a calibrated model.
    """

    their_cost: float
    difference: float
    ci: tuple[float, float]
    read_as: str
    keeps_limits: bool
    implied_ratio: float | None
    _coefficients: tuple[float, ...] = field(repr=False, compare=False)

    def _as_alternative(self, name: str) -> Alternative:
        figures = self.their_cost, self.difference, *self.ci
        name += "_input" * (name in BUILT_IN)
        return Alternative(name, *figures, self.keeps_limits, np.array(self._coefficients))


class PromisedRate(NamedTuple):
    """The rate that a promise is about, as the held-out rows show it."""

    promise: str
    """``min_recall`` or ``max_false_alarm_rate``."""
    promised: float
    rate: Measurement

    @property
    def is_broken(self) -> bool:
        """Whether the whole interval lies on the wrong side of the promise."""
        _, low, high = self.rate
        return high < self.promised if self.promise == "min_recall" else low > self.promised


@dataclass(frozen=True)
class Advice:
    """The verdict on a model, with all that it rests on."""

    alternatives: Sequence[Alternative]
    rates: Sequence[PromisedRate]
    is_suspect: bool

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
        if self.is_suspect:
            return "suspect"
        if any(rate.is_broken for rate in self.rates):
            return "promise_broken"
        if (obstacle := self.obstacle) is None:
            return "use"
        return "worse" if obstacle.high < 0 else "unproven"


def list_alternatives(
    intervals: CostIntervals, limits: LimitParams, no_model: Array, others: Mapping[str, Against]
) -> list[Alternative]:
    """Price doing nothing, the best constant rule and the rule ``no_model``; add the others."""
    realised = intervals.realised
    constants = realised.outcomes.constant_shares[:, :, None]

    def price(name: str, shares: Array) -> Alternative:
        is_same = np.abs(shares - constants).max(axis=(1, 2)) <= _ROUNDING
        rule = None
        if is_same.any():  # Equal rules must tie exactly, so that the simplest is named.
            action = min(np.flatnonzero(is_same).tolist(), key=realised.outcomes.is_rationed)
            shares, rule = constants[action], realised.rule_name(action)
        is_kept = keeps_promises(realised, shares, limits)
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


def decide_without_model(
    realised: RealisedCosts, proba: Array, terms: Array, limits: LimitParams
) -> Array:
    """Return the shares that the policy gives if it knows only ``proba``, the class shares.

    A limit is met by the rows that gain most or lose least by it. Where they tie, a coin decides.
    """
    table, capacity = realised.table, realised.capacity
    costs = table.action_costs(proba, realised.rows.cost_columns)
    shares = one_hot(costs.cheapest(terms), len(table.actions))
    if limits.promises:
        (passes, flags), positive = table.preference, realised.rows.positive
        gain = costs.gains(terms, flags).gain
        for name, rate in limits.promises.items():
            members = positive == (name == "min_recall")
            exact = Quota(flags, rate * members.sum(), members.astype(float)).chances(gain)
            bound = np.maximum if name == "min_recall" else np.minimum
            shares[flags] = bound(shares[flags], exact)
        shares[passes] = 1 - shares[flags]
    if capacity is not None:
        gains = costs.gains(terms, capacity.action)
        refused = (shares[capacity.action] - capacity.chances(gains.gain)).clip(0)
        shares += refused * one_hot(gains.otherwise, len(table.actions))
        shares[capacity.action] -= refused
    return shares


def promised_rates(
    intervals: CostIntervals, limits: LimitParams, actions: Array
) -> list[PromisedRate]:
    """Measure the rate that each promise is about, for decisions on the held-out rows."""
    realised, rates = intervals.realised, []
    for name, promised in limits.promises.items():
        members = realised.rows.positive == (name == "min_recall")
        flagged = actions[members] == realised.table.flag
        if rate := intervals.sampling.within(members).share(flagged):
            rates.append(PromisedRate(name, promised, rate))
    return rates


def keeps_promises(realised: RealisedCosts, shares: Array, limits: LimitParams) -> bool:
    """Tell whether a rule that knows nothing of the labels keeps the promises on these rows."""
    return not limits.promises or limits.keeps_promises(*_flagged_rates(realised, shares))


def _flagged_rates(realised: RealisedCosts, shares: Array) -> list[float]:
    """Return a rule's recall and false alarm rate."""
    positive = realised.rows.positive
    flagged = np.broadcast_to(shares[realised.table.flag], positive.shape)
    return [float(flagged[own].mean()) for own in (positive, ~positive)]
