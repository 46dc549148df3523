"""The estimate that the user gets, which adds tables and a report to its figures."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, cast

import numpy as np

from costspan.arrays import LabelKey, Values
from costspan.evaluation.alternatives import Against
from costspan.evaluation.basis import ColumnImportance, EstimateBasis, UnknownValue, changed_shares
from costspan.evaluation.effects import EFFECT_COLUMNS
from costspan.evaluation.error_rates import ErrorRate, error_rates
from costspan.evaluation.figures import EstimateFigures
from costspan.evaluation.limit_usage import LimitUsage
from costspan.evaluation.other_systems import OtherSystem, judge_later
from costspan.evaluation.segments import segment_figures
from costspan.io.output import check_outputs
from costspan.model_selection.held_out import Columns
from costspan.preprocessing.frames import Frame, FrameKind, result_table, summary_table, to_records

IMPORTANCE_COLUMNS = ("column", "worth", "low", "high")


@dataclass(frozen=True, repr=False)
class Estimate(EstimateFigures, Generic[FrameKind]):
    """What a model's decisions cost on held-out rows.

    Attributes
    ----------
    verdict : {"suspect", "promise_broken", "worse", "unproven", "use"}
        The first that applies: a column probably leaks the label, or rows were seen in training;
        a promise is clearly broken; some alternative is significantly cheaper; the model is not
        significantly cheaper than each; or none of these.
    alternatives : data frame
        What else could be done, with its cost and the model's saving against it.
    best_alternative : str or None
        The name of the cheapest of those that keep to the limits. None if none keeps to them.
    notices : list of str
        The notices that bear on the result.
    low, central, high : CostEstimate
        At the centre, and at the corners where the decisions cost least and most: ``cost`` per row
        with its 95% ``ci``, and the saving against the best constant rule.
    beats_constant : bool
        Whether the central saving is more than chance would explain.
    doing_nothing : DoingNothing
        The ``action`` that stands for that, its ``cost``, and the model's saving against it.
    action_shares : dict
        The share of the rows that gets each action.
    totals : Totals
        The central figures for the ``volume`` rows of one period.
    value_of_one_more, price_of_promise : float or None
        What room for one more row would save, and what the promises cost per row.
    limit_usage : data frame or None
        What the decisions use of each limit, and what each limit costs.
    cost_by_capacity : data frame or None
        What a period would cost with other capacities.
    importance, decisions_changed : data frame, dict or None
        How much the cost per row relies on each column, and the share of the decisions that do.
    recall_ci, precision_ci : (float, float) or None
        The 95% intervals for ``counts.recall`` and ``counts.precision``.
    calibration : Calibration or None
        The probabilities' ``brier`` score, ``slope`` and ``intercept``.
    net_benefit : data frame or None
        The decision curve.
    effects : data frame or None
        With ``taken``, how each action changed the share of each label.
    control_group : ControlCost or None
        With ``taken``, the control group's ``rows``, and the ``cost`` of having it.
    rows_unrepresented : int or None
        With ``taken``, how many rows the figures do not cover, for want of a control group.
    rows_seen_in_training : int or None
        How many of the rows were not really held out. None if the model cannot tell.
    value_of_information : data frame
        What learning each unknown would save, and how the model's saving moves with it.
    evpi : float or None
        The mean saving per row from learning all the unknowns.
    price_of_criterion : float
        What the criterion ``worst`` or ``regret`` is expected to cost per row at the central costs.
    price_of_uncertainty : float or None
        The most per row that knowing the exact costs could save, anywhere in their range.
    price_by_unknown : dict
        The same for each unknown alone, with the largest first.
    outcomes : dict
        For each action, how many rows of each class got it.
    errors : data frame
        How often the decisions give a class an action that is wrong for it.
    predictions : data frame
        The result for each held-out row.
    held_out : HeldOut
        The same results as arrays.
    profile : CostProfile
        Cost and regret across the span, for the displays in ``costspan.plot``.
    scheme : str
        How the rows were held out.
    basis : object
        What reports and plots are made from. Its parts may change from one release to the next.
    """

    @property
    def alternatives(self) -> FrameKind:
        """Each alternative's ``name``, ``cost`` per row, the ``saving`` against it, and so on.

        The saving is its cost less the model's, with a paired 95% interval from ``low`` to
        ``high``. ``keeps_limits`` says whether it obeys the limits. The names
        are ``nothing``, ``constant`` for the best constant rule, ``no_model`` for the model's own
        policy if it knew only the class shares, and those of any systems given as ``against``.
        If one of those is a fitted model, ``changed`` is the share of the decisions that differ.
        """
        lines, names = self.basis.advice.alternatives, self.basis.alternative_columns
        return self._as_table(_columns_of(lines, names))

    @property
    def value_of_information(self) -> FrameKind:
        """For each ``unknown`` that varies, what learning it alone would save per row.

        ``expected`` is the mean saving beyond ``price_of_criterion`` (the EVPPI), and the largest
        comes first. ``at_most`` is the saving at the less favourable end of its range.
        ``saving_low`` and ``saving_high`` are the saving against ``best_alternative`` at its low
        and its high end, if the decisions stay as they are.
        """
        return self._as_table(_columns_of(self.basis.unknowns, UnknownValue._fields))

    @property
    def errors(self) -> FrameKind:
        """For each ``label`` and each ``action`` that is wrong for it, how often that happens.

        An action is wrong for a class if its mean cost there is nearer to that of the costliest
        action than to that of the cheapest. Of the ``class_rows`` that have the label in one
        period, ``rows`` get the action. Their ratio is ``rate``, with a 95% interval from ``low``
        to ``high``. ``cost`` is what these errors add to the cost per row. The error that costs
        most each time comes first.
        """
        return self._as_table(_columns_of(error_rates(self.basis), ErrorRate._fields, labels=2))

    @property
    def effects(self) -> FrameKind | None:
        """For each ``action`` and ``label``, what the action did to the share of that label.

        Among comparable rows, ``share_without`` is the label's share in those that got
        ``observed_under``, and ``share_with`` in those that got the action. ``prevented`` is 1 less
        the ratio of with to without, with a 95% interval from ``low`` to ``high``. The table is
        None unless some action was given at random.
        """
        if not (found := self.basis.effects):
            return None
        return self._as_table(_columns_of(found, EFFECT_COLUMNS, labels=2))

    @property
    def predictions(self) -> FrameKind:
        """Each held-out ``row`` (from 0), its ``fold`` and ``label``, and ``decide``'s columns.

        In the order of the data: as pandas with X's index if X is pandas, and otherwise as polars.
        """
        rows, index = self.held_out, self.basis.index
        columns = {"row": rows.row, "fold": rows.fold, "label": rows.rows.recorded_labels}
        columns |= rows.results
        index = None if index is None else index[rows.row]
        return cast(FrameKind, result_table(columns, index, self.basis.table.actions))

    @property
    def net_benefit(self) -> FrameKind | None:
        """The decision curve: at each ``threshold``, the net benefit of ``model`` and ``flag_all``.

        It is the true positives per row, less the false ones times the threshold's odds. None
        unless the model is calibrated and there are two classes.
        """
        curve = self.basis.decision_curve
        return curve and self._as_table(curve._asdict())

    @property
    def limit_usage(self) -> FrameKind | None:
        """For each ``limit``, what the decisions ``used`` of its ``bound``, and what it costs.

        For a capacity or a budget, both are means over its groups and periods, and
        ``value_of_one_more`` is the expected saving from one more unit in one group and period.
        For a promise they are shares of its class, and for a parity the least ratio. A hard rule
        has no bound, and ``used`` counts the rows of a period whose cheapest action it rules out.
        ``price`` is what dropping that limit alone would have saved per row. None without limits.
        """
        if (figures := self.basis.limit_figures) is None:
            return None
        return self._as_table(_columns_of(figures.usage, LimitUsage._fields))

    @property
    def cost_by_capacity(self) -> FrameKind | None:
        """The central ``cost`` of a period for other sizes of the first ``capacity``, if any."""
        figures = self.basis.limit_figures
        curve = figures.capacity_curve if figures else None
        return curve and self._as_table(curve._asdict())

    @property
    def importance(self) -> FrameKind | None:
        """The table of :func:`importance` for these fits and rows, worked out when first asked for.

        None without columns, with more than 200, with more than 25 splits, or after pickling.
        """
        found = self.basis.importances
        return self._as_table(importance_columns(self.basis, found)) if found else None

    @property
    def decisions_changed(self) -> dict[str, float] | None:
        """For each column, the share of decisions that would be others without it; largest first.

        None where ``importance`` is.
        """
        return changed_shares(self.basis.importances)

    def by(self, values: Values, cuts: Sequence[float] | None = None) -> FrameKind:
        """Return the figures for each segment of the rows, at the central costs.

        Parameters
        ----------
        values : array-like of shape (n_rows,) or (n_rows, n_columns)
            Each row's segment, in the order of the data. It need not be a feature. Ordered
            categories keep their order, many dates are joined into periods, and several columns,
            in a frame or a list, are crossed.
        cuts : sequence of numbers or None
            Where to divide numbers. With None, more than 20 different ones are cut at quartiles.

        Returns
        -------
        data frame
            ``segment``, ``rows``, a ``share_ACTION`` for each action, ``recall``,
            ``false_alarm_rate`` and ``cost`` per row. ``rate_ACTION_in_LABEL`` is the share of a
            class's rows that gets the action. ``ratio_ACTION`` and ``ratio_ACTION_in_LABEL`` are
            the segment's share over that of all the other rows. From ``recall`` on, each has a 95%
            interval in ``_low`` and ``_high``. ``rows`` is scaled to any ``prevalence``.

        Examples
        --------
        >>> from costspan import CSSVM, evaluate
        >>> model = CSSVM(fn_cost=10, kernel="linear", C=1).fit([[0], [8]], [0, 1])
        >>> estimate = evaluate(model, [[1], [2], [6], [7]], [0, 1, 1, 1])
        >>> estimate.by([20, 30, 50, 60], cuts=[40]).select("segment", "recall", "cost").rows()
        [('under 40', 0.0, 5.0), ('40 and over', 1.0, 0.0)]
        """
        return self._as_table(segment_figures(self.basis, values, cuts))

    def against(self, values: OtherSystem) -> Against:
        """Compare with another system, on the same held-out rows.

        This leaves ``verdict`` as it is. To have the system count in it, give it as ``against=``
        when you make the estimate.

        Parameters
        ----------
        values : array-like of shape (n_rows,) or (n_rows, n_classes), or a fitted model
            What it made of each row, in the order of the data. Labels or actions are its decisions.
            Other numbers are its scores: they get a rule for the same costs and limits, which is
            made on other rows than it is judged on. A model reads the estimate's X, which must not
            have been changed since.

        Returns
        -------
        Against
            ``their_cost``, ``difference`` (theirs less the model's) and its paired 95% ``ci``.

        Examples
        --------
        >>> from costspan import CSSVM, evaluate
        >>> model = CSSVM(fn_cost=10, kernel="linear", C=1).fit([[0], [8]], [0, 1])
        >>> evaluate(model, [[1], [2], [6], [7]], [0, 1, 1, 1]).against([0, 0, 0, 1]).difference
        2.5
        """
        return judge_later(self.basis, values)

    def to_html(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        unit: str | None = None,
        row_name: str | None = None,
        label_names: Mapping[LabelKey, str] | None = None,
        segments: Mapping[str, Frame] | None = None,
        against: Mapping[str, Against] | None = None,
    ) -> None:
        """Write the report, as one page that needs no network.

        Parameters
        ----------
        path : str or path
            The file, which is replaced only once the page is complete.
        title : str or None
            The heading. None names the label that is flagged, or the actions.
        unit : str or None
            That of the costs, such as ``"€"`` or ``"hours"``.
        row_name : str or None
            What one row is, such as ``"customer"``, or ``"person/people"`` with its plural.
        label_names : dict or None
            What to call the classes, such as ``{1: "leaver", 0: "stayer"}``. For these three
            arguments, None stands for what ``costspan fit`` was given, if anything.
        segments : dict or None
            Results of :meth:`by` to show, each under the name of what divides the rows.
        against : dict or None
            Results of :meth:`against` to show, each under the other system's name. They count in
            the page's advice, beside any systems that the estimate was given.
        """
        from costspan.report.page import write_report

        check_outputs([Path(path)], inputs=[])
        records = {name: to_records(table) for name, table in (segments or {}).items()}
        wording = self.basis.wording.changed(unit, row_name, label_names)
        basis = self.basis
        if against:
            basis = replace(basis, other_systems={**basis.other_systems, **against})
        write_report(path, replace(self, basis=basis), wording, title, records)

    def _as_table(self, columns: Columns) -> FrameKind:
        return cast(FrameKind, summary_table(columns, self.basis.index is not None))

    def _repr_html_(self) -> str:
        from costspan.report.page import notebook_html

        return notebook_html(self)

    def __repr__(self) -> str:
        at, best = self.central, self.basis.advice.best
        against = f", against {best.cost:.4g} for {best.rule or best.name}" if best else ""
        return (
            f"<Estimate: {at.cost:.4g} per row (95% interval {at.ci[0]:.4g} to {at.ci[1]:.4g})"
            f"{against}; verdict {self.verdict!r}; {self.scheme}>"
        )


def importance_columns(basis: EstimateBasis, found: Sequence[ColumnImportance]) -> Columns:
    """Return the table of importances, with a row of zeros for each column that is not used."""
    left_out = basis.ablations[0].left_out if basis.ablations else []
    used = {importance.column for importance in found}
    unused = [ColumnImportance(name, 0.0, 0.0, 0.0, 0.0) for name in left_out if name not in used]
    rows = sorted([*found, *unused], key=lambda importance: -importance.worth)
    return _columns_of(rows, IMPORTANCE_COLUMNS)


def _columns_of(lines: Sequence[object], names: Sequence[str], labels: int = 1) -> Columns:
    """Tabulate these attributes of some objects: so many ``labels``, and then figures or None."""
    found = [[getattr(line, name) for line in lines] for name in names]
    columns = [np.array(cells, None if cells else str) for cells in found[:labels]]
    columns += [np.array([np.nan if x is None else x for x in cells]) for cells in found[labels:]]
    return dict(zip(names, columns, strict=True))
