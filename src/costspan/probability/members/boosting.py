"""The default's boosted trees, which LightGBM grows."""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import methodcaller
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from costspan.arrays import Array
from costspan.probability.task import Learner, Task, TrainedMember
from costspan.probability.tree_ensemble import LEAF, Trees
from costspan.runtime.parallel import checkpoint, on_threads, thread_count

if TYPE_CHECKING:  # Importing LightGBM fails where there is no OpenMP, so it waits until needed.
    from lightgbm import Booster, Dataset

_STRIDE = 5  # Rounds between two looks at the held-out loss.
_PATIENCE = 6  # Looks without a better one, after which the folds stop.
_GAIN = 1e-4  # The share of that loss that more trees must save, since they slow every prediction.
_FARTHEST_CUT = 1e30  # LightGBM parts missing values from all numbers by a cut at infinity.
_MISSING_LEFT, _SAW_MISSING = 2, 8  # Bits of a node's ``decision_type``.
_ROWS_FOR_LARGE_TREES = 1500
_ROUNDS_BESIDE_LARGE_TREES = 120  # Where small trees need more, large ones do better.
_RATES = (5000, 30_000, 50_000), (0.07, 0.13, 0.16)  # Rows, and the learning rate for so many.
_PILOT_POSITIVES = 200  # The shape is chosen on folds that test so many rows of each class.

Params: TypeAlias = dict[str, object]
_thread = threading.local()


