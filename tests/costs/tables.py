"""Random cost tables, and what brute force makes of them. Nothing here uses costspan's parser."""

from itertools import product

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.optimize import linprog
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator

import costspan as cs

SHAPES = [
    "{a} * {u}",
    "{a} + {b} * {u} * size",
    "{a} * {u} * (1 - {v}) + {b} * rate",
    "({a} - {u}) * min(size, 2) / {b}",
    "{a} * abs(rate - 0.5) + {u} * {v} * size",
    "{a}",
]


class Given(ClassifierMixin, BaseEstimator):
    """Its probabilities are columns of X."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.column_stack([X[f"p {label}"] for label in self.classes_])


class Job:
    """Rows, a table and its unknowns."""

    def __init__(self, seed, classes=3, actions=4, unknowns=5, rows=1000, intervals=False):
        rng = np.random.default_rng(seed)
        self.classes = [f"c{k}" for k in range(classes)]
        proba = rng.dirichlet(np.full(classes, 0.8), rows)
        self.y = np.array([rng.choice(self.classes, p=p) for p in proba])
        self.X = pd.DataFrame(proba, columns=[f"p {label}" for label in self.classes])
        self.X["size"], self.X["rate"] = rng.lognormal(0, 0.5, rows), rng.uniform(0.1, 0.9, rows)
        names = [f"u{k}" for k in range(unknowns)]
        ranges = {name: tuple(rng.uniform([-0.2, 1], [0.8, 2]).round(2).tolist()) for name in names}

        def cell(action, label):
            if action == label:
                return 0
            if intervals:
                return tuple(
                    (rng.uniform(1, 2 if action >= classes else 6) * np.array([1, 3])).tolist()
                )
            (u, v), (a, b) = rng.choice(names, 2, replace=False), rng.uniform(1, 3, 2).round(2)
            return SHAPES[rng.integers(len(SHAPES))].format(u=u, v=v, a=a, b=b)

        self.table = {
            f"a{action}": {name: cell(action, label) for label, name in enumerate(self.classes)}
            for action in range(actions)
        }
        self.unknowns = {name: ends for name, ends in ranges.items() if name in str(self.table)}
        self.ranges = self.unknowns | {
            f"[{action}, {label}]": cost
            for action, line in self.table.items()
            for label, cost in line.items()
            if isinstance(cost, tuple)
        }
        self.centre = {name: np.mean(ends) for name, ends in self.ranges.items()}

    @property
    def corners(self):
        return [
            dict(zip(self.ranges, ends, strict=True)) for ends in product(*self.ranges.values())
        ]

    def model(self, **settings):
        settings = {"cost_table": self.table, "unknowns": self.unknowns} | settings
        return cs.CostThresholdClassifier(FrozenEstimator(Given().fit(self.X, self.y)), **settings)

    def cells(self, point):
        """By row, action and class."""
        names = {
            "min": np.minimum,
            "abs": abs,
            "size": self.X["size"].values,
            "rate": self.X["rate"].values,
        }

        def value(action, label, cost):
            if isinstance(cost, tuple):
                return point[f"[{action}, {label}]"]
            return eval(str(cost), names | point)

        lines = [
            [np.full(len(self.y), value(action, *cell), float) for cell in line.items()]
            for action, line in self.table.items()
        ]
        return np.transpose(lines, (2, 0, 1))

    def expected(self, proba, point):
        return np.einsum("iac,ic->ia", self.cells(point), proba)

    def actual(self, point):
        return self.expected(self.y[:, None] == np.array(self.classes), point)

    def places(self, predictions):
        return np.array([list(self.table).index(action) for action in predictions])


def taken(costs, actions):
    return costs[np.arange(len(actions)), actions]


def least_worst_loss(losses):
    """Over all randomised rules, for losses by corner, row and action."""
    corners, rows, actions = losses.shape
    one_each = sp.hstack([sp.kron(sp.eye(rows), np.ones(actions)), np.zeros((rows, 1))])
    return linprog(
        np.r_[np.zeros(rows * actions), 1],
        A_ub=np.c_[losses.reshape(corners, -1) / rows, -np.ones(corners)],
        b_ub=np.zeros(corners),
        A_eq=one_each,
        b_eq=np.ones(rows),
        bounds=[(0, None)] * (rows * actions) + [(None, None)],
    ).fun
