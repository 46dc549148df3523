"""A fitted model as ``against``."""

import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import ExtraTreeClassifier

import costspan as cs
from costspan.model_selection import duplicates
from tests.oracles import customers, findings

OLD, OLD_Y, _ = customers(1000, 0)
NEW, NEW_Y, _ = customers(1500, 1)
BOTH, BOTH_Y = pl.concat([OLD, NEW]), np.r_[OLD_Y, NEW_Y]


def model(estimator=None, **params):
    return cs.CostThresholdClassifier(estimator or LogisticRegression(), **{"fn_cost": 3, **params})


def cost(flags, y):
    return np.mean(3 * (y > flags) + (y < flags))


def memoriser():
    return model(ExtraTreeClassifier()).fit(OLD, OLD_Y)


def test_a_model_that_memorised_its_rows_is_judged_on_the_others_alone():
    old = memoriser()
    assert cs.estimate_cost(model(), BOTH, BOTH_Y, against=old.predict(BOTH)).verdict != "use"
    estimate = cs.estimate_cost(model(), BOTH, BOTH_Y, against={"last month": old})
    found, ours = estimate.as_dict()["against"], estimate.held_out.flagged[1000:]
    assert (estimate.verdict, found["rows"], found["read_as"]) == ("use", 1500, "model")
    assert found["their_cost"] == pytest.approx(cost(old.predict(NEW), NEW_Y))
    assert found["difference"] == pytest.approx(found["their_cost"] - cost(ours, NEW_Y))
    assert found["changed"] == pytest.approx(np.mean(ours != old.predict(NEW)))
    assert estimate.alternatives["changed"].to_list() == [None] * 3 + [found["changed"]]
    assert "on the 1,500 that are new to both models" in findings(estimate)
    assert estimate.against(old).ci == found["ci"]
    with pytest.raises(cs.InputError, match="does not have the rows' features"):
        pickle.loads(pickle.dumps(estimate)).against(old)


def test_evaluate_leaves_out_the_training_rows_of_both():
    ours = model().fit(NEW[:500], NEW_Y[:500])
    found = cs.evaluate(ours, BOTH, BOTH_Y).against(old := memoriser())
    alone = cs.evaluate(ours, NEW[500:], NEW_Y[500:]).against(old)
    assert (found.rows, alone.rows) == (1000, None)
    assert (found.difference, *found.ci) == pytest.approx((alone.difference, *alone.ci))


def test_a_sample_of_hashes_vouches_for_some_of_the_new_rows(monkeypatch):
    monkeypatch.setattr(duplicates, "_MOST_HASHES", 400)
    found = cs.estimate_cost(model(), BOTH, BOTH_Y).against(old := memoriser())
    assert found.rows == pytest.approx(0.4 * 1500, rel=0.15)
    assert found.their_cost == pytest.approx(cost(old.predict(NEW), NEW_Y), rel=0.15)


def test_a_training_row_is_known_under_another_label_or_none():
    changed = np.r_[np.where(np.arange(1000) % 4, OLD_Y, 1 - OLD_Y), NEW_Y]
    assert cs.estimate_cost(model(), BOTH, changed).against(memoriser()).rows == 1500
    taken = np.arange(2500) % 2
    old = model(observed_under=0).fit(OLD, OLD_Y, taken=taken[:1000], chance=0.5)
    estimate = cs.estimate_cost(model(observed_under=0), BOTH, BOTH_Y, taken=taken, chance=0.5)
    assert estimate.against(old).rows == 1500


def test_the_other_model_decides_for_our_costs_and_limits():
    old, ours = (
        model(fn_cost=20, prevalence=0.6).fit(OLD, OLD_Y),
        model(capacity=100).fit(OLD, OLD_Y),
    )
    found = cs.evaluate(ours, NEW, NEW_Y).against(old)
    assert (found.changed, found.difference, found.keeps_limits) == (0, 0, True)


@pytest.mark.parametrize(
    "old", [LogisticRegression(), cs.CSSVM(fn_cost=3, kernel="linear", C=0.01)]
)
def test_a_model_without_a_policy_to_change_keeps_its_decisions(old):
    estimate = cs.estimate_cost(model(capacity=50), NEW, NEW_Y, against=old.fit(OLD, OLD_Y))
    found = estimate.as_dict()["against"]
    assert found["their_cost"] == pytest.approx(cost(old.predict(NEW), NEW_Y))
    assert not found["keeps_limits"]
    assert ("cannot tell which" in estimate.notices[0]) == isinstance(old, LogisticRegression)


def test_a_new_model_does_not_win_by_broken_labels():
    old = model().fit(OLD, OLD_Y)
    shuffled = np.r_[OLD_Y, np.random.default_rng(0).permutation(NEW_Y)]
    estimate = cs.estimate_cost(model(), BOTH, shuffled, against=old)
    assert estimate.verdict == "unproven" and "Check their labels" in findings(estimate)
    swapped = cs.estimate_cost(model(), NEW, 1 - NEW_Y, against=old)
    assert swapped.verdict == "suspect" and "labels are swapped" in findings(swapped)
    turned, y, _ = customers(1500, 1, slopes=(-1.5, 1.0))
    assert cs.estimate_cost(model(), turned, y, against=old).verdict == "use"


@pytest.mark.parametrize(
    ("old", "X", "y", "message"),
    [
        (model(), NEW, NEW_Y, "is not fitted"),
        (memoriser(), OLD, OLD_Y, "neither model was trained on. There are 0"),
        (memoriser(), NEW.drop("b"), NEW_Y, "cannot read these rows.*'b'"),
        (memoriser(), NEW, NEW_Y + 1, "knows the classes 0, 1, but these rows have 1, 2"),
    ],
)
def test_a_model_that_cannot_be_compared_with_is_refused(old, X, y, message):
    with pytest.raises(cs.InputError, match=message):
        cs.estimate_cost(model(), X, y, against=old)
