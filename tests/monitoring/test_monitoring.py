import re
import warnings
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

import costspan as cs
from benchmarks.monitoring import drawn, in_groups, steady_in_groups, watcher
from tests.oracles import logistic_rows, orders


def customers(count, seed):
    rng = np.random.default_rng(seed)
    amount, plan = rng.lognormal(4, 0.8, count), rng.choice(["a", "b", "c"], count)
    frame = pl.DataFrame(
        {
            "amount": amount.round(2),
            "refund": rng.lognormal(3, 0.5, count).round(2) * (rng.random(count) < 0.2),
            "age": pl.Series(rng.integers(18, 80, count)).scatter(range(0, count, 20), None),
            "plan": plan,
            "shop": [f"shop {k}" for k in rng.integers(0, 150, count)],
            "town": [f"town {k}" for k in rng.zipf(1.4, count) % 300],
        }
    )
    return frame, (rng.random(count) < amount / (amount + 200)).astype(int)


TRAINING, LABELS = customers(2000, seed=0)
NEW, _ = customers(2000, seed=1)
EVERY_FIFTH = pl.int_range(pl.len()) % 5 == 0


def logistic(**settings):
    return cs.CostThresholdClassifier(LogisticRegression(), **settings)


@pytest.fixture(scope="module")
def model():
    return logistic(fn_cost=4, encoder=cs.TableEncoder()).fit(TRAINING, LABELS)


@pytest.mark.slow
@pytest.mark.parametrize(("trained", "new"), [(60, 3000), (300, 300), (3000, 15)])
def test_rows_like_those_of_training_raise_no_alarm(trained, new):
    alarms = 0
    for seed in range(20):
        frame, labels = customers(trained + new, seed)
        alarms += bool(watcher(frame[:trained], labels[:trained]).monitor(frame[trained:]).shifted)
    assert alarms <= 1


@pytest.mark.parametrize(
    ("change", "what"),
    [
        (pl.col("amount") * 2, "above "),
        (pl.col("refund") * 2, "above "),
        (pl.col("refund") * 0, "exactly 0"),
        (pl.col("age") * None, "empty"),
        (pl.when(False).then("plan"), "empty"),
        (pl.when(~EVERY_FIFTH).then("plan").otherwise(pl.lit("Gold")), "such as 'Gold'"),
        (pl.when(~EVERY_FIFTH).then("town").otherwise(pl.lit("Oslo")), "such as 'Oslo'"),
        (pl.when(~EVERY_FIFTH).then("shop").otherwise(pl.lit("shop 7")), "such as 'shop 7'"),
        (pl.col("plan").replace("a", "b"), "'b'"),
    ],
)
def test_a_planted_change_is_found_in_its_column_alone(model, change, what):
    found = model.monitor(NEW.with_columns(change))
    assert found.shifted == [change.meta.output_name()] and what in found.shifts[0].what


def test_a_shifts_shares_are_those_of_the_two_tables(model):
    doubled = NEW.with_columns(pl.col("amount") * 2)
    (shift,) = model.monitor(doubled).shifts
    cut = float(shift.what.removeprefix("above "))
    assert [shift.training, shift.now] == pytest.approx(
        [(frame["amount"] > cut).mean() for frame in (TRAINING, doubled)]
    )
    assert not shift.follows_class_shares


def test_a_small_shift_is_not_flagged_however_many_rows_prove_it():
    numbers, labels, _ = logistic_rows(20_000)
    model, new = logistic(cv=2).fit(numbers, labels), logistic_rows(100_000, seed=1)[0]
    assert model.monitor(new + np.array([0, 0.1, 0.5, 0])).shifted == ["x2"]


def test_rows_that_the_model_refuses_are_still_compared():
    numbers, labels, _ = logistic_rows(300)
    model = cs.CSSVM(C=1, gamma=0.1).fit(numbers, labels)
    with pytest.warns(cs.CostSpanWarning, match="only columns are compared"):
        found = model.monitor(numbers * [1, np.nan, 1, 1])
    assert found.shifted == ["x1"] and found.action_shares is found.estimates is None


