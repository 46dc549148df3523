"""Linear classifiers under smooth losses, at every asymmetry.

With bounds uᵢ = wᵢ·total·a for positives and wᵢ·total·(1 − a) for negatives, they minimise

    ½ ‖w‖² + Σ uᵢ φ(yᵢ (w·xᵢ + b))
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit, ndtr
from sklearn.exceptions import ConvergenceWarning

from costspan.arrays import Array, Matrix, dense, is_sparse
from costspan.exceptions import InputError
from costspan.runtime.parallel import checkpoint
from costspan.solver.kernels import check_matrix
from costspan.validation import (
    Target,
    check_choice,
    check_length,
    check_positive,
    check_share,
    check_target,
)

MAX_FEATURES = 5000
Derivatives = tuple[Array, Array, Array]
"""A function's value, slope and curvature."""


def square_loss(z: Array) -> Derivatives:
    return (1 - z) ** 2 / 2, z - 1, np.ones_like(z)


def erf_loss(z: Array) -> Derivatives:
    density, tail = np.exp(-(z**2) / 8) / np.sqrt(2 * np.pi), ndtr(-z / 2)
    return 2 * density - z * tail, -tail, density / 2


def logistic_loss(z: Array) -> Derivatives:
    return np.logaddexp(0, -z), -expit(-z), expit(z) * expit(-z)


LOSSES = {"square": square_loss, "erf": erf_loss, "logistic": logistic_loss}


def minimise(objective: Callable[[Array], Derivatives], start: Array) -> Array:
    """Damped Newton steps on a smooth convex function, to the limit of rounding."""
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

    def __init__(self, X: Matrix, target: Target, loss: str, total: float) -> None:
        n, d = X.shape
        if d > MAX_FEATURES:
            raise InputError(
                f"The {loss} loss handles up to {MAX_FEATURES} features, and X has {d}. "
                "Use the hinge loss, or fewer features."
            )
        self._loss = LOSSES[check_choice(loss, "loss", LOSSES)]
        self._target, self._total = target, total
        self._centre = np.zeros(d) if is_sparse(X) else X.mean(axis=0)
        if is_sparse(X):
            self._X = sp.csr_array(sp.hstack([X, np.ones((n, 1))]))
        else:
            self._X = np.column_stack([X - self._centre, np.ones(n)])
        self._known: dict[float, Array] = {}

    def _solution(self, a: float) -> Array:
        a = check_share(a, "asymmetry")
        if a not in self._known:
            nearest = min(self._known, key=lambda known: abs(known - a), default=None)
            start = np.zeros(self._X.shape[1]) if nearest is None else self._known[nearest]
            bounds = self._total * self._target.weight * np.where(self._target.positive, a, 1 - a)
            self._known[a] = minimise(lambda point: self._objective(point, bounds), start)
        return self._target.side * self._known[a]

    def _objective(self, point: Array, bounds: Array) -> Derivatives:
        X, signs = self._X, self._target.signs
        value, slope, curvature = self._loss(signs * (X @ point))
        penalised = np.r_[np.ones(len(point) - 1), 0.0]
        scaled = X * np.sqrt(bounds * curvature)[:, None]
        return (
            bounds @ value + penalised @ point**2 / 2,
            X.T @ (bounds * signs * slope) + penalised * point,
            dense(scaled.T @ scaled) + np.diag(penalised),
        )

    def coef(self, a: float) -> Array:
        return self._solution(a)[:-1]

    def intercept(self, a: float) -> float:
        return float(self._solution(a)[-1] - self.coef(a) @ self._centre)

    def decision_function(self, X: Any, a: Any) -> Array:
        """Decision values, with one column per asymmetry if ``a`` is a sequence."""
        X = check_matrix(X, len(self._centre))
        scores = np.column_stack([X @ self.coef(k) + self.intercept(k) for k in np.atleast_1d(a)])
        return scores if np.ndim(a) else scores[:, 0]


def linear_path(
    X: Any,
    y: Any,
    *,
    loss: str = "logistic",
    total: float = 2.0,
    pos_label: Any = None,
    sample_weight: Any = None,
) -> LinearPath:
    """The counterpart of :func:`svm_path` for the square, erf and logistic losses."""
    X, target = check_matrix(X), check_target(y, pos_label, sample_weight)
    check_length(target.positive, X.shape[0], "y")
    return LinearPath(X, target, loss, check_positive(total, "total"))
