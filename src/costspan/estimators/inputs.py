"""Check the arguments of ``fit``, and read X for a classifier that has no encoder."""

from collections.abc import Collection
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe
from sklearn.base import BaseEstimator
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, validate_data

from costspan.arrays import Array, Features, Label, Values, is_sparse
from costspan.exceptions import InputError
from costspan.model_selection.fitting import is_pairwise
from costspan.model_selection.rows import Rows
from costspan.preprocessing import frames
from costspan.preprocessing.cells.column_type import NUMBER
from costspan.preprocessing.cells.reading import Cells
from costspan.preprocessing.cells.text import find_columns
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


def without_columns(X: frames.Input, names: Collection[str]) -> frames.Input:
    """Drop those of the named columns that a frame has."""
    present = frames.column_names(X) if names else []
    kept = [name for name in present if name not in names]
    return X if kept == present else frames.only_columns(X, kept)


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
    scikit-learn's ``validate_data``. Otherwise a table's columns are found by name.
    """
    reader = None if reset else _reader_by_name(classifier, X)
    if wraps_estimator(classifier):
        return _read_for_wrapped(classifier, X, reader, reset)
    if not frames.has_named_columns(X):
        return validate_data(classifier, X, reset=reset, **AS_MATRIX)
    if not (reader or frames.is_records(X) or isinstance(X, Cells)):
        validate_data(classifier, X, reset=reset, skip_check_array=True)
    if reset:
        return check_array(frames.as_floats_array(X), **AS_MATRIX)
    return _read_numbers(classifier, X, reader)


def read_for_scaler(scaler: BaseEstimator, X: frames.Input) -> Features:
    """Convert dicts, or a file's cells, to the numbers that a fitted scaler takes."""
    if not (frames.is_records(X) or isinstance(X, Cells)):
        return X
    reader = _reader_by_name(scaler, X)
    matrix = _read_numbers(scaler, X, reader)
    return pl.DataFrame(dict(zip(reader.types, matrix.T, strict=True))) if reader else matrix


def fit_plain_reader(classifier: BaseEstimator, X: frames.Input, features: Any) -> ColumnReader:
    """Return the reader for a classifier without an encoder, which has read X as ``features``."""
    if is_pairwise(classifier) or frames.is_records(X):
        return ColumnReader({})
    names = frames.column_names(X)
    if wraps_estimator(classifier) or is_sparse(features):
        return ColumnReader(dict.fromkeys(names, NUMBER))
    return ColumnReader({}).with_amounts(dict(zip(names, features.T, strict=False)))


def training_names(model: BaseEstimator) -> list[str]:
    """Return the names of the columns that a model without an encoder was trained on, if any."""
    if hasattr(model, "feature_names_in_"):
        return model.feature_names_in_.tolist()
    reader = _saved_reader(model)  # scikit-learn keeps no names that are whole numbers.
    return list(reader.types) if reader and hasattr(model, "n_features_in_") else []


def _saved_reader(model: BaseEstimator) -> ColumnReader | None:
    return getattr(getattr(model, "policy_", None), "reader", None)


def _reader_by_name(model: BaseEstimator, X: frames.Input) -> ColumnReader | None:
    """Return the reader of the training columns, or None if X's columns go by their positions."""
    if not (names := training_names(model)) or not frames.has_named_columns(X):
        return None
    if not hasattr(model, "feature_names_in_") and set(names).isdisjoint(frames.column_names(X)):
        return None
    reader = _saved_reader(model)
    return reader if reader and reader.types else ColumnReader(dict.fromkeys(names, NUMBER))


def _read_numbers(model: BaseEstimator, X: frames.Input, reader: ColumnReader | None) -> Array:
    names = list(reader.types) if reader else frames.column_names(X)
    if not reader and (frames.is_records(X) or len(names) != model.n_features_in_):
        raise InputError(
            f"The model takes {model.n_features_in_} unnamed columns, and the data have "
            f"{len(names)} named ones. Give just those columns, in order, or train on a "
            "data frame to match them by name."
        )
    if frames.has_no_rows(X):
        raise InputError("X has no rows. Give at least one.")
    return np.ascontiguousarray((reader or ColumnReader({})).amounts(X, names))


def _read_for_wrapped(
    classifier: BaseEstimator, X: Any, reader: ColumnReader | None, reset: bool
) -> Features:
    """Arrange a table's columns as in training, and leave their cells to the wrapped estimator."""
    if reader and frames.is_records(X):
        X = _records_as_frame(classifier, X, reader)
    elif reader:
        X = _in_training_order(X, list(reader.types))
    elif isinstance(X, dict) and frames.is_records(X) and not reset:
        X = [X]
    if hasattr(X, "__array__") and not hasattr(X, "shape"):
        X = np.asarray(X)
    if reset or len(getattr(X, "shape", ())) == 2:
        validate_data(classifier, X, reset=reset, skip_check_array=True)
    return X.tocsr() if is_sparse(X) else X


def _in_training_order(frame: Any, names: list[str]) -> Features:
    """Take the training columns of a frame, in their order and under their names."""
    if (present := frames.column_names(frame)) == names:
        return frame
    found = find_columns(names, present)
    if is_pandas_dataframe(frame):  # Its names need not be text, and must stay as they are.
        frame = frame.iloc[:, [present.index(column) for column in found.values()]]
    else:
        frame = frames.only_columns(frame, list(found.values()))
    respelled = {column: name for name, column in found.items() if column != name}
    return nw.from_native(frame).rename(respelled).to_native() if respelled else frame


def _records_as_frame(
    classifier: BaseEstimator, records: frames.Records, reader: ColumnReader
) -> Features:
    """Turn dicts into the kind of frame that the classifier was fitted on, with its categories."""
    names = list(reader.types)
    columns = dict(zip(names, reader.written(records, names), strict=True))
    training = getattr(classifier.reference_profile_, "background", None)
    if not is_pandas_dataframe(training):
        return pl.DataFrame(columns, strict=False)
    import pandas as pd

    frame = pd.DataFrame({k: [np.nan if v is None else v for v in columns[k]] for k in columns})
    frame = frame.set_axis(training.columns, axis="columns")
    for name, dtype in training.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            frame[name] = with_categories(frame[name], dtype)
    return frame
