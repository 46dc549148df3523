"""Finding a model's columns in new data, and pairing the rows with their other arguments."""

import io
import json
import warnings
from contextlib import contextmanager

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import costspan as cs
from costspan.io.readers import ReadOptions, read_file
from tests.oracles import logistic_rows

pytestmark = pytest.mark.usefixtures("light_recipe")

X, Y, _ = logistic_rows(120)
NUMBERS = pd.DataFrame({"a": X[:, 0], "b c": X[:, 1]})
MIXED = NUMBERS.assign(town=["x", "y", "z"] * 40)
SVM = cs.CSSVM(C=1, gamma=0.5)
WRAPPED = cs.CostThresholdClassifier(LogisticRegression())


def fitted(frame, model=SVM, y=Y, **params):
    return clone(model).set_params(**params).fit(frame, y)


@contextmanager
def no_notice():
    with warnings.catch_warnings(action="error", category=cs.CostSpanWarning):
        yield


@pytest.fixture(params=["dicts", "json lines"])
def as_records(request, saved):
    def lines(rows):
        return read_file(saved("\n".join(map(json.dumps, rows))), ReadOptions()).cells

    return list if request.param == "dicts" else lines


@pytest.mark.parametrize("frame", [NUMBERS, MIXED], ids=["numbers", "mixed"])
def test_each_record_may_spell_its_keys_in_its_own_way(frame, as_records):
    model, rows = fitted(frame), frame[:3].to_dict("records")
    rows[1] = {key.upper().replace(" ", "_"): value for key, value in rows[1].items()}
    expected = model.decision_function(frame[:3])
    assert model.decision_function(as_records(rows)) == pytest.approx(expected)


@pytest.mark.parametrize("frame", [NUMBERS, MIXED], ids=["numbers", "mixed"])
@pytest.mark.parametrize("lacking", [0, 2])
def test_a_record_that_lacks_a_key_is_refused_as_it_is_alone(frame, as_records, lacking):
    model, rows = fitted(frame), frame[:3].to_dict("records")
    del rows[lacking]["a"]
    with pytest.raises(cs.InputError, match="needs the column 'a'"):
        model.predict(as_records([rows[lacking]]))
    with pytest.raises(cs.InputError, match=f"'a', which (row {lacking}|line {lacking + 1}) "):
        model.predict(as_records(rows))


def test_a_key_that_training_records_lacked_may_be_left_out(as_records, tmp_path):
    rows = MIXED.to_dict("records")
    del rows[5]["a"]
    cs.save(fitted(as_records(rows)), tmp_path / "model")
    model = cs.load(tmp_path / "model")
    expected = model.decision_function(rows[5] | {"a": None})[0]
    assert model.decision_function(as_records(rows[5:6]))[0] == pytest.approx(expected)
    assert model.decision_function(as_records(rows[4:7]))[1] == pytest.approx(expected)


@pytest.mark.parametrize("frame", [NUMBERS, MIXED], ids=["numbers", "mixed"])
def test_one_column_never_serves_two_names(frame):
    frame = frame.rename(columns={"a": "T", "b c": "t"})
    model, without = fitted(frame), frame.drop(columns="T")
    for new in (without, without.iloc[0].to_dict(), pl.DataFrame(without.to_dict("list"))):
        with pytest.raises(cs.InputError, match="needs the column 'T'"):
            model.predict(new)
    with pytest.raises(cs.InputError, match="'T', which row 1 lacks"):
        model.predict([frame.iloc[0].to_dict(), without.iloc[0].to_dict()])


