import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import costspan as cs
from tests.oracles import logistic_rows, orders

X, Y, _ = logistic_rows(400)
FRESH, FRESH_Y, _ = logistic_rows(3000, seed=9)


def chances(X, fresh, y=Y):
    return cs.CostSpanClassifier().fit(X, y).predict_proba(fresh)[:, 1]


def with_missing_value(X):
    """A frame that goes through the encoder."""
    return pl.DataFrame(np.c_[X, np.arange(len(X)) % 2]).with_columns(pl.nth(4).replace(1, None))


@pytest.mark.parametrize("form", [np.asarray, with_missing_value, sp.csr_array])
def test_a_wild_cell_gives_about_the_same_model(light_recipe, form):
    wild = X / 10
    wild[7, 0] = 9999999999
    inlier = chances(form(X / 10), form(FRESH / 10))
    found = chances(form(wild), form(FRESH / 10))
    assert np.abs(found - inlier).mean() < 0.03
    assert roc_auc_score(FRESH_Y, found) == pytest.approx(roc_auc_score(FRESH_Y, inlier), abs=0.01)


@pytest.mark.parametrize("form", [np.asarray, with_missing_value, sp.csr_array])
@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_an_extreme_unit_gives_the_same_model(light_recipe, form, unit):
    found = chances(form(X * unit), form(FRESH * unit))
    assert found == pytest.approx(chances(form(X), form(FRESH)), abs=0.01)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("wild", [1e12, -1e12])
def test_a_wild_score_among_the_calibration_rows_changes_few_decisions(classes, wild):
    y = Y + (classes == 3) * Y * (X[:, 2] > 0)
    frozen, spoilt = FrozenEstimator(LogisticRegression().fit(X, y)), X.copy()
    spoilt[7, 0] = wild
    inlier, found = (
        cs.CostThresholdClassifier(frozen).fit(x, y).predict(FRESH) for x in (X, spoilt)
    )
    assert np.mean(found == inlier) > 0.98


@pytest.mark.slow
def test_a_member_that_is_clearly_best_takes_nearly_all_the_weight():
    rows = np.random.default_rng(0).random((3000, 12))
    y = (rows > 0.5).sum(axis=1) > 6  # A sum of steps, which is what boosting builds.
    assert cs.CostSpanClassifier().fit(rows, y).member_weights_["boosted trees"] > 0.9


def test_a_missing_value_is_not_taken_for_the_median(light_recipe):
    rng = np.random.default_rng(0)
    is_missing = rng.random(400) < 0.2
    level = np.where(is_missing, np.nan, rng.integers(3, size=400))
    model = cs.CostSpanClassifier().fit(pl.DataFrame({"level": level}), is_missing)
    assert model.predict([{"level": None}, {"level": 1}]).tolist() == [True, False]


def test_wide_sparse_rows_are_learnt_as_well_as_by_logistic_regression(light_recipe):
    rng = np.random.default_rng(0)
    words = sp.random_array((4000, 3000), density=0.01, random_state=rng, format="csr").sign()
    y = rng.random(4000) < expit(words @ rng.normal(size=3000) * 0.7)
    alternatives = [LogisticRegression(C=C).fit(words[:3000], y[:3000]) for C in (0.1, 0.3, 1, 3)]
    least = min(log_loss(y[3000:], rival.predict_proba(words[3000:])) for rival in alternatives)
    assert log_loss(y[3000:], chances(words[:3000], words[3000:], y[:3000])) < 1.02 * least


def test_the_steps_of_a_saved_pipeline_work_apart(cli, light_recipe):
    table = orders()
    table.write_csv("orders.csv")
    cli("fit orders.csv --target outcome --positive fraud --no-estimate --model m")
    model = cs.load("m")
    encoded = model[:-1].transform(table)
    assert np.array_equal(model[-1].predict_proba(encoded), model.predict_proba(table))
    assert np.array_equal(model[-1].predict(encoded[5:9]), model.predict(table[5:9]))
    assert encoded.astype(float).shape == (len(table), len(model[0].get_feature_names_out()))
