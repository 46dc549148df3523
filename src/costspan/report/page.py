"""One self-contained HTML page."""

import base64
import io
import os
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from matplotlib import rc_context
from matplotlib.figure import Figure

from costspan.costs import Cost
from costspan.evaluation.against import Against
from costspan.io.output import atomic
from costspan.metrics.estimate import HeldOutCosts
from costspan.metrics.profile import Confusion
from costspan.plot import (
    CalibrationDisplay,
    CostDisplay,
    DecisionCurveDisplay,
    RegretDisplay,
    RocEnvelopeDisplay,
)
from costspan.plot.display import Display
from costspan.report import evidence, words
from costspan.version import __version__

_MOST_CLASSES = 7  # Each gets a chart, which keeps the page small.
_NOTHING: Mapping[str, Any] = MappingProxyType({})


def write_report(
    path: str | os.PathLike[str],
    estimate: HeldOutCosts,
    *,
    title: str | None,
    facts: Sequence[str] = (),
    features: Sequence[str] = (),
    ignored: Mapping[str, str] = _NOTHING,
    segments: Mapping[str, evidence.Lines] = _NOTHING,
    against: Mapping[str, Against] = _NOTHING,
) -> None:
    """Write the page. All text is escaped, and the page refers to nothing outside itself."""
    page = _template("page.html").render(
        title=title or words.job_name(estimate._table),
        facts=facts,
        costs=words.costs_sentences(estimate._table.stated, estimate.prevalence),
        limits=words.limits_sentences(estimate._limits),
        findings=words.findings(estimate),
        rivals=[evidence.against_sentence(name, rival) for name, rival in against.items()],
        segments={name: evidence.segment_table(name, lines) for name, lines in segments.items()},
        quality=[evidence.rates_sentences(estimate), evidence.calibration_sentences(estimate)],
        cost_heading=words.cost_heading(estimate),
        table=words.cost_table(estimate),
        further_tables=words.further_tables(estimate),
        estimate=estimate,
        counts={} if estimate._table.stated.is_table else _counts(estimate.counts),
        pictures=_pictures(estimate),
        slider=None if estimate.span is None else slider_data(estimate),
        features=features,
        ignored=ignored,
        version=__version__,
    )
    with atomic(path) as stream:
        stream.write(page.encode(errors="replace"))


def summary_html(estimate: HeldOutCosts) -> str:
    """The findings and the table of costs, as a notebook shows them."""
    return _template("summary.html").render(
        findings=words.findings(estimate), table=words.cost_table(estimate), estimate=estimate
    )


def _template(name: str) -> Template:
    loader = PackageLoader("costspan.report", ".")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template(name)


def slider_data(estimate: HeldOutCosts) -> dict[str, Any]:
    """The figures for every position of the sliders, so that the page itself computes nothing."""

    def stops(cost: Cost, count: int) -> list[float]:
        return np.linspace(cost.low, cost.high, count if cost.low < cost.high else 1).tolist()

    def cell(fn: float, fp: float) -> dict[str, str]:
        rule = estimate.what_if(span.at(fn, fp))
        shown = {"miss": f"{fn:.6g}", "alarm": f"{fp:.6g}", "threshold": _shown(rule.threshold)}
        return shown | {"cost": words.figure(rule.cost)} | _counts(rule.counts)

    given = estimate._table.plain_span("The sliders")
    span = given.explored()
    misses, alarms = stops(span.fn, 41), stops(span.fp, 21)
    start = [
        int(np.abs(np.subtract(s, c.centre)).argmin())
        for s, c in ((misses, given.fn), (alarms, span.fp))
    ]
    return {
        "fn": misses,
        "fp": alarms,
        "start": start,
        "cells": [[cell(fn, fp) for fp in alarms] for fn in misses],
    }


def _shown(threshold: float | None) -> str:
    if threshold is None:
        return "set by the limits"
    return "flag none" if threshold == np.inf else f"{threshold:.4g}"


def _counts(counts: Confusion | None) -> dict[str, str]:
    if counts is None:
        return {}
    return {name: f"{count:,.0f}" for name, count in counts._asdict().items()}


def _pictures(estimate: HeldOutCosts) -> dict[str, str]:
    """Those that have a meaning for these costs."""
    profile, table, ledger = estimate.profile, estimate._table, estimate._ledger
    displays: dict[str, Display] = {}
    if table.span is not None or not table.box.is_exact:
        by_price = (name for name in estimate.price_by_unknown if name in table.box.varying_names)
        unknown = None if table.span is not None else next(by_price, None)
        displays["Cost across the range"] = CostDisplay(profile, unknown)
        if table.has_flag and not table.varies_by_row:
            displays["Regret against the best threshold"] = RegretDisplay(profile, unknown)
    if table.span is not None:
        displays["ROC envelope"] = RocEnvelopeDisplay(profile)
    if ledger.proba is not None:
        rows = ledger.rows
        commonest = np.argsort(-rows.class_counts, kind="stable")[:_MOST_CLASSES]
        for column in [table.pos_column] if rows.is_binary else commonest:
            title = "Calibration" if rows.is_binary else f"Calibration of {rows.classes[column]}"
            displays[title] = CalibrationDisplay(
                rows.codes == column, ledger.proba[:, column], rows.weight
            )
    if estimate._decision_curve is not None:
        displays["Decision curve"] = DecisionCurveDisplay._of(estimate)
    return {title: _svg(display) for title, display in displays.items()}


def _svg(display: Display) -> str:
    figure, drawing = Figure(figsize=(5.4, 3.7), layout="constrained"), io.BytesIO()
    display.plot(figure.subplots())
    with rc_context({"svg.hashsalt": "costspan"}):
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