@pytest.mark.parametrize(
    ("before", "after"),
    [([0.7, 0.3], [0.88, 0.12]), ([0.8, 0.2], [0.5, 0.5]), ([0.6, 0.3, 0.1], [0.3, 0.4, 0.3])],
)
def test_new_class_shares_and_their_cost_are_estimated_without_labels(before, after):
    rng, classes = np.random.default_rng(0), range(len(before))
    costs = np.array([[(y != k) * (1 + 4 * (y > k)) for y in classes] for k in classes])
    table = {k: dict(enumerate(line.tolist())) for k, line in enumerate(costs)}
    model = logistic(cost_table=table).fit(*drawn(10_000, before, rng))
    for shares, side in ((after, lambda found: found), (before, lambda found: found.training)):
        rows, labels = drawn(20_000, shares, rng)
        found, actions = model.monitor(rows), model.predict(rows)
        figures = side(found)
        assert list(figures.class_shares.values()) == pytest.approx(shares, rel=0.1)
        assert figures.expected_cost == pytest.approx(costs[actions, labels].mean(), rel=0.1)
        taken = np.bincount(actions) / len(actions)
        assert list(figures.action_shares.values()) == pytest.approx(taken, abs=0.02)
        assert list(found.action_shares.values()) == taken.tolist()
        assert all(shift.follows_class_shares for shift in found.shifts)


