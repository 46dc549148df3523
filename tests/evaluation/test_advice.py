"""Alternatives, the verdict and notices, in worlds where the right advice is known."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.special import logit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import costspan as cs
from benchmarks import advice, coverage
from benchmarks.simulated import Job
from tests.oracles import findings, logistic_rows

X, Y, CHANCE = logistic_rows(800)
AMOUNT = np.random.default_rng(1).lognormal(0, 1, 800)
FRAME = pl.DataFrame(X, schema=list("abcd")).with_columns(amount=AMOUNT)
SHUFFLED = np.random.default_rng(2).permutation(Y)
MOSTLY_RIGHT = np.where(np.arange(800) % 10 == 0, 1 - Y, Y)


def logistic(**terms):
    return cs.CostThresholdClassifier(LogisticRegression(), cv=2, **terms)


def by_name(estimate):
    return {line["name"]: line for line in estimate.as_dict()["alternatives"]}


@pytest.mark.slow
@pytest.mark.parametrize("name", list(advice.JOBS)[::5])
def test_use_is_given_to_the_useful_model_alone(name):
    found = advice.verdicts(name, "logistic", seed=0)
    assert [world for world, verdict in found.items() if verdict == "use"] == ["a useful model"]
    assert found.get("a broken promise", "promise_broken") == "promise_broken"


def test_the_cost_columns_alone_get_the_credit_for_their_saving():
    estimate = cs.estimate_cost(logistic(fn_cost="2 * amount"), FRAME, SHUFFLED)
    flagged = SHUFFLED.mean() * 2 * AMOUNT > 1 - SHUFFLED.mean()
    cost = np.mean(np.where(flagged, 1 - SHUFFLED, 2 * AMOUNT * SHUFFLED))
    lines = by_name(estimate)
    assert estimate.beats_constant and estimate.verdict == "unproven"
    assert estimate.best_alternative == "no_model" and "deciding by amount alone" in findings(
        estimate
    )
    assert lines["no_model"]["cost"] == pytest.approx(cost, rel=0.01)
    assert lines["constant"]["saving"] == pytest.approx(estimate.central.saving_per_row)
    assert lines["nothing"]["cost"] == pytest.approx(np.mean(2 * AMOUNT * SHUFFLED))
    assert estimate.alternatives.to_dicts() == list(lines.values())


def test_no_model_is_the_policy_on_the_class_shares_of_training():
    model = logistic(fn_cost="loss * amount", unknowns={"loss": (1, 5)}, capacity=60)
    model = model.set_params(criterion="worst", prevalence=0.3).fit(FRAME[:400], Y[:400])
    new, labels = FRAME[400:], Y[400:]
    estimate = cs.evaluate(model.with_costs(prevalence=None), new, labels)
    shares = np.tile(np.bincount(Y[:400]) / 400, (400, 1))
    blind = model.with_costs(prevalence=None).policy_.decide(shares, new)["prediction"]
    assert blind.sum() == 60
    assert by_name(estimate)["no_model"]["cost"] == pytest.approx(
        estimate.against(blind).their_cost
    )


def test_tied_rows_share_a_capacity_as_a_coin_would():
    estimate = cs.estimate_cost(logistic(fn_cost=5, capacity=80), X, Y)
    lines = by_name(estimate)
    assert lines["no_model"]["cost"] == pytest.approx(0.1 * (1 - Y.mean()) + 0.9 * 5 * Y.mean())
    assert estimate.best_alternative == "constant"


@pytest.mark.parametrize(
    ("terms", "share"),
    [({"min_recall": 0.8}, 0.8), ({"fn_cost": 9, "max_false_alarm_rate": 0.2}, 0.2)],
)
def test_under_a_promise_noise_is_compared_with_a_coin_that_keeps_it(terms, share):
    estimate = cs.estimate_cost(logistic(**terms), X, SHUFFLED)
    lines, miss = by_name(estimate), terms.get("fn_cost", 1)
    at_random = share * (1 - Y.mean()) + (1 - share) * miss * Y.mean()
    assert lines["no_model"]["cost"] == pytest.approx(at_random)
    assert lines["no_model"]["keeps_limits"] and not lines["constant"]["keeps_limits"]
    assert estimate.best_alternative == "no_model" and estimate.verdict in ("worse", "unproven")
    assert "(breaks a limit)" in findings(estimate)
    kept = 1 - Y.mean() if share > 0.5 else miss * Y.mean()
    assert estimate.totals.least_saving == pytest.approx(800 * (kept - estimate.central.cost))


def test_under_a_promise_no_model_still_goes_by_the_cost_columns():
    estimate = cs.estimate_cost(logistic(fn_cost="9 * amount", max_false_alarm_rate=0.15), FRAME, Y)
    allowed = int(0.15 * np.sum(Y == 0))
    flagged = np.sort(AMOUNT[Y == 0])[-allowed - 1] < AMOUNT
    cost = np.mean(np.where(flagged, 1 - Y, 9 * AMOUNT * Y))
    assert by_name(estimate)["no_model"]["cost"] == pytest.approx(cost, abs=1 / 800)


def test_where_nothing_else_keeps_two_promises_the_model_stands_alone(tmp_path):
    estimate = cs.estimate_cost(logistic(min_recall=0.6, max_false_alarm_rate=0.4), X, Y)
    assert (estimate.verdict, estimate.best_alternative) == ("use", None)
    estimate.to_html(tmp_path / "r.html")
    assert "no saving to state" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_rule_that_breaks_the_promises_is_never_cited_across_the_range():
    model = logistic(fn_cost=(0.1, 3), min_recall=0.6, max_false_alarm_rate=0.4)
    estimate = cs.estimate_cost(model, X, Y, against={"old": X[:, 0] + X[:, 2] / 1.5 > 0.1})
    assert (estimate.verdict, estimate.best_alternative) == ("use", "old")
    assert estimate.totals.least_saving < 0
    assert re.search(
        "least favourable costs in your ranges, (the system 'old' would|the model)",
        findings(estimate),
    )


def test_a_broken_promise_is_the_headline():
    model = logistic(min_recall=0.9).fit(X[:400], Y[:400])
    estimate = cs.evaluate(model, X[400:] - [1.5, 0, 0, 0], Y[400:])
    said = findings(estimate)
    assert estimate.verdict == "promise_broken" and said.startswith("The model breaks its promise.")
    assert f"that share was {1 - estimate.counts.recall:.1%}" in said and "Making that" not in said
    assert cs.evaluate(model, X[400:], Y[400:]).verdict == "use"


def test_a_better_system_in_use_is_kept(tmp_path):
    systems = {"the rules": MOSTLY_RIGHT, "constant": X[:, 2]}
    estimate = cs.estimate_cost(logistic(fn_cost=2), X, Y, against=systems)
    assert (estimate.verdict, estimate.best_alternative) == ("worse", "the rules")
    assert list(by_name(estimate))[3:] == ["the rules", "constant_input"]
    assert findings(estimate).startswith("Keep the rules.")

    alone = cs.estimate_cost(logistic(fn_cost=2), X, Y)
    alone.to_html(tmp_path / "r.html", against={"the rules": alone.against(MOSTLY_RIGHT)})
    assert alone.verdict == "use"
    assert "Keep the rules." in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_every_entry_point_takes_a_system_with_or_without_a_name():
    model, named = logistic().fit(X[:400], Y[:400]), pd.Series(MOSTLY_RIGHT, name="old")
    assert cs.evaluate(model, X[400:], Y[400:], against=named[400:]).best_alternative == "old"
    _, estimate = cs.evaluate_scores(Y, CHANCE, against=MOSTLY_RIGHT)
    assert estimate.best_alternative == "against" and "Keep the other system" in findings(estimate)
    with pytest.raises(cs.InputError, match="'old' has a value missing at row 0"):
        cs.estimate_cost(model, X, Y, against={"old": [None, *Y[1:]]})


@pytest.mark.parametrize(
    ("terms", "theirs"),
    [({"capacity": 200}, MOSTLY_RIGHT), ({"min_recall": 0.9}, Y * (AMOUNT > 0.5))],
)
def test_a_system_that_breaks_a_limit_does_not_count(terms, theirs):
    estimate = cs.estimate_cost(logistic(**terms), X, Y, against={"old": theirs})
    line = by_name(estimate)["old"]
    assert line["high"] < 0 and not line["keeps_limits"] and estimate.verdict == "use"
    assert "does not count in the advice" in findings(estimate)


@pytest.mark.parametrize("scale", [lambda p: p / (1 - p), logit, lambda p: 600 - 40 * logit(p)])
def test_our_own_probabilities_are_no_different_on_any_scale(scale):
    estimate = cs.estimate_cost(logistic(fn_cost="2 * amount"), FRAME, Y)
    found = estimate.against(scale(estimate.held_out.probability))
    assert found.ci[0] < 0 < found.ci[1] and abs(found.difference) < 0.05 * found.their_cost


def test_the_implied_ratio_is_that_at_which_we_flag_as_many():
    model = logistic().fit(X[:400], Y[:400])
    estimate, theirs = cs.evaluate(model, X[400:], Y[400:]), X[400:, 1] > -0.3
    ratio = estimate.against(theirs).implied_ratio
    assert model.with_costs(ratio).predict(X[400:]).sum() == theirs.sum()
    assert estimate.against(X[400:, 1]).implied_ratio is None
    assert estimate.against([0] * 400).implied_ratio is None


def leaky(kind, exceptions):
    labels = np.where(np.arange(800) < exceptions, 1 - Y, Y)
    return {
        "number": labels + np.random.default_rng(3).random(800) / 2,
        "category": np.where(labels, "closed", np.array(["open", "new"])[np.arange(800) % 2]),
        "missing": np.where(labels, AMOUNT, np.nan),
    }[kind]


@pytest.mark.parametrize("exceptions", [0, 16])
@pytest.mark.parametrize("kind", ["number", "category", "missing"])
def test_a_leak_is_suspect_in_the_report_and_the_json(kind, exceptions, tmp_path):
    frame = FRAME.with_columns(status=leaky(kind, exceptions))
    model = logistic(fn_cost=2, encoder=cs.TableEncoder())
    estimate = cs.estimate_cost(model, frame, Y)
    estimate.to_html(tmp_path / "r.html")
    (notice,) = json.loads(json.dumps(estimate.as_dict()))["notices"]
    assert estimate.verdict == "suspect" and notice.startswith("Column 'status' alone separates")
    assert ("few exceptions" in notice) == bool(exceptions)
    assert "leave it out" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert cs.evaluate(model.fit(frame[:400], Y[:400]), frame[400:], Y[400:]).verdict == "suspect"


def test_a_leak_counts_wherever_the_decisions_rest_on_it():
    cells = np.c_[X, leaky("number", 0)]
    assert cs.estimate_cost(logistic(), cells, Y).verdict == "suspect"
    assert cs.estimate_cost(logistic(), sp.csr_array(np.c_[X, Y]), Y).verdict == "suspect"
    first_four = make_column_transformer(("passthrough", [0, 1, 2, 3]))
    assert cs.estimate_cost(make_pipeline(first_four, logistic()), cells, Y).verdict == "use"
    frame, hidden = FRAME.with_columns(lost=Y * AMOUNT), cs.TableEncoder(types={"lost": "ignore"})
    assert cs.estimate_cost(logistic(fn_cost="lost", encoder=hidden), frame, Y).verdict == "suspect"


def test_strong_honest_columns_and_small_categories_are_no_leak():
    rng = np.random.default_rng(0)
    rare = (rng.random(3000) < 0.01).astype(int)
    frame = pl.DataFrame({"sign": rng.normal(2.5 * rare), "shop": rng.integers(0, 550, 3000)})
    assert not cs.estimate_cost(logistic(fn_cost=9), frame, rare).notices


def test_a_share_that_is_exceeded_is_not_offered_more_room():
    model = logistic(fn_cost=5, capacity=0.1).fit(*logistic_rows(4000, seed=1)[:2])
    assert "one more case" in findings(cs.evaluate(model, X, Y))
    said = findings(cs.evaluate(model, X + np.eye(4)[0], Y))
    assert (
        "exceeded on the tested" in said and "against 10.0%" in said and "one more case" not in said
    )


def test_the_lack_of_costs_is_a_notice():
    estimate = cs.estimate_cost(logistic(), X, Y)
    assert estimate.verdict == "use" and estimate.notices[0].startswith("No costs were given")
    assert "Notices. No costs were given" in findings(estimate)
    assert cs.estimate_cost(logistic(fn_cost=2), X, Y).notices == []


def test_the_command_line_compares_with_each_system(cli, light_recipe):
    truths = np.where(MOSTLY_RIGHT, "true", "false")
    labels = pl.Series([None, *Y[1:].tolist()])
    FRAME.with_columns(rules=truths, score=X[:, 1], y=labels)[:400].write_csv("rows.csv")
    line = "fit rows.csv --target y --fn-cost 2 --against score --against rules"
    printed = cli(f"{line} --report r.html --json")
    estimate = printed["estimate"]
    assert printed["features"] == FRAME.columns
    assert [own["name"] for own in estimate["alternatives"][3:]] == ["score", "rules"]
    assert (estimate["against"]["column"], estimate["against"]["read_as"]) == ("rules", "decisions")
    assert estimate["verdict"] == "worse" and estimate["against"]["implied_ratio"] > 0
    assert estimate["notices"][0].startswith("Rows without a label")
    assert "Keep the system &#39;rules&#39;." in Path("r.html").read_text(encoding="utf-8")


def test_compare_lets_no_method_win_by_the_cost_columns_alone():
    found = cs.compare({"ours": logistic(fn_cost="2 * amount")}, FRAME, SHUFFLED, n_splits=4)
    assert "no_model" in found.significantly_best() and "flag-all" not in found.significantly_best()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["24 periods, 4,800 rows", "a promise"])
def test_intervals_cover_the_final_model_with_periods_and_with_a_promise(name, monkeypatch):
    monkeypatch.setattr(coverage, "false_gaps", lambda *_: {})
    runs = [coverage.coverage_of(name, "logistic", seed) for seed in range(12)]
    assert all(sum(run[key] for run in runs) >= 10 for key in ("cost", "saving", "recall"))


def test_under_a_promise_the_estimate_flags_as_many_as_the_final_model():
    job = Job({"fn_cost": 10, "min_recall": 0.9}, 8000, base=-4.7)
    for seed in range(3):
        own = job.sample(seed)
        share = job.model("logistic").fit(own.X, own.y).predict(own.X).mean()
        estimate = cs.estimate_cost(job.model("logistic"), own.X, own.y)
        assert estimate.action_shares[1] == pytest.approx(share, abs=0.025)


def test_periods_that_differ_widen_the_intervals_and_too_few_get_a_notice():
    model, month = logistic(fn_cost=3).fit(*logistic_rows(400, seed=1)[:2]), np.arange(800) // 80
    labels = np.where(month % 3 == 0, SHUFFLED, Y)
    plain, timed = (cs.evaluate(model, X, labels, time=time) for time in (None, month))
    assert np.ptp(timed.central.ci) > 1.5 * np.ptp(plain.central.ci)
    assert timed.against(CHANCE).read_as == "scores"
    assert "so few different times" in cs.evaluate(model, X, Y, time=month // 5).notices[0]
