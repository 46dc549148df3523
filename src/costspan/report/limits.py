"""Say what an estimate's decisions use of their limits, and what more room would be worth."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array
from costspan.evaluation.limit_usage import LimitFigures, LimitUsage
from costspan.evaluation.limits import PromisedRate
from costspan.policy.limits.base import Limit, LinearLimit, action_indices
from costspan.policy.limits.budget import Budget
from costspan.policy.limits.capacity import Capacity
from costspan.policy.limits.ceiling import Ceiling
from costspan.policy.limits.promise import Promise, class_index
from costspan.report.document import Section, TextTable
from costspan.report.view import EstimateView
from costspan.wording import in_turn, rows_figure


class CapacityGains(NamedTuple):
    """What a period would save with other sizes of the first capacity, beyond the present one."""

    limit: Capacity
    now: float
    sizes: Array
    gains: Array


def capacity_gains(view: EstimateView) -> CapacityGains | None:
    figures = view.basis.limit_figures
    if figures is None or figures.capacity is None:
        return None
    limit, curve = figures.applied.limits[figures.capacity], figures.capacity_curve
    assert isinstance(limit, Capacity) and curve is not None
    if len(curve.capacity) < 2:
        return None
    now = min(figures.slots, curve.capacity[-1])
    return CapacityGains(limit, now, curve.capacity, np.interp(now, *curve) - curve.cost)


def room_for(view: EstimateView, limit: Capacity, rows: str) -> str:
    """Write what a capacity gives, such as "to choose 'call' for 150 customers per day"."""
    return f"to {view.names.verb(action_indices(limit, view.basis.table))} {rows}{_per(limit)}"


def more_room(view: EstimateView) -> Iterator[str]:
    """Say what a larger capacity or budget would save, and warn of one that is exceeded."""
    if (figures := view.basis.limit_figures) is None:
        return
    for index, limit in enumerate(figures.applied.limits):
        if index in figures.exceeded:
            yield (
                f"The {limit} is exceeded on the tested {view.wording.rows}: "
                f"{figures.counted.describe_excess(index)}. The savings count on that much room."
            )
        elif isinstance(limit, Ceiling) and (value := figures.value_of_one_more(index)):
            yield " ".join(_worth_of_room(view, figures, index, value))


def promise(view: EstimateView, found: PromisedRate) -> str:
    """Write what the model promises, as a sentence without its full stop."""
    return f"It promises {_promised(view, found.promise)}"


def tested_promise(view: EstimateView, found: PromisedRate) -> str:
    rate, low, high = found.rate
    return (
        f"{promise(view, found)}, {'but' if found.is_broken else 'and'} in the test that share "
        f"was {rate:.1%} (95% interval {low:.1%} to {high:.1%})."
    )


def section(view: EstimateView) -> Section:
    figures, rows = view.basis.limit_figures, view.wording.rows
    if figures is None:
        return Section("limits", "")
    note = (
        f"The last column is what dropping that limit alone would have saved on {view.period}, so "
        "the amounts do not add up, and a small one can be negative by chance. A capacity or a "
        f"budget is an average over its groups and periods. A rule counts the {rows} whose "
        "cheapest action it rules out."
    )
    table = _table(view, figures) if view.basis.limits.limits else []
    sentences = [*_prices(view, figures), *_promises(view)]
    return Section("limits", "What the limits cost", sentences, [table], note if table else "")


def _worth_of_room(
    view: EstimateView, figures: LimitFigures, index: int, value: float
) -> Iterator[str]:
    limit, wording = figures.applied.limits[index], view.wording
    assert isinstance(limit, Ceiling)
    saves = f"would save about {wording.amount(value)}"
    if limit.per_columns or figures.applied.periods.are_blocks_for(limit):
        saves += " each time, on average"
    if view.basis.criterion != "expected":
        saves += ", at the cautious costs that the model decides by"
    if not isinstance(limit, Capacity):
        budgets = [own for own in figures.applied.limits if isinstance(own, Budget)]
        name = limit if len(budgets) > 1 else f"budget{_per(limit)}"
        yield f"Raising the {name} by 1 {saves}, after any spending that is among your costs."
        if (price := figures.usage[index].price) > 0:
            yield f"Without that budget, the model would save {view.total(price)} more."
        return
    yield f"Room {room_for(view, limit, f'one more {wording.row}')} {saves}."
    found = capacity_gains(view) if index == figures.capacity else None
    if found and found.sizes[-1] > found.now:
        pays = f"More room pays for up to {wording.count(found.sizes[-1])}{_per(limit)}"
        pays += f" instead of {rows_figure(found.now)}"
        if found.gains[-1] > 0:
            yield f"{pays}, which would save {wording.amount(found.gains[-1])} more."
        else:
            yield f"{pays} by the model's own reckoning, but the test shows no such gain."


def _prices(view: EstimateView, figures: LimitFigures) -> Iterator[str]:
    """Say what each limit but a promise costs, unless the table shows that already."""
    params = view.basis.limits
    for index, limit in enumerate(figures.applied.limits):
        if index in figures.applied.promises:
            continue
        name = f"The {limit}" if params.limits or len(params.capacities) > 1 else "The capacity"
        if index in figures.exceeded:
            yield f"{name} holds only on average. One that holds exactly is never exceeded."
        elif index not in figures.scored.binding:
            more = ", so more room would save nothing" * isinstance(limit, Ceiling)
            yield f"{name} changes no decision{more}."
        elif not params.limits:
            yield f"{name} {_cost(view, figures.usage[index].price)}."
    if any(isinstance(limit, Budget) for limit in figures.applied.limits):
        yield "What a budget counts as spending is not added to the costs that you gave."


def _cost(view: EstimateView, price: float) -> str:
    return f"costs {view.total(price)}" if price > 0 else "cost nothing in the test"


def _promises(view: EstimateView) -> Iterator[str]:
    rates, price = view.basis.advice.rates, view.estimate.price_of_promise
    is_headline = view.estimate.verdict == "promise_broken"
    yield from (tested_promise(view, own) for own in rates if not (is_headline and own.is_broken))
    if price is not None and not any(own.is_broken for own in rates):  # A broken one has no price.
        promises = "those promises" if len(rates) > 1 else "that promise"
        yield f"Making {promises} {_cost(view, price)}."


def _promised(view: EstimateView, limit: Promise) -> str:
    names, table = view.names, view.basis.table
    label = table.classes.tolist()[class_index(limit, table)]
    share = f"{100 * limit.at_most:g}% of the {view.wording.rows} with {names.outcome(label)}"
    return f"to {names.verb(action_indices(limit, table), label)} at most {share}"


def _per(limit: Ceiling) -> str:
    return f" per {in_turn(limit.per_columns)}" if limit.per_columns else ""


def _table(view: EstimateView, figures: LimitFigures) -> TextTable:
    def row(limit: Limit, usage: LimitUsage) -> list[str]:
        def write(figure: float | None) -> str:
            if figure is None:
                return ""
            if isinstance(limit, LinearLimit):
                return limit.format_figure(figure)
            return f"{figure:.1%}" if isinstance(limit, Promise) else view.wording.count(figure)

        name = f"promise {_promised(view, limit)}" if isinstance(limit, Promise) else usage.limit
        value = usage.value_of_one_more
        one_more = "" if value is None else view.wording.amount(value)
        return [name, write(usage.used), write(usage.bound), one_more, view.total(usage.price)]

    header = ["Limit", "Used", "Allowed", "One more would save", "Dropping it would save"]
    return [header, *map(row, figures.applied.limits, figures.usage)]
