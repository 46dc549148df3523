from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

from costspan import InputError, linear_path, svm_line, svm_path
from costspan.solver import kinks, stretch
from tests.oracles import awkward_problem, logistic_rows, objectives, solve_primal


def assert_optimal(path, K, y, bounds, position):
    primal, dual = objectives(
        K, 2.0 * y - 1, 1.0, bounds, path.dual_coef(position), path.intercept(position)
    )
    assert dual == pytest.approx(primal, rel=1e-6)
    return primal


def watching(count):
    """Stretches that see so few rows, and go so far, that the others often cross."""
    return patch.multiple(stretch, _LEAST_WATCHED=count, _WATCHED_PER_ROOT=0, _STEPS_PER_WATCHED=4)


@pytest.mark.parametrize("watched", [3, 100])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@given(seed=st.integers(0, 10**6), total=st.sampled_from([0.2, 2, 20]))
def test_exact_at_kinks_and_between_on_degenerate_data(kernel, watched, seed, total):
    X, y, weight = awkward_problem(seed)
    with watching(watched):
        path = svm_path(X, y, total=total, kernel=kernel, gamma=0.5, sample_weight=weight)
    K = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.5)
    kinks = path.asymmetries[(path.asymmetries > 1e-3) & (path.asymmetries < 0.999)]
    for a in [0.001, 0.999, *kinks, *np.random.default_rng(seed).uniform(0.001, 0.999, 10)]:
        bounds = total * weight * np.where(y, a, 1 - a)
        objective = assert_optimal(path, K, y, bounds, a)
    assert objective == pytest.approx(solve_primal(K, 2.0 * y - 1, 1.0, bounds).objective, rel=1e-6)


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("watched", [3, 100])
@given(seed=st.integers(0, 10**6), start=st.sampled_from([(0, 0), (0, 2), (1, 1), (5, 0.2)]))
def test_any_straight_line(watched, backwards, seed, start):
    X, y, weight = awkward_problem(seed)
    start, end = ((0.5, 3), start) if backwards else (start, (0.5, 3))
    with watching(watched):
        path = svm_line(X, y, start=start, end=end, sample_weight=weight)
    for t in (0.01, 0.3, 0.77, 0.99, 0 if backwards else 1):
        plus, minus = (1 - t) * np.array(start) + t * np.array(end)
        assert_optimal(path, X @ X.T, y, weight * np.where(y, plus, minus), t)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("seed", range(3))
def test_a_row_that_crosses_the_margin_and_returns_is_not_missed(kernel, seed, monkeypatch):
    X, y, _ = logistic_rows(300, seed)
    whole = svm_path(X, y, kernel=kernel, gamma=0.5)
    monkeypatch.setattr(stretch, "_STEPS_PER_KNOT", 10**6)  # Only the bound sees between the ends.
    with watching(30):
        pieced = svm_path(X, y, kernel=kernel, gamma=0.5)
    at = whole.kinks
    assert pieced.decision_function(X, at) == pytest.approx(
        whole.decision_function(X, at), abs=1e-6
    )


def test_a_path_is_the_same_on_any_number_of_threads():
    X, y, _ = logistic_rows(900)
    one, two = (svm_path(X, y, n_jobs=n) for n in (1, 2))
    assert np.array_equal(one.kinks, two.kinks)
    assert np.array_equal(one.dual_coef(0.7), two.dual_coef(0.7))


def test_two_pairs_of_duplicates():
    path = svm_path([[-1], [-1], [1], [1]], [0, 0, 1, 1], total=20)
    assert path.decision_function([[0], [1]], 0.5) == pytest.approx([0, 1], abs=1e-7)


