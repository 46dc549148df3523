"""Compare new rows with training, and hold the result that the user gets."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from costspan.arrays import Array, Label
from costspan.costs import CostTable
from costspan.io.output import check_outputs
from costspan.model_selection.rows import Prevalence, class_shares
from costspan.monitoring.drift import DriftCounter
from costspan.monitoring.findings import Figures, Findings
from costspan.monitoring.label_shift import LabelShift
from costspan.policy.base import MarginPolicy, Policy, ScoredRows, allocate
from costspan.policy.policy import DecisionPolicy, sample_in_use, scored_sample
from costspan.wording import Wording

Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True, repr=False)
class Monitoring(Findings):
    """How rows without labels differ from those of training.

    Attributes
    ----------
    shifted : list of str
        The columns whose change is both real and large, with the clearest first.
    shifts : list
        For each, its ``column``, ``what`` changed, that share in ``training`` and ``now``, and
        whether it ``follows_class_shares``.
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

    def to_html(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        unit: str | None = None,
        row_name: str | None = None,
    ) -> None:
        """Write these findings as one page that needs no network.

        Parameters
        ----------
        path : str or path
            The file, which is replaced only once the page is complete.
        title, unit, row_name : str or None
            As for an estimate's report.
        """
        from costspan.report.monitoring import write_findings

        check_outputs([Path(path)], inputs=[])
        write_findings(path, self, self._table, title, self._wording.changed(unit, row_name))

    def __repr__(self) -> str:
        shifted = ", ".join(self.shifted) or "none"
        return f"<Monitoring: {self.rows:,} rows; shifted columns: {shifted}>"


def compare_with_training(
    policy: Policy,
    drift: DriftCounter,
    rows: ScoredRows | None,
    weight: Array,
    is_weighted: bool,
    prevalence: Prevalence | None,
    wording: Wording,
) -> Monitoring:
    """Gather the findings for new rows, which ``drift`` has counted.

    ``rows`` is None if the model refused to score them. ``prevalence`` is the one that an SVM was
    trained for; a calibrated policy knows its own.
    """
    table, shift = policy.table, None
    if isinstance(policy, DecisionPolicy):
        shift = LabelShift.from_sample(sample_in_use(policy))
        in_use: Array | None = shift.sample.class_shares
        training = _calibrated_training(policy, shift, is_weighted)
    else:
        assert isinstance(policy, MarginPolicy)
        counts = drift.profile.class_counts
        in_use = counts / counts.sum() if len(counts) == 2 else None
        if prevalence is not None:
            in_use = class_shares(prevalence, table.classes, table.pos_label)
        training = _svm_training(policy, in_use)

    now, estimated, intervals = Figures(), None, None
    if rows is not None:
        rows = rows.allocated()
        now = Figures(table.action_shares(rows.actions))
    if rows is not None and shift is not None:
        estimated = shift.likeliest(rows.log_proba)
        cost = _expected_cost(rows, shift.posterior(rows.log_proba, estimated), weight)
        now = Figures(now.action_shares, _by_label(table.classes, estimated.tolist()), cost)
        margins = shift.margins(estimated, len(rows))
        low, high = np.clip([estimated - margins, estimated + margins], 0, 1).tolist()
        intervals = _by_label(table.classes, list(zip(low, high, strict=True)))
    return Monitoring(
        **vars(now),
        class_shares_ci=intervals,
        rows=len(weight),
        columns_checked=len(drift.profile.columns),
        shifts=drift.shifts(in_use, estimated),
        training=training,
        _table=table,
        _wording=wording,
    )


def _calibrated_training(policy: DecisionPolicy, shift: LabelShift, is_weighted: bool) -> Figures:
    """Work out training's figures from the policy's held-out sample."""
    sample, rows = shift.sample, scored_sample(policy)
    shares = _by_label(policy.classes, sample.class_shares.tolist())
    if rows.missing_columns:
        return Figures(class_shares=shares)
    volume = policy.limit_params.volume or sample.rows or 1
    rows = next(allocate([rows], volume, in_detail=False, rounded=False))
    weight = (sample.weight if is_weighted else sample.size) / sample.size.mean()
    cost = _expected_cost(rows, shift.posterior(sample.log_proba, sample.class_shares), weight)
    return Figures(policy.table.action_shares(rows.actions, sample.size), shares, cost)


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


def _expected_cost(rows: ScoredRows, proba: Array, weight: Array) -> float:
    """Return what the rows' actions cost per row at the centre, under these probabilities."""
    table = rows.policy.table
    costs = table.action_costs(proba, rows.columns, weight)
    return float(costs.total(rows.actions) @ table.uncertainty.central_terms)


def _by_label(labels: Array, values: list[Value]) -> dict[Label, Value]:
    return dict(zip(labels.tolist(), values, strict=True))
