"""The list ``limits``: what each kind promises, its errors and notices, and how it is kept."""

import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import costspan as cs
from benchmarks import campaigns
from benchmarks.campaigns import COSTS, SPEND, customers, labels, model, programme, usual_limits
from benchmarks.limits import share_discharged
from costspan.policy import base

pytestmark = pytest.mark.filterwarnings("ignore::costspan.CostSpanWarning")
ROWS, FRESH = customers(2000), customers(20_000, 1)
Y = labels(ROWS)
FREE = model(None).fit(ROWS)
ON_AVERAGE = [
    cs.Budget(8000, spend=SPEND, on_average=True),
    cs.Capacity("call", 30, per="team", on_average=True),
    cs.Parity("call", by="sex", min_ratio=0.9, on_average=True),
]
RULES = [cs.Require("visit", when="value > 1200"), cs.Forbid("call", when="age < 18")]
EVERY_KIND = [*usual_limits(2000, 4), *RULES, cs.Promise("skip", label=1, at_most=0.6)]


def notices(call):
    with warnings.catch_warnings(record=True) as found:
        warnings.simplefilter("always")
        call()
    return " ".join(str(own.message) for own in found)


@pytest.mark.parametrize("criterion", ["expected", "worst", "regret"])
def test_every_kind_holds_at_once_under_each_criterion(criterion):
    fitted = model(EVERY_KIND, criterion=criterion).fit(ROWS, Y)
    new = customers(2000, 5)
    whole, actions = programme(new, EVERY_KIND[:-1]), fitted.predict(new)
    assert whole.holds(whole.indices(actions))
    assert np.average(actions == "skip", weights=new["p"]) <= 0.6


@pytest.mark.parametrize("criterion", ["worst", "regret"])
def test_a_cautious_criterion_does_best_by_its_own_measure_within_the_limits(criterion):
    limits, rows, ends = usual_limits(2000, 4), ROWS, (0.1, 0.7)
    wholes = [programme(rows, limits, works) for works in ends]
    least = [whole.relaxed() * (criterion == "regret") for whole in wholes]

    def loss(own):
        fitted = model(limits, criterion=own).set_params(unknowns={"works": ends}).fit(rows)
        actions = wholes[0].indices(fitted.predict(rows))
        return max(whole.cost(actions) - best for whole, best in zip(wholes, least, strict=True))

    assert loss(criterion) < loss("expected")
    if criterion == "worst":
        assert loss(criterion) == pytest.approx(wholes[0].relaxed(), rel=1e-4)


def test_keywords_are_short_forms_and_may_stand_beside_the_list():
    long = [cs.Capacity("call", 50), cs.Capacity("visit", 0.02), *RULES[1:]]
    short = model(RULES[1:], capacity={"call": 50, "visit": 0.02}).fit(ROWS)
    assert short.decide(FRESH[:2000]).equals(model(long).fit(ROWS).decide(FRESH[:2000]))
    assert "limited_by" not in model(None, capacity={"call": 50}).fit(ROWS).decide(ROWS)

    X, y, _ = campaigns.patients(1000, 0)
    plain = cs.CostThresholdClassifier(LogisticRegression(), pos_label="sick")
    by_keyword = clone(plain).set_params(min_recall=0.9).fit(X, y)
    listed = clone(plain).set_params(limits=[cs.Promise("well", "sick", 0.1)]).fit(X, y)
    assert by_keyword.threshold_ == listed.threshold_ < 0.3


def test_a_keyword_replaces_its_kind_and_action_and_the_list_replaces_all():
    fitted = model([cs.Capacity("call", 5, per="team"), *RULES], capacity={"visit": 90}).fit(ROWS)

    def names(**changes):
        return sorted(map(str, fitted.with_costs(**changes).policy_.limits))

    rules = sorted(map(str, RULES))
    assert names(capacity={"call": 9}) == [
        "capacity of 9 for 'call'",
        "capacity of 90 for 'visit'",
        *rules,
    ]
    assert names(capacity=None) == rules
    assert names(limits=RULES[1:]) == [str(RULES[1])] and names(limits=None) == []
    assert len(fitted.policy_.limits) == 4
    joint = FREE.with_costs(limits=[cs.Capacity(["call", "visit"], 50)])
    assert len(joint.with_costs(capacity={"call": 9}).policy_.limits) == 2


