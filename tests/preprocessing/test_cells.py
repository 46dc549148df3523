"""What a column's text means, and what training remembers of it."""

import warnings
from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from costspan import (
    CostSpanClassifier,
    CostSpanWarning,
    InputError,
    TableEncoder,
    load,
    read_table,
    save,
)
from costspan.preprocessing.cells.column_type import ColumnType
from costspan.preprocessing.cells.conventions import Conventions, Readings, plain_numbers
from costspan.preprocessing.cells.reading import Cells
from costspan.preprocessing.cells.text_column import TextColumn
from tests.io.files import csv, signal

A, X, Y = signal()
THIS_YEAR = date.today().year


def column(saved, name, *cells):
    return read_table(saved(csv((name, "k"), *((f'"{c}"', 1) for c in cells))), header=True)[name]


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d %H:%M",
        "%Y%m%dT%H:%M:%S",
        "%d.%m.%Y, %H:%M:%S.000",
        "%a, %d %B %Y %I:%M %p",
        "%b %d, %Y %H:%M UTC",
        "%Y/%b/%d %I:%M:%S%p +00:00",
    ],
)
@given(st.lists(st.datetimes(datetime(1000, 1, 1)), min_size=1))
def test_dates_that_python_writes_are_read_back(pattern, moments):
    moments = [moment.replace(second=0, microsecond=0) for moment in moments]
    frame = pl.DataFrame({"x": [moment.strftime(pattern) for moment in moments]})
    cells = Cells(frame, Conventions(date_order="dmy"))
    assert cells.read("x", ColumnType("date")).to_list() == moments


@given(
    st.lists(
        st.lists(
            st.sampled_from(
                ["1", "-20", "1.234", "0.5", "1e3", "", "NA", "-", "1,5", "$2", "#REF!"]
            ),
            min_size=3,
            max_size=3,
        ),
        min_size=1,
    )
)
def test_the_quick_way_to_numbers_agrees_with_the_full_one(columns):
    texts = TextColumn.from_columns([pl.Series(str(k), cells) for k, cells in enumerate(columns)])
    for name, (numbers, mark) in plain_numbers(list(texts.values()), 3).items():
        readings = Readings(texts[name], "number")
        assert readings.likely == ["."] and readings.depends_on(".") == bool(mark)
        assert np.array_equal(numbers.values, readings.rows("."), equal_nan=True)
        assert not {"$2", "#REF!"} & set(columns[int(name)])


@pytest.mark.parametrize(("rows", "columns"), [(12_000, 4), (150, 1600)])
def test_long_and_wide_tables_read_as_written(saved, rows, columns):
    random = np.random.default_rng(0)
    makers = [
        lambda: random.normal(size=rows),
        lambda: random.integers(0, 9, rows),
        lambda: random.choice(["web", "shop"], rows),
        lambda: random.integers(0, 10**9, rows).astype("M8[s]").astype("M8[ms]"),
    ]
    frame = pl.DataFrame({f"c{k}": makers[k % 4]() for k in range(columns)})
    frame = frame.with_columns(pl.when(pl.int_range(rows) % 50 != 7).then(pl.nth(0, 1, 2)))
    assert read_table(saved(frame.write_csv())).equals(frame)


@pytest.mark.parametrize("spelling", ["Apr-2015", "April 2015", "2015-04", "04/2015", "Apr-15"])
def test_a_month_is_a_date(saved, spelling):
    assert column(saved, "issued", spelling).to_list() == [datetime(2015, 4, 1)]


def test_times_of_day_and_durations(saved):
    times = column(saved, "at", "19:24", "7:05:30 pm", "12:00 AM", "")
    assert times.to_list() == [time(19, 24), time(19, 5, 30), time(0), None]
    assert column(saved, "took", "36:00", "0:30").to_list() == [
        timedelta(1.5),
        timedelta(minutes=30),
    ]
    written = pl.DataFrame({"at": [f"{k // 60}:{k % 60:02}" for k in range(0, 1440, 7)]})
    encoder = TableEncoder().fit(written)
    assert encoder.transform({"at": time(0, 7)}) == encoder.transform(written[1])


def test_a_range_in_a_cost_column_is_not_taken_for_a_time():
    frame = pl.DataFrame({"loss": ["10:30", "20:45"] * 40, "x": X})
    with pytest.raises(InputError, match="'10:30' is not a number"):
        CostSpanClassifier(fn_cost="loss").fit(frame, Y)


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("dob", [1939]),
        ("birth_date", [THIS_YEAR - 95, THIS_YEAR - 40, THIS_YEAR - 1]),
        ("joined", [1939, 1950, 1973, 2001]),
        ("placed", [THIS_YEAR - 2, THIS_YEAR + 3]),
        ("ends", range(THIS_YEAR - 20, THIS_YEAR + 20)),
        ("maturity", [THIS_YEAR + 15, THIS_YEAR + 30]),
    ],
)
def test_two_digit_years_get_the_century_that_fits_the_column(saved, name, years):
    with pytest.warns(CostSpanWarning, match=f"{name!r} has two-digit years"):
        found = column(saved, name, *(f"16-Mar-{year % 100:02}" for year in years))
    assert found.dt.year().to_list() == list(years)


def test_two_digit_years_get_the_century_of_training(tmp_path):
    encoder = TableEncoder().fit(pl.DataFrame({"d": ["27/09/1939", "17/03/1970", "21/02/1998"]}))
    save(encoder, tmp_path / "encoder")
    with pytest.warns(CostSpanWarning, match="read as 1919 to 2018"):
        short = load(tmp_path / "encoder").transform([{"d": "01/02/30"}, {"d": "01/02/05"}])
    assert np.array_equal(short, encoder.transform([{"d": "1930-02-01"}, {"d": "2005-02-01"}]))


