"""Estimate the class shares among rows without labels, if nothing but those shares has changed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from costspan.arrays import Array
from costspan.metrics.intervals import REFIT_WIDENING, Z
from costspan.policy.calibration_sample import CalibrationSample

_LEAST_SHARE = 1e-9
_MATCHING_STEPS = 200


@dataclass(frozen=True)
class LabelShift:
    """Saerens, Latinne and Decaestecker's model: each class looks as it did in training."""

    sample: CalibrationSample
    prior: Array
    """The class shares for which the model's probabilities hold."""

    @classmethod
    def from_sample(cls, sample: CalibrationSample) -> Self:
        """Find the prior. If weights went with the label, undo their effect on it."""
        proba, size = np.exp(sample.log_proba), sample.size
        prior = np.average(proba, axis=0, weights=size)
        if not sample.has_weights:
            return cls(sample, prior)
        for _ in range(_MATCHING_STEPS):
            posterior = cls(sample, prior).posterior(sample.log_proba, sample.class_shares)
            prior = prior * np.average(posterior, axis=0, weights=size) / sample.class_shares
        return cls(sample, prior / prior.sum())

    def posterior(self, log_proba: Array, shares: Array) -> Array:
        """Return probabilities of shape (n_rows, n_classes), as they are at these class shares."""
        return softmax(log_proba + np.log(shares.clip(_LEAST_SHARE) / self.prior), axis=1)

    def unweighted(self, log_proba: Array) -> Array:
        """Return the probabilities without any effect of weights that went with the label."""
        if self.sample.has_weights:
            return self.posterior(log_proba, self.sample.class_shares)
        return np.exp(log_proba)

    def likeliest(self, log_proba: Array) -> Array:
        """Return the class shares that make these rows likeliest."""
        ratios = np.exp(log_softmax(log_proba - np.log(self.prior), axis=1))

        def objective(shares: Array) -> tuple[float, Array]:
            # The sum stands in for the constraint: it is 1 at the minimum.
            mixed = ratios @ shares
            return shares.sum() - np.log(mixed).mean(), 1 - (1 / mixed) @ ratios / len(mixed)

        bounds = [(_LEAST_SHARE, None)] * len(self.prior)
        precise = {"ftol": 1e-15, "gtol": 1e-9}
        shares = minimize(objective, self.prior, jac=True, bounds=bounds, options=precise).x
        return shares / shares.sum()

    def margins(self, shares: Array, rows: float, design_effect: float) -> Array:
        """Return the half-widths of the shares' 95% intervals, for so many new rows.

        ``design_effect`` is the number of training rows that tell as much as an independent one.

        The intervals allow for chance both in the new rows and in training. The estimate makes the
        mean posterior equal the shares, so an error in that mean is turned into one in the shares
        by the inverse of how the mean moves with them.
        """
        # At a share of zero the posterior would not move at all.
        inside = (shares + 0.5 * self.prior / np.sqrt(rows)) / (1 + 0.5 / np.sqrt(rows))
        posterior = self.posterior(self.sample.log_proba, inside)
        means = self._by_class.T @ posterior
        centred = zip(posterior - means[:, None], self._by_class.T, strict=True)
        spreads = [deviations.T * own @ deviations for deviations, own in centred]
        trained = self.sample.class_shares * (self.sample.rows or len(posterior)) / design_effect
        noise = np.tensordot(REFIT_WIDENING**2 * inside**2 / trained + inside / rows, spreads, 1)
        if np.linalg.matrix_rank(means, tol=_LEAST_SHARE) < len(means):  # Classes look alike.
            return np.ones(len(means))
        undo = np.linalg.inv(means.T)
        return Z * np.sqrt(np.diag(undo @ noise @ undo.T).clip(0))

    @cached_property
    def _by_class(self) -> Array:
        """Each held-out row's part in each class, of shape (n_rows, n_classes)."""
        sample = self.sample
        parts = self.posterior(sample.log_proba, sample.class_shares) * sample.size[:, None]
        return parts / parts.sum(axis=0)
