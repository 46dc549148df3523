"""The data behind an estimate's figures: the held-out decisions, their costs and their limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from costspan.arrays import Array, one_hot
from costspan.costs import CostTable
from costspan.evaluation.ablation import Ablations
from costspan.evaluation.alternatives import (
    ALTERNATIVE_COLUMNS,
    Advice,
    Against,
    Doubt,
    list_alternatives,
    price_rule,
)
from costspan.evaluation.cross_validation import CrossValidation
from costspan.evaluation.deciding import ScoredSplits
from costspan.evaluation.effects import ControlCost, Effect
from costspan.evaluation.information import ValueOfInformation
from costspan.evaluation.limit_usage import LimitFigures, with_room_as_used
from costspan.evaluation.limits import AppliedLimits
from costspan.exceptions import InputError, notify
from costspan.metrics.calibration import DecisionCurve
from costspan.metrics.intervals import (
    LEAST_PERIODS,
    PROMISE_WIDENING,
    REFIT_WIDENING,
    CostIntervals,
    Sampling,
)
from costspan.metrics.realised_costs import RealisedCosts
from costspan.model_selection.duplicates import TrainingOverlap
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.rows import Prevalence, Rows
from costspan.model_selection.splits import Split
from costspan.policy.params import LimitParams
from costspan.policy.periods import Periods
from costspan.policy.policy import DecisionPolicy, sample_in_use
from costspan.preprocessing.frames import Input
from costspan.runtime.parallel import on_threads
from costspan.wording import Wording

if TYPE_CHECKING:
    import pandas as pd

_PERIODS, _MOST_TESTED_PERIODS = 24, 12  # Finer times are joined into so many periods.
_MOST_COLUMNS = 200  # More take minutes, so only ``costspan.importance`` measures them.


class ColumnImportance(NamedTuple):
    """What hiding a column from the model adds to its cost per row, with the 95% interval."""

    column: str
    worth: float
    low: float
    high: float
    changes: float
    """The share of the decisions that would differ without the column. It needs no labels, so it is
    far more certain than ``worth``."""


class UnknownValue(NamedTuple):
    """What learning one unknown would save per row, and how the model's saving moves with it."""

    unknown: str
    expected: float | None
    at_most: float | None
    """This and ``expected`` are None if the model gives nothing to adjust its decisions by."""
    saving_low: float | None
    saving_high: float | None
    """Against the best alternative, if there is one, with the unknown at each end of its range."""


