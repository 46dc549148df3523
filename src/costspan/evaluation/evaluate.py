"""What a fitted model costs on labelled rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

from costspan.arrays import Array, Features, Label, Values
from costspan.costs import Cell, TableForm, Unknowns, criterion_named
from costspan.costs.arguments import given_costs
from costspan.docstrings import with_shared_parameters
from costspan.estimators.base import CostClassifier
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.estimators.fitted_model import FittedModel
from costspan.estimators.pipeline import DecisionPipeline
from costspan.estimators.problem import resolve_problem, warn_if_relabelled
from costspan.evaluation.ablation import Ablation, Ablations, sample_for_ablation
from costspan.evaluation.basis import EstimateBasis
from costspan.evaluation.cross_validation import warn_if_few_groups
from costspan.evaluation.deciding import decide_together, gather_held_out, score_for_label
from costspan.evaluation.result import Estimate
from costspan.exceptions import InputError, listing, notify, without_notices
from costspan.io.cost_columns import match_costs
from costspan.model_selection.duplicates import TrainingOverlap, mark_duplicates, row_hashes
from costspan.model_selection.fitting import reraise_as_input_error
from costspan.model_selection.meta_estimators import fitted_steps
from costspan.model_selection.prevalence import Prevalence
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import duplicates_sentence
from costspan.policy.limits import CapacityForm, given_limits
from costspan.preprocessing.column_sampler import to_comparable
from costspan.preprocessing.encoder import reader_for, reread_typed
from costspan.preprocessing.frames import index_of
from costspan.preprocessing.labels import matching
from costspan.validation import check_labels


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
    criterion: str | None = None,
    prevalence: Prevalence | None = None,
    capacity: CapacityForm | None = None,
    volume: int | None = None,
    min_recall: float | None = None,
    max_false_alarm_rate: float | None = None,
    confidence: float | None = None,
    pos_label: Label | None = None,
    sample_weight: Values | float | None = None,
    groups: Values | None = None,
) -> Estimate:
    """Count what a fitted model costs on labelled rows, as ``costspan evaluate`` does.

    Nothing is refitted, so give rows that the model was not trained on. A costspan model recognises
    those that it was, and the estimate says how many there are.

    Parameters
    ----------
    model : fitted classifier, or a pipeline or search around one
        Its costs, limits, ``criterion``, ``prevalence`` and ``pos_label`` are used unless they are
        given here. A model that has ``with_costs`` decides anew for those. Any other keeps its
        decisions, and only their price changes.
    sample_weight : array-like of shape (n_rows,), float or None
        Multiplies each row's costs. With None, a model from ``costspan fit --weight`` takes that
        column of X; pass 1 to do without.
    groups : array-like of shape (n_rows,) or None
        Rows of one group count as one unit in the intervals.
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
    limits = given_limits(capacity, volume, min_recall, max_false_alarm_rate, confidence)
    if criterion is not None:
        criterion_named(criterion)
    problem = resolve_problem(
        [model],
        X,
        y,
        refit=False,
        costs=costs,
        limits=limits,
        pos_label=pos_label,
        sample_weight=sample_weight,
        prevalence=prevalence,
    )
    others = {"criterion": criterion, "prevalence": prevalence}
    changes = {name: value for name, value in {**costs, **others}.items() if value is not None}
    model = _deciding_for(model, changes, limits)
    fitted = FittedModel.from_estimator(model)
    encoder, classes = fitted.preprocessing.input_encoder, np.unique(fitted.classifier.classes_)
    _check_known(problem.y, classes)
    flagged = problem.pos_label if len(classes) == 2 else None
    rows = replace(problem, pos_label=flagged).rows(groups, time=None)
    rows = replace(rows, classes=classes)  # These rows may lack some.
    rows, table = match_costs(
        rows, problem.costs, X, None if encoder is None else reader_for(encoder)
    )
    warn_if_relabelled(fitted.classifier, rows)
    with reraise_as_input_error(model):
        transformed = fitted.transform(rows.X)
        scored = score_for_label(fitted, transformed, rows.pos_label)
    sample = sample_for_ablation(rows, rows.numbers)
    ablation = Ablation.from_model(model, rows.X, rows.numbers, sample)
    rows, overlap = _find_overlap(rows.with_features(transformed), fitted)
    warn_if_few_groups(rows)
    size = rows.sizes_at(problem.prevalence)
    decided = decide_together([scored], size, len(rows), in_detail=True, mark_promises=True)
    basis = EstimateBasis(
        held_out=gather_held_out(table, rows, [rows.numbers], decided),
        table=table,
        rows=rows.with_features(None),
        prevalence=problem.prevalence,
        limits=problem.limits,
        overlap=overlap,
        ablations=Ablations.from_splits([ablation]),
        index=index_of(X),
        wording=problem.wording,
        features=[] if encoder is None else encoder.features_,
        ignored={} if encoder is None else encoder.ignored_,
    )
    return Estimate(basis, "the given rows")


def _deciding_for(
    model: BaseEstimator, changes: Mapping[str, object], limits: Mapping[str, object]
) -> BaseEstimator:
    """Return the model with a policy for other costs and limits, if it can have one."""
    steps = fitted_steps(model)
    if isinstance(steps[-1], CalibratedClassifier) and (changes or limits):
        pipeline = DecisionPipeline(make_pipeline(*steps).steps)
        return pipeline.with_costs(**changes, **limits)
    if isinstance(steps[-1], CostClassifier) and changes:
        notify(
            f"{type(steps[-1]).__name__} keeps the decisions that it was trained for; "
            "only their price changes."
        )
    return model


def _find_overlap(rows: Rows, model: FittedModel) -> tuple[Rows, TrainingOverlap | None]:
    """Mark the duplicates among the rows, and count those that the classifier was trained on."""
    X, fingerprint = rows.X, None
    if model.has_policy:
        encoder, fingerprint = model.classifier.encoder_, model.classifier.fingerprint_
        with without_notices():
            X = (
                model.preprocessing.read_features(X)
                if encoder is None
                else reread_typed(encoder, X)
            )
    cells = to_comparable(X)
    hashes = row_hashes(cells)
    rows = mark_duplicates(rows, cells, hashes)
    if rows.duplicates is not None:
        notify(f"{duplicates_sentence(rows)} The intervals count a row and its copies as one.")
    overlap = None if fingerprint is None else fingerprint.seen(rows, hashes)
    if overlap is not None and overlap.rows:
        notify(f"{overlap.sentence(len(rows))} Evaluate on other rows.")
    return rows, overlap


def _check_known(y: Values, classes: Array) -> None:
    found, known = np.unique(check_labels(y)).tolist(), classes.tolist()
    indices = matching(found, known)
    if unknown := [label for label, index in zip(found, indices, strict=True) if index is None]:
        raise InputError(
            f"y holds {listing(unknown)}, but the model knows {listing(known)}. "
            "Use the labels that it was trained on."
        )
