"""Checks that the steps of a loaded model agree with each other.

Each part has already checked its own arrays on construction. Compiled loops trust both checks.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from costspan.arrays import require
from costspan.estimators.base import CostClassifier
from costspan.estimators.blend.model import Blend
from costspan.estimators.default import CostSpanClassifier
from costspan.estimators.svm import KernelClassifier
from costspan.io.cells.reading import ColumnType
from costspan.io.encoder import CategoryCode, NumberCode, SparseEncoder, TableEncoder
from costspan.runtime.parallel import thread_count


def check_model(model: Any) -> None:
    steps = model.steps if isinstance(model, Pipeline) else [("model", model)]
    require(steps and all(isinstance(name, str) for name, _ in steps), "pipeline")
    width = None
    for _, step in steps:
        require(width is None or width == step.n_features_in_, "widths of the steps")
        width = _check_step(step)


def _check_step(step: Any) -> int:
    """Returns the number of columns that the step puts out."""
    if isinstance(step, TableEncoder):
        require(
            all(isinstance(t, ColumnType) and isinstance(n, str) for n, t in step.types_.items()),
            "columns",
        )
        require(list(step.codes_) == step.features_, "columns")
        for name, code in step.codes_.items():
            category = step.types_[name].kind == "category"
            require(isinstance(code, CategoryCode if category else NumberCode), "column codes")
        return len(step.get_feature_names_out())
    if isinstance(step, SparseEncoder):
        require(step.columns_.shape == step.scale_.shape == (len(step.scale_),), "sparse columns")
        require((np.diff(step.columns_) > 0).all() and step.scale_.min() > 0, "sparse columns")
        return len(step.columns_)
    if isinstance(step, StandardScaler):
        require(
            all(a is None or a.shape == (step.n_features_in_,) for a in (step.mean_, step.scale_)),
            "scaler",
        )
        return step.n_features_in_
    require(isinstance(step, CostClassifier), "model type")
    _check_classifier(step)
    return 0


def _check_classifier(model: Any) -> None:
    width, labels = model.n_features_in_, model.classes_.tolist()
    require(model.classes_.shape == (2,) and labels[0] < labels[1], "classes")
    require(
        model.pos_label_ in labels and type(width) is int and thread_count(model.n_jobs), "settings"
    )
    require(len(getattr(model, "feature_names_in_", range(width))) == width, "feature names")
    if isinstance(model, KernelClassifier):
        members, vectors = model.dual_coef_.shape
        require(members > 0 and model.intercept_.shape == (members,), "intercepts")
        if model.kernel_.name == "precomputed":
            require(model.support_.shape == (vectors,), "support")
            require(((model.support_ >= 0) & (model.support_ < width)).all(), "support")
        else:
            require(model.support_vectors_.shape == (vectors, width), "support vectors")
    if isinstance(model, CostSpanClassifier):
        require(
            isinstance(model.blend_, Blend) and len(model.blend_.scaling.scale) == width, "width"
        )
        require(0 < model.threshold_ < 1 and 0 < model.training_share_ < 1, "threshold")
        require(model.odds_histogram_.ndim == 2 and len(model.odds_histogram_) == 2, "histogram")
        model._check_decision_parameters()
    require(np.isfinite(model._margin(sp.csr_array((1, width)))).all(), "predictions")
