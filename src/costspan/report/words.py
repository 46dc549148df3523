"""The sentences and tables that the terminal and the page share."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from costspan.costs import CostTable, StatedCosts
from costspan.costs.formula import Formula
from costspan.costs.limits import Limits
from costspan.costs.stated import PLACES
from costspan.exceptions import listing
from costspan.rows.shares import Prevalence

if TYPE_CHECKING:  # The command line words the costs before it loads SciPy's statistics.
    from costspan.metrics.estimate import CostEstimate, HeldOutCosts

_WORTH_FINDING_OUT = 0.05  # As a share of the avoidable cost.
_MOST_COLUMNS = 4
_MOST_LINES = 10
_PROMISES = {
    "min_recall": "a recall of at least",
    "max_false_alarm_rate": "a false alarm rate of at most",
}


def figure(value: float) -> str:
    """Three significant digits, or all the whole ones, without an exponent where that is short."""
    if not value or not 1e-6 < abs(value) < 1e15:
        return f"{value:.3g}"
    return f"{value:,.{max(2 - math.floor(math.log10(abs(value))), 0)}f}"


def between(ends: tuple[float, float]) -> str:
    return f"{figure(ends[0])} to {figure(ends[1])}"


def costs_sentences(costs: StatedCosts, prevalence: Prevalence | None = None) -> list[str]:
    """The costs as they were understood, a line for each thing that the user gave."""
    lines = _table_sentences(costs) if costs.is_table else [_four_costs(costs)]
    if costs.named:
        ranges = "; ".join(f"{name} is {cost}" for name, cost in costs.named.items())
        lines.append(f"Unknowns: {ranges}.")
    if costs.columns:
        lines.append(f"From each row: {', '.join(costs.columns)}.")
    if isinstance(prevalence, Mapping):
        shares = ", ".join(f"{label} {100 * share:g}%" for label, share in prevalence.items())
        lines.append(f"Prevalence in use: {shares}.")
    elif prevalence:
        lines[-1] += f" Prevalence in use: {100 * prevalence:g}%."
    return lines


def _four_costs(costs: StatedCosts) -> str:
    fn, fp, tp, tn = (costs.cell(*place).text for place in PLACES.values())
    text = f"A miss costs {fn}; a false alarm costs {fp}."
    return text if tp == tn == "0" else f"{text} A true positive costs {tp}, a true negative {tn}."


def _table_sentences(costs: StatedCosts) -> list[str]:
    sentences = []
    for action, line in costs.cells.items():
        if isinstance(line, Formula):
            what = f"{line.text} for any class"
        else:
            what = "; ".join(f"{cell.text} for class {label!r}" for label, cell in line.items())
        sentences.append(f"Action {action!r} costs {what}.")
    return sentences


def limits_sentences(limits: Limits) -> list[str]:
    """The limits as they were understood."""
    lines = []
    if limits.capacity is not None:
        named = limits.capacity if isinstance(limits.capacity, Mapping) else ()
        what = next((f"get {action!r}" for action in named), "are flagged")
        if limits.share is not None:
            lines.append(f"Capacity: about {100 * limits.share:g}% of the rows {what}.")
        else:
            among = f" of every {limits.volume:,}" if limits.volume else ""
            lines.append(f"Capacity: at most {limits.count:,} rows{among} {what}.")
    if limits.promises:
        lines.append(f"Promise: {_promised(limits)}, with {100 * limits.confidence:g}% confidence.")
    return lines


def _promised(limits: Limits) -> str:
    return " and ".join(
        f"{_PROMISES[name]} {100 * share:g}%" for name, share in limits.promises.items()
    )


def job_name(table: CostTable) -> str:
    if table.has_flag and not table.stated.is_table:
        return f"Flagging rows labelled {table.pos_label!r}"
    return f"Choosing among {listing(table.actions.tolist())}"


def findings(estimate: "HeldOutCosts") -> list[str]:
    """What the estimate means, the most important first."""
    return [
        _doubt(estimate) + _verdict(estimate),
        *_totals(estimate),
        *_capacity(estimate),
        *_promises(estimate),
        *_uncertainty(estimate),
    ]


def cost_heading(estimate: "HeldOutCosts") -> str:
    is_unseen = estimate.rows_seen_in_training == 0
    return "Cost on unseen rows" if is_unseen else "Cost on the tested rows"


def _doubt(estimate: "HeldOutCosts") -> str:
    seen = estimate._seen
    return f"{seen.sentence(estimate.profile.rows)} " if seen and seen.rows else ""


def _verdict(estimate: "HeldOutCosts") -> str:
    at = estimate.central
    own = f"{figure(at.cost)} per row (95% interval {between(at.ci)})"
    against = f"{figure(at.constant_cost)} for {at.constant_rule}"
    if estimate.beats_constant:
        return (
            f"The model costs {own} at the central costs, against {against}: a saving of "
            f"{_saving(estimate)}."
        )
    if at.savings > 1e-9:
        return (
            f"The model does not clearly beat {at.constant_rule}. It costs {own} at the central "
            f"costs, against {against}, a gap that may be chance."
        )
    return (
        f"The model does not beat {at.constant_rule}. "
        f"It costs {own} at the central costs, against {against}."
    )


def _saving(estimate: "HeldOutCosts") -> str:
    """Once some costs are gains, zero is no floor, and a percentage would mean nothing."""
    at, terms = estimate.central, estimate._table.box.central_terms
    if estimate._ledger.outcomes.at(terms).min() < 0:
        return f"{figure(at.saving_per_row)} per row"
    return f"{at.saving_per_row / at.constant_cost:.0%}"


def _totals(estimate: "HeldOutCosts") -> list[str]:
    if estimate._limits.volume is None and estimate._limits.count is None:
        return []
    totals = estimate.totals
    return [
        f"For {estimate.volume:,} rows, the model costs {figure(totals.cost)} and saves "
        f"{figure(totals.saving)} (95% interval {between(totals.saving_ci)})."
    ]


def _capacity(estimate: "HeldOutCosts") -> list[str]:
    if (value := estimate.value_of_one_more) is None:
        return []
    if not value:
        return ["The capacity is enough for every row that gains, so one more place saves nothing."]
    return [f"The capacity is used in full. One more place would save about {figure(value)}."]


def _promises(estimate: "HeldOutCosts") -> list[str]:
    price, counts, limits = estimate.price_of_promise, estimate.counts, estimate._limits
    if price is None or counts is None:
        return []
    reached = {"min_recall": counts.recall, "max_false_alarm_rate": counts._false_alarm_rate}
    found = " and ".join(f"{reached[name] or 0:.1%}" for name in limits.promises)
    cost = f"costs {figure(price)} per row" if price > 0 else "cost nothing here"
    sentence = f"The promise of {_promised(limits)} {cost}; these rows gave {found}."
    constant = estimate._ledger.best_constant(estimate._table.box.central_terms)
    flagged = estimate._ledger.outcomes.constant_shares[constant, estimate._table.flag]
    if not (limits.min_recall or 0) <= flagged <= (limits.max_false_alarm_rate or 1):
        sentence += f" The constant rule, {estimate.central.constant_rule}, would not keep it."
    return [sentence]


def _uncertainty(estimate: "HeldOutCosts") -> list[str]:
    if estimate._table.box.is_exact:
        return ["The costs are exact, so no decision depends on them. Give a range to test that."]
    price, depending = estimate.price_of_uncertainty, estimate.share_depending_on_cost
    if price is None:
        return ["The model gives no calibrated probabilities, so the unknowns cannot be priced."]
    sentences = [_price(estimate, price)]
    prices = estimate.price_by_unknown
    if len(prices) > 1 and max(prices.values()) > 0:
        name = next(iter(prices))
        sentences.append(
            f"The unknown most worth finding out is {name}: that alone could save up to "
            f"{figure(prices[name])} per row."
        )
    if depending is not None and estimate._limits.capacity is None:
        sentences.append(f"For {depending:.0%} of rows the best decision changes within the range.")
    elif depending is not None:
        sentences.append(
            f"For {depending:.1%} of rows the decision differs among the range's corners and "
            "centre, and there may be more."
        )
    return sentences


def _price(estimate: "HeldOutCosts", price: float) -> str:
    avoidable = estimate.profile._avoidable
    amount = f"{figure(price)} per row"
    if avoidable:
        amount += f", or {price / avoidable:.0%} of what errors cost"
    if estimate._ledger.expectations is None:
        saving = "can save at least" if estimate.price_is_lower_bound else "would save at most"
        return (
            f"With the exact cost known, moving this model's threshold {saving} {amount}. "
            "Training for that cost might save more."
        )
    if not price and not estimate.price_is_lower_bound:
        return "Knowing the exact cost would save nothing."
    loss = "can lose at least" if estimate.price_is_lower_bound else "loses at most"
    if price > _WORTH_FINDING_OUT * avoidable:
        advice = "Finding it out may be worthwhile."
    else:
        advice = "Finding it out would gain little."
    return f"Not knowing the exact cost {loss} {amount}. {advice}"


def cost_table(estimate: "HeldOutCosts") -> list[list[str]]:
    names = ("central",) if estimate._table.box.is_exact else ("low", "central", "high")
    rows = [
        ["Costs", *_values(estimate.central), "Cost per row", "95% interval", "Best constant rule"]
    ]
    for name in names:
        at = getattr(estimate, name)
        values = [f"{value:.6g}" for value in _values(at).values()]
        constant = f"{figure(at.constant_cost)} ({at.constant_rule})"
        rows.append([name, *values, figure(at.cost), between(at.ci), constant])
    return rows


def _values(at: "CostEstimate") -> dict[str, float]:
    """What the costs are at a point, if that fits into a table."""
    if at.fn_cost is not None and at.fp_cost is not None:
        return {"Miss": at.fn_cost, "False alarm": at.fp_cost}
    return at.unknowns if len(at.unknowns) <= _MOST_COLUMNS else {}


def further_tables(estimate: "HeldOutCosts") -> dict[str, list[list[str]]]:
    """By their headings: the unknowns' prices, and what a table's actions went to."""
    tables, table = {}, estimate._table
    if len(prices := estimate.price_by_unknown) > 1 and max(prices.values()) > 0:
        lines = [[name, str(table.unknowns[name]), figure(prices[name])] for name in prices]
        rest = [[f"and {len(lines) - _MOST_LINES} more", "", "less"]] * (len(lines) > _MOST_LINES)
        header = ["Unknown", "Range", "Knowing it saves up to"]
        tables["What is worth finding out"] = [header, *lines[:_MOST_LINES], *rest]
    if table.stated.is_table or not table.has_flag:
        header = [
            "Action",
            "Share of rows",
            *(f"Class {label}" for label in table.classes.tolist()),
        ]
        total = estimate.row_weight.sum()
        tables["The actions taken"] = [header] + [
            [
                str(action),
                f"{sum(counts.values()) / total:.1%}",
                *(f"{n:,.0f}" for n in counts.values()),
            ]
            for action, counts in estimate.outcomes.items()
        ]
    return tables


def aligned(rows: Sequence[Sequence[object]]) -> str:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
