"""Keep the import paths that the joblib dumps of earlier releases refer to.

A dump names each class by its module and its name at the time. Importing costspan installs a finder
that answers for the modules that no longer exist, with today's classes.
"""

import sys
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED = {
    "costs.limits": "policy.params",
    "costs.outcomes": "costs.span",
    "decision.mixture": "policy.least_favourable",
    "decision.outlook": "policy.calibration_sample",
    "estimators.blend.model": "probability.blending",
    "estimators.blend.scaling": "probability.scalers",
    "estimators.blend.trees": "probability.tree_ensemble",
    "estimators.cssvm": "estimators.cisvm",
    "evaluation.scorer": "evaluation.scoring",
    "io.cells.reading": "preprocessing.cells.column_type",
    "io.codes": "preprocessing.typed_columns",
    "io.portrait": "preprocessing.reference_profile",
    "probability.blend": "probability.blending",
    "probability.expansion": "probability.kernel_expansion",
    "probability.scaling": "probability.scalers",
    "probability.trees": "probability.tree_ensemble",
    "rows.memory": "model_selection.duplicates",
    **dict.fromkeys(("decision.policy", "decision.promises"), "policy.policy"),
    **dict.fromkeys(("io.encoder", "io.sparse_encoder"), "preprocessing.encoder"),
    **dict.fromkeys(("probability.layout", "probability.tallies"), "probability.features"),
    **dict.fromkeys(("probability.sigmoid", "probability.softmax"), "probability.calibration"),
    "estimators.calibration": "probability.calibration",
}
"""For each old module, the one that has its classes now."""
_RENAMED = {
    "Expansion": "costspan.probability.kernel_expansion:Expansion",
    "Layout": "costspan.probability.features:FeatureMap",
    "Limits": "costspan.policy.params:LimitParams",
    "Memory": "costspan.model_selection.duplicates:TrainingFingerprint",
    "Mixture": "costspan.policy.least_favourable:LeastFavourablePrior",
    "Outlook": "costspan.policy.calibration_sample:CalibrationSample",
    "Portrait": "costspan.preprocessing.reference_profile:ReferenceProfile",
    "Tallies": "costspan.probability.features:TargetEncoding",
    "cost_per_row": "costspan._compat.models:cost_per_row",
    # These only hold their attributes, until the classifier around them makes a policy of those.
    **dict.fromkeys(("Restraint", "Witnesses"), "types:SimpleNamespace"),
}
"""The classes and functions that have another name now, or have left the rest of their module."""
_RENAMED_ATTRIBUTES = {
    "Blend": {"layout": "feature_map"},
    "Layout": {"tallies": "target_encoding"},
    "NumberCode": {"marks_gaps": "marks_missing"},
    "Scaling": {"tamed": "squashed"},
    "Trees": {"gaps_go_right": "missing_go_right", "dissent": "smoothing"},
    **{name: {"_portrait_": "reference_profile_"} for name in ("ColumnEncoder", "TableEncoder")},
}
_OLD_PACKAGES = ("decision", "estimators.blend", "io.cells", "rows")


class _OldModuleFinder:
    """An import finder and loader for the old modules. Python asks it last."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, module = name.partition(".")
        if package != "costspan" or module not in (*_MOVED, *_OLD_PACKAGES):
            return None
        return ModuleSpec(name, self, is_package=module in _OLD_PACKAGES)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_find, module.__name__.removeprefix("costspan."))


def _find(module: str, name: str) -> object:
    """Return what has taken the place of a name in an old module."""
    if module not in _MOVED or name.startswith("_"):
        raise AttributeError(name)
    from pkgutil import resolve_name  # Imported here, because this module loads at every start.

    found = resolve_name(_RENAMED.get(name, f"costspan.{_MOVED[module]}:{name}"))
    renamed = _RENAMED_ATTRIBUTES.get(name)
    return _renaming_subclass(found, renamed) if renamed else found


def _renaming_subclass(kind: type, renamed: dict[str, str]) -> type:
    """Return a class whose instances, once unpickled, are of ``kind`` and have the new names."""

    def set_state(self: Any, old: dict[str, object]) -> None:
        state = {renamed.get(name, name): value for name, value in old.items()}
        object.__setattr__(self, "__class__", kind)
        if hasattr(self, "__setstate__"):
            self.__setstate__(state)
        else:
            vars(self).update(state)
        for name in renamed.values():  # Release 0.1.0 may have lacked it altogether.
            if not hasattr(self, name):
                vars(self)[name] = None

    return type(kind.__name__, (kind,), {"__setstate__": set_state})


def install() -> None:
    """Make the old modules importable."""
    sys.meta_path.append(_OldModuleFinder())
