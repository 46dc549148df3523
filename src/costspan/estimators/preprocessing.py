"""The preprocessing of a fitted model: everything between the user's X and the features.

An encoder may sit inside a classifier, or before it in a pipeline. ``Preprocessing`` hides the
difference. It also gives the *columns* that reasons, importance and monitoring work on: those of
the first encoder, before they are scaled and one-hot encoded, or else the classifier's own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.preprocessing import StandardScaler

from costspan.arrays import Features, dense
from costspan.estimators.inputs import read_for_scaler, read_unencoded, wraps_estimator
from costspan.exceptions import InputError, by_interface, without_notices
from costspan.inspection.display_rows import ColumnHeadings, DisplayRows
from costspan.preprocessing.cells.column_type import ColumnType
from costspan.preprocessing.column_sampler import ColumnSampler, as_columns
from costspan.preprocessing.encoder import (
    SparseEncoder,
    TableEncoder,
    read_unfilled,
    reader_for,
    reread_typed,
)
from costspan.preprocessing.frames import Input, as_narwhals, collected
from costspan.preprocessing.reference_profile import ReferenceProfile
from costspan.preprocessing.typed_columns import TypedColumns


@dataclass(frozen=True)
class Preprocessing:
    """The steps before a fitted classifier, together with the classifier's own reading of X.

    Only :meth:`transform` and ``input_encoder`` work with any steps and any classifier. The rest
    needs a costspan classifier, and nothing but scalers before the first encoder.
    """

    steps: Sequence[BaseEstimator]
    classifier: BaseEstimator

    def transform(self, X: Input) -> Any:
        """Pass X through the steps, and return it as the classifier gets it."""
        return _transform(self.steps, X)

    def read_features(self, transformed: Input) -> Any:
        """Return the features that the classifier scores, from what the steps put out."""
        return self.classifier._read_features(transformed)  # noqa: SLF001

    @property
    def input_encoder(self) -> TableEncoder | None:
        """The encoder that reads the user's X as it is, if there is one."""
        first = [*self.steps, self.classifier][0]
        encoder = getattr(first, "encoder_", first)
        return encoder if isinstance(encoder, TableEncoder) else None

    def read_columns(self, X: Input) -> Features:
        """Return the columns of X, in the form of ``background``.

        This gives no notices, and lets missing values through even if the model would refuse them.
        """
        with without_notices():
            X = _transform(self._scalers, X)
            if self._encoder is None:
                return read_unencoded(self.classifier, X, reset=False)
            return reread_typed(self._encoder, X)

    def features_from_columns(self, columns: Features) -> Any:
        """Return the features that the classifier scores, from what :meth:`read_columns` gives."""
        if self._encoder is None:
            if isinstance(columns, np.ndarray) and not wraps_estimator(self.classifier):
                return self.reference_profile.with_medians(columns)
            return columns
        with without_notices():
            return self.read_features(_transform(self.steps[len(self._scalers) :], columns))

    @cached_property
    def reference_profile(self) -> ReferenceProfile:
        """The summaries of the columns in training."""
        if (profile := (self._encoder or self.classifier).reference_profile_) is not None:
            return profile
        if self.classifier.fingerprint_ is None:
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

    @property
    def background(self) -> Features | None:
        """A few rows that are typical of training. None if the model takes a sparse matrix."""
        background, encoder = self.reference_profile.background, self._encoder
        if encoder is None:
            return background
        return TypedColumns.from_background(background, encoder.codes_)

    @cached_property
    def names(self) -> list[str]:
        """The names of the columns that the model uses."""
        if self._encoder is not None:
            return list(self._encoder.codes_)
        first = [*self.steps, self.classifier][0]
        if isinstance(first, SparseEncoder):  # A LIBSVM file numbers its own columns.
            return [f"x{number}" for number in first.columns_]
        if hasattr(first, "feature_names_in_"):
            return first.feature_names_in_.tolist()
        profile = self.classifier.reference_profile_
        if profile and (frame := as_narwhals(profile.background)) is not None:
            return frame.columns
        return [f"x{j}" for j in range(self.classifier.n_features_in_)]

    @property
    def all_names(self) -> list[str]:
        """The names of the training columns, including those that the encoder left out."""
        return self.names if self._encoder is None else list(self._encoder.types_)

    @cached_property
    def headings(self) -> ColumnHeadings:
        """The columns' names, and what undoes the scalers so that a value can be shown."""
        names, encoder = self.names, self._encoder
        scale, offset = np.ones(len(names)), np.zeros(len(names))
        if encoder is not None:
            return ColumnHeadings(names, scale, offset, [encoder.types_[n].kind for n in names])
        for step in self._scalers:
            if isinstance(step, StandardScaler) and step.with_mean:
                offset = offset + scale * step.mean_
            if step.scale_ is not None:
                scale = scale * step.scale_
        return ColumnHeadings(names, scale, offset, ["number"] * len(names))

    def display_rows(self, X: Input) -> DisplayRows:
        """Return the columns of X, beside the cells as the user wrote them."""
        is_sparse_model = self.reference_profile.background is None
        if self._encoder is not None:
            with without_notices():
                return self._encoded_display_rows(self._encoder, _transform(self._scalers, X))
        columns = self.read_columns(X)
        if is_sparse_model or not wraps_estimator(self.classifier):
            matrix = csr_array(columns) if is_sparse_model else dense(columns)
            return DisplayRows(self.headings, matrix, matrix, {})
        sampler = ColumnSampler(as_columns(columns))
        written = {j: sampler.cells(j) for j in np.flatnonzero(sampler.holds_text).tolist()}
        return DisplayRows(self.headings, sampler.columns, sampler.values, written)

    def _encoded_display_rows(self, encoder: TableEncoder, X: Input) -> DisplayRows:
        columns, reader, names = read_unfilled(encoder, X), reader_for(encoder), self.names
        spelled = [j for j, name in enumerate(names) if _needs_spelling(encoder.types_[name])]
        written = dict(zip(spelled, reader.written(X, [names[j] for j in spelled]), strict=True))
        written |= {j: reader.texts(X, names[j]) or [] for j in columns.texts}
        return DisplayRows(self.headings, columns.filled(), columns.profiled, written)

    @cached_property
    def _encoder(self) -> TableEncoder | None:
        """The first encoder, wherever it sits."""
        encoders = (step for step in self.steps if isinstance(step, TableEncoder))
        return next(encoders, self.classifier.encoder_)

    @cached_property
    def _scalers(self) -> Sequence[BaseEstimator]:
        """The steps before the first encoder."""
        encoder = self._encoder
        return self.steps[: self.steps.index(encoder)] if encoder in self.steps else self.steps


def read_for_first_step(steps: Sequence[BaseEstimator], X: Input) -> Input:
    """Convert dicts and a file's cells for a first step that is a scaler, which takes neither."""
    X = collected(X)
    starts_with_scaler = steps and isinstance(steps[0], StandardScaler | SparseEncoder)
    return read_for_scaler(steps[0], X) if starts_with_scaler else X


def _transform(steps: Sequence[BaseEstimator], X: Input) -> Any:
    X = read_for_first_step(steps, X)
    for step in steps:
        X = step.transform(X)
    return X


def _needs_spelling(type_: ColumnType) -> bool:
    """Tell whether a number, date or category must be shown as written, to be recognised."""
    return type_.kind in ("date", "category") or bool(type_.unit) or type_.detail == ","
