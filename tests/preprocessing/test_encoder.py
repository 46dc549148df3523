import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from costspan import CostSpanWarning, InputError, TableEncoder
from tests.oracles import orders


def test_numbers_categories_and_missing_values():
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


RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [
        ("amount", np.sort(RANDOM.choice(900, 200, replace=False)), True),
        ("amount", 500 * np.arange(200, 0, -1), True),
        ("amount", RANDOM.choice(600, 200, replace=False), True),
        ("shop_id", RANDOM.integers(0, 900, 200), True),
        ("shop_id", RANDOM.choice(10**6, 200, replace=False), False),
        ("n", np.arange(1001, 1201), False),
        ("n", RANDOM.permutation(300)[:200], False),
        ("amount", np.full(200, 7), False),
    ],
)
def test_numbers_are_left_out_for_three_reasons_only_and_never_silently(
    name, values, kept, as_text
):
    frame = pl.DataFrame({name: values.astype(str) if as_text else values, "x": np.arange(200) % 3})
    with warnings.catch_warnings(record=True, action="always") as notices:
        assert (name in TableEncoder().fit(frame).features_) == kept
    assert [f"left out: {name!r}" in str(notice.message) for notice in notices] == [True] * (
        not kept
    )


def test_columns_may_be_named_by_integers():
    frame = pd.DataFrame({7: [1, 2, 1], 0: ["a", "b", "a"], "x": [0.5, None, 2]})
    encoder = TableEncoder(types={7: "category"}).fit(frame)
    assert encoder.get_feature_names_out().tolist() == [
        "7=1",
        "7=2",
        "0=a",
        "0=b",
        "x",
        "x is missing",
    ]
    assert np.array_equal(
        encoder.transform({0: "b", 7: 2, "x": None}), encoder.transform(frame)[1:2]
    )
    with pytest.raises(InputError, match="several columns named '7'"):
        TableEncoder().fit(frame.rename(columns={"x": "7"}))


CODES = [2**60 + k % 3 for k in range(30)]


@pytest.mark.parametrize("types", [None, {"code": "category"}])
@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"code": CODES}),
        pd.DataFrame({"code": pd.array([*CODES, None], "Int64")}),
        pd.DataFrame({"code": pd.Categorical([*CODES, None])}),
        pl.DataFrame({"code": CODES}),
        pl.DataFrame({"code": list(map(str, CODES))}),
        [{"code": code} for code in CODES],
    ],
)
def test_long_codes_stay_distinct(frame, types):
    encoder = TableEncoder(types=types).fit(frame)
    assert encoder.codes_["code"].keys[:3] == list(map(str, CODES[:3]))
    assert encoder.transform({"code": CODES[1]})[0, :3].tolist() == [0, 1, 0]


def test_an_ambiguity_names_the_keyword_in_python():
    frame = pl.DataFrame({"day": ["01/02/2024", "03/04/2024"]})
    with pytest.raises(InputError, match="date_order='dmy' or date_order='mdy'") as caught:
        TableEncoder().fit(frame)
    assert "--" not in str(caught.value)


def test_a_failed_fit_leaves_the_encoder_unfitted():
    encoder, frame = TableEncoder(), pl.DataFrame({"x": [1, 1]})
    with pytest.raises(InputError, match="No column is usable"):
        encoder.fit(frame)
    with pytest.raises(NotFittedError):
        encoder.transform(frame)


NOT_AS_IN_SCIKIT_LEARN = {
    "check_n_features_in_after_fitting": "Columns are found by name, and others are ignored.",
    "check_complex_data": "A complex number is read as text, like any cell that is not a number.",
    "check_estimators_empty_data_messages": "It wants scikit-learn's own wording.",
    "check_fit2d_1sample": "It wants its own wording. This one says that every column is constant.",
}


@parametrize_with_checks([TableEncoder()], expected_failed_checks=lambda _: NOT_AS_IN_SCIKIT_LEARN)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("n", [*range(1, 121), *range(1, 81)], "ignore"),
        ("n", [*range(70), *range(60), *range(70)], "ignore"),
        ("Unnamed: 0", np.random.default_rng(0).permutation([*range(120), *range(80)]), "ignore"),
        ("visit", [*range(1, 11)] * 20, "number"),
        ("day", [*range(1, 101)] * 2, "number"),
        ("age", np.random.default_rng(0).integers(18, 90, 200), "number"),
        ("age", np.sort(np.random.default_rng(0).integers(18, 90, 200)), "number"),
    ],
)
def test_a_row_counter_that_starts_again_is_left_out(name, values, kind):
    X = pl.DataFrame({name: values, "x": np.linspace(0, 1, 200)})
    assert TableEncoder().fit(X).types_[name].kind == kind
