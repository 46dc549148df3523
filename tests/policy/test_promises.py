"""A promised recall or false alarm rate."""

import joblib
import numpy as np
import pytest
from scipy.stats import binom
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import costspan as cs
from benchmarks.promises import promise_of
from tests.oracles import logistic_rows

X, Y, _ = logistic_rows(1500)
FRESH, LABELS, _ = logistic_rows(20_000, 1)
SCORER = LogisticRegression().fit(*logistic_rows(500, 2)[:2])


def logistic(**terms):
    return cs.CostThresholdClassifier(LogisticRegression(), **terms)


def first(positives, negatives):
    rows = np.r_[np.flatnonzero(LABELS)[:positives], np.flatnonzero(LABELS == 0)[:negatives]]
    return FRESH[rows], LABELS[rows]


@pytest.mark.parametrize("count, rank", [(59, 1), (100, 2), (268, 8), (1000, 39)])
def test_the_cut_is_the_order_statistic_and_its_own_row_keeps_the_promise(count, rank):
    frozen = cs.CostThresholdClassifier(FrozenEstimator(SCORER), fp_cost=50, min_recall=0.95)
    rows, y = first(count, 2000)
    assert (frozen.fit(rows, y).predict(rows[y == 1]) == 0).sum() == rank - 1

    frozen.set_params(fp_cost=1, fn_cost=500, min_recall=None, max_false_alarm_rate=0.05)
    rows, y = first(500, count)
    assert frozen.fit(rows, y).predict(rows[y == 0]).sum() == rank - 1


def test_two_promises_share_the_risk():
    terms = {"min_recall": 0.6, "max_false_alarm_rate": 0.5, "confidence": 0.9}
    rows, y = first(200, 200)
    model = cs.CostThresholdClassifier(FrozenEstimator(SCORER), fp_cost=500, **terms).fit(rows, y)
    allowed = np.flatnonzero(binom.cdf(np.arange(200), 200, 0.4) <= 0.05)[-1]
    assert (model.predict(rows[y == 1]) == 0).sum() == allowed


