import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import costspan
from costspan.io.cost_text import parse_cost
from tests.oracles import orders

FIT = "fit orders.csv --target outcome --positive fraud --fn-cost 2:6"
QUICK = f"{FIT} --method cssvm --C 1 --gamma 0.1"
TABLE = orders()


@pytest.fixture(autouse=True)
def files(cli, light_recipe):
    TABLE.write_csv("orders.csv")


def table_of(result):
    return pl.read_csv(io.StringIO(result.stdout), infer_schema=False)


@pytest.mark.parametrize("method", ["auto", "cisvm", "cssvm", "codis", "path"])
def test_fit_predict_and_evaluate_agree(cli, method):
    fitted = cli(f"{FIT} --method {method} --model m --json")
    assert (fitted["rows"], fitted["positives"], fitted["method"]) == (
        120,
        (TABLE["outcome"] == "fraud").sum(),
        method,
    )
    assert fitted["features"] == ["placed", "amount", "age", "channel"]
    assert [fitted["estimate"][point]["fn_cost"] for point in ("low", "central", "high")] == [
        2,
        4,
        6,
    ]

    predicted = table_of(cli("predict m orders.csv --keep order_id"))
    details = ["probability", "break_even_ratio", "depends_on_cost", "expected_cost", "gain"]
    extra = details * (method == "auto")
    assert predicted.columns == ["order_id", "prediction", "score", *extra]
    assert predicted["order_id"].equals(TABLE["order_id"])
    assert predicted["prediction"].to_list() == costspan.load("m").predict(TABLE).tolist()
    flagged, positive = (
        (predicted["score"].cast(float) > 0).to_numpy(),
        (TABLE["outcome"] == "fraud").to_numpy(),
    )
    assert np.array_equal(flagged, predicted["prediction"] == "fraud")
    cost = np.mean(4 * (positive & ~flagged) + (flagged & ~positive))
    assert cli("evaluate m orders.csv --json")["estimate"]["central"]["cost"] == pytest.approx(cost)


def test_a_run_is_repeatable_for_any_jobs(cli):
    assert cli(f"{FIT} --json --jobs 1 --model a") == cli(f"{FIT} --json --jobs 2 --model b")
    assert Path("a").read_bytes() == Path("b").read_bytes()


def test_weights_give_money_per_row_and_evaluate_remembers_them(cli):
    line = "fit orders.csv --target outcome --positive fraud --fn-cost 0.4:0.8 --fp-cost 0.05:0.12"
    estimate = cli(f"{line} --weight amount --model m --json")["estimate"]
    flag_all = 0.085 * TABLE.filter(outcome="ok")["amount"].sum() / 120
    assert estimate["central"]["constant_cost"] == pytest.approx(flag_all)
    assert cli("evaluate m orders.csv --json")["estimate"]["central"][
        "constant_cost"
    ] == pytest.approx(flag_all)
    assert cli("evaluate m orders.csv --fp-cost 0.17 --json")["estimate"]["central"][
        "constant_cost"
    ] == pytest.approx(2 * flag_all)


def test_groups_time_and_prevalence(cli):
    fitted = cli(f"{FIT} --group order_id --time placed --prevalence 0.02 --json")
    assert (fitted["ignored"]["placed"], fitted["ignored"]["order_id"]) == (
        "time column",
        "group column",
    )
    assert fitted["estimate"]["scheme"].startswith("forward in time")
    assert fitted["estimate"]["central"]["constant_cost"] == pytest.approx(0.08)


def test_a_useless_model_is_said_first(cli):
    assert cli(f"{QUICK} --fn-cost 500").stdout.startswith("Do not use the model.")


def test_costs_are_echoed_and_a_lone_small_one_is_queried(cli):
    notices = cli(f"{QUICK} --fn-cost 0.2:0.6 --no-estimate").stderr
    assert "0.2 to 0.6 (centre 0.4)" in notices and "--fp-cost is at its default" in notices


def test_cost_forms():
    Path("costs.txt").write_text("cost\n4\n9\n14\n")
    texts = ["9", "5:13", "uniform:5:13", "normal:9:1", "triangular:5:8:14", "samples:costs.txt"]
    assert [costspan.CostSpan(parse_cost(text, "")).fn.centre for text in texts] == pytest.approx(
        [9] * 6
    )


def test_predict_streams_any_layout_of_the_rows(cli, batches_of):
    cli(f"{QUICK} --model m --no-estimate")
    expected = table_of(cli("predict m orders.csv"))["score"].cast(float).to_numpy()
    batches_of(14)
    reordered = TABLE.select("channel", "age", "amount", "placed", extra=1).write_csv(separator=";")
    for stdin, rows in (
        (reordered, 120),
        (TABLE.drop("outcome").write_csv(include_header=False), 120),
        (TABLE[:1].write_csv(), 1),
    ):
        assert table_of(cli("predict m -", stdin=stdin))["score"].cast(
            float
        ).to_numpy() == pytest.approx(expected[:rows])
    cli("predict m orders.csv --out out.parquet")
    assert pl.read_parquet("out.parquet")["score"].to_numpy() == pytest.approx(expected)
    unseen = TABLE.with_columns(channel=pl.lit("post")).write_csv()
    assert "120 in 'channel'" in cli("predict m -", stdin=unseen).stderr


def test_a_late_fault_leaves_the_old_output(cli, batches_of):
    cli(f"{QUICK} --model m --no-estimate")
    batches_of(14)
    Path("out.csv").write_text("old")
    days = ["13/01/2024"] * 40 + ["01/01/2024"] * 40 + ["01/13/2024"] * 40
    stdin = TABLE.with_columns(placed=pl.Series(days)).write_csv()
    assert (
        "earlier rows were read with 'dmy'"
        in cli("predict m - --out out.csv", stdin=stdin, status=2).stderr
    )
    assert Path("out.csv").read_text() == "old"


