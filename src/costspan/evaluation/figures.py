"""The figures of an estimate: what held-out decisions cost, with confidence intervals."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from costspan.arrays import Array, Label
from costspan.costs import Costs, CostSpan, criterion_named
from costspan.costs.action_costs import Alternatives
from costspan.costs.uncertainty import MOST_JOINED
from costspan.evaluation.basis import CapacityCurve, EstimateBasis
from costspan.metrics.calibration import Calibration, DecisionCurve, calibration_of
from costspan.metrics.intervals import Interval
from costspan.metrics.profile import Confusion, CostProfile, profile_point, quarter_points
from costspan.metrics.realised_costs import RealisedCosts
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.rows import Prevalence


@dataclass(frozen=True)
class ValueOfInformation:
    """What knowing the exact costs could save, by deciding anew from probabilities or scores."""

    realised: RealisedCosts

    @property
    def _alternatives(self) -> Alternatives | None:
        realised = self.realised
        if realised.expectations is not None:
            return realised.expectations
        return realised.thresholds if realised.table.has_flag else None

    @cached_property
    def of_all_unknowns(self) -> tuple[float | None, bool]:
        """The most per row that knowing all the unknowns could save, and whether that is exact."""
        realised, alternatives = self.realised, self._alternatives
        uncertainty = realised.table.uncertainty
        if uncertainty.is_exact:
            return 0.0, True
        if alternatives is None:
            return None, True
        if realised.expectations is None:
            rule = alternatives.best(uncertainty.central_terms)
        else:
            rule = realised.expectations.total(realised.actions)
        verdict = criterion_named("regret")(uncertainty, alternatives).judge(rule[None])
        return max(float(verdict.losses[0]), 0.0), verdict.is_exact

    @cached_property
    def by_unknown(self) -> dict[str, float]:
        """For each unknown, the larger regret at its two ends, with the others central."""
        table, alternatives = self.realised.table, self._alternatives
        if alternatives is None:
            return {}
        uncertainty, prices = table.uncertainty, {}
        central = alternatives.best(uncertainty.central_terms)
        for name in table.shown(uncertainty.centre):
            ends = uncertainty.terms(uncertainty.corners([uncertainty.names.index(name)]))
            prices[name] = max(_regret(central, alternatives, terms) for terms in ends)
        return dict(sorted(prices.items(), key=lambda item: -item[1]))

    @cached_property
    def depends_on_cost(self) -> Array | None:
        """A mask of the rows whose best action changes within the ranges, if it is known."""
        realised, uncertainty = self.realised, self.realised.table.uncertainty
        if realised.expectations is not None:
            return realised.expectations.depends_on_cost()
        if uncertainty.is_exact:
            return np.zeros(len(realised.rows), bool)
        if not realised.table.has_flag or len(uncertainty.varying) > MOST_JOINED:
            return None
        corners = uncertainty.terms(uncertainty.corners(uncertainty.varying))
        cuts = [realised.best_cut(terms) for terms in corners]
        return (min(cuts) <= realised.ranks) & (realised.ranks < max(cuts))


def _regret(rule: Array, alternatives: Alternatives, terms: Array) -> float:
    return max(float((rule - alternatives.best(terms)) @ terms), 0.0)


@dataclass(frozen=True)
class CostEstimate:
    """Figures per row at exact costs. Intervals are at 95%."""

    fn_cost: float | None
    fp_cost: float | None
    """This and ``fn_cost`` are None for formulas, and for tables of more than two errors."""
    cost: float
    ci: tuple[float, float]
    constant_rule: str
    constant_cost: float
    savings: float
    saving_ci: tuple[float, float]
    saving_per_row: float
    """``constant_cost`` minus ``cost``, which ``saving_ci`` brackets."""
    unknowns: dict[str, float] = field(compare=False)


@dataclass(frozen=True)
class DoingNothing:
    """The cost per row of giving every row ``action``, and what the model saves against that."""

    action: Label
    cost: float
    saving_per_row: float
    saving_ci: tuple[float, float]


@dataclass(frozen=True)
class Totals:
    """The central figures for the ``volume`` rows of one period, with their 95% intervals."""

    cost: float
    ci: tuple[float, float]
    constant_cost: float
    saving: float
    saving_ci: tuple[float, float]
    least_saving: float
    """Against the best constant rule, at the least favourable costs in the range."""
    nothing_cost: float
    saving_against_nothing: float
    saving_against_nothing_ci: tuple[float, float]


class WhatIf(NamedTuple):
    """The rule for exact costs. Its ``threshold`` and ``counts`` are None if it has none."""

    threshold: float | None
    counts: Confusion | None
    cost: float


@dataclass(frozen=True, repr=False)
class EstimateFigures:
    """The figures of an estimate. This is the object that reports and plots read."""

    basis: EstimateBasis
    scheme: str
    """How the rows were held out."""

    @property
    def held_out(self) -> HeldOut:
        """The result for each held-out row, as arrays."""
        return self.basis.held_out

    @property
    def prevalence(self) -> Prevalence | None:
        """The class shares that the figures are for, if they differ from the data's."""
        return self.basis.prevalence

    @property
    def refitted(self) -> bool:
        """Whether the results come from new fits of the model, each on some of the rows."""
        return self.basis.cross_validation is not None

    @property
    def span(self) -> CostSpan | None:
        """The costs, if they are just two plain errors."""
        return self.basis.table.span

    @property
    def volume(self) -> int:
        """The rows in one period of use: as given, or else as many as in the data."""
        return self.basis.volume

    @property
    def rows_seen_in_training(self) -> int | None:
        """How many of the rows, or their duplicates, were in training. None if it is unknown."""
        return None if self.basis.overlap is None else self.basis.overlap.rows

    @cached_property
    def _prices(self) -> ValueOfInformation:
        return ValueOfInformation(self.basis.realised)

    @property
    def weight(self) -> Array:
        """Each held-out row's weight, at the prevalence in use."""
        return self.basis.realised.rows.weight

    @cached_property
    def profile(self) -> CostProfile:
        """The held-out decisions' cost and regret across the range of the costs."""
        return CostProfile(self.basis.realised, None, quarter_points(self.basis.table))

    @cached_property
    def low(self) -> CostEstimate:
        """The figures for the corner at which the decisions cost least."""
        return self._at(self.basis.table.uncertainty.cheapest(self.basis.realised.own))

    @cached_property
    def central(self) -> CostEstimate:
        """The figures for the central costs."""
        return self._at(self.basis.table.uncertainty.centre)

    @cached_property
    def high(self) -> CostEstimate:
        """The figures for the corner at which the decisions cost most."""
        return self._at(self.basis.table.uncertainty.costliest(self.basis.realised.own))

    @cached_property
    def totals(self) -> Totals:
        """The central figures for ``volume`` rows."""
        at, nothing, volume = self.central, self.doing_nothing, self.volume
        savings = self.basis.realised.outcomes.constants - self.basis.realised.own
        least = self.basis.table.uncertainty.lowest(savings.T).min()

        def for_period(ci: Interval) -> Interval:
            return ci[0] * volume, ci[1] * volume

        return Totals(
            cost=at.cost * volume,
            ci=for_period(at.ci),
            constant_cost=at.constant_cost * volume,
            saving=at.saving_per_row * volume,
            saving_ci=for_period(at.saving_ci),
            least_saving=float(least) * volume,
            nothing_cost=nothing.cost * volume,
            saving_against_nothing=nothing.saving_per_row * volume,
            saving_against_nothing_ci=for_period(nothing.saving_ci),
        )

    @cached_property
    def doing_nothing(self) -> DoingNothing:
        """The ``action`` that stands for doing nothing, its ``cost``, and the saving against it."""
        realised, terms = self.basis.realised, self.basis.table.uncertainty.central_terms
        action, intervals = realised.idle_action, self.basis.intervals(terms)
        cost = float(realised.outcomes.constants[action] @ terms)
        saving = intervals.beyond_rounding(cost - self.central.cost)
        ci = intervals.interval_against_constant(saving, action)
        return DoingNothing(self.basis.table.actions.tolist()[action], cost, saving, ci)

    @property
    def action_shares(self) -> dict[Label, float]:
        """The share of the rows that gets each action, at the prevalence in use."""
        return self.basis.table.action_shares(self.basis.realised.actions, self.row_weight)

    @property
    def value_of_one_more(self) -> float | None:
        """What room for one more row in a period would save. None without a capacity."""
        return self.basis.value_of_one_more(self.basis.table.uncertainty.central_terms)

    @property
    def price_of_promise(self) -> float | None:
        """What keeping the promises added to the central cost per row. None without any."""
        return self.basis.price_of_promise(self.basis.table.uncertainty.central_terms)

    @property
    def beats_constant(self) -> bool:
        """Whether, at the central costs, the saving is more than chance would explain."""
        return self.central.saving_ci[0] > 0

    @property
    def price_of_uncertainty(self) -> float | None:
        """The most per row that knowing the exact costs could save, anywhere in their range.

        With probabilities it is the saving that they imply, which is free of hindsight. Without,
        it is the worst regret of the best threshold for the central costs, or else None.
        """
        price, _ = self._prices.of_all_unknowns
        return price

    @property
    def price_is_lower_bound(self) -> bool:
        """Whether there were too many corners to try, so that the price is at least that."""
        _, is_exact = self._prices.of_all_unknowns
        return not is_exact

    @property
    def price_by_unknown(self) -> dict[str, float]:
        """For each unknown, the most per row that learning it alone could save, largest first."""
        return self._prices.by_unknown

    @cached_property
    def share_depending_on_cost(self) -> float | None:
        """The share of rows whose best decision changes within the range of the costs."""
        changes = self._prices.depends_on_cost
        return None if changes is None else float(np.mean(changes * self.row_weight))

    @property
    def row_weight(self) -> Array:
        """How many rows in use each row stands for."""
        return self.basis.size

    @cached_property
    def counts(self) -> Confusion | None:
        """For two classes and two actions, the rows with each outcome, at the prevalence in use."""
        return self._confusion(self.basis.realised.actions)

    @property
    def recall_ci(self) -> Interval | None:
        """The 95% interval for the share of positives that are flagged."""
        held_out = self.held_out
        return self._share_interval(held_out.flagged, among=held_out.positive)

    @property
    def precision_ci(self) -> Interval | None:
        """The 95% interval for the share of flagged rows that are positive."""
        held_out = self.held_out
        return self._share_interval(held_out.positive, among=held_out.flagged)

    def _share_interval(self, hits: Array | None, among: Array | None) -> Interval | None:
        if hits is None or among is None:
            return None
        return self.basis.sampling.within(among).of_share(hits[among])

    @cached_property
    def calibration(self) -> Calibration | None:
        """The ``brier`` score, ``slope`` and ``intercept``, if the model is calibrated."""
        realised = self.basis.realised
        return None if realised.proba is None else calibration_of(realised.rows, realised.proba)

    @cached_property
    def outcomes(self) -> dict[Label, dict[Label, float]]:
        """For each action, the rows of each class that got it, at the prevalence in use."""
        table, realised = self.basis.table, self.basis.realised
        counts = np.zeros((len(table.actions), len(table.classes)))
        np.add.at(counts, (realised.actions, realised.rows.codes), self.row_weight)
        lines = [dict(zip(table.classes.tolist(), line, strict=True)) for line in counts.tolist()]
        return dict(zip(table.actions.tolist(), lines, strict=True))

    def what_if(self, costs: Costs | Mapping[str, float]) -> WhatIf:
        """Decide anew for exact costs: by probability, or else by the best threshold."""
        terms = self.basis.table.uncertainty.terms(self.basis.table.point_of(costs))
        threshold, actions = self.basis.decide_for(terms)
        cost = float(self.basis.realised.outcomes.total(actions) @ terms)
        return WhatIf(threshold, self._confusion(actions), cost)

    def at(self, costs: Costs | Mapping[str, float]) -> CostEstimate:
        """Return the figures for the same decisions at exact costs, or values of some unknowns."""
        return self._at(self.basis.table.point_of(costs))

    def _at(self, point: Array) -> CostEstimate:
        figures = profile_point(self.basis.realised, point)
        terms = self.basis.table.uncertainty.terms(point)
        intervals, constant = self.basis.intervals(terms), self.basis.realised.best_constant(terms)
        saving = intervals.beyond_rounding(figures.constant_cost - figures.cost)
        return CostEstimate(
            fn_cost=figures.fn_cost,
            fp_cost=figures.fp_cost,
            cost=figures.cost,
            ci=intervals.cost_interval(figures.cost),
            constant_rule=figures.constant_rule,
            constant_cost=figures.constant_cost,
            savings=figures.savings,
            saving_ci=intervals.interval_against_constant(saving, constant),
            saving_per_row=saving,
            unknowns=figures.unknowns,
        )

    def _confusion(self, actions: Array) -> Confusion | None:
        if not self.basis.table.has_flag:
            return None
        flagged = actions == self.basis.table.flag
        return Confusion.of(self.held_out.positive, flagged, self.row_weight)

    def as_dict(self) -> dict[str, Any]:
        """Return the figures as plain data, ready for JSON."""
        counts, calibration, curve = self.counts, self.calibration, self.basis.decision_curve
        return {
            "scheme": self.scheme,
            "rows": len(self.weight),
            "rows_seen_in_training": self.rows_seen_in_training,
            "copied_rows": self.held_out.rows.duplicate_count,
            **{name: asdict(getattr(self, name)) for name in ("low", "central", "high")},
            "beats_constant": self.beats_constant,
            "doing_nothing": asdict(self.doing_nothing),
            "action_shares": self.action_shares,
            "volume": self.volume,
            "totals": asdict(self.totals),
            "limits": self.basis.limits.as_dict(),
            "value_of_one_more": self.value_of_one_more,
            "cost_by_capacity": _as_records(self.basis.capacity_curve),
            "price_of_promise": self.price_of_promise,
            "max_regret": self.profile.max_regret,
            "price_of_uncertainty": self.price_of_uncertainty,
            "price_is_lower_bound": self.price_is_lower_bound,
            "price_by_unknown": self.price_by_unknown,
            "share_depending_on_cost": self.share_depending_on_cost,
            "outcomes": self.outcomes,
            "confusion": None if counts is None else counts._asdict(),
            "precision": None if counts is None else counts.precision,
            "recall": None if counts is None else counts.recall,
            "precision_ci": self.precision_ci,
            "recall_ci": self.recall_ci,
            "calibration": calibration and asdict(calibration),
            "net_benefit": _as_records(curve),
        }


def _as_records(curve: CapacityCurve | DecisionCurve | None) -> list[dict[str, float]] | None:
    if curve is None:
        return None
    return [dict(zip(curve._fields, line, strict=True)) for line in np.column_stack(curve).tolist()]
