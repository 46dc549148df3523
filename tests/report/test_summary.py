"""The figures and words of the first screen."""

import re
from html import unescape

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import costspan as cs
from costspan.report.segments import unequal_errors
from costspan.report.view import EstimateView
from costspan.wording import Wording, figure, percent, whole_rows
from tests.costs.tables import Job, taken
from tests.oracles import customers, findings, logistic_rows, orders

X, Y, _ = logistic_rows(400)
FIT = "fit orders.csv --target outcome --positive fraud --fn-cost 2:6"


def logistic(**costs):
    return cs.CostThresholdClassifier(LogisticRegression(), **costs)


@pytest.mark.parametrize(
    ("costs", "action", "by_class"),
    [
        ({"fn_cost": 9, "tn_cost": 0.5}, 0, [0.5, 9]),
        ({"cost_table": {"call": {0: 1, 1: 2}, "skip": {0: 0, 1: 9}}}, "skip", [0, 9]),
        ({"cost_table": {"stop": {0: 1, 1: 0}, "ask": 0.4, "go": {0: 0, 1: 9}}}, "go", [0, 9]),
        ({"cost_table": {"stop": {0: 3, 1: 1}, "go": {0: 1, 1: 9}}}, "go", [1, 9]),
    ],
)
def test_doing_nothing_is_the_action_for_the_usual_row(costs, action, by_class):
    estimate = cs.estimate_cost(logistic(**costs), X, Y, volume=1000)
    nothing, cost = estimate.doing_nothing, np.take(by_class, Y).mean()
    assert (nothing.action, nothing.cost) == (action, pytest.approx(cost))
    assert estimate.totals.saving_against_nothing == pytest.approx(
        1000 * (cost - estimate.central.cost)
    )
    assert nothing.saving_ci[0] < nothing.saving_per_row < nothing.saving_ci[1]


def test_the_least_saving_is_that_of_the_worst_corner():
    job = Job(2, unknowns=3, rows=300)
    estimate = cs.estimate_cost(job.model(), job.X, job.y)
    own = job.places(estimate.predictions["prediction"])
    by_corner = map(job.actual, job.corners)
    least = min(costs.sum(axis=0).min() - taken(costs, own).sum() for costs in by_corner)
    assert estimate.totals.least_saving == pytest.approx(least)


def test_each_point_of_the_capacity_chart_is_what_that_capacity_costs():
    model = logistic(fn_cost=(3, 5), capacity=30).fit(X[:200], Y[:200])
    curve = cs.evaluate(model, X[200:], Y[200:]).cost_by_capacity
    assert curve.row(0) == (0, 4 * Y[200:].sum()) and 30.0 in curve["capacity"]
    assert curve["capacity"][-1] == model.with_costs(capacity=None).predict(X[200:]).sum()
    for capacity, cost in curve[1::8].iter_rows():
        other = cs.evaluate(model, X[200:], Y[200:], capacity=round(capacity))
        assert cost == pytest.approx(other.totals.cost)
    assert cs.estimate_cost(logistic(fn_cost=4), X, Y).cost_by_capacity is None


def test_a_saving_that_may_be_chance_is_not_recommended():
    estimate = cs.estimate_cost(logistic(fn_cost=3), *logistic_rows(100, signal=1)[:2])
    assert estimate.central.saving_ci[0] < 0 < estimate.central.saving_per_row
    assert findings(estimate).startswith("Do not rely on the model yet.")


