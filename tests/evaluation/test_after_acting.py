"""Learning, pricing and measuring effects from labels that actions have changed or hidden."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import costspan as cs
from tests.oracles import customers, findings

CALLS = {"skip": {1: "12 * fee", 0: 0}, "call": {1: "60 + (1 - works) * 12 * fee", 0: 60}}
OFFERS = CALLS | {"mail": {1: "8 + 0.9 * 12 * fee", 0: 8}}
LOANS = {"approve": {1: 3, 0: 0}, "refuse": {1: 0, 0: 1}}


def scored(n, seed):
    X, y, chance = customers(n, seed)
    return X.with_columns(p=chance), y


def caller(table=CALLS, works=(0.2, 0.4), **params):
    params = {"cost_table": table, "unknowns": {"works": works}, "observed_under": "skip", **params}
    return cs.ScoreClassifier("p", calibrate=False, **params).fit(scored(500, 0)[0])


def act(model, seed, keeps, control=0.2, n=3000):
    """Return a month's rows, their labels after the actions, and the record of those."""
    X, y = scored(n, [1, seed])
    decided = model.decide(X, control=control, random_state=seed)
    kept = sum((decided["prediction"] == k).to_numpy() * share for k, share in keeps.items())
    labels = np.where(np.random.default_rng([2, seed]).random(n) < kept, 0, y)
    past = {name: decided[name].to_numpy() for name in ("chance", "recommended")}
    return X, labels, past | {"taken": decided["prediction"].to_numpy()}


def loans(n=4000, seed=0, control=0.05):
    """Officers, who see a column that is not recorded, approve loans. Only those get a label."""
    X, y, chance = customers(n, seed)
    is_refused = chance > 0.25
    is_control = is_refused & (np.random.default_rng([3, seed]).random(n) < control)
    taken = np.where(is_refused & ~is_control, "refuse", "approve")
    chances = np.select([is_control, is_refused], [control, 1 - control], 1.0)
    return X.drop("b"), np.where(taken == "approve", y, np.nan), {"taken": taken, "chance": chances}


def lender(**params):
    params = {"cost_table": LOANS, "observed_under": "approve", **params}
    return cs.CostThresholdClassifier(LogisticRegression(), **params)


def effect_of(estimate, action):
    return estimate.effects.row(
        by_predicate=(pl.col("action") == action) & (pl.col("label") == 1), named=True
    )


def test_true_labels_are_priced_for_the_rows_that_they_stand_for_and_limits_bind_all_rows():
    model = caller(capacity={"call": 200})
    X, labels, past = act(model, 0, {"call": 0.6})
    weight = np.random.default_rng(0).uniform(1, 3, len(X))
    estimate = cs.evaluate(model, X, labels, sample_weight=weight, **past)
    loss, is_called = 12 * X["fee"].to_numpy() * labels, model.predict(X) == "call"
    by_row = weight * np.where(is_called, 60 + 0.7 * loss, loss)
    size = (past["taken"] == "skip") / past["chance"]
    assert estimate.central.cost == pytest.approx(np.average(by_row, weights=size))
    assert estimate.doing_nothing.cost == pytest.approx(np.average(weight * loss, weights=size))
    assert estimate.limit_usage["used"][0] == 200
    assert estimate.action_shares["call"] == 200 / len(X)
    assert estimate.by(np.zeros(len(X)))["share_call"][0] == 200 / len(X)
    assert estimate.control_group.rows == np.sum(past["chance"] == 0.2)
    with_group, without = (model.decide(X, control=own, random_state=0) for own in (0.2, None))
    lost = weight @ (with_group["expected_cost"] - without["expected_cost"]).to_numpy()
    assert estimate.control_group.cost == pytest.approx(lost)
    assert estimate.rows_unrepresented == 0 and 0 < estimate.central.savings < 1
    changed = np.where(past["taken"] == "call", 1 - labels, labels)
    again = cs.evaluate(model, X, changed, sample_weight=weight, **past)
    assert again.central == estimate.central


