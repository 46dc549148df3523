"""Generated jobs whose truth is known, for the benchmarks of advice, intervals and promises."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from costspan import CostSpanClassifier, CostThresholdClassifier

SLOPES = np.array([1.2, 0.6, 0.0])
PERIOD_SPREAD = 0.3


class FirstThree(LogisticRegression):
    """A logistic model of the features, which leaves the amount to the costs."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X.to_numpy()[:, :3], y, sample_weight)

    def decision_function(self, X):
        return super().decision_function(X.to_numpy()[:, :3])


class Sample(NamedTuple):
    X: pl.DataFrame
    other_X: pl.DataFrame
    """Other features of the same rows, which tell just as much."""
    y: np.ndarray
    chances: np.ndarray
    weight: np.ndarray | None
    groups: np.ndarray | None
    time: np.ndarray | None

    @property
    def keywords(self):
        return {"sample_weight": self.weight, "groups": self.groups, "time": self.time}


@dataclass(frozen=True)
class Job:
    terms: dict = field(default_factory=lambda: {"fn_cost": 5})
    """The model's costs and limits."""
    rows: int = 300
    base: float = -1.3
    """The log odds of a positive when the features are at zero."""
    signal: float = 1.0
    classes: int = 2
    weight_spread: float = 0.0
    amount_spread: float = 1.0
    copies: int = 1
    group_size: int = 1
    periods: int = 0
    """How many there are, if the rows have times. Each shifts the log odds by its own amount."""

    def sample(self, seed):
        return self._draw(
            np.random.default_rng(seed), self.rows // self.copies, self.copies, self.periods
        )

    def fresh(self, seed, rows):
        return self._draw(np.random.default_rng([1, seed]), rows, 1, self.periods and rows)

    def model(self, kind):
        if kind == "default":
            return CostSpanClassifier(**self.terms, n_jobs=1)
        logistic = FirstThree(solver="newton-cholesky")
        return CostThresholdClassifier(logistic, **self.terms, n_jobs=1)

    def _draw(self, rng, count, copies, periods):
        """Half of the features' variance is shared within a group, which also has its own risk."""
        groups = np.arange(count) // self.group_size
        shared = rng.normal(size=(count, 7))[groups]
        features = (shared[:, :6] + rng.normal(size=(count, 6))) / np.sqrt(2)
        risk = self.signal * features @ np.tile(SLOPES, 2) + self.base
        risk += shared[:, 6] * (self.group_size > 1)
        time = np.arange(count) * periods // count
        if periods:
            risk += rng.normal(0, PERIOD_SPREAD, periods)[time]
        chances = softmax(np.outer(risk, np.arange(self.classes)), axis=1)
        y = (rng.random((count, 1)) > chances.cumsum(axis=1)).sum(axis=1)
        amount = rng.lognormal(0, self.amount_spread, count)
        weight = rng.lognormal(-(self.weight_spread**2) / 2, self.weight_spread, count)
        rows = np.tile(np.arange(count), copies)
        X, other_X = (
            pl.DataFrame(np.c_[half, amount][rows], ["a", "b", "c", "amount"], orient="row")
            for half in np.hsplit(features, 2)
        )
        return Sample(
            X,
            other_X,
            y[rows],
            chances[rows],
            weight[rows] if self.weight_spread else None,
            groups[rows] if self.group_size > 1 else None,
            time[rows] if periods else None,
        )


def settings(args, with_default, fewer_by=3):
    """Each job's name, kind of model and number of sets. The slower default gets fewer sets."""
    logistic = [(name, "logistic", args.repetitions) for name in args.sets]
    count = max(args.repetitions // fewer_by, 1)
    return logistic + [(name, "default", count) for name in with_default if name in args.sets]
