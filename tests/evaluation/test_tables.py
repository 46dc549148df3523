"""Judging decisions by formulas and cost tables."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import costspan as cs
from tests.costs.tables import Job, taken

JOBS = {
    "several": Job(1, rows=240),
    "a flag": Job(1, classes=2, actions=2, unknowns=3, rows=240),
    "a third action": Job(1, classes=2, actions=3, unknowns=4, rows=240),
}
every_job = pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)


def costs_of(job):
    return {"cost_table": job.table, "unknowns": job.unknowns}


def wrapped(job, **settings):
    return cs.CostThresholdClassifier(LogisticRegression(), **costs_of(job), **settings)


@every_job
def test_the_estimate_prices_its_held_out_decisions(job):
    weight = 1 + np.arange(240) % 3
    shares = dict(zip(job.classes, np.full(len(job.classes), 1 / len(job.classes)), strict=True))
    estimate = cs.estimate_cost(wrapped(job, prevalence=shares), job.X, job.y, sample_weight=weight)
    actions = job.places(estimate.predictions["prediction"])
    paid = weight * taken(job.actual(job.centre), actions)
    assert estimate.central.cost == pytest.approx(pd.Series(paid).groupby(job.y).mean().mean())
    assert estimate.central.ci[0] < estimate.central.cost < estimate.central.ci[1]
    for label in job.classes:
        counts = [line[label] for line in estimate.outcomes.values()]
        assert sum(counts) == pytest.approx(240 * shares[label])
    as_json = json.loads(json.dumps(estimate.as_dict(), allow_nan=False))
    assert as_json["price_by_unknown"].keys() == job.unknowns.keys()
    assert (as_json["recall"] is None) == (job is not JOBS["a flag"])


@every_job
def test_evaluate_the_profile_and_the_scorer_agree_with_brute_force(job):
    model = wrapped(job).fit(job.X, job.y)
    predicted, name = model.predict(job.X), next(iter(job.unknowns))

    def cost(point, predictions=predicted):
        return taken(job.actual(point), job.places(predictions)).mean()

    profile = cs.cost_profile(job.y, predicted, X=job.X, **costs_of(job))
    assert profile.central.cost == pytest.approx(cost(job.centre))
    assert profile.at(unknowns={name: 9}).cost == pytest.approx(cost(job.centre | {name: 9}))
    assert [point.unknowns for point in profile.points][2] == pytest.approx(job.centre)
    assert cs.make_cost_scorer()(model, job.X, job.y) == pytest.approx(-cost(job.centre))
    worst = cs.make_cost_scorer(**costs_of(job), criterion="worst")
    assert worst(model, job.X, job.y) == pytest.approx(-max(map(cost, job.corners)))

    anew = cost(job.centre | {name: 9}, model.with_costs(unknowns={name: 9}).predict(job.X))
    assert cs.evaluate(model, job.X, job.y, unknowns={name: 9}).central.cost == pytest.approx(anew)
    assert cs.evaluate(model, job.X, job.y).what_if({name: 9}).cost == pytest.approx(anew)


def test_regret_with_costs_by_row_is_against_the_best_threshold():
    job = JOBS["a flag"]
    scores = job.X["p c1"].round(1).to_numpy()
    profile = cs.cost_profile(job.y, scores=scores, X=job.X, **costs_of(job), criterion="regret")
    flag = (job.cells(job.centre).mean(axis=0) @ [-1, 1]).argmin()
    cuts = [*np.unique(scores), np.inf]
    costs = np.array(
        [
            [taken(job.actual(at), np.where(scores >= cut, flag, 1 - flag)).mean() for cut in cuts]
            for at in job.corners
        ]
    )
    regrets = (costs - costs.min(axis=1, keepdims=True)).max(axis=0)
    assert profile.threshold == cuts[regrets.argmin()]
    assert profile.max_regret == pytest.approx(regrets.min())


def test_rows_may_lack_some_of_several_classes():
    job = JOBS["several"]
    model, some = wrapped(job).fit(job.X, job.y), job.y != "c2"
    paid = taken(job.actual(job.centre), job.places(model.predict(job.X)))
    assert cs.evaluate(model, job.X[some], job.y[some]).central.cost == pytest.approx(
        paid[some].mean()
    )
    one = job.y == "c0"
    assert cs.make_cost_scorer()(model, job.X[one], job.y[one]) == pytest.approx(-paid[one].mean())


def test_another_librarys_classifier_is_priced_by_its_labels():
    job = JOBS["several"]
    table = {f"c{k}": job.table[f"a{k}"] for k in range(3)} | {"a3": job.table["a3"]}
    estimate = cs.estimate_cost(
        LogisticRegression(), job.X, job.y, cost_table=table, unknowns=job.unknowns
    )
    actions = np.searchsorted(job.classes, estimate.predictions["prediction"])
    assert estimate.central.cost == pytest.approx(taken(job.actual(job.centre), actions).mean())
    assert estimate.price_of_uncertainty is None
    assert "would save cannot be estimated" in estimate._repr_html_()
    with pytest.raises(cs.InputError, match="costs are for the actions 'a0'"):
        cs.estimate_cost(LogisticRegression(), job.X, job.y, **costs_of(job))


def test_a_search_is_scored_by_the_table():
    job = JOBS["several"]
    search = GridSearchCV(
        wrapped(job), {"estimator__C": [0.01, 1]}, scoring=cs.make_cost_scorer(), cv=2
    )
    assert search.fit(job.X, job.y).best_score_ > -job.actual(job.centre).mean(axis=0).min()


@every_job
def test_scores_are_calibrated_where_no_threshold_suits(job):
    scores = job.X[[f"p {label}" for label in job.classes]].to_numpy()
    truth = job.expected(scores, job.centre).argmin(axis=1)
    given = scores[:, 1] if len(job.classes) == 2 else scores
    profile, estimate = cs.evaluate_scores(job.y, given, X=job.X, **costs_of(job))
    assert profile.threshold is None
    assert np.mean(job.places(estimate.predictions["prediction"]) == truth) > 0.85


@every_job
def test_compare_takes_the_methods_that_can_take_the_costs(job, light_recipe):
    halves = [(np.arange(240) % 2 == k, np.arange(240) % 2 != k) for k in (0, 1)]
    result = cs.compare(None, job.X, job.y, **costs_of(job), cv=halves)
    svms = {"cisvm", "cssvm", "codis", "svm"} if job is JOBS["a flag"] else set()
    assert set(result.ranking) == {
        "auto",
        "no_model",
        *svms,
        *(f"always {action}" for action in job.table),
    }
    lows = {name: low for name, (low, _) in job.unknowns.items()}
    expected = [job.actual(lows)[test, 1].mean() for _, test in halves]
    assert result.costs["always a1"][:, 0] == pytest.approx(expected)
    assert result.as_dict()["points"][0]["unknowns"] == lows
    with pytest.raises(cs.InputError, match="Use CostSpanClassifier"):
        cs.compare(["path"], job.X, job.y, **costs_of(job))


@every_job
def test_the_report_and_the_charts_show_what_has_a_meaning(job, tmp_path):
    estimate = cs.estimate_cost(wrapped(job), job.X, job.y)
    estimate.to_html(tmp_path / "r.html")
    page, name = (tmp_path / "r.html").read_text(), next(iter(estimate.price_by_unknown))
    assert f"most worth finding out is &#39;{name}" in page and "Who gets which action" in page
    assert "ROC curve" not in page and page.count('<input type="range"') == len(job.unknowns)
    assert page.count('alt="Calibration') == (3 if job is JOBS["several"] else 1)

    x, cost = (
        cs.plot.CostDisplay(estimate.profile, name)
        .plot(Figure().subplots())
        .ax_.lines[0]
        .get_data()
    )
    assert (x[0], x[-1]) == job.unknowns[name]
    assert cost[-1] == pytest.approx(estimate.at({name: x[-1]}).cost)
    model = wrapped(job).fit(job.X, job.y)
    assert cs.plot.RegretDisplay.from_estimator(
        model, job.X, job.y, ax=Figure().subplots()
    ).ax_.lines


class Above(BaseEstimator):
    """Calls those whose risk is above a fifth."""

    classes_ = np.array([0, 1])

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.asarray(X["risk"] > 0.2, int)

    def __sklearn_is_fitted__(self):
        return True


@pytest.mark.slow
@pytest.mark.parametrize("lost_anyway", [0.7, -0.7])
def test_the_interval_covers_when_perfect_decisions_cost_something(lost_anyway):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"risk": rng.beta(1, 3, 60_000), "value": rng.uniform(200, 1400, 60_000)})
    y = (rng.random(len(X)) < X["risk"]).to_numpy(int)
    costs = {
        "fn_cost": f"({lost_anyway} + 0.3) * value",
        "tp_cost": f"30 + {lost_anyway} * value",
        "fp_cost": 30,
    }
    truth = cs.evaluate(Above(), X, y, **costs).central.cost
    intervals = np.array(
        [cs.evaluate(Above(), X[k::150], y[k::150], **costs).central.ci for k in range(150)]
    )
    assert np.mean(truth < intervals[:, 0]) < 0.06 and np.mean(truth > intervals[:, 1]) < 0.06
    assert np.ptp(intervals, axis=1).mean() < 1.3 * 2 * 1.96 * intervals.mean(axis=1).std()


@pytest.mark.parametrize("fee", [3, (3, 4)])
def test_a_report_for_costs_that_no_decision_depends_on(fee, tmp_path):
    job = JOBS["a flag"]
    costs = {
        "fn_cost": "known * size",
        "fp_cost": "100 * fee",
        "unknowns": {"known": 1, "fee": fee},
    }
    model = cs.CostThresholdClassifier(LogisticRegression(), **costs)
    estimate = cs.estimate_cost(model, job.X, job.y)
    estimate.to_html(tmp_path / "r.html")
    assert estimate.price_by_unknown == {"known": 0, "fee": 0}
    assert ("across the range of &#39;fee" in (tmp_path / "r.html").read_text()) == (fee != 3)
