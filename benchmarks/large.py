"""The default method on large data: time, cost against histogram boosting, and growth."""

import time

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.fit import intelex
from benchmarks.timing import isolated, options, timed
from costspan import CostSpanClassifier
from studies import data
from studies.harness import errors, mean_and_margin, table

COSTS = (3, 10, 20)


def default(X, y, jobs):
    return CostSpanClassifier(fn_cost=(5, 15), n_jobs=jobs).fit(X, y)


def costs_of(model, X, y):
    chance = model.predict_proba(X)[:, 1]
    return [np.dot(errors(y, chance > 1 / (1 + cost)), [cost, 1]) for cost in COSTS]


def generated_fit(rows, jobs):
    X, y = make_classification(
        rows, 20, n_informative=10, weights=[0.9], flip_y=0.05, random_state=0
    )
    default(X[:6000], y[:6000], jobs)
    start = time.perf_counter()
    return default(X, y, jobs).strategy_, time.perf_counter() - start


def main() -> None:
    args = options(__doc__, ["adult", "bank-marketing", "credit-default"])
    dataset = data.load(args.sets[0], args.data, args.rows)
    X, y, few = dataset.standardised(), dataset.rarer.astype(int), dataset.subset(300, 0)
    times = [
        timed(run, (X, y, args.jobs), args.repeats, (X[few], y[few], args.jobs))[0]
        for run in (default, intelex)
    ]
    print(
        table(
            f"All of {dataset.name}",
            ["default, s", "one intelex SVC, s", "ratio"],
            [[*times, times[0] / times[1]]],
        )
    )

    rows = []
    for name in args.sets:
        dataset, ratios = data.load(name, args.data, args.rows), []
        for seed in range(2 * args.repeats):
            X, y, *test = dataset.hold_out(dataset.rarer, dataset.subset(None, seed), seed)
            boosting = CalibratedClassifierCV(
                HistGradientBoostingClassifier(random_state=seed)
            ).fit(X, y)
            ratios.append(
                np.divide(costs_of(default(X, y, args.jobs), *test), costs_of(boosting, *test))
            )
        rows.append([name, *np.mean(ratios, axis=0), mean_and_margin(np.mean(ratios, axis=1))])
    print(table("Test cost over calibrated histogram boosting's", ["set", *COSTS, "mean"], rows))

    found = [(n, *isolated(generated_fit, n, args.jobs)) for n in (50 * args.rows, 500 * args.rows)]
    print(
        table(
            "Generated rows of 20 columns",
            ["rows", "strategy", "seconds", "peak MB"],
            [[n, *r, round(mb)] for n, mb, r in found],
        )
    )


if __name__ == "__main__":
    main()
