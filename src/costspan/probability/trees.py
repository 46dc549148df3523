"""Forests and boosted trees in one flat form, which needs no library to predict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import logit

from costspan.arrays import Array, Matrix, blocks, dense, require
from costspan.runtime.jit import compiled

_BLOCK = 512  # Rows that stay in the CPU's cache while every tree reads them.
_LOWEST = np.finfo(np.float32).min
LEAF = -1
"""Stands in a leaf for the feature."""


class _Walk(NamedTuple):
    """Trees as they are walked: a row takes a node's second child if it is above the cut.

    A gap is made the lowest number. So a node whose gaps go right reads its feature negated.
    """

    columns: Array
    signs: Array
    reads: Array
    """Each node's place among those signed columns, or ``LEAF``."""
    cuts: Array
    children: Array


@dataclass(frozen=True, repr=False)
class Trees:
    """A sum of trees, with their nodes end to end.

    A row goes left if its ``feature`` is at most ``value``. A leaf's value is its output. If
    ``votes`` is set, the sum is a share of votes, and is reported as log odds.
    """

    stored_as: ClassVar[str] = "trees"

    roots: Array
    feature: Array
    value: Array
    children: Array
    votes: bool
    gaps_go_right: Array | None = None
    """For each node. Trees of release 0.1.0 meet no gaps."""
    dissent: float = 0.02
    """The share of votes that either class is granted at least."""

    def __post_init__(self) -> None:
        n = len(self.value)
        require(self.value.shape == self.feature.shape == self._right.shape == (n,), "tree nodes")
        require(self.children.shape == (n, 2) and self.roots.ndim == 1, "tree links")
        require(
            self.roots.dtype == self.feature.dtype == self.children.dtype == np.int32, "tree types"
        )
        require(self.value.dtype == np.float64 and (self.feature >= LEAF).all(), "tree nodes")
        require(self._right.dtype == bool and 0 < self.dissent < 0.5, "tree nodes")
        require(((self.roots >= 0) & (self.roots < n)).all(), "tree roots")
        # Children that always come after their parent cannot form a cycle.
        follow = (self.children > np.arange(n)[:, None]) & (self.children < n)
        require((follow | (self.feature == LEAF)[:, None]).all(), "tree links")

    @classmethod
    def mean(cls, parts: Sequence["Trees"]) -> "Trees":
        """The trees of all parts, each of which counts alike."""
        starts = np.cumsum([0, *(len(part.value) for part in parts[:-1])], dtype=np.int32)
        placed = list(zip(parts, starts, strict=True))
        feature = np.concatenate([part.feature for part in parts])
        value = np.concatenate([part.value for part in parts])
        return replace(
            parts[0],
            roots=np.concatenate([part.roots + start for part, start in placed]),
            feature=feature,
            value=np.where(feature == LEAF, value / len(parts), value),
            children=np.concatenate([part.children + start for part, start in placed]),
            gaps_go_right=np.concatenate([part._right for part in parts]),
        )

    def reading(self, columns: Array) -> "Trees":
        """For a wider matrix, of which these trees were grown on ``columns``."""
        return replace(self, feature=np.append(columns, LEAF).astype(np.int32)[self.feature])

    def __repr__(self) -> str:
        return f"<Trees: {len(self.roots):,} trees, {len(self.value):,} nodes>"

    def fits(self, width: int) -> bool:
        return bool(self.feature.max(initial=LEAF) < width)

    def scores(self, standard: Matrix, ranked: Matrix | None = None) -> Array:
        walk, total = self._walk, np.zeros(standard.shape[0])
        for rows in blocks(len(total), _BLOCK):
            X = np.fmax(dense(standard[rows][:, walk.columns]) * walk.signs, _LOWEST, order="C")
            _descend(X, self.roots, walk.reads, walk.cuts, walk.children, self.value, total[rows])
        return vote_odds(total, self.dissent) if self.votes else total

    @property
    def _right(self) -> Array:
        right = self.gaps_go_right
        return np.zeros(len(self.value), bool) if right is None else right

    @cached_property
    def _walk(self) -> _Walk:
        inner, right = self.feature != LEAF, self._right
        signed, places = np.unique((2 * self.feature + right)[inner], return_inverse=True)
        reads = np.full(len(inner), LEAF, np.int32)
        reads[inner] = places
        # Features are single precision, so a cut that is rounded down parts them in the same way.
        cuts = self.value.astype(np.float32)
        cuts = np.where(cuts > self.value, np.nextafter(cuts, _LOWEST), cuts)
        return _Walk(
            columns=signed // 2,
            signs=np.where(signed % 2, -1, 1).astype(np.float32),
            reads=reads,
            cuts=np.where(right, np.nextafter(-cuts, _LOWEST), cuts),
            children=np.where(right[:, None], self.children[:, ::-1], self.children),
        )


def vote_odds(share: Array, dissent: float) -> Array:
    """Log odds that stay finite when the trees are unanimous."""
    return logit(dissent + (1 - 2 * dissent) * share)


@compiled
def _descend(
    X: Array, roots: Array, reads: Array, cuts: Array, children: Array, value: Array, out: Array
) -> None:
    """Walk all rows down a tree a level at a time, so that their memory reads overlap."""
    at, walking = np.empty(len(X), np.uint32), np.empty(len(X), np.uint32)
    for root in roots:
        for i in range(len(X)):
            at[i], walking[i] = root, i
        count = len(X) if reads[root] >= 0 else 0
        while count:
            still = 0
            for k in range(count):
                row = walking[k]
                node = at[row]
                is_above = X[row, np.uint32(reads[node])] > cuts[node]
                at[row] = child = np.uint32(children[node, np.uint32(is_above)])
                walking[np.uint32(still)] = row
                still += reads[child] >= 0
            count = still
        for i in range(len(X)):
            out[i] += value[at[i]]
