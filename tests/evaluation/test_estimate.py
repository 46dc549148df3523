import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import costspan as cs
from costspan.theory import Population, gaussian
from tests.oracles import logistic_rows

FIXED = {"C": 1, "gamma": 0.2}


def test_the_estimate_is_the_weighted_cost_of_held_out_decisions():
    X, y, _ = logistic_rows(600)
    weight, model = 1 + np.arange(600) % 5, cs.CSSVM(fn_cost=(2, 6), tp_cost=-1, **FIXED)
    estimate = cs.estimate_cost(model, X, y, sample_weight=weight, cv=KFold(4))
    flagged = cross_val_predict(model, X, y, cv=KFold(4), params={"sample_weight": weight}) == 1
    for point, fn in ((estimate.low, 2), (estimate.central, 4), (estimate.high, 6)):
        assert point.cost == pytest.approx(
            np.mean(weight * np.where(y, np.where(flagged, -1, fn), flagged))
        )
        assert point.ci[0] < point.cost < point.ci[1]
    assert estimate.beats_constant


@pytest.mark.slow
@pytest.mark.parametrize("cost", [3, 10])
def test_on_noise_the_interval_covers_is_tight_and_claims_nothing(cost):
    covered, gains, widths, errors, share = [], [], [], [], 1 / (1 + np.e)
    for seed in range(80):
        X, y, _ = logistic_rows(200, seed, signal=0)
        model = cs.CSSVM(fn_cost=cost, C=1, gamma=0.1, n_jobs=1)
        estimate = cs.estimate_cost(model, X, y, n_jobs=1)
        rate = model.fit(X, y).predict(logistic_rows(1000, 999)[0]).mean()
        low, high = estimate.central.ci
        truth = cost * share * (1 - rate) + (1 - share) * rate
        covered.append(low <= truth <= high)
        gains.append(estimate.beats_constant)
        widths.append(high - low)
        errors.append(estimate.central.cost - truth)
    assert np.mean(covered) >= 0.9
    assert np.mean(gains) <= 0.05
    # The yardstick is how far the estimates really fell from the truth, which the code cannot know.
    assert np.mean(widths) <= 1.6 * 2 * 1.96 * np.sqrt(np.mean(np.square(errors)))


def test_groups_stop_a_leak_and_widen_the_interval():
    X, y = logistic_rows(60)[0], np.arange(60) % 2
    rows = np.arange(60).repeat(6)
    near = X[rows] + np.random.default_rng(0).normal(0, 1e-3, (360, 4))
    leaky, honest = (
        cs.estimate_cost(KNeighborsClassifier(1), near, y[rows], groups=g) for g in (None, rows)
    )
    assert leaky.central.cost < 0.02 and honest.central.cost > 0.25
    assert np.ptp(honest.central.ci) > 2 * 1.96 * 0.4 / np.sqrt(60)


class Clock(ClassifierMixin, BaseEstimator):
    """Flags a row exactly when it is later than everything that it was trained on."""

    def fit(self, X, y):
        self.classes_, self.latest_ = np.unique(y), X.max()
        return self

    def predict(self, X):
        return (X[:, 0] > self.latest_).astype(int)


def test_time_tests_only_later_rows():
    time = np.random.default_rng(0).integers(0, 20, 200)
    estimate = cs.estimate_cost(Clock(), time[:, None], np.arange(200) % 2, time=time)
    assert estimate.held_out.flagged.all()
    assert 80 <= len(estimate.held_out.flagged) <= 120


def test_prevalence_reaches_every_figure():
    X, y, _ = logistic_rows(600)
    model = cs.CostThresholdClassifier(LogisticRegression(), fn_cost=(5, 15))
    estimate = cs.estimate_cost(model, X, y, prevalence=0.05)
    assert (estimate.central.constant_rule, estimate.central.constant_cost) == (
        "flag-none",
        pytest.approx(0.5),
    )
    assert estimate.counts.tp + estimate.counts.fn == pytest.approx(30)
    assert np.average(estimate.held_out.probability, weights=estimate.weight) == pytest.approx(
        0.05, rel=0.15
    )