def test_predict_for_other_costs(cli):
    cli(f"{FIT} --model m --no-estimate")
    usual, dear = (table_of(cli(f"predict m orders.csv {flag}")) for flag in ("", "--fn-cost 30"))
    assert (dear["prediction"] == "fraud").equals(usual["break_even_ratio"].cast(float) < 30)
    cli(f"{QUICK} --model m --no-estimate")
    assert "Fit again" in cli("predict m orders.csv --fn-cost 30", status=2).stderr


def test_formulas_and_escapes_stay_text(cli):
    cells = ["=1+1", "@SUM(A1)", "-2.5", "+"] * 30
    TABLE.with_columns(
        pl.col("outcome").replace("ok", "=ok"), pl.Series("=x\x1b[31m", cells)
    ).write_csv("orders.csv")
    assert "\x1b" not in cli("inspect orders.csv").stdout
    cli(f"{QUICK} --model m --no-estimate")
    predicted = table_of(cli("predict m orders.csv --keep last"))
    assert predicted.columns[0].startswith("'=x")
    assert predicted[:4, 0].to_list() == ["'=1+1", "'@SUM(A1)", "-2.5", "+"]
    assert set(predicted["prediction"]) == {"fraud", "'=ok"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FIT} --model orders.csv", "also an input"),
        (f"{FIT} --model m --report m", "another output"),
        (f"{FIT} --model nowhere/m", "cannot be written"),
        (f"{FIT} --fn-cost 15:5", "--fn-cost '15:5' is not a cost"),
        (f"{FIT} --fn-cost 5-15", "Write a range like 5:15"),
        (f"{FIT} --method svm", "--method='svm' is unknown"),
        (f"{FIT} --method cisvm --criterion regret", "does not apply"),
        (f"{FIT} --prevalence 2", "0.02 for 2%"),
        (f"{FIT} --weight age", "line 8 of orders.csv, column 'age' is empty"),
        (f"{FIT} --weight channel", "is not a number"),
        (f"{FIT} --jobs 0", "--jobs 0"),
        ("fit order.csv --target outcome", "Did you mean 'orders.csv'"),
        ("fit orders.csv", "--target"),
        ("predict orders.csv orders.csv", "not a costspan model"),
    ],
)
def test_bad_input_is_refused_before_training(cli, line, message):
    result = cli(line, status=2)
    assert message in result.stderr
    assert "Training" not in result.stderr and not result.stdout


def test_libsvm_needs_no_flags(cli):
    Path("rows").write_text("".join(f"{k % 2} {1 + k % 2}:1 {5 + k}:0.5\n" for k in range(40)))
    assert cli("fit rows --model m --json")["estimate"]["central"]["cost"] == 0
    assert cli("evaluate m rows --fn-cost 3 --json")["estimate"]["confusion"]["tp"] == 20
    assert table_of(cli("predict m -", stdin="2:1 999:1\n1:1\n"))["prediction"].to_list() == [
        "1",
        "0",
    ]


def test_the_suggested_command_works(cli):
    TABLE.write_csv("orders.csv", separator=";")
    suggestion = cli("inspect orders.csv --ignore age --json")["suggestion"]
    assert (
        suggestion
        == "costspan fit orders.csv --target outcome --positive fraud --fn-cost 5:15 --ignore age"
    )
    assert (
        cli(suggestion.removeprefix("costspan") + " --no-estimate --json")["ignored"]["age"]
        == "left out on request"
    )


def test_scores_gives_the_cost_of_its_threshold_and_the_best_one_at_each_ratio(cli):
    found = cli(
        "scores orders.csv --target outcome --positive fraud --score amount --fn-cost 2:6 "
        "--report r.html --json"
    )
    amount, positive = TABLE["amount"].to_numpy(), (TABLE["outcome"] == "fraud").to_numpy()

    def cost(threshold, ratio):
        flagged = amount >= (np.inf if threshold is None else threshold)
        return np.mean(np.where(flagged, ~positive, ratio * positive))

    assert cost(found["threshold"], 4) == pytest.approx(found["in_sample"]["cost"])
    assert found["threshold_ranges"]
    for best in found["threshold_ranges"]:
        ratio = (best["low_ratio"] + best["high_ratio"]) / 2
        least = min(cost(threshold, ratio) for threshold in [*amount, None])
        assert cost(best["threshold"], ratio) == pytest.approx(least)


def test_compare(cli):
    line = "compare orders.csv --target outcome --positive fraud --fn-cost 2:6 --splits 3"
    methods = cli(f"{line} --json")["methods"]
    assert set(methods) == {
        "auto",
        "cisvm",
        "cssvm",
        "codis",
        "path",
        "svm",
        "flag-all",
        "flag-none",
    }
    assert methods["auto"]["against"]["flag-none"]["by_split"]["wins"] == 3
    assert "Won/tied/lost" in cli(f"{line} --method cisvm").stdout


def test_roc(cli):
    line = "roc orders.csv --target outcome --positive fraud"
    areas = cli(f"{line} --plot roc.png --json")["auc"]
    assert areas["both"] >= max(areas["intercept"], areas["asymmetry"]) > 0.7
    assert Path("roc.png").read_bytes().startswith(b"\x89PNG")
    assert "Best training asymmetry" in cli(f"{line} --loss logistic").stdout
