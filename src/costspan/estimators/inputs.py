"""From the user's arguments to rows, and from named values to the columns that a model knows."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import type_of_target

from costspan.arrays import Array, Features, Label, Values
from costspan.exceptions import InputError
from costspan.model_selection.rows import Rows
from costspan.preprocessing.cells.names import find_columns
from costspan.preprocessing.cells.reading import Cells
from costspan.preprocessing.column_reader import ColumnReader
from costspan.preprocessing.frames import Input, Records, as_times, column_names, is_records
from costspan.validation import check_labels

_FEW_CLASSES = 20


def labelled_rows(
    X: Input,
    y: Values,
    pos_label: Label | None,
    sample_weight: Values | float | None,
    groups: Values | None,
    time: Values | None,
    *,
    several: bool = False,
) -> Rows:
    """As ``Rows.from_arrays``, for a ``time`` that may be written as text."""
    return Rows.from_arrays(X, y, pos_label, sample_weight, groups, as_times(time), several=several)


def class_labels(y: Values) -> Array:
    labels = np.asarray(y)
    labels = check_labels(column_or_1d(labels, warn=True) if labels.ndim == 2 else labels)
    if labels.dtype.kind != "O" and type_of_target(labels) == "continuous":
        raise InputError(
            f"Unknown label type: y is continuous, with values such as {labels[:3].tolist()}. "
            "Give class labels."
        )
    if (count := len(np.unique(labels))) > max(_FEW_CLASSES, len(labels) / 3):
        raise InputError(
            f"y has {count:,} different labels in {len(labels):,} rows, such as "
            f"{labels[:3].tolist()}, so it looks like an amount or an ID. Give class labels."
        )
    return labels


def as_trained_matrix(model: BaseEstimator, X: Input) -> Array:
    """From named columns, the numbers that ``model`` was fitted on."""
    if hasattr(model, "feature_names_in_"):
        return ColumnReader({}).amounts(X, model.feature_names_in_.tolist())
    names = column_names(X)
    if is_records(X) or len(names) != model.n_features_in_:
        raise InputError(
            f"The model takes {model.n_features_in_} unnamed columns, and the data have "
            f"{len(names)} named ones. Give just those columns, in order, or train on a "
            "data frame to match them by name."
        )
    return ColumnReader({}).amounts(X, names)


def as_trained_numbers(step: BaseEstimator, X: Input) -> Features:
    """Dicts or a file's cells as a step of scikit-learn's takes them. Any other X as it is."""
    if not (is_records(X) or isinstance(X, Cells)):
        return X
    matrix, names = as_trained_matrix(step, X), getattr(step, "feature_names_in_", None)
    return matrix if names is None else pl.DataFrame(dict(zip(names, matrix.T, strict=True)))


def as_trained_frame(records: Records, names: list[str], pandas: bool) -> Features:
    """Dicts as the kind of frame that a wrapped estimator was fitted on, with values untouched."""
    rows = [records] if isinstance(records, Mapping) else records
    keys = list(dict.fromkeys(str(key) for row in rows for key in row))
    columns = {
        name: [row.get(key) for row in rows] for name, key in find_columns(names, keys).items()
    }
    if not pandas:
        return pl.DataFrame(columns, strict=False)
    import pandas as pd

    return pd.DataFrame({k: [np.nan if v is None else v for v in columns[k]] for k in columns})
