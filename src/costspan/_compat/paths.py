"""Keep the import paths that the joblib dumps of earlier releases refer to.

A dump names each class by its module and its name at the time. Importing costspan installs a finder
that answers for the modules that no longer exist, with today's classes.
"""

import sys
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

_OLD_MODULES = {
    # Release 0.1.0
    "estimators.blend.model": "Blend Expansion Member",
    "estimators.blend.scaling": "Scaling",
    "estimators.blend.trees": "Trees",
    "estimators.calibration": "Sigmoid",
    # Release 0.2.0
    "costs.limits": "Limits",
    "costs.outcomes": "Costs",
    "decision.mixture": "Mixture",
    "decision.outlook": "Outlook",
    "decision.policy": "Restraint",
    "decision.promises": "Witnesses",
    "estimators.cssvm": "CSSVM",
    "evaluation.scorer": "CostScorer cost_per_row",
    "io.cells.reading": "ColumnType",
    "io.codes": "CategoryCode NumberCode",
    "io.encoder": "CategoryCode ColumnEncoder NumberCode SparseEncoder TableEncoder",
    "io.portrait": "Portrait",
    "io.sparse_encoder": "SparseEncoder",
    "probability.blend": "Blend ClassBlends Member",
    "probability.expansion": "Expansion",
    "probability.layout": "Layout",
    "probability.scaling": "Scaling",
    "probability.sigmoid": "Sigmoid",
    "probability.softmax": "Softmax",
    "probability.tallies": "Tallies",
    "probability.trees": "Trees",
    "rows.memory": "Memory",
}
_CURRENT = {
    "Blend": "probability.blending:Blend",
    "CSSVM": "estimators.cisvm:CSSVM",
    "CategoryCode": "preprocessing.typed_columns:CategoryCode",
    "ClassBlends": "probability.blending:ClassBlends",
    "ColumnEncoder": "preprocessing.encoder:ColumnEncoder",
    "ColumnType": "preprocessing.cells.reading:ColumnType",
    "CostScorer": "evaluation.scoring:CostScorer",
    "Costs": "costs.span:Costs",
    "Expansion": "probability.kernel_expansion:Expansion",
    "Layout": "probability.features:FeatureMap",
    "Limits": "policy.limits:LimitParams",
    "Member": "probability.blending:Member",
    "Memory": "model_selection.duplicates:TrainingFingerprint",
    "Mixture": "policy.least_favourable:LeastFavourablePrior",
    "NumberCode": "preprocessing.typed_columns:NumberCode",
    "Outlook": "policy.calibration_sample:CalibrationSample",
    "Portrait": "preprocessing.reference_profile:ReferenceProfile",
    "Restraint": "_compat.paths:Record",
    "Scaling": "probability.scalers:Scaling",
    "Sigmoid": "probability.calibration:Sigmoid",
    "Softmax": "probability.calibration:Softmax",
    "SparseEncoder": "preprocessing.encoder:SparseEncoder",
    "TableEncoder": "preprocessing.encoder:TableEncoder",
    "Tallies": "probability.features:TargetEncoding",
    "Trees": "probability.tree_ensemble:Trees",
    "Witnesses": "_compat.paths:Record",
    "cost_per_row": "_compat.models:cost_per_row",
}
"""For each old name of a class or a function, where it is now."""
_ENCODER = {"_portrait_": "reference_profile_"}
_RENAMED_ATTRIBUTES = {"ColumnEncoder": _ENCODER, "TableEncoder": _ENCODER}
_OLD_PACKAGES = ("decision", "estimators.blend", "io.cells", "rows")


class Record:
    """Holds the attributes of an object whose class is gone, until its owner converts them."""


class _OldModuleFinder:
    """An import finder and loader for the old modules. Python asks it last."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, module = name.partition(".")
        if package != "costspan" or module not in (*_OLD_MODULES, *_OLD_PACKAGES):
            return None
        return ModuleSpec(name, self, is_package=module in _OLD_PACKAGES)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        for name in _OLD_MODULES.get(module.__name__.removeprefix("costspan."), "").split():
            found = resolve_name(f"costspan.{_CURRENT[name]}")
            renamed = _RENAMED_ATTRIBUTES.get(name)
            setattr(module, name, _renaming_subclass(found, renamed) if renamed else found)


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
