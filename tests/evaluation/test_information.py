"""The value of learning the unknowns, against brute force."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

import costspan as cs
from tests.costs.tables import Job, taken
from tests.oracles import findings, logistic_rows

X, Y, CHANCE = logistic_rows(300)
AMOUNT = np.random.default_rng(1).lognormal(7.5, 0.7, 300)
LOANS = pl.DataFrame({"pd": CHANCE, "amount": AMOUNT})
TABLE = {
    "approve": {1: "loss * amount", 0: 0},
    "refuse": {1: 0, 0: "margin * amount"},
    "refer": "review",
}
REVIEWS = np.r_[np.linspace(100, 200, 199), 5000]


def least(costs, slots):
    """The least mean of costs by draw, action and row, if the last action has so many slots."""
    others = costs[:, :-1].min(axis=1)
    gains = np.sort((others - costs[:, -1]).clip(0), axis=1)[:, ::-1]
    return (others.sum(axis=1) - gains[:, :slots].sum(axis=1)) / costs.shape[2]


def mean_saving(loss, margin, review, slots):
    """Over all the combinations of equally likely values."""

    def least_cost(loss, margin, review):
        costs = np.broadcast_arrays(
            np.outer(loss, CHANCE * AMOUNT),
            np.outer(margin, (1 - CHANCE) * AMOUNT),
            review[:, None],
        )
        return least(np.stack(costs, axis=1), slots).mean()

    grid = [own.ravel() for own in np.meshgrid(loss, margin, review)]
    return least_cost(*(own.mean(keepdims=True) for own in grid)) - least_cost(*grid)


def loans(unknowns, **terms):
    model = cs.ScoreClassifier("pd", calibrate=False, cost_table=TABLE, unknowns=unknowns, **terms)
    return cs.evaluate(model.fit(LOANS), LOANS, Y)


def middles(count):
    return (np.arange(count) + 0.5) / count


@pytest.mark.slow
@pytest.mark.parametrize("slots", [300, 30])
@pytest.mark.parametrize("criterion", ["expected", "regret"])
def test_intervals_agree_with_brute_force(slots, criterion):
    ranges = {"loss": (0.4, 0.75), "margin": (0.05, 0.2), "review": (50, 200)}
    estimate = loans(ranges, capacity={"refer": slots}, criterion=criterion)
    grids = {name: np.interp(middles(20), (0, 1), ends) for name, ends in ranges.items()}
    assert estimate.evpi == pytest.approx(mean_saving(**grids, slots=slots), rel=0.02)
    for name, expected in estimate.value_of_information.select("unknown", "expected").rows():
        alone = {own: np.mean(ends) for own, ends in ranges.items()}
        alone[name] = np.interp(middles(500), (0, 1), ranges[name])
        assert expected == pytest.approx(mean_saving(**alone, slots=slots), rel=0.02, abs=1e-9)


@pytest.mark.slow
def test_one_outlier_among_samples_does_not_decide_the_advice():
    margin = stats.lognorm(0.6, scale=0.1)
    estimate = loans({"loss": 0.6, "margin": margin, "review": cs.CostSamples(REVIEWS)})
    table = estimate.value_of_information
    assert table["unknown"].to_list() == ["margin", "review"]
    assert next(iter(estimate.price_by_unknown)) == "review" and "out is 'margin'" in findings(
        estimate
    )
    assert table["expected"][1] == pytest.approx(
        mean_saving(0.6, margin.mean(), REVIEWS, 300), 0.02
    )
    margins = margin.ppf(middles(4000))
    assert table["expected"][0] == pytest.approx(
        mean_saving(0.6, margins, REVIEWS.mean(), 300), 0.02
    )
    margins, reviews = margins.reshape(200, -1).mean(axis=1), REVIEWS
    assert estimate.evpi == pytest.approx(mean_saving(0.6, margins, reviews, 300), rel=0.02)


def test_a_dozen_unknowns_agree_with_plain_sampling():
    job = Job(1, rows=60, actions=5, intervals=True)
    model = job.model().fit(job.X, job.y)
    proba, low, high = model.predict_proba(job.X), *np.transpose(list(job.ranges.values()))
    by_unknown = [
        job.expected(proba, dict(zip(job.ranges, own, strict=True))) for own in np.eye(12)
    ]
    draws = np.random.default_rng(0).uniform(low, high, (40_000, 12))
    costs, central = (
        np.tensordot(draws, by_unknown, 1),
        job.expected(proba, job.centre).argmin(axis=1),
    )
    regret = costs[:, np.arange(60), central] - costs.min(axis=2)
    assert cs.evaluate(model, job.X, job.y).evpi == pytest.approx(regret.mean(), rel=0.02)


@pytest.mark.parametrize("criterion", ["worst", "regret"])
@pytest.mark.parametrize("capacity", [None, {"a0": 20}])
def test_the_figures_of_a_cautious_criterion_agree_with_each_other(criterion, capacity):
    job = Job(0, rows=300)
    model = job.model(criterion=criterion, capacity=capacity).fit(job.X, job.y)
    estimate, decided = cs.evaluate(model, job.X, job.y), model.decide(job.X)
    costs = job.expected(model.predict_proba(job.X), job.centre)
    central = model.with_costs(criterion="expected").predict(job.X)
    own, best = (taken(costs, job.places(a)).mean() for a in (decided["prediction"], central))
    table = estimate.value_of_information
    assert estimate.price_of_criterion == pytest.approx(own - best) and own > best
    assert table["expected"].max() <= estimate.evpi <= estimate.price_of_uncertainty
    assert (table["expected"] <= table["at_most"]).all()
    assert max(estimate.price_by_unknown.values()) <= estimate.price_of_uncertainty
    if capacity:
        assert estimate.value_of_one_more == pytest.approx(-decided["gain"].min())


def test_an_unknown_that_changes_no_decision_may_still_move_the_saving():
    table = {"call": {1: "5 + (1 - works) * amount", 0: 5}, "skip": {1: "amount", 0: 0}}
    terms = {"cost_table": table, "unknowns": {"works": (0.2, 0.4)}, "capacity": {"call": 20}}
    model = cs.ScoreClassifier("pd", calibrate=False, **terms).fit(LOANS)
    estimate = cs.evaluate(model, LOANS, Y)
    (line,) = estimate.value_of_information.to_dicts()
    called = model.predict(LOANS) == "call"
    kept = np.mean((1.0 * called - (np.sort(AMOUNT)[-20] <= AMOUNT)) * Y * AMOUNT)
    assert estimate.best_alternative == "no_model" and line["expected"] == line["at_most"] == 0
    assert (line["saving_low"], line["saving_high"]) == pytest.approx((0.2 * kept, 0.4 * kept))
    said = findings(estimate)
    assert "would change no decision" in said and "if 'works' is 0.2, and saves" in said


def test_without_unknowns_or_probabilities_there_is_nothing_to_price():
    exact = cs.estimate_cost(cs.CostThresholdClassifier(LogisticRegression(), fn_cost=2), X, Y)
    assert exact.value_of_information.is_empty() and exact.evpi == exact.price_of_criterion == 0
    labels, table = (
        Y + (X[:, 2] > 1),
        {k: {y: (k != y) and (1, 2) for y in range(3)} for k in range(3)},
    )
    table = {k: {y: cost or 0 for y, cost in line.items()} for k, line in table.items()}
    foreign = cs.estimate_cost(LogisticRegression(), X, labels, cost_table=table)
    assert foreign.evpi is None and foreign.value_of_information["expected"].is_null().all()
    assert "would save cannot be estimated" in findings(foreign)
