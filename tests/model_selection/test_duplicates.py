"""Rows that were copied, or seen in training, must not flatter an estimate."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier

import costspan as cs
from costspan.model_selection import duplicates
from costspan.model_selection.duplicates import row_hashes
from tests.oracles import findings, logistic_rows, orders

NOISE, LABELS, _ = logistic_rows(120, signal=0)
TWICE = np.random.default_rng(0).permutation(np.arange(120).repeat(2))
X, Y, _ = logistic_rows(600)


def logistic(**terms):
    return cs.CostThresholdClassifier(LogisticRegression(), **terms)


def numbered(features):
    frame = pd.DataFrame(features, columns=list("abcd"))
    return frame.assign(id=np.arange(len(frame)), side=np.where(frame["a"] > 0, "up", "down"))


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, numbered])
def test_noise_with_each_row_twice_saves_nothing(form, light_recipe):
    with pytest.warns(cs.CostSpanWarning, match="120 of 240 rows are copies"):
        estimate = cs.estimate_cost(
            cs.CostSpanClassifier(fn_cost=(2, 4)), form(NOISE[TWICE]), LABELS[TWICE]
        )
    assert not estimate.beats_constant and estimate.central.savings < 0.2
    assert (pd.Series(estimate.held_out.fold).groupby(TWICE).nunique() == 1).all()
    assert estimate.as_dict()["copied_rows"] == 120 and estimate.rows_seen_in_training == 0


def test_copies_of_the_rarer_class_alone_are_found():
    rows = np.r_[np.arange(120), np.flatnonzero(LABELS).repeat(2)]
    assert cs.estimate_cost(KNeighborsClassifier(1), NOISE[rows], LABELS[rows]).counts.recall < 0.6


def test_compare_keeps_copies_together():
    found = cs.compare({"near": KNeighborsClassifier(1)}, NOISE[TWICE], LABELS[TWICE], n_splits=2)
    assert found.costs["near"].mean() > 0.25 and "copies kept together" in found.scheme


@pytest.mark.parametrize(
    "given, kept",
    [
        ({"cv": KFold(4)}, "The given splits stay"),
        ({"time": range(240)}, "The order in time stays"),
    ],
)
def test_given_splits_and_time_stay_with_a_notice(given, kept):
    with pytest.warns(cs.CostSpanWarning, match=kept):
        estimate = cs.estimate_cost(KNeighborsClassifier(1), NOISE[TWICE], LABELS[TWICE], **given)
    assert (np.diff(estimate.held_out.fold) >= 0).all()
    assert "were seen in training" in findings(estimate)


@pytest.mark.parametrize("columns, levels", [(3, 2), (6, 2), (3, 5)])
def test_rows_that_are_equal_by_nature_are_no_copies(columns, levels):
    rng = np.random.default_rng(0)
    answers = rng.integers(levels, size=(1200, columns)) * 1.0
    flipped = rng.random(1200) < 0.1
    y = (answers[:, 0] > 0) ^ (answers[:, 1] > 0) ^ flipped
    model = cs.CSSVM(C=10, gamma=1)
    with warnings.catch_warnings(action="error", category=cs.CostSpanWarning):
        estimate = cs.estimate_cost(model, answers[:600], y[:600])
        fresh = cs.evaluate(model.fit(answers[:600], y[:600]), answers[600:], y[600:])
    assert estimate.central.cost == pytest.approx(flipped[:600].mean(), abs=0.05)
    assert fresh.rows_seen_in_training is None
    assert cs.evaluate(model, answers[:600], y[:600]).rows_seen_in_training == 600


def test_chance_equals_are_not_counted_as_seen():
    counts = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        answers, y = rng.integers(rng.integers(4, 20), size=(900, 3)), rng.random(900) < 0.3
        model = cs.CSSVM(C=1, kernel="linear").fit(answers[:600], y[:600])
        assert not cs.evaluate(model, answers[600:], y[600:]).rows_seen_in_training
        counts.append(cs.evaluate(model, answers[300:], y[300:]).rows_seen_in_training)
    assert np.median([count or 0 for count in counts]) == pytest.approx(300, abs=10)


def test_evaluate_counts_the_rows_of_training_and_calls_none_unseen(tmp_path):
    def page(estimate):
        estimate.to_html(tmp_path / "r.html")
        return (tmp_path / "r.html").read_text()

    model = logistic().fit(X[:400], Y[:400])
    with pytest.warns(cs.CostSpanWarning, match="150 of these 350 rows were seen in training"):
        mixed = cs.evaluate(model, X[:249:-1], Y[:249:-1])
    assert mixed.as_dict()["rows_seen_in_training"] == 150
    assert "150 of these 350 cases were seen" in page(mixed) and "had not seen" not in page(mixed)
    assert f"{len(Y) - 400} cases that it had not seen" in page(
        cs.evaluate(model, X[400:], Y[400:])
    )
    foreign = cs.evaluate(LogisticRegression().fit(X, Y), X, Y)
    assert foreign.rows_seen_in_training is None and "had not seen" not in page(foreign)


def test_training_rows_are_recognised_in_another_form(cli, light_recipe):
    table = orders(150)
    table[:100].write_csv("a.csv")
    cli("fit a.csv --target outcome --positive fraud --no-estimate --model m")
    later = table[70:].select(reversed(table.columns))
    later.write_parquet("b.parquet")
    assert cli("evaluate m b.parquet --json")["estimate"]["rows_seen_in_training"] == 30
    assert cs.evaluate(cs.load("m"), later.to_dicts(), later["outcome"]).rows_seen_in_training == 30


def test_a_bounded_fingerprint_estimates_the_count(monkeypatch):
    monkeypatch.setattr(duplicates, "_MOST_HASHES", 1000)
    many, y, _ = logistic_rows(12_000)
    model = logistic().fit(many[:8000], y[:8000])
    estimate = cs.evaluate(model, many[4000:], y[4000:])
    assert len(model.fingerprint_.hashes) == 1000
    assert estimate.rows_seen_in_training == pytest.approx(4000, rel=0.1)
    assert findings(estimate).startswith("Test the model on new cases first. About ")


def test_the_hashes_that_model_files_hold_never_change():
    cells = np.array([[1.5, 0.0, np.nan], [-2.0, 1e300, 3.0]])
    assert row_hashes(cells).tolist() == [139490987353823887, 917038421136052603]


def test_few_groups_get_a_notice_that_points_to_by():
    model = logistic(fn_cost=5).fit(X[:300], Y[:300])
    with pytest.warns(cs.CostSpanWarning, match=r"so few groups \(2\).*estimate's by"):
        two = cs.evaluate(model, X[300:], Y[300:], groups=X[300:, 0] > 0)
    assert np.ptp(two.central.ci) > np.ptp(cs.evaluate(model, X[300:], Y[300:]).central.ci)
