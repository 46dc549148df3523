"""Estimate Shapley values of the log odds, by walks from background rows to each row.

A walk replaces a background row's cells by the row's own, one at a time, and credits each column
with the change that it makes. The changes add up to the whole difference whatever their order. Each
order is also walked backwards, which makes the mean exact for effects of one or two columns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from costspan.arrays import Array, Features, blocks
from costspan.preprocessing.column_sampler import ColumnSampler

_CELLS = 2**21  # Bounds the memory for the rows that are scored together.
_ROUNDING = 1e-12  # A matrix product may round equal rows differently.
_SPARSE_ORDERS = 8


class Contributions(NamedTuple):
    """What each column adds to each row's log odds, which start from the ``baseline``."""

    columns: Array
    """Of shape (n_rows, n_columns)."""
    baseline: Array


@dataclass(frozen=True)
class Shapley:
    """Explains the log odds of a function that gives log probabilities."""

    log_proba: Callable[[Features], Array]
    background: Features | None
    """The rows that walks start from. None stands for the empty row of a sparse matrix."""

    def contributions(self, X: Features, favoured: Array) -> Contributions:
        """Explain the log odds of the classes that ``favoured`` marks for each row.

        ``favoured`` has shape (n_rows, n_classes).
        """
        if self.background is None:
            parts = list(map(self._of_sparse_row, _single_rows(X), favoured))
            return Contributions(*map(np.concatenate, zip(*parts, strict=True)))
        sampler = ColumnSampler(X).after(self.background)
        walks = _Walks(self.log_proba, sampler, len(sampler.values) - len(favoured))
        return walks.to_rows(favoured)

    def _of_sparse_row(self, row: csr_array, favoured: Array) -> Contributions:
        """Explain one sparse row. Only its entries can contribute, so only they are walked."""
        width = row.shape[1]
        entries = row.indices if row.nnz else np.zeros(1, int)

        def log_proba(cells: Features) -> Array:
            narrow = csr_array(cells)
            wide = narrow.data, entries[narrow.indices], narrow.indptr
            return self.log_proba(csr_array(wide, (narrow.shape[0], width)))

        empty_rows = np.zeros((_SPARSE_ORDERS, len(entries)))
        cells = row[:, entries].toarray()
        own = Shapley(log_proba, empty_rows).contributions(cells, favoured[None])
        columns = np.zeros((1, width))
        columns[:, entries] = own.columns
        return own._replace(columns=columns)


class _Walks:
    """The walks to the sampler's later rows. Two leave from each of its first ``starts`` rows."""

    def __init__(
        self, log_proba: Callable[[Features], Array], sampler: ColumnSampler, starts: int
    ) -> None:
        self._log_proba, self._sampler, self._starts = log_proba, sampler, starts
        self._width = width = sampler.values.shape[1]
        forward = np.random.default_rng(0).random((starts, width)).argsort(axis=1)
        self._orders = np.vstack([forward, forward[:, ::-1]])
        self._turns = self._orders.argsort(axis=1)
        self._origins = np.tile(np.arange(starts), 2)
        whole_rows = np.arange(starts)[:, None].repeat(width, axis=1)
        self._at_origins = log_proba(sampler.mix(whole_rows))[self._origins]

    def to_rows(self, favoured: Array) -> Contributions:
        rows = self._starts + np.arange(len(favoured))
        size = _CELLS // (self._orders.size * self._width)
        parts = [self._to_block(rows[own], favoured[own]) for own in blocks(len(rows), size)]
        return Contributions(*map(np.concatenate, zip(*parts, strict=True)))

    def _to_block(self, rows: Array, favoured: Array) -> Contributions:
        """Walk to some rows, skipping each step that would not change its cell."""
        values = self._sampler.values
        own = values[rows][:, self._orders]
        theirs = values[self._origins[:, None], self._orders]
        differs = (own != theirs) & ~(np.isnan(own) & np.isnan(theirs))
        row, walk, turn = np.nonzero(differs)

        at_origins = log_odds_for(self._at_origins, favoured[:, None])
        after = np.empty(len(row))
        for steps in blocks(len(row), _CELLS // self._width):
            is_own = self._turns[walk[steps]] <= turn[steps, None]
            sources = np.where(is_own, rows[row[steps], None], self._origins[walk[steps], None])
            log_proba = self._log_proba(self._sampler.mix(sources))
            after[steps] = log_odds_for(log_proba, favoured[row[steps]])

        is_first = np.diff(row * len(self._orders) + walk, prepend=-1) != 0
        changes = after - np.where(is_first, at_origins[row, walk], np.roll(after, 1))
        changes[np.abs(changes) <= _ROUNDING * np.maximum(np.abs(after), 1)] = 0.0
        credited = np.zeros((len(rows), self._width))
        np.add.at(credited, (row, self._orders[walk, turn]), changes)
        return Contributions(credited / len(self._orders), at_origins.mean(axis=1))


def log_odds_for(log_proba: Array, favoured: Array) -> Array:
    """Return the log odds of the marked classes, which run along the last axis."""
    marked = np.logaddexp.reduce(np.where(favoured, log_proba, -np.inf), axis=-1)
    others = np.logaddexp.reduce(np.where(favoured, -np.inf, log_proba), axis=-1)
    return marked - others


def _single_rows(X: Features) -> list[csr_array]:
    rows = csr_array(X, copy=True)
    rows.sum_duplicates()
    return [rows[k : k + 1] for k in range(rows.shape[0])]
