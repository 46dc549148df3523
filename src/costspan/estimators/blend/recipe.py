"""Which members are trained for how many rows, and how they are weighed.

docs/methods.md gives the measurements behind these choices.
"""

import logging
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from costspan.arrays import Array, Split, dense
from costspan.estimators.base import Training
from costspan.estimators.blend.kernel_members import low_rank, svms
from costspan.estimators.blend.model import Blend, Member, mix
from costspan.estimators.blend.scaling import Scaling
from costspan.estimators.blend.study import Study
from costspan.estimators.blend.tree_members import boosting, forest
from costspan.estimators.calibrated import calibration_splits
from costspan.estimators.calibration import Sigmoid
from costspan.estimators.splits import make_splits
from costspan.exceptions import notify
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress
from costspan.solver.kernels import compact

Recipe = dict[str, tuple[Callable[[Study], tuple[Any, Array]], float]]
"""Each member's name, its trainer, and its weight before the data speak."""

REPEAT_UP_TO, SMALL_UP_TO, LARGE_UP_TO = 1500, 5000, 100_000
_SHARPNESS = 6  # A member's prior weight falls with this power of its log loss.
_PRIOR_ROWS = 30  # How firmly the weights are held to their prior.
_NEGLIGIBLE = 0.02  # A lighter member is not worth its time when predicting.

_STUMPY: dict[str, Any] = {
    "num_leaves": 8,
    "min_data_in_leaf": 8,
    "lambda_l2": 2,
    "feature_fraction": 0.4,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
}
_LEAFY: dict[str, Any] = {
    "num_leaves": 24,
    "min_data_in_leaf": 20,
    "lambda_l2": 5,
    "feature_fraction_bynode": 0.5,
}
_DEEP: dict[str, Any] = _LEAFY | {"num_leaves": 63}
RECIPES: dict[str, Recipe] = {
    "small": {
        "SVMs": (partial(svms, ranked=False), 1.0),
        "SVMs on ranks": (partial(svms, ranked=True), 1.0),
        "boosted trees": (partial(boosting, rounds=400, learning_rate=0.06, **_STUMPY), 1.0),
        "random forest": (
            partial(forest, kind=RandomForestClassifier, size=200, criterion="entropy"),
            0.5,
        ),
        "extra trees": (partial(forest, kind=ExtraTreesClassifier, size=200), 0.5),
    },
    "large": {
        "boosted trees": (partial(boosting, rounds=800, learning_rate=0.07, **_LEAFY), 2.0),
        "low-rank kernel": (low_rank, 1.0),
        "extra trees": (
            partial(forest, kind=ExtraTreesClassifier, size=80, min_samples_leaf=3),
            0.5,
        ),
    },
    "huge": {
        "boosted trees": (partial(boosting, rounds=600, learning_rate=0.1, **_DEEP), 2.0),
        "low-rank kernel": (low_rank, 1.0),
    },
}


def strategy_for(rows: int) -> str:
    return "small" if rows <= SMALL_UP_TO else "large" if rows <= LARGE_UP_TO else "huge"


