"""Work out what one set of decisions costs, anywhere in the range of the costs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array, Features, Label, Values, as_given
from costspan.catalogue import CriterionName
from costspan.costs import (
    Cell,
    Costs,
    CostSpan,
    CostTable,
    StatedCosts,
    TableForm,
    Unknowns,
    criterion_named,
)
from costspan.costs.arguments import given_costs, without_defaults
from costspan.docstrings import with_shared_parameters
from costspan.exceptions import InputError
from costspan.io.cost_columns import match_costs
from costspan.metrics.realised_costs import RealisedCosts, best_threshold
from costspan.metrics.roc import RocEnvelope, check_scores, envelope, roc_curve
from costspan.model_selection.rows import Prevalence, Rows
from costspan.validation import check_length, warn_if_reordered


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
        """Return the outcomes of ``"flag-all"`` or ``"flag-none"`` on the same rows."""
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

    @property
    def false_alarm_rate(self) -> float | None:
        """The share of the negatives that are flagged."""
        return self.fp / (self.fp + self.tn) if self.fp + self.tn else None


@dataclass(frozen=True)
class CostPoint:
    """The decisions' cost per row at exact costs, beside that of the alternatives."""

    fn_cost: float | None
    fp_cost: float | None
    """Both are None for formulas, and for tables that are more than two errors."""
    cost: float
    total_cost: float
    constant_rule: str
    constant_cost: float
    savings: float
    """The share of the constant rule's avoidable cost that is avoided; 1 for perfect decisions."""
    regret: float
    """The excess over the best threshold on the scores. With more classes or actions, it is over
    the best decisions that the probabilities expect or, without those, the best constant rule."""
    unknowns: dict[str, float] = field(compare=False)


