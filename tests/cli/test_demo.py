"""``costspan demo``. The tests of the manual run its five jobs at their full size."""

from pathlib import Path

import pytest

import costspan as cs
from costspan.cli.demo import JOBS, job_files


def test_demo(cli):
    printed = cli("demo").stdout
    assert printed.startswith("Use the model.") and "most worth finding out" in printed
    examples = printed.partition("First reason")[2].splitlines()[1:4]
    assert [line.split()[0] for line in examples] == ["discharge", "retest", "treat"]
    assert all(line.count(" = ") == 2 for line in examples)
    assert "Calibration" in Path("costspan-demo.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", JOBS)
def test_a_job_says_that_it_is_generated_and_its_new_rows_lack_only_the_label(name):
    labelled, new, job = (content.decode() for content in job_files(name).values())
    assert job_files(name) == job_files(name) and "(generated data)" in job
    (header, *rows), (new_header, *new_rows) = labelled.splitlines(), new.splitlines()
    features, _, target = header.rpartition(",")
    assert new_header == features and f'target = "{target}"' in job
    assert {row.rpartition(",")[0] for row in rows}.isdisjoint(new_rows)


def test_a_job_runs_again_but_never_undoes_a_change(cli, small_demos, light_recipe):
    result = cli("demo churn --model mine --report mine.html")
    assert "The rows are made up" in result.stderr and "with the outcome 'leaver'" in result.stdout
    assert cs.load("mine").metadata_["label_names"] == {"1": "leaver", "0": "stayer"}
    assert Path("mine.html").exists() and not Path("churn-demo.html").exists()
    cli(result.stdout.rpartition("costspan ")[2])
    assert cs.read_table("list.csv")["prediction"].to_list().count("call") == 150
    assert "cannot be written" in cli("demo churn --report nowhere/r.html", status=2).stderr

    job = Path("churn-demo.toml")
    job.write_text(changed := job.read_text("utf-8").replace("150", "200"), "utf-8")
    assert "costspan fit --job churn-demo.toml" in cli("demo churn", status=2).stderr
    assert job.read_text("utf-8") == changed
    assert "Did you mean 'fraud'?" in cli("demo frauds", status=2).stderr