def fit_blend(data: Training, n_jobs: int | None, verbose: int) -> tuple[Blend, Array, Array]:
    """The blend for ``pos_label``, with the rows that were held out and their log odds."""
    active = np.flatnonzero(data.target.weight)
    X = compact(data.X if len(active) == data.X.shape[0] else data.X[active])
    scaling = Scaling.fit(X, np.random.default_rng(data.seed))
    study = _study(data, active, scaling.standard(X), scaling, n_jobs)
    strategy = strategy_for(len(active))
    varied = dense(X.max(axis=0) != X.min(axis=0)).any()
    recipe = _available(RECIPES[strategy]) if varied else {}
    if strategy != "small":
        logging.getLogger("costspan").info(
            f"With more than {SMALL_UP_TO:,} rows, exact SVMs give way to: {', '.join(recipe)}."
        )

    # Small members run side by side, a thread each. Large ones take turns with all the threads.
    with progress("Training", len(recipe), verbose) as advance:
        trainers = [train for train, _ in recipe.values()]
        trained = on_workers(partial(_train, study), trainers, n_jobs, advance, strategy != "small")

    lines = [study.calibrate(scores) for _, scores in trained]
    odds = [line(scores) for (line, _), (_, scores) in zip(lines, trained, strict=True)]
    stacked = np.reshape(odds, (len(odds), len(study.tested)))
    prior = np.array([share for _, share in recipe.values()])
    weights = _weigh(study, stacked, prior * np.array([loss for _, loss in lines]) ** -_SHARPNESS)
    last, _ = study.calibrate(mix(stacked, weights))
    if study.y[0] != data.target.positive[active[0]]:
        last = Sigmoid(-last.slope, -last.offset)
    members = [
        Member(name, model, line, float(weight))
        for name, (model, _), (line, _), weight in zip(recipe, trained, lines, weights, strict=True)
        if weight
    ]
    return Blend(scaling, members, last), active[study.tested], last(mix(stacked, weights))


def _train(study: Study, trainer: Callable[[Study], Any]) -> Any:
    return trainer(study)


def _study(
    data: Training, active: Array, standard: Any, scaling: Scaling, n_jobs: int | None
) -> Study:
    n, positive, weight = len(active), data.target.positive[active], data.target.weight[active]
    # Learning the rarer class, whichever is positive, makes swapping the classes change nothing.
    y = positive if (2 * positive.sum(), not positive[0]) < (n, True) else ~positive
    splits, repeats = calibration_splits(data), []
    folded = isinstance(data.cv, Integral) and len(splits) > 1
    if folded and n <= REPEAT_UP_TO:
        repeats = make_splits(len(splits), data.X, data.target, data.groups, data.seed + 1)
    trained_on = np.unique(np.concatenate([train for train, _ in splits]))
    if folded and n > LARGE_UP_TO and y.sum() >= 5000:
        splits = splits[:1]  # One fold holds enough of each class to calibrate on.

    def renumbered(parts: list[Split]) -> list[Split]:
        return [(np.searchsorted(active, a), np.searchsorted(active, b)) for a, b in parts]

    return Study(
        standard,
        scaling.ranked(standard),
        y,
        (weight / weight.mean()).astype(np.float32).astype(float).clip(1e-30),
        renumbered(splits),
        renumbered(repeats),
        refit=len(trained_on) < n,
        independent=folded and data.groups is None,
        seed=data.seed,
        n_jobs=n_jobs,
    )


def _available(recipe: Recipe) -> Recipe:
    try:
        import lightgbm  # noqa: F401
    except OSError as error:
        notify(
            f"Boosted trees are left out, because LightGBM cannot load ({error}). Install OpenMP: "
            "libgomp1 on Linux, or libomp on macOS."
        )
        return {name: member for name, member in recipe.items() if name != "boosted trees"}
    return recipe


def _weigh(study: Study, odds: Array, prior: Array) -> Array:
    """The weights with the least log loss, under a Dirichlet prior that many rows can overrule."""
    if not len(prior):
        return prior
    y, weight, prior = study.y[study.tested], study.weight[study.tested], prior / prior.sum()
    likelihoods = expit(np.where(y, odds, -odds)) + 1e-12

    def objective(logits: Array) -> tuple[float, Array]:
        weights = softmax(logits)
        mixed = weights @ likelihoods
        credit = weights * (likelihoods @ (weight / mixed)) + _PRIOR_ROWS * prior
        value = weight @ np.log(mixed) + _PRIOR_ROWS * prior @ log_softmax(logits)
        return -value, weights * credit.sum() - credit

    weights = softmax(minimize(objective, np.log(prior), jac=True).x)
    weights[weights < _NEGLIGIBLE] = 0.0
    return weights / weights.sum()
