"""Other people's classifiers inside ours."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as resampling_pipeline
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import costspan as cs
from tests.oracles import logistic_rows, orders

X, Y, CHANCE = logistic_rows(200)
both_wrappers = pytest.mark.parametrize("wrapper", [cs.CostThresholdClassifier, cs.CODIS])


def inner(model):
    return model.estimator_ if hasattr(model, "estimator_") else model.estimators_[0]


@both_wrappers
@pytest.mark.parametrize("labels", [(0, 1), (1, 2), ("fraud", "ok")])
@pytest.mark.parametrize("searched", [False, True])
def test_class_weight_means_the_users_labels(wrapper, labels, searched):
    y, weights = np.array(labels)[Y], {labels[0]: 20, labels[1]: 1}
    direct = LogisticRegression(class_weight=weights)
    given = GridSearchCV(LogisticRegression(), {"class_weight": [weights]}) if searched else direct
    model = wrapper(given, pos_label=labels[0]).fit(X, y)
    assert np.array_equal(inner(model).predict(X), direct.fit(X, y).predict(X))
    assert np.corrcoef(model.flag_score(X), CHANCE)[0, 1] < -0.3


def test_priors_follow_the_users_order_of_labels():
    model = cs.CostThresholdClassifier(GaussianNB(priors=[0.9, 0.1]), pos_label=0).fit(X, Y)
    assert model.estimator_.predict_proba(X) == pytest.approx(
        GaussianNB(priors=[0.9, 0.1]).fit(X, Y).predict_proba(X)
    )


def test_class_weight_for_0_and_1_still_serves_other_labels():
    given = LogisticRegression(class_weight={1: 20})
    model = cs.CostThresholdClassifier(given, pos_label="fraud").fit(X, np.where(Y, "fraud", "ok"))
    assert model.estimator_.coef_ == pytest.approx(given.fit(X, Y).coef_)


@both_wrappers
@pytest.mark.parametrize("weight", [None, 1 + np.arange(200) % 2])
def test_a_resampler_works(wrapper, weight):
    pipeline = resampling_pipeline(RandomOverSampler(), LogisticRegression())
    model = wrapper(pipeline, fn_cost=2).fit(X, Y, weight)
    assert np.mean(model.predict(X) == (CHANCE > 1 / 3)) > 0.8


def test_a_resampler_before_our_classifier_is_estimated_and_lost_weights_are_named():
    pipeline = resampling_pipeline(RandomOverSampler(), cs.CSSVM(fn_cost=2, C=1, gamma=0.1))
    with pytest.warns(cs.CostSpanWarning, match="RandomOverSampler resamples the rows"):
        assert cs.estimate_cost(pipeline, X, Y, sample_weight=1 + np.arange(200) % 2).beats_constant


@both_wrappers
def test_texts_and_dicts_reach_the_pipeline_that_wants_them(wrapper):
    texts = [
        f"{'urgent wire' if label else 'usual order'} number {k % 7}" for k, label in enumerate(Y)
    ]
    dicts = [{"first": text.split()[0]} for text in texts]
    for rows, first in ((texts, CountVectorizer()), (dicts, DictVectorizer())):
        model = wrapper(make_pipeline(first, MultinomialNB())).fit(rows, Y)
        assert np.array_equal(model.predict(rows), Y)
    assert model.predict({"first": "urgent"}).tolist() == [1]


@both_wrappers
def test_a_precomputed_kernel_is_cut_on_both_axes(wrapper):
    K = rbf_kernel(X, gamma=0.2)
    assert wrapper(SVC(kernel="precomputed")).fit(K, Y).flag_score(K) == pytest.approx(
        wrapper(SVC(gamma=0.2)).fit(X, Y).flag_score(X), abs=1e-3
    )


def test_groups_reach_a_wrapped_search():
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=GroupKFold(3))
    groups = np.arange(200) // 10
    fitted = cs.CostThresholdClassifier(search).fit(X, Y, groups=groups).estimator_
    assert [set(groups[train]) & set(groups[test]) for train, test in fitted.cv] == [set()] * 3


@both_wrappers
@pytest.mark.parametrize(
    ("given", "message"),
    [
        (LogisticRegression(), "LogisticRegression failed.*encoder=TableEncoder"),
        (
            make_pipeline(StandardScaler(), SVC()),
            r"step 'standardscaler' \(StandardScaler\) failed",
        ),
    ],
)
def test_a_step_that_cannot_take_the_input_is_named(wrapper, given, message):
    with pytest.raises(cs.InputError, match=message):
        wrapper(given).fit(orders(200).drop("outcome"), Y)


def test_scikit_learns_settings_reach_the_threads():
    by_name = make_column_transformer(("passthrough", ["x0", "x1"]))
    pipeline = make_pipeline(StandardScaler(), by_name, LogisticRegression())
    with sklearn.config_context(transform_output="pandas"):
        one, two = (cs.CostThresholdClassifier(pipeline, n_jobs=n).fit(X, Y) for n in (1, 2))
        assert np.array_equal(one.predict_proba(X), two.predict_proba(X))
        assert cs.estimate_cost(pipeline, X, Y, n_jobs=2).beats_constant


class Echo(ClassifierMixin, BaseEstimator):
    """Gives the first column as the probability of the later class."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.c_[1 - X[:, 0], X[:, 0]]