@dataclass(frozen=True, repr=False, eq=False)
class GivenRows:
    """The user's own X, uncopied, on which another fitted model can be judged later."""

    X: Input

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Pickle as None, so that a pickled estimate carries no features."""
        return type(None), ()


@dataclass(frozen=True, kw_only=True, repr=False)
class EstimateBasis:
    """The data behind an estimate, which has it as ``basis``.

    Reports and plots read an estimate's public figures and this object, and nothing else. Its
    attributes are not part of the public interface. Arguments called ``terms`` are values of the
    costs' terms, of shape (n_terms,), as ``costs.uncertainty`` explains.
    """

    held_out: HeldOut
    table: CostTable
    rows: Rows[None]
    """All the rows that were given, held out or not."""
    prevalence: Prevalence | None
    limits: LimitParams
    """The limits that the decisions obey."""
    overlap: TrainingOverlap | None
    """How many of the held-out rows were seen in training, if that is known."""
    cross_validation: CrossValidation | None = None
    """The splits, if the model was refitted."""
    scored: ScoredSplits
    """What each split made of its rows, with the limits shared out."""
    ablations: Ablations | None = None
    leaks: Mapping[str, str] = field(default_factory=dict)
    """The columns that probably leak the label, each with a sentence that says so."""
    other_systems: Mapping[str, Against] = field(default_factory=dict)
    effects: Sequence[Effect] = ()
    control_group: ControlCost | None = None
    doubts: Sequence[Doubt] = ()
    notices: Sequence[str] = ()
    is_new: Array | None = None
    """A mask of the rows that a fitted model was surely not trained on, if it was on others."""
    given: "GivenRows | None" = None

    index: "pd.Index | None" = None
    """The index of X, if X was pandas."""
    wording: Wording = field(default_factory=Wording)
    facts: Sequence[str] = ()
    """Sentences about the data and the method, for the report."""
    features: Sequence[str] = ()
    ignored: Mapping[str, str] = field(default_factory=dict)
    """The columns that were left out, each with the reason."""

    @property
    def volume(self) -> int:
        """The number of rows in one period of use."""
        return int(self.limits.volume or len(self.rows))

    @cached_property
    def size(self) -> Array:
        """How many rows in use each held-out row's label stands for."""
        return self.held_out.rows.sizes_at(self.prevalence)

    @cached_property
    def limit_size(self) -> Array:
        """How many rows each held-out row counts as where no label is needed, as under a limit."""
        return self.held_out.rows.sizes_for_limits(self.prevalence)

    @property
    def policies(self) -> list[DecisionPolicy]:
        """The policy of each split, if the model is calibrated."""
        return self.scored.policies

    @cached_property
    def applied_limits(self) -> AppliedLimits:
        """The limits on the held-out rows, as they bind every alternative."""
        scored, rows = self.scored, self.held_out.rows
        if not self.limits.bind_decisions:
            return AppliedLimits(self.limits, self.table, rows, self.limit_size, Periods())
        periods = scored.periods
        if periods.block is not None:
            periods = replace(periods, block=scored.in_data_order([periods.block]))
        applied = AppliedLimits(self.limits, self.table, rows, self.limit_size, periods)
        return with_room_as_used(applied, scored, self._actions)

    @cached_property
    def limit_figures(self) -> LimitFigures | None:
        if not self.limits.bind_decisions:
            return None
        decided = self.scored, self.held_out, self.realised, self.sampling
        return LimitFigures(self.applied_limits, *decided, self._deciding_terms, self.volume)

    @cached_property
    def realised(self) -> RealisedCosts:
        """The held-out decisions with their labels. Any alternative is held to the same limits."""
        held_out, limits = self.held_out, self.applied_limits
        rows, allowed_to_model = held_out.rows.at_prevalence(self.prevalence), limits.allowed
        if limits.promises:
            order = self.policies[0].table.action_indices(self.table.actions)
            masks = [np.asarray(batch.allowed)[order] for batch in self.scored.batches]
            allowed_to_model = self.scored.in_data_order(masks)
        decided = rows, self._actions, held_out.scores, held_out.proba
        cost_weight = rows.cost_weight if rows.history and self.prevalence is None else None
        return RealisedCosts(
            self.table, *decided, limits.allocator, limits.allowed, allowed_to_model, cost_weight
        )

    @cached_property
    def sampling(self) -> Sampling:
        """How the held-out rows were sampled, which the intervals depend on."""
        widening = PROMISE_WIDENING if self.limits.promising else REFIT_WIDENING
        return Sampling(
            self.size,
            self.held_out.groups,
            strata=None if self.prevalence is None else self.held_out.rows.codes,
            widening=1.0 if self.cross_validation is None else widening,
            periods=self._periods,
        )

    @property
    def criterion(self) -> str:
        return self.policies[0].criterion if self.policies else "expected"

    @cached_property
    def information(self) -> ValueOfInformation:
        return ValueOfInformation(self.realised)

    @cached_property
    def advice(self) -> Advice:
        """The alternatives to the model, and the verdict on it."""
        intervals = self.intervals(self.table.uncertainty.central_terms)
        limits = self.applied_limits
        terms = self._deciding_terms.mean(axis=0)
        no_model = limits.decide_without_model(self._class_shares, terms)
        return Advice(
            list_alternatives(intervals, limits, no_model, self.other_systems),
            list(limits.rates(self._actions, self.sampling).values()),
            is_suspect=bool(self.leaks or (self.overlap and self.overlap.rows)),
            doubts=self.doubts,
        )

    @property
    def alternative_columns(self) -> tuple[str, ...]:
        """The columns of the table of alternatives. A fitted model among them adds ``changed``."""
        has_model = any(other.read_as == "model" for other in self.other_systems.values())
        return ALTERNATIVE_COLUMNS + ("changed",) * has_model

    @property
    def saving_as_measured(self) -> float | None:
        """What the decisions save per row against doing nothing, with each unknown that has been
        measured at the middle of its interval. It is None if none has."""
        found = {
            own.unknown: sum(own.range) / 2 for own in self.effects if own.unknown and own.range
        }
        if not found:
            return None
        realised, terms = self.realised, self.table.uncertainty.terms(self.table.point_of(found))
        return float((realised.outcomes.constants[realised.idle_action] - realised.own) @ terms)

    @property
    def contradictions(self) -> list[str]:
        """A warning for each unknown whose central value lies outside what was measured."""
        return list(filter(None, (effect.contradiction(self.table) for effect in self.effects)))

    @cached_property
    def constants_keep_limits(self) -> Array:
        """For each action, whether its constant rule keeps to the limits."""
        return np.array(list(map(self.applied_limits.keeps, self.realised.outcomes.constant_rules)))

    @cached_property
    def unknowns(self) -> list[UnknownValue]:
        """The figures of each unknown that varies, with the one most worth finding out first."""
        uncertainty, best, found = self.table.uncertainty, self.advice.best, []
        means, greatest = self.information.mean_by_unknown, self.information.greatest_by_unknown
        for name in means or uncertainty.varying_names:
            high = low = None
            if best is not None:
                ends = uncertainty.terms_at_ends(uncertainty.names.index(name))
                high, low = (ends @ (best.coefficients - self.realised.own)).tolist()
            found.append(UnknownValue(name, means.get(name), greatest.get(name), low, high))
        return found

    @cached_property
    def other_flags(self) -> list[Array]:
        """The rows that the final model might flag instead, if it flags fewer and if it flags more.

        Each fit is calibrated on its latest periods. Where periods differ, the final model's log
        odds are therefore offset from those of the splits, by about as much as those periods' mean.
        """
        held_out, weight = self.held_out, self.realised.rows.weight
        proba, scores = held_out.probability, held_out.scores
        follows_offset = self.cross_validation is not None and not self.limits.bind_decisions
        if proba is None or scores is None or not follows_offset:
            return []
        margin = self.sampling.margin_between_periods(weight * (held_out.positive - proba))
        offset = margin / (np.mean(weight * proba * (1 - proba)) or 1.0)
        return [scores > offset, scores > -offset] if offset else []

    def intervals(self, terms: Array) -> CostIntervals:
        """Return the maker of confidence intervals at these costs."""
        charges = self.limit_figures.charges(terms) if self.limit_figures else None
        return CostIntervals(self.realised, terms, self.sampling, charges)

    def on_rows(self, is_kept: Array) -> Self:
        """Return the basis for the marked rows alone, with the limits shared out among those."""
        scored, splits = self.scored.only(is_kept).allocated(), self.cross_validation
        if splits is not None:
            kept = [Split(train, test[is_kept[test]]) for train, test in splits.splits]
            splits = replace(splits, splits=[split for split in kept if len(split.test)])
        held_out = scored.held_out(self.table)
        return replace(self, scored=scored, held_out=held_out, cross_validation=splits)

    def decide_for(self, terms: Array) -> tuple[float | None, Array]:
        """Decide again for exact costs. Return any threshold, and the rule's shares."""
        table, realised = self.table, self.realised
        if realised.expectations is not None:
            threshold = None if self.limits.bind_decisions else table.threshold(terms)
            return threshold, realised.expectations.shares(terms)
        if table.has_flag:
            cut = realised.best_cut(terms)
            return cut, one_hot(np.take(table.preference, realised.ranks >= cut), 2)
        return None, one_hot(realised.actions, len(table.actions))

    @cached_property
    def decision_curve(self) -> DecisionCurve | None:
        """The net benefit at each threshold, if there are probabilities of two classes."""
        held_out = self.held_out
        if held_out.probability is None:
            return None
        weight = self.realised.rows.weight
        return DecisionCurve.from_probabilities(held_out.positive, held_out.probability, weight)

    @cached_property
    def importances(self) -> list[ColumnImportance]:
        """The result of :meth:`measure_importances`, or none where that is too slow or fails."""
        if self.ablations is None or len(self.ablations.names) > _MOST_COLUMNS:
            return []
        try:
            return self.measure_importances(self.ablations)
        except InputError as error:  # Rows that lack a column may break a promise, or a model.
            notify(f"The importance of the columns cannot be measured. {error}")
            return []

    def measure_importances(self, ablations: Ablations) -> list[ColumnImportance]:
        """Measure how much the central cost relies on each used column, the largest first."""
        tests = [ablation.indices for ablation in ablations]

        def score(without: str | None) -> ScoredSplits:
            return replace(
                self.scored, parts=[own.score(without) for own in ablations], tests=tests
            )

        scored, terms = score(None).allocated(exact=False), self.table.uncertainty.central_terms
        full = replace(self, scored=scored, held_out=scored.held_out(self.table))
        intervals, realised = full.intervals(terms), full.realised

        def measure(name: str) -> ColumnImportance:
            actions = score(name).actions(self.table, exact=False)
            found = price_rule(intervals, one_hot(actions, len(self.table.actions)))
            changes = np.average(actions != realised.actions, weights=full.limit_size)
            return ColumnImportance(name, found.saving, found.low, found.high, float(changes))

        found = on_threads(measure, ablations.names, ablations.n_jobs)
        return sorted(found, key=lambda importance: -importance.worth)

    @property
    def _actions(self) -> Array:
        return np.asarray(self.held_out.actions)

    @property
    def _periods(self) -> Array | None:
        """Each held-out row's period, by its time or by a limit's column. No time is divided."""
        if (time := self.held_out.rows.time) is None:
            named = list(self.applied_limits.periods.columns)
            return self.held_out.rows.cost_columns[named[0]] if named else None
        tested = round(_PERIODS * len(time) / len(self.rows))
        count = np.clip(tested, LEAST_PERIODS, _MOST_TESTED_PERIODS)
        moments = np.unique(time, return_inverse=True)[1]
        if moments.max() < count:
            return moments
        return np.searchsorted(np.sort(moments), moments) * count // len(time)

    @cached_property
    def _deciding_terms(self) -> Array:
        """The terms at which each split decided, of shape (n_splits, n_terms).

        They are the central ones unless the criterion chose others for these very costs.
        """
        central = self.table.uncertainty.central_terms
        found = np.tile(central, (self.held_out.fold.max() + 1, 1))
        for split, policy in enumerate(self.policies):
            if policy.prior is not None and policy.table.unknowns == self.table.unknowns:
                found[split] = policy.prior.terms(self.table.uncertainty)
        return found

    @property
    def _class_shares(self) -> Array:
        """What training knew of each held-out row without its features: (n_rows, n_classes).

        For a fitted model that does not remember it, the held-out rows' own shares stand in.
        """
        rows = self.rows.at_prevalence(self.prevalence)
        if self.cross_validation is not None:
            trained = [rows.take(split.train) for split in self.cross_validation.splits]
            totals = np.array([own.weight @ own.indicators for own in trained])
        elif self.policies:
            totals = sample_in_use(self.policies[0]).weighted_class_shares[None]
        else:
            totals = (rows.weight @ rows.indicators)[None]
        shares = (totals / totals.sum(axis=1, keepdims=True))[self.held_out.fold]
        if self.limits.bind_decisions:  # Or the luck of the splits would break the rows' ties.
            shares[:] = shares.mean(axis=0)
        return shares


def changed_shares(found: Sequence[ColumnImportance]) -> dict[str, float] | None:
    """Return the share of the decisions that rest on each column, with the largest first."""
    in_order = sorted(found, key=lambda importance: -importance.changes)
    return {importance.column: importance.changes for importance in in_order} or None
