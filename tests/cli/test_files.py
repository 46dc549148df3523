"""Training on one file and predicting another."""

import gzip
import json
from datetime import date
from pathlib import Path
from uuid import UUID

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import costspan as cs
from costspan.io.readers import json_lines
from tests.io.files import csv, signal, workbook
from tests.io.test_readers import VARIANTS, text

A, X, Y = signal()
FIT = "--method cssvm --C 1 --gamma 0.3 --no-estimate --model m"


def write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def scores(result):
    return pl.read_csv(result.stdout_bytes)["score"].to_list()


def rows_of(layout):
    """Each letter is a column: a and x are features, y is the label, and _ is blank."""
    columns = {"a": A, "x": X, "y": Y, "_": [""] * len(A)}
    return list(zip(*(columns[letter] for letter in layout), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "no header"])
def test_a_variant_and_the_plain_file_decide_alike_in_both_directions(cli, variant):
    write("plain", text())
    write("variant", VARIANTS[variant])
    found = []
    for trained, new in (("plain", "plain"), ("plain", "variant"), ("variant", "plain")):
        cli(f"fit {trained} --target outcome --positive fraud {FIT}")
        found.append(scores(cli(f"predict m {new}")))
    assert found[1] == pytest.approx(found[0]) == found[2]
    assert len(found[0]) == 120


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trained", "new"),
    [
        ("x_ay", "x_a"),
        ("x_ay", "x_ay"),
        ("_xay", "_xa"),
        ("yxa_", "xa_"),
        ("yxa_", "yxa"),
        ("yxa", "xa_"),
        ("yxa", "yxa_"),
        ("xay_", "xa"),
        ("xay", "xa_"),
    ],
)
@pytest.mark.parametrize("header", [False, True])
def test_a_file_without_a_header_has_the_positions_of_training(cli, trained, new, header):
    write("plain", csv("xay", *rows_of("xay")))
    cli(f"fit plain --target y {FIT}")
    expected = scores(cli("predict m plain"))
    names = [[letter.strip("_") for letter in trained]] * header
    write("train", csv(*names, *rows_of(trained)))
    cli(f"fit train --target {'y' if header else trained.index('y') + 1} {FIT}")
    assert scores(cli("predict m -", stdin=csv(*rows_of(new)))) == pytest.approx(expected)
    if "y" in new:
        assert cli("evaluate m - --json", stdin=csv(*rows_of(new)))["positives"] == sum(Y)


def test_a_released_model_of_a_file_with_a_blank_column_finds_its_positions(cli):
    write("train", csv(*rows_of("x_ay")))
    cli(f"fit train --target last {FIT}")
    expected = scores(cli("predict m train"))
    model = cs.load("m")
    model.metadata_["columns"].remove("column_2")  # As version 1 noted them.
    cs.save(model, "m")
    assert scores(cli("predict m -", stdin=csv(*rows_of("x_a")))) == expected


def test_a_column_that_may_be_the_label_or_a_feature_is_refused(cli):
    write("train", csv(*rows_of("yxa")))
    cli(f"fit train --target 1 {FIT}")
    assert "may be the label" in cli("predict m -", stdin=csv(*rows_of("ya_")), status=2).stderr


def test_predict_writes_one_row_for_each_data_row(cli, batches_of):
    rows = rows_of("axy")
    write("train", csv("axy", *rows))
    cli(f"fit train --target y {FIT}")
    expected = scores(cli("predict m train"))
    batches_of(15)
    totals = ("Total", round(sum(X), 2), sum(Y))
    result = cli("predict m -", stdin=csv("axy", *rows[:9], ("", "", ""), *rows[9:], totals))
    found = scores(result)
    assert found[:9] + found[10:] == pytest.approx(expected)
    assert "from line 11" in result.stderr and "totals in line 83" in result.stderr


def test_a_typed_number_after_decimal_commas(cli):
    rows = [(f"{a / 10:.2f}".replace(".", ","), y) for a, y in zip(A, Y, strict=True)]
    write("train", csv("ay", *rows, separator=";"))
    cli(f"fit train --target y {FIT}")
    expected = scores(cli("predict m -", stdin="a;y\n1,234;0\n2,5;0\n"))
    write("book", workbook(("S", [["a", "y"], [1.234, 0], ["2,5", 0]])))
    assert scores(cli("predict m book")) == expected
    assert scores(cli("predict m -", stdin='{"a": 1.234}')) == pytest.approx(expected[:1])


def test_a_model_file_remembers_units_centuries_and_missing_values(cli):
    born = [date(1930 + k % 60, 3, 16) for k in range(len(A))]

    def file(rate="{}%", fee="${}", dob="{:%d/%m/%Y}"):
        cells = (map(rate.format, A), map(fee.format, X), map(dob.format, born), Y)
        return csv(("rate", "fee", "dob", "y"), *zip(*cells, strict=True))

    cli(f"fit - --target y {FIT}", stdin=file())
    short = cli("predict m -", stdin=file(dob="{:%d/%m/%y}"))
    assert scores(short) == scores(cli("predict m -", stdin=file()))
    assert "two-digit years" in short.stderr
    assert "'rate' held percentages" in cli("predict m -", stdin=file(rate="{}"), status=2).stderr
    assert "amounts in ¥" in cli("evaluate m -", stdin=file(fee="¥{}"), status=2).stderr
    assert "'fee' is empty in 80 of 80" in cli("predict m -", stdin=file(fee="")).stderr


