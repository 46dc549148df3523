"""``explain``, against Shapley's definition."""

from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import costspan as cs
from tests.oracles import logistic_rows, orders

X, Y, _ = logistic_rows(300)
ORDERS, OUTCOME = orders(200).drop("outcome"), orders(200)["outcome"]
PANDAS = pd.DataFrame(ORDERS.to_dict(as_series=False), index=range(500, 700))


class Tangled(ClassifierMixin, BaseEstimator):
    """Three columns act together, a fourth alone, and the last not at all."""

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        a, b, c, d, _ = X.T
        chance = expit(a + np.tanh(a * b) + 1.5 * ((a > 0) & (b > 0) & (c > 0)) - c / 2 + d**2 / 2)
        return np.c_[1 - chance, chance]


def log_odds(model, X, column=1):
    return logit(model.predict_proba(X)[:, column])


def exact_values(model, row, background):
    """The mean over all orders of what each column adds."""
    width = len(row)
    known = (np.arange(2**width)[:, None] >> np.arange(width)) & 1
    mixed = np.where(known[:, None], row, background).reshape(-1, width)
    worth = log_odds(model, mixed).reshape(len(known), -1).mean(axis=1)
    added = []
    for order in map(np.array, permutations(range(width))):
        added.append(np.diff(worth[np.r_[0, np.cumsum(2**order)]])[np.argsort(order)])
    return np.mean(added, axis=0)


def tangled():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1100, 5))
    labels = rng.random(1100) < Tangled().predict_proba(rows)[:, 1]
    model = cs.CostThresholdClassifier(FrozenEstimator(Tangled().fit(rows, labels)), fp_cost=2)
    return model.fit(rows[:1000], labels[:1000].astype(int)), rows[:1000], rows[1000:]


def default(rows=400):
    numbers, labels, _ = logistic_rows(rows + 60, seed=3)
    model = cs.CostSpanClassifier(fn_cost=2).fit(numbers[:rows], labels[:rows])
    return model, numbers[:rows], numbers[rows:]


@pytest.mark.slow
@pytest.mark.parametrize("made", [tangled, default])
def test_the_first_reason_is_that_of_exact_shapley_values(made, light_recipe):
    model, training, new = made()
    exact = np.array([exact_values(model, row, training) for row in new])
    found, decided = model.explain(new).drop("baseline").to_numpy(), model.decide(new, reasons=1)
    assert np.linalg.norm(found - exact) < 0.1 * np.linalg.norm(exact)
    by_action = [training[model.predict(training) == action] for action in (0, 1)]
    pairs = zip(new, decided["rather_than"], strict=True)
    pushes = [exact_values(model, row, by_action[other]) * (1 - 2 * other) for row, other in pairs]
    first = [f"x{push.argmax()}" if push.max() > 0 else "" for push in pushes]
    named = [(reason or "").partition(" = ")[0] for reason in decided["reason_1"]]
    assert np.mean(np.array(first) == named) >= 0.9


def test_a_column_that_the_model_ignores_gets_zero_and_is_no_reason():
    model, _, new = tangled()
    assert (model.explain(new)["x4"] == 0).all()
    reasons = model.decide(new, reasons=5).select("^reason_.*$").to_numpy()
    assert not any(str(reason).startswith("x4") for reason in reasons.ravel())


def test_columns_of_many_categories_are_measured_from_pairs_that_occur():
    class Pairs(Tangled):
        def predict_proba(self, X):
            chance = np.where(X["team"].str[4:] == X["manager"].str[7:], 0.1, 0.8)
            return np.c_[1 - chance, chance]

    teams = np.random.default_rng(0).integers(0, 300, 2000).astype(str)
    frame = pd.DataFrame(
        {"team": np.char.add("team", teams), "manager": np.char.add("manager", teams)}
    )
    labels = (np.arange(2000) % 10 == 0).astype(int)
    frame.loc[:39, "manager"], labels[:40] = "manager", 1
    model = cs.CostThresholdClassifier(FrozenEstimator(Pairs().fit(frame, labels)))
    baseline = model.fit(frame, labels).explain(frame[:1])["baseline"][0]
    assert baseline == pytest.approx(log_odds(model, frame).mean(), abs=0.15)


