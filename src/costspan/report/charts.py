"""Draw the report's charts, as images that need no file.

An image holds only lines and numbers. Its title, the names of its axes and its legend are text of
the page, where they wrap on any screen, in any script, and cover nothing.
"""

import base64
import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from costspan.evaluation.alternatives import Alternative
from costspan.plot import CalibrationDisplay, DecisionCurveDisplay, RocEnvelopeDisplay
from costspan.plot.display import BLUE, GREY, ORANGE
from costspan.report.limits import CapacityGains, capacity_gains, room_for
from costspan.report.view import EstimateView
from costspan.wording import capitalised

_MOST_UNKNOWNS, _MOST_CLASSES = 2, 7  # Each gets a chart, and the page must stay small.
_STYLE = {"svg.hashsalt": "costspan", "svg.fonttype": "none", "font.size": 12}


class LegendEntry(NamedTuple):
    """What a colour stands for. Its ``kind`` is solid, dashed, marker or area."""

    label: str
    colour: str
    kind: str


class Chart(NamedTuple):
    """An SVG image as a data URL, with a title that says what to see in it."""

    title: str
    source: str
    xlabel: str
    ylabel: str
    legend: list[LegendEntry]


def charts_by_section(view: EstimateView) -> dict[str, list[Chart]]:
    """Draw the charts that suit the estimate, each under the key of its section."""
    gains, best = capacity_gains(view), view.basis.advice.best
    unknowns = [own.unknown for own in view.basis.unknowns[:_MOST_UNKNOWNS]]
    return {
        "limits": [_capacity_chart(view, gains)] if gains else [],
        "unknowns": [_unknown_chart(view, name, best) for name in unknowns],
        "test": list(_technical_charts(view)),
    }


def _capacity_chart(view: EstimateView, found: CapacityGains) -> Chart:
    def draw(ax: Axes) -> None:
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.plot(found.sizes, found.gains, color=BLUE, linewidth=2.5, label="With that much room")
        ax.plot(found.now, 0, "D", color=ORANGE, label="Now")
        ax.set_xlabel(f"Room {room_for(view, found.limit, f'so many {view.wording.rows}')}")
        ax.set_ylabel(_amount_label(view, "Further saving"))

    most = view.wording.count(found.sizes[-1])
    if found.sizes[-1] <= found.now:
        return _chart(f"There is room enough, since only {most} gain from it", draw)
    if found.gains[-1] <= 0:
        return _chart("In the test, the most room would have saved no more", draw)
    return _chart(f"More room saves more, up to {most}", draw)


def _unknown_chart(view: EstimateView, name: str, best: Alternative | None) -> Chart:
    """Draw what the model and the best alternative cost along an unknown, on an axis from zero."""
    uncertainty, volume = view.basis.table.uncertainty, view.estimate.volume
    index, phrase = uncertainty.names.index(name), view.names.unknown(name)
    ends = [uncertainty.low[index], uncertainty.high[index]]
    terms = uncertainty.terms_at_ends(index)[::-1]
    own = terms @ view.basis.realised.own * volume
    theirs = None if best is None else terms @ best.coefficients * volume

    def draw(ax: Axes) -> None:
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.plot(ends, own, color=BLUE, linewidth=4, label="The model")
        if best is not None and theirs is not None:  # It is thin and dashed, so that both show.
            label = capitalised(view.alternative(best))
            ax.plot(ends, theirs, "--", color=ORANGE, linewidth=2, label=label)
        ax.set(
            xlabel=view.names.unknown(name, in_sentence=False), ylabel=_amount_label(view, "Cost")
        )

    if theirs is None:
        return _chart(f"How the model's cost moves with {phrase}", draw)
    at_low, at_high = np.where(np.isclose(theirs, own, rtol=1e-9, atol=0), 0, theirs - own)
    if at_low * at_high < 0:
        even = ends[0] + (ends[1] - ends[0]) * at_low / (at_low - at_high)
        side, value = "below" if at_low > 0 else "above", view.names.value(name, even, digits=3)
        return _chart(f"The model is cheaper only if {phrase} is {side} {value}", draw)
    is_cheaper = "cheaper" if at_low + at_high > 0 else "no cheaper"
    return _chart(f"The model is {is_cheaper} across the range of {phrase}", draw)


def _technical_charts(view: EstimateView) -> Iterator[Chart]:
    estimate, realised, names = view.estimate, view.basis.realised, view.names
    rows = realised.rows
    if realised.table.span is not None:
        title = "ROC curve: the nearer to the top left, the better the outcomes are told apart"
        yield _chart(title, RocEnvelopeDisplay(estimate.profile).plot)
    if realised.proba is not None:
        commonest = np.argsort(-rows.class_counts, kind="stable")[:_MOST_CLASSES]
        for label in [rows.pos_label] if rows.is_binary else rows.classes[commonest].tolist():
            title = (
                f"Calibration for '{names.classes[label]}': true probabilities lie on the diagonal"
            )
            yield _chart(title, partial(CalibrationDisplay.from_estimate, estimate, label=label))
    if view.basis.decision_curve is not None:
        title = "Decision curve: the model helps at the thresholds where its line is highest"
        chart = _chart(title, partial(DecisionCurveDisplay.from_estimate, estimate))
        row, positive = view.wording.row, names.classes[rows.pos_label]
        whom = {"Flag-all": f"every {row}", "Flag-none": f"no {row}"}
        legend = [
            own._replace(label=f"Taking {whom[own.label]} as '{positive}'")
            if own.label in whom
            else own
            for own in chart.legend
        ]
        yield chart._replace(ylabel=f"Net benefit per {row}", legend=legend)


def _amount_label(view: EstimateView, what: str) -> str:
    unit = f", in {view.wording.unit}" if view.wording.unit else ""
    return f"{what} on {view.period}{unit}"


def _chart(title: str, draw: Callable[..., object]) -> Chart:
    """Make a chart of what ``draw`` puts on the axes, which it gets as ``ax``."""
    drawing = io.BytesIO()
    with style.context(["default", _STYLE]):  # The user's own style is for the user's own plots.
        figure = Figure(figsize=(4.8, 2.9), layout="constrained")
        draw(ax=(ax := figure.subplots()))
        labels = ax.get_xlabel(), ax.get_ylabel()
        legend = list(map(_legend_entry, *ax.get_legend_handles_labels()))
        if drawn := ax.get_legend():
            drawn.remove()
        ax.set(xlabel="", ylabel="")
        ax.spines[["top", "right"]].set_visible(False)
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:z,.12g}"))
        # The margin is for a browser whose font is wider than Matplotlib's.
        figure.set_layout_engine("constrained", w_pad=0.12)
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    encoded = base64.b64encode(drawing.getvalue()).decode()
    return Chart(title, f"data:image/svg+xml;base64,{encoded}", *labels, legend)


def _legend_entry(handle: Artist | ErrorbarContainer, label: str) -> LegendEntry:
    if isinstance(handle, Patch):
        return LegendEntry(label, to_hex(handle.get_facecolor(), keep_alpha=True), "area")
    line = handle.lines[0] if isinstance(handle, ErrorbarContainer) else handle
    assert isinstance(line, Line2D)
    kind = {"-": "solid", "None": "marker"}.get(str(line.get_linestyle()), "dashed")
    return LegendEntry(label, to_hex(line.get_color()), kind)
