"""Lay out an estimate's report as a page, or for a notebook."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from costspan.evaluation.figures import EstimateFigures
from costspan.report import details
from costspan.report.charts import charts_by_section
from costspan.report.document import Document
from costspan.report.html import rendered, write_page
from costspan.report.segments import Segment
from costspan.report.sliders import slider_data
from costspan.report.view import EstimateView
from costspan.wording import Wording, in_turn


def write_report(
    path: str | os.PathLike[str],
    estimate: EstimateFigures,
    wording: Wording,
    title: str | None,
    by_column: Mapping[str, Sequence[Segment]],
) -> None:
    """Write the page. ``by_column`` has the segments to show, under what divides them."""
    view = EstimateView(estimate, wording)
    document = details.estimate_document(view, by_column, view.basis.importances)
    write_page(
        path,
        title=title or _default_title(view),
        document=_with_inputs(document, view),
        charts=charts_by_section(view),
        sliders=slider_data(view),
    )


def notebook_html(estimate: EstimateFigures) -> str:
    """Return the report without its charts and without the importances, which are slow."""
    view = EstimateView(estimate, estimate.basis.wording)
    document = details.estimate_document(view, {}, ())
    return rendered("notebook.html", document=_with_inputs(document, view))


def _with_inputs(document: Document, view: EstimateView) -> Document:
    return replace(document, details=[*document.details, details.inputs(view)])


def _default_title(view: EstimateView) -> str:
    names = view.names
    if names.table.only_flags:
        return f"Flagging {view.wording.rows} as '{names.classes[names.table.pos_label]}'"
    quoted = [f"'{name}'" for name in names.actions.values()]
    return f"Choosing among {in_turn(quoted) if len(quoted) < 6 else f'{len(quoted)} actions'}"
