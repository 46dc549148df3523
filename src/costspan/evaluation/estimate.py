"""Cost on unseen rows, with confidence intervals."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from costspan.arrays import Array
from costspan.costs import Costs, CostSpan
from costspan.evaluation.envelope import envelope
from costspan.evaluation.profile import Confusion, CostProfile
from costspan.validation import reweight

# Folds share training rows, so their errors are correlated and the plain variance is too small.
_REFIT_WIDENING = 1.15
_MOST_WIDENING = 1.45


@dataclass(frozen=True)
class HeldOut:
    """Decisions on rows that took no part in making them."""

    positive: Array
    weight: Array
    flagged: Array
    scores: Array
    probability: Array | None = None
    groups: Array | None = None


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


@dataclass(frozen=True)
class Estimate:
    """What a model will cost at the ``low``, ``central`` and ``high`` costs."""

    held_out: HeldOut
    span: CostSpan
    scheme: str
    prevalence: float | None = None
    refitted: bool = False

    @cached_property
    def weight(self) -> Array:
        return reweight(self.held_out.positive, self.held_out.weight, self.prevalence)

    @cached_property
    def profile(self) -> CostProfile:
        rows = self.held_out
        confusion = Confusion.of(rows.positive, rows.flagged, self.weight)
        hull = envelope(rows.positive, rows.scores, self.weight)
        return CostProfile(
            self.span, len(self.weight), confusion, hull, None, self.span.quarter_points()
        )

    @cached_property
    def low(self) -> CostEstimate:
        return self.at(self.span.low)

    @cached_property
    def central(self) -> CostEstimate:
        return self.at(self.span.central)

    @cached_property
    def high(self) -> CostEstimate:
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
        return reweight(self.held_out.positive, np.ones(len(self.weight)), self.prevalence)

    @cached_property
    def counts(self) -> Confusion:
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
        rows, point = self.held_out, self.profile.at(costs.fn, costs.fp)
        own = self.weight * costs.per_row(rows.positive, rows.flagged)
        constant = np.full(len(own), point.constant_rule == "flag-all")
        saved = self.weight * costs.per_row(rows.positive, constant) - own
        # What one more error of the dearer kind would add. Rare errors may not have shown yet.
        errors = (costs.miss, rows.positive), (costs.alarm, ~rows.positive)
        one_error = max(cost * self.weight[of_class].mean() for cost, of_class in errors) / len(own)
        perfect = float(np.mean(self.weight * costs.per_row(rows.positive, rows.positive)))
        low, high = self._interval(point.cost - perfect, self._error(own), one_error)
        margin = 1.96 * np.hypot(self._widening * self._error(saved), one_error)
        saving = point.constant_cost - point.cost
        return CostEstimate(
            costs.fn,
            costs.fp,
            point.cost,
            (perfect + low, perfect + high),
            point.constant_rule,
            point.constant_cost,
            point.savings,
            (float(saving - margin), float(saving + margin)),
        )

    @property
    def _widening(self) -> float:
        return _REFIT_WIDENING if self.refitted else 1.0

    def _error(self, values: Array) -> float:
        """The standard error of a mean, with groups as the units if there are any."""
        positive, groups = self.held_out.positive, self.held_out.groups
        if self.prevalence is None:
            deviations = values - values.mean()
        else:  # The class shares are given, so only the variation within each class counts.
            deviations = values - np.where(
                positive, values[positive].mean(), values[~positive].mean()
            )
        if groups is not None:
            deviations = np.bincount(np.unique(groups, return_inverse=True)[1], deviations)
        units = max(len(deviations) - 1, 1)
        small_sample = stats.t.ppf(0.975, units) / 1.96 * np.sqrt((units + 1) / units)
        return float(small_sample * np.linalg.norm(deviations) / len(values))

    def _interval(self, mean: float, error: float, one_error: float) -> tuple[float, float]:
        """A gamma interval, as for a weighted count of rare events, leaning towards dearer."""

        def quantile(q: float, mean: float, deviation: float) -> float:
            if min(mean, deviation) <= 1e-9 * max(mean, deviation):
                return max(mean, 0.0)
            return float(stats.gamma.ppf(q, (mean / deviation) ** 2, scale=deviation**2 / mean))

        wide = self._widening * error
        below = mean - quantile(0.025, mean, wide)
        above = quantile(0.975, mean + one_error / 2, np.hypot(wide, one_error / 2)) - mean
        noisy = error > 1e-9 * one_error
        shrink = min(1.0, _MOST_WIDENING * 2 * 1.96 * error / (below + above)) if noisy else 1.0
        return mean - shrink * below, mean + shrink * above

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
