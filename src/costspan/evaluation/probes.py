"""A fitted model with rows that it has not seen, ready to be asked without one of their columns."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import StandardScaler

from costspan.arrays import Array, Features, blocks
from costspan.estimators.base import CostClassifier
from costspan.estimators.lens import Lens
from costspan.estimators.pipeline import fitted_steps, reach_classifier
from costspan.exceptions import without_notices
from costspan.model_selection.fitting import is_pairwise, reraise_as_input_error
from costspan.model_selection.held_out import Columns
from costspan.model_selection.rows import take
from costspan.preprocessing.cells.names import find_column
from costspan.preprocessing.column_sampler import ColumnSampler, as_columns
from costspan.preprocessing.encoder import SparseEncoder, TableEncoder
from costspan.preprocessing.frames import Input, as_polars, column_names, is_records

_DRAWS = 8  # Values that stand in for an unknown cell.
_CELLS = 2**21  # Bounds the memory for the rows that are scored together.
_TINY = 1e-300


class Known(NamedTuple):
    """What some rows are decided by. Another library's classifier gives votes as probabilities."""

    log_proba: Array
    cost_columns: Columns


@dataclass(frozen=True, repr=False, eq=False)
class Probe:
    lens: Lens
    """Its classifier need not be ours."""
    is_ours: bool
    """Whether all steps are, so that ``table`` holds the columns as the model has read them."""
    table: Features
    cost_columns: Columns
    names: list[str]
    """Those of the table's columns."""
    left_out: list[str]

    @classmethod
    def of(cls, model: BaseEstimator, X: Input, rows: Array) -> Self | None:
        """For these rows of X. None if the model's input has no columns."""
        # Copies, since the user may fit the model again before it is asked.
        *steps, classifier = map(copy.copy, fitted_steps(model))
        lens, known = Lens(steps, classifier), TableEncoder | SparseEncoder | StandardScaler
        if is_pairwise(model) or not len(rows):
            return None
        with without_notices():
            columns = _cost_columns(model, X)
            is_ours = isinstance(classifier, CostClassifier)
            is_ours = is_ours and all(isinstance(step, known) for step in steps)
            if is_ours:
                table = as_columns(lens.table(X))
            else:
                reads_records = is_records(X) and isinstance([*steps, None][0], TableEncoder)
                table = as_columns(as_polars(X) if reads_records else X)
        if table is None:
            return None
        names = lens.names if is_ours else column_names(table)
        return cls(
            lens,
            is_ours,
            take(table, rows),
            {name: values[rows] for name, values in columns.items()},
            names or [f"x{j}" for j in range(table.shape[1])],
            left_out=sorted(set(lens.all_names) - set(names)) if is_ours else [],
        )

    @property
    def used(self) -> list[str]:
        """With the columns that only the formulas read."""
        return list(dict.fromkeys([*self.names, *map(self._column_for, self.cost_columns)]))

    def known(self, without: str | None = None) -> Known:
        """A formula that lacks its column takes the column's mean."""
        answers = self._answers
        if without in self.names:
            answers = self._answers_without(self.names.index(without))
        columns = {
            name: np.full_like(cells, cells.mean()) if self._column_for(name) == without else cells
            for name, cells in self.cost_columns.items()
        }
        return Known(np.log(answers + _TINY), columns)

    def _column_for(self, name: str) -> str:
        return find_column(name, [*self.names, *self.left_out]) or name

    @cached_property
    def _answers(self) -> Array:
        return self._ask(self.table)

    def _answers_without(self, column: int) -> Array:
        """The mean answer over values that are spread as the column is."""
        sampler, answers = self._sampler, self._answers
        cells = sampler.values[:, column]
        count, width = sampler.values.shape
        steps = (np.arange(_DRAWS) + np.random.default_rng(0).random((count, 1))) / _DRAWS
        _, holders, kinds = np.unique(cells, return_index=True, return_inverse=True)
        drawn = np.sort(kinds)[(steps * count).astype(int).clip(max=count - 1)]
        # A value that is drawn again, or is the row's own, needs no scoring.
        pairs = (np.arange(count)[:, None] * len(holders) + drawn)[drawn != kinds[:, None]]
        pairs, repeats = np.unique(pairs, return_counts=True)
        row, kind = np.divmod(pairs, len(holders))
        mean = answers * (drawn == kinds[:, None]).mean(axis=1, keepdims=True)
        for part in blocks(len(row), _CELLS // width):
            sources = row[part, None].repeat(width, axis=1)
            sources[:, column] = holders[kind[part]]
            np.add.at(
                mean, row[part], self._ask(sampler.mix(sources)) * repeats[part, None] / _DRAWS
            )
        return mean

    @cached_property
    def _sampler(self) -> ColumnSampler:
        return ColumnSampler(self.table)

    def _ask(self, table: Any) -> Array:
        lens, classifier = self.lens, self.lens.classifier
        with without_notices(), reraise_as_input_error(classifier):
            if not isinstance(classifier, CostClassifier):
                return classifier.predict(lens.reach(table))[:, None] == classifier.classes_
            if self.is_ours:
                return np.exp(classifier._log_proba(lens.features(table)))
            return np.exp(classifier._log_proba(classifier._features(lens.reach(table))))


def _cost_columns(model: BaseEstimator, X: Input) -> Columns:
    classifier = fitted_steps(model)[-1]
    if not (isinstance(classifier, CostClassifier) and classifier._table_.varies_by_row):
        return {}
    _, features = reach_classifier(model, X)
    return classifier._cost_columns(features)
