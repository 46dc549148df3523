"""How a classifier turns the user's X into its features."""

from typing import Any, ClassVar

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from costspan.arrays import Array, Features, is_sparse
from costspan.costs import CostTable
from costspan.estimators.inputs import as_trained_frame, as_trained_numbers
from costspan.exceptions import InputError, notify
from costspan.io.cells.names import find_column
from costspan.io.encoder import TableEncoder
from costspan.io.frames import (
    Input,
    as_cells,
    column_names,
    is_records,
    needs_encoding,
    only_columns,
)
from costspan.rows import Rows
from costspan.solver.kernels import AS_MATRIX
from costspan.validation import check_finite


class ReadsInput(BaseEstimator):
    """X goes through an encoder, is used as numbers, or reaches a wrapped estimator untouched."""

    _scales_features: ClassVar[bool] = False

    encoder: TableEncoder | None
    encoder_: TableEncoder | None
    _table_: CostTable

    @property
    def _wraps_estimator(self) -> bool:
        return getattr(self, "estimator", None) is not None

    def _encoder_for(self, X: Input) -> TableEncoder | None:
        """The unfitted encoder that training on X would use."""
        if self.encoder is not None:
            return clone(self.encoder)
        return TableEncoder() if not self._wraps_estimator and needs_encoding(X) else None

    def _fit_encoder(self, encoder: TableEncoder, rows: Rows) -> Array:
        encoder.fit(rows.X, rows.codes)
        self._read_through(encoder)
        if self.encoder is None and not self._scales_features:
            notify(
                "X has text, categories, dates or gaps, so it is encoded, and its numbers are "
                "scaled too. Pass encoder=TableEncoder(...) to choose how."
            )
        return encoder._matrix(rows.X)

    def _read_through(self, encoder: TableEncoder) -> None:
        self.encoder_ = encoder
        self.n_features_in_ = encoder.n_features_in_
        self.feature_names_in_ = encoder.feature_names_in_

    def _features(self, X: Input) -> Any:
        """A matrix or, for a wrapped estimator, whatever that takes."""
        check_is_fitted(self)
        if self.encoder_ is None:
            return self._unencoded(self._without_new_cost_columns(X), reset=False)
        matrix = self.encoder_._matrix(X)
        if not len(matrix):
            raise InputError("X has no rows. Give at least one.")
        return matrix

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
        try:
            matrix = validate_data(self, as_trained_numbers(self, X), reset=reset, **AS_MATRIX)
        except ValueError:
            if reset or not hasattr(self, "feature_names_in_") or not needs_encoding(X):
                raise
            # A raw frame for a model of plain numbers: read its columns, or name the bad cell.
            matrix = validate_data(
                self, as_trained_numbers(self, as_cells(X)), reset=False, **AS_MATRIX
            )
        check_finite(matrix)
        return matrix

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
