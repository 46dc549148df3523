"""Forests and boosted trees in one flat form, which needs neither library to predict."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import logit

from costspan.arrays import Array, Matrix, blocks, dense, is_sparse, require
from costspan.runtime.jit import compiled

_BLOCK = 512  # Rows that stay in the CPU's cache while every tree reads them.
_DISSENT = 0.02  # The share of votes that either class is granted at least.
LEAF = -1
"""Stands in a leaf for the feature."""


class Node(NamedTuple):
    """A row goes left if its ``feature`` is at most ``value``. A leaf's value is its output."""

    feature: int
    value: float
    left: int = 0
    right: int = 0


class Tree(NamedTuple):
    """The fields of a tree's nodes, an array for each. The root comes first."""

    feature: Array
    value: Array
    left: Array
    right: Array

    @classmethod
    def of(cls, nodes: Iterable[Node]) -> "Tree":
        return cls(*map(np.array, zip(*nodes, strict=True)))


@dataclass(frozen=True, repr=False)
class Trees:
    """A sum of trees, with their nodes end to end.

    If ``votes`` is set, the sum is a share of votes, and is reported as log odds.
    """

    stored_as: ClassVar[str] = "trees"

    roots: Array
    feature: Array
    value: Array
    children: Array
    votes: bool

    def __post_init__(self) -> None:
        n = len(self.value)
        require(self.value.shape == self.feature.shape == (n,), "tree nodes")
        require(self.children.shape == (n, 2) and self.roots.ndim == 1, "tree links")
        require(
            self.roots.dtype == self.feature.dtype == self.children.dtype == np.int32, "tree types"
        )
        require(self.value.dtype == np.float64 and (self.feature >= LEAF).all(), "tree nodes")
        require(((self.roots >= 0) & (self.roots < n)).all(), "tree roots")
        # Children that always come after their parent cannot form a cycle.
        inner = np.flatnonzero(self.feature >= 0)
        require(
            ((self.children[inner] > inner[:, None]) & (self.children[inner] < n)).all(),
            "tree links",
        )

    @classmethod
    def join(cls, trees: Iterable[Tree], factor: float, votes: bool) -> "Trees":
        """Add up trees whose leaves are multiplied by ``factor``."""
        trees = list(trees)
        nodes = Tree(*map(np.concatenate, zip(*trees, strict=True)))
        sizes = [len(tree.value) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        leaf = nodes.feature == LEAF
        children = np.column_stack([nodes.left, nodes.right]) + np.repeat(roots, sizes)[:, None]
        children[leaf] = 0
        return cls(
            roots=roots.astype(np.int32),
            feature=nodes.feature.astype(np.int32),
            value=np.where(leaf, factor * nodes.value, nodes.value).astype(float),
            children=children.astype(np.int32),
            votes=votes,
        )

    def __repr__(self) -> str:
        return f"<Trees: {len(self.roots):,} trees, {len(self.value):,} nodes>"

    def fits(self, width: int) -> bool:
        return bool(self.feature.max(initial=LEAF) < width)

    @cached_property
    def _used(self) -> tuple[Array, Array]:
        """The columns that some node reads, and the features renumbered to match."""
        columns = np.unique(np.r_[0, self.feature[self.feature >= 0]])
        renumbered = np.where(self.feature == LEAF, LEAF, np.searchsorted(columns, self.feature))
        return columns, renumbered.astype(np.int32)

    def scores(self, standard: Matrix, ranked: Matrix | None = None) -> Array:
        feature = self.feature
        if is_sparse(standard):  # Only the columns that are read are made dense.
            columns, feature = self._used
            standard = standard[:, columns]
        total = np.zeros(standard.shape[0])
        for rows in blocks(len(total), _BLOCK):
            X = np.ascontiguousarray(dense(standard[rows]))
            _descend(X, self.roots, feature, self.value, self.children, total[rows])
        return vote_odds(total) if self.votes else total


def vote_odds(share: Array) -> Array:
    """Log odds that stay finite when the trees are unanimous."""
    return logit(_DISSENT + (1 - 2 * _DISSENT) * share)


@compiled
def _descend(
    X: Array, roots: Array, feature: Array, value: Array, children: Array, out: Array
) -> None:
    """Walk all rows down a tree a level at a time, so that their memory reads overlap."""
    at, walking = np.empty(len(X), np.uint32), np.empty(len(X), np.uint32)
    for root in roots:
        for i in range(len(X)):
            at[i], walking[i] = root, i
        count = len(X) if feature[root] >= 0 else 0
        while count:
            still = 0
            for k in range(count):
                row = walking[k]
                node = at[row]
                right = X[row, np.uint32(feature[node])] > value[node]
                at[row] = children[node, np.uint32(right)]
                walking[still] = row
                still += feature[at[row]] >= 0
            count = still
        for i in range(len(X)):
            out[i] += value[at[i]]
