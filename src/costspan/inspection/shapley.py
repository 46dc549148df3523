"""Estimate Shapley values, such as those of the log odds, by walks from background rows.

A walk replaces a background row's cells by the row's own, one at a time, and credits each column
with the change that it makes. The changes add up to the whole difference whatever their order. Each
order is also walked backwards, which makes the mean exact for effects of one or two columns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from costspan.arrays import Array, Features, blocks
from costspan.preprocessing.column_sampler import ColumnSampler

_CELLS = 2**21  # Bounds the memory for the rows that are scored together.
_ROUNDING = 1e-12  # A matrix product may round equal rows differently.
_SPARSE_ORDERS = 8

Value: TypeAlias = Callable[[Array, Array, Array], Array]
"""The quantity that is explained, for rows on the way. It is worked out from their log
probabilities, from their amounts, and from the index of the row that each is on the way to."""


class Contributions(NamedTuple):
    """What each column adds to each row's value, which starts from the ``baseline``."""

    columns: Array
    """Of shape (n_rows, n_columns + n_amounts)."""
    baseline: Array


@dataclass(frozen=True)
class Shapley:
    """Explains a value that depends on a model's log probabilities.

    The value may also read *amounts*: further columns, of numbers, that the model does not get.
    """

    log_proba: Callable[[Features], Array]
    background: Features | None
    """The rows that walks start from. None stands for the empty row of a sparse matrix."""

    def contributions(
        self, X: Features, value: Value, amounts: Array | None = None
    ) -> Contributions:
        """Explain each row of X. ``amounts`` has the background's rows, and below them X's."""
        if self.background is None:
            parts = [self._of_sparse_row(row, k, value) for k, row in enumerate(_single_rows(X))]
            return Contributions(*map(np.concatenate, zip(*parts, strict=True)))
        sampler = ColumnSampler(X).after(self.background)
        starts = len(ColumnSampler(self.background).values)
        amounts = np.empty((len(sampler.values), 0)) if amounts is None else amounts
        return _Walks(self.log_proba, value, sampler, amounts, starts).to_rows()

    def _of_sparse_row(self, row: csr_array, index: int, value: Value) -> Contributions:
        """Explain one sparse row. Only its entries can contribute, so only they are walked."""
        width = row.shape[1]
        entries = row.indices if row.nnz else np.zeros(1, int)

        def log_proba(cells: Features) -> Array:
            narrow = csr_array(cells)
            wide = narrow.data, entries[narrow.indices], narrow.indptr
            return self.log_proba(csr_array(wide, (narrow.shape[0], width)))

        def own_value(log_proba: Array, amounts: Array, rows: Array) -> Array:
            return value(log_proba, amounts, rows + index)

        empty_rows = np.zeros((_SPARSE_ORDERS, len(entries)))
        own = Shapley(log_proba, empty_rows).contributions(row[:, entries].toarray(), own_value)
        columns = np.zeros((1, width))
        columns[:, entries] = own.columns
        return own._replace(columns=columns)


class _Walks:
    """The walks to the sampler's later rows. Two leave from each of its first ``starts`` rows."""

    def __init__(
        self,
        log_proba: Callable[[Features], Array],
        value: Value,
        sampler: ColumnSampler,
        amounts: Array,
        starts: int,
    ) -> None:
        self._log_proba, self._value, self._sampler = log_proba, value, sampler
        self._amounts, self._starts, self._read = amounts, starts, sampler.values.shape[1]
        self._cells = np.hstack([sampler.values, amounts])
        self._width = self._cells.shape[1]
        forward = np.random.default_rng(0).random((starts, self._width)).argsort(axis=1)
        self._orders = np.vstack([forward, forward[:, ::-1]])
        self._turns = self._orders.argsort(axis=1)
        self._origins = np.tile(np.arange(starts), 2)
        whole_rows = np.arange(starts)[:, None].repeat(self._read, axis=1)
        self._at_origins = log_proba(sampler.mix(whole_rows))

    def to_rows(self) -> Contributions:
        rows = np.arange(self._starts, len(self._cells))
        size = _CELLS // (self._orders.size * self._width)
        parts = [self._to_block(rows[own]) for own in blocks(len(rows), size)]
        return Contributions(*map(np.concatenate, zip(*parts, strict=True)))

    def _to_block(self, rows: Array) -> Contributions:
        """Walk to some rows, skipping each step that would not change its cell."""
        own = self._cells[rows][:, self._orders]
        theirs = self._cells[self._origins[:, None], self._orders]
        differs = (own != theirs) & ~(np.isnan(own) & np.isnan(theirs))
        row, walk, turn = np.nonzero(differs)

        origins, ends = np.tile(self._origins, len(rows)), rows.repeat(len(self._origins))
        at_origins = self._value(
            self._at_origins[origins], self._amounts[origins], ends - self._starts
        ).reshape(len(rows), -1)
        after = np.empty(len(row))
        for steps in blocks(len(row), _CELLS // self._width):
            is_own, ends = self._turns[walk[steps]] <= turn[steps, None], rows[row[steps]]
            sources = np.where(is_own, ends[:, None], self._origins[walk[steps], None])
            log_proba = self._log_proba(self._sampler.mix(sources[:, : self._read]))
            amounts = np.take_along_axis(self._amounts, sources[:, self._read :], axis=0)
            after[steps] = self._value(log_proba, amounts, ends - self._starts)

        is_first = np.diff(row * len(self._orders) + walk, prepend=-1) != 0
        changes = after - np.where(is_first, at_origins[row, walk], np.roll(after, 1))
        sizes = np.maximum(np.abs(after), np.abs(at_origins).max(axis=1)[row])
        changes[np.abs(changes) <= _ROUNDING * sizes] = 0.0
        credited = np.zeros((len(rows), self._width))
        np.add.at(credited, (row, self._orders[walk, turn]), changes)
        return Contributions(credited / len(self._orders), at_origins.mean(axis=1))


def log_odds_for(favoured: Array) -> Value:
    """Return the value that is the log odds of the classes that ``favoured`` marks."""

    def log_odds(log_proba: Array, amounts: Array, rows: Array) -> Array:
        marked = np.logaddexp.reduce(log_proba[:, favoured], axis=1)
        return marked - np.logaddexp.reduce(log_proba[:, ~favoured], axis=1)

    return log_odds


def _single_rows(X: Features) -> list[csr_array]:
    rows = csr_array(X, copy=True)
    rows.sum_duplicates()
    return [rows[k : k + 1] for k in range(rows.shape[0])]
