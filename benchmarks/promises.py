"""How often a promise is broken, and how far it overshoots the order-statistic rule."""

import numpy as np
from scipy.stats import binom

from benchmarks.simulated import Job, settings
from studies import harness

JOBS = {
    "recall 0.95, 110 positives": Job({"min_recall": 0.95}, rows=370),
    "recall 0.95, 300 positives": Job({"min_recall": 0.95}, rows=1000),
    "recall 0.95, 1,200 positives": Job({"min_recall": 0.95}, rows=4000),
    "recall 0.8 at confidence 0.8": Job({"min_recall": 0.8, "confidence": 0.8}, rows=1000),
    "recall 0.9, weights with σ = 1": Job({"min_recall": 0.9}, rows=1000, weight_spread=1),
    "recall 0.9, each row twice": Job({"min_recall": 0.9}, rows=1000, copies=2),
    "recall 0.9, groups of 5": Job({"min_recall": 0.9}, rows=1000, group_size=5),
    "false alarms 0.1": Job({"fn_cost": 10, "max_false_alarm_rate": 0.1}, rows=1000),
}
WITH_DEFAULT = ("recall 0.95, 300 positives", "false alarms 0.1")
FRESH = 30_000


def order_statistic_errors(count, allowed, risk):
    """The mean error rate of the cut that so many untouched rows of the class would give."""
    rank = np.flatnonzero(binom.cdf(np.arange(count), count, allowed) <= risk)[-1] + 1
    return rank / (count + 1)


def promise_of(name, kind, seed):
    job = JOBS[name]
    own, fresh = job.sample(seed), job.fresh(seed, FRESH)
    flagged = job.model(kind).fit(own.X, own.y, **own.keywords).predict(fresh.X)
    label = int("min_recall" in job.terms)
    allowed = 1 - job.terms["min_recall"] if label else job.terms["max_false_alarm_rate"]
    errors = np.average(flagged != label, weights=fresh.chances[:, label])
    count, risk = (own.y == label).sum() // job.copies, 1 - job.terms.get("confidence", 0.95)
    rates = errors, order_statistic_errors(count, allowed, risk)
    return [float(errors > allowed), risk, *(1 - rate if label else rate for rate in rates)]


def main() -> None:
    args = harness.parse(harness.parser(__doc__, list(JOBS), repetitions=300))
    lines = []
    for name, kind, count in settings(args, WITH_DEFAULT):
        runs = harness.run_all(promise_of, [(name, kind, seed) for seed in range(count)], args)
        lines.append([name, kind, count, *np.mean(runs, axis=0)])
    header = ["promise", "model", "sets", "broken", "allowed", "mean rate", "order-statistic rule"]
    harness.publish(args, "promises", harness.table("On new rows", header, lines))


if __name__ == "__main__":
    main()
