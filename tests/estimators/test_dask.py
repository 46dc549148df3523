"""Deciding for a Dask DataFrame, against deciding for the same rows in memory."""

import warnings
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow
import pyarrow.dataset
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st

import costspan as cs
from benchmarks.campaigns import SPEND, customers, labels, model, spent, usual_limits
from costspan.allocation import prices
from costspan.estimators.fitted_model import FittedModel
from costspan.policy import base
from costspan.runtime.dask_partitions import DaskPartitions
from costspan.runtime.partitions import in_memory

ROWS = customers(900)
LIMITS = {
    "none": [],
    "on average": [cs.Capacity("call", 0.05), cs.Forbid("visit", "age > 70")],
    "count": [cs.Capacity("call", 10, per="team")],
    "all": [*usual_limits(900, 4), cs.Forbid("call", "age < 18")],
}


def partitioned(rows, cuts=(0, 0, 130, 130, 131, 700, 900, 900)):
    """The rows in partitions of very different sizes, of which the first and the last are empty."""
    parts = [dask.delayed(rows.iloc[a:b]) for a, b in pairwise(cuts)]
    return dd.from_delayed(parts, rows.iloc[:0])


def assert_same(found, expected):
    assert (found.compute().dtypes == found.dtypes).all()
    pd.testing.assert_frame_equal(found.compute(), expected.astype(found.dtypes), rtol=1e-12)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(base, "_BLOCK_CELLS", 1600)
    with dask.config.set(scheduler="synchronous"):
        yield


@given(*[st.lists(st.integers(0, 9), max_size=5).map(sorted)] * 2)
def test_partitions_are_cut_anew_without_losing_a_row(old, new):
    parts, wanted = (np.split(np.arange(9), cuts) for cuts in (old, new))
    lengths = list(map(len, parts)), list(map(len, wanted))
    with dask.config.set(scheduler="synchronous"):
        for held in (in_memory(parts), DaskPartitions.from_tasks(list(map(dask.delayed, parts)))):
            found = held.recut(*lengths, lambda values, rows: values[rows], np.concatenate)
            assert [own.tolist() for own in found] == [own.tolist() for own in wanted]


@pytest.mark.parametrize("name", LIMITS)
@pytest.mark.parametrize("ties", [False, True])
def test_decisions_equal_those_in_memory_and_each_row_is_scored_once(
    name, ties, small_blocks, monkeypatch
):
    rows = customers(900, ties=ties)
    fitted = model(LIMITS[name]).fit(rows)
    expected, scored, score = fitted.decide(rows), [], FittedModel.score
    monkeypatch.setattr(FittedModel, "score", lambda m, X: scored.append(len(X)) or score(m, X))
    found = fitted.decide(partitioned(rows))
    assert sum(scored) == (900 if fitted.policy_.needs_all_rows else 0)
    assert len(found.compute()) == sum(scored) == 900
    assert_same(found, expected)


@pytest.mark.parametrize("name", ["on average", "count"])
def test_reasons_and_a_control_group(name, small_blocks):
    fitted = model(LIMITS[name], observed_under="skip").fit(ROWS)
    asked = {"reasons": 1, "control": 0.2, "random_state": 3}
    assert_same(fitted.decide(partitioned(ROWS), **asked), fitted.decide(ROWS, **asked))


def test_a_saved_pipeline_keeps_the_index_and_can_write_its_decisions(cli, light_recipe):
    ROWS.assign(y=labels(ROWS)).to_csv("train.csv", index=False)
    cli("fit train.csv --target y --fn-cost 2:6 --capacity 100 --no-estimate --model m")
    loaded, rows = cs.load("m"), ROWS.set_axis(7 * ROWS.index)
    table = dd.from_pandas(rows, npartitions=6)
    found = loaded.decide(table)
    assert found.divisions == table.divisions and found["prediction"].sum().compute() == 100
    table.assign(action=found["prediction"]).to_parquet("decided")
    assert cs.read_table("decided")["action"].to_list() == loaded.predict(rows).tolist()
    assert np.array_equal(loaded.predict_proba(table), loaded.predict_proba(rows))
    assert_same(loaded.decide(table[table["age"] < 0]), loaded.decide(rows.iloc[:0]))