def test_months_order_the_validation(cli):
    months = [f"{date(2010 + k // 12, 1 + k % 12, 1):%b-%Y}" for k in range(len(A))]
    write("train", csv("tay", *zip(months, A, Y, strict=True)))
    cli("fit train --target y --time t --method cssvm --C 1 --gamma 1 --predictions p.csv")
    held_out = pl.read_csv("p.csv")
    assert held_out["fold"].is_sorted() and held_out["row"].min() > 0


@pytest.mark.parametrize(
    ("header", "cells", "target"),
    [
        ("BAD,LOAN,REASON", [("0", "5", "home"), ("1", "7", "debt")], "BAD"),
        ("state,sum,sex", [("ok", "5", "f"), ("fraud", "7", "m")], "state"),
        ("is_churn,sum,member", [("0", "5", "yes"), ("1", "7", "no")], "is_churn"),
        ("town,sum,won", [("a", "5", "1"), ("b", "7", "0")], "won"),
        ("town,sum,reason", [("a", "5", "home"), ("b", "7", "debt")], "COLUMN"),
        ("sum,result,town", [("5", "1", "a"), ("7", "2", "b"), ("9", "3", "c")], "COLUMN"),
        ("sum,town,has_phone", [("5", "a", "yes"), ("7", "b", "no")], "COLUMN"),
        ("sum,town,credit", [("5", "a", "bad"), ("7", "b", "good")], "COLUMN"),
        ("car,sum,phone", [("0", "5", "1"), ("1", "7", "0")], "COLUMN"),
    ],
)
def test_inspect_suggests_a_target_only_on_evidence(cli, header, cells, target):
    found = cli("inspect - --json", stdin=csv(header.split(","), *cells * 6))
    assert f"--target {target} " in found["suggestion"]


@pytest.mark.parametrize(("name", "kind"), [("d.xls", "Excel"), ("d.json.gz", "JSON")])
def test_an_output_is_never_csv_under_another_formats_name(cli, name, kind):
    write("train", csv("axy", *rows_of("axy")))
    assert kind in cli(f"fit train --target y --predictions {name}", status=2).stderr
    cli(f"fit train --target y {FIT}")
    assert kind in cli(f"predict m train --out {name}", status=2).stderr
    assert not Path(name).exists()
    cli("predict m train --out d.tsv.gz")
    assert gzip.decompress(Path("d.tsv.gz").read_bytes()).startswith(b"prediction\tscore\n")


def test_a_kept_column_may_change_type_between_batches(cli, monkeypatch):
    write("train", csv("ay", *rows_of("ay")))
    cli(f"fit train --target y {FIT}")
    monkeypatch.setattr(json_lines, "_LINES", 2)
    codes = [None, None, 1, 2, 3, "x"]
    stdin = "\n".join(json.dumps({"a": 20, "code": code}) for code in codes)
    cli("predict m - --keep code --out d.parquet", stdin=stdin)
    assert pl.read_parquet("d.parquet")["code"].to_list() == [None, None, "1", "2", "3", "x"]


def test_inspect_never_suggests_flagging_a_no(cli):
    found = cli("inspect - --json", stdin=csv(["sum", "target"], *[(5, 1), (7, 1), (9, 0)] * 6))
    assert "--target target --positive LABEL" in found["suggestion"]


def test_kept_columns_are_as_in_the_input(cli):
    write("train", csv("ay", *rows_of("ay")))
    cli(f"fit train --target y {FIT}")
    padded = cli("predict m - --keep code", stdin="a, code\n20,  007 \n21, x\n")
    assert pl.read_csv(padded.stdout_bytes)["code"].to_list() == ["  007 ", " x"]

    ids = [UUID(int=2**127 + 65), UUID(int=255)]
    pq.write_table(
        pa.table({"a": [20, 21], "id": pa.array([k.bytes for k in ids], pa.uuid())}), "p"
    )
    assert pl.read_csv(cli("predict m p --keep id").stdout_bytes)["id"].to_list() == [
        *map(str, ids)
    ]
    cli("predict m p --keep id --out d.parquet")
    assert pl.read_parquet("d.parquet")["id"].to_list() == [k.bytes for k in ids]

    line = "predict m - --keep prediction --keep prediction_input"
    both = pl.read_csv(cli(line, stdin="a,prediction,prediction_input\n20,p,q\n").stdout_bytes)
    assert both["prediction_input_input", "prediction_input"].row(0) == ("p", "q")


def test_a_stray_cell_in_training_is_not_needed_later(cli):
    rows = [list("axy"), *map(list, rows_of("axy"))]
    rows[4] += [None, 7]
    write("train", workbook(("S", rows)))
    assert "beside the table" in cli(f"fit train --target y {FIT}").stderr
    assert len(scores(cli("predict m -", stdin=csv("ax", (20, 1), (21, 0))))) == 2


def test_an_ordered_category_in_parquet_orders_the_validation(cli):
    months = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug"]
    time = pl.Series([month for month in months for _ in range(10)], dtype=pl.Enum(months))
    pl.DataFrame({"t": time, "a": A, "y": Y}).write_parquet("train")
    cli("fit train --target y --time t --method cssvm --C 1 --gamma 1 --predictions p.csv")
    assert pl.read_csv("p.csv").sort("row")["fold"].is_sorted()


@pytest.mark.usefixtures("all_cores")
def test_evaluate_takes_jobs(cli):
    write("train", csv("ay", *rows_of("ay")))
    cli(f"fit train --target y {FIT}")
    assert cli("evaluate m train --jobs 1 --json") == cli("evaluate m train --json")
    assert "--jobs" in cli("evaluate m train --jobs 0", status=2).stderr
