"""Decisions from cost tables, against brute force and a linear programme."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import costspan as cs
from costspan.costs import criteria
from costspan.policy import base, calibration_sample
from tests.costs.tables import Job, least_worst_loss, taken
from tests.oracles import logistic_rows

CRITERIA = ("expected", "worst", "regret")
KINDS = {
    "formulas": {},
    "a flag": {"classes": 2, "actions": 2, "unknowns": 3},
    "a third action": {"classes": 2, "actions": 3, "unknowns": 4},
    "intervals": {"classes": 3, "actions": 3, "intervals": True},
}
every_kind = pytest.mark.parametrize("kind", KINDS)
CHURN = {
    "cost_table": {
        "call": {1: "offer + (1 - works) * 12 * MonthlyCharges", 0: "offer"},
        "skip": {1: "12 * MonthlyCharges", 0: 0},
    },
    "unknowns": {"offer": (20, 40), "works": (0.2, 0.4)},
}


def wrapped(**settings):
    return cs.CostThresholdClassifier(LogisticRegression(), **settings)


@every_kind
@pytest.mark.parametrize("seed", range(1, 5))
def test_expected_equals_brute_force(kind, seed):
    job = Job(seed, rows=300, **KINDS[kind])
    model = job.model().fit(job.X, job.y)
    proba, decided = model.predict_proba(job.X), model.decide(job.X)
    by_corner = np.array([job.expected(proba, corner) for corner in job.corners])
    mean = by_corner.mean(axis=0)
    assert np.array_equal(job.places(model.predict(job.X)), mean.argmin(axis=1))
    least, second = np.sort(mean, axis=1).T[:2]
    assert decided["expected_cost"].to_numpy() == pytest.approx(least)
    assert decided["gain"].to_numpy() == pytest.approx(second - least)
    assert np.array_equal(decided["depends_on_cost"], np.ptp(by_corner.argmin(axis=2), axis=0) > 0)
    if kind != "a flag":
        assert model.decision_function(job.X) == pytest.approx(-mean)


@pytest.mark.slow
@every_kind
@pytest.mark.parametrize("criterion", ["worst", "regret"])
@pytest.mark.parametrize("seed", range(1, 4))
def test_worst_and_regret_are_near_the_linear_programme(kind, criterion, seed):
    job = Job(seed, **KINDS[kind])
    model = job.model(criterion=criterion).fit(job.X, job.y)
    losses = np.array([job.expected(model.predict_proba(job.X), at) for at in job.corners])
    if criterion == "regret":
        losses -= losses.min(axis=2, keepdims=True)
    actions = job.places(model.predict(job.X))
    best = least_worst_loss(losses)
    assert max(taken(loss, actions).mean() for loss in losses) == pytest.approx(best, rel=0.01)


def test_the_rule_follows_weights_and_prevalence():
    job, shares = Job(1), {"c0": 0.7, "c1": 0.2, "c2": 0.1}
    weight = np.where(job.X["rate"] > 0.7, 10.0, 1.0)
    model = job.model(criterion="regret", prevalence=shares).fit(job.X, job.y, weight)
    before = model.with_costs(prevalence=None).predict_proba(job.X)
    moved = before * [share / np.mean(job.y == label) for label, share in shares.items()]
    assert model.predict_proba(job.X) == pytest.approx(moved / moved.sum(axis=1, keepdims=True))
    losses = np.array([job.expected(moved * weight[:, None], at) for at in job.corners])
    losses -= losses.min(axis=2, keepdims=True)
    ours = max(taken(loss, job.places(model.predict(job.X))).mean() for loss in losses)
    # Uneven weights make the choice among rules coarser.
    assert ours == pytest.approx(least_worst_loss(losses), rel=0.02)


def test_a_sample_of_the_rows_gives_nearly_the_same_rule(monkeypatch):
    job = Job(2, rows=4000)
    weight = job.X["size"] ** 2
    whole = job.model(criterion="regret").fit(job.X, job.y, weight)
    monkeypatch.setattr(calibration_sample, "MOST_ROWS", 1000)
    sampled = job.model(criterion="regret").fit(job.X, job.y, weight)
    assert sampled.odds_histogram_.shape[1] <= 1000
    assert np.mean(sampled.predict(job.X) == whole.predict(job.X)) > 0.97


@every_kind
@pytest.mark.parametrize("seed", range(1, 4))
def test_prices_and_corners_equal_enumeration(kind, seed):
    job = Job(seed, rows=300, **KINDS[kind])
    model = job.model().fit(job.X, job.y)
    proba, actions = model.predict_proba(job.X), job.places(model.predict(job.X))

    def regret_at(point):
        costs = job.expected(proba, point)
        return np.mean(taken(costs, actions) - costs.min(axis=1))

    estimate = cs.evaluate(model, job.X, job.y)
    assert estimate.price_of_uncertainty == pytest.approx(max(map(regret_at, job.corners)))
    assert not estimate.price_is_lower_bound
    assert estimate.price_by_unknown == pytest.approx(
        {n: max(regret_at(job.centre | {n: end}) for end in ends) for n, ends in job.ranges.items()}
    )
    costs = [taken(job.actual(corner), actions).mean() for corner in job.corners]
    assert (estimate.low.cost, estimate.high.cost) == pytest.approx((min(costs), max(costs)))
    assert taken(job.actual(estimate.high.unknowns), actions).mean() == pytest.approx(max(costs))
    central, constants = estimate.central, job.actual(job.centre).mean(axis=0)
    assert central.constant_rule == f"always a{constants.argmin()}"
    assert central.saving_per_row == pytest.approx(constants.min() - np.mean(costs))
    assert central.saving_ci[0] < central.saving_per_row < central.saving_ci[1]
    assert estimate.share_depending_on_cost == pytest.approx(model.depends_on_cost(job.X).mean())


@pytest.mark.parametrize("seed", range(3))
def test_a_search_among_many_corners_comes_close_and_says_that_it_is_a_bound(seed, monkeypatch):
    job = Job(seed, classes=3, actions=4, rows=400, intervals=True)

    def price(model):
        return cs.evaluate(model, job.X, job.y).price_of_uncertainty

    central = job.model().fit(job.X, job.y)
    exact, least = price(central), price(central.with_costs(criterion="regret"))
    with monkeypatch.context() as patch:
        patch.setattr(criteria, "_MOST_LISTED", 2)
        searched = cs.evaluate(central, job.X, job.y)
        assert searched.price_is_lower_bound
        assert 0.9 * exact < searched.price_of_uncertainty < exact + 1e-12
        cautious = central.with_costs(criterion="regret")
    assert price(cautious) < min(exact, 1.03 * least)


def test_dozens_of_intervals_keep_the_worst_cost_exact():
    job = Job(0, classes=7, actions=8, rows=300, intervals=True)
    model = job.model(criterion="worst").fit(job.X, job.y)
    proba = model.predict_proba(job.X)
    low, high = (job.expected(proba, {n: e[k] for n, e in job.ranges.items()}) for k in (0, 1))
    assert np.array_equal(job.places(model.predict(job.X)), high.argmin(axis=1))
    central = (low + high).argmin(axis=1)
    alternatives = np.where(np.arange(8) == central[:, None], np.inf, low).min(axis=1)
    assert np.array_equal(model.depends_on_cost(job.X), alternatives < taken(high, central))


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_table_that_spells_out_the_four_costs_decides_as_they_do(criterion):
    X, y, _ = logistic_rows(300)
    four = wrapped(fn_cost=(2, 20), fp_cost=(1, 2), tp_cost=0.5, criterion=criterion).fit(X, y)
    table = {1: {1: 0.5, 0: (1, 2)}, 0: {0: 0, 1: (2, 20)}}
    spelled = wrapped(cost_table=table, criterion=criterion).fit(X, y)
    assert np.array_equal(spelled.predict(X), four.predict(X))
    assert spelled.decide(X).to_numpy() == pytest.approx(four.decide(X).to_numpy())
    assert spelled.span_.corners == four.span_.corners


@every_kind
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(1, 3))
def test_names_order_and_unit_change_nothing(kind, criterion, seed):
    job = Job(seed, rows=300, **KINDS[kind])
    fresh = Job(seed + 100, rows=300, **KINDS[kind]).X
    expected = job.model(criterion=criterion).fit(job.X, job.y).predict(pd.concat([job.X, fresh]))

    names = dict(zip(job.classes, "zyx", strict=False))
    columns = {f"p {old}": f"p {new}" for old, new in names.items()}
    job.X, job.y = job.X.rename(columns=columns), np.array([names[label] for label in job.y])
    job.unknowns = dict(reversed(job.unknowns.items()))
    job.table = {
        action.upper(): {
            names[label]: (1e4 * cost[0], 1e4 * cost[1])
            if type(cost) is tuple
            else f"1e4 * ({cost})"
            for label, cost in reversed(line.items())
        }
        for action, line in reversed(job.table.items())
    }
    model = job.model(criterion=criterion).fit(job.X, job.y)
    found = model.predict(pd.concat([job.X, fresh.rename(columns=columns)]))
    assert np.array_equal(np.char.lower(found), expected)


def test_tied_actions_do_not_go_by_their_order():
    X, y, _ = logistic_rows(100)
    frame = pd.DataFrame({"x": X[:, 0], "amount": np.arange(100) % 4 * 100})
    table = {"lend": {1: "amount", 0: 0}, "refuse": {1: 0, 0: "0.2 * amount"}, "refer": 20}
    one, other = (
        wrapped(cost_table=dict(lines)).fit(frame, y).predict(frame)
        for lines in (table.items(), reversed(table.items()))
    )
    assert np.array_equal(one, other) and set(one[frame["amount"] == 0]) == {"refuse"}


def test_tied_probabilities_keep_the_best_rule():
    X, y = np.zeros((100, 1)), np.arange(100) < 20
    # Flagging regrets 0.8 - 0.2 * low at worst, and passing 0.2 * high - 0.8.
    for low, high, flags in ((1, 8, True), (1, 6, False), (3, 5.2, True), (2, 5.9, False)):
        model = wrapped(fn_cost=(low, high), criterion="regret").fit(X, y)
        assert model.predict(X).tolist() == [flags] * 100


def test_the_worked_churn_example():
    charges = {"MonthlyCharges": np.array([20.0, 100, 30, 50])}
    X, y, _ = logistic_rows(50)
    model = wrapped(**CHURN).fit(pd.DataFrame({"MonthlyCharges": 50 + X[:, 0]}), y)
    p = np.array([0.9, 0.5, 0.2, 0.6])
    decided = model.policy_.decide(np.c_[1 - p, p], pd.DataFrame(charges))
    assert decided["prediction"].tolist() == ["call", "call", "skip", "call"]
    assert decided["gain"].tolist() == pytest.approx([34.8, 150, 8.4, 78])
    assert decided["depends_on_cost"].tolist() == [False, False, True, False]
    assert (decided["score"] > 0).tolist() == [True, True, False, True]


@every_kind
def test_blocks_and_single_rows_agree_with_the_whole(kind, monkeypatch):
    job = Job(1, rows=60, **KINDS[kind])
    model = job.model(criterion="worst").fit(job.X, job.y)
    whole = model.decide(job.X)
    monkeypatch.setattr(base, "_BLOCK_CELLS", 100)
    pd.testing.assert_frame_equal(model.decide(job.X), whole)
    assert model.predict(job.X.iloc[7].to_dict()).tolist() == [whole["prediction"][7]]


@pytest.mark.parametrize("criterion", CRITERIA)
def test_with_costs_equals_a_refit(criterion):
    job, other = Job(1, rows=300), Job(2, rows=300)
    model = job.model(criterion=criterion).fit(job.X, job.y)
    narrower = job.unknowns | {"u0": 0.6}
    for change, settings in (
        ({"unknowns": {"u0": 0.6}}, {"unknowns": narrower}),
        ({"cost_table": other.table, "unknowns": other.unknowns},) * 2,
    ):
        refitted = job.model(criterion=criterion, **settings).fit(job.X, job.y)
        pd.testing.assert_frame_equal(
            model.with_costs(**change).decide(job.X), refitted.decide(job.X)
        )
    assert model.unknowns == job.unknowns


def test_a_new_column_needs_a_refit_only_under_worst_and_regret():
    X, y, _ = logistic_rows(200)
    frame = pd.DataFrame({"x": X[:, 0]})
    model, later = (
        wrapped(fn_cost=(2, 6)).fit(frame, y),
        frame.assign(amount=1 + np.arange(200) % 9),
    )
    p = model.predict_proba(frame)[:, 1]
    by_row = model.with_costs(fn_cost="loss * amount", unknowns={"loss": (0.2, 0.8)})
    assert np.array_equal(by_row.predict(later), p * 0.5 * later["amount"] > 1 - p)
    with pytest.raises(cs.InputError, match=r"held-out values of 'amount'.*Fit again"):
        by_row.with_costs(criterion="regret")
    table = by_row.with_costs(cost_table={"stop": 1, "go": {1: "amount", 0: 0}})
    assert np.array_equal(table.predict(later) == "stop", table.flag_score(later) > 0)
    assert table.unknowns is None and table.fn_cost == 1
    with pytest.raises(cs.InputError, match="cannot go with a cost table"):
        table.with_costs(fn_cost=3)
    assert table.with_costs(fn_cost=3, cost_table=None).threshold_ == 0.25


def test_actions_keep_their_types():
    X, y, _ = logistic_rows(200)
    model = wrapped(cost_table={0: {0: 0, 1: 4}, 1: {0: 4, 1: 0}, "refer": 1}).fit(X, y)
    assert model.actions_.tolist() == [0, 1, "refer"] and set(model.predict(X)) == {0, 1, "refer"}
    assert set(model.decide(X)["prediction"]) == {"0", "1", "refer"}
    assert model.decide(X[model.predict(X) == 0])["prediction"].unique().to_list() == ["0"]
    assert model.decide(X).columns[1:] == [
        "probability",
        "depends_on_cost",
        "expected_cost",
        "gain",
    ]
    assert (
        cs.cost_profile(y, model.predict(X).tolist(), cost_table=model.cost_table).central.cost < 1
    )
    with pytest.raises(cs.InputError, match="two classes and two actions"):
        model.flag_score(X)


def test_editing_the_dict_later_changes_no_fitted_model(tmp_path, light_recipe):
    X, y, _ = logistic_rows(80)
    table = {"stop": {0: 1, 1: 0}, "go": {0: 0, 1: 3}}
    model = cs.CostSpanClassifier(cost_table=table).fit(X, y)
    before, table["go"][1] = model.decide(X), 300
    cs.save(model, tmp_path / "m")
    assert cs.load(tmp_path / "m").decide(X).equals(before)


def test_a_cell_is_found_out_by_the_name_that_its_price_has():
    X, y, _ = logistic_rows(80)
    model = wrapped(cost_table={"go": {0: 0, 1: (2, 6)}, "stop": (1, 2)}).fit(X, y)
    assert cs.evaluate(model, X, y).price_by_unknown.keys() == {"[go, 1]", "[stop]"}
    known = model.with_costs(unknowns={"[go, 1]": 5, "[stop]": 1})
    assert known.cost_table == {"go": {0: 0, 1: 5}, "stop": 1} and known.unknowns is None
    assert wrapped(fn_cost=(2, 6)).fit(X, y).with_costs(unknowns={"[fn_cost]": 4}).threshold_ == 0.2
