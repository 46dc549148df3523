"""The tables of an estimate's report, and the sentences that go with them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from costspan.costs import CostTable
from costspan.evaluation.alternatives import Against
from costspan.evaluation.basis import ColumnImportance
from costspan.evaluation.figures import CostEstimate, EstimateFigures
from costspan.report.words import (
    action_names,
    alternative_phrase,
    rule_phrase,
    system_phrase,
    unknown_phrase,
)
from costspan.wording import Wording, capitalised, figure, first_rows, percent

Grid: TypeAlias = list[list[str]]
"""A table of text cells, whose first row is the header."""
_MOST_COLUMNS = 4

Lines: TypeAlias = Sequence[Mapping[str, Any]]
"""A table of segments, as plain data."""


def basis(estimate: EstimateFigures, wording: Wording) -> str:
    """Say which rows the estimate rests on."""
    unseen = "unseen " * (estimate.rows_seen_in_training == 0)
    tested = f"From {estimate.profile.rows:,} {unseen}{wording.rows}: {estimate.scheme}."
    if (history := estimate.held_out.rows.history) is None:
        return tested
    return (
        f"{tested} Costs are counted on the {history.has_true_label.sum():,} that got "
        f"{history.observed_under!r}, since only their labels show the true class."
    )


def constant_phrases(estimate: EstimateFigures, wording: Wording) -> dict[str, str]:
    """Put each constant rule into words, under its name, and say if it breaks a limit."""
    realised = estimate.basis.realised
    broken = "a limit" if estimate.basis.limits.limits else "the promise"
    return {
        (name := realised.rule_name(action)): rule_phrase(name, realised.table, wording)
        + f", which breaks {broken}" * (not is_kept)
        for action, is_kept in enumerate(estimate.basis.constants_keep_limits.tolist())
    }


def cost_table(estimate: EstimateFigures, wording: Wording) -> Grid:
    """Tabulate the cost per row at the low, central and high costs."""
    table = estimate.basis.table
    values = _values(estimate, estimate.central)
    lines = [["Costs", *values, f"Cost per {wording.row}", "95% interval", "Best constant rule"]]
    for name in ("central",) if table.uncertainty.is_exact else ("low", "central", "high"):
        at = getattr(estimate, name)
        rule = constant_phrases(estimate, wording)[at.constant_rule]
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


def _values(estimate: EstimateFigures, at: CostEstimate) -> dict[str, float]:
    """Return the costs at a point under their headings, if they are few enough for a table."""
    if at.fn_cost is not None and at.fp_cost is not None:
        return {"Miss": at.fn_cost, "False alarm": at.fp_cost}
    if len(at.unknowns) > _MOST_COLUMNS:
        return {}
    stated = estimate.basis.table.stated
    headings = (unknown_phrase(name, stated).removeprefix("the cost of ") for name in at.unknowns)
    return dict(zip(headings, at.unknowns.values(), strict=True))


def alternatives_table(estimate: EstimateFigures, wording: Wording) -> Grid:
    """Tabulate what the model saves against each alternative. Equal ones are listed once."""
    table, volume = estimate.basis.table, estimate.volume
    lines: dict[str, list[str]] = {}
    for other in estimate.basis.advice.alternatives:
        name = alternative_phrase(other, table, estimate.basis.limits, wording)
        name += " (breaks a limit)" * (not other.keeps_limits)
        name += f" (on the {other.rows:,} new to both)" if other.rows else ""
        saving = wording.amount(other.saving * volume)
        interval = wording.between((other.low * volume, other.high * volume))
        lines.setdefault(name, [name, wording.amount(other.cost), saving, interval])
    saves = f"Saving on {wording.count(volume)}"
    return [["Alternative", f"Cost per {wording.row}", saves, "95% interval"], *lines.values()]


def unknowns_table(estimate: EstimateFigures, wording: Wording) -> Grid:
    """Tabulate the figures of each unknown for a period. It is empty unless there are several."""
    table, found = estimate.basis.table, estimate.basis.unknowns
    lines = [
        [
            unknown_phrase(name, table.stated),
            str(table.unknowns[name]),
            *("" if x is None else wording.amount(x * estimate.volume) for x in (mean, low, high)),
        ]
        for name, mean, _, low, high in found
    ]
    header = ["Unknown", "Range", "Worth finding out", "Saving at low end", "At high end"]
    return [header, *first_rows(lines)] if len(lines) > 1 else []


def outcome_table(estimate: EstimateFigures, wording: Wording) -> Grid:
    """Tabulate the rows of each class that got each action."""
    table, shares = estimate.basis.table, estimate.action_shares
    classes = [f"Class {label}" for label in table.classes.tolist()]
    return [["Action", f"Share of {wording.rows}", *classes]] + [
        [name, f"{shares[action]:.1%}", *(f"{n:,.0f}" for n in estimate.outcomes[action].values())]
        for action, name in action_names(table).items()
    ]


def worth_table(importances: Sequence[ColumnImportance], volume: int, wording: Wording) -> Grid:
    """Tabulate how much the cost of a period relies on each column."""
    lines = [
        [
            line.column,
            wording.amount(line.worth * volume),
            wording.between((line.low * volume, line.high * volume)),
            f"{line.changes * volume:,.0f}",
        ]
        for line in importances
    ]
    header = ["Column", "Extra cost if hidden", "95% interval", "Decisions changed"]
    return [header, *first_rows(lines)] if lines else []


def against_sentences(name: str, other: Against, volume: int, wording: Wording) -> str:
    """Say how the model compares with another system, over a period of ``volume`` rows."""
    (low, high), name = other.ci, system_phrase(name)
    if low > 0:
        verdict = f"The model beats {name}"
    elif high < 0:
        verdict = f"The model does worse than {name}"
    else:
        verdict = f"The model does not clearly differ from {name}"
    whose = "whose decisions cost"
    if other.read_as == "scores":
        whose = f"whose scores, with a rule made on other {wording.rows}, cost"
    whose += f" {wording.per_row(other.their_cost)}"
    if other.rows:
        ours = wording.amount(other.their_cost - other.difference)
        whose += f" on the {other.rows:,} that are new to both models, against {ours}"
    doubt = ", though that may be chance" * (low <= 0 <= high)
    effect = "save" if other.difference >= 0 else "lose"
    amount = wording.amount(abs(other.difference) * volume)
    sentences = [
        f"{verdict}, {whose}.",
        f"Switching to the model would {effect} about {amount}{doubt}.",
    ]
    if other.read_as == "model":
        sentences.append(f"It would change {percent(other.changed)} of the decisions.")
    if not other.keeps_limits:
        sentences.append("That system breaks a limit, so it does not count in the advice.")
    if other.implied_ratio is not None:
        sentences.append(
            f"The model would flag as many {wording.rows} if a miss cost "
            f"{figure(other.implied_ratio)} times a false alarm."
        )
    return " ".join(sentences)


def segment_tables(name: str, lines: Lines, table: CostTable, wording: Wording) -> list[Grid]:
    """Tabulate the segments and, where there are no error rates, who gets what in each class."""
    grids = [_segment_table(name, lines, table, wording)]
    return grids if table.has_flag else [*grids, _class_table(name, lines, table)]


def _class_table(name: str, lines: Lines, table: CostTable) -> Grid:
    """Tabulate each action's share of each class, with its ratio where segments clearly differ."""

    def cell(line: Mapping[str, Any], key: str) -> str:
        rate = _rate(*(line[f"rate_{key}{end}"] for end in ("", "_low", "_high")))
        ratio, low, high = (line[f"ratio_{key}{end}"] for end in ("", "_low", "_high"))
        return rate if ratio is None or low <= 1 <= high else f"{rate}, {ratio:.2g} times others"

    actions = table.actions.tolist()
    return [[name, "Class", *map(str, actions)]] + [
        [str(line["segment"]), str(label), *(cell(line, f"{own}_in_{label}") for own in actions)]
        for line in lines
        for label in table.classes.tolist()
    ]


