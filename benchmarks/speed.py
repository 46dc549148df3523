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
from scipy.stats import gmean
from sklearn.linear_model import LogisticRegressionCV

from benchmarks.binary import for_catboost, halves, labelled, relative_cost
from benchmarks.timing import in_turns, isolated, options, timed
from costspan import CostSpanClassifier
from studies.harness import table

SIZES = (300, 1000, 1500, 2000, 3500, 4500, 5500, 10_000, 20_000, 50_000)
BURST = 50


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


def against_catboost(path, args):
    """The seconds of each to fit two thirds of a table, and to predict 50,000 other rows."""
    X, X_test, y, y_test = halves(path, 0)
    models = {}

    def fit(method):
        models[method] = method(X, y, args.jobs)

    fitting = in_turns([partial(fit, default), partial(fit, catboost)], args.repeats)
    many = drawn(X_test, y_test, 50_000)[0]
    ours = partial(models[default].predict_proba, many)
    theirs = partial(models[catboost].predict_proba, for_catboost(many)[0], thread_count=args.jobs)
    return fitting, in_turns([ours, theirs], 3 * args.repeats)


def every_table(args):
    paths = sorted(args.data.glob("*.csv*"))
    seconds = np.array([against_catboost(path, args) for path in paths])
    figures = np.dstack([seconds, seconds[..., 0] / seconds[..., 1]]).reshape(len(paths), -1)
    rows = [[path.name.split(".")[0], *own] for path, own in zip(paths, figures, strict=True)]
    heads = ["table", "fit, s", "CatBoost", "ratio", "predict, s", "CatBoost", "ratio"]
    print(
        table(
            "Fitting, and predicting 50,000 rows",
            heads,
            [*rows, ["geometric mean", *gmean(figures)]],
        )
    )


def growth(tables, args):
    rows = []
    for name, whole in tables.items():
        fits = [partial(default, *drawn(*whole, count), args.jobs) for count in SIZES]
        times = in_turns(fits, args.repeats)
        rows.append([name, *times, max(t / min(times[k + 1 :]) for k, t in enumerate(times[:-1]))])
    print(table("Seconds to fit", ["table", *SIZES, "most over a larger size"], rows))


def one_row(X, y, args):
    ours, theirs = default(X, y, args.jobs), catboost(X, y, args.jobs)
    for_theirs = for_catboost(X)[0]
    their_proba = partial(theirs.predict_proba, thread_count=args.jobs)
    one = X.iloc[0].to_dict()
    singles = {
        "CatBoost, a frame": partial(their_proba, for_theirs[:1]),
        "CatBoost, a list": partial(their_proba, for_theirs.iloc[0].tolist()),
        "predict_proba, a dict": partial(ours.predict_proba, one),
        "predict, a dict": partial(ours.predict, one),
        "decide, a dict": partial(ours.decide, one),
    }
    times = in_turns(list(singles.values()), 10 * args.repeats, BURST)
    rows = [[name, 1000 * t, t / times[0]] for name, t in zip(singles, times, strict=True)]
    print(table("Predicting one row", ["", "ms", "over the first"], rows))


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
    args = options(__doc__, ["tables", "growth", "row", "sparse"])
    warnings.simplefilter("ignore")
    if "sparse" in args.sets:
        sparse(args)
    if args.data is None:
        return
    tables = {name: labelled(args.data / f"{name}.csv") for name in ("telco-churn", "thyroid-sick")}
    if "tables" in args.sets:
        every_table(args)
    if "growth" in args.sets:
        growth(tables, args)
    if "row" in args.sets:
        one_row(*tables["telco-churn"], args)


if __name__ == "__main__":
    main()
