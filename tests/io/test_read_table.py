import datetime

import numpy as np
import polars as pl
import pytest

from costspan import InputError, TableEncoder, read_table
from tests.io.test_readers import TABLE, VARIANTS


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_encodes_as_the_plain_table_does(saved, variant):
    frame = read_table(saved(VARIANTS[variant]))
    assert np.array_equal(TableEncoder().fit_transform(frame), TableEncoder().fit_transform(TABLE))


def test_values_are_typed_and_labels_keep_their_spelling(saved):
    content = (
        "day;sum;zip;n;paid;note\n"
        "13.01.2024;1.200,5;01067;1;Yes;a\n"
        "?;3;01067;2; yes;b\n"
        "1.2.2024;;80331;3;Yes;c\n"
        "1.2.2024;4;80331;4;No;d\n"
    )
    frame = read_table(saved(content), types={"ZIP": "category", "note": "ignore"})
    assert frame.to_dict(as_series=False) == {
        "day": [datetime.datetime(2024, 1, 13), None, *[datetime.datetime(2024, 2, 1)] * 2],
        "sum": [1200.5, 3, None, 4],
        "zip": ["01067", "01067", "80331", "80331"],
        "n": [1, 2, 3, 4],
        "paid": ["Yes", "Yes", "Yes", "No"],
    }
    assert (frame["n"].dtype, frame["zip"].dtype) == (pl.Int64, pl.Categorical)


def test_one_row_is_typed_too(saved):
    frame = read_table(saved("id,x,day,name\n007,1.5,2024-01-13,Ann\n"))
    assert frame.rows() == [("007", 1.5, datetime.datetime(2024, 1, 13), "Ann")]


def test_libsvm_has_a_column_for_each_index_in_use(saved):
    frame = read_table(saved("+1 3:0.5 9000000:2\n-1 1:1\n"))
    assert frame.columns == ["1", "3", "9000000", "label"]
    assert frame.rows() == [(0, 0.5, 2, 1), (1, 0, 0, -1)]


@pytest.mark.parametrize(
    ("content", "options", "keyword"),
    [
        ("day,y\n01/02/2024,0\n03/04/2024,1\n", {}, "date_order='dmy'"),
        ('x,y\n"1,234",0\n5,1\n', {}, "decimal=','"),
        ("x,z,y\n1,2,0\n1,1\n3,4,1\n", {}, "separator= or skip_lines="),
        ("x,y\n" + "1.5,0\n" * 30 + "many,1\n", {}, "types={'x': 'category'}"),
        ("x,y\n", {}, "header=False"),
        ("x,y\n1,2\n", {"encoding": "utf-9"}, "encoding='utf-9'"),
        ("x,y\n1,2\n", {"format": "xml"}, "format='xml'"),
        ("x,y\n1,2\n", {"types": {"w": "number"}}, "types='w'"),
        (VARIANTS["workbook"], {"sheet": 7}, "sheet='7'"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_errors_name_keywords_and_no_flags(saved, content, options, keyword):
    with pytest.raises(InputError) as caught:
        read_table(saved(content), **options)
    assert keyword in str(caught.value) and " --" not in str(caught.value)
