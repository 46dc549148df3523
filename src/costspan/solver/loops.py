"""The two compiled loops over kernel rows that both solvers spend most of their time in."""

import numpy as np

from costspan.arrays import Array
from costspan.runtime.jit import compiled


@compiled
def gather(source: Array, indices: Array, out: Array) -> None:
    """Put ``source[indices]`` at the start of ``out``. NumPy's own indexing is slower."""
    for k in range(len(indices)):
        out[k] = source[np.uint64(indices[k])]


@compiled
def subtract_rows(matrix: Array, rows: Array, weights: Array, out: Array) -> None:
    """``out -= weights @ matrix[rows]``, skipping zero weights, eight rows to a pass."""
    sources, factors, count = np.empty(8, np.int64), np.empty(8), 0
    for k in range(len(rows)):
        sources[count], factors[count] = rows[k], weights[k]
        count += weights[k] != 0.0
        if count == 8 or (count > 0 and k == len(rows) - 1):
            for unused in range(count, 8):
                sources[unused], factors[unused] = sources[0], 0.0
            i0, i1, i2, i3, i4, i5, i6, i7 = sources
            w0, w1, w2, w3, w4, w5, w6, w7 = factors
            for t in range(len(out)):
                total = w0 * matrix[i0, t] + w1 * matrix[i1, t]
                total += w2 * matrix[i2, t] + w3 * matrix[i3, t]
                total += w4 * matrix[i4, t] + w5 * matrix[i5, t]
                total += w6 * matrix[i6, t] + w7 * matrix[i7, t]
                out[t] -= total
            count = 0
