"""How often the estimate's intervals hold the truth, and how often against sees a false gap."""

import numpy as np

from benchmarks.simulated import Job, settings
from costspan import estimate_cost
from studies import harness

CHURN = {"fn_cost": "10 * amount", "tp_cost": "1 + 7 * amount"}
THREE = {
    0: {0: 0, 1: 3, 2: 10},
    1: {0: 1, 1: 0, 2: 4},
    2: {0: 2, 1: 1, 2: 0},
}
JOBS = {
    "equal weights": Job(),
    "noise": Job({"fn_cost": 4}, signal=0),
    "weights, σ = 1": Job(weight_spread=1),
    "weights, σ = 2": Job(weight_spread=2),
    "amounts, σ = 1": Job({"fn_cost": "5 * amount", "fp_cost": "amount"}),
    "amounts, σ = 2": Job({"fn_cost": "5 * amount", "fp_cost": "amount"}, amount_spread=2),
    "amounts, σ = 2, mostly unavoidable": Job(CHURN, amount_spread=2),
    "12 positives on average": Job({"fn_cost": 20}, base=-4.6),
    "each row twice": Job(copies=2),
    "30 groups": Job(group_size=10),
    "three classes": Job({"cost_table": THREE}, classes=3, base=-0.5),
    "capacity of 30": Job(CHURN | {"capacity": 30}),
    "capacity of 10%": Job({"fn_cost": 5, "capacity": 0.1}),
    "24 periods, 4,800 rows": Job(rows=4800, periods=24),
    "24 periods, 24,000 rows": Job(rows=24_000, periods=24),
    "a promise": Job({"fn_cost": 2, "min_recall": 0.85}),
    "a promise, 8,000 rows": Job({"fn_cost": 10, "min_recall": 0.9}, 8000, base=-4.7),
    "a promise on false alarms": Job({"fn_cost": 10, "max_false_alarm_rate": 0.1}, 1000),
}
WITH_DEFAULT = ("equal weights", "weights, σ = 2", "a promise")
FRESH = 30_000
COLUMNS = {
    "cost covered": "cost",
    "width over normal": "width",
    "saving covered": "saving",
    "claims a saving": "claim",
    "recall covered": "recall",
    "false gap: decisions": "decisions",
    "false gap: scores": "scores",
}


def true_costs(job, fresh):
    """Each action's expected cost for each row, worked out apart from the library."""
    if job.classes > 2:
        return fresh.chances @ np.array([list(line.values()) for line in THREE.values()]).T
    amounts = {"amount": fresh.X["amount"].to_numpy()}
    fn, fp, tp = (
        eval(str(job.terms.get(name, default)), amounts)
        for name, default in (("fn_cost", 1), ("fp_cost", 1), ("tp_cost", 0))
    )
    negative, positive = fresh.chances.T
    return np.c_[positive * fn, negative * fp + positive * tp]


def decisions(job, model, X):
    """A count applies to each period, which is as long as the training data."""
    size = job.rows if isinstance(job.terms.get("capacity"), int) else len(X)
    return np.concatenate([model.predict(period) for period in X.iter_slices(size)])


def covers(interval, truth):
    return float(interval[0] <= truth <= interval[1])


def coverage_of(name, kind, seed):
    """The truth is what the model that is trained on all the rows costs on new ones."""
    job = JOBS[name]
    own, fresh = job.sample(seed), job.fresh(seed, FRESH)
    estimate = estimate_cost(job.model(kind), own.X, own.y, **own.keywords, n_jobs=1)
    actions = decisions(job, job.model(kind).fit(own.X, own.y, **own.keywords), fresh.X)
    costs, at = true_costs(job, fresh), estimate.central
    truth = costs[np.arange(FRESH), actions].mean()
    by_row = estimate.basis.intervals(estimate.basis.table.uncertainty.central_terms).by_row
    found = {
        "cost": covers(at.ci, truth),
        "width": np.ptp(at.ci) / (2 * 1.96 * by_row.std(ddof=1) / np.sqrt(len(by_row))),
        "claim": float(estimate.beats_constant),
    }
    if "capacity" not in job.terms:
        constant = estimate.basis.realised.best_constant(
            estimate.basis.table.uncertainty.central_terms
        )
        found["saving"] = covers(at.saving_ci, costs[:, constant].mean() - truth)
    if promised := job.terms.get("min_recall", job.terms.get("max_false_alarm_rate")):
        # The headline saving is then against flagging just that share of the rows at random.
        (line,) = estimate.alternatives.filter(name="no_model").to_dicts()
        at_random = costs.mean(axis=0) @ [1 - promised, promised]
        found["saving"] = covers((line["low"], line["high"]), at_random - truth)
    if job.classes == 2:
        recall = np.average(actions, weights=fresh.chances[:, 1])
        found["recall"] = covers(estimate.recall_ci, recall)
    if promised:  # Two systems' cuts differ by luck, so their gap would not be false.
        return found
    return found | false_gaps(job, kind, estimate, own, seed)


def false_gaps(job, kind, estimate, own, seed):
    """The other system is the same method, trained on other rows and on the other features."""
    theirs = job.sample([2, seed])
    rival = job.model(kind).fit(theirs.other_X, theirs.y, **theirs.keywords)
    proba = rival.predict_proba(own.other_X)
    given = {
        "decisions": rival.predict(own.other_X),
        "scores": proba[:, 1] if job.classes == 2 else proba,
    }
    return {form: 1 - covers(estimate.against(values).ci, 0) for form, values in given.items()}


def main() -> None:
    args = harness.parse(harness.parser(__doc__, list(JOBS), repetitions=300))
    lines = []
    for name, kind, count in settings(args, WITH_DEFAULT):
        runs = harness.run_all(coverage_of, [(name, kind, seed) for seed in range(count)], args)
        means = [
            np.mean([run[key] for run in runs]) if key in runs[0] else ""
            for key in COLUMNS.values()
        ]
        lines.append([name, kind, count, *means, max(run["width"] for run in runs)])
    header = ["job", "model", "sets", *COLUMNS, "widest"]
    harness.publish(
        args, "coverage", harness.table("95% intervals, on 300 rows unless stated", header, lines)
    )


if __name__ == "__main__":
    main()
