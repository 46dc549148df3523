"""Estimate what a model's decisions cost, by refitting it or on rows that it has not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack, overload

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

from costspan.arrays import Array, Features, Label, PandasLike, Values
from costspan.catalogue import CriterionName
from costspan.costs import Cell, TableForm, Unknowns, criterion_named
from costspan.costs.arguments import given_costs, no_costs_notice, without_defaults
from costspan.docstrings import with_shared_parameters
from costspan.estimators.base import CostClassifier
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.estimators.fitted_model import FittedModel
from costspan.estimators.pipeline import DecisionPipeline, with_column_types
from costspan.estimators.problem import (
    differs_from_training,
    resolve_problem,
    set_limits,
    warn_if_relabelled,
    warn_if_repriced,
)
from costspan.evaluation.ablation import Ablation, Ablations, sample_for_ablation
from costspan.evaluation.alternatives import Doubt
from costspan.evaluation.basis import EstimateBasis, GivenRows
from costspan.evaluation.cross_validation import (
    CrossValidation,
    find_duplicates,
    warn_if_few_units,
    warn_if_weights_are_lost,
)
from costspan.evaluation.deciding import ScoredSplits, score_for_label
from costspan.evaluation.effects import Experiment
from costspan.evaluation.options import EstimateOptions, EvaluateOptions
from costspan.evaluation.other_models import OtherModel
from costspan.evaluation.other_systems import OtherSystems, read_other_systems, with_other_systems
from costspan.evaluation.result import Estimate
from costspan.exceptions import (
    InputError,
    listing,
    notify,
    recorded_notices,
    recording_notices,
    without_notices,
)
from costspan.io.cost_columns import amounts_among, match_costs
from costspan.io.history import PastActions, labels_assumption
from costspan.model_selection.duplicates import TrainingOverlap, mark_duplicates, row_hashes
from costspan.model_selection.fitting import is_pairwise, reraise_as_input_error
from costspan.model_selection.meta_estimators import fitted_steps, last_step
from costspan.model_selection.rows import Prevalence, Rows
from costspan.model_selection.splits import Folds, duplicates_sentence
from costspan.policy.fitting import check_before_training
from costspan.policy.limits.base import Limit
from costspan.policy.params import CapacityForm, LimitParams, given_limits
from costspan.preprocessing.column_sampler import as_columns
from costspan.preprocessing.encoder import TableEncoder, reader_for, reread_typed
from costspan.preprocessing.frames import column_names, index_of
from costspan.preprocessing.labels import matching
from costspan.preprocessing.leaks import find_leaks, leak_notices
from costspan.validation import check_labels

if TYPE_CHECKING:
    import pandas as pd


@overload
def estimate_cost(
    estimator: BaseEstimator, X: PandasLike, y: Values, **options: Unpack[EstimateOptions]
) -> "Estimate[pd.DataFrame]": ...


@overload
def estimate_cost(
    estimator: BaseEstimator, X: Features, y: Values, **options: Unpack[EstimateOptions]
) -> Estimate[pl.DataFrame]: ...


@recording_notices()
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
    limits: Sequence[Limit] | None = None,
    observed_under: Label | None = None,
    taken: Values | None = None,
    chance: Values | float | None = None,
    recommended: Values | None = None,
    against: OtherSystems | None = None,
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
        The splits. None is five folds or, on large data, one of them as a hold-out. Large data gets
        three folds if ``limits``, or a model as ``against``, needs every row to be tested.
    $shared_parameters

    Returns
    -------
    Estimate
        ``verdict`` says whether to use the model, and ``alternatives`` what it was compared with.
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
    limited = given_limits(capacity, volume, min_recall, max_false_alarm_rate, confidence, limits)
    problem = resolve_problem(
        [estimator],
        X,
        y,
        refit=True,
        costs=costs,
        limits=limited,
        pos_label=pos_label,
        sample_weight=sample_weight,
        prevalence=prevalence,
        observed_under=observed_under,
        past=PastActions(taken, chance, recommended),
    )
    warn_if_repriced(estimator, costs)
    rows = problem.rows(groups, time)
    warn_if_relabelled(estimator, rows)
    estimator, encoder = with_column_types(estimator, rows)
    if isinstance(step := last_step(estimator), CostClassifier) and "cost_table" not in costs:
        step.set_params(observed_under=problem.observed_under)
    reader = encoder and reader_for(encoder)
    rows = find_duplicates(rows, encoder)
    rows, table = match_costs(rows, problem.costs, rows.X, reader, problem.limits.formulas)
    others = read_other_systems(against, rows, table, X)
    set_limits(estimator, limited, len(rows))
    check_before_training(rows, table, problem.limits)
    test_all = any(isinstance(own, OtherModel) and not own.is_new.all() for own in others.values())
    splits = CrossValidation.plan(rows, cv, random_state, problem.limits, test_all)
    warn_if_weights_are_lost(estimator, rows, problem.prevalence)
    held_out, scored, ablations = splits.run(
        rows, estimator, table, problem.prevalence, problem.limits, n_jobs, verbose, keep_fits=True
    )
    warn_if_few_units(held_out.rows)
    obeyed = scored.limit_params
    basis = EstimateBasis(
        held_out=held_out,
        table=table,
        rows=rows.with_features(None),
        prevalence=problem.prevalence,
        limits=obeyed if obeyed.bind_decisions else LimitParams(volume=problem.limits.volume),
        overlap=splits.overlap(rows),
        cross_validation=splits,
        scored=scored,
        ablations=ablations,
        given=GivenRows(X),
        index=index_of(X),
        wording=problem.wording,
        features=[] if encoder is None else encoder.features_,
        ignored={} if encoder is None else encoder.ignored_,
    )
    leaks = {} if is_pairwise(estimator) else _leaks_in_training(rows, encoder)
    return Estimate(_with_findings(basis, leaks, others), splits.scheme)


@overload
def evaluate(
    model: BaseEstimator, X: PandasLike, y: Values, **options: Unpack[EvaluateOptions]
) -> "Estimate[pd.DataFrame]": ...


@overload
def evaluate(
    model: BaseEstimator, X: Features, y: Values, **options: Unpack[EvaluateOptions]
) -> Estimate[pl.DataFrame]: ...


@recording_notices()
@with_shared_parameters
def evaluate(
    model: BaseEstimator,
    X: Features,
    y: Values,
    *,
    fn_cost: Cell | None = None,
    fp_cost: Cell | None = None,
    tp_cost: Cell | None = None,
    tn_cost: Cell | None = None,
    cost_table: TableForm | None = None,
    unknowns: Unknowns | None = None,
    criterion: CriterionName | None = None,
    prevalence: Prevalence | None = None,
    capacity: CapacityForm | None = None,
    volume: int | None = None,
    min_recall: float | None = None,
    max_false_alarm_rate: float | None = None,
    confidence: float | None = None,
    limits: Sequence[Limit] | None = None,
    pos_label: Label | None = None,
    sample_weight: Values | float | None = None,
    groups: Values | None = None,
    time: Values | None = None,
    observed_under: Label | None = None,
    taken: Values | None = None,
    chance: Values | float | None = None,
    recommended: Values | None = None,
    against: OtherSystems | None = None,
) -> Estimate:
    """Count what a fitted model costs on labelled rows, as ``costspan evaluate`` does.

    Nothing is refitted, so give rows that the model was not trained on. A costspan model recognises
    those that it was, and the estimate says how many there are. If actions have changed or hidden
    some of the labels, give ``taken``. Without it, every label is taken for the row's true class.

    Parameters
    ----------
    model : fitted classifier, or a pipeline or search around one
        Its costs, limits, ``criterion``, ``prevalence`` and ``pos_label`` are used unless they are
        given here. A model that has ``with_costs`` decides for those. Any other keeps its
        decisions, and only their price changes.
    sample_weight : array-like of shape (n_rows,), float or None
        Multiplies each row's costs. With None, a model from ``costspan fit --weight`` takes that
        column of X; pass 1 to do without.
    groups : array-like of shape (n_rows,) or None
        Rows of one group count as one unit in the intervals.
    time : array-like of shape (n_rows,) or None
        Numbers or dates. The intervals then allow for differences between periods.
    $shared_parameters

    Returns
    -------
    Estimate
        As from :func:`estimate_cost`.

    Examples
    --------
    >>> from costspan import CSSVM
    >>> model = CSSVM(fn_cost=(5, 15), kernel="linear", C=1).fit([[0], [4]], ["no", "yes"])
    >>> evaluate(model, [[0], [1], [3], [4]], ["no", "yes", "yes", "yes"]).central.cost
    2.5
    """
    costs = given_costs(fn_cost, fp_cost, tp_cost, tn_cost, cost_table, unknowns)
    limited = given_limits(capacity, volume, min_recall, max_false_alarm_rate, confidence, limits)
    if criterion is not None:
        criterion_named(criterion)
    problem = resolve_problem(
        [model],
        X,
        y,
        refit=False,
        costs=costs,
        limits=limited,
        pos_label=pos_label,
        sample_weight=sample_weight,
        prevalence=prevalence,
        observed_under=observed_under,
        past=PastActions(taken, chance, recommended),
    )
    given = {**costs, "criterion": criterion, "prevalence": prevalence}
    changes = {name: value for name, value in given.items() if value is not None}
    model = _deciding_for(model, changes, limited)
    fitted = FittedModel.from_estimator(model)
    encoder, classes = fitted.preprocessing.input_encoder, np.unique(fitted.classifier.classes_)
    _check_known(problem.y, classes)
    flagged = problem.pos_label if len(classes) == 2 else None
    rows = replace(problem, pos_label=flagged).rows(groups, time)
    rows = replace(rows, classes=classes)  # These rows may lack some.
    rows, table = match_costs(rows, problem.costs, X, fitted.reader, problem.limits.formulas)
    others = read_other_systems(against, rows, table, X)
    warn_if_relabelled(fitted.classifier, rows)
    with reraise_as_input_error(model):
        transformed = fitted.transform(rows.X)
        part = score_for_label(fitted, transformed, rows.pos_label)
    sample = sample_for_ablation(rows, rows.numbers)
    ablation = Ablation.from_model(model, rows.X, rows.numbers, sample)
    rows, overlap, is_new = _find_overlap(rows.with_features(transformed), fitted)
    warn_if_few_units(rows)
    scored = ScoredSplits([part], [rows.numbers], rows.with_features(None), problem.prevalence)
    scored = scored.allocated(in_detail=True)
    basis = EstimateBasis(
        held_out=scored.held_out(table),
        table=table,
        rows=rows.with_features(None),
        prevalence=problem.prevalence,
        limits=problem.limits,
        overlap=overlap,
        is_new=is_new,
        scored=scored,
        ablations=Ablations.from_splits([ablation]),
        given=GivenRows(X),
        index=index_of(X),
        wording=problem.wording,
        features=[] if encoder is None else encoder.features_,
        ignored={} if encoder is None else encoder.ignored_,
    )
    leaks = {}
    if ablation:
        leaks = _leaks_among(ablation.columns, ablation.names, basis.rows.take(ablation.indices))
    if rows.history is None and problem.observed_under is not None:
        notify(labels_assumption())
    return Estimate(_with_findings(basis, leaks, others), "the given rows")


def _leaks_in_training(rows: Rows, encoder: TableEncoder | None) -> dict[str, str]:
    with without_notices():
        columns = as_columns(rows.X if encoder is None else reread_typed(encoder, rows.X))
    if columns is None:
        return {}
    names = column_names(rows.X) if encoder is None else encoder.features_
    return _leaks_among(columns, names or [f"x{j}" for j in range(columns.shape[1])], rows)


def _leaks_among(columns: Features, names: Sequence[str], rows: Rows) -> dict[str, str]:
    """Find the columns that give the rows' true labels away."""
    labelled = rows.with_features(columns).without_history()
    return find_leaks(labelled.X, names, labelled.y)


