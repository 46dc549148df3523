"""Cells such as 2.375 and 01/02/2024, whose value depends on the convention."""

import numpy as np
import polars as pl
import pytest

import costspan as cs
from costspan.io.readers import ReadOptions, read_file
from tests.io.files import csv

DOSES = [f"{dose:.3f}" for dose in np.linspace(1.001, 4.999, 40)]
FEES = [f"{fee:,}" for fee in range(1001, 9000, 200)]
SWAPPED = str.maketrans(".,", ",.")


@pytest.fixture
def file(saved):
    """Makes a file of these columns. With semicolons, points and commas are swapped."""

    def cells(separator, options=None, **columns):
        marks = SWAPPED if separator == ";" else {}
        rows = zip(*columns.values(), strict=True)
        quoted = ([f'"{cell.translate(marks)}"' for cell in row] for row in rows)
        path = saved(csv(columns, *quoted, separator=separator))
        return read_file(path, options or ReadOptions()).cells

    return cells


@pytest.fixture
def trained(file):
    def fit(separator):
        shown = [f"{k}.5" for k in range(40)]
        X = file(separator, dose=DOSES, fee=FEES, weight=shown)
        return cs.TableEncoder().fit(X)

    return fit


def read(encoder, X, name):
    code, column = encoder.codes_[name], encoder.features_.index(name)
    return pytest.approx((encoder.transform(X)[:, column] * code.scale + code.centre).tolist())


@pytest.mark.parametrize("new", [",", ";"])
@pytest.mark.parametrize("old", [",", ";"])
def test_the_training_range_settles_a_file_of_either_convention(trained, file, old, new):
    X = file(new, dose=["2.375", "3.125"], fee=["2,375", "3,125"], weight=["7", "8"])
    assert read(trained(old), X, "dose") == [2.375, 3.125]
    assert read(trained(old), X, "fee") == [2375, 3125]


@pytest.mark.parametrize(("old", "dose"), [(";", "2.375"), (",", "2,375")])
def test_a_dict_in_the_other_convention_is_read_by_the_range_with_a_notice(trained, old, dose):
    with pytest.warns(cs.CostSpanWarning, match=f"{dose} is read with a decimal"):
        assert read(trained(old), {"dose": dose, "fee": 2000, "weight": 7}, "dose") == [2.375]


@pytest.mark.parametrize("old", [",", ";"])
def test_an_unused_column_settles_nothing(trained, file, old):
    X = file(",", dose=["2.375"], fee=["2000"], weight=["7"], remark=["1,5"])
    assert read(trained(old), X, "dose") == [2.375]


def test_a_column_that_is_ignored_in_training_settles_nothing():
    X = pl.DataFrame({"dose": DOSES, "remark": ["1,5", "2,5"] * 20})
    assert cs.TableEncoder(types={"remark": "ignore"}).fit(X).types_["dose"].largest == 4.999


def test_a_used_column_that_contradicts_the_range_is_an_error(trained, file):
    X = file(",", dose=["2.375", "2.375"], fee=["2000", "2000"], weight=["7,5", "7"])
    with pytest.raises(cs.InputError, match=r"line 3 .* '2.375' .* training suggests a decimal po"):
        trained(";").transform(X)


def test_an_option_for_the_file_is_final(trained, file):
    X = file(",", ReadOptions(decimal=","), dose=["2.375"], fee=["2000"], weight=["7"])
    assert read(trained(","), X, "dose") == [2375]


def test_a_range_that_fits_both_readings_leaves_a_changed_separator_in_doubt(file):
    encoder = cs.TableEncoder().fit(file(";", x=["0.5", "2.5", "7,000.5"], k=["1", "2", "4"]))
    assert read(encoder, file(";", x=["2.375"], k=["1"]), "x") == [2.375]
    with pytest.raises(cs.InputError, match=r"2.375' may hold a decimal mark or a thousands mark"):
        encoder.transform(file(",", x=["2.375"], k=["1"]))


def test_a_record_is_not_read_by_the_convention_of_the_record_beside_it():
    encoder = cs.TableEncoder().fit(pl.DataFrame({"x": ["0.5", "2.5", "7,000.5"]}))
    assert read(encoder, {"x": "2.375"}, "x") == [2.375]
    with pytest.raises(cs.InputError, match=r"row 0, .* other rows have a decimal comma"):
        encoder.transform([{"x": "2.375"}, {"x": "1,5"}])


def test_a_record_is_not_read_against_its_own_other_cells():
    wide = ["0.5", "2.5", "7,000.5"]
    encoder = cs.TableEncoder().fit(pl.DataFrame({"x": wide, "y": wide, "z": wide}))
    german = {"x": "2.375", "y": "1,5", "z": None}
    assert read(encoder, german, "x") == [2375]
    for other in (None, 4.5):
        with pytest.raises(cs.InputError, match=r"row 0, .* its record has a decimal comma"):
            encoder.transform([german, {"x": "1", "y": other, "z": "1.5"}])


def test_a_category_that_looks_like_a_number_settles_nothing():
    encoder = cs.TableEncoder().fit(pl.DataFrame({"x": DOSES, "engine": ["1,6", "V8"] * 20}))
    assert read(encoder, {"x": "2.375", "engine": "1,6"}, "x") == [2.375]


def test_each_records_date_is_judged_by_its_own_delimiter():
    encoder = cs.TableEncoder().fit(pl.DataFrame({"day": ["01/13/2024", "03/01/2024"]}))
    with pytest.raises(cs.InputError, match="row 2, column 'day', '09/04/2024' may be day first"):
        encoder.transform([{"day": day} for day in ("04.09.2024", "27.12.2024", "09/04/2024")])


def test_the_order_of_dates_is_kept_only_for_dates_that_look_alike():
    encoder = cs.TableEncoder().fit(pl.DataFrame({"day": ["13.01.2024", "01.03.2024"]}))
    assert encoder.transform({"day": "01.02.2024"}) == encoder.transform({"day": "2024-02-01"})
    with pytest.raises(cs.InputError, match="'01/02/2024' may be day first or month first"):
        encoder.transform({"day": "01/02/2024"})
