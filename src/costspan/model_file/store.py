"""Save and load models, and check that the parts of a loaded model agree with each other.

Each part checks its own arrays when it is built. Compiled loops trust both kinds of check.
"""

import json
import os
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from costspan.arrays import Matrix, require
from costspan.costs import criterion_named
from costspan.estimators.base import CostClassifier
from costspan.estimators.default import CostSpanClassifier
from costspan.estimators.fitted_model import FittedModel
from costspan.estimators.inputs import wraps_estimator
from costspan.estimators.pipeline import why_costs_are_refused
from costspan.estimators.scores import ScoreClassifier
from costspan.estimators.svm import KernelClassifier
from costspan.exceptions import InputError, without_notices
from costspan.model_file.archive import Archive, read_archive, refusing, write_archive
from costspan.model_file.records import Reader, Writer
from costspan.model_file.schema import records
from costspan.model_selection.meta_estimators import flat_steps
from costspan.policy.base import ScoredRows
from costspan.policy.constraints import linear_limits
from costspan.policy.limits.promise import Promise
from costspan.policy.policy import DecisionPolicy
from costspan.preprocessing.cells.column_type import ColumnType
from costspan.preprocessing.encoder import ColumnEncoder, SparseEncoder, TableEncoder
from costspan.preprocessing.free_text import TextCode
from costspan.preprocessing.reference_profile import ReferenceProfile
from costspan.preprocessing.typed_columns import CategoryCode, Codes, NumberCode, TypedColumns
from costspan.probability.blending import binary_blends
from costspan.probability.monotone_calibration import MonotoneCurve
from costspan.validation import check_parameters

if TYPE_CHECKING:

    class ModelFromFile(CostSpanClassifier, Pipeline):
        """What type checkers see of a model whose class only a file can tell.

        It is the default, alone or at the end of a pipeline. The other classifiers share its
        methods, but for those that need probabilities.
        """

        metadata_: dict[str, Any]

else:
    ModelFromFile = BaseEstimator

_USED_IN_PREDICTING = ("n_jobs", "criterion", "prevalence")


