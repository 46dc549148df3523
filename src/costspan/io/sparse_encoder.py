"""From the rows of a LIBSVM file to a scaled matrix of fixed width."""

from typing import Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from costspan.arrays import Matrix, Values
from costspan.exceptions import InputError


class SparseEncoder(TransformerMixin, BaseEstimator):
    """Keeps the columns that training rows use, scaled to at most 1. Later widths may differ."""

    def fit(self, X: Matrix, y: Values | None = None) -> Self:
        rows = sp.csr_array(X)
        self.columns_, place = np.unique(rows.indices[rows.data != 0], return_inverse=True)
        if not len(self.columns_):
            raise InputError(
                "Every feature is zero in every row, so there is nothing to learn from."
            )
        self.scale_ = np.zeros(len(self.columns_))
        np.maximum.at(self.scale_, place, np.abs(rows.data[rows.data != 0]))
        return self

    def transform(self, X: Matrix) -> Matrix:
        cells = sp.coo_array(X)
        place = np.searchsorted(self.columns_, cells.col).clip(max=len(self.columns_) - 1)
        kept = self.columns_[place] == cells.col
        values = cells.data[kept] / self.scale_[place[kept]]
        return sp.csr_array(
            (values, (cells.row[kept], place[kept])), shape=(X.shape[0], len(self.columns_))
        )
