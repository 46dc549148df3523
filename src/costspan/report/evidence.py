"""The words and tables for segments, other systems and the probabilities' quality."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from costspan.evaluation.against import Against
from costspan.metrics.estimate import HeldOutCosts
from costspan.report.words import between, figure

Lines: TypeAlias = Sequence[Mapping[str, Any]]
"""A table of segments, as plain data."""


def against_sentence(name: str, rival: Against) -> str:
    low, high = rival.ci
    if low > 0:
        verdict = f"The model beats {name}"
    elif high < 0:
        verdict = f"The model does worse than {name}"
    else:
        verdict = f"The model does not clearly differ from {name}"
    whose = "whose decisions cost"
    if rival.read_as == "scores":
        whose = "whose scores, with a rule made on other rows, cost"
    return (
        f"{verdict}, {whose} {figure(rival.their_cost)} per row. That minus the model's cost is "
        f"{figure(rival.difference)} (95% interval {between(rival.ci)})."
    )


def segment_table(name: str, lines: Lines) -> list[list[str]]:
    """The figures in brackets are 95% intervals."""
    shares = [key for key in lines[0] if key.startswith("share_")]
    rates = {
        key: heading
        for key, heading in (("recall", "Recall"), ("false_alarm_rate", "False alarms"))
        if any(line[key] is not None for line in lines)
    }
    actions = [f"Decided {key.removeprefix('share_')!r}" for key in shares]
    return [[name, "Rows", *actions, *rates.values(), "Cost per row"]] + [
        [
            str(line["segment"]),
            f"{line['rows']:,}",
            *("" if line[key] is None else f"{line[key]:.1%}" for key in shares),
            *(_rate(line[key], line[f"{key}_low"], line[f"{key}_high"]) for key in rates),
            _cost(line["cost"], line["cost_low"], line["cost_high"]),
        ]
        for line in lines
    ]


def _rate(share: float | None, low: float, high: float) -> str:
    if share is None:
        return ""
    digits = 1 if high - low < 0.1 else 0
    return f"{share:.{digits}%} ({100 * low:.{digits}f} to {100 * high:.{digits}f})"


def _cost(cost: float | None, low: float, high: float) -> str:
    return "" if cost is None else f"{figure(cost)} ({between((low, high))})"


def rates_sentences(estimate: HeldOutCosts) -> list[str]:
    if (counts := estimate.counts) is None:
        return []
    found = (
        ("Recall, the share of positives that are flagged,", counts.recall, estimate.recall_ci),
        ("Precision, the share of flags that are right,", counts.precision, estimate.precision_ci),
    )
    return [
        f"{name} is {share:.1%} (95% interval {ci[0]:.1%} to {ci[1]:.1%})."
        for name, share, ci in found
        if share is not None and ci is not None
    ]


def calibration_sentences(estimate: HeldOutCosts) -> list[str]:
    if (found := estimate.calibration) is None:
        return []
    sentences = [f"The Brier score is {figure(found.brier)}."]
    if found.slope is not None:
        sentences.append(f"The calibration slope is {found.slope:.2f} (ideally 1).")
    if found.intercept is not None:
        sentences.append(f"The calibration intercept is {found.intercept:z.2f} (ideally 0).")
    return sentences
