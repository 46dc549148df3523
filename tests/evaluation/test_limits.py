"""Estimates of models that decide within limits."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import costspan as cs
from tests.oracles import findings, logistic_rows
from tests.policy.test_capacity import CHURN

X, Y, _ = logistic_rows(1000)


def logistic(**terms):
    return cs.CostThresholdClassifier(LogisticRegression(), **{"fn_cost": (5, 15)} | terms)


def test_the_folds_share_the_places_and_the_baseline_has_no_more():
    estimate = cs.estimate_cost(logistic(capacity=100), X, Y)
    table = estimate.predictions.sort("probability", descending=True)
    assert table["prediction"].to_list() == [1] * 100 + [0] * 900
    first_waiting = table["probability"][100]
    assert estimate.value_of_one_more == pytest.approx(10 * first_waiting - (1 - first_waiting))
    assert estimate.central.constant_rule == "flagging at random"
    share = Y.mean()
    assert estimate.central.constant_cost == pytest.approx(0.9 * 10 * share + 0.1 * (1 - share))
    assert estimate.profile.max_regret < 0.01
    assert estimate.what_if(estimate.span.at(15, 1)).counts == estimate.counts
    assert estimate.totals.saving == pytest.approx(1000 * estimate.central.saving_per_row)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: GridSearchCV(model, {"criterion": ["expected"]}, cv=2),
    ],
)
def test_a_count_is_scaled_to_the_volume_and_to_the_tested_rows(wrap):
    def flagged(model, **given):
        return cs.estimate_cost(wrap(model), X, Y, **given).held_out.flagged.sum()

    assert flagged(logistic(capacity=100, volume=5000)) == 20
    assert flagged(logistic(capacity=100), volume=500) == 200
    assert flagged(logistic(), capacity=100, cv=list(KFold(4).split(X))[:1]) == 25


def test_evaluate_decides_as_predict_does_unless_a_volume_is_given():
    model = logistic(capacity=60).fit(X[:600], Y[:600])
    estimate = cs.evaluate(model, X[600:], Y[600:])
    assert estimate.predictions.drop("row", "fold", "label").equals(model.decide(X[600:]))
    assert cs.evaluate(model, X[600:], Y[600:], volume=800).held_out.flagged.sum() == 30
    assert cs.evaluate(model, X[600:], Y[600:], capacity=7).held_out.flagged.sum() == 7
    assert model.capacity == 60


def test_places_are_counted_at_the_prevalence_in_use():
    counts = cs.estimate_cost(logistic(capacity=30), X, Y, prevalence=0.05).counts
    assert 28.5 <= counts.tp + counts.fp <= 30


def test_a_limit_on_passing_binds_too():
    estimate = cs.estimate_cost(logistic(fn_cost=(0.5, 1), capacity={0: 200}), X, Y)
    assert (~estimate.held_out.flagged).sum() == 200
    assert estimate.central.constant_rule == "passing at random"
    assert 0 <= estimate.profile.max_regret < 0.01 and estimate.value_of_one_more > 0


def test_a_share_is_compared_with_as_many_places_as_it_took():
    estimate = cs.estimate_cost(logistic(capacity=0.1), X, Y)
    took, share = estimate.held_out.flagged.mean(), Y.mean()
    assert took == pytest.approx(0.1, abs=0.02)
    expected = (1 - took) * 10 * share + took * (1 - share)
    assert estimate.central.constant_cost == pytest.approx(expected)


@pytest.mark.slow
def test_ranking_by_value_earns_more_than_taking_the_likeliest(light_recipe):
    features, left, _ = logistic_rows(1500)
    charges = np.random.default_rng(0).uniform(20, 120, 1500)
    frame = pd.DataFrame(features, columns=list("abcd")).assign(MonthlyCharges=charges)
    estimate = cs.estimate_cost(cs.CostSpanClassifier(**CHURN, capacity={"call": 150}), frame, left)
    table = estimate.predictions
    earned = 0.3 * 12 * charges * left - 30
    called = (table["prediction"] == "call").to_numpy()
    likeliest = (table["probability"].rank(ascending=False, method="first") <= 150).to_numpy()
    assert called.sum() == 150 and earned[called].sum() > 1.1 * earned[likeliest].sum()
    assert estimate.totals.cost == pytest.approx(12 * charges @ left - earned[called].sum())
    assert estimate.central.constant_rule == "call at random"
    assert "Room to choose 'call' for one more case would save about" in findings(estimate)


def test_the_price_of_a_promise_is_against_the_same_model_without_it():
    model = logistic(fn_cost=1, min_recall=0.95).fit(X[:600], Y[:600])
    kept, free = (
        cs.evaluate(m, X[600:], Y[600:]) for m in (model, model.with_costs(min_recall=None))
    )
    assert kept.price_of_promise == pytest.approx(kept.central.cost - free.central.cost)
    assert kept.price_of_promise > 0.05 and free.price_of_promise is None
    assert kept.predictions.columns == free.predictions.columns
    assert findings(kept).startswith(
        "Use the model. It costs less than every alternative that keeps to the limits"
    )


def test_compare_scales_a_count():
    methods = {"limited": logistic(capacity=0), "roomy": logistic(capacity=100)}
    costs = cs.compare(methods, X, Y, n_splits=2).costs
    assert costs["limited"] == pytest.approx(costs["flag-none"])
    # A tenth of the rows, and not 100 of the 333 that are tested, can be caught.
    assert 0.8 < (costs["flag-none"] - costs["roomy"])[:, 2].mean() < 1.01


def test_limits_that_cannot_apply_are_refused():
    svm = cs.CSSVM(C=1, kernel="linear")
    with pytest.raises(cs.InputError, match="capacity=5 needs calibrated probabilities"):
        cs.estimate_cost(svm, X, Y, capacity=5)
    with pytest.raises(cs.InputError, match=r"min_recall=0\.9 needs calibrated"):
        cs.evaluate(svm.fit(X, Y), X, Y, min_recall=0.9)
    assert cs.evaluate(svm, X, Y, volume=50).volume == 50
    with pytest.raises(cs.InputError, match="cannot be judged with pos_label=0"):
        cs.estimate_cost(logistic(capacity=5), X, Y, pos_label=0)


def test_compare_holds_every_method_and_constant_rule_to_the_limits():
    X, y, _ = logistic_rows(300)
    model = cs.CostThresholdClassifier(LogisticRegression(), fn_cost=10)
    halves = [(np.arange(150), np.arange(150, 300)), (np.arange(150, 300), np.arange(150))]
    found = cs.compare({"ours": model}, X, y, capacity=30, cv=halves)
    assert set(found.ranking) == {"ours", "flagging at random", "flag-none"}
    for split, (train, test) in enumerate(halves):
        fitted = clone(model).fit(X[train], y[train])
        estimate = cs.evaluate(fitted, X[test], y[test], capacity=15)
        assert found.costs["ours"][split, 2] == pytest.approx(estimate.central.cost)
        at_random = np.mean(np.where(y[test], 10 * 0.9, 0.1))
        assert found.costs["flagging at random"][split, 2] == pytest.approx(at_random)

    promised = cs.compare({"ours": model}, X, y, min_recall=0.5, cv=halves)
    assert set(promised.ranking) == {"ours", "flag-all", "no_model"}
    with pytest.raises(cs.InputError, match="needs calibrated probabilities"):
        cs.compare(["cisvm"], X, y, capacity=30)
