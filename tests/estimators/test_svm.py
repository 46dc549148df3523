import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from costspan import (
    CISVM,
    CODIS,
    CSSVM,
    AsymmetryPathClassifier,
    CostSpanWarning,
    InputError,
    make_cost_scorer,
)
from tests.oracles import logistic_rows


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_a_row_of_zero_weight_takes_no_part(kernel):
    x = np.array([[9.0], [-2], [-1], [1], [2]])
    X = x if kernel == "linear" else x @ x.T
    model = CSSVM(kernel=kernel, C=10).fit(X, [0, 0, 0, 1, 1], [0, 1, 1, 1, 1])
    assert model.decision_function(X) == pytest.approx(x[:, 0], abs=1e-6)
    assert model.support_.tolist() == [2, 3]


@pytest.mark.parametrize("method", [CISVM, CSSVM, AsymmetryPathClassifier])
def test_integer_weights_equal_repeated_rows(method):
    X, y, _ = logistic_rows(60)
    weight, model = (
        np.arange(60) % 4,
        method(fn_cost=(2, 4), kernel="rbf", C=1, gamma=0.3, tol=1e-9),
    )
    weighted = model.fit(X, y, weight).decision_function(X)
    assert model.fit(X.repeat(weight, 0), y.repeat(weight)).decision_function(X) == pytest.approx(
        weighted, abs=1e-6
    )


def test_the_default_grid_follows_the_weights():
    X, y, _ = logistic_rows(60)
    weight = 1 + np.arange(60) % 3
    results = CSSVM().fit(X, y, weight).cv_results_
    distance = 2 * X.repeat(weight, 0).var(axis=0).sum()
    assert np.unique(results["param_gamma"]) == pytest.approx(
        1 / (np.array([10, 2, 1, 0.5, 0.1]) * distance)
    )
    assert np.unique(results["param_C"]) == pytest.approx(np.logspace(-2, 2, 5) / 2)


@pytest.mark.parametrize(("at", "trained"), [("min", 2), ("mean", 4), ("max", 6)])
def test_the_search_agrees_with_grid_search_over_libsvm(at, trained):
    X, y, _ = logistic_rows(150)
    grid, folds = {"C": [0.1, 1, 10], "gamma": [0.1, 1]}, StratifiedKFold(5)
    ours = CSSVM(fn_cost=(2, 6), at=at, cv=folds, tol=1e-7, **grid).fit(X, y)
    scorer = make_cost_scorer(fn_cost=4)
    theirs = GridSearchCV(
        SVC(class_weight={1: trained}, tol=1e-7), grid, scoring=scorer, cv=folds
    ).fit(X, y)
    assert ours.cv_results_["mean_test_score"] == pytest.approx(
        theirs.cv_results_["mean_test_score"]
    )
    assert {"C": ours.C_, "gamma": ours.gamma_} == theirs.best_params_


def test_cisvm_is_a_shifted_plain_svm():
    X, y, _ = logistic_rows(100)
    plain = SVC(C=2 / 8, gamma=0.2, tol=1e-8).fit(X, y).decision_function(X)
    ours = CISVM(fn_cost=(5, 15), C=2, gamma=0.2, tol=1e-8).fit(X, y)
    assert ours.decision_function(X) == pytest.approx(8 * plain + 7, abs=1e-4)
    assert ours.cv_results_ == {}


def test_ties_go_to_the_smoother_model():
    X, y = np.repeat([[-5.0], [5.0]], 20, axis=0), np.repeat([0, 1], 20)
    model = CSSVM(C=[10, 1], gamma=[1, 0.1]).fit(X, y)
    assert (model.C_, model.gamma_) == (1, 0.1)


def test_an_unseeded_splitter_is_asked_once():
    class Counting(KFold):
        calls = 0

        def split(self, *arguments):
            Counting.calls += 1
            return super().split(*arguments)

    CODIS(fn_cost=(2, 4), cv=Counting(3, shuffle=True)).fit(*logistic_rows(60)[:2])
    assert Counting.calls == 1


