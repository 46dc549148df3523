"""The protocol of the default's members: what one is given, and what it gives back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from costspan.arrays import Array, Matrix
from costspan.catalogue import MEMBERS
from costspan.probability.sigmoid import Sigmoid
from costspan.rows import Rows
from costspan.rows.held_out import mean_by_row
from costspan.rows.splits import Split, tested_rows
from costspan.validation import look_up


@dataclass(frozen=True)
class Task:
    """What to learn, and how to validate it."""

    rows: Rows[Matrix]
    """Standardised, with the class to learn as positive, and positive weights that average 1."""
    ranked: Matrix
    """The same features as ranks."""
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
        return np.unique(tested_rows(self.splits))

    def features(self, ranked: bool) -> Matrix:
        return self.ranked if ranked else self.rows.X

    def calibrate(self, scores: Array) -> tuple[Sigmoid, float]:
        """The sigmoid for scores of the tested rows, and its log loss."""
        return Sigmoid.fit(scores, self.rows.positive[self.tested], self.rows.weight[self.tested])

    def pool(self, scores: list[Array]) -> Array:
        """A score for each tested row, from those of the splits and, if given, of the repeats."""
        splits = (self.splits + self.repeats)[: len(scores)]
        return mean_by_row([split.test for split in splits], scores)


class MemberModel(Protocol):
    """A frozen dataclass of numbers and arrays, which checks them when it is constructed.

    The model file stores its fields under the name ``stored_as``.
    """

    stored_as: ClassVar[str]

    def fits(self, width: int) -> bool:
        """Whether it can read rows of this many features."""

    def scores(self, standard: Matrix, ranked: Matrix) -> Array:
        """Larger means more likely positive. The blend calibrates them."""


class Trained(NamedTuple):
    model: MemberModel
    held_out_scores: Array
    """For the rows ``Task.tested``, from models that did not see them."""


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """One member of the blend, before training."""

    model_type: ClassVar[type[MemberModel]]

    name: str
    strategies: tuple[str, ...]
    """The sizes of data that it is for: "small", "large" or "huge"."""
    prior: float = 1.0
    """Its weight against the other members, before the data speak."""

    @abstractmethod
    def train(self, task: Task) -> Trained: ...

    def obstacle(self) -> str | None:
        """Why it cannot run on this machine, and the remedy; None if it can."""
        return None


def all_learners() -> list[Learner]:
    return [learner for name in MEMBERS for learner in look_up(name, "member", MEMBERS)]
