"""Formats whose cells come with types or declarations."""

import io
import json
import zipfile
from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from costspan import CostSpanWarning, InputError, TableEncoder, read_table
from costspan.io.readers import json_lines
from costspan.io.writers import write_batches
from tests.io.files import csv, workbook

DATA = [["age", "income", "class"], *([20 + k, 7 * k % 50, k % 2] for k in range(12))]


@pytest.mark.parametrize("other", [7.0, None, "-", "2,5", "1.000,5"])
@pytest.mark.parametrize("form", ["json", "json batches", "workbook", "dicts", "pandas"])
def test_a_typed_number_is_never_parsed_as_text(saved, monkeypatch, form, other):
    encoder = TableEncoder().fit(pl.DataFrame({"x": ["-1,0", "1,0"]}))
    rows = [{"x": 1.234, "k": 1}, {"x": other, "k": 2}]
    if form == "json batches":
        monkeypatch.setattr(json_lines, "_LINES", 1)
    X = {
        "dicts": lambda: rows,
        "pandas": lambda: pd.DataFrame(rows, dtype=object),
        "workbook": lambda: read_table(
            saved(workbook(("S", [["x", "k"], [1.234, 1], [other, 2]]))), decimal=","
        ),
    }.get(form, lambda: read_table(saved("\n".join(map(json.dumps, rows))), decimal=","))()
    second = {7.0: 7, "2,5": 2.5, "1.000,5": 1000.5}.get(other, 0)
    assert encoder.transform(X)[:, 0].tolist() == [1.234, second]


def test_typed_and_written_codes_are_one_category(saved):
    content = "".join(
        json.dumps({"code": code}) + "\n" for code in [250, "250", 1.5, "V5", "V5", "A"]
    )
    assert read_table(saved(content))["code"].to_list() == ["250", "250", "1.5", "V5", "V5", "A"]


def test_a_workbooks_cells_keep_their_values(saved):
    rows = [
        ["small", "ratio", "worked", "at", "day"],
        [8.3e-10, 0.5, (1.5, "[h]:mm"), (0.5, "hh:mm"), (45000, "dd/mm/yy")],
        ["-", "#DIV/0!", (0.25, "[h]:mm"), (0.75, "hh:mm"), (45000.5, "dd/mm/yy hh:mm")],
        [1 / 3, "#REF!", None, None, None],
    ]
    with pytest.warns(
        CostSpanWarning, match=r"'ratio' count as missing values: 2, from #DIV/0! in row 3"
    ):
        frame = read_table(saved(workbook(("S", rows))))
    assert frame.rows() == [
        (8.3e-10, 0.5, timedelta(hours=36), time(12), datetime(2023, 3, 15)),
        (None, None, timedelta(hours=6), time(18), datetime(2023, 3, 15, 12)),
        (1 / 3, None, None, None, None),
    ]
    assert TableEncoder().fit(frame).codes_["worked"].centre == 21 * 3600


def test_a_spreadsheets_error_in_a_csv_file_is_counted_too(saved):
    with pytest.warns(CostSpanWarning, match="count as missing values: 1, from #VALUE! in line 3"):
        assert read_table(saved("x,y\n1.5,0\n#VALUE!,1\n2,1\n"))["x"].to_list() == [1.5, None, 2]


@pytest.mark.parametrize(
    ("rows", "hidden"),
    [
        ([["age", "income", "class"], *[[1, 2, 0]] * 30], ["Other"]),
        ([["Variable", "Meaning"], *([n, "what it is"] for n in [*DATA[0], *"abcdefghij"])], []),
        ([["Rows", 12], ["Failed", "#DIV/0!"]], []),
        ([], []),
    ],
    ids=["hidden", "descriptions", "errors", "empty"],
)
@pytest.mark.parametrize("types", [None, {"class": "number"}])
def test_the_sheet_with_the_data_is_read(saved, rows, hidden, types):
    content = workbook(("Other", rows), ("Data", DATA), hidden=hidden)
    assert read_table(saved(content), types=types).rows() == list(map(tuple, DATA[1:]))


def test_data_are_no_description_of_their_own_pivot_table(saved):
    rows = [["channel", "sum"], *([name, 7] for name in ["web", "shop", "phone"] * 5)]
    content = workbook(("Data", rows), ("Pivot", [["web", "shop", "phone"], [35, 35, 35]]))
    assert read_table(saved(content)).columns == rows[0]


