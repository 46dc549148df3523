"""What only a real process shows: imports, signals, pipes and the compiled-code cache."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numba
import polars as pl
import pytest

import costspan
from costspan.io.output import atomic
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
PREDICT = [*COMMAND, "predict", FIXTURES / "cssvm.costspan"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and paths")

pytestmark = pytest.mark.slow  # Each test starts Python at least once.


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


def test_only_the_first_run_compiles_until_the_cache_is_damaged(tmp_path):
    cache = tmp_path / "cache"
    first = run(*FIT, NUMBA_CACHE_DIR=str(cache))
    for k, index in enumerate(sorted(cache.rglob("*.nbi"))):
        for file in index.parent.glob(f"{index.stem}.*.nbc") if k % 2 else [index]:
            file.write_bytes(b"")
    mended, warm = (run(*FIT, NUMBA_CACHE_DIR=str(cache)) for _ in range(2))
    assert ["Compiling" in result.stderr for result in (first, mended, warm)] == [True, True, False]
    assert first.stdout == mended.stdout == warm.stdout != ""


def test_a_cache_file_that_cannot_be_replaced_is_passed_over(tmp_path):
    Path("loop.py").write_text(
        "from costspan.runtime.jit import compiled\n"
        "@compiled\ndef double(x):\n    return 2 * x\nprint(double(21))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "loop.py"], env=environment, check=True)
    (index,) = tmp_path.rglob("*.nbi")
    index.unlink()
    index.mkdir()  # A folder in its place stops even root.
    assert subprocess.check_output([sys.executable, "loop.py"], env=environment) == b"42\n"


def test_a_change_in_a_neighbouring_file_reaches_compiled_code():
    header = "from costspan.runtime.jit import compiled\n"
    Path("outer.py").write_text(
        f"{header}from inner import inner\n"
        "@compiled\ndef outer():\n    return inner()\nprint(outer())"
    )
    for value in ("1", "22"):
        Path("inner.py").write_text(f"{header}@compiled\ndef inner():\n    return {value}")
        assert subprocess.check_output([sys.executable, "outer.py"], text=True).strip() == value


def test_other_peoples_generated_code_still_compiles():
    import costspan.runtime.jit  # noqa: F401  (It listens to every compilation.)

    assert numba.njit(eval("lambda x: 2 * x", {}))(21) == 42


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
        assert process.wait(30) == -signal.SIGINT
        assert "Traceback" not in process.stderr.read()
    assert sorted(path.name for path in Path().iterdir()) == ["noise.csv", "orders.csv"]


@posix_only
def test_a_closed_pipe_is_quiet():
    orders(20_000).write_csv("many.csv")
    line = [*PREDICT, "many.csv"]
    with subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "prediction,score\n"
        process.stdout.close()
        assert "rror" not in process.stderr.read()
        assert process.wait() == 0


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_the_process_dies_of_the_signal_after_cleaning_up(name):
    number, scratch = getattr(signal, name), Path("scratch")
    scratch.mkdir()
    with subprocess.Popen(
        [*PREDICT, "-"], stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": "scratch"}
    ) as process:
        while not list(scratch.rglob("piped")):  # It now waits for the rest of its input.
            assert process.poll() is None
            time.sleep(0.05)
        time.sleep(0.1)
        process.send_signal(number)
        assert process.wait(30) == -number
    assert not list(scratch.iterdir())


@posix_only
@pytest.mark.parametrize(
    "system", ["", "del os.kill, signal.pthread_kill"], ids=["posix", "windows"]
)
def test_a_signal_that_lands_in_a_finaliser_is_not_lost(system):
    code = f"""
import os, signal, time
{system}
from costspan.cli.process import dying_of_signals
class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
with dying_of_signals():
    try:
        Finalised()
        for _ in range(600):
            time.sleep(0.1)
    finally:
        print("cleaned up", flush=True)
"""
    done = subprocess.run([sys.executable, "-c", code], timeout=30, stdout=subprocess.PIPE)
    assert (done.returncode, done.stdout) == (-signal.SIGTERM, b"cleaned up\n")


@posix_only
def test_an_output_is_made_in_its_own_folder_with_ordinary_permissions():
    Path("ordinary").touch()
    before = set(Path().iterdir())
    with atomic("out") as stream:
        (draft,) = set(Path().iterdir()) - before
        assert draft.samefile(stream.name)
    assert Path("out").stat().st_mode == Path("ordinary").stat().st_mode
    assert set(Path().iterdir()) - before == {Path("out")}


@posix_only
def test_dev_stdout_is_appended_to():
    Path("log.csv").write_text("earlier\n")
    with Path("log.csv").open("a") as log:
        subprocess.run([*PREDICT, "orders.csv", "--out", "/dev/stdout"], stdout=log, check=True)
    lines = Path("log.csv").read_text().splitlines()
    assert (lines[:2], len(lines)) == (["earlier", "prediction,score"], 122)


@posix_only
def test_the_model_is_saved_though_nobody_reads_the_messages():
    line = [*COMMAND, *FIT, "--model", "m"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
        assert process.wait() == 0
    assert len(costspan.load("m").predict(orders())) == 120


@posix_only
@pytest.mark.parametrize("out", ["old.parquet", "full.parquet"])
def test_a_full_disk_under_parquet_is_one_message(out):
    import resource

    def small_disk():
        if out == "old.parquet":
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    Path("old.parquet").write_text("old")
    Path("full.parquet").symlink_to("/dev/full")
    line = [*PREDICT, "orders.csv", "--out", out]
    result = subprocess.run(line, capture_output=True, text=True, preexec_fn=small_disk)
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert "free space" in result.stderr.splitlines()[-1]
    assert Path("old.parquet").read_text() == "old"


@posix_only
def test_a_kept_cell_cannot_steer_a_terminal():
    import pty

    orders()[:2].with_columns(note=pl.lit("\x1b[2Jgone")).write_csv("odd.csv")
    line = [*PREDICT, "odd.csv", "--keep", "note"]
    ours, theirs = pty.openpty()
    subprocess.run(line, stdout=theirs, check=True)
    shown = os.read(ours, 10_000)
    os.close(ours), os.close(theirs)
    assert b"\\x1b[2Jgone" in shown and b"\x1b" not in shown
    assert b"\x1b[2Jgone" in subprocess.check_output(line)


def test_a_scheduler_that_closes_is_one_message():
    from distributed import LocalCluster

    # With no workers, the fit waits until the scheduler goes.
    cluster = LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None)
    line = [*COMMAND, *FIT, "--fn-cost", "5", "--scheduler", cluster.scheduler_address]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        with cluster:
            next(line for line in process.stderr if "Choosing" in line)
        messages = process.stderr.read().splitlines()
        assert process.wait() == 2 and ["closed during the work" in m for m in messages] == [True]
