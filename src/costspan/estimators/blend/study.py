"""What every member of the blend is given. Each returns a model and held-out scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from costspan.arrays import Array, Matrix, Split
from costspan.estimators.calibration import Sigmoid, pooled


@dataclass(frozen=True)
class Study:
    """Rows to learn from, with ``y`` true for the rarer class and weights that average 1."""

    standard: Matrix
    ranked: Matrix
    y: Array
    weight: Array
    splits: list[Split]
    repeats: list[Split]
    """More splits, for members that are cheap to cross-validate."""
    refit: bool
    """Whether a member is trained anew on all rows, in place of averaging its folds."""
    independent: bool
    """Whether rows are independent, so that out-of-bag scores are honest."""
    seed: int
    n_jobs: int | None

    @cached_property
    def tested(self) -> Array:
        return np.unique(np.concatenate([test for _, test in self.splits]))

    def calibrate(self, scores: Array) -> tuple[Sigmoid, float]:
        return Sigmoid.fit(scores, self.y[self.tested], self.weight[self.tested])

    def pool(self, scores: list[Array]) -> Array:
        splits = (self.splits + self.repeats)[: len(scores)]
        return pooled([test for _, test in splits], scores)[1]

    def final(self, folds: list[Any], train: Callable[[Array], Any]) -> list[Any]:
        """The models to average."""
        return [train(np.arange(len(self.y)))] if self.refit else folds
