from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import patch

import lightgbm
import numpy as np
import pytest
import scipy.sparse as sp

from costspan.probability.members import boosting, forests
from costspan.probability.members.tree_growing import (
    Binned,
    Nodes,
    TrainingData,
    TreeParams,
    add_votes,
    draw_rows,
    grow,
)
from costspan.probability.tree_ensemble import LEAF, Trees, vote_odds
from tests.oracles import logistic_rows


def rows_with_missing_values(seed, n=300):
    """Gaps that tell the class in one column, none in another, and many ties in a third."""
    X, y, _ = logistic_rows(n, seed)
    rng = np.random.default_rng(seed)
    X[rng.random(n) < 0.1 + 0.3 * (y == seed % 2), 0] = np.nan
    X[:, 2] = (X[:, 2] + y).round()
    return X.astype(np.float32), y


def walked(trees, row):
    """The sum of the trees, by the definition in their docstring."""
    total = 0.0
    for node in trees.roots:
        while (feature := trees.feature[node]) != LEAF:
            cell = float(row[feature])
            right = trees.missing_go_right[node] if np.isnan(cell) else cell > trees.value[node]
            node = trees.children[node, int(right)]
        total += trees.value[node]
    return total


@pytest.mark.parametrize("seed", range(4))
def test_flat_boosted_trees_predict_as_lightgbm_does(seed):
    X, y = rows_with_missing_values(seed)
    params = {"objective": "binary", "min_data_in_leaf": 3, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(params, lightgbm.Dataset(X[:200], y[:200]), 12)
    X[250:, 1] = np.nan
    expected = booster.predict(X, num_iteration=9, raw_score=True)
    assert boosting.flatten(booster, rounds=9).scores(X) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_rows_on_and_beside_a_cut_go_the_way_that_is_defined(seed):
    rng = np.random.default_rng(seed)
    cuts = rng.choice([0, 0.1, 1, -0.1, 1e30, -2], 15)
    parts = [
        Trees(
            roots=np.zeros(1, np.int32),
            feature=np.r_[rng.integers(3, size=inner), [LEAF] * (inner + 1)].astype(np.int32),
            value=np.r_[cuts[:inner], rng.normal(size=inner + 1)],
            children=np.arange(1, 4 * inner + 3, dtype=np.int32).reshape(-1, 2),
            votes=False,
            missing_go_right=rng.random(2 * inner + 1) < 0.5,
        )
        for inner in rng.integers(16, size=rng.integers(1, 20))
    ]
    near = cuts.astype(np.float32)
    cells = np.r_[near, np.nextafter(near, 9), np.nextafter(near, -9), np.full(5, np.nan, "f")]
    X = rng.choice(cells, ([1, 7, 700, 1100][seed % 4], 3))
    expected = [np.mean([walked(part, row) for part in parts]) for row in X]
    assert Trees.mean(parts).scores(X) == pytest.approx(expected)
    assert Trees.mean(parts).thinned(3).scores(X) == pytest.approx(Trees.mean(parts[::3]).scores(X))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_deep_trees_score_a_row_alike_in_any_batch(form):
    X, y = rows_with_missing_values(0, 2500)
    X = X if form is np.asarray else np.nan_to_num(X)
    binned, trees = zip(
        *(grown(X, y, np.ones(len(y)), True, seed) for seed in range(5)), strict=True
    )
    flat = replace(forests._flatten(trees, binned[0].edges, 0.01), votes=False)
    found = flat.scores(form(X))
    assert flat._scorer._plan.leaf_counts.min() > 256
    assert np.array_equal(found[:200], flat.scores(form(X[:200])))
    assert found[::25].tolist() == [walked(flat, row) for row in X[::25]]


def test_trees_whose_branches_meet_again_are_refused():
    links = np.array([[1, 1], [0, 0]], np.int32)
    with pytest.raises(ValueError, match="tree links"):
        Trees(np.zeros(1, np.int32), np.array([0, LEAF], np.int32), np.zeros(2), links, False)


def test_a_thread_that_takes_over_a_booster_prints_nothing(capfd):
    params = {"objective": "binary", "verbose": -1, "num_threads": 1}
    X, y = rows_with_missing_values(0, 60)
    booster = lightgbm.Booster(params, lightgbm.Dataset(X, y, params=params))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(boosting._advance, booster, 5).result()
    assert capfd.readouterr() == ("", "")


def test_silencing_a_thread_leaves_the_global_thread_count_as_the_boosters_have_it():
    params = {"objective": "binary", "verbose": -1, "num_threads": 1}
    X, y = rows_with_missing_values(0, 60)
    booster = lightgbm.Booster(params, lightgbm.Dataset(X, y, params=params))
    with patch("lightgbm.Dataset", wraps=lightgbm.Dataset) as made, ThreadPoolExecutor(1) as pool:
        list(pool.map(boosting._advance, [booster] * 3, [1] * 3))
    assert [call.kwargs["params"]["num_threads"] for call in made.call_args_list] == [1]


def shares_of(bins, rows, tree):
    votes = np.zeros((len(rows), 2))
    add_votes(bins, rows, rows[:0].astype(np.uint32), tree, votes)
    return votes[:, 0]


def test_a_tree_draws_each_class_evenly_and_votes_only_on_the_other_rows():
    X, y, _ = logistic_rows(40)
    (binned, tree), votes, rows = grown(X, y, np.ones(40)), np.zeros((40, 2)), np.arange(40)
    for seed in range(2000):
        drawn = draw_rows(rows, y.astype(np.uint8), np.array([9, 3]), seed)
        assert np.bincount(y[np.unique(drawn)]).tolist() == [9, 3]
        add_votes(binned.bins, rows, drawn, tree, votes)
    assert votes[:, 1] / 2000 == pytest.approx((1 - [9, 3] / np.bincount(y))[y], abs=0.04)


def grown(X, y, weight, random_cuts=False, seed=0):
    binned, room = Binned.from_matrix(X, np.random.default_rng(0)), Nodes.room_for(2 * len(X))
    sample = TrainingData(binned.bins, y.astype(np.uint8), weight, np.zeros(X.shape[1], np.int64))
    params = TreeParams(X.shape[1], random_cuts, least=2, parent_rows=0.0 if random_cuts else 2.0)
    count = grow(sample, np.arange(len(X), dtype=np.uint32), params, seed, room)
    return binned, Nodes(*(field[:count] for field in room))


@pytest.mark.parametrize("seed", range(5))
def test_a_root_takes_the_split_that_brute_force_finds(seed):
    X, y, _ = logistic_rows(100, seed, signal=0.5)
    weight = np.random.default_rng(seed).exponential(size=100)

    def impurity(goes_left):
        masses = [np.bincount(y, weight * side, 2) for side in (goes_left, ~goes_left)]
        return sum(np.sqrt(m.prod() + 0.01 * m.sum() ** 2) for m in masses)

    least = min(impurity(column <= cut) for column in X.T for cut in np.sort(column)[:-1])
    binned, tree = grown(X, y, weight)
    feature = tree.feature[0]
    assert impurity(X[:, feature] <= binned.edges[feature, tree.cut[0]]) == pytest.approx(least)


def test_random_cuts_fall_evenly_and_go_on_until_every_row_has_its_label():
    X, y = np.arange(5.0)[:, None], np.array([0, 1, 1, 0, 1])
    trees = [grown(X, y, np.ones(5), random_cuts=True, seed=seed) for seed in range(400)]
    cuts, counts = np.unique([b.edges[0, tree.cut[0]] for b, tree in trees], return_counts=True)
    assert cuts.tolist() == [0.5, 1.5, 2.5, 3.5] and counts == pytest.approx([100] * 4, abs=30)
    assert all((shares_of(b.bins, np.arange(5), tree) == y).all() for b, tree in trees)


@pytest.mark.parametrize("seed", range(4))
def test_a_flat_tree_votes_on_values_as_it_did_on_bins(seed):
    X, y = rows_with_missing_values(seed)
    binned, tree = grown(X, y, np.ones(len(y)), random_cuts=seed > 1)
    shares = shares_of(binned.bins, np.arange(len(y)), tree)
    flat = forests._flatten([tree], binned.edges, smoothing=0.01)
    assert flat.scores(X) == pytest.approx(vote_odds(shares, 0.01))
    assert np.mean((shares > 0.5) == y) > 0.85