def test_with_too_few_rows_it_says_how_many_are_needed():
    frozen = cs.CostThresholdClassifier(FrozenEstimator(SCORER), min_recall=0.95)
    with pytest.raises(cs.InputError, match=r"needs 59 rows of the class 1, and there are 58"):
        frozen.fit(*first(58, 100))
    with pytest.raises(cs.InputError, match=r"needs 59 rows .* 74 in all, and there are 73"):
        logistic(min_recall=0.95).fit(*first(73, 200))
    with pytest.warns(cs.CostSpanWarning, match="left to train on"):
        logistic(min_recall=0.95).fit(*first(74, 200))
    with pytest.raises(cs.InputError, match="Cost cannot be estimated, since each fit"):
        cs.estimate_cost(logistic(min_recall=0.95), *first(80, 200))
    with pytest.raises(cs.InputError, match="whose groups or copies make them worth"):
        logistic(min_recall=0.95).fit(X, Y, groups=np.arange(1500) // 50)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["recall 0.8 at confidence 0.8", "false alarms 0.1"])
def test_it_is_broken_no_more_often_than_allowed_and_wastes_little(name):
    runs = np.array([promise_of(name, "logistic", seed) for seed in range(60)])
    broken, risk, rate, best = runs.mean(axis=0)
    assert broken * 60 <= binom.ppf(0.99, 60, risk)
    assert rate == pytest.approx(best, abs=0.03)


class Memoriser(LogisticRegression):
    """Perfect on the rows that it was trained on."""

    def fit(self, X, y):
        self.known_ = {row.tobytes(): label for row, label in zip(X, y, strict=True)}
        return super().fit(X, y)

    def decision_function(self, X):
        bonus = [20 * self.known_.get(row.tobytes(), 0.5) - 10 for row in X]
        return super().decision_function(X) + bonus


def test_the_rows_that_prove_it_play_no_part_in_training():
    model = cs.CostThresholdClassifier(Memoriser(), min_recall=0.9).fit(X, Y)
    assert 0.9 <= model.predict(FRESH[LABELS == 1]).mean() < 0.97


def test_with_time_the_latest_rows_prove_it():
    time = np.random.default_rng(0).permutation(1500)
    model = cs.CostThresholdClassifier(Memoriser(), min_recall=0.9).fit(X, Y, time=time)
    trained = np.array([row.tobytes() in model.estimator_.known_ for row in X])
    assert time[trained].max() < time[~trained].min()


def test_rows_that_the_costs_flag_stay_flagged():
    model = logistic(fn_cost=100, min_recall=0.5).fit(X, Y)
    assert np.array_equal(model.predict(FRESH), model.with_costs(min_recall=None).predict(FRESH))


@pytest.mark.parametrize("terms", [{"prevalence": 0.02}, {"fn_cost": (1, 3), "criterion": "worst"}])
def test_other_costs_or_shares_leave_it_kept(terms):
    model = logistic(fp_cost=3, min_recall=0.95).fit(X, Y)
    changed = model.with_costs(**terms)
    assert np.array_equal(changed.predict(FRESH), model.predict(FRESH))
    assert np.array_equal(changed.predict(FRESH), changed.flag_score(FRESH) > 0)


def test_only_a_promise_of_training_can_be_changed():
    model = logistic(min_recall=0.9).fit(X, Y)
    recalls = [
        model.with_costs(min_recall=r).predict(FRESH[LABELS == 1]).mean() for r in (0.8, 0.95)
    ]
    assert 0.8 <= recalls[0] < 0.95 <= recalls[1]
    for change in ({"max_false_alarm_rate": 0.5}, {"min_recall": 0.999}):
        with pytest.raises(cs.InputError, match="Fit again with this promise"):
            model.with_costs(**change)


@pytest.mark.parametrize(
    "terms, names",
    [
        ({"min_recall": 0.95, "max_false_alarm_rate": 0.05}, "min_recall=0.95 and max_false"),
        ({"min_recall": 0.95, "capacity": 0.1}, "min_recall=0.95 and capacity=0.1"),
        ({"min_recall": 0.95, "capacity": 50}, "min_recall=0.95 and capacity=50"),
        ({"max_false_alarm_rate": 0.1, "capacity": {0: 9}}, "max_false_alarm_rate=0.1 and capa"),
    ],
)
def test_limits_that_cannot_all_hold_are_named(terms, names):
    with pytest.raises(cs.InputError, match=f"{names}.* cannot both"):
        logistic(**terms).fit(X, Y)


def test_a_call_too_large_for_both_limits_is_refused():
    model = logistic(min_recall=0.8, capacity=900).fit(X, Y)
    assert model.predict(FRESH[:1500]).sum() <= 900
    with pytest.raises(cs.InputError, match=r"min_recall=0\.8 and capacity=900 cannot both hold"):
        model.predict(FRESH)


def test_it_needs_two_classes_and_two_actions():
    table = {"stop": {0: 1, 1: 0}, "go": {0: 0, 1: 5}, "ask": 0.5}
    with pytest.raises(cs.InputError, match="only with two classes and two actions"):
        logistic(cost_table=table, min_recall=0.9).fit(X, Y)


@pytest.mark.parametrize(
    "limits",
    [
        {"capacity": {1: 40}, "volume": 200, "criterion": "regret"},
        {"capacity": 0.2},
        {"min_recall": 0.8, "max_false_alarm_rate": 0.7, "confidence": 0.9},
    ],
)
def test_limits_are_saved_with_the_model(limits, light_recipe, tmp_path):
    model = cs.CostSpanClassifier(fn_cost=(1, 4), **limits).fit(X[:400], Y[:400])
    cs.save(model, tmp_path / "model")
    joblib.dump(model, tmp_path / "dump")
    for loaded in (cs.load(tmp_path / "model"), joblib.load(tmp_path / "dump")):
        assert loaded.get_params() == model.get_params()
        assert loaded.decide(FRESH[:300]).equals(model.decide(FRESH[:300]))
        again = [m.with_costs(fn_cost=(2, 9)).decide(FRESH[:300]) for m in (loaded, model)]
        assert again[0].equals(again[1])
        assert cs.evaluate(loaded, X[:500], Y[:500]).rows_seen_in_training == 400
