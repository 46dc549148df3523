"""Random forests and extra trees, grown on features that are cut into bins.

The trees are grown here, because scikit-learn takes longer to set up a tree on a thousand rows
than this code takes to grow it.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array
from costspan.probability.task import Learner, MemberModel, Task, TrainedMember
from costspan.probability.tree_ensemble import LEAF, Trees, vote_odds
from costspan.runtime.jit import compiled
from costspan.runtime.parallel import checkpoint, on_threads

_BINS = 128
_SAMPLE = 20_000  # So many rows place the bins well.
_MISSING_BIN = 0  # The bin of missing values.
_DEEPEST = 30  # Rare indicators would otherwise be peeled off one by one, at great length.
_ROUNDING = 0.01  # Keeps the impurity from rewarding a side just for being pure.
_NO_SPLIT = 1e300

_MOST_DRAWN = 6000  # Rows of each class for a tree, which bounds the time to grow it.
_SMOOTHING = 0.05  # Of the rarer class's share among the drawn rows.
_WORTH_ALL_TREES, _MOST_THINNING = 0.4, 3


class Binned(NamedTuple):
    """Features that have been cut into bins."""

    bins: Array
    """The bin of each cell, of shape (n_features, n_rows)."""
    edges: Array
    """For each feature and bin, the cut between it and the next."""

    @classmethod
    def from_matrix(cls, X: Array, rng: np.random.Generator) -> "Binned":
        bins, edges = np.empty(X.T.shape, np.uint8), np.zeros((X.shape[1], _BINS + 1))
        for j, ordered in enumerate(np.sort(X[rng.permutation(len(X))[:_SAMPLE]].T, axis=1)):
            known = ordered[: ordered.searchsorted(np.nan)]
            values = np.unique(
                known[:: len(known) // (_BINS - 1) + 1].tolist() + known[-1:].tolist()
            )
            cuts = edges[j, 1 : max(len(values), 1)] = (values[1:] + values[:-1]) / 2
            bins[j] = np.where(np.isnan(X[:, j]), _MISSING_BIN, 1 + cuts.searchsorted(X[:, j]))
        return cls(bins, edges)


class TrainingData(NamedTuple):
    """What all the trees of a forest learn from."""

    bins: Array
    positive: Array
    weight: Array
    directions: Array


class TreeParams(NamedTuple):
    """How a tree grows."""

    tries: int
    """A node takes the best split among so many random features that vary in it."""
    random_cuts: bool
    """Whether a feature offers one cut at random, in place of its best."""
    least: int
    """A node with fewer rows than this is a leaf."""
    parent_rows: float
    """A node's share is drawn towards its parent's, as if by so many rows."""


class Nodes(NamedTuple):
    """A tree, root first. A row goes left if its bin is at most ``cut``."""

    feature: Array
    cut: Array
    missing_go_right: Array
    left: Array
    """The right child is the next node."""
    share: Array
    """The share of the positive class in each node."""

    @classmethod
    def room_for(cls, count: int) -> "Nodes":
        return cls(*(np.zeros(count, kind) for kind in (np.int32, np.int32, bool, np.int32, float)))


@compiled
def grow(sample: TrainingData, rows: Array, params: TreeParams, seed: int, nodes: Nodes) -> int:
    """Fill ``nodes`` breadth first, and return their number. ``rows`` is reordered."""
    np.random.seed(seed)  # noqa: NPY002  (In compiled code this is the thread's own generator.)
    room = len(nodes.share)
    start, stop, depth = (
        np.zeros(room, np.int64),
        np.zeros(room, np.int64),
        np.zeros(room, np.int64),
    )
    masses, bounds = np.zeros((room, 2)), np.zeros((room, 2))
    features, histogram = np.arange(len(sample.bins)), np.zeros((_BINS + 1, 2))
    stop[0], bounds[0, 1] = len(rows), 1.0
    _weigh(sample, rows, masses[0])
    nodes.share[0] = masses[0, 1] / (masses[0, 0] + masses[0, 1])
    count = 1
    for node in range(room):
        if node == count:
            break
        own = rows[start[node] : stop[node]]
        nodes.feature[node] = LEAF
        is_pure = masses[node, 0] * masses[node, 1] == 0
        if is_pure or len(own) < params.least or depth[node] == _DEEPEST:
            continue
        feature, cut, missing_go_right = _best_split(
            sample, own, masses[node], features, params, histogram
        )
        if feature == LEAF:
            continue
        left, right = count, count + 1
        count += 2
        nodes.feature[node], nodes.cut[node] = feature, cut
        nodes.missing_go_right[node], nodes.left[node] = missing_go_right, left
        start[left], stop[right] = start[node], stop[node]
        stop[left] = start[right] = start[node] + _partition(
            sample.bins[feature], own, cut, missing_go_right
        )
        for child in range(left, count):
            depth[child] = depth[node] + 1
            _weigh(sample, rows[start[child] : stop[child]], masses[child])
            positives = masses[child, 1] + params.parent_rows * nodes.share[node]
            mass = masses[child, 0] + masses[child, 1] + params.parent_rows
            nodes.share[child] = positives / mass
        _keep_direction(nodes.share, bounds, node, left, sample.directions[feature])
    return count


@compiled
def _keep_direction(share: Array, bounds: Array, node: int, left: int, direction: int) -> None:
    """Bound the children's shares. After a split with a direction, their bounds do not overlap."""
    for child in range(left, left + 2):
        share[child] = min(max(share[child], bounds[node, 0]), bounds[node, 1])
        bounds[child, 0], bounds[child, 1] = bounds[node, 0], bounds[node, 1]
    if direction:
        lower, higher = left + (direction < 0), left + (direction > 0)
        border = (share[lower] + share[higher]) / 2
        bounds[lower, 1] = bounds[higher, 0] = border
        share[lower], share[higher] = min(share[lower], border), max(share[higher], border)


