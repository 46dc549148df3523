"""Pictures of a cost profile."""

from collections.abc import Iterable
from typing import Self, Unpack

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from costspan.arrays import Array, Features, Label, Values
from costspan.costs import CostArguments, Costs
from costspan.docstrings import with_shared_parameters
from costspan.estimators.pipeline import decisions_of, fitted_steps
from costspan.estimators.terms import fitted_pos_label, fitted_span, given_costs, own_setting
from costspan.metrics.profile import CostProfile, cost_profile
from costspan.plot.display import BLUE, GREEN, GREY, ORANGE, ROC_AXES, Display

_HEADROOM = 1.3  # The y axis reaches this far beyond the curves, to leave room for the legend.


class ProfileOptions(CostArguments, total=False):
    """The keywords of :func:`costspan.cost_profile`."""

    scores: Values | None
    threshold: float | None
    criterion: str
    at: Iterable[tuple[float, float]] | None
    pos_label: Label | None
    sample_weight: Values | None
    prevalence: float | None


class ProfileDisplay(Display):
    def __init__(self, profile: CostProfile) -> None:
        self.profile = profile

    @classmethod
    @with_shared_parameters
    def from_predictions(
        cls,
        y: Values,
        y_pred: Values | None = None,
        *,
        ax: Axes | None = None,
        **options: Unpack[ProfileOptions],
    ) -> Self:
        """Draw from labels, and decisions or scores.

        Parameters
        ----------
        y_pred : array-like of shape (n_rows,) or None
            The predicted labels.
        **options : dict
            The keywords of :func:`costspan.cost_profile`.
        $shared_parameters

        Returns
        -------
        display
        """
        return cls(cost_profile(y, y_pred, **options)).plot(ax)

    @classmethod
    @with_shared_parameters
    def from_estimator(
        cls,
        model: BaseEstimator,
        X: Features,
        y: Values,
        *,
        ax: Axes | None = None,
        **options: Unpack[ProfileOptions],
    ) -> Self:
        """Draw a fitted model's decisions on labelled rows.

        Parameters
        ----------
        model : fitted classifier, or a pipeline or search around one
            Its own costs, ``pos_label`` and ``prevalence`` are used unless ``options`` give others.
        **options : dict
            The keywords of :func:`costspan.cost_profile`.
        $shared_parameters

        Returns
        -------
        display
        """
        classifier = fitted_steps(model)[-1]
        pos_label = options.get("pos_label")
        pos_label = fitted_pos_label(classifier) if pos_label is None else pos_label
        decided = decisions_of(model, X, pos_label)
        costs = given_costs(
            options.get("fn_cost"),
            options.get("fp_cost"),
            options.get("tp_cost"),
            options.get("tn_cost"),
        )
        options.update(fitted_span(classifier, costs)._arguments)
        options.update({"scores": decided["score"], "pos_label": pos_label})
        options.setdefault("prevalence", own_setting([classifier], "prevalence"))
        return cls.from_predictions(y, decided["prediction"], ax=ax, **options)

    def _across(self, ax: Axes) -> tuple[Array, list[Costs]]:
        """Costs from the span's least ratio to its greatest, and their places on the x axis."""
        span = self.profile.span.explored()
        line = np.linspace(span.least_ratio, span.greatest_ratio, 101)
        if span.fn.low == span.fn.high:
            x, label = line[:, 1], "Cost of a false alarm"
        else:
            x, label = line[:, 0], "Cost of a miss"
            if span.fp.low < span.fp.high:
                label += f" (as a false alarm falls from {span.fp.high:.3g} to {span.fp.low:.3g})"
        ax.set(xlabel=label, xlim=(x.min(), x.max()))
        return x, [Costs(*point) for point in line]


class CostDisplay(ProfileDisplay):
    """Cost per row across the span, against the constant rules and the best threshold.

    Parameters
    ----------
    profile : CostProfile
        From :func:`costspan.cost_profile`, or an estimate's ``profile``.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> profile = cost_profile([0, 1, 0, 1], scores=[1, 2, 3, 4], fn_cost=(2, 6))
    >>> CostDisplay(profile).plot(Figure().subplots()).ax_.get_ylabel()
    'Cost per row'
    """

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
            shown = costs.min() < bottom + _HEADROOM * (top - bottom)
            ax.plot(
                x,
                costs,
                color=colour,
                label=rule.capitalize() + ("" if shown else " (above the chart)"),
            )
        ax.set(ylabel="Cost per row", ylim=(bottom, bottom + _HEADROOM * (top - bottom)))


class RegretDisplay(ProfileDisplay):
    """The excess over the best threshold, across the span.

    Parameters
    ----------
    profile : CostProfile
        From :func:`costspan.cost_profile`, or an estimate's ``profile``.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> profile = cost_profile([0, 1, 0, 1], scores=[1, 2, 3, 4], fn_cost=(2, 6))
    >>> RegretDisplay(profile).plot(Figure().subplots()).ax_.get_ylabel()
    'Regret per row'
    """

    def _draw(self, ax: Axes) -> None:
        x, line = self._across(ax)
        points = [self.profile.at(c.fn, c.fp) for c in line]
        own, constant = np.array(
            [(p.regret, p.regret + p.constant_cost - p.cost) for p in points]
        ).T
        ax.plot(x, own, color=BLUE, linewidth=2.5, label="This model")
        ax.fill_between(x, own, color=BLUE, alpha=0.12)
        ax.plot(x, constant, color=ORANGE, label="Better constant rule")
        ax.set(ylabel="Regret per row", ylim=(0, _HEADROOM * max(own.max(), constant.max()) or 1))


class RocEnvelopeDisplay(ProfileDisplay):
    """The ROC envelope, with the part that is best somewhere in the span.

    Parameters
    ----------
    profile : CostProfile
        From :func:`costspan.cost_profile`, or an estimate's ``profile``.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> profile = cost_profile([0, 1, 0, 1], scores=[1, 2, 3, 4], fn_cost=(2, 6))
    >>> RocEnvelopeDisplay(profile).plot(Figure().subplots()).ax_.get_ylabel()
    'True positive rate'
    """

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
