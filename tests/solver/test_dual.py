from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.svm import SVC

from costspan import CISVM, CSSVM, InputError
from costspan.solver.dual import Dual
from costspan.solver.kernels import Kernel
from costspan.solver.matrices import FullMatrix
from costspan.solver.search import FitJob, Search
from tests.oracles import awkward_problem, logistic_rows, objectives, solve_primal


def optimal_intercepts(values, signs, margins, bounds):
    """The hinge loss is piecewise linear in b, so its minimisers end at its breakpoints."""
    candidates = (signs * margins - values)[bounds > 0]
    losses = np.maximum(margins - signs * (values + candidates[:, None]), 0) @ bounds
    best = candidates[losses <= losses.min() + 1e-7 * bounds.sum()]
    return best.min(), best.max()


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("method", [CISVM, CSSVM])
@given(seed=st.integers(0, 10**6), C=st.sampled_from([0.01, 1.0, 30.0]))
def test_matches_clarabel(method, kernel, seed, C):
    X, y, weight = awkward_problem(seed)
    shape = {"gamma": 0.3, "degree": 2, "coef0": 1.0}
    model = method(fn_cost=(3, 7), kernel=kernel, C=C, tol=1e-9, **shape).fit(X, y, weight)
    K, signs = pairwise_kernels(X, metric=kernel, filter_params=True, **shape), 2.0 * y - 1
    margins = np.where(y, 7.0 if method is CISVM else 1.0, 1.0)
    bounds = C * weight * np.where(y, 1.0 if method is CISVM else 5.0, 1.0)
    coef, b = np.zeros(len(y)), model.intercept_[0]
    coef[model.support_] = model.dual_coef_[0]

    oracle = solve_primal(K, signs, margins, bounds)
    assert objectives(K, signs, margins, bounds, coef, b) == pytest.approx(
        [oracle.objective] * 2, rel=1e-6
    )
    scale = max(np.abs(oracle.without_intercept).max(), 1)
    assert model.decision_function(X) - b == pytest.approx(
        oracle.without_intercept, abs=1e-4 * scale
    )
    low, high = optimal_intercepts(oracle.without_intercept, signs, margins, bounds)
    assert low - 1e-4 * scale <= b <= high + 1e-4 * scale


def test_with_no_free_row_the_intercept_is_the_midpoint():
    model = CSSVM(kernel="linear", C=0.01, tol=1e-9).fit([[0.0], [1], [3], [8]], [0, 0, 1, 1])
    assert model.coef_[0] == pytest.approx([0.1])
    assert model.intercept_[0] == pytest.approx((-1 + 0.2) / 2)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("cache_size", [1024, 0.5])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_every_storage_agrees_with_libsvm_beyond_one_working_set(kernel, cache_size, form):
    X, y, _ = logistic_rows(700)
    X = np.c_[X, np.zeros((len(y), 90))]  # Sparse enough to stay sparse.
    settings = {"kernel": kernel, "C": 1, "gamma": 0.2, "tol": 1e-4}
    ours = CSSVM(fn_cost=3, cache_size=cache_size, **settings).fit(form(X), y)
    theirs = SVC(class_weight={1: 3}, **settings).fit(X, y)
    assert ours.decision_function(form(X)) == pytest.approx(theirs.decision_function(X), abs=5e-3)


# Rows as far out as 1e12 differ only in bits that their hashes overlook.
@pytest.mark.parametrize(
    ("form", "shift"), [(np.asarray, 0), (np.asarray, 1e12), (sp.csr_array, 0)]
)
def test_a_search_that_merges_equal_rows_scores_them_as_libsvm_does(form, shift):
    X, y, _ = logistic_rows(300)
    X, tested = X[:, :2].round(), np.arange(0, 300, 3)
    trained = np.setdiff1d(np.arange(300), tested)
    weight = np.random.default_rng(0).uniform(0.5, 2, 300)
    search = Search(form(X + shift), 2.0 * y - 1, tol=1e-6)
    [fit] = search.run_one(Kernel("rbf", 0.5), [FitJob.from_rows(trained, weight, tested)], 3.0)
    theirs = SVC(C=3, gamma=0.5, tol=1e-6).fit(X[trained], y[trained], weight[trained])
    assert fit.scores == pytest.approx(theirs.decision_function(X[tested]), abs=1e-3)


def test_equal_rows_with_different_margins_stay_apart():
    X, y, _ = logistic_rows(200)
    margins, rows = np.random.default_rng(0).choice([1.0, 4.0], 200), np.arange(200)
    search = Search(X[:, :2].round(), 2.0 * y - 1, margins, tol=1e-8)
    merged, whole = (
        replace(search, keep_coef=keep).run_one(Kernel("rbf"), [FitJob(np.ones(200), rows)], 1.0)[0]
        for keep in (False, True)
    )
    assert merged.scores == pytest.approx(whole.scores, abs=1e-5)


def test_the_row_cache_gives_one_result_on_any_number_of_threads():
    X, y, _ = logistic_rows(2300)
    one, two = (CSSVM(C=1, gamma=0.2, cache_size=3, n_jobs=n).fit(X, y) for n in (1, 2))
    assert np.array_equal(one.dual_coef_, two.dual_coef_)


def test_features_far_from_zero_lose_no_precision():
    X, y, _ = logistic_rows(200)
    near, far = (CSSVM(C=10, gamma=0.5).fit(X + s, y).decision_function(X + s) for s in (0, 1e7))
    assert far == pytest.approx(near, abs=5e-3)


@given(seed=st.integers(0, 10**6))
def test_a_warm_start_from_any_bounds_reaches_the_optimum(seed):
    X, y, weight = awkward_problem(seed)
    K, signs, rng = rbf_kernel(X), 2.0 * y - 1, np.random.default_rng(seed)
    dual = Dual(FullMatrix(K), signs)
    for bounds in (0.1 * weight, weight, rng.uniform(0, 9, len(y)), 0.01 * weight):
        dual.set_bounds(bounds)
        assert dual.solve(1e-9, 10**6)
        primal, own = objectives(K, signs, 1.0, bounds, dual.coef, dual.intercept())
        assert own == pytest.approx(primal, rel=1e-6)


def test_a_badly_scaled_cubic_kernel_ends_with_advice():
    rng = np.random.default_rng(0)
    X, y = 1000 + rng.normal(size=(60, 1)), rng.integers(2, size=60)
    with pytest.warns(ConvergenceWarning, match="Scaling"):
        CSSVM(kernel="poly", C=1000, gamma=1).fit(X, y)
    with pytest.raises(InputError, match="Scale the features"):
        CSSVM(kernel="poly", C=1, gamma=1).fit(X * 1e9, y)


def test_near_duplicates_with_opposite_labels_converge(recwarn):
    X = np.repeat(logistic_rows(40)[0], 2, axis=0) + np.tile([[0], [1e-9]], (40, 1))
    model = CSSVM(C=1e4, gamma=1).fit(X, np.tile([0, 1], 40))
    assert np.abs(model.dual_coef_) == pytest.approx(1e4)
    assert not [w for w in recwarn if w.category is ConvergenceWarning]


def test_max_iter_is_kept():
    with pytest.warns(ConvergenceWarning):
        assert CSSVM(C=1, gamma=1, max_iter=7).fit(*logistic_rows(100)[:2]).n_iter_ == 7
