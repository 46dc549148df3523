import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler

import costspan as cs
from tests.oracles import logistic_rows, orders

X, Y, _ = logistic_rows(3000)
TRAIN, TEST = slice(1000), slice(1000, None)


def logistic(**settings):
    return cs.CostThresholdClassifier(LogisticRegression(), **settings)


def by_column(table):
    return {line["column"]: line for line in table.to_dicts()}


def test_a_columns_worth_is_what_deciding_without_it_costs_more():
    model, rows, labels = (
        logistic(fn_cost=(20, 40), fp_cost=10).fit(X[TRAIN], Y[TRAIN]),
        X[TEST],
        Y[TEST],
    )

    def cost(flagged):
        return np.mean(30 * (labels & ~flagged) + 10 * ((labels == 0) & flagged))

    found, flagged = by_column(cs.importance(model, rows, labels)), model.predict(rows) == 1
    changed = cs.evaluate(model, rows, labels).decisions_changed
    assert list(found)[:2] == list(changed)[:2] == ["x0", "x1"]
    for j, name in enumerate(["x0", "x1", "x2", "x3"]):
        others = np.quantile(rows[:, j], (np.arange(100) + 0.5) / 100)
        chances = [model.predict_proba(np.where(np.arange(4) == j, v, rows))[:, 1] for v in others]
        blind = np.mean(chances, axis=0) > 0.25
        line = found[name]
        assert line["worth"] == pytest.approx(cost(blind) - cost(flagged), rel=0.15, abs=0.04)
        assert changed[name] == pytest.approx(np.mean(blind != flagged), abs=0.015)
        assert line["low"] <= line["worth"] <= line["high"] and (line["low"] > 0) == (j < 2)


def test_a_column_that_only_the_costs_read_is_priced():
    stake = np.random.default_rng(0).lognormal(0, 1.5, 3000)
    frame = pl.DataFrame({"risk": X[:, 0], "stake": stake, "id": np.arange(3000)})
    model = logistic(fn_cost="stake", encoder=cs.TableEncoder(types={"stake": "ignore"}))
    found = by_column(cs.importance(model, frame, Y))
    assert found["stake"]["low"] > 0 and found["id"]["worth"] == found["id"]["high"] == 0


def test_a_model_is_never_priced_on_its_training_rows(light_recipe):
    noise, labels, _ = logistic_rows(300, signal=0)
    model = cs.CostSpanClassifier(fn_cost=3)
    expected = cs.importance(model, noise, labels)
    with pytest.warns(cs.CostSpanWarning, match="measured by cross-validation"):
        found = cs.importance(model.fit(noise, labels), noise, labels)
    assert found.equals(expected) and found["low"].max() <= 0


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(MinMaxScaler(), logistic(fn_cost=2)),
        LogisticRegression(),
        logistic(fn_cost=2, capacity=0.2),
        logistic(fn_cost=2, capacity=150),
        logistic(fn_cost=2, min_recall=0.7),
        cs.CSSVM(fn_cost=2, C=1, gamma=0.1),
    ],
)
def test_any_classifier_is_priced_in_the_users_columns(model):
    frame = pl.DataFrame(X[:600, ::-1], schema=["d", "c", "b", "a"])
    found = cs.importance(model, frame, Y[:600])
    assert found["column"][0] == "a" and found["low"][0] > 0


def test_an_estimate_is_pickled_without_its_fits():
    estimate = cs.estimate_cost(logistic(fn_cost=2), X[:200], Y[:200])
    copy = pickle.loads(pickle.dumps(estimate))
    assert copy.central == estimate.central and copy.importance is None


@pytest.mark.usefixtures("all_cores")
def test_fit_prints_what_python_finds_with_any_jobs(cli, light_recipe):
    orders().write_csv("orders.csv")
    line = "fit orders.csv --target outcome --positive fraud --fn-cost 2:6 --model m --json"
    printed = cli(f"{line} --jobs 1")["estimate"]["importance"]
    found = cs.estimate_cost(cs.load("m"), orders().drop("outcome"), orders()["outcome"]).importance
    assert printed[0]["column"] == "amount"
    assert printed == found.filter(~pl.col("column").is_in(["order_id", "note"])).to_dicts()


def test_dicts_that_the_users_own_step_reads_are_judged_with_a_formula():
    rows = pl.DataFrame({"risk": X[:200, 0], "stake": np.exp(X[:200, 2])}).to_dicts()
    model = make_pipeline(FunctionTransformer(pl.DataFrame), logistic(fn_cost="stake"))
    estimate = cs.evaluate(model.fit(rows[:100], Y[:100]), rows[100:], Y[100:200])
    flagged, stake = model.predict(rows[100:]) == 1, np.exp(X[100:200, 2])
    cost = np.where(Y[100:200], stake * ~flagged, flagged).mean()
    assert estimate.central.cost == pytest.approx(cost) and estimate.importance is None
