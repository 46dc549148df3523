"""Names for the kinds of data that pass between modules, and a few helpers for arrays."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeGuard, TypeVar

import numpy as np
from scipy.sparse import csr_array, issparse, sparray, spmatrix

Array: TypeAlias = np.ndarray
Matrix: TypeAlias = np.ndarray | csr_array
"""Checked features: two-dimensional, dense or sparse."""
Label: TypeAlias = str | int | float | bool
if TYPE_CHECKING:  # A mapping's key type must match exactly, so Label would reject dict[str, int].
    LabelKey: TypeAlias = Any
else:
    LabelKey = Label
Seed: TypeAlias = int | np.random.RandomState | None


class SupportsArray(Protocol):
    """A NumPy array, or a series or frame of pandas or polars."""

    def __array__(self) -> np.ndarray: ...


class PandasLike(SupportsArray, Protocol):
    """A frame or a series of pandas or Dask, which needs neither library to be recognised."""

    @property
    def iloc(self) -> object: ...


PandasOrDask = TypeVar("PandasOrDask", bound=PandasLike)
Values: TypeAlias = SupportsArray | Sequence[object]
"""What a user may give for an array."""
Features: TypeAlias = Values | sparray | spmatrix | Mapping[str, object]
"""What a user may give as X. A mapping is one row."""


def is_sparse(matrix: object) -> TypeGuard[csr_array]:
    return type(matrix) is not np.ndarray and issparse(matrix)  # The first test is far quicker.


def dense(matrix: Matrix) -> Array:
    """Return the matrix as a NumPy array, which is a copy only if the matrix is sparse."""
    return matrix.toarray() if is_sparse(matrix) else matrix


def as_given(values: Values) -> Array:
    """Convert values to an array in which a number among a list's texts stays a number."""
    return np.asarray(values, object if isinstance(values, list | tuple) else None)


def other_class(classes: Array, label: Label) -> Label:
    return next(other for other in classes.tolist() if other != label)


def log_proba_of(log_odds: Array, column: int) -> Array:
    """Turn the log odds of the class in ``column`` into log probabilities, of shape (n_rows, 2)."""
    return -np.logaddexp(0, np.multiply.outer(log_odds, (1, -1) if column else (-1, 1)))


def log_odds_of(log_proba: Array, column: int) -> Array:
    """Turn log probabilities into the log odds of the class in ``column`` against all others."""
    if log_proba.shape[1] == 2:
        return log_proba[:, column] - log_proba[:, 1 - column]
    return log_proba[:, column] - np.logaddexp.reduce(np.delete(log_proba, column, axis=1), axis=1)


def one_hot(indices: Array, count: int) -> Array:
    """Turn indices below ``count`` into zeros and ones, of shape (count, len(indices))."""
    return (indices == np.arange(count)[:, None]).astype(float)


def require(condition: object, what: str) -> None:
    """Check that fitted arrays agree with each other. Only a damaged model file can fail this."""
    if not condition:
        raise ValueError(f"inconsistent {what}")


def blocks(length: int, size: int) -> list[slice]:
    """Cover ``range(length)`` with consecutive slices of at most ``size``."""
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def root_sum_of_squares(values: Array) -> Array:
    """Return the norm along the last axis, even where the squares overflow or vanish."""
    roots = np.sqrt(np.einsum("...i,...i", values, values))
    if np.all((roots > 1e-100) & (roots < 1e100)):
        return roots
    units = np.abs(values).max(axis=-1, initial=0).clip(1e-300, 1e300)
    shrunk = values / units[..., None]
    return units * np.sqrt(np.einsum("...i,...i", shrunk, shrunk))


def first_minimum(losses: Array) -> int:
    """Return the first index of the least loss, counting differences of rounding as ties."""
    return int(np.argmax(losses <= losses.min() + 1e-12 * np.abs(losses).max()))


class PickledWithoutCaches:
    """A mixin for a dataclass, which keeps its private cached properties out of its pickle.

    A released dump must open for ever. Holding them would make it larger, and freeze their form.
    """

    def __getstate__(self) -> dict[str, object]:
        state = vars(self).copy()  # Another thread may be filling a cache.
        return {name: value for name, value in state.items() if name[0] != "_"}