@pytest.mark.parametrize(("signal", "doubt"), [(2, "."), (0.4, ", though that may be chance.")])
def test_the_column_that_the_model_relies_on_most_is_the_tables_first(signal, doubt, tmp_path):
    estimate = cs.estimate_cost(logistic(fn_cost=2), *logistic_rows(400, signal=signal)[:2])
    estimate.to_html(tmp_path / "r.html")
    column, worth, _, _ = estimate.importance.row(0)
    said = f"relies most on '{column}'. With that column hidden, its decisions would cost "
    said += f"{figure(400 * worth)} more{doubt}"
    assert said in unescape((tmp_path / "r.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("name", "one", "many"),
    [
        (None, "case", "cases"),
        ("customers", "customer", "customers"),
        ("policy", "policy", "policies"),
        ("journey", "journey", "journeys"),
        ("address", "address", "addresses"),
        ("batches", "batch", "batches"),
        ("person/people", "person", "people"),
        ("mouse / mice", "mouse", "mice"),
        ("claim/appeal", "claim/appeal", "claim/appeals"),
        ("customer/contract", "customer/contract", "customer/contracts"),
        ("A/B test", "A/B test", "A/B tests"),
        ("顧客", "顧客", "顧客"),
        ("לקוח/לקוחות", "לקוח", "לקוחות"),
    ],
)
def test_rows_go_by_the_users_name(name, one, many):
    wording = Wording(row_name=name)
    assert (wording.count(1), wording.count(1200)) == (f"1 {one}", f"1,200 {many}")


def test_amounts_carry_their_unit():
    assert Wording("€").between((-1234.5678, 0.012345)) == "-€1,235 to €0.0123"
    assert Wording("hours").between((2, 30)) == "2.00 to 30.0 hours"
    assert Wording("$").amount(np.float64(-31.234)) == "-$31.23"
    assert list(map(Wording().count, (0, 0.0432, 1.04, 8.66, 9.99))) == [
        *("0 cases", "0.043 cases", "1 case", "8.7 cases", "10 cases")
    ]
    assert whole_rows([1 / 3] * 3, 100) == [33, 34, 33]
    with pytest.raises(cs.InputError, match="unit=5"):
        Wording(5)


def test_the_terminal_and_the_page_use_the_words_that_the_model_remembers(cli, tmp_path):
    orders(200)[:120].write_csv("orders.csv")
    orders(200)[120:].write_csv("later.csv")
    cli(f"{FIT} --method cssvm --C 1 --gamma 0.1 --model m --unit € --row-name order")
    totals = cli("evaluate m later.csv --volume 9000 --json")["estimate"]["totals"]
    printed = cli("evaluate m later.csv --volume 9000 --report r.html --title", "Next year").stdout
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    for words in (f"€{totals['saving_against_nothing']:,.0f}", "9,000 orders", "no order"):
        assert words in printed and words in page
    assert ">Next year</h1>" in page
    assert " USD per parcel" in cli("evaluate m later.csv --unit USD --row-name parcels").stdout


def test_classes_go_by_the_users_names_in_every_command(cli, tmp_path):
    table, left, _ = customers(300)
    table.with_columns(left=left).write_csv("rows.csv")
    scores = "scores rows.csv --target left --score a --fn-cost 2:6"
    printed = cli(f"{scores} --label-name 1=leaver --label-name 0=stayer --model m").stdout
    assert "outcome 'leaver'" in printed and not re.search("'[01]'|(are|class) [01]\\b", printed)
    assert "outcome 'leaver'" in cli("monitor m rows.csv").stdout
    printed = cli("evaluate m rows.csv --label-name 1=quitter").stdout
    assert "outcome 'quitter'" in printed and "outcome 'stayer'" in printed
    estimate = cs.evaluate(cs.load("m"), table, left)
    assert "outcome 'leaver'" in findings(estimate)
    estimate.to_html(tmp_path / "r.html", label_names={1: "quitter"})
    assert "outcome 'quitter'" in unescape((tmp_path / "r.html").read_text("utf-8"))
    for name, fault in (("2=x", "not a class"), ("leaver", "1=leaver"), ("1=0", "of its own")):
        for command in (scores, "fit rows.csv --target left"):
            assert fault in cli(f"{command} --label-name {name}", status=2).stderr


def test_legends_and_shifts_in_the_predictions_go_by_the_users_names_too(tmp_path):
    model, page = logistic(fn_cost=4).fit(X, Y), tmp_path / "r.html"
    words = {"row_name": "member", "label_names": {1: "leaver"}}
    cs.estimate_cost(model, X, Y).to_html(page, **words)
    text = unescape(page.read_text("utf-8"))
    assert "Taking every member as 'leaver'" in text and "Taking no member as 'leaver'" in text
    model.monitor(X[Y == 1]).to_html(page, **words)
    text = unescape(page.read_text("utf-8"))
    assert "The mean probability of 'leaver' rose" in text and "probability of 1" not in text


@pytest.mark.parametrize("prevalence", [None, 0.05])
def test_misses_and_false_alarms_are_counted_for_the_period_of_the_other_figures(prevalence):
    estimate = cs.estimate_cost(logistic(fn_cost=8, prevalence=prevalence), X, Y, volume=20_000)
    flagged, share = estimate.predictions["prediction"].to_numpy(), prevalence or Y.mean()
    misses = 20_000 * share * np.mean(flagged[Y == 1] == 0)
    alarms = 20_000 * (1 - share) * np.mean(flagged[Y == 0] == 1)
    miss, alarm = estimate.errors.to_dicts()
    assert (miss["rows"], alarm["rows"]) == pytest.approx((misses, alarms))
    assert (1 - miss["high"], 1 - miss["low"]) == pytest.approx(estimate.recall_ci)
    assert miss["cost"] + alarm["cost"] == pytest.approx(estimate.central.cost)
    said = findings(estimate)
    assert (
        f"Of {20_000 * share:,.0f} cases with the outcome '1', it would miss {misses:,.0f} " in said
    )
    assert f"raise a false alarm for {alarms:,.0f} " in said
    assert estimate.as_dict()["errors"] == [miss, alarm]


def test_an_action_is_an_error_if_it_is_nearer_to_the_costliest_than_to_the_cheapest():
    table = {"go": {1: 20, 0: 0}, "mail": {1: 18, 0: 0.1}, "ask": 1, "stop": {1: 0, 0: 3}}
    errors = cs.estimate_cost(logistic(cost_table=table), X, Y).errors
    assert errors.select("label", "action").rows() == [(1, "go"), (1, "mail"), (0, "stop")]


def test_more_room_is_worth_what_a_model_with_that_room_saves():
    model = logistic(fn_cost=6, capacity=30).fit(X[:200], Y[:200])
    limited, free = (cs.evaluate(model, X[200:], Y[200:], capacity=n) for n in (30, 200))
    most, gain = free.predictions["prediction"].sum(), limited.totals.cost - free.totals.cost
    said = f"up to {most} cases instead of 30, which would save {figure(gain)} more."
    assert said in findings(limited)
    assert "more room would save nothing" in findings(free) and "pays" not in findings(free)


@pytest.mark.parametrize("others_are_flagged", [True, False])
def test_a_segment_with_more_errors_is_named_and_chance_alone_seldom_names_one(others_are_flagged):
    def findings_for(seed, lift):
        rng = np.random.default_rng(seed)
        group, y = rng.integers(0, 8, 2000), rng.integers(0, 2, 2000)
        flagged = rng.random(2000) < np.where(
            y, 0.7, 0.2 * others_are_flagged + lift * (group == 3)
        )
        rows = pl.DataFrame({"p": np.where(flagged, 0.9, 0.1)})
        estimate = cs.evaluate(cs.ScoreClassifier("p", calibrate=False).fit(rows), rows, y)
        rates = [percent(flagged[(y == 0) & own].mean()) for own in (group == 3, group != 3)]
        view = EstimateView(estimate, Wording())
        return unequal_errors(view, "group", estimate.by(group).to_dicts()), rates

    (found, *_), (inside, outside) = findings_for(0, lift=0.3)
    assert found == (
        f"Where group is '3', it would raise a false alarm for {inside} of the cases with the "
        f"outcome '0', against {outside} elsewhere."
    )
    assert sum(bool(findings_for(seed, lift=0)[0]) for seed in range(20)) <= 3


def test_the_gravest_error_is_on_the_first_screen_although_it_never_happened():
    job = Job(3, classes=5, actions=6, rows=300, intervals=True)
    table = job.table | {"a0": job.table["a0"] | {"c1": 1e6}}
    estimate = cs.estimate_cost(job.model().set_params(cost_table=table), job.X, job.y)
    assert estimate.errors.iloc[0][["label", "action", "rows"]].tolist() == ["c1", "a0", 0]
    said = findings(estimate)
    assert "outcome 'c1', it would choose 'a0' for 0 (0.0%; 95% interval" in said
    assert "other kinds of error too" in said
