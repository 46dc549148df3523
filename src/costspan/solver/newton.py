"""Linear classifiers under smooth losses, at every asymmetry.

With bounds uᵢ = wᵢ·total·a for positives and wᵢ·total·(1 − a) for negatives, they minimise

    ½ ‖w‖² + Σ uᵢ φ(yᵢ (w·xᵢ + b))
"""

import warnings
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit, ndtr
from sklearn.exceptions import ConvergenceWarning

from costspan.arrays import Array, Features, Label, Matrix, Values, dense, is_sparse
from costspan.catalogue import SMOOTH_LOSSES
from costspan.docstrings import with_shared_parameters
from costspan.exceptions import InputError
from costspan.model_selection.rows import Rows
from costspan.runtime.parallel import checkpoint
from costspan.solver.kernels import check_matrix
from costspan.validation import check_positive, check_share, look_up

MAX_FEATURES = 5000
Derivatives = tuple[Array, Array, Array]
"""A function's value, slope and curvature."""


def square_loss(z: Array) -> Derivatives:
    """Return the square loss at the margins z, with its first and second derivatives."""
    return (1 - z) ** 2 / 2, z - 1, np.ones_like(z)


def erf_loss(z: Array) -> Derivatives:
    """Return the erf loss at the margins z, with its first and second derivatives."""
    density, tail = np.exp(-(z**2) / 8) / np.sqrt(2 * np.pi), ndtr(-z / 2)
    return 2 * density - z * tail, -tail, density / 2


def logistic_loss(z: Array) -> Derivatives:
    """Return the logistic loss at the margins z, with its first and second derivatives."""
    return np.logaddexp(0, -z), -expit(-z), expit(z) * expit(-z)


def minimise(objective: Callable[[Array], Derivatives], start: Array) -> Array:
    """Minimise a smooth convex function by damped Newton steps, to the limit of rounding."""
    point = start
    value, gradient, hessian = objective(point)
    for _ in range(200):
        checkpoint()
        diagonal = np.diag(hessian) * 1e-14 + 1e-300
        step = -cho_solve(cho_factor(hessian + np.diag(diagonal)), gradient)
        decrease = -gradient @ step
        if decrease <= 1e-13 * abs(value):
            return point + step
        for length in 0.5 ** np.arange(60):
            trial = objective(point + length * step)
            if trial[0] <= value - 1e-4 * length * decrease:
                break
        else:
            return point
        point, (value, gradient, hessian) = point + length * step, trial
    warnings.warn(
        "Newton's method did not converge. Scale the features (StandardScaler).",
        ConvergenceWarning,
        stacklevel=2,
    )
    return point


class LinearPath:
    """The solution at any asymmetry, each found by Newton steps from the nearest one known.

    Signs are the estimators': a positive decision value means the later class.
    """

    def __init__(self, rows: Rows[Matrix], loss: str, total: float) -> None:
        X = rows.X
        n, d = X.shape
        if d > MAX_FEATURES:
            raise InputError(
                f"The {loss} loss handles up to {MAX_FEATURES} features, and X has {d}. "
                "Use the hinge loss, or fewer features."
            )
        self._loss: Callable[[Array], Derivatives] = look_up(loss, "loss", SMOOTH_LOSSES)
        self._rows, self._total = rows.with_features(None), total
        self._centre = np.zeros(d) if is_sparse(X) else X.mean(axis=0)
        if is_sparse(X):
            self._X = sp.csr_array(sp.hstack([X, np.ones((n, 1))]))
        else:
            self._X = np.column_stack([X - self._centre, np.ones(n)])
        self._known: dict[float, Array] = {}

    def __repr__(self) -> str:
        return f"<LinearPath: {len(self._rows):,} rows, {len(self._centre):,} features>"

    def _solution(self, a: float) -> Array:
        a = check_share(a, "asymmetry")
        if a not in self._known:
            nearest = min(self._known, key=lambda known: abs(known - a), default=None)
            start = np.zeros(self._X.shape[1]) if nearest is None else self._known[nearest]
            bounds = self._total * self._rows.weight * np.where(self._rows.positive, a, 1 - a)
            self._known[a] = minimise(lambda point: self._objective(point, bounds), start)
        return self._rows.side * self._known[a]

    def _objective(self, point: Array, bounds: Array) -> Derivatives:
        X, signs = self._X, self._rows.signs
        value, slope, curvature = self._loss(signs * (X @ point))
        penalised = np.r_[np.ones(len(point) - 1), 0.0]
        scaled = X * np.sqrt(bounds * curvature)[:, None]
        return (
            bounds @ value + penalised @ point**2 / 2,
            X.T @ (bounds * signs * slope) + penalised * point,
            dense(scaled.T @ scaled) + np.diag(penalised),
        )

    def coef(self, a: float) -> Array:
        """Return the weight of each feature at the asymmetry ``a``."""
        return self._solution(a)[:-1]

    def intercept(self, a: float) -> float:
        """Return the decision value at the origin, at the asymmetry ``a``."""
        return float(self._solution(a)[-1] - self.coef(a) @ self._centre)

    def decision_function(self, X: Features, a: float | Values) -> Array:
        """Return decision values, with a column for each asymmetry if ``a`` is a sequence."""
        X = check_matrix(X, len(self._centre))
        asymmetries = np.asarray(a)
        scores = np.column_stack(
            [X @ self.coef(k) + self.intercept(k) for k in asymmetries.ravel()]
        )
        return scores if asymmetries.ndim else scores[:, 0]


@with_shared_parameters
def linear_path(
    X: Features,
    y: Values,
    *,
    loss: str = "logistic",
    total: float = 2.0,
    pos_label: Label | None = None,
    sample_weight: Values | None = None,
) -> LinearPath:
    """Do what :func:`svm_path` does, for linear classifiers under smooth losses.

    Parameters
    ----------
    loss : {"square", "erf", "logistic"}
        The loss of a row's margin.
    $shared_parameters

    Returns
    -------
    LinearPath
        Has ``coef(a)``, ``intercept(a)`` and ``decision_function(X, a)`` for any asymmetry a.

    Examples
    --------
    >>> path = linear_path([[-1], [-1], [1], [1]], [0, 0, 1, 1], loss="square")
    >>> path.coef(0.5).round(6).tolist()
    [0.8]
    """
    rows = Rows.from_arrays(check_matrix(X), y, pos_label, sample_weight)
    return LinearPath(rows, loss, check_positive(total, "total"))
