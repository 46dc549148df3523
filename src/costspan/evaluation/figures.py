"""The figures of an estimate: what held-out decisions cost, with confidence intervals."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from costspan.arrays import Array, Label, one_hot
from costspan.costs import Costs, CostSpan
from costspan.evaluation.alternatives import Verdict
from costspan.evaluation.basis import EstimateBasis, UnknownValue
from costspan.evaluation.effects import DETAIL_COLUMNS, EFFECT_COLUMNS, ControlCost
from costspan.evaluation.error_rates import ErrorRate, error_rates, measure_rate
from costspan.evaluation.limit_usage import CapacityCurve, LimitUsage
from costspan.metrics.calibration import Calibration, DecisionCurve, calibration_of
from costspan.metrics.intervals import Interval
from costspan.metrics.profile import Confusion, CostProfile, profile_point, quarter_points
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.rows import Prevalence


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
    """Against the best constant rule that keeps any promises, at the least favourable costs in the
    range. If no constant rule keeps them, it is against the best of all."""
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

    @property
    def rows_unrepresented(self) -> int | None:
        """How many rows have no true label and no control group, if ``taken`` was given."""
        history = self.basis.rows.history
        return None if history is None else history.unrepresented_rows

    @property
    def control_group(self) -> ControlCost | None:
        """The ``rows`` of the control group and their expected ``cost``, if there is one."""
        return self.basis.control_group

    @property
    def verdict(self) -> Verdict:
        """The advice: ``suspect``, ``promise_broken``, ``worse``, ``unproven`` or ``use``."""
        return self.basis.advice.verdict

    @property
    def best_alternative(self) -> str | None:
        """The name of the cheapest alternative that keeps to the limits, if any keeps to them."""
        best = self.basis.advice.best
        return None if best is None else best.name

    @property
    def notices(self) -> list[str]:
        """The notices that bear on the result."""
        return list(self.basis.notices)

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
        realised, is_kept = self.basis.realised, self.basis.constants_keep_limits
        savings = realised.outcomes.constants - realised.own
        least = realised.table.uncertainty.lowest(savings[is_kept | ~is_kept.any()].T).min()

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
        action = self.basis.table.actions.tolist()[self.basis.realised.idle_action]
        found = self.basis.advice.alternatives[0]
        return DoingNothing(action, found.cost, found.saving, (found.low, found.high))

    @property
    def action_shares(self) -> dict[Label, float]:
        """The share of the rows that gets each action, at the prevalence in use."""
        return self.basis.table.action_shares(self.basis.realised.actions, self.basis.limit_size)

    @property
    def value_of_one_more(self) -> float | None:
        """What room for one more row would save, under the first capacity if there is any."""
        figures = self.basis.limit_figures
        if figures is None or figures.capacity is None:
            return None
        return figures.value_of_one_more(figures.capacity)

    @cached_property
    def price_of_promise(self) -> float | None:
        """What keeping the promises added to the central cost per row. None without any."""
        figures, promises = self.basis.limit_figures, self.basis.applied_limits.promises
        return figures.price(promises) if figures and promises else None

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
        price, _ = self.basis.information.greatest
        return price

    @property
    def price_is_lower_bound(self) -> bool:
        """Whether there were too many corners to try, so that the price is at least that."""
        _, is_exact = self.basis.information.greatest
        return not is_exact

    @property
    def price_by_unknown(self) -> dict[str, float]:
        """For each unknown, the most per row that learning it alone could save, largest first."""
        return self.basis.information.greatest_by_unknown

    @property
    def evpi(self) -> float | None:
        """The mean saving per row from learning all the unknowns, beyond ``price_of_criterion``."""
        return self.basis.information.mean

    @property
    def price_of_criterion(self) -> float:
        """What deciding for ``worst`` or ``regret`` is expected to cost per row at the centre."""
        return 0.0 if self.basis.criterion == "expected" else self.basis.information.central_regret

    @cached_property
    def share_depending_on_cost(self) -> float | None:
        """The share of rows whose best decision changes within the range of the costs."""
        changes = self.basis.information.depends_on_cost
        return None if changes is None else float(np.mean(changes * self.basis.limit_size))

    @property
    def row_weight(self) -> Array:
        """How many rows in use each row's label stands for."""
        return self.basis.size

    @cached_property
    def counts(self) -> Confusion | None:
        """For two classes and two actions, the rows with each outcome, at the prevalence in use."""
        return self._confusion(one_hot(self.basis.realised.actions, len(self.basis.table.actions)))

    @property
    def recall_ci(self) -> Interval | None:
        """The 95% interval for the share of positives that are flagged."""
        return self._rate_interval(lambda flagged: (flagged, self.held_out.positive))

    @property
    def precision_ci(self) -> Interval | None:
        """The 95% interval for the share of flagged rows that are positive."""
        return self._rate_interval(lambda flagged: (self.held_out.positive, flagged))

    def _rate_interval(self, masks: Callable[[Array], tuple[Array, Array]]) -> Interval | None:
        """Return the interval for a rate. ``masks`` gives its hits and its rows, from the flags."""
        if (flag := self.basis.table.flag) is None:
            return None
        found = measure_rate(self.basis, lambda actions: masks(actions == flag))
        return found and (found.low, found.high)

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
        """Adjust the decisions to exact costs, by probability or else by the best threshold."""
        terms = self.basis.table.uncertainty.terms(self.basis.table.point_of(costs))
        threshold, shares = self.basis.decide_for(terms)
        cost = float(self.basis.realised.outcomes.total_of_shares(shares) @ terms)
        return WhatIf(threshold, self._confusion(shares), cost)

    def at(self, costs: Costs | Mapping[str, float]) -> CostEstimate:
        """Return the figures for the same decisions at exact costs, or values of some unknowns."""
        return self._at(self.basis.table.point_of(costs))

    def _at(self, point: Array) -> CostEstimate:
        figures = profile_point(self.basis.realised, point)
        terms = self.basis.table.uncertainty.terms(point)
        realised, intervals = self.basis.realised, self.basis.intervals(terms)
        constant = realised.outcomes.constant_rules[realised.best_constant(terms)]
        saving = intervals.beyond_rounding(figures.constant_cost - figures.cost)
        return CostEstimate(
            fn_cost=figures.fn_cost,
            fp_cost=figures.fp_cost,
            cost=figures.cost,
            ci=intervals.cost_interval(figures.cost),
            constant_rule=figures.constant_rule,
            constant_cost=figures.constant_cost,
            savings=figures.savings,
            saving_ci=intervals.saving_interval(saving, constant),
            saving_per_row=saving,
            unknowns=figures.unknowns,
        )

    def _confusion(self, shares: Array) -> Confusion | None:
        if not self.basis.table.has_flag:
            return None
        # Each row counts once as passed and once as flagged, by its share of each.
        weight = (shares[list(self.basis.table.preference)] * self.row_weight).ravel()
        flagged = np.repeat([False, True], len(self.row_weight))
        return Confusion.of(np.tile(self.held_out.positive, 2), flagged, weight)

    def as_dict(self) -> dict[str, Any]:
        """Return the figures as plain data, ready for JSON."""
        counts, calibration, curve = self.counts, self.calibration, self.basis.decision_curve
        limits = self.basis.limit_figures
        against = [
            {"column": name, **{k: v for k, v in asdict(other).items() if not k.startswith("_")}}
            for name, other in self.basis.other_systems.items()
        ]
        return {
            "scheme": self.scheme,
            "rows": len(self.weight),
            "rows_seen_in_training": self.rows_seen_in_training,
            "copied_rows": self.held_out.rows.duplicate_count,
            **{name: asdict(getattr(self, name)) for name in ("low", "central", "high")},
            "verdict": self.verdict,
            "best_alternative": self.best_alternative,
            "alternatives": as_records(
                self.basis.advice.alternatives, self.basis.alternative_columns
            ),
            "notices": self.notices,
            "against": next(reversed(against), None),
            "effects": as_records(self.basis.effects, EFFECT_COLUMNS) or None,
            "effect_details": as_records(self.basis.effects, DETAIL_COLUMNS) or None,
            "control_group": self.control_group and self.control_group._asdict(),
            "rows_unrepresented": self.rows_unrepresented,
            "beats_constant": self.beats_constant,
            "doing_nothing": asdict(self.doing_nothing),
            "action_shares": self.action_shares,
            "volume": self.volume,
            "totals": asdict(self.totals),
            "limits": self.basis.limits.as_dict(),
            "value_of_one_more": self.value_of_one_more,
            "cost_by_capacity": _curve_as_records(limits.capacity_curve if limits else None),
            "limit_usage": limits and as_records(limits.usage, LimitUsage._fields),
            "price_of_promise": self.price_of_promise,
            "max_regret": self.profile.max_regret,
            "price_of_uncertainty": self.price_of_uncertainty,
            "price_is_lower_bound": self.price_is_lower_bound,
            "price_by_unknown": self.price_by_unknown,
            "value_of_information": as_records(self.basis.unknowns, UnknownValue._fields),
            "evpi": self.evpi,
            "price_of_criterion": self.price_of_criterion,
            "share_depending_on_cost": self.share_depending_on_cost,
            "outcomes": self.outcomes,
            "errors": as_records(error_rates(self.basis), ErrorRate._fields),
            "confusion": None if counts is None else counts._asdict(),
            "precision": None if counts is None else counts.precision,
            "recall": None if counts is None else counts.recall,
            "precision_ci": self.precision_ci,
            "recall_ci": self.recall_ci,
            "calibration": calibration and asdict(calibration),
            "net_benefit": _curve_as_records(curve),
        }


def as_records(lines: Iterable[object], columns: Sequence[str]) -> list[dict[str, Any]]:
    """Convert objects to dicts of these attributes."""
    return [{name: getattr(line, name) for name in columns} for line in lines]


def _curve_as_records(curve: CapacityCurve | DecisionCurve | None) -> list[dict[str, float]] | None:
    if curve is None:
        return None
    return [dict(zip(curve._fields, line, strict=True)) for line in np.column_stack(curve).tolist()]
