"""Whole processes: the cost of compiling, of commands, and of predicting many rows."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import in_turns, isolated, options, timed
from studies import data
from studies.harness import table

FIT = """
import numpy, costspan
X = numpy.random.default_rng(0).normal(size=(100, 3))
costspan.{}(fn_cost=5).fit(X, X[:, 0] > 0).predict(X)
"""


def python(*arguments, cache=None):
    environment = os.environ | ({} if cache is None else {"NUMBA_CACHE_DIR": cache()})
    subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, env=environment
    )


def predict(*arguments):
    from costspan.cli.app import app

    def run(model, source, out):
        app(["predict", str(model), str(source), "--out", str(out)], standalone_mode=False)

    return timed(
        run, arguments, 1, (arguments[0], arguments[0].with_name("train.csv"), arguments[2])
    )[0]


def start_up(folder, dataset, repeats):
    source, report = folder / "labelled.csv", folder / "report.html"
    dataset.frame.with_columns(event=dataset.rarer.astype(int)).write_csv(source)
    fitting = ["--target", "event", "--fn-cost", "5:15", "--model", folder / "model"]
    commands = {
        "import sklearn.svm": ["-c", "import sklearn.svm"],
        "--help": ["-m", "costspan", "--help"],
        "demo": ["-m", "costspan", "demo", "--report", report],
        f"fit on {dataset.name}": ["-m", "costspan", "fit", source, *fitting],
    }
    times = in_turns([partial(python, *command) for command in commands.values()], repeats)
    bare = times[0]
    rows = [[name, seconds, seconds / bare] for name, seconds in zip(commands, times, strict=True)]
    for method in ("CSSVM", "CostSpanClassifier", "AsymmetryPathClassifier"):
        cold, warm = (
            timed(
                lambda code, cache=cache: python("-c", code, cache=cache),
                (FIT.format(method),),
                repeats,
            )[0]
            for cache in (lambda: tempfile.mkdtemp(dir=folder), lambda: str(folder))
        )
        rows.append([f"compiling for {method}", cold - warm, (cold - warm) / bare])
    print(table("Start-up", ["", "seconds", "over the import"], rows))


def streaming(folder, rows):
    dataset = data.load("stream", None, 1000)
    frame = dataset.frame[:, :8].with_columns(
        dataset.frame[:, 8].gt(0).alias("flag"), y=dataset.second
    )
    train, model, source = folder / "train.csv", folder / "model", folder / "rows.csv"
    frame.write_csv(train, float_precision=4)
    python(
        "-m",
        "costspan",
        "fit",
        train,
        "--target",
        "y",
        "--fn-cost",
        "5:15",
        "--no-estimate",
        "--method",
        "cisvm",
        "--model",
        model,
    )
    header, body = train.read_text().split("\n", 1)
    found = []
    for count in (rows, 10 * rows):
        with source.open("w") as stream:
            stream.writelines([header, "\n", *[body] * (count // 1000)])
        for out in ("out.csv", "out.parquet"):
            peak, seconds = isolated(predict, model, source, folder / out)
            found.append([count, out, seconds, round(peak)])
    print(table("Predicting with CISVM", ["rows", "output", "seconds", "peak MB"], found))


def main() -> None:
    args = options(__doc__, ["start-up", "streaming"])
    with tempfile.TemporaryDirectory() as folder:
        if "start-up" in args.sets:
            start_up(Path(folder), data.load("credit-g", args.data, args.rows), args.repeats)
        if "streaming" in args.sets:
            streaming(Path(folder), 500 * args.rows)


if __name__ == "__main__":
    main()
