"""The control group that ``decide`` draws."""

import numpy as np
import polars as pl
import pytest

import costspan as cs
from costspan.estimators.fitted_model import FittedModel
from tests.oracles import customers

TABLE = {"skip": {1: "12 * fee", 0: 0}, "call": {1: "30 + 0.7 * 12 * fee", 0: 30}}
THREE = TABLE | {"mail": {1: "4 + 0.9 * 12 * fee", 0: 4}}
SPEND = {"call": 30, "mail": 4}


def scored(n, seed=0):
    X, y, chance = customers(n, seed)
    return X.with_columns(p=chance, team=np.arange(n) % 200), y


ROWS, Y = scored(4000)


def model(table=TABLE, observed_under="skip", **params):
    unfitted = cs.ScoreClassifier(
        "p", calibrate=False, cost_table=table, observed_under=observed_under, **params
    )
    return unfitted.fit(ROWS, Y)


def count(decided, action, column="prediction"):
    return (decided[column] == action).sum()


def test_without_limits_only_the_control_rows_differ_and_chance_says_how_likely_each_action_was():
    plain, decided = model().decide(ROWS), model().decide(ROWS, control=0.2, random_state=0)
    assert decided["recommended"].to_list() == plain["prediction"].to_list()
    lines = decided.group_by("recommended", "prediction", "chance").len().rows()
    kinds = {line[:3]: line[3] for line in lines}
    assert kinds.keys() == {("skip", "skip", 1.0), ("call", "call", 0.8), ("call", "skip", 0.2)}
    assert kinds["call", "skip", 0.2] / count(plain, "call") == pytest.approx(0.2, abs=0.03)
    is_control = decided["chance"] == 0.2
    assert decided.filter(~is_control).select(plain.columns).equals(plain.filter(~is_control))
    controls, before = decided.filter(is_control), plain.filter(is_control)
    assert np.allclose(controls["gain"], -before["gain"])
    assert np.allclose(controls["expected_cost"], before["expected_cost"] + before["gain"])
    assert (controls["score"] < 0).all()


def test_the_draw_is_fresh_unless_it_is_seeded():
    fitted = model()

    def draw(**seed):
        np.random.seed(0)  # noqa: NPY002
        return fitted.decide(ROWS, control=0.5, **seed)["prediction"].to_list()

    assert draw() != draw()
    assert draw(random_state=3) == draw(random_state=3) != draw(random_state=4)
    assert "chance" not in fitted.decide(ROWS, control=0).columns


def test_a_capacity_goes_to_the_best_of_the_other_rows_and_the_controls_meet_the_same_bar():
    decided = model(capacity={"call": 300}).decide(ROWS, control=0.25, random_state=0)
    gain = (0.3 * 12 * ROWS["fee"] * ROWS["p"] - 30).to_numpy()
    is_called = (decided["prediction"] == "call").to_numpy()
    assert is_called.sum() == 300
    assert np.array_equal(decided["recommended"] == "call", gain >= gain[is_called].min())


@pytest.mark.parametrize(
    ("table", "limit"),
    [
        (TABLE, cs.Capacity("call", 1, per="team")),
        (TABLE, cs.Capacity("call", 500)),
        (THREE, cs.Budget(15_000, SPEND)),
    ],
    ids=["small groups", "ties", "ties under a budget"],
)
def test_the_labels_that_will_be_true_stand_for_all_rows(table, limit):
    """That fails if a row's own draw bears on what is recommended for it."""
    rows = ROWS if limit.per else ROWS.with_columns(p=(ROWS["p"] > 0.3) * 0.5 + 0.02, fee=60.0)
    fitted, shares = model(table, limits=[limit]), []
    for seed in range(8):
        decided = fitted.decide(rows, control=0.3, random_state=seed)
        called = decided.filter(recommended="call")
        shares.append(count(called, "skip") / len(called))
    assert np.mean(shares) == pytest.approx(0.3, abs=0.025)


def test_a_budget_holds_and_is_spent():
    decided = model(THREE, limits=[cs.Budget(15_000, SPEND)]).decide(
        ROWS, control=0.2, random_state=0
    )
    assert 14_970 < 30 * count(decided, "call") + 4 * count(decided, "mail") <= 15_000
    assert set(decided.filter(chance=0.2)["recommended"]) == {"call", "mail"}


def test_control_rows_take_up_the_room_of_their_own_action():
    fitted = model(observed_under="call", capacity={"call": 600})
    assert count(fitted.decide(ROWS, control=0.1, random_state=0), "call") == 600
    with pytest.raises(cs.InputError, match="control group alone needs more than the capacity"):
        fitted.decide(ROWS, control=0.2, random_state=0)


@pytest.mark.parametrize("observed_under", ["skip", "call"])
def test_a_limit_that_holds_on_average_is_still_filled(observed_under):
    fitted = model(observed_under=observed_under, capacity={"call": 0.3})
    decided = fitted.decide(ROWS, control=0.2, random_state=0)
    assert count(decided, "call") / len(ROWS) == pytest.approx(0.3, abs=0.015)
    assert count(fitted.decide(ROWS), "call") / len(ROWS) == pytest.approx(0.3, abs=0.002)


def test_hard_rules_and_promises_keep_rows_out_of_the_group():
    ruled = model(limits=[cs.Require("call", when="fee > 90")])
    dear = ruled.decide(ROWS, control=0.5, random_state=0).filter(ROWS["fee"] > 90)
    assert set(dear["prediction"]) == {"call"} and set(dear["chance"]) == {1.0}
    decided = model(min_recall=0.7).decide(ROWS, control=0.9, random_state=0)
    assert (decided["prediction"] == "call").to_numpy()[Y == 1].mean() >= 0.7
    assert (decided["chance"] == 0.9).any()


def test_a_control_row_has_one_reason():
    decided = model().decide(ROWS[:60], reasons=2, control=0.5, random_state=0)
    controls = decided.filter(pl.col("prediction") != pl.col("recommended"))
    assert set(controls.select("reason_1", "reason_2", "rather_than").rows()) == {
        ("control group", None, "call")
    }


@pytest.mark.parametrize("params", [{}, {"capacity": {"call": 300}}])
def test_batches_get_the_draw_of_one_call_and_the_cost_is_what_was_given_up(params):
    fitted = FittedModel.from_estimator(own := model(**params))
    group, batches = fitted.control_group(0.2, 5), ((part, None) for part in ROWS.iter_slices(700))
    joined = pl.concat([table for table, _ in fitted.decide_in_batches(batches, None, group)])
    assert joined.equals(own.decide(ROWS, control=0.2, random_state=5))
    lost = joined["expected_cost"].sum() - own.decide(ROWS)["expected_cost"].sum()
    assert group.cost == pytest.approx(lost)
    assert group.rows == (joined["chance"] == 0.2).sum()


def test_bad_requests():
    with pytest.raises(cs.InputError, match="observed_under="):
        model(observed_under=None).decide(ROWS, control=0.1)
    with pytest.raises(cs.InputError, match=r"control=10 .* between 0 and 1"):
        model().decide(ROWS, control=10)
    with pytest.raises(cs.InputError, match="Did you mean 'skip'"):
        model(observed_under="skp")
    named = model(observed_under=None).with_costs(observed_under="skip")
    assert named.decide(ROWS[:0], control=0.1).columns[:3] == [
        "prediction",
        "recommended",
        "chance",
    ]
