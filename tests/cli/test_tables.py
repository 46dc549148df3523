"""Formulas and cost tables on the command line."""

import io
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import costspan as cs
from tests.oracles import orders

ORDERS = orders(150)
STATES = np.select([ORDERS["outcome"] == "ok", np.arange(150) % 2 == 0], ["ok", "fraud"], "abuse")
FIT = "fit orders.csv --target outcome"
FORMULAS = "--fn-cost loss*amount --fp-cost 20 --unknown loss=0.4:0.8"


@pytest.fixture(autouse=True)
def files(cli, light_recipe):
    ORDERS.write_csv("orders.csv")
    ORDERS.with_columns(outcome=STATES).write_csv("three.csv")
    Path("two.txt").write_text("action,fraud,OK\nship,loss*amount,0\nstop,0,20\nask,4:8,6\n")
    Path("three.txt").write_text("actual;ship;stop\nok;0;2,5\nfraud;5:15;0\nabuse;1:3;-1\n")


def table_of(result):
    return pl.read_csv(io.StringIO(result.stdout))


@pytest.mark.parametrize("more", ["", "--ignore amount", "--method cssvm --C 1 --gamma 0.1"])
def test_formulas_are_echoed_saved_and_streamed(cli, more, batches_of):
    told = cli(f"{FIT} --positive fraud {FORMULAS} {more} --model m --no-estimate").stderr
    assert "A miss costs loss*amount; a false alarm costs 20." in told
    assert "loss is 0.4 to 0.8" in told and "From each row: amount." in told
    model = cs.load("m")
    assert ("amount" in model.metadata_["features"]) == ("ignore" not in more)
    assert np.array_equal(model[-1].predict(model[:-1].transform(ORDERS)), model.predict(ORDERS))
    batches_of(14)
    predicted = table_of(cli("predict m orders.csv"))
    assert predicted["prediction"].to_list() == model.predict(ORDERS).tolist()
    is_fraud, flagged = STATES != "ok", predicted["prediction"].to_numpy() == "fraud"
    paid = (
        0.6 * ORDERS["amount"].to_numpy() * (is_fraud & ~flagged) + 20 * (~is_fraud & flagged)
    ).mean()
    assert cli("evaluate m orders.csv --json")["estimate"]["central"]["cost"] == pytest.approx(paid)


def test_a_model_of_plain_costs_takes_formulas_and_tables_later(cli):
    cli(f"{FIT} --positive fraud --fn-cost 2:6 --model m --no-estimate")
    by_row = table_of(
        cli("predict m orders.csv --fn-cost loss*amount --fp-cost 20 --unknown loss=0.6")
    )
    p = by_row["probability"]
    assert (by_row["prediction"] == "fraud").equals(p * 0.6 * ORDERS["amount"] > 20 * (1 - p))
    result = cli("predict m orders.csv --cost-table two.txt --unknown loss=0.4:0.8")
    changed = cs.load("m").with_costs(
        cost_table=cs.read_cost_table("two.txt"), unknowns={"loss": (0.4, 0.8)}
    )
    cs.save(changed, "changed")
    expected = cs.load("changed").predict(ORDERS)
    assert table_of(result)["prediction"].to_list() == expected.tolist()
    assert np.array_equal(changed[-1].predict(changed[:-1].transform(ORDERS)), expected)
    assert f"ask {np.sum(expected == 'ask')}" in result.stderr
    refused = cli(f"predict m orders.csv {FORMULAS} --criterion regret", status=2)
    assert "Fit again" in refused.stderr


