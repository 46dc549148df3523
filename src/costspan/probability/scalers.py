"""Scale the default's features in two ways: by standardising them, and by ranking them."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from costspan.arrays import Array, Matrix, blocks, dense, is_sparse, require
from costspan.runtime.jit import compiled

_KNOTS = 64
_SAMPLE = 20_000  # So many rows place a centre, a scale and 64 quantiles well.
_BINARY_STEP = 0.75  # In a narrow kernel, one other category must not put a row out of reach.
_BULK, _WILD = 0.9, 5  # No deviation counts as more than 5 times the one that 90% stay within.
BEND = 2  # Beyond about so many scales from its centre, a squashed value grows as a logarithm.
_OTHER_UNIT = 4  # A sparse column's values may be so many times larger or smaller than the usual.
_CELLS = 2**20  # Bounds the memory for working on a block of rows.
_STEPS = 32, 16, 8, 4, 2, 1  # Of a binary search among the knots.
_ROOT_TWO, _LOG_TWO = np.sqrt(2), np.log(2)
_LOG_SERIES = tuple(2 / power for power in range(19, 0, -2))


@dataclass(frozen=True)
class Scaling:
    """The fitted standardisation and quantile transform. Sparse features get no centre or ranks.

    The output is single precision, which hides the rounding that a change of unit leaves. A missing
    value stays NaN when standardised, and counts as the median when ranked.
    """

    centre: Array
    scale: Array
    knots: Array
    """The quantiles of each standardised feature, of shape (n_features, 64). Empty if sparse."""
    levels: Array
    """The ranked value at each knot."""
    squashed: bool = False
    """Whether outliers are drawn in by arsinh. They were not in release 0.1.0."""

    def __post_init__(self) -> None:
        require(self.centre.ndim == 1 and self.centre.shape == self.scale.shape, "scale")
        require((self.scale > 0).all() and self.knots.shape == self.levels.shape, "scale")
        require(self.knots.shape in ((0, _KNOTS), (len(self.scale), _KNOTS)), "ranks")

    @classmethod
    def fit(cls, X: Matrix, rng: np.random.Generator) -> "Scaling":
        none = np.empty((0, _KNOTS))
        if is_sparse(X):
            return cls(np.zeros(X.shape[1]), _sparse_scale(X), none, none, squashed=True)
        sample = X[rng.permutation(len(X))[:_SAMPLE]].astype(float)
        # Centring on a value that occurs keeps indicators mostly zero, which LightGBM exploits.
        centre = _quantiles(sample, 0.5)
        scale = _spread(fill_missing(sample - centre))
        standard = fill_missing(cls(centre, scale, none, none, squashed=True).standard(sample))
        return cls(centre, scale, *_ranks(standard), squashed=True)

    def standard(self, X: Matrix) -> Matrix:
        """Return the standardised features, of shape (n_rows, n_features)."""
        if is_sparse(X) and not len(self.knots):
            rows = sp.csr_array(X)
            values = rows.data / self.scale[rows.indices]
            values = _standardised(values[:, None], np.zeros(1), np.ones(1), self.squashed)[:, 0]
            return sp.csr_array((values, rows.indices.copy(), rows.indptr.copy()), rows.shape)
        require(X.shape[1:] == self.scale.shape, "width")
        if X.shape[0] > (most := max(_CELLS // max(len(self.scale), 1), 1)):
            return np.vstack([self.standard(X[part]) for part in blocks(X.shape[0], most)])
        is_missing = np.isnan(cells := dense(X))
        filled = np.ascontiguousarray(np.where(is_missing, self.centre, cells))
        standard = _standardised(filled, self.centre, self.scale, self.squashed)
        standard[is_missing] = np.nan
        return standard

    def both(self, X: Matrix) -> tuple[Matrix, Matrix]:
        """Return the standardised features, and the ranked ones."""
        standard = self.standard(X)
        return standard, self.ranked(standard)

    def select_columns(self, columns: slice) -> "Scaling":
        """Return the scaling of some of the features."""
        own = (self.centre, self.scale, self.knots, self.levels)
        centre, scale, knots, levels = (values[columns] for values in own)
        return Scaling(centre, scale, knots, levels, self.squashed)

    def followed_by(self, other: "Scaling") -> "Scaling":
        """Return the scaling of these features, followed by the other's."""
        own = (self.centre, self.scale, self.knots, self.levels)
        theirs = (other.centre, other.scale, other.knots, other.levels)
        centre, scale, knots, levels = map(np.concatenate, zip(own, theirs, strict=True))
        return Scaling(centre, scale, knots, levels, self.squashed)

    def ranked(self, standard: Matrix) -> Matrix:
        """Turn standardised features into ranks, which are roughly uniform with unit variance."""
        if not len(self.knots):
            return standard
        require(standard.shape[1:] == self.scale.shape, "width")
        return _interpolated(fill_missing(standard), self.knots, self.levels)