@pytest.mark.slow
@pytest.mark.parametrize("keeps", [0.0, 0.3, 0.6])
@pytest.mark.parametrize(
    ("table", "params"),
    [(CALLS, {}), (CALLS, {"capacity": {"call": 300}}), (OFFERS, {})],
    ids=["one offer", "a capacity", "two offers"],
)
def test_the_intervals_cover_the_true_effect_and_cost(table, params, keeps):
    model, by_action = caller(table, **params), {"call": keeps, "mail": 0.1}
    later = [scored(3000, [9, k])[0] for k in range(8)]
    taken, rows = np.concatenate(list(map(model.predict, later))), pl.concat(later)
    is_called, is_mailed = taken == "call", taken == "mail"
    loss = (12 * rows["fee"] * rows["p"]).to_numpy() * (1 - keeps * is_called - 0.1 * is_mailed)
    truth, hits = np.mean(loss + 60 * is_called + 8 * is_mailed), []
    for seed in range(20):
        X, labels, past = act(model, seed, by_action)
        estimate = cs.evaluate(model, X, labels, **past)
        effect, (low, high) = effect_of(estimate, "call"), estimate.at({"works": keeps}).ci
        hits.append([effect["low"] <= keeps <= effect["high"], low <= truth <= high])
    assert (np.mean(hits, axis=0) >= 0.85).all()


def test_a_plain_experiment_is_a_direct_computation_on_all_rows():
    X, y = scored(3000, 1)
    rng = np.random.default_rng(0)
    taken = rng.choice(["skip", "call", "mail"], len(X))
    labels = np.where(rng.random(len(X)) < 0.4 * (taken == "call"), 0, y)
    split = [(np.arange(2000), np.arange(2000, 3000))]
    for chance in (0.33, None):
        estimate = cs.estimate_cost(caller(OFFERS), X, labels, taken=taken, chance=chance, cv=split)
        assert estimate.effects["label"].to_list() == [0, 1, 0, 1]
        for action in ("call", "mail"):
            found, without = effect_of(estimate, action), labels[taken == "skip"].mean()
            treated = labels[taken == action].mean()
            expected = [without, treated, 1 - treated / without]
            assert list(found.values())[2:5] == pytest.approx(expected)
            # Katz's interval for the logarithm of a ratio of shares.
            error = np.sqrt(
                sum(
                    (1 - p) / (p * np.sum(taken == k))
                    for k, p in (("skip", without), (action, treated))
                )
            )
            katz = 1 - treated / without * np.exp([1.96 * error, -1.96 * error])
            assert [found["low"], found["high"]] == pytest.approx(katz, abs=0.003)
        assert ("assume that the actions were drawn" in " ".join(estimate.notices)) == (not chance)
    assert json.loads(json.dumps(estimate.as_dict()))["effects"] == estimate.effects.to_dicts()


def test_no_effect_is_stated_where_the_rows_are_not_comparable():
    X, labels, past = act(model := caller(OFFERS), 0, {"call": 0.3})
    unsaid = cs.evaluate(model, X, labels, taken=past["taken"], chance=past["chance"])
    assert unsaid.effects is None and "Give recommended=" in unsaid.notices[0]
    assert cs.evaluate(model, X, labels, taken=past["taken"]).effects is None
    assert cs.evaluate(model, X, labels).effects is None


def test_the_summary_gives_the_effect_as_its_unknown_and_says_if_the_costs_contradict_it():
    X, labels, past = act(model := caller(), 0, {"call": 0.7})
    estimate = cs.evaluate(model, X, labels, **past)
    found, text = effect_of(estimate, "call"), findings(estimate)
    assert f"unknowns={{'works': ({found['low']:.2f}, {found['high']:.2f})}}" in text
    assert "take works to be 0.3" in estimate.notices[0] and estimate.notices[0] in text
    assert "does not clearly differ between" in text
    measured = estimate.at({"works": (found["low"] + found["high"]) / 2}).cost
    assert f"save {3000 * (estimate.doing_nothing.cost - measured):,.0f} on 3,000" in text
    decided = model.decide(X).filter(past["chance"] == 0.2)
    assert estimate.control_group.cost == pytest.approx(decided["gain"].sum())
    assert f"expected to cost {estimate.control_group.cost:,.0f}" in text
    assert "take works" not in findings(
        cs.evaluate(model, X, labels, unknowns={"works": 0.7}, **past)
    )

    rest = CALLS | {"call": {1: "60 + works * 12 * fee", 0: 60}}
    text = findings(cs.evaluate(caller(rest, (0.6, 0.8)), X, labels, **past))
    assert f"'works': ({1 - found['high']:.2f}, {1 - found['low']:.2f})" in text
    unrelated = CALLS | {"call": {1: "200 * works + 8 * fee", 0: 60}}
    assert "'NAME': (" in findings(cs.evaluate(caller(unrelated), X, labels, **past))


def test_an_offer_that_proves_useless_is_not_advised():
    X, labels, past = act(model := caller(), 0, {"call": 0.0}, n=6000)
    estimate = cs.evaluate(model, X, labels, **past)
    assert estimate.verdict == "unproven" and "these decisions lose" in findings(estimate)
    X, labels, past = act(model, 0, {"call": 0.3}, n=6000)
    assert cs.evaluate(model, X, labels, **past).verdict == "use"


