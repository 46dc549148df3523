"""Test cost with costs that differ by row, and with several classes, beside the rivals'.

Under ``--data``, the folder ``rowcosts`` has tables with the columns ``fn_cost``, ``fp_cost``,
``tp_cost`` and ``tn_cost``, and ``multiclass`` has tables of several classes. The label is the
column ``class``. The rivals are slow, so their results are kept between runs; ours are not.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.model_selection import StratifiedKFold, train_test_split

from costspan import CostSpanClassifier, TableEncoder
from studies import harness
from studies.harness import mean_and_margin, table

COSTS = ["fn_cost", "fp_cost", "tp_cost", "tn_cost"]
RANDOM_TABLES = 10


def halves(path: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series, pd.Series]:
    """Training and test rows, two to one, and their labels."""
    X = pd.read_csv(path)
    y = X.pop("class")
    return train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=seed)


def new_rows(X: pd.DataFrame, X_test: pd.DataFrame) -> np.ndarray:
    """Which test rows have no copy among the training rows."""
    training, test = (pd.util.hash_pandas_object(rows, index=False) for rows in (X, X_test))
    return ~test.isin(training).to_numpy()


def over_best_constant(costs: np.ndarray, actions: np.ndarray) -> float:
    """From what each action would have cost on each row."""
    return float(costs[np.arange(len(costs)), actions].mean() / costs.mean(axis=0).min())


def row_costs(X: pd.DataFrame, y: pd.Series) -> np.ndarray:
    passing, flagging = np.where(y, X.fn_cost, X.tn_cost), np.where(y, X.tp_cost, X.fp_cost)
    return np.column_stack([passing, flagging])


def ours_by_row(path: Path, seed: int) -> dict[str, float]:
    X, X_test, y, y_test = halves(path, seed)
    encoder = TableEncoder(types=dict.fromkeys(COSTS, "ignore"))
    model = CostSpanClassifier(**{c: c for c in COSTS}, encoder=encoder, random_state=seed)
    flagged = model.set_params(n_jobs=1).fit(X, y).predict(X_test)
    return {"costspan": over_best_constant(row_costs(X_test, y_test), flagged)}


def empulse_by_row(path: Path, seed: int) -> dict[str, float]:
    from empulse.models import CSBoostClassifier, CSLogitClassifier

    X, X_test, y, y_test = halves(path, seed)
    encoder = TableEncoder(types=dict.fromkeys(COSTS, "ignore")).fit(X)
    costs = {name: X[name].to_numpy(float) for name in COSTS}
    found = {}
    for name, model in {"CSBoost": CSBoostClassifier(), "CSLogit": CSLogitClassifier()}.items():
        model.fit(encoder.transform(X), y.to_numpy(), **costs)
        flagged = model.predict(encoder.transform(X_test)).astype(int)
        found[name] = over_best_constant(row_costs(X_test, y_test), flagged)
    return found


def catboost_probabilities(path: Path, seed: int) -> list[list[float]]:
    """The mean of five models, each stopped early on its own fold."""
    from catboost import CatBoostClassifier

    X, X_test, y, _ = halves(path, seed)
    text = X.select_dtypes(exclude="number").columns.tolist()
    settings = {"cat_features": text, "thread_count": 1, "allow_writing_files": False}
    probabilities = [
        CatBoostClassifier(**settings, random_seed=seed, verbose=False)
        .fit(X.iloc[a], y.iloc[a], eval_set=(X.iloc[b], y.iloc[b]), early_stopping_rounds=100)
        .predict_proba(X_test)
        for a, b in StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y)
    ]
    return np.mean(probabilities, axis=0).tolist()


def class_tables(y: pd.Series) -> dict[str, list[np.ndarray]]:
    """Three kinds of cost table, each with a row for an action and a column for a class."""
    shares = y.value_counts(normalize=True).sort_index().to_numpy()
    wrong = 1 - np.eye(len(shares))
    rng = np.random.default_rng(0)
    random = [wrong * rng.uniform(1, 10, wrong.shape) for _ in range(RANDOM_TABLES)]
    return {
        "equal": [wrong],
        "rare is dear": [wrong / shares],
        "random": random,
        "random, or refer": [np.vstack([costs, np.full(len(shares), 1.5)]) for costs in random],
    }


def class_costs(path: Path, seed: int, decide: Callable) -> dict[str, float]:
    """The test cost of ``decide(table)`` for each kind of table, and their mean."""
    X, X_test, y, y_test = halves(path, seed)
    column, new = np.searchsorted(np.unique(y), y_test), new_rows(X, X_test)
    on_all, on_new = {}, {}
    for kind, tables in class_tables(y).items():
        decided = [(costs.T[column], decide(costs)) for costs in tables]
        on_all[kind] = np.mean([over_best_constant(c, actions) for c, actions in decided])
        on_new[kind] = np.mean([over_best_constant(c[new], actions[new]) for c, actions in decided])
    return on_all | {"mean": np.mean([*on_all.values()]), "new rows": np.mean([*on_new.values()])}


def catboost_by_class(path: Path, seed: int, probabilities: np.ndarray) -> dict[str, float]:
    return class_costs(path, seed, lambda costs: (probabilities @ costs.T).argmin(axis=1))


def ours_by_class(path: Path, seed: int) -> dict[str, float]:
    X, X_test, y, _ = halves(path, seed)
    classes = np.unique(y)
    model = CostSpanClassifier(random_state=seed, n_jobs=1).fit(X, y)

    def decide(costs: np.ndarray) -> np.ndarray:
        named = {action: dict(zip(classes, row, strict=True)) for action, row in enumerate(costs)}
        return model.with_costs(cost_table=named).predict(X_test)

    return class_costs(path, seed, decide)


def quietly(unit, path: Path, seed: int) -> dict[str, float]:
    with warnings.catch_warnings(action="ignore"):
        return unit(path, seed)


def summary(title: str, calls: list[tuple[Path, int]], results: list[dict[str, float]]) -> str:
    """Each table's mean over the splits, then the mean over tables with its spread over splits."""
    index = pd.MultiIndex.from_tuples([(path.name.split(".")[0], seed) for path, seed in calls])
    costs = pd.DataFrame(results, index)
    rows = [[name, *means] for name, means in costs.groupby(level=0).mean().iterrows()]
    overall = [mean_and_margin(costs[column].groupby(level=1).mean()) for column in costs]
    return table(title, ["table", *costs], [*rows, ["mean", *overall]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), help="one for each split")
    parser.add_argument("--out", type=Path, default=Path("runs"), help="for the rivals' results")
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()

    def calls_for(folder: str) -> list[tuple[Path, int]]:
        paths = sorted((args.data / folder).glob("*.csv*"))
        return [(path, seed) for seed in args.seeds for path in paths]

    def ours(unit, calls: list[tuple[Path, int]]) -> list[dict[str, float]]:
        return Parallel(args.jobs)(delayed(quietly)(unit, *call) for call in calls)

    calls = calls_for("rowcosts")
    alternatives = harness.run_all(empulse_by_row, calls, args)
    results = [a | b for a, b in zip(ours(ours_by_row, calls), alternatives, strict=True)]
    print(summary("Costs by row", calls, results))

    calls = calls_for("multiclass")
    probabilities = harness.run_all(catboost_probabilities, calls, args)
    alternatives = [
        catboost_by_class(*call, np.array(p)) for call, p in zip(calls, probabilities, strict=True)
    ]
    print(summary("Several classes: costspan", calls, ours(ours_by_class, calls)))
    print(summary("Several classes: bagged CatBoost", calls, alternatives))


if __name__ == "__main__":
    main()
