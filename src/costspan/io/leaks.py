"""Noticing a column that gives the label away."""

import numpy as np
import polars as pl

from costspan.arrays import Array, Values
from costspan.exceptions import current_audience, notify
from costspan.io.cells.reading import leaving_out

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
        if all(_separates(values, members) for members in classes):
            notify(
                f"Column {values.name!r} alone separates the classes, which usually means that it "
                "leaks the label. If it is not known when deciding, leave it out with "
                f"{leaving_out(values.name)}."
            )


def _separates(values: pl.Series, in_class: Array) -> bool:
    if min(in_class.sum(), (~in_class).sum()) < _ENOUGH:
        return False
    first, second = values.filter(in_class), values.filter(~in_class)
    values_repeat = _ENOUGH * values.n_unique() <= len(values)
    if values_repeat and set(first.unique()).isdisjoint(second.unique()):
        return True
    if values.dtype == pl.String:
        return False
    if not first.count() or not second.count():  # One class has only gaps; has the other none?
        return not first.has_nulls() or not second.has_nulls()
    low, high = sorted((part.drop_nulls().to_numpy() for part in (first, second)), key=np.min)
    return bool(low.max() < high.min()) and min(len(low), len(high)) >= _ENOUGH
