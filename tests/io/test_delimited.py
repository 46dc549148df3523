"""Finding the table in delimited text: its encoding, its rows, its header and its end."""

import bz2
import csv as python_csv
import io
import warnings

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from costspan import CostSpanWarning, InputError, read_table
from costspan.io.readers import ReadOptions, opening, read_file
from tests.io.files import csv, signal, workbook

A, X, Y = signal()
ROWS = list(zip(A, X, Y, strict=True))
NAMES = ("a", "x", "y")

cells = st.none() | st.text("ab1,;\"'\n é", min_size=1).filter(lambda cell: cell[0] not in " \n")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=st.lists(st.tuples(st.sampled_from("pq"), cells, cells), min_size=1, max_size=30),
    blank_lines=st.sets(st.integers(0, 30)),
    loose_quote=st.integers(0, 60),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([python_csv.QUOTE_MINIMAL, python_csv.QUOTE_ALL]),
    batch=st.sampled_from([1, 4, 1000]),
)
def test_cells_and_lines_are_those_that_were_written(
    saved, batches_of, rows, blank_lines, loose_quote, ending, quoting, batch
):
    batches_of(batch)
    stream, expected, lines = io.StringIO("k,u,v\n"), [], []
    stream.seek(0, io.SEEK_END)
    for k, row in enumerate(rows):
        stream.write("\n" * (k in blank_lines))
        lines.append(stream.getvalue().count("\n") + 1)
        if k == loose_quote:  # From here on, polars cannot be used.
            stream.write('p,5" disk,\n')
        else:
            python_csv.writer(stream, lineterminator="\n", quoting=quoting).writerow(row)
        expected.append(("p", '5" disk', None) if k == loose_quote else row)
    content = stream.getvalue().replace("\n", ending)
    table = read_file(saved(content), ReadOptions(separator=",", header=True, skip_lines=0))
    assert [tuple(cell or None for cell in row) for row in table.frame.rows()] == expected
    assert table.lines.tolist() == lines


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [("€860.47", 860.47), ("£1.50", 1.5), ("860\xa0€", 860), ("20°C", "20°C"), ("Köln", "Köln")],
)
@pytest.mark.parametrize("repeats", [1, 200])
def test_windows_1252_is_read_right_and_shows_a_word(saved, spelling, expected, repeats):
    content = csv(NAMES, *[(spelling, -0.36, 0)] * repeats).encode("cp1252")
    with pytest.warns(CostSpanWarning, match=r"as cp1252: it holds '.*[^ -~].*'.*encoding="):
        assert set(read_table(saved(content), header=True)["a"]) == {expected}


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", "Москва Казань Самара"),
        ("cp1253", "Αθήνα Πάτρα Λάρισα"),
        ("cp932", "東京 大阪 さいたま"),
        ("cp949", "서울 부산 대구"),
        ("gb18030", "北京 上海 广州"),
        *((form, "Köln 東京 Αθήνα") for form in ("utf-8", "utf-16-le", "utf-32", "utf-32-be")),
    ],
)
def test_other_encodings(saved, encoding, words):
    cities = words.split() * 3
    content = csv(("city", "y"), *zip(cities, Y, strict=False)).encode(encoding)
    assert read_table(saved(content))["city"].to_list() == cities


def test_an_accent_far_down_decides_and_a_given_encoding_overrides(saved):
    path = saved(("city,y\n" + "Oslo,1\n" * 40_000 + "Łódź,0\n").encode("cp1250"))
    with pytest.warns(CostSpanWarning, match="is not Unicode"):
        read_table(path)
    with warnings.catch_warnings(action="error"):
        assert read_table(path, encoding="cp1250")["city"][-1] == "Łódź"
    with pytest.raises(InputError, match=r"Line 40002 .* not utf-8"):
        read_table(path, encoding="utf-8")


def with_names(changes):
    return csv(("n", "name", "y"), *((k, changes.get(k, "Al"), k % 2) for k in range(2, 80)))


@pytest.mark.parametrize("batch", [5, 1000])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_names({9: '"Big Al', 59: '"Tiny'}), "quote on line 9 .* 51 lines"),
        (with_names({9: '"Big Al', 59: 'Tiny"'}), "quote on line 9 .* 51 lines"),
        (with_names({9: '"Big Al', 10: '"Tiny'}), "quote on line 9 .* 2 lines"),
        (
            "id,sum,rate,note\n" + "1,500,9.5,x\n" * 9 + "1,12,500,9.5,\n2,7,1,\n",
            "Line 11 .* 5 cells",
        ),
        ("id,sum,rate\n" + "1,500,9,\n" * 9 + "1,9,\n2,7,1,\n", "Line 11 .* 3 cells"),
        ("a,b,c\n" + "1,2,3\n" * 9 + "1,2\n1,2,3,4\n", "Line 11 .* 2 cells"),
        ("a,b,c\n" + "1,2,3\n" * 9 + "lost\n" + "1,2,3\n" * 9, "Line 11 .* 1 cells"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_no_row_is_swallowed_or_shifted(saved, batches_of, batch, content, message):
    batches_of(batch)
    with pytest.raises(InputError, match=message):
        read_table(saved(content))


def test_loose_quotes_within_a_line_are_text(saved):
    names = read_table(saved(with_names({2: '6" nail', 3: ' "Al, Jr" ', 4: 'the "Big"'})))["name"]
    assert names[:4].to_list() == ['6" nail', "Al, Jr", 'the "Big"', "Al"]


def test_a_row_may_start_as_packed_data_does(saved):
    assert read_table(saved("f,y\nx^2,1\nx^3,0\n"))["f"].to_list() == ["x^2", "x^3"]


def test_a_backslash_escapes_only_what_needs_it(saved):
    content = 'k,v\n1,"say \\"hi\\" now"\n2,\\N\n3,C:\\temp\n4,a\\,b\n'
    assert read_table(saved(content))["v"].to_list() == ['say "hi" now', None, "C:\\temp", "a,b"]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("a,b\n1,2\n,\n\n3,4\n", [(1, 2), (None, None), (3, 4)]),
        ("a,b\n,\n1,2\n3,4\n,\n", [(None, None), (1, 2), (3, 4), (None, None)]),
        (",\n1,2\n3,4\n", [(None, None), (1, 2), (3, 4)]),
        ("a,b\n1,2\n3,4\n" + ",\n" * 50, [(1, 2), (3, 4)]),
        ("a\n1\n\n3\n\n\n", [(1,), (None,), (3,)]),
        (workbook(("S", [["a", "b"], [1, 2], [], [3, 4]])), [(1, 2), (None, None), (3, 4)]),
    ],
    ids=["inside", "first and last", "no header", "padding", "one column", "workbook"],
)
def test_a_row_of_missing_values_keeps_its_place(saved, batches_of, content, rows):
    batches_of(2)
    with pytest.warns(CostSpanWarning, match="[Ee]mpty rows"):
        assert read_table(saved(content)).rows() == rows


