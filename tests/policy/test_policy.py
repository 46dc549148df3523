"""The policy as users see it, and the protocol of a limit."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression

import costspan as cs
from tests.oracles import logistic_rows

X, Y, _ = logistic_rows(300)
FRAME = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "amount": np.exp(3 + X[:, 2])})
BY_AMOUNT = {"fn_cost": "loss * amount", "fp_cost": 4, "unknowns": {"loss": (0.2, 0.8)}}
ACTIONS = {"stop": {0: 1, 1: 0}, "ask": 0.3, "go": {0: 0, 1: (2, 6)}}
JOBS = [
    {"fn_cost": (2, 6), "prevalence": 0.1, "criterion": "regret"},
    {**BY_AMOUNT, "capacity": 20},
    {**BY_AMOUNT, "capacity": 0.6, "min_recall": 0.6, "criterion": "worst"},
    {"cost_table": ACTIONS, "capacity": {"ask": 0.1}},
]


def fitted(**job):
    return cs.CostThresholdClassifier(LogisticRegression(), **job).fit(FRAME, Y)


@pytest.mark.parametrize("job", JOBS)
def test_the_policy_decides_as_its_model_does(job):
    model = fitted(**job)
    assert isinstance(model.policy_, cs.DecisionPolicy)
    found = model.policy_.decide(model.predict_proba(FRAME), FRAME)
    assert_frame_equal(found, model.decide(FRAME))


@pytest.mark.parametrize("job", JOBS)
def test_no_rows_give_an_empty_table_with_the_usual_columns(job):
    model = fitted(**job)
    usual = model.decide(FRAME[:20], reasons=2)
    for nothing in (FRAME[:0], []):
        assert_frame_equal(model.decide(nothing, reasons=2), usual[:0])
    assert list(model.decide(pd.DataFrame(columns=FRAME.columns), reasons=2)) == usual.columns


def test_certain_probabilities_get_finite_figures_and_keep_their_index():
    proba = pd.DataFrame([[1.0, 0.0], [0.0, 1.0]], index=["x", "y"])
    found = fitted(fn_cost=3).policy_.decide(proba)
    assert found["prediction"].to_dict() == {"x": 0, "y": 1}
    assert found["gain"].tolist() == [1, 3] and np.isfinite(found["score"]).all()


@pytest.mark.parametrize(
    ("proba", "rows", "message"),
    [
        ([0.2, 0.8], FRAME[:2], "a column for each of the classes"),
        ([[0.5, 0.5], [0.2, 99]], FRAME[:2], "at row 1"),
        ([[0.5, 0.5], [0.2, np.nan]], FRAME[:2], "NaN at row 1"),
        ([[0.5, 0.5]], FRAME[:2], "each of 1 rows"),
        ([[0.5, 0.5]], None, "name 'amount'"),
    ],
)
def test_wrong_probabilities_and_columns_are_refused(proba, rows, message):
    with pytest.raises(cs.InputError, match=message):
        fitted(**BY_AMOUNT).policy_.decide(proba, rows)


def test_the_policy_reads_a_cost_column_as_training_did():
    written = FRAME.with_columns(amount=pl.Series([f"{k},5" for k in range(300)]))
    model = cs.CostThresholdClassifier(LogisticRegression(), encoder=cs.TableEncoder(), **BY_AMOUNT)
    found = model.fit(written, Y).policy_.decide([[0.0, 1.0]], {"amount": "1.200"})
    assert found["gain"].to_list() == [600]


def test_a_threshold_that_is_set_by_hand_decides():
    model = fitted(fn_cost=3)
    model.threshold_ = 0.9
    assert np.array_equal(model.predict(FRAME), model.predict_proba(FRAME)[:, 1] > 0.9)
