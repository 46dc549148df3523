import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from costspan.solver.logistic import Regressions
from tests.oracles import logistic_rows


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("seed", range(3))
def test_each_line_is_scikit_learns_regression_on_its_own_weights(seed, form):
    X, y, _ = logistic_rows(200, seed)
    weights = np.random.default_rng(seed).choice([0, 0.5, 1, 3], (3, 200))
    regressions = Regressions(form(X), y == 1, weights, np.zeros(4))
    for C in (0.01, 1, 100):
        regressions.solve(C, tol=1e-7)
        for weight, z in zip(weights, regressions.z, strict=True):
            oracle = LogisticRegression(C=C, tol=1e-10).fit(X, y, weight)
            assert z == pytest.approx(oracle.decision_function(X), abs=5e-3)


def test_a_coefficient_keeps_its_sign_and_the_others_adapt():
    X, y, _ = logistic_rows(300)
    X[:, 2] += X[:, 0]
    regressions = Regressions(X, y == 1, np.ones((1, 300)), np.array([-1, 1, 0, 0]))
    regressions.solve(1, tol=1e-7)

    def objective(w):
        z = X @ w[:-1] + w[-1]
        return w[:-1] @ w[:-1] / 2 + np.sum(np.logaddexp(0, z) - y * z)

    bounds = [(None, 0), (0, None), *[(None, None)] * 3]
    oracle = minimize(objective, np.zeros(5), bounds=bounds).x
    assert regressions.coef[0] == pytest.approx(oracle, abs=2e-3)
    assert regressions.coef[0, 0] == 0


def test_a_line_that_holds_one_class_stays_finite():
    X, y, _ = logistic_rows(50)
    regressions = Regressions(X, y == 1, np.array([y, 1 - y]), np.zeros(4))
    regressions.solve(1000)
    assert np.isfinite(regressions.z).all()
    assert regressions.z[0].min() > 2 > -2 > regressions.z[1].max()
