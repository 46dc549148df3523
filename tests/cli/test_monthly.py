"""The monthly routine: the list to hand on, the record of the actions, and replacing a model."""

import hashlib
import re
import zipfile
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from python_calamine import CalamineWorkbook

import costspan as cs
from costspan.estimators.fitted_model import FittedModel
from costspan.io import workbook
from tests.oracles import customers

pytestmark = pytest.mark.usefixtures("light_recipe")
JOB = """
model = "churn.costspan"
target = "left"
observed_under = "skip"
unit = "$"
[cost_table]
skip = { 1 = "12 * fee", 0 = 0 }
call = { 1 = "60 + (1 - works) * 12 * fee", 0 = 60 }
[unknowns]
works = [0.3, 0.5]
"""
RECORD = "--taken prediction --chance chance --recommended recommended"


@pytest.fixture
def job(cli):
    """Runs a command with the job file, after training its model on a month without calls."""
    Path("job.toml").write_text(JOB)
    X, y, _ = customers(1500)
    X.with_columns(left=y).write_csv("first.csv")

    def run(line, *more, **keywords):
        return cli(f"{line} --job job.toml", *more, **keywords)

    run("fit first.csv --no-estimate")
    return run


def play_month(job, month, slopes=(1.5, -1.0), count=1500):
    """Decide with a control group, make the calls, and return the decisions with the outcomes."""
    X, y, _ = customers(count, month, slopes)
    X.write_csv("new.csv")
    job(f"predict new.csv --control 25% --seed {month} --keep a --keep b --keep fee --out list.csv")
    listed = pl.read_csv("list.csv")
    stays = (listed["prediction"] == "call").to_numpy() & (
        np.random.default_rng([1, month]).random(count) < 0.4
    )
    return listed.with_columns(left=np.where(stays, 0, y))


@pytest.mark.slow
def test_twelve_months_keep_the_model_through_broken_labels_and_replace_it_after_a_change(job):
    broken, changed, months, replaced, verdicts = 4, 8, [], [], {}
    for month in range(1, 13):
        done = play_month(job, month, slopes=(1.5, -1.0) if month < changed else (-0.3, 2.0))
        if month == broken:  # The outcomes were joined to the wrong customers.
            done = done.with_columns(pl.col("left").shuffle(seed=0))
        done.write_csv("done.csv")
        estimate = job(f"evaluate done.csv {RECORD} --json")["estimate"]
        verdicts[month] = estimate["verdict"]
        months.append(done)
        pl.concat(months[-2:]).write_csv("recent.csv")
        before = Path("churn.costspan").read_bytes()
        refit = f"fit recent.csv {RECORD} --against-model churn.costspan --only-if-better"
        result = job(refit, status=(0, 3))
        assert (Path("churn.costspan").read_bytes() == before) == (result.exit_code == 3)
        replaced += [month] * (result.exit_code == 0)
    assert changed in replaced and broken not in replaced
    alarms = {month for month in verdicts if verdicts[month] != "use"}
    assert alarms - {changed + 1} == {broken, changed}  # That model has learned from both worlds.
    final = cs.load("churn.costspan")
    assert final.metadata_["features"] == ["a", "b", "fee"] and final.metadata_["verdict"] == "use"
    later, _, chance = customers(5000, 99, (-0.3, 2.0))
    assert np.abs(final.predict_proba(later)[:, 1] - chance).mean() < 0.07


def test_the_effect_is_printed_as_a_flag_that_works_and_equals_pythons(job):
    (done := play_month(job, 1)).write_csv("done.csv")
    text = job(f"evaluate done.csv {RECORD} --report r.html").stdout
    (flag,) = re.findall(r"--unknown works=[\d.]+:[\d.]*\d", text)
    assert "works is 0." in job(f"predict new.csv {flag}").stderr
    assert "Control group: " in text and "What the actions did" in Path("r.html").read_text("utf-8")
    past = {"taken": done["prediction"], "chance": done["chance"]}
    expected = cs.evaluate(cs.load("churn.costspan"), done, done["left"], **past)
    found = job(f"evaluate done.csv {RECORD} --json")["estimate"]
    assert found["effects"] == expected.effects.to_dicts()
    assert found["central"]["cost"] == pytest.approx(expected.central.cost)
    assert "If one has, give --taken" in job("evaluate done.csv").stderr


