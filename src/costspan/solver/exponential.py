"""The RBF kernel's exponential, fused with its scaling into one vectorised pass.

Numba calls the scalar ``exp`` and NumPy needs two passes, and a search spends a fifth of its time
here. Values below 2⁻⁶⁰ are raised to that, which keeps slow denormal numbers out of the solver.
"""

import math
from typing import TypeAlias

import numpy as np

from costspan.arrays import Array
from costspan.runtime.jit import compiled

Real: TypeAlias = np.float32 | np.float64
# The Taylor series of 2**x, highest power first, to the precision of each type for |x| ≤ ½.
_SERIES = {
    np.dtype(real): tuple(real(math.log(2) ** k / math.factorial(k)) for k in range(degree, -1, -1))
    for real, degree in ((np.float32, 7), (np.float64, 12))
}


def exponential(values: Array, scale: float, out: Array) -> Array:
    """``out = exp(scale * values)``, for contiguous arrays and values up to about zero."""
    factor, series = out.dtype.type(scale / math.log(2)), _SERIES[out.dtype]
    if out is values:
        _in_place(out.reshape(-1), factor, series)
    else:
        _into(out.reshape(-1), values.reshape(-1), factor, series)
    return out


@compiled
def _into(out: Array, values: Array, factor: Real, series: tuple[Real, ...]) -> None:
    for i in range(len(values)):
        out[i] = _power_of_two(values[i] * factor, series, values.dtype.type)


@compiled
def _in_place(values: Array, factor: Real, series: tuple[Real, ...]) -> None:
    """``_into`` would notice that its arrays overlap, and take one value at a time."""
    for i in range(len(values)):
        values[i] = _power_of_two(values[i] * factor, series, values.dtype.type)


@compiled
def _power_of_two(x: Real, series: tuple[Real, ...], real: type[Real]) -> Real:
    x = x if x > real(-60) else real(-60)
    x = x if x < real(0) else real(0)
    whole = np.floor(x + real(0.5))
    total = real(0)
    for k in range(len(series)):
        total = total * (x - whole) + series[k]
    return total * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
