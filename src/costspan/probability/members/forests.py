"""Random forests and extra trees, grown by scikit-learn."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from costspan.arrays import Array
from costspan.probability.members.learner import Learner, Task, Trained
from costspan.probability.trees import LEAF, Tree, Trees, vote_odds
from costspan.runtime.parallel import checkpoint, thread_count

Grown: TypeAlias = RandomForestClassifier | ExtraTreesClassifier
_MOST_DRAWS = 20_000  # Rows per tree, which bounds the model's size and the time to predict.


@dataclass(frozen=True, kw_only=True)
class Forest(Learner):
    """A forest of bootstrapped trees, scored out of bag when rows are independent."""

    model_type = Trees

    kind: type[Grown]
    size: int
    options: Mapping[str, object] = field(default_factory=dict)

    def train(self, task: Task) -> Trained:
        whole = self._grow(task, np.arange(len(task.rows)), self.size)
        if task.independent:
            return Trained(flatten(whole), vote_odds(_out_of_bag(task, whole)[task.tested]))
        scores = [
            flatten(self._grow(task, train, self.size // 2)).scores(task.rows.X[test])
            for train, test in task.splits
        ]
        return Trained(flatten(whole), task.pool(scores))

    def _grow(self, task: Task, train: Array, size: int) -> Grown:
        checkpoint()
        rows = task.rows
        forest = self.kind(
            size,
            bootstrap=True,
            max_samples=min(len(train), _MOST_DRAWS),
            random_state=task.seed,
            n_jobs=thread_count(task.n_jobs),
            **self.options,
        )
        weight = rows.weight[train] if np.ptp(rows.weight) else None
        return forest.fit(rows.X[train], rows.positive[train], weight)


def flatten(forest: Grown) -> Trees:
    trees = [_flatten_tree(tree) for tree in forest.estimators_]
    return Trees.join(trees, 1 / len(trees), votes=True)


def _flatten_tree(tree: DecisionTreeClassifier) -> Tree:
    nodes = tree.tree_
    leaf = nodes.children_left < 0
    return Tree(
        feature=np.where(leaf, LEAF, nodes.feature),
        value=np.where(leaf, _positive_shares(tree), nodes.threshold),
        left=nodes.children_left,
        right=nodes.children_right,
    )


def _positive_shares(tree: DecisionTreeClassifier) -> Array:
    return tree.tree_.value[:, 0, -1]


def _out_of_bag(task: Task, forest: Grown) -> Array:
    """Each row's share of votes among the trees that did not draw it."""
    rows = task.rows
    votes, voters = np.zeros(len(rows)), np.zeros(len(rows))
    for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        unseen = np.bincount(drawn, minlength=len(rows)) == 0
        votes += unseen * _positive_shares(tree)[tree.apply(rows.X, check_input=False)]
        voters += unseen
    # A very heavy row can be in every bag, and then has only the base rate to go by.
    base_rate = np.average(rows.positive, weights=rows.weight)
    return np.where(voters > 0, votes / np.maximum(voters, 1), base_rate)


# The forests are alike, so each starts with half of another member's weight.
LEARNERS = (
    Forest(
        name="random forest",
        strategies=("small",),
        prior=0.5,
        kind=RandomForestClassifier,
        size=200,
        options={"criterion": "entropy"},
    ),
    Forest(
        name="extra trees", strategies=("small",), prior=0.5, kind=ExtraTreesClassifier, size=200
    ),
    Forest(
        name="extra trees",
        strategies=("large",),
        prior=0.5,
        kind=ExtraTreesClassifier,
        size=80,
        options={"min_samples_leaf": 3},
    ),
)
