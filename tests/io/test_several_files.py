"""Several files, patterns and folders, against the same rows in one file."""

import re
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import costspan as cs
from costspan.io.dataset import group_keys
from costspan.io.readers import ReadOptions, read_file
from tests.oracles import orders

TABLE = orders(120).drop("note")
FIT = "--target outcome --positive fraud --fn-cost 2:6"


@pytest.fixture(autouse=True)
def parts(tmp_path, monkeypatch):
    """The table as one file, and as twelve files in a folder with what Spark leaves there."""
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("all.csv")
    Path("parts/_temporary").mkdir(parents=True)
    for k, part in enumerate(TABLE.iter_slices(10)):
        part.write_csv(f"parts/part-{k}.csv")
    for name in ("_SUCCESS", ".part-0.csv.crc", "~$open.xlsx", "_temporary/part-0.csv"):
        Path("parts", name).write_text("a,b\n1,2\n")
    TABLE.clear().write_csv("parts/part-00.csv")
    Path("parts/part-99.csv").touch()


@pytest.mark.parametrize(
    "path",
    [
        "parts",
        Path("parts/"),
        "parts/*.csv",
        "p*s",
        "**/part-*",
        ["parts/*-?.csv", "parts/*-1?.csv"],
    ],
)
def test_the_files_are_one_table_in_natural_order(path):
    assert_frame_equal(cs.read_table(path), cs.read_table("all.csv"))


def test_files_may_differ_in_format_and_in_the_order_and_spelling_of_columns():
    TABLE[:40].write_csv("a[1].csv")
    TABLE[40:80, ::-1].rename(str.upper).write_parquet("b.parquet")
    TABLE[80:].write_ndjson("c.jsonl")
    found = cs.read_table(["a[1].csv", "b.parquet", "c.jsonl"])
    assert_frame_equal(found, cs.read_table("all.csv"))


def test_partitioned_parquet_has_the_columns_that_polars_gives_it():
    rows = TABLE.with_columns(
        way=pl.Series(["a/b c", None, "d=e"] * 40), year=2020 + pl.int_range(120) % 2
    )
    rows.to_pandas().to_parquet("seed=1/sales", partition_cols=["year", "way"])
    expected = pl.read_parquet("seed=1/sales").sort("order_id")["year", "way"]
    named = sorted(Path().glob("seed=1/sales/*/*/*.parquet"))
    for path in ("seed=1/sales", "seed=1/sales/**/*.parquet", named):
        found = cs.read_table(path).sort("order_id")
        assert found.columns == [*TABLE.columns, "year", "way"]
        assert_frame_equal(found["year", "way"], expected)
    assert cs.read_table(named[0]).columns == TABLE.columns
    assert cs.read_table("seed=1/sales/year=2021*")["year"].to_list() == [2021] * 60


@pytest.mark.slow
def test_every_command_takes_a_folder(cli, light_recipe):
    def results(data):
        found = [cli(f"fit {data} {FIT} --model m --json")["estimate"]["central"]]
        found.append(cli(f"predict m {data} --capacity 9 --keep order_id").stdout)
        found += [cli(f"{command} m {data} --json") for command in ("evaluate", "monitor")]
        found.append(cli(f"scores {data} {FIT} --score amount --json"))
        found.append(cli(f"compare {data} {FIT} --method path --splits 2").stdout)
        found.append(cli(f"roc {data} --target outcome --positive fraud --loss square --json"))
        found.append(cli(f"inspect {data} --json")["columns"])
        pieces = re.split(r"(\d+\.\d+(?:e-\d+)?)", str(found))
        return pieces[::2], list(map(float, pieces[1::2]))

    # The last digits of a matrix product depend on the size of the batch.
    (expected_words, expected), (words, numbers) = results("all.csv"), results("parts")
    assert words == expected_words and numbers == pytest.approx(expected, rel=1e-12)
    assert cli("inspect parts --json")["read_with"]["files"] == "12"
    before = cli("inspect m --json")
    TABLE[:11].write_csv("parts/part-0.csv")
    cli(f"fit parts {FIT} --model m --no-estimate")
    assert before["data_name"] == "parts"
    assert cli("inspect m --json")["data_hash"] not in (None, before["data_hash"])


