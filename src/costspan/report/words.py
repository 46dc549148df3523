"""The sentences and tables that the terminal and the page share."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from costspan.costs import CostSpan

if TYPE_CHECKING:  # The command line words the costs before it loads SciPy's statistics.
    from costspan.metrics.estimate import HeldOutCosts

_WORTH_FINDING_OUT = 0.05  # As a share of the avoidable cost.


def figure(value: float) -> str:
    """Three significant digits, or all the whole ones, without an exponent where that is short."""
    if not value or not 1e-6 < abs(value) < 1e15:
        return f"{value:.3g}"
    return f"{value:,.{max(2 - math.floor(math.log10(abs(value))), 0)}f}"


def costs_sentence(span: CostSpan, prevalence: float | None = None) -> str:
    text = f"A miss costs {span.fn}; a false alarm costs {span.fp}."
    if span.tp or span.tn:
        text += f" A true positive costs {span.tp:g}, a true negative {span.tn:g}."
    return text + (f" Prevalence in use: {100 * prevalence:g}%." if prevalence else "")


def findings(estimate: "HeldOutCosts") -> list[str]:
    """What the estimate means, the most important first."""
    return [_verdict(estimate), *_uncertainty(estimate)]


def _verdict(estimate: "HeldOutCosts") -> str:
    at = estimate.central
    own = f"{figure(at.cost)} per row (95% interval {figure(at.ci[0])} to {figure(at.ci[1])})"
    against = f"{figure(at.constant_cost)} for {at.constant_rule}"
    if estimate.beats_constant:
        return (
            f"The model costs {own} at the central costs, against {against}: "
            f"a saving of {at.savings:.0%}."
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
    if estimate.span.is_exact:
        return ["The costs are exact, so no decision depends on them. Give a range to test that."]
    price, outcomes = estimate.price_of_uncertainty, estimate.profile.confusion
    avoidable = estimate.span.central.of_errors(outcomes.fn, outcomes.fp) / estimate.profile.rows
    share = f", or {price / avoidable:.0%} of what errors cost" if avoidable else ""
    worthwhile = price > _WORTH_FINDING_OUT * avoidable
    advice = (
        "Finding it out may be worthwhile." if worthwhile else "Finding it out would gain little."
    )
    return [
        f"Not knowing the exact cost loses at most {figure(price)} per row{share}. {advice}",
        f"For {estimate.share_depending_on_cost:.0%} of rows the best decision changes within the "
        "range.",
    ]


def cost_table(estimate: "HeldOutCosts") -> list[list[str]]:
    names = ("central",) if estimate.span.is_exact else ("low", "central", "high")
    rows = [["Costs", "Miss", "False alarm", "Cost per row", "95% interval", "Best constant rule"]]
    for name in names:
        at = getattr(estimate, name)
        interval, constant = (
            " to ".join(map(figure, at.ci)),
            f"{figure(at.constant_cost)} ({at.constant_rule})",
        )
        rows.append(
            [name, f"{at.fn_cost:.6g}", f"{at.fp_cost:.6g}", figure(at.cost), interval, constant]
        )
    return rows


def aligned(rows: Sequence[Sequence[object]]) -> str:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
