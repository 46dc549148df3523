"""The figures and words of the first screen."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import costspan as cs
from costspan.wording import Wording, figure, whole_rows
from tests.costs.tables import Job, taken
from tests.oracles import findings, logistic_rows, orders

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
    said = f"relies most on {column}, and would be {figure(400 * worth)} higher if that were hidden"
    said += f" from the model{doubt}"
    assert said in (tmp_path / "r.html").read_text(encoding="utf-8")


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
    ],
)
def test_rows_go_by_the_users_name(name, one, many):
    wording = Wording(row_name=name)
    assert (wording.count(1), wording.count(1200)) == (f"1 {one}", f"1,200 {many}")


def test_amounts_carry_their_unit():
    assert Wording("€").between((-1234.5678, 0.012345)) == "-€1,235 to €0.0123"
    assert Wording("hours").between((2, 30)) == "2.00 to 30.0 hours"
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
    assert "<h1>Next year</h1>" in page
    assert " USD per parcel" in cli("evaluate m later.csv --unit USD --row-name parcels").stdout
