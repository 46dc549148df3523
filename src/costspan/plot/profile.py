"""Pictures of a cost profile."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from costspan.arrays import Array
from costspan.assessment.sample import decisions
from costspan.costs import COST_NAMES, Costs
from costspan.estimators.wrapping import final_step
from costspan.evaluation.profile import CostProfile, cost_profile
from costspan.plot.display import BLUE, GREEN, GREY, ORANGE, ROC_AXES, Display


class ProfileDisplay(Display):
    def __init__(self, profile: CostProfile) -> None:
        self.profile = profile

    @classmethod
    def from_predictions(
        cls, y: Any, y_pred: Any = None, *, ax: Axes | None = None, **options: Any
    ) -> Self:
        """Takes the arguments of :func:`costspan.cost_profile`."""
        return cls(cost_profile(y, y_pred, **options)).plot(ax)

    @classmethod
    def from_estimator(
        cls, model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any
    ) -> Self:
        """Uses the fitted model's own costs, unless ``options`` give others."""
        own = final_step(model).get_params(deep=False)
        options = {
            k: own[k] for k in (*COST_NAMES, "pos_label", "prevalence") if own.get(k) is not None
        } | options
        labels = model.classes_.tolist()
        positive = options.get("pos_label", labels[1])
        flagged, scores, _ = decisions(model, X, positive)
        y_pred = np.where(flagged, positive, labels[1 - labels.index(positive)])
        return cls.from_predictions(y, y_pred, scores=scores, ax=ax, **options)

    def _across(self, ax: Axes) -> tuple[Array, list[Costs]]:
        """Costs from the span's least ratio to its greatest, and their places on the x axis."""
        span = self.profile.span.explored()
        line = np.linspace(span.least_ratio, span.greatest_ratio, 101)
        if span.fn.low == span.fn.high:
            x, label = line[:, 1], "Cost of a false alarm"
        else:
            both = f" (as a false alarm falls from {span.fp.high:.3g} to {span.fp.low:.3g})"
            x, label = line[:, 0], "Cost of a miss" + both * (span.fp.low < span.fp.high)
        ax.set(xlabel=label, xlim=(x.min(), x.max()))
        return x, [Costs(*point) for point in line]


class CostDisplay(ProfileDisplay):
    """Cost per row across the span, against the constant rules and the best threshold."""

    def _draw(self, ax: Axes) -> None:
        x, line = self._across(ax)
        points, outcomes = [self.profile.at(c.fn, c.fp) for c in line], self.profile.confusion
        own, regret, constant = np.array([(p.cost, p.regret, p.constant_cost) for p in points]).T
        ax.plot(x, own, color=BLUE, linewidth=2.5, label="This model")
        ax.plot(x, own - regret, color=GREEN, linestyle="--", label="Best threshold in hindsight")
        # The dearer constant rule is often so dear that showing it whole would flatten the rest.
        bottom, top = min(0, (own - regret).min()), max(own.max(), constant.max())
        for rule, colour in (("flag-all", ORANGE), ("flag-none", GREY)):
            costs = np.array([outcomes.constant(rule).total(c) for c in line]) / self.profile.rows
            shown = costs.min() < bottom + 1.3 * (top - bottom)
            ax.plot(
                x,
                costs,
                color=colour,
                label=rule.capitalize() + ("" if shown else " (above the chart)"),
            )
        ax.set(ylabel="Cost per row", ylim=(bottom, bottom + 1.3 * (top - bottom)))


class RegretDisplay(ProfileDisplay):
    """The excess over the best threshold, across the span."""

    def _draw(self, ax: Axes) -> None:
        x, line = self._across(ax)
        points = [self.profile.at(c.fn, c.fp) for c in line]
        own, constant = np.array(
            [(p.regret, p.regret + p.constant_cost - p.cost) for p in points]
        ).T
        ax.plot(x, own, color=BLUE, linewidth=2.5, label="This model")
        ax.fill_between(x, own, color=BLUE, alpha=0.12)
        ax.plot(x, constant, color=ORANGE, label="Better constant rule")
        ax.set(ylabel="Regret per row", ylim=(0, 1.3 * max(own.max(), constant.max()) or 1))


class RocEnvelopeDisplay(ProfileDisplay):
    """The ROC envelope, with the part that is best somewhere in the span."""

    def _draw(self, ax: Axes) -> None:
        hull, outcomes = self.profile.envelope, self.profile.confusion
        inside = np.isin(hull.thresholds, [rule[0] for rule in self.profile.threshold_ranges])
        ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
        ax.plot(hull.fpr, hull.tpr, color=GREY, label=f"Envelope (area {hull.auc:.3f})")
        ax.plot(
            hull.fpr[inside],
            hull.tpr[inside],
            "o-",
            color=ORANGE,
            linewidth=3,
            markersize=5,
            label="Best within the span",
        )
        rates = outcomes.fp / (outcomes.fp + outcomes.tn), outcomes.tp / (outcomes.tp + outcomes.fn)
        ax.plot(*rates, "D", color=BLUE, label="This model")
        ax.set(**ROC_AXES)
