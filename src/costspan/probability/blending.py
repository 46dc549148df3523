"""The default's probability model: a weighted mean of calibrated members, and its training.

docs/methods.md gives the measurements behind the choices made here.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, softmax

from costspan.arrays import Array, Matrix, blocks, dense, log_proba_of, require
from costspan.exceptions import InputError, notify
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Folds, Split
from costspan.preprocessing.typed_columns import TypedColumns
from costspan.probability.calibration import Sigmoid, Softmax, held_out_proba
from costspan.probability.features import FeatureMap
from costspan.probability.scalers import Scaling
from costspan.probability.task import (
    MANY_ROWS,
    Learner,
    MemberModel,
    Task,
    TrainedMember,
    all_learners,
    plan_tasks,
)
from costspan.runtime.parallel import on_threads, on_workers
from costspan.runtime.progress import progress

_BLOCK = 2048  # Rows per task. It is fixed, so that the threads change no result.

_SHARPNESS = 16  # A member's prior weight falls with this power of its log loss.
_PRIOR_ROWS = 10  # How firmly the weights are held to their prior.
_NEGLIGIBLE = 0.04  # A lighter member is not worth its time when predicting.


@dataclass(frozen=True)
class Member:
    """One fitted model of a blend, with its calibration and its weight."""

    name: str
    model: MemberModel
    sigmoid: Sigmoid
    weight: float


@dataclass(frozen=True, repr=False)
class Blend:
    """The log odds of one class: the weighted mean probability of the members, calibrated again."""

    scaling: Scaling
    members: list[Member]
    sigmoid: Sigmoid
    feature_map: FeatureMap | None = None
    """Makes features of typed columns. Without it, the input is a matrix of features."""

    def __post_init__(self) -> None:
        width = len(self.scaling.scale)
        require(all(member.model.fits(width) for member in self.members), "member widths")
        require(self.feature_map is None or self.feature_map.size == width, "feature map")

    def __repr__(self) -> str:
        weights = ", ".join(f"{member.name} {member.weight:.0%}" for member in self.members)
        return f"<Blend: {weights or 'no members'}>"

    def log_odds(self, X: Matrix | TypedColumns, n_jobs: int | None) -> Array:
        """Return the calibrated log odds, of shape (n_rows,)."""
        weights = np.array([member.weight for member in self.members])
        if self.feature_map is None:
            cells = np.asarray(X) if isinstance(X, TypedColumns) else X
        elif isinstance(X, TypedColumns):
            cells = X.values
        else:
            raise InputError(
                "This model reads typed columns, and a matrix has lost their types. "
                "Give it what its encoder puts out, unconverted, or give the whole model the rows."
            )

        def score(rows: slice) -> Array:
            features = self.feature_map.features(cells[rows]) if self.feature_map else cells[rows]
            standard = self.scaling.standard(features)
            ranked = self.scaling.ranked(standard)
            odds = [m.sigmoid(m.model.scores(standard, ranked)) for m in self.members]
            return self.sigmoid(mix(np.reshape(odds, (len(odds), standard.shape[0])), weights))

        return np.concatenate(on_threads(score, blocks(cells.shape[0], _BLOCK), n_jobs))


@dataclass(frozen=True, repr=False)
class ClassBlends:
    """The model for several classes: a blend for each against the rest, and a joint softmax."""

    blends: list[Blend]
    softmax: Softmax

    def __post_init__(self) -> None:
        require(all(isinstance(blend, Blend) for blend in self.blends), "blends")
        require(len(self.blends) == len(self.softmax.offsets) > 2, "blends")

    def __repr__(self) -> str:
        return f"<ClassBlends: {len(self.blends)} classes>"

    def log_proba(self, X: Matrix | TypedColumns, n_jobs: int | None) -> Array:
        """Return the log probabilities, of shape (n_rows, n_classes)."""
        odds = np.column_stack([blend.log_odds(X, n_jobs) for blend in self.blends])
        return self.softmax(log_expit(odds))


def binary_blends(model: Blend | ClassBlends) -> list[Blend]:
    """List the blends in a model: one for two classes, and otherwise one for each class."""
    return [model] if isinstance(model, Blend) else model.blends


def mix(odds: Array, weights: Array) -> Array:
    """Return the log odds of the members' mean probability, or zero if there are no members.

    ``odds`` has shape (n_members, n_rows).
    """
    return np.log(weights @ expit(odds) + 1e-300) - np.log(weights @ expit(-odds) + 1e-300)


def fit_blend(
    rows: Rows[Matrix | TypedColumns],
    directions: Array,
    cv: Folds,
    seed: int,
    n_jobs: int | None,
    verbose: int,
) -> tuple[Blend | ClassBlends, HeldOut]:
    """Train the default's probability model, and return it with its held-out probabilities.

    ``directions`` has 1, -1 or 0 for each column of X, as its monotonic constraint.
    """
    tasks = list(plan_tasks(rows, directions, cv, seed, n_jobs))
    task = tasks[0]
    learners = _learners_for(task)

    # With many rows the members take turns, so that they do not multiply the memory.
    jobs = [(learner, own) for own in tasks for learner in learners]
    with progress("Training", len(jobs), verbose) as advance:
        trained = iter(on_workers(_train, jobs, n_jobs, advance, take_turns=len(rows) > MANY_ROWS))
    blends, odds = zip(
        *(_blend(own, learners, [next(trained) for _ in learners]) for own in tasks), strict=True
    )

    splits = [Split(rows.weighted[train], rows.weighted[test]) for train, test in task.splits]
    if rows.is_binary:
        blend, last = blends[0], blends[0].sigmoid
        if task.rows.pos_label != rows.pos_label:
            blend = replace(blend, sigmoid=Sigmoid(-last.slope, -last.offset))
        return blend, held_out_proba(rows, splits, log_proba_of(odds[0], task.rows.pos_column))
    scores, tested = log_expit(np.column_stack(odds)), task.tested
    joint = Softmax.fit(scores, task.rows.indicators[tested], task.rows.weight[tested])
    return ClassBlends(list(blends), joint), held_out_proba(rows, splits, joint(scores))


def _train(job: tuple[Learner, Task]) -> TrainedMember:
    learner, task = job
    return learner.train(task)


def _blend(
    task: Task, learners: list[Learner], trained: list[TrainedMember]
) -> tuple[Blend, Array]:
    """Weigh the trained members for one class. Return the blend, and its held-out log odds."""
    sigmoids, priors = [], np.empty(len(learners))
    odds = np.empty((len(learners), len(task.tested)))
    for k, (learner, result) in enumerate(zip(learners, trained, strict=True)):
        sigmoid, loss = task.calibrate(result.held_out_scores)
        sigmoids.append(sigmoid)
        odds[k], priors[k] = sigmoid(result.held_out_scores), learner.prior * loss**-_SHARPNESS
    weights = _weigh(task, odds, priors)
    members = [
        Member(learner.name, learner.trimmed(result.model, weight), sigmoid, weight)
        for learner, result, sigmoid, weight in zip(
            learners, trained, sigmoids, weights.tolist(), strict=True
        )
        if weight
    ]
    mixed = mix(odds, weights)
    last, _ = task.calibrate(mixed)
    return Blend(task.features.scaling, members, last, task.features.feature_map), last(mixed)


def _learners_for(task: Task) -> list[Learner]:
    """List the members that suit the task and can run. Constant features get none."""
    X = task.view(ranked=False)
    if not dense(X.max(axis=0) != X.min(axis=0)).any():
        return []
    learners = []
    for learner in all_learners():
        if why_unavailable := learner.why_unavailable():
            notify(f"The member {learner.name!r} is left out: {why_unavailable}")
        elif learner.suits(task):
            learners.append(learner)
    return learners


def _weigh(task: Task, odds: Array, prior: Array) -> Array:
    """Find the weights with the least log loss, under a Dirichlet prior that many rows overrule."""
    if not len(prior):
        return prior
    positive, weight = task.rows.positive[task.tested], task.rows.weight[task.tested]
    likelihoods = expit(np.where(positive, odds, -odds)) + 1e-12
    prior = prior / prior.sum()

    def objective(logits: Array) -> tuple[float, Array]:
        weights = softmax(logits)
        mixed = weights @ likelihoods
        credit = weights * (likelihoods @ (weight / mixed)) + _PRIOR_ROWS * prior
        value = weight @ np.log(mixed) + _PRIOR_ROWS * prior @ log_softmax(logits)
        return -value, weights * credit.sum() - credit

    weights = softmax(minimize(objective, np.log(prior), jac=True).x)
    weights[weights < _NEGLIGIBLE] = 0.0
    return weights / weights.sum()
