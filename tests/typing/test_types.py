"""What type checkers are told is what happens. CI runs the checkers themselves on usage.py."""

import inspect
from pathlib import Path
from typing import get_args

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import costspan as cs
from costspan.catalogue import CRITERIA, CriterionName
from costspan.estimators.calibrated import DECISION_PARAMETERS, CostChanges
from costspan.evaluation.options import EstimateOptions, EvaluateOptions, RowOptions
from tests.typing import usage


def test_the_users_script_gets_the_kinds_of_table_that_it_is_promised(
    monkeypatch, tmp_path, light_recipe
):
    found = []
    monkeypatch.setattr(usage, "assert_type", lambda value, kind: found.append((type(value), kind)))
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"amount": rng.uniform(10, 1000, 200), "age": rng.integers(18, 70, 200)})
    y = pd.Series(np.where(rng.random(200) < 15 / X["age"], "bad", "good"))
    X[:90].to_csv("loans-1.csv", index=False)
    X[90:].to_csv("loans-2.csv", index=False)
    Path("job.toml").write_text('positive = "bad"')

    usage.train(X, y)
    usage.serve(X, pl.from_pandas(X), dd.from_pandas(X, npartitions=2))
    usage.judge(X, y, X.to_numpy())
    usage.follow_job(Path("job.toml"), y)
    assert len(found) == 15 and [pair for pair in found if pair[0] is not pair[1]] == []


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (cs.estimate_cost, EstimateOptions),
        (cs.evaluate, EvaluateOptions),
        (cs.importance, RowOptions),
    ],
)
def test_the_overloads_have_all_of_a_functions_keywords(function, options):
    keywords = list(inspect.signature(function).parameters.values())[3:]
    assert options.__annotations__ == {own.name: own.annotation for own in keywords}


def test_the_names_for_type_checkers_are_those_that_are_accepted():
    assert get_args(CriterionName) == tuple(CRITERIA)
    assert {"fn_cost", "fp_cost", *CostChanges.__annotations__} == set(DECISION_PARAMETERS)
