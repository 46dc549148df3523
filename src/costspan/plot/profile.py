"""Pictures of a cost profile."""

from collections.abc import Iterable, Mapping
from typing import Self, Unpack

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from costspan.arrays import Array, Features, Label, Values
from costspan.catalogue import CriterionName
from costspan.costs import CostArguments, Costs, CostSpan
from costspan.costs.arguments import DEFAULTS, given_costs
from costspan.docstrings import with_shared_parameters
from costspan.estimators.fitted_model import FittedModel
from costspan.estimators.problem import resolve_problem
from costspan.evaluation.deciding import score_for_label
from costspan.evaluation.figures import EstimateFigures
from costspan.exceptions import InputError
from costspan.metrics.profile import CostProfile, cost_profile, profile_point
from costspan.model_selection.fitting import reraise_as_input_error
from costspan.model_selection.rows import Prevalence
from costspan.plot.display import BLUE, GREEN, GREY, ORANGE, ROC_AXES, Display
from costspan.policy.base import ScoredRows
from costspan.validation import check_choice
from costspan.wording import capitalised

_HEADROOM = 1.3  # The y axis reaches this far beyond the curves, to leave room for the legend.
_POINTS = 101


class ProfileOptions(CostArguments, total=False):
    """The keywords of :func:`costspan.cost_profile`, but for X."""

    scores: Values | None
    threshold: float | None
    criterion: CriterionName
    at: Iterable[tuple[float, float] | Mapping[str, float]] | None
    pos_label: Label | None
    sample_weight: Values | None
    prevalence: Prevalence | None


class ProfileDisplay(Display):
    """The base of the displays that draw a ``CostProfile``."""

    def __init__(self, profile: CostProfile) -> None:
        self.profile = profile

    @classmethod
    @with_shared_parameters
    def from_estimate(cls, estimate: EstimateFigures, *, ax: Axes | None = None) -> Self:
        """Draw an estimate's held-out decisions.

        Parameters
        ----------
        $shared_parameters

        Returns
        -------
        display
        """
        return cls(estimate.profile).plot(ax)

    @classmethod
    @with_shared_parameters
    def from_predictions(
        cls,
        y: Values,
        y_pred: Values | None = None,
        *,
        X: Features | None = None,
        ax: Axes | None = None,
        **options: Unpack[ProfileOptions],
    ) -> Self:
        """Draw from labels, and decisions or scores.

        Parameters
        ----------
        y_pred : array-like of shape (n_rows,) or None
            The predicted labels, or actions.
        X : data frame or None
            The columns that the formulas name.
        **options : dict
            The keywords of :func:`costspan.cost_profile`.
        $shared_parameters

        Returns
        -------
        display
        """
        return cls(cost_profile(y, y_pred, X=X, **options)).plot(ax)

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
        problem = resolve_problem(
            [model],
            X,
            y,
            refit=False,
            costs=given_costs(*map(options.get, DEFAULTS)),
            pos_label=options.get("pos_label"),
            sample_weight=options.get("sample_weight"),
            prevalence=options.get("prevalence"),
        )
        fitted = FittedModel.from_estimator(model)
        with reraise_as_input_error(model):
            scored = score_for_label(fitted, fitted.transform(X), problem.pos_label)
        decided = scored.allocated().to_columns(False) if isinstance(scored, ScoredRows) else scored
        options.update(problem.costs.arguments)
        options.update({"scores": decided.get("score"), "pos_label": problem.pos_label})
        options.update({"sample_weight": problem.sample_weight})
        options.setdefault("prevalence", problem.prevalence)
        return cls.from_predictions(problem.y, decided["prediction"], X=X, ax=ax, **options)


class CurveDisplay(ProfileDisplay):
    """Draws along a line through the range of the costs."""

    def __init__(self, profile: CostProfile, unknown: str | None = None) -> None:
        self.profile, self.unknown = profile, unknown

    @classmethod
    @with_shared_parameters
    def from_estimate(
        cls, estimate: EstimateFigures, *, unknown: str | None = None, ax: Axes | None = None
    ) -> Self:
        """Draw an estimate's held-out decisions.

        Parameters
        ----------
        unknown : str or None
            The unknown to draw along. None means the same as in the constructor.
        $shared_parameters

        Returns
        -------
        display
        """
        return cls(estimate.profile, unknown).plot(ax)

    def _across(self, ax: Axes) -> tuple[Array, Array]:
        """Label the x axis. Return positions on it, and the points that they stand for."""
        span = self.profile.span
        if span is None or self.unknown is not None:
            x, points, label = self._along_unknown()
        else:
            x, points, label = self._along_ratio(span.explored())
        ax.set_xlabel(label, parse_math=False)
        ax.set(xlim=(x.min(), x.max()))
        return x, points

    def _along_ratio(self, span: CostSpan) -> tuple[Array, Array, str]:
        line = np.linspace(span.least_ratio, span.greatest_ratio, _POINTS)
        points = np.array([self.profile.basis.table.point_of(Costs(*costs)) for costs in line])
        if span.fn.low == span.fn.high:
            return line[:, 1], points, "Cost of a false alarm"
        label = "Cost of a miss"
        if span.fp.low < span.fp.high:
            label += f" (as a false alarm falls from {span.fp.high:.3g} to {span.fp.low:.3g})"
        return line[:, 0], points, label

    def _along_unknown(self) -> tuple[Array, Array, str]:
        realised = self.profile.basis
        uncertainty = realised.table.uncertainty
        varying = zip(uncertainty.varying_names, uncertainty.varying.tolist(), strict=True)
        ends = {name: uncertainty.corners([index])[::-1] for name, index in varying}
        if not ends:
            raise InputError("These costs are exact, so there is no range to draw. Give one.")
        widest = max(ends, key=lambda name: np.ptp(uncertainty.terms(ends[name]) @ realised.own))
        name = check_choice(self.unknown or widest, "unknown", ends)
        low, high = ends[name]
        points = np.linspace(low, high, _POINTS)
        rest = " (other unknowns at their centres)" if len(ends) > 1 else ""
        return points[:, uncertainty.names.index(name)], points, name + rest


