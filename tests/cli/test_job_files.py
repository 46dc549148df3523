"""Job files, from the command line and from Python."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

import costspan as cs
from costspan.cli.app import COMMANDS
from tests.oracles import customers, orders

pytestmark = pytest.mark.usefixtures("light_recipe")
X, Y, _ = customers(300)
JOB = """
data = "rows.csv"
model = "m"
target = "left"
observed-under = "skip"
[cost_table]
skip = { 1 = "12 * fee", 0 = 0 }
call = { 1 = "offer + (1 - works) * 12 * fee", 0 = "offer" }
visit = [400, 600]
[unknowns]
offer = "samples:offers.txt"
works = [0.2, 0.4]
[limits]
capacity = { call = 20, visit = 3 }
forbid = { call = ["fee < 30", "a < -2"] }
[fit]
no_estimate = true
[predict]
keep = "fee"
"""


@pytest.fixture
def job(cli):
    Path("job").mkdir()
    X.with_columns(left=Y).write_csv("job/rows.csv")
    Path("job/offers.txt").write_text("20\n30\n40\n")

    def write(text=JOB):
        Path("job/j.toml").write_text(text, encoding="utf-8-sig")
        return "--job job/j.toml"

    return write


def test_a_job_gives_the_file_that_its_flags_give_and_the_classifier_in_python(cli, job):
    cli(f"fit {job()}")
    Path("costs.csv").write_text(
        "action,1,0\nskip,12 * fee,0\ncall,offer + (1 - works) * 12 * fee,offer\nvisit,v,v\n"
    )
    cli(
        "fit job/rows.csv --target left --cost-table costs.csv --unknown offer=20:40 --model m2 "
        "--unknown works=0.2:0.4 --unknown v=500 --capacity call=20 --capacity visit=3",
        *("--no-estimate", "--forbid", "call:fee < 30", "--forbid", "call:a < -2"),
    )
    saved, unfitted = cs.load("job/m"), cs.read_job("job/j.toml")
    assert not hasattr(unfitted, "policy_") and unfitted.observed_under == "skip"
    assert saved.policy_.limits == cs.load("m2").policy_.limits
    for other in (cs.load("m2"), unfitted.fit(X, Y)):
        assert np.array_equal(other.predict(X), saved.predict(X))


def test_a_flag_overrides_only_its_own_entry_and_a_lone_argument_may_be_the_data(cli, job):
    cli(f"fit {job()}")
    X.head(100).write_csv("new.csv")
    result = cli(f"predict {job()} new.csv --unknown works=0.5 --capacity call=5")
    assert "works is 0.5" in result.stderr and "offer is" in result.stderr
    assert "Decided 100 rows" in result.stderr and "call 5, visit 3" in result.stderr
    assert result.stdout.startswith("fee,prediction")
    assert "Decided 300 rows" in cli(f"predict {job()} job/m").stderr
    assert cli(f"predict {job()} job/m new.csv --keep a").stdout.startswith("a,prediction")


def test_one_job_serves_every_command_also_for_an_svm(cli, job):
    given = job(
        'data = "rows.csv"\nmodel = "m"\ntarget = "left"\nfn_cost = [2, 4]\nprevalence = 0.2\n'
        'method = "cssvm"\nC = 1\ngamma = [0.1]\nvolume = 100\n[compare]\nsplits = 2\n'
        '[scores]\nscore = "a"\nmodel = "s"\n[demo]\nreport = "nowhere/r.html"'
    )
    for command in ("fit", *COMMANDS.keys() - {"fit", "demo", "export"}):
        assert "only their price" not in cli(f"{command} {given}").stderr
    assert "nowhere" in cli(f"demo {given}", status=2).stderr
    assert "trained for its costs" in cli(f"predict {given} --fn-cost 9", status=2).stderr
    assert cs.read_job("job/j.toml").column == "a"


def test_read_job_leaves_out_the_columns_that_have_roles(job):
    job('group = "shop"\ntime = "day"\nignore = "b"\nseed = 4\n[monotone]\na = 1\n')
    model = cs.read_job("job/j.toml").fit(X.with_columns(shop=np.arange(300) % 7), Y)
    assert model.encoder_.features_ == ["a", "fee"]
    assert (model.random_state, model.monotone) == (4, {"a": 1})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('taget = "left"', "key 'taget' is not known. Did you mean 'target'"),
        ("[predict]\ncontrl = 0.1", "key 'predict.contrl' is not known. Did you mean 'control'"),
        ("[limits]\ncapacty = 3", "key 'limits.capacty' is not known. Did you mean 'capacity'"),
        ("[predcit]\nsort = true", "key 'predcit' is not known. Did you mean 'predict'"),
        ("[fit]\ncontrol = 0.1", "key 'fit.control' is a setting of predict only"),
        ('name = "Retention"', "key 'name' is a setting of demo only"),
        ("[[limits]]\nkind = 1", "key 'limits' is not a table"),
        ('seed = "4"', "key 'seed' is '4'. Give a whole number"),
        ('json = "yes"', "key 'json' is 'yes'. Give true or false"),
        ('target = ["a", "b"]', "key 'target' is ['a', 'b']. Give one value"),
        ("fn_cost = [1, 2, 3]", "key 'fn_cost' is [1, 2, 3]"),
        ("fn_cost = 1\nfn-cost = 2", "gives the same setting as 'fn_cost'"),
        ("[cost_table]\ncall = { 1 = [9, 2] }", "under 'cost_table.call.1', '9:2' is not a cost"),
        ("target = left", "is not valid TOML: Invalid value (at line 1"),
    ],
)
def test_a_fault_is_named_by_its_key(cli, job, text, message):
    assert message in cli(f"fit job/rows.csv {job(text)}", status=2).stderr
    with pytest.raises(cs.InputError, match=re.escape(message)):
        cs.read_job("job/j.toml")


def test_a_missing_job_or_missing_data_is_an_error(cli, job):
    assert "none.toml cannot be read" in cli("fit --job none.toml", status=2).stderr
    assert "No data are given" in cli(f"fit {job('seed = 1')}", status=2).stderr


@pytest.mark.parametrize(
    "labels", [["fraud", "ok", "ok"], [1, 1, 0], ["a", "b", "c"], ['sa"id\\', "né", "né"]]
)
def test_the_written_job_runs_as_it_is_and_with_its_comments_switched_on(cli, labels):
    Path("jobs").mkdir()
    table = orders(90).rename({"age": 'a "b"\x7f#'}).drop("outcome")
    table.with_columns(label=np.tile(labels, 30)).write_csv("o.csv", separator=";")
    cli("inspect o.csv --write-job jobs/j.toml --separator ;")
    text = Path("jobs/j.toml").read_text("utf-8")
    assert cli("fit --job jobs/j.toml --no-estimate --json")["positive_label"] in map(str, labels)
    assert Path("jobs/j.costspan").exists() and "What happens after each action" in text
    switched = re.sub(
        r'(?m)^# (?=\[|["#]|(?:act|skip|effort|works|loss|capacity|control|observed_under) = )',
        "",
        text,
    )
    assert set(tomllib.loads(switched)["types"]) == set(table.columns) - {"order_id", "note"}
    Path("jobs/j.toml").write_text(switched, "utf-8")
    cli("fit --job jobs/j.toml --no-estimate")
    assert "Control group" in cli("predict --job jobs/j.toml").stderr
    assert "may hold your edits" in cli("inspect o.csv --write-job jobs/j.toml", status=2).stderr
    assert Path("jobs/j.toml").read_text("utf-8") == switched
