"""Estimate the class shares and the cost of rows that have no labels yet."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from costspan.arrays import Array, Label
from costspan.costs import CostTable
from costspan.inspection.reasons import Decided
from costspan.metrics.intervals import REFIT_WIDENING, Z
from costspan.model_selection.held_out import Columns
from costspan.monitoring.findings import Figures
from costspan.policy.calibration_sample import CalibrationSample

_LEAST_SHARE = 1e-9
_MATCHING_STEPS = 200

Value = TypeVar("Value")


@dataclass(frozen=True)
class LabelShift:
    """Saerens, Latinne and Decaestecker's model: each class looks as it did in training."""

    outlook: CalibrationSample
    prior: Array
    """The class shares for which the model's probabilities hold."""

    @classmethod
    def from_sample(cls, outlook: CalibrationSample) -> Self:
        """Weights that go with the label have moved the probabilities, and that is undone."""
        proba, size = np.exp(outlook.log_proba), outlook.size
        prior = np.average(proba, axis=0, weights=size)
        if np.allclose(outlook.weight / size, outlook.weight[0] / size[0]):
            return cls(outlook, prior)
        for _ in range(_MATCHING_STEPS):
            posterior = cls(outlook, prior).posterior(outlook.log_proba, outlook.class_shares)
            prior = prior * np.average(posterior, axis=0, weights=size) / outlook.class_shares
        return cls(outlook, prior / prior.sum())

    def posterior(self, log_proba: Array, shares: Array) -> Array:
        return softmax(log_proba + np.log(shares.clip(_LEAST_SHARE) / self.prior), axis=1)

    def likeliest(self, log_proba: Array) -> Array:
        """The shares that make these rows likeliest."""
        ratios = np.exp(log_softmax(log_proba - np.log(self.prior), axis=1))

        def objective(shares: Array) -> tuple[float, Array]:
            # The sum stands in for the constraint: it is 1 at the minimum.
            mixed = ratios @ shares
            return shares.sum() - np.log(mixed).mean(), 1 - (1 / mixed) @ ratios / len(mixed)

        bounds = [(_LEAST_SHARE, None)] * len(self.prior)
        precise = {"ftol": 1e-15, "gtol": 1e-9}
        shares = minimize(objective, self.prior, jac=True, bounds=bounds, options=precise).x
        return shares / shares.sum()

    def margins(self, shares: Array, rows: int) -> Array:
        """Of 95% intervals, which allow for chance both in so many new rows and in training.

        The estimate makes the mean posterior equal the shares. An error in that mean is turned into
        one in the shares by the inverse of how the mean moves with them.
        """
        # At a share of zero the posterior would not move at all.
        inside = (shares + 0.5 * self.prior / np.sqrt(rows)) / (1 + 0.5 / np.sqrt(rows))
        posterior = self.posterior(self.outlook.log_proba, inside)
        means = self._by_class.T @ posterior
        spreads = [
            (posterior - mean).T * own @ (posterior - mean)
            for mean, own in zip(means, self._by_class.T, strict=True)
        ]
        trained = self.outlook.class_shares * (self.outlook.rows or len(posterior))
        noise = np.tensordot(REFIT_WIDENING**2 * inside**2 / trained + inside / rows, spreads, 1)
        if np.linalg.matrix_rank(means, tol=_LEAST_SHARE) < len(means):  # Classes look alike.
            return np.ones(len(means))
        undo = np.linalg.inv(means.T)
        return Z * np.sqrt(np.diag(undo @ noise @ undo.T).clip(0))

    @cached_property
    def _by_class(self) -> Array:
        """A column for each class, with each held-out row's part in it."""
        outlook = self.outlook
        parts = self.posterior(outlook.log_proba, outlook.class_shares) * outlook.size[:, None]
        return parts / parts.sum(axis=0)


class Past(NamedTuple):
    """What a model knows of training, at the class shares in use. None is what it does not."""

    class_shares: Array | None
    action_shares: dict[Label, float] | None
    mixing: LabelShift | None = None
    actions: Array | None = None
    """Those of the rows of the mixing's outlook."""

    def figures(self, table: CostTable, weighted: bool) -> Figures:
        cost = None
        if self.mixing is not None and self.actions is not None:
            outlook = self.mixing.outlook
            proba = self.mixing.posterior(outlook.log_proba, outlook.class_shares)
            weight = (outlook.weight if weighted else outlook.size) / outlook.size.mean()
            cost = _expected_cost(table, proba, outlook.columns, self.actions, weight)
        classes = self.class_shares
        named = None if classes is None else _named(table.classes, classes.tolist())
        return Figures(self.action_shares, named, cost)


class Present(NamedTuple):
    figures: Figures = Figures()
    class_shares: Array | None = None
    class_shares_ci: dict[Label, tuple[float, float]] | None = None

    @classmethod
    def of(cls, decided: Decided, weight: Array, mixing: LabelShift | None) -> "Present":
        table, log_proba, actions = decided.table, decided.log_proba, decided.actions
        taken = table.action_shares(actions)
        if mixing is None:
            return cls(Figures(taken))
        shares = mixing.likeliest(log_proba)
        proba = mixing.posterior(log_proba, shares)
        cost = _expected_cost(table, proba, decided.columns, actions, weight)
        margins = mixing.margins(shares, len(actions))
        low, high = np.clip([shares - margins, shares + margins], 0, 1).tolist()
        return cls(
            Figures(taken, _named(table.classes, shares.tolist()), cost),
            shares,
            _named(table.classes, list(zip(low, high, strict=True))),
        )


def _expected_cost(
    table: CostTable, proba: Array, columns: Columns, actions: Array, weight: Array
) -> float:
    return float(
        table.action_costs(proba, columns, weight).total(actions) @ table.uncertainty.central_terms
    )


def _named(names: Array, values: list[Value]) -> dict[Label, Value]:
    return dict(zip(names.tolist(), values, strict=True))