class CostDisplay(CurveDisplay):
    """Cost per row across the span, against the constant rules and the best threshold.

    Parameters
    ----------
    profile : CostProfile
        From :func:`costspan.cost_profile`, or an estimate's ``profile``.
    unknown : str or None
        The unknown to draw along. None is the cost of a miss or, for formulas and tables, the
        unknown that moves the cost most.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> profile = cost_profile([0, 1, 0, 1], scores=[1, 2, 3, 4], fn_cost=(2, 6))
    >>> CostDisplay(profile).plot(Figure().subplots()).ax_.get_ylabel()
    'Cost per row'
    """

    def _along_ratio(self, span: CostSpan) -> tuple[Array, Array, str]:
        """Hold a false alarm's cost still, so that the curve never falls as misses cost more."""
        if span.fn.low == span.fn.high or span.fp.low == span.fp.high:
            return super()._along_ratio(span)
        held = CostSpan((span.fn.low, span.fn.high), span.fp.centre, span.tp, span.tn)
        x, points, label = super()._along_ratio(held)
        return x, points, f"{label} (with a false alarm at {span.fp.centre:.3g})"

    def _draw(self, ax: Axes) -> None:
        x, line = self._across(ax)
        realised, table = self.profile.basis, self.profile.basis.table
        points = [profile_point(self.profile.basis, point) for point in line]
        own, regret, constant = np.array([(p.cost, p.regret, p.constant_cost) for p in points]).T
        ax.plot(x, own, color=BLUE, linewidth=2.5, label="This model")
        if table.has_flag and not table.varies_by_row:
            label = "Best threshold in hindsight"
            ax.plot(x, own - regret, color=GREEN, linestyle="--", label=label)
        # The costlier constant rule is often so high that showing it whole would flatten the rest.
        bottom = min(0, (own - regret).min(), constant.min())
        top = max(own.max(), constant.max())
        by_action = realised.outcomes.constants @ table.uncertainty.terms(line).T
        shown = table.preference[::-1] if table.has_flag else np.argsort(by_action.mean(axis=1))[:2]
        for action, colour in zip(shown, (ORANGE, GREY), strict=True):
            rule = realised.rule_name(action).replace("$", r"\$")  # Or Matplotlib sees mathematics.
            is_inside = by_action[action].min() < bottom + _HEADROOM * (top - bottom)
            label = capitalised(rule) + ("" if is_inside else " (above the chart)")
            ax.plot(x, by_action[action], color=colour, label=label)
        ax.set(ylabel="Cost per row", ylim=(bottom, bottom + _HEADROOM * (top - bottom)))


class RegretDisplay(CurveDisplay):
    """The excess over the best threshold, across the span.

    Parameters
    ----------
    profile : CostProfile
        From :func:`costspan.cost_profile`, or an estimate's ``profile``.
    unknown : str or None
        The unknown to draw along. None is the ratio of two plain errors' costs or, for formulas
        and tables, the unknown that moves the cost most.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> profile = cost_profile([0, 1, 0, 1], scores=[1, 2, 3, 4], fn_cost=(2, 6))
    >>> RegretDisplay(profile).plot(Figure().subplots()).ax_.get_ylabel()
    'Regret per row'
    """

    def _draw(self, ax: Axes) -> None:
        x, line = self._across(ax)
        points = [profile_point(self.profile.basis, point) for point in line]
        own = np.array([p.regret for p in points])
        constant = np.array([p.regret + p.constant_cost - p.cost for p in points])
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
        if hull is None or outcomes is None:
            raise InputError(
                "An ROC curve needs two classes and two actions. Draw a CostDisplay instead."
            )
        inside = np.isin(hull.thresholds, [rule[0] for rule in self.profile.threshold_ranges])
        ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
        ax.plot(hull.fpr, hull.tpr, color=GREY, label=f"Envelope (area {hull.auc:.3f})")
        if inside.any():
            best, label = (hull.fpr[inside], hull.tpr[inside]), "Best within the span"
            ax.plot(*best, "o-", color=ORANGE, linewidth=3, markersize=5, label=label)
        rates = outcomes.fp / (outcomes.fp + outcomes.tn), outcomes.tp / (outcomes.tp + outcomes.fn)
        ax.plot(*rates, "D", color=BLUE, label="This model")
        ax.set(**ROC_AXES)
