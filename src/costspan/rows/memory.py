"""What a model remembers in order to recognise its training rows."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import bdtrc

from costspan.arrays import Array, require
from costspan.rows.hashing import with_labels
from costspan.rows.record import Rows

_MOST_HASHES = 2**15  # A quarter of a megabyte.
_UNLIKELY = 1e-3
_STANDARD_ERRORS = 2


class Seen(NamedTuple):
    """How many of some rows were in training."""

    rows: int
    is_exact: bool = True

    def sentence(self, total: int, rows: str = "rows") -> str:
        count = f"{self.rows:,}" if self.is_exact else f"About {self.rows:,}"
        return f"{count} of these {total:,} {rows} were seen in training, which flatters the model."


@dataclass(frozen=True, repr=False)
class Memory:
    """Of too many hashes it keeps the lowest. They are a random sample, and so are the new rows
    whose hashes are as low, which makes the share of matches among those a fair estimate."""

    hashes: Array
    is_complete: bool
    chance: float
    """That a new row equals a training row by nature."""
    chance_error: float
    """Its standard error."""
    digest: int
    """The sum of all the hashes, which tells the whole table even where every row has equals."""

    def __post_init__(self) -> None:
        require(self.hashes.dtype == np.uint64 and self.hashes.ndim == 1, "hashes")
        require(len(self.hashes) and 0 <= self.chance <= 1 and self.chance_error >= 0, "hashes")

    def __repr__(self) -> str:
        return f"<Memory: {len(self.hashes):,} hashes>"

    @classmethod
    def of(cls, rows: Rows, hashes: Array) -> Self:
        labelled = with_labels(hashes, rows.codes)
        distinct, counts = np.unique(labelled[rows.weighted], return_counts=True)
        # Good and Turing's estimate of the chance of a new kind of row, with Esty's variance.
        total, once, twice = (int(n.sum()) for n in (counts, counts == 1, counts == 2))
        error = np.sqrt(once * (1 - once / total) + 2 * twice) / total
        is_natural = rows.copies is None
        return cls(
            hashes=distinct[:_MOST_HASHES].copy(),
            is_complete=len(distinct) <= _MOST_HASHES,
            chance=1 - once / total if is_natural else 0.0,
            chance_error=float(error) if is_natural else 0.0,
            digest=_digest(labelled[rows.weighted]),
        )

    def seen(self, rows: Rows, hashes: Array) -> Seen | None:
        """The rows with a training row's features and label, beyond those that chance explains.

        None if so many match by chance that training rows could hide among them.
        """
        labelled = with_labels(hashes, rows.codes)[rows.weighted]
        if _digest(labelled) == self.digest:
            return Seen(len(labelled))
        sample = labelled if self.is_complete else labelled[labelled <= self.hashes.max()]
        matches = int(np.isin(sample, self.hashes).sum())
        most_chance = min(self.chance + _STANDARD_ERRORS * self.chance_error, 1.0)
        if not matches or bdtrc(matches - 1, len(sample), most_chance) > _UNLIKELY:
            return Seen(0, self.is_complete) if self.chance < 0.5 else None
        share = (matches / len(sample) - self.chance) / (1 - self.chance)
        count = round(share * len(labelled))
        return Seen(count, is_exact=self.is_complete and count == matches)


def _digest(hashes: Array) -> int:
    return int(hashes.sum()) >> 11  # JSON's numbers have 53 bits.
