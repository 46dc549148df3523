"""Warn of a column that gives the label away."""

import numpy as np
import polars as pl

from costspan.arrays import Array, Values
from costspan.exceptions import current_audience, notify
from costspan.preprocessing.cells.reading import leaving_out
from costspan.preprocessing.cells.text_column import factorised

_ENOUGH = 5  # With fewer rows for each class or value, a clean split may well be chance.
_MOST_CLASSES = 50  # With more, y is an amount that some other estimator will learn.


def warn_of_leaks(parsed: pl.DataFrame, y: Values) -> None:
    """Give a notice for each column that alone separates every class from the others."""
    labels = np.asarray(y)
    if not current_audience().wants_notices or labels.shape != (len(parsed),):
        return
    if not 2 <= len(set(labels.tolist())) <= _MOST_CLASSES:
        return
    text = labels.astype(str)
    classes = [text == label for label in np.unique(text)]
    for values in parsed:
        numbers, has_order = _as_numbers(values), values.dtype != pl.String
        if all(_separates(numbers, members, has_order) for members in classes):
            notify(
                f"Column {values.name!r} alone separates the classes, which usually means that it "
                "leaks the label. If it is not known when deciding, leave it out with "
                f"{leaving_out(values.name)}."
            )


def _as_numbers(values: pl.Series) -> Array:
    """Number the categories of a text column, missing included. Return any other as it is."""
    return factorised(values)[1] if values.dtype == pl.String else values.to_numpy()


def _separates(values: Array, in_class: Array, has_order: bool) -> bool:
    """Tell whether the values alone tell the class from the other rows."""
    first, second = np.sort(values[in_class]), np.sort(values[~in_class])
    if min(len(first), len(second)) < _ENOUGH:
        return False
    distinct = len(np.unique(values))
    values_repeat = _ENOUGH * distinct <= len(values)
    if values_repeat and len(np.unique(first)) + len(np.unique(second)) == distinct:
        return True
    if not has_order:
        return False
    one, other = first[~np.isnan(first)], second[~np.isnan(second)]
    if not len(one) or not len(other):  # One class has only missing values; has the other none?
        return len(one) == len(first) or len(other) == len(second)
    apart = one[-1] < other[0] or other[-1] < one[0]
    return bool(apart) and min(len(one), len(other)) >= _ENOUGH