@pytest.mark.parametrize("header", [True, False])
def test_a_sheets_margins_are_no_rows(saved, header):
    rows = [[], [], *([None, None, *row] for row in DATA[not header :])]
    frame = read_table(saved(workbook(("S", rows))))
    assert frame[:, -3:].rows() == list(map(tuple, DATA[1:]))
    assert frame.columns[-1] == ("class" if header else "column_5")


def test_a_hidden_sheet_can_be_asked_for(saved):
    content = workbook(("Old", [["a", "b"], [1, 2]]), ("Data", DATA), hidden=["Old"])
    assert read_table(saved(content), sheet="Old").rows() == [(1, 2)]


def test_an_error_that_the_parser_does_not_know_is_no_matter(saved):
    content = workbook(("Sums", [["#DIV/0!"]]), ("Data", [*DATA, [40, "#DIV/0!", 1]]))
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(new := io.BytesIO(), "w") as book,
    ):
        for name in old.namelist():
            book.writestr(name, old.read(name).replace(b"#DIV/0!", b"#SPILL!"))
    assert read_table(saved(new.getvalue())).row(-1) == (40, None, 1)


def test_parquet_durations_and_bytes(cli):
    pl.DataFrame(
        {
            "__index_level_0__": [5, 3] * 10,
            "wait": [timedelta(minutes=k % 7) for k in range(20)],
            "city": [b"Oslo", "Köln".encode(), b"\xff\x00", None] * 5,
            "y": [0, 1, 1, 0, 1] * 4,
        }
    ).write_parquet("t.parquet")
    columns = cli("inspect t.parquet --json")["columns"]
    assert [column["type"] for column in columns] == ["ignore", "number", "category", "number"]
    cli("fit t.parquet --target y --method cssvm --C 1 --gamma 1 --no-estimate --model m")
    written = pl.read_csv(cli("predict m t.parquet --keep wait --keep city").stdout_bytes)
    assert written[:2, :2].rows() == [(0, "Oslo"), (60, "Köln")]


