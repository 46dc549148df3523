"""Making the rule for some costs, a criterion and limits, from a sample of held-out rows."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from costspan.arrays import require
from costspan.costs import CostTable, criterion_named
from costspan.costs.action_costs import Quota
from costspan.exceptions import InputError, listing, notify, option
from costspan.policy.allocation import Batch, find_bars
from costspan.policy.calibration_sample import CalibrationSample
from costspan.policy.least_favourable import LeastFavourablePrior, least_favourable_prior
from costspan.policy.limits import InfeasibleLimits, LimitParams
from costspan.policy.promises import CalibrationScores, Cuts
from costspan.policy.rule import Cutoff, Rule

_INSIDE = (1e-300, 1 - 1e-16)  # A threshold must have finite log odds.


@dataclass(frozen=True)
class Restraint:
    """Limits as a model keeps them, with what it has learned in order to obey them."""

    limits: LimitParams = field(default_factory=LimitParams)
    limited: int | None = None
    """The place of the action that has a capacity."""
    bars: list[float] = field(default_factory=list)
    """For a share: the gain that a row must exceed, at each of the rule's points."""
    cuts: tuple[float, float] | None = None
    """For promises, at the class shares of training."""

    def __post_init__(self) -> None:
        require((self.limited is None) == (self.limits.capacity is None), "limits")
        require((self.cuts is None) != bool(self.limits.promises), "limits")

    def rule(
        self, table: CostTable, mixture: LeastFavourablePrior, threshold: float | None, shift: float
    ) -> Rule:
        """``shift`` is what the prevalence in use adds to the log odds."""
        promised = self.cuts and Cuts(*(cut + shift for cut in self.cuts))
        return Rule(table, mixture, threshold, promised, self.limited, list(map(Cutoff, self.bars)))


class Policy(NamedTuple):
    mixture: LeastFavourablePrior
    threshold: float | None
    restraint: Restraint


def fit_policy(
    table: CostTable,
    criterion: str,
    limits: LimitParams,
    outlook: CalibrationSample,
    witnesses: CalibrationScores,
    shift: float,
) -> Policy:
    """``outlook`` is at the prevalence in use, and ``shift`` is as for :meth:`Restraint.rule`."""
    limits.check_against(table)
    limited = None if limits.capacity is None else limits.limited_action(table)
    cuts = (*witnesses.cuts(limits),) if limits.promises else None
    restraint = Restraint(limits, limited, cuts=cuts)
    rule = restraint.rule(table, LeastFavourablePrior.central(table.uncertainty), None, shift)
    if criterion != "expected" and not table.uncertainty.is_exact:
        _check_kept(table, outlook, f"The criterion {criterion!r}")
        action_costs = rule.action_costs(outlook.log_proba, outlook.columns, outlook.weight)
        action_costs = replace(action_costs, capacity=_capacity(limits, limited, outlook))
        rule = replace(
            rule, mixture=least_favourable_prior(action_costs, criterion_named(criterion))
        )
    if (limits.promises or limits.share) and (capacity := _capacity(limits, limited, outlook)):
        if limits.promises:
            _check_room(rule, limits, capacity, outlook)
        if limits.share:
            restraint = replace(restraint, bars=_bars_for_share(rule, limits, capacity, outlook))
    return Policy(rule.mixture, _threshold(rule, restraint), restraint)


def _check_kept(table: CostTable, outlook: CalibrationSample, what: str) -> None:
    if new := [name for name in table.stated.columns if name not in outlook.columns]:
        raise InputError(
            f"{what} needs held-out values of {listing(new)}, which the model did not keep, since "
            "no formula named that in training. Fit again with these costs, or use the criterion "
            "'expected' and give any capacity as a count."
        )


def _capacity(limits: LimitParams, limited: int | None, outlook: CalibrationSample) -> Quota | None:
    if limited is None:
        return None
    share = limits.share
    if limits.count is not None:
        if not (volume := limits.volume or outlook.rows):
            raise InputError(
                f"This criterion needs to know among how many rows {limits.listed('capacity')} "
                f"applies, and the model does not know its training size. Give {option('volume')}."
            )
        share = limits.count / volume
    return Quota(limited, float(share * outlook.size.sum()), outlook.size)


def _check_room(
    rule: Rule, limits: LimitParams, capacity: Quota, outlook: CalibrationSample
) -> None:
    demanded = np.average(rule.forced(outlook.log_proba) == capacity.action, weights=outlook.size)
    if demanded <= capacity.share:
        return
    promise = "min_recall" if capacity.action == rule.table.flag else "max_false_alarm_rate"
    room = f"{capacity.share:.1%}"
    if limits.count is not None:
        room += f" of a volume of {limits.volume or outlook.rows:,}"
    raise InfeasibleLimits(
        f"{limits.listed(promise, 'capacity')} cannot both hold: the promise needs "
        f"{rule.table.actions.tolist()[capacity.action]!r} for about {demanded:.1%} of the rows, "
        f"and there is room for {room}. Raise the capacity, or promise less."
    )


def _bars_for_share(
    rule: Rule, limits: LimitParams, capacity: Quota, outlook: CalibrationSample
) -> list[float]:
    _check_kept(rule.table, outlook, "A capacity that is a share")
    sample = Batch(rule, outlook.log_proba, outlook.columns, outlook.size)
    bars = [bar.priority for bar in find_bars([sample], limits, capacity.places, in_detail=True)]
    decided = replace(rule, bars=[Cutoff(bars[0])]).decide(outlook.log_proba, outlook.columns)
    reached = np.average(decided["action"] == capacity.action, weights=outlook.size)
    if bars[0] > -np.inf and reached < capacity.share / 2:
        notify(
            f"With {limits.listed('capacity')}, only about {reached:.1%} of rows will get the "
            "action: the next are tied, or too few were held out to place the cut. A capacity "
            "that is a count fills every place."
        )
    return bars


def _threshold(rule: Rule, restraint: Restraint) -> float | None:
    """A share acts as a charge on its action. A count has another threshold in every call."""
    if restraint.limits.count is not None:
        return None
    charge = max(restraint.bars[0], 0.0) if restraint.bars else 0.0
    threshold = rule.table.threshold(
        rule.terms, charge if rule.limited == rule.table.flag else -charge
    )
    if threshold is None or not restraint.limits.bind_decisions:
        return threshold
    return float(np.clip(threshold, *expit(rule.promised or Cuts())).clip(*_INSIDE))
