"""The records of the current version of the model file. docs/model-file.md sets them out.

Their names and fields are the format: to change one, add a version and a migration. The classes
that they stand for may be renamed or moved freely.
"""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, get_type_hints

import numpy as np
import scipy.sparse as sp
from scipy import stats
from sklearn import model_selection
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from costspan._compat.models import upgrade_policy
from costspan.arrays import Array, Label, Matrix, is_sparse, require
from costspan.catalogue import LIMITS
from costspan.costs import CostForm, CostSamples, CostTable, StatedCosts
from costspan.costs.arguments import without_defaults
from costspan.costs.arithmetic import is_absent, is_text
from costspan.estimators.pipeline import DecisionPipeline, method_class
from costspan.estimators.scores import ScoreClassifier
from costspan.exceptions import notify
from costspan.model_file.records import Record, Types, Unsavable, Writer
from costspan.model_selection.duplicates import TrainingFingerprint
from costspan.policy.base import MarginPolicy
from costspan.policy.calibration_sample import CalibrationSample
from costspan.policy.charges import LearnedPrices
from costspan.policy.least_favourable import LeastFavourablePrior
from costspan.policy.limits.promise import Promise, ProvenPromise
from costspan.policy.params import LimitParams
from costspan.policy.policy import DecisionPolicy
from costspan.preprocessing.cells.column_type import ColumnType
from costspan.preprocessing.column_reader import ColumnReader
from costspan.preprocessing.encoder import ColumnEncoder, SparseEncoder, TableEncoder
from costspan.preprocessing.free_text import TextCode
from costspan.preprocessing.reference_profile import ReferenceProfile
from costspan.preprocessing.typed_columns import CategoryCode, DateCode, NumberCode
from costspan.probability.blending import Blend, ClassBlends, Member
from costspan.probability.calibration import Sigmoid, Softmax
from costspan.probability.features import FeatureMap, TargetEncoding
from costspan.probability.monotone_calibration import MonotoneCurve
from costspan.probability.scalers import Scaling
from costspan.probability.task import all_learners
from costspan.probability.text_scores import TextModel
from costspan.solver.kernels import Kernel
from costspan.validation import look_up

SPLITTERS = {
    "folds": model_selection.KFold,
    "stratified folds": model_selection.StratifiedKFold,
    "group folds": model_selection.GroupKFold,
    "stratified group folds": model_selection.StratifiedGroupKFold,
    "shuffles": model_selection.ShuffleSplit,
    "stratified shuffles": model_selection.StratifiedShuffleSplit,
    "group shuffles": model_selection.GroupShuffleSplit,
    "time series": model_selection.TimeSeriesSplit,
}
_INPUT: dict[str, Types] = {"n_features_in": int | None, "feature_names_in": Array | None}
_CLASSIFIER: dict[str, Types] = {
    "encoder": TableEncoder | None,
    "classes": Array,
    "pos_label": Label,
    "fingerprint": TrainingFingerprint | None,
    "group_size": float,
    "reference_profile": ReferenceProfile | None,
}
_SVM: dict[str, Types] = _CLASSIFIER | {
    "C": float,
    "gamma": float | None,
    "kernel": Kernel,
    "support": Array,
    "support_vectors": Matrix,
    "dual_coef": Array,
    "intercept": Array,
    "n_iter": int,
    "cv_results": dict,
    "policy": MarginPolicy,
}
_ENCODER: dict[str, Types] = {
    "types": dict,
    "codes": dict,
    "reference_profile": ReferenceProfile | None,
}
_NUMBERS: dict[str, Types] = {"fill": float, "centre": float, "scale": float, "marks_missing": bool}
_SUMMARIES = ("columns", "is_category", "marks", "usual", "counts")