def test_a_written_time_keeps_its_fraction_of_a_second(tmp_path):
    times = pl.DataFrame({"at": [time(1, 2, 3, 500_000)]})
    write_batches([times], tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv", schema=times.schema).equals(times)


def arff(*attributes, rows):
    declared = "".join(f"@attribute a{k} {kind}\n" for k, kind in enumerate(attributes))
    return f"@relation r\n{declared}@data\n{rows}\n"


@pytest.mark.parametrize(
    ("format", "cell", "expected"),
    [
        ("'dd/MM/yyyy'", "01/02/2024", datetime(2024, 2, 1)),
        ("MM/dd/yyyy", "01/02/2024", datetime(2024, 1, 2)),
        ("yyyy-dd-MM", "2024-01-02", datetime(2024, 2, 1)),
        ("yyMMdd", "650102", datetime(1965, 1, 2)),
        ('"MMM yyyy"', "'Apr 2015'", datetime(2015, 4, 1)),
        ("'yyyy-MM-dd HH:mm z'", "'2024-01-02 03:04 GMT+01:00'", datetime(2024, 1, 2, 2, 4)),
        ("'yyyy-MM-dd HH:mm z'", "'2024-01-02 03:04 UTC'", datetime(2024, 1, 2, 3, 4)),
        ("'dd MMM HH:mm z yyyy'", "'02 Jan 03:04 UTC 2024'", datetime(2024, 1, 2, 3, 4)),
        ("'dd MMM HH:mm X yyyy'", "'02 Jan 03:04 +01 2024'", datetime(2024, 1, 2, 2, 4)),
        ("HH:mm", "19:24", datetime(1970, 1, 1, 19, 24)),
        (
            "\"yyyy-MM-dd'T'HH:mm:ss.SSSZ\"",
            "2024-01-02T03:04:05.500+0100",
            datetime(2024, 1, 2, 2, 4, 5, 500_000),
        ),
        ("", "2024-01-02T03:04:05", datetime(2024, 1, 2, 3, 4, 5)),
    ],
)
def test_arff_dates_are_read_as_declared(saved, format, cell, expected):
    content = arff(f"date {format}", "{p,q}", rows=f"{cell},p\n?,q")
    assert read_table(saved(content))["a0"].to_list() == [expected, None]


def test_arff_tabs_comments_quotes_and_sparse_rows(saved):
    rows = (
        "1\t'x, y'\tp % Note, it's this\n% Only a comment\n\n2.5 , '50%' ,q,\n{1 \"it\\'s\"}\n?,,q"
    )
    content = arff("numeric % In kg", "string", "{p,\tq}", rows=rows)
    assert read_table(saved(content)).rows() == [
        (1, "x, y", "p"),
        (2.5, "50%", "q"),
        (0, "it's", "p"),
        (None, None, "q"),
    ]


def test_a_long_arff_line_of_tabs_is_read(saved):
    content = arff(*["real"] * 400, rows="\t".join(["0.25"] * 400))
    assert read_table(saved(content)).rows() == [(0.25,) * 400]


@pytest.mark.parametrize(
    ("attribute", "rows", "message"),
    [
        ("numeric", "1\nmany", "Line 5 .* 'many'"),
        ("date yyyy-MM-dd", "01/02/2024", "Line 4 .* '01/02/2024'"),
        ("string", "'open", "Line 4 .* never closed"),
        ("numeric", "1,2", "Line 4 .* 2 values for 1"),
        ("numeric", "{3 1}", "Line 4 .* '3' is not the index"),
        ("numeric", "1,{-2}", "Line 4 .* weight '-2'"),
        ("relational", "", "Line 2 .* 'relational'"),
    ],
)
def test_faulty_arff(saved, attribute, rows, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(arff(attribute, rows=rows)))


def test_arff_weights_multiply_costs(cli, saved):
    rows = [(k % 7, "pq"[k % 7 > 2 + k % 2], 1 + k % 3) for k in range(60)]
    path = saved(arff("real", "{p,q}", rows="\n".join(f"{x},{y},{{{w}}}" for x, y, w in rows)))
    assert read_table(path).rows() == rows
    pl.DataFrame(rows, ["a0", "a1", "w"], orient="row").write_csv("same.csv")
    fit = "--positive q --method cssvm --C 1 --gamma 1 --json"
    expected = cli(f"fit same.csv --target a1 --weight w --ignore w {fit}")["estimate"]
    found = cli(f"fit {path} {fit}")["estimate"]
    assert "multiply their costs" in found["notices"].pop() and found == expected
    assert cli(f"fit same.csv --target a1 --ignore w {fit}")["estimate"] != expected


def test_declared_values_that_differ_by_case_stay_apart(cli, saved):
    rows = [("a", "hid"), ("A", "hId"), ("NA", "hId"), ("?", "hid")] * 10
    lines = "\n".join(map(",".join, rows))
    path = saved(arff("{a,A,NA}", "{hid,hId}", rows=lines))
    assert sorted(TableEncoder().fit(read_table(path)).codes_["a0"].keys) == ["", "A", "NA", "a"]
    cli(f"fit {path} --positive hId --method cssvm --C 10 --gamma 1 --no-estimate --model m")
    predicted = pl.read_csv(cli("predict m -", stdin=f"a0,a1\n{lines}").stdout_bytes)
    assert predicted["prediction"].to_list() == [label for _, label in rows]
    assert cli("evaluate m - --json", stdin=f"a0,a1\n{lines}")["positives"] == 20


def test_long_libsvm_lines(saved):
    values = np.random.default_rng(0).random((30, 400)).round(5) + 1
    lines = (" ".join(f"{j}:{value}" for j, value in enumerate(row, 1)) for row in values)
    frame = read_table(saved("".join(f"{k % 2} {line}\n" for k, line in enumerate(lines))))
    assert np.array_equal(frame.drop("label").to_numpy(), values)


def test_a_column_of_times_is_not_libsvm(saved):
    assert read_table(saved("at\n" + "19:24\n" * 5))["at"].to_list() == [time(19, 24)] * 5


def test_a_dict_may_hold_a_date():
    encoder = TableEncoder().fit(pl.DataFrame({"day": ["2024-01-01", "2024-01-03"]}))
    assert encoder.transform({"day": date(2024, 1, 3)}).tolist() == [[1]]


@pytest.mark.parametrize(
    ("heading", "beside"),
    [([], ["check this"]), ([], ["", "", 3.5]), (["", "Average"], ["", 3.5])],
)
def test_a_stray_cell_beside_the_table_is_left_out(saved, heading, beside):
    rows = [DATA[0] + heading, *DATA[1:3], DATA[3] + beside, *DATA[4:]]
    for content in (workbook(("S", rows)), csv(*((row + [""] * 3)[:6] for row in rows))):
        with pytest.warns(CostSpanWarning, match="beside the table were left out: 1 in column"):
            assert read_table(saved(content)).columns == DATA[0]


def test_a_named_column_with_few_values_is_kept(saved):
    rows = [[*DATA[0], "bonus"], [*DATA[1], 50], *DATA[2:]]
    assert read_table(saved(workbook(("S", rows))))["bonus"].drop_nulls().to_list() == [50]


def edited_workbook(edit):
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for k, row in enumerate(DATA):
            sheet.write_row(k, 0, row)
        edit(sheet, book.add_format())
    return stream.getvalue()


def test_merged_cells_get_a_notice(saved):
    content = edited_workbook(lambda sheet, format: sheet.merge_range("B3:B5", 9, format))
    with pytest.warns(CostSpanWarning, match=r"1 merged range\(s\), from row 3, column 2"):
        assert read_table(saved(content))["income"][:5].to_list() == [0, 9, None, None, 28]


def test_a_formula_with_no_stored_value_gets_a_notice(saved):
    content = edited_workbook(lambda sheet, _: sheet.write_formula("B3", "=A3*2", value=""))
    with pytest.warns(CostSpanWarning, match="'income' .* in row 3 .* no stored value"):
        assert read_table(saved(content))["income"][:3].to_list() == [0, None, 14]


@pytest.mark.parametrize("format", ["h:mm", "[h]:mm"])
def test_a_workbooks_durations_may_pass_a_day(saved, format):
    days = [0.25, 1, 1.5, 45.75, 70.5]
    content = workbook(("S", [["worked", "k"], *([(day, format), 1] for day in days)]))
    assert read_table(saved(content))["worked"].to_list() == [timedelta(day) for day in days]


@pytest.mark.parametrize(
    "container",
    [
        lambda spans: pl.DataFrame({"x": spans}),
        lambda spans: pd.DataFrame({"x": spans}),
        lambda spans: pa.table({"x": spans}),
        lambda spans: [{"x": span} for span in spans],
        lambda spans: [{"x": pd.Timedelta(span)} for span in spans],
    ],
    ids=["polars", "pandas", "arrow", "numpy cells", "pandas cells"],
)
@pytest.mark.parametrize(("unit", "seconds"), [("us", 1e-6), ("ms", 1e-3)])
def test_durations_are_seconds_in_any_unit(container, unit, seconds):
    encoder = TableEncoder().fit(pl.DataFrame({"x": [-seconds, seconds]}))
    found = encoder.transform(container(np.array([3, 250], f"m8[{unit}]")))
    assert found[:, 0] == pytest.approx([3, 250])


def test_sparks_dates_may_lie_in_the_year_9999(saved):
    ends = [datetime(2024, 1, 2, 3, 4), datetime(9999, 12, 31)]
    table, stream = pa.table({"end": ends}), io.BytesIO()
    pq.write_table(table, stream, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_table(saved(stream.getvalue()))["end"].to_list() == ends


@pytest.mark.parametrize("content", ["^a$,b\n1,2\n3,4\n", '{"^a$": 1, "b": 2}\n'])
def test_a_name_that_polars_takes_for_a_pattern_is_refused(saved, content):
    with pytest.raises(InputError, match="taken for a pattern"):
        read_table(saved(content))


def test_a_stray_line_above_json_lines_is_named(saved):
    with pytest.raises(InputError, match=r"Line 1 .* is not a JSON object"):
        read_table(saved('// exported today\n{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n'))


def test_an_opendocument_sheet_is_read_although_it_cannot_tell_of_merged_cells(tmp_path):
    cells = [
        '<table:table-cell office:value-type="string"><text:p>amount</text:p></table:table-cell>',
        *(f'<table:table-cell office:value-type="float" office:value="{x}"/>' for x in (2.5, 4)),
    ]
    rows = "".join(f"<table:table-row>{cell}</table:table-row>" for cell in cells)
    sheet = f'<table:table table:name="s">{rows}</table:table>'
    with zipfile.ZipFile(tmp_path / "rows.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:spreadsheet>{sheet}</office:spreadsheet>")
    assert read_table(tmp_path / "rows.ods").to_dict(as_series=False) == {"amount": [2.5, 4]}