def _with_findings(
    basis: EstimateBasis, leaks: dict[str, str], others: Mapping[str, Values | OtherModel]
) -> EstimateBasis:
    """Add the effects, the other systems, the leaks that the decisions rest on, and the notices."""
    basis, rows = with_other_systems(_with_effects(basis), others), basis.rows
    if basis.ablations is not None:
        ignored = {name for name in leaks if all(own.ignores(name) for own in basis.ablations)}
        leaks = {name: sentence for name, sentence in leaks.items() if name not in ignored}
    for name, amounts in amounts_among(rows.cost_columns).items():
        leaks = _leaks_among(amounts[:, None], [name], rows) | leaks
    if basis.limits.limits:
        basis.scored.report_idle_limits()
    notices = [*recorded_notices(), *leak_notices(leaks), *basis.contradictions]
    if not without_defaults(basis.table.stated.arguments):
        notices.append(no_costs_notice())
    return replace(basis, leaks=leaks, notices=list(dict.fromkeys(notices)))


def _with_effects(basis: EstimateBasis) -> EstimateBasis:
    """Add what the rows' history shows, and the doubts that it raises, if they have one."""
    if basis.rows.history is None:
        return basis
    experiment = Experiment(basis.rows, basis.rows.history, basis.table, basis.held_out)
    doubts = experiment.doubts(basis.applied_limits.allowed)
    control_group = experiment.control_cost(basis.scored)
    basis = replace(basis, effects=list(experiment.effects()), control_group=control_group)
    if basis.contradictions and (basis.saving_as_measured or 0.0) < 0:
        sentence = "At the effect that was measured, the decisions cost more than doing nothing."
        doubts.append(Doubt("unproven", sentence))
    return replace(basis, doubts=doubts)