@compiled
def shares_of(bins: Array, rows: Array, nodes: Nodes) -> Array:
    """Return the share of the positive class in each row's leaf."""
    shares = np.empty(len(rows))
    for k, row in enumerate(rows):
        node = 0
        while nodes.feature[node] != LEAF:
            own = bins[nodes.feature[node], row]
            node = nodes.left[node] + _goes_right(
                own, nodes.cut[node], nodes.missing_go_right[node]
            )
        shares[k] = nodes.share[node]
    return shares


@compiled
def _weigh(sample: TrainingData, rows: Array, masses: Array) -> None:
    """Add the weight of the negative and of the positive rows to ``masses``."""
    for row in rows:
        masses[sample.positive[row]] += sample.weight[row]


@compiled
def _best_split(
    sample: TrainingData,
    rows: Array,
    masses: Array,
    features: Array,
    params: TreeParams,
    histogram: Array,
) -> tuple[int, int, bool]:
    """Return the best feature or ``LEAF``, its cut, and whether missing values go right.

    That side is drawn at random for each feature that is tried.
    """
    best_feature, best_cut, best_side, least = LEAF, 0, False, _NO_SPLIT
    tries = params.tries
    for k in range(len(features)):
        drawn = k + int(np.random.random() * (len(features) - k))  # noqa: NPY002
        features[k], features[drawn] = features[drawn], features[k]
        feature, missing_go_right = features[k], np.random.random() < 0.5  # noqa: NPY002
        lowest, highest = _BINS, 0
        for row in rows:
            own = sample.bins[feature, row]
            histogram[own, sample.positive[row]] += sample.weight[row]
            lowest, highest = min(lowest, own if own != _MISSING_BIN else _BINS), max(highest, own)

        offered = lowest
        if params.random_cuts:
            offered += int(np.random.random() * (highest - lowest))  # noqa: NPY002

        # The scan empties the histogram as it goes, for the next feature.
        negatives = 0.0 if missing_go_right else histogram[_MISSING_BIN, 0]
        positives = 0.0 if missing_go_right else histogram[_MISSING_BIN, 1]
        histogram[_MISSING_BIN, 0] = histogram[_MISSING_BIN, 1] = 0.0
        previous = lowest
        for own in range(lowest, highest + 1):
            if histogram[own, 0] + histogram[own, 1] == 0:
                continue
            may_cut = (previous <= offered < own) if params.random_cuts else (own > lowest)
            if may_cut:
                rest_negatives, rest_positives = masses[0] - negatives, masses[1] - positives
                rise = rest_positives * negatives - positives * rest_negatives
                impurity = _impurity(negatives, positives)
                impurity += _impurity(rest_negatives, rest_positives)
                if impurity < least and rise * sample.directions[feature] >= 0:
                    best_feature, best_side, least = feature, missing_go_right, impurity
                    best_cut = offered if params.random_cuts else (previous + own - 1) // 2
            negatives += histogram[own, 0]
            positives += histogram[own, 1]
            histogram[own, 0] = histogram[own, 1] = 0.0
            previous = own
        tries -= lowest < highest
        if tries == 0:
            break
    return best_feature, best_cut, best_side


