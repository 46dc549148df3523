"""Check labels, weights, arrays and parameters, with errors that name the remedy."""

import pkgutil
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import field, fields
from functools import partial
from itertools import product
from numbers import Integral, Real
from typing import Any, TypeGuard, TypeVar

import numpy as np

from costspan.arrays import Array, Matrix, Values, is_sparse
from costspan.exceptions import InputError, listing, notify

_HEAVIEST = 1e150  # Squares must stay finite.
_OR_FILES = "If it is too large, write it as Parquet, for costspan predict or for Dask."
_LAZY_TABLES = {
    ("polars", "LazyFrame"): f"Give X.collect(). {_OR_FILES}",
    ("duckdb", "Relation"): f"Give X.pl(). {_OR_FILES}",
    ("ibis", "Table"): f"Give X.to_polars(). {_OR_FILES}",
    ("pyarrow", "Dataset"): f"Give X.to_table(). {_OR_FILES}",
    ("dask", "DataFrame"): "Give X.compute(). Only a model's decide leaves it on the workers.",
    ("pyspark", "DataFrame"): (
        "Give X.toPandas(). If it is too large, let every limit hold on average, and call decide "
        "inside X.mapInPandas. For a limit on the whole table, write it as Parquet, for costspan "
        "predict or for Dask."
    ),
}
"""What to do with a lazy table, under its library and the end of its class's name."""
ROUNDED_SHARE = 0.00501  # The error in a probability that is written with two decimals.

Value = TypeVar("Value")
Check = Callable[[Any, str], object]
"""Takes a value and its name, and raises ``InputError`` if the value is not allowed."""


def check_labels(labels: Values, name: str = "y") -> Array:
    """Return a vector of labels that is not empty, of one type, and has no missing value."""
    y = np.asarray(labels)
    y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
    if y.ndim != 1 or not len(y):
        raise InputError(f"{name} has shape {y.shape}. Give one label per row, as a 1d array.")
    if y.dtype.kind in "fO":
        missing = ~np.isfinite(y) if y.dtype.kind == "f" else ~np.array([_is_label(v) for v in y])
        if missing.any():
            row = int(missing.argmax())
            raise InputError(
                f"{name} contains NaN, infinity or a missing label: {y[row]} at row {row}. "
                "Drop the rows that have no label."
            )
    check_one_type(y, name)
    return y


def check_one_type(values: Array, name: str) -> None:
    if values.dtype.kind == "O" and len({isinstance(value, str) for value in values}) > 1:
        found = listing(dict.fromkeys(values))
        raise InputError(f"{name} mixes text and numbers: {found}. Use values of one type.")


def _is_label(value: object) -> bool:
    return isinstance(value, str | Real | np.bool_) and not is_missing(value)


def is_missing(value: object) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA compares as NA.
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def missing_mask(values: Array) -> Array:
    if values.dtype != object:
        return values != values
    return np.fromiter(map(is_missing, values.flat), bool, values.size).reshape(values.shape)


def check_weights(sample_weight: Values | float | None, n: int) -> Array:
    """Return a weight for each of ``n`` rows. None gives ones, and a number is repeated."""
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
    if (weight > _HEAVIEST).any():
        raise InputError(
            f"The weight {weight.max():g} at row {weight.argmax()} is too large to compute with. "
            "Correct it, or use a larger unit."
        )
    return weight


def check_numbers(values: object, name: str) -> Array:
    """Return a copy of ``values`` as finite floats."""
    try:
        numbers = np.asarray(values).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only ({error}).") from None
    check_finite(numbers, name, "Fill or drop those rows.")
    return numbers


def check_probabilities(values: object, name: str, classes: Array) -> Array:
    """Return class probabilities of shape (n_rows, n_classes), whose rows add up to exactly 1."""
    proba = check_numbers(values, name)
    if proba.ndim != 2 or proba.shape[1] != len(classes):
        raise InputError(
            f"{name} has shape {proba.shape}. Give a column for each of the classes "
            f"{listing(classes.tolist())}, in that order."
        )
    if not (is_valid := are_probabilities(proba)).all():
        row = int(is_valid.argmin())
        raise InputError(
            f"{name} is {proba[row].tolist()} at row {row}, but probabilities lie between 0 and 1 "
            "and add up to 1. To calibrate other scores, use ScoreClassifier."
        )
    return proba / proba.sum(axis=1, keepdims=True)


def are_probabilities(values: Array) -> Array:
    """Mark the rows of a matrix that are not negative and, but for rounding, add up to 1."""
    slack = ROUNDED_SHARE * values.shape[1]
    return (values >= 0).all(axis=1) & (abs(values.sum(axis=1) - 1) <= slack)


