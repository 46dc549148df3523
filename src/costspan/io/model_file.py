"""Saving and loading models. docs/files.md describes the format.

Only the types listed here can be rebuilt, from JSON and plain arrays, so loading runs no code
from the file. The names and fields listed here are the format: changing one needs a new version
and a migration.
"""

import dataclasses
import inspect
import math
import os
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy import stats
from sklearn import model_selection
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from costspan.arrays import Array, is_sparse, require
from costspan.costs import CostSamples
from costspan.estimators.base import CostClassifier
from costspan.estimators.blend.model import Blend, Expansion, Member
from costspan.estimators.blend.scaling import Scaling
from costspan.estimators.blend.trees import Trees
from costspan.estimators.calibration import Sigmoid
from costspan.estimators.methods import METHODS
from costspan.exceptions import InputError, notify
from costspan.io.archive import Archive, read_archive, refusing, write_archive
from costspan.io.cells.reading import ColumnType
from costspan.io.encoder import CategoryCode, NumberCode, SparseEncoder, TableEncoder
from costspan.io.integrity import check_model
from costspan.solver.kernels import Kernel

_PARTS: dict[str, Any] = {
    part.__name__: part
    for part in (
        Kernel,
        Sigmoid,
        Scaling,
        Trees,
        Expansion,
        Member,
        Blend,
        ColumnType,
        NumberCode,
        CategoryCode,
    )
}
_SCALARS = {float: (float, int), int: (int,), bool: (bool,), str: (str,)}