def test_xor_has_no_slope_and_a_jump():
    X = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]])
    path = svm_path(X, [1, 1, 0, 0], total=2)
    for a in (0.01, 0.3, 0.4999, 0.5001, 0.9):
        assert path.dual_coef(a) @ X == pytest.approx([0, 0], abs=1e-7)
        assert path.intercept(a) == pytest.approx(np.sign(a - 0.5), abs=1e-7)
    assert path.intercept_limits(0.5) == pytest.approx((-1, 1), abs=1e-7)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_same_path_however_the_kernel_is_held(kernel):
    X, y, _ = logistic_rows(150)
    X = np.c_[X, np.zeros((len(y), 90))]  # Sparse enough to stay sparse.
    K, at = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=2), [0.1, 0.5, 0.8]
    expected = svm_path(K, y, kernel="precomputed").decision_function(K, at)
    for form, cache_size in ((np.asarray, 1024), (np.asarray, 0.01), (sp.csr_array, 0.01)):
        with watching(30):
            path = svm_path(form(X), y, kernel=kernel, gamma=2, cache_size=cache_size)
        assert path.decision_function(form(X), at) == pytest.approx(expected, abs=1e-6)


def test_integer_weights_equal_repeated_rows():
    X, y, _ = logistic_rows(50)
    weight = np.arange(50) % 4
    weighted, repeated = (
        svm_path(X, y, sample_weight=weight),
        svm_path(X.repeat(weight, 0), y.repeat(weight)),
    )
    assert weighted.decision_function(X, 0.3) == pytest.approx(
        repeated.decision_function(X, 0.3), abs=1e-6
    )


def test_asymmetry_favours_pos_label_and_the_sign_favours_the_later_class():
    X, y, _ = logistic_rows(60)
    named = svm_path(X, np.where(y, "fraud", "ok"), pos_label="fraud")
    assert named.decision_function(X, 0.8) == pytest.approx(
        -svm_path(X, y).decision_function(X, 0.8)
    )


def test_drift_is_found_and_repaired(monkeypatch):
    follow, faults = kinks.follow, [1e-2]

    def faulty(near, log, end):
        steps = follow(near, log, end)
        if faults and log.times[0] > 0.2:
            log.coefs[1:steps, 0] += faults.pop()
        return steps

    monkeypatch.setattr(kinks, "follow", faulty)
    X, y, _ = logistic_rows(120)
    with watching(8):
        path = svm_path(X, y, kernel="rbf", gamma=1, n_jobs=1)
    assert not faults
    for a in np.linspace(0.01, 0.99, 60):
        assert_optimal(path, rbf_kernel(X, gamma=1), y, 2 * np.where(y, a, 1 - a), a)


def test_a_path_that_cannot_be_followed_is_an_error():
    X, y, _ = logistic_rows(60)
    with pytest.raises(InputError, match="Scale the features"):
        svm_path(X * 1e9, y)


@pytest.mark.parametrize("bad", [-0.1, 1.5, np.nan])
def test_a_position_off_the_line_is_refused(bad):
    with pytest.raises(InputError, match="from 0 to 1"):
        svm_path([[0], [1]], [0, 1]).dual_coef(bad)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_smooth_losses_match_other_solvers(form):
    X, y, _ = logistic_rows(80)
    paths = {
        loss: linear_path(form(X), y, loss=loss, total=3) for loss in ("square", "logistic", "erf")
    }
    for a in (0.5, 0.02, 0.9):
        bounds, signs = 3 * np.where(y, a, 1 - a), 2 * y - 1

        def erf_objective(point, bounds=bounds, signs=signs):
            z = signs * (X @ point[:-1] + point[-1])
            return point[:-1] @ point[:-1] / 2 + bounds @ (
                z * norm.cdf(z / 2) - z + 2 * norm.pdf(z / 2)
            )

        expected = {
            "square": Ridge().fit(X, signs, bounds).predict(X),
            "logistic": LogisticRegression(tol=1e-10).fit(X, y, bounds).decision_function(X),
            "erf": np.c_[X, np.ones(80)] @ minimize(erf_objective, np.zeros(5)).x,
        }
        for loss, path in paths.items():
            assert path.decision_function(form(X), a) == pytest.approx(expected[loss], abs=1e-4)
