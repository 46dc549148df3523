"""Raw frames and dicts in, tables of decisions out."""

import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import costspan as cs
from costspan.estimators.pipeline import make_decision_pipeline
from tests.oracles import logistic_rows, orders

pytestmark = pytest.mark.usefixtures("light_recipe")

POLARS, Y = orders().drop("outcome"), orders()["outcome"].to_numpy()
PANDAS = pd.read_csv(io.StringIO(POLARS.write_csv())).set_axis(range(500, 380, -1))
TERMS = {"fn_cost": (2, 6), "pos_label": "fraud"}
SVM = {"C": 1, "gamma": 0.1}
every_method = pytest.mark.parametrize(
    "model",
    [
        cs.CostSpanClassifier(**TERMS),
        cs.CISVM(**TERMS, **SVM),
        cs.CSSVM(**TERMS, **SVM),
        cs.CODIS(**TERMS, **SVM),
        cs.AsymmetryPathClassifier(**TERMS, C=1),
        cs.CostThresholdClassifier(LogisticRegression(), encoder=cs.TableEncoder(), **TERMS),
        cs.CODIS(LogisticRegression(), encoder=cs.TableEncoder(), **TERMS),
    ],
    ids=lambda model: type(model).__name__,
)


@every_method
def test_a_raw_frame_gives_what_an_encoder_in_front_gives(model):
    bare = sklearn.clone(model).set_params(encoder=None)
    expected = (
        make_decision_pipeline(cs.TableEncoder(), bare).fit(POLARS, Y).decision_function(POLARS)
    )
    for frame in (POLARS, PANDAS):
        fitted = sklearn.clone(model).fit(frame, Y)
        assert fitted.decision_function(frame) == pytest.approx(expected, abs=1e-6)
    assert fitted.feature_names_in_.tolist() == POLARS.columns
    records = POLARS.to_dicts()
    assert fitted.decision_function(records) == pytest.approx(expected, abs=1e-6)
    assert records[3]["age"] is None
    assert fitted.decision_function(records[3]) == pytest.approx(expected[3:4], abs=1e-6)


@every_method
def test_decide_gives_the_kind_of_table_that_it_got(model):
    model = sklearn.clone(model).fit(PANDAS, Y)
    table = model.decide(PANDAS)
    expected = {"prediction": model.predict(PANDAS), "score": model.flag_score(PANDAS)}
    if hasattr(model, "with_costs"):
        chance = model.predict_proba(PANDAS)[:, 0]
        expected |= {
            "probability": pytest.approx(chance),
            "break_even_ratio": pytest.approx((1 - chance) / chance),
            "depends_on_cost": (chance > 1 / 7) & (chance <= 1 / 3),
            "expected_cost": pytest.approx(np.minimum(4 * chance, 1 - chance)),
            "gain": pytest.approx(abs(4 * chance - (1 - chance))),
        }
    assert list(table) == list(expected) and table.index.equals(PANDAS.index)
    for name, values in expected.items():
        assert np.all(table[name].to_numpy() == values)
    for other in (POLARS, POLARS.to_dicts()):
        assert model.decide(other)["prediction"].equals(pl.Series(table["prediction"].tolist()))


def test_a_complete_numeric_frame_is_used_as_it_is():
    X, y, _ = logistic_rows(60)
    X = np.c_[np.arange(60), np.ones(60), X[:, 0] > 0, X[:, 1]]
    frame = pd.DataFrame(X, columns=["id", "one", "up", "x"]).astype({"id": int, "up": bool})
    model = cs.CSSVM(**SVM).fit(frame, y)
    expected = cs.CSSVM(**SVM).fit(X, y).decision_function(X)
    assert model.encoder_ is None and np.array_equal(model.decision_function(frame), expected)
    row = {"x": str(X[7, 3]), "spare": "?", "up": bool(X[7, 2]), "one": 1, "id": 7}
    assert model.decision_function(row) == pytest.approx(expected[7:8])
    assert np.array_equal(model.decision_function(frame.assign(name="Ann")), expected)
    with pytest.raises(cs.InputError, match="row 0, column 'x', 'high' is not a number"):
        model.predict(frame.assign(x="high"))


def test_an_svm_says_that_encoding_scales():
    with pytest.warns(cs.CostSpanWarning, match="encoded, and its numbers are scaled"):
        cs.CSSVM(**SVM).fit(POLARS.select("amount", "age"), Y)
    with warnings.catch_warnings(action="error"):
        cs.CSSVM(**SVM, encoder=cs.TableEncoder()).fit(POLARS.select("amount", "age"), Y)


def test_the_encoder_is_configured_cloned_and_reported():
    encoder = cs.TableEncoder(types={"age": "ignore"}, max_categories=1)
    with pytest.warns(
        cs.CostSpanWarning, match=r"left out: 'order_id' \(.*\), 'note' \(free text\)\."
    ):
        model = cs.CSSVM(**SVM, encoder=encoder).fit(POLARS, Y)
    assert model.encoder_.features_ == ["placed", "amount", "channel"]
    assert model.support_vectors_.shape[1] == 4 and not hasattr(encoder, "codes_")
    with pytest.raises(cs.InputError, match="not a TableEncoder"):
        cs.CSSVM(encoder=OneHotEncoder()).fit(POLARS, Y)


