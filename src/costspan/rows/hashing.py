"""A hash for each row of a matrix. Model files hold these, so the function must never change."""

import numpy as np

from costspan.arrays import Array, Matrix, blocks, is_sparse

_CELLS = 2**16  # Worked on at a time, which keeps them in the processor's cache.
_DROPPED_BITS = 16  # Of a number's 52. Parsers and matrix products differ in the last few.


def row_hashes(cells: Matrix) -> Array:
    """The sum of a hash for each cell. A zero adds nothing, so sparse and dense rows agree."""
    count, width = cells.shape
    hashes = np.zeros(count, np.uint64)
    if is_sparse(cells):
        entries = cells.tocoo()
        np.add.at(hashes, entries.row, _cell_hashes(entries.data, entries.col))
    else:
        for rows in blocks(count, _CELLS // max(width, 1)):
            hashes[rows] = _cell_hashes(cells[rows], np.arange(width)).sum(axis=1)
    return hashes


def with_labels(hashes: Array, codes: Array) -> Array:
    """Hashes that differ also where only the labels do."""
    return _mixed(hashes + _mixed(codes.astype(np.uint64) + 1))


def _cell_hashes(values: Array, columns: Array) -> Array:
    numbers = values.astype(np.float64) + 0.0  # That turns -0 into 0.
    numbers[np.isnan(numbers)] = np.nan  # Gaps come with several patterns of bits.
    rounded = (numbers.view(np.uint64) + 2 ** (_DROPPED_BITS - 1)) >> _DROPPED_BITS
    return _mixed(_mixed(rounded) * (_mixed(columns.astype(np.uint64) + 1) | 1))


def _mixed(words: Array) -> Array:
    """SplitMix64's scrambling, which leaves zero as it is."""
    words = (words ^ (words >> 30)) * 0xBF58476D1CE4E5B9
    words = (words ^ (words >> 27)) * 0x94D049BB133111EB
    return words ^ (words >> 31)
