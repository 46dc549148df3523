"""What one set of decisions costs, anywhere in the span."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array, Label, Values
from costspan.costs import CostForm, Costs, CostSpan
from costspan.docstrings import with_shared_parameters
from costspan.exceptions import InputError, listing
from costspan.metrics.envelope import RocEnvelope, check_scores, envelope, roc_curve
from costspan.rows import Rows
from costspan.validation import check_labels, check_length


class Confusion(NamedTuple):
    """The total weight of each outcome."""

    fn: float
    fp: float
    tp: float
    tn: float

    @classmethod
    def of(cls, positive: Array, flagged: Array, weight: Array) -> "Confusion":
        tn, fp, fn, tp = np.bincount(2 * positive + flagged, weight, minlength=4).tolist()
        return cls(fn, fp, tp, tn)

    def total(self, costs: Costs) -> float:
        return float(np.dot(self, costs))

    def constant(self, rule: str) -> "Confusion":
        """The outcomes of ``"flag-all"`` or ``"flag-none"`` on the same rows."""
        positives, negatives = self.tp + self.fn, self.tn + self.fp
        if rule == "flag-all":
            return Confusion(0.0, negatives, positives, 0.0)
        return Confusion(positives, 0.0, 0.0, negatives)

    def best_constant(self, costs: Costs) -> tuple[str, "Confusion"]:
        rule = min("flag-none", "flag-all", key=lambda rule: self.constant(rule).total(costs))
        return rule, self.constant(rule)

    @property
    def precision(self) -> float | None:
        return self.tp / (self.tp + self.fp) if self.tp + self.fp else None

    @property
    def recall(self) -> float | None:
        return self.tp / (self.tp + self.fn) if self.tp + self.fn else None


@dataclass(frozen=True)
class CostPoint:
    """The decisions' cost per row at one pair of costs, beside its yardsticks."""

    fn_cost: float
    fp_cost: float
    cost: float
    total_cost: float
    constant_rule: str
    constant_cost: float
    savings: float
    """The share of the constant rule's avoidable cost that is avoided; 1 for perfect decisions."""
    regret: float
    """The excess over the best rule on the ROC envelope."""


@dataclass(frozen=True, repr=False)
class CostProfile:
    """The result of :func:`cost_profile`."""

    span: CostSpan
    rows: int
    confusion: Confusion
    envelope: RocEnvelope
    threshold: float | None
    grid: list[Costs]

    def __repr__(self) -> str:
        return (
            f"<CostProfile: {self.central.cost:.4g} per row at the central costs, "
            f"regret up to {self.max_regret:.4g}, {self.rows:,} rows>"
        )

    def at(self, fn_cost: float, fp_cost: float | None = None) -> CostPoint:
        """The figures at any exact costs. ``fp_cost`` defaults to its centre."""
        fp_cost = self.span.fp.centre if fp_cost is None else fp_cost
        costs = CostSpan(fn_cost, fp_cost, self.span.tp, self.span.tn).central
        rule, constant = self.confusion.best_constant(costs)
        total = self.confusion.total(costs)
        avoidable = costs.of_errors(self.confusion.fn, self.confusion.fp)
        best = costs.of_errors(self.envelope.misses, self.envelope.alarms).min()
        regret = avoidable / self.rows - float(best)
        return CostPoint(
            fn_cost=costs.fn,
            fp_cost=costs.fp,
            cost=total / self.rows,
            total_cost=total,
            constant_rule=rule,
            constant_cost=constant.total(costs) / self.rows,
            savings=1 - avoidable / costs.of_errors(constant.fn, constant.fp),
            regret=regret if regret > 1e-12 * avoidable / self.rows else 0.0,
        )

    @property
    def points(self) -> list[CostPoint]:
        """The figures at each point of ``grid``."""
        return [self.at(costs.fn, costs.fp) for costs in self.grid]

    @property
    def central(self) -> CostPoint:
        """The figures at the central costs."""
        return self.at(self.span.fn.centre)

    @property
    def worst_regret(self) -> CostPoint:
        """The corner of the span at which regret peaks."""
        return max((self.at(c.fn, c.fp) for c in self.span.corners), key=lambda at: at.regret)

    @property
    def max_regret(self) -> float:
        """The largest regret anywhere in the span."""
        return self.worst_regret.regret

    @property
    def threshold_ranges(self) -> list[tuple[float, float, float]]:
        """Each threshold that is best somewhere in the span, with its lowest and highest ratio."""
        least, greatest = self.span.least_ratio.ratio, self.span.greatest_ratio.ratio
        rules = zip(
            self.envelope.thresholds.tolist(), self.envelope.ratio_ranges.tolist(), strict=True
        )
        return [
            (threshold, max(low, least), min(high, greatest))
            for threshold, (low, high) in rules
            if low <= greatest and high >= least
        ]


