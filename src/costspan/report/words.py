"""The sentences and tables that the terminal and the page share."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from costspan.costs import CostTable, StatedCosts
from costspan.costs.formula import Formula
from costspan.costs.stated import PLACES
from costspan.exceptions import listing
from costspan.rows.shares import Prevalence

if TYPE_CHECKING:  # The command line words the costs before it loads SciPy's statistics.
    from costspan.metrics.estimate import CostEstimate, HeldOutCosts

_WORTH_FINDING_OUT = 0.05  # As a share of the avoidable cost.
_MOST_COLUMNS = 4
_MOST_LINES = 10


def figure(value: float) -> str:
    """Three significant digits, or all the whole ones, without an exponent where that is short."""
    if not value or not 1e-6 < abs(value) < 1e15:
        return f"{value:.3g}"
    return f"{value:,.{max(2 - math.floor(math.log10(abs(value))), 0)}f}"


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


def job_name(table: CostTable) -> str:
    if table.has_flag and not table.stated.is_table:
        return f"Flagging rows labelled {table.pos_label!r}"
    return f"Choosing among {listing(table.actions.tolist())}"


def findings(estimate: "HeldOutCosts") -> list[str]:
    """What the estimate means, the most important first."""
    return [_verdict(estimate), *_uncertainty(estimate)]


def _verdict(estimate: "HeldOutCosts") -> str:
    at = estimate.central
    own = f"{figure(at.cost)} per row (95% interval {figure(at.ci[0])} to {figure(at.ci[1])})"
    against = f"{figure(at.constant_cost)} for {at.constant_rule}"
    if estimate.beats_constant:
        saving = f"{at.savings:.0%}"
        if not math.isclose(at.savings * at.constant_cost, at.saving_per_row, rel_tol=1e-6):
            saving = (
                f"{figure(at.saving_per_row)}, or {saving} of what perfect foresight would save"
            )
        return (
            f"The model costs {own} at the central costs, against {against}: a saving of {saving}."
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


def _uncertainty(estimate: "HeldOutCosts") -> list[str]:
    if estimate._table.box.is_exact:
        return ["The costs are exact, so no decision depends on them. Give a range to test that."]
    price, depending = estimate.price_of_uncertainty, estimate.share_depending_on_cost
    if price is None:
        return ["The model gives no calibrated probabilities, so the unknowns cannot be priced."]
    avoidable = estimate.profile._avoidable
    share = f", or {price / avoidable:.0%} of what errors cost" if avoidable else ""
    loss = "can lose at least" if estimate.price_is_lower_bound else "loses at most"
    if price > _WORTH_FINDING_OUT * avoidable:
        advice = "Finding it out may be worthwhile."
    else:
        advice = "Finding it out would gain little."
    sentences = [f"Not knowing the exact cost {loss} {figure(price)} per row{share}. {advice}"]
    prices = estimate.price_by_unknown
    if len(prices) > 1 and max(prices.values()) > 0:
        name = next(iter(prices))
        sentences.append(
            f"The unknown most worth finding out is {name}: that alone could save up to "
            f"{figure(prices[name])} per row."
        )
    if depending is not None:
        sentences.append(f"For {depending:.0%} of rows the best decision changes within the range.")
    return sentences


def cost_table(estimate: "HeldOutCosts") -> list[list[str]]:
    names = ("central",) if estimate._table.box.is_exact else ("low", "central", "high")
    rows = [
        ["Costs", *_values(estimate.central), "Cost per row", "95% interval", "Best constant rule"]
    ]
    for name in names:
        at = getattr(estimate, name)
        values = [f"{value:.6g}" for value in _values(at).values()]
        constant = f"{figure(at.constant_cost)} ({at.constant_rule})"
        rows.append([name, *values, figure(at.cost), " to ".join(map(figure, at.ci)), constant])
    return rows


def _values(at: "CostEstimate") -> dict[str, float]:
    """What the costs are at a point, if that fits into a table."""
    if at.fn_cost is not None and at.fp_cost is not None:
        return {"Miss": at.fn_cost, "False alarm": at.fp_cost}
    return at.unknowns if len(at.unknowns) <= _MOST_COLUMNS else {}


def further_tables(estimate: "HeldOutCosts") -> dict[str, list[list[str]]]:
    """By their headings: the unknowns' prices, and what a table's actions went to."""
    tables, table = {}, estimate._table
    if len(prices := estimate.price_by_unknown) > 1:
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