def test_the_year_stays_first_if_it_was_in_training():
    encoder = TableEncoder().fit(pl.DataFrame({"d": ["99/12/31", "00/01/02"]}))
    assert encoder.transform({"d": "01/02/03"}) == encoder.transform({"d": "2001-02-03"})


def test_a_months_name_settles_no_other_columns_order(saved):
    with pytest.raises(InputError, match="day first or month first"):
        read_table(saved("a,b\n16 Mar 2024,01/02/2024\n17 Mar 2024,03/04/2024\n"))


SPELLINGS = {
    "plain": "{}",
    "percent": "{}%",
    "dollars": "${}",
    "usd": "{} USD",
    "yen": "¥{}",
    "time": "{:.0f}:00",
}


def spelled(how):
    if how in ("typed", "typed fraction"):
        return pl.DataFrame({"a": np.divide(A, 1 if how == "typed" else 100)})
    if how == "fraction":
        return pl.DataFrame({"a": [f"{value / 100:.4f}" for value in A]})
    return pl.DataFrame({"a": [SPELLINGS[how].format(value) for value in A]})


@pytest.mark.parametrize(
    ("trained", "new", "message"),
    [
        ("percent", "plain", "percentages .* plain numbers now"),
        ("plain", "percent", "plain numbers .* percentages"),
        ("typed", "percent", "plain numbers .* percentages"),
        ("dollars", "yen", r"amounts in \$ .* amounts in ¥"),
        ("dollars", "percent", r"amounts in \$ .* percentages"),
        ("time", "plain", "times .* plain numbers"),
    ],
)
def test_a_change_of_unit_is_refused(tmp_path, trained, new, message):
    save(TableEncoder().fit(spelled(trained)), tmp_path / "encoder")
    with pytest.raises(InputError, match=f"Column 'a' held {message}"):
        load(tmp_path / "encoder").transform(spelled(new))


@pytest.mark.parametrize(
    ("trained", "new", "notices"),
    [
        ("percent", "typed fraction", 0),
        ("percent", "fraction", 1),
        ("fraction", "percent", 1),
        ("dollars", "typed", 0),
        ("dollars", "usd", 0),
        ("dollars", "plain", 1),
        ("plain", "dollars", 1),
    ],
)
def test_another_spelling_of_the_same_values_is_read(trained, new, notices):
    encoder = TableEncoder().fit(spelled(trained))
    with warnings.catch_warnings(record=True, action="always") as told:
        assert encoder.transform(spelled(new)) == pytest.approx(encoder.transform(spelled(trained)))
    assert len(told) == notices


def test_typed_numbers_a_hundred_times_too_large_get_a_notice():
    with pytest.warns(CostSpanWarning, match="'a' held percentages .* far larger"):
        TableEncoder().fit(spelled("percent")).transform(spelled("typed"))


def test_a_column_may_not_mix_percentages_with_plain_numbers(saved):
    assert column(saved, "rate", "5%", "0", "7%").to_list() == [0.05, 0, 0.07]
    with pytest.raises(InputError, match="mixes plain numbers with percentages"):
        column(saved, "rate", "5%", "6", "7%")


@pytest.mark.parametrize(
    ("trained", "new", "is_told"),
    [(0, 80, True), (0, 50, True), (0, 3, False), (10, 80, True), (10, 50, False)],
)
@pytest.mark.parametrize("values", [A, ["web", "shop"] * 40], ids=["numbers", "categories"])
def test_an_emptied_column_is_named(values, trained, new, is_told):
    def with_missing(count):
        return pl.DataFrame({"a": [None] * count + values[count:], "x": X})

    encoder = TableEncoder().fit(with_missing(trained))
    with warnings.catch_warnings(record=True, action="always") as told:
        encoder.transform(with_missing(new))
    assert [f"'a' is empty in {new} of 80 rows" in str(n.message) for n in told] == [True] * is_told


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        *((name, False) for name in ("CUSTID", "SK_ID_CURR", "account_no", "PolicyNumber", "Id")),
        *((name, True) for name in ("paid", "PAID", "valid", "income", "number_of_views")),
    ],
)
def test_unique_integers_are_left_out_if_named_like_an_id(name, kept):
    frame = pl.DataFrame({name: np.random.default_rng(0).choice(10**7, 80, replace=False), "x": X})
    assert (name in TableEncoder().fit(frame).features_) == kept


def test_codes_with_leading_zeros_are_categories_even_after_losing_them():
    with pytest.warns(CostSpanWarning, match="leading zeros.*'zip': 'number'"):
        encoder = TableEncoder().fit(pl.DataFrame({"zip": ["01067", "80331", "80331"]}))
    assert encoder.get_feature_names_out().tolist() == ["zip=80331", "zip=01067"]
    assert encoder.transform([{"zip": 1067}, {"zip": 80331}]).tolist() == [[0, 1], [1, 0]]


def test_padded_counts_that_are_often_zero_stay_numbers():
    frame = pl.DataFrame({"visits": [f"{count:03}" for count in [0] * 20 + list(range(60))]})
    assert TableEncoder().fit(frame).types_["visits"].kind == "number"


def test_numbers_are_found_however_they_are_spread_among_missing_values():
    cells = [f"${k}.5" if k % 2 else None for k in range(24_000)]
    assert TableEncoder().fit(pl.DataFrame({"fee": cells})).types_["fee"].kind == "number"


def test_the_cell_that_breaks_with_earlier_batches_is_the_one_named():
    frame = pl.DataFrame({"d": ["13/01/2024", "01/14/2024", "01/15/2024"]})
    with pytest.raises(InputError, match="row 1, column 'd', '01/14/2024'"):
        Cells(frame, Conventions(chosen={"d": "dmy"})).read("d", ColumnType("date"))
