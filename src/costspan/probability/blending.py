"""Training the members of the default, and weighing them.

docs/methods.md gives the measurements behind these choices.
"""

import logging
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, softmax

from costspan.arrays import Array, Label, Matrix, dense, log_proba_of
from costspan.exceptions import notify, without_notices
from costspan.probability.blend import Blend, ClassBlends, Member, mix
from costspan.probability.members.learner import Learner, Task, Trained, all_learners
from costspan.probability.model import calibration_splits, held_out_proba
from costspan.probability.scaling import Scaling
from costspan.probability.sigmoid import Sigmoid
from costspan.probability.softmax import Softmax
from costspan.rows import Rows
from costspan.rows.held_out import HeldOut
from costspan.rows.splits import Folds, Split, is_shuffled, plan_splits
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress
from costspan.solver.kernels import compact

REPEAT_UP_TO = 1500  # With so few rows, a second set of folds is cheap and steadies the scores.
SMALL_UP_TO = 5000  # Beyond this, a grid of exact SVMs takes too long.
LARGE_UP_TO = 100_000
_ENOUGH_FOR_ONE_FOLD = 5000  # Rows of the rarer class, of which one fold then tests about 1,000.
_SHARPNESS = 6  # A member's prior weight falls with this power of its log loss.
_PRIOR_ROWS = 30  # How firmly the weights are held to their prior.
_NEGLIGIBLE = 0.02  # A lighter member is not worth its time when predicting.


def strategy_for(rows: Rows) -> str:
    count = len(rows.weighted)
    return "small" if count <= SMALL_UP_TO else "large" if count <= LARGE_UP_TO else "huge"


def fit_blend(
    rows: Rows[Matrix], cv: Folds, seed: int, n_jobs: int | None, verbose: int
) -> tuple[Blend | ClassBlends, HeldOut]:
    """The model of ``pos_label`` or of several classes, and its probabilities on held-out rows."""
    strategy = strategy_for(rows)
    scaling, task = _prepare(rows, cv, seed, n_jobs)
    X = task.rows.X
    learners = _learners_for(strategy) if dense(X.max(axis=0) != X.min(axis=0)).any() else []
    labels = [task.rows.pos_label] if rows.is_binary else rows.classes.tolist()
    tasks = [replace(task, rows=replace(task.rows, pos_label=label)) for label in labels]

    # Small members run side by side, a thread each. Large ones take turns with all the threads.
    jobs = [(learner, own) for own in tasks for learner in learners]
    with progress("Training", len(jobs), verbose) as advance:
        trained = iter(on_workers(_train, jobs, n_jobs, advance, take_turns=strategy != "small"))
    blends, odds = zip(
        *(_blend(scaling, own, learners, [next(trained) for _ in learners]) for own in tasks),
        strict=True,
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


def _blend(
    scaling: Scaling, task: Task, learners: list[Learner], trained: list[Trained]
) -> tuple[Blend, Array]:
    """The blend for one class, and its log odds on the tested rows."""
    sigmoids, priors = [], np.empty(len(learners))
    odds = np.empty((len(learners), len(task.tested)))
    for k, (learner, result) in enumerate(zip(learners, trained, strict=True)):
        sigmoid, loss = task.calibrate(result.held_out_scores)
        sigmoids.append(sigmoid)
        odds[k], priors[k] = sigmoid(result.held_out_scores), learner.prior * loss**-_SHARPNESS
    weights = _weigh(task, odds, priors)
    members = [
        Member(learners[k].name, trained[k].model, sigmoids[k], float(weights[k]))
        for k in np.flatnonzero(weights)
    ]
    mixed = mix(odds, weights)
    last, _ = task.calibrate(mixed)
    return Blend(scaling, members, last), last(mixed)


def _prepare(rows: Rows[Matrix], cv: Folds, seed: int, n_jobs: int | None) -> tuple[Scaling, Task]:
    """Drop the weightless rows, scale the others, and plan their splits."""
    weighted = rows.weighted
    kept = rows if len(weighted) == len(rows) else rows.take(weighted)
    X = compact(kept.X)
    scaling = Scaling.fit(X, np.random.default_rng(seed))
    standard = scaling.standard(X)
    # Single precision hides the rounding that a change of the weights' unit leaves.
    weight = (kept.weight / kept.weight.mean()).astype(np.float32).astype(float).clip(1e-30)
    learned = replace(kept, X=standard, weight=weight, pos_label=_rarer_label(kept))

    splits, repeats = calibration_splits(rows, cv, seed), []
    own_folds = is_shuffled(rows, cv) and len(splits) > 1
    trained_on = np.unique(np.concatenate([split.train for split in splits]))
    if own_folds and rows.is_binary and len(kept) <= REPEAT_UP_TO:
        with without_notices():
            repeats = plan_splits(rows, len(splits), seed + 1)
    if own_folds and len(kept) > LARGE_UP_TO and learned.positive.sum() >= _ENOUGH_FOR_ONE_FOLD:
        splits = splits[:1]

    def among_kept(split: Split) -> Split:
        return Split(np.searchsorted(weighted, split.train), np.searchsorted(weighted, split.test))

    return scaling, Task(
        rows=learned,
        ranked=scaling.ranked(standard),
        splits=list(map(among_kept, splits)),
        repeats=list(map(among_kept, repeats)),
        refit=len(trained_on) < len(kept),
        independent=own_folds and rows.groups is None,
        seed=seed,
        n_jobs=n_jobs,
    )


def _rarer_label(rows: Rows) -> Label:
    """Members learn this class, so that swapping the classes changes nothing."""
    labels, counts = np.unique(rows.y, return_counts=True)
    if counts[0] == counts[1]:
        return rows.y[:1].tolist()[0]
    return labels.tolist()[counts.argmin()]


def _learners_for(strategy: str) -> list[Learner]:
    learners = []
    for learner in all_learners():
        if strategy not in learner.strategies:
            continue
        if obstacle := learner.obstacle():
            notify(f"The member {learner.name!r} is left out: {obstacle}")
        else:
            learners.append(learner)
    if strategy != "small":
        names = ", ".join(learner.name for learner in learners)
        logging.getLogger("costspan").info(
            f"With more than {SMALL_UP_TO:,} rows, exact SVMs give way to: {names}."
        )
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
