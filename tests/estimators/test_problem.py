"""Costs, weights, groups and time reach a model however it is wrapped."""

import threading
import warnings

import numpy as np
import pytest
import sklearn
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import costspan as cs
from costspan.exceptions import notify
from tests.oracles import logistic_rows

X, Y, _ = logistic_rows(240)
WEIGHT = np.where(Y, 1.0, 6.0) * (1 + np.arange(240) % 3)
GROUPS, TIME = np.arange(240) // 4, np.random.default_rng(0).permutation(240)


def search(model, **settings):
    return GridSearchCV(model, {}, cv=2, error_score="raise", **settings)


WRAPPERS = {
    "search": search,
    "search by cost": lambda model: search(model, scoring=cs.make_cost_scorer()),
    "search by name": lambda model: search(model, scoring="roc_auc"),
    "vote": lambda model: VotingClassifier([("only", model)]),
    "search of a pipeline": lambda model: search(make_pipeline(FunctionTransformer(), model)),
    "pipeline to a vote of pipelines": lambda model: make_pipeline(
        StandardScaler(with_mean=False, with_std=False),
        VotingClassifier([("only", make_pipeline("passthrough", model))]),
    ),
}
MODELS = {
    "calibrated": cs.CostThresholdClassifier(
        LogisticRegression(), fn_cost=(3, 7), pos_label=0, cv=3
    ),
    "svm": cs.CSSVM(fn_cost=(3, 7), C=[0.1, 3], gamma=0.2, cv=3),
}


@pytest.mark.slow
@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "arguments",
    [
        {"sample_weight": WEIGHT},
        {"prevalence": 0.9, "groups": GROUPS},
        {"sample_weight": WEIGHT, "time": TIME},
    ],
    ids=", ".join,
)
def test_a_wrapped_model_is_estimated_as_the_bare_one(wrapper, model, arguments):
    bare = cs.estimate_cost(MODELS[model], X, Y, cv=2, **arguments)
    wrapped = cs.estimate_cost(WRAPPERS[wrapper](MODELS[model]), X, Y, cv=2, **arguments)
    assert wrapped.central == bare.central
    if "vote" not in wrapper:
        assert np.array_equal(wrapped.held_out.scores, bare.held_out.scores)


@pytest.mark.parametrize(
    "base", [LogisticRegression(), make_pipeline(StandardScaler(), LogisticRegression())]
)
@pytest.mark.parametrize(
    "arguments", [{"sample_weight": WEIGHT, "groups": GROUPS}, {"prevalence": 0.05}]
)
def test_a_stack_gets_the_weights(base, arguments):
    bare, stack, blind = (
        cs.estimate_cost(model, X, Y, **given).held_out.flagged
        for model, given in (
            (base, arguments),
            (StackingClassifier([("base", base)], stack_method="decision_function"), arguments),
            (base, {}),
        )
    )
    assert np.mean(stack != bare) < 0.05 < 0.12 < np.mean(blind != bare)


class Spy(LogisticRegression):
    """Its feature is the row's number, so it can check each argument against its rows."""

    fits = 0

    def fit(self, X, y, sample_weight=None, groups=None):
        rows = X[:, 0].astype(int)
        assert np.array_equal(sample_weight, WEIGHT[rows]) and np.array_equal(groups, GROUPS[rows])
        assert set(np.bincount(groups)) <= {0, 4}  # No split, at any depth, cut through a group.
        Spy.fits += 1
        return super().fit(X, y)


@pytest.mark.parametrize("final", [None, make_pipeline(StandardScaler(), LogisticRegression())])
def test_a_stack_keeps_groups_whole_and_hands_them_on(monkeypatch, final):
    monkeypatch.setattr(Spy, "fits", 0)
    stack, numbers = StackingClassifier([("spy", Spy())], final, cv=3), np.arange(240.0)[:, None]
    cs.estimate_cost(stack, numbers, Y, sample_weight=WEIGHT, groups=GROUPS, cv=2, n_jobs=1)
    assert Spy.fits == 2 * (3 + 1)