def test_several_classes_from_fit_to_evaluate(cli):
    shares = "--prevalence ok=0.8,Fraud=0.1 --prevalence abuse=0.1"
    line = f"fit three.csv --target outcome --cost-table three.txt {shares} --criterion regret"
    fitted = cli(f"{line} --model m --report r.html --predictions p.csv --json")
    assert fitted["prevalence"] == {"ok": 0.8, "fraud": 0.1, "abuse": 0.1}
    assert fitted["classes"] == dict(zip(*np.unique(STATES, return_counts=True), strict=True))
    assert fitted["estimate"]["price_by_unknown"].keys() == {"[ship, fraud]", "[ship, abuse]"}
    assert "probability_abuse" in pl.read_csv("p.csv").columns
    expected = cs.evaluate(cs.load("m"), ORDERS, STATES).central.cost
    assert cli("evaluate m three.csv --json")["estimate"]["central"]["cost"] == pytest.approx(
        expected
    )
    assert "\n  the cost of 'ship' for '" in cli("evaluate m three.csv").stdout
    assert (
        "always stop"
        in cli("compare three.csv --target outcome --cost-table three.txt --splits 2").stdout
    )


def test_scores_with_formulas_and_with_several_classes(cli):
    found = cli(
        f"scores orders.csv --target outcome --positive fraud --score amount {FORMULAS} --json"
    )
    assert found["calibrated"] and found["estimate"]["price_by_unknown"].keys() == {"loss"}
    columns = {f"p_{name}": (name == STATES) * 0.4 + 0.2 for name in ("ok", "fraud", "abuse")}
    pl.DataFrame({"y": STATES, **columns}).write_csv("scores.csv")
    line = (
        "scores scores.csv --target y --cost-table three.txt --score ok=p_ok --score fraud=p_fraud"
    )
    assert "LABEL=COL once for each" in cli(line, status=2).stderr
    perfect = -np.mean(STATES == "abuse")
    assert cli(f"{line} --score abuse=p_abuse --json")["estimate"]["central"][
        "cost"
    ] == pytest.approx(perfect)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--fn-cost 2*amont", "Did you mean 'amount'"),
        ("--fn-cost 2*outcome", "neither an unknown nor a column that is known when deciding"),
        ("--fn-cost 2*age", "of orders.csv, column 'age' is empty"),
        ("--fn-cost channel", "In line 2 of orders.csv, column 'channel'"),
        ("--fn-cost 1/(amount-amount)", "divides by zero in line 2 of orders.csv"),
        ("--fn-cost amount --unknown amount=1:2", "both a column and an unknown"),
        ("--fn-cost amount --unknown loss=1:2", "'loss' is in no formula"),
        ("--fn-cost loss --unknown loss", "Write it like loss=0.4:0.75"),
        ("--fn-cost loss --unknown loss=1 --unknown loss=2", "'loss' twice"),
        ("--fn-cost loss --unknown loss=2:1", "lower end first"),
        ("--fn-cost 2 --cost-table three.txt", "--fn-cost cannot go with a cost table"),
        ("--cost-table missing.csv", "missing.csv"),
        ("--cost-table three.txt --report three.txt", "three.txt"),
        ("--cost-table two.txt --unknown loss=1 --method cisvm", "Use --method auto"),
        (f"{FORMULAS} --method path", "Use --method auto or --method cssvm"),
        ("--prevalence ok=0.5 --prevalence frod=0.5", "the classes are 'fraud', 'ok'"),
    ],
)
def test_bad_costs_are_refused_before_training(cli, flags, message):
    told = cli(f"{FIT} --positive fraud {flags}", status=2).stderr
    assert message in told and "Training" not in told


def test_a_class_that_the_table_lacks_is_named(cli):
    told = cli("fit three.csv --target outcome --cost-table two.txt --unknown loss=1", status=2)
    assert "no cost for the class 'abuse'" in told.stderr


@pytest.mark.parametrize("formula", ["open('ran', 'w')", "(" * 500 + "1", "loss*loss"])
def test_a_formula_in_a_model_file_is_checked_and_never_run(cli, formula):
    cli(f"{FIT} --positive fraud {FORMULAS} --method cssvm --C 1 --gamma 1 --model m --no-estimate")
    with zipfile.ZipFile("m") as old, zipfile.ZipFile("edited", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"loss*amount", formula.encode()))
    with pytest.raises(cs.InputError, match="edited"):
        cs.load("edited")
    assert not Path("ran").exists()