def fill_missing(centred: Matrix) -> Matrix:
    """Put each missing value at the centre of its column, which is zero."""
    return centred if is_sparse(centred) else np.where(np.isnan(centred), 0, centred)


def _quantiles(columns: Array, share: float) -> Array:
    """Return a quantile that occurs in each column, ignoring NaN, or zero if there is none."""
    known = np.count_nonzero(~np.isnan(columns), axis=0)
    indices = (share * np.maximum(known - 1, 0)).astype(int)
    return fill_missing(np.sort(columns, axis=0)[indices, np.arange(columns.shape[1])])


def _spread(deviations: Array) -> Array:
    """Return a standard deviation that no outlier can dominate and no unit can overflow."""
    bulk = _quantiles(np.where(deviations == 0, np.nan, np.abs(deviations)), _BULK)
    bulk[bulk == 0] = 1.0
    spread = bulk * (deviations.clip(-_WILD * bulk, _WILD * bulk) / bulk).std(axis=0)
    return np.where(spread > 0, spread, 1.0)


def _sparse_scale(X: sp.csr_array) -> Array:
    """Return one scale for all columns, as suits word counts, except those in another unit."""
    sizes, columns = np.abs(X.data[X.data != 0]), X.indices[X.data != 0]
    usual = np.median(sizes) if len(sizes) else 1.0
    counts = np.bincount(columns, minlength=X.shape[1])
    middles = (np.cumsum(counts) - 1 - counts // 2)[counts > 0]
    own = np.full(X.shape[1], usual)
    own[counts > 0] = sizes[np.lexsort((sizes, columns))[middles]]
    return np.clip(usual, own / _OTHER_UNIT, own * _OTHER_UNIT)


def _ranks(standard: Array) -> tuple[Array, Array]:
    """Return the knots and levels that make each column roughly uniform, with unit variance."""
    even = np.linspace(0, 1, _KNOTS)
    indices = (even * (len(standard) - 1)).round().astype(int)
    knots = np.ascontiguousarray(np.sort(standard, axis=0)[indices].T, float)
    is_tied = knots[:, :, None] == knots[:, None, :]
    levels = np.einsum("jkl,l->jk", is_tied, even) / is_tied.sum(axis=2)
    levels[is_tied[:, -1]], levels[is_tied[:, 0]] = 1.0, 0.0
    mapped = _interpolated(standard, knots, levels).astype(float)
    is_binary = (is_tied[:, 0] | is_tied[:, -1]).all(axis=1)
    spread = np.where(is_binary, 1 / _BINARY_STEP, mapped.std(axis=0))
    return knots, (levels - mapped.mean(axis=0)[:, None]) / spread[:, None]


@compiled
def _standardised(X: Array, centre: Array, scale: Array, squashed: bool) -> Array:
    """Scale the cells, round them to nine decimals, and draw in outliers."""
    out = np.empty(X.shape, np.float32)
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            scaled = np.rint(min(max((X[i, j] - centre[j]) / scale[j], -1e9), 1e9) * 1e9) / 1e9
            out[i, j] = BEND * _arcsinh(scaled / BEND) if squashed else scaled
    return out


@compiled
def _arcsinh(x: float) -> float:
    """Compute arsinh to about 1e-16, by steps that vectorise, as the C library's does not."""
    inner = abs(x) + np.sqrt(1 + x * x)
    # Its logarithm is that of a power of two, plus a series for a factor near 1.
    exponent = np.int32(np.float64(inner * _ROOT_TWO).view(np.int64) >> 52) - 1023
    factor = inner * np.int64(1023 - exponent << 52).view(np.float64)
    ratio, total = (factor - 1) / (factor + 1), 0.0
    for k in range(len(_LOG_SERIES)):
        total = total * (ratio * ratio) + _LOG_SERIES[k]
    return np.copysign(np.int32(exponent) * _LOG_TWO + ratio * total, x)


@compiled
def _interpolated(X: Array, knots: Array, levels: Array) -> Array:
    """Apply NumPy's ``interp`` to all columns in one call, which matters for a single row."""
    out, below = np.empty(X.shape, np.float32), np.empty(X.shape[1], np.uint32)
    for i in range(X.shape[0]):
        below[:] = 0
        for step in _STEPS:  # The columns' searches go in step, so that their memory reads overlap.
            for j in range(X.shape[1]):
                below[j] += step * (knots[j, np.uint32(below[j] + step)] <= X[i, j])
        for j in range(X.shape[1]):
            k, after = below[j], np.uint32(min(below[j] + 1, _KNOTS - 1))
            slope = (levels[j, after] - levels[j, k]) / max(knots[j, after] - knots[j, k], 1e-30)
            out[i, j] = levels[j, k] + slope * max(X[i, j] - knots[j, k], 0.0)
    return out