@pytest.mark.slow
@pytest.mark.parametrize("filler", [None, "refused"])
def test_refused_loans_need_no_label_in_any_command(cli, filler):
    X, y, _ = customers(400)
    is_approved = np.arange(400) % 3 > 0
    label = [
        ("bad" if bad else "good") if own else filler
        for bad, own in zip(y, is_approved, strict=True)
    ]
    action = np.where(is_approved, "Good", "bad")
    X.with_columns(
        action=action, chance=np.where(is_approved, 2 / 3, 1 / 3), y=pl.Series(label)
    ).write_csv("l.csv")
    flags = "l.csv --target y --positive bad --taken action --chance chance --observed-under good"
    fitted = cli(f"fit {flags} --fn-cost 3 --model m --predictions p.csv --json")
    assert fitted["rows"] == 400 and sum(fitted["classes"].values()) == is_approved.sum()
    assert fitted["features"] == ["a", "b", "fee"] and fitted["estimate"]["effects"] is None
    assert np.array_equal(pl.read_csv("p.csv")["label"].is_null(), ~is_approved)
    nothing = pytest.approx(3 * y[is_approved].mean())
    for line in (
        "evaluate m l.csv --taken action --chance chance",
        f"scores {flags} --score a --fn-cost 3",
    ):
        assert cli(f"{line} --json")["estimate"]["doing_nothing"]["cost"] == nothing
    assert "auto" in cli(f"compare {flags} --method auto --splits 2 --json")["methods"]
    assert cli(f"roc {flags} --json")["auc"]["both"] > 0.7


def test_one_chance_may_be_given_for_all_rows_and_faults_name_their_lines(job):
    X, y, _ = customers(200, 1)
    rows = X.with_columns(left=y, got=np.tile(["skip", "call"], 100), p=0.5)
    rows.write_csv("test.csv")
    found = [job(f"evaluate test.csv --taken got --chance {own} --json") for own in ("p", "50%")]
    assert found[0]["estimate"]["effects"] == found[1]["estimate"]["effects"] is not None
    for column, value, message in (
        ("p", 1.5, "--chance is 1.5"),
        ("got", "cal", "--taken is 'cal'"),
    ):
        rows.with_columns(rows[column].scatter(4, value)).write_csv("bad.csv")
        for command in ("evaluate", "fit"):
            told = job(f"{command} bad.csv --taken got --chance p", status=2).stderr
            assert f"In line 6 of bad.csv, {message}" in told


@pytest.mark.slow
def test_only_if_better_needs_a_verdict_and_says_when_it_compares_with_no_model(job):
    before = Path("churn.costspan").read_bytes()
    told = job("fit first.csv --only-if-better --against-model churn.costspan", status=3).stderr
    assert "Add later rows" in told and "churn.costspan is as it was" in told
    pl.read_csv("first.csv").with_columns(pl.col("left").shuffle(0)).write_csv("broken.csv")
    for command in ("fit", "scores --score a"):
        result = job(f"{command} broken.csv --only-if-better", status=3)
        assert "add --against-model churn.costspan" in result.stderr and "Do not" in result.stdout
    assert (
        "needs the estimate" in job("fit first.csv --only-if-better --no-estimate", status=2).stderr
    )
    refused = job(
        "fit first.csv --model m --against-model churn.costspan --report churn.costspan", status=2
    )
    assert "also an input" in refused.stderr and Path("churn.costspan").read_bytes() == before


def test_monitor_can_fail_on_a_shift(job):
    X = customers(1000, 1)[0]
    X.write_csv("same.csv")
    X.with_columns(pl.col("a") + 1).write_csv("moved.csv")
    job("monitor same.csv --fail-on-shift")
    assert job("monitor moved.csv --json")["status"] == "shifted"
    assert '"shifted"' in job("monitor moved.csv --fail-on-shift --json", status=3).stdout


