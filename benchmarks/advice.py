"""How often the verdict is "use", in generated worlds where the right advice is known."""

from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

from benchmarks.simulated import Job, settings
from costspan import ScoreClassifier, estimate_cost, evaluate
from studies import harness

VOLUME = 2400
COSTS = {
    "plain costs": {"fn_cost": (2, 4)},
    "costs by row": {"fn_cost": "loss * amount", "unknowns": {"loss": (1, 3)}},
    "three actions": {"cost_table": {0: {0: 0, 1: (3, 5)}, 2: 0.7, 1: {0: 2, 1: 0}}},
}
LIMITS = {
    "no limit": {},
    "a capacity": {"capacity": {1: 200}, "volume": VOLUME},
    "a promise": {"min_recall": 0.85},
}
ROWS = {
    "independent": {"rows": VOLUME},
    "groups": {"rows": VOLUME, "group_size": 10},
    "time": {"rows": 2 * VOLUME, "periods": 24},  # Only the later half is tested.
}
JOBS = {
    f"{costs}, {limit}, {rows}": Job(COSTS[costs] | LIMITS[limit], signal=2, **ROWS[rows])
    for costs, limit, rows in product(COSTS, LIMITS, ROWS)
    if (costs, limit) != ("three actions", "a promise")  # A promise needs two actions.
}
WITH_DEFAULT = (
    "plain costs, a promise, independent",
    "costs by row, no limit, independent",
    "costs by row, a capacity, time",
    "three actions, no limit, groups",
)
WORLDS = ("no signal", "a better system", "a broken promise", "a useful model")


def best_decisions(job, own):
    """Decide from the true probabilities, for the same costs and limits, period by period."""
    known = own.X.with_columns(chance=own.chances[:, 1])
    model = ScoreClassifier("chance", calibrate=False, **job.terms).fit(known, own.y)
    return np.concatenate([model.predict(period) for period in known.iter_slices(VOLUME)])


def verdicts(name, kind, seed):
    """The model sees half of the signal. The better system sees all of it."""
    job = JOBS[name]
    noise, own = replace(job, signal=0).sample(seed), job.sample(seed)
    blind = estimate_cost(job.model(kind), noise.X, noise.y, **noise.keywords, n_jobs=1)
    oracle = {"oracle": best_decisions(job, own)}
    useful = estimate_cost(job.model(kind), own.X, own.y, **own.keywords, against=oracle, n_jobs=1)
    alone = replace(useful, basis=replace(useful.basis, other_systems={}))
    found = {
        "no signal": blind.verdict,
        "a better system": useful.verdict,
        "a useful model": alone.verdict,
    }
    if "min_recall" in job.terms:  # The strongest column now reads too low.
        model, later = job.model(kind).fit(own.X, own.y, **own.keywords), job.sample([3, seed])
        drifted = later.X.with_columns(pl.col("a") - 1)
        found["a broken promise"] = evaluate(model, drifted, later.y, **later.keywords).verdict
    return found


def main() -> None:
    args = harness.parse(harness.parser(__doc__, list(JOBS), repetitions=200))
    lines = []
    for name, kind, count in settings(args, WITH_DEFAULT, fewer_by=10):
        found = harness.run_all(verdicts, [(name, kind, seed) for seed in range(count)], args)
        used = [
            np.mean([run[w] == "use" for run in found]) if w in found[0] else "" for w in WORLDS
        ]
        lines.append([name, kind, count, *used])
    table = harness.table(
        'The share of sets that get "use"', ["job", "model", "sets", *WORLDS], lines
    )
    harness.publish(args, "advice", table)


if __name__ == "__main__":
    main()
