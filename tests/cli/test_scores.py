"""From a file of another model's scores to tomorrow's decisions."""

import re
from io import StringIO
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import costspan as cs
from tests.oracles import logistic_rows

SCORES = "scores today.csv --target outcome --positive bad"


def loans(seed, count=600):
    X, y, chance = logistic_rows(count, seed)
    return pl.DataFrame({
        "loan": np.arange(count),
        "pd": chance,
        "points": (600 - 40 * np.log(chance / (1 - chance))).round(),
        "amount": np.exp(6 + X[:, 3] / 2).round(2),
        "region": np.where(X[:, 2] > 0, "north", "south"),
        "outcome": np.where(y, "bad", "good"),
    })  # fmt: skip


TOMORROW = loans(1)


@pytest.fixture(autouse=True)
def files(cli):
    loans(0).write_csv("today.csv")
    TOMORROW.select("pd", "points", "amount").write_csv("tomorrow.csv")
    Path("costs.csv").write_text(
        "action,good,bad\nlend,0,loss * amount\nrefer,20,20\nrefuse,0.2 * amount,0\n"
    )


def decided(cli, *flags):
    return pl.read_csv(StringIO(cli("predict m.costspan tomorrow.csv", *flags).stdout))


def test_one_command_gives_a_table_a_capacity_evidence_a_report_and_a_model(cli):
    found = cli(
        f"{SCORES} --score pd --cost-table costs.csv --unknown loss=0.4:0.75 --capacity refer=50 "
        "--by region --against points --report r.html --model m.costspan --json"
    )
    assert found["threshold"] is None and found["estimate"]["beats_constant"]
    assert len(found["estimate"]["segments"]) == 2
    assert found["estimate"]["against"]["ci"][0] < 0 < found["estimate"]["against"]["ci"][1]
    assert "north" in Path("r.html").read_text()
    assert (decided(cli, "--reasons", "1")["prediction"] == "refer").sum() == 50

    assert cli("monitor m.costspan tomorrow.csv --json")["shifted"] == []
    TOMORROW.with_columns(pl.col("pd").sqrt()).write_csv("tomorrow.csv")
    assert cli("monitor m.costspan tomorrow.csv --json")["shifted"] == ["pd"]


@pytest.mark.slow
@pytest.mark.parametrize("score", ["pd", "points"])
@pytest.mark.parametrize("limit", ["", "--min-recall 95%", "--capacity 20% --prevalence 0.2"])
def test_the_printed_threshold_is_that_of_the_saved_model(cli, score, limit):
    line = f"{SCORES} --score {score} --fn-cost 2:6 {limit} --model m.costspan"
    found = cli(f"{line} --json")
    assert found["reversed"] == (score == "points")
    sign = -1 if found["reversed"] else 1
    flagged = sign * TOMORROW[score] >= sign * found["threshold"]
    assert (decided(cli)["prediction"] == "bad").to_list() == flagged.to_list()
    if not limit:
        bound, printed = re.search(r"is at (least|most) ([\d.]+)\.", cli(line).stdout).groups()
        assert bound == ("most" if found["reversed"] else "least")
        assert float(printed) == pytest.approx(found["threshold"], rel=1e-5)


def test_python_gives_the_same_threshold_and_estimate(cli):
    found, today = cli(f"{SCORES} --score pd --fn-cost 2:6 --min-recall 0.9 --json"), loans(0)
    profile, estimate = cs.evaluate_scores(
        today["outcome"], today["pd"], fn_cost=(2, 6), pos_label="bad", min_recall=0.9
    )
    assert (profile.threshold, profile.central.cost) == (
        found["threshold"],
        found["in_sample"]["cost"],
    )
    assert estimate.central.cost == found["estimate"]["central"]["cost"]


def test_probabilities_need_no_target(cli):
    line = "scores tomorrow.csv --score pd --no-calibrate --positive bad --fn-cost 3"
    assert "whose pd is at least 0.25." in cli(f"{line} --model m.costspan").stdout
    assert (decided(cli)["prediction"] == "bad").to_list() == (TOMORROW["pd"] > 0.25).to_list()
    assert "without --target" in cli(f"{line} --report r.html", status=2).stderr
    refused = cli("scores tomorrow.csv --score points --no-calibrate", status=2).stderr
    assert "line 2" in refused and "without --no-calibrate" in " ".join(refused.split())


def test_a_missing_score_is_named_by_its_line(cli, batches_of):
    cli(f"{SCORES} --score pd --model m.costspan")
    TOMORROW.with_columns(TOMORROW["pd"].scatter(400, None)).write_csv("tomorrow.csv")
    batches_of(100)
    assert "line 402" in cli("predict m.costspan tomorrow.csv", status=2).stderr
