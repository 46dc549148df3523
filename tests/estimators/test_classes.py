"""Several classes."""

import joblib
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import costspan as cs

pytestmark = pytest.mark.usefixtures("light_recipe")
NAMES = np.array(["high", "low", "middle"])
CENTRES = np.array([[1.5, 0], [-1, 1], [0, -1]])
TABLE = {
    "act": {"high": 0, "low": (2, 4), "middle": 1},
    "wait": {"high": (5, 15), "low": 0, "middle": (1, 3)},
    "ask": 0.8,
}


def rows(n, seed=0, shares=(0.2, 0.5, 0.3)):
    """Rows, labels and true probabilities."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(3, n, p=shares)
    X = rng.normal(CENTRES[codes])
    return X, NAMES[codes], softmax(np.log(shares) - ((X[:, None] - CENTRES) ** 2).sum(2) / 2, 1)


FRESH, _, CHANCE = rows(2000, seed=9)
MODELS = {
    "default": cs.CostSpanClassifier,
    "probabilities": lambda **k: cs.CostThresholdClassifier(LogisticRegression(C=1e-3), **k),
    "margins": lambda **k: cs.CostThresholdClassifier(LinearSVC(), **k),
}
every_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


@every_model
def test_probabilities_are_calibrated_and_follow_the_prevalence(make):
    model = make().fit(*rows(600)[:2])
    assert np.abs(model.predict_proba(FRESH) - CHANCE).mean() < 0.05
    assert np.array_equal(model.predict(FRESH), NAMES[model.predict_proba(FRESH).argmax(axis=1)])
    later, _, chance = rows(2000, seed=5, shares=(0.05, 0.05, 0.9))
    moved = model.with_costs(prevalence={"middle": 0.9, "high": 0.05, "low": 0.05})
    assert np.abs(moved.predict_proba(later) - chance).mean() < 0.03


@every_model
def test_renaming_the_classes_changes_nothing(make):
    X, y, _ = rows(150)
    renamed = np.select([y == "high", y == "low"], [30, 10], 20)
    first, second = (make().fit(X, labels).predict_proba(FRESH) for labels in (y, renamed))
    assert second[:, [2, 0, 1]] == pytest.approx(first, abs=1e-4)


@pytest.mark.parametrize("strategy", ["large", "huge"])
def test_the_members_for_many_rows_learn_several_classes(treat_as, strategy):
    treat_as(strategy)
    model = cs.CostSpanClassifier().fit(*rows(500)[:2])
    assert model.strategy_ == strategy and sum(model.member_weights_.values()) == pytest.approx(1)
    assert np.abs(model.predict_proba(FRESH) - CHANCE).mean() < 0.06


@pytest.mark.slow
@every_model
@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_scarce_class_does_not_spoil_the_others(make, count, grouped):
    X, y, _ = rows(300)
    y[:count] = "odd"
    with pytest.warns(
        cs.CostSpanWarning, match="little can be learned or tested of the class 'odd'"
    ):
        model = make().fit(X, y, groups=np.arange(300) % 100 if grouped else None)
    proba = model.predict_proba(FRESH)
    assert np.abs(proba[:, :3] - CHANCE).mean() < 0.07 and 1e-4 < proba[:, 3].mean() < 0.04


def test_a_frozen_model_of_several_classes_is_only_calibrated():
    timid = LogisticRegression(C=1e-3).fit(*rows(300)[:2])
    model = cs.CostThresholdClassifier(FrozenEstimator(timid)).fit(*rows(600, seed=1)[:2])
    assert np.abs(model.predict_proba(FRESH) - CHANCE).mean() < 0.04


def test_scores_of_pairs_are_refused():
    with pytest.raises(cs.InputError, match="scores pairs of classes"):
        cs.CostThresholdClassifier(SVC(decision_function_shape="ovo")).fit(*rows(60)[:2])


@pytest.mark.parametrize("criterion", ["expected", "regret"])
def test_a_saved_model_decides_and_changes_its_costs_as_before(tmp_path, criterion):
    shares = {"high": 0.1, "low": 0.6, "middle": 0.3}
    model = cs.CostSpanClassifier(cost_table=TABLE, criterion=criterion, prevalence=shares)
    cs.save(model.fit(*rows(120)[:2]), tmp_path / "m")
    joblib.dump(model, tmp_path / "dump")
    for loaded in (cs.load(tmp_path / "m"), joblib.load(tmp_path / "dump")):
        assert loaded.get_params() == model.get_params()
        assert loaded.decide(FRESH).equals(model.decide(FRESH))
        assert (
            loaded.with_costs(criterion="worst")
            .decide(FRESH)
            .equals(model.with_costs(criterion="worst").decide(FRESH))
        )
    probabilities = [f"probability_{name}" for name in NAMES]
    assert model.decide(FRESH).columns[1:4] == probabilities
    assert np.array_equal(model.decide(FRESH)[probabilities], model.predict_proba(FRESH))


def test_amounts_are_not_taken_for_classes():
    with pytest.raises(cs.InputError, match="50 different labels in 100 rows"):
        cs.CostSpanClassifier().fit(FRESH[:100], np.arange(100) // 2)


def test_accuracy_is_refused_for_actions_that_are_not_classes():
    X, y, _ = rows(60)
    model = MODELS["margins"]().fit(X, y)
    assert model.score(X, y) == np.mean(model.predict(X) == y)
    with pytest.raises(cs.InputError, match="make_cost_scorer"):
        model.with_costs(cost_table=TABLE).score(X, y)


def test_nested_pipelines_keep_their_steps_when_costs_change(tmp_path):
    X, y, _ = rows(60)
    inner = make_pipeline(StandardScaler(), cs.CostSpanClassifier())
    cs.save(make_pipeline("passthrough", inner).fit(1000 + X, y), tmp_path / "m")
    model = cs.load(tmp_path / "m")
    changed = model.with_costs(cost_table=TABLE)
    assert np.array_equal(changed.predict_proba(1000 + X), model.predict_proba(1000 + X))
    assert set(changed.predict(1000 + X)) <= set(TABLE)