@cache
def _records() -> list[Record]:
    return [
        Record("tuple", {"items": list}, _is(tuple, range), lambda v: {"items": list(v)}, _tuple),
        Record("mapping", {"keys": list, "values": list}, _is_mapping, _mapping_fields, _mapping),
        Record("objects", {"items": list}, _is_objects, lambda v: {"items": v.tolist()}, _objects),
        Record(
            "sparse",
            {"data": Array, "indices": Array, "indptr": Array, "shape": tuple},
            is_sparse,
            _sparse_fields,
            _sparse,
        ),
        Record(
            "distribution",
            {"name": str, "args": tuple, "kwds": dict},
            _is_scipy_distribution,
            lambda frozen: {"name": frozen.dist.name, "args": frozen.args, "kwds": frozen.kwds},
            _distribution,
        ),
        _plain("samples", CostSamples, values=Array),
        Record(
            "cost table",
            {"costs": dict, "classes": Array, "pos_label": Label, "preference": tuple | None},
            _is(CostTable),
            _table_fields,
            _table,
        ),
        _plain("prior", LeastFavourablePrior, values=dict, shares=Array),
        Record(
            "calibration sample",
            {
                **dict.fromkeys(("log_proba", "weight", "class_shares", "size"), Array),
                "columns": dict,
                "missing": dict | None,
                "rows": int | None,
                "period_columns": list | tuple,
                "coverage": float,
            },
            _is(CalibrationSample),
            _sample_fields,
            _sample,
        ),
        _plain(
            "fingerprint",
            TrainingFingerprint,
            hashes=Array,
            is_complete=bool,
            chance=float,
            chance_error=float,
            digest=int,
        ),
        Record(
            "reference profile",
            {
                **dict.fromkeys(_SUMMARIES, Array),
                "background": Array | None,
                "missing": Array | None,
            },
            _is(ReferenceProfile),
            _profile_fields,
            _profile,
        ),
        _plain(
            "limits",
            LimitParams,
            capacity=int | float | dict | None,
            volume=int | None,
            min_recall=float | None,
            max_false_alarm_rate=float | None,
            confidence=float,
            limits=list | tuple | None,
        ),
        _plain("proven promise", ProvenPromise, promise=Promise, cut=float),
        _plain("prices", LearnedPrices, limit=int, groups=list, rates=Array, typical=Array),
        _plain(
            "column reader", ColumnReader, types=dict, decimal=str | None, date_order=str | None
        ),
        _plain(
            "policy",
            DecisionPolicy,
            table=CostTable,
            reader=ColumnReader | None,
            criterion=str,
            prevalence=float | dict | None,
            limit_params=LimitParams,
            limits=list,
            prices=list | tuple,
            threshold=float | None,
            prior=LeastFavourablePrior | None,
            sample=CalibrationSample,
            promise_scores=dict,
        ),
        _plain(
            "margin policy",
            MarginPolicy,
            table=CostTable,
            reader=ColumnReader | None,
            flag_rates=Array | None,
        ),
        # Only a migration makes this record. It is never written.
        Record("old policy", {"parts": dict}, _is(), vars, upgrade_policy),
        _plain("monotone curve", MonotoneCurve, knots=Array, log_odds=Array),
        Record(
            "splitter",
            {"name": str, "settings": dict},
            _is(*SPLITTERS.values()),
            _splitter_fields,
            lambda name, settings: SPLITTERS[name](**settings),
        ),
        Record(
            "pipeline",
            {"steps": list, "verbose": int},
            _is(Pipeline, DecisionPipeline),
            _pipeline_fields,
            lambda steps, verbose: DecisionPipeline(list(map(tuple, steps)), verbose=verbose),
        ),
        _plain("kernel", Kernel, name=str, gamma=float, degree=int, coef0=float),
        _plain("sigmoid", Sigmoid, slope=float, offset=float),
        _plain(
            "scaling", Scaling, centre=Array, scale=Array, knots=Array, levels=Array, squashed=bool
        ),
        _plain(
            "target encoding", TargetEncoding, pairs=Array, base=int, keys=Array, features=Array
        ),
        _plain(
            "feature map",
            FeatureMap,
            width=int,
            columns=Array,
            levels=Array,
            target_encoding=TargetEncoding | None,
            date_pairs=Array | None,
            text_models=tuple,
        ),
        _plain("text model", TextModel, column=int, coef=Array, intercept=float),
        _plain("member", Member, name=str, model=object, sigmoid=Sigmoid, weight=float),
        _plain(
            "blend",
            Blend,
            scaling=Scaling,
            members=list,
            sigmoid=Sigmoid,
            feature_map=FeatureMap | None,
        ),
        _plain("softmax", Softmax, slope=float, offsets=Array),
        _plain("class blends", ClassBlends, blends=list, softmax=Softmax),
        _plain(
            "column",
            ColumnType,
            kind=str,
            detail=str,
            unit=str | None,
            size=float,
            last_year=int,
            delimiter=str,
            smallest=float,
            largest=float,
            has_negatives=bool,
            is_optional=bool,
        ),
        _plain("numbers", NumberCode, **_NUMBERS),
        _plain("dates", DateCode, **_NUMBERS, has_times=bool),
        _plain("words", TextCode, words=Array, counts=Array, rows=int, background=sp.csr_array),
        _plain("categories", CategoryCode, keys=list, counts=Array, width=int),
        Record(
            "encoder settings",
            {"settings": dict},
            lambda value: type(value) is TableEncoder and not hasattr(value, "codes_"),
            lambda encoder: {"settings": encoder.get_params(deep=False)},
            lambda settings: TableEncoder(**settings),
        ),
        _fitted("table encoder", TableEncoder, **_ENCODER),
        _fitted("column encoder", ColumnEncoder, **_ENCODER),
        _fitted("sparse encoder", SparseEncoder, columns=Array, scale=Array),
        _fitted(
            "standardiser",
            StandardScaler,
            mean=Array | None,
            var=Array | None,
            scale=Array | None,
            n_samples_seen=float | Array,
        ),
        _fitted(
            "auto",
            method_class("auto"),
            **_CLASSIFIER,
            blend=Blend | ClassBlends,
            strategy=str,
            policy=DecisionPolicy,
        ),
        _fitted(
            "scores",
            ScoreClassifier,
            **_CLASSIFIER,
            columns=list,
            curves=list,
            softmax=Softmax | None,
            policy=DecisionPolicy,
        ),
        _fitted("cisvm", method_class("cisvm"), **_SVM),
        _fitted("cssvm", method_class("cssvm"), **_SVM),
        _fitted("codis", method_class("codis"), **_SVM),
        _fitted(
            "path",
            method_class("path"),
            **_SVM,
            total=float,
            asymmetry=float,
            shift=float,
            p_value=float,
        ),
    ]


