"""``decide(reasons=)`` and ``predict --reasons``."""

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import costspan as cs
from benchmarks.reasons import middle_action_reasons
from tests.oracles import logistic_rows, orders

X, Y, _ = logistic_rows(600)
FRAME = pl.DataFrame(X.round(3), schema=["risk", "debt", "noise", "other"])
LOANS = FRAME.with_columns(amount=np.random.default_rng(1).integers(50, 151, 600))
LOAN_TABLE = {"approve": {0: 0, 1: 3}, "refuse": {0: 2, 1: 0}, "refer": 0.6}
FIT = "fit orders.csv --target outcome --positive fraud --no-estimate --model m"


def logistic(**settings):
    return cs.CostThresholdClassifier(LogisticRegression(), **settings)


def reasons(decided):
    return [list(filter(None, row)) for row in decided.select("^reason_.*$").iter_rows()]


def first_columns(decided):
    return decided["reason_1"].fill_null("").str.split(" = ").list.first().to_numpy()


def test_reasons_say_why_a_row_is_not_one_of_those_that_get_the_other_action():
    model, rows = logistic(fn_cost=(2, 4)).fit(FRAME, Y), FRAME[:200]
    decided, slopes = model.decide(rows, reasons=2), model.estimator_.coef_[0]
    means = np.array([X[model.predict(FRAME) == action].mean(axis=0) for action in (0, 1)])
    other = decided["rather_than"].to_numpy()
    pushes = (X[:200] - means[other]) * slopes * (1 - 2 * other)[:, None]
    assert (decided["prediction"].to_numpy() != other).all()
    assert decided.columns[-1] == "rather_than"
    assert np.mean(first_columns(decided) == np.take(FRAME.columns, pushes.argmax(axis=1))) > 0.95
    assert_frame_equal(decided.drop("reason_1", "reason_2", "rather_than"), model.decide(rows))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_column_behind_a_middle_action_is_the_first_reason(classes, light_recipe):
    share, count = middle_action_reasons(classes, rows=1500, seed=0)
    assert share >= 0.9 and count > 30


def test_a_referral_has_reasons_against_either_other_action():
    model = logistic(cost_table=LOAN_TABLE).fit(FRAME, Y)
    rows = FRAME.filter(model.predict(FRAME) == "refer")
    costs = model.predict_proba(rows) @ np.array([[0, 3], [2, 0]]).T
    next_best = np.take(["approve", "refuse"], costs.argmin(axis=1))
    assert (model.decide(rows, reasons=1)["rather_than"].to_numpy() == next_best).all()
    for other, sign in ("approve", 1), ("refuse", -1):
        decided = model.decide(rows, reasons=1, rather_than=other)
        usual = FRAME.filter(model.predict(FRAME) == other).mean().row(0, named=True)
        named = [reason.split(" = ") for reason in decided["reason_1"]]
        assert (decided["rather_than"] == other).all() and len(named) > 50
        assert all(sign * (float(value) - usual[name]) > 0 for name, value in named)
    decided = model.decide(FRAME, reasons=1, rather_than="approve")
    assert (decided["rather_than"] != decided["prediction"]).all()


def test_an_action_that_nobody_gets_can_still_be_explained_against():
    model = logistic(cost_table=LOAN_TABLE).fit(FRAME, Y)
    model = model.with_costs(cost_table=LOAN_TABLE | {"refer": 50})
    rows = FRAME.filter(pl.col("risk") > 1.5)
    assert (first_columns(model.decide(rows, reasons=1, rather_than="refer")) == "risk").all()


@pytest.mark.parametrize("types", [{}, {"amount": "ignore"}], ids=["a feature", "only a cost"])
def test_a_cost_column_acts_in_the_same_sum(types):
    loans = FRAME.with_columns(amount=np.geomspace(10, 1000, 600).round())
    model = logistic(fn_cost="amount", fp_cost=100, encoder=cs.TableEncoder(types=types))
    usual = {"risk": -0.3, "debt": 0.0, "noise": 0.0, "other": 0.0, "amount": 100}
    rows = [usual, usual | {"amount": 900}, usual | {"risk": 2.0}]
    decided = model.fit(loans, Y).decide(rows, reasons=1)
    assert decided["prediction"].to_list() == [0, 1, 1]
    assert decided["reason_1"].to_list()[1:] == ["amount = 900 (through the costs)", "risk = 2"]


def test_amounts_that_cannot_be_mixed_still_leave_the_other_reasons():
    loans = FRAME.with_columns(start=pl.int_range(600) % 2, end=1 + pl.int_range(600) % 2)
    model = logistic(fn_cost="2 / (end - start)").fit(loans, Y)
    assert set(first_columns(model.decide(loans.filter(pl.col("risk") > 2), reasons=1))) == {"risk"}


def test_a_monotone_columns_best_value_is_never_a_reason_against(light_recipe):
    """An unknown number of defaults is even safer here than none."""
    rng = np.random.default_rng(0)
    defaults = np.where(rng.random(600) < 0.3, np.nan, rng.poisson(0.4, 600))
    labels = rng.random(600) < expit(2 * X[:, 0] + np.nan_to_num(defaults, nan=-4))
    frame = FRAME.with_columns(defaults=defaults)
    model = cs.CostSpanClassifier(monotone={"defaults": 1}).fit(frame, labels)
    refused = model.decide(frame.filter(defaults=0), reasons=5).filter("prediction")
    assert len(refused) > 50 and not any("defaults = 0" in own for own in reasons(refused))


