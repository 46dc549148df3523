"""An honest estimate of what a method will cost."""

from sklearn.base import BaseEstimator

from costspan.arrays import Features, Label, Values
from costspan.costs import Cell, TableForm, Unknowns
from costspan.costs.arguments import given_costs
from costspan.docstrings import with_shared_parameters
from costspan.estimators.pipeline import with_column_types
from costspan.estimators.problem import (
    resolve_problem,
    set_limits,
    warn_if_relabelled,
    warn_if_repriced,
)
from costspan.evaluation.basis import EstimateBasis
from costspan.evaluation.cross_validation import (
    CrossValidation,
    find_duplicates,
    warn_if_few_groups,
    warn_if_weights_are_lost,
)
from costspan.evaluation.result import Estimate
from costspan.io.cost_columns import match_costs
from costspan.model_selection.prevalence import Prevalence
from costspan.model_selection.splits import Folds
from costspan.policy.limits import CapacityForm, LimitParams, given_limits
from costspan.preprocessing.encoder import reader_for
from costspan.preprocessing.frames import index_of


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
        Its costs, limits, ``pos_label`` and ``prevalence`` are used unless they are given here,
        and so is the weight column of a model that ``costspan fit --weight`` saved.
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
    costs = given_costs(fn_cost, fp_cost, tp_cost, tn_cost, cost_table, unknowns)
    limits = given_limits(capacity, volume, min_recall, max_false_alarm_rate, confidence)
    problem = resolve_problem(
        [estimator],
        X,
        y,
        refit=True,
        costs=costs,
        limits=limits,
        pos_label=pos_label,
        sample_weight=sample_weight,
        prevalence=prevalence,
    )
    warn_if_repriced(estimator, costs)
    rows = problem.rows(groups, time)
    warn_if_relabelled(estimator, rows)
    estimator, encoder = with_column_types(estimator, rows)
    reader = None if encoder is None else reader_for(encoder)
    rows, table = match_costs(find_duplicates(rows, encoder), problem.costs, rows.X, reader)
    set_limits(estimator, limits, len(rows))
    problem.limits.check_against(table)
    splits = CrossValidation.plan(rows, cv, random_state, problem.limits)
    warn_if_weights_are_lost(estimator, rows, problem.prevalence)
    held_out, obeyed, ablations = splits.run(
        rows, estimator, table, problem.prevalence, n_jobs, verbose, keep_fits=True
    )
    warn_if_few_groups(held_out.rows)
    basis = EstimateBasis(
        held_out=held_out,
        table=table,
        rows=rows.with_features(None),
        prevalence=problem.prevalence,
        limits=obeyed if obeyed.bind_decisions else LimitParams(volume=problem.limits.volume),
        overlap=splits.overlap(rows),
        cross_validation=splits,
        ablations=ablations,
        index=index_of(X),
        wording=problem.wording,
        features=[] if encoder is None else encoder.features_,
        ignored={} if encoder is None else encoder.ignored_,
    )
    return Estimate(basis, splits.scheme)
