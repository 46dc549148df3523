"""One table, saved in every ordinary way, must read the same."""

import bz2
import csv
import datetime
import gzip
import io
import json
import unicodedata

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from costspan import CostSpanWarning, InputError, TableEncoder
from costspan.cli.flags import FeatureFlags, LabelFlags, ReadingFlags
from costspan.cli.loading import read_dataset
from costspan.exceptions import Audience, addressing
from costspan.io.readers import ReadOptions, read_file
from costspan.runtime import size_limits
from tests.oracles import orders

TABLE = orders()


def text(header=True, change=None, **dialect):
    change, stream = change or {}, io.StringIO()
    writer = csv.writer(stream, **{"lineterminator": "\n"} | dialect)
    writer.writerows([TABLE.columns] * header)
    for k, row in enumerate(TABLE.iter_rows(named=True)):
        writer.writerow(
            change.get(name, lambda cell, _: cell)(cell, k) for name, cell in row.items()
        )
    return stream.getvalue()


def dated(pattern):
    return text(change={"placed": lambda cell, _: f"{datetime.date.fromisoformat(cell):{pattern}}"})


def money(pattern, marks=",.", **dialect):
    spell = str.maketrans(dict(zip(",.", marks, strict=True)))
    return text(change={"amount": lambda cell, _: pattern.format(cell).translate(spell)}, **dialect)


def workbook(title_rows=0):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        book.add_worksheet("About").write(0, 0, "Orders of 2024")
        sheet = book.add_worksheet("Data")
        if title_rows:
            sheet.write(1, 0, "Export")
        sheet.write_row(title_rows, 0, TABLE.columns)
        for k, row in enumerate(
            TABLE.with_columns(pl.col("placed").str.to_date()).rows(), title_rows + 1
        ):
            sheet.write_row(k, 0, row)
            sheet.write_datetime(k, 1, row[1], book.add_format({"num_format": "dd/mm/yyyy"}))
    return stream.getvalue()


def parquet():
    TABLE.with_columns(pl.col("placed").str.to_date()).write_parquet(stream := io.BytesIO())
    return stream.getvalue()


def arff(sparse):
    kinds = [
        "string",
        "date 'yyyy-MM-dd'",
        "integer",
        "numeric",
        "{web,téléphone,shop}",
        "string",
        "{ok,fraud}",
    ]
    lines = [
        "% Orders",
        "@RELATION orders",
        *(f"@ATTRIBUTE\t{n} {k}" for n, k in zip(TABLE.columns, kinds, strict=True)),
        "@DATA",
    ]
    for row in TABLE.rows():
        cells = ["?" if cell is None else repr(cell) for cell in row]
        pairs = [f"{j} {cell}" for j, cell in enumerate(cells) if cell not in ("'web'", "'ok'")]
        lines.append("{" + ",".join(pairs) + "}" if sparse else ",".join(cells))
    return "\n".join(lines)


def shouting(cell, k):
    return [cell, cell.upper(), f" {cell.title()} "][k % 3]


