"""Plots that judge probabilities: the calibration curve and the decision curve."""

from typing import Self

import numpy as np
from matplotlib.axes import Axes

from costspan.arrays import Array, Label, Values
from costspan.docstrings import with_shared_parameters
from costspan.evaluation.figures import EstimateFigures
from costspan.exceptions import InputError, listing
from costspan.metrics.calibration import DecisionCurve
from costspan.metrics.roc import check_scores
from costspan.model_selection.rows import Rows
from costspan.plot.display import BLUE, GREEN, GREY, ORANGE, Display
from costspan.validation import warn_if_reordered

_HEADROOM = 1.15  # The axes reach this far beyond the largest share, to leave room for its bar.

_BELOW, _ABOVE = 0.15, 1.1  # The y axis's reach, as shares of the greatest net benefit.
_LEAST_HEIGHT = 1e-4  # For a model that never gains anything.
_CALIBRATE = "Use CostSpanClassifier, or wrap the model in CostThresholdClassifier."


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
        $shared_parameters

        Returns
        -------
        CalibrationDisplay
        """
        warn_if_reordered(y=y, probability=probability, sample_weight=sample_weight)
        rows = Rows.from_arrays(None, y, pos_label, sample_weight).at_prevalence(prevalence)
        checked = check_scores(probability, len(rows))
        return cls(rows.positive, checked, rows.weight, n_bins).plot(ax)

    @classmethod
    @with_shared_parameters
    def from_estimate(
        cls,
        estimate: EstimateFigures,
        *,
        label: Label | None = None,
        n_bins: int = 10,
        ax: Axes | None = None,
    ) -> Self:
        """Draw an estimate's held-out probabilities.

        Parameters
        ----------
        estimate : Estimate
            Of a calibrated model.
        label : label or None
            The class whose probabilities are drawn. With two classes, None means ``pos_label``.
        $shared_parameters

        Returns
        -------
        CalibrationDisplay
        """
        realised = estimate.basis.realised
        if realised.proba is None:
            raise InputError(
                f"A calibration curve needs probabilities, and this estimate has none. {_CALIBRATE}"
            )
        rows = realised.rows
        if (column := realised.table.class_column(label)) is None:
            classes = listing(rows.classes.tolist())
            raise InputError(f"label={label!r} is not a class. Name the one to draw, of {classes}.")
        return cls(rows.codes == column, realised.proba[:, column], rows.weight, n_bins).plot(ax)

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
        ax.set(xlabel="Predicted probability", xlim=limits)
        ax.set(ylabel="Share that was positive", ylim=limits)


class DecisionCurveDisplay(Display):
    """Vickers and Elkin's decision curve: the model against flagging all rows, and none.

    Parameters
    ----------
    threshold : ndarray
        Probabilities from which a row is flagged. Each stands for a ratio of the errors' costs.
    model, flag_all : ndarray
        The net benefit at each: true positives per row, less false ones at the threshold's odds.
    shaded : (float, float) or None
        The thresholds that the range of the costs allows.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> display = DecisionCurveDisplay.from_predictions(
    ...     [0, 0, 1, 1], [0.1, 0.6, 0.7, 0.8], ax=Figure().subplots()
    ... )
    >>> display.model[display.threshold == 0.5].tolist()
    [0.25]
    """

    def __init__(
        self,
        threshold: Array,
        model: Array,
        flag_all: Array,
        shaded: tuple[float, float] | None = None,
    ) -> None:
        self.threshold, self.model, self.flag_all, self.shaded = threshold, model, flag_all, shaded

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
        ax: Axes | None = None,
    ) -> Self:
        """Draw from labels and probabilities.

        Parameters
        ----------
        probability : array-like of shape (n_rows,)
            Of ``pos_label``.
        $shared_parameters

        Returns
        -------
        DecisionCurveDisplay
        """
        warn_if_reordered(y=y, probability=probability, sample_weight=sample_weight)
        rows = Rows.from_arrays(None, y, pos_label, sample_weight).at_prevalence(prevalence)
        checked = check_scores(probability, len(rows))
        if checked.ndim > 1 or checked.min() < 0 or checked.max() > 1:
            raise InputError(
                f"probability has shape {checked.shape} and runs from {checked.min():g} to "
                f"{checked.max():g}. Give that of pos_label for each row, from 0 to 1."
            )
        return cls(*DecisionCurve.from_probabilities(rows.positive, checked, rows.weight)).plot(ax)

    @classmethod
    @with_shared_parameters
    def from_estimate(cls, estimate: EstimateFigures, *, ax: Axes | None = None) -> Self:
        """Draw an estimate's ``net_benefit``, and shade the range of its costs.

        Parameters
        ----------
        estimate : Estimate
            Of a calibrated model for two classes.
        $shared_parameters

        Returns
        -------
        DecisionCurveDisplay
        """
        if (curve := estimate.basis.decision_curve) is None:
            raise InputError(
                "A decision curve needs calibrated probabilities of two classes, and this estimate "
                f"has none. {_CALIBRATE}"
            )
        if (span := estimate.span) is None:
            return cls(*curve).plot(ax)
        return cls(*curve, (span.greatest_ratio.threshold, span.least_ratio.threshold)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        if self.shaded:
            ax.axvspan(*self.shaded, color=GREEN, alpha=0.15, label="Range of the costs")
        ax.plot(self.threshold, self.model, color=BLUE, linewidth=2.5, label="This model")
        ax.plot(self.threshold, self.flag_all, color=ORANGE, label="Flag-all")
        ax.axhline(0, color=GREY, label="Flag-none")
        top = max(self.model.max(), self.flag_all.max(), _LEAST_HEIGHT)
        ax.set(xlabel="Threshold probability", xlim=(0, 1))
        ax.set(ylabel="Net benefit per row", ylim=(-_BELOW * top, _ABOVE * top))
