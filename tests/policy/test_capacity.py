"""A capacity, against brute force."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import costspan as cs
from costspan.policy import base
from tests.costs.tables import Given, Job, taken
from tests.oracles import logistic_rows

CHURN = {
    "cost_table": {
        "call": {1: "offer + (1 - works) * 12 * MonthlyCharges", 0: "offer"},
        "skip": {1: "12 * MonthlyCharges", 0: 0},
    },
    "unknowns": {"offer": (20, 40), "works": (0.2, 0.4)},
}
X, Y, _ = logistic_rows(2000)
FRESH = logistic_rows(20_000, 1)[0]


def exact(table, frame, y, **terms):
    """A model whose probabilities are just the frame's."""
    model = cs.CostThresholdClassifier(FrozenEstimator(Given().fit(frame, y)), **table, **terms)
    model.fit(frame, y)
    model._log_proba = lambda X: np.log(model.estimator.predict_proba(X))
    return model


def customers(chances, charges):
    return pd.DataFrame({"p 0": 1 - np.array(chances), "p 1": chances, "MonthlyCharges": charges})


def cheapest_subset(costs, limited, places):
    """Every way to give out at most so many places is tried."""
    others = np.delete(costs, limited, axis=1).min(axis=1)
    subsets = (list(s) for size in range(places + 1) for s in combinations(range(len(costs)), size))
    return min(subsets, key=lambda rows: (costs[rows, limited] - others[rows]).sum())


@given(st.integers(0, 10**6), st.sampled_from([(2, 2), (2, 3), (3, 4)]), st.integers(0, 5))
def test_decisions_and_their_dependence_on_cost_equal_brute_force(seed, shape, places):
    job = Job(seed, *shape, unknowns=2, rows=60)
    limited = seed % shape[1]
    model = job.model(capacity={f"a{limited}": places}).fit(job.X, job.y)
    proba, decided = model.predict_proba(job.X), model.decide(job.X[:8])

    def best(point):
        costs = job.expected(proba, point)[:8]
        served = cheapest_subset(costs, limited, places)
        actions = np.where(np.arange(shape[1]) == limited, np.inf, costs).argmin(axis=1)
        actions[served] = limited
        return costs, actions

    costs, actions = best(job.centre)
    found = job.places(decided["prediction"])
    assert (found == limited).sum() <= places
    assert taken(costs, found).sum() == pytest.approx(taken(costs, actions).sum())
    assert np.array_equal(found, job.places(model.predict(job.X[:8])))
    assert decided["expected_cost"].to_numpy() == pytest.approx(taken(costs, found))
    differs = np.any([best(corner)[1] != actions for corner in job.corners], axis=0)
    assert np.array_equal(decided["depends_on_cost"], differs)
    if shape == (2, 2):
        flag = model.actions_[model.policy_.table.flag]
        assert np.array_equal(decided["score"] > 0, decided["prediction"] == flag)


def test_the_worked_example():
    frame, y = customers([0.9, 0.5, 0.2, 0.6], [20, 100, 30, 50]), [1, 0, 0, 1]
    free = exact(CHURN, frame, y).decide(frame)
    assert free["prediction"].tolist() == ["call", "call", "skip", "call"]
    assert free["gain"].tolist() == pytest.approx([34.8, 150, 8.4, 78])
    assert free["depends_on_cost"].tolist() == [False, False, True, False]

    two, four = (exact(CHURN, frame, y, capacity={"call": n}) for n in (2, 4))
    assert two.predict(frame).tolist() == ["skip", "call", "skip", "call"]
    assert two.decide(frame)["gain"].tolist() == pytest.approx([-34.8, 150, 8.4, 78])
    assert four.predict(frame).tolist() == ["call", "call", "skip", "call"]
    values = [cs.evaluate(model, frame, y).value_of_one_more for model in (two, four)]
    assert values == pytest.approx([34.8, 0])


def test_a_row_that_is_chosen_only_near_the_centre_depends_on_the_cost():
    frame = customers([0.5] * 3, 0).assign(up=[10, 0, 0], down=[0, 10, 0], flat=[0, 0, 6])
    table = {"take": "-(up * theta + down * (1 - theta) + flat)", "leave": 0}
    terms = {"cost_table": table, "unknowns": {"theta": (0, 1)}}
    decided = exact(terms, frame, [0, 1, 0], capacity={"take": 1}).decide(frame)
    assert decided["prediction"].tolist() == ["leave", "leave", "take"]
    assert decided["depends_on_cost"].all()


