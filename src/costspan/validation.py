"""Checks of labels, weights, arrays and settings, shared by everything above."""

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from costspan.arrays import Array, Matrix, is_sparse
from costspan.exceptions import InputError, listing


@dataclass(frozen=True)
class Target:
    """Two-class labels with their row weights."""

    classes: Array
    pos_label: Any
    positive: Array
    weight: Array

    @property
    def signs(self) -> Array:
        return np.where(self.positive, 1.0, -1.0)

    @property
    def side(self) -> float:
        """Turns a score for ``pos_label`` into scikit-learn's score for the later class."""
        return 1.0 if self.pos_label == self.classes[1] else -1.0

    def weight_at(self, prevalence: float | None) -> Array:
        """The weights under which ``prevalence`` of the rows would be positive."""
        return reweight(self.positive, self.weight, prevalence)


def check_target(y: Any, pos_label: Any = None, sample_weight: Any = None) -> Target:
    """Require two classes that both carry weight. The positive one defaults to the later."""
    y = check_labels(y)
    classes, counts = np.unique(y, return_counts=True)
    names = classes.tolist()
    if len(names) > 2:
        found = listing(zip(names, counts.tolist(), strict=True))
        raise InputError(
            f"Only binary classification is supported, but y has {len(names)} labels, with "
            f"counts {found}. Merge them into two, for example with y == label."
        )
    if len(names) < 2:
        absent = "the other" if pos_label is None or pos_label in names else repr(pos_label)
        raise InputError(
            f"y has one class only, {listing(names)}; {absent} is absent. Add rows of both classes."
        )
    if pos_label is not None and pos_label not in names:
        raise InputError(f"pos_label={pos_label!r} is not in y. Choose from {listing(names)}.")
    pos_label = names[1 if pos_label is None else names.index(pos_label)]
    weight = check_weights(sample_weight, len(y))
    for name in names:
        if not weight[y == name].any():
            raise InputError(
                f"Every weight of class {name!r} is zero, which leaves one class only. "
                "Give some of its rows a positive weight."
            )
    return Target(classes, pos_label, y == pos_label, weight)


def check_labels(y: Any, name: str = "y") -> Array:
    """A non-empty vector of labels of one kind, with no gaps."""
    y = np.asarray(y)
    y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
    if y.ndim != 1 or not len(y):
        raise InputError(f"{name} has shape {y.shape}. Give one label per row, as a 1d array.")
    if y.dtype.kind in "fO":
        gaps = ~np.isfinite(y) if y.dtype.kind == "f" else np.array([_is_gap(v) for v in y])
        if gaps.any():
            row = int(gaps.argmax())
            raise InputError(
                f"{name} contains NaN, infinity or a missing label: {y[row]} at row {row}. "
                "Drop the rows that have no label."
            )
    if y.dtype.kind == "O" and len({isinstance(label, str) for label in y}) > 1:
        raise InputError(
            f"{name} mixes text and numbers: {listing(dict.fromkeys(y))}. Use labels of one type."
        )
    return y


def _is_gap(label: Any) -> bool:
    return not isinstance(label, str | Real | np.bool_) or label != label


def check_weights(sample_weight: Any, n: int) -> Array:
    if sample_weight is None:
        return np.ones(n)
    weight = check_numbers(sample_weight, "sample_weight")
    weight = np.full(n, weight) if weight.ndim == 0 else weight
    if weight.shape != (n,):
        raise InputError(
            f"sample_weight has shape {weight.shape}. Give one weight for each of {n} rows."
        )
    if (weight < 0).any():
        row = int(weight.argmin())
        raise InputError(
            f"sample_weight is {weight[row]:g} at row {row}. A weight multiplies a row's costs, "
            "so use zero or more."
        )
    return weight


def check_numbers(values: Any, name: str) -> Array:
    """A copy of ``values`` as finite floats."""
    try:
        numbers = np.asarray(values).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only ({error}).") from None
    check_finite(numbers, name, "Fill or drop those rows.")
    return numbers


def check_finite(X: Matrix, name: str = "X", remedy: str = "") -> None:
    values = X.data if is_sparse(X) else X
    if np.isfinite(values).all():
        return
    first = int(np.argmin(np.isfinite(values)))
    value = values.flat[first]
    if is_sparse(X):
        place = [np.searchsorted(X.indptr, first, side="right") - 1, X.indices[first]]
    else:
        place = list(np.unravel_index(first, X.shape))
    where = ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column"), place, strict=False))
    raise InputError(
        f"{name} contains {'NaN' if np.isnan(value) else 'infinity'} at {where or 'row 0'}. "
        + (remedy or "Fill the gaps first, for example with TableEncoder or SimpleImputer.")
    )


def check_length(values: Any, n: int, name: str) -> Array:
    values = np.asarray(values)
    if values.shape[:1] != (n,):
        raise InputError(f"{name} has shape {values.shape}. Give one entry for each of {n} rows.")
    return values


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name}={value!r} is unknown. Choose from {listing(choices, 12)}.")
    return value


def is_number(value: Any) -> bool:
    return (
        isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))
    )


def check_positive(value: Any, name: str) -> float:
    if not is_number(value) or value <= 0:
        raise InputError(f"{name}={value!r} is not allowed. Give a positive, finite number.")
    return float(value)


def check_count(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name}={value!r} is not allowed. Give a whole number from {least} up.")
    return int(value)


def check_share(value: Any, name: str) -> float:
    if not is_number(value) or not 0 < value < 1:
        raise InputError(
            f"{name}={value!r} is not allowed. Give a share between 0 and 1, such as 0.02 for 2%."
        )
    return float(value)


def check_position(value: Any) -> float:
    if not is_number(value) or not 0 <= value <= 1:
        raise InputError(f"The asymmetry or position {value!r} is not a number from 0 to 1.")
    return float(value)


def reweight(positive: Array, weight: Array, prevalence: float | None) -> Array:
    """Scale each class's weights from its share of the rows to the share it has in use."""
    if prevalence is None:
        return weight
    prevalence, share = check_share(prevalence, "prevalence"), positive.mean()
    return weight * np.where(positive, prevalence / share, (1 - prevalence) / (1 - share))
