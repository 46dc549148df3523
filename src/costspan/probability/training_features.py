"""Make the features of the default's training rows, for each class that is learned."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array, Matrix
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Split, cover_rows
from costspan.preprocessing.typed_columns import TypedColumns
from costspan.probability.features import FeatureMap, TargetEncoder, target_encoded_columns
from costspan.probability.scalers import Scaling
from costspan.probability.text_scores import fit_text_model
from costspan.runtime.parallel import on_threads
from costspan.solver.kernels import compact


class TaskFeatures(NamedTuple):
    """The features of the training rows, and how those of new rows are made."""

    feature_map: FeatureMap | None
    scaling: Scaling
    standard: Matrix
    ranked: Matrix
    target_encoded: list[Array]
    """For each training, the last columns of ``standard``, made without its held-out labels."""


class FeatureBuilder:
    """Makes the features that need no labels once, and those that are learned for each class."""

    def __init__(
        self, X: Matrix | TypedColumns, directions: Array, seed: int, n_jobs: int | None
    ) -> None:
        self._seed, self._n_jobs, self._encoder = seed, n_jobs, None
        if isinstance(X, TypedColumns):
            feature_map = FeatureMap.from_columns(X, directions)
            self._plain = self._scaled(feature_map, feature_map.plain_features(X.values))
            if large := target_encoded_columns(X.codes):
                self._encoder = TargetEncoder(X.values, large, seed)
        else:
            self._plain = self._scaled(None, compact(X))

    def for_class(self, rows: Rows, splits: list[Split], trainings: list[Split]) -> TaskFeatures:
        """Return the features for learning the rows' ``pos_label``."""
        plain, encoder, feature_map = self._plain, self._encoder, self._plain.feature_map
        if feature_map is None or not (encoder or rows.X.texts):
            return plain
        covering = cover_rows(rows, splits, self._seed)
        fit_text = partial(fit_text_model, rows, cross_fitting=covering)
        fits = on_threads(fit_text, rows.X.texts, self._n_jobs)
        feature_map = replace(feature_map, text_models=tuple(model for model, _ in fits))
        columns = [scores for _, scores in fits]
        if encoder:
            feature_map = replace(feature_map, target_encoding=encoder.target_encoding(rows))
            columns.append(encoder.tested_by(rows, covering))
        learned, target_encoded = self._scaled(None, np.column_stack(columns)), []
        if encoder:
            scaling = learned.scaling.select_columns(slice(len(fits), None))
            target_encoded = on_threads(
                lambda split: scaling.standard(encoder.for_split(rows, split)),
                trainings,
                self._n_jobs,
            )
        return TaskFeatures(
            feature_map,
            plain.scaling.followed_by(learned.scaling),
            np.hstack([plain.standard, learned.standard]),
            np.hstack([plain.ranked, learned.ranked]),
            target_encoded,
        )

    def _scaled(self, feature_map: FeatureMap | None, X: Matrix) -> TaskFeatures:
        scaling = Scaling.fit(X, np.random.default_rng(self._seed))
        return TaskFeatures(feature_map, scaling, *scaling.both(X), [])
