from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import log_loss
from sklearn.svm import SVC

import costspan as cs
from costspan.model_selection.rows import Rows
from costspan.probability.kernel_expansion import Expansion
from costspan.probability.members import svm
from costspan.probability.scalers import Scaling
from costspan.probability.task import plan_tasks
from tests.oracles import logistic_rows

NAME = "SVM on ranks"


def islands(n, seed):
    """Rows in 300 tight clusters of random classes: more than a low-rank kernel can hold."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    centres, classes = world.random((300, 6)), world.random(300) < 0.4
    own = rng.integers(300, size=n)
    return centres[own] + rng.normal(0, 0.04, (n, 6)), classes[own]


@pytest.mark.usefixtures("all_cores")
def test_the_svm_earns_weight_where_near_rows_share_a_label(light_recipe, monkeypatch, tmp_path):
    (X, y), (fresh, fresh_y) = islands(1400, 1), islands(2000, 2)
    model = cs.CostSpanClassifier().fit(X, y)
    found = model.predict_proba(fresh)
    assert model.member_weights_[NAME] > 0.5
    assert np.array_equal(cs.CostSpanClassifier(n_jobs=1).fit(X, y).predict_proba(fresh), found)
    cs.save(model, tmp_path / "m")
    assert np.array_equal(cs.load(tmp_path / "m").predict_proba(fresh), found)
    monkeypatch.setattr(svm, "LEARNERS", ())
    without = cs.CostSpanClassifier().fit(X, y).predict_proba(fresh)
    assert log_loss(fresh_y, found) < 0.8 * log_loss(fresh_y, without)


def test_on_smooth_classes_it_seldom_gets_past_its_pilot(light_recipe, monkeypatch):
    trained, in_full = [], svm._train_in_full
    monkeypatch.setattr(svm, "_train_in_full", lambda *a: trained.append(a) or in_full(*a))
    for seed in range(6):
        cs.CostSpanClassifier().fit(*logistic_rows(600, seed)[:2])
    assert len(trained) <= 1


def test_its_folds_and_its_model_equal_scikit_learns_svms(monkeypatch):
    monkeypatch.setattr(svm, "_TOLERANCE", 1e-4)
    monkeypatch.setattr(svm, "_STEPS_PER_ROW", 1000)
    (X, y), weight = islands(300, 1), np.random.default_rng(0).uniform(0.5, 2, 300)
    rows = Rows.from_arrays(X, y, True, weight, None, None)
    [task] = plan_tasks(rows, np.zeros(6, int), 3, 0, 1)
    ranks, trial = task.features.ranked, svm._Trial(gain=1, slope=1, width=0.25, C=2.0)
    models = svm._train_in_full(svm._Sample(task, ranks, 300), [trial])
    gamma = 1 / (0.25 * cdist(ranks, ranks, "sqeuclidean").mean())
    for model, train in zip(models, [*(s.train for s in task.splits), slice(None)], strict=True):
        oracle = SVC(C=2.0, gamma=gamma, tol=1e-5)
        oracle.fit(ranks[train], task.rows.positive[train], task.rows.weight[train])
        assert model.scores(ranks, ranks) == pytest.approx(
            oracle.decision_function(ranks), abs=5e-3
        )


def test_it_hands_over_gradually_as_it_sees_less_of_the_rows(light_recipe, monkeypatch):
    X, y = islands(1400, 1)
    weights = []
    for most in (1400, 500, 100):
        for name in ("_PILOT_ROWS", "_TRAINING_ROWS"):
            monkeypatch.setattr(svm, name, most)
        weights.append(cs.CostSpanClassifier().fit(X, y).member_weights_.get(NAME, 0))
    assert weights[0] > weights[1] > weights[2] == 0


def test_it_keeps_its_weight_and_the_direction_of_a_monotone_column(light_recipe):
    X, y = islands(1400, 1)
    level = np.random.default_rng(0).normal(size=len(y)) + np.sin(7 * X[:, 0]) * y
    table = pl.DataFrame(X).with_columns(level=level)
    model = cs.CostSpanClassifier(monotone={"level": 1}).fit(table, y)
    assert model.member_weights_[NAME] > 0.3
    rising = [
        model.predict_proba(table[:50].with_columns(level=at))[:, 1]
        for at in np.linspace(-4, 4, 20)
    ]
    assert np.diff(rising, axis=0).min() >= -1e-12


@pytest.mark.parametrize("curved", [None, np.array([0, 2, 3])])
@pytest.mark.parametrize("gamma", [0.02, 0.15, 5.0])
def test_a_shortened_expansion_scores_new_rows_nearly_alike(curved, gamma):
    rng = np.random.default_rng(0)
    X, fresh = rng.uniform(-2, 2, (2, 1500, 4))
    vectors = X[:200] if curved is None else X[:200, curved]
    coef, linear = rng.normal(size=(1, 200)), rng.normal(size=4)
    whole = Expansion(True, vectors, np.array([gamma]), coef, linear, 0.5, curved)
    kernel = np.exp(
        -gamma * cdist(fresh if curved is None else fresh[:, curved], vectors, "sqeuclidean")
    )
    exact = kernel @ coef[0] + fresh @ linear + 0.5
    assert whole.scores(fresh, fresh) == pytest.approx(exact, abs=1e-9)
    short = whole.shortened(X, 0.05)
    assert (len(short.vectors) < 100) == (gamma < 1)
    assert np.sqrt(np.mean((short.scores(fresh, fresh) - exact) ** 2)) < 0.06
    assert curved is None or short.linear[1] == linear[1]


def test_scaling_equals_numpys_arcsinh_and_interpolation():
    rng = np.random.default_rng(0)
    X = np.c_[rng.standard_cauchy(3000) ** 3, rng.integers(2, size=3000), rng.poisson(1, 3000)]
    X[::50, 0] = np.nan
    scaling = Scaling.fit(X[:500], rng)
    standard, ranked = scaling.both(X)
    scaled = ((X - scaling.centre) / scaling.scale).clip(-1e9, 1e9).round(9)
    assert standard == pytest.approx(2 * np.arcsinh(scaled / 2), rel=2e-7, nan_ok=True)
    plain = replace(scaling, squashed=False).standard(X)
    assert np.array_equal(plain, scaled.astype("f"), equal_nan=True)
    for j, cells in enumerate(np.nan_to_num(standard).T):
        assert ranked[:, j] == pytest.approx(
            np.interp(cells, scaling.knots[j], scaling.levels[j]), abs=1e-6
        )