def test_a_leak_is_noticed_from_python():
    with pytest.warns(
        cs.CostSpanWarning, match=r"'copy' alone separates.*types=\{'copy': 'ignore'\}"
    ):
        cs.CSSVM(**SVM).fit(POLARS.with_columns(copy=Y), Y)


@pytest.mark.parametrize("frame", [PANDAS, POLARS], ids=["pandas", "polars"])
def test_a_wrapped_pipeline_gets_dicts_as_the_frame_that_it_knows(frame):
    indicators = OneHotEncoder(sparse_output=False)
    columns = make_column_transformer((indicators, ["channel"]), ("passthrough", ["amount"]))
    model = cs.CostThresholdClassifier(make_pipeline(columns, LogisticRegression())).fit(frame, Y)
    row = dict(reversed(POLARS.row(5, named=True).items()))
    assert model.predict_proba(row) == pytest.approx(model.predict_proba(frame)[5:6])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (POLARS[:0], "no rows"),
        (POLARS.lazy(), "collect"),
        ({"amount": 5}, "needs the columns 'placed', 'age', 'channel'"),
        (POLARS[:2].to_dict(as_series=False), "a dict is one row"),
        (POLARS.row(0, named=True) | {"amount": "much"}, "'much' is not a number"),
    ],
)
def test_faulty_rows_are_refused(row, message):
    with pytest.raises(cs.InputError, match=message):
        cs.CSSVM(**SVM).fit(POLARS, Y).predict(row)


def test_a_model_of_unnamed_columns_refuses_a_dict():
    with pytest.raises(cs.InputError, match="1 unnamed columns"):
        cs.CSSVM(**SVM).fit([[0], [1]], [0, 1]).predict({"x": 1})


@every_method
def test_a_failed_fit_changes_nothing(model):
    model = sklearn.clone(model)
    with pytest.raises(cs.InputError):
        model.fit(POLARS, Y, sample_weight=-np.ones(120))
    for method in (model.predict, model.decide, model.decision_function):
        with pytest.raises(NotFittedError):
            method(POLARS)
    before = model.fit(POLARS, Y).flag_score(POLARS)
    with pytest.raises(cs.InputError):
        model.fit(POLARS.select("age"), ["ok"] * 120)
    assert np.array_equal(model.flag_score(POLARS), before)


def test_a_refit_forgets_the_last_fit():
    X, y, _ = logistic_rows(60)
    model = cs.CODIS(LogisticRegression(), encoder=cs.TableEncoder(), **SVM).fit(POLARS, Y)
    model.set_params(estimator=None, encoder=None).fit(X, y)
    assert np.array_equal(model.flag_score(X), cs.CODIS(**SVM).fit(X, y).flag_score(X))
    assert not hasattr(model, "feature_names_in_")


class Recorder(LogisticRegression):
    """Notes each fit's latest training day, and the earliest day that it then scores."""

    gaps = ()

    def fit(self, X, y):
        self.latest_ = X[:, 0].max()
        return super().fit(X, y)

    def decision_function(self, X):
        Recorder.gaps += (X[:, 0].min() - self.latest_,)
        return super().decision_function(X)


@pytest.mark.parametrize("cv", [3, np.int64(3), TimeSeriesSplit(3)], ids=repr)
@pytest.mark.parametrize("spelling", ["number", "date", "day first"])
def test_time_keeps_validation_to_later_rows(monkeypatch, cv, spelling):
    monkeypatch.setattr(Recorder, "gaps", ())
    day = np.arange(210) // 4
    dates = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"))
    time = {"number": day, "date": dates, "day first": dates.dt.strftime("%d/%m/%Y")}[spelling]
    model = cs.CostThresholdClassifier(Recorder(), cv=cv, n_jobs=1)
    model.fit(day[:, None] * 1.0, np.arange(210) % 2, time=time)
    assert Recorder.gaps == (1, 1, 1)


@pytest.mark.parametrize(
    ("cv", "time", "message"),
    [
        (KFold(3), np.arange(60), "earlier than its last training row"),
        (3, [*range(59), None], "time is missing at row 59"),
        (3, ["01/02/2024", "03/04/2024"] * 30, "day first or month first. Convert time"),
    ],
)
def test_a_time_that_cannot_be_kept_is_refused(cv, time, message):
    with pytest.raises(cs.InputError, match=message):
        cs.CSSVM(cv=cv).fit(*logistic_rows(60)[:2], time=time)


def test_weightless_rows_do_not_move_the_prevalence():
    X, y, _ = logistic_rows(800)
    kept = (y == 1) | (np.arange(800) % 4 == 0)
    for model in (cs.CostSpanClassifier(), cs.CostThresholdClassifier(LogisticRegression())):
        model.set_params(prevalence=0.05)
        without = model.fit(X[kept], y[kept]).predict_proba(X)
        assert model.fit(X, y, kept * 1.0).predict_proba(X) == pytest.approx(without)
    flagged, terms = (X[:, 0] > 0) * 1, {"fn_cost": 9, "prevalence": 0.05}
    assert cs.cost_profile(y, flagged, sample_weight=kept * 1.0, **terms).central.cost == (
        pytest.approx(cs.cost_profile(y[kept], flagged[kept], **terms).central.cost)
    )
