"""ROC curves, their convex envelope, and the curves of a family of training asymmetries."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from costspan.arrays import Array, Label, Values, first_minimum
from costspan.catalogue import CriterionName
from costspan.costs import CostForm, CostSpan
from costspan.docstrings import with_shared_parameters
from costspan.exceptions import InputError
from costspan.model_selection.rows import Rows
from costspan.validation import check_length, check_numbers, check_share, warn_if_reordered


class OperatingPoint(NamedTuple):
    """The rule that flags rows whose score in ``column`` is at least ``threshold``."""

    fpr: float
    tpr: float
    threshold: float
    column: int
    cost: float


@dataclass(frozen=True, repr=False)
class RocCurve:
    """Threshold rules, from flag-none (an infinite threshold) to flag-all."""

    fpr: Array
    tpr: Array
    thresholds: Array
    columns: Array
    positive_weight: float
    """The weight of the positives per row: their share, if rows are unweighted."""
    negative_weight: float

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.fpr):,} rules, area {self.auc:.3f}>"

    @property
    def auc(self) -> float:
        """The area under the curve."""
        return float(np.trapezoid(self.tpr, self.fpr))

    @property
    def misses(self) -> Array:
        """Each rule's weight of missed positives, per row."""
        return (1 - self.tpr) * self.positive_weight

    @property
    def alarms(self) -> Array:
        """Each rule's weight of false alarms, per row."""
        return self.fpr * self.negative_weight

    @property
    def cuts(self) -> Array:
        """The thresholds moved halfway to the next lower score, which suits new rows better."""
        seen = self.thresholds[1:]
        beyond = max(np.ptp(seen), np.abs(seen).max()) or 1.0
        return np.r_[seen[0] + beyond, seen[:-1] / 2 + seen[1:] / 2, seen[-1] - beyond]

    def best(
        self,
        fn_cost: CostForm = 1.0,
        fp_cost: CostForm = 1.0,
        *,
        tp_cost: float = 0.0,
        tn_cost: float = 0.0,
        criterion: CriterionName = "expected",
    ) -> OperatingPoint:
        """Return the best rule for these costs, with its cost per row at their centres."""
        return self.best_for(CostSpan(fn_cost, fp_cost, tp_cost, tn_cost), criterion)

    def best_for(self, span: CostSpan, criterion: CriterionName = "expected") -> OperatingPoint:
        """Do what :meth:`best` does, for a span that is already made."""
        k = first_minimum(span.losses(self.misses, self.alarms, criterion))
        perfect = span.tp * self.positive_weight + span.tn * self.negative_weight
        cost = perfect + span.central.of_errors(self.misses[k], self.alarms[k])
        fpr, tpr, threshold = float(self.fpr[k]), float(self.tpr[k]), float(self.thresholds[k])
        return OperatingPoint(fpr, tpr, threshold, int(self.columns[k]), float(cost))

    def envelope(self) -> "RocEnvelope":
        """Return the rules that are cheapest at some cost ratio."""
        return _envelope_of([self])


@dataclass(frozen=True, repr=False)
class RocEnvelope(RocCurve):
    """The rules that are cheapest at some cost ratio: the corners of the upper convex envelope."""

    @property
    def ratio_ranges(self) -> Array:
        """For each rule, the lowest and highest fn/fp ratio at which it is the best."""
        with np.errstate(divide="ignore"):
            switches = np.diff(self.alarms) / np.abs(np.diff(self.misses))
        return np.column_stack([np.r_[0.0, switches], np.r_[switches, np.inf]])

    def touches(self, fpr: Array, tpr: Array) -> Array:
        """Mark the points that lie on the envelope, which are called ROC-consistent."""
        start = np.flatnonzero(self.fpr == 0)[-1]
        return tpr >= np.interp(fpr, self.fpr[start:], self.tpr[start:]) - 1e-9


@with_shared_parameters
def roc_envelope(
    y: Values,
    scores: Values,
    *,
    pos_label: Label | None = None,
    sample_weight: Values | None = None,
    prevalence: float | None = None,
) -> RocEnvelope:
    """Find the upper convex envelope of the ROC curves of one score column or several.

    Parameters
    ----------
    scores : array-like of shape (n_rows,) or (n_rows, n_columns)
        Larger means more likely ``pos_label``. Tied rows are flagged together.
    $shared_parameters

    Returns
    -------
    RocEnvelope
        Its rules' ``fpr``, ``tpr`` and ``thresholds``, its ``auc``, and ``best`` for given costs.

    Examples
    --------
    >>> envelope = roc_envelope([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9])
    >>> envelope.auc, envelope.best(fn_cost=5).threshold
    (0.875, 0.4)
    """
    warn_if_reordered(y=y, scores=scores, sample_weight=sample_weight)
    rows = Rows.from_arrays(None, y, pos_label, sample_weight).at_prevalence(prevalence)
    return envelope(rows.positive, check_scores(scores, len(rows)), rows.weight)


def check_scores(values: Values, n: int) -> Array:
    """Return finite scores of shape (n,) or (n, n_models)."""
    scores = check_length(check_numbers(values, "scores"), n, "scores")
    if scores.ndim > 2 or not scores.size:
        raise InputError(f"scores has shape {scores.shape}. Give one column, or one per model.")
    return scores


def envelope(positive: Array, scores: Array, weight: Array) -> RocEnvelope:
    """Do what :func:`roc_envelope` does, for input that is already checked."""
    columns = enumerate(scores.reshape(len(positive), -1).T)
    return _envelope_of([roc_curve(positive, s, weight, k).envelope() for k, s in columns])