@pytest.mark.parametrize("model", [cs.CostSpanClassifier(), SVM, WRAPPED], ids=repr)
@pytest.mark.parametrize("names", [["a", "b c"], [0, 1], [2024, 7]], ids=str)
def test_a_numeric_frame_is_matched_by_name(model, names):
    frame = NUMBERS.set_axis(names, axis="columns")
    model = fitted(frame, model)
    expected, reordered = model.decision_function(frame), frame[names[::-1]]
    for new in (reordered, reordered.assign(note="extra"), reordered.to_dict("records")):
        assert model.decision_function(new) == pytest.approx(expected)
    assert model.decision_function(frame.to_numpy()) == pytest.approx(expected)
    with pytest.raises(cs.InputError, match=f"needs the column '{names[0]}'"):
        model.predict(frame[names[1:]].assign(other=1.0))


def test_whole_numbers_as_names_are_saved_with_the_model(tmp_path):
    frame = NUMBERS.set_axis([0, 1], axis="columns")
    cs.save(model := fitted(frame), tmp_path / "model")
    found = cs.load(tmp_path / "model").decision_function(frame[[1, 0]])
    assert found == pytest.approx(model.decision_function(frame))


@pytest.mark.parametrize("model", [cs.CostSpanClassifier(), SVM], ids=repr)
def test_a_numeric_frame_may_gain_missing_values(model):
    model, new = fitted(NUMBERS, model), NUMBERS[:30].assign(a=np.nan)
    expected = model.decision_function(new.assign(a=NUMBERS["a"].median()))
    with pytest.warns(cs.CostSpanWarning, match="'a'"):
        assert model.decision_function(new) == pytest.approx(expected, abs=0.05)
    assert len(model.explain(new[:2])) == 2 and "a" in model.monitor(new).shifted


SPELLINGS = [(False, True), (0, 1), (0.0, 1.0), ("0", "1"), ("no", "Yes"), ("FALSE", "TRUE")]
SPELLINGS += [("F", "T"), ("n", "y"), ("FALSCH", "WAHR")]


@pytest.mark.parametrize("frame", [NUMBERS, MIXED], ids=["numbers", "mixed"])
@pytest.mark.parametrize("trained_on", SPELLINGS, ids=str)
def test_true_and_false_may_be_spelled_in_any_usual_way(frame, trained_on):
    def spelled(words):
        return frame.assign(member=[words[int(x > 0)] for x in X[:, 0]], a=X[::-1, 0])

    model = fitted(spelled(trained_on))
    expected = model.decision_function(spelled(trained_on))
    for words in SPELLINGS:
        assert model.decision_function(spelled(words)) == pytest.approx(expected), words
        row = spelled(words).to_dict("records")[0]
        assert model.decision_function(row) == pytest.approx(expected[:1]), words


def test_true_is_no_amount():
    with pytest.raises(cs.InputError, match="'true' is not a number"):
        fitted(MIXED).predict(MIXED.assign(a=True))


LABELS, WEIGHTS = pd.Series(Y), pd.Series(np.linspace(1, 2, len(Y)))
PAIRINGS = {
    "y": lambda y: fitted(NUMBERS, y=y(LABELS)),
    "sample_weight": lambda w: clone(SVM).fit(NUMBERS, Y, sample_weight=w(WEIGHTS)),
    "time": lambda time: cs.estimate_cost(SVM, NUMBERS, Y, time=time(WEIGHTS)),
    "values": lambda by: cs.evaluate(fitted(NUMBERS), NUMBERS, Y).by(by(MIXED["town"])),
    "against": lambda old: cs.evaluate(fitted(NUMBERS), NUMBERS, Y, against=old(LABELS)),
    "scores": lambda scores: cs.roc_envelope(LABELS, scores(WEIGHTS)),
}


@pytest.mark.parametrize("name", PAIRINGS)
def test_a_series_with_the_same_index_in_another_order_gets_a_notice(name, recwarn):
    PAIRINGS[name](lambda series: series)
    PAIRINGS[name](lambda series: series.set_axis(series.index + 1000))
    assert not [found for found in recwarn if "another order" in str(found.message)]
    with pytest.warns(cs.CostSpanWarning, match=f"{name} has the index of . in another order"):
        PAIRINGS[name](lambda series: series[::-1])


MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun"]
MONTH = np.arange(len(Y)) % 6


@pytest.mark.parametrize(
    "time",
    [
        pd.Series(pd.Categorical.from_codes(MONTH, MONTHS, ordered=True)),
        pd.Categorical.from_codes(MONTH, MONTHS, ordered=True),
        pl.Series(np.take(MONTHS, MONTH), dtype=pl.Enum(MONTHS)),
    ],
    ids=["series", "categorical", "enum"],
)
def test_an_ordered_category_of_times_keeps_its_order(time):
    found, expected = (cs.estimate_cost(SVM, X, Y, time=t).held_out for t in (time, MONTH))
    assert np.array_equal(found.row, expected.row) and np.array_equal(found.scores, expected.scores)


def test_times_that_are_plain_text_say_how_they_are_sorted():
    with pytest.warns(cs.CostSpanWarning, match="alphabetical order: 'Apr', 'Feb'"):
        cs.estimate_cost(SVM, X, Y, time=np.take(MONTHS, MONTH))


@pytest.mark.parametrize(
    ("frame", "encoder"),
    [
        (NUMBERS, None),
        (MIXED, cs.TableEncoder()),
        (MIXED, cs.TableEncoder(types={"fee": "ignore"})),
    ],
    ids=["numbers", "mixed", "no feature"],
)
def test_a_first_negative_amount_in_the_costs_names_its_row(frame, encoder):
    frame = frame.assign(fee=np.linspace(5, 50, len(Y)))
    model = fitted(frame, WRAPPED, fn_cost="0.5 * fee", encoder=encoder)
    refunds = frame[:4].assign(fee=[7, 0, -12.5, -3])
    with pytest.warns(cs.CostSpanWarning, match=r"'fee' .* never negative .* -12.5 in row 2"):
        model.decide(refunds)
    with no_notice():
        model.decide(refunds[:2])
        fitted(frame, WRAPPED, fn_cost="5 + abs(a)", encoder=encoder).decide(refunds)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series(np.arange(120) % 7, dtype=pl.Int128),
        pl.Series(np.arange(120) % 7, dtype=pl.UInt128),
        pl.Series(np.ones((120, 2)), dtype=pl.Array(pl.Float64, 2)),
        pl.Series(np.arange(120) % 7).ext.to(pl.Extension("my.unit", pl.Int64)),
    ],
    ids=lambda column: str(column.dtype)[:9],
)
def test_a_rare_type_is_read_or_left_out(column, saved):
    plain = pl.DataFrame(MIXED.to_dict("list"))
    frame = plain.with_columns(odd=column)
    same = plain.with_columns(odd=column.cast(pl.Int64)) if column.dtype.is_integer() else plain
    frame.write_parquet(stream := io.BytesIO())
    for table in (frame, cs.read_table(saved(stream.getvalue()))):
        expected = fitted(same).decision_function(same)
        assert fitted(table).decision_function(table) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("frame", "params", "message"),
    [
        (MIXED.rename(columns={"a": "^a$"}), {}, r"'\^a\$' cannot be read.* Rename it"),
        (MIXED.assign(town=pd.Series(["\ud800", "y"] * 60, dtype=object)), {}, "broken Unicode"),
        (MIXED, {"fn_cost": 1e308}, "too large to compute with"),
        (MIXED, {"fn_cost": (1, 1.7e308)}, "too large to compute with"),
        (MIXED, {"fn_cost": "1e308 * 10"}, "too large"),
    ],
)
def test_a_rare_fault_is_an_input_error(frame, params, message):
    with pytest.raises(cs.InputError, match=message):
        fitted(frame, **params)


def test_a_lone_surrogate_in_a_dict_is_an_input_error():
    with pytest.raises(cs.InputError, match="'town' holds broken Unicode"):
        fitted(MIXED).predict({"a": 1, "b c": 2, "town": "\ud800"})
