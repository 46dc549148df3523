"""An honest estimate of what a method will cost."""

from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from costspan.arrays import Features, Label, Values
from costspan.costs import Cell, CostTable, TableForm, Unknowns
from costspan.costs.arguments import given_costs
from costspan.costs.columns import priced
from costspan.docstrings import with_shared_parameters
from costspan.estimators.inputs import labelled_rows
from costspan.estimators.terms import (
    costs_for,
    own_pos_label,
    own_setting,
    warn_if_relabelled,
    warn_if_repriced,
)
from costspan.evaluation.refitting import (
    can_be_priced,
    decide_held_out,
    warn_if_weights_are_lost,
    with_column_types,
)
from costspan.evaluation.result import Estimate, Origin
from costspan.exceptions import InputError
from costspan.metrics.estimate import gathered
from costspan.rows import Rows
from costspan.rows.shares import Prevalence
from costspan.rows.splits import FOLDS, Folds, Split, is_fold_count, plan_splits, tested_rows
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress

_HOLD_OUT_FROM = 5000  # With this many rows, one fold is test enough,
_HOLD_OUT_CLASS = 1000  # provided that the rarest class has this many.
_SIDE_BY_SIDE = 5000  # Beyond this, folds take turns, so that they do not multiply the memory.


class TooFewRows(InputError):
    """No rows of some class can be held out."""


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
        Its costs, ``pos_label`` and ``prevalence`` are used unless they are given here. Costs given
        here price its decisions, and do not change them.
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
    costs = costs_for([estimator], given)
    warn_if_repriced(estimator, given)
    if pos_label is None:
        pos_label = own_pos_label([estimator], y)
    if prevalence is None:
        prevalence = own_setting([estimator], "prevalence")
    rows = labelled_rows(X, y, pos_label, sample_weight, groups, time, several=True)
    warn_if_relabelled(estimator, rows)
    estimator, encoder = with_column_types(estimator, rows)
    rows, table = priced(rows, costs, X, encoder)
    return estimate_on(
        rows,
        estimator,
        table,
        prevalence,
        Origin.of(rows, encoder),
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
    cv: Folds = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    verbose: int = 0,
) -> Estimate:
    """:func:`estimate_cost` for rows and terms that are already settled."""
    splits, scheme = _outer_splits(rows, cv, random_state)
    if not can_be_priced(rows, tested_rows(splits), prevalence):
        raise TooFewRows(
            "Cost cannot be estimated: too few rows or groups of each class can be held out. "
            "Add rows of the rarer class."
        )
    warn_if_weights_are_lost(estimator, rows, prevalence)
    with progress("Estimating cost", len(splits), verbose) as advance:
        decide = partial(decide_held_out, rows, prevalence, estimator)
        results = on_workers(decide, splits, n_jobs, advance, take_turns=len(rows) > _SIDE_BY_SIDE)
    held_out = gathered(table, rows, [split.test for split in splits], results)
    return Estimate(held_out, table, scheme, prevalence, refitted=True, _origin=origin)


def _outer_splits(rows: Rows, cv: Folds, seed: int) -> tuple[list[Split], str]:
    """The splits, and their description. Rows of zero weight are tested, but count nothing."""
    splits = plan_splits(rows.unweighted(), cv, seed)
    if not is_fold_count(cv):
        return splits, f"{len(splits)} given splits"
    rarer = np.bincount(rows.codes).min()
    one_is_enough = cv is None and len(rows) >= _HOLD_OUT_FROM and rarer >= _HOLD_OUT_CLASS
    grouped = "" if rows.groups is None else ", groups kept together"
    if rows.time is not None:
        if one_is_enough and len(splits) > 2:  # The last two periods are a fifth of the rows.
            splits = [Split(splits[-2].train, tested_rows(splits[-2:]))]
        periods = "period" if len(splits) == 1 else "periods"
        return splits, f"forward in time, on {len(splits)} later {periods}{grouped}"
    if one_is_enough:
        return splits[:1], f"hold-out of one row in {FOLDS}{grouped}"
    return splits, f"{len(splits)}-fold cross-validation{grouped}"
