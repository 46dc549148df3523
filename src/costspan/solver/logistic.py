"""Ridge logistic regressions on the same features, side by side.

Each has its own row weights u, and with labels y of 0 or 1 it minimises

    ‖w‖² / 2C + Σ uᵢ (log(1 + exp(zᵢ)) − yᵢ zᵢ)    where zᵢ = w·xᵢ + b

A held-out row has u = 0, so all folds share each matrix product and get their scores for free. The
method is conjugate gradients in single precision, scaled by the diagonal of the Hessian.
"""

import numpy as np
import scipy.sparse as sp
from scipy.special import logit

from costspan.arrays import Array, Matrix, dense, is_sparse
from costspan.runtime.parallel import checkpoint

_MOST_STEPS = 150
_INTERCEPT_PENALTY = 1e-4  # It only keeps b finite for a fold that holds one class.
_TINY = 1e-30


class Regressions:
    """Several regressions that are solved together.

    ``weights`` and the scores ``z`` have shape (n_regressions, n_rows). ``coef`` has shape
    (n_regressions, n_features + 1), and ends in the intercept b.
    """

    def __init__(self, X: Matrix, positive: Array, weights: Array, signs: Array) -> None:
        """Start at zero. A coefficient never takes the sign opposite to its entry in ``signs``."""
        ones = np.ones((X.shape[0], 1), np.float32)
        if is_sparse(X):
            self._X = sp.hstack([X, ones], format="csr", dtype=np.float32)
        else:
            self._X = np.concatenate([X, ones], axis=1, dtype=np.float32)
        self._y, self._weights = positive.astype(np.float32), weights.astype(np.float32)
        self._signs = np.append(signs, 0)
        self._squares = dense((self._X * self._X).mean(axis=0))
        self.coef = np.zeros((len(weights), X.shape[1] + 1), np.float32)
        self.coef[:, -1] = logit((weights @ positive + 0.5) / (weights.sum(axis=1) + 1))
        self.z = self._times(self.coef)

    def solve(self, C: float, tol: float = 0.03) -> None:
        """Go on from the last solution, until a step promises to gain less than about ``tol``."""
        penalty = np.full(self.coef.shape[1], 1 / C, np.float32)
        penalty[-1] = _INTERCEPT_PENALTY
        is_free = np.ones(self.coef.shape, bool)
        self._descend(penalty, is_free, tol)
        while (is_wrong := self.coef * self._signs < 0).any():
            is_free[is_wrong], self.coef[is_wrong] = False, 0.0
            self.z = self._times(self.coef)
            self._descend(penalty, is_free, tol)

    def _descend(self, penalty: Array, is_free: Array, tol: float) -> None:
        direction, last_scaled = np.zeros_like(self.coef), np.zeros_like(self.coef)
        last_promise = np.ones((len(self.coef), 1), np.float32)
        chance = _sigmoid(self.z)
        for _ in range(_MOST_STEPS):
            checkpoint()
            gradient = (self._weights * (chance - self._y)) @ self._X + penalty * self.coef
            curvature = self._weights * chance * (1 - chance)
            diagonal = curvature.sum(axis=1, keepdims=True) * self._squares + penalty
            scaled = is_free * gradient / diagonal
            promise = _dots(gradient, scaled)
            if promise.max() < tol:
                return
            # Polak and Ribière's rule, which starts afresh where the old direction would mislead.
            memory = np.maximum(promise - _dots(gradient, last_scaled), 0) / last_promise
            direction = memory * direction - scaled
            last_scaled, last_promise = scaled, promise + _TINY
            chance = self._step(direction, _dots(gradient, direction), curvature, penalty)

    def _step(self, direction: Array, slope: Array, curvature: Array, penalty: Array) -> Array:
        """Take Newton's step, or less if it overshoots. Return the new probabilities."""
        change = self._times(direction)
        bend = _dots(curvature * change, change) + _dots(penalty * direction, direction)
        length = -slope / (bend + _TINY)
        for _ in range(30):
            z, coef = self.z + length * change, self.coef + length * direction
            chance = _sigmoid(z)
            slope_there = _dots(self._weights * (chance - self._y), change)
            slope_there += _dots(penalty * coef, direction)
            overshoots = slope_there * -np.sign(slope) > np.abs(slope) / 3
            if not overshoots.any():
                break
            length[overshoots] /= 2
        self.z, self.coef = z, coef
        return chance

    def _times(self, coef: Array) -> Array:
        return np.ascontiguousarray((self._X @ coef.T).T)


def _sigmoid(z: Array) -> Array:
    """Compute the sigmoid, several times faster than SciPy's ``expit`` in single precision."""
    return 0.5 + 0.5 * np.tanh(0.5 * z)


def _dots(first: Array, second: Array) -> Array:
    return np.vecdot(first, second)[:, None]