def test_a_linear_margin_gives_each_weight_times_the_distance_from_the_mean():
    model = cs.CSSVM(kernel="linear", C=1, fn_cost=3).fit(X, Y)
    weights = model.decision_function(np.eye(4)) - model.decision_function(np.zeros((1, 4)))
    found = model.explain(X[:20])
    expected = weights * (X[:20] - X.mean(axis=0))
    assert found.drop("baseline").to_numpy() == pytest.approx(expected, abs=0.02)
    assert found.sum_horizontal().to_numpy() == pytest.approx(model.decision_function(X[:20]))


def one_hot():
    columns = make_column_transformer(
        (OneHotEncoder(), ["channel"]), (StandardScaler(), ["amount"])
    )
    return make_pipeline(columns, LogisticRegression())


TYPED = PANDAS[["amount", "age", "channel"]].astype({"channel": "category"})
MODELS = {
    "the default on pandas": (cs.CostSpanClassifier(), PANDAS),
    "the default on polars": (cs.CostSpanClassifier(prevalence=0.05), ORDERS),
    "the default on sparse rows": (cs.CostSpanClassifier(), sp.csr_array(X[:200] * (X[:200] > 0))),
    "a wrapped pipeline on pandas": (cs.CostThresholdClassifier(one_hot()), PANDAS),
    "a wrapped pipeline on polars": (cs.CostThresholdClassifier(one_hot()), ORDERS),
    "wrapped categoricals": (
        cs.CostThresholdClassifier(HistGradientBoostingClassifier(max_iter=5), cv=2),
        TYPED,
    ),
    "a wrapped model after an encoder": (
        cs.CostThresholdClassifier(LogisticRegression(), encoder=cs.TableEncoder()),
        ORDERS,
    ),
}


@pytest.mark.parametrize(("model", "rows"), MODELS.values(), ids=MODELS)
def test_contributions_add_up_whatever_the_other_rows(model, rows, light_recipe):
    model.set_params(pos_label="fraud").fit(rows, OUTCOME)
    found = model.explain(rows[:12])
    names = list(getattr(rows, "columns", ["x0", "x1", "x2", "x3"]))
    assert list(found.columns) == [*names, "baseline"]
    assert found.to_numpy().sum(axis=1) == pytest.approx(log_odds(model, rows[:12], 0), abs=1e-9)
    assert np.ptp(found["baseline"].to_numpy()) == 0
    assert model.explain(rows[3:4]).to_numpy() == pytest.approx(found.to_numpy()[3:4], abs=1e-9)
    assert model.explain(rows[:12], "ok").to_numpy() == pytest.approx(-found.to_numpy(), abs=1e-9)
    if isinstance(rows, pd.DataFrame):
        assert found.index.equals(rows.index[:12])
    if "note" in names:
        assert not found["note"].to_numpy().any() and found["amount"].to_numpy().all()


def test_several_classes_need_a_label(light_recipe):
    labels = np.where(Y, np.where(X[:, 2] > 0, "fraud", "abuse"), "ok")
    model = cs.CostSpanClassifier().fit(X, labels)
    for column, label in enumerate(model.classes_):
        total = model.explain(X[:5], label=label).sum_horizontal().to_numpy()
        assert total == pytest.approx(log_odds(model, X[:5], column))
    for label in (None, "spam"):
        with pytest.raises(cs.InputError, match="Choose from 'abuse', 'fraud'"):
            model.explain(X[:5], label=label)


def test_a_column_named_baseline_keeps_its_contribution():
    frame = pl.DataFrame({"baseline": X[:, 0], "other": X[:, 1]})
    model = cs.CostThresholdClassifier(LogisticRegression()).fit(frame, Y)
    found = model.explain(frame[:3])
    assert found.columns == ["baseline_input", "other", "baseline"]
    assert found.sum_horizontal().to_numpy() == pytest.approx(log_odds(model, frame[:3]))


def test_a_model_of_texts_says_that_it_has_no_columns():
    texts = np.where(Y, "win money now", "see you soon").tolist()
    model = cs.CostThresholdClassifier(make_pipeline(CountVectorizer(), LogisticRegression()))
    with pytest.raises(cs.InputError, match="no columns of its own"):
        model.fit(texts, Y).explain(texts)