def test_limits_on_average_hold_on_new_rows_one_at_a_time():
    fitted = model(ON_AVERAGE, volume=2000).fit(customers(5000, 2))
    actions = fitted.predict(FRESH)
    assert campaigns.spent(FRESH, actions) / 10 == pytest.approx(8000, rel=0.08)
    calls = pd.Series(actions == "call")
    assert calls.groupby(FRESH["team"]).sum().max() / 10 <= 30 * 1.25
    shares = calls.groupby(FRESH["sex"]).mean()
    assert shares.min() / shares.max() > 0.8
    assert [fitted.predict(row)[0] for row in FRESH[:40].to_dict("records")] == list(actions[:40])


def test_a_budget_with_unknowns_holds_at_any_of_their_values():
    budget = cs.Budget(3000, spend={"call": "take * offer", "visit": "100 - 50 * take"})
    unknowns = {**COSTS["unknowns"], "take": (0.5, 1.5)}
    actions = model([budget]).set_params(unknowns=unknowns).fit(ROWS).predict(ROWS)
    calls, visits = ROWS["offer"][actions == "call"].sum(), np.sum(actions == "visit")
    assert 2950 < max(take * calls + (100 - 50 * take) * visits for take in (0.5, 1.5)) <= 3000


@pytest.mark.slow
def test_a_promise_with_three_actions_is_broken_as_seldom_as_its_confidence_allows():
    shares = np.array([share_discharged(seed, 0.8, rows=500) for seed in range(60)])
    assert 0 < np.sum(shares > 0.1) <= binom.ppf(0.99, 60, 0.2) and shares.mean() > 0.06


def test_limited_by_names_the_limit_that_kept_a_row_from_its_cheapest_action():
    limits = [
        cs.Capacity("visit", 100),
        cs.Forbid("call", when="age < 30"),
        cs.Capacity("mail", 2000),
    ]
    decided, free = FREE.with_costs(limits=limits).decide(ROWS), FREE.predict(ROWS)
    expected = np.select(
        [decided["prediction"] == free, free == "visit", free == "call"],
        ["", *map(str, limits[:2])],
        "?",
    )
    assert (
        decided["limited_by"].fillna("").tolist() == expected.tolist() and len(set(expected)) == 3
    )


def test_a_hard_rule_is_the_reason(light_recipe):
    fitted = cs.CostSpanClassifier(**COSTS, limits=RULES).fit(ROWS[:400], Y[:400])
    rows = ROWS[:2].assign(value=[5000.0, 100.0], p=0.0, age=40)
    decided = fitted.with_costs(limits=[cs.Require("mail", when="value > 1200")]).decide(
        rows, reasons=2
    )
    assert "value > 1200" in decided["reason_1"][0] and pd.isna(decided["reason_2"][0])
    assert "rule" not in str(decided["reason_1"][1])


def test_a_column_that_only_a_limit_reads_need_not_be_a_feature(light_recipe):
    encoder, limits = cs.TableEncoder(types={"sex": "ignore"}), usual_limits(2000, 4)[2:3]
    fitted = cs.CostSpanClassifier(**COSTS, limits=limits, encoder=encoder).fit(ROWS, Y)
    assert np.array_equal(fitted.predict_proba(ROWS), fitted.predict_proba(ROWS.assign(sex="f")))
    whole = programme(ROWS, limits)
    assert whole.holds(whole.indices(fitted.predict(ROWS)))
    with pytest.raises(cs.InputError, match="'sex'"):
        fitted.predict(ROWS.drop(columns="sex"))


@pytest.mark.parametrize(
    "limits", [EVERY_KIND, [*ON_AVERAGE, cs.Forbid("mail", when="missing(note)")]]
)
def test_limits_survive_saving_and_pickling(limits, tmp_path):
    rows = ROWS.assign(note=ROWS["age"].where(ROWS["age"] > 30))
    fitted = model(limits, criterion="regret").fit(rows, Y)
    cs.save(fitted, tmp_path / "model")
    joblib.dump(fitted, tmp_path / "dump")
    for opened in (cs.load(tmp_path / "model"), joblib.load(tmp_path / "dump")):
        assert opened.limits == limits and opened.decide(rows).equals(fitted.decide(rows))
    changed = [own.with_costs(criterion="worst") for own in (cs.load(tmp_path / "model"), fitted)]
    assert changed[0].decide(rows).equals(changed[1].decide(rows))


