import numpy as np
import pandas as pd
import polars as pl
import pytest

from costspan import CostSpanWarning, InputError, TableEncoder
from tests.oracles import orders


def test_numbers_categories_and_gaps():
    encoder = TableEncoder().fit(pl.DataFrame({"x": [1, None, 3, 2], "c": ["a", "B", None, "b"]}))
    assert encoder.get_feature_names_out().tolist() == [
        "x",
        "x is missing",
        "c=b",
        "c is missing",
        "c=a",
    ]
    later = pl.DataFrame({"extra": [0, 0], "C": [" A", "new"], "x": ["?", "4"]})
    with pytest.warns(CostSpanWarning, match="1 in 'c'"):
        assert encoder.transform(later) == pytest.approx(
            np.array([[0, 1, 0, 0, 1], [8**0.5, 0, 0, 0, 0]])
        )
    with pytest.raises(InputError, match="needs the column 'x'"):
        encoder.transform(later.drop("x"))


def test_pandas_and_polars_agree():
    frame = orders().drop("outcome")
    pandas = pd.DataFrame(frame.to_dict(as_series=False)).astype(
        {"age": "Int64", "channel": "category"}
    )
    pandas["placed"] = pd.to_datetime(pandas["placed"])
    assert np.array_equal(TableEncoder().fit_transform(pandas), TableEncoder().fit_transform(frame))


def test_many_categories_make_few_columns():
    shops = np.random.default_rng(0).zipf(1.2, 20_000) % 3000
    matrix = TableEncoder().fit_transform(pl.DataFrame({"shop": [f"s{k}" for k in shops]}))
    assert matrix.shape == (20_000, 51)
    assert matrix[shops == 1, -1] == pytest.approx(1)


def test_a_later_row_is_parsed_as_in_training():
    encoder = TableEncoder().fit(
        pl.DataFrame({"x": ["0,5", "1,5"], "d": ["13/01/2024", "15/01/2024"]})
    )
    assert encoder.transform(pl.DataFrame({"x": ["1,500"], "d": ["12/01/2024"]})).tolist() == [
        [1, -2]
    ]
    with pytest.raises(InputError, match="'45312' is not a date"):
        encoder.transform(pl.DataFrame({"x": [1], "d": [45312]}))


def test_a_later_files_own_conventions_come_first():
    encoder = TableEncoder().fit(pl.DataFrame({"x": ["-1.0", "1.0"], "z": ["-1.0", "1.0"]}))
    assert encoder.transform(pl.DataFrame({"x": ["1.500"], "z": ["2,5"]})).tolist() == [[1500, 2.5]]
