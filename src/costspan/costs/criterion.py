"""What a way of choosing among rules must provide. ``decision/criteria`` has a file for each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from costspan.arrays import Array
from costspan.catalogue import CRITERIA
from costspan.costs.box import Box
from costspan.costs.prospects import Rivals
from costspan.validation import look_up


class Verdict(NamedTuple):
    """For each rule, the point that it is judged at, and its loss there."""

    points: Array
    losses: Array
    is_exact: bool = True
    """False if the points come from a search, so that the true losses may be greater."""


@dataclass
class Criterion(ABC):
    """A rule's loss is its cost at some point, less an amount that depends on the point alone."""

    is_relative: ClassVar[bool] = False
    """Whether that amount is the cost of the best rival. Otherwise it is zero."""

    box: Box
    rivals: Rivals

    @abstractmethod
    def judge(self, rules: Array) -> Verdict:
        """``rules`` has a line for each rule, with the coefficients of its cost."""


def criterion_named(name: object) -> type[Criterion]:
    return look_up(name, "criterion", CRITERIA)
