"""The papers' methods, with costs that differ by row."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

import costspan as cs
from tests.oracles import logistic_rows, solve_primal

X, Y, _ = logistic_rows(80)
AMOUNT = np.random.default_rng(0).uniform(0, 6, 80)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "amount": AMOUNT})
COSTS = {
    "fn_cost": "loss * amount",
    "tp_cost": "fee",
    "fp_cost": "fee + 0.1 * amount",
    "unknowns": {"loss": (1, 3), "fee": (1, 2)},
}
LINEAR = {"kernel": "linear", "C": 1, "tol": 1e-8}


def error_costs(loss, fee_if_positive, fee_if_negative):
    return np.where(Y, loss * AMOUNT - fee_if_positive, fee_if_negative + 0.1 * AMOUNT)


LOW, CENTRAL, HIGH = error_costs(1, 2, 1), error_costs(2, 1.5, 1.5), error_costs(3, 1, 2)


def relative(costs):
    return costs.clip(0) / min(costs[(label == Y) & (costs > 0)].mean() for label in (0, 1))


@pytest.mark.parametrize(
    ("model", "margins", "bounds"),
    [
        (cs.CSSVM(at="min"), 1, relative(LOW)),
        (cs.CSSVM(at="mean"), 1, relative(CENTRAL)),
        (cs.CSSVM(at="max"), 1, relative(HIGH)),
        (cs.CISVM(), relative(HIGH), 1.0 * (HIGH > 0)),
    ],
)
def test_each_method_solves_its_problem(model, margins, bounds):
    assert (bounds == 0).any()
    features = FRAME.to_numpy()
    oracle = solve_primal(features @ features.T, 2.0 * Y - 1, margins, bounds)
    model.set_params(**COSTS, **LINEAR).fit(FRAME, Y)
    assert features @ model.coef_[0] == pytest.approx(oracle.without_intercept, abs=1e-4)


class Weights(BaseEstimator):
    def fit(self, X, y, sample_weight):
        self.weight_ = sample_weight
        return self


def test_codis_draws_each_unknown_anew_for_each_row_and_round():
    model = cs.CODIS(Weights(), n_rounds=600, **COSTS).fit(FRAME, Y)
    drawn = np.array([member.weight_ for member in model.estimators_])
    sure = LOW > 0
    drawn = drawn[:, sure] * (CENTRAL[sure].mean() / drawn[:, sure].mean())
    spread = np.where(Y, np.hypot(2 * AMOUNT, 1), 1) / np.sqrt(12)
    assert drawn.mean(axis=0) == pytest.approx(CENTRAL[sure], rel=0.07)
    assert drawn.std(axis=0) == pytest.approx(spread[sure], rel=0.1)
    assert np.abs(np.corrcoef(drawn.T) - np.eye(sure.sum())).max() < 0.2


@pytest.mark.parametrize("method", [cs.CSSVM, cs.CISVM, cs.CODIS, cs.AsymmetryPathClassifier])
def test_a_table_of_the_four_costs_trains_the_same_model(method):
    table = {"stop": {1: 0, 0: (1, 2)}, "go": {1: "miss", 0: 0}}
    spelled = method(cost_table=table, unknowns={"miss": (2, 6)}, C=[1, 10]).fit(X, Y)
    four = method(fn_cost=(2, 6), fp_cost=(1, 2), C=[1, 10]).fit(X, Y)
    assert np.array_equal(spelled.decision_function(X), four.decision_function(X))
    assert np.array_equal(spelled.predict(X) == "stop", four.predict(X) == 1)


@pytest.mark.parametrize("method", [cs.CSSVM, cs.CISVM, cs.CODIS])
def test_an_action_that_is_never_costlier_is_taken(method, tmp_path):
    cs.save(method(**COSTS, **LINEAR).fit(FRAME, Y), tmp_path / "m")
    likely, unlikely = {"a": 9, "b": 9}, {"a": -9, "b": -9}
    rows = [likely | {"amount": 0.4}, likely | {"amount": 0.3}]
    assert cs.load(tmp_path / "m").predict(rows).tolist() == [1, 0]
    free = method(fn_cost=3, fp_cost="amount", **LINEAR).fit(FRAME, Y)
    assert free.predict([unlikely | {"amount": 0.1}, unlikely | {"amount": 0}]).tolist() == [0, 1]


def test_settings_are_chosen_by_each_rows_own_cost():
    half = np.arange(80) % 2 == 0
    costs = {"fn_cost": "loss * (3 + amount)", "unknowns": {"loss": (0.5, 1.5)}, "kernel": "linear"}
    searched = cs.CSSVM(**costs, C=[0.01, 1], cv=[(half, ~half)]).fit(FRAME, Y)
    for C, found in zip([0.01, 1], searched.cv_results_["mean_test_cost"], strict=True):
        wrong = cs.CSSVM(**costs, C=C).fit(FRAME[half], Y[half]).predict(FRAME) != Y
        assert found == pytest.approx((wrong * np.where(Y, 3 + AMOUNT, 1))[~half].mean())


@pytest.mark.parametrize("method", [cs.CSSVM, cs.CISVM, cs.CODIS, cs.AsymmetryPathClassifier])
def test_more_actions_or_classes_name_the_method_to_use(method):
    with pytest.raises(cs.InputError, match=r"'a', 'b', 'c'\. Use CostSpanClassifier"):
        method(cost_table={"a": {0: 0, 1: 3}, "b": {0: 3, 1: 0}, "c": 1}).fit(X, Y)
    with pytest.raises(cs.InputError, match=r"3 labels.*use CostSpanClassifier"):
        method().fit(X, np.arange(80) % 3)


def test_costs_that_a_method_cannot_learn_from_are_refused():
    with pytest.raises(cs.InputError, match="Use CostSpanClassifier or CSSVM"):
        cs.AsymmetryPathClassifier(**COSTS).fit(FRAME, Y)
    with pytest.raises(cs.InputError, match="costs nothing on every row of the class 1"):
        cs.CSSVM(fn_cost="amount", tp_cost=10).fit(FRAME, Y)
