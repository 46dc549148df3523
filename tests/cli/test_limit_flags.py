"""The flags for a list of limits, against the same limits in Python."""

import os

import numpy as np
import pandas as pd
import pytest

import costspan as cs
from benchmarks.campaigns import SPEND, customers, labels, model, programme

pytestmark = pytest.mark.filterwarnings("ignore::costspan.CostSpanWarning")
TABLE = """action,1,0
skip,value,0
mail,2 + 0.9 * value,2
call,offer + (1 - works) * value,offer
visit,60 + 0.4 * value,60
"""
COSTS = "--cost-table costs.csv --unknown works=0.25:0.45"
SPENDING = ["--spend", "mail=2", "--spend", "call=offer", "--spend", "visit=60"]
ROWS = customers(600).assign(day=np.tile(["03.01.2025", "14.01.2025", "15.01.2025"], 200))
ROWS["p"] = ROWS["p"].round(4)
FLAGS = [
    *(
        "--capacity",
        "call=4 per day,team",
        "--capacity",
        "visit,mail=60",
        "--budget",
        "3000",
        *SPENDING,
    ),
    *("--require", "visit:value > 1200", "--forbid", "call:age < 20", "--parity", "call:sex=0.9"),
]
LIMITS = [
    cs.Capacity("call", 4, per=["day", "team"]),
    cs.Capacity(["visit", "mail"], 60),
    cs.Budget(3000, spend=SPEND),
    cs.Require("visit", when="value > 1200"),
    cs.Forbid("call", when="age < 20"),
    cs.Parity("call", by="sex", min_ratio=0.9),
]


@pytest.fixture(autouse=True)
def files(cli, tmp_path):
    (tmp_path / "costs.csv").write_text(TABLE)
    ROWS.assign(left=labels(ROWS)).to_csv("rows.csv", index=False, sep=";", decimal=",")
    cs.save(model(LIMITS).fit(ROWS), "saved")


def limits_after(cli, *flags):
    found = cli("evaluate saved rows.csv --target left --json", *flags)["estimate"]["limit_usage"]
    return [line["limit"] for line in found]


@pytest.mark.slow
def test_fit_saves_the_limits_and_predict_keeps_to_them(cli, light_recipe):
    fitting = (
        f"fit rows.csv --target left {COSTS} --ignore sex --ignore day --model m --report r.html"
    )
    result = cli(fitting, *FLAGS, "--at-most", "skip:1=90%")
    assert cs.load("m")[-1].limits == [*LIMITS[:5], cs.Promise("skip", "1", 0.9), LIMITS[5]]
    assert "That spending is not added to the costs." in result.stderr
    assert all(f"\n  {limit} " in result.stdout for limit in LIMITS)
    cli("predict m rows.csv --out out.csv")
    decided, whole = pd.read_csv("out.csv"), programme(ROWS, LIMITS)
    assert whole.holds(whole.indices(decided["prediction"])) and decided["limited_by"].nunique() > 2


@pytest.mark.slow
def test_scores_and_compare_take_the_flags(cli, light_recipe):
    found = cli(f"scores rows.csv --score p --target left {COSTS} --model m --json", *FLAGS)
    assert [line["limit"] for line in found["estimate"]["limit_usage"]] == list(map(str, LIMITS))
    cli(f"scores rows.csv --score p --no-calibrate {COSTS} --model m", *FLAGS)
    assert np.array_equal(cs.load("m").predict(ROWS), cs.load("saved").predict(ROWS))
    compared = cli(f"compare rows.csv --target left {COSTS} --splits 2 --json", *FLAGS[:4])
    assert {"auto", "no_model"} <= set(compared["methods"])


@pytest.mark.slow
def test_predict_decides_as_one_call_does_in_batches_of_any_size(cli, batches_of):
    expected, outputs = cs.load("saved").decide(ROWS), set()
    for rows in (7, 250, 10_000):
        batches_of(rows)
        outputs.add(cli("predict saved rows.csv").stdout)
    cli("predict saved rows.csv --out out.csv --jobs 1")
    found = pd.read_csv("out.csv")
    assert len(outputs) == 1
    for name in ("prediction", "limited_by", "depends_on_cost"):
        assert found[name].fillna("").tolist() == expected[name].astype(object).fillna("").tolist()


@pytest.mark.slow
def test_a_flag_replaces_the_saved_limits_of_its_kind_and_action(cli):
    names = list(map(str, LIMITS))
    assert limits_after(cli, "--capacity", "call=9") == ["capacity of 9 for 'call'", *names[1:]]
    changed = limits_after(cli, "--budget", "2000 per day", "--forbid", "mail")
    budget = "budget of 2,000 for 'mail', 'call' and 'visit' per day"
    assert changed == [*names[:2], *names[3:], budget, "rule that forbids 'mail'"]
    assert limits_after(cli, "--spend", "call=offer")[-1] == "budget of 3,000 for 'call'"
    assert limits_after(cli, "--parity", "call:sex=80% on average")[-1].endswith("sex on average")


def test_a_row_that_rules_leave_no_action_is_named_by_its_line_and_nothing_is_written(
    cli, tmp_path
):
    result = cli("predict saved rows.csv --out out.csv --forbid", "visit:value > 0", status=2)
    assert f"line {int((ROWS['value'] > 1200).argmax()) + 2} " in result.stderr
    assert not (tmp_path / "out.csv").exists()


def test_a_cost_table_is_read_only_once_so_it_may_come_through_a_pipe(cli):
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as stream:
        stream.write(TABLE)
    with os.fdopen(reading):
        costs = COSTS.replace("costs.csv", f"/dev/fd/{reading}")
        cli(f"scores rows.csv --score p --no-calibrate {costs} --forbid mail --model m")
    assert cs.load("m").actions_.tolist() == ["skip", "mail", "call", "visit"]


def test_a_file_far_from_the_volume_gets_a_notice(cli):
    assert (
        "--volume of 100 rows, but is shared among 600"
        in cli("predict saved rows.csv --volume 100 --forbid mail --budget 900").stderr
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--budget", "500"], "Give --spend"),
        (["--spend", "call=2"], "Give --budget too"),
        (["--budget", "5,000", *SPENDING], "--budget '5,000' cannot be read"),
        (["--budget", "5.000", *SPENDING], "--budget '5.000' cannot be read"),
        (["--budget", "5%", *SPENDING], "--budget '5%' cannot be read"),
        (["--capacity", "12 per day"], "names no action"),
        (["--capacity", "call=12 a day"], "is no count or share"),
        (["--capacity", "call=12 per dya"], "Did you mean 'day'"),
        (["--capacity", "call=5", "--capacity", "call=6"], "just one such bound"),
        (["--require", "value > 5"], "is not an action"),
        (["--require", "call:"], "--require 'call:' cannot be read"),
        (["--forbid", "call:left == 1"], "not a column that is known when deciding"),
        (["--at-most", "skip=5%"], "like discharge:sick=5%"),
        (["--at-most", "skip:gone=5%"], "'gone', which is not a class"),
        (["--require", "call:value > 1200", "--forbid", "call"], "line 65 of rows.csv is left no"),
        (["--parity", "call:sex=80"], "between 0 and 1"),
        (["--forbid", "call", "--method", "cisvm"], "does not apply to --method cisvm"),
    ],
)
def test_a_faulty_flag_is_refused(cli, flags, message):
    assert message in cli(f"fit rows.csv --target left {COSTS}", *flags, status=2).stderr
