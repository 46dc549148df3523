"""Hold forests and boosted trees in one flat form, which needs no library to predict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import logit

from costspan.arrays import Array, Matrix, PickledWithoutCaches, require
from costspan.probability.tree_passes import LEAF, TreeScorer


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
        reached = np.r_[self.roots, self.children[self.feature != LEAF].ravel()]
        require(np.bincount(reached).max(initial=0) <= 1, "tree links")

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
        total = self._scorer.sums(standard)
        return vote_odds(total, self.smoothing) if self.votes else total

    @property
    def missing_right(self) -> Array:
        right = self.missing_go_right
        return np.zeros(len(self.value), bool) if right is None else right

    @cached_property
    def _scorer(self) -> TreeScorer:
        nodes = self.feature, self.value, self.children, self.missing_right
        return TreeScorer.from_nodes(self.roots, *nodes)


def vote_odds(share: Array, smoothing: float) -> Array:
    """Turn a share of votes into log odds that stay finite when the trees are unanimous."""
    return logit(smoothing + (1 - 2 * smoothing) * share)
