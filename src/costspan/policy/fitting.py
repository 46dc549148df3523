"""Fit a policy to its sample of held-out probabilities: its cuts, its prior and its prices."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from costspan.allocation.allocator import Allocator
from costspan.arrays import Array, log_proba_of, one_hot
from costspan.costs import CostTable, criterion_named
from costspan.exceptions import InputError, listing, notify, option, option_name, without_notices
from costspan.model_selection.rows import Rows
from costspan.policy.base import ControlRows, ScoredRows
from costspan.policy.calibration_sample import CalibrationSample, check_columns_kept
from costspan.policy.charges import LearnedPrices, cheapest_with_charges
from costspan.policy.conflicts import name_held_out, name_position
from costspan.policy.constraints import ConstraintBuilder, build_allocator, linear_limits
from costspan.policy.least_favourable import least_favourable_prior
from costspan.policy.limits.base import InfeasibleLimits, Limit
from costspan.policy.limits.ceiling import Ceiling
from costspan.policy.limits.promise import Promise, ProvenPromise, class_index
from costspan.policy.limits.rules import HardRule
from costspan.policy.params import LimitParams
from costspan.policy.periods import Periods
from costspan.policy.policy import (
    THRESHOLD_RANGE,
    DecisionPolicy,
    binding_limits,
    promises_of,
    sample_in_use,
    scored_sample,
)
from costspan.policy.proof import proofs_for
from costspan.policy.sharing import Competition, allocate_sample, less_control_group
from costspan.runtime.partitions import in_memory

_RAISES = 1e-5 * 2.0 ** np.arange(14)  # By which a price is raised in turn, to get past tied rows.


def fit_policy(policy: DecisionPolicy) -> DecisionPolicy:
    """Return the policy with its limits, its prior and its threshold learned from its sample.

    Whatever it had learned before is dropped, so this also refits a policy whose costs, criterion,
    prevalence or ``limit_params`` have been replaced.
    """
    params, table = policy.limit_params, policy.table
    proven = (proof.proven(policy.promise_scores) for proof in proofs_for(params, table))
    limits = [next(proven) if isinstance(own, Promise) else own for own in params.in_full(table)]
    return with_limits(policy, limits)


def with_limits(
    policy: DecisionPolicy, limits: Sequence[Limit], in_detail: bool = True
) -> DecisionPolicy:
    """Refit the policy for these limits, whose promises are proven already.

    Unless ``in_detail``, the limits are known to hold, and the policy cannot mark
    ``depends_on_cost``.
    """
    policy = replace(policy, limits=limits, prices=(), prior=None, threshold=None)
    needs_prior = policy.criterion != "expected" and not policy.table.uncertainty.is_exact
    needs_prices = bool(linear_limits(limits, priced=True))
    if in_detail:
        _check_promises(policy)
        # Unless the sample must obey them, hard rules are checked on the rows that are decided.
        checked = [
            own for own in limits if needs_prior or needs_prices or not isinstance(own, HardRule)
        ]
        _check_limits(replace(policy, limits=checked))
    if needs_prior:
        policy = _with_prior(policy)
    if needs_prices:
        policy = replace(policy, prices=_learn_prices(scored_sample(policy), policy, in_detail))
    return replace(policy, threshold=_threshold(policy))


def with_prices_for_control(policy: DecisionPolicy, action: int, chance: float) -> DecisionPolicy:
    """Learn the prices again, for calls in which each row gets this action with this chance."""
    policy = replace(policy, prices=(), threshold=None)
    sample = scored_sample(policy)
    sample = replace(sample, control=ControlRows(action, chance * sample.may_have(action)))
    with without_notices():
        policy = replace(policy, prices=_learn_prices(sample, policy, in_detail=True))
    return replace(policy, threshold=_threshold(policy))


def check_before_training(
    rows: Rows, table: CostTable, params: LimitParams, where: Callable[[int], str] = name_position
) -> None:
    """Refuse limits that do not suit the table, or that no model could keep to on these rows."""
    if params.promising and rows.size is not None and np.ptp(sizes := rows.size[rows.has_label]):
        raise InputError(
            f"A promise cannot be proven on these rows, since their true labels came with "
            f"different chances, from {1 / sizes.max():.3g} to {1 / sizes.min():.3g}. Train on "
            "rows that all had one chance of a true label, or leave the promise out."
        )
    if limits := [limit for limit in params.in_full(table) if not isinstance(limit, Promise)]:
        sample = CalibrationSample.without_model(rows)
        stated: dict[str, Any] = {"limit_params": params, "limits": limits, "criterion": "expected"}
        _check_limits(DecisionPolicy(table=table, prevalence=None, sample=sample, **stated), where)


def _check_limits(policy: DecisionPolicy, where: Callable[[int], str] | None = None) -> None:
    """Refuse limits that cannot all hold on the policy's sample. ``where`` can name its rows."""
    for limit in linear_limits(policy.limits, priced=True).values():
        if _periods(policy).are_named_by(limit):
            raise InputError(
                f"The {limit} needs a price for each period, and training can learn none for new "
                f"ones. Give a count that does not hold on average, or leave the period out and "
                f"give its rows as {option_name('volume')}."
            )
    sample = _within_known_limits(policy)
    sample.check(where or name_held_out)
    limits = linear_limits(sample.policy.limits)
    if limits and (sample.masks or len(limits) > 1 or policy.limit_params.limits):
        columns = sample.policy.named_columns.completed(sample.columns, len(sample))
        sample = replace(sample, columns=columns)
        Competition(in_memory([sample]), _periods(policy), with_priced=True, where=where).check()


