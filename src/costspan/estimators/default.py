"""The default classifier, and the checks of its monotonic constraints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TypeAlias

import numpy as np

from costspan.arrays import Array, Matrix, log_proba_of
from costspan.docstrings import with_shared_parameters
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.exceptions import InputError, closest, option
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.rows import Rows
from costspan.preprocessing.cells.text import find_column
from costspan.preprocessing.encoder import TableEncoder, keep_free_text
from costspan.preprocessing.frames import Input
from costspan.preprocessing.free_text import TextCode
from costspan.preprocessing.typed_columns import CategoryCode, TypedColumns
from costspan.probability.blending import Blend, binary_blends, fit_blend
from costspan.probability.task import MANY_ROWS
from costspan.validation import is_number, parameter

Monotone: TypeAlias = Mapping[str, int] | Mapping[int, int]

_FEW_ROWS = 5000


def check_monotone(value: object, name: str) -> None:
    if not isinstance(value, Mapping):
        raise InputError(f"{name}={value!r} is not a dict. Give one such as {{'income': -1}}.")
    for column, direction in value.items():
        if not is_number(direction) or direction not in (-1, 0, 1):
            raise InputError(
                f"{name} gives {column!r} the direction {direction!r}. Give 1 if the probability "
                "may only rise with it, or -1 if it may only fall."
            )


def directions_of(
    monotone: Monotone, rows: Rows[Matrix | TypedColumns], names: Sequence[str]
) -> Array:
    """Return 1, -1 or 0 for each column of ``rows.X``. ``names`` are those of the user's X."""
    codes = rows.X.codes if isinstance(rows.X, TypedColumns) else {}
    used = list(codes or names)
    directions = np.zeros(len(used) or rows.X.shape[1], np.int64)
    if any(monotone.values()) and not rows.is_binary:
        raise InputError(
            f"{option('monotone')} needs two classes, but there are {len(rows.classes)}: where one "
            "class's probability rises, another's must fall. Merge them into two, or leave it out."
        )
    for key, direction in monotone.items():
        if not names:
            index = _position(key, len(directions))
        else:
            name = _name(key, names, used)
            if direction and isinstance(code := codes.get(name), CategoryCode | TextCode):
                cells = "categories" if isinstance(code, CategoryCode) else "free texts"
                raise InputError(
                    f"{option('monotone')} names {name!r}, which holds {cells}, and those have "
                    "no order. Write them as numbers, or leave it out."
                )
            index = used.index(name)
        if directions[index] * direction < 0:
            raise InputError(f"{option('monotone')} gives {key!r} both directions. Keep one.")
        directions[index] = direction or directions[index]
    return directions


def _position(key: object, width: int) -> int:
    if not isinstance(key, Integral) or not 0 <= int(key) < width:
        raise InputError(
            f"{option('monotone')} names {key!r}, but the features reach the classifier without "
            f"names. Give a position from 0 to {width - 1}, or give the classifier the table."
        )
    return int(key)


def _name(key: object, names: Sequence[str], used: Sequence[str]) -> str:
    name = find_column(str(key), names)
    if name is None and isinstance(key, Integral) and 0 <= int(key) < len(names):
        name = names[int(key)]
    if name is None or name not in used:
        raise InputError(
            f"{option('monotone')} names {key!r}, which is not among the features. "
            f"{closest(str(key), used)}"
        )
    return name


@with_shared_parameters
@dataclass(kw_only=True, repr=False, eq=False)
class CostSpanClassifier(CalibratedClassifier):
    """A calibrated blend of boosted trees, forests and kernels, which decides for uncertain costs.

    It takes any number of classes and actions. It scales its input and needs no tuning. Costs
    play no part in fitting the probabilities, so :meth:`with_costs` changes them without a refit.

    Parameters
    ----------
    monotone : dict or None
        A column's name, or its position, to 1 or -1. The probability of ``pos_label`` then never
        falls, or never rises, as that column alone grows. For numbers and dates, and two classes.
    $shared_parameters

    Attributes
    ----------
    $fitted_attributes
    threshold_ : float or None
        Rows whose probability of ``pos_label`` is above it are flagged. None if no one threshold
        holds for all rows.
    strategy_ : {"small", "large", "huge"}
        The size of the training data: up to 5,000 rows, up to 100,000, or more. Huge data are
        validated on one fold, if every class has 5,000 rows.
    member_weights_ : dict
        Each member's share of the blend.

    Examples
    --------
    >>> import polars as pl
    >>> orders = pl.DataFrame({"amount": [20, 35, None, 900] * 8, "way": ["shop", "web"] * 16})
    >>> labels = ["ok", "ok", "ok", "fraud"] * 8
    >>> model = CostSpanClassifier(fn_cost=(5, 15), pos_label="fraud").fit(orders, labels)
    >>> model.decide({"amount": 950, "way": "web"})["prediction"].to_list()
    ['fraud']
    """

    _takes_typed_columns = True

    monotone: Monotone | None = parameter(None, check_monotone)

    def _make_encoder(self, X: Input) -> TableEncoder | None:
        encoder = super()._make_encoder(X)
        return None if encoder is None else keep_free_text(encoder)

    def _fit_probabilities(self, rows: Rows[Matrix | TypedColumns], seed: int) -> HeldOut:
        names = list(getattr(self, "feature_names_in_", getattr(rows.X, "codes", [])))
        directions = directions_of(self.monotone or {}, rows, names)
        blend, held_out = fit_blend(rows, directions, self.cv, seed, self.n_jobs, self.verbose)
        self.blend_ = blend
        count = len(rows.weighted)
        self.strategy_ = "small" if count <= _FEW_ROWS else "huge" if count > MANY_ROWS else "large"
        return held_out

    def _training_log_proba(self, features: Matrix | TypedColumns) -> Array:
        if isinstance(self.blend_, Blend):
            return log_proba_of(self.blend_.log_odds(features, self.n_jobs), self._pos_column)
        return self.blend_.log_proba(features, self.n_jobs)

    @property
    def member_weights_(self) -> dict[str, float]:
        """Each member's share of the blend or, with several classes, its mean share."""
        blends = binary_blends(self.blend_)
        weights: dict[str, float] = {}
        for member in (member for blend in blends for member in blend.members):
            weights[member.name] = weights.get(member.name, 0.0) + member.weight / len(blends)
        return weights