def test_the_price_of_uncertainty_is_the_bayes_rules_regret():
    X, y, chance = logistic_rows(6000)
    estimate = cs.estimate_cost(
        cs.CostThresholdClassifier(LogisticRegression(), fn_cost=(1, 9)), X, y
    )
    regrets = [
        np.mean(np.abs(c * chance - 1 + chance) * ((chance > 1 / (1 + c)) != (chance > 1 / 6)))
        for c in (1, 9)
    ]
    assert estimate.scheme.startswith("hold-out")
    assert estimate.price_of_uncertainty == pytest.approx(max(regrets), rel=0.2)
    assert estimate.share_depending_on_cost == pytest.approx(
        np.mean((chance > 0.1) & (chance < 0.5)), rel=0.15
    )


def test_a_precomputed_kernel_is_cut_on_both_axes():
    X, y, _ = logistic_rows(100)
    direct = cs.estimate_cost(cs.CSSVM(**FIXED), X, y)
    assert (
        cs.estimate_cost(cs.CSSVM(kernel="precomputed", C=1), rbf_kernel(X, gamma=0.2), y).central
        == direct.central
    )


def test_one_row_of_a_class_cannot_be_estimated():
    with pytest.raises(cs.InputError, match="cannot be estimated"):
        cs.estimate_cost(cs.CSSVM(), logistic_rows(20)[0], np.arange(20) == 0)


def test_compare_uses_the_same_splits_for_all():
    X, y, _ = logistic_rows(240)
    methods = {
        "named": "cssvm",
        "own": LogisticRegression(class_weight={1: 5}),
        "twin": LogisticRegression(class_weight={1: 5}),
    }
    result = cs.compare(methods, X, y, fn_cost=(3, 7), n_splits=6)
    assert set(result.costs) == {*methods, "svm", "flag-all", "flag-none"}
    assert result.costs["flag-none"].mean(axis=0) == pytest.approx(
        y.mean() * np.arange(3, 8), rel=0.02
    )
    assert (result.split_tally("own", "twin"), result.tally("named", "flag-none")) == (
        (0, 6, 0),
        (5, 0, 0),
    )
    assert "flag-none" not in result.significantly_best()
    assert result.overlap == pytest.approx(0.5)


def test_varying_both_beats_the_intercept_alone_on_fresh_rows():
    population = Population(
        gaussian([1.5, 1.5], np.diag([3, 0.2])), gaussian([0, 0], np.diag([0.2, 3]))
    )
    X, y = population.sample(5000)
    roc = cs.asymmetry_roc(X, y, cv=[(np.arange(1000), np.arange(1000, 5000))])
    path = cs.svm_path(X[:1000], y[:1000])

    def true_cost(asymmetry, shift, beta):
        fpr, tpr = population.rates(
            path.dual_coef(asymmetry) @ X[:1000], path.intercept(asymmetry) + shift
        )
        return beta * (1 - tpr) + (1 - beta) * fpr

    for beta in (0.05, 0.95):
        alone = true_cost(0.5, -roc.intercept_curve.best(beta, 1 - beta).threshold, beta)
        assert true_cost(*roc.best_training(beta)[:2], beta) < 0.8 * alone


def test_each_consistent_asymmetry_is_best_for_its_testing_range():
    wide_negatives = Population(gaussian([1.5], [[0.3]]), gaussian([0], [[3]]))
    assert cs.theory.extreme(wide_negatives, "square").A < 0
    roc = cs.asymmetry_roc(*wide_negatives.sample(3000), loss="square")
    points = roc.asymmetry_curve
    assert not roc.consistent[(points.fpr > 0) & (points.tpr < 0.1)].any()
    assert np.isnan(roc.testing_asymmetries[~roc.consistent]).all() and not roc.consistent.all()
    for k in np.flatnonzero(roc.consistent):
        for beta in roc.testing_asymmetries[k]:
            costs = beta * points.misses + (1 - beta) * points.alarms
            assert costs[k] == pytest.approx(costs.min(), abs=1e-9)
