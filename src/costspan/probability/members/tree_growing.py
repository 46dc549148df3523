"""Grow one classification tree of a forest, on features that are cut into bins.

The trees are grown here, because scikit-learn takes longer to set up a tree on a thousand rows
than this code takes to grow it.
"""

from typing import NamedTuple

import numpy as np

from costspan.arrays import Array
from costspan.probability.tree_passes import LEAF
from costspan.runtime.jit import compiled

_BINS = 128
_SAMPLE = 20_000  # So many rows place the bins well.
_MISSING_BIN = 0  # The bin of missing values.
_UNUSED_EDGE = 1e300  # It lies above every value.
_DEEPEST = 30  # Rare indicators would otherwise be peeled off one by one, at great length.
_ROUNDING = 0.01  # Keeps the impurity from rewarding a side just for being pure.
_NO_SPLIT, _TINY = 1e300, 1e-300


class Binned(NamedTuple):
    """Features that have been cut into bins."""

    bins: Array
    """The bin of each cell, of shape (n_features, n_rows)."""
    edges: Array
    """For each feature and bin, the cut between it and the next."""

    @classmethod
    def from_matrix(cls, X: Array, rng: np.random.Generator) -> "Binned":
        edges = np.full((X.shape[1], _BINS + 1), _UNUSED_EDGE)
        for j, ordered in enumerate(np.sort(X[rng.permutation(len(X))[:_SAMPLE]].T, axis=1)):
            known = ordered[: ordered.searchsorted(np.nan)]
            spaced = np.r_[known[:: len(known) // (_BINS - 1) + 1], known[-1:]]
            values = np.unique(spaced).astype(float)
            edges[j, 1 : max(len(values), 1)] = (values[1:] + values[:-1]) / 2
        is_missing = np.isnan(X)
        return cls(_bins_of(np.where(is_missing, 0, X), is_missing, edges), edges)


@compiled
def _bins_of(X: Array, is_missing: Array, edges: Array) -> Array:
    """Search the edges without branching, which is several times faster than ``searchsorted``."""
    bins = np.empty(X.shape[::-1], np.uint8)
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            below, step = 0, _BINS // 2
            while step:
                below += step * (edges[j, below + step] < X[i, j])
                step //= 2
            bins[j, i] = _MISSING_BIN if is_missing[i, j] else below + 1
    return bins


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


class _NodeRows(NamedTuple):
    """The rows of the node that is being split, in arrays that vectorised loops can read."""

    indices: Array
    negative: Array
    positive: Array
    """With ``negative``, each row's weight under its class, and zero under the other."""
    bins: Array
    """Room for the rows' bins in one feature."""


class _Cut(NamedTuple):
    """A way to split a node on one feature, and the weight of each class that it sends left."""

    impurity: float
    cut: int
    negatives: float
    positives: float


@compiled
def grow(sample: TrainingData, rows: Array, params: TreeParams, seed: int, nodes: Nodes) -> int:
    """Fill ``nodes`` depth first, and return their number. ``rows`` is reordered."""
    np.random.seed(seed)  # noqa: NPY002  (In compiled code this is the thread's own generator.)
    features, histogram = np.arange(len(sample.bins)), np.zeros((_BINS + 1, 2))
    weights, bins = np.empty((2, len(rows))), np.empty(len(rows), np.uint8)
    bounds = np.empty((len(nodes.share), 2))
    bounds[0, 0], bounds[0, 1] = 0.0, 1.0
    # Each waiting node has the range of its rows, its depth, and its number of constant features.
    waiting, count = [(0, 0, len(rows), 0, 0)], 1
    while waiting:
        node, start, stop, depth, constants = waiting.pop()
        nodes.feature[node], size = LEAF, stop - start
        own = _NodeRows(rows[start:stop], weights[0, :size], weights[1, :size], bins[:size])
        negatives, positives = _weigh(sample, own)
        if node == 0:
            nodes.share[0] = positives / (negatives + positives)
        if negatives * positives == 0 or size < params.least or depth == _DEEPEST:
            continue
        feature, missing_go_right, best, constants = _best_split(
            sample, own, (negatives, positives), features, constants, params, histogram
        )
        if feature == LEAF:
            continue
        left, count = count, count + 2
        nodes.feature[node], nodes.cut[node] = feature, best.cut
        nodes.missing_go_right[node], nodes.left[node] = missing_go_right, left
        lent, left_mass = params.parent_rows, best.negatives + best.positives
        right_mass = max(negatives + positives - left_mass, _TINY)
        nodes.share[left] = (best.positives + lent * nodes.share[node]) / (left_mass + lent)
        nodes.share[left + 1] = (positives - best.positives + lent * nodes.share[node]) / (
            right_mass + lent
        )
        _keep_direction(nodes.share, bounds, node, left, sample.directions[feature])
        middle = start + _partition(sample.bins[feature], own.indices, best.cut, missing_go_right)
        waiting.append((left + 1, middle, stop, depth + 1, constants))
        waiting.append((left, start, middle, depth + 1, constants))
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
def draw_rows(rows: Array, positive: Array, counts: Array, seed: int) -> Array:
    """Draw so many negative and so many positive ``rows``, without replacement and in order."""
    np.random.seed(seed)  # noqa: NPY002
    wanted, left = np.empty(2, np.int64), np.zeros(2, np.int64)
    wanted[0], wanted[1] = counts[0], counts[1]
    for row in rows:
        left[positive[row]] += 1
    drawn, count = np.empty(len(rows) + 1, np.uint32), 0
    for row in rows:
        is_drawn = np.random.random() * left[positive[row]] < wanted[positive[row]]  # noqa: NPY002
        drawn[count] = row
        count += is_drawn
        wanted[positive[row]] -= is_drawn
        left[positive[row]] -= 1
    return drawn[:count]


@compiled
def add_votes(bins: Array, rows: Array, drawn: Array, nodes: Nodes, votes: Array) -> None:
    """Let a tree vote on those of the ``rows`` that it has not drawn.

    ``votes`` has shape (n_rows, 2). It sums the positive class's shares in the leaves, and counts
    the trees.
    """
    is_drawn = np.zeros(len(votes), np.bool_)
    for row in drawn:
        is_drawn[row] = True
    for row in rows:
        if is_drawn[row]:
            continue
        node = 0
        while nodes.feature[node] != LEAF:
            own = bins[nodes.feature[node], row]
            node = nodes.left[node] + _goes_right(
                own, nodes.cut[node], nodes.missing_go_right[node]
            )
        votes[row, 0] += nodes.share[node]
        votes[row, 1] += 1


@compiled
def _weigh(sample: TrainingData, own: _NodeRows) -> tuple[float, float]:
    """Fill in the rows' weights, and return the totals of the negative and of the positive ones."""
    negatives = positives = 0.0
    for k, row in enumerate(own.indices):
        own.positive[k] = sample.weight[row] * sample.positive[row]
        own.negative[k] = sample.weight[row] - own.positive[k]
        negatives += own.negative[k]
        positives += own.positive[k]
    return negatives, positives


@compiled
def _best_split(
    sample: TrainingData,
    own: _NodeRows,
    masses: tuple[float, float],
    features: Array,
    constants: int,
    params: TreeParams,
    histogram: Array,
) -> tuple[int, bool, _Cut, int]:
    """Return the best feature or ``LEAF``, whether missing values go right, and its cut.

    That side is drawn at random for each feature that is tried. ``features`` begins with those that
    are known to be constant in the node, and their new number is returned last.
    """
    best_feature, best_side, best, tries = LEAF, False, _Cut(_NO_SPLIT, 0, 0.0, 0.0), params.tries
    for k in range(constants, len(features)):
        # One random number has digits enough for the feature, the side and the cut.
        index, rest = _whole_and_rest(np.random.random() * (len(features) - k))  # noqa: NPY002
        side, rest = _whole_and_rest(2 * rest)
        feature, missing_go_right = features[k + index], side == 1
        features[k + index], features[k] = features[k], feature
        lowest, highest = _read_bins(sample.bins[feature], own)
        if lowest >= highest:
            features[k], features[constants] = features[constants], feature
            constants += 1
            continue
        direction = sample.directions[feature]
        if params.random_cuts or highest == lowest + 1:
            cut = lowest + int(rest * (highest - lowest))
            found = _judged(cut, _left_of(own, cut, missing_go_right), masses, direction)
        else:
            found = _best_cut(own, lowest, highest, missing_go_right, masses, direction, histogram)
        if found.impurity < best.impurity:
            best_feature, best_side, best = feature, missing_go_right, found
        if (tries := tries - 1) == 0:
            break
    return best_feature, best_side, best, constants


@compiled
def _whole_and_rest(value: float) -> tuple[int, float]:
    return int(value), value - int(value)


@compiled
def _read_bins(column: Array, own: _NodeRows) -> tuple[int, int]:
    """Fill in the rows' bins. Return the lowest and the highest of those that are not missing."""
    indices, bins = own.indices, own.bins
    for k in range(len(bins)):
        bins[k] = column[indices[k]]
    below_lowest, highest = np.uint8(255), np.uint8(0)
    for k in range(len(bins)):
        below_lowest = min(below_lowest, np.uint8(bins[k] - 1))  # The missing bin wraps round.
        highest = max(highest, bins[k])
    return int(np.int64(below_lowest)) + 1, int(np.int64(highest))


@compiled
def _left_of(own: _NodeRows, cut: int, missing_go_right: bool) -> tuple[float, float]:
    """Return the weight of the negative and of the positive rows that go left."""
    negatives = positives = 0.0
    for k in range(len(own.bins)):
        goes_left = not _goes_right(own.bins[k], cut, missing_go_right)
        negatives += goes_left * own.negative[k]
        positives += goes_left * own.positive[k]
    return negatives, positives


@compiled
def _best_cut(
    own: _NodeRows,
    lowest: int,
    highest: int,
    missing_go_right: bool,
    masses: tuple[float, float],
    direction: int,
    histogram: Array,
) -> _Cut:
    """Try a cut between every two bins that are in use. ``histogram`` is left empty again."""
    for k, index in enumerate(own.bins):
        histogram[index, 0] += own.negative[k]
        histogram[index, 1] += own.positive[k]
    negatives = 0.0 if missing_go_right else histogram[_MISSING_BIN, 0]
    positives = 0.0 if missing_go_right else histogram[_MISSING_BIN, 1]
    histogram[_MISSING_BIN, 0] = histogram[_MISSING_BIN, 1] = 0.0
    best, previous = _Cut(_NO_SPLIT, 0, 0.0, 0.0), lowest
    for index in range(lowest, highest + 1):
        if histogram[index, 0] + histogram[index, 1] == 0:
            continue
        if index > lowest:
            found = _judged((previous + index - 1) // 2, (negatives, positives), masses, direction)
            best = found if found.impurity < best.impurity else best
        negatives += histogram[index, 0]
        positives += histogram[index, 1]
        histogram[index, 0] = histogram[index, 1] = 0.0
        previous = index
    return best


@compiled
def _judged(
    cut: int, left: tuple[float, float], masses: tuple[float, float], direction: int
) -> _Cut:
    """Work out a cut's impurity, which is ``_NO_SPLIT`` if it goes against the direction."""
    negatives, positives = left
    rest_negatives, rest_positives = masses[0] - negatives, masses[1] - positives
    rise = rest_positives * negatives - positives * rest_negatives
    impurity = _impurity(negatives, positives) + _impurity(rest_negatives, rest_positives)
    return _Cut(impurity if rise * direction >= 0 else _NO_SPLIT, cut, negatives, positives)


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
