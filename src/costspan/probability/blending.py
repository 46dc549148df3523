"""Training the members of the default, and weighing them.

docs/methods.md gives the measurements behind these choices.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, softmax

from costspan.arrays import Array, Matrix, dense, log_proba_of
from costspan.exceptions import notify
from costspan.io.typed_columns import TypedColumns
from costspan.probability.blend import Blend, ClassBlends, Member, mix
from costspan.probability.members.learner import Learner, Trained, all_learners
from costspan.probability.model import held_out_proba
from costspan.probability.sigmoid import Sigmoid
from costspan.probability.softmax import Softmax
from costspan.probability.task import MANY_ROWS, Task, plan_tasks
from costspan.rows import Rows
from costspan.rows.held_out import HeldOut
from costspan.rows.splits import Folds, Split
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress

_SHARPNESS = 16  # A member's prior weight falls with this power of its log loss.
_PRIOR_ROWS = 10  # How firmly the weights are held to their prior.
_NEGLIGIBLE = 0.04  # A lighter member is not worth its time when predicting.


def fit_blend(
    rows: Rows[Matrix | TypedColumns],
    directions: Array,
    cv: Folds,
    seed: int,
    n_jobs: int | None,
    verbose: int,
) -> tuple[Blend | ClassBlends, HeldOut]:
    """The model of ``pos_label`` or of several classes, and its probabilities on held-out rows."""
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


def _train(job: tuple[Learner, Task]) -> Trained:
    learner, task = job
    return learner.train(task)


def _blend(task: Task, learners: list[Learner], trained: list[Trained]) -> tuple[Blend, Array]:
    """The blend for one class, and its log odds on the tested rows."""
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
    return Blend(task.features.scaling, members, last, task.features.layout), last(mixed)


def _learners_for(task: Task) -> list[Learner]:
    X = task.view(ranked=False)
    if not dense(X.max(axis=0) != X.min(axis=0)).any():
        return []
    learners = []
    for learner in all_learners():
        if obstacle := learner.obstacle():
            notify(f"The member {learner.name!r} is left out: {obstacle}")
        elif learner.suits(task):
            learners.append(learner)
    return learners


def _weigh(task: Task, odds: Array, prior: Array) -> Array:
    """The weights with the least log loss, under a Dirichlet prior that many rows can overrule."""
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