def records() -> list[Record]:
    """List the fixed records, and those that the members' models and the limits declare."""
    models = dict.fromkeys(learner.model_type for learner in all_learners())
    limits = {name: look_up(name, "limit", LIMITS) for name in LIMITS}
    return [
        *_records(),
        *(_plain(model.stored_as, model, **_declared(model)) for model in models),
        # A limit checks its own fields.
        *(
            _plain(name, own, **dict.fromkeys(_declared(own), object))
            for name, own in limits.items()
        ),
    ]


def _declared(kind: Any) -> dict[str, Types]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _is(*kinds: type) -> Callable[[object], bool]:
    """Return a test for exactly these types. A subclass could not be rebuilt as itself."""
    return lambda value: type(value) in kinds


def _plain(name: str, kind: type, /, **fields: Types) -> Record:
    """Make the record of an object that its constructor rebuilds from these attributes."""
    return Record(name, fields, _is(kind), lambda v: {f: getattr(v, f) for f in fields}, kind)


def _fitted(name: str, kind: type[BaseEstimator], /, **fitted: Types) -> Record:
    """Make the record of a fitted estimator. A field is an attribute without its underscore."""
    fitted = fitted | _INPUT

    def to_fields(estimator: BaseEstimator) -> dict[str, object]:
        if hasattr(estimator, "estimators_") or getattr(estimator, "estimator", None) is not None:
            raise Unsavable(estimator)
        output = getattr(estimator, "_sklearn_output_config", {}).get("transform")
        learned = {field: getattr(estimator, f"{field}_", None) for field in fitted}
        return {"settings": _storable_settings(estimator), "output": output, **learned}

    def build(settings: dict[str, object], output: str | None, **learned: object) -> BaseEstimator:
        estimator = kind(**settings)
        for field, value in learned.items():
            if value is not None or field not in _INPUT:
                vars(estimator)[f"{field}_"] = value
        require(output in (None, "default", "pandas", "polars"), "output")
        return estimator if output is None else estimator.set_output(transform=output)

    fields = {"settings": dict, "output": str | None, **fitted}
    return Record(name, fields, _is(kind), to_fields, build)


def _table_fields(table: CostTable) -> dict[str, object]:
    own = {name: getattr(table, name) for name in ("classes", "pos_label", "preference")}
    return {"costs": table.stated.arguments, **own}


def _table(
    costs: dict[str, object], classes: Array, pos_label: Label, preference: tuple[int, ...] | None
) -> CostTable:
    """Rebuild a cost table. Its formulas are parsed and checked as when the user gave them."""
    return CostTable(StatedCosts(without_defaults(costs)), classes, pos_label, preference)


