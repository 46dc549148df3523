"""Compare new rows with training, and hold the result that the user gets."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar, cast

import numpy as np
from scipy.special import log_softmax

from costspan.arrays import Array, Label, LabelKey
from costspan.costs import CostTable
from costspan.io.output import check_outputs
from costspan.model_selection.rows import Prevalence, class_shares
from costspan.monitoring.drift import DriftCounter
from costspan.monitoring.estimates import LabelFreeEstimator
from costspan.monitoring.findings import Figures, Findings, Shift
from costspan.monitoring.grouping import DesignEffect, Grouping
from costspan.monitoring.label_shift import LabelShift
from costspan.monitoring.predictions import action_shifts, probability_shifts, refit_offsets
from costspan.policy.base import MarginPolicy, Policy, ScoredRows
from costspan.policy.limits.base import InfeasibleLimits
from costspan.policy.policy import DecisionPolicy, sample_in_use, scored_sample
from costspan.policy.sharing import allocate_sample
from costspan.preprocessing.frames import FrameKind, summary_table
from costspan.wording import Wording

Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True, repr=False)
class Monitoring(Findings, Generic[FrameKind]):
    """How rows without labels differ from those of training.

    Attributes
    ----------
    status : {"steady", "shifted"}
        Whether a column, the probabilities or the actions have shifted, or the rows are refused.
    estimates : data frame or None
        The class shares and the cost, with intervals, under each of two assumptions.
    psi : data frame
        Each ``column`` with its population stability index ``psi``, the largest first.
    shifted : list of str
        The columns whose change is both real and large, with the clearest first.
    shifts : list
        For each, its ``column``, ``what`` changed, that share in ``training`` and ``now``,
        whether it ``follows_class_shares``, and the ``next_step``.
    prediction_shifts : list
        The same for the mean ``probability`` of a class, and for an action's share as
        ``prediction``.
    action_shares : dict or None
        The share of the rows that gets each action. None if the model refuses the rows.
    class_shares, class_shares_ci : dict or None
        Each class's estimated share, and its 95% interval. They assume that each class still looks
        as it did in training, and are None for a model that is not calibrated.
    expected_cost : float or None
        Per row, at the central costs and on the same assumption.
    training : object
        Has ``action_shares``, ``class_shares`` and ``expected_cost`` for training, at any
        ``prevalence``.
    rows, columns_checked : int
        How many there were.
    """

    _table: CostTable = field(compare=False)
    _wording: Wording = field(compare=False)
    _as_pandas: bool = field(compare=False)

    @property
    def estimates(self) -> FrameKind | None:
        """For each ``assumption``, ``share_LABEL`` and ``cost``, each with ``_low`` and ``_high``.

        Under ``columns``, the same values still lead to the same outcomes. Under ``classes``, each
        class still looks as it did, and only their shares have changed. None if the model is not
        calibrated, or refuses the rows.
        """
        return self._as_table("estimates") if self.by_assumption else None

    @property
    def psi(self) -> FrameKind:
        """Each ``column`` with its population stability index ``psi``, the largest first."""
        return self._as_table("psi")

    def _as_table(self, key: str) -> FrameKind:
        lines = self.as_dict()[key]
        columns = {name: np.array([line[name] for line in lines]) for name in lines[0]}
        return cast(FrameKind, summary_table(columns, self._as_pandas))

    def to_html(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        unit: str | None = None,
        row_name: str | None = None,
        label_names: Mapping[LabelKey, str] | None = None,
    ) -> None:
        """Write these findings as one page that needs no network.

        Parameters
        ----------
        path : str or path
            The file, which is replaced only once the page is complete.
        title, unit, row_name : str or None
            As for an estimate's report.
        label_names : dict or None
            What to call the classes, such as ``{1: "leaver", 0: "stayer"}``.
        """
        from costspan.report.monitoring import write_findings

        check_outputs([Path(path)], inputs=[])
        wording = self._wording.changed(unit, row_name, label_names)
        write_findings(path, self, self._table, title, wording)

    def _repr_html_(self) -> str:
        from costspan.report.monitoring import findings_html

        return findings_html(self, self._table, self._wording)

    def __repr__(self) -> str:
        shifted = ", ".join(self.shifted) or "none"
        return f"<Monitoring: {self.rows:,} rows, {self.status}; shifted columns: {shifted}>"


def compare_with_training(
    policy: Policy,
    drift: DriftCounter,
    grouping: Grouping,
    rows: ScoredRows | None,
    weight: Array,
    is_weighted: bool,
    prevalence: Prevalence | None,
    wording: Wording,
    as_pandas: bool,
) -> Monitoring:
    """Gather the findings for new rows, which ``drift`` has counted.

    ``rows`` is None if the model refused to score them. ``prevalence`` is the one that an SVM was
    trained for; a calibrated policy knows its own.
    """
    table, shift, counts = policy.table, None, drift.profile.class_counts
    if isinstance(policy, DecisionPolicy):
        shift = LabelShift.from_sample(sample_in_use(policy))
        in_use: Array | None = shift.sample.class_shares
        training = _calibrated_training(policy, shift, is_weighted, len(weight))
    else:
        assert isinstance(policy, MarginPolicy)
        in_use = counts / counts.sum() if len(counts) == 2 else None
        if prevalence is not None:
            in_use = class_shares(prevalence, table.classes, table.pos_label)
        training = _svm_training(policy, in_use)

    psi, divergence = drift.divergences(in_use)
    now, estimates = Figures(), []
    moved: list[Shift] = []
    estimated = intervals = None
    if rows is not None:
        rows = rows.allocated()
        now = Figures(table.action_shares(rows.actions))
    if rows is not None and shift is not None:
        effect = grouping.design_effect(np.exp(rows.log_proba))
        estimator = LabelFreeEstimator(rows, weight, shift, effect)
        estimates = [estimator.if_columns_moved(divergence), estimator.if_classes_moved()]
        _, shares, cost = estimates[1]
        now = Figures(now.action_shares, {k: own.value for k, own in shares.items()}, cost.value)
        intervals = {label: (own.low, own.high) for label, own in shares.items()}
        estimated = np.array([own.value for own in shares.values()])
        moved += probability_shifts(rows, shift.sample, grouping)
    if rows is not None and training.action_shares is not None:
        trained = counts.sum() if shift is None else shift.sample.effective_rows
        before = [list(training.action_shares.values()), *_shares_after_refits(policy, len(rows))]
        moved += action_shifts(rows, np.array(before), trained, grouping)
    return Monitoring(
        **vars(now),
        class_shares_ci=intervals,
        rows=len(weight),
        columns_checked=len(drift.profile.columns),
        shifts=drift.shifts(in_use, estimated, grouping),
        prediction_shifts=moved,
        by_assumption=estimates,
        psi_by_column=psi,
        training=training,
        _table=table,
        _wording=wording,
        _as_pandas=as_pandas,
    )


def _calibrated_training(
    policy: DecisionPolicy, shift: LabelShift, is_weighted: bool, volume: int
) -> Figures:
    """Work out training's figures from the policy's held-out sample."""
    sample = shift.sample
    shares = _by_label(policy.classes, sample.class_shares.tolist())
    if (rows := _decided_sample(policy, volume)) is None:
        return Figures(class_shares=shares)
    weight = (sample.weight if is_weighted else sample.size) / sample.size.mean()
    estimator = LabelFreeEstimator(rows, weight, shift, DesignEffect(1.0, 1.0))
    cost = estimator.cost(shift.posterior(sample.log_proba, sample.class_shares))
    return Figures(policy.table.action_shares(rows.actions, sample.size), shares, cost)


def _decided_sample(
    policy: DecisionPolicy, volume: int, offset: Array | float = 0.0
) -> ScoredRows | None:
    """Decide for the held-out sample, with ``offset`` added to its log probabilities.

    A count or a budget is shared among the new rows, so here too it is for ``volume`` rows. The
    result is None if the sample cannot show what the limits do, or they cannot hold on it.
    """
    rows = scored_sample(policy)
    rows = replace(rows, log_proba=log_softmax(rows.log_proba + offset, axis=1))
    with suppress(InfeasibleLimits):
        return allocate_sample(rows, sample_in_use(policy).periods(volume))
    return None


def _shares_after_refits(policy: Policy, volume: int) -> list[list[float]]:
    """Return the shares of the actions that other fits of the model may give to training's rows."""
    if not isinstance(policy, DecisionPolicy):
        return []
    decided = (_decided_sample(policy, volume, own) for own in refit_offsets(len(policy.classes)))
    found = (policy.table.action_shares(rows.actions, rows.size) for rows in decided if rows)
    return [list(shares.values()) for shares in found]


def _svm_training(policy: MarginPolicy, in_use: Array | None) -> Figures:
    """Work out training's figures from the share of each class that the SVM flagged."""
    if in_use is None:
        return Figures()
    table, action_shares = policy.table, None
    if policy.flag_rates is not None:
        flagged = float(in_use @ policy.flag_rates)
        shares = np.where(np.arange(2) == table.flag, flagged, 1 - flagged)
        action_shares = _by_label(table.actions, shares.tolist())
    return Figures(action_shares, _by_label(table.classes, in_use.tolist()))


def _by_label(labels: Array, values: list[Value]) -> dict[Label, Value]:
    return dict(zip(labels.tolist(), values, strict=True))
