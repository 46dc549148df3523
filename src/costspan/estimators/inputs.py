"""Check the arguments of ``fit``, and read X for a classifier that has no encoder."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe
from sklearn.base import BaseEstimator
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, validate_data

from costspan.arrays import Array, Features, Label, Matrix, Values, is_sparse
from costspan.exceptions import InputError
from costspan.model_selection.rows import Rows
from costspan.preprocessing import frames
from costspan.preprocessing.cells.reading import Cells
from costspan.preprocessing.cells.text import find_column, find_columns
from costspan.preprocessing.column_reader import ColumnReader
from costspan.preprocessing.column_sampler import with_categories
from costspan.solver.kernels import AS_MATRIX
from costspan.validation import check_labels

_FEW_CLASSES = 20


def labelled_rows(
    X: frames.Input,
    y: Values,
    pos_label: Label | None,
    sample_weight: Values | float | None,
    groups: Values | None,
    time: Values | None,
    *,
    several: bool = False,
) -> Rows:
    """Check the arguments as ``Rows.from_arrays`` does, and parse a ``time`` given as text."""
    times = frames.as_times(time)
    return Rows.from_arrays(X, y, pos_label, sample_weight, groups, times, several=several)


def class_labels(y: Values) -> Array:
    """Return y as a vector of labels. Refuse one that looks like an amount or an identifier."""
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


def wraps_estimator(classifier: BaseEstimator) -> bool:
    """Tell whether the classifier passes its features on to an estimator of the user's."""
    return getattr(classifier, "estimator", None) is not None


def read_unencoded(classifier: BaseEstimator, X: frames.Input, reset: bool) -> Any:
    """Return X as a matrix or, if the classifier wraps an estimator, in the form it was given.

    Missing values are let through. With ``reset``, the classifier notes X's width and names, as in
    scikit-learn's ``validate_data``. Otherwise X is checked against them.
    """
    if not reset:
        X = _drop_new_cost_columns(classifier, X)
    if wraps_estimator(classifier):
        return _read_for_wrapped(classifier, X, reset)
    try:
        return _read_matrix(classifier, X, reset)
    except ValueError:
        if reset or not hasattr(classifier, "feature_names_in_") or not frames.needs_encoding(X):
            raise
        # A raw frame for a model of plain numbers: read its columns, or name the bad cell.
        return _numbers_by_name(classifier, X)


def read_for_scaler(scaler: BaseEstimator, X: frames.Input) -> Features:
    """Convert dicts, or a file's cells, to the numbers that a fitted scaler takes."""
    if not (frames.is_records(X) or isinstance(X, Cells)):
        return X
    matrix, names = _numbers_by_name(scaler, X), getattr(scaler, "feature_names_in_", None)
    return matrix if names is None else pl.DataFrame(dict(zip(names, matrix.T, strict=True)))


def _drop_new_cost_columns(classifier: BaseEstimator, X: frames.Input) -> frames.Input:
    """Drop a column that only ``with_costs`` has named, since scikit-learn would refuse it."""
    formula_names = classifier.policy_.table.stated.columns
    if not formula_names or not hasattr(classifier, "feature_names_in_"):
        return X
    names = frames.column_names(X)
    for_costs = {find_column(name, names) for name in formula_names}
    new = for_costs - {None, *classifier.feature_names_in_}
    return frames.only_columns(X, [name for name in names if name not in new]) if new else X


def _read_matrix(classifier: BaseEstimator, X: frames.Input, reset: bool) -> Matrix:
    if frames.is_records(X) or isinstance(X, Cells):
        return _numbers_by_name(classifier, X)
    if not isinstance(X, pl.DataFrame):
        return validate_data(classifier, X, reset=reset, **AS_MATRIX)
    validate_data(classifier, X, reset=reset, skip_check_array=True)
    return check_array(frames.as_array(X), **AS_MATRIX)


def _numbers_by_name(model: BaseEstimator, X: frames.Input) -> Array:
    """Pick from named columns the numbers that ``model`` was fitted on."""
    if hasattr(model, "feature_names_in_"):
        return ColumnReader({}).amounts(X, model.feature_names_in_.tolist())
    names = frames.column_names(X)
    if frames.is_records(X) or len(names) != model.n_features_in_:
        raise InputError(
            f"The model takes {model.n_features_in_} unnamed columns, and the data have "
            f"{len(names)} named ones. Give just those columns, in order, or train on a "
            "data frame to match them by name."
        )
    return ColumnReader({}).amounts(X, names)


def _read_for_wrapped(classifier: BaseEstimator, X: Any, reset: bool) -> Features:
    """Check only names and widths, since the wrapped estimator knows best what it accepts."""
    if not reset and frames.is_records(X):
        if hasattr(classifier, "feature_names_in_"):
            X = _records_as_frame(classifier, X)
        elif isinstance(X, dict):
            X = [X]
    if hasattr(X, "__array__") and not hasattr(X, "shape"):
        X = np.asarray(X)
    if reset or len(getattr(X, "shape", ())) == 2:
        validate_data(classifier, X, reset=reset, skip_check_array=True)
    return X.tocsr() if is_sparse(X) else X


def _records_as_frame(classifier: BaseEstimator, records: frames.Records) -> Features:
    """Turn dicts into the kind of frame that the classifier was fitted on, with its categories."""
    rows = [records] if isinstance(records, Mapping) else records
    found = find_columns(classifier.feature_names_in_.tolist(), frames.column_names(rows))
    columns = {name: [row.get(key) for row in rows] for name, key in found.items()}
    training = getattr(classifier.reference_profile_, "background", None)
    if not is_pandas_dataframe(training):
        return pl.DataFrame(columns, strict=False)
    import pandas as pd

    frame = pd.DataFrame({k: [np.nan if v is None else v for v in columns[k]] for k in columns})
    for name, dtype in training.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            frame[name] = with_categories(frame[name], dtype)
    return frame
