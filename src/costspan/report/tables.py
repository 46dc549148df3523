"""An estimate's tables, as lines of text cells under a header."""

from collections.abc import Sequence
from typing import TypeAlias

from costspan.evaluation.worth import Worth
from costspan.metrics.estimate import CostEstimate, HeldOutCosts
from costspan.report.words import action_names, rule_phrase, unknown_phrase
from costspan.wording import Wording

Grid: TypeAlias = list[list[str]]
_MOST_COLUMNS = 4
_MOST_LINES = 10


def basis(estimate: HeldOutCosts, wording: Wording) -> str:
    unseen = "unseen " * (estimate.rows_seen_in_training == 0)
    return f"From {estimate.profile.rows:,} {unseen}{wording.rows}: {estimate.scheme}."


def cost_table(estimate: HeldOutCosts, wording: Wording) -> Grid:
    table = estimate._table
    values = _values(estimate, estimate.central)
    lines = [["Costs", *values, f"Cost per {wording.row}", "95% interval", "Best constant rule"]]
    for name in ("central",) if table.box.is_exact else ("low", "central", "high"):
        at = getattr(estimate, name)
        rule = rule_phrase(at.constant_rule, table, wording)
        lines.append(
            [
                name,
                *(f"{value:,.6g}" for value in _values(estimate, at).values()),
                wording.amount(at.cost),
                wording.between(at.ci),
                f"{wording.amount(at.constant_cost)} ({rule})",
            ]
        )
    return lines


def _values(estimate: HeldOutCosts, at: CostEstimate) -> dict[str, float]:
    """What the costs are at a point, if that fits into a table."""
    if at.fn_cost is not None and at.fp_cost is not None:
        return {"Miss": at.fn_cost, "False alarm": at.fp_cost}
    if len(at.unknowns) > _MOST_COLUMNS:
        return {}
    stated = estimate._table.stated
    return {
        unknown_phrase(name, stated).removeprefix("the cost of "): value
        for name, value in at.unknowns.items()
    }


def price_table(estimate: HeldOutCosts, wording: Wording) -> Grid:
    """Empty unless there is a choice of what to find out."""
    table, prices = estimate._table, estimate.price_by_unknown
    if len(prices) < 2 or not max(prices.values()):
        return []
    lines = [
        [
            unknown_phrase(name, table.stated),
            str(table.unknowns[name]),
            wording.amount(price * estimate.volume),
        ]
        for name, price in prices.items()
    ]
    return [["Unknown", "Range", "Knowing it saves up to"], *_first(lines)]


def outcome_table(estimate: HeldOutCosts, wording: Wording) -> Grid:
    table, shares = estimate._table, estimate.action_shares
    classes = [f"Class {label}" for label in table.classes.tolist()]
    return [["Action", f"Share of {wording.rows}", *classes]] + [
        [name, f"{shares[action]:.1%}", *(f"{n:,.0f}" for n in estimate.outcomes[action].values())]
        for action, name in action_names(table).items()
    ]


def worth_table(worths: Sequence[Worth], volume: int, wording: Wording) -> Grid:
    lines = [
        [
            line.column,
            wording.amount(line.worth * volume),
            wording.between((line.low * volume, line.high * volume)),
            f"{line.changes * volume:,.0f}",
        ]
        for line in worths
    ]
    return (
        [["Column", "Saves", "95% interval", "Decisions changed"], *_first(lines)] if lines else []
    )


def _first(lines: Grid) -> Grid:
    if len(lines) <= _MOST_LINES:
        return lines
    return [
        *lines[:_MOST_LINES],
        [f"and {len(lines) - _MOST_LINES:,} more", *[""] * len(lines[0][1:])],
    ]