def test_an_effect_that_differs_by_likelihood_is_pointed_out():
    chance = scored(6000, [1, 0])[0]["p"].to_numpy()
    X, labels, past = act(
        model := caller(), 0, {"call": np.where(chance > 0.55, 0.05, 0.7)}, n=6000
    )
    estimate = cs.evaluate(model, X, labels, **past)
    details = estimate.as_dict()["effect_details"][1]
    assert details["differs"] and details["likelier"] < 0.2 < 0.45 < details["less_likely"]
    assert "The effect clearly differs" in findings(estimate)


def test_evaluate_says_what_it_assumes_without_taken():
    X, y = scored(500, 1)
    assert "assume that every label" in cs.evaluate(caller(), X, y).notices[0]
    silent = cs.evaluate(caller(observed_under=None), X, y)
    assert not silent.notices and findings(silent).count("assume that every label") == 1


@pytest.mark.slow
def test_approved_loans_with_a_control_group_give_the_cost_for_all_applicants():
    later, _, chance = customers(50_000, 99)
    hits = []
    for seed in range(10):
        X, labels, past = loans(seed=seed)
        actions = lender().fit(X, labels, **past).predict(later)
        low, high = cs.estimate_cost(lender(), X, labels, **past).central.ci
        hits.append(low <= np.where(actions == "approve", 3 * chance, 1 - chance).mean() <= high)
    assert sum(hits) >= 9


def test_the_default_is_calibrated_for_everyone_and_takes_everyone_as_its_reference(light_recipe):
    X, labels, past = loans(6000, control=0.15)
    later, _, chance = customers(6000, 99)
    model = cs.CostSpanClassifier(cost_table=LOANS, observed_under="approve")
    proba = model.fit(X, labels, **past).predict_proba(later)[:, 1]
    for part in (proba < 0.25, proba >= 0.25):
        assert proba[part].mean() == pytest.approx(chance[part].mean(), abs=0.04)
    assert model.training_share_ == pytest.approx(chance.mean(), abs=0.03)
    assert model.monitor(later).status == "steady"
    naive = model.fit(X.filter(labels == labels), labels[labels == labels])
    assert naive.predict_proba(later)[:, 1].mean() < chance.mean() - 0.05


def test_limits_on_average_and_a_prevalence_are_for_all_rows():
    X, labels, past = loans(control=0.2)
    rationed = lender(
        capacity={"refuse": 400}, limits=[cs.Capacity("refuse", 200, on_average=True)]
    )
    assert np.sum(rationed.fit(X, labels, **past).predict(X) == "refuse") == pytest.approx(
        200, abs=12
    )
    estimate = cs.estimate_cost(lender(prevalence=0.1), X, labels, **past)
    assert estimate.doing_nothing.cost == pytest.approx(0.3)
    assert abs(estimate.calibration.intercept) < 0.15


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        make_pipeline(cs.TableEncoder(), lender()),
        GridSearchCV(lender(cv=2), {"estimator__C": [1]}, scoring=cs.make_cost_scorer(), cv=2),
        cs.CSSVM(cost_table=LOANS, kernel="linear", C=0.01, encoder=cs.TableEncoder()),
    ],
    ids=["another library's", "a pipeline", "a search", "an SVM"],
)
def test_no_model_learns_from_a_label_that_is_not_true(model):
    X, labels, past = loans(800, control=0.3)
    found = [
        cs.estimate_cost(
            model,
            X,
            np.nan_to_num(labels, nan=filler),
            cost_table=LOANS,
            observed_under="approve",
            cv=2,
            **past,
        ).central
        for filler in (0, 1, 7)
    ]
    assert found[0] == found[1] == found[2] and found[0].cost < found[0].constant_cost


def test_series_keep_their_types_and_are_no_features():
    X, labels, past = loans(800, control=0.3)
    frame = X.to_pandas().assign(action=past["taken"], odds=past["chance"])
    y, given = (
        pd.Series(labels).astype("Int64"),
        {"taken": frame["action"], "chance": frame["odds"]},
    )
    model = lender().fit(frame, y, **given)
    assert model.feature_names_in_.tolist() == ["a", "fee"] and model.classes_.dtype.kind == "i"
    estimate = cs.estimate_cost(lender(), frame, y, **given)
    assert estimate.predictions["label"].isna().equals(y.isna())
    assert set(estimate.importance["column"]) == {"a", "fee"}