def ranking(scores: Array, weight: Array) -> tuple[Array, Array]:
    """Return the weighted rows by falling score, and where each distinct score ends among them."""
    rows = np.flatnonzero(weight)
    rows = rows[np.argsort(-scores[rows])]
    return rows, np.flatnonzero(np.r_[scores[rows][1:] != scores[rows][:-1], True])


def roc_curve(positive: Array, scores: Array, weight: Array, column: int = 0) -> RocCurve:
    """Return a rule for each distinct score of a row that has weight."""
    rows, ends = ranking(scores, weight)
    caught = np.r_[0.0, np.cumsum((weight * positive)[rows])[ends]]
    alarms = np.r_[0.0, np.cumsum((weight * ~positive)[rows])[ends]]
    return RocCurve(
        alarms / alarms[-1],
        caught / caught[-1],
        np.r_[np.inf, scores[rows[ends]]],
        np.full(len(caught), column),
        float(caught[-1] / len(weight)),
        float(alarms[-1] / len(weight)),
    )


def _envelope_of(curves: list[RocCurve]) -> RocEnvelope:
    fpr, tpr, thresholds, columns = (
        np.concatenate([getattr(curve, name) for curve in curves])
        for name in ("fpr", "tpr", "thresholds", "columns")
    )
    k = envelope_corners(fpr, tpr)
    weights = curves[0].positive_weight, curves[0].negative_weight
    return RocEnvelope(fpr[k], tpr[k], thresholds[k], columns[k], *weights)


def envelope_corners(fpr: Array, tpr: Array) -> Array:
    """Return the indices of the envelope's corners, among points with (0, 0) and (1, 1)."""
    order = np.lexsort((tpr, fpr))
    order = order[tpr[order] >= np.maximum.accumulate(tpr[order])]
    order = order[np.r_[True, np.diff(fpr[order]) + np.diff(tpr[order]) > 0]]
    rise = np.diff(tpr[order])
    length = rise + np.diff(fpr[order])
    # The envelope's steepness is the falling isotonic regression of the curve's steepness.
    steepness = isotonic_regression(rise / length, weights=length, increasing=False).x
    return order[np.r_[True, -np.diff(steepness) > 1e-13, True]]


class TrainingChoice(NamedTuple):
    """Train at ``asymmetry``, then add ``shift`` to the intercept."""

    asymmetry: float
    shift: float
    cost: float
    """Per row, with the two costs summing to 1."""


@dataclass(frozen=True, repr=False)
class AsymmetryRoc:
    """The result of :func:`costspan.asymmetry_roc`."""

    asymmetries: Array
    training_asymmetry: float
    intercept_curve: RocCurve
    """One classifier, trained at ``training_asymmetry``, with its intercept varied."""
    asymmetry_curve: RocCurve
    """A point for each asymmetry, with the intercept that training gave it."""
    asymmetry_envelope: RocEnvelope
    both: RocEnvelope
    """The envelope when asymmetry and intercept both vary."""

    def __repr__(self) -> str:
        return (
            f"<AsymmetryRoc: area {self.both.auc:.3f}, {self.consistent.sum()} of "
            f"{len(self.asymmetries)} asymmetries ROC-consistent>"
        )

    @classmethod
    def of(
        cls, positive: Array, scores: Array, weight: Array, asymmetries: Array, reference: int
    ) -> "AsymmetryRoc":
        """Make the curves from held-out scores of shape (n_rows, n_asymmetries)."""
        one = roc_curve(positive, scores[:, reference], weight, reference)
        flagged = scores > 0
        fpr, tpr = (weight[own] @ flagged[own] / weight[own].sum() for own in (~positive, positive))
        masses = one.positive_weight, one.negative_weight
        points = RocCurve(fpr, tpr, np.zeros(len(fpr)), np.arange(len(fpr)), *masses)
        hull = envelope(positive, flagged.astype(float), weight)
        both = envelope(positive, scores, weight)
        return cls(asymmetries, float(asymmetries[reference]), one, points, hull, both)

    @property
    def consistent(self) -> Array:
        """Which asymmetries are ROC-consistent: on the envelope of their own curve."""
        return self.asymmetry_envelope.touches(self.asymmetry_curve.fpr, self.asymmetry_curve.tpr)

    @property
    def testing_asymmetries(self) -> Array:
        """For each training asymmetry, the lowest and highest testing asymmetry that it suits.

        Both are NaN where it is ROC-inconsistent, and so suits none.
        """
        hull, points = self.asymmetry_envelope, self.asymmetry_curve
        ranges = 1 - 1 / (1 + hull.ratio_ranges)
        corners, position = hull.fpr + hull.tpr, points.fpr + points.tpr
        low = ranges[np.searchsorted(corners, position - 1e-12), 0]
        high = ranges[np.searchsorted(corners, position + 1e-12) - 1, 1]
        return np.where(self.consistent[:, None], np.column_stack([low, high]), np.nan)

    def best_training(self, testing_asymmetry: float) -> TrainingChoice:
        """Find the cheapest asymmetry and intercept on these rows, for a given fn / (fn + fp)."""
        beta = check_share(testing_asymmetry, "testing_asymmetry")
        point = self.both.best_for(CostSpan(beta, 1 - beta))
        constant = point.fpr == point.tpr  # Every asymmetry offers the constant rules.
        asymmetry = self.training_asymmetry if constant else float(self.asymmetries[point.column])
        shift = np.inf if constant and point.fpr else -point.threshold
        return TrainingChoice(asymmetry, shift, point.cost)