def refuse_lazy(X: object) -> None:
    """Refuse a table whose rows have not been worked out yet, and say how to get them."""
    kind, library = type(X).__name__, type(X).__module__.partition(".")[0].lstrip("_")
    for (own, ending), recipe in _LAZY_TABLES.items():
        if library == own and kind.endswith(ending):
            raise InputError(f"X is a {own} {kind}, whose rows are not there yet. {recipe}")


def check_finite(X: Matrix, name: str = "X", remedy: str = "") -> None:
    """Refuse NaN or infinity in a dense or sparse array, and name its row and column."""
    values = X.data if is_sparse(X) else X
    if np.isfinite(values).all():
        return
    first = int(np.argmin(np.isfinite(values)))
    value = values.flat[first]
    if is_sparse(X):
        position = [np.searchsorted(X.indptr, first, side="right") - 1, X.indices[first]]
    else:
        position = list(np.unravel_index(first, X.shape))
    where = ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column"), position, strict=False))
    raise InputError(
        f"{name} contains {'NaN' if np.isnan(value) else 'infinity'} at {where or 'row 0'}. "
        + (
            remedy
            or "Fill the missing values first, for example with TableEncoder or SimpleImputer."
        )
    )


def warn_if_reordered(**arguments: object) -> None:
    """Give a notice if pandas objects have the same index in different orders.

    An argument may be a pandas index itself. Any other kind of argument is passed over.
    """
    if (pandas := sys.modules.get("pandas")) is None:
        return
    indexed = pandas.Series, pandas.DataFrame
    indices = {k: v.index if isinstance(v, indexed) else v for k, v in arguments.items()}
    pairs = [(name, index) for name, index in indices.items() if isinstance(index, pandas.Index)]
    for (first, order), (name, index) in product(pairs[:1], pairs[1:]):
        if len(index) == len(order) and not index.equals(order) and index.isin(order).all():
            notify(
                f"{name} has the index of {first} in another order, but rows are paired by "
                f"position. To pair them by index, give {name}.loc[{first}.index]."
            )


def check_length(values: object, n: int, name: str) -> Array:
    array = np.asarray(values)
    if array.shape[:1] != (n,):
        raise InputError(f"{name} has shape {array.shape}. Give one entry for each of {n} rows.")
    return array


def check_choice(value: object, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name}={value!r} is unknown. Choose from {listing(choices, 12)}.")
    return value


def look_up(name: object, argument: str, catalogue: Mapping[str, str]) -> Any:
    """Import the entry of one of the tables in :mod:`costspan.catalogue`."""
    return pkgutil.resolve_name(catalogue[check_choice(name, argument, catalogue)])


def is_number(value: object) -> TypeGuard[float]:
    if isinstance(value, bool) or not isinstance(value, Real):
        return False
    return bool(np.isfinite(float(value)))


def check_positive(value: object, name: str) -> float:
    if not is_number(value) or value <= 0:
        raise InputError(f"{name}={value!r} is not allowed. Give a positive, finite number.")
    return float(value)


def check_number(value: object, name: str) -> float:
    if not is_number(value):
        raise InputError(f"{name}={value!r} is not allowed. Give a finite number.")
    return float(value)


def check_count(value: object, name: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name}={value!r} is not allowed. Give a whole number from {least} up.")
    return int(value)


def check_share(value: object, name: str) -> float:
    if not is_number(value) or not 0 < value < 1:
        raise InputError(
            f"{name}={value!r} is not allowed. Give a share between 0 and 1, such as 0.02 for 2%."
        )
    return float(value)


def check_position(value: object) -> float:
    if not is_number(value) or not 0 <= value <= 1:
        raise InputError(f"The asymmetry or position {value!r} is not a number from 0 to 1.")
    return float(value)


@contextmanager
def all_or_nothing(estimator: object) -> Iterator[None]:
    """Let ``fit`` start with nothing fitted, and leave the estimator as it was if it fails."""
    state = vars(estimator)
    before = dict(state)
    for name in before:
        if name.endswith("_") and not name.startswith("__"):
            del state[name]
    try:
        yield
    except BaseException:
        state.clear()
        state.update(before)
        raise


def parameter(default: Value, check: Check) -> Value:
    """Declare a field that :func:`check_parameters` checks. A default of None is allowed."""
    return field(default=default, metadata={"check": check})


def one_of(choices: Collection[str]) -> Check:
    return partial(check_choice, choices=choices)


def check_parameters(estimator: Any, only: Collection[str] | None = None) -> None:
    """Run the checks that an estimator's fields declare, or ``only`` those of some fields."""
    for declared in fields(estimator):
        value, check = getattr(estimator, declared.name), declared.metadata.get("check")
        left_open = value is None and declared.default is None
        if check and not left_open and (only is None or declared.name in only):
            check(value, declared.name)
