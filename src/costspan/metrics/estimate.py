"""What held-out decisions cost, with confidence intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from costspan.arrays import Array, Label
from costspan.costs import Costs, CostSpan, CostTable
from costspan.metrics.intervals import REFIT_WIDENING, SplitErrors, Z, cost_margins, standard_error
from costspan.metrics.ledger import Ledger
from costspan.metrics.prices import Prices
from costspan.metrics.profile import Confusion, CostProfile, quarter_points
from costspan.rows import Rows
from costspan.rows.held_out import Columns, HeldOut
from costspan.rows.shares import Prevalence


@dataclass(frozen=True)
class CostEstimate:
    """Figures per row at exact costs. Intervals are at 95%."""

    fn_cost: float | None
    fp_cost: float | None
    """Both are None for formulas, and for tables that are more than two errors."""
    cost: float
    ci: tuple[float, float]
    constant_rule: str
    constant_cost: float
    savings: float
    saving_ci: tuple[float, float]
    saving_per_row: float
    """``constant_cost`` minus ``cost``, which ``saving_ci`` brackets."""
    unknowns: dict[str, float] = field(compare=False)


class WhatIf(NamedTuple):
    """``threshold`` is None if no one threshold decides, and ``counts`` if there is no flag."""

    threshold: float | None
    counts: Confusion | None
    cost: float


def gathered(
    table: CostTable, rows: Rows, tests: Sequence[Array], results: Sequence[Columns]
) -> HeldOut:
    """Each split's results, with the actions that they stand for."""
    held_out = HeldOut._gather(rows, tests, results)
    actions = table.places_of(held_out._results["prediction"])
    return replace(held_out, _actions=actions, _flag=table.flag)


