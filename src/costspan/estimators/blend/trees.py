"""Forests and boosted trees in one flat form, which needs neither library to predict."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from costspan.arrays import Array, Matrix, blocks, dense, is_sparse, require
from costspan.runtime.jit import compiled

_BLOCK = 512  # Rows that stay in the CPU's cache while every tree reads them.
Tree = tuple[Array, Array, Array, Array]
"""Each node's feature, value, left child and right child. A leaf's children are negative."""


@dataclass(frozen=True)
class Trees:
    """A sum of trees. A row goes left if its feature is at most the node's ``value``.

    A leaf has feature −1, and its ``value`` is its contribution. If ``votes`` is set, the sum is
    a share of votes, and is reported as log odds.
    """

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
        require(self.value.dtype == np.float64 and (self.feature >= -1).all(), "tree nodes")
        require(((self.roots >= 0) & (self.roots < n)).all(), "tree roots")
        # Children that always come after their parent cannot form a cycle.
        inner = np.flatnonzero(self.feature >= 0)
        require(
            ((self.children[inner] > inner[:, None]) & (self.children[inner] < n)).all(),
            "tree links",
        )

    @classmethod
    def join(cls, trees: Iterable[Tree], factor: float, votes: bool) -> "Trees":
        features, values, lefts, rights = zip(*trees, strict=True)
        sizes = [len(value) for value in values]
        roots = np.cumsum([0, *sizes[:-1]])
        children = np.column_stack([np.concatenate(lefts), np.concatenate(rights)])
        leaf, value = children[:, 0] < 0, np.concatenate(values).astype(float)
        return cls(
            roots.astype(np.int32),
            np.where(leaf, -1, np.concatenate(features)).astype(np.int32),
            np.where(leaf, factor * value, value),
            np.where(leaf[:, None], 0, children + np.repeat(roots, sizes)[:, None]).astype(
                np.int32
            ),
            votes,
        )

    def fits(self, width: int) -> bool:
        return bool(self.feature.max(initial=-1) < width)

    @cached_property
    def _used(self) -> tuple[Array, Array]:
        """The columns that some node reads, and the features renumbered to match."""
        columns = np.unique(np.r_[0, self.feature[self.feature >= 0]])
        renumbered = np.where(self.feature < 0, -1, np.searchsorted(columns, self.feature))
        return columns, renumbered.astype(np.int32)

    def scores(self, standard: Matrix, ranked: Matrix) -> Array:
        total, sparse = np.zeros(standard.shape[0]), is_sparse(standard)
        feature = self._used[1] if sparse else self.feature
        for rows in blocks(len(total), _BLOCK):
            X = dense(standard[rows][:, self._used[0]]) if sparse else standard[rows]
            _descend(
                np.ascontiguousarray(X), self.roots, feature, self.value, self.children, total[rows]
            )
        return vote_odds(total) if self.votes else total


def vote_odds(share: Array) -> Array:
    """Log odds that stay finite when the trees are unanimous."""
    return logit(0.02 + 0.96 * share)


def from_scikit_learn(tree: Any) -> Tree:
    leaf = tree.children_left < 0
    value = np.where(leaf, tree.value[:, 0, -1], tree.threshold)
    return tree.feature, value, tree.children_left, tree.children_right


def from_lightgbm(root: dict[str, Any]) -> Tree:
    nodes, lines = [root], []
    for node in nodes:  # The list grows as it is read, which is a breadth-first walk.
        if "split_feature" in node:
            lines.append((node["split_feature"], node["threshold"], len(nodes), len(nodes) + 1))
            nodes += [node["left_child"], node["right_child"]]
        else:
            lines.append((-1, node["leaf_value"], -1, -1))
    feature, value, left, right = map(np.array, zip(*lines, strict=True))
    return feature, value, left, right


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
