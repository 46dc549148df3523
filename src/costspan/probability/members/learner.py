"""The protocol of the default's members."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from costspan.arrays import Array, Matrix
from costspan.catalogue import MEMBERS
from costspan.probability.task import Task
from costspan.validation import look_up


class MemberModel(Protocol):
    """A frozen dataclass of numbers and arrays, which checks them when it is constructed.

    The model file stores its fields under the name ``stored_as``.
    """

    stored_as: ClassVar[str]

    def fits(self, width: int) -> bool:
        """Whether it can read rows of this many features."""

    def scores(self, standard: Matrix, ranked: Matrix) -> Array:
        """Larger means more likely positive. Only ``standard`` has gaps, which are NaN."""


class Trained(NamedTuple):
    model: MemberModel
    held_out_scores: Array
    """For the rows ``Task.tested``, from models that did not see them."""


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """One member of the blend, before training."""

    model_type: ClassVar[type[MemberModel]]

    name: str
    prior: float = 1.0
    """Its weight against the other members, before the data speak."""

    @abstractmethod
    def train(self, task: Task) -> Trained:
        """The model's scores must keep to ``task.directions``."""

    def trimmed(self, model: MemberModel, weight: float) -> MemberModel:
        """The model as it is kept, once its share of the blend is known."""
        return model

    def suits(self, task: Task) -> bool:
        return True

    def obstacle(self) -> str | None:
        """Why it cannot run on this machine, and the remedy; None if it can."""
        return None


def all_learners() -> list[Learner]:
    return [learner for name in MEMBERS for learner in look_up(name, "member", MEMBERS)]
