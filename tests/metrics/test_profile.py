import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from sklearn.dummy import DummyClassifier

from costspan import InputError, cost_profile, make_cost_scorer, roc_envelope

seeds = st.integers(0, 10**6)


def tied_rows(seed, columns=1):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 30)
    y, weight = rng.random(n) < 0.4, rng.choice([0, 0.1, 1, 3.7], n)
    y[:2], weight[:2] = (True, False), 1
    return y, rng.integers(0, 6, (n, columns)) + y[:, None] * rng.integers(0, 3), weight


def every_rule(y, scores, weight):
    """The weight of misses and of false alarms at each threshold of each column."""
    rules = [column >= t for column in scores.T for t in (*column, np.inf)]
    return np.array([[weight[y & ~rule].sum(), weight[~y & rule].sum()] for rule in rules])


@given(seed=seeds, columns=st.integers(1, 3))
def test_the_envelope_is_the_convex_hull_of_every_rule(seed, columns):
    y, scores, weight = tied_rows(seed, columns)
    hull, errors = roc_envelope(y, scores, sample_weight=weight), every_rule(y, scores, weight)
    points = np.c_[errors[:, 1] / weight[~y].sum(), 1 - errors[:, 0] / weight[y].sum()]
    oracle = ConvexHull(np.r_[points, [[1, -1], [0, -1]]].round(13))
    assert hull.auc == pytest.approx(oracle.volume - 1)
    for fpr, tpr, threshold, column in zip(
        hull.fpr, hull.tpr, hull.thresholds, hull.columns, strict=True
    ):
        flagged = scores[:, column] >= threshold
        assert [np.average(flagged[c], weights=weight[c]) for c in (~y, y)] == pytest.approx(
            [fpr, tpr]
        )
    for cost in (0.1, 1, 7):
        assert hull.best(cost, 2).cost == pytest.approx((errors @ [cost, 2]).min() / len(y))


@given(seed=seeds, threshold=st.integers(0, 8))
def test_cost_and_regret_match_brute_force(seed, threshold):
    y, scores, weight = tied_rows(seed)
    costs = {"fn_cost": (1, 9), "fp_cost": (1, 3), "tp_cost": -1, "tn_cost": 0.5}
    profile = cost_profile(
        y, scores=scores[:, 0], threshold=threshold, sample_weight=weight, **costs
    )
    flagged, errors, regrets = scores[:, 0] >= threshold, every_rule(y, scores, weight), []
    for fn in np.linspace(1, 9, 5):
        for fp in (1, 2, 3):
            total = weight @ np.where(y, np.where(flagged, -1, fn), np.where(flagged, fp, 0.5))
            best = (errors @ [fn + 1, fp - 0.5]).min() + weight @ np.where(y, -1, 0.5)
            regrets.append((total - best) / len(y))
            point = profile.at(fn, fp)
            assert (point.total_cost, point.regret) == pytest.approx((total, regrets[-1]), abs=1e-9)
    assert profile.max_regret == pytest.approx(max(regrets), abs=1e-9)
    assert [point.fn_cost for point in profile.points] == [1, 3, 5, 7, 9]


@given(seed=seeds)
def test_the_regret_criterion_and_the_threshold_ranges_match_brute_force(seed):
    y, scores, weight = tied_rows(seed)
    shared = {"scores": scores[:, 0], "sample_weight": weight, "fn_cost": (0.5, 9)}
    profile = cost_profile(y, criterion="regret", **shared)
    others = [
        cost_profile(y, threshold=t, **shared).max_regret for t in (*np.unique(scores), np.inf)
    ]
    assert profile.max_regret == pytest.approx(min(others), abs=1e-9)
    for threshold, low, high in profile.threshold_ranges:
        rule = cost_profile(y, threshold=threshold, **shared)
        assert [rule.at(low).regret, rule.at(high).regret] == pytest.approx([0, 0], abs=1e-9)
    assert (profile.threshold_ranges[0][1], profile.threshold_ranges[-1][2]) == (0.5, 9)


def test_total_cost():
    assert cost_profile([1, 1, 0], [0, 0, 1], fn_cost=5).central.total_cost == 11


def test_savings_are_against_the_better_constant_rule():
    point = cost_profile([1, 0, 0, 0], [0, 0, 0, 0], fn_cost=60, fp_cost=2).central
    assert (point.total_cost, 4 * point.constant_cost, point.savings) == (60, 6, -9)
    assert point.constant_rule == "flag-all"


@pytest.mark.parametrize("y", [[0, 0, 1, 1], [1, 1, 0, 0], [1, 0, 1, 0]])
def test_tied_scores_give_the_diagonal(y):
    hull = roc_envelope(y, [3, 3, 3, 3])
    assert hull.fpr.tolist() == hull.tpr.tolist() == [0, 1]


@pytest.mark.parametrize("scale", [1e-12, 1, 1e300])
def test_the_scale_of_scores_is_irrelevant(scale):
    hull = roc_envelope([0, 1, 0, 1], scale * np.arange(1, 5))
    assert (hull.fpr.tolist(), hull.tpr.tolist(), hull.auc) == (
        [0, 0, 0.5, 1],
        [0, 0.5, 1, 1],
        0.875,
    )


def test_flag_none_can_win():
    best = roc_envelope([0, 1], [1.0, 0.4]).best(fn_cost=1, fp_cost=10)
    assert (best.fpr, best.tpr, best.threshold) == (0, 0, np.inf)


def test_prevalence_equals_repeating_the_negatives():
    y, flagged = np.array([1, 1, 0, 0]), np.array([1, 0, 1, 0])
    shifted = cost_profile(y, flagged, fn_cost=5, prevalence=0.1).central
    repeated = cost_profile(y.repeat([1, 1, 9, 9]), flagged.repeat([1, 1, 9, 9]), fn_cost=5).central
    assert (shifted.cost, shifted.constant_cost) == pytest.approx(
        (repeated.cost, repeated.constant_cost)
    )


def test_scores_are_not_mistaken_for_labels():
    with pytest.raises(InputError, match="pass them as scores="):
        cost_profile([0, 1], [0.2, 0.9])
    with pytest.raises(InputError, match="NaN at row 1"):
        roc_envelope([0, 1], [0.2, np.nan])


def test_the_scorer_follows_labels_weights_and_criterion():
    X, y = np.zeros((3, 1)), np.array(["fraud", "ok", "ok"])
    model, costs = DummyClassifier().fit(X, y), {"fn_cost": (4, 8), "pos_label": "fraud"}
    assert make_cost_scorer(**costs)(model, X, y) == -2
    assert make_cost_scorer(**costs)(model, X, y, sample_weight=[3, 1, 1]) == -6
    assert make_cost_scorer(**costs, criterion="worst", prevalence=0.5)(
        model, X, y
    ) == pytest.approx(-4)
    assert make_cost_scorer(**costs)(model, X[1:], y[1:]) == 0
