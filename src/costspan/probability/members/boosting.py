"""Boosted trees, grown by LightGBM."""

import re
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from costspan.arrays import Array
from costspan.probability.members.learner import Learner, Trained
from costspan.probability.task import Task
from costspan.probability.trees import LEAF, Trees
from costspan.runtime.parallel import checkpoint, on_threads, thread_count

if TYPE_CHECKING:  # Importing LightGBM fails where there is no OpenMP, so it waits until needed.
    from lightgbm import Booster

_STRIDE = 5  # Rounds between two looks at the held-out loss.
_PATIENCE = 6  # Looks without a better one, after which the folds stop.
_GAIN = 1e-4  # The share of that loss that more trees must save, since they slow every prediction.
_FARTHEST_CUT = 1e30  # LightGBM parts gaps from all numbers by a cut at infinity.
_GAPS_LEFT, _MET_GAPS = 2, 8  # Bits of a node's ``decision_type``.


@dataclass(frozen=True, kw_only=True)
class Boosting(Learner):
    """The folds grow in step, and are cut at the round where their mean log loss is least."""

    model_type = Trees

    most_rounds: int

    def obstacle(self) -> str | None:
        try:
            import lightgbm  # noqa: F401
        except OSError as error:
            return (
                f"LightGBM cannot load ({error}). Install OpenMP: libgomp1 on Linux, or libomp "
                "on macOS."
            )
        return None

    def train(self, task: Task) -> Trained:
        count = len(task.splits)
        boosters = on_threads(lambda k: _start(task, k), range(len(task.trainings)), task.n_jobs)
        rounds = self._grow(boosters[:count], task.n_jobs)
        for on_all_rows in boosters[count:]:
            _advance(on_all_rows, rounds)
        models = on_threads(lambda booster: flatten(booster, rounds), boosters, task.n_jobs)

        def score(k: int) -> Array:
            return models[k].scores(task.for_trees(k)[task.splits[k].test])

        scores = on_threads(score, range(count), task.n_jobs)
        return Trained(Trees.mean(models[task.kept]).reading(task.tree_columns), task.pool(scores))

    def _grow(self, folds: list["Booster"], n_jobs: int | None) -> int:
        """Returns the best number of rounds."""

        def loss_after_stride(booster: "Booster") -> float:
            _advance(booster, _STRIDE)
            return booster.eval_valid()[0][2]

        best, least = _STRIDE, np.inf
        for rounds in range(_STRIDE, self.most_rounds + 1, _STRIDE):
            loss = fmean(on_threads(loss_after_stride, folds, n_jobs))
            if loss < least * (1 - _GAIN):
                best, least = rounds, loss
            elif rounds - best >= _PATIENCE * _STRIDE:
                break
        return best


def _start(task: Task, training: int) -> "Booster":
    import lightgbm

    X, (train, test), rows = task.for_trees(training), task.trainings[training], task.rows
    settings = _settings(task) | {"seed": (task.seed + training) % 2**31}
    known = lightgbm.Dataset(
        X[train], rows.positive[train], None, rows.weight[train], params=settings
    )
    booster = lightgbm.Booster(settings, known)
    if len(test):
        held_out = known.create_valid(
            X[test], rows.positive[test], rows.weight[test], params=settings
        )
        booster.add_valid(held_out, "held out")
    return booster


def _settings(task: Task) -> dict[str, object]:
    """More rows can support larger trees, and need larger steps to finish in time."""
    count, directions = len(task.rows), task.directions[task.tree_columns]
    # Folds run side by side. A lone fold takes the threads instead, and must then build its
    # histograms by column, which is the way that gives one result for any number of threads.
    alone = len(task.splits) == 1
    return {
        "objective": "binary",
        "learning_rate": 0.07 if count <= 50_000 else 0.1,
        "num_leaves": int(np.clip(np.sqrt(count) / 7, 7, 63)),
        "min_data_in_leaf": int(np.clip(count / 1000, 4, 50)),
        "lambda_l2": np.clip(count / 4000, 1, 10),
        "feature_fraction": min(0.7, 4 / np.sqrt(len(directions))),
        "bagging_fraction": 0.7,
        "bagging_freq": 1,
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
    for _ in range(rounds):
        checkpoint()
        booster.update()


def flatten(booster: "Booster", rounds: int) -> Trees:
    """From LightGBM's model text, which is many times quicker to read than its JSON."""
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
    children, gaps_go_right = np.zeros((n, 2), np.int32), np.zeros(n, bool)
    feature[is_split] = field("split_feature")
    value[is_split], value[~is_split] = cuts, field("leaf_value")
    children[is_split] = np.where(links >= 0, root + links, first_leaf - links - 1)
    # A feature that had no gaps in training reads one as zero, which is its median.
    gaps_go_right[is_split] = np.where(kinds & _MET_GAPS, (kinds & _GAPS_LEFT) == 0, cuts < 0)
    return Trees(roots.astype(np.int32), feature, value, children, False, gaps_go_right)


LEARNERS = (Boosting(name="boosted trees", prior=1.5, most_rounds=800),)