def test_constant_features():
    X, y = np.ones((10, 2)), np.arange(10) >= 8
    with pytest.warns(CostSpanWarning, match="features do not help"):
        assert CSSVM(fn_cost=(5, 10)).fit(X, y).predict(X).all()
    with pytest.warns(CostSpanWarning, match="flag-all is cheaper"):
        assert CISVM(fn_cost=(5, 10)).fit(X, y).decision_function(X) == pytest.approx(-1)


def test_codis_with_a_known_cost_is_cssvm():
    X, y, _ = logistic_rows(80)
    assert np.array_equal(*(method(fn_cost=4).fit(X, y).predict(X) for method in (CODIS, CSSVM)))


def test_codis_is_a_vote_of_members_with_their_own_bounds():
    X, y, _ = logistic_rows(120)
    model = CODIS(fn_cost=(1, 9), C=1, kernel="linear", n_rounds=5).fit(X, y)
    votes = np.sign(X @ model.coef_.T + model.intercept_)
    assert model.decision_function(X) == pytest.approx(votes.mean(axis=1))
    assert 5 < model.dual_coef_.max() <= 9 and model.dual_coef_.min() == -1
    assert len(set(model.intercept_)) == 5


class Recorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.weight_ = sample_weight
        return self


def test_codis_draws_a_cost_for_every_row_and_round():
    X, y, _ = logistic_rows(2000)
    members = CODIS(Recorder(), fn_cost=stats.norm(10, 2), n_rounds=2).fit(X, y).estimators_
    first, second = (member.weight_ for member in members)
    assert (first[y == 0] == 1).all()
    assert stats.kstest(first[y == 1], stats.norm(10, 2).cdf).pvalue > 0.01
    assert abs(np.corrcoef(first[y == 1], second[y == 1])[0, 1]) < 0.1


@pytest.mark.parametrize(
    "member", [make_pipeline(StandardScaler(), LogisticRegression()), KNeighborsClassifier(9)]
)
def test_codis_with_weights_or_by_costing_nears_the_bayes_rule(member):
    X, y, _ = logistic_rows(1500)
    fresh, _, chance = logistic_rows(1000, seed=1)
    assert np.mean(CODIS(member, fn_cost=(2, 6)).fit(X, y).predict(fresh) == (chance > 0.2)) > 0.9


@pytest.mark.parametrize("criterion", ["expected", "worst", "regret"])
def test_the_path_keeps_the_costs_own_asymmetry_without_evidence(criterion):
    X, y, _ = logistic_rows(100, signal=0)
    model = AsymmetryPathClassifier(fn_cost=(2, 4), C=1, criterion=criterion, tol=1e-8).fit(X, y)
    plain = CSSVM(
        fn_cost=(2, 4), C=1, kernel="linear", at="max" if criterion == "worst" else "mean", tol=1e-8
    )
    assert model.shift_ == 0
    assert model.decision_function(X) == pytest.approx(
        plain.fit(X, y).decision_function(X), abs=1e-5
    )


@pytest.mark.parametrize("loss", ["hinge", "square", "erf", "logistic"])
def test_the_path_moves_when_the_costs_own_model_is_poor(loss):
    X, y, _ = logistic_rows(1000)
    model = AsymmetryPathClassifier(loss=loss, fn_cost=4, C=1e-4).fit(X, y)
    fresh, _, chance = logistic_rows(1000, seed=1)
    assert CSSVM(fn_cost=4, C=1e-4, kernel="linear").fit(X, y).predict(fresh).all()
    assert model.p_value_ < 0.05
    assert np.mean(model.predict(fresh) == (chance > 0.2)) > 0.88


def test_smooth_losses_need_the_linear_kernel():
    with pytest.raises(InputError, match="kernel='linear' only"):
        AsymmetryPathClassifier(loss="erf", kernel="rbf").fit(*logistic_rows(30)[:2])
