"""Test cost of the default method and of its rivals, over the best constant rule's."""

import warnings
from pathlib import Path

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, TunedThresholdClassifierCV
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.timing import paper_grid
from costspan import CISVM, CSSVM, CostSpanClassifier, make_cost_scorer
from studies import data, harness
from studies.harness import errors, mean_and_margin, table

INTERVALS = [(2, 4), (5, 15), (10, 30)]


def ours(X, y, X_test, seed):
    default = CostSpanClassifier(random_state=seed, n_jobs=1).fit(X, y)
    for interval in INTERVALS:
        svms = {"CSMEAN": CSSVM, "CISVM": CISVM}
        yield {"CostSpanClassifier": default.with_costs(interval).predict(X_test)} | {
            name: method(fn_cost=interval, random_state=seed, n_jobs=1).fit(X, y).predict(X_test)
            for name, method in svms.items()
        }


def alternatives(X, y, X_test, seed):
    from empulse.models import CSBoostClassifier, CSLogitClassifier, CSThresholdClassifier

    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    svc = GridSearchCV(SVC(), paper_grid(X), scoring="roc_auc", cv=folds).fit(X, y).best_estimator_
    chance = CalibratedClassifierCV(svc, cv=folds).fit(X, y).predict_proba(X_test)[:, 1]
    forest = RandomForestClassifier(200, random_state=seed)
    over_forest = CSThresholdClassifier(forest, random_state=seed).fit(
        X, y, fn_cost=1.0, fp_cost=1.0
    )
    for interval in INTERVALS:
        costs = {"fn_cost": float(np.mean(interval)), "fp_cost": 1.0}
        tuning = {"scoring": make_cost_scorer(**costs), "cv": folds}
        models = {
            "tuned threshold, SVC": TunedThresholdClassifierCV(svc, **tuning),
            "tuned threshold, boosting": TunedThresholdClassifierCV(
                HistGradientBoostingClassifier(random_state=seed), **tuning
            ),
            "CSLogit": CSLogitClassifier(**costs),
            "CSBoost": CSBoostClassifier(**costs),
        }
        yield {name: model.fit(X, y).predict(X_test) for name, model in models.items()} | {
            "calibrated SVC": chance > 1 / (1 + costs["fn_cost"]),
            "CSThreshold, forest": over_forest.predict(X_test, **costs),
        }


def relative_costs(side: str, name: str, folder: Path | None, seed: int) -> dict:
    dataset = data.load(name, folder)
    X, y, X_test, y_test = dataset.hold_out(
        dataset.rarer, dataset.subset(1500, seed), seed, StandardScaler()
    )
    found = {}
    with warnings.catch_warnings(action="ignore"):
        decided = {"ours": ours, "rivals": alternatives}[side](X, y.astype(int), X_test, seed)
        for cost, flags in zip(np.mean(INTERVALS, axis=1), decided, strict=True):
            constant = min(cost * y_test.mean(), 1 - y_test.mean())
            for method, flagged in flags.items():
                found.setdefault(method, []).append(
                    np.dot(errors(y_test, flagged), [cost, 1]) / constant
                )
    return found


def main() -> None:
    args = harness.parse(harness.parser(__doc__, data.LIU_ZHOU, repetitions=10))
    costs = {}
    for side in ("ours", "rivals"):
        calls = [(side, n, args.data, seed) for seed in range(args.repetitions) for n in args.sets]
        results = harness.run_all(relative_costs, calls, args)
        shape = args.repetitions, len(args.sets), len(INTERVALS)
        costs |= {method: np.reshape([r[method] for r in results], shape) for method in results[0]}
    default = costs["CostSpanClassifier"].mean(axis=(1, 2))
    harness.publish(
        args,
        "cost",
        table(
            "Cost over the best constant rule's; "
            "the default's saving with a 95% interval over splits",
            ["method", *(f"{a}:{b}" for a, b in INTERVALS), "mean", "default is cheaper by, %"],
            [
                [
                    m,
                    *c.mean(axis=(0, 1)),
                    c.mean(),
                    mean_and_margin(100 * (c.mean(axis=(1, 2)) - default) / c.mean(), 1),
                ]
                for m, c in sorted(costs.items(), key=lambda item: item[1].mean())
            ],
        ),
        table(
            "By data set",
            ["set", *costs],
            [[name, *(c[:, k].mean() for c in costs.values())] for k, name in enumerate(args.sets)],
        ),
    )


if __name__ == "__main__":
    main()