def report_limits(policy: DecisionPolicy) -> None:
    """Give a notice of each limit that changes no decision on the sample, or of a conflict."""
    try:
        if policy.limits and (rows := allocate_sample(scored_sample(policy), _periods(policy))):
            report_idle_limits(policy.limits, binding_limits(rows), _periods(policy))
    except InfeasibleLimits as error:
        notify(f"Rows like those of training will be refused. {error}")


def actions_under_limits(policy: DecisionPolicy) -> Array:
    """Return the actions that the sample gets or, where it cannot show that, all of them."""
    with suppress(InfeasibleLimits):
        if rows := allocate_sample(scored_sample(policy), _periods(policy)):
            return rows.actions
    return np.arange(len(policy.actions))


def report_idle_limits(
    limits: Sequence[Limit], are_binding: Collection[int], periods: Periods
) -> None:
    """Give a notice of each limit whose index is not among those that ``are_binding``."""
    for index in sorted(set(range(len(limits))).difference(are_binding)):
        limit, among = limits[index], ""
        if isinstance(limit, Ceiling) and (volume := periods.volume_for(limit)):
            among = f", in periods of {volume:,.0f} rows"
        notify(
            f"The {limit} never binds on the held-out rows{among}: no row is kept from its "
            "cheapest action by it. If you expected otherwise, check how it is stated."
        )


def _periods(policy: DecisionPolicy) -> Periods:
    return sample_in_use(policy).periods(policy.limit_params.volume)


def _within_known_limits(policy: DecisionPolicy) -> ScoredRows:
    """Return the sample under those of the limits whose columns it has."""
    kept = {*policy.sample.columns, *policy.table.stated.unknowns}
    known = [own for own in policy.limits if all(kept.issuperset(f.names) for f in own.formulas)]
    return scored_sample(replace(policy, limits=known))


def _check_promises(policy: DecisionPolicy) -> None:
    """Refuse promises on two classes whose cuts overlap, even if no held-out row lies between."""
    if len(promises := promises_of(policy)) > 1 and len(policy.classes) == 2:
        cuts = [
            log_proba_of(np.array(own.cut), class_index(own.promise, policy.table))
            for own in promises
        ]
        log_proba = np.array(cuts) + policy.prevalence_offsets
        log_proba = np.vstack([log_proba, (log_proba[:-1] + log_proba[1:]) / 2])
        ScoredRows.from_policy(replace(policy, limits=promises), log_proba, {}).check(str)


def _allocator(sample: ScoredRows, policy: DecisionPolicy) -> tuple[ConstraintBuilder, Allocator]:
    limits = linear_limits(sample.policy.limits)
    for limit in limits.values():
        is_scaled = not getattr(limit, "is_share", False)
        if is_scaled and not (policy.limit_params.volume or policy.sample.rows):
            raise InputError(
                f"The policy needs to know among how many rows the {limit} applies, and the model "
                f"does not know its training size. Give {option('volume')}."
            )
    builder = ConstraintBuilder(limits, policy.table, _periods(policy))
    allocator = build_allocator(builder, sample.limited, sample.size, sample.allowed)
    if (control := sample.control) is None:
        return builder, allocator
    used = control.used(allocator.constraints, allocator.usage, len(policy.actions))
    constraints = less_control_group(allocator.constraints, used, policy)
    return builder, replace(
        allocator, constraints=constraints, usage=control.competing(allocator.usage)
    )


def _with_prior(policy: DecisionPolicy) -> DecisionPolicy:
    sample, what = _within_known_limits(policy), f"The criterion {policy.criterion!r}"
    check_columns_kept(sample, what)
    if len(sample.policy.limits) < len(policy.limits):
        notify(
            f"{what} chooses its costs as if there were no limits on "
            f"{listing(scored_sample(policy).missing_columns)}, of which the model kept no "
            "held-out values. Those limits still hold. Fit again with them for the best decisions."
        )
    allocator = _allocator(sample, policy)[1] if linear_limits(sample.policy.limits) else None
    costs = replace(sample.action_costs, weight=sample_in_use(policy).weight, allocator=allocator)
    return replace(policy, prior=least_favourable_prior(costs, criterion_named(policy.criterion)))


