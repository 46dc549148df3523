"""Recognise duplicate rows, and rows that a model was trained on, by their hashes.

A model that is tested on a duplicate of a training row looks better than it is. But where the
columns allow few distinct rows, new rows will equal old ones too, and keeping equal rows apart
would make the model look worse. So rows count as duplicates only if chance cannot explain them.

Model files hold these hashes, so :func:`row_hashes` must never change.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.special import bdtrc

from costspan.arrays import Array, Matrix, blocks, is_sparse, require
from costspan.model_selection.rows import Rows

_CELLS = 2**16  # Worked on at a time, which keeps them in the processor's cache.
_DROPPED_BITS = 16  # Of a number's 52. Parsers and matrix products differ in the last few.

_LEAST_SHARE = 0.02  # Of a class. Fewer duplicates move no estimate by much.
_LEAST_COPIES = 5
_LEAST_DISTINCT = 20  # Fewer different rows are as good as one column's categories.
_FAR = 5  # How many times more, or less, than chance would give.
_COMMON = 0.01  # Of all rows.

_MOST_HASHES = 2**15  # A quarter of a megabyte.
_UNLIKELY = 1e-3
_STANDARD_ERRORS = 2


def row_hashes(cells: Matrix) -> Array:
    """Sum a hash of each row's cells. A zero adds nothing, so sparse and dense rows agree."""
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
    numbers[np.isnan(numbers)] = np.nan  # Missing values come with several patterns of bits.
    rounded = (numbers.view(np.uint64) + 2 ** (_DROPPED_BITS - 1)) >> _DROPPED_BITS
    return _mixed(_mixed(rounded) * (_mixed(columns.astype(np.uint64) + 1) | 1))


def _mixed(words: Array) -> Array:
    """SplitMix64's scrambling, which leaves zero as it is."""
    words = (words ^ (words >> 30)) * 0xBF58476D1CE4E5B9
    words = (words ^ (words >> 27)) * 0x94D049BB133111EB
    return words ^ (words >> 31)


def mark_duplicates(rows: Rows, cells: Matrix, hashes: Array) -> Rows:
    """Record the rows' ``duplicates``, if some class has far more than chance explains."""
    counted = rows.weighted
    codes = rows.codes[counted]
    _, kinds, sizes = np.unique(hashes[counted], return_inverse=True, return_counts=True)
    if not _LEAST_DISTINCT <= len(sizes) < len(counted):
        return rows
    _, first, alike, alike_sizes = np.unique_all(with_labels(hashes[counted], codes))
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
    duplicates = np.arange(len(rows))
    duplicates[counted] = originals
    return replace(rows, duplicates=duplicates)


def _labels_agree(sizes: Array, is_mixed: Array, share: float) -> bool:
    """Tell whether equal rows share their label far more often than chance explains.

    A copy has its original's label, whereas rows that are equal by nature often differ in it. The
    arrays describe the sets of equal rows that hold one class, which has ``share`` of all rows.
    """
    pure_by_chance = share**sizes / (1 - (1 - share) ** sizes)
    return bool(_FAR * is_mixed.sum() <= np.sum(1 - pure_by_chance))


def _repeats_per_row(hashes: Array) -> float:
    return len(hashes) / len(np.unique(hashes)) - 1


def _shuffled(cells: Matrix) -> Matrix:
    """Shuffle each column separately, so that rows are equal by chance alone."""
    rng, (count, width) = np.random.default_rng(0), cells.shape
    if not is_sparse(cells):
        return rng.permuted(cells, axis=0)
    entries = cells.tocoo()
    turns = rng.choice(np.arange(count), width)[entries.col]
    moved = (rng.permutation(count)[entries.row] + turns) % count
    return coo_array((entries.data, (moved, entries.col)), cells.shape)


