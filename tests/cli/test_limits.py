"""Limits and evidence on the command line."""

import io
import tempfile
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import costspan as cs
from tests.oracles import orders

ORDERS = orders(400).with_columns(
    old=pl.when(pl.col("amount") > 500).then(pl.lit("FRAUD ")).otherwise(pl.lit("ok")),
    risk=pl.col("amount").log(),
)
FIT = "fit orders.csv --target outcome --positive fraud --ignore old"
COSTS = "--fn-cost loss*amount --fp-cost 20:40 --unknown loss=0.4:0.8"


@pytest.fixture(autouse=True)
def files(cli, light_recipe):
    ORDERS.write_csv("orders.csv")


def table_of(result):
    return pl.read_csv(io.StringIO(result.stdout), schema_overrides={"order_id": pl.String})


def test_a_count_is_for_the_whole_file_in_batches_and_from_standard_input(
    cli, batches_of, tmp_path, monkeypatch
):
    told = cli(f"{FIT} {COSTS} --capacity 25 --criterion regret --model m --no-estimate").stderr
    assert "Capacity: at most 25 rows are flagged." in told
    expected = cs.load("m").decide(ORDERS)
    assert (expected["prediction"] == "fraud").sum() == 25
    batches_of(14)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    for source, stdin in (("orders.csv", None), ("-", Path("orders.csv").read_bytes())):
        found = table_of(cli(f"predict m {source} --keep order_id", stdin=stdin))
        assert found["order_id"].equals(ORDERS["order_id"])
        for name in ("prediction", "depends_on_cost"):
            assert found[name].equals(expected[name])
        assert found["score"].to_list() == pytest.approx(expected["score"].to_list())
    assert not list(scratch.iterdir())

    assert "Flagged 7 of 400" in cli("predict m orders.csv --capacity fraud=7").stderr
    share = table_of(cli("predict m orders.csv --capacity 10%"))["prediction"] == "fraud"
    assert share.mean() == pytest.approx(0.1, abs=0.03)
    assert (
        "Fit again with this promise"
        in cli("predict m orders.csv --min-recall 0.9", status=2).stderr
    )


def test_the_estimate_has_the_limits_and_what_they_cost(cli):
    limits = "--capacity 700 --volume 800 --min-recall 80% --confidence 0.9"
    found = cli(f"{FIT} {limits} --model m --json")["estimate"]
    assert found["limits"] == {"capacity": 700, "min_recall": 0.8, "confidence": 0.9}
    assert found["totals"]["cost"] == pytest.approx(800 * found["central"]["cost"])
    assert found["value_of_one_more"] == 0 and found["price_of_promise"] > 0
    assert found["recall_ci"][0] < found["recall"] < found["recall_ci"][1]
    assert found["calibration"].keys() == {"brier", "slope", "intercept"}
    assert found["net_benefit"][0].keys() == {"threshold", "model", "flag_all"}
    assert (cs.load("m")[-1].volume, cs.load("m")[-1].min_recall) == (800, 0.8)
    error = cli("evaluate m orders.csv --capacity 10", status=2).stderr
    assert "--min-recall 0.8 and --capacity 10 cannot both hold" in error


def test_segments_and_another_system(cli):
    asked = "--by channel --by age:30,45 --against risk"
    found = cli(f"{FIT} --fn-cost 4 {asked} --model m --report r.html --json")
    assert "risk" not in found["features"] and "channel" in found["features"]
    segments = pl.DataFrame(found["estimate"]["segments"])
    assert segments["segment"].to_list() == [
        *("shop", "téléphone", "web"),
        *("under 30", "30 to under 45", "45 and over", "(missing)"),
    ]
    assert segments.group_by("column").agg(pl.col("rows").sum())["rows"].to_list() == [400, 400]
    against, central = found["estimate"]["against"], found["estimate"]["central"]
    assert (against["column"], against["read_as"]) == ("risk", "scores")
    assert against["difference"] == pytest.approx(against["their_cost"] - central["cost"])
    page = Path("r.html").read_text(encoding="utf-8")
    assert all(
        text in page
        for text in (
            "By age",
            "from the system &#39;risk&#39; to",
            "Its scores",
            "Decision curve",
            "Brier",
        )
    )
    assert "as possibly 'fraud'" in unescape(page) and "(the other system's column)" in unescape(
        page
    )

    wrong = (ORDERS["old"] == "ok") != (ORDERS["outcome"] == "ok")
    cost = np.mean(wrong.to_numpy() * np.where(ORDERS["outcome"] == "ok", 1, 4))
    found = cli("evaluate m orders.csv --against old --json")["estimate"]["against"]
    assert (found["read_as"], found["their_cost"]) == ("decisions", pytest.approx(cost))
    shown = cli("evaluate m orders.csv --against old --by channel --group channel")
    assert (
        "Switching from the system 'old' to the model would" in shown.stdout
        and "téléphone" in shown.stdout
    )
    assert "use --by in place of --group" in shown.stderr


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--capacity 1.000", "is no count or share"),
        ("--capacity lots", "is no count or share"),
        ("--capacity 120%", "Give a count of rows"),
        ("--capacity 1 --capacity fraud=2", "Name each one's action"),
        ("--capacity frod=5", "Did you mean 'fraud'"),
        ("--min-recall 95", "Give a share between 0 and 1"),
        ("--min-recall high", "is not a share"),
        ("--min-recall 0.999", "needs 2,995 rows of the class 'fraud'"),
        ("--volume 0", "Give a whole number"),
        ("--capacity 5 --method cisvm", "--capacity does not apply to --method cisvm"),
        ("--by chanel", "Did you mean 'channel'"),
        ("--by age:young", "numbers to cut it at"),
        ("--by channel:3", "is not a number"),
        ("--by channel --no-estimate", "cannot go with --no-estimate"),
        ("--against outcome", "is the target"),
        ("--against age", "needs a value in every row"),
        ("--against channel", "but the costs are for the actions"),
    ],
)
def test_bad_flags_are_refused_before_training(cli, flags, message):
    assert message in cli(f"{FIT} {flags} --model m", status=2).stderr
    assert not Path("m").exists()


def test_an_svm_takes_a_volume_but_no_limit(cli):
    found = cli(f"{FIT} --method cssvm --C 1 --gamma 0.1 --volume 50 --model m --json")
    assert found["estimate"]["volume"] == 50
    for command in ("predict", "evaluate"):
        assert (
            "Fit with --method auto" in cli(f"{command} m orders.csv --capacity 5", status=2).stderr
        )