def save(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file that holds no code, and that every later release will open.

    Parameters
    ----------
    model : classifier or pipeline
        A pipeline may have ``TableEncoder``, ``StandardScaler``, ``"passthrough"`` and other such
        pipelines before the classifier. A model that holds an estimator of your own is refused:
        use ``joblib.dump`` for that.
    path : str or path
        The file, which is replaced only once the new one is complete.

    Examples
    --------
    >>> import tempfile
    >>> from costspan import CSSVM
    >>> model = CSSVM(fn_cost=(5, 15), C=1, gamma=1).fit([[0], [4]], ["ok", "sick"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/model.costspan")
    """
    writer = Writer(records())
    tree = writer.write(model)
    check_is_fitted(model)
    archive = Archive(tree, getattr(model, "metadata_", {}), writer.arrays)
    try:  # What could not be loaded is not written.
        json.dumps(archive.metadata, allow_nan=False)
        _build(archive)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"The model could not be loaded again ({str(error).rstrip('.')}), so it is not saved. "
            "Check what was changed since it was fitted, or fit it again."
        ) from error
    write_archive(archive, path)


def load(path: str | os.PathLike[str]) -> ModelFromFile:
    """Check and read a model file. Nothing in the file can run code.

    Parameters
    ----------
    path : str or path
        A file from :func:`save` or ``costspan fit --model``, of this release or an earlier one.

    Returns
    -------
    classifier or pipeline
        A pipeline, as the command line saves, has all the methods of its classifier too, such as
        ``decide`` and ``with_costs``.

    Examples
    --------
    >>> import tempfile
    >>> from costspan import CSSVM
    >>> model = CSSVM(fn_cost=(5, 15), C=1, gamma=1).fit([[0], [4]], ["ok", "sick"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/model.costspan")
    ...     load(f"{folder}/model.costspan").predict([[4]]).tolist()
    ['sick']
    """
    return cast(ModelFromFile, rebuild(read_archive(path), path))


def rebuild(archive: Archive, path: str | os.PathLike[str]) -> BaseEstimator:
    """Build and check the model of an archive that was read from ``path``."""
    with refusing(path):
        return _build(archive)


def _build(archive: Archive) -> BaseEstimator:
    model = Reader(records(), archive.arrays).read(archive.model)
    with without_notices():
        check_model(model)
    if archive.metadata:
        model.metadata_ = archive.metadata
    return model


def check_model(model: BaseEstimator) -> None:
    """Check that the steps of a model agree with each other, and that it can predict."""
    _check_pipelines(model)
    steps = flat_steps(model)
    require(steps and not any(isinstance(step, CostClassifier) for step in steps[:-1]), "pipeline")
    width, codes = None, None
    for step in steps:
        require(width in (None, getattr(step, "n_features_in_", width)), "widths of the steps")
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
    """Check a step, and return its number of output columns. ``codes`` describe its input."""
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
        expected = {"category": CategoryCode, "text": TextCode}.get(encoder.types_[name].kind)
        require(isinstance(code, expected or NumberCode), "column codes")
    if (profile := encoder.reference_profile_) is not None:
        _check_profile(profile, len(encoder.codes_))
        _check_background(profile, encoder.codes_)
    return len(encoder.get_feature_names_out())


def _check_profile(profile: ReferenceProfile, width: int) -> None:
    if profile.background is None:
        require((profile.columns < width).all(), "summaries")
    else:
        require(np.array_equal(profile.columns, np.arange(width)), "summaries")


def _check_background(profile: ReferenceProfile, codes: Codes) -> None:
    require(profile.background is not None, "background")
    for code, cells in zip(codes.values(), profile.background.T, strict=True):
        if isinstance(code, CategoryCode):
            require(not ((cells < 0) | (cells >= len(code.keys))).any(), "background")
        elif isinstance(code, TextCode):
            require(code.background.shape[0] == len(cells), "background")
            require(((cells == code.background_texts.ids) | np.isnan(cells)).all(), "background")


def _check_classifier(model: CostClassifier, codes: Codes | None) -> None:
    labels, columns, table = model.classes_.tolist(), model.n_features_in_, model.policy_.table
    require(len(labels) > 1 and labels == np.unique(model.classes_).tolist(), "classes")
    require(labels == table.classes.tolist() and model.pos_label_ == table.pos_label, "classes")
    require(not (wraps_estimator(model) or why_costs_are_refused(type(model), table)), "settings")
    require(len(getattr(model, "feature_names_in_", range(columns))) == columns, "feature names")
    check_parameters(model, only=_USED_IN_PREDICTING)
    width = columns if model.encoder_ is None else _check_encoder(model.encoder_)
    codes = codes if model.encoder_ is None else model.encoder_.codes_
    if model.reference_profile_ is not None:
        _check_profile(model.reference_profile_, width)
    if (reader := model.policy_.reader) is not None:
        require(all(isinstance(type_, ColumnType) for type_ in reader.types.values()), "columns")

    zeros: Matrix | TypedColumns = sp.csr_array((1, width))
    if isinstance(model, KernelClassifier):
        _check_svm(model, width)
    else:
        _check_policy(model.policy_)
    if isinstance(model, CostSpanClassifier) and (typed := _check_blends(model, width, codes)):
        zeros = TypedColumns.from_background(np.zeros((1, typed)), codes or {})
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
        if blend.feature_map is None:
            require(len(blend.scaling.scale) == width, "width")
        else:
            require(codes is None or blend.feature_map.width == len(codes), "width")
    return blends[0].feature_map.width if blends[0].feature_map else None


def _check_policy(policy: DecisionPolicy) -> None:
    table, params, threshold = policy.table, policy.limit_params, policy.threshold
    criterion_named(policy.criterion)
    require(threshold is None or (0 < threshold < 1 and table.has_flag), "threshold")
    require(policy.prior is None or policy.prior.values.keys() == table.unknowns.keys(), "prior")
    require(policy.sample.class_shares.shape == table.classes.shape, "held-out sample")
    require(all(np.ndim(scores) == 1 for scores in policy.promise_scores.values()), "promises")
    stated = [getattr(limit, "promise", limit) for limit in policy.limits]
    require(stated == params.in_full(table), "limits")
    require(not any(isinstance(limit, Promise) for limit in policy.limits), "promises")
    priced = linear_limits(policy.limits, priced=True)
    require([prices.limit for prices in policy.prices] == list(priced), "prices")
    no_rows = ScoredRows.without_rows(policy)
    for prices in policy.prices:
        shape = len(policy.compared_terms), len(priced[prices.limit].amounts(no_rows.limited))
        require(prices.rates.shape[::2] == shape and prices.groups, "prices")
        require(prices.typical.shape == table.actions.shape, "prices")


def _check_svm(model: KernelClassifier, width: int) -> None:
    require(model.policy_.flag_rates is None or model.policy_.flag_rates.shape == (2,), "rates")
    members, vectors = model.dual_coef_.shape
    require(members > 0 and model.intercept_.shape == (members,), "intercepts")
    if model.kernel_.name == "precomputed":
        require(model.support_.shape == (vectors,), "support")
        require(((model.support_ >= 0) & (model.support_ < width)).all(), "support")
    else:
        require(model.support_vectors_.shape == (vectors, width), "support vectors")
