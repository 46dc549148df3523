"""The table, the page and the repr of an estimate; and ``evaluate``."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, ShuffleSplit

import costspan as cs
from tests.oracles import logistic_rows, orders

X, Y, _ = logistic_rows(200)
FIT = "fit orders.csv --target outcome --positive fraud --fn-cost 2:6"


def calibrated(**settings):
    return cs.CostThresholdClassifier(LogisticRegression(), **{"fn_cost": (2, 6)} | settings)


def test_predictions_are_each_folds_decisions_in_row_order():
    frame = pd.DataFrame(X, index=[f"r{k}" for k in range(200)])
    folds = KFold(4, shuffle=True, random_state=0)
    estimate = cs.estimate_cost(calibrated(), frame, Y, cv=folds)
    expected = pd.concat(
        calibrated()
        .fit(X[train], Y[train])
        .decide(frame.iloc[test])
        .assign(row=test, fold=k, label=Y[test])
        for k, (train, test) in enumerate(folds.split(X))
    ).sort_values("row")
    first = ["row", "fold", "label"]
    pd.testing.assert_frame_equal(estimate.predictions, expected[[*first, *expected.columns[:-3]]])
    assert estimate.held_out.probability == pytest.approx(expected["probability"].to_numpy())
    assert np.array_equal(estimate.held_out.positive, Y == 1)


def test_a_row_that_is_tested_twice_is_listed_twice_and_counts_once():
    once, often = (
        cs.estimate_cost(
            LogisticRegression(), X, Y, cv=ShuffleSplit(n, test_size=0.5, random_state=0)
        )
        for n in (2, 40)
    )
    table = often.predictions
    assert isinstance(table, pl.DataFrame) and table.shape == (4000, 5) and table["row"].is_sorted()
    assert np.ptp(often.central.ci) > 0.6 * np.ptp(once.central.ci)


def test_folds_read_the_columns_as_the_whole_does():
    # A fold sees only part of the counter, which here gives the label away, and maybe not the gap.
    y = np.arange(200) >= 100
    frame = pl.DataFrame({"n": np.arange(200), "x": [None, *X[1:, 0]]})
    estimate = cs.estimate_cost(cs.CSSVM(C=1, gamma=1), frame, y, cv=2)
    assert estimate.central.cost > 0.3


def test_compare_and_roc_take_a_raw_frame():
    frame, y = orders().drop("outcome"), orders()["outcome"]
    given = {"pos_label": "fraud", "preprocessor": cs.TableEncoder()}
    assert cs.compare([], frame, y, n_splits=2, pos_label="fraud").costs["svm"] == pytest.approx(
        cs.compare([], frame, y, n_splits=2, **given).costs["svm"]
    )
    assert cs.asymmetry_roc(frame, y, pos_label="fraud").both.auc > 0.8


def test_python_gives_what_the_command_line_gives(cli, light_recipe):
    orders().write_csv("orders.csv")
    printed = cli(f"{FIT} --model cli.costspan --report cli.html --predictions rows.csv --json")
    for frame in (pd.read_csv("orders.csv"), cs.read_table("orders.csv")):
        y = frame["outcome"]
        frame = (
            frame.drop(columns="outcome")
            if isinstance(frame, pd.DataFrame)
            else frame.drop("outcome")
        )
        cs.save(
            cs.CostSpanClassifier(fn_cost=(2, 6), pos_label="fraud").fit(frame, y),
            "python.costspan",
        )
        estimate = cs.estimate_cost(cs.load("python.costspan"), frame, y)
        assert estimate.central.cost == printed["estimate"]["central"]["cost"]

    assert_frame_equal(estimate.predictions, pl.read_csv("rows.csv"))
    estimate.to_html("python.html")
    pages = [Path(f"{name}.html").read_text() for name in ("python", "cli")]
    assert len({page.partition("</h1>")[2].partition("What went in")[0] for page in pages}) == 1
    for name in ("python.costspan", "cli.costspan"):
        written = pl.read_csv(io.StringIO(cli(f"predict {name} orders.csv --fn-cost 3:30").stdout))
        assert_frame_equal(cs.load("python.costspan").with_costs((3, 30)).decide(frame), written)
        assert_frame_equal(cs.load("cli.costspan").with_costs((3, 30)).decide(frame), written)


@pytest.mark.parametrize(
    "command",
    [f"{FIT} --method cssvm", "evaluate m orders.csv", "scores orders.csv --score amount"],
)
def test_written_predictions_number_the_rows_of_the_file(cli, command):
    table = orders().with_columns(pl.when(pl.int_range(120) % 10 > 0).then("outcome"))
    table.write_csv("orders.csv")
    cli(f"{FIT} --method cssvm --no-estimate --model m")
    cli(f"{command} --target outcome --positive fraud --predictions rows.parquet")
    written = pl.read_parquet("rows.parquet")
    assert len(written) == 108 and written["label"].equals(table["outcome"][written["row"]])


@pytest.mark.parametrize("method", ["auto", "cssvm"])
@pytest.mark.parametrize(("flags", "keywords"), [("", {}), ("--fn-cost 20", {"fn_cost": 20})])
def test_evaluate_is_the_command(cli, light_recipe, method, flags, keywords):
    orders().write_csv("orders.csv")
    cli(f"{FIT} --method {method} --weight amount --prevalence 0.1 --no-estimate --model m")
    later = orders(seed=5).with_columns(pl.col("outcome").str.to_uppercase())
    later.write_csv("later.csv")
    printed = cli(f"evaluate m later.csv {flags} --json")["estimate"]
    estimate = cs.evaluate(cs.load("m"), later, later["outcome"], **keywords)
    assert [estimate.central.cost, *estimate.central.ci] == pytest.approx(
        [printed["central"]["cost"], *printed["central"]["ci"]]
    )
    assert (
        estimate.central.cost
        > 50
        * cs.evaluate(
            cs.load("m"), later, later["outcome"], sample_weight=1, **keywords
        ).central.cost
    )


def test_evaluate_decides_anew_where_it_can():
    model, (later, y, _) = calibrated().fit(X, Y), logistic_rows(300, seed=1)
    flagged = model.predict_proba(later)[:, 1] > 1 / 21
    assert cs.evaluate(model, later, y, fn_cost=20).central.cost == pytest.approx(
        np.mean(np.where(y, 20 * ~flagged, flagged))
    )
    svm = cs.CSSVM(C=1, gamma=0.2).fit(X, Y)
    with pytest.warns(cs.CostSpanWarning, match="only their price changes"):
        assert np.array_equal(
            cs.evaluate(svm, later, y, fn_cost=20).held_out.flagged, svm.predict(later)
        )


def test_evaluate_refuses_an_unfitted_model_and_unknown_labels():
    with pytest.raises(NotFittedError):
        cs.evaluate(calibrated(), X, Y)
    with pytest.raises(cs.InputError, match="y holds 2, but the model knows 0, 1"):
        cs.evaluate(calibrated().fit(X, Y), X, Y + 1)


def test_results_print_in_a_line_and_show_in_a_notebook(light_recipe):
    estimate = cs.estimate_cost(calibrated(), X, Y)
    results = [
        estimate,
        estimate.held_out,
        estimate.profile,
        estimate.profile.envelope,
        cs.compare([], X, Y, n_splits=2),
        cs.asymmetry_roc(X, Y),
        cs.svm_path(X, Y),
        cs.linear_path(X, Y),
        cs.CostSpanClassifier().fit(X, Y).blend_,
    ]
    assert [text for text in map(repr, results) if len(text) > 160 or " at 0x" in text] == []
    assert f"{estimate.central.cost:.4g} per row" in repr(estimate)
    assert f"Its decisions cost {estimate.central.cost:.3f} per case" in estimate._repr_html_()