def _sample_fields(sample: CalibrationSample) -> dict[str, object]:
    """Split off masks of the missing numbers, since stored arrays are finite."""
    columns = sample.columns
    missing = {
        k: is_absent(own) for k, own in columns.items() if not is_text(own) and is_absent(own).any()
    }
    filled = {name: np.nan_to_num(columns[name]) for name in missing}
    return vars(sample) | {
        "columns": columns | filled,
        "missing": missing,
        "period_columns": sample.period_columns,
        "coverage": sample.coverage,
    }


def _sample(
    columns: dict[str, Array], missing: dict[str, Array] | None, **fields: Any
) -> CalibrationSample:
    emptied = {
        name: np.where(mask, np.nan, columns[name]) for name, mask in (missing or {}).items()
    }
    return CalibrationSample(columns=columns | emptied, **fields)


def _profile_fields(profile: ReferenceProfile) -> dict[str, object]:
    """Split off a mask of the background's missing values, since stored arrays are finite."""
    fields = {name: getattr(profile, name) for name in _SUMMARIES}
    if profile.background is None:
        return fields | {"background": None, "missing": None}
    missing = np.isnan(profile.background)
    return fields | {"background": np.where(missing, 0.0, profile.background), "missing": missing}


def _profile(
    background: Array | None, missing: Array | None, **summaries: Array
) -> ReferenceProfile:
    if background is not None:
        require(background.shape[1:] == summaries["columns"].shape, "background")
        require(len(background) and np.asarray(missing).shape == background.shape, "background")
        background = np.where(np.asarray(missing), np.nan, background.astype(float))
    return ReferenceProfile(background=background, **summaries)


def _storable_settings(estimator: BaseEstimator) -> dict[str, object]:
    """Return the parameters. One that only steers fitting and cannot be stored is dropped."""
    settings = estimator.get_params(deep=False)
    for name in sorted(settings.keys() & {"cv", "random_state"}):
        try:
            Writer(_records()).write(settings[name])
        except Unsavable:
            _report_not_stored(f"{name}={settings.pop(name)!r}")
    if hasattr(estimator, "_metadata_request"):
        _report_not_stored(f"The metadata routing of {type(estimator).__name__}")
    return settings


def _report_not_stored(what: str) -> None:
    notify(f"{what} is not stored. Predictions do not depend on it.")


def _pipeline_fields(pipeline: Pipeline) -> dict[str, object]:
    for name in ("memory", "transform_input"):
        if getattr(pipeline, name) is not None:
            _report_not_stored(f"The pipeline's {name}")
    steps = [[name, "passthrough" if step is None else step] for name, step in pipeline.steps]
    return {"steps": steps, "verbose": pipeline.verbose}


def _tuple(items: list[object]) -> tuple[object, ...]:
    return tuple(items)


def _is_mapping(value: object) -> bool:
    return isinstance(value, Mapping) and not is_sparse(value)


def _mapping_fields(mapping: dict[object, object]) -> dict[str, object]:
    return {"keys": list(mapping), "values": list(mapping.values())}


def _mapping(keys: list[object], values: list[object]) -> dict[object, object]:
    return dict(zip(keys, values, strict=True))


def _is_objects(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def _objects(items: list[object]) -> Array:
    return np.array(items, dtype=object)


def _sparse_fields(matrix: sp.csr_array) -> dict[str, object]:
    rows = matrix.tocsr()
    return {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr, "shape": rows.shape}


def _sparse(data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> sp.csr_array:
    matrix = sp.csr_array((data, indices, indptr), shape)
    matrix.check_format(full_check=True)
    return matrix


def _is_scipy_distribution(value: object) -> bool:
    family = getattr(value, "dist", None)
    return family is not None and type(getattr(stats, str(family.name), None)) is type(family)


def _distribution(name: str, args: tuple[float, ...], kwds: dict[str, float]) -> CostForm:
    family = getattr(stats, name)
    require(isinstance(family, stats.rv_continuous | stats.rv_discrete), "distribution")
    return family(*args, **kwds)


def _splitter_fields(splitter: model_selection.BaseCrossValidator) -> dict[str, object]:
    kind = type(splitter)
    name = next(name for name, known in SPLITTERS.items() if known is kind)
    settings = {key: getattr(splitter, key) for key in inspect.signature(kind).parameters}
    return {"name": name, "settings": settings}