def _deciding_for(
    model: BaseEstimator, changes: Mapping[str, object], limits: Mapping[str, object]
) -> BaseEstimator:
    """Return the model with a policy for other costs and limits, if it can have one."""
    steps = fitted_steps(model)
    if isinstance(steps[-1], CalibratedClassifier) and (changes or limits):
        pipeline = DecisionPipeline(make_pipeline(*steps).steps)
        return pipeline.with_costs(**changes, **limits)
    is_ours = isinstance(steps[-1], CostClassifier)
    if is_ours and differs_from_training(FittedModel.from_estimator(model), changes):
        notify(
            f"{type(steps[-1]).__name__} keeps the decisions that it was trained for; "
            "only their price changes."
        )
    return model


def _find_overlap(
    rows: Rows, model: FittedModel
) -> tuple[Rows, TrainingOverlap | None, Array | None]:
    """Mark the duplicates, count the rows that the model was trained on, and mark the others."""
    cells, fingerprint = model.comparable_cells(rows.X), model.fingerprint
    hashes = row_hashes(cells)
    rows = mark_duplicates(rows, cells, hashes)
    if rows.duplicates is not None:
        notify(f"{duplicates_sentence(rows)} The intervals count a row and its copies as one.")
    overlap = None if fingerprint is None else fingerprint.seen(rows, hashes)
    if not (fingerprint and overlap and overlap.rows):
        return rows, overlap, None
    notify(f"{overlap.sentence(len(rows))} Evaluate on other rows.")
    return rows, overlap, fingerprint.are_new(rows, hashes)


def _check_known(y: Values, classes: Array) -> None:
    found, known = np.unique(check_labels(y)).tolist(), classes.tolist()
    indices = matching(found, known)
    if unknown := [label for label, index in zip(found, indices, strict=True) if index is None]:
        raise InputError(
            f"y holds {listing(unknown)}, but the model knows {listing(known)}. "
            "Use the labels that it was trained on."
        )