VARIANTS = {
    "semicolons": text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "bars": text(delimiter="|"),
    "spaces": text(delimiter=" ", quoting=csv.QUOTE_ALL),
    "declared separator": "sep=;\n" + text(delimiter=";"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "single quotes": text(quotechar="'", quoting=csv.QUOTE_ALL),
    "backslashes": text(escapechar="\\", doublequote=False),
    "crlf": text(lineterminator="\r\n"),
    "cr": text(lineterminator="\r"),
    "trailing separators": text(lineterminator="\r\n").replace("\r\n", ",\n"),
    "empty rows": text(lineterminator="\n\n  \n") + ",,,,,,\n" * 3,
    "titles": "Orders\nExported, 1 May\n\n" + text(),
    "padded title": "Orders;;;;;;\nBy;me;;;;;\n" + text(delimiter=";"),
    "footer": text() + "\nEnd of report\n",
    "no header": text(header=False),
    "bom": text().encode("utf-8-sig"),
    "utf-16": text().encode("utf-16"),
    "utf-16 unmarked": text().encode("utf-16-be"),
    "windows-1252": text().encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", text()),
    "gzip": gzip.compress(text().encode()),
    "bzip2": bz2.compress(text().encode()),
    "case and spaces": text(change={"channel": shouting, "outcome": shouting}),
    "gaps": text(change={"age": lambda cell, k: cell or ["?", "NA", "N/A", "null", " "][k % 5]}),
    "decimal commas": money("{}", ".,", delimiter=";"),
    "quoted decimal commas": money("{:,}", ".,"),
    "thousands": money("{:,.2f}"),
    "spaced thousands": money("{:,.2f} €", "\u202f,", delimiter=";"),
    "dollars": money("${:,.2f}"),
    "exponents": money("{:.8E}"),
    "percent": text(change={"amount": lambda cell, _: f"{cell * 100:.0f}%"}),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%y"),
    "dotted dates": dated("%d.%m.%Y"),
    "month names": dated("%B %d, %Y"),
    "short month names": dated("%d-%b-%y"),
    "times": dated("%Y-%m-%dT02:00:00+02:00"),
    "workbook": workbook(),
    "workbook with a title": workbook(3),
    "parquet": parquet(),
    "json lines": TABLE.write_ndjson(),
    "json array": json.dumps(TABLE.to_dicts(), indent=1),
    "arff": arff(sparse=False),
    "sparse arff": arff(sparse=True),
}


def read(name, labels=None, features=None, **reading):
    labels, features = labels or LabelFlags("last", "fraud"), features or FeatureFlags()
    with addressing(Audience(on_command_line=True)):
        return read_dataset(name, ReadingFlags(**reading), labels, features)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_same_table_however_it_is_saved(saved, variant):
    dataset = read(saved(VARIANTS[variant]))
    assert np.array_equal(
        dataset.encoder().fit_transform(dataset.rows.X),
        TableEncoder().fit_transform(TABLE.drop("outcome")),
    )
    assert np.array_equal(dataset.rows.positive, TABLE["outcome"] == "fraud")
    assert list(dataset.ignored.values()) == ["row number or identifier", "free text"]


def column(*cells, separator=","):
    return f"x{separator}y\n" + "".join(
        f'"{cell}"{separator}{k % 2}\n' for k, cell in enumerate(cells)
    )


@pytest.mark.parametrize(
    ("content", "flag", "expected"),
    [
        (column("1,234", "567"), {"decimal": "."}, [1234, 567]),
        (column("1.234", "567", separator=";"), {"decimal": ","}, [1234, 567]),
        (
            column("01/02/1970", "03/01/1970"),
            {"date_order": "dmy"},
            [datetime.datetime(1970, 2, 1), datetime.datetime(1970, 1, 3)],
        ),
    ],
)
def test_a_real_ambiguity_names_the_flag_that_settles_it(saved, content, flag, expected):
    with pytest.raises(InputError, match="line 2.*--" + next(iter(flag)).replace("_", "-")):
        read(saved(content), LabelFlags("y"))
    assert read(saved(content), LabelFlags("y"), **flag).rows.X["x"].to_list() == expected


def test_one_column_settles_another(saved):
    assert read(saved("x;z;y\n1.234;0,5;0\n56;2;1\n"), LabelFlags("y")).rows.X["x"].to_list() == [
        1234,
        56,
    ]


def test_signs_as_accountants_write_them(saved):
    found = read(saved(column("(1,200.50)", "3-", "−4", "-$5", "+6")), LabelFlags("y"))
    assert found.rows.X["x"].to_list() == [-1200.5, -3, -4, -5, 6]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (column(*[1.5, 2.5] * 20, "twelve"), "line 42 .* column 'x', 'twelve' is not a number"),
        (column(1.5, 2.5, "inf", 7), "'inf' is not a number"),
        (column("1.5", "2,5", "3.5"), "line 3 .* is not a number .* only with a decimal comma"),
        (column("$1", "€2"), "mixes the currencies"),
        (column("2024-01-31", "2024-02-31", "2024-03-01"), "'2024-02-31' is not a date"),
        ("x,z,y\n1,2,0\n1,1\n3,4,1\n", "Line 3 .* 2 cells"),
        ("x,y\n1,0\n1,5,1\n3,1\n", "Line 3 .* 3 cells"),
        ('x,y\n1,0\n2,1\n3,"0\n4,1\n', "quote on line 4"),
        ("x,y\n1,a\n2,b\n3,c\n4,c\n", r"3 labels, with counts \('c', 2\).*--one-vs-rest"),
        ("x,y\n1,a\n2,b\n", "--positive"),
        ("x,y\n", "no data rows"),
        ("", "no data rows"),
        ("x,y\n" + "some text,1\n" * 200 + "padded\0,1\n", "Line 202 .* holds NUL"),
        (bytes(range(256)) * 9, "--encoding"),
        (gzip.compress(text().encode())[:200], "cut short"),
        (parquet()[:300], "cannot be read as Parquet"),
        (workbook()[:300], "cannot be read as a workbook"),
        ('{"x": 1, "y": 0}\n{"x": \n', "Line 2 .* not a JSON object"),
        ("@relation r\n@attribute y {a,b}\n@data\na\nc\n", "Line 5 .* not valid ARFF"),
        ("1 1:2\n0 2:1\n0 2:1 1:1\n", "Line 3 .* not valid LIBSVM"),
        ("1 1:2\n0 99999999999:1\n", "Line 2 .* indices up to"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_faulty_file_gets_its_place_and_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content), LabelFlags("last"))