def _learn_prices(
    sample: ScoredRows, policy: DecisionPolicy, in_detail: bool
) -> list[LearnedPrices]:
    """Learn the prices of the limits that hold on average, with any others in force beside them."""
    priced = linear_limits(policy.limits, priced=True)
    check_columns_kept(sample, f"The {next(iter(priced.values()))}")
    builder, allocator = _allocator(sample, policy)
    constraints = allocator.constraints
    is_priced = np.isin(constraints.limit, list(priced))
    points, indices = np.unique(
        policy.compared_terms[: None if in_detail else 1], axis=0, return_inverse=True
    )
    found = [
        _prices_that_hold(allocator, sample.action_costs.allowed_at(at), is_priced) for at in points
    ]
    _report_reach(builder, allocator, *found[indices[0]])
    learned = []
    for index, limit in priced.items():
        (groups, group), own = builder.groups[index], builder.owners == index
        cells = np.unique(group, return_index=True)[1]
        by_cell = np.array([constraints.rates(found[k][0]) * own for k in indices])
        rates = by_cell[:, cells][..., own]
        unseen = rates.max(axis=1, keepdims=True) * isinstance(limit, Ceiling)
        rates, typical = np.concatenate([rates, unseen], axis=1), builder.mean_charges(by_cell[0])
        learned.append(LearnedPrices(index, list(groups.keys), rates, typical))
    return learned


def _prices_that_hold(allocator: Allocator, costs: Array, is_priced: Array) -> tuple[Array, Array]:
    """Return prices at which the rows keep to the marked constraints, and the rows' shares.

    Tied rows all choose alike, so a price goes up until they all do without.
    """
    constraints, prices = allocator.constraints, allocator.relax(costs)[1]
    one_row = constraints.units * allocator.usage.size.max()
    allowance = constraints.room if constraints.is_queue else constraints.room + one_row
    for step in _RAISES:
        charges = constraints.charges(constraints.rates(prices), allocator.usage, len(costs))
        shares = one_hot(cheapest_with_charges(costs, charges, allocator.preference), len(costs))
        is_exceeded = is_priced & (allocator.used(shares) > allowance)
        if not is_exceeded.any() or step == _RAISES[-1]:
            break
        prices = prices * (1 + step * is_exceeded)
    return prices, shares


def _report_reach(
    builder: ConstraintBuilder, allocator: Allocator, prices: Array, shares: Array
) -> None:
    """Give a notice where learned prices leave much of a bound unused, or cannot keep to it."""
    constraints, used = allocator.constraints, allocator.used(shares)
    a_few_rows = 3 * constraints.units * allocator.usage.size.max()
    for notice in builder.notices:
        notify(notice)
    for index, limit in builder.limits.items():
        own = (constraints.limit == index) & (prices > 0)
        reached, _ = builder.measure(index, constraints.totals(allocator.usage, shares))
        is_unused = used[own].sum() < constraints.bounds[own].sum() / 2
        is_short = is_unused and constraints.are_ceilings[own].all()
        is_over = (used[own] > constraints.room[own] + a_few_rows[own]).any()
        if limit.is_priced and (is_short or is_over):
            notify(
                f"The {limit} comes to {'only ' * bool(is_short)}about "
                f"{limit.format_figure(reached)} on the held-out rows: the next are tied, or too "
                "few were held out to set its price. A limit that does not hold on average is "
                "kept exactly, and uses all its room."
            )


def _threshold(policy: DecisionPolicy) -> float | None:
    """Return the probability above which rows are flagged, if the limits leave one for all rows."""
    table, promises = policy.table, promises_of(policy)
    others = [limit for limit in policy.limits if not isinstance(limit, ProvenPromise)]
    are_charges = len(others) == len(policy.prices) and not any(own.formulas for own in others)
    if not (table.has_flag and are_charges and all(own.side(table) for own in promises)):
        return None
    charges = sum((own.typical for own in policy.prices), np.zeros(2))
    passes, flags = table.preference
    threshold = table.threshold(policy.terms, float(charges[flags] - charges[passes]))
    if threshold is None or not policy.limits:
        return threshold
    offsets = policy.prevalence_offsets * np.ones(2)
    shift = offsets[table.pos_column] - offsets[1 - table.pos_column]
    for promise in promises:
        side = promise.side(table)
        threshold = (min if side > 0 else max)(threshold, expit(side * promise.cut + shift))
    return float(np.clip(threshold, *THRESHOLD_RANGE))
