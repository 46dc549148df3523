"""A loaded model under a web server: in threads, after a fork, and with few imports."""

import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest

import costspan as cs
from tests.oracles import orders

TABLE = orders(200).drop("note", "order_id")
ROWS = TABLE.drop("outcome")
WRITTEN = ROWS.with_columns(pl.format(" {} ", "amount"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model = cs.CostSpanClassifier(fn_cost="0.6 * amount", fp_cost=(60, 120), pos_label="fraud")
    path = tmp_path_factory.mktemp("serving") / "model"
    cs.save(model.fit(ROWS, TABLE["outcome"]), path)
    return path


def test_threads_that_start_together_decide_as_one_would(saved):
    model, rows = cs.load(saved), ROWS.to_dicts()
    with ThreadPoolExecutor(8) as pool:
        decided = pl.concat(pool.map(model.decide, rows))
    whole = cs.load(saved).decide(ROWS)
    assert decided["prediction"].equals(whole["prediction"])
    assert decided["gain"].to_numpy() == pytest.approx(whole["gain"].to_numpy(), rel=1e-9)


def test_predicting_adds_nothing_to_a_dump():
    model = cs.CostSpanClassifier().fit(ROWS, TABLE["outcome"])
    before = pickle.dumps(model.blend_)
    expected = model.predict_proba(ROWS)
    assert len(pickle.dumps(model.blend_)) == len(before)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(ROWS), expected)


def serve(model, requests, replies):
    for X in requests:
        try:
            replies.put(np.asarray(model.decide(X)["gain"].to_numpy()))
        except cs.InputError as error:
            replies.put(str(error))


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_decides_as_its_parent(saved):
    model, context = cs.load(saved), multiprocessing.get_context("fork")
    many = pl.concat([ROWS] * 30)
    frames = [many, pd.DataFrame(many.to_dicts()), WRITTEN, pd.DataFrame(WRITTEN.to_dicts())]
    requests = [ROWS.row(0, named=True), WRITTEN.row(0, named=True), *frames]
    expected = [model.decide(X)["gain"].to_numpy() for X in requests]
    replies, bad = context.Queue(), requests[0] | {"age": "old"}
    worker = context.Process(target=serve, args=(model, [bad, *requests], replies), daemon=True)
    worker.start()
    try:
        assert "'old'" in replies.get(timeout=120)
        for gains in expected:
            assert np.array_equal(replies.get(timeout=120), gains)
    finally:
        worker.kill()


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_explains_and_monitors_as_its_parent(saved):
    model, context = cs.load(saved), multiprocessing.get_context("fork")
    few = [ROWS.row(0, named=True), WRITTEN.row(0, named=True), ROWS[:5], WRITTEN[:5]]

    def answers():
        reasons = [model.decide(X, reasons=2)["reason_1"].to_list() for X in few]
        return reasons, model.explain(few[2]).rows(), model.monitor(WRITTEN).as_dict()

    expected, replies = answers(), context.Queue()
    worker = context.Process(target=lambda: replies.put(answers()), daemon=True)
    worker.start()
    try:
        assert replies.get(timeout=120) == expected
    finally:
        worker.kill()


FORKING = """
import multiprocessing, sys
import polars as pl
if sys.argv[2] == "before":
    import costspan.runtime.forks
pl.DataFrame({"a": range(10**5)}).sort("a", descending=True).group_by("a").len()

def work():
    import costspan as cs
    model = cs.load(sys.argv[1]).with_costs(cost_table=cs.read_cost_table("costs.csv"))
    cs.save(model, "copy")
    print(*cs.load("copy").predict(cs.read_table("rows.csv")), flush=True)

worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
worker.start()
worker.join(100)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of an earlier fork")
@pytest.mark.parametrize("imported", ["before", "after"])
def test_a_worker_that_is_forked_after_polars_ran_can_read_files(saved, tmp_path, imported):
    ROWS[:20].write_csv(tmp_path / "rows.csv")
    (tmp_path / "costs.csv").write_text("action;Fraud;OK\nstop;1,5;2\nlet go;3:4;0\n")
    table = {"stop": {"fraud": 1.5, "ok": 2}, "let go": {"fraud": (3, 4), "ok": 0}}
    expected = cs.load(saved).with_costs(cost_table=table).predict(ROWS[:20])
    line = [sys.executable, "-c", FORKING, saved, imported]
    assert subprocess.check_output(line, cwd=tmp_path, text=True).strip() == " ".join(expected)


@pytest.mark.slow
def test_loading_and_predicting_import_nothing_for_training_or_reports(saved):
    script = (
        f"import sys, costspan; costspan.load({str(saved)!r}).decide({ROWS.row(0, named=True)!r});"
        "print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    loaded = set(done.stdout.decode().split())
    needless = {"lightgbm", "matplotlib", "jinja2", "typer", "chardet", "python_calamine"}
    needless |= {f"sklearn.{name}" for name in ("ensemble", "svm", "tree", "linear_model")}
    assert "costspan.probability.blending" in loaded and not loaded & needless
