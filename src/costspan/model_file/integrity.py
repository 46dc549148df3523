"""Checks that the parts of a loaded model agree with each other.

Each part has already checked its own arrays on construction. Compiled loops trust both checks.
"""

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from costspan.arrays import Matrix, require
from costspan.costs import criterion_named
from costspan.estimators.base import CostClassifier
from costspan.estimators.default import CostSpanClassifier
from costspan.estimators.fitted_model import FittedModel
from costspan.estimators.inputs import wraps_estimator
from costspan.estimators.parameters import check_parameters
from costspan.estimators.pipeline import why_costs_are_refused
from costspan.estimators.scores import ScoreClassifier
from costspan.estimators.svm import KernelClassifier
from costspan.model_selection.meta_estimators import flat_steps
from costspan.policy.capacity import Capacity, compared_terms
from costspan.policy.policy import DecisionPolicy
from costspan.policy.promises import Promise
from costspan.preprocessing.cells.reading import ColumnType
from costspan.preprocessing.encoder import ColumnEncoder, SparseEncoder, TableEncoder
from costspan.preprocessing.reference_profile import ReferenceProfile
from costspan.preprocessing.typed_columns import CategoryCode, Codes, NumberCode, TypedColumns
from costspan.probability.blending import binary_blends
from costspan.probability.monotone_calibration import MonotoneCurve

_USED_IN_PREDICTING = ("n_jobs", "criterion", "prevalence")


def check_model(model: BaseEstimator) -> None:
    _check_pipelines(model)
    steps = flat_steps(model)
    require(steps and not any(isinstance(step, CostClassifier) for step in steps[:-1]), "pipeline")
    width, codes = None, None
    for step in steps:
        require(
            width is None or width == getattr(step, "n_features_in_", width), "widths of the steps"
        )
        width = _check_step(step, codes)
        codes = step.codes_ if isinstance(step, ColumnEncoder) else None


def _check_pipelines(step: object) -> None:
    if not isinstance(step, Pipeline):
        require(isinstance(step, BaseEstimator) or step == "passthrough", "pipeline")
        return
    require(step.steps, "pipeline")
    for name, inner in step.steps:
        require(isinstance(name, str), "pipeline")
        _check_pipelines(inner)


def _check_step(step: BaseEstimator, codes: Codes | None) -> int:
    """Returns the number of columns that it puts out. ``codes`` are those of its typed columns."""
    if isinstance(step, TableEncoder):
        return _check_encoder(step)
    if isinstance(step, SparseEncoder):
        require(step.columns_.shape == step.scale_.shape == (len(step.scale_),), "sparse columns")
        require((np.diff(step.columns_) > 0).all() and step.scale_.min() > 0, "sparse columns")
        return len(step.columns_)
    if isinstance(step, StandardScaler):
        for values in (step.mean_, step.scale_):
            require(values is None or values.shape == (step.n_features_in_,), "scaler")
        return step.n_features_in_
    _check_classifier(step, codes)
    return 0


def _check_encoder(encoder: TableEncoder) -> int:
    for name, type_ in encoder.types_.items():
        require(isinstance(name, str) and isinstance(type_, ColumnType), "columns")
    require(list(encoder.codes_) == encoder.features_, "columns")
    for name, code in encoder.codes_.items():
        is_category = encoder.types_[name].kind == "category"
        require(isinstance(code, CategoryCode if is_category else NumberCode), "column codes")
    if (portrait := encoder.reference_profile_) is not None:
        _check_portrait(portrait, len(encoder.codes_))
        _check_background(portrait, encoder.codes_)
    return len(encoder.get_feature_names_out())


def _check_portrait(portrait: ReferenceProfile, width: int) -> None:
    if portrait.background is None:
        require((portrait.columns < width).all(), "summaries")
    else:
        require(np.array_equal(portrait.columns, np.arange(width)), "summaries")


def _check_background(portrait: ReferenceProfile, codes: Codes) -> None:
    require(portrait.background is not None, "background")
    for code, cells in zip(codes.values(), portrait.background.T, strict=True):
        if isinstance(code, CategoryCode):
            require(not ((cells < 0) | (cells >= len(code.keys))).any(), "background")


