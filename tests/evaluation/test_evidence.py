"""Intervals, segments, other systems, calibration and the decision curve."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.model_selection import KFold

import costspan as cs
from benchmarks.coverage import coverage_of
from tests.costs.tables import Job
from tests.oracles import findings, logistic_rows

X, Y, CHANCE = logistic_rows(400)


def logistic(**terms):
    return cs.CostThresholdClassifier(LogisticRegression(), **{"fn_cost": 5} | terms)


@pytest.fixture(scope="module")
def estimate():
    return cs.estimate_cost(logistic(), X, Y)


@pytest.mark.slow
@pytest.mark.parametrize(
    "job",
    [
        "weights, σ = 2",
        "12 positives on average",
        "each row twice",
        "three classes",
        "capacity of 30",
    ],
)
def test_the_interval_covers_and_against_finds_no_false_gap(job):
    """The limits are what 90% and 8% allow in so few runs."""
    runs = pd.DataFrame([coverage_of(job, "logistic", seed) for seed in range(20)])
    assert runs["cost"].sum() >= 17
    assert runs["decisions"].sum() + runs["scores"].sum() <= 5


@pytest.mark.slow
@pytest.mark.parametrize(
    "spread, terms", [(0, {}), (1, {}), (2, {}), (2, {"tp_cost": 3}), (2, {"tp_cost": -3})]
)
def test_the_interval_covers_for_fixed_decisions(spread, terms):
    model = LogisticRegression().fit(X, Y)
    many, _, chance = logistic_rows(400_000, 1)
    flagged = model.predict(many)
    truth = np.mean(np.where(flagged, 1 - chance + chance * terms.get("tp_cost", 0), 5 * chance))
    covered, widths = [], []
    for seed in range(200):
        rows, y, _ = logistic_rows(300, 2 + seed)
        weight = np.random.default_rng([1, seed]).lognormal(-(spread**2) / 2, spread, 300)
        found = cs.evaluate(model, rows, y, fn_cost=5, **terms, sample_weight=weight)
        low, high = found.central.ci
        covered.append(low <= truth <= high)
        plain = np.where(y, 5, 1) * (found.held_out.flagged != y)
        widths.append((high - low) / (2 * 1.96 * stats.sem(plain)))
    assert np.mean(covered) >= 0.9
    assert spread or max(widths) < 1.5


def test_recall_and_precision_have_wilsons_intervals():
    found = cs.evaluate(LogisticRegression().fit(X, Y), X, Y)
    fn, fp, tp, _ = map(int, found.counts)
    for interval, total in ((found.recall_ci, tp + fn), (found.precision_ci, tp + fp)):
        assert interval == pytest.approx(stats.binomtest(tp, total).proportion_ci(method="wilson"))
    rows = np.arange(400).repeat(4)
    grouped = cs.evaluate(LogisticRegression().fit(X, Y), X[rows], Y[rows], groups=rows)
    assert grouped.recall_ci == pytest.approx(found.recall_ci, abs=0.003)


def test_a_rule_that_flags_all_or_none_has_what_intervals_it_can():
    every, none = (cs.evaluate(logistic(fn_cost=cost).fit(X, Y), X, Y) for cost in (1e9, 1e-9))
    assert every.recall_ci == pytest.approx((Y.sum() / (Y.sum() + 1.959964**2), 1))
    assert none.precision_ci is None and none.recall_ci[0] == 0


def test_a_model_that_is_a_constant_rule_never_beats_it():
    model = logistic(fn_cost=1e9, fp_cost=0.1, tp_cost=0.3).fit(X, Y)
    for seed in range(20):
        found = cs.evaluate(model, X, Y, sample_weight=np.random.default_rng(seed).random(400))
        assert found.central.saving_per_row == 0 and not found.beats_constant


def test_segments_agree_with_the_rows(estimate):
    side = np.where(X[:, 2] > 0, "east", "west").astype(object)
    side[:10] = None
    table = estimate.by(side)
    assert table["segment"].to_list() == ["east", "west", "(missing)"]
    assert table.columns[:13] == [
        *("segment", "rows", "share_0", "share_1"),
        *(
            name + end
            for name in ("recall", "false_alarm_rate", "cost")
            for end in ("", "_low", "_high")
        ),
    ]
    flagged = estimate.held_out.flagged
    for line, value in zip(table.to_dicts(), ("east", "west", None), strict=True):
        own, y = flagged[side == value], Y[side == value]
        assert (line["rows"], line["share_1"]) == (len(y), pytest.approx(own.mean()))
        assert line["recall"] == pytest.approx(own[y == 1].mean())
        assert line["false_alarm_rate"] == pytest.approx(own[y == 0].mean())
        assert line["cost"] == pytest.approx(np.mean(np.where(y, 5, 1) * (own != y)))
        for name in ("recall", "false_alarm_rate", "cost"):
            assert line[f"{name}_low"] <= line[name] <= line[f"{name}_high"]
    whole = estimate.by([1] * 400).row(0, named=True)
    assert (whole["cost_low"], whole["cost_high"]) == pytest.approx(estimate.central.ci)


def test_numbers_are_cut_where_asked_or_at_their_quartiles(estimate):
    age = np.arange(400) % 50 + 10
    table = estimate.by(age, cuts=[40, 25])
    assert table.select("segment", "rows").rows() == [
        ("under 25", 120),
        ("25 to under 40", 120),
        ("40 and over", 160),
    ]
    with pytest.warns(cs.CostSpanWarning, match="quartiles"):
        assert estimate.by(X[:, 0])["rows"].to_list() == pytest.approx([100] * 4, abs=1)
    with pytest.warns(cs.CostSpanWarning, match="commonest 50"):
        assert estimate.by(np.arange(400).astype(str))["rows"].to_list() == [1] * 50 + [350]
    assert estimate.by(Y * 1.0).select("segment", "recall").row(0) == (0, None)


def test_a_segment_of_one_row_claims_little(estimate):
    alarm = np.flatnonzero(estimate.held_out.flagged & (Y == 0))[0]
    (line,) = estimate.by(np.arange(400) == alarm).filter(segment=True).to_dicts()
    assert line["cost_low"] < 0.1 and line["cost"] == 1 and line["cost_high"] > 2


def test_segments_follow_the_held_out_rows_their_weights_and_the_prevalence():
    frame, weight = pd.DataFrame(X, index=np.arange(400) + 1000), 1 + np.arange(400) % 3
    splits = list(KFold(4).split(X))[2:]
    found = cs.estimate_cost(logistic(), frame, Y, sample_weight=weight, prevalence=0.1, cv=splits)
    table = found.by(pd.Series(np.arange(400) // 100, frame.index))
    assert isinstance(table, pd.DataFrame) and table["segment"].tolist() == [2, 3]
    sizes = found.row_weight.reshape(2, 100).sum(axis=1)
    assert np.average(table["cost"], weights=sizes) == pytest.approx(found.central.cost)


def test_several_classes_have_shares_costs_and_a_brier_score():
    job = Job(0, rows=300)
    found = cs.estimate_cost(job.model(), job.X, job.y)
    table = found.by(job.X["size"] > 1)
    assert table.filter(like="share_").sum(axis=1).tolist() == pytest.approx([1, 1])
    assert table["recall"].isna().all() and table["cost_high"].notna().all()
    proba = found.predictions.filter(like="probability_")
    assert found.calibration.brier == pytest.approx(brier_score_loss(job.y, proba))
    assert found.calibration.slope is found.net_benefit is found.recall_ci is None
    assert found.against(["a0"] * 300).their_cost == pytest.approx(
        job.actual(job.centre)[:, 0].mean()
    )
    assert found.against(job.X.iloc[:, :3]).read_as == "scores"
    json.dumps(found.as_dict(), allow_nan=False)


def test_against_decisions_is_a_paired_comparison(estimate):
    theirs = (X[:, 1] > 0).astype(int)
    found = estimate.against(theirs)
    gaps = np.where(Y, 5, 1) * (1.0 * (theirs != Y) - (estimate.held_out.flagged != Y))
    assert found.their_cost == pytest.approx(np.mean(np.where(Y, 5, 1) * (theirs != Y)))
    assert (found.read_as, found.difference) == ("decisions", pytest.approx(gaps.mean()))
    assert np.ptp(found.ci) == pytest.approx(1.15 * 2 * 1.96 * stats.sem(gaps), rel=0.1)
    assert found.ci[0] > 0
    assert estimate.against(theirs > 0) == estimate.against(theirs * 1.0) == found
    assert estimate.against(estimate.predictions["prediction"]).ci == (0, 0)


def test_their_scores_get_a_threshold_on_other_rows(estimate):
    noise = np.random.default_rng(5).normal(size=400) + Y
    in_sample, held_out = cs.evaluate_scores(Y, noise, fn_cost=5)
    assert estimate.against(noise).their_cost == held_out.central.cost != in_sample.central.cost
    fitted = cs.evaluate(logistic().fit(*logistic_rows(400, 1)[:2]), X, Y)
    assert fitted.against(noise).their_cost == held_out.central.cost
    with pytest.warns(cs.CostSpanWarning, match="reversed"):
        assert estimate.against(-noise) == estimate.against(noise)


def test_their_scores_keep_to_our_capacity_and_their_decisions_get_a_notice():
    found = cs.estimate_cost(logistic(capacity=40), X, Y)
    best = np.argsort(-CHANCE)[:40]
    cost = (5 * (Y.sum() - Y[best].sum()) + (1 - Y[best]).sum()) / 400
    assert found.against(CHANCE).their_cost == pytest.approx(cost, abs=0.03)
    with pytest.warns(cs.CostSpanWarning, match="comes to 157, against 40"):
        found.against(Y)


def test_scores_too_weak_for_our_promise_are_judged_without_it():
    found = cs.estimate_cost(logistic(capacity=200, min_recall=0.5), X, Y)
    with pytest.warns(cs.CostSpanWarning, match="judged without any promise"):
        assert found.against(X[:, 3]).ci[0] > 0


@pytest.mark.parametrize(
    "method, values, message",
    [
        ("against", CHANCE[:-1], "one entry for each of 400 rows"),
        ("against", [*CHANCE[:-1], None], "missing at row 399"),
        ("against", ["maybe"] * 400, "'maybe', but the costs are for the actions 0, 1"),
        ("against", X[:, :2], "one score per row"),
        ("by", Y[:-1], "one entry for each of 400 rows"),
        ("by", X.reshape(400, 2, 2), "one per row"),
    ],
)
def test_bad_values_are_refused(estimate, method, values, message):
    with pytest.raises(cs.InputError, match=message):
        getattr(estimate, method)(values)


def test_calibration_agrees_with_logistic_regression():
    weight = 1 + np.arange(400) % 3
    model = logistic().fit(*logistic_rows(400, 1, signal=4)[:2])
    found, p = (
        cs.evaluate(model, X, Y, sample_weight=weight).calibration,
        model.predict_proba(X)[:, 1],
    )
    refit = LogisticRegression(C=1e12, tol=1e-10).fit(logit(p)[:, None], Y, weight)
    shift = minimize_scalar(lambda a: log_loss(Y, expit(logit(p) + a), sample_weight=weight))
    assert found.brier == pytest.approx(brier_score_loss(Y, p, sample_weight=weight))
    assert found.slope == pytest.approx(refit.coef_.item(), rel=1e-4) and found.slope < 0.7
    assert found.intercept == pytest.approx(shift.x, abs=1e-4)

    apart = np.abs(p - 0.5) > 0.2
    assert cs.evaluate(model, X[apart], p[apart] > 0.5).calibration.slope is None
    assert cs.estimate_cost(cs.CSSVM(C=1, gamma=1), X, Y).calibration is None


@pytest.mark.parametrize(
    "prevalence, model, flag_all",
    [
        (None, [0.36434211, 0.2975, 0.2025, 0.1], [0.36052632, 0.240625, -0.215, -2.0375]),
        (0.1, [0.06441812, 0.00832744, -0.03734371, -0.02359047], [0.05263158, -0.125, -0.8, -3.5]),
    ],
)
def test_net_benefit_agrees_with_dcurves(prevalence, model, flag_all):
    """These are what its version 1.1.7 gives. Rounding puts rows exactly at the thresholds."""
    display = cs.plot.DecisionCurveDisplay.from_predictions(
        Y, CHANCE.round(2), prevalence=prevalence, ax=Figure().subplots()
    )
    at = np.isin(display.threshold, [0.05, 0.2, 0.5, 0.8])
    assert display.model[at] == pytest.approx(model, abs=1e-8)
    assert display.flag_all[at] == pytest.approx(flag_all, abs=1e-8)


def test_net_benefit_is_the_saving_in_units_of_a_caught_positive():
    found = cs.estimate_cost(logistic(fn_cost=4), X, Y, sample_weight=np.ones(400))
    (line,) = found.net_benefit.filter(threshold=0.2).to_dicts()
    assert line["model"] == pytest.approx(Y.mean() - found.central.cost / 4)
    assert line in found.as_dict()["net_benefit"]
    drawn = cs.plot.DecisionCurveDisplay.from_estimate(found, ax=Figure().subplots())
    assert drawn.shaded == pytest.approx((0.2, 0.2))


def test_the_verdicts_figures_agree_with_each_other():
    model = logistic(fn_cost=(178, 357), fp_cost=(20, 40), tp_cost=30)
    costly = cs.estimate_cost(model, *logistic_rows(2000)[:2])
    at = costly.central
    assert f"which is {1 - at.cost / at.constant_cost:.0%} less." in findings(costly)
    assert at.savings > 1.2 * (1 - at.cost / at.constant_cost)
    gainful = cs.estimate_cost(logistic(fn_cost=1, tp_cost=-1), X, Y)
    assert gainful.beats_constant and "% less" not in findings(gainful)


def test_for_an_svm_the_price_says_what_it_is_for():
    said = findings(cs.estimate_cost(cs.CSSVM(fn_cost=(2, 20), C=1, gamma=0.2), X, Y))
    assert "moving this model's threshold, is expected to save" in said
