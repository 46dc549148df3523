"""The default's time to train and to predict, beside CatBoost's and logistic regression's.

``--data`` is a folder of tables as for ``benchmarks.binary``. More rows than a table has are drawn
with replacement, and their numbers are jittered so that no two are alike.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import expit
from sklearn.linear_model import LogisticRegressionCV

from benchmarks.binary import for_catboost, labelled, relative_cost
from benchmarks.timing import isolated, options, timed
from costspan import CostSpanClassifier
from studies.harness import table

SIZES = (300, 1000, 1500, 2000, 3500, 4500, 5500, 10_000, 20_000, 50_000)
CALLS = 200


def drawn(X: pd.DataFrame, y: np.ndarray, count: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    rows = rng.choice(len(X), count, replace=count > len(X))
    chosen = X.iloc[rows].reset_index(drop=True)
    if count > len(X):
        floats = chosen.select_dtypes("float").columns
        chosen[floats] *= rng.normal(1, 0.02, (count, len(floats)))
    return chosen, y[rows]


def default(X, y, jobs):
    return CostSpanClassifier(fn_cost=(5, 15), n_jobs=jobs).fit(X, y)


def catboost(X, y, jobs):
    from catboost import CatBoostClassifier

    X, text = for_catboost(X)
    settings = {"thread_count": jobs, "allow_writing_files": False, "verbose": False}
    return CatBoostClassifier(cat_features=text, **settings).fit(X, y)


def fitting(tables, args):
    rows = []
    for name, whole in tables.items():
        for count in (1000, 3500):
            data = (*drawn(*whole, count), args.jobs)
            ours, theirs = (timed(fit, data, args.repeats)[0] for fit in (default, catboost))
            rows.append([name, count, ours, theirs, ours / theirs])
    print(table("Fitting", ["table", "rows", "costspan, s", "CatBoost, s", "ratio"], rows))


def growth(tables, args):
    rows = []
    for name, whole in tables.items():
        few = (*drawn(*whole, SIZES[0]), args.jobs)
        samples = [(*drawn(*whole, count), args.jobs) for count in SIZES]
        times = [timed(default, sample, args.repeats, few)[0] for sample in samples]
        rows.append([name, *times, max(t / min(times[k + 1 :]) for k, t in enumerate(times[:-1]))])
    print(table("Seconds to fit", ["table", *SIZES, "most over a larger size"], rows))


def predicting(X, y, args):
    ours, theirs = default(X, y, args.jobs), catboost(X, y, args.jobs)
    many = drawn(X, y, 50_000)[0]
    for_theirs = for_catboost(many)[0]
    one, their_proba = many.iloc[0].to_dict(), partial(theirs.predict_proba, thread_count=args.jobs)

    def each(call, row):
        return timed(call, (row,), CALLS * args.repeats)[0]

    times = {
        "50,000 rows": (
            timed(ours.predict_proba, (many,), args.repeats)[0],
            timed(their_proba, (for_theirs,), args.repeats)[0],
        ),
        "a dict, against a frame": (each(ours.predict, one), each(their_proba, for_theirs[:1])),
        "a dict, against a list": (
            each(ours.predict, one),
            each(their_proba, for_theirs.iloc[0].tolist()),
        ),
        "decide, against a frame": (each(ours.decide, one), each(their_proba, for_theirs[:1])),
    }
    rows = [[name, 1000 * a, 1000 * b, a / b] for name, (a, b) in times.items()]
    print(table("Predicting", ["", "costspan, ms", "CatBoost, ms", "ratio"], rows))


def words(count, seed, skew):
    """Rows of 60 entries in 100,000 columns, whose frequencies fall as the power ``skew``."""
    rng, width = np.random.default_rng(seed), 100_000
    frequency = (10.0 + np.arange(width)) ** -skew
    columns = rng.choice(width, 60 * count, p=frequency / frequency.sum())
    entries = np.ones(len(columns)), (np.arange(count).repeat(60), columns)
    X = sp.csr_array(entries, shape=(count, width))
    effects = np.random.default_rng(0).normal(size=width)
    odds = X @ effects
    return X, rng.random(count) < expit(0.5 * (odds - odds.mean()) - 3)


def logistic(X, y, jobs):
    return LogisticRegressionCV(cv=5, scoring="neg_log_loss", n_jobs=jobs).fit(X, y)


def sparse_fit(fit, skew, args):
    (X, y), (X_test, y_test) = words(20_000, 1, skew), words(20_000, 2, skew)
    with warnings.catch_warnings(action="ignore"):
        seconds, model = timed(fit, (X, y, args.jobs), args.repeats, (X[:500], y[:500], args.jobs))
    return seconds, relative_cost(y_test, model.predict_proba(X_test)[:, 1])


def sparse(args):
    rows = []
    for name, skew in (("as in text", 1), ("all alike", 0)):
        peak, (ours, cost) = isolated(sparse_fit, default, skew, args)
        theirs, their_cost = sparse_fit(logistic, skew, args)
        rows.append([name, ours, theirs, ours / theirs, cost, their_cost, round(peak)])
    heads = ["frequencies", "costspan, s", "logistic, s", "ratio", "cost", "its cost", "peak MB"]
    print(table("20,000 sparse rows of 100,000 columns", heads, rows))


def main() -> None:
    args = options(__doc__, ["fitting", "growth", "predicting", "sparse"])
    warnings.simplefilter("ignore")
    if "sparse" in args.sets:
        sparse(args)
    if args.data is None:
        return
    tables = {name: labelled(args.data / f"{name}.csv") for name in ("telco-churn", "thyroid-sick")}
    if "fitting" in args.sets:
        fitting(tables, args)
    if "growth" in args.sets:
        growth(tables, args)
    if "predicting" in args.sets:
        predicting(*tables["telco-churn"], args)


if __name__ == "__main__":
    main()
