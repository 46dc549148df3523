"""What held-out decisions cost, with confidence intervals."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from costspan.arrays import Array
from costspan.costs import Costs, CostSpan
from costspan.metrics.envelope import envelope
from costspan.metrics.intervals import REFIT_WIDENING, Z, gamma_interval, standard_error
from costspan.metrics.profile import Confusion, CostProfile
from costspan.rows.held_out import HeldOut


@dataclass(frozen=True)
class CostEstimate:
    """Figures per row at one pair of costs. Intervals are at 95%."""

    fn_cost: float
    fp_cost: float
    cost: float
    ci: tuple[float, float]
    constant_rule: str
    constant_cost: float
    savings: float
    saving_ci: tuple[float, float]
    """For ``constant_cost`` minus ``cost``."""


class WhatIf(NamedTuple):
    threshold: float
    counts: Confusion
    cost: float


@dataclass(frozen=True, repr=False)
class HeldOutCosts:
    """The figures of an estimate. ``refitted`` says that the results come from several fits."""

    held_out: HeldOut
    span: CostSpan
    scheme: str
    prevalence: float | None = None
    refitted: bool = False

    @cached_property
    def weight(self) -> Array:
        """Each held-out row's weight, at the prevalence in use."""
        return self.held_out._rows.at_prevalence(self.prevalence).weight

    @cached_property
    def profile(self) -> CostProfile:
        """The held-out decisions' cost and regret across the span."""
        rows = self.held_out
        confusion = Confusion.of(rows.positive, rows.flagged, self.weight)
        hull = envelope(rows.positive, rows.scores, self.weight)
        return CostProfile(
            self.span, len(self.weight), confusion, hull, None, self.span.quarter_points()
        )

    @cached_property
    def low(self) -> CostEstimate:
        """The figures for both errors at their cheapest."""
        return self.at(self.span.low)

    @cached_property
    def central(self) -> CostEstimate:
        """The figures for the central costs."""
        return self.at(self.span.central)

    @cached_property
    def high(self) -> CostEstimate:
        """The figures for both errors at their dearest."""
        return self.at(self.span.high)

    @property
    def beats_constant(self) -> bool:
        """Whether, at the central costs, the saving is more than chance would explain."""
        return self.central.saving_ci[0] > 0

    @cached_property
    def price_of_uncertainty(self) -> float:
        """The most per row that knowing the exact costs could save, anywhere in the span.

        With probabilities it is the saving that they imply, which is free of hindsight. Without,
        it is the worst regret of the envelope's best rule for the central costs.
        """
        if self.span.is_exact:
            return 0.0
        p, flagged = self.held_out.probability, self.held_out.flagged
        if p is None:
            hull = self.profile.envelope
            best = self.span.losses(hull.misses, hull.alarms, "expected").argmin()
            return float(self.span.regrets(hull.misses, hull.alarms)[:, best].max())
        gains = (corner.miss * p - corner.alarm * (1 - p) for corner in self.span.corners)
        return max(float(np.mean(self.weight * (np.maximum(g, 0) - g * flagged))) for g in gains)

    @cached_property
    def share_depending_on_cost(self) -> float:
        """The share of rows whose best decision changes within the span."""
        rows, span = self.held_out, self.span
        if rows.probability is None:
            strict, eager = (
                self.profile.envelope.best(c.miss, c.alarm).threshold
                for c in (span.least_ratio, span.greatest_ratio)
            )
            changes = (eager <= rows.scores) & (rows.scores < strict)
        else:
            changes = span.splits(1 / np.maximum(rows.probability, 1e-300) - 1)
        return float(np.mean(changes * self.row_weight))

    @cached_property
    def row_weight(self) -> Array:
        """How many rows in use each row stands for."""
        rows = self.held_out._rows
        if self.prevalence is None:
            return np.ones(len(rows))
        return (
            rows.with_weight((rows.weight > 0).astype(float)).at_prevalence(self.prevalence).weight
        )

    @cached_property
    def counts(self) -> Confusion:
        """The number of rows with each outcome, at the prevalence in use."""
        return Confusion.of(self.held_out.positive, self.held_out.flagged, self.row_weight)

    def what_if(self, costs: Costs) -> WhatIf:
        """The rule for exactly these costs: by probability, or else the best on these very rows."""
        rows = self.held_out
        if rows.probability is None:
            threshold = self.profile.envelope.best(costs.miss, costs.alarm).threshold
            flagged = rows.scores >= threshold
        else:
            threshold, flagged = costs.threshold, rows.probability > costs.threshold
        cost = Confusion.of(rows.positive, flagged, self.weight).total(costs) / len(flagged)
        return WhatIf(threshold, Confusion.of(rows.positive, flagged, self.row_weight), cost)

    def at(self, costs: Costs) -> CostEstimate:
        """The figures for the same decisions at any exact costs."""
        rows, point = self.held_out, self.profile.at(costs.fn, costs.fp)
        own = self.weight * costs.per_row(rows.positive, rows.flagged)
        constant = np.full(len(own), point.constant_rule == "flag-all")
        saved = self.weight * costs.per_row(rows.positive, constant) - own
        # What one more error of the dearer kind would add. Rare errors may not have shown yet.
        errors = (costs.miss, rows.positive), (costs.alarm, ~rows.positive)
        one_error = max(cost * self.weight[of_class].mean() for cost, of_class in errors) / len(own)
        perfect = float(np.mean(self.weight * costs.per_row(rows.positive, rows.positive)))
        widening = REFIT_WIDENING if self.refitted else 1.0
        low, high = gamma_interval(point.cost - perfect, self._error(own), widening, one_error)
        margin = Z * np.hypot(widening * self._error(saved), one_error)
        saving = point.constant_cost - point.cost
        return CostEstimate(
            fn_cost=costs.fn,
            fp_cost=costs.fp,
            cost=point.cost,
            ci=(perfect + low, perfect + high),
            constant_rule=point.constant_rule,
            constant_cost=point.constant_cost,
            savings=point.savings,
            saving_ci=(float(saving - margin), float(saving + margin)),
        )

    def _error(self, values: Array) -> float:
        rows = self.held_out
        return standard_error(
            values, rows.groups, None if self.prevalence is None else rows.positive
        )

    def as_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        return {
            "scheme": self.scheme,
            "rows": len(self.weight),
            **{name: asdict(getattr(self, name)) for name in ("low", "central", "high")},
            "beats_constant": self.beats_constant,
            "max_regret": self.profile.max_regret,
            "price_of_uncertainty": self.price_of_uncertainty,
            "share_depending_on_cost": self.share_depending_on_cost,
            "confusion": self.counts._asdict(),
            "precision": self.counts.precision,
            "recall": self.counts.recall,
        }
