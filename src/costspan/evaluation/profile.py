"""What one set of decisions costs, anywhere in the span."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from costspan.arrays import Array
from costspan.costs import Costs, CostSpan
from costspan.evaluation.envelope import RocEnvelope, check_scores, envelope, roc_curve
from costspan.exceptions import InputError, listing
from costspan.validation import Target, check_labels, check_length, check_target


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


@dataclass(frozen=True)
class CostProfile:
    """The result of :func:`cost_profile`."""

    span: CostSpan
    rows: int
    confusion: Confusion
    envelope: RocEnvelope
    threshold: float | None
    grid: list[Costs]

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
        return [self.at(costs.fn, costs.fp) for costs in self.grid]

    @property
    def central(self) -> CostPoint:
        return self.at(self.span.fn.centre)

    @property
    def worst_regret(self) -> CostPoint:
        """The corner of the span at which regret peaks."""
        return max((self.at(c.fn, c.fp) for c in self.span.corners), key=lambda at: at.regret)

    @property
    def max_regret(self) -> float:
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


def cost_profile(
    y: Any,
    y_pred: Any = None,
    *,
    scores: Any = None,
    threshold: float | None = None,
    fn_cost: Any = 1.0,
    fp_cost: Any = 1.0,
    tp_cost: float = 0.0,
    tn_cost: float = 0.0,
    criterion: str = "expected",
    at: Iterable[tuple[float, float]] | None = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    prevalence: float | None = None,
) -> CostProfile:
    """Cost, savings and regret of a rule across the span of costs.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
    y_pred : array-like of shape (n_rows,), optional
        Predicted labels. Without them, rows whose score is at least ``threshold`` are flagged.
    scores : array-like of shape (n_rows,), optional
        Larger means more likely ``pos_label``. Regret is measured against their best threshold.
    threshold : float, optional
        Defaults to the best on these very rows under ``criterion``, which flatters the cost.
    at : pairs of (fn_cost, fp_cost), optional
        Where ``points`` are taken; by default the span's five quarter points.
    """
    span = CostSpan(fn_cost, fp_cost, tp_cost, tn_cost)
    target = check_target(y, pos_label, sample_weight)
    weight, n = target.weight_at(prevalence), len(target.positive)
    scores = None if scores is None else check_scores(scores, n)
    if y_pred is not None and threshold is None:
        flagged = _flags(y_pred, target)
    elif y_pred is None and scores is not None and scores.ndim == 1:
        if threshold is None:
            threshold = (
                roc_curve(target.positive, scores, weight).best_for(span, criterion).threshold
            )
        elif np.isnan(threshold):
            raise InputError("threshold is NaN. Give a number on the scale of the scores.")
        flagged = scores >= threshold
    else:
        raise InputError("Give either y_pred, or one column of scores with an optional threshold.")
    return CostProfile(
        span,
        n,
        Confusion.of(target.positive, flagged, weight),
        envelope(target.positive, flagged.astype(float) if scores is None else scores, weight),
        threshold,
        span.quarter_points() if at is None else [span.at(*pair) for pair in at],
    )


def _flags(y_pred: Any, target: Target) -> Array:
    y_pred = check_length(check_labels(y_pred, "y_pred"), len(target.positive), "y_pred")
    known = target.classes.tolist()
    if strangers := [label for label in np.unique(y_pred).tolist() if label not in known]:
        raise InputError(
            f"y_pred holds {listing(strangers, 3)}, but the labels are {listing(known)}. "
            "If these are scores or probabilities, pass them as scores=."
        )
    return y_pred == target.pos_label