@with_shared_parameters
def cost_profile(
    y: Values,
    y_pred: Values | None = None,
    *,
    scores: Values | None = None,
    threshold: float | None = None,
    fn_cost: CostForm = 1.0,
    fp_cost: CostForm = 1.0,
    tp_cost: float = 0.0,
    tn_cost: float = 0.0,
    criterion: str = "expected",
    at: Iterable[tuple[float, float]] | None = None,
    pos_label: Label | None = None,
    sample_weight: Values | None = None,
    prevalence: float | None = None,
) -> CostProfile:
    """Cost, savings and regret of a rule across the span of costs.

    Parameters
    ----------
    y_pred : array-like of shape (n_rows,) or None
        Predicted labels. Without them, rows whose score is at least ``threshold`` are flagged.
    scores : array-like of shape (n_rows,) or None
        Larger means more likely ``pos_label``. Regret is measured against their best threshold.
    threshold : float or None
        Defaults to the best on these very rows under ``criterion``, which flatters the cost.
    at : pairs of (fn_cost, fp_cost) or None
        Where ``points`` are taken; by default the span's five quarter points.
    $shared_parameters

    Returns
    -------
    CostProfile
        Has the figures ``at`` any costs, ``central``, ``points`` and ``max_regret``.

    Examples
    --------
    >>> profile = cost_profile([1, 1, 0, 0], [1, 0, 0, 0], fn_cost=(2, 6))
    >>> profile.central.cost, profile.at(2).cost
    (1.0, 0.5)
    """
    span = CostSpan(fn_cost, fp_cost, tp_cost, tn_cost)
    rows = Rows.of(None, y, pos_label, sample_weight).at_prevalence(prevalence)
    checked = None if scores is None else check_scores(scores, len(rows))
    if y_pred is not None and threshold is None:
        flagged = _flags(y_pred, rows)
    elif y_pred is None and checked is not None and checked.ndim == 1:
        if threshold is None:
            curve = roc_curve(rows.positive, checked, rows.weight)
            threshold = curve.best_for(span, criterion).threshold
        elif np.isnan(threshold):
            raise InputError("threshold is NaN. Give a number on the scale of the scores.")
        flagged = checked >= threshold
    else:
        raise InputError("Give either y_pred, or one column of scores with an optional threshold.")
    ranking = flagged.astype(float) if checked is None else checked
    return CostProfile(
        span=span,
        rows=len(rows),
        confusion=Confusion.of(rows.positive, flagged, rows.weight),
        envelope=envelope(rows.positive, ranking, rows.weight),
        threshold=threshold,
        grid=span.quarter_points() if at is None else [span.at(*pair) for pair in at],
    )


def _flags(y_pred: Values, rows: Rows) -> Array:
    predicted = check_length(check_labels(y_pred, "y_pred"), len(rows), "y_pred")
    known = rows.classes.tolist()
    if strangers := [label for label in np.unique(predicted).tolist() if label not in known]:
        raise InputError(
            f"y_pred holds {listing(strangers, 3)}, but the labels are {listing(known)}. "
            "If these are scores or probabilities, pass them as scores=."
        )
    return predicted == rows.pos_label
