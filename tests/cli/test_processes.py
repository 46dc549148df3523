"""What only a real process shows: imports, signals, pipes and the compiled-code cache."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import costspan
from tests.model_file.test_model_file import FIXTURES
from tests.oracles import logistic_rows, orders

COMMAND = [sys.executable, "-m", "costspan"]
FIT = [
    "fit",
    "orders.csv",
    "--target",
    "outcome",
    "--positive",
    "fraud",
    "--method",
    "cssvm",
    "--no-estimate",
]
posix_only = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and paths")


@pytest.fixture(autouse=True)
def files(cli):
    orders().write_csv("orders.csv")


def run(*arguments, **environment):
    return subprocess.run(
        [*COMMAND, *arguments], capture_output=True, text=True, env=os.environ | environment
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        [*FIT, "--fn-cost", "0"],
        [*FIT, "--positive", "x"],
        ["predict", "orders.csv", "orders.csv"],
    ],
)
def test_help_and_input_errors_load_nothing_heavy(arguments):
    result = run(*arguments, PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == (0 if arguments == ["--help"] else 2)
    assert "typer" in loaded and not loaded & {"numba", "sklearn", "matplotlib"}


def test_only_the_first_run_compiles(tmp_path):
    first, second = (run(*FIT, NUMBA_CACHE_DIR=str(tmp_path / "cache")) for _ in range(2))
    assert "Compiling" in first.stderr and "Compiling" not in second.stderr
    assert first.stdout == second.stdout != ""


@posix_only
def test_it_works_where_no_cache_can_be_written():
    package = shutil.copytree(
        Path(costspan.__file__).parent,
        "site/costspan",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for folder in [Path(package), *(path for path in Path(package).rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()  # A file in its place stops even root.
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], "/dev/null/none")
    result = run(*FIT, PYTHONPATH="site", **nowhere)
    assert result.returncode == 0 and "Compiling" in result.stderr


@posix_only
def test_ctrl_c_stops_training_and_leaves_nothing_behind():
    X, y, _ = logistic_rows(8000, signal=0)
    pl.DataFrame(X).with_columns(y=y).write_csv("noise.csv")
    line = [*COMMAND, "fit", "noise.csv", "--target", "y", "--method", "codis", "--model", "m"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "Choosing" in line)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert "Traceback" not in process.stderr.read()
    assert sorted(path.name for path in Path().iterdir()) == ["noise.csv", "orders.csv"]


@posix_only
def test_a_closed_pipe_is_quiet():
    orders(20_000).write_csv("many.csv")
    line = [*COMMAND, "predict", FIXTURES / "cssvm.costspan", "many.csv"]
    with subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "prediction,score\n"
        process.stdout.close()
        assert "rror" not in process.stderr.read()
        assert process.wait() == 0