def test_rows_in_small_blocks_keep_to_the_limits_as_well(monkeypatch):
    limits = usual_limits(2000, 4)
    fitted, whole = FREE.with_costs(limits=limits), programme(ROWS, limits)
    at_once = whole.cost(whole.indices(fitted.predict(ROWS)))
    monkeypatch.setattr(base, "_BLOCK_CELLS", 2000)
    actions = whole.indices(fitted.predict(ROWS))
    assert whole.holds(actions) and whole.cost(actions) == pytest.approx(at_once, rel=1e-4)


def test_depends_on_cost_marks_the_rows_whose_action_differs_at_a_corner():
    rows, fitted = ROWS[:30], FREE.with_costs(limits=[cs.Budget(500, spend=SPEND)])
    central, *ends = (
        fitted.with_costs(unknowns={"works": k}).predict(rows) for k in (0.35, 0.25, 0.45)
    )
    expected = np.any([own != central for own in ends], axis=0)
    assert expected.any() and fitted.depends_on_cost(rows).tolist() == expected.tolist()


def test_monitoring_decides_within_the_limits():
    found = model(usual_limits(2000, 4)).fit(ROWS).monitor(customers(2000, 7))
    assert found.action_shares["visit"] <= 0.02
    assert found.training.action_shares["visit"] == pytest.approx(0.02, abs=0.002)


def test_small_groups_raise_no_false_alarm_in_monitoring():
    limits = [cs.Capacity("visit", 1, per=["day", "team"])]
    rows = customers(12_000, teams=50).assign(day=np.arange(12_000) // 600)
    found = model(limits).fit(rows).monitor(rows)
    assert found.training.action_shares is None and not found.prediction_shifts

    few, y = rows[:3000], labels(rows[:3000])
    wrapped = cs.CostThresholdClassifier(
        LogisticRegression(), encoder=cs.TableEncoder(), **COSTS, limits=limits, cv=2
    )
    found = wrapped.fit(few, y, time=few["day"]).monitor(few)  # Its sample has whole days.
    assert found.training.action_shares["visit"] == pytest.approx(
        found.action_shares["visit"], rel=0.1
    )


class Untrainable(LogisticRegression):
    def fit(self, *args, **keywords):
        raise AssertionError("Bad limits must be refused before training.")


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (lambda: [cs.Capacity("cal", 5)], "'cal', which is not an action. Did you mean 'call'"),
        (lambda: [cs.Budget(5, spend={"mial": 1})], "'mial', which is not an action"),
        (lambda: [cs.Promise("skip", "gone", 0.1)], "label 'gone', which is not a class"),
        (lambda: [cs.Capacity("call", 5, per="taem")], "'taem'.* Did you mean 'team'"),
        (lambda: [cs.Budget(5, spend={"call": "ofer"})], "'ofer'.* Did you mean 'offer'"),
        (lambda: [cs.Parity("call", by="gender")], "'gender'"),
        (lambda: [cs.Capacity("call", "age", per="team")], "holds both .* for team 't"),
        (lambda: [cs.Capacity("call", -1)], "capacity of -1"),
        (lambda: [cs.Capacity("call", 12.0)], "no decimal point"),
        (lambda: [cs.Budget(float("nan"), spend=SPEND)], "budget of nan"),
        (lambda: [cs.Budget(5, spend={"call": (1, 2)})], "give the formula an unknown"),
        (lambda: [cs.Parity("call", "sex", 1)], "min_ratio"),
        (lambda: [cs.Promise(campaigns.ACTIONS, 1, 0.1)], "no other action"),
        (lambda: [cs.Require("call", when=True)], "is not a condition"),
        (lambda: cs.Capacity("call", 5), "is not a list of limits"),
        (lambda: [cs.Capacity("call", 5, per="day", on_average=True)], "a price for each period"),
        (
            lambda: [*RULES, cs.Capacity("mail", 1), cs.Forbid("visit", when="sex == 'f'")],
            r"^The rule that requires 'visit' [^:,]* "
            r"and the rule that forbids 'visit' [^:,]* cannot both hold: row \d+ is",
        ),
        (
            lambda: [cs.Capacity("mail", 1), *RULES, cs.Budget(100, spend=SPEND)],
            r"^The rule that requires 'visit' [^:,]* and the budget of 100 [^:]* "
            r"cannot both hold: .* room for 100\. .* is row \d+",
        ),
    ],
)
def test_bad_limits_are_refused_before_training(limits, message):
    rows = ROWS.assign(day=ROWS["age"] % 5)
    for train in (cs.CostThresholdClassifier.fit, cs.estimate_cost):
        with pytest.raises(cs.InputError, match=message):
            train(cs.CostThresholdClassifier(Untrainable(), **COSTS, limits=limits()), rows, Y)


