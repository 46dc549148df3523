"""The default's boosted trees, which LightGBM grows."""

import re
import threading
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from costspan.arrays import Array
from costspan.probability.task import Learner, Task, TrainedMember
from costspan.probability.tree_ensemble import LEAF, Trees
from costspan.runtime.parallel import checkpoint, on_threads, thread_count

if TYPE_CHECKING:  # Importing LightGBM fails where there is no OpenMP, so it waits until needed.
    from lightgbm import Booster

_STRIDE = 5  # Rounds between two looks at the held-out loss.
_PATIENCE = 6  # Looks without a better one, after which the folds stop.
_GAIN = 1e-4  # The share of that loss that more trees must save, since they slow every prediction.
_FARTHEST_CUT = 1e30  # LightGBM parts missing values from all numbers by a cut at infinity.
_MISSING_LEFT, _SAW_MISSING = 2, 8  # Bits of a node's ``decision_type``.
_ROWS_FOR_LARGE_TREES = 1500
_ROUNDS_BESIDE_LARGE_TREES = 120  # Where small trees need more, large ones do better.

Params: TypeAlias = dict[str, object]
_thread = threading.local()


class _BoostedFolds(NamedTuple):
    """The folds for one shape of tree, and the round at which their mean log loss was least."""

    loss: float
    rounds: int
    params: Params
    folds: list["Booster"]


@dataclass(frozen=True, kw_only=True)
class Boosting(Learner):
    """Noisy labels need small trees, and clean ones reward large trees, so the folds decide."""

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
        best = min((_grow(task, *plan) for plan in self._plans(task)), key=lambda g: g.loss)
        count, boosters = len(task.splits), list(best.folds)
        if len(task.trainings) > count:
            boosters.append(_start(task, best.params, count))
            _advance(boosters[-1], best.rounds)
        models = on_threads(lambda booster: flatten(booster, best.rounds), boosters, task.n_jobs)

        def score(k: int) -> Array:
            return models[k].scores(task.for_trees(k)[task.splits[k].test])

        scores = on_threads(score, range(count), task.n_jobs)
        model = Trees.mean(models[task.kept]).reading(task.tree_columns)
        return TrainedMember(model, task.pool(scores))

    def _plans(self, task: Task) -> list[tuple[Params, int]]:
        """List the parameters to try, each with its largest number of rounds."""
        common, count = _common_params(task), len(task.rows)
        small, large = common | _small_trees(count), common | _large_trees(count)
        if count < _ROWS_FOR_LARGE_TREES:
            return [(small, self.most_rounds)]
        few_rounds = min(self.most_rounds, _ROUNDS_BESIDE_LARGE_TREES)
        return [(small, few_rounds), (large, self.most_rounds)]


def _grow(task: Task, params: Params, most_rounds: int) -> _BoostedFolds:
    """Boost all the folds in step, so that they can stop together."""
    folds = on_threads(partial(_start, task, params), range(len(task.splits)), task.n_jobs)

    def loss_after_stride(booster: "Booster") -> float:
        _advance(booster, _STRIDE)
        return booster.eval_valid()[0][2]

    best, least = _STRIDE, np.inf
    for rounds in range(_STRIDE, most_rounds + 1, _STRIDE):
        loss = fmean(on_threads(loss_after_stride, folds, task.n_jobs))
        if loss < least * (1 - _GAIN):
            best, least = rounds, loss
        elif rounds - best >= _PATIENCE * _STRIDE:
            break
    return _BoostedFolds(least, best, params, folds)


def _start(task: Task, params: Params, training: int) -> "Booster":
    """Make an untrained booster for one of the task's trainings."""
    import lightgbm

    X, (train, test), rows = task.for_trees(training), task.trainings[training], task.rows
    params = params | {"seed": (task.seed + training) % 2**31}
    positive, weight = rows.positive, rows.weight
    known = lightgbm.Dataset(X[train], positive[train], None, weight[train], params=params)
    booster = lightgbm.Booster(params, known)
    if len(test):
        held_out = known.create_valid(X[test], positive[test], weight[test], params=params)
        booster.add_valid(held_out, "held out")
    return booster


def _small_trees(count: int) -> Params:
    return {
        "num_leaves": int(np.clip(np.sqrt(count) / 7, 7, 63)),
        "min_data_in_leaf": int(np.clip(count / 1000, 4, 50)),
        "lambda_l2": np.clip(count / 4000, 1, 10),
        "bagging_fraction": 0.7,
        "bagging_freq": 1,
    }


def _large_trees(count: int) -> Params:
    return {
        "num_leaves": int(np.clip(0.4 * np.sqrt(count), 20, 127)),
        "max_depth": 8 if count <= 50_000 else 12,
        "min_data_in_leaf": int(np.clip(count / 4000, 2, 50)),
        "min_sum_hessian_in_leaf": 0.05,
        "lambda_l2": np.clip(count / 10_000, 0.4, 10),
    }


def _common_params(task: Task) -> Params:
    count, directions = len(task.rows), task.directions[task.tree_columns]
    # Folds run side by side. A lone fold takes the threads instead, and must then build its
    # histograms by column, which is the way that gives one result for any number of threads.
    alone = len(task.splits) == 1
    return {
        "objective": "binary",
        "learning_rate": 0.07 if _ROWS_FOR_LARGE_TREES <= count <= 50_000 else 0.1,
        "feature_fraction": min(0.7, 4 / np.sqrt(len(directions))),
        "max_bin": int(np.clip(count / 10, 63, 255)),
        "min_data_in_bin": 1,
        "feature_pre_filter": False,
        "monotone_constraints": directions.tolist() if directions.any() else None,
        "deterministic": True,
        "force_col_wise" if alone else "force_row_wise": True,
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
