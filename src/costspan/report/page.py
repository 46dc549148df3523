"""Write an estimate's report: a summary for the person who decides, and then the evidence."""

import os
from collections.abc import Mapping

from costspan.evaluation.figures import EstimateFigures
from costspan.report import tables, words
from costspan.report.brief import Summary
from costspan.report.charts import Charts, slider_data
from costspan.report.html import rendered, write_page
from costspan.report.limits import LimitsSummary
from costspan.wording import Wording, percent


def write_report(
    path: str | os.PathLike[str],
    estimate: EstimateFigures,
    title: str | None,
    wording: Wording,
    segments: Mapping[str, tables.Lines],
) -> None:
    """Write the page. ``segments`` are tables to show, each under its name."""
    basis, table = estimate.basis, estimate.basis.table
    write_page(
        path,
        "page.html",
        title=title or words.job_name(table, wording),
        estimate=estimate,
        wording=wording,
        percent=percent,
        features=basis.features,
        brief=Summary(estimate, wording, basis.importances),
        basis=tables.basis(estimate, wording),
        alternatives=tables.alternatives_table(estimate, wording),
        limits=LimitsSummary(estimate, wording).table(),
        sliders=slider_data(estimate, wording),
        is_calibrated=basis.realised.proba is not None,
        charts=Charts(estimate, wording),
        segments={
            name: tables.segment_tables(name, lines, table, wording)
            for name, lines in segments.items()
        },
        outcomes=tables.outcome_table(estimate, wording),
        costs=tables.cost_table(estimate, wording),
        prices=tables.unknowns_table(estimate, wording),
        worths=tables.worth_table(basis.importances, estimate.volume, wording),
        quality=[*tables.rates_sentences(estimate), *tables.calibration_sentences(estimate)],
        facts=basis.facts or [f"{basis.rows.describe(wording.rows)}."],
        left_out=[f"{name} ({reason})" for name, reason in basis.ignored.items()],
        terms=[
            *words.costs_sentences(table.stated, estimate.prevalence, wording),
            *words.limits_sentences(basis.limits, wording),
        ],
    )


def summary_html(estimate: EstimateFigures, wording: Wording) -> str:
    """Return the summary and the table of costs, as a notebook shows them."""
    return rendered(
        "summary.html",
        sentences=Summary(estimate, wording).sentences(),
        notices=estimate.notices,
        alternatives=tables.alternatives_table(estimate, wording),
        costs=tables.cost_table(estimate, wording),
        basis=tables.basis(estimate, wording),
    )
