"""Two ways to pass rows through trees: a walk for a few rows, and bit sets for many.

Both add up the same leaves in the same order, so a row's score does not depend on its batch.

For bit sets, a tree's leaves are numbered from the left, and S(j) is the set of the rows whose leaf
has at least the number j. A node that parts the leaves from a to b at j gives

    S(j) = S(b) or (S(a) and the rows above its cut),

which takes a few instructions for 1,024 rows. The Gray codes of j - 1 and j differ in one bit.
Flipping that bit for the rows of each S(j) therefore leaves each row with the code of its leaf.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from costspan.arrays import Array, Matrix, blocks, is_sparse
from costspan.runtime.jit import compiled

LEAF = -1
"""The feature of a node that is a leaf."""

# Row r of a block is bit r // 64 of word r % 64, which suits vector registers.
_WORDS, _BITS = 64, 16
_BLOCK = _WORDS * _BITS
_WALKS = 256  # The walks that are taken together. For more rows than this, bit sets are faster.
_MOST_CUTS_PER_TREE = 200  # With more, comparing every row with every cut is slower than walking.

_LOWEST = np.finfo(np.float32).min
_LOWEST_BITS, _INFINITY_BITS = np.array([_LOWEST, np.inf], np.float32).view(np.uint32)
_SIGN_BIT = np.uint32(1 << 31)
_NODE = np.dtype([("reads", "i4"), ("cut", "f4"), ("children", "u4", 2)], align=True)
_STEP = np.dtype([(name, "u4") for name in ("test", "first", "middle", "stop", "bit")])


class _BitSetPlan(NamedTuple):
    """The nodes in preorder, with the ranges of their leaves."""

    reads: Array
    cuts: Array
    """With ``reads``, the distinct tests that the nodes make."""
    steps: Array
    """For each node: its test, the numbers a, j and b, and the bit of the Gray code to flip."""
    leaf_counts: Array
    code_bits: Array
    """For each tree, the length of its Gray codes."""
    outputs: Array
    """The leaves' values, tree by tree, each at its Gray code."""


