"""The default's probability model: a weighted mean of calibrated members, and its training.

docs/methods.md gives the measurements behind the choices made here.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, softmax

from costspan.arrays import (
    Array,
    Matrix,
    PickledWithoutCaches,
    blocks,
    dense,
    is_sparse,
    log_proba_of,
    require,
)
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
    all_learners,
    plan_tasks,
)
from costspan.runtime.parallel import on_threads, on_workers
from costspan.runtime.progress import progress

_BLOCK = 4096  # Rows per task. It is fixed, so that the threads change no result.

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
class Blend(PickledWithoutCaches):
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
        return _log_odds([self], X, n_jobs)[:, 0]

    def scale_plain_features(self, X: Matrix | TypedColumns) -> tuple[Matrix, Matrix]:
        """Return the standardised and the ranked features that are the same for every class."""
        if self.feature_map and isinstance(X, TypedColumns):
            X = self.feature_map.plain_features(X.values)
        return self._scalings[0].both(X)

    def log_odds_from(self, X: Matrix | TypedColumns, plain: tuple[Matrix, Matrix]) -> Array:
        """Return the log odds of rows, given their result from :meth:`scale_plain_features`."""
        (standard, ranked), (_, of_learned) = plain, self._scalings
        if of_learned and self.feature_map and isinstance(X, TypedColumns):
            learned = of_learned.both(self.feature_map.learned_features(X))
            standard, ranked = map(np.hstack, zip(plain, learned, strict=True))
        odds = [m.sigmoid(m.model.scores(standard, ranked)) for m in self.members]
        weights = np.array([member.weight for member in self.members])
        return self.sigmoid(mix(np.reshape(odds, (len(odds), standard.shape[0])), weights))

    @cached_property
    def _scalings(self) -> tuple[Scaling, Scaling | None]:
        """The scaling of the plain features, and that of any learned ones."""
        if not self.feature_map or (size := self.feature_map.plain_size) == self.feature_map.size:
            return self.scaling, None
        select = self.scaling.select_columns
        return select(slice(size)), select(slice(size, None))


@dataclass(frozen=True, repr=False)
class ClassBlends:
    """The model for several classes: a blend for each against the rest, and a joint softmax."""

    blends: list[Blend]
    softmax: Softmax

    def __post_init__(self) -> None:
        require(all(isinstance(blend, Blend) for blend in self.blends), "blends")
        require(len(self.blends) == len(self.softmax.offsets) > 2, "blends")
        require(len({len(blend.scaling.scale) for blend in self.blends}) == 1, "blends")

    def __repr__(self) -> str:
        return f"<ClassBlends: {len(self.blends)} classes>"

    def log_proba(self, X: Matrix | TypedColumns, n_jobs: int | None) -> Array:
        """Return the log probabilities, of shape (n_rows, n_classes)."""
        return self.softmax(log_expit(_log_odds(self.blends, X, n_jobs)))


def _log_odds(blends: list[Blend], X: Matrix | TypedColumns, n_jobs: int | None) -> Array:
    """Return the log odds of one model's blends, of shape (n_rows, n_blends)."""
    if blends[0].feature_map is None:
        X = np.asarray(X) if isinstance(X, TypedColumns) else X
    elif not isinstance(X, TypedColumns):
        raise InputError(
            "This model reads typed columns, and a matrix has lost their types. "
            "Give it what its encoder puts out, unconverted, or give the whole model the rows."
        )

    def score(block: Matrix | TypedColumns) -> Array:
        plain = blends[0].scale_plain_features(block)
        return np.column_stack([blend.log_odds_from(block, plain) for blend in blends])

    count = X.shape[0] if is_sparse(X) else len(X)
    parts = [X] if count <= _BLOCK else [X[rows] for rows in blocks(count, _BLOCK)]
    return np.concatenate(on_threads(score, parts, n_jobs))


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

    first = [learner for learner in learners if not learner.follows_others]
    last = [learner for learner in learners if learner.follows_others]
    with progress("Training", len(tasks) * len(learners), verbose) as advance:
        # Members take turns where they would multiply much memory.
        trained = _train_all(first, tasks, advance, take_turns=len(rows) > MANY_ROWS)
        if last:
            pairs = zip(tasks, trained, strict=True)
            tasks = [replace(own, others_odds=_mix_members(own, done)[1]) for own, done in pairs]
            for done, more in zip(
                trained, _train_all(last, tasks, advance, take_turns=True), strict=True
            ):
                done.extend(more)
    blends, odds = zip(*map(_blend, tasks, trained), strict=True)

    splits = [Split(rows.weighted[train], rows.weighted[test]) for train, test in task.splits]
    if rows.is_binary:
        blend, sigmoid = blends[0], blends[0].sigmoid
        if task.rows.pos_label != rows.pos_label:
            blend = replace(blend, sigmoid=Sigmoid(-sigmoid.slope, -sigmoid.offset))
        return blend, held_out_proba(rows, splits, log_proba_of(odds[0], task.rows.pos_column))
    scores, tested = log_expit(np.column_stack(odds)), task.tested
    joint = Softmax.fit(scores, task.rows.indicators[tested], task.rows.weight[tested])
    return ClassBlends(list(blends), joint), held_out_proba(rows, splits, joint(scores))


class _Calibrated(NamedTuple):
    """A trained member, before it has a weight."""

    learner: Learner
    model: MemberModel
    sigmoid: Sigmoid
    loss: float
    odds: Array
    """Its calibrated log odds on the tested rows, whose log loss is ``loss``."""


def _train_all(
    learners: list[Learner], tasks: list[Task], advance: Callable[[], None], take_turns: bool
) -> list[list[_Calibrated]]:
    """Train each member for each task, and list under each task those that did not stand aside."""
    jobs = [(learner, task) for task in tasks for learner in learners]
    results = iter(on_workers(_train, jobs, tasks[0].n_jobs, advance, take_turns))
    return [list(filter(None, islice(results, len(learners)))) for _ in tasks]


def _train(job: tuple[Learner, Task]) -> _Calibrated | None:
    learner, task = job
    if (trained := learner.train(task)) is None:
        return None
    sigmoid, loss = task.calibrate(trained.held_out_scores)
    return _Calibrated(learner, trained.model, sigmoid, loss, sigmoid(trained.held_out_scores))


def _mix_members(task: Task, trained: list[_Calibrated]) -> tuple[Array, Array]:
    """Return the members' weights, and the held-out log odds of their weighted mean."""
    odds = np.reshape([own.odds for own in trained], (len(trained), len(task.tested)))
    priors = np.array([own.learner.prior * own.loss**-_SHARPNESS for own in trained])
    weights = _weigh(task, odds, priors)
    return weights, mix(odds, weights)


def _blend(task: Task, trained: list[_Calibrated]) -> tuple[Blend, Array]:
    """Weigh the trained members for one class. Return the blend, and its held-out log odds."""
    weights, mixed = _mix_members(task, trained)
    members = [
        Member(own.learner.name, own.learner.trimmed(own.model, weight), own.sigmoid, weight)
        for own, weight in zip(trained, weights.tolist(), strict=True)
        if weight
    ]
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
