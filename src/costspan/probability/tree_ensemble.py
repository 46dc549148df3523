"""Hold forests and boosted trees in one flat form, which needs no library to predict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import logit

from costspan.arrays import Array, Matrix, PickledWithoutCaches, blocks, dense, require
from costspan.runtime.jit import compiled

_BLOCK = 256  # Rows that stay in the CPU's cache while every tree reads them.
_LOWEST = np.finfo(np.float32).min
_NODE = np.dtype([("reads", "i4"), ("cut", "f4"), ("children", "u4", 2)], align=True)
LEAF = -1
"""The feature of a node that is a leaf."""


class _Walk(NamedTuple):
    """Trees in the form in which they are walked: a row above a node's cut takes its second child.

    A missing value is replaced by the lowest float. So a node that sends missing values right reads
    its feature negated.
    """

    columns: Array
    signs: Array
    nodes: Array
    """For each node, the index of its signed column or ``LEAF``, its cut, and its children."""


@dataclass(frozen=True, repr=False)
class Trees(PickledWithoutCaches):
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
    missing_go_right: Array | None = None
    """Whether each node sends a missing value right. It is None in release 0.1.0."""
    smoothing: float = 0.02
    """The least share of the votes that either class is granted."""

    def __post_init__(self) -> None:
        n = len(self.value)
        shapes = {self.value.shape, self.feature.shape, self.missing_right.shape}
        require(shapes == {(n,)}, "tree nodes")
        require(self.children.shape == (n, 2) and self.roots.ndim == 1, "tree links")
        indices = self.roots, self.feature, self.children
        require(all(array.dtype == np.int32 for array in indices), "tree types")
        require(self.value.dtype == np.float64 and (self.feature >= LEAF).all(), "tree nodes")
        require(self.missing_right.dtype == bool and 0 < self.smoothing < 0.5, "tree nodes")
        require(((self.roots >= 0) & (self.roots < n)).all(), "tree roots")
        # Children that always come after their parent cannot form a cycle.
        follow = (self.children > np.arange(n)[:, None]) & (self.children < n)
        require((follow | (self.feature == LEAF)[:, None]).all(), "tree links")

    @classmethod
    def mean(cls, parts: Sequence["Trees"]) -> "Trees":
        """Join ensembles into one that gives the mean of their outputs."""
        starts = np.cumsum([0, *(len(part.value) for part in parts[:-1])], dtype=np.int32)
        shifted = list(zip(parts, starts, strict=True))
        feature = np.concatenate([part.feature for part in parts])
        value = np.concatenate([part.value for part in parts])
        return replace(
            parts[0],
            roots=np.concatenate([part.roots + start for part, start in shifted]),
            feature=feature,
            value=np.where(feature == LEAF, value / len(parts), value),
            children=np.concatenate([part.children + start for part, start in shifted]),
            missing_go_right=np.concatenate([part.missing_right for part in parts]),
        )

    def thinned(self, step: int) -> "Trees":
        """Keep every ``step``-th tree of an ensemble that is a mean of trees stored in order."""
        roots, sizes = self.roots[::step], np.diff(self.roots, append=len(self.value))[::step]
        starts = (np.cumsum(sizes) - sizes).astype(np.int32)
        moved = (roots - starts).repeat(sizes)
        nodes = np.arange(len(moved)) + moved
        feature, value = self.feature[nodes], self.value[nodes]
        return replace(
            self,
            roots=starts,
            feature=feature,
            value=np.where(feature == LEAF, value * (len(self.roots) / len(roots)), value),
            children=self.children[nodes] - moved[:, None],
            missing_go_right=self.missing_right[nodes],
        )

    def reading(self, columns: Array) -> "Trees":
        """Renumber the features for a wider matrix, in which they are the ``columns``."""
        return replace(self, feature=np.append(columns, LEAF).astype(np.int32)[self.feature])

    def __repr__(self) -> str:
        return f"<Trees: {len(self.roots):,} trees, {len(self.value):,} nodes>"

    def fits(self, width: int) -> bool:
        return bool(self.feature.max(initial=LEAF) < width)

    def scores(self, standard: Matrix, ranked: Matrix | None = None) -> Array:
        walk, total = self._walk, np.zeros(standard.shape[0])
        for rows in blocks(len(total), _BLOCK):
            X = np.fmax(dense(standard[rows][:, walk.columns]) * walk.signs, _LOWEST, order="C")
            _descend(X, self.roots, walk.nodes, self.value, total[rows])
        return vote_odds(total, self.smoothing) if self.votes else total

    @property
    def missing_right(self) -> Array:
        right = self.missing_go_right
        return np.zeros(len(self.value), bool) if right is None else right

    @cached_property
    def _walk(self) -> _Walk:
        inner, right = self.feature != LEAF, self.missing_right
        signed, indices = np.unique((2 * self.feature + right)[inner], return_inverse=True)
        nodes = np.empty(len(inner), _NODE)
        nodes["reads"][inner], nodes["reads"][~inner] = indices, LEAF
        # Features are single precision, so a cut that is rounded down parts them in the same way.
        cuts = self.value.astype(np.float32)
        cuts = np.where(cuts > self.value, np.nextafter(cuts, _LOWEST), cuts)
        nodes["cut"] = np.where(right, np.nextafter(-cuts, _LOWEST), cuts)
        nodes["children"] = np.where(right[:, None], self.children[:, ::-1], self.children)
        return _Walk(signed // 2, np.where(signed % 2, -1, 1).astype(np.float32), nodes)


def vote_odds(share: Array, smoothing: float) -> Array:
    """Turn a share of votes into log odds that stay finite when the trees are unanimous."""
    return logit(smoothing + (1 - 2 * smoothing) * share)


@compiled
def _descend(X: Array, roots: Array, nodes: Array, value: Array, out: Array) -> None:
    """Take many walks a level at a time, so that their memory reads overlap.

    A walk is one row in one tree. With few rows, several trees are therefore walked together.
    """
    together = _BLOCK // len(X)
    at, walking = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    row_of = np.empty(_BLOCK, np.uint32)
    for walk in range(_BLOCK):
        row_of[walk] = walk % len(X)
    for first in range(0, len(roots), together):
        walks = count = 0
        for root in roots[first : first + together]:
            for _ in range(len(X)):
                at[np.uint32(walks)], walking[np.uint32(count)] = root, walks
                walks += 1
                count += nodes[root].reads != LEAF
        while count:
            still = 0
            for k in range(count):
                own = walking[k]
                node = nodes[at[own]]
                is_above = X[row_of[own], np.uint32(node.reads)] > node.cut
                at[own] = child = node.children[np.uint32(is_above)]
                walking[np.uint32(still)] = own
                still += nodes[child].reads != LEAF
            count = still
        for walk in range(walks):
            out[row_of[walk]] += value[at[walk]]