@pytest.mark.parametrize("share", [0.1, 0.16])
def test_the_summary_tells_of_new_shares_that_shift_no_column(share, tmp_path):
    rng = np.random.default_rng(0)
    model = logistic().fit(*drawn(5000, [0.9, 0.1], rng))
    found = model.monitor(drawn(5000, [1 - share, share], rng)[0])
    found.to_html(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "No column has shifted" in page and (found.status == "shifted") == (share > 0.1)
    for words in ('class="warning"', "Get the labels of a random sample", "If instead only"):
        assert (words in page) == (share > 0.1)


def test_rows_chosen_by_one_column_lead_with_their_true_share(tmp_path):
    numbers, labels, _ = logistic_rows(9000)
    model, chosen = logistic(fn_cost=2).fit(numbers[:3000], labels[:3000]), numbers[3000:, 1] < 0
    rows, truth = numbers[3000:][chosen], labels[3000:][chosen]
    found = model.monitor(rows)
    columns, classes = found.estimates.to_dicts()
    assert (columns["assumption"], classes["assumption"]) == ("columns", "classes")
    assert columns["share_1"] == pytest.approx(model.predict_proba(rows)[:, 1].mean())
    assert abs(columns["share_1"] - truth.mean()) < 0.03 < abs(classes["share_1"] - truth.mean())
    assert columns["cost"] == pytest.approx(cs.evaluate(model, rows, truth).central.cost, rel=0.15)
    assert (classes["share_1"], classes["cost"]) == (found.class_shares[1], found.expected_cost)
    found.to_html(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert f"{columns['share_1']:.1%} of them" in page and "If instead" not in page
    assert "do not change the model&#39;s prevalence" in page
    in_notebook = found._repr_html_()  # The page's styles would change the whole notebook.
    assert "<style" not in in_notebook
    assert all(own in in_notebook for own in re.findall("<p>([^<]+)</p>", page))
    assert f"{columns['share_1']:.1%} of them" in in_notebook


@pytest.mark.slow
@pytest.mark.parametrize("signal", [0.3, 20], ids=["weak", "strong"])
def test_unchanged_rows_are_steady_and_both_intervals_hold_their_cost(signal):
    steady, holds = 0, np.zeros(2)
    for seed in range(20):
        numbers, labels, _ = logistic_rows(1500, seed, signal)
        model = logistic(fn_cost=3, cv=2).fit(numbers[:1000], labels[:1000])
        found, actions = model.monitor(numbers[1000:]), model.predict(numbers[1000:])
        cost = np.mean(np.where(labels[1000:], 3, 1) * (actions != labels[1000:]))
        steady += found.status == "steady"
        holds += [own["cost_low"] <= cost <= own["cost_high"] for own in found.estimates.to_dicts()]
    assert steady >= 19 and holds.min() >= 17


@pytest.mark.slow
def test_groups_raise_no_alarm_and_hide_no_change_within_them():
    with_groups, without, change = np.mean([steady_in_groups(50, 40, k) for k in range(10)], axis=0)
    assert min(with_groups, without) >= 0.9 and change == 1


def test_the_command_takes_the_groups_that_it_was_trained_with(cli, batches_of):
    for seed, name in enumerate(["old.csv", "new.csv"]):
        rows, labels, customer = in_groups(50, 40, seed)
        rows.assign(customer=customer, y=labels).to_csv(name, index=False)
    method = "--method cssvm --kernel linear --C 1 --no-estimate"
    cli(f"fit old.csv --target y --group customer {method} --model m")
    batches_of(300)
    rows.assign(client=customer, hour=rows["hour"] + 0.5).to_csv("renamed.csv", index=False)
    assert cli("monitor m new.csv --json")["status"] == "steady"
    assert cli("monitor m renamed.csv --group client --json")["shifted"] == ["hour"]
    assert "Give --group" in cli("monitor m renamed.csv").stderr


@pytest.mark.parametrize("fee", [40, 395, 4000])
def test_a_usual_value_may_fall_as_well_as_rise(fee):
    fees = np.where(np.arange(2000) % 10 > 0, 400.0, 900.0)
    model = watcher(TRAINING.with_columns(fee=fees), LABELS)
    assert model.monitor(NEW.with_columns(fee=fees)).shifted == []
    (shift,) = model.monitor(NEW.with_columns(fee=np.where(fees == 400, fee, fees))).shifts
    assert shift.column == "fee" and shift.next_step
    assert fee > 400 or (shift.what, shift.training, shift.now) == (
        "at least 400",
        1,
        pytest.approx(0.1),
    )


@pytest.mark.parametrize("span", [10, 700])
def test_time_may_pass_but_dates_may_not_go_back_or_missing(span):
    days = np.datetime64("2024-01-01") + np.arange(2000) % span
    model = watcher(TRAINING.with_columns(applied=days), LABELS)
    later = NEW.with_columns(applied=days.max() + (1 + np.arange(2000) % 30))
    found = model.monitor(later)
    assert found.status == "steady" and found.psi["psi"].max() < 0.1
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.predict(later)
    assert not any("outside" in str(notice.message) for notice in caught)
    earlier = NEW.with_columns(applied=days - np.timedelta64(3000, "D"))
    assert model.monitor(earlier).shifted == ["applied"]
    assert model.monitor(later.with_columns(pl.when(EVERY_FIFTH).then("applied"))).shifted == [
        "applied"
    ]


def test_a_count_is_compared_among_equally_many_rows():
    numbers, labels, _ = logistic_rows(4000)
    model = logistic(fn_cost=5, capacity=60).fit(numbers[:3400], labels[:3400])
    found = model.monitor(numbers[3400:])
    assert found.action_shares[1] == 0.1 == pytest.approx(found.training.action_shares[1], abs=1e-3)
    assert found.status == "steady"


def test_actions_that_move_through_a_cost_column_alone_are_a_shift():
    encoder = cs.TableEncoder(types={"refund": "ignore"})
    model = logistic(fn_cost="1 + refund", encoder=encoder).fit(TRAINING, LABELS)
    found = model.monitor(NEW.with_columns(refund=pl.lit(30)))
    assert found.status == "shifted" and found.shifted == []
    assert [shift.what for shift in found.prediction_shifts] == ["share flagged"]


def test_the_stability_index_is_that_of_trainings_deciles(model):
    new = NEW.with_columns(pl.col("amount") * 1.5)
    cuts = np.quantile(TRAINING["amount"], np.arange(1, 10) / 10)
    before, now = (np.bincount(cuts.searchsorted(f["amount"])) / 2000 for f in (TRAINING, new))
    table = model.monitor(new).psi
    assert table.row(0) == (
        "amount",
        pytest.approx((now - before) @ np.log(now / before), rel=0.03),
    )
    assert set(table["column"]) == set(NEW.columns) and table["psi"][1] < 0.05


def test_training_is_taken_at_the_prevalence_in_use():
    rng = np.random.default_rng(1)
    model = logistic(fn_cost=5, prevalence=0.05).fit(*drawn(6000, [0.5, 0.5], rng))
    found = model.monitor(drawn(10_000, [0.95, 0.05], rng)[0])
    low, high = found.class_shares_ci[1]
    assert found.shifted == [] and found.training.class_shares[1] == pytest.approx(0.05)
    assert low < 0.05 < high < low + 0.03
    assert found.expected_cost == pytest.approx(found.training.expected_cost, rel=0.15)


def test_weights_count_in_the_cost_and_not_in_the_shares():
    rng = np.random.default_rng(2)
    (old, known), (new, labels) = drawn(8000, [0.7, 0.3], rng), drawn(8000, [0.5, 0.5], rng)
    model = logistic(fn_cost=2).fit(old, known, sample_weight=np.exp(old[:, 1] / 2))
    found = model.monitor(new, sample_weight=np.exp(new[:, 1] / 2))
    counted = cs.evaluate(model, new, labels, sample_weight=np.exp(new[:, 1] / 2)).central.cost
    assert found.class_shares[1] == pytest.approx(0.5, rel=0.1)
    assert found.expected_cost == pytest.approx(counted, rel=0.1)


def test_a_model_that_knows_nothing_claims_no_shares():
    found = watcher(TRAINING, LABELS).monitor(NEW)
    assert found.class_shares_ci[1] == (0, 1)


@pytest.mark.parametrize("kind", [cs.CISVM, cs.AsymmetryPathClassifier])
def test_an_svm_counts_its_actions_and_estimates_nothing(kind):
    numbers, labels, _ = logistic_rows(400)
    rows = sp.csr_array(numbers * (numbers > -0.5))
    model = kind(fn_cost=(2, 4), kernel="linear", C=1).fit(rows, labels)
    found = model.monitor(sp.csr_array(rows.multiply([[1, 1, 0, 1]])))
    assert found.shifted == ["x2"] and found.class_shares is found.expected_cost is None
    assert found.training.action_shares[1] == pytest.approx(model.predict(rows).mean(), abs=0.05)


def test_the_command_gives_pythons_findings_in_any_batches(cli, light_recipe, batches_of):
    orders(300).write_csv("orders.csv")
    later = orders(300, seed=5).drop("outcome").with_columns(pl.col("amount") * 30)
    later.write_csv("later.csv")
    cli("fit orders.csv --target outcome --positive fraud --no-estimate --model m --row-name order")
    batches_of(70)
    printed, found = cli("monitor m later.csv --json"), cs.load("m").monitor(later)
    assert printed["shifted"] == found.shifted == ["amount"] and printed["rows"] == 300
    for key in ("action_shares", "class_shares", "expected_cost"):
        assert printed[key] == pytest.approx(getattr(found, key))
        assert printed["training"][key] == pytest.approx(getattr(found.training, key))
    said = cli("monitor m later.csv --report r.html").stdout
    for text in (said, unescape(Path("r.html").read_text(encoding="utf-8"))):
        assert "'amount' has shifted since" in text and "300 orders" in text
        assert "'amount': Check the unit" in text and "do not rely on that estimate" in text
    later.clear().write_csv("empty.csv")
    assert "no data rows" in cli("monitor m empty.csv", status=2).stderr
    assert cli("predict m later.csv").stderr.count("'amount' lies outside the range") == 1
    assert "outside" not in cli("predict m orders.csv").stderr


@pytest.mark.parametrize("columns", [NEW.columns, ["amount", "refund"]], ids=["typed", "numbers"])
def test_predicting_gives_a_notice_when_much_lies_outside_training(columns, light_recipe):
    model = cs.CostSpanClassifier().fit(TRAINING[:300, columns], LABELS[:300])
    far = NEW[columns].with_columns(pl.col("amount") * 30)
    with pytest.warns(cs.CostSpanWarning, match=r"In 9\d% of the rows, 'amount' lies outside"):
        model.predict(far)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(NEW[columns]), model.predict(far[:3])
    assert not any("outside" in str(notice.message) for notice in caught)