def test_a_job_names_several_files_and_arguments_replace_them(cli, light_recipe):
    cli("inspect parts/*-?.csv parts/part-10.csv --target outcome --write-job j.toml")
    assert cli("fit --job j.toml --json")["rows"] == 110
    listed = cli("predict --job j.toml parts/part-1.csv parts/part-2.csv")
    assert "of 20 rows" in listed.stderr


def test_an_error_names_its_own_file_and_line_and_leaves_no_output(cli, light_recipe):
    cli(f"fit all.csv {FIT} --model m --no-estimate")
    TABLE[:9].with_columns(amount=pl.Series([*"1234567", "lots", "9"])).write_csv(
        "parts/part-7.csv"
    )
    for command in (f"fit parts {FIT}", "predict m parts --out out.csv", "evaluate m parts"):
        assert "line 9 of parts/part-7.csv" in cli(command, status=2).stderr
    assert not Path("out.csv").exists()
    assert "also an input" in cli("predict m parts --out parts/part-3.csv", status=2).stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            TABLE.rename({"age": "years"}).write_csv(),
            "z.csv differ .* lacks 'age' and adds 'years'",
        ),
        (TABLE.write_csv(include_header=False), "z.csv differ .*part-0.csv: it lacks 'order_id'"),
        ("1 1:2 2:3\n-1 1:4\n", "z.csv is in the LIBSVM format"),
        ("PAR1 and no more", "z.csv cannot be read as Parquet"),
    ],
    ids=["renamed", "no header", "sparse", "damaged"],
)
def test_a_file_that_does_not_belong_is_named(content, message):
    Path("parts/z.csv").write_text(content, "utf-8")
    with pytest.raises(cs.InputError, match=message):
        cs.read_table("parts")


def test_names_that_find_nothing_or_too_much_are_refused():
    Path("empty").mkdir()
    Path("delta/_delta_log").mkdir(parents=True)
    messages = {
        "The folder empty has no files": "empty",
        r"No file matches parts/\*.pq": "parts/*.pq",
        "There is no file al.csv. Did you mean 'all.csv'": ["parts", "al.csv"],
        "part-1.csv is among the data twice": ["parts", "parts/../parts/part-1.csv"],
        "Delta Lake table": "delta/*.parquet",
        "No data are given": [],
        "part-00.csv and 1 more has no data rows": ["parts/part-00.csv", "parts/part-99.csv"],
    }
    for message, path in messages.items():
        with pytest.raises(cs.InputError, match=message):
            cs.read_table(path)


def test_records_may_lack_keys_unless_the_model_needs_them(cli, light_recipe):
    TABLE[:60].write_ndjson("a.jsonl")
    TABLE[60:].drop("age").write_ndjson("b.jsonl")
    with pytest.warns(cs.CostSpanWarning, match=r"b\.jsonl differ .* lacks 'age'"):
        assert cs.read_table("*.jsonl")["age"][60:].null_count() == 60
    cli(f"fit a.jsonl {FIT} --model m --no-estimate")
    assert "line 1 of b.jsonl lacks" in cli("predict m *.jsonl", status=2).stderr
    cli(f"fit b.jsonl a.jsonl {FIT} --model m --no-estimate")
    assert "of 120 rows" in cli("predict m *.jsonl").stderr


def test_two_conventions_are_never_mixed_in_silence():
    Path("a.csv").write_text("x;y\n1,5;a\n2,25;b\n")
    Path("b.csv").write_text("x,y\n1.5,\n2.25,\n")
    with (
        pytest.warns(cs.CostSpanWarning, match="different separators"),
        pytest.raises(cs.InputError, match=r"line 2 of [ab]\.csv"),
    ):
        cs.read_table("?.csv")


def test_rows_without_a_group_stay_apart_across_files():
    for name in "ab":
        Path(f"{name}.csv").write_text("x,group\n1,\n2,\n")
    assert len(set(group_keys(read_file("?.csv", ReadOptions()), "group"))) == 4