def test_compare_and_other_scores_go_by_the_true_labels_too():
    X, labels, past = loans(1200, control=0.3)
    keywords = {"cost_table": LOANS, "observed_under": "approve", **past}
    found = cs.compare({"ours": lender()}, X, labels, n_splits=2, **keywords)
    assert found.costs["always approve"].mean() == pytest.approx(3 * 0.27, abs=0.12)
    truth = customers(1200)[2]
    theirs = cs.estimate_cost(lender(), X, labels, **past).against(truth).their_cost
    assert theirs == pytest.approx(np.minimum(3 * truth, 1 - truth).mean(), rel=0.15)


def test_rows_that_nobody_represents_are_counted_and_many_keep_the_verdict_from_use():
    X, y, chance = customers(4000)
    for bar, verdict in ((0.92, "use"), (0.5, "unproven")):
        taken = np.where(chance > bar, "refuse", "approve")
        estimate = cs.estimate_cost(lender(), X, y, taken=taken)
        assert estimate.rows_unrepresented == np.sum(chance > bar) and estimate.verdict == verdict
        assert f"Nobody represents {np.sum(chance > bar):,} of the 4,000" in estimate.notices[0]
    assert "A control group would show it" in findings(estimate)


def test_a_few_rows_are_many_if_they_are_all_that_the_model_acts_on_unless_a_rule_decides():
    X, y = scored(3000, 1)
    model = caller(capacity={"call": 100})
    assert cs.evaluate(model, X, y, taken=model.predict(X)).verdict == "unproven"
    ruled = caller(limits=[cs.Require("call", when="fee > 90")])
    X, labels, past = act(ruled, 0, {"call": 0.3}, n=6000)
    estimate = cs.evaluate(ruled, X, labels, **past)
    assert estimate.rows_unrepresented == (X["fee"] > 90).sum() and estimate.verdict == "use"


def test_chances_that_do_not_fit_the_rows_are_noticed():
    X, labels, past = loans(control=0.2)
    assert not cs.estimate_cost(lender(), X, labels, **past).notices
    wrong = cs.estimate_cost(lender(), X, labels, taken=past["taken"], chance=0.2)
    assert "stand for about" in wrong.notices[0] and wrong.verdict == "unproven"


def test_a_promise_is_refused_if_the_chances_differ():
    X, labels, past = loans(control=0.2)
    with pytest.raises(cs.InputError, match=r"different chances, from 0\.2 to 1"):
        lender(min_recall=0.8).fit(X, labels, **past)
    X, y, _ = customers(2000)
    taken = np.where(np.arange(2000) % 2, "approve", "refuse")
    actions = lender(min_recall=0.9).fit(X, y, taken=taken, chance=0.5).predict(X)
    assert np.mean(actions[y == 1] == "refuse") >= 0.9


ROW = np.arange(400)
TAKEN = np.where(ROW % 2, "approve", "refuse")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"chance": np.where(ROW == 7, 0, 0.5)}, r"row 7, chance is 0\.0.*above 0 and at most 1"),
        ({"chance": np.where(ROW == 7, 50, 0.5)}, r"row 7, chance is 50\.0"),
        ({"chance": np.where(ROW == 7, np.nan, 0.5)}, "row 7, chance is missing"),
        ({"chance": ["half"] * 400}, "row 0, chance is 'half'"),
        ({"taken": np.where(ROW == 6, "refuze", TAKEN)}, "row 6, taken is 'refuze'.*'refuse'"),
        ({"taken": [None, *TAKEN[1:]]}, "row 0, taken is missing"),
        ({"taken": TAKEN[1:]}, "each of 400 rows"),
        ({"taken": "action"}, "is a name"),
        ({"taken": np.where(ROW < 12, "approve", "refuse")}, "Too few labels.*12 of 400"),
        ({"taken": ["refuse"] * 400}, "No row got the action"),
        ({"recommended": ["ask"] * 400}, "recommended is 'ask', which is not an action"),
        ({"recommended": [None] * 400, "chance": 0.5}, "recommended is missing"),
        ({"taken": None, "chance": 0.5}, "Give taken= too"),
        ({"y": np.where(ROW == 3, np.nan, ROW % 3 == 0)}, "row 3.*the label is missing"),
        ({"y": ROW % 2}, "all have one class"),
    ],
)
def test_bad_input_is_refused(given, message):
    X, y, _ = customers(400)
    for entry in (lender().fit, lambda **arguments: cs.estimate_cost(lender(), **arguments)):
        with pytest.raises(cs.InputError, match=message):
            entry(**{"X": X, "y": y, "taken": TAKEN} | given)
    with pytest.raises(cs.InputError, match="Give observed_under="):
        lender(observed_under=None).fit(X, y, taken=TAKEN)
