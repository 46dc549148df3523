"""Tabulate an estimate's segments, and say where one clearly suffers more errors than the rest."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from scipy.special import ndtri

from costspan.evaluation.error_rates import ErrorRate
from costspan.metrics.intervals import Z
from costspan.report.document import Section, TextTable
from costspan.report.view import EstimateView
from costspan.wording import capitalised, percent, percents, rows_figure

Segment: TypeAlias = Mapping[str, Any]
"""One row of the table that ``Estimate.by`` returns."""

_FALSE_FINDINGS = 0.05  # The chance of naming any segment of a column if they are all alike.
_LEAST_RATIO = 1.25  # A smaller excess is not worth a sentence, as in the four-fifths rule.
_MOST_FINDINGS, _MOST_ERRORS = 3, 4


def unequal_errors(view: EstimateView, column: str, segments: Sequence[Segment]) -> list[str]:
    """For each kind of error, name the segment that most clearly has more of it, if any does."""
    errors = [error for error in view.errors if error.rows]
    # Each segment is tested for each error, so the bar rises with their number (Bonferroni).
    needed = -ndtri(_FALSE_FINDINGS / max(len(segments) * len(errors), 2))
    found = (own for error in errors for own in _excesses(view, column, segments, error, needed))
    return [sentence for _, sentence in sorted(found, reverse=True)[:_MOST_FINDINGS]]


def section(
    view: EstimateView,
    index: int,
    column: str,
    segments: Sequence[Segment],
    sentences: Sequence[str],
) -> Section:
    """Tabulate one column's segments, below the ``sentences`` of :func:`unequal_errors`."""
    return Section(
        f"segments-{index}",
        f"By {column}",
        sentences or ["No group suffers clearly more errors than the others."],
        [_actions_table(view, column, segments), _errors_table(view, column, segments)],
        f"The groups add up to {view.period}. The ranges in brackets allow for chance (they are "
        "95% intervals), and are wide for a small group.",
    )


def _key(error: ErrorRate) -> str:
    return f"{error.action}_in_{error.label}"


def _excesses(
    view: EstimateView, column: str, segments: Sequence[Segment], error: ErrorRate, needed: float
) -> Iterator[tuple[float, str]]:
    """Yield the z-score and the sentence of the clearest excess of one error, if it is clear."""
    key, names = _key(error), view.names
    scores = {index: _z_score(key, own, segments) for index, own in enumerate(segments)}
    clearest = max(scores, key=scores.__getitem__)
    if scores[clearest] > needed:
        segment = segments[clearest]
        rate = segment[f"rate_{key}"]
        others = rate / (segment[f"ratio_{key}"] or math.inf)
        verb = names.verb([names.index_of(error.action)], error.label)
        sentence = (
            f"Where {column} is '{segment['segment']}', it would {verb} {percent(rate)} of the "
            f"{view.wording.rows} with {names.outcome(error.label)}, against {percent(others)} "
            "elsewhere."
        )
        yield scores[clearest], sentence


def _z_score(key: str, segment: Segment, segments: Sequence[Segment]) -> float:
    """Return by how many standard errors a segment's rate exceeds that of all the other rows."""
    ratio, low = segment[f"ratio_{key}"], segment[f"ratio_{key}_low"]
    if ratio is not None:
        is_large = ratio >= _LEAST_RATIO and 0 < low < ratio
        return Z * math.log(ratio) / math.log(ratio / low) if is_large else 0.0
    # There is no ratio to a rate of zero, so the margins of the two rates are joined instead.
    highs = [own[f"rate_{key}_high"] for own in segments if own is not segment]
    rate, margin = segment[f"rate_{key}"], min(filter(None, highs), default=None)
    return (
        Z * rate / math.hypot(rate - segment[f"rate_{key}_low"], margin) if rate and margin else 0.0
    )


def _actions_table(view: EstimateView, column: str, segments: Sequence[Segment]) -> TextTable:
    wording, labels = view.wording, view.basis.table.actions.tolist()
    scale = view.estimate.volume / sum(own["rows"] for own in segments)

    def row(segment: Segment) -> list[str]:
        shares = (segment[f"share_{labels[action]}"] for action in view.names.actions)
        cost, ends = segment["cost"], (segment["cost_low"], segment["cost_high"])
        return [
            str(segment["segment"]),
            rows_figure(segment["rows"] * scale),
            *("" if share is None else percent(share) for share in shares),
            "" if cost is None else f"{wording.amount(cost)} ({wording.between(ends)})",
        ]

    given = (f"Given '{name}'" for name in view.names.actions.values())
    return [
        [column, capitalised(wording.rows), *given, f"Cost per {wording.row}"],
        *map(row, segments),
    ]


def _errors_table(view: EstimateView, column: str, segments: Sequence[Segment]) -> TextTable:
    """Tabulate the rates of the errors that cost most in all."""
    names = view.names
    errors = sorted(view.errors, key=lambda error: -error.cost)[:_MOST_ERRORS]

    def heading(error: ErrorRate) -> str:
        action = names.index_of(error.action)
        what = f"given '{names.actions[action]}'"
        if names.table.only_flags:
            what = "flagged" if action == names.table.flag else "not flagged"
        return f"Share of '{names.classes[error.label]}' {what}"

    def cell(segment: Segment, error: ErrorRate) -> str:
        rate, low, high = (segment[f"rate_{_key(error)}{end}"] for end in ("", "_low", "_high"))
        return "" if rate is None else "{} ({} to {})".format(*percents(rate, low, high))

    rows = [[str(own["segment"]), *(cell(own, error) for error in errors)] for own in segments]
    return [[column, *map(heading, errors)], *rows] if errors else []