class _Training:
    """The booster of one training, which grows as far as it is asked to."""

    def __init__(self, task: Task, binned: "Dataset", params: Params, index: int) -> None:
        import lightgbm

        (train, test), rows = task.trainings[index], task.rows
        params = params | {"seed": (task.seed + index) % 2**31}

        def part(indices: Array) -> "Dataset":
            """Take binned rows, or bin them anew if they are reordered or encoded anew."""
            if not task.features.target_encoded and (np.diff(indices) > 0).all():
                return binned.subset(indices.tolist(), params)
            X = task.for_trees(index)[indices]
            return binned.create_valid(
                X, rows.positive[indices], rows.weight[indices], params=params
            )

        self.booster, self._losses = lightgbm.Booster(params, part(train)), list[float]()
        if len(test):
            self.booster.add_valid(part(test), "held out")

    def loss_after(self, rounds: int) -> float:
        """Return the held-out log loss after a whole number of strides."""
        while _STRIDE * len(self._losses) < rounds:
            _advance(self.booster, _STRIDE)
            self._losses.append(self.booster.eval_valid()[0][2])
        return self._losses[rounds // _STRIDE - 1]


class _Plan(NamedTuple):
    """One shape of tree, and the most rounds that it may take."""

    params: Params
    most_rounds: int


@dataclass(frozen=True, kw_only=True)
class Boosting(Learner):
    """Noisy labels need small trees, and clean ones reward large trees on fine bins."""

    model_type = Trees

    most_rounds: int

    def why_unavailable(self) -> str | None:
        try:
            import lightgbm  # noqa: F401
        except OSError as error:
            remedy = "Install OpenMP: libgomp1 on Linux, or libomp on macOS."
            return f"LightGBM cannot load ({error}). {remedy}"
        return None

    def train(self, task: Task) -> TrainedMember:
        plans, count = self._plans(task), len(task.splits)
        side_by_side = task.n_jobs if count > 1 else 1  # A lone fold takes the threads itself.
        binned = on_threads(partial(_binned, task), plans, side_by_side)

        @cache
        def training(plan: int, index: int) -> _Training:
            return _Training(task, binned[plan], plans[plan].params, index)

        def grow(folds: Sequence[int], plan: int) -> tuple[float, int]:
            started = on_threads(partial(training, plan), folds, task.n_jobs)
            return _grow(started, plans[plan].most_rounds, task.n_jobs)

        best = 0
        if len(plans) > 1:
            pilot = partial(grow, task.pilot_folds(_PILOT_POSITIVES))
            results = on_threads(pilot, range(len(plans)), side_by_side)
            best = results.index(min(results))
        _, rounds = grow(range(count), best)
        boosters = [training(best, index).booster for index in range(len(task.trainings))]
        for booster in boosters[count:]:
            _advance(booster, rounds)
        models = on_threads(lambda booster: flatten(booster, rounds), boosters, task.n_jobs)

        def score(k: int) -> Array:
            return models[k].scores(task.for_trees(k)[task.splits[k].test])

        scores = on_threads(score, range(count), task.n_jobs)
        model = Trees.mean(models[task.kept]).reading(task.tree_columns)
        return TrainedMember(model, task.pool(scores))

    def _plans(self, task: Task) -> list[_Plan]:
        """List the parameters to try, each with its largest number of rounds."""
        common, count = _common_params(task), len(task.rows)
        small, large = common | _small_trees(count), common | _large_trees(count)
        if count < _ROWS_FOR_LARGE_TREES:
            return [_Plan(small, self.most_rounds)]
        few_rounds = min(self.most_rounds, _ROUNDS_BESIDE_LARGE_TREES)
        return [_Plan(small, few_rounds), _Plan(large, self.most_rounds)]


def _grow(folds: list[_Training], most_rounds: int, n_jobs: int | None) -> tuple[float, int]:
    """Boost the folds in step, and return their least mean log loss, with its round."""
    best, least = _STRIDE, np.inf
    for rounds in range(_STRIDE, most_rounds + 1, _STRIDE):
        loss = fmean(on_threads(methodcaller("loss_after", rounds), folds, n_jobs))
        if loss < least * (1 - _GAIN):
            best, least = rounds, loss
        elif rounds - best >= _PATIENCE * _STRIDE:
            break
    return least, best


def _binned(task: Task, plan: _Plan) -> "Dataset":
    """Cut the features into the bins that all the trainings of a plan share."""
    import lightgbm

    rows, params = task.rows, plan.params | {"seed": task.seed}
    X = task.for_trees(0)
    return lightgbm.Dataset(X, rows.positive, None, rows.weight, params=params).construct()


def _small_trees(count: int) -> Params:
    return {
        "num_leaves": int(np.clip(np.sqrt(count) / 7, 7, 63)),
        "min_data_in_leaf": int(np.clip(count / 1000, 4, 50)),
        "lambda_l2": np.clip(count / 4000, 1, 10),
        "max_bin": int(np.clip(count / 200, 63, 255)),
        "bagging_fraction": 0.7,
        "bagging_freq": 1,
    }


def _large_trees(count: int) -> Params:
    return {
        "num_leaves": int(np.clip(0.4 * np.sqrt(count), 20, 127)),
        "max_depth": 8 if count <= 50_000 else 12,
        "min_data_in_leaf": int(np.clip(count / 4000, 2, 50)),
        "max_bin": int(np.clip(count / 10, 63, 255)),
        "min_sum_hessian_in_leaf": 0.05,
        "lambda_l2": np.clip(count / 10_000, 0.4, 10),
    }


def _common_params(task: Task) -> Params:
    count, directions = len(task.rows), task.directions[task.tree_columns]
    fraction = min(0.7, 4 / np.sqrt(len(directions)))
    # Folds run side by side. A lone fold takes the threads instead, and must then build its
    # histograms by column, which is the way that gives one result for any number of threads. That
    # way is also faster if a tree reads few of the features.
    alone, is_small = len(task.splits) == 1, count < _ROWS_FOR_LARGE_TREES
    return {
        "objective": "binary",
        "learning_rate": 0.1 if alone or is_small else np.interp(count, *_RATES),
        "feature_fraction": fraction,
        "min_data_in_bin": 1,
        "feature_pre_filter": False,
        "monotone_constraints": directions.tolist() if directions.any() else None,
        "deterministic": True,
        "force_col_wise" if alone or fraction < 0.4 else "force_row_wise": True,
        "num_threads": thread_count(task.n_jobs) if alone else 1,
        "verbose": -1,
    }


def _advance(booster: "Booster", rounds: int) -> None:
    _silence(booster.params["num_threads"])
    for _ in range(rounds):
        checkpoint()
        booster.update()


def _silence(num_threads: int) -> None:
    """Keep LightGBM from printing, as it does on any thread that has not been given parameters.

    The number of threads is global in LightGBM, so this must leave it as the boosters have it.
    """
    import lightgbm

    if not hasattr(_thread, "is_silenced"):
        params = {"verbose": -1, "num_threads": num_threads}
        lightgbm.Dataset(np.zeros((1, 1)), params=params).construct()
        _thread.is_silenced = True


def flatten(booster: "Booster", rounds: int) -> Trees:
    """Convert a booster from its model text, which is many times faster to read than its JSON."""
    text = booster.model_to_string(rounds)

    def field(name: str) -> Array:
        return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), float)

    # A tree numbers its splits from 0 up, and its leaves from -1 down. Here the leaves follow.
    splits = field("num_leaves").astype(int) - 1
    sizes = 2 * splits + 1
    roots = np.cumsum(sizes) - sizes
    is_split = np.arange(sizes.sum()) < (roots + splits).repeat(sizes)
    links = np.column_stack([field("left_child"), field("right_child")])
    root, first_leaf = (start.repeat(splits)[:, None] for start in (roots, roots + splits))
    cuts = field("threshold").clip(-_FARTHEST_CUT, _FARTHEST_CUT)
    kinds = field("decision_type").astype(int)

    n = len(is_split)
    feature, value = np.full(n, LEAF, np.int32), np.empty(n)
    children, missing_go_right = np.zeros((n, 2), np.int32), np.zeros(n, bool)
    feature[is_split] = field("split_feature")
    value[is_split], value[~is_split] = cuts, field("leaf_value")
    children[is_split] = np.where(links >= 0, root + links, first_leaf - links - 1)
    # A feature that had no missing values in training reads one as zero, which is its median.
    as_learned = (kinds & _MISSING_LEFT) == 0
    missing_go_right[is_split] = np.where(kinds & _SAW_MISSING, as_learned, cuts < 0)
    return Trees(roots.astype(np.int32), feature, value, children, False, missing_go_right)


LEARNERS = (Boosting(name="boosted trees", prior=1.5, most_rounds=800),)