def test_decisions_never_go_to_the_wrong_rows_in_silence(tmp_path):
    partitioned(ROWS.reset_index(names="id")).to_parquet(tmp_path, write_index=False)
    table, free, limited = dd.read_parquet(tmp_path), model([]), model(LIMITS["count"])
    found = table.assign(action=free.fit(ROWS).decide(table)["prediction"])[["id", "action"]]
    assert found.compute().sort_values("id")["action"].tolist() == free.predict(ROWS).tolist()
    with pytest.warns(cs.CostSpanWarning, match="index starts again"):
        limited.fit(ROWS).decide(table)
    table = dd.read_parquet(tmp_path, index="id")
    with warnings.catch_warnings(action="error", category=cs.CostSpanWarning):
        found = table.assign(action=limited.decide(table)["prediction"])
    assert found.compute().sort_index()["action"].tolist() == limited.predict(ROWS).tolist()


def test_errors_name_the_partition_or_the_limits(small_blocks):
    faulty = partitioned(ROWS.assign(value=ROWS["value"].where(ROWS.index != 135)))
    for name in ("none", "count"):
        with pytest.raises(cs.InputError, match=r"Partition 4 .* row 4, column 'value' is empty"):
            model(LIMITS[name]).fit(ROWS).decide(faulty).compute()
    fitted = model([cs.Capacity("call", 3), cs.Require("call", "age > 90")]).fit(ROWS)
    with pytest.raises(cs.InputError, match=r"need 100, .* room for 3.* row 800"):
        fitted.decide(partitioned(ROWS.assign(age=np.where(ROWS.index < 800, 40, 95))))


@pytest.mark.slow
def test_on_a_cluster_a_lost_worker_changes_nothing_and_notices_arrive(monkeypatch):
    budget = cs.Budget(3000, spend=SPEND)
    fitted = model([budget, *LIMITS["count"]]).fit(ROWS).with_costs(unknowns={"works": 0.3})
    rows = ROWS.assign(offer=ROWS["offer"].where(ROWS.index != 5, -1))
    expected, find, lost = fitted.decide(rows), prices._typical_gap, []
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):

        def after_losing_a_worker(blocks):
            gap, held = find(blocks), client.has_what()
            lost.append(max(held, key=lambda worker: len(held[worker])))
            client.restart_workers(lost)
            return gap

        monkeypatch.setattr(prices, "_typical_gap", after_losing_a_worker)
        with warnings.catch_warnings(record=True, action="always") as told:
            found = fitted.decide(partitioned(rows))
            assert_same(found, expected)
    assert len(lost) == 1 and 2990 < spent(rows, expected["prediction"]) <= 3000
    assert any(str(own.message).startswith("In partition 1 of X: Column 'offer'") for own in told)


def test_other_lazy_tables_are_refused_with_a_recipe():
    fitted, y = model([]).fit(ROWS), labels(ROWS)
    spark = type("DataFrame", (), {"__module__": "pyspark.sql.classic.dataframe"})()
    recipes = {
        r"X\.collect\(\)": pl.from_pandas(ROWS).lazy(),
        r"X\.to_table\(\)": pyarrow.dataset.dataset(pyarrow.table(ROWS)),
        "hold on average.*mapInPandas": spark,
    }
    for recipe, table in recipes.items():
        for call in (fitted.decide, fitted.predict, lambda X: cs.evaluate(fitted, X, y)):
            with pytest.raises(cs.InputError, match=recipe):
                call(table)
    with pytest.raises(cs.InputError, match=r"X\.compute\(\)"):
        cs.estimate_cost(fitted, partitioned(ROWS), y)
