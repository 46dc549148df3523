from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import logit
from sklearn.metrics import roc_auc_score

import costspan as cs
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import cover_rows, plan_splits
from costspan.probability.features import TargetEncoder

N = 120


def labelled(seed, groups=False, time=False):
    rng = np.random.default_rng(seed)
    return Rows.from_arrays(
        rng.integers(4, size=(N, 2)).astype(float),
        rng.integers(2, size=N),
        1,
        None,
        rng.integers(30, size=N) if groups else None,
        rng.integers(40, size=N) if time else None,
    )


def flipped(rows, which):
    return replace(rows, y=np.where(which, 1 - rows.y, rows.y))


def test_an_encoding_is_the_smoothed_odds_and_the_count_of_its_rows():
    rows = labelled(0)
    rate = (rows.y.sum() + 0.5) / (N + 1)
    expected = []
    for alike in (rows.X[:, 0] == 2, rows.X[:, 1] == 3, (rows.X == [2, 3]).all(axis=1)):
        own = (rows.y[alike].sum() + 2 * rate) / (alike.sum() + 2)
        expected += [logit(own) - logit(rate), np.log1p(alike.sum())]
    found = (
        TargetEncoder(rows.X, [0, 1], 0)
        .target_encoding(rows)
        .transform(np.array([[2.0, 3], [2, -1], [9, 9]]))
    )
    assert found == pytest.approx(np.array([expected, expected[:2] + [0] * 4, [0] * 6]), abs=1e-6)


@pytest.mark.parametrize("groups", [False, True])
@pytest.mark.parametrize("time", [False, True])
def test_features_know_no_label_of_their_own_row_or_group_or_of_a_later_time(groups, time):
    rows = labelled(1, groups, time)
    splits = plan_splits(rows, 3, 0)

    def features(rows):
        encoder = TargetEncoder(rows.X, [0, 1], 0)
        for_all = encoder.tested_by(rows, cover_rows(rows, splits, 0))
        return np.array([for_all, *(encoder.for_split(rows, split) for split in splits)])

    before = features(rows)
    assert not np.array_equal(before, features(flipped(rows, True)))
    for row in range(0, N, 7):
        secret = rows.groups == rows.groups[row] if groups else np.arange(N) == row
        if time:
            secret |= rows.time >= rows.time[row]
        assert np.array_equal(before[:, row], features(flipped(rows, secret))[:, row])


def test_features_for_a_split_know_none_of_its_held_out_labels():
    rows = labelled(2)
    split = plan_splits(rows, 3, 0)[0]
    other = flipped(rows, np.isin(np.arange(N), split.test))
    assert np.array_equal(
        *(TargetEncoder(r.X, [0, 1], 0).for_split(r, split) for r in (rows, other))
    )


def shops(n, seed):
    """The class depends on the pair of shop and product, and on neither alone."""
    rng = np.random.default_rng(seed)
    shop, product = rng.integers(20, size=(2, n))
    chance = np.where(np.random.default_rng(0).random((20, 20)) < 0.4, 0.9, 0.05)[shop, product]
    X = pl.DataFrame({"shop": [f"s{k}" for k in shop], "product": [f"p{k}" for k in product]})
    return X, rng.random(n) < chance, chance


def test_the_default_learns_pairs_of_large_categories_and_saves_them(light_recipe, tmp_path):
    (X, y, _), (later, _, chance) = shops(3000, 1), shops(2000, 2)
    model = cs.CostSpanClassifier().fit(X, y)
    found = model.predict_proba(later)
    assert roc_auc_score(chance > 0.5, found[:, 1]) > 0.98
    cs.save(model, tmp_path / "m")
    assert np.array_equal(cs.load(tmp_path / "m").predict_proba(later), found)


def test_categories_of_noise_give_no_confidence(light_recipe):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({name: [f"k{k}" for k in rng.integers(150, size=1200)] for name in "abc"})
    model = cs.CostSpanClassifier().fit(X[:900], rng.random(900) < 0.3)
    assert model.predict_proba(X[900:])[:, 1].std() < 0.05
