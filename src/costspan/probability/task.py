"""The task that the members of the default are trained on, and the protocol of a member."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from costspan.arrays import Array, Label, Matrix, is_sparse
from costspan.catalogue import MEMBERS
from costspan.model_selection.held_out import mean_by_row
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Folds, Split, is_shuffled, tested_rows
from costspan.preprocessing.typed_columns import TypedColumns
from costspan.probability.calibration import Sigmoid, calibration_splits
from costspan.probability.features import NUMBER
from costspan.probability.scalers import fill_missing
from costspan.probability.training_features import FeatureBuilder, TaskFeatures
from costspan.validation import look_up

MANY_ROWS = 100_000
_ENOUGH_FOR_ONE_FOLD = 5000  # Rows of the rarer class, of which one fold then tests about 1,000.
_MOST_SPARSE_COLUMNS = 256  # Trees gain little from rarer ones, and would spend their time on them.


@dataclass(frozen=True)
class Task:
    """One binary problem for the members to learn, with its features and its splits."""

    rows: Rows[None]
    """The labels, with the class to learn as positive. Weights are positive and average 1."""
    features: TaskFeatures
    directions: Array
    """For each feature, 1 or -1 if scores may only rise or fall with it, and otherwise 0."""
    splits: list[Split]
    trainings: list[Split]
    """What a member is trained on: the splits, and also all rows if some are in no training."""
    independent: bool
    """Whether the rows are independent, so that out-of-bag scores are honest."""
    seed: int
    n_jobs: int | None
    others_odds: Array = field(default_factory=lambda: np.empty(0))
    """For a member that follows the others: their blend's log odds on the tested rows."""

    @cached_property
    def tested(self) -> Array:
        """The sorted indices of the rows that some split tests."""
        return np.unique(tested_rows(self.splits))

    @property
    def kept(self) -> slice:
        """The trainings whose mean is a member's model: the one on all rows, or else the folds."""
        return slice(len(self.splits) if len(self.trainings) > len(self.splits) else 0, None)

    def view(self, ranked: bool) -> Matrix:
        """Return the ranked or the standardised features, with missing values filled."""
        return self.features.ranked if ranked else fill_missing(self.features.standard)

    @cached_property
    def tree_columns(self) -> Array:
        """The features that trees read: all that are dense, or the commonest that are sparse."""
        X = self.features.standard
        if not is_sparse(X):
            return np.arange(X.shape[1])
        counts = np.bincount(X.indices, minlength=X.shape[1])
        return np.sort(np.argsort(-counts, kind="stable")[:_MOST_SPARSE_COLUMNS])

    def for_trees(self, training: int) -> Array:
        """Return the trees' features for one training, with NaN where missing.

        Each training has its own target encodings, since trees would find held-out labels in shared
        ones.
        """
        X, target_encoded = self.features.standard, self.features.target_encoded
        if is_sparse(X):
            return X[:, self.tree_columns].toarray()
        if not target_encoded:
            return X
        own = target_encoded[training]
        return np.hstack([X[:, : X.shape[1] - own.shape[1]], own])

    def sample(self, most: int) -> Array:
        """Draw about ``most`` rows, with all of a rare class and a tested row of each class."""
        positive = self.rows.positive
        shuffled = np.random.default_rng(self.seed).permutation(len(positive))
        rare, common = sorted(
            (shuffled[positive[shuffled]], shuffled[~positive[shuffled]]), key=len
        )
        rare = rare[: most // 2]
        tested = [self.tested[positive[self.tested] == label][:1] for label in (False, True)]
        return np.unique(np.concatenate([rare, common[: most - len(rare)], *tested]))

    def pilot_folds(self, enough: int) -> list[int]:
        """List the last few splits, which test ``enough`` rows of each class if any do."""
        by_class = [np.bincount(self.rows.positive[test], minlength=2) for _, test in self.splits]
        needed = np.cumsum(by_class[::-1], axis=0).min(axis=1).searchsorted(enough) + 1
        return list(range(len(self.splits)))[-needed:]

    def calibrate(self, scores: Array) -> tuple[Sigmoid, float]:
        """Fit a sigmoid to scores of the tested rows, and return it with its log loss."""
        return Sigmoid.fit(scores, self.rows.positive[self.tested], self.rows.weight[self.tested])

    def pool(self, scores: list[Array]) -> Array:
        """Average the scores of the splits into one for each tested row."""
        return mean_by_row([split.test for split in self.splits], scores)


def plan_tasks(
    rows: Rows[Matrix | TypedColumns], directions: Array, cv: Folds, seed: int, n_jobs: int | None
) -> Iterator[Task]:
    """Yield a task for the rarer of two classes, or one for each of several.

    Rows without weight are dropped. ``directions`` has an entry for each column of X, and is about
    ``pos_label``.
    """
    weighted = rows.weighted
    kept = rows if len(weighted) == len(rows) else rows.take(weighted)
    # Single precision hides the rounding that a change of the weights' unit leaves.
    weight = (kept.weight / kept.weight.mean()).astype(np.float32).astype(float).clip(1e-30)
    splits = [
        Split(np.searchsorted(weighted, train), np.searchsorted(weighted, test))
        for train, test in calibration_splits(rows, cv, seed)
    ]
    own_folds = is_shuffled(rows, cv) and len(splits) > 1
    trains_on_all = len(np.unique(np.concatenate([train for train, _ in splits]))) == len(kept)
    if own_folds and len(kept) > MANY_ROWS and kept.class_counts.min() >= _ENOUGH_FOR_ONE_FOLD:
        splits = splits[:1]
    trainings = splits if trains_on_all else [*splits, Split(np.arange(len(kept)), weighted[:0])]

    builder = FeatureBuilder(kept.X, directions, seed, n_jobs)
    for label in [_rarer_label(kept)] if rows.is_binary else rows.classes.tolist():
        own = replace(kept, weight=weight, pos_label=label)
        features = builder.for_class(own, splits, trainings)
        yield Task(
            rows=own.with_features(None),
            features=features,
            directions=_by_feature(directions, features) * (1 if label == rows.pos_label else -1),
            splits=splits,
            trainings=trainings,
            independent=own_folds and rows.units is None and not features.target_encoded,
            seed=seed,
            n_jobs=n_jobs,
        )


def _by_feature(directions: Array, features: TaskFeatures) -> Array:
    """Spread the columns' monotonic constraints over the features that hold their numbers."""
    if (feature_map := features.feature_map) is None:
        return directions
    of_numbers = np.where(feature_map.levels == NUMBER, directions[feature_map.columns], 0)
    return np.pad(of_numbers, (0, feature_map.size - len(of_numbers)))


def _rarer_label(rows: Rows) -> Label:
    """Return the class that members learn, so that swapping the classes changes nothing."""
    labels, counts = np.unique(rows.y, return_counts=True)
    if counts[0] == counts[1]:
        return rows.y[:1].tolist()[0]
    return labels.tolist()[counts.argmin()]


class MemberModel(Protocol):
    """A frozen dataclass of numbers and arrays, which checks them when it is constructed.

    The model file stores its fields under the name ``stored_as``.
    """

    stored_as: ClassVar[str]

    def fits(self, width: int) -> bool:
        """Tell whether the model can read rows of this many features."""

    def scores(self, standard: Matrix, ranked: Matrix) -> Array:
        """Return scores of shape (n_rows,) for the class. Only ``standard`` may hold NaN."""


class TrainedMember(NamedTuple):
    """A member's model, and its scores on held-out rows."""

    model: MemberModel
    held_out_scores: Array
    """The scores of the rows ``Task.tested``, from models that did not see them."""


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """One member of the blend, before training."""

    model_type: ClassVar[type[MemberModel]]
    follows_others: ClassVar[bool] = False
    """Whether it is trained last, so that it can see whether it adds to the other members."""

    name: str
    prior: float = 1.0
    """Its weight against the other members, before the data speak."""

    @abstractmethod
    def train(self, task: Task) -> TrainedMember | None:
        """Train the member, or return None if it finds that it would add nothing to the blend.

        Its model's scores must keep to ``task.directions``.
        """

    def trimmed(self, model: MemberModel, weight: float) -> MemberModel:
        """Return the model as it will be kept, now that its weight in the blend is known."""
        return model

    def suits(self, task: Task) -> bool:
        """Tell whether the member is worth training on this task."""
        return True

    def why_unavailable(self) -> str | None:
        """Say why it cannot run on this machine, and the remedy. Return None if it can."""
        return None


def all_learners() -> list[Learner]:
    """Import and list all the members that ``catalogue.MEMBERS`` names."""
    return [learner for name in MEMBERS for learner in look_up(name, "member", MEMBERS)]
