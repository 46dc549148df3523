"""Simulated campaigns, and their limits written out as one programme for SciPy to solve.

The programme shares no code with the library, so it also serves the tests as an oracle.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np
import pandas as pd
from scipy.optimize import LinearConstraint, linprog, milp
from scipy.sparse import csr_array, eye_array, hstack, vstack
from scipy.special import expit

import costspan as cs

ACTIONS = ["skip", "mail", "call", "visit"]
COSTS = {
    "cost_table": {
        "skip": {1: "value", 0: 0},
        "mail": {1: "2 + 0.9 * value", 0: 2},
        "call": {1: "offer + (1 - works) * value", 0: "offer"},
        "visit": {1: "60 + 0.4 * value", 0: 60},
    },
    "unknowns": {"works": (0.25, 0.45)},
}
SPEND = {"mail": 2, "call": "offer", "visit": 60}


def customers(count: int, seed: int = 0, teams: int = 4, ties: bool = False) -> pd.DataFrame:
    """Customers, who leave with the chance ``p``. With ``ties``, most have many equals."""
    rng = np.random.default_rng(seed)
    sex, team = rng.choice(["f", "m"], count), rng.integers(0, teams, count)
    p = expit(rng.normal(-1 + 0.8 * (sex == "m") + 0.2 * (team % 3), 1.2))
    value, offer = rng.lognormal(5.5, 0.6, count).round(2), rng.uniform(10, 40, count).round(2)
    if ties:
        p, value, offer = np.ceil(3 * p) / 4, np.ceil(value / 300) * 300, 20.0 + 10 * (offer > 25)
    columns = {
        "p": p,
        "value": value,
        "offer": offer,
        "sex": sex,
        "age": rng.integers(15, 80, count),
    }
    return pd.DataFrame(columns | {"team": np.char.add("t", team.astype(str))})


def labels(rows: pd.DataFrame, seed: int = 0) -> np.ndarray:
    return (np.random.default_rng([seed, 1]).random(len(rows)) < rows["p"]).to_numpy(int)


def spent(rows: pd.DataFrame, actions: object) -> float:
    """What these actions spend in all, at the rates of ``SPEND``."""
    mails, calls, visits = (np.asarray(actions) == name for name in ("mail", "call", "visit"))
    return 2 * mails.sum() + rows["offer"][calls].sum() + 60 * visits.sum()


def usual_limits(count: int, teams: int) -> list:
    """A budget, a capacity, a parity and a capacity for each team, all of which bind."""
    return [
        cs.Budget(4.0 * count, spend=SPEND),
        cs.Capacity("visit", count // 50),
        cs.Parity("call", by="sex", min_ratio=0.9),
        cs.Capacity("call", max(count // teams // 16, 1), per="team"),
    ]


def model(limits: list | None, **params: object) -> cs.ScoreClassifier:
    """An unfitted model that takes ``p`` for the probability."""
    return cs.ScoreClassifier("p", calibrate=False, **COSTS, limits=limits, **params)


def costs_of(rows: pd.DataFrame, p: np.ndarray | None = None, works: float = 0.35) -> np.ndarray:
    """The expected cost of each action, in shape (n_actions, n_rows)."""
    loss = (rows["p"].to_numpy() if p is None else p) * rows["value"].to_numpy()
    return np.array([loss, 2 + 0.9 * loss, rows["offer"] + (1 - works) * loss, 60 + 0.4 * loss])


@dataclass
class Programme:
    """The least cost within some limits. There is a variable for each action of each row."""

    rows: pd.DataFrame
    costs: np.ndarray
    actions: list
    limits: list

    def indices(self, predictions: object) -> np.ndarray:
        return np.array([self.actions.index(action) for action in np.asarray(predictions).tolist()])

    def cost(self, actions: np.ndarray) -> float:
        return self.costs[actions, np.arange(len(actions))].sum()

    def holds(self, actions: np.ndarray) -> bool:
        matrix, bounds = self.constraints
        taken = (np.arange(len(self.costs))[:, None] == actions).ravel()
        return bool((matrix @ taken <= bounds + 1e-7).all())

    def relaxed(self) -> float:
        """The cost if rows may be split between actions."""
        ones = np.ones(len(self.rows))
        return linprog(self.costs.ravel(), *self.constraints, self._choices, ones).fun

    def whole(self) -> float | None:
        """The cost if they may not, or None if the limits cannot hold."""
        matrix, bounds = self.constraints
        kept = [LinearConstraint(matrix, ub=bounds + 1e-9), LinearConstraint(self._choices, 1, 1)]
        return milp(
            self.costs.ravel(), constraints=kept, integrality=1, options={"mip_rel_gap": 1e-7}
        ).fun

    @cached_property
    def constraints(self) -> tuple[csr_array, np.ndarray]:
        lines = [
            (csr_array(np.broadcast_to(usage, self.costs.shape).reshape(1, -1)), bound)
            for limit in self.limits
            for usage, bound in self._written_out(limit)
        ]
        return vstack([line for line, _ in lines], "csr"), np.array([bound for _, bound in lines])

    def _written_out(self, limit: object):
        """Yield what each action of each row adds to a sum, with the bound on that sum."""
        named = np.isin(self.actions, limit.actions)[:, None].astype(float)
        if isinstance(limit, cs.Require | cs.Forbid):
            barred = 1 - named if isinstance(limit, cs.Require) else named
            yield barred * self.rows.eval(limit.when).to_numpy(), 0
        elif isinstance(limit, cs.Parity):
            large = [own for own in self._groups(limit.by) if own.sum() >= 30]
            for first, second in permutations([own / own.sum() for own in large], 2):
                yield named * (limit.min_ratio * first - second) * len(self.rows), 0
        else:
            if isinstance(limit, cs.Budget):
                by_action = (
                    self.rows.eval(f"0 * p + {limit.spend.get(a, 0)}") for a in self.actions
                )
                named = np.array(list(by_action))
            for own in self._groups(limit.per):
                is_column = isinstance(limit.bound, str)
                yield named * own, self.rows[limit.bound][own].iloc[0] if is_column else limit.bound

    def _groups(self, columns: object) -> list[np.ndarray]:
        numbers = self.rows.groupby(columns or (lambda _: 0)).ngroup().to_numpy()
        return [numbers == k for k in range(int(np.nanmax(numbers)) + 1)]

    @property
    def _choices(self) -> csr_array:
        return hstack([eye_array(len(self.rows))] * len(self.costs), "csr")


def programme(rows: pd.DataFrame, limits: list, works: float = 0.35) -> Programme:
    return Programme(rows, costs_of(rows, works=works), ACTIONS, limits)


def busy_and_quiet(seed: int, days: int = 60, rows: int = 200) -> pd.DataFrame:
    """Customers in order of their ``day``. One day in five has most of those who will leave."""
    found = customers(days * rows, seed).assign(day=np.arange(days).repeat(rows))
    odds = found["p"] / (1 - found["p"]) * np.where(found["day"] % 5 == 0, 2, 0.03)
    return found.assign(p=odds / (1 + odds))


TRIAGE = {
    "discharge": {"sick": 6, "well": 0},
    "observe": {"sick": 3, "well": 2},
    "admit": {"sick": 0, "well": 8},
}


def patients(count: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, labels and the true chance of being sick."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 3))
    chance = expit(1.5 * X[:, 0] - X[:, 1] - 1.2)
    return X, np.where(rng.random(count) < chance, "sick", "well"), chance