@compiled
def _impurity(negatives: float, positives: float) -> float:
    """Return Kearns and Mansour's impurity, which minds a rare class more than Gini's does."""
    return np.sqrt(max(negatives * positives, 0.0) + _ROUNDING * (negatives + positives) ** 2)


@compiled
def _partition(column: Array, rows: Array, cut: int, missing_go_right: bool) -> int:
    """Move the rows that go left to the front, and return their number."""
    count = 0
    for k in range(len(rows)):
        row = rows[k]
        rows[k], rows[count] = rows[count], row
        count += not _goes_right(column[row], cut, missing_go_right)
    return count


@compiled
def _goes_right(own: int, cut: int, missing_go_right: bool) -> bool:
    return (own > cut) | ((own == _MISSING_BIN) & missing_go_right)


class _FoldForest(NamedTuple):
    """The trees of one training, and their votes on the rows that they did not draw."""

    trees: Trees
    votes: Array
    voters: Array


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
        votes, voters = np.sum([(fold.votes, fold.voters) for fold in folds], axis=0)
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
        by_class = [train[rows.positive[train] == label] for label in (False, True)]
        counts = [min(int(np.ceil(self.drawn * len(own))), _MOST_DRAWN) for own in by_class]
        params = TreeParams(
            tries=round(self.tries * np.sqrt(len(bins))),
            random_cuts=self.random_cuts,
            least=max(int(self.smallest_node * sum(counts)), 2),
            parent_rows=self.parent_rows,
        )
        is_kept = training >= task.kept.start
        size = -(-self.size // len(task.trainings[task.kept] if is_kept else task.splits))

        rng, room = np.random.default_rng([task.seed, training]), Nodes.room_for(2 * sum(counts))
        trees, votes, voters = [], np.zeros(len(rows)), np.zeros(len(rows))
        for _ in range(size):
            checkpoint()
            quotas = zip(by_class, counts, strict=True)
            drawn = np.concatenate([rng.choice(own, count, replace=False) for own, count in quotas])
            seed = int(rng.integers(2**31))
            count = grow(sample, np.sort(drawn).astype(np.uint32), params, seed, room)
            trees.append(Nodes(*(field[:count].copy() for field in room)))
            unseen = (
                np.setdiff1d(task.tested, drawn, assume_unique=True) if task.independent else test
            )
            votes[unseen] += shares_of(bins, unseen, room)
            voters[unseen] += 1
        smoothing = _SMOOTHING * min(counts) / sum(counts)
        return _FoldForest(_flatten(trees, edges, smoothing), votes, voters)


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
