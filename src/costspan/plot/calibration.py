"""Predicted probability against observed share."""

from typing import Self

import numpy as np
from matplotlib.axes import Axes

from costspan.arrays import Array, Label, Values
from costspan.docstrings import with_shared_parameters
from costspan.metrics.roc import check_scores
from costspan.model_selection.rows import Rows
from costspan.plot.display import BLUE, GREY, Display

_HEADROOM = 1.15  # The axes reach this far beyond the largest share, to leave room for its bar.


class CalibrationDisplay(Display):
    """A reliability diagram. Unlike scikit-learn's, it follows weights and prevalence.

    Parameters
    ----------
    positive : ndarray of bool
        Which rows are positive.
    probability : ndarray
        Each row's predicted probability of that.
    weight : ndarray
        Each row's weight.
    n_bins : int
        The number of bins, each with about as many rows.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> display = CalibrationDisplay.from_predictions(
    ...     [0, 0, 0, 1], [0.2] * 4, ax=Figure().subplots()
    ... )
    >>> display.predicted.tolist(), display.observed.tolist()
    ([0.2], [0.25])
    """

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
    @with_shared_parameters
    def from_predictions(
        cls,
        y: Values,
        probability: Values,
        *,
        pos_label: Label | None = None,
        sample_weight: Values | None = None,
        prevalence: float | None = None,
        n_bins: int = 10,
        ax: Axes | None = None,
    ) -> Self:
        """Draw from labels and probabilities.

        Parameters
        ----------
        probability : array-like of shape (n_rows,)
            Of ``pos_label``.
        n_bins : int
            The number of bins, each with about as many rows.
        $shared_parameters

        Returns
        -------
        CalibrationDisplay
        """
        rows = Rows.from_arrays(None, y, pos_label, sample_weight).at_prevalence(prevalence)
        return cls(rows.positive, check_scores(probability, len(rows)), rows.weight, n_bins).plot(
            ax
        )

    def _draw(self, ax: Axes) -> None:
        top = min(1.0, _HEADROOM * max(self.predicted.max(), self.observed.max()))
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
