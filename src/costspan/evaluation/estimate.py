"""An honest estimate of what a method will cost."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import BaseEstimator

from costspan.arrays import Features, Label, Values
from costspan.costs import Cell, CostTable, TableForm, Unknowns
from costspan.costs.arguments import given_costs
from costspan.docstrings import with_shared_parameters
from costspan.estimators.inputs import labelled_rows
from costspan.estimators.pipeline import wording_of
from costspan.estimators.terms import (
    costs_for,
    own_pos_label,
    own_setting,
    set_limits,
    warn_if_relabelled,
    warn_if_repriced,
)
from costspan.evaluation.cross_validation import CrossValidation
from costspan.evaluation.refitting import (
    find_duplicates,
    warn_if_few_groups,
    warn_if_weights_are_lost,
    with_column_types,
)
from costspan.evaluation.result import Estimate, Origin
from costspan.io.cost_columns import match_costs
from costspan.model_selection.prevalence import Prevalence
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Folds
from costspan.policy.limits import CapacityForm, LimitParams, given_limits


@with_shared_parameters
def estimate_cost(
    estimator: BaseEstimator,
    X: Features,
    y: Values,
    *,
    fn_cost: Cell | None = None,
    fp_cost: Cell | None = None,
    tp_cost: Cell | None = None,
    tn_cost: Cell | None = None,
    cost_table: TableForm | None = None,
    unknowns: Unknowns | None = None,
    pos_label: Label | None = None,
    sample_weight: Values | None = None,
    groups: Values | None = None,
    time: Values | None = None,
    prevalence: Prevalence | None = None,
    capacity: CapacityForm | None = None,
    volume: int | None = None,
    min_recall: float | None = None,
    max_false_alarm_rate: float | None = None,
    confidence: float | None = None,
    cv: Folds = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    verbose: int = 0,
) -> Estimate:
    """Refit an estimator on some rows and count its costs on the others.

    The rows that are counted take no part in fitting, selection or calibration.

    Parameters
    ----------
    estimator : classifier, or a pipeline, search, vote or stack around one
        Its costs, limits, ``pos_label`` and ``prevalence`` are used unless they are given here.
        Costs given here price its decisions, and do not change them. Limits do.
    cv : int, splitter, list of (train, test) indices or None
        The splits. None is five folds or, on large data, one of them as a hold-out.
    $shared_parameters

    Returns
    -------
    Estimate
        ``low``, ``central`` and ``high`` each have ``cost``, ``ci`` and ``constant_cost``.
        ``predictions`` has the held-out rows, and ``to_html`` writes the report.

    Examples
    --------
    >>> from costspan import CSSVM
    >>> X, y = [[k] for k in (*range(20), *range(30, 50))], [0] * 20 + [1] * 20
    >>> estimate = estimate_cost(CSSVM(fn_cost=(5, 15), kernel="linear", C=1), X, y)
    >>> estimate.central.cost, estimate.central.constant_cost
    (0.0, 0.5)
    """
    given = given_costs(fn_cost, fp_cost, tp_cost, tn_cost, cost_table, unknowns)
    limited = given_limits(capacity, volume, min_recall, max_false_alarm_rate, confidence)
    costs = costs_for([estimator], given)
    warn_if_repriced(estimator, given)
    if pos_label is None:
        pos_label = own_pos_label([estimator], y)
    if prevalence is None:
        prevalence = own_setting([estimator], "prevalence")
    rows = labelled_rows(X, y, pos_label, sample_weight, groups, time, several=True)
    warn_if_relabelled(estimator, rows)
    wording = wording_of(estimator)
    estimator, encoder = with_column_types(estimator, rows)
    rows, table = match_costs(find_duplicates(rows, encoder), costs, X, encoder)
    return estimate_on(
        rows,
        estimator,
        table,
        prevalence,
        Origin.of(rows, encoder, wording),
        limited=limited,
        keep_fits=True,
        cv=cv,
        n_jobs=n_jobs,
        random_state=random_state,
        verbose=verbose,
    )


def estimate_on(
    rows: Rows,
    estimator: BaseEstimator,
    table: CostTable,
    prevalence: Prevalence | None,
    origin: Origin,
    *,
    limited: Mapping[str, Any] | None = None,
    keep_fits: bool = False,
    cv: Folds = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    verbose: int = 0,
) -> Estimate:
    """:func:`estimate_cost` for rows and terms that are settled. ``estimator`` is a clone."""
    stated = set_limits(estimator, limited or {}, len(rows))
    stated.check_against(table)
    trial = CrossValidation.plan(rows, cv, random_state, stated)
    warn_if_weights_are_lost(estimator, rows, prevalence)
    held_out, obeyed, appraisal = trial.run(
        rows, estimator, table, prevalence, n_jobs, verbose, keep_fits=keep_fits
    )
    warn_if_few_groups(held_out._rows)
    return Estimate(
        held_out,
        table,
        trial.scheme,
        prevalence,
        refitted=True,
        _limits=obeyed if obeyed.bind_decisions else LimitParams(volume=stated.volume),
        _data=rows.with_features(None),
        _seen=trial.seen(rows),
        _origin=origin,
        _trial=trial,
        _appraisal=appraisal,
    )
