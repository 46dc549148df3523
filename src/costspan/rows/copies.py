"""Telling rows that were copied from rows that are equal by nature.

A model that is tested on a copy of a training row looks better than it is. But where the columns
allow few rows, new rows will equal old ones too, and keeping those apart would make it look worse.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array

from costspan.arrays import Array, Matrix, is_sparse
from costspan.rows.hashing import row_hashes, with_labels
from costspan.rows.record import Rows

_LEAST_SHARE = 0.02  # Of a class. Fewer copies move no estimate by much.
_LEAST_COPIES = 5
_LEAST_DISTINCT = 20  # Fewer different rows are as good as one column's categories.
_FAR = 5  # How many times more, or less, than chance would give.
_COMMON = 0.01  # Of all rows.


def with_copies(rows: Rows, cells: Matrix, hashes: Array) -> Rows:
    """The rows with their ``copies`` noted, if some class has far more than chance explains."""
    counted = rows.weighted
    codes = rows.codes[counted]
    _, kinds, sizes = np.unique(hashes[counted], return_inverse=True, return_counts=True)
    if not _LEAST_DISTINCT <= len(sizes) < len(counted):
        return rows
    _, first, alike, alike_sizes = np.unique(
        with_labels(hashes[counted], codes),
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    equals = sizes[kinds]
    is_mixed = alike_sizes[alike] < equals
    # A common row that comes with several labels is a category, such as "nothing is known".
    is_category = is_mixed & (equals > _COMMON * len(counted))
    originals = np.where(is_category, counted, counted[first][alike])

    def is_copied(code: int) -> bool:
        own = codes == code
        members, distinct = counted[own], first[own[first]]
        return (
            (originals[own] != members).sum() >= max(_LEAST_COPIES, _LEAST_SHARE * len(members))
            and _labels_agree(equals[distinct], is_mixed[distinct], share=own.mean())
            and _repeats_per_row(hashes[members])
            > _FAR * _repeats_per_row(row_hashes(_shuffled(cells[members])))
        )

    if not any(map(is_copied, np.unique(codes))):
        return rows
    copies = np.arange(len(rows))
    copies[counted] = originals
    return replace(rows, copies=copies)


def _labels_agree(sizes: Array, is_mixed: Array, share: float) -> bool:
    """A copy has its original's label, whereas rows that are equal by nature often differ in it.

    For the sets of equal rows that hold a class, which has this share of all rows.
    """
    pure_by_chance = share**sizes / (1 - (1 - share) ** sizes)
    return bool(_FAR * is_mixed.sum() <= np.sum(1 - pure_by_chance))


def _repeats_per_row(hashes: Array) -> float:
    return len(hashes) / len(np.unique(hashes)) - 1


def _shuffled(cells: Matrix) -> Matrix:
    """Each column in an order of its own, so that rows are equal by chance alone."""
    rng, (count, width) = np.random.default_rng(0), cells.shape
    if not is_sparse(cells):
        return rng.permuted(cells, axis=0)
    entries = cells.tocoo()
    turns = rng.choice(np.arange(count), width)[entries.col]
    moved = (rng.permutation(count)[entries.row] + turns) % count
    return coo_array((entries.data, (moved, entries.col)), cells.shape)
