"""Test cost on tables of two classes, beside CatBoost's, at 13 cost ratios.

Each CSV file in ``--data`` has its label in the column ``class``. The event that is costly to miss
is 1 where the labels are 0 and 1, and otherwise the rarer label. The rivals are slow, so their
results are kept between runs; ours are not. ``--against`` adds the default of other checkouts.
"""

import argparse
import os
import subprocess
import sys
from functools import reduce
from operator import or_
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline

from benchmarks.tables import quietly, summary
from costspan import CostSpanClassifier, TableEncoder
from studies import harness

MOST_TRAINING_ROWS = 20_000


def labelled(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows, and which of them are events."""
    X = pd.read_csv(path)
    labels = X.pop("class")
    event = 1 if set(labels) == {0, 1} else labels.value_counts().idxmin()
    return X, (labels == event).to_numpy(int)


def halves(path: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray, np.ndarray]:
    """Training and test rows, two to one, and their labels."""
    X, y = labelled(path)
    X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=seed)
    return X[:MOST_TRAINING_ROWS], X_test, y[:MOST_TRAINING_ROWS], y_test


def relative_cost(y: np.ndarray, probability: np.ndarray) -> float:
    """Over the best constant rule's, with a miss at a quarter to twice the odds of the classes."""
    share = y.mean()
    ratios = np.geomspace(0.25, 2, 13) * (1 - share) / share
    flagged = probability[:, None] > 1 / (1 + ratios)
    costs = np.where(y[:, None], ratios * ~flagged, flagged).mean(axis=0)
    return float(np.mean(costs / np.minimum(ratios * share, 1 - share)))


def for_catboost(X: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The frame with gaps in text as a category, which CatBoost demands, and its text columns."""
    text = X.select_dtypes(exclude="number").columns.tolist()
    return X.fillna(dict.fromkeys(text, "")), text


def ours(path: Path, seed: int) -> dict[str, float]:
    X, X_test, y, y_test = halves(path, seed)
    model = CostSpanClassifier(random_state=seed, n_jobs=1)
    if "encoder" not in model.get_params():  # Release 0.1.0 took only numbers.
        model = make_pipeline(TableEncoder(), model)
    return {"costspan": relative_cost(y_test, model.fit(X, y).predict_proba(X_test)[:, 1])}


def of_checkout(path: Path, seed: int, checkout: Path) -> dict[str, float]:
    """What ``ours`` gives in a process that imports costspan from that checkout."""
    code = f"from benchmarks.binary import ours; print(*ours({str(path)!r}, {seed}).values())"
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    printed = subprocess.check_output([sys.executable, "-W", "ignore", "-c", code], env=environment)
    return {checkout.name: float(printed)}


def catboosts(path: Path, seed: int) -> dict[str, float]:
    """With its defaults, and as the mean of five models, each stopped early on its own fold."""
    from catboost import CatBoostClassifier

    X, X_test, y, y_test = halves(path, seed)
    (X, text), (X_test, _) = for_catboost(X), for_catboost(X_test)
    settings = {"thread_count": 1, "allow_writing_files": False, "verbose": False}
    model = CatBoostClassifier(cat_features=text, random_seed=seed, **settings)
    default = model.copy().fit(X, y).predict_proba(X_test)[:, 1]
    folds = [
        model.copy()
        .fit(X.iloc[a], y[a], eval_set=(X.iloc[b], y[b]), early_stopping_rounds=100)
        .predict_proba(X_test)[:, 1]
        for a, b in StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y)
    ]
    return {
        "CatBoost": relative_cost(y_test, default),
        "bagged CatBoost": relative_cost(y_test, np.mean(folds, axis=0)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", default=["*"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), help="one for each split")
    parser.add_argument("--out", type=Path, default=Path("runs"), help="for the rivals' results")
    parser.add_argument("--against", type=Path, nargs="+", default=[], help="other checkouts")
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()

    paths = sorted(path for name in args.sets for path in args.data.glob(f"{name}.csv*"))
    calls = [(path, seed) for seed in args.seeds for path in paths]
    columns = [
        Parallel(args.jobs)(delayed(quietly)(ours, *call) for call in calls),
        harness.run_all(catboosts, calls, args),
        *(
            harness.run_all(of_checkout, [(*call, own) for call in calls], args)
            for own in args.against
        ),
    ]
    print(summary("Two classes", calls, [reduce(or_, row) for row in zip(*columns, strict=True)]))


if __name__ == "__main__":
    main()
