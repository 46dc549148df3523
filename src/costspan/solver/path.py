"""The exact SVM solution along a straight line in the (C+, C−) plane."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning

from costspan.arrays import Array, Features, Label, Matrix, Values, dense, is_sparse
from costspan.docstrings import with_shared_parameters
from costspan.exceptions import InputError
from costspan.model_selection.rows import Rows
from costspan.runtime.parallel import on_threads, serial_blas
from costspan.runtime.progress import progress
from costspan.solver.kernels import Kernel, check_matrix, diagonal, mean_squared_distance
from costspan.solver.matrices import kernel_matrices, largest_value
from costspan.solver.stretch import Line
from costspan.solver.tracer import Piece, trace
from costspan.validation import check_numbers, check_position, check_positive

_STEP = np.dtype(
    [("position", float), ("intercept", float), ("is_kink", bool), ("piece", int), ("step", int)]
)


@dataclass(frozen=True)
class _Leg:
    """Part of a line: it starts at position ``origin`` and runs in ``direction`` (±1)."""

    origin: float
    direction: int
    length: float

    def steps(self, pieces: list[Piece], first: int) -> Array:
        """Return a ``_STEP`` for each step, by rising position, numbering pieces from ``first``."""
        counts = [len(piece.times) for piece in pieces]
        steps = np.empty(sum(counts), _STEP)
        times = np.concatenate([piece.times for piece in pieces])
        steps["position"] = self.origin + self.direction * times
        steps["intercept"] = np.concatenate([piece.intercepts for piece in pieces])
        steps["is_kink"] = np.concatenate([piece.is_kink for piece in pieces])
        steps["piece"] = first + np.repeat(np.arange(len(pieces)), counts)
        steps["step"] = np.concatenate([np.arange(count) for count in counts])
        return steps[:: self.direction]


def _legs(line: Array, positive_share: float) -> list[_Leg]:
    """Divide a line into legs. Where either C is zero all rows tie, so no leg may end there."""
    starts_on_axis, ends_on_axis = line.min(axis=1) == 0
    if not (starts_on_axis and ends_on_axis):
        return [_Leg(1.0, -1, 1.0) if ends_on_axis else _Leg(0.0, 1, 1.0)]
    # Two threads work inwards. They share the work best a little short of where classes balance.
    balance = 1 - positive_share if line[0, 1] else positive_share
    meeting = float(np.clip(round(64 * expit(0.7 * logit(balance))), 1, 63)) / 64
    return [_Leg(0.0, 1, meeting), _Leg(1.0, -1, 1 - meeting)]


class SvmPath:
    """The solution at every position from 0 to 1 on a line. It is linear between kinks.

    For :func:`svm_path` the position is the asymmetry. Signs are the estimators': a positive
    decision value means the later class.

    Attributes
    ----------
    kinks, asymmetries : ndarray
        Two names for the positions, inside (0, 1), at which some row changes state.
    max_gap : float
        The largest relative duality gap that was met in the checks along the way.
    """

    def __init__(
        self,
        rows: Rows[Matrix],
        kernel: Kernel,
        line: Array,
        cache_size: float = 1024,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._X, self._kernel, self._n_jobs = rows.X, kernel, n_jobs
        self._side, self._rows = rows.side, rows.weighted
        with serial_blas():
            traced = self._trace(rows, line, cache_size, verbose)
        self._pieces: list[Piece] = []
        steps = []
        for leg, pieces in traced:
            steps.append(leg.steps(pieces, first=len(self._pieces)))
            self._pieces += pieces
        self._steps = np.concatenate(steps)
        self._positions = self._steps["position"].copy()  # Searching needs them side by side.
        inside = (self._positions > 0) & (self._positions < 1)
        self.kinks = self.asymmetries = np.unique(self._positions[self._steps["is_kink"] & inside])
        self.max_gap = max(piece.gap for piece in self._pieces)
        if self.max_gap > 1e-6:
            warnings.warn(
                f"The path is complete, but its relative duality gap reaches {self.max_gap:.1e}. "
                "Scaling the features (StandardScaler) usually makes it exact.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def __repr__(self) -> str:
        return f"<SvmPath: {len(self._rows):,} rows, {len(self.kinks):,} kinks>"

    def _trace(
        self, rows: Rows[Matrix], line: Array, cache_size: float, verbose: int
    ) -> list[tuple[_Leg, list[Piece]]]:
        X, kernel = self._training_rows(), self._kernel
        largest_value(X, kernel)
        [matrix] = next(kernel_matrices(X, [kernel], np.float64, cache_size, self._n_jobs))
        lengths = np.sqrt(np.abs(diagonal(X, kernel)))
        signs, weight = rows.signs[self._rows], rows.weight[self._rows]
        first, last = (weight * np.where(signs > 0, *point) for point in line)
        legs = _legs(line, positive_share=weight[signs > 0].sum() / weight.sum())

        def run(leg: _Leg) -> tuple[_Leg, list[Piece]]:
            base, rate = last if leg.origin else first, leg.direction * (last - first)
            return leg, trace(Line(matrix, lengths, signs, base, rate), leg.length, advance)

        with progress("Following the path", 1.0, verbose) as advance:
            return on_threads(run, legs, self._n_jobs)

    def _training_rows(self) -> Matrix:
        X = self._X if len(self._rows) == self._X.shape[0] else self._X[self._rows]
        self._shift = np.zeros(len(self._rows))
        if self._kernel.name == "precomputed":
            return X if X is self._X else dense(X)[:, self._rows]
        if self._kernel.name == "linear" and not is_sparse(X):
            centre = X.mean(axis=0)  # Centring changes only b, and keeps the factor accurate.
            X = X - centre
            self._shift = X @ centre
        return X

    def _coef(self, index: int) -> Array:
        return self._pieces[self._steps["piece"][index]].coef(self._steps["step"][index])

    def _solution(self, position: float) -> tuple[Array, float, float]:
        """Return the coefficients, and the intercept as reached from below and from above."""
        position = check_position(position)
        first = int(np.searchsorted(self._positions, position, "left"))
        after = int(np.searchsorted(self._positions, position, "right"))
        coef, below, above = self._coef(first), *self._steps["intercept"][[first, after - 1]]
        if first == after:
            start, stop = self._positions[first - 1 : first + 1]
            share = (stop - position) / (stop - start)
            coef += share * (self._coef(first - 1) - coef)
            below = above = below + share * (above - below)
        full = np.zeros(self._X.shape[0])
        full[self._rows] = self._side * coef
        shift = self._shift @ coef
        return full, float(self._side * (below - shift)), float(self._side * (above - shift))

    def dual_coef(self, a: float) -> Array:
        """Return the signed coefficient of every training row, at the position ``a``."""
        return self._solution(a)[0]

    def intercept(self, a: float) -> float:
        """Return the intercept or, exactly at a jump, the middle of the jump."""
        return sum(self.intercept_limits(a)) / 2

    def intercept_limits(self, a: float) -> tuple[float, float]:
        """Return the intercept just below and just above ``a``. They differ if no row is free."""
        return self._solution(a)[1:]

    def decision_function(self, X: Features, a: float | Values) -> Array:
        """Return decision values, with a column for each position if ``a`` is a sequence."""
        X = check_matrix(X, self._X.shape[1])
        positions = np.asarray(a)
        solutions = [self._solution(position) for position in positions.ravel()]
        coef = np.column_stack([coef for coef, _, _ in solutions])
        if self._kernel.name == "precomputed":
            scores = X @ coef
        else:
            used = coef.any(axis=1)
            scores = self._kernel.expand(X, self._X[used], coef[used], self._n_jobs)
        scores += [(below + above) / 2 for _, below, above in solutions]
        return scores if positions.ndim else scores[:, 0]


@with_shared_parameters
def svm_line(
    X: Features,
    y: Values,
    *,
    start: tuple[float, float],
    end: tuple[float, float],
    kernel: str = "linear",
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 0.0,
    pos_label: Label | None = None,
    sample_weight: Values | None = None,
    cache_size: float = 1024,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> SvmPath:
    """Find the exact SVM at every (C+, C−) on the straight line from ``start`` to ``end``.

    Parameters
    ----------
    start, end : (C+, C−)
        C+ bounds the rows of ``pos_label``. Either may be zero.
    gamma : float or None
        The kernel width. None is 1 over the mean squared distance between rows.
    $shared_parameters

    Returns
    -------
    SvmPath
        Its positions run from 0 at ``start`` to 1 at ``end``.

    Examples
    --------
    >>> path = svm_line([[-1], [-1], [1], [1]], [0, 0, 1, 1], start=(0, 0), end=(1, 1))
    >>> [path.decision_function([[1]], a).round(6).item() for a in (0.125, 1)]
    [0.5, 1.0]
    """
    line = check_numbers([start, end], "start and end")
    if line.shape != (2, 2) or (line < 0).any() or not line.any(axis=0).all():
        raise InputError(
            f"start={start!r} and end={end!r} must be pairs (C+, C-) of numbers from zero up, "
            "with each C positive at one end at least."
        )
    rows = Rows.from_arrays(check_matrix(X), y, pos_label, sample_weight)
    if gamma is None:
        gamma = 1 / mean_squared_distance(rows.X, rows.weight)
    chosen = Kernel(kernel, gamma, degree, coef0)
    chosen.check_training_rows(rows.X)
    return SvmPath(rows, chosen, line, check_positive(cache_size, "cache_size"), n_jobs, verbose)


@with_shared_parameters
def svm_path(
    X: Features,
    y: Values,
    *,
    total: float = 2.0,
    kernel: str = "linear",
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 0.0,
    pos_label: Label | None = None,
    sample_weight: Values | None = None,
    cache_size: float = 1024,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> SvmPath:
    """Find the exact SVM at every asymmetry a, where C+ = total·a and C− = total·(1 − a).

    Parameters
    ----------
    gamma : float or None
        The kernel width. None is 1 over the mean squared distance between rows.
    $shared_parameters

    Returns
    -------
    SvmPath
        Has ``dual_coef(a)``, ``intercept(a)``, ``decision_function(X, a)`` and the ``kinks``.

    Examples
    --------
    >>> path = svm_path([[-1], [-1], [1], [1]], [0, 0, 1, 1], total=20)
    >>> path.decision_function([[2]], 0.5).round(6).tolist()
    [2.0]
    """
    total = check_positive(total, "total")
    return svm_line(
        X,
        y,
        start=(0.0, total),
        end=(total, 0.0),
        kernel=kernel,
        gamma=gamma,
        degree=degree,
        coef0=coef0,
        pos_label=pos_label,
        sample_weight=sample_weight,
        cache_size=cache_size,
        n_jobs=n_jobs,
        verbose=verbose,
    )
