import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from costspan import (
    CostSpan,
    CostSpanClassifier,
    CostSpanWarning,
    CostThresholdClassifier,
    InputError,
)
from tests.oracles import logistic_rows

FRESH, _, CHANCE = logistic_rows(10_000, seed=9)


def true_cost(flagged, costs):
    return costs.of_errors(np.mean(CHANCE * ~flagged), np.mean((1 - CHANCE) * flagged))


def regret(flagged, costs):
    return true_cost(flagged, costs) - true_cost(costs.threshold < CHANCE, costs)


@pytest.fixture(scope="module")
def model():
    return CostSpanClassifier(fn_cost=(2, 30)).fit(*logistic_rows(1600)[:2])


@pytest.mark.slow
def test_cost_nears_the_bayes_rule_as_rows_grow(model):
    few = CostSpanClassifier(fn_cost=(2, 30)).fit(*logistic_rows(40)[:2])
    costs = model.span_.central
    excess = [
        regret(m.predict(FRESH) == 1, costs) / true_cost(costs.threshold < CHANCE, costs)
        for m in (few, model)
    ]
    assert excess[1] < min(excess[0], 0.06)


def test_each_criterion_is_best_at_its_own_aim(model):
    span = CostSpan((2, 30))
    flags = {
        c: model.with_costs(criterion=c).predict(FRESH) == 1
        for c in ("expected", "worst", "regret")
    }
    assert (
        min(flags, key=lambda c: max(regret(flags[c], corner) for corner in span.corners))
        == "regret"
    )
    assert min(flags, key=lambda c: true_cost(flags[c], span.high)) == "worst"
    assert model.threshold_ == pytest.approx(1 / 17)


def test_break_even_ratio_is_where_the_decision_turns(model):
    rows = FRESH[:500]
    ratios, chance = model.break_even_ratio(rows), model.predict_proba(rows)[:, 1]
    assert ratios == pytest.approx((1 - chance) / chance)
    cheap, dear = (model.with_costs(fn_cost=cost).predict(rows) for cost in (2, 30))
    assert np.array_equal(cheap, ratios < 2)
    assert np.array_equal(model.depends_on_cost(rows), cheap != dear)
    assert model.fn_cost == (2, 30)


def test_with_costs_equals_a_refit(light_recipe):
    X, y, _ = logistic_rows(100)
    change = {"fn_cost": (1, 4), "fp_cost": 2, "criterion": "regret", "prevalence": 0.2}
    moved, refitted = (
        CostSpanClassifier(fn_cost=9).fit(X, y).with_costs(**change),
        CostSpanClassifier(**change).fit(X, y),
    )
    assert np.array_equal(moved.decision_function(X), refitted.decision_function(X))
    with pytest.raises(InputError, match="cannot change 'cv'"):
        moved.with_costs(cv=3)


def test_balanced_training_is_calibrated_at_the_prevalence_in_use():
    rng = np.random.default_rng(0)
    y, later = np.arange(1600) % 2, rng.random(30_000) < 0.02
    model = CostSpanClassifier(prevalence=0.02).fit(rng.normal(y[:, None], size=(1600, 3)), y)
    chance = model.predict_proba(rng.normal(later[:, None], size=(len(later), 3)))[:, 1]
    assert chance.mean() == pytest.approx(0.02, rel=0.15)
    assert chance[chance > 0.1].mean() == pytest.approx(later[chance > 0.1].mean(), rel=0.25)


def test_the_unit_of_a_weight_that_is_also_a_feature_changes_nothing(light_recipe):
    X, y, _ = logistic_rows(200)
    amount = np.exp(7 + X[:, 2]).round()
    scores = [
        CostSpanClassifier(fn_cost=7)
        .fit(np.c_[X, amount / unit], y, amount / unit)
        .decision_function(np.c_[X, amount / unit])
        for unit in (1, 1000)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-9)


def test_constant_features_flag_all():
    X, y = np.ones((10, 2)), np.arange(10) >= 8
    with pytest.warns(CostSpanWarning, match="features do not help"):
        model = CostSpanClassifier(fn_cost=(5, 10)).fit(X, y)
    assert model.predict(X).all()
    assert model.predict_proba(X)[:, 1] == pytest.approx(0.2)


@pytest.mark.parametrize("strategy", ["small", "large", "huge"])
@pytest.mark.parametrize("sparse", [False, True])
def test_every_strategy_learns_and_ignores_the_thread_count(
    treat_as, light_recipe, strategy, sparse
):
    treat_as(strategy)
    X, y, _ = logistic_rows(400)
    X, fresh = (
        sp.csr_array(np.pad(m, [(0, 0), (0, 400)])) if sparse else m for m in (X, FRESH[:2000])
    )
    one, two = (CostSpanClassifier(n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    assert one.strategy_ == strategy
    assert np.array_equal(one.predict_proba(fresh), two.predict_proba(fresh))
    assert np.abs(one.predict_proba(fresh)[:, 1] - CHANCE[:2000]).mean() < 0.08


def test_copies_and_groups_of_near_copies_do_not_vouch_for_each_other(light_recipe):
    X, y = logistic_rows(60)[0], np.arange(60) % 2
    rows = np.arange(60).repeat(4)
    near = X[rows] + np.random.default_rng(0).normal(0, 1e-3, (240, 4))

    def spread(features, groups=None):
        model = CostSpanClassifier().fit(features, y[rows], groups=groups)
        return model.predict_proba(FRESH[:500])[:, 1].std()

    assert spread(near, groups=rows) < 0.15 < spread(near)
    with pytest.warns(CostSpanWarning, match="180 of 240 rows are copies"):
        assert spread(X[rows]) < 0.15


def test_a_probability_of_a_fifth_is_flagged_at_nine_to_one():
    X, y = np.zeros((50, 1)), np.arange(50) % 5 == 0
    model = CostThresholdClassifier(DummyClassifier(), fn_cost=9).fit(X, y)
    assert model.threshold_ == pytest.approx(0.1)
    assert model.predict_proba(X)[:, 1] == pytest.approx(0.2)
    assert model.predict(X).all()


def test_a_wrapped_pipeline_receives_the_frame_untouched():
    X, y, _ = logistic_rows(200)
    frame = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0, "up", "down")})
    encode = make_column_transformer((OneHotEncoder(), ["side"]), remainder="passthrough")
    model = CostThresholdClassifier(make_pipeline(encode, LogisticRegression())).fit(
        frame, np.where(y, "b", "a")
    )
    assert model.estimator_.classes_.tolist() == [0, 1]
    assert model.score(frame, np.where(y, "b", "a")) > 0.75


def test_a_frozen_model_is_only_calibrated():
    X, y, _ = logistic_rows(2000)
    labels = np.where(y, "fraud", "ok")
    timid = LogisticRegression(C=1e-3).fit(X[:500], labels[:500])
    before = timid.coef_.copy()
    model = CostThresholdClassifier(FrozenEstimator(timid), pos_label="fraud").fit(
        X[500:], labels[500:]
    )
    assert np.array_equal(timid.coef_, before)
    assert np.abs(model.predict_proba(FRESH)[:, 0] - CHANCE).mean() < 0.04