def test_prevalence_reaches_a_classifier_that_a_search_swaps_in():
    swapping = GridSearchCV(Pipeline([("model", MODELS["calibrated"])]), {"model": [MODELS["svm"]]})
    swapped = cs.estimate_cost(swapping, X, Y, pos_label=1, prevalence=0.05, cv=2)
    assert swapped.central == cs.estimate_cost(MODELS["svm"], X, Y, prevalence=0.05, cv=2).central


def test_another_label_than_the_models_gets_a_notice():
    for judge in (cs.estimate_cost, cs.evaluate):
        with pytest.warns(cs.CostSpanWarning, match="flags 1, but is judged with pos_label=0"):
            judge(sklearn.clone(MODELS["svm"]).fit(X, Y), X, Y, pos_label=0)


def test_a_classifier_that_knows_no_routing_gets_weights_through_a_search():
    model = AdaBoostClassifier(n_estimators=3, random_state=0)
    bare, wrapped = (
        cs.estimate_cost(m, X, Y, sample_weight=WEIGHT) for m in (model, search(model))
    )
    assert wrapped.central == bare.central


@pytest.mark.parametrize("wrapper", [lambda model: model, *WRAPPERS.values()])
def test_weights_that_cannot_be_passed_on_get_a_notice(wrapper):
    with pytest.warns(cs.CostSpanWarning, match="KNeighborsClassifier takes no sample_weight"):
        cs.estimate_cost(wrapper(KNeighborsClassifier()), X, Y, prevalence=0.1, cv=2)


def test_a_vote_renumbers_the_labels():
    vote = VotingClassifier([("only", cs.CSSVM(fn_cost=5, pos_label=1, C=1, gamma=0.2))])
    assert cs.estimate_cost(vote, X, Y + 1).central == cs.estimate_cost(vote, X, Y).central


def test_members_that_disagree_on_the_costs_get_a_notice():
    vote = VotingClassifier([(str(cost), cs.CSSVM(fn_cost=cost, C=1, gamma=1)) for cost in (2, 9)])
    with pytest.warns(cs.CostSpanWarning, match="differ in fn_cost: 2 and 9"):
        assert cs.estimate_cost(vote, X, Y).central.fn_cost == 1
    assert cs.estimate_cost(vote, X, Y, fn_cost=4).central.fn_cost == 4


def test_other_costs_than_the_models_reprice_with_a_notice():
    model = MODELS["svm"]
    with warnings.catch_warnings(action="error"):
        own = cs.estimate_cost(model, X, Y, fn_cost=(3.0, 7.0), fp_cost=1)
    with pytest.warns(
        cs.CostSpanWarning, match=r"decides for its own costs, such as fn_cost=\(3, 7\)"
    ):
        other = cs.estimate_cost(model, X, Y, fn_cost=20)
    assert other.central == own.at(own.span.at(20, 1))


def test_the_scorer_defaults_to_the_models_costs_and_label():
    y = np.where(Y, "fraud", "ok")
    model = make_pipeline(StandardScaler(), cs.CSSVM(fn_cost=(3, 7), fp_cost=2, pos_label="fraud"))
    flagged = model.fit(X, y).predict(X) == "fraud"
    misses, alarms = np.mean((Y == 1) & ~flagged), np.mean((Y == 0) & flagged)
    assert cs.make_cost_scorer()(model, X, y) == pytest.approx(-5 * misses - 2 * alarms)
    assert cs.make_cost_scorer(criterion="worst")(model, X, y) == pytest.approx(
        -7 * misses - 2 * alarms
    )
    assert cs.make_cost_scorer(fn_cost=9)(model, X, y) == pytest.approx(-9 * misses - alarms)
    with pytest.raises(cs.InputError, match="compared with itself"):
        cs.make_cost_scorer(criterion="regret")


def test_the_scorer_tunes_scikit_learns_threshold():
    scoring = cs.make_cost_scorer(fn_cost=4)
    tuned = TunedThresholdClassifierCV(LogisticRegression(), scoring=scoring)
    assert tuned.fit(*logistic_rows(3000)[:2]).best_threshold_ == pytest.approx(0.2, abs=0.08)


