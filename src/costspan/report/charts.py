"""The report's charts, as images that need no file, and the data behind its sliders.

The sliders' data holds nothing about any one row. What fixed decisions cost is a sum of products of
the unknowns, which the page works out. Deciding anew needs the rows, so that is done here, for as
many positions of the sliders as there is room for.
"""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from costspan.arrays import Array
from costspan.costs import CostTable
from costspan.costs.action_costs import ActionCosts
from costspan.evaluation.figures import EstimateFigures
from costspan.evaluation.limit_usage import LimitFigures
from costspan.io.output import for_terminal
from costspan.plot import CalibrationDisplay, DecisionCurveDisplay, RocEnvelopeDisplay
from costspan.plot.display import BLUE, GREEN, LEGEND, ORANGE
from costspan.policy.limits.capacity import Capacity
from costspan.report.tables import constant_phrases
from costspan.report.words import (
    action_names,
    alternative_phrase,
    unknown_phrase,
)
from costspan.wording import Wording, in_turn, whole_rows

_MOST_UNKNOWNS, _MOST_CLASSES = 2, 7  # Each gets a chart, and the page must stay small.
_POINTS, _POINTS_BY_PRICES = 41, 5  # Deciding anew is far slower where it needs prices.
_LONGEST_LABEL = 48

_STOPS = (41, 21, 11, 9, 7, 5, 3)
_STOPS_ALONE = 5  # Where there are too many sliders to be moved together.
_MOST_POSITIONS, _LEAST_POSITIONS = 3200, 250
_POSITIONS_BY_PRICES, _ROWS_BY_PRICES = (9, 50), 100_000  # The same, where deciding needs prices.
_MOST_ROWS_DECIDED = 20_000_000


class Chart(NamedTuple):
    """A title, and an SVG image as a data URL."""

    title: str
    source: str


@dataclass(frozen=True)
class Charts:
    """Makes an estimate's charts. Each method yields only those that suit the estimate's costs."""

    estimate: EstimateFigures
    wording: Wording

    def of_capacity(self) -> Iterator[Chart]:
        figures = self.estimate.basis.limit_figures
        if figures and figures.capacity is not None:
            yield _chart(
                "Cost against capacity", partial(self._draw_capacity, figures, figures.capacity)
            )

    def of_unknowns(self) -> Iterator[Chart]:
        table = self.estimate.basis.table
        for name, *_ in self.estimate.basis.unknowns[:_MOST_UNKNOWNS]:
            title = f"As {unknown_phrase(name, table.stated)} varies"
            yield _chart(title, partial(self._draw_unknown, name))

    def technical(self) -> Iterator[Chart]:
        estimate, realised = self.estimate, self.estimate.basis.realised
        rows = realised.rows
        if realised.table.span is not None:
            yield _chart("ROC envelope", RocEnvelopeDisplay(estimate.profile).plot)
        if realised.proba is not None:
            commonest = np.argsort(-rows.class_counts, kind="stable")[:_MOST_CLASSES]
            for label in [rows.pos_label] if rows.is_binary else rows.classes[commonest].tolist():
                draw = partial(CalibrationDisplay.from_estimate, estimate, label=label)
                yield _chart(f"Calibration for class {label}", draw)
        if estimate.basis.decision_curve is not None:
            yield _chart("Decision curve", self._draw_decision_curve)

    def _draw_capacity(self, figures: LimitFigures, index: int, ax: Axes) -> None:
        limit, curve = figures.applied.limits[index], figures.capacity_curve
        assert isinstance(limit, Capacity) and curve is not None
        now = min(figures.places, curve.capacity.max(initial=0))
        ax.plot(*curve, color=BLUE, linewidth=2.5, label="With that many places")
        ax.plot(
            now, self.estimate.totals.cost, "D", color=ORANGE, label=f"Now: {round(now, 1):,.12g}"
        )
        per = f" per {in_turn(limit.per_columns)}" if limit.per_columns else ""
        self._finish(ax, f"Places for {in_turn(map(str, limit.actions), 'or')}{per}")

    def _draw_unknown(self, name: str, ax: Axes) -> None:
        estimate, realised = self.estimate, self.estimate.basis.realised
        table, uncertainty = realised.table, realised.table.uncertainty
        index = uncertainty.names.index(name)
        high, low = uncertainty.corners([index])
        points = np.linspace(
            low, high, _POINTS_BY_PRICES if realised.outcomes.needs_prices else _POINTS
        )
        terms, x = uncertainty.terms(points), points[:, index]
        ax.plot(x, terms @ realised.own * estimate.volume, color=BLUE, lw=2.5, label="The model")
        anew = [
            realised.outcomes.total_of_shares(estimate.basis.decide_for(at)[1]) @ at for at in terms
        ]
        label = "Deciding anew for that value"
        ax.plot(x, np.multiply(anew, estimate.volume), "--", color=GREEN, label=label)
        if (best := estimate.basis.advice.best) is not None:
            name_of_best = alternative_phrase(best, table, estimate.basis.limits, self.wording)
            label = _label(f"Alternative: {name_of_best}")
            ax.plot(x, terms @ best.coefficients * estimate.volume, color=ORANGE, label=label)
        self._finish(ax, unknown_phrase(name, table.stated))

    def _draw_decision_curve(self, ax: Axes) -> None:
        DecisionCurveDisplay.from_estimate(self.estimate, ax=ax)
        row, label = self.wording.row, self.estimate.basis.table.pos_label
        whom = {"Flag-all": f"every {row}", "Flag-none": "none"}
        renamed = {rule: f"Taking {taken} as {label}" for rule, taken in whom.items()}
        lines, labels = ax.get_legend_handles_labels()
        ax.legend(lines, [_label(renamed.get(own, own)) for own in labels], **LEGEND)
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
    """Make the user's text safe and short enough for a chart."""
    printable = for_terminal(text).encode(errors="replace").decode()
    if len(printable) <= _LONGEST_LABEL:
        return printable
    return printable[: _LONGEST_LABEL - 1] + "…"


