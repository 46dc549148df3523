"""Make a fitted model decide for held-out rows without knowing one of their columns.

The model's probabilities are averaged over values that are spread as the column is, and its policy
then decides from that average. A cost formula that lacks its column takes the column's mean.
Limits must still hold, so a column that one of them reads keeps its values for limits and formulas.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.preprocessing import StandardScaler

from costspan.arrays import Array, Features, blocks
from costspan.costs.arithmetic import is_text
from costspan.estimators.fitted_model import FittedModel
from costspan.estimators.inputs import wraps_estimator
from costspan.estimators.preprocessing import Preprocessing
from costspan.evaluation.deciding import Scored
from costspan.exceptions import without_notices
from costspan.model_selection.fitting import is_pairwise, reraise_as_input_error
from costspan.model_selection.held_out import Columns
from costspan.model_selection.meta_estimators import fitted_steps
from costspan.model_selection.rows import Rows, take
from costspan.policy.base import ScoredRows
from costspan.preprocessing.cells.text import find_column
from costspan.preprocessing.column_sampler import ColumnSampler, as_columns
from costspan.preprocessing.encoder import SparseEncoder, TableEncoder
from costspan.preprocessing.frames import Input, as_polars, column_names, is_records

_DRAWS = 8  # Values that stand in for an unknown cell.
_BLOCK_CELLS = 2**21  # Bounds the memory for the rows that are scored together.
_MOST_CELLS, _LEAST_ROWS = 200_000, 1000  # In the sample. Each cell is scored up to _DRAWS times.
_TINY = 1e-300


def sample_for_ablation(rows: Rows, tested: Array) -> Array:
    """Return the indices of all the tested rows or, of too many, a sample of each class."""
    width = len(column_names(rows.X)) or getattr(rows.X, "shape", (1,))[-1]
    tested, most = np.unique(tested), max(_MOST_CELLS // max(width, 1), _LEAST_ROWS)
    if len(tested) <= most:
        return tested
    rng, strata = np.random.default_rng(0), (2 * rows.codes + (rows.weight > 0))[tested]
    members = [tested[strata == stratum] for stratum in np.unique(strata)]
    parts = [rng.permutation(own)[: -(-most * len(own) // len(tested))] for own in members]
    return np.sort(np.concatenate(parts))


@dataclass(frozen=True, repr=False, eq=False)
class Ablation:
    """One fitted model, with some rows that it has not seen."""

    model: FittedModel
    is_costspan: bool
    """Whether all the steps are known, so that ``columns`` are as the model has read them.
    Otherwise ``columns`` is the user's X."""
    indices: Array
    """The rows' positions in the data."""
    columns: Features
    cost_columns: Columns
    names: list[str]
    """The names of ``columns``."""
    left_out: list[str]
    """The names of the columns that the encoder does not use."""

    @classmethod
    def from_model(
        cls, fitted: BaseEstimator, X: Input, indices: Array, sample: Array
    ) -> Self | None:
        """Keep the rows of X whose ``indices`` are in ``sample``. None if X has no columns."""
        kept = np.flatnonzero(np.isin(indices, sample))
        if is_pairwise(fitted) or not len(kept):
            return None
        # The steps are copied, since the user may fit the model again before it is asked.
        *steps, classifier = map(copy.copy, fitted_steps(fitted))
        preprocessing = Preprocessing(steps, classifier)
        model, known = FittedModel(preprocessing, {}), TableEncoder | SparseEncoder | StandardScaler
        is_costspan = model.has_policy and all(isinstance(step, known) for step in steps)
        with without_notices():
            has_formulas = model.has_policy and model.policy.named_columns.names
            cost_columns = model.read_cost_columns(model.transform(X)) if has_formulas else {}
            if is_costspan:
                X = preprocessing.read_columns(X)
            elif is_records(X) and isinstance([*steps, None][0], TableEncoder):
                X = as_polars(X)
        if (columns := as_columns(X)) is None:
            return None
        names = preprocessing.names if is_costspan else column_names(columns)
        return cls(
            model,
            is_costspan,
            indices[kept],
            take(columns, kept),
            {name: values[kept] for name, values in cost_columns.items()},
            names or [f"x{j}" for j in range(columns.shape[1])],
            sorted(set(preprocessing.all_names) - set(names)) if is_costspan else [],
        )

    @property
    def used(self) -> list[str]:
        """The names of the columns that the model or its formulas read."""
        return list(dict.fromkeys([*self.names, *map(self._column_for, self._hideable)]))

    def score(self, without: str | None) -> Scored:
        """Score the rows without the named column, or with all of them."""
        proba = self._proba
        if without in self.names:
            proba = self._proba_without(self.names.index(without))
        if not self.model.has_policy:
            return {"prediction": self.model.classifier.classes_[proba.argmax(axis=1)]}
        columns = dict(self.cost_columns)
        for name in (name for name in self._hideable if self._column_for(name) == without):
            columns[name] = np.full_like(columns[name], _typical(columns[name]))
        rows = ScoredRows.from_policy(self.model.policy, np.log(proba + _TINY), columns)
        with without_notices():
            return rows.check(lambda _: f"a row whose {without} is hidden")

    def ignores(self, name: str) -> bool:
        """Tell whether the model gets this column and makes no use of it, as a pipeline may."""
        if name not in self.names or name in map(self._column_for, self.cost_columns):
            return False
        return np.allclose(self._proba, self._proba_without(self.names.index(name)), rtol=1e-9)

    @cached_property
    def _hideable(self) -> list[str]:
        """The names in the cost formulas that no limit reads."""
        formulas = self.model.policy.limit_params.formulas if self.cost_columns else []
        return [
            name for name in self.cost_columns if not any(name in own.names for own in formulas)
        ]

    def _column_for(self, name: str) -> str:
        return find_column(name, [*self.names, *self.left_out]) or name

    @cached_property
    def _proba(self) -> Array:
        return self._predict_proba(self.columns)

    @cached_property
    def _sampler(self) -> ColumnSampler:
        return ColumnSampler(self.columns)

    def _proba_without(self, column: int) -> Array:
        """Average the probabilities over values that are spread as the column is."""
        sampler = self._sampler
        count, width = sampler.values.shape
        steps = (np.arange(_DRAWS) + np.random.default_rng(0).random((count, 1))) / _DRAWS
        # ``own`` numbers each row's value, and ``holders`` has a row for each distinct value.
        values = sampler.values[:, column]
        _, holders, own = np.unique(values, return_index=True, return_inverse=True)
        drawn = np.sort(own)[(steps * count).astype(int).clip(max=count - 1)]
        # A value that is drawn again, or is the row's own, needs no scoring.
        pairs = (np.arange(count)[:, None] * len(holders) + drawn)[drawn != own[:, None]]
        pairs, repeats = np.unique(pairs, return_counts=True)
        row, value = np.divmod(pairs, len(holders))
        mean = self._proba * (drawn == own[:, None]).mean(axis=1, keepdims=True)
        for part in blocks(len(row), _BLOCK_CELLS // width):
            sources = row[part, None].repeat(width, axis=1)
            sources[:, column] = holders[value[part]]
            proba = self._predict_proba(sampler.mix(sources))
            np.add.at(mean, row[part], proba * repeats[part, None] / _DRAWS)
        return mean

    def _predict_proba(self, columns: Any) -> Array:
        """Return shape (n_rows, n_classes). A classifier with no policy gives 1 for its choice."""
        model, preprocessing = self.model, self.model.preprocessing
        with without_notices(), reraise_as_input_error(model.classifier):
            if not model.has_policy:
                predicted = model.classifier.predict(preprocessing.transform(columns))
                return predicted[:, None] == model.classifier.classes_
            if self.is_costspan:
                features = preprocessing.features_from_columns(columns)
            else:
                features = preprocessing.read_features(preprocessing.transform(columns))
            return softmax(model.log_proba(features), axis=1)


def _typical(cells: Array) -> object:
    """Return the mean of the numbers that are there, or else the commonest value."""
    if not is_text(cells) and not np.isnan(cells).all():
        return np.nanmean(cells)
    values, counts = np.unique(cells, return_counts=True)
    return values[counts.argmax()]


class Ablations(tuple[Ablation, ...]):
    """The ablation of each split of an estimate."""

    @classmethod
    def from_splits(cls, ablations: Sequence[Ablation | None]) -> Self | None:
        """Keep those that exist. Return None if none does."""
        return cls(filter(None, ablations)) or None

    @property
    def names(self) -> list[str]:
        """The names of the columns that some fit uses."""
        return list(dict.fromkeys(name for ablation in self for name in ablation.used))

    @property
    def n_jobs(self) -> int | None:
        """The threads to use. Another library's model may not bear being asked on two at once."""
        classifier = self[0].model.classifier
        return classifier.n_jobs if self[0].is_costspan and not wraps_estimator(classifier) else 1

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Pickle as None, so that a pickled estimate carries neither models nor features."""
        return type(None), ()
