"""Estimate the class shares and the cost of rows that have no labels, under two assumptions.

Under ``columns``, the same values still lead to the same outcomes, so the model's probabilities
hold as they are. Under ``classes``, each class still looks as it did, and only their shares have
changed. The rows alone cannot show which is true.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costspan.arrays import Array
from costspan.metrics.intervals import REFIT_WIDENING, Measurement, Z
from costspan.monitoring.findings import Estimated
from costspan.monitoring.grouping import DesignEffect
from costspan.monitoring.label_shift import LabelShift
from costspan.policy.base import ScoredRows


@dataclass(frozen=True)
class LabelFreeEstimator:
    """Estimates the figures of some decided rows. The intervals are for these very rows."""

    rows: ScoredRows
    weight: Array
    shift: LabelShift
    effect: DesignEffect

    def if_columns_moved(self, divergence: float) -> Estimated:
        """Take the probabilities as they are.

        ``divergence`` is the chi-squared divergence of the new rows from training. The further they
        have moved, the fewer of the training rows are like them and bear on their probabilities.
        """
        proba = self.shift.unweighted(self.rows.log_proba)
        trained = self.shift.sample.effective_rows / self.effect.training / (1 + divergence)
        noise = self.effect.now / len(proba) + REFIT_WIDENING**2 / trained
        margins = Z * np.sqrt((proba * (1 - proba)).mean(axis=0) * noise)
        cost, margin = self.cost(proba), Z * np.sqrt(self._cost_variance(proba) * noise)
        return self._estimated("columns", proba.mean(axis=0), margins, cost, margin, margin)

    def if_classes_moved(self) -> Estimated:
        """Move the probabilities to the class shares that make these rows likeliest."""
        log_proba, (training, now) = self.rows.log_proba, self.effect
        shares = self.shift.likeliest(log_proba)
        margins = self.shift.margins(shares, len(log_proba) / now, training)
        proba = self.shift.posterior(log_proba, shares)
        cost, moved = self.cost(proba), [0.0]
        for code, margin in enumerate(margins):  # One class goes to each end of its interval.
            others = (shares + 1e-9) * (np.arange(len(shares)) != code)
            for end in np.clip(shares[code] + np.array([-margin, margin]), 0, 1):
                there = others / others.sum() * (1 - end) + end * (others == 0)
                moved.append(self.cost(self.shift.posterior(log_proba, there)) - cost)
        noise = now / len(proba) + REFIT_WIDENING**2 * training / self.shift.sample.effective_rows
        chance = Z * np.sqrt(self._cost_variance(proba) * noise)
        below, above = np.hypot([min(moved), max(moved)], chance)
        return self._estimated("classes", shares, margins, cost, below, above)

    def cost(self, proba: Array) -> float:
        """Return what the rows' actions cost per row at the centre, under these probabilities."""
        return float((proba * self._costs).sum(axis=1).mean())

    @cached_property
    def _costs(self) -> Array:
        """What each row's action costs under each class, of shape (n_rows, n_classes)."""
        rows, table = self.rows, self.rows.policy.table
        by_class = table.costs_by_class(rows.columns, len(rows), table.uncertainty.central_terms)
        everyone = np.arange(len(rows))
        return np.column_stack([(own * self.weight)[rows.actions, everyone] for own in by_class])

    def _cost_variance(self, proba: Array) -> float:
        """Return the mean variance of a row's cost, which comes from not knowing its label."""
        deviations = self._costs - (proba * self._costs).sum(axis=1, keepdims=True)
        return float((proba * np.square(deviations)).sum(axis=1).mean())

    def _estimated(
        self,
        assumption: str,
        shares: Array,
        margins: Array,
        cost: float,
        below: float,
        above: float,
    ) -> Estimated:
        """Join the figures with their margins, within what any labels could give."""
        ends = np.clip([shares, shares - margins, shares + margins], 0, 1).T.tolist()
        least, most = self._costs.min(axis=1).mean(), self._costs.max(axis=1).mean()
        low, high = np.clip([cost - below, cost + above], least, most).tolist()
        labels = self.rows.policy.table.classes.tolist()
        by_label = {label: Measurement(*own) for label, own in zip(labels, ends, strict=True)}
        return Estimated(assumption, by_label, Measurement(cost, low, high))
