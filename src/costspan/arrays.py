"""Names for the kinds of array that pass between modules."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""A two-dimensional NumPy array or a SciPy CSR matrix."""
Split: TypeAlias = tuple[Array, Array]
"""The indices of the training rows and of the held-out rows."""


def dense(matrix: Matrix) -> Array:
    """The matrix as a NumPy array, copied only if it is sparse."""
    return matrix.toarray() if is_sparse(matrix) else matrix


def is_sparse(matrix: Matrix) -> bool:
    """Like ``scipy.sparse.issparse``, without the cost of importing SciPy."""
    return hasattr(matrix, "tocsr")


def require(condition: Any, what: str) -> None:
    """Check that fitted arrays agree with each other. Only a damaged model file can fail this."""
    if not condition:
        raise ValueError(f"inconsistent {what}")


def blocks(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most ``size`` that cover ``range(length)``."""
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