def test_compare_and_the_displays_default_to_the_models_costs_and_label():
    model = search(MODELS["calibrated"])
    result = cs.compare({"own": model}, X, Y, n_splits=2)
    assert result.costs["flag-none"].mean(axis=0) == pytest.approx(
        (1 - Y.mean()) * np.arange(3, 8), rel=0.02
    )
    profile = cs.plot.CostDisplay.from_estimator(model.fit(X, Y), X, Y).profile
    assert profile.central.cost == pytest.approx(cs.evaluate(model, X, Y).central.cost)
    assert profile.central.fn_cost == 5 and profile.confusion.tp + profile.confusion.fn == sum(
        Y == 0
    )


@pytest.mark.parametrize(
    ("costs", "ratios"),
    [
        ({"fn_cost": (5, 15), "fp_cost": (1, 3)}, [5 / 3, 3, 5, 25 / 3, 15]),
        ({"fn_cost": cs.CostSamples([1, 1, 1, 17])}, [1, 3, 5, 11, 17]),
        ({"fn_cost": 6, "fp_cost": (1, 3)}, [6, 4, 3, 2.4, 2]),
    ],
)
def test_compare_covers_every_ratio_and_ranks_at_the_centre(costs, ratios):
    result = cs.compare([], X, Y, n_splits=2, **costs)
    assert [point.ratio for point in result.points] == pytest.approx(ratios)
    assert result.points[2] == cs.CostSpan(**costs).central


def test_time_with_any_cv_tests_later_rows_or_is_refused():
    model = LogisticRegression()
    assert TIME[cs.estimate_cost(model, X, Y, time=TIME, cv=np.int64(5)).held_out.row].min() == 120
    for judge in (
        cs.estimate_cost,
        lambda model, *rows, **given: cs.compare([model], *rows, **given),
    ):
        with pytest.raises(cs.InputError, match="later rows only"):
            judge(model, X, Y, time=TIME, cv=KFold(3))


def test_overlapping_estimates_silence_nobody_else():
    inside, done = threading.Event(), threading.Event()

    class Waiting(sklearn.base.ClassifierMixin, sklearn.base.BaseEstimator):
        def fit(self, X, y):
            notify("from a fold")
            inside.set()
            assert done.wait(30)
            self.classes_ = np.unique(y)
            return self

        def predict(self, X):
            return np.zeros(len(X), int)

    with warnings.catch_warnings(record=True, action="always") as caught:
        other = threading.Thread(target=cs.estimate_cost, args=(Waiting(), X, Y))
        other.start()
        assert inside.wait(30)
        notify("meanwhile")
        done.set()
        cs.estimate_cost(Waiting(), X, Y)
        other.join()
        notify("afterwards")
    assert [str(warning.message) for warning in caught] == ["meanwhile", "afterwards"]


@pytest.mark.parametrize("given", [{}, {"fn_cost": 10}])
def test_a_threshold_tuner_gets_the_costs_and_label_of_the_model_inside(given):
    X, y, _ = logistic_rows(300)
    labels = np.where(y, "fraud", "ok")  # The flagged label sorts first.
    model = cs.CostThresholdClassifier(LogisticRegression(), fn_cost=10, pos_label="fraud")

    def tuned(scorer):
        return TunedThresholdClassifierCV(model, scoring=scorer, cv=2, thresholds=20).fit(X, labels)

    own = tuned(cs.make_cost_scorer(**given))
    spelled_out = tuned(cs.make_cost_scorer(fn_cost=10, pos_label="fraud"))
    assert own.best_score_ == spelled_out.best_score_
    assert np.mean(own.predict(X)[y == 1] == "fraud") > 0.9


def test_a_scorer_that_cannot_see_the_model_asks_for_the_costs():
    with pytest.raises(cs.InputError, match="Give make_cost_scorer the costs and pos_label"):
        cs.make_cost_scorer().cost_per_row([0, 1], [0, 0])
    assert cs.make_cost_scorer(fn_cost=4, pos_label=1).cost_per_row([0, 1], [0, 0]) == 2
