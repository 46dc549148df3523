"""Exported models beside the library, and a Dask cluster beside ``costspan predict``.

Under ``--data``, every CSV file in any subfolder is a table, whose label is the column ``class``.
``--runtime`` is the Python of an environment that has only onnxruntime and NumPy.
"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl

import costspan as cs
from benchmarks import campaigns, onnx_rows
from benchmarks.timing import in_turns, parser, peak_megabytes
from studies.harness import table

FOUR_COSTS = ["fn_cost", "fp_cost", "tp_cost", "tn_cost"]
PARTITION_ROWS, TEAMS, WORKER_MEMORY = 250_000, 20, "1500MB"
PEAK = 'import re; print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])'
IN_LIBRARY = f"""
import json, sys, costspan
costspan.load(sys.argv[1]).decide(json.loads(sys.argv[2]))
{PEAK}"""
IN_RUNTIME = f"""
import json, sys, numpy, onnxruntime
feed = {{name: numpy.array(values) for name, values in json.loads(sys.argv[2]).items()}}
onnxruntime.InferenceSession(sys.argv[1]).run(None, feed)
{PEAK}"""


def tables(folder):
    """Yield each table's name and its rows, shuffled."""
    if folder is None:
        rows = campaigns.customers(2000)
        yield "generated", pl.from_pandas(rows.assign(**{"class": campaigns.labels(rows)}))
    for path in sorted(folder.glob("*/*.csv*")) if folder else ():
        yield (
            path.name.partition(".")[0],
            cs.read_table(path).sample(fraction=1, shuffle=True, seed=0),
        )


def started(python, code, path, row):
    """The peak megabytes of a process that loads a model and decides one row."""
    command = [python, "-c", code, path, json.dumps(row, default=str)]
    return int(subprocess.run(command, check=True, capture_output=True).stdout) / 1024


def exporting(folder, args):
    found, saved, exported = [], folder / "model.costspan", folder / "model.onnx"
    for name, rows in tables(args.data):
        X, y, cut = rows.drop("class"), rows["class"], len(rows) * 2 // 3
        costs = {"fn_cost": (5, 15)} if y.n_unique() == 2 else {}
        costs |= {own: own for own in FOUR_COSTS if own in X.columns}
        model = cs.CostSpanClassifier(**costs).fit(X[:cut], y[:cut])
        try:
            cs.to_onnx(model, exported)
        except cs.InputError as error:
            print(f"{name}: {error}")
            continue
        cs.save(model, saved)
        features = [own for own in X.columns if own not in FOUR_COSTS]
        tested = pl.concat(
            [X[cut:], onnx_rows.spoiled(X[cut:], features, 0.05)], how="vertical_relaxed"
        )
        actions, proba, notices = onnx_rows.run(exported, tested)
        differing = int(np.sum(actions != model.predict(tested).astype(str)))
        error = np.abs(proba - model.predict_proba(tested)).max()
        feed = onnx_rows.feed_for(onnxruntime.InferenceSession(exported), X[:1])
        starts = [
            partial(started, sys.executable, IN_LIBRARY, saved, X.row(0, named=True)),
            partial(
                started, args.runtime, IN_RUNTIME, exported, {k: feed[k].tolist() for k in feed}
            ),
        ]
        (ours, theirs), (our_peak, their_peak) = (
            in_turns(starts, args.repeats),
            [s() for s in starts],
        )
        agreement = [len(tested), int(np.sum(notices != "")), differing, f"{error:.0e}"]
        start_up = [theirs, theirs / ours, round(their_peak), their_peak / our_peak]
        found.append([name, *agreement, exported.stat().st_size / 2**20, *start_up])
    header = ["table", "rows", "with a notice", "other actions", "largest difference", "file MB"]
    print(table("ONNX", [*header, "seconds", "over ours", "peak MB", "over ours"], found))


def warm_up(model):
    with warnings.catch_warnings(action="ignore"):
        model.decide(campaigns.customers(300, teams=TEAMS))


def on_cluster(model, source, out):
    """The seconds to decide and write a folder on two new workers, and their larger peak."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "memory_limit": WORKER_MEMORY, "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        client.run(warm_up, model)
        start = time.perf_counter()
        model.decide(dd.read_parquet(source, index="id")).to_parquet(out, overwrite=True)
        return time.perf_counter() - start, max(client.run(peak_megabytes).values())


def clusters(folder, args):
    training, found = campaigns.customers(20_000, teams=TEAMS), []
    default = cs.CostSpanClassifier(
        **campaigns.COSTS, limits=campaigns.usual_limits(20_000, TEAMS)[::3]
    )
    default.fit(training, campaigns.labels(training))
    for count in (500 * args.rows, 5000 * args.rows):
        source, saved = folder / f"rows-{count}", folder / "model.costspan"
        source.mkdir()
        for k, start in enumerate(range(0, count, PARTITION_ROWS)):
            rows = campaigns.customers(min(PARTITION_ROWS, count - start), seed=k + 1, teams=TEAMS)
            rows.assign(id=start + rows.index).to_parquet(source / f"part-{k}.parquet", index=False)
        budget, *_, per_team = campaigns.usual_limits(count, TEAMS)
        cs.save(model := default.with_costs(limits=[budget, per_team], volume=count), saved)
        seconds, peak = on_cluster(model, source, folder / "decided")
        command = ["predict", saved, source, "--out", folder / "predicted.parquet"]
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "costspan", *command], check=True, capture_output=True
        )
        alone = time.perf_counter() - start
        expected = pl.read_parquet(folder / "predicted.parquet")
        decided = pl.read_parquet(folder / "decided").sort("id")
        names = "prediction", "depends_on_cost", "limited_by"
        differing = np.any([decided[n].ne_missing(expected[n]) for n in names], axis=0).sum()
        rows = pl.read_parquet(source, columns=["id", "offer", "team"]).sort("id").to_pandas()
        actions = decided["prediction"].to_numpy()
        used = campaigns.spent(rows, actions) / budget.bound
        calls = rows["team"][actions == "call"].value_counts() / per_team.bound
        found.append([count, used, calls.max(), differing, seconds, seconds / alone, round(peak)])
    header = ["rows", "budget used", "capacity used", "rows that differ"]
    header += ["seconds", "over predict", "worker MB"]
    print(table("Two Dask workers", header, found))
    fewer, more = (line[header.index("seconds")] for line in found)
    print(f"Ten times the rows take {more / fewer:.1f} times as long.")


def main() -> None:
    options = parser(__doc__, ["onnx", "dask"])
    options.add_argument("--runtime", default=sys.executable)
    args = options.parse_args()
    warnings.simplefilter("ignore", cs.CostSpanWarning)
    with tempfile.TemporaryDirectory() as folder:
        if "onnx" in args.sets:
            exporting(Path(folder), args)
        if "dask" in args.sets:
            clusters(Path(folder), args)


if __name__ == "__main__":
    main()
