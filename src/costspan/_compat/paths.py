"""Keep the import paths that the joblib dumps of earlier releases refer to.

A dump names each class by its module and its name at the time. Importing costspan installs a finder
that answers for the modules that no longer exist, with today's classes.
"""

import sys
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType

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
    "Restraint": "policy.policy:Restraint",
    "Scaling": "probability.scalers:Scaling",
    "Sigmoid": "probability.calibration:Sigmoid",
    "Softmax": "probability.calibration:Softmax",
    "SparseEncoder": "preprocessing.encoder:SparseEncoder",
    "TableEncoder": "preprocessing.encoder:TableEncoder",
    "Tallies": "probability.features:TargetEncoding",
    "Trees": "probability.tree_ensemble:Trees",
    "Witnesses": "policy.promises:CalibrationScores",
}
"""For each old name of a class, where that class is now."""
_OLD_PACKAGES = ("decision", "estimators.blend", "io.cells", "rows")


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
            setattr(module, name, resolve_name(f"costspan.{_CURRENT[name]}"))


def install() -> None:
    """Make the old modules importable."""
    sys.meta_path.append(_OldModuleFinder())
