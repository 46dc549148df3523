"""Boosted trees, grown by LightGBM."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from costspan.arrays import Array, is_sparse
from costspan.probability.members.learner import Learner, Task, Trained
from costspan.probability.trees import LEAF, Node, Tree, Trees
from costspan.rows.splits import Split
from costspan.runtime.parallel import checkpoint, on_threads, thread_count

if TYPE_CHECKING:  # Importing LightGBM fails where there is no OpenMP, so it waits until needed.
    from lightgbm import Booster, Dataset

_PATIENCE = 40  # Rounds without a better held-out loss, after which a fold stops.


class _Fold(NamedTuple):
    booster: "Booster"
    losses: Array
    """The held-out loss after each round."""


@dataclass(frozen=True, kw_only=True)
class Boosting(Learner):
    """Stopped at the round where the folds' mean log loss is least."""

    model_type = Trees

    rounds: int
    options: Mapping[str, float]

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
        import lightgbm

        folds = on_threads(partial(self._grow, task), task.splits, task.n_jobs)
        mean_losses = np.mean([fold.losses for fold in folds], axis=0)
        rounds = int(np.argmin(mean_losses.round(9))) + 1
        models = [flatten(fold.booster, rounds) for fold in folds]
        scores = [
            Trees.join(trees, 1, votes=False).scores(task.rows.X[split.test])
            for trees, split in zip(models, task.splits, strict=True)
        ]
        if task.refit:
            everything = _dataset(task, np.arange(len(task.rows)))
            models = [flatten(lightgbm.train(self._settings(task), everything, rounds), rounds)]
        return Trained(Trees.join(chain(*models), 1 / len(models), votes=False), task.pool(scores))

    def _settings(self, task: Task) -> dict[str, object]:
        # Folds run side by side. A lone fold takes the threads instead, and must then build its
        # histograms by column, which is the way that gives one result for any number of threads.
        alone = len(task.splits) == 1
        return {
            **self.options,
            "objective": "binary",
            "min_data_in_bin": 1,
            "seed": task.seed,
            "deterministic": True,
            "force_col_wise" if alone else "force_row_wise": True,
            "num_threads": thread_count(task.n_jobs) if alone else 1,
            "verbose": -1,
        }

    def _grow(self, task: Task, split: Split) -> _Fold:
        import lightgbm

        train = _dataset(task, split.train)
        history: dict[str, Any] = {}
        booster = lightgbm.train(
            self._settings(task),
            train,
            self.rounds,
            valid_sets=[_dataset(task, split.test, bins_from=train)],
            keep_training_booster=True,
            callbacks=[
                lambda _: checkpoint(),
                lightgbm.record_evaluation(history),
                lightgbm.early_stopping(_PATIENCE, verbose=False),
            ],
        )
        losses = history["valid_0"]["binary_logloss"]
        return _Fold(booster.free_dataset(), np.pad(losses, (0, self.rounds - len(losses)), "edge"))


def _dataset(task: Task, indices: Array, bins_from: "Dataset | None" = None) -> "Dataset":
    import lightgbm

    X = task.rows.X[indices]
    X = csr_matrix(X) if is_sparse(X) else X  # LightGBM does not know SciPy's sparse arrays.
    return lightgbm.Dataset(X, task.rows.positive[indices], bins_from, task.rows.weight[indices])


def flatten(booster: "Booster", rounds: int) -> list[Tree]:
    return [
        _flatten_tree(tree["tree_structure"]) for tree in booster.dump_model(rounds)["tree_info"]
    ]


def _flatten_tree(root: dict[str, Any]) -> Tree:
    waiting, nodes = [root], []
    for node in waiting:  # The list grows as it is read, which is a breadth-first walk.
        if "split_feature" in node:
            left = len(waiting)
            nodes.append(Node(node["split_feature"], node["threshold"], left, right=left + 1))
            waiting += [node["left_child"], node["right_child"]]
        else:
            nodes.append(Node(LEAF, node["leaf_value"]))
    return Tree.of(nodes)


_STUMPY = {
    "learning_rate": 0.06,
    "num_leaves": 8,
    "min_data_in_leaf": 8,
    "lambda_l2": 2,
    "feature_fraction": 0.4,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
}
_LEAFY = {
    "learning_rate": 0.07,
    "num_leaves": 24,
    "min_data_in_leaf": 20,
    "lambda_l2": 5,
    "feature_fraction_bynode": 0.5,
}
_DEEP = _LEAFY | {"learning_rate": 0.1, "num_leaves": 63}

LEARNERS = (
    Boosting(name="boosted trees", strategies=("small",), rounds=400, options=_STUMPY),
    Boosting(name="boosted trees", strategies=("large",), prior=2.0, rounds=800, options=_LEAFY),
    Boosting(name="boosted trees", strategies=("huge",), prior=2.0, rounds=600, options=_DEEP),
)