class EchoMargin(Echo):
    def decision_function(self, X):
        return X[:, 0]


@pytest.mark.parametrize(("kind", "value"), [(Echo, np.nan), (Echo, 99), (EchoMargin, np.nan)])
def test_an_impossible_score_is_refused_with_its_row(kind, value):
    _, y, chance = logistic_rows(100)
    good, bad = chance[:, None], np.where(np.arange(100) == 57, value, chance)[:, None]
    with pytest.raises(cs.InputError, match=f"row 57, {kind.__name__} gave"):
        cs.CostThresholdClassifier(kind()).fit(good, y).predict(bad)
    with pytest.raises(cs.InputError, match="row 57"):  # Also from inside a fold.
        cs.CostThresholdClassifier(kind()).fit(bad, y)


@pytest.mark.parametrize("shop", ["b", "never seen", None])
def test_a_dict_gets_the_answer_of_a_frame_with_categories(shop):
    X, y, _ = logistic_rows(200)
    shops = pd.Categorical(np.where(y, "b", np.where(X[:, 1] > 0, "a", "c")), ["c", "b", "a"])
    frame = pd.DataFrame({"x": X[:, 0], "shop": shops})
    model = cs.CostThresholdClassifier(LGBMClassifier(n_estimators=5, verbose=-1)).fit(frame, y)
    row = pd.DataFrame({"x": [0.3, 0.3], "shop": pd.Categorical([shop, "a"])})
    assert np.array_equal(
        model.predict_proba({"x": 0.3, "shop": shop}), model.predict_proba(row)[:1]
    )


@pytest.mark.parametrize(
    "estimator",
    [
        GridSearchCV(
            Pipeline([("scale", StandardScaler()), ("boost", HistGradientBoostingClassifier())]),
            {"boost__max_iter": [5]},
            cv=2,
        ),
        RFECV(LogisticRegression(), cv=2),
        GridSearchCV(RFECV(LogisticRegression(), cv=2), {"step": [1]}, cv=2),
    ],
)
def test_weights_reach_models_that_have_a_scoring_of_their_own(estimator):
    X, y, _ = logistic_rows(200)
    rare, common = (cs.estimate_cost(estimator, X, y, prevalence=p, cv=2) for p in (0.05, 0.95))
    assert rare.held_out.flagged.mean() < 0.3 < 0.7 < common.held_out.flagged.mean()


@pytest.mark.parametrize("model", [object(), LogisticRegression(), LinearRegression()])
def test_a_frozen_model_that_is_no_fitted_classifier_points_to_scores(model):
    X, y, _ = logistic_rows(50)
    wrapped = cs.CostThresholdClassifier(FrozenEstimator(model))
    for call in (wrapped.fit, partial(cs.estimate_cost, wrapped)):
        with pytest.raises(cs.InputError, match="ScoreClassifier"):
            call(X, y)