class TrainingOverlap(NamedTuple):
    """How many of some rows were seen in training."""

    rows: int
    is_exact: bool = True

    def sentence(self, total: int, rows: str = "rows") -> str:
        count = f"{self.rows:,}" if self.is_exact else f"About {self.rows:,}"
        return f"{count} of these {total:,} {rows} were seen in training, which flatters the model."


@dataclass(frozen=True, repr=False)
class TrainingFingerprint:
    """The hashes of the labelled training rows, by which a model recognises them later.

    Of too many hashes it keeps the lowest. They are a random sample, and so are the new rows whose
    hashes are as low, which makes the share of matches among those a fair estimate.
    """

    hashes: Array
    is_complete: bool
    chance: float
    """The chance that a new row equals some training row without being a duplicate."""
    chance_error: float
    """The standard error of that chance."""
    digest: int
    """The sum of all the hashes, which identifies the whole table even if rows repeat."""

    def __post_init__(self) -> None:
        require(self.hashes.dtype == np.uint64 and self.hashes.ndim == 1, "hashes")
        require(len(self.hashes) and 0 <= self.chance <= 1 and self.chance_error >= 0, "hashes")

    def __repr__(self) -> str:
        return f"<TrainingFingerprint: {len(self.hashes):,} hashes>"

    @classmethod
    def from_rows(cls, rows: Rows, hashes: Array) -> Self:
        labelled = _with_own_labels(hashes, rows)[rows.cost_weight > 0]
        distinct, counts = np.unique(labelled, return_counts=True)
        # Good and Turing's estimate of the chance of a new kind of row, with Esty's variance.
        total, once, twice = (int(n.sum()) for n in (counts, counts == 1, counts == 2))
        error = np.sqrt(once * (1 - once / total) + 2 * twice) / total
        is_natural = rows.duplicates is None
        return cls(
            hashes=distinct[:_MOST_HASHES].copy(),
            is_complete=len(distinct) <= _MOST_HASHES,
            chance=1 - once / total if is_natural else 0.0,
            chance_error=float(error) if is_natural else 0.0,
            digest=_digest(labelled),
        )

    def seen(self, rows: Rows, hashes: Array) -> TrainingOverlap | None:
        """Count the rows with a training row's features and label, beyond what chance explains.

        Return None if so many match by chance that training rows could hide among them.
        """
        labelled = _with_own_labels(hashes, rows)[rows.cost_weight > 0]
        if _digest(labelled) == self.digest:
            return TrainingOverlap(len(labelled))
        sample = labelled if self.is_complete else labelled[labelled <= self.hashes.max()]
        matches = int(np.isin(sample, self.hashes).sum())
        most_chance = min(self.chance + _STANDARD_ERRORS * self.chance_error, 1.0)
        if not matches or bdtrc(matches - 1, len(sample), most_chance) > _UNLIKELY:
            return TrainingOverlap(0, self.is_complete) if self.chance < 0.5 else None
        share = (matches / len(sample) - self.chance) / (1 - self.chance)
        count = round(share * len(labelled))
        return TrainingOverlap(count, is_exact=self.is_complete and count == matches)

    def are_new(self, rows: Rows, hashes: Array) -> Array:
        """Mark the rows that training surely did not have, with their label or with any other.

        Rows can also match by chance, so ask this only if :meth:`seen` has found training rows.
        """
        codes = np.arange(len(rows.classes) + 1)[:, None]
        is_new = ~np.isin(with_labels(hashes, codes), self.hashes).any(axis=0)
        return is_new & (self.is_complete | (_with_own_labels(hashes, rows) <= self.hashes.max()))


def _with_own_labels(hashes: Array, rows: Rows) -> Array:
    """Join the hashes with the rows' labels. Having no true label counts as one more class."""
    return with_labels(hashes, np.where(rows.has_label, rows.codes, len(rows.classes)))


def _digest(hashes: Array) -> int:
    return int(hashes.sum()) >> 11  # JSON's numbers have 53 bits.