@pytest.mark.parametrize("cells", [2**20, 8])
def test_ties_go_to_the_earlier_row_in_blocks_of_any_size(cells, monkeypatch):
    monkeypatch.setattr(base, "_BLOCK_CELLS", cells)
    frame = customers([0.5, 0.9, 0.5, 0.5, 0.1, 0.5, 0.9], 100)
    model = exact(CHURN, frame, [0, 1] * 3 + [0], capacity=4)
    assert np.flatnonzero(model.predict(frame) == "call").tolist() == [0, 1, 2, 6]
    assert np.flatnonzero(model.flag_score(frame) > 0).tolist() == [0, 1, 2, 6]


def least_worst_loss(losses, limited, places):
    """Over all randomised rules that keep to the capacity."""
    corners, rows, actions = losses.shape
    room = np.r_[np.tile(np.arange(actions) == limited, rows), 0]
    return linprog(
        np.r_[np.zeros(rows * actions), 1],
        A_ub=np.vstack([np.c_[losses.reshape(corners, -1) / rows, -np.ones(corners)], room]),
        b_ub=np.r_[np.zeros(corners), places],
        A_eq=sp.hstack([sp.kron(sp.eye(rows), np.ones(actions)), np.zeros((rows, 1))]),
        b_eq=np.ones(rows),
        bounds=[(0, None)] * (rows * actions) + [(None, None)],
    ).fun


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["worst", "regret"])
@pytest.mark.parametrize("seed", range(4))
def test_every_criterion_is_as_good_as_the_linear_programme(criterion, seed):
    job = Job(seed, unknowns=3)
    free = job.model().fit(job.X, job.y)
    counts = np.bincount(job.places(free.predict(job.X)))
    limited, places = counts.argmax(), int(counts.max() // 3)
    model = free.with_costs(criterion=criterion, capacity={f"a{limited}": places})
    losses = np.array([job.expected(model.predict_proba(job.X), at) for at in job.corners])
    if criterion == "regret":
        losses -= np.array([least_worst_loss(c[None], limited, places) for c in losses])[
            :, None, None
        ]
    actions = job.places(model.predict(job.X))
    own = max(taken(costs, actions).mean() for costs in losses)
    assert (actions == limited).sum() <= places
    assert own == pytest.approx(least_worst_loss(losses, limited, places), rel=0.02, abs=2e-3)


def logistic(**terms):
    return cs.CostThresholdClassifier(LogisticRegression(), fn_cost=(5, 15), **terms)


def test_a_share_is_a_cut_that_works_one_row_at_a_time():
    model = logistic(capacity=0.1).fit(X, Y)
    flagged = model.predict(FRESH)
    assert flagged.mean() == pytest.approx(0.1, abs=0.02)
    assert np.array_equal(flagged, model.predict_proba(FRESH)[:, 1] > model.threshold_)
    assert [model.predict(row[None])[0] for row in FRESH[:50]] == flagged[:50].tolist()
    roomy = model.with_costs(capacity=0.99)
    assert np.array_equal(roomy.predict(FRESH), model.with_costs(capacity=None).predict(FRESH))


def test_a_share_counts_rows_in_use_and_not_their_weights():
    weight = np.where(X[:, 0] > 0, 5.0, 1.0)
    assert logistic(capacity=0.1).fit(X, Y, weight).predict(FRESH).mean() == pytest.approx(
        0.1, abs=0.02
    )
    rare = logistic(capacity=0.03, prevalence=0.05).fit(X, Y)
    fresh, labels, _ = logistic_rows(40_000, 2)
    shares = [rare.predict(fresh[labels == label]).mean() for label in (0, 1)]
    assert np.dot(shares, [0.95, 0.05]) == pytest.approx(0.03, abs=0.008)


@pytest.mark.parametrize(
    "capacity, message",
    [
        (-1, "Give a count"),
        (150.0, "no decimal point"),
        (True, "Give a count"),
        ("5%", "Give a count"),
        ({0: 5, 1: 5}, "cannot both hold"),
        ({"cal": 5}, "'cal', which is not an action"),
    ],
)
def test_a_bad_capacity_is_refused(capacity, message):
    with pytest.raises(cs.InputError, match=message):
        logistic(capacity=capacity).fit(X[:100], Y[:100])


def test_among_several_actions_a_capacity_must_name_one():
    job = Job(0, rows=100)
    with pytest.raises(cs.InputError, match="does not say which of the actions"):
        job.model(capacity=10).fit(job.X, job.y)
