"""A fitted model as seen from the user's own columns."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.preprocessing import StandardScaler

from costspan.arrays import Features, dense
from costspan.estimators.inputs import as_trained_numbers
from costspan.estimators.reading import ReadsInput
from costspan.exceptions import InputError, by_interface, without_notices
from costspan.inspection.cases import ColumnHeadings, DisplayRows
from costspan.preprocessing import column_reader
from costspan.preprocessing.cells.names import find_columns
from costspan.preprocessing.cells.reading import Cells, ColumnType
from costspan.preprocessing.cells.typed import shown
from costspan.preprocessing.column_sampler import ColumnSampler, as_columns
from costspan.preprocessing.encoder import SparseEncoder, TableEncoder
from costspan.preprocessing.frames import Input, as_cells, as_narwhals
from costspan.preprocessing.reference_profile import ReferenceProfile
from costspan.preprocessing.typed_columns import TypedColumns


@dataclass(frozen=True)
class Lens:
    """The columns are those of the first encoder or, without one, of the classifier.

    A saved pipeline can have only scalers before that, which leave the columns apart.
    """

    steps: Sequence[BaseEstimator]
    """Those before the classifier."""
    classifier: ReadsInput

    @cached_property
    def portrait(self) -> ReferenceProfile:
        self.classifier._check_fitted()
        if (portrait := (self._encoder or self.classifier)._portrait_) is not None:
            return portrait
        if self.classifier._memory_ is None:
            again = by_interface(python="Fit it again", command_line="Run costspan fit again")
            raise InputError(
                "This model is from an older release, so it lacks the summaries of training that "
                f"reasons and monitoring need. {again}; it still predicts as it did."
            )
        raise InputError(
            "This classifier has no columns of its own to explain or to monitor. If it ends a "
            "pipeline, ask the pipeline. If it was trained on texts, dicts or a precomputed "
            "kernel, train it on a frame or a matrix of features."
        )

    @cached_property
    def names(self) -> list[str]:
        """Of the columns that are used."""
        if self._encoder is not None:
            return list(self._encoder.codes_)
        first = [*self.steps, self.classifier][0]
        if isinstance(first, SparseEncoder):  # A LIBSVM file's own numbers.
            return [f"x{number}" for number in first.columns_]
        if hasattr(first, "feature_names_in_"):
            return first.feature_names_in_.tolist()
        portrait = self.classifier._portrait_
        if portrait and (frame := as_narwhals(portrait.background)) is not None:
            return frame.columns
        return [f"x{j}" for j in range(self.classifier.n_features_in_)]

    @property
    def all_names(self) -> list[str]:
        """With those that the encoder left out."""
        return self.names if self._encoder is None else list(self._encoder.types_)

    @property
    def background(self) -> Features | None:
        background, encoder = self.portrait.background, self._encoder
        return (
            TypedColumns.from_values(background.copy(), encoder.codes_) if encoder else background
        )

    def reach(self, X: Input) -> Input:
        """X as the classifier gets it."""
        return self._through(self.steps, X)

    def features(self, table: Features) -> Any:
        """The classifier's own, from rows in the form of the background."""
        if self._encoder is None:
            return table
        with without_notices():
            for step in self.steps[len(self._scalers) :]:
                table = step.transform(table)
            return self.classifier._features(table)

    def table(self, X: Input) -> Features:
        """The rows in the form of the background. Gaps are let through, even if the model would
        refuse them."""
        with without_notices():
            X = self._through(self._scalers, X)
            return self._encoder._reread(X) if self._encoder else self.classifier._as_trained(X)

    def cases(self, X: Input) -> DisplayRows:
        is_sparse_model = self.portrait.background is None
        if self._encoder is not None:
            with without_notices():
                return self._encoded_cases(self._encoder, self._through(self._scalers, X))
        table = self.table(X)
        if is_sparse_model or not self.classifier._wraps_estimator:
            matrix = csr_array(table) if is_sparse_model else dense(table)
            return DisplayRows(self.headings, matrix, matrix, {})
        sampler = ColumnSampler(as_columns(table))
        written = {j: sampler.cells(j) for j in np.flatnonzero(sampler.holds_text).tolist()}
        return DisplayRows(self.headings, sampler.table, sampler.values, written)

    @cached_property
    def headings(self) -> ColumnHeadings:
        names, encoder = self.names, self._encoder
        if encoder is not None:
            is_date = np.array([encoder.types_[name].kind == "date" for name in names])
            return ColumnHeadings(names, np.ones(len(names)), np.zeros(len(names)), is_date)
        scale, offset = np.ones(len(names)), np.zeros(len(names))
        for step in self._scalers:
            if isinstance(step, StandardScaler) and step.with_mean:
                offset = offset + scale * step.mean_
            if step.scale_ is not None:
                scale = scale * step.scale_
        return ColumnHeadings(names, scale, offset, np.zeros(len(names), bool))

    @cached_property
    def _encoder(self) -> TableEncoder | None:
        encoders = (step for step in self.steps if isinstance(step, TableEncoder))
        return next(encoders, self.classifier.encoder_)

    @cached_property
    def _scalers(self) -> Sequence[BaseEstimator]:
        encoder = self._encoder
        return self.steps[: self.steps.index(encoder)] if encoder in self.steps else self.steps

    def _through(self, steps: Sequence[BaseEstimator], X: Any) -> Input:
        if steps and not isinstance(steps[0], TableEncoder):
            X = as_trained_numbers(steps[0], X)
        for step in steps:
            X = step.transform(X)
        return X

    def _encoded_cases(self, encoder: TableEncoder, X: Input) -> DisplayRows:
        values = encoder._by_name.values(X, encoder.codes_)
        places = [j for j, name in enumerate(self.names) if _is_spelled(encoder.types_[name])]
        cells = _written(X, [self.names[j] for j in places])
        table = TypedColumns.from_values(values.copy(), encoder.codes_)
        return DisplayRows(self.headings, table, values, dict(zip(places, cells, strict=True)))


def _is_spelled(type_: ColumnType) -> bool:
    """Whether the user would not recognise a cell by its number."""
    return type_.kind != "number" or bool(type_.unit) or type_.detail == ","


def _written(X: Input, names: list[str]) -> list[Sequence[object]]:
    if not isinstance(X, Cells):
        with suppress(column_reader.NotPlain):
            return [
                column_reader.listed(column) for column in column_reader.columns_named(X, names)
            ]
    cells = as_cells(X)
    found = find_columns(names, cells.frame.columns).values()
    return [shown(cells.columns[name]).to_list() for name in found]