def _chart(title: str, draw: Callable[..., object]) -> Chart:
    """Make a chart of what ``draw`` puts on the axes, which it gets as ``ax``."""
    drawing = io.BytesIO()
    with (
        # Text is left to the browser, whose fonts have every script, and is never mathematics.
        rc_context({"svg.hashsalt": "costspan", "svg.fonttype": "none", "text.parse_math": False}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(4.8, 3.3), layout="constrained")
        draw(ax=figure.subplots())
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    encoded = base64.b64encode(drawing.getvalue()).decode()
    return Chart(title, f"data:image/svg+xml;base64,{encoded}")


def slider_data(estimate: EstimateFigures, wording: Wording) -> dict[str, Any] | None:
    """Return the data for the page's script, with amounts for one period, or None if no slider."""
    table, realised, volume = estimate.basis.table, estimate.basis.realised, estimate.volume
    uncertainty, ranges = table.uncertainty, _ranges(table)
    if not ranges:
        return None
    names = [own.unknown for own in estimate.basis.unknowns] or list(ranges)
    indices = [uncertainty.names.index(name) for name in names]
    count, positions = _positions(len(names), realised.outcomes)
    stops = np.array([_stops(*ranges[name], count) for name in names])

    def point_at(values: Array | float) -> Array:
        point = uncertainty.centre.copy()
        point[indices] = values
        return point

    fixed = uncertainty.terms(point_at(1.0)) * volume
    constants, best = realised.outcomes.constants * fixed, estimate.basis.advice.best
    return {
        "sliders": [
            {"label": unknown_phrase(name, table.stated), "stops": own.tolist()}
            for name, own in zip(names, stops, strict=True)
        ],
        "products": [np.flatnonzero(holds).tolist() for holds in uncertainty.holds[:, indices]],
        "model": (realised.own * fixed).tolist(),
        "nothing": constants[realised.idle_action].tolist(),
        "alternative": None if best is None or best.rule else (best.coefficients * fixed).tolist(),
        "constants": [
            {
                "name": constant_phrases(estimate, wording)[realised.rule_name(action)],
                "cost": constants[action].tolist(),
            }
            for action in table.preference
        ],
        "actions": list(action_names(table).values()),
        "anew": {
            ",".join(map(str, at)): _anew(estimate, point_at(stops[np.arange(len(names)), at]))
            for at in positions
        },
        "volume": volume,
        "affixes": wording.affixes,
    }


def _ranges(table: CostTable) -> dict[str, tuple[float, float, float]]:
    """Return each slider's low end, centre and high end. Exact costs get a slider for a miss."""
    if table.uncertainty.is_exact and table.span is not None:
        explored = table.span.explored().fn
        return {table.four_names[0]: (explored.low, table.span.fn.centre, explored.high)}
    costs = {name: table.unknowns[name] for name in table.uncertainty.varying_names}
    return {name: (cost.low, cost.centre, cost.high) for name, cost in costs.items()}


def _stops(low: float, centre: float, high: float, count: int) -> Array:
    half = count // 2 + 1
    return np.r_[np.linspace(low, centre, half), np.linspace(centre, high, half)[1:]]


def _positions(sliders: int, costs: ActionCosts) -> tuple[int, list[tuple[int, ...]]]:
    """Return the number of stops on each slider, and the combinations of stops to decide for."""
    most = np.clip(_MOST_ROWS_DECIDED // len(costs), _LEAST_POSITIONS, _MOST_POSITIONS)
    if costs.needs_prices:
        most = np.clip(_ROWS_BY_PRICES // len(costs), *_POSITIONS_BY_PRICES)
    for count in _STOPS:
        if count**sliders <= most and (sliders == 1 or count < _STOPS[0]):
            return count, list(product(range(count), repeat=sliders))
    middle = (_STOPS_ALONE // 2,) * sliders
    alone = product(
        range(min(sliders, max(most, _LEAST_POSITIONS) // _STOPS_ALONE)), range(_STOPS_ALONE)
    )
    moved = ((*middle[:k], stop, *middle[k + 1 :]) for k, stop in alone)
    return _STOPS_ALONE, list(dict.fromkeys(moved))


def _anew(estimate: EstimateFigures, point: Array) -> list[float | str | None]:
    """Decide anew at a point. Return the cost, any threshold, and the rows that get each action."""
    table, volume = estimate.basis.table, estimate.volume
    terms = table.uncertainty.terms(point)
    threshold, by_row = estimate.basis.decide_for(terms)
    cost = float(estimate.basis.realised.outcomes.total_of_shares(by_row) @ terms) * volume
    by_action = np.average(by_row, axis=1, weights=estimate.basis.limit_size).tolist()
    shares = dict(zip(table.actions.tolist(), by_action, strict=True))
    shown = None if threshold is None or threshold == np.inf else f"{threshold:.4g}"
    counts = whole_rows([shares[action] for action in action_names(table)], volume)
    return [float(f"{cost:.12g}"), shown, *counts]