def _segment_table(name: str, lines: Lines, table: CostTable, wording: Wording) -> Grid:
    """Tabulate the figures of each segment, with 95% intervals in brackets."""
    shares = {f"share_{action}": shown for action, shown in action_names(table).items()}
    shares = {key: shares.get(key, key) for key in lines[0] if key.startswith("share_")}
    rates = {
        key: heading
        for key, heading in (("recall", "Recall"), ("false_alarm_rate", "False alarms"))
        if any(line[key] is not None for line in lines)
    }
    header = [name, capitalised(wording.rows), *shares.values(), *rates.values()]
    return [[*header, f"Cost per {wording.row}"]] + [
        [
            str(line["segment"]),
            f"{line['rows']:,.0f}",
            *("" if line[key] is None else f"{line[key]:.1%}" for key in shares),
            *(_rate(line[key], line[f"{key}_low"], line[f"{key}_high"]) for key in rates),
            _cost(line["cost"], line["cost_low"], line["cost_high"], wording),
        ]
        for line in lines
    ]


def _rate(share: float | None, low: float, high: float) -> str:
    if share is None:
        return ""
    digits = 1 if high - low < 0.1 else 0
    return f"{share:.{digits}%} ({100 * low:.{digits}f} to {100 * high:.{digits}f})"


def _cost(cost: float | None, low: float, high: float, wording: Wording) -> str:
    return "" if cost is None else f"{wording.amount(cost)} ({figure(low)} to {figure(high)})"


def rates_sentences(estimate: EstimateFigures) -> list[str]:
    if (counts := estimate.counts) is None:
        return []
    table = estimate.basis.table
    action, label = table.actions.tolist()[table.preference[1]], table.pos_label
    get = f"get {action!r}" if table.stated.is_table else "are flagged"
    found = (
        (f"Recall, the share of class {label!r} that {get},", counts.recall, estimate.recall_ci),
        (
            f"Precision, the share of class {label!r} among those that {get},",
            counts.precision,
            estimate.precision_ci,
        ),
    )
    return [
        f"{name} is {share:.1%} (95% interval {ci[0]:.1%} to {ci[1]:.1%})."
        for name, share, ci in found
        if share is not None and ci is not None
    ]


def calibration_sentences(estimate: EstimateFigures) -> list[str]:
    if (found := estimate.calibration) is None:
        return []
    sentences = [f"The Brier score is {figure(found.brier)}."]
    if found.slope is not None:
        sentences.append(f"The calibration slope is {found.slope:.2f} (ideally 1).")
    if found.intercept is not None:
        sentences.append(f"The calibration intercept is {found.intercept:z.2f} (ideally 0).")
    return sentences
