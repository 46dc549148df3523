"""Put the costs and limits into words, so that the user can check how they were understood."""

from collections.abc import Mapping
from numbers import Integral

from costspan.arrays import Label
from costspan.costs import CostTable, StatedCosts
from costspan.costs.arguments import own_name
from costspan.costs.formula import Formula
from costspan.costs.stated import FOUR_CELLS
from costspan.evaluation.alternatives import NO_MODEL, UNNAMED, Alternative
from costspan.exceptions import listing
from costspan.metrics.realised_costs import WITHIN_RULES
from costspan.model_selection.rows import Prevalence
from costspan.policy.base import Policy
from costspan.policy.constraints import linear_limits
from costspan.policy.limits.promise import Promise
from costspan.policy.params import LimitParams
from costspan.wording import Wording, in_turn

OF_A_FILE = Wording(row_name="row")
_PROMISES = {
    "min_recall": "a recall of at least",
    "max_false_alarm_rate": "a false alarm rate of at most",
}
_FOUR_COSTS = {
    "fn_cost": "the cost of a miss",
    "fp_cost": "the cost of a false alarm",
    "tp_cost": "the cost of a true positive",
    "tn_cost": "the cost of a true negative",
}


def costs_sentences(
    costs: StatedCosts, prevalence: Prevalence | None = None, wording: Wording = OF_A_FILE
) -> list[str]:
    """Describe the costs, with a sentence for each thing that the user gave."""
    lines = _table_sentences(costs) if costs.is_table else [_four_costs(costs)]
    if costs.named:
        ranges = "; ".join(f"{name} is {cost}" for name, cost in costs.named.items())
        lines.append(f"Unknowns: {ranges}.")
    if costs.columns:
        lines.append(f"From each {wording.row}: {', '.join(costs.columns)}.")
    if isinstance(prevalence, Mapping):
        shares = ", ".join(f"{label} {100 * share:g}%" for label, share in prevalence.items())
        lines.append(f"Prevalence in use: {shares}.")
    elif prevalence:
        lines[-1] += f" Prevalence in use: {100 * prevalence:g}%."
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
        promised = " and ".join(promise_phrase(name, getattr(limits, name)) for name in names)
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


def promise_phrase(name: str, share: float) -> str:
    return f"{_PROMISES[name]} {100 * share:g}%"


def job_name(table: CostTable, wording: Wording) -> str:
    """Write the default title of a report."""
    if table.only_flags:
        return f"Flagging {wording.rows} as {table.pos_label!r}"
    return f"Choosing among {listing(table.actions.tolist())}"


def action_names(table: CostTable) -> dict[Label, str]:
    """Name each action. The four costs name none, so theirs are "flag as ..." and "pass"."""
    actions = table.actions.tolist()
    if not table.only_flags:
        return {action: str(action) for action in actions}
    passes, flags = table.preference
    return {actions[flags]: f"flag as {table.pos_label}", actions[passes]: "pass"}


def rule_phrase(rule: str, table: CostTable, wording: Wording) -> str:
    """Put a constant rule's name, such as "flag-all", into words."""
    if not table.only_flags:
        return rule
    if rule.endswith(WITHIN_RULES):
        return rule_phrase(rule.removesuffix(WITHIN_RULES), table, wording) + WITHIN_RULES
    phrases = {"flag-all": "flagging every {}", "flag-none": "flagging no {}"}
    return phrases[rule].format(wording.row) if rule in phrases else rule


def alternative_phrase(
    other: Alternative, table: CostTable, limits: LimitParams, wording: Wording
) -> str:
    """Put an alternative to the model into words."""
    if other.rule is not None:
        return rule_phrase(other.rule, table, wording)
    if other.name != NO_MODEL:
        return system_phrase(other.name)
    if table.varies_by_row:
        return f"deciding by {in_turn(table.stated.columns)} alone"
    if limits.promising and not limits.limits:
        return "choosing at random within the promise"
    return "deciding without a model, within the limits"


def system_phrase(name: str) -> str:
    return "the other system" if name == UNNAMED else name


def unknown_phrase(name: str, costs: StatedCosts) -> str:
    """Put an unknown into words. A cell that is an unknown of its own goes by its position."""
    if name in costs.named:
        return name
    if not costs.is_table:
        return next(phrase for cell, phrase in _FOUR_COSTS.items() if own_name(cell) == name)
    for action, by_class in costs.cells.items():
        for label in () if isinstance(by_class, Formula) else by_class:
            if own_name(action, label) == name:
                return f"the cost of {action!r} for class {label!r}"
    return next(f"the cost of {action!r}" for action in costs.cells if own_name(action) == name)