def _check_classifier(model: CostClassifier, codes: Codes | None) -> None:
    labels, columns, table = model.classes_.tolist(), model.n_features_in_, model.policy_.table
    require(len(labels) > 1 and labels == np.unique(model.classes_).tolist(), "classes")
    require(labels == table.classes.tolist() and model.pos_label_ == table.pos_label, "classes")
    require(
        not wraps_estimator(model) and not why_costs_are_refused(type(model), table), "settings"
    )
    require(len(getattr(model, "feature_names_in_", range(columns))) == columns, "feature names")
    check_parameters(model, only=_USED_IN_PREDICTING)
    width = columns if model.encoder_ is None else _check_encoder(model.encoder_)
    codes = codes if model.encoder_ is None else model.encoder_.codes_
    if model.reference_profile_ is not None:
        _check_portrait(model.reference_profile_, width)
    if (reader := model.policy_.reader) is not None:
        require(all(isinstance(type_, ColumnType) for type_ in reader.types.values()), "columns")

    zeros: Matrix | TypedColumns = sp.csr_array((1, width))
    if isinstance(model, KernelClassifier):
        _check_svm(model, width)
    else:
        _check_policy(model.policy_)
    if isinstance(model, CostSpanClassifier) and (
        typed_width := _check_blends(model, width, codes)
    ):
        zeros = TypedColumns(np.zeros((1, typed_width)), {})
    if isinstance(model, ScoreClassifier):
        require(all(isinstance(curve, MonotoneCurve) for curve in model.curves_), "curves")
        require(len(model.curves_) in (0, len(model.columns_)) and codes, "curves")
        zeros = TypedColumns(np.zeros((1, len(codes or ()))), codes or {})
    log_proba = FittedModel.from_estimator(model).log_proba(zeros)
    require(log_proba.shape == (1, len(labels)), "classes")
    require(np.isfinite(log_proba).all(), "predictions")


def _check_blends(model: CostSpanClassifier, width: int, codes: Codes | None) -> int | None:
    """Return the number of typed columns that the default reads, or None if it reads a matrix."""
    blends = binary_blends(model.blend_)
    for blend in blends:
        if blend.layout is None:
            require(len(blend.scaling.scale) == width, "width")
        else:
            require(codes is None or blend.layout.width == len(codes), "width")
    return blends[0].layout.width if blends[0].layout else None


def _check_policy(policy: DecisionPolicy) -> None:
    table, params, threshold = policy.table, policy.limit_params, policy.threshold
    criterion_named(policy.criterion)
    require(threshold is None or (0 < threshold < 1 and table.has_flag), "threshold")
    require(policy.prior is None or policy.prior.values.keys() == table.unknowns.keys(), "prior")
    require(policy.sample.class_shares.shape == table.classes.shape, "held-out sample")
    require(all(np.ndim(scores) == 1 for scores in policy.promise_scores.values()), "promises")
    params.check_against(table)
    promises, others = policy.limits[: len(params.promises)], policy.limits[len(params.promises) :]
    require([p.name for p in promises if isinstance(p, Promise)] == list(params.promises), "limits")
    require(len(others) == (params.capacity is not None), "limits")
    for capacity in others:
        cutoffs = getattr(capacity, "cutoffs", ())
        stated = Capacity(params.limited_action(table), params.count, params.share, cutoffs)
        require(capacity == stated, "limits")
        require(len(cutoffs) == len(compared_terms(policy)) * bool(params.share), "capacity")
        for priority, position in cutoffs:
            require(
                isinstance(priority, float) and not np.isnan(priority) and position == 0, "limits"
            )


def _check_svm(model: KernelClassifier, width: int) -> None:
    require(model.policy_.flag_rates is None or model.policy_.flag_rates.shape == (2,), "rates")
    members, vectors = model.dual_coef_.shape
    require(members > 0 and model.intercept_.shape == (members,), "intercepts")
    if model.kernel_.name == "precomputed":
        require(model.support_.shape == (vectors,), "support")
        require(((model.support_ >= 0) & (model.support_ < width)).all(), "support")
    else:
        require(model.support_vectors_.shape == (vectors, width), "support vectors")
