"""How a classifier turns the user's X into its features."""

from typing import Any, ClassVar

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from costspan.arrays import Array, Features, Matrix, is_sparse
from costspan.costs import CostTable
from costspan.estimators.inputs import as_trained_frame, as_trained_matrix
from costspan.exceptions import InputError, notify
from costspan.io.cost_columns import read_cost_columns
from costspan.model_selection.duplicates import TrainingFingerprint
from costspan.model_selection.fitting import is_pairwise
from costspan.model_selection.held_out import Columns
from costspan.model_selection.rows import Rows, take
from costspan.preprocessing.cells.names import find_column
from costspan.preprocessing.cells.reading import Cells
from costspan.preprocessing.column_sampler import as_columns, to_comparable
from costspan.preprocessing.encoder import TableEncoder
from costspan.preprocessing.frames import (
    Input,
    as_array,
    column_names,
    counting_warnings,
    is_records,
    needs_encoding,
    only_columns,
)
from costspan.preprocessing.reference_profile import ReferenceProfile, sampled_rows
from costspan.preprocessing.typed_columns import TypedColumns
from costspan.solver.kernels import AS_MATRIX
from costspan.validation import check_finite


class ReadsInput(BaseEstimator):
    """X goes through an encoder, is used as numbers, or reaches a wrapped estimator untouched."""

    _reads_typed_columns: ClassVar[bool] = False
    """Whether it takes the encoder's columns as they are, and does its own scaling."""

    encoder: TableEncoder | None
    encoder_: TableEncoder | None
    _table_: CostTable
    _memory_: TrainingFingerprint | None = None
    """Models of release 0.1.0 have none."""
    _portrait_: ReferenceProfile | None = None
    """Nor have they this. Where an encoder reads the columns, it is the encoder's."""

    @property
    def _wraps_estimator(self) -> bool:
        return getattr(self, "estimator", None) is not None

    def _encoder_for(self, X: Input) -> TableEncoder | None:
        """The unfitted encoder that training on X would use."""
        if self.encoder is not None:
            return clone(self.encoder)
        return TableEncoder() if not self._wraps_estimator and needs_encoding(X) else None

    def _fit_encoder(self, encoder: TableEncoder, rows: Rows) -> TypedColumns:
        encoder.fit(rows.X, rows.codes)
        self._read_through(encoder)
        if self.encoder is None and not self._reads_typed_columns:
            notify(
                "X has text, categories, dates or gaps, so it is encoded, and its numbers are "
                "scaled too. Pass encoder=TableEncoder(...) to choose how."
            )
        return encoder._typed(rows.X)

    def _encoded(self, columns: TypedColumns) -> Array | TypedColumns:
        if not len(columns):
            raise InputError("X has no rows. Give at least one.")
        return columns if self._reads_typed_columns else np.asarray(columns)

    def _read_through(self, encoder: TableEncoder) -> None:
        self.encoder_ = encoder
        self.n_features_in_ = encoder.n_features_in_
        self.feature_names_in_ = encoder.feature_names_in_

    def _features(self, X: Input) -> Any:
        """A matrix or, for a wrapped estimator, whatever that takes."""
        self._check_fitted()
        if self.encoder_ is not None:
            return self._encoded(self.encoder_._typed(X))
        features = self._unencoded(self._without_new_cost_columns(X), reset=False)
        if hasattr(self, "feature_names_in_") and not self._wraps_estimator:
            self._report_unusual(X, features)
        return features

    def _read(self, X: Input) -> tuple[Matrix, Columns]:
        """The features, and the formulas' columns."""
        self._check_fitted()
        columns = self._cost_columns(X)
        return self._features(X), columns

    def _cost_columns(self, X: Input) -> Columns:
        return read_cost_columns(self._table_.stated, X, self.encoder_)

    def _as_trained(self, X: Input) -> Any:
        """The features of a classifier without an encoder, gaps and all."""
        X = self._without_new_cost_columns(X)
        return self._untouched(X, reset=False) if self._wraps_estimator else self._matrix(X, False)

    def _portray(self, rows: Rows) -> None:
        if is_pairwise(self) or isinstance(rows.X, TypedColumns):
            return
        if (table := as_columns(rows.X)) is not None and table.shape[1]:
            chosen = rows.weighted[sampled_rows(len(rows.weighted), table.shape[1])]
            self._portrait_ = ReferenceProfile.from_sample(take(table, chosen), rows.codes[chosen])

    def _report_unusual(self, X: Input, features: Matrix) -> None:
        portrait = self._portrait_
        if portrait is None or portrait.background is None or is_sparse(features):
            return
        with counting_warnings(X, len(features)) as input_warnings:
            portrait.note_unusual(input_warnings, self.feature_names_in_.tolist(), features)

    def _comparable(self, X: Input) -> Matrix:
        """The cells by which training told one row from another."""
        return to_comparable(
            self._features(X) if self.encoder_ is None else self.encoder_._reread(X)
        )

    def _check_fitted(self) -> None:
        if not hasattr(self, "classes_"):  # scikit-learn's check takes as long as scoring a row.
            check_is_fitted(self)

    def _without_new_cost_columns(self, X: Input) -> Input:
        """``with_costs`` may name a column that training lacked. scikit-learn would refuse it."""
        if not self._table_.varies_by_row or not hasattr(self, "feature_names_in_"):
            return X
        names = column_names(X)
        for_costs = {find_column(name, names) for name in self._table_.stated.columns}
        new = for_costs - {None, *self.feature_names_in_}
        return only_columns(X, [name for name in names if name not in new]) if new else X

    def _unencoded(self, X: Input, reset: bool) -> Features:
        if self._wraps_estimator:
            return self._untouched(X, reset)
        if isinstance(X, TypedColumns) and self._reads_typed_columns:
            return self._typed(X, reset)
        matrix = self._matrix(X, reset)
        check_finite(matrix)
        return matrix

    def _matrix(self, X: Input, reset: bool) -> Matrix:
        try:
            return self._numbers(X, reset)
        except ValueError:
            if reset or not hasattr(self, "feature_names_in_") or not needs_encoding(X):
                raise
            # A raw frame for a model of plain numbers: read its columns, or name the bad cell.
            return as_trained_matrix(self, X)

    def _typed(self, X: TypedColumns, reset: bool) -> TypedColumns:
        if not len(X):
            raise InputError("X has no rows. Give at least one.")
        if reset:
            self.n_features_in_ = X.shape[1]
        elif X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, and training had {self.n_features_in_}. Use the "
                "encoder that the classifier was trained behind."
            )
        return X

    def _numbers(self, X: Input, reset: bool) -> Matrix:
        if is_records(X) or isinstance(X, Cells):
            return as_trained_matrix(self, X)
        if not isinstance(X, pl.DataFrame):
            return validate_data(self, X, reset=reset, **AS_MATRIX)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return check_array(as_array(X), **AS_MATRIX)

    def _untouched(self, X: Any, reset: bool) -> Features:
        """The user's estimator knows best what it accepts, so only names and widths are checked."""
        if reset:
            self._trained_on_pandas = is_pandas_dataframe(X)
        elif is_records(X) and hasattr(self, "feature_names_in_"):
            X = as_trained_frame(X, self.feature_names_in_.tolist(), self._trained_on_pandas)
        elif isinstance(X, dict) and is_records(X):
            X = [X]
        if hasattr(X, "__array__") and not hasattr(X, "shape"):
            X = np.asarray(X)
        if reset or len(getattr(X, "shape", ())) == 2:
            validate_data(self, X, reset=reset, skip_check_array=True)
        return X.tocsr() if is_sparse(X) else X