@pytest.mark.slow
@pytest.mark.usefixtures("all_cores")
def test_a_model_says_where_it_came_from_and_equal_fits_give_equal_files(job, cli):
    estimate = job("fit first.csv --capacity call=90 --json")["estimate"]
    job(f"fit {Path('first.csv').resolve()} --capacity call=90 --model again --jobs 1")
    assert Path("again").read_bytes() == Path("churn.costspan").read_bytes()
    found = cli("inspect again --json")
    assert found.items() >= cs.load("again").metadata_.items()
    assert (found["data_name"], found["data_rows"]) == ("first.csv", 1500)
    assert found["data_hash"] == hashlib.sha256(Path("first.csv").read_bytes()).hexdigest()
    assert (found["verdict"], found["cost"]) == (estimate["verdict"], estimate["central"]["cost"])
    assert found["versions"]["costspan"] == cs.__version__
    text = cli("inspect again").stdout
    assert "verdict 'use'" in text and "at most 90 rows get 'call'" in text
    cs.save(cs.load("again").with_costs(capacity={"call": 5}), "changed")
    text = cli("inspect changed").stdout
    assert "none is saved" in text and "at most 5 rows" in text and "first.csv" in text


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parents[1].glob("io/version_*/*.costspan")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_inspect_opens_every_released_model(cli, path):
    has_estimate = path.stem == "command" and path.parent.name not in ("version_1", "version_2")
    assert ("verdict 'use'" if has_estimate else "none is saved") in cli(
        "inspect", str(path)
    ).stdout


def test_the_list_has_the_rows_of_one_action_by_falling_gain(job, batches_of):
    batches_of(200)
    job("predict first.csv --keep a --control 10% --seed 1 --out all.csv")
    told = job("predict first.csv --keep a --control 10% --only CALL --sort --out list.csv").stderr
    (seed,) = re.findall(r"--seed \d+", told)
    job(f"predict first.csv --keep a --control 10% {seed} --out all.csv")
    called = pl.read_csv("all.csv").filter(prediction="call").sort("gain", descending=True)
    assert pl.read_csv("list.csv").equals(called) and f"The {len(called)} listed rows" in told
    assert "Did you mean 'call'" in job("predict first.csv --only cal", status=2).stderr
    for name in ("none.csv", "none.parquet", "none.xlsx"):
        job(f"predict first.csv --only call --capacity call=0 --out {name}")
    assert pl.read_parquet("none.parquet").shape == pl.read_csv("none.csv").shape == (0, 7)
    assert len(cells_of("none.xlsx")) == 1


def cells_of(path):
    return (
        CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    )


def test_a_workbook_keeps_text_as_text_and_rounds_only_on_display(job):
    texts = ["00123", "=1+1", "{=A1}", "1e5", "http://example.org", "12/3"]
    rows = customers(6, 1)[0].with_columns(code=pl.Series(texts))
    rows.write_csv("rows.csv")
    job("predict rows.csv --keep code --keep fee --out list.xlsx")
    header, *lines = cells_of("list.xlsx")
    found = dict(zip(header, map(list, zip(*lines, strict=True)), strict=True))
    assert found["code"] == texts and found["fee"] == rows["fee"].to_list()
    assert found["gain"] == pytest.approx(cs.load("churn.costspan").decide(rows)["gain"], rel=1e-14)
    with zipfile.ZipFile("list.xlsx") as book:
        assert b"<f" not in book.read("xl/worksheets/sheet1.xml")
        assert b'formatCode="0.000"' in book.read("xl/styles.xml")
    typed = {"id": 2**60, "n": 7, "day": date(2024, 1, 2), "old": date(1850, 1, 2)}
    typed["at"] = datetime(2024, 1, 2, 3, tzinfo=UTC)
    rows.with_columns(**typed).write_parquet("rows.parquet")
    job("predict rows.parquet --out list.xlsx", *(f"--keep={name}" for name in typed))
    *cells, at = cells_of("list.xlsx")[1][:5]
    assert cells == [str(2**60), 7, date(2024, 1, 2), "1850-01-02"] and at.endswith("+00:00")


def test_what_a_sheet_cannot_hold_is_refused(job, monkeypatch):
    customers(1, 1)[0].with_columns(note=pl.lit("x" * 40_000)).write_csv("long.csv")
    assert "more text" in job("predict long.csv --keep note --out l.xlsx", status=2).stderr
    monkeypatch.setattr(workbook, "MOST_ROWS", 1000)
    job("predict first.csv --only call --out short.xlsx")
    assert (
        "1,000 rows of a sheet"
        in job("predict - --out l.xlsx", status=2, stdin=Path("first.csv").read_bytes()).stderr
    )
    monkeypatch.delattr(FittedModel, "score")
    assert "1,000 rows of a sheet" in job("predict first.csv --out l.xlsx", status=2).stderr
    assert not Path("l.xlsx").exists()
