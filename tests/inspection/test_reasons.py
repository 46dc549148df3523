"""``decide(reasons=)`` and ``predict --reasons``."""

import io

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import costspan as cs
from tests.oracles import logistic_rows, orders

X, Y, _ = logistic_rows(600)
FRAME = pl.DataFrame(X.round(3), schema=["risk", "debt", "noise", "other"])
LOANS = FRAME.with_columns(amount=np.random.default_rng(1).integers(50, 151, 600))
FIT = "fit orders.csv --target outcome --positive fraud --no-estimate --model m"


def logistic(**settings):
    return cs.CostThresholdClassifier(LogisticRegression(), **settings)


def reasons(decided):
    return [list(filter(None, row)) for row in decided.select("^reason_.*$").iter_rows()]


def pushing(contributions, rows, most=2):
    """The reasons that these contributions towards each row's action would give."""
    return [
        [f"{name} = {row[name]:g}" for name in sorted(own, key=own.get)[::-1] if own[name] > 0][
            :most
        ]
        for own, row in zip(contributions.drop("baseline").to_dicts(), rows.to_dicts(), strict=True)
    ]


def test_reasons_push_towards_the_action_that_was_taken():
    model, rows = logistic(fn_cost=(2, 4)).fit(FRAME, Y), FRAME[:40]
    decided = model.decide(rows, reasons=2)
    by_class = [pushing(model.explain(rows, label), rows) for label in (0, 1)]
    assert reasons(decided) == [by_class[k][row] for row, k in enumerate(decided["prediction"])]
    assert_frame_equal(decided.drop("reason_1", "reason_2"), model.decide(rows))


def test_with_several_classes_they_push_towards_the_class_that_the_action_suits(light_recipe):
    labels = np.where(Y, np.where(X[:, 2] > 0, "fraud", "abuse"), "ok")
    model, rows = cs.CostSpanClassifier().fit(FRAME, labels), FRAME[:20]
    decided = model.decide(rows, reasons=2)
    by_class = {label: pushing(model.explain(rows, label), rows) for label in model.classes_}
    assert decided["prediction"].n_unique() == 3
    assert reasons(decided) == [by_class[k][row] for row, k in enumerate(decided["prediction"])]


@pytest.mark.parametrize(("miss", "review", "towards"), [(1, 0.3, 1), (9, 0.6, 0)])
def test_a_referral_is_explained_against_what_a_usual_row_would_get_instead(miss, review, towards):
    table = {"approve": {0: 0, 1: miss}, "refuse": {0: 1, 1: 0}, "refer": review}
    model = logistic(cost_table=table).fit(FRAME, Y)
    rows = FRAME.filter(model.predict(FRAME) == "refer")[:15]
    assert len(rows) == 15
    assert reasons(model.decide(rows, reasons=2)) == pushing(model.explain(rows, towards), rows)


def test_a_cost_column_is_named_first_exactly_where_it_makes_the_difference():
    model = logistic(fn_cost="amount", fp_cost=50).fit(LOANS, Y)
    decided = model.decide(LOANS[:200], reasons=2)
    chance, usual = decided["probability"], LOANS["amount"].median()
    differs = (chance * usual > (1 - chance) * 50) != (decided["prediction"] == 1)
    named = decided["reason_1"].fill_null("").str.ends_with("(through the costs)")
    assert differs.sum() > 3 and (named == differs).all()
    row = differs.arg_max()
    assert decided["reason_1"][row] == f"amount = {LOANS['amount'][row]} (through the costs)"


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
    by_class = [pushing(model.explain(new, label), new) for label in (0, 1)]
    expected = [by_class[k][row] for row, k in enumerate(model.predict(new))]
    assert reasons(model.decide(new, reasons=2)) == expected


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
