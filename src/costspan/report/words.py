"""Put the costs and limits into words, so that the user can check how they were understood."""

from collections.abc import Mapping
from numbers import Integral

from costspan.costs import StatedCosts
from costspan.costs.formula import Formula
from costspan.costs.stated import FOUR_CELLS
from costspan.model_selection.rows import Prevalence
from costspan.policy.base import Policy
from costspan.policy.constraints import linear_limits
from costspan.policy.limits.promise import Promise
from costspan.policy.params import LimitParams
from costspan.wording import OF_A_FILE, Wording

_PROMISES = {
    "min_recall": "a recall of at least",
    "max_false_alarm_rate": "a false alarm rate of at most",
}


def costs_sentences(costs: StatedCosts, prevalence: Prevalence | None) -> list[str]:
    """Describe the costs, with a sentence for each thing that the user gave."""
    cells = _table_sentences(costs) if costs.is_table else [_four_costs(costs)]
    return cells + unknowns_sentences(costs, prevalence, OF_A_FILE)


def unknowns_sentences(
    costs: StatedCosts, prevalence: Prevalence | None, wording: Wording
) -> list[str]:
    """Describe what the costs depend on: the named unknowns, the columns and the prevalence."""
    lines = []
    if costs.named:
        ranges = "; ".join(f"{name} is {cost}" for name, cost in costs.named.items())
        lines.append(f"Unknowns: {ranges}.")
    if costs.columns:
        lines.append(f"From each {wording.row}: {', '.join(costs.columns)}.")
    if isinstance(prevalence, Mapping):
        shares = ", ".join(f"{label} {100 * share:g}%" for label, share in prevalence.items())
        lines.append(f"Prevalence in use: {shares}.")
    elif prevalence:
        lines.append(f"Prevalence in use: {100 * prevalence:g}%.")
    return lines


def _four_costs(costs: StatedCosts) -> str:
    fn, fp, tp, tn = (costs.cell(*cell).text for cell in FOUR_CELLS.values())
    text = f"A miss costs {fn}; a false alarm costs {fp}."
    return text if tp == tn == "0" else f"{text} A true positive costs {tp}, a true negative {tn}."


def _table_sentences(costs: StatedCosts) -> list[str]:
    sentences = []
    for action, by_class in costs.cells.items():
        if isinstance(by_class, Formula):
            what = f"{by_class.text} for any class"
        else:
            what = "; ".join(f"{cell.text} for class {label!r}" for label, cell in by_class.items())
        sentences.append(f"Action {action!r} costs {what}.")
    return sentences


def limits_sentences(limits: LimitParams, wording: Wording = OF_A_FILE) -> list[str]:
    """Describe the limits, with a sentence for each."""
    lines = []
    for action, bound in limits.capacities.items():
        what = "are flagged" if action is None else f"get {action!r}"
        if isinstance(bound, Integral):
            among = f" of every {limits.volume:,}" if limits.volume else ""
            lines.append(f"Capacity: at most {wording.count(bound)}{among} {what}.")
        else:
            lines.append(f"Capacity: about {100 * bound:g}% of the {wording.rows} {what}.")
    confidence = f", with {100 * limits.confidence:g}% confidence."
    if names := limits.promise_keywords:
        promised = " and ".join(
            f"{_PROMISES[name]} {100 * getattr(limits, name):g}%" for name in names
        )
        lines.append(f"Promise: {promised}{confidence}")
    for limit in limits.listed:
        sentence = limit.describe(wording)
        lines.append(sentence[:-1] + confidence if isinstance(limit, Promise) else sentence)
    if limits.volume and linear_limits(limits.listed):
        lines.append(f"A period has {wording.count(limits.volume)}.")
    return lines


def policy_sentences(policy: Policy, prevalence: Prevalence | None) -> tuple[list[str], list[str]]:
    """Describe a policy's costs, and its limits. An SVM's policy lacks the ``prevalence``."""
    costs = costs_sentences(policy.table.stated, getattr(policy, "prevalence", prevalence))
    if (criterion := getattr(policy, "criterion", "expected")) != "expected":
        costs.append(f"Criterion: {criterion}.")
    return costs, limits_sentences(policy.limit_params)
