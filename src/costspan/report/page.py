"""An estimate's report: a brief for the person who decides, and then the evidence."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from costspan.evaluation.against import Against
from costspan.evaluation.held_out_costs import HeldOutCosts
from costspan.evaluation.worth import Worth
from costspan.report import tables, words
from costspan.report.brief import Summary
from costspan.report.charts import Charts
from costspan.report.html import rendered, write_page
from costspan.report.sliders import slider_data
from costspan.wording import Wording, percent


@dataclass(frozen=True)
class Extras:
    """What the page shows beside the estimate's own figures."""

    facts: Sequence[str] = ()
    features: Sequence[str] = ()
    ignored: Mapping[str, str] = field(default_factory=dict)
    worths: Sequence[Worth] = ()
    segments: Mapping[str, tables.Lines] = field(default_factory=dict)
    against: Mapping[str, Against] = field(default_factory=dict)


def write_report(
    path: str | os.PathLike[str],
    estimate: HeldOutCosts,
    title: str | None,
    wording: Wording,
    extras: Extras,
) -> None:
    table = estimate._table
    write_page(
        path,
        "page.html",
        title=title or words.job_name(table, wording),
        estimate=estimate,
        wording=wording,
        percent=percent,
        extras=extras,
        brief=Summary(estimate, wording, extras.worths),
        basis=tables.basis(estimate, wording),
        alternatives=[tables.against_sentence(*rival, wording) for rival in extras.against.items()],
        sliders=slider_data(estimate, wording),
        is_calibrated=estimate._realised.proba is not None,
        charts=Charts(estimate, wording),
        segments={
            name: tables.segment_table(name, lines, table, wording)
            for name, lines in extras.segments.items()
        },
        outcomes=tables.outcome_table(estimate, wording),
        costs=tables.cost_table(estimate, wording),
        prices=tables.price_table(estimate, wording),
        worths=tables.worth_table(extras.worths, estimate.volume, wording),
        quality=[*tables.rates_sentences(estimate), *tables.calibration_sentences(estimate)],
        facts=extras.facts or [f"{estimate._data.describe(wording.rows)}."],
        left_out=[f"{name} ({reason})" for name, reason in extras.ignored.items()],
        terms=[
            *words.costs_sentences(table.stated, estimate.prevalence, wording),
            *words.limits_sentences(estimate._limits, wording),
        ],
    )


def summary_html(estimate: HeldOutCosts, wording: Wording) -> str:
    """The brief and the table of costs, as a notebook shows them."""
    return rendered(
        "summary.html",
        sentences=Summary(estimate, wording).sentences(),
        costs=tables.cost_table(estimate, wording),
        basis=tables.basis(estimate, wording),
    )
