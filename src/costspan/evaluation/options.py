"""The keywords of the functions that judge a model, for their overloads.

Overloads tell type checkers which kind of table comes back. Each function spells these keywords out
once more, with their defaults, for ``help`` to show.
"""

from typing import TypedDict

from costspan.arrays import Label, Values
from costspan.catalogue import CriterionName
from costspan.costs import Cell
from costspan.estimators.calibrated import DecisionOptions
from costspan.evaluation.other_systems import OtherSystems
from costspan.model_selection.splits import Folds


class _GroupOptions(TypedDict, total=False):
    groups: Values | None
    time: Values | None


class RowOptions(_GroupOptions, total=False):
    """The keywords of ``importance``."""

    sample_weight: Values | None


class _SharedOptions(DecisionOptions, _GroupOptions, total=False):
    fn_cost: Cell | None
    fp_cost: Cell | None
    pos_label: Label | None
    taken: Values | None
    chance: Values | float | None
    recommended: Values | None
    against: OtherSystems | None


class EstimateOptions(_SharedOptions, RowOptions, total=False):
    """The keywords of ``estimate_cost``."""

    cv: Folds
    n_jobs: int | None
    random_state: int
    verbose: int


class EvaluateOptions(_SharedOptions, total=False):
    """The keywords of ``evaluate``."""

    criterion: CriterionName | None
    sample_weight: Values | float | None
