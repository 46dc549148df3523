"""Migrate the model's tree from each old version to the next. The steps work on plain JSON."""

from collections.abc import Callable
from typing import Any

from costspan.model_file.records import Node

_RENAMED_IN_2 = {
    **{name: name for name in ("float", "array", "tuple", "objects", "distribution")},
    **{name: name.lower() for name in ("Kernel", "Sigmoid", "Scaling", "Trees", "Expansion")},
    **{name: name.lower() for name in ("Member", "Blend", "Pipeline")},
    "dict": "mapping",
    "csr": "sparse",
    "CostSamples": "samples",
    "NumberCode": "numbers",
    "CategoryCode": "categories",
    "ColumnType": "column",
}
_ADDED_IN_2: dict[str, dict[str, Node]] = {
    "Scaling": {"tamed": False},
    "Trees": {"gaps_go_right": None, "dissent": 0.02},
    "Expansion": {"curved": None},
    "Blend": {"layout": None},
    "ColumnType": {"unit": None, "size": 0.0, "last_year": 2068},
    "Pipeline": {"verbose": False},
    "TableEncoder": {"portrait": None},
}
_SPLITTERS_OF_1 = {
    "KFold": "folds",
    "StratifiedKFold": "stratified folds",
    "GroupKFold": "group folds",
    "StratifiedGroupKFold": "stratified group folds",
    "ShuffleSplit": "shuffles",
    "StratifiedShuffleSplit": "stratified shuffles",
    "GroupShuffleSplit": "group shuffles",
    "TimeSeriesSplit": "time series",
}
_TRANSFORMERS_OF_1 = {
    "TableEncoder": "table encoder",
    "SparseEncoder": "sparse encoder",
    "StandardScaler": "standardiser",
}
_CLASSIFIERS_OF_1 = {
    "CostSpanClassifier": "auto with histogram",
    "CISVM": "cisvm",
    "CSSVM": "cssvm",
    "CODIS": "codis",
    "AsymmetryPathClassifier": "path",
}


def _from_1(node: Any) -> Any:
    """Rename version 1's tags, which were names of classes, and give each classifier its table."""
    if isinstance(node, list):
        return [_from_1(item) for item in node]
    if not isinstance(node, dict):
        return node
    fields: dict[str, Any] = {name: _from_1(child) for name, child in node.items()}
    kind = fields.pop("type")
    if kind in _RENAMED_IN_2:
        return {"record": _RENAMED_IN_2[kind], **_ADDED_IN_2.get(kind, {}), **fields}
    if kind in _SPLITTERS_OF_1:
        return {"record": "splitter", "name": _SPLITTERS_OF_1[kind], "settings": _zipped(fields)}

    fitted = {name.removesuffix("_"): value for name, value in _unzipped(fields["fitted"]).items()}
    estimator = {"settings": fields["params"], "output": None}
    estimator |= {"n_features_in": None, "feature_names_in": None} | fitted
    if kind in _TRANSFORMERS_OF_1:
        return {"record": _TRANSFORMERS_OF_1[kind], **estimator, **_ADDED_IN_2.get(kind, {})}
    settings = _unzipped(fields["params"])
    costs = {name: settings[name] for name in ("fn_cost", "fp_cost", "tp_cost", "tn_cost")}
    labels = {"classes": fitted["classes"], "pos_label": fitted["pos_label"]}
    table = {"record": "cost table", "costs": _zipped(costs), **labels, "preference": None}
    added = {"table": table, "encoder": None, "memory": None, "portrait": None}
    if kind != "CostSpanClassifier":
        added["flag_rates"] = None
    return {"record": _CLASSIFIERS_OF_1[kind], **estimator, **added}


_RENAMED_IN_3 = {
    "auto with histogram": "auto",
    "layout": "feature map",
    "memory": "fingerprint",
    "mixture": "prior",
    "outlook": "calibration sample",
    "portrait": "reference profile",
    "tallies": "target encoding",
}
_FIELDS_RENAMED_IN_3 = {
    "dissent": "smoothing",
    "gaps": "missing",
    "gaps_go_right": "missing_go_right",
    "layout": "feature_map",
    "marks_gaps": "marks_missing",
    "memory": "fingerprint",
    "portrait": "reference_profile",
    "tallies": "target_encoding",
    "tamed": "squashed",
}
_ADDED_IN_3: dict[str, dict[str, Node]] = {
    "column": {
        "delimiter": "",
        "smallest": 0.0,
        "largest": 0.0,
        "has_negatives": True,
        "is_optional": False,
    },
    "layout": {"date_pairs": None, "text_models": {"record": "tuple", "items": []}},
    "limits": {"limits": None},
    "outlook": {"missing": None, "period_columns": [], "coverage": 1.0},
}
_POLICY_PARTS_OF_2 = (
    *("table", "flag_rates", "threshold", "outlook", "mixture", "restraint", "witnesses"),
    *("training_share", "odds_histogram"),
)


def _from_2(node: Any) -> Any:
    """Gather the parts of a classifier's policy, which version 2 spread over several fields."""
    if isinstance(node, list):
        return [_from_2(item) for item in node]
    if not isinstance(node, dict) or node["record"] == "array":
        return node
    fields: dict[Any, Any] = {
        _FIELDS_RENAMED_IN_3.get(name, name): _from_2(child) for name, child in node.items()
    }
    kind = fields.pop("record")
    fields |= _ADDED_IN_3.get(kind, {})
    if kind in ("restraint", "witnesses"):
        return _zipped(fields)
    if kind in ("auto", *_CLASSIFIERS_OF_1.values()):
        parts = {name: fields.pop(name) for name in _POLICY_PARTS_OF_2 if name in fields}
        parts |= {"settings": fields["settings"], "encoder": fields["encoder"]}
        fields["policy"] = {"record": "old policy", "parts": _zipped(parts)}
        fields["group_size"] = 1.0
    return {"record": _RENAMED_IN_3.get(kind, kind), **fields}


def _zipped(items: dict[str, Any]) -> dict[str, Any]:
    return {"record": "mapping", "keys": list(items), "values": list(items.values())}


def _unzipped(mapping: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(mapping["keys"], mapping["values"], strict=True))


STEPS: dict[int, Callable[[Node], Node]] = {1: _from_1, 2: _from_2}
"""For each old version, the step to the one after it."""
VERSION = max(STEPS) + 1


def upgraded(model: Node, version: int) -> Node:
    """Migrate a tree of this version to the current one."""
    for old in range(version, VERSION):
        model = STEPS[old](model)
    return model