def test_misspelt_names_get_the_closest(saved):
    with pytest.raises(InputError, match="Did you mean 'outcome'"):
        read(saved(text()), LabelFlags("outcom", "fraud"))
    with pytest.raises(InputError, match="Did you mean 'fraud'"):
        read(saved(text()), LabelFlags("outcome", "fruad"))


def test_labels_are_merged_and_unlabelled_rows_counted(saved):
    with pytest.warns(CostSpanWarning, match="without a label are left out: 2"):
        rows = read(saved("x,y\n1,1\n2,1.0\n3,\n4,0\n5,+1\ntotal,?\n7,1\n"), LabelFlags("y")).rows
    assert rows.y.tolist() == [1, 1, 0, 1, 1]


def test_one_versus_the_rest(saved):
    rows = read(saved("x,y\n1,a\n2,b\n3,c\n"), LabelFlags("y", "b", one_vs_rest=True)).rows
    assert rows.y.tolist() == ["not b", "b", "not b"]


def test_the_index_of_a_sorted_file_does_not_leak_unless_asked_for(saved):
    path = saved(",x,y\n" + "".join(f"{k},{k % 3},{k // 15}\n" for k in range(30)))
    assert read(path, LabelFlags("y")).features == ["x"]
    dataset = read(path, LabelFlags("y"), FeatureFlags(use=["1"], types=["x=category"]))
    assert dataset.rows.X.dtypes == [pl.Float64, pl.String]
    with pytest.warns(CostSpanWarning, match="'column_1' alone separates the classes"):
        dataset.encoder().fit(dataset.rows.X, dataset.rows.y)


@pytest.mark.parametrize(
    ("header", "features"), [(",y,x\n", ["x"]), ("", ["column_1", "column_3"])]
)
def test_a_nameless_first_column_is_an_index_only_among_named_ones(saved, header, features):
    content = header + "".join(f"{k * k},{k % 2},{k % 3}\n" for k in range(30))
    assert read(saved(content), LabelFlags("2")).features == features


def test_libsvm_stays_sparse(saved):
    dataset = read(saved("# note\n+1 3:0.5 9000000:2\n-1 qid:4 1:1\n-1\n"), LabelFlags())
    encoded = dataset.encoder().fit_transform(dataset.rows.X)
    assert encoded.toarray().tolist() == [[0, 1, 1], [1, 0, 0], [0, 0, 0]]
    assert dataset.rows.y.tolist() == ["+1", "-1", "-1"]


def test_batches_keep_every_row_and_its_line(saved, batches_of):
    batches_of(14)
    table = read_file(saved(text()), ReadOptions())
    assert table.frame["note"].equals(TABLE["note"])
    assert table.lines.tolist() == list(range(2, 242, 2))


@pytest.mark.parametrize(
    ("limit", "value", "content", "message"),
    [
        ("MAX_COLUMNS", 5, text(), "7 columns"),
        ("MAX_LINE", 1000, "x" * 2000, "longer than the limit"),
        ("MAX_UNPACKED", 1000, VARIANTS["gzip"], "unpacks to"),
        ("MAX_IN_MEMORY", 1000, VARIANTS["workbook"], "unpacks to"),
        ("memory", lambda: 1000, text(), "sample of the rows"),
    ],
    ids=["columns", "line", "gzip", "workbook", "memory"],
)
def test_limits(saved, monkeypatch, limit, value, content, message):
    monkeypatch.setattr(size_limits, limit, value)
    with pytest.raises(InputError, match=message):
        read(saved(content))