SHOPS = [(f"shop {k}", *row) for k, row in enumerate(ROWS)]
SUMS = (round(sum(A), 1), round(sum(X), 2), sum(Y))


@pytest.mark.parametrize("form", ["csv", "batches", "workbook"])
@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ([("Total", *SUMS)], "totals in (line|row) 82"),
        ([("",) * 4, ("Grand total:", SUMS[0], "", "")], "totals in (line|row) 83"),
        ([("", SUMS[0], "", SUMS[2])], "totals in (line|row) 82"),
        ([("Summe", *SUMS), ("",) * 4, ("Source: our shops", "", "", "")], "totals in .* 82"),
        ([("",) * 4, ("Source: our shops", "", "", "")], "from (line|row) 83.*Source"),
    ],
)
def test_totals_and_notes_are_named_and_left_out(saved, batches_of, form, ending, message):
    rows = [("shop", *NAMES), *SHOPS, *ending]
    batches_of(15 if form == "batches" else 1000)
    with warnings.catch_warnings(record=True, action="always") as notices:
        frame = read_table(saved(workbook(("S", rows)) if form == "workbook" else csv(*rows)))
    assert frame.rows() == SHOPS
    assert pl.Series([str(notice.message) for notice in notices]).str.contains(message).any()


@pytest.mark.parametrize(
    "last", [("Total", 20.5, 0.1, 1), ("", 20.5, 0.1, 1), ("shop 99", "", "", "")]
)
def test_a_last_row_that_only_resembles_them_stays(saved, last):
    assert len(read_table(saved(csv(("shop", *NAMES), *SHOPS, last)))) == len(SHOPS) + 1


@pytest.mark.parametrize(
    "header",
    [
        [("X1", "X2", "Y"), NAMES],
        [("Sizes", "Sizes", "Result"), NAMES],
        [("Sizes", "", ""), NAMES],
        [NAMES, ("kg", "cm", "flag")],
        [NAMES, ("$", "-", "")],
        [("Sizes", "Sizes", "y"), ("a", "x", "")],
    ],
)
@pytest.mark.parametrize("save", [csv, lambda *rows: workbook(("S", rows))], ids=["csv", "xlsx"])
def test_of_two_header_rows_the_one_with_the_names_is_taken(saved, save, header):
    frame = read_table(saved(save(*header, *ROWS)))
    assert (tuple(frame.columns), frame.rows()) == (NAMES, ROWS)


def test_one_column_beside_a_nameless_index_has_its_header(saved):
    assert read_table(saved(csv(("", "a"), *enumerate(A))))["a"].to_list() == A


def test_a_stray_word_in_the_first_row_makes_no_header(saved):
    with pytest.raises(InputError, match=r"line 2 .* 'many' is not a number"):
        read_table(saved(csv(NAMES, ("many", 1, 0), *ROWS)))


@pytest.mark.parametrize("level", [1, 5, 9])
def test_bzip2_at_any_level(saved, level):
    assert read_table(saved(bz2.compress(csv(NAMES, *ROWS).encode(), level))).rows() == ROWS


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        (b"$FL2@(#) IBM SPSS STATISTICS", "SPSS"),
        (bytes(12) + b"\xc2\xea\x81\x60\xb3\x14", "SAS"),
        (b"HEADER RECORD*******LIBRARY HEADER RECORD", "SAS"),
        (b"<stata_dta><header>", "Stata"),
        (b"ARROW1\0\0", "Arrow"),
        (b"<html><body><table>", "HTML"),
    ],
)
def test_other_formats_are_refused_by_name(saved, start, kind):
    with pytest.raises(InputError, match=f"{kind}.*as CSV") as caught:
        read_table(saved(start + bytes(range(256))))
    assert "encoding" not in str(caught.value)


def test_only_a_large_file_shows_progress(saved, monkeypatch, capsys):
    path = saved(csv(NAMES, *ROWS))
    read_table(path, verbose=True)
    monkeypatch.setattr(opening, "LARGE", 100)
    read_table(path)
    assert not capsys.readouterr().err
    read_table(path, verbose=True)
    assert "Reading" in capsys.readouterr().err