def test_a_conflict_that_only_new_rows_show_names_the_fewest_limits_the_group_and_a_row():
    limits = [cs.Budget(10**6, spend=SPEND), *RULES, cs.Capacity("visit", 9, per="team")]
    rows = ROWS.assign(value=np.where((ROWS.index >= 100) & (ROWS["team"] == "t2"), 5000, 100))
    first = rows["value"].argmax()
    with pytest.raises(
        cs.InputError, match=f"cannot both hold: .* for team 't2'.* is row {first}\\."
    ) as error:
        model(limits).fit(ROWS).predict(rows)
    assert "budget" not in str(error.value) and "forbids" not in str(error.value)


def test_a_limit_that_never_binds_gets_a_notice_and_no_other_does():
    idle = [
        cs.Capacity("mail", 1900),
        cs.Forbid("call", when="age > 200"),
        cs.Parity("skip", "team", 0.1),
    ]
    said = notices(lambda: model([*usual_limits(2000, 4), *idle]).fit(ROWS))
    assert said.count("never binds") == 3 and all(f"{limit} never binds" in said for limit in idle)


def test_an_action_that_only_a_limit_calls_for_is_not_called_unused():
    table = {"accept": {1: "value", 0: 0}, "review": 1, "block": {1: 2, 0: 50}}
    free = cs.ScoreClassifier("p", calibrate=False, cost_table=table)
    assert "'block' is never the best" in notices(lambda: free.fit(ROWS))
    assert not notices(lambda: free.set_params(capacity={"review": 50}).fit(ROWS))


def test_new_limits_that_only_the_held_out_rows_break_get_a_notice_and_not_an_error():
    fitted, limits = model(RULES).fit(ROWS), [RULES[0], cs.Capacity("visit", 1)]
    assert "will be refused" in notices(lambda: fitted.with_costs(limits=limits))
    assert np.sum(fitted.with_costs(limits=limits).predict(ROWS[:50]) == "visit") == 1


def test_small_groups_and_rows_with_no_group_are_exempt_from_parity_with_a_notice():
    rows = ROWS.assign(sex=ROWS["sex"].where(ROWS.index >= 40, ["x", None] * 1000))
    rows.loc[:39, "p"] = 0.0
    fitted = FREE.with_costs(limits=[cs.Parity("call", by="sex", min_ratio=0.95)])
    said = notices(lambda: fitted.predict(rows))
    assert "Rows with no group and groups of fewer than 30 rows (sex 'x') are exempt" in said
    assert set(fitted.predict(rows)[:40]) == {"skip"}


def test_a_call_far_from_the_volume_gets_a_notice():
    fitted = model(None, capacity={"call": 20}, volume=500).fit(ROWS)
    assert "volume of 500 rows, but is shared among 2,000" in notices(lambda: fitted.predict(ROWS))
    assert "among 50 here" in notices(lambda: fitted.decide(ROWS[:50]))
    by_day = fitted.with_costs(limits=[cs.Capacity("call", 20, per="day")])
    assert not notices(lambda: (fitted.predict(ROWS[:600]), by_day.predict(ROWS.assign(day=1))))


def test_a_limit_on_average_is_not_exceeded_silently():
    fitted = model(ON_AVERAGE[:2]).fit(ROWS)
    assert not notices(lambda: fitted.predict(customers(2000, 9)))
    said = notices(lambda: fitted.predict(ROWS.assign(value=3 * ROWS["value"])))
    assert f"break the {ON_AVERAGE[0]}" in said
    assert "no price for team 'new'" in notices(lambda: fitted.predict(ROWS[:3].assign(team="new")))
