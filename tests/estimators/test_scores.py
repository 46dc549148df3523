"""ScoreClassifier, in worlds where the true probabilities are known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit, log_expit, ndtr, softmax

import costspan as cs


def world(n, seed=0):
    """True log odds, and labels that are drawn from them."""
    rng = np.random.default_rng(seed)
    odds = 1.5 * rng.normal(size=n) - 1.5
    return odds, (rng.random(n) < expit(odds)).astype(int)


ODDS, Y = world(3000)
NEW, NEW_Y = world(2000, seed=1)
SCALES = {
    "log odds": lambda z: z,
    "probability": expit,
    "odds": np.exp,
    "percentile": lambda z: 100 * ndtr((z + 1.5) / 1.5),
    "points": lambda z: 600 - 40 * z,
}


def frame(scores, **others):
    return pl.DataFrame({"pd": scores, **others})


@pytest.mark.parametrize("scale", SCALES)
def test_any_scale_gives_the_true_probabilities_and_its_own_threshold(scale):
    written = SCALES[scale]
    model = cs.ScoreClassifier("pd", fn_cost=(2, 6)).fit(frame(written(ODDS)), Y)
    proba = model.predict_proba(frame(written(NEW)))[:, 1]
    assert np.abs(proba - expit(NEW)).mean() < 0.015
    assert np.array_equal(np.argsort(proba), np.argsort(NEW))
    on_log_odds = cs.ScoreClassifier().fit(ODDS[:, None], Y).predict_proba(NEW[:, None])[:, 1]
    assert np.abs(proba - on_log_odds).max() < 0.01

    assert model.is_reversed_ == (scale == "points")
    sign, threshold = -1 if model.is_reversed_ else 1, model.score_threshold_
    scores = np.r_[written(NEW), threshold, np.nextafter(threshold, -sign * np.inf)]
    assert np.array_equal(model.predict(frame(scores)), sign * scores >= sign * threshold)


def test_a_rare_class_that_stands_apart_is_calibrated_too():
    rng = np.random.default_rng(0)
    odds = np.where(rng.random(20_000) < 0.05, 3, -5) + 1.5 * rng.normal(size=20_000)
    model = cs.ScoreClassifier().fit(np.exp(odds)[:, None], rng.random(20_000) < expit(odds))
    log_proba, chance = np.log(model.predict_proba(np.exp(odds)[:, None])), expit(odds)
    divergence = chance * (log_expit(odds) - log_proba[:, 1])
    assert np.mean(divergence + (1 - chance) * (log_expit(-odds) - log_proba[:, 0])) < 0.002


def test_scores_that_run_the_other_way_get_a_notice():
    with pytest.warns(cs.CostSpanWarning, match="go with 0, so they are reversed"):
        cs.ScoreClassifier("pd").fit(frame(-ODDS), Y)
    with pytest.warns(cs.CostSpanWarning, match="used as they are"):
        cs.ScoreClassifier("pd", calibrate=False).fit(frame(expit(-ODDS)), Y)


@pytest.mark.parametrize(("fn_cost", "threshold"), [(1, np.inf), (20, -np.inf)])
def test_a_score_that_says_nothing_gives_the_best_constant_rule(fn_cost, threshold):
    model = cs.ScoreClassifier("pd", fn_cost=fn_cost).fit(frame(np.ones(3000)), Y)
    assert model.predict_proba(frame([-5.0, 9.0]))[:, 1] == pytest.approx(Y.mean(), abs=1e-3)
    assert model.score_threshold_ == threshold


def test_weights_move_the_probabilities_as_repeated_rows_do():
    weighted = cs.ScoreClassifier("pd").fit(frame(ODDS), Y, sample_weight=1 + 2 * Y)
    assert np.abs(weighted.predict_proba(frame(NEW))[:, 1] - expit(NEW + np.log(3))).mean() < 0.02


def test_other_columns_are_no_evidence_and_are_not_needed_again():
    leaky = frame(ODDS, label=Y, note=[f"row {k}" for k in range(3000)], amount=np.exp(ODDS))
    model = cs.ScoreClassifier("pd", fn_cost="amount").fit(leaky, Y)
    alone = cs.ScoreClassifier(0).fit(ODDS[:, None], Y)
    new = frame(NEW, amount=np.ones(2000))
    assert np.array_equal(model.predict_proba(new), alone.predict_proba(NEW[:, None]))
    explained = model.explain(new[:5])
    assert explained["amount"].abs().max() < 1e-12 < explained["pd"].abs().min()
    assert model.decide({"pd": 3.0, "amount": 1}, reasons=1)["reason_1"].to_list() == ["pd = 3"]
    assert model.monitor(new.with_columns(pl.col("pd") + 1)).shifted[0] in ("pd", "amount")


def test_probabilities_need_no_labels():
    job = {"calibrate": False, "fn_cost": (2, 6), "capacity": 0.2, "prevalence": 0.2}
    without = cs.ScoreClassifier("pd", **job).fit(frame(expit(ODDS)))
    labelled = cs.ScoreClassifier("pd", **job).fit(frame(expit(ODDS)), Y)
    assert_frame_equal(without.decide(frame(expit(NEW))), labelled.decide(frame(expit(NEW))))

    plain = cs.ScoreClassifier("pd", calibrate=False, fn_cost=3, pos_label="bad")
    plain.fit(frame(expit(ODDS)))
    assert plain.predict(frame([0.0, 0.24, 0.26, 1.0])).tolist() == ["not bad"] * 2 + ["bad"] * 2
    assert plain.score_threshold_ == pytest.approx(0.25)
    found = plain.monitor(frame(expit(NEW)))
    assert found.shifted == [] and found.class_shares["bad"] == pytest.approx(
        NEW_Y.mean(), abs=0.04
    )


@pytest.mark.parametrize("calibrate", [True, False])
def test_several_classes_take_a_column_each_and_are_saved(calibrate, tmp_path):
    rng = np.random.default_rng(0)
    chance = softmax(1.5 * rng.normal(size=(3000, 3)), axis=1)
    labels = np.array(["a", "b", "c"])[(rng.random((3000, 1)) > chance.cumsum(1)).sum(1)]
    scores = pd.DataFrame(chance * (100 if calibrate else 1), columns=["pa", "pb", "pc"])
    model = cs.ScoreClassifier({"c": "pc", "a": "pa", "b": "pb"}, calibrate=calibrate)
    cs.save(model.fit(scores, labels if calibrate else None), tmp_path / "model")
    proba = cs.load(tmp_path / "model").predict_proba(scores)
    assert np.abs(proba - chance).mean() < (0.02 if calibrate else 1e-12)
    assert np.array_equal(proba, model.predict_proba(scores))


def test_a_promise_holds_as_often_as_it_says():
    recalls = []
    for seed in range(20):
        odds, y = world(300, seed)
        model = cs.ScoreClassifier(min_recall=0.8, confidence=0.9).fit(odds[:, None], y)
        recalls.append(np.average(model.predict(NEW[:, None]), weights=expit(NEW)))
    assert np.mean(np.array(recalls) >= 0.8) >= 0.8 and np.median(recalls) < 0.92


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (cs.ScoreClassifier("pb"), Y, "'pb'"),
        (cs.ScoreClassifier(7), Y, "not one of them"),
        (cs.ScoreClassifier(["pd"]), Y, "not allowed"),
        (cs.ScoreClassifier("pd"), np.arange(3000) % 3, "a column for each label"),
        (cs.ScoreClassifier({0: "pd", 2: "points"}), Y, "a column for each label"),
        (cs.ScoreClassifier("partial"), Y, "row 4, column 'partial' is empty"),
        (cs.ScoreClassifier("pd"), None, "set calibrate=False"),
        (cs.ScoreClassifier("pd", calibrate=False, min_recall=0.9), None, "min_recall requires y"),
        (cs.ScoreClassifier("points", calibrate=False), Y, "row 0, 'points' holds 6"),
        (
            cs.ScoreClassifier(
                "pd", calibrate=False, cost_table={"a": {"bad": 1, "ok": 0}, "b": 1}
            ),
            None,
            "Name it with pos_label",
        ),
    ],
)
def test_what_cannot_be_scored_is_refused(model, y, message):
    partial = np.where(np.arange(3000) == 4, np.nan, ODDS)
    with pytest.raises(cs.InputError, match=message):
        model.fit(frame(expit(ODDS), points=600 - ODDS, partial=partial), y)


@pytest.mark.parametrize(("score", "message"), [(None, "is empty"), (1.2, "between 0 and 1")])
def test_a_bad_score_is_refused_when_deciding(score, message):
    model = cs.ScoreClassifier("pd", calibrate=False).fit(frame(expit(ODDS)))
    with pytest.raises(cs.InputError, match=f"row 1.*{message}"):
        model.predict([{"pd": 0.3}, {"pd": score}])