_INPUT = "n_features_in_ feature_names_in_"
_SVM = (
    "classes_ pos_label_ C_ gamma_ kernel_ support_ support_vectors_ dual_coef_ intercept_ "
    "n_iter_ cv_results_"
)
_FITTED = {
    "CISVM": _SVM,
    "CSSVM": _SVM,
    "CODIS": _SVM,
    "AsymmetryPathClassifier": f"{_SVM} total_ asymmetry_ shift_ p_value_",
    "CostSpanClassifier": (
        "classes_ pos_label_ blend_ strategy_ threshold_ training_share_ odds_histogram_"
    ),
    "TableEncoder": "types_ codes_",
    "SparseEncoder": "columns_ scale_",
    "StandardScaler": "mean_ var_ scale_ n_samples_seen_",
}
_ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind for kind in (*METHODS.values(), TableEncoder, SparseEncoder, StandardScaler)
}
_SPLITTERS: dict[str, Any] = {
    name: getattr(model_selection, name)
    for name in (
        "KFold",
        "StratifiedKFold",
        "GroupKFold",
        "StratifiedGroupKFold",
        "ShuffleSplit",
        "StratifiedShuffleSplit",
        "GroupShuffleSplit",
        "TimeSeriesSplit",
    )
}


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, or a pipeline that ends in one, atomically.

    A pipeline may start with ``TableEncoder`` or ``StandardScaler``. A model that holds an
    estimator of your own cannot be stored as plain arrays, and is refused.
    """
    writer = _Writer()
    tree = writer.encode(model)
    check_is_fitted(model)
    write_archive(Archive(tree, getattr(model, "metadata_", {}), writer.arrays), path)


def load(path: str | os.PathLike[str]) -> Any:
    """Check and read a model file. A command-line model predicts from a data frame."""
    return rebuild(read_archive(path), path)


def rebuild(archive: Archive, path: str | os.PathLike[str]) -> Any:
    with refusing(path):
        model = _decode(archive.model, dict(archive.arrays))
        check_model(model)
    if archive.metadata:
        model.metadata_ = archive.metadata
    return model


class _Unsavable(InputError):
    def __init__(self, value: Any) -> None:
        super().__init__(
            f"The model holds a {type(value).__name__}, which a model file cannot store as plain "
            "arrays. Save it with joblib.dump instead, and load only files that you trust."
        )


class _Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def encode(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if (
            value is None
            or isinstance(value, bool | int | str)
            or (isinstance(value, float) and math.isfinite(value))
        ):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        name, fields = self._describe(value)
        return {"type": name} | {key: self.encode(field) for key, field in fields.items()}

    def _describe(self, value: Any) -> tuple[str, dict[str, Any]]:
        kind, name = type(value), type(value).__name__
        if isinstance(value, float):
            return "float", {"text": repr(value)}
        if isinstance(value, tuple | range):
            return "tuple", {"items": list(value)}
        if isinstance(value, dict):
            return "dict", {"keys": list(value), "values": list(value.values())}
        if isinstance(value, np.ndarray) and value.dtype.kind == "O":
            return "objects", {"items": value.tolist()}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
            self.arrays[file := f"arrays/{len(self.arrays)}.npy"] = np.ascontiguousarray(value)
            return "array", {"file": file}
        if is_sparse(value):
            return "csr", {
                k: getattr(value.tocsr(), k) for k in ("data", "indices", "indptr", "shape")
            }
        if kind is CostSamples:
            return name, {"values": value.values}
        if kind is Pipeline:
            return name, {"steps": [list(step) for step in value.steps]}
        if _is_scipy_distribution(value):
            return "distribution", {"name": value.dist.name, "args": value.args, "kwds": value.kwds}
        if _SPLITTERS.get(name) is kind:
            return name, {key: getattr(value, key) for key in inspect.signature(kind).parameters}
        if _PARTS.get(name) is kind:
            return name, {
                field.name: getattr(value, field.name) for field in dataclasses.fields(value)
            }
        if _ESTIMATORS.get(name) is kind and getattr(value, "estimator", None) is None:
            names = [k for k in f"{_FITTED[name]} {_INPUT}".split() if hasattr(value, k)]
            return name, {
                "params": self._params(value),
                "fitted": {k: getattr(value, k) for k in names},
            }
        raise _Unsavable(getattr(value, "estimator", value))

    @staticmethod
    def _params(estimator: Any) -> dict[str, Any]:
        """The parameters. Two that only steer fitting fall back to their defaults if need be."""
        params = estimator.get_params(deep=False)
        for name in params.keys() & {"cv", "random_state"}:
            try:
                _Writer().encode(params[name])
            except _Unsavable:
                notify(
                    f"{name}={params.pop(name)!r} is not stored. Predictions do not depend on it."
                )
        return params


def _is_scipy_distribution(value: Any) -> bool:
    family = getattr(value, "dist", None)
    return family is not None and type(getattr(stats, str(family.name), None)) is type(family)


def _decode(node: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(node, list):
        return [_decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        require(not isinstance(node, float) or math.isfinite(node), "numbers")
        return node
    fields = {key: _decode(value, arrays) for key, value in node.items()}
    match name := fields.pop("type"):
        case "float":
            return float(fields["text"])
        case "tuple":
            return tuple(fields["items"])
        case "dict":
            return dict(zip(fields["keys"], fields["values"], strict=True))
        case "objects":
            return np.array(fields["items"], dtype=object)
        case "array":
            return arrays.pop(fields["file"])
        case "csr":
            matrix = sp.csr_array(
                (fields["data"], fields["indices"], fields["indptr"]), fields["shape"]
            )
            matrix.check_format(full_check=True)
            return matrix
        case "CostSamples":
            return CostSamples(fields["values"])
        case "Pipeline":
            return Pipeline([tuple(step) for step in fields["steps"]])
        case "distribution":
            family = getattr(stats, fields["name"])
            require(isinstance(family, stats.rv_continuous | stats.rv_discrete), "distribution")
            return family(*fields["args"], **fields["kwds"])
    if name in _SPLITTERS:
        return _SPLITTERS[name](**fields)
    return _part(_PARTS[name], fields) if name in _PARTS else _estimator(name, **fields)


def _part(kind: Any, fields: dict[str, Any]) -> Any:
    for field in dataclasses.fields(kind):
        value, allowed = fields[field.name], _SCALARS.get(field.type)  # type: ignore[arg-type]
        require(allowed is None or (type(value) in allowed and value == value), field.name)
    return kind(**fields)


def _estimator(name: str, params: dict[str, Any], fitted: dict[str, Any]) -> Any:
    estimator, needed = _ESTIMATORS[name](**params), set(_FITTED[name].split())
    require(needed <= fitted.keys() <= needed | set(_INPUT.split()), "fitted attributes")
    vars(estimator).update(fitted)
    if isinstance(estimator, CostClassifier):
        estimator.span_ = estimator._span()
    return estimator
