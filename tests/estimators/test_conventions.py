"""What holds for every estimator."""

import numpy as np
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import costspan as cs
from tests.oracles import logistic_rows

pytestmark = pytest.mark.usefixtures("light_recipe")


def wrapped(**settings):
    return cs.CostThresholdClassifier(LogisticRegression(), **settings)


METHODS = [cs.CISVM, cs.CSSVM, cs.CODIS, cs.AsymmetryPathClassifier, cs.CostSpanClassifier, wrapped]
every_method = pytest.mark.parametrize("method", METHODS)


def expected_failures(model):
    reason = "Folds and draws are made per row, so weighting a row differs from repeating it."
    if isinstance(model, cs.AsymmetryPathClassifier):
        reason = "It wants agreement to 1e-7, and the solver stops at tol=1e-3."
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    failures = dict.fromkeys(names, reason)
    if model.fn_cost != 1 and hasattr(model, "predict_proba"):
        failures["check_classifiers_train"] = "It wants the threshold to be one half."
    return failures


def for_checks(method, fn_cost):
    small = {"C": [1, 10], "gamma": [0.1, 1]} if method in METHODS[:4] else {}
    return method(fn_cost=fn_cost, cv=3, n_jobs=1, **small)


@pytest.mark.slow
@parametrize_with_checks(
    [for_checks(method, cost) for method in METHODS for cost in (1.0, (5, 15))],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every_method
def test_labels_units_class_order_and_jobs_change_no_decision(method):
    X, y, _ = logistic_rows(90)
    fresh = logistic_rows(300, seed=1)[0]
    model = method(fn_cost=(2, 6), n_jobs=1).fit(X, y)
    flagged = model.predict(fresh) == 1
    assert 0.1 < flagged.mean() < 0.9

    named = method(fn_cost=(2, 6), pos_label="fraud", n_jobs=2).fit(X, np.where(y, "fraud", "ok"))
    assert np.array_equal(named.decision_function(fresh), -model.decision_function(fresh))
    assert np.array_equal(named.predict(fresh) == "fraud", flagged)
    for same in (
        method(fn_cost=(200, 600), fp_cost=100).fit(X, y),
        method(fn_cost=(3, 7), fp_cost=0.5, tp_cost=1, tn_cost=-0.5).fit(X, y),
        method(fn_cost=(2, 6)).fit(X, y, np.full(90, 1024)),
    ):
        assert np.array_equal(same.predict(fresh) == 1, flagged)
    if method is not cs.CODIS:  # Its draws are alike only in distribution.
        assert np.array_equal(method(fp_cost=(2, 6)).fit(X, 1 - y).predict(fresh) == 0, flagged)


@every_method
def test_an_absent_or_weightless_class_is_named(method):
    X, y, _ = logistic_rows(30)
    with pytest.raises(cs.InputError, match="'fraud' is absent"):
        method(pos_label="fraud").fit(X, ["ok"] * 30)
    with pytest.raises(cs.InputError, match="class 'fraud' is zero"):
        method().fit(X, np.where(y, "fraud", "ok"), 1 - y)


@every_method
@pytest.mark.parametrize(("rows", "message"), [(3, "3 folds are used"), (1, "mid-grid")])
def test_a_rare_class_means_fewer_folds(method, rows, message):
    X, y = logistic_rows(30)[0], np.arange(30) < rows
    with pytest.warns(cs.CostSpanWarning, match=message):
        assert np.isfinite(method(fn_cost=5).fit(X, y).decision_function(X)).all()


@every_method
def test_splitters_that_leave_rows_untested(method):
    X, y, _ = logistic_rows(150)
    assert method(cv=TimeSeriesSplit(3)).fit(X, y).score(*logistic_rows(500, 1)[:2]) > 0.72


@every_method
def test_pipeline_search_and_routing(method):
    X, y, _ = logistic_rows(80)
    weight, groups = 1 + np.arange(80) % 3, np.arange(80) // 4
    with sklearn.config_context(enable_metadata_routing=True):
        step = for_checks(method, 3).set_fit_request(sample_weight=True, groups=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), step)
        scorer = cs.make_cost_scorer(fn_cost=3).set_score_request(sample_weight=True)
        grid = {f"{pipeline.steps[-1][0]}__fn_cost": [0.01, 3]}
        search = GridSearchCV(pipeline, grid, scoring=scorer, cv=GroupKFold(2), error_score="raise")
        search.fit(X, y, sample_weight=weight, groups=groups)
    scaled = StandardScaler().fit_transform(X)
    direct = for_checks(method, 3).fit(scaled, y, weight, groups)
    assert search.decision_function(X) == pytest.approx(direct.decision_function(scaled))


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"X": [[1.0], [np.nan], [2], [3]]}, "NaN at row 1, column 0. Fill"),
        ({}, {"y": [0, 1, 2, 2]}, r"3 labels, with counts \(0, 1\), \(1, 1\), \(2, 2\)"),
        ({}, {"y": np.array(["a", None, "b", "b"])}, "None at row 1"),
        ({}, {"sample_weight": [1, -2, 1, 1]}, "-2 at row 1"),
        ({}, {"sample_weight": [1, 1]}, "each of 4 rows"),
        ({"pos_label": "1"}, {}, "pos_label='1' is not in y"),
        ({"C": [1, 0]}, {}, r"C=\[1, 0\]"),
        ({"gamma": "scale"}, {}, "gamma='scale'"),
        ({"kernel": "sigmoid"}, {}, "kernel='sigmoid'"),
        ({"kernel": "precomputed"}, {}, "square"),
        ({"at": "median"}, {}, "at='median'"),
        ({"n_jobs": 0}, {}, "n_jobs=0"),
    ],
)
def test_bad_input_names_the_value(settings, arguments, message):
    with pytest.raises(cs.InputError, match=message):
        cs.CSSVM(**settings).fit(**{"X": [[0.0], [1], [2], [3]], "y": [0, 0, 1, 1]} | arguments)