@dataclass(frozen=True)
class TreeScorer:
    """Trees in the form in which they score: a row above a node's cut takes its second child.

    A missing value is replaced by the lowest float. So a node that sends missing values right reads
    its feature negated.
    """

    columns: Array
    sign_bits: Array
    """With ``columns``, the features that the nodes read, and whether each is negated."""
    roots: Array
    nodes: Array
    """For each node, the index of its signed column or ``LEAF``, its cut, and its children."""
    value: Array

    @classmethod
    def from_nodes(
        cls, roots: Array, feature: Array, value: Array, children: Array, missing_go_right: Array
    ) -> Self:
        """Convert trees whose arrays are those of ``Trees``."""
        inner, right = feature != LEAF, missing_go_right
        signed, indices = np.unique((2 * feature + right)[inner], return_inverse=True)
        nodes = np.empty(len(inner), _NODE)
        nodes["reads"][inner], nodes["reads"][~inner] = indices, LEAF
        # Features are single precision, so a cut that is rounded down parts them in the same way.
        cuts = value.astype(np.float32)
        cuts = np.where(cuts > value, np.nextafter(cuts, _LOWEST), cuts)
        nodes["cut"] = np.where(right, np.nextafter(-cuts, _LOWEST), cuts)
        nodes["children"] = np.where(right[:, None], children[:, ::-1], children)
        return cls(signed // 2, (signed % 2).astype(np.uint32) * _SIGN_BIT, roots, nodes, value)

    def sums(self, X: Matrix) -> Array:
        """Return the sum of each row's leaves, of shape (n_rows,)."""
        total = np.zeros(X.shape[0])
        plan = self._plan if len(total) > _WALKS else None
        for rows in blocks(len(total), _WALKS if plan is None else _BLOCK):
            cells, columns = X[rows], self.columns
            if is_sparse(cells):
                cells, columns = cells[:, columns].toarray(), np.arange(len(columns), dtype="i4")
            bits = np.ascontiguousarray(cells, np.float32).view(np.uint32)
            if plan is None:
                signed = _signed_columns(bits, columns, self.sign_bits, len(bits))
                _walk(signed, self.roots, self.nodes, self.value, total[rows])
            else:
                _sweep(_signed_columns(bits, columns, self.sign_bits, _BLOCK), *plan, total[rows])
        return total

    @cached_property
    def _plan(self) -> _BitSetPlan | None:
        """The plan for bit sets, or None if the trees share too few cuts, or one is too large."""
        nodes = self.nodes
        first, counts = _leaf_ranges(self.roots, nodes)
        by_first = np.argsort(first, kind="stable")[np.count_nonzero(first < 0) :]
        is_leaf = nodes["reads"][by_first] == LEAF
        inner, leaves = nodes[by_first[~is_leaf]], by_first[is_leaf]
        keys = inner["reads"].astype(np.int64) << 32 | inner["cut"].view(np.uint32)
        _, distinct, tests = np.unique(keys, return_index=True, return_inverse=True)
        if len(distinct) >= _MOST_CUTS_PER_TREE * len(self.roots) or counts.max() > 2**_BITS:
            return None

        starts, leaf_counts = first[self.roots], counts[self.roots]
        left, right = inner["children"].T
        start = starts.repeat(leaf_counts - 1)
        steps = np.empty(len(inner), _STEP)
        steps["test"], steps["first"] = tests, first[left] - start
        steps["middle"] = middle = first[right] - start
        steps["stop"] = middle + counts[right]
        steps["bit"] = np.bitwise_count(middle ^ (middle - 1)) - 1

        code_bits = np.ceil(np.log2(leaf_counts)).astype(np.int64)
        sizes, numbers = 1 << code_bits, first[leaves] - starts.repeat(leaf_counts)
        outputs, offsets = np.zeros(sizes.sum()), np.cumsum(sizes) - sizes
        outputs[offsets.repeat(leaf_counts) + (numbers ^ numbers >> 1)] = self.value[leaves]
        reads, cuts = inner["reads"][distinct], inner["cut"][distinct]
        return _BitSetPlan(reads, cuts, steps, leaf_counts, code_bits, outputs)


@compiled
def _signed_columns(bits: Array, columns: Array, sign_bits: Array, length: int) -> Array:
    """Pick the signed columns, in shape (n_columns, length).

    The features are given as their bits, since compiled code can recognise NaN in no other way.
    """
    out = np.zeros((len(columns), length), np.uint32)
    for j, column in enumerate(columns):
        for row in range(len(bits)):
            cell = bits[row, np.uint32(column)]
            is_missing = cell & ~_SIGN_BIT > _INFINITY_BITS
            out[j, row] = _LOWEST_BITS if is_missing else cell ^ sign_bits[j]
    return out.view(np.float32)


@compiled
def _walk(cells: Array, roots: Array, nodes: Array, value: Array, out: Array) -> None:
    """Take many walks a level at a time, so that their memory reads overlap.

    A walk is one row in one tree. With few rows, several trees are therefore walked together.
    """
    together = _WALKS // len(out)
    at, walking = np.empty(_WALKS, np.uint32), np.empty(_WALKS, np.uint32)
    row_of = np.empty(_WALKS, np.uint32)
    for walk in range(_WALKS):
        row_of[walk] = walk % len(out)
    for first in range(0, len(roots), together):
        walks = count = 0
        for root in roots[first : first + together]:
            for _ in range(len(out)):
                at[np.uint32(walks)], walking[np.uint32(count)] = root, walks
                walks += 1
                count += nodes[root].reads != LEAF
        while count:
            still = 0
            for k in range(count):
                own = walking[k]
                node = nodes[at[own]]
                is_above = cells[np.uint32(node.reads), row_of[own]] > node.cut
                at[own] = child = node.children[np.uint32(is_above)]
                walking[np.uint32(still)] = own
                still += nodes[child].reads != LEAF
            count = still
        for walk in range(walks):
            out[row_of[walk]] += value[at[walk]]


@compiled
def _leaf_ranges(roots: Array, nodes: Array) -> tuple[Array, Array]:
    """Number the leaves through all trees. Return each node's first leaf, and how many it has.

    The first is -1 for a node that no root leads to.
    """
    first, counts = np.full(len(nodes), -1), np.ones(len(nodes), np.int64)
    for k in range(len(nodes) - 1, -1, -1):
        if nodes[k].reads != LEAF:
            counts[k] = counts[nodes[k].children[0]] + counts[nodes[k].children[1]]
    for k in range(len(roots)):  # An assignment of arrays would take seconds to compile.
        first[roots[k]] = first[roots[k - 1]] + counts[roots[k - 1]] if k else 0
    for k in range(len(nodes)):
        if nodes[k].reads != LEAF and first[k] >= 0:
            left, right = nodes[k].children[0], nodes[k].children[1]
            first[left], first[right] = first[k], first[k] + counts[left]
    return first, counts


@compiled
def _sweep(
    cells: Array,
    reads: Array,
    cuts: Array,
    steps: Array,
    leaf_counts: Array,
    code_bits: Array,
    outputs: Array,
    out: Array,
) -> None:
    """Add each tree's leaves to ``out``, for one block of rows."""
    above = np.zeros((len(cuts), _WORDS), np.uint16)
    for test in range(len(cuts)):
        column, cut = cells[reads[test]], cuts[test]
        for bit in range(_BITS):
            for word in range(_WORDS):
                above[test, word] |= np.uint16(1 << bit) * (column[bit * _WORDS + word] > cut)

    at_least = np.empty((leaf_counts.max() + 1, _WORDS), np.uint16)
    flipped, codes = np.empty((_BITS, _WORDS), np.uint16), np.empty(_BLOCK, np.uint16)
    at_least[0] = 0xFFFF
    first_step = first_output = 0
    for tree, count in enumerate(leaf_counts):
        at_least[count] = 0
        flipped[: code_bits[tree]] = 0
        for step in steps[first_step : first_step + count - 1]:
            test, a, j, b, bit = step.test, step.first, step.middle, step.stop, step.bit
            for word in range(_WORDS):
                rows = at_least[b, word] | (at_least[a, word] & above[test, word])
                at_least[j, word] = rows
                flipped[bit, word] ^= rows
        codes[:] = 0
        for digit in range(code_bits[tree]):
            for bit in range(_BITS):
                for word in range(_WORDS):
                    is_set = np.uint16(flipped[digit, word] & np.uint16(1 << bit)) != 0
                    codes[bit * _WORDS + word] |= np.uint16(1 << digit) if is_set else np.uint16(0)
        own = outputs[first_output:]
        for row in range(len(out)):
            out[row] += own[codes[row]]
        first_step += count - 1
        first_output += 1 << code_bits[tree]
