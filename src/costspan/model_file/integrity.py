"""Checks that the parts of a loaded model agree with each other.

Each part has already checked its own arrays on construction. Compiled loops trust both checks.
"""

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from costspan.arrays import require
from costspan.estimators.base import CostClassifier
from costspan.estimators.default import CostSpanClassifier
from costspan.estimators.parameters import check_parameters
from costspan.estimators.svm import KernelClassifier
from costspan.model_selection.meta_estimators import flat_steps
from costspan.preprocessing.cells.reading import ColumnType
from costspan.preprocessing.encoder import ColumnEncoder, SparseEncoder, TableEncoder
from costspan.preprocessing.reference_profile import ReferenceProfile
from costspan.preprocessing.typed_columns import CategoryCode, Codes, NumberCode, TypedColumns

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
    if (portrait := encoder._portrait_) is not None:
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
    labels, columns, table = model.classes_.tolist(), model.n_features_in_, model._table_
    require(len(labels) > 1 and labels == np.unique(model.classes_).tolist(), "classes")
    require(labels == table.classes.tolist() and model.pos_label_ == table.pos_label, "classes")
    require(not model._wraps_estimator and not model._obstacle(table), "settings")
    require(len(getattr(model, "feature_names_in_", range(columns))) == columns, "feature names")
    check_parameters(model, only=_USED_IN_PREDICTING)
    width = columns if model.encoder_ is None else _check_encoder(model.encoder_)
    if model._portrait_ is not None:
        _check_portrait(model._portrait_, width)
    if isinstance(model, KernelClassifier):
        require(model._flag_rates_ is None or model._flag_rates_.shape == (2,), "rates")
        _check_expansion(model, width)
        require(np.isfinite(model._margin(sp.csr_array((1, width)))).all(), "predictions")
    if isinstance(model, CostSpanClassifier):
        _check_default(model, width, codes if model.encoder_ is None else model.encoder_.codes_)


def _check_default(model: CostSpanClassifier, width: int, codes: Codes | None) -> None:
    table, threshold = model._table_, model.threshold_
    for blend in model._blends:
        if blend.layout is None:
            require(len(blend.scaling.scale) == width, "width")
        else:
            require(codes is None or blend.layout.width == len(codes), "width")
    require(threshold is None or (0 < threshold < 1 and table.has_flag), "threshold")
    require(model._mixture_.values.keys() == table.unknowns.keys(), "mixture")
    require(model._outlook_.class_shares.shape == model.classes_.shape, "held-out sample")
    _check_limits(model)
    layout = model._blends[0].layout
    zeros = TypedColumns(np.zeros((1, layout.width)), {}) if layout else sp.csr_array((1, width))
    log_proba = model._log_proba(zeros)
    require(log_proba.shape == (1, len(model.classes_)), "classes")
    require(np.isfinite(log_proba).all(), "predictions")


def _check_limits(model: CostSpanClassifier) -> None:
    restraint, limits, table = model._restraint_, model._limits, model._table_
    limits.check_against(table)
    require(limits.capacity is None or restraint.limited == limits.limited_action(table), "limits")
    require(len(restraint.bars) == (len(model._rule.points) if limits.share else 0), "capacity")
    numbers = [*restraint.bars, *(restraint.cuts or ())]
    require(all(isinstance(n, float) and not np.isnan(n) for n in numbers), "limits")


def _check_expansion(model: KernelClassifier, width: int) -> None:
    members, vectors = model.dual_coef_.shape
    require(members > 0 and model.intercept_.shape == (members,), "intercepts")
    if model.kernel_.name == "precomputed":
        require(model.support_.shape == (vectors,), "support")
        require(((model.support_ >= 0) & (model.support_ < width)).all(), "support")
    else:
        require(model.support_vectors_.shape == (vectors, width), "support vectors")
