"""Estimates under a list of limits: their periods, their alternatives and ``limit_usage``."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import costspan as cs
from benchmarks import campaigns
from benchmarks.campaigns import (
    COSTS,
    SPEND,
    costs_of,
    customers,
    labels,
    model,
    programme,
    usual_limits,
)
from benchmarks.limits import saving_by_period
from tests.oracles import findings

pytestmark = pytest.mark.filterwarnings("ignore::costspan.CostSpanWarning")
ROWS = customers(2000)
Y = labels(ROWS)
RULE = cs.Require("visit", when="value > 1200")
LIMITS = [*usual_limits(2000, 4), RULE]
FREE = model(None).fit(customers(500, 1))


@pytest.fixture(scope="module")
def estimate():
    return cs.evaluate(FREE, ROWS, Y, limits=LIMITS)


def real_cost(limits, rows=ROWS, y=Y):
    actions = programme(rows, []).indices(FREE.with_costs(limits=limits).predict(rows))
    return costs_of(rows, y)[actions, np.arange(len(rows))].mean()


def test_usage_is_what_predict_uses_and_a_price_is_what_dropping_saves(estimate):
    usage, actions = estimate.limit_usage, FREE.with_costs(limits=LIMITS).predict(ROWS)
    assert estimate.predictions["prediction"].tolist() == actions.tolist()
    assert list(usage) == ["limit", "used", "bound", "value_of_one_more", "price"]
    assert usage["limit"].tolist() == list(map(str, LIMITS))
    calls = ROWS.assign(n=actions == "call").groupby("sex")["n"].mean()
    spent = campaigns.spent(ROWS, actions)
    changed = np.sum((ROWS["value"] > 1200) & (FREE.predict(ROWS) != "visit"))
    used = [
        spent,
        np.sum(actions == "visit"),
        calls.min() / calls.max(),
        np.sum(actions == "call") / 4,
        changed,
    ]
    assert usage["used"].tolist() == pytest.approx(used)
    assert usage["bound"].tolist() == pytest.approx([8000, 40, 0.9, 31, np.nan], nan_ok=True)
    without = [real_cost([own for own in LIMITS if own is not limit]) for limit in LIMITS]
    assert usage["price"].tolist() == pytest.approx(real_cost(LIMITS) - np.array(without), abs=1e-9)
    assert pickle.loads(pickle.dumps(estimate)).limit_usage.equals(usage)


def test_the_value_of_one_more_is_what_the_linear_programme_gains(estimate):
    values, whole = estimate.limit_usage["value_of_one_more"], programme(ROWS, LIMITS)
    best, (_, bounds) = whole.relaxed(), whole.constraints

    def gain(constraint):
        bounds[constraint] += 1
        saved = best - whole.relaxed()
        bounds[constraint] -= 1
        return saved

    expected = gain(0), gain(1), np.mean([gain(team) for team in range(4, 8)])
    assert values[[0, 1, 3]].tolist() == pytest.approx(expected, rel=0.05)
    assert values[[2, 4]].isna().all() and estimate.value_of_one_more == values[1]


def test_every_alternative_obeys_the_limits_and_the_saving_is_not_inflated(estimate):
    basis, (matrix, bounds) = estimate.basis, programme(ROWS, LIMITS).constraints
    for rule, is_kept in zip(
        basis.realised.outcomes.constant_rules, basis.constants_keep_limits, strict=True
    ):
        assert is_kept == (matrix @ rule.ravel() <= bounds + 1e-3).all()
    found, real = estimate.alternatives.set_index("name"), costs_of(ROWS, Y)
    assert found.loc["nothing", "cost"] == pytest.approx(
        np.where(ROWS["value"] > 1200, real[3], real[0]).mean()
    )
    blind = FREE.policy_.sample.class_shares[1]
    assert found.loc["no_model", "cost"] == pytest.approx(
        real_cost(LIMITS, ROWS.assign(p=blind)), rel=2e-3
    )
    assert found["keeps_limits"].all() and estimate.verdict == "use"


def test_the_value_of_information_is_for_decisions_within_the_limits(estimate):
    actions = programme(ROWS, []).indices(estimate.predictions["prediction"])
    ends = [programme(ROWS, LIMITS, works) for works in (0.25, 0.45)]
    regret = max(whole.cost(actions) - whole.relaxed() for whole in ends) / len(ROWS)
    assert estimate.price_of_uncertainty == pytest.approx(regret, rel=1e-3)
    assert estimate.what_if({"works": 0.25}).cost > estimate.what_if({"works": 0.45}).cost


def test_the_summary_and_the_report_cover_each_limit(estimate, tmp_path):
    text = findings(estimate)
    assert all(str(limit) in text for limit in LIMITS)
    assert "spending is not added to the costs" in text
    estimate.to_html(tmp_path / "report.html")
    assert "What the limits cost" in (tmp_path / "report.html").read_text("utf-8")
    assert [line["limit"] for line in estimate.as_dict()["limit_usage"]] == list(map(str, LIMITS))
    assert cs.evaluate(FREE, ROWS, Y).limit_usage is None


def test_the_cost_against_a_capacity_keeps_the_other_limits(estimate):
    capacity, cost = estimate.cost_by_capacity.iloc[2]
    changed = [LIMITS[0], cs.Capacity("visit", int(capacity)), *LIMITS[2:]]
    assert capacity != 40 and cost == pytest.approx(2000 * real_cost(changed), rel=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["per", "time"])
def test_the_estimate_of_busy_and_quiet_periods_is_what_predict_delivers(how):
    estimated, delivered = saving_by_period(0, how)
    assert estimated.saving_per_row == pytest.approx(delivered, rel=0.1)


def visits_by(estimate, keys):
    found = estimate.predictions
    return (found["prediction"] == "visit").groupby(keys.iloc[found["row"]]).sum()


def test_with_per_every_row_is_tested_and_each_days_rows_meet():
    rows = campaigns.busy_and_quiet(0, days=50)
    limits = [cs.Capacity("visit", 3, per=["day", "team"])]
    estimate = cs.estimate_cost(model(limits), rows, labels(rows))
    assert (
        estimate.predictions["prediction"].tolist()
        == FREE.with_costs(limits=limits).predict(rows).tolist()
    )


def test_a_team_is_no_period_so_its_count_applies_within_each_block():
    rows = customers(2000).assign(
        moment=np.arange(2000), p=0.9, value=lambda own: 900 + own["value"]
    )
    limits, y = [cs.Capacity("visit", 3, per="team")], Y
    in_order = cs.evaluate(FREE, rows, y, limits=limits, volume=200, time=rows["moment"])
    assert (
        visits_by(in_order, rows["team"] + (rows["moment"] // 200).astype(str)).tolist() == [3] * 40
    )
    at_random = cs.estimate_cost(model(limits, volume=200), rows, y)
    assert visits_by(at_random, rows["team"]).tolist() == [30] * 4
    assert at_random.limit_usage[["used", "bound"]].iloc[0].tolist() == pytest.approx([3, 3])


def test_a_per_column_that_may_have_been_misunderstood_gets_a_notice():
    def said(name, values, **more):
        limits = [cs.Capacity("visit", 3, per=name)]
        found = cs.evaluate(
            FREE, ROWS.assign(**{name: values}), Y, limits=limits, volume=100, **more
        )
        return " ".join(found.notices)

    shifts = np.arange(2000) // 100
    assert "takes 'shift' for groups that recur" in said("shift", shifts)
    assert "each value of 'day' for one period" in said("day", shifts % 7)
    assert not (
        said("shift", shifts, time=shifts) or said("day", shifts) or said("desk", shifts % 3)
    )


def test_the_jobs_change_nothing():
    wrapped = cs.CostThresholdClassifier(
        LogisticRegression(), encoder=cs.TableEncoder(), **COSTS, limits=LIMITS, volume=2000, cv=2
    )
    one, two = (cs.estimate_cost(wrapped, ROWS, Y, cv=2, n_jobs=jobs) for jobs in (1, 2))
    assert one.predictions.equals(two.predictions)
    worth = one.importance.set_index("column")["worth"]
    assert worth.idxmax() == "p"


def test_limits_on_average_are_measured_over_the_rows_that_they_were_stated_for():
    fitted = model([cs.Budget(8000, spend=SPEND, on_average=True)]).fit(ROWS)
    new = customers(8000, 3)
    assert cs.evaluate(fitted, new, labels(new)).limit_usage["used"][0] == pytest.approx(
        8000, rel=0.1
    )
    richer = new.assign(value=2 * new["value"])
    assert "is exceeded on the tested" in findings(cs.evaluate(fitted, richer, labels(new)))


@pytest.mark.parametrize("broken", LIMITS)
def test_another_system_that_breaks_a_limit_does_not_count(broken, estimate):
    theirs = FREE.with_costs(limits=[own for own in LIMITS if own is not broken]).predict(ROWS)
    with pytest.warns(cs.CostSpanWarning, match=f"breaks the {broken}"):
        assert not estimate.against(theirs).keeps_limits


def test_another_system_within_the_limits_counts(estimate):
    same = estimate.against(estimate.predictions["prediction"])
    assert same.keeps_limits and same.difference == 0
    blind = estimate.against(np.random.default_rng(0).random(len(ROWS)))
    assert blind.read_as == "scores" and blind.keeps_limits and blind.ci[0] > 0


def test_a_promise_among_three_actions_is_measured_priced_and_found_broken():
    X, y, _ = campaigns.patients(2000, 0)
    promise = cs.Promise("discharge", label="sick", at_most=0.1)
    triage = cs.CostThresholdClassifier(
        LogisticRegression(), cost_table=campaigns.TRIAGE, limits=[promise]
    )
    estimate = cs.estimate_cost(triage, X, y)
    ((_, used, bound, _, price),) = estimate.limit_usage.rows()
    assert used == pytest.approx(estimate.outcomes["discharge"]["sick"] / np.sum(y == "sick"))
    assert used < bound == 0.1 and price == estimate.price_of_promise > 0
    assert estimate.alternatives["keeps_limits"].to_list() == [False, False, True]
    X_new, y_new, _ = campaigns.patients(2000, 1)
    assert cs.evaluate(triage.fit(X, y), X_new - [1, 0, 0], y_new).verdict == "promise_broken"


def test_a_row_that_a_rule_and_a_promise_leave_no_action_is_named_by_its_place_in_the_data():
    rows = ROWS.assign(p=ROWS["p"].where(ROWS.index != 1234, 0.99), is_vip=1 * (ROWS.index == 1234))
    limits = [cs.Promise("skip", 1, 0.2), cs.Require("skip", when="is_vip == 1")]
    with pytest.raises(cs.InputError, match="cannot both hold: row 1234 is left no action"):
        cs.estimate_cost(model(limits), rows, Y)


def test_large_data_is_tested_in_one_fold_unless_the_limits_need_every_row():
    rows = customers(5000)
    for limit, tested in ((cs.Forbid("call"), 1000), (cs.Capacity("call", 2000, per="team"), 5000)):
        assert len(cs.estimate_cost(model([limit]), rows, labels(rows)).predictions) == tested


def test_scores_and_comparisons_take_limits(light_recipe):
    found = cs.evaluate_scores(Y, ROWS["p"], X=ROWS, **COSTS, limits=LIMITS)
    whole = programme(ROWS, LIMITS)
    assert whole.holds(whole.indices(found.estimate.predictions["prediction"]))
    limits = [cs.Capacity(["call", "visit", "mail"], 0, per="team")]
    compared = cs.compare(["auto"], ROWS[:300], Y[:300], **COSTS, limits=limits, n_splits=2)
    assert all(own == pytest.approx(compared.costs["auto"]) for own in compared.costs.values())