@dataclass(frozen=True, repr=False)
class HeldOutCosts:
    """The figures of an estimate. ``refitted`` says that the results come from several fits."""

    held_out: HeldOut
    _table: CostTable
    scheme: str
    prevalence: Prevalence | None = None
    refitted: bool = False

    @property
    def span(self) -> CostSpan | None:
        """The costs, if they are just two plain errors."""
        return self._table.span

    @cached_property
    def _ledger(self) -> Ledger:
        held_out = self.held_out
        rows = held_out._rows.at_prevalence(self.prevalence)
        return Ledger(
            self._table, rows, np.asarray(held_out._actions), held_out.scores, held_out._proba
        )

    @cached_property
    def _prices(self) -> Prices:
        return Prices(self._ledger)

    @property
    def weight(self) -> Array:
        """Each held-out row's weight, at the prevalence in use."""
        return self._ledger.rows.weight

    @cached_property
    def profile(self) -> CostProfile:
        """The held-out decisions' cost and regret across the range of the costs."""
        return CostProfile(self._ledger, None, quarter_points(self._table))

    @cached_property
    def low(self) -> CostEstimate:
        """The figures for the corner at which the decisions cost least."""
        return self._at(self._table.box.cheapest(self._ledger.own))

    @cached_property
    def central(self) -> CostEstimate:
        """The figures for the central costs."""
        return self._at(self._table.box.centre)

    @cached_property
    def high(self) -> CostEstimate:
        """The figures for the corner at which the decisions cost most."""
        return self._at(self._table.box.dearest(self._ledger.own))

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
        return self._prices.of_all.value

    @property
    def price_is_lower_bound(self) -> bool:
        """Whether there were too many corners to try, so that the price is at least that."""
        return not self._prices.of_all.is_exact

    @property
    def price_by_unknown(self) -> dict[str, float]:
        """For each unknown, the most per row that learning it alone could save; dearest first."""
        return self._prices.by_unknown

    @cached_property
    def share_depending_on_cost(self) -> float | None:
        """The share of rows whose best decision changes within the range of the costs."""
        changes = self._prices.depends_on_cost
        return None if changes is None else float(np.mean(changes * self.row_weight))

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
    def counts(self) -> Confusion | None:
        """For two classes and two actions, the rows with each outcome, at the prevalence in use."""
        return self._confusion(self._ledger.actions)

    @cached_property
    def outcomes(self) -> dict[Label, dict[Label, float]]:
        """For each action, the rows of each class that got it, at the prevalence in use."""
        table, ledger = self._table, self._ledger
        counts = np.zeros((len(table.actions), len(table.classes)))
        np.add.at(counts, (ledger.actions, ledger.rows.codes), self.row_weight)
        lines = [dict(zip(table.classes.tolist(), line, strict=True)) for line in counts.tolist()]
        return dict(zip(table.actions.tolist(), lines, strict=True))

    def what_if(self, costs: Costs | Mapping[str, float]) -> WhatIf:
        """The rule for exact costs or unknowns: by probability, or else the best on these rows."""
        table, ledger = self._table, self._ledger
        terms = table.box.terms(table.point_of(costs))
        if ledger.expectations is not None:
            threshold, actions = table.threshold(terms), ledger.expectations.cheapest(terms)
        elif table.has_flag:
            threshold = ledger.best_cut(terms)
            actions = np.take(table.preference, ledger.ranks >= threshold)
        else:
            threshold, actions = None, ledger.actions
        cost = float(ledger.outcomes.total(actions) @ terms)
        return WhatIf(threshold, self._confusion(actions), cost)

    def at(self, costs: Costs | Mapping[str, float]) -> CostEstimate:
        """The figures for the same decisions at any exact costs, or values of some unknowns."""
        return self._at(self._table.point_of(costs))

    def _at(self, point: Array) -> CostEstimate:
        ledger, figures = self._ledger, self.profile._at(point)
        terms, count = self._table.box.terms(point), len(ledger.rows)
        by_action = ledger.outcomes.at(terms) * self.weight
        own = by_action[ledger.actions, np.arange(count)]
        saved = by_action[ledger.best_constant(terms)] - own
        # What one more error of the dearest kind would add. Rare errors may not have shown yet.
        stakes = np.ptp(by_action, axis=0)
        one_error = (
            max(stakes[members].mean() for members in ledger.rows.indicators.T if members.any())
            / count
        )
        perfect = by_action.min(axis=0)
        widening = REFIT_WIDENING if self.refitted else 1.0
        errors = SplitErrors(*map(self._error, (own - perfect, perfect, own)))
        below, above = cost_margins(float(np.mean(own - perfect)), errors, widening, one_error)
        margin = Z * np.hypot(widening * self._error(saved), one_error)
        saving = figures.constant_cost - figures.cost
        return CostEstimate(
            fn_cost=figures.fn_cost,
            fp_cost=figures.fp_cost,
            cost=figures.cost,
            ci=(figures.cost - below, figures.cost + above),
            constant_rule=figures.constant_rule,
            constant_cost=figures.constant_cost,
            savings=figures.savings,
            saving_ci=(float(saving - margin), float(saving + margin)),
            saving_per_row=saving,
            unknowns=figures.unknowns,
        )

    def _confusion(self, actions: Array) -> Confusion | None:
        if not self._table.has_flag:
            return None
        flagged = actions == self._table.flag
        return Confusion.of(self.held_out.positive, flagged, self.row_weight)

    def _error(self, values: Array) -> float:
        strata = None if self.prevalence is None else self._ledger.rows.codes
        return standard_error(values, self.held_out.groups, strata)

    def as_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        counts = self.counts
        return {
            "scheme": self.scheme,
            "rows": len(self.weight),
            **{name: asdict(getattr(self, name)) for name in ("low", "central", "high")},
            "beats_constant": self.beats_constant,
            "max_regret": self.profile.max_regret,
            "price_of_uncertainty": self.price_of_uncertainty,
            "price_is_lower_bound": self.price_is_lower_bound,
            "price_by_unknown": self.price_by_unknown,
            "share_depending_on_cost": self.share_depending_on_cost,
            "outcomes": self.outcomes,
            "confusion": None if counts is None else counts._asdict(),
            "precision": None if counts is None else counts.precision,
            "recall": None if counts is None else counts.recall,
        }
