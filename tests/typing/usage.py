"""A user's script with the manual's main calls, which mypy and pyright check in CI.

Each mistake at the end is marked as ignored, and both checkers fail on a mark that is not needed.
"""

# pyright: reportUnnecessaryTypeIgnoreComment=error

from pathlib import Path
from typing import assert_type

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
from matplotlib.figure import Figure
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

import costspan as cs

table = {"approve": {"bad": "loss * amount", "good": 0}, "refuse": {"bad": 0, "good": 50}}
unknowns = {"loss": (0.4, 0.75), "fee": 3}
spend = {"refuse": "fee", "approve": 1}
capacity, shares = {"refuse": 0.5}, {"bad": 0.2, "good": 0.8}


def train(X: pd.DataFrame, y: pd.Series) -> None:
    limits = [
        cs.Budget(500, spend=spend, on_average=True),
        cs.Require("refuse", when="amount > 990"),
    ]
    model = cs.CostSpanClassifier(
        cost_table=table, unknowns=unknowns, criterion="worst", limits=limits, volume=200
    )
    cs.save(model.fit(X, y), "loans.costspan")
    cs.to_onnx(model, Path("loans.onnx"))


def serve(in_pandas: pd.DataFrame, in_polars: pl.DataFrame, in_dask: dd.DataFrame) -> None:
    model = cs.load("loans.costspan").with_costs(criterion="regret", limits=None, capacity=capacity)
    assert_type(model.decide(in_pandas, reasons=2), pd.DataFrame)
    assert_type(model.decide(in_polars), pl.DataFrame)
    assert_type(model.decide(in_dask), dd.DataFrame)
    assert_type(model.decide({"amount": 120, "age": 30}), pl.DataFrame)
    assert_type(model.explain(in_pandas.head(2)), pd.DataFrame)
    assert_type(model.explain(in_polars.head(2)), pl.DataFrame)
    assert_type(model.monitor(in_dask).psi, pd.DataFrame)
    assert_type(model.monitor(in_polars).psi, pl.DataFrame)
    proba = model.predict_proba(in_polars)
    assert_type(model.policy_.decide(proba, in_pandas), pd.DataFrame)
    assert_type(model.policy_.decide(proba, in_polars), pl.DataFrame)
    print(model.predict(in_pandas).tolist(), model.classes_, model.threshold_)


def judge(X: pd.DataFrame, y: pd.Series, matrix: np.ndarray) -> None:
    model = cs.CostThresholdClassifier(LogisticRegression(), fn_cost=norm(4, 1), pos_label="bad")
    estimate = cs.estimate_cost(model, X, y, prevalence=shares, cv=2)
    assert_type(estimate.alternatives, pd.DataFrame)
    assert_type(estimate.by(X["age"], cuts=[40]), pd.DataFrame)
    print(estimate.verdict, estimate.central.ci, estimate.totals.cost)
    figure = cs.plot.CostDisplay.from_estimate(estimate, ax=Figure().subplots()).figure_
    figure.savefig("cost.png")

    estimate_for_matrix = cs.evaluate(model.fit(matrix, y), matrix, y, criterion="regret")
    assert_type(estimate_for_matrix.predictions, pl.DataFrame)
    assert_type(cs.importance(model, matrix, y), pl.DataFrame)
    profile = cs.cost_profile(y, scores=model.flag_score(matrix), fn_cost=(2, 6), pos_label="bad")
    print(profile.max_regret, cs.make_cost_scorer(fn_cost=(2, 6), criterion="worst"))


def follow_job(path: Path, y: pd.Series) -> None:
    rows = cs.read_table(["loans-1.csv", "loans-2.csv"])
    model = cs.read_job(path).fit(rows, y)
    assert_type(model.with_costs(fn_cost=(5, 15)).decide(rows), pl.DataFrame)


def mistakes(X: pl.DataFrame, y: pl.Series) -> None:
    model = cs.load("loans.costspan")
    cs.CostSpanClassifier(criterion="regert")  # type: ignore[arg-type]
    cs.ScoreClassifier("score", criterion="regert")  # type: ignore[arg-type]
    cs.AsymmetryPathClassifier(criterion="regert")  # type: ignore[arg-type]
    model.with_costs(criterion="regert")  # type: ignore[arg-type]
    cs.evaluate(model, X, y, criterion="regert")  # type: ignore[call-overload]
    cs.compare(None, X, y, criterion="regert")  # type: ignore[arg-type]
    cs.make_cost_scorer(criterion="regert")  # type: ignore[arg-type]
    model.with_costs(capacty=5)  # type: ignore[call-arg]
    model.decide(X).to_csv("decisions.csv")  # type: ignore[attr-defined]
    cs.estimate_costs(model, X, y)  # type: ignore[attr-defined]
