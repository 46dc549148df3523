"""Predicted probability against observed share."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from costspan.arrays import Array
from costspan.evaluation.envelope import check_scores
from costspan.plot.display import BLUE, GREY, Display
from costspan.validation import check_target


class CalibrationDisplay(Display):
    """A reliability diagram. Unlike scikit-learn's, it follows weights and prevalence."""

    def __init__(
        self, positive: Array, probability: Array, weight: Array, n_bins: int = 10
    ) -> None:
        edges = np.quantile(probability, np.linspace(0, 1, n_bins + 1)[1:-1])
        bins = np.searchsorted(edges, probability)
        mass, predicted, observed, squares = (
            np.bincount(bins, weight * values) for values in (1, probability, positive, weight)
        )
        used = mass > 0
        self.predicted, self.observed = predicted[used] / mass[used], observed[used] / mass[used]
        self.error = np.sqrt(self.predicted * (1 - self.predicted) * squares[used]) / mass[used]

    @classmethod
    def from_predictions(
        cls,
        y: Any,
        probability: Any,
        *,
        pos_label: Any = None,
        sample_weight: Any = None,
        prevalence: float | None = None,
        n_bins: int = 10,
        ax: Axes | None = None,
    ) -> Self:
        target = check_target(y, pos_label, sample_weight)
        probability = check_scores(probability, len(target.positive))
        return cls(target.positive, probability, target.weight_at(prevalence), n_bins).plot(ax)

    def _draw(self, ax: Axes) -> None:
        top = min(1.0, 1.15 * max(self.predicted.max(), self.observed.max()))
        ax.plot([0, top], [0, top], color=GREY, linestyle=":", label="Perfect")
        ax.errorbar(
            self.predicted,
            self.observed,
            2 * self.error,
            fmt="o-",
            color=BLUE,
            elinewidth=0.8,
            markersize=4,
            label="This model (± 2 standard errors)",
        )
        limits = (-0.02 * top, 1.02 * top)
        ax.set(
            xlabel="Predicted probability",
            ylabel="Share that was positive",
            xlim=limits,
            ylim=limits,
        )
