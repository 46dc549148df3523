"""The page's charts, each as an image that needs no file."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from costspan.evaluation.figures import EstimateFigures
from costspan.io.output import for_terminal
from costspan.plot import CalibrationDisplay, DecisionCurveDisplay, RocEnvelopeDisplay
from costspan.plot.display import BLUE, GREEN, LEGEND, ORANGE
from costspan.report.words import capitalised, rule_phrase, unknown_phrase
from costspan.wording import Wording

_MOST_UNKNOWNS, _MOST_CLASSES = 2, 7  # Each gets a chart, and the page must stay small.
_POINTS = 41
_LONGEST_LABEL = 48


class Chart(NamedTuple):
    title: str
    source: str


@dataclass(frozen=True)
class Charts:
    """Each method gives those that have a meaning for the estimate's costs."""

    estimate: EstimateFigures
    wording: Wording

    def of_capacity(self) -> Iterator[Chart]:
        if self.estimate.basis.capacity_curve is not None:
            yield _chart("Cost against capacity", self._draw_capacity)

    def of_unknowns(self) -> Iterator[Chart]:
        table = self.estimate.basis.table
        varying = table.uncertainty.varying_names
        by_price = [name for name in self.estimate.price_by_unknown if name in varying]
        for name in (by_price or varying)[:_MOST_UNKNOWNS]:
            title = f"As {unknown_phrase(name, table.stated)} varies"
            yield _chart(title, partial(self._draw_unknown, name))

    def technical(self) -> Iterator[Chart]:
        estimate, realised = self.estimate, self.estimate.basis.realised
        rows = realised.rows
        if realised.table.span is not None:
            yield _chart("ROC envelope", RocEnvelopeDisplay(estimate.profile).plot)
        if realised.proba is not None:
            commonest = np.argsort(-rows.class_counts, kind="stable")[:_MOST_CLASSES]
            for column in [realised.table.pos_column] if rows.is_binary else commonest:
                shown = CalibrationDisplay(
                    rows.codes == column, realised.proba[:, column], rows.weight
                )
                yield _chart(f"Calibration for class {rows.classes[column]}", shown.plot)
        if estimate.basis.decision_curve is not None:
            yield _chart("Decision curve", self._draw_decision_curve)

    def _draw_capacity(self, ax: Axes) -> None:
        estimate, curve = self.estimate, self.estimate.basis.capacity_curve
        assert curve is not None and estimate.basis.realised.capacity is not None
        action = estimate.basis.realised.capacity.action
        taken = list(estimate.action_shares.values())[action] * estimate.volume
        ax.plot(*curve, color=BLUE, linewidth=2.5, label="With that many places")
        ax.plot(taken, estimate.totals.cost, "D", color=ORANGE, label=f"Now: {taken:,.0f}")
        self._finish(ax, f"Places for {estimate.basis.table.actions[action]}")

    def _draw_unknown(self, name: str, ax: Axes) -> None:
        estimate, realised = self.estimate, self.estimate.basis.realised
        table, uncertainty = realised.table, realised.table.uncertainty
        place = uncertainty.names.index(name)
        high, low = uncertainty.corners([place])
        points = np.linspace(low, high, _POINTS)
        terms, x = uncertainty.terms(points), points[:, place]
        ax.plot(x, terms @ realised.own * estimate.volume, color=BLUE, lw=2.5, label="The model")
        anew = [realised.outcomes.total(estimate.basis.decide_for(at)[1]) @ at for at in terms]
        label = "Deciding anew for that value"
        ax.plot(x, np.multiply(anew, estimate.volume), "--", color=GREEN, label=label)
        constants = terms @ realised.outcomes.constants.T
        best = {realised.rule_name(realised.best_constant(at)) for at in terms}
        label = "The best constant rule"
        if len(best) == 1:
            label = capitalised(rule_phrase(best.pop(), table, self.wording))
        ax.plot(x, constants.min(axis=1) * estimate.volume, color=ORANGE, label=_label(label))
        self._finish(ax, unknown_phrase(name, table.stated))

    def _draw_decision_curve(self, ax: Axes) -> None:
        DecisionCurveDisplay.from_estimate(self.estimate, ax=ax)
        row, label = self.wording.row, self.estimate.basis.table.pos_label
        ours = {
            "Flag-all": f"Taking every {row} as {label}",
            "Flag-none": f"Taking none as {label}",
        }
        lines, labels = ax.get_legend_handles_labels()
        ax.legend(lines, [_label(ours.get(own, own)) for own in labels], **LEGEND)
        ax.set_ylabel(_label(f"Net benefit per {row}"))

    def _finish(self, ax: Axes, across: str) -> None:
        unit = f", {self.wording.unit}" if self.wording.unit else ""
        period = self.wording.count(self.estimate.volume)
        ax.set(xlabel=_label(across), ylabel=_label(f"Cost for {period}{unit}"))
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:z,.12g}"))
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(**LEGEND)


def _label(text: str) -> str:
    printable = for_terminal(text).encode(errors="replace").decode()
    if len(printable) <= _LONGEST_LABEL:
        return printable
    return printable[: _LONGEST_LABEL - 1] + "…"


def _chart(title: str, draw: Callable[[Axes], object]) -> Chart:
    drawing = io.BytesIO()
    with (
        # Text is left to the browser, whose fonts have every script, and is never mathematics.
        rc_context({"svg.hashsalt": "costspan", "svg.fonttype": "none", "text.parse_math": False}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(4.8, 3.3), layout="constrained")
        draw(figure.subplots())
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    return Chart(
        title, "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
    )
