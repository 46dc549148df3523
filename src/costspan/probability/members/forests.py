"""The default's random forest and extra trees."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array
from costspan.probability.members.tree_growing import (
    Binned,
    Nodes,
    TrainingData,
    TreeParams,
    add_votes,
    draw_rows,
    grow,
)
from costspan.probability.task import Learner, MemberModel, Task, TrainedMember
from costspan.probability.tree_ensemble import LEAF, Trees, vote_odds
from costspan.runtime.parallel import checkpoint, on_threads

_MOST_DRAWN = 6000  # Rows of each class for a tree, which bounds the time to grow it.
_SMOOTHING = 0.05  # Of the rarer class's share among the drawn rows.
_WORTH_ALL_TREES, _MOST_THINNING = 0.4, 3


class _FoldForest(NamedTuple):
    """The trees of one training, and their votes on the rows that they did not draw."""

    trees: Trees
    votes: Array
    """As in ``add_votes``."""


@dataclass(frozen=True, kw_only=True)
class Forest(Learner):
    """A forest, of which each fold grows a part.

    If the rows are independent, a tree scores all the rows that it did not draw.
    """

    model_type = Trees

    size: int
    drawn: float
    """The share of a fold's training rows that a tree learns from."""
    tries: float
    """The features that a node tries, in square roots of their number."""
    random_cuts: bool
    smallest_node: float
    """A node with less than this share of the tree's rows is a leaf."""
    parent_rows: float

    def train(self, task: Task) -> TrainedMember:
        shared = None if task.features.target_encoded else _binned(task, 0)
        grow_forest = partial(self._grow_forest, task, shared)
        forests = on_threads(grow_forest, range(len(task.trainings)), task.n_jobs)
        folds = forests[: len(task.splits)]
        votes, voters = np.sum([fold.votes for fold in folds], axis=0).T
        trees = Trees.mean([forest.trees for forest in forests[task.kept]])
        held_out = vote_odds(votes[task.tested] / voters[task.tested], trees.smoothing)
        return TrainedMember(trees.reading(task.tree_columns), held_out)

    def trimmed(self, model: MemberModel, weight: float) -> MemberModel:
        """Drop some trees of a member with little weight, whose noise hardly shows in the blend."""
        assert isinstance(model, Trees)
        return model.thinned(int(np.clip(round(_WORTH_ALL_TREES / weight), 1, _MOST_THINNING)))

    def _grow_forest(self, task: Task, shared: Binned | None, training: int) -> _FoldForest:
        rows, (train, test) = task.rows, task.trainings[training]
        bins, edges = shared or _binned(task, training)
        directions = task.directions[task.tree_columns]
        sample = TrainingData(bins, rows.positive.astype(np.uint8), rows.weight, directions)
        by_class = np.bincount(sample.positive[train], minlength=2)
        counts = np.ceil(self.drawn * by_class).astype(np.int64).clip(max=_MOST_DRAWN)
        params = TreeParams(
            tries=round(self.tries * np.sqrt(len(bins))),
            random_cuts=self.random_cuts,
            least=max(int(self.smallest_node * counts.sum()), 2),
            parent_rows=self.parent_rows,
        )
        is_kept = training >= task.kept.start
        size = -(-self.size // len(task.trainings[task.kept] if is_kept else task.splits))

        rng, room = np.random.default_rng([task.seed, training]), Nodes.room_for(2 * counts.sum())
        trees, votes = [], np.zeros((len(rows), 2))
        for drawing, growing in rng.integers(2**31, size=(size, 2)).tolist():
            checkpoint()
            drawn = draw_rows(train, sample.positive, counts, drawing)
            count = grow(sample, drawn, params, growing, room)
            trees.append(Nodes(*(field[:count].copy() for field in room)))
            if task.independent:
                add_votes(bins, task.tested, drawn, room, votes)
            else:
                add_votes(bins, test, drawn[:0], room, votes)
        smoothing = _SMOOTHING * float(counts.min() / counts.sum())
        return _FoldForest(_flatten(trees, edges, smoothing), votes)


def _binned(task: Task, training: int) -> Binned:
    return Binned.from_matrix(task.for_trees(training), np.random.default_rng(task.seed))


def _flatten(trees: list[Nodes], edges: Array, smoothing: float) -> Trees:
    nodes = Nodes(*map(np.concatenate, zip(*trees, strict=True)))
    sizes = np.array([len(tree.share) for tree in trees])
    roots = np.cumsum(sizes) - sizes
    is_leaf = nodes.feature == LEAF
    children = (nodes.left + roots.repeat(sizes))[:, None] + [0, 1]
    return Trees(
        roots=roots.astype(np.int32),
        feature=nodes.feature,
        value=np.where(is_leaf, nodes.share / len(trees), edges[nodes.feature, nodes.cut]),
        children=children.astype(np.int32),
        votes=True,
        missing_go_right=nodes.missing_go_right,
        smoothing=smoothing,
    )


LEARNERS = (
    Forest(
        name="random forest",
        size=150,
        drawn=0.75,  # That is 60% of all rows: about what a bootstrap holds.
        tries=1.5,
        random_cuts=False,
        smallest_node=0.002,
        parent_rows=2.0,
    ),
    Forest(
        name="extra trees",
        size=100,
        drawn=0.9,
        tries=1.0,
        random_cuts=True,
        smallest_node=0.0,
        parent_rows=0.0,
    ),
)