def test_names_rename_join_and_hide_reasons():
    model, row = logistic().fit(FRAME, Y), [{"risk": 0.3, "debt": 3.0, "noise": 0, "other": 0}]
    assert reasons(model.decide(row, reasons=2)) == [["debt = 3", "risk = 0.3"]]
    for names, expected in (
        ({"Debt": "Your debts"}, ["Your debts", "risk = 0.3"]),
        ({"debt": "Your finances", "risk": "Your finances"}, ["Your finances"]),
        ({"debt": None}, ["risk = 0.3"]),
    ):
        found = model.decide(row, reasons=2, reason_names=names | {"noise": None, "other": None})
        assert reasons(found) == [expected]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("names.csv", 'column,name\namount,"Large, for you"\nage,\n'),
        ("names.json", '{"amount": "Large, for you", "age": null}'),
    ],
)
def test_the_command_takes_the_names_from_a_file(cli, file, text):
    orders().write_csv("orders.csv")
    Path(file).write_text(text)
    cli(f"{FIT} --method cssvm --C 1 --gamma 0.1")
    line = f"predict m orders.csv --reasons 3 --rather-than ok --reason-names {file}"
    written = pl.read_csv(io.StringIO(cli(line).stdout))
    names = {"amount": "Large, for you", "age": None}
    assert_frame_equal(
        written, cs.load("m").decide(orders(), 3, rather_than="ok", reason_names=names)
    )
    assert "Large, for you" in written["reason_1"]
    Path(file).write_text(f"{text}amount,again\n")
    assert file in cli(line, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reasons": 1, "rather_than": "aprove"}, "Did you mean 'approve'"),
        ({"reasons": 1, "reason_names": {"rsik": "Risk"}}, "Did you mean 'risk'"),
        ({"reasons": 1, "reason_names": {"risk": 3}}, "Give text, or None"),
        ({"reasons": 1, "reason_names": ["risk"]}, "Give a dict"),
        ({"rather_than": "approve"}, "none are asked for"),
    ],
)
def test_the_other_action_and_the_names_are_checked(arguments, message):
    with pytest.raises(cs.InputError, match=message):
        logistic(cost_table=LOAN_TABLE).fit(FRAME, Y).decide(FRAME[:1], **arguments)


def test_values_are_as_the_user_wrote_them():
    frame = pl.DataFrame(
        {
            "price": [f"${1000 + 300 * x:,.2f}" for x in X[:, 0]],
            "plan": np.where(X[:, 1] > 0, "Month to Month", "Yearly"),
            "since": (np.datetime64("2024-06-01") + (40 * X[:, 0]).astype(int)).astype(str),
            "age": [None if y and k % 2 else 30 + k % 9 for k, y in enumerate(Y)],
        }
    )
    model = logistic(encoder=cs.TableEncoder()).fit(frame, Y)
    found = reasons(model.decide(frame[:60], reasons=4))
    for own, row in zip(found, frame[:60].to_dicts(), strict=True):
        assert set(own) <= {f"{name} = {cell or '(missing)'}" for name, cell in row.items()}
    said = {reason for own in found for reason in own}
    assert {reason.split()[0] for reason in said} == set(frame.columns)
    assert "age = (missing)" in said
    assert reasons(model.decide(frame.row(7, named=True), reasons=4)) == found[7:8]


def test_a_saved_scaler_is_undone(tmp_path):
    rows = FRAME * 100 + 500
    svm = make_pipeline(StandardScaler(), cs.CSSVM(C=1, gamma=0.1)).fit(rows, Y)
    cs.save(svm, tmp_path / "m")
    model, new = cs.load(tmp_path / "m"), rows[:10]
    for own, row in zip(reasons(model.decide(new, reasons=2)), new.to_dicts(), strict=True):
        assert own and set(own) <= {f"{name} = {cell:g}" for name, cell in row.items()}


@pytest.mark.parametrize("more", ["--method cisvm --C 1", "--capacity 9", "--capacity 20%"])
def test_the_command_in_batches_gives_what_python_gives(cli, light_recipe, batches_of, more):
    orders().write_csv("orders.csv")
    cli(f"{FIT} --fn-cost 2:6 {more}")
    batches_of(50)
    written = pl.read_csv(io.StringIO(cli("predict m orders.csv --reasons 2").stdout))
    assert_frame_equal(written, cs.load("m").decide(orders(), reasons=2))
    assert written["reason_1"].str.starts_with("amount = ").mean() > 0.4


def test_saving_changes_no_reason(tmp_path, light_recipe):
    table = orders()
    model = cs.CostSpanClassifier(fn_cost="amount", fp_cost=200, pos_label="fraud")
    cs.save(model.fit(table.drop("outcome"), table["outcome"]), tmp_path / "m")
    loaded = cs.load(tmp_path / "m")
    assert_frame_equal(loaded.decide(table[:30], reasons=3), model.decide(table[:30], reasons=3))
    assert_frame_equal(loaded.explain(table[:30]), model.explain(table[:30]))
    assert loaded.monitor(table).as_dict() == model.monitor(table).as_dict()


@pytest.mark.parametrize("count", [-1, 1.5, "2"])
def test_the_number_of_reasons_is_checked(count):
    with pytest.raises(cs.InputError, match="reasons="):
        logistic().fit(X, Y).decide(X, reasons=count)
