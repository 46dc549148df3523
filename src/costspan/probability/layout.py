"""From typed columns to the features that the members read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costspan.arrays import Array, require
from costspan.io.codes import CategoryCode, Codes
from costspan.probability.tallies import Tallies
from costspan.probability.uncached import PickledWithoutCaches

NUMBER, GAP = -2, -3
"""In ``Layout.levels``: the number itself, with its gaps; and whether it is a gap."""
_FEW = 16  # More categories than this are tallied, and only the common ones get an indicator.
_COMMON = 0.02


@dataclass(frozen=True, repr=False)
class Layout(PickledWithoutCaches):
    """Each feature's typed column, and its level: ``NUMBER``, ``GAP`` or a category to indicate.

    The features of the tallies come after those.
    """

    width: int
    columns: Array
    levels: Array
    tallies: Tallies | None = None

    def __post_init__(self) -> None:
        require(self.columns.dtype == self.levels.dtype == np.int64, "layout")
        require(self.columns.ndim == 1 and self.columns.shape == self.levels.shape, "layout")
        require(((self.columns >= 0) & (self.columns < self.width)).all(), "layout")
        require(self.tallies is None or (self.tallies.pairs < self.width).all(), "layout")

    @classmethod
    def of(cls, codes: Codes) -> "Layout":
        """As yet without tallies."""
        levels = [
            _indicated(code) if isinstance(code, CategoryCode) else [NUMBER, GAP][: code._size]
            for code in codes.values()
        ]
        columns = np.arange(len(codes), dtype=np.int64).repeat(list(map(len, levels)))
        return cls(len(codes), columns, np.array([k for own in levels for k in own], np.int64))

    def __repr__(self) -> str:
        return f"<Layout: {self.size:,} features from {self.width:,} columns>"

    @property
    def size(self) -> int:
        return len(self.columns) + (2 * len(self.tallies.pairs) if self.tallies else 0)

    def features(self, values: Array) -> Array:
        features = values[:, self.columns]
        gaps, indicators = self._marks
        features[:, gaps] = np.isnan(features[:, gaps])
        features[:, indicators] = features[:, indicators] == self.levels[indicators]
        return np.hstack([features, self.tallies.of(values)]) if self.tallies else features

    @cached_property
    def _marks(self) -> tuple[Array, Array]:
        return np.flatnonzero(self.levels == GAP), np.flatnonzero(self.levels >= 0)


def tallied_columns(codes: Codes) -> list[int]:
    return [
        j
        for j, code in enumerate(codes.values())
        if isinstance(code, CategoryCode) and _is_large(code)
    ]


def _is_large(code: CategoryCode) -> bool:
    return len(code.keys) > min(_FEW, code.width)


def _indicated(code: CategoryCode) -> list[int]:
    if _is_large(code):
        return np.flatnonzero(code.counts[: code.width] >= _COMMON * code.counts.sum()).tolist()
    # One indicator tells two apart. It is the rarer one's, so an unseen value counts as the usual.
    return [1] if len(code.keys) == 2 else list(range(len(code.keys)))
