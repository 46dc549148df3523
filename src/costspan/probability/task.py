"""The task that the members of the default are trained on, and the protocol of a member."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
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
from costspan.probability.features import NUMBER, FeatureMap, TargetEncoder, target_encoded_columns
from costspan.probability.scalers import Scaling, fill_missing
from costspan.solver.kernels import compact
from costspan.validation import look_up

MANY_ROWS = 100_000
_ENOUGH_FOR_ONE_FOLD = 5000  # Rows of the rarer class, of which one fold then tests about 1,000.
_MOST_SPARSE_COLUMNS = 256  # Trees gain little from rarer ones, and would spend their time on them.


class TaskFeatures(NamedTuple):
    """The rows' features, and how those of new rows are made."""

    feature_map: FeatureMap | None
    scaling: Scaling
    standard: Matrix
    ranked: Matrix
    target_encoded: list[Array]
    """The last columns of ``standard`` made anew for each training, without its held-out labels."""


@dataclass(frozen=True)
class Task:
    rows: Rows[None]
    """With the class to learn as positive, and positive weights that average 1."""
    features: TaskFeatures
    directions: Array
    """For each feature, 1 or -1 if scores may only rise or fall with it, and otherwise 0."""
    splits: list[Split]
    trainings: list[Split]
    """The splits, and then all rows if the splits never train on some."""
    independent: bool
    """Whether out-of-bag scores are honest."""
    seed: int
    n_jobs: int | None

    @cached_property
    def tested(self) -> Array:
        return np.unique(tested_rows(self.splits))

    @property
    def kept(self) -> slice:
        """The trainings whose mean is a member's model: the one on all rows, or else the folds."""
        return slice(len(self.splits) if len(self.trainings) > len(self.splits) else 0, None)

    def view(self, ranked: bool) -> Matrix:
        """Features without gaps, which serve all trainings."""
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
        """Those columns, with gaps. Trees would find the held-out labels in shared tallies."""
        X, target_encoded = self.features.standard, self.features.target_encoded
        if is_sparse(X):
            return X[:, self.tree_columns].toarray()
        if not target_encoded:
            return X
        return np.hstack(
            [X[:, : X.shape[1] - target_encoded[training].shape[1]], target_encoded[training]]
        )

    def calibrate(self, scores: Array) -> tuple[Sigmoid, float]:
        """The sigmoid for scores of the tested rows, and its log loss."""
        return Sigmoid.fit(scores, self.rows.positive[self.tested], self.rows.weight[self.tested])

    def pool(self, scores: list[Array]) -> Array:
        """A score for each tested row, from those of the splits."""
        return mean_by_row([split.test for split in self.splits], scores)


def plan_tasks(
    rows: Rows[Matrix | TypedColumns], directions: Array, cv: Folds, seed: int, n_jobs: int | None
) -> Iterator[Task]:
    """One for the rarer of two classes, or one for each of several. Weightless rows are dropped.

    ``directions`` has an entry for each column of X, and is about ``pos_label``.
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

    features = None
    for label in [_rarer_label(kept)] if rows.is_binary else rows.classes.tolist():
        own = replace(kept, weight=weight, pos_label=label)
        if features is None or features.target_encoded:  # Only tallies depend on the class.
            features = _features(own, splits, trainings, seed)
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


def _features(
    rows: Rows[Matrix | TypedColumns], splits: list[Split], trainings: list[Split], seed: int
) -> TaskFeatures:
    feature_map = encoder = None
    if isinstance(rows.X, TypedColumns):
        feature_map = FeatureMap.from_codes(rows.X.codes)
        X = feature_map.features(rows.X.values)
        if large := target_encoded_columns(rows.X.codes):
            encoder = TargetEncoder(rows.with_features(rows.X.values), large, seed)
            feature_map = replace(feature_map, target_encoding=encoder.target_encoding())
            X = np.hstack([X, encoder.for_all(splits)])
    else:
        X = compact(rows.X)
    scaling = Scaling.fit(X, np.random.default_rng(seed))
    standard = scaling.standard(X)
    target_encoded = []
    if feature_map and encoder:
        of_encodings = scaling.select_columns(slice(len(feature_map.columns), None))
        target_encoded = [of_encodings.standard(encoder.for_split(split)) for split in trainings]
    return TaskFeatures(feature_map, scaling, standard, scaling.ranked(standard), target_encoded)


def _by_feature(directions: Array, features: TaskFeatures) -> Array:
    if (feature_map := features.feature_map) is None:
        return directions
    of_numbers = np.where(feature_map.levels == NUMBER, directions[feature_map.columns], 0)
    return np.pad(of_numbers, (0, feature_map.size - len(of_numbers)))


def _rarer_label(rows: Rows) -> Label:
    """Members learn this class, so that swapping the classes changes nothing."""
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
        """Whether it can read rows of this many features."""

    def scores(self, standard: Matrix, ranked: Matrix) -> Array:
        """Larger means more likely positive. Only ``standard`` has gaps, which are NaN."""


class TrainedMember(NamedTuple):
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
    def train(self, task: Task) -> TrainedMember:
        """The model's scores must keep to ``task.directions``."""

    def trimmed(self, model: MemberModel, weight: float) -> MemberModel:
        """The model as it is kept, once its share of the blend is known."""
        return model

    def suits(self, task: Task) -> bool:
        return True

    def why_unavailable(self) -> str | None:
        """Why it cannot run on this machine, and the remedy; None if it can."""
        return None


def all_learners() -> list[Learner]:
    return [learner for name in MEMBERS for learner in look_up(name, "member", MEMBERS)]
