"""The quick way of reading dicts and frames must agree with the general one wherever it answers."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from costspan import InputError, TableEncoder
from costspan.preprocessing import column_reader
from costspan.preprocessing.encoder import reader_for

TRAINING = [
    {"n": 1.5, "kind": "Red", "code": "007", "yes": True, "on": "2024-01-31", "share": "5%"},
    {"n": None, "kind": "dark blue", "code": "1", "yes": False, "on": "2024-03-15", "share": "9%"},
    {"n": 4, "kind": None, "code": "12", "yes": True, "on": "2023-12-25", "share": "40%"},
]
ENCODER = TableEncoder(types={"code": "category"}).fit(TRAINING * 2)

TEXTS = ["Red", " RED ", "ｒｅｄ", "dark  blue", "n/a", "?", "", "7", "007", "1.0", "+12", "True"]
DATES = ["2024-02-29", "2023-02-29", "2024-02-01T10:30:00", "2024-02-01 24:00:00", "1/2/2024"]
NUMBERS = st.integers(-2, 12) | st.sampled_from([1.0, 7.0, -0.0, 0.5, 2**53 + 1, 10**30, 1e300])
KINDS = [
    NUMBERS,
    st.floats(),
    st.booleans(),
    st.sampled_from(TEXTS + DATES),
    st.text(max_size=3),
    st.dates(),
    st.datetimes(),
]
COLUMNS = st.one_of(
    [st.lists(st.none() | kind, min_size=3, max_size=3) for kind in [*KINDS, st.one_of(KINDS)]]
)


def outcome(read, X):
    try:
        return [f"{value:.13g}" for value in read(X).ravel() + 0.0]
    except InputError as error:
        return str(error)


def forms(rows):
    yield rows
    yield rows[0]
    for frame in (pd.DataFrame, pl.DataFrame):
        try:
            yield frame(rows)
        except (OverflowError, pl.exceptions.PolarsError):
            continue


@pytest.mark.slow
@given(name=st.sampled_from(list(TRAINING[0])), cells=COLUMNS)
@settings(max_examples=max(250, settings.default.max_examples))
def test_both_ways_read_the_same_values_or_name_the_same_fault(name, cells):
    reader, codes = reader_for(ENCODER), {name: ENCODER.codes_[name]}
    for X in forms([{name: cell} for cell in cells]):
        general = outcome(lambda X: reader._interpreted_values(X, codes), X)
        assert outcome(lambda X: reader.values(X, codes), X) == general
        general = outcome(lambda X: reader._interpreted_amounts(X, [name], ""), X)
        assert outcome(lambda X: reader.amounts(X, [name]), X) == general


@pytest.mark.parametrize("on", ["2024-02-01", date(2024, 2, 1), datetime(2024, 2, 1, 9)])
@pytest.mark.parametrize("form", [list, pd.DataFrame, pl.DataFrame])
def test_ordinary_rows_take_the_quick_way(monkeypatch, form, on):
    X = form([{"N": 3, "kind": "RED", "code": 7, "yes": True, "on": on, "share": 10.0}])
    with monkeypatch.context() as patch:
        patch.setattr(column_reader, "Conventions", None)
        quick = ENCODER.transform(X)

    def refuse(reader, X, names):
        raise column_reader.NotPlain

    monkeypatch.setattr(column_reader.ColumnReader, "_plain", refuse)
    assert np.array_equal(quick, ENCODER.transform(X))