@dataclass(frozen=True, repr=False)
class CostProfile:
    """The result of :func:`cost_profile`."""

    basis: RealisedCosts
    """The decisions and labels, which the plots read. Its parts are not public."""
    threshold: float | None
    grid: Sequence[Costs | Mapping[str, float]]

    def __repr__(self) -> str:
        return (
            f"<CostProfile: {self.central.cost:.4g} per row at the central costs, "
            f"regret up to {self.max_regret:.4g}, {self.rows:,} rows>"
        )

    @property
    def span(self) -> CostSpan | None:
        """The costs, if they are just two plain errors."""
        return self.basis.table.span

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self.basis.rows)

    @cached_property
    def confusion(self) -> Confusion | None:
        """The weight of each outcome, for two classes and two actions."""
        realised, rows = self.basis, self.basis.rows
        if not realised.table.has_flag:
            return None
        return Confusion.of(rows.positive, realised.flagged, rows.weight)

    @cached_property
    def envelope(self) -> RocEnvelope | None:
        """The ROC envelope of the scores, for two classes and two actions."""
        realised, rows = self.basis, self.basis.rows
        if not realised.table.has_flag:
            return None
        return envelope(rows.positive, realised.ranks, rows.weight)

    def at(
        self,
        fn_cost: float | None = None,
        fp_cost: float | None = None,
        *,
        unknowns: Mapping[str, float] | None = None,
    ) -> CostPoint:
        """Return the figures at exact costs or values of unknowns. The rest stay central."""
        table = self.basis.table
        if fn_cost is None and fp_cost is None:
            return profile_point(self.basis, table.point_of(unknowns or {}))
        if unknowns:
            raise InputError("at takes either fn_cost and fp_cost, or unknowns. Drop one of them.")
        span = table.plain_span("fn_cost and fp_cost")
        fn = span.fn.centre if fn_cost is None else fn_cost
        fp = span.fp.centre if fp_cost is None else fp_cost
        return profile_point(self.basis, table.point_of(CostSpan(fn, fp, span.tp, span.tn).central))

    @property
    def points(self) -> list[CostPoint]:
        """The figures at each point of ``grid``."""
        return [profile_point(self.basis, self.basis.table.point_of(costs)) for costs in self.grid]

    @property
    def central(self) -> CostPoint:
        """The figures at the central costs."""
        return self.at()

    @cached_property
    def worst_regret(self) -> CostPoint:
        """The corner at which regret peaks or, among very many, the worst that a search finds."""
        alternatives, own = self.basis.regret_baseline
        regret = criterion_named("regret")(self.basis.table.uncertainty, alternatives)
        return profile_point(self.basis, regret.judge(own[None]).points[0])

    @property
    def max_regret(self) -> float:
        """The largest regret anywhere in the span."""
        return self.worst_regret.regret

    @property
    def threshold_ranges(self) -> list[tuple[float, float, float]]:
        """Each threshold that is best somewhere in the span, with its lowest and highest ratio."""
        span, hull = self.span, self.envelope
        if span is None or hull is None:
            return []
        least, greatest = span.least_ratio.ratio, span.greatest_ratio.ratio
        rules = zip(hull.thresholds.tolist(), hull.ratio_ranges.tolist(), strict=True)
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
    fn_cost: Cell = 1.0,
    fp_cost: Cell = 1.0,
    tp_cost: Cell = 0.0,
    tn_cost: Cell = 0.0,
    cost_table: TableForm | None = None,
    unknowns: Unknowns | None = None,
    X: Features | None = None,
    criterion: CriterionName = "expected",
    at: Iterable[tuple[float, float] | Mapping[str, float]] | None = None,
    pos_label: Label | None = None,
    sample_weight: Values | None = None,
    prevalence: Prevalence | None = None,
) -> CostProfile:
    """Work out the cost, savings and regret of a rule across the range of the costs.

    Parameters
    ----------
    y_pred : array-like of shape (n_rows,) or None
        Predicted labels, or actions. Without them, rows whose score is at least ``threshold`` are
        flagged, which needs two classes and two actions.
    scores : array-like of shape (n_rows,) or None
        Larger means more likely ``pos_label``. Regret is measured against their best threshold.
    threshold : float or None
        Defaults to the best on these very rows under ``criterion``, which flatters the cost.
    X : data frame or None
        The columns that the formulas name.
    at : pairs of (fn_cost, fp_cost), dicts of unknowns' values, or None
        Where ``points`` are taken; by default five points from all low ends to all high ends.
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
    given = given_costs(fn_cost, fp_cost, tp_cost, tn_cost, cost_table, unknowns)
    costs = StatedCosts(without_defaults(given)).check_unknowns_used()
    warn_if_reordered(y=y, y_pred=y_pred, scores=scores, X=X, sample_weight=sample_weight)
    rows = Rows.from_arrays(None, y, pos_label, sample_weight, several=True)
    rows, table = match_costs(rows.at_prevalence(prevalence), costs, X)
    checked = None if scores is None else check_scores(scores, len(rows))
    if checked is not None and not table.has_flag:
        raise InputError(
            f"A threshold on scores chooses between two actions for two classes, but there are "
            f"{len(table.actions)} and {len(table.classes)}. Give y_pred, or use evaluate_scores."
        )
    if y_pred is not None and threshold is None:
        actions = _actions(y_pred, table, len(rows))
    elif y_pred is None and checked is not None and checked.ndim == 1:
        if threshold is None:
            curve = roc_curve(rows.positive, checked, rows.weight)
            threshold = float(curve.thresholds[best_threshold(table, rows, checked, criterion)])
        elif np.isnan(threshold):
            raise InputError("threshold is NaN. Give a number on the scale of the scores.")
        actions = np.take(table.preference, checked >= threshold)
    else:
        raise InputError("Give either y_pred, or one column of scores with an optional threshold.")
    grid = quarter_points(table) if at is None else [_grid_point(table, given) for given in at]
    return CostProfile(RealisedCosts(table, rows, actions, checked), threshold, grid)


def profile_point(realised: RealisedCosts, point: Array) -> CostPoint:
    """Work out the figures at one value for each unknown."""
    table = realised.table
    terms, four = table.uncertainty.terms(point), table.four_at(point)
    constant = realised.best_constant(terms)
    cost = float(realised.own @ terms)
    constant_cost = float(realised.outcomes.constants[constant] @ terms)
    perfect = realised.hindsight.least(terms)
    alternatives, own = realised.regret_baseline
    regret = float((own - alternatives.best(terms)) @ terms)
    noise = 1e-12 * float(np.abs(realised.outcomes.constants).max(axis=0) @ np.abs(terms))
    avoidable = constant_cost - perfect
    return CostPoint(
        fn_cost=None if four is None else four.fn,
        fp_cost=None if four is None else four.fp,
        cost=cost,
        total_cost=cost * len(realised.rows),
        constant_rule=realised.rule_name(constant),
        constant_cost=constant_cost,
        savings=1 - (cost - perfect) / avoidable if avoidable > noise else 0.0,
        regret=regret if regret > noise else 0.0,
        unknowns=table.shown(point),
    )


def quarter_points(table: CostTable) -> Sequence[Costs | Mapping[str, float]]:
    """Return five points from all the low ends to all the high ends."""
    if table.span is not None:
        return table.span.quarter_points()
    return [table.shown(point) for point in table.uncertainty.diagonal()]


def _grid_point(
    table: CostTable, given: tuple[float, float] | Mapping[str, float]
) -> Costs | Mapping[str, float]:
    return given if isinstance(given, Mapping) else table.plain_span("Pairs in at").at(*given)


def _actions(y_pred: Values, table: CostTable, count: int) -> Array:
    predicted = check_length(as_given(y_pred), count, "y_pred")
    if predicted.size != count:
        raise InputError(f"y_pred has shape {predicted.shape}. Give one per row, as a 1d array.")
    remedy = "If these are scores or probabilities, pass them as scores=."
    return table.action_indices(predicted.ravel(), "y_pred holds", remedy)
