"""How often the first reason is that of exact Shapley values, and the time beside SHAP's.

The exact values are against many real training rows, which the model's own background stands for.
"""

import time
import warnings
from math import comb

import numpy as np
import pandas as pd
from scipy.special import logit

from benchmarks.binary import halves
from benchmarks.capacity import customers
from benchmarks.timing import options
from costspan import CostSpanClassifier
from studies.harness import table

MOST_COLUMNS = 10
EXPLAINED, BACKGROUND = 100, 1000
TIMED, TIMED_FOR_RIVAL, RIVALS_BACKGROUND = 1000, 20, 100


class AsNumbers:
    """A frame's cells as numbers, and the model's log odds as a function of those."""

    def __init__(self, model: CostSpanClassifier, X: pd.DataFrame) -> None:
        self.model, self.X = model, X
        self.texts = {
            name: pd.Index(X[name].unique())
            for name in X
            if not pd.api.types.is_numeric_dtype(X[name])
        }

    def of(self, rows: pd.DataFrame) -> np.ndarray:
        places = {name: known.get_indexer(rows[name]) for name, known in self.texts.items()}
        return rows.assign(**places).to_numpy(float)

    def log_odds(self, cells: np.ndarray) -> np.ndarray:
        rows = pd.DataFrame(cells, columns=self.X.columns)
        texts = {name: known[rows[name].astype(int)] for name, known in self.texts.items()}
        return logit(self.model.predict_proba(rows.assign(**texts))[:, 1])


def exact_values(numbers: AsNumbers, row: np.ndarray, background: np.ndarray) -> np.ndarray:
    width = len(row)
    coalitions = np.arange(2**width)
    members = (coalitions[:, None] >> np.arange(width)) & 1
    mixed = np.where(members[:, None], row, background).reshape(-1, width)
    worth = numbers.log_odds(mixed).reshape(len(members), -1).mean(axis=1)
    values = []
    for column in range(width):
        without = coalitions[members[:, column] == 0]
        weights = [1 / (width * comb(width - 1, size)) for size in members[without].sum(axis=1)]
        values.append(weights @ (worth[without + 2**column] - worth[without]))
    return np.array(values)


def agreement(model: CostSpanClassifier, X: pd.DataFrame, new: pd.DataFrame) -> list[float]:
    """The share of first reasons that agree, and the contributions' relative error."""
    numbers, new = AsNumbers(model, pd.concat([X, new])), new[:EXPLAINED]
    background = numbers.of(X[:BACKGROUND])
    exact = np.array([exact_values(numbers, row, background) for row in numbers.of(new)])
    decided = model.decide(new, reasons=1)
    pushes = exact * np.where(decided["prediction"] == 1, 1, -1)[:, None]
    first = np.where(pushes.max(axis=1) > 0, X.columns[pushes.argmax(axis=1)], "")
    ours = decided["reason_1"].fillna("").str.partition(" = ")[0]
    error = model.explain(new)[X.columns].to_numpy() - exact
    return [float((ours == first).mean()), float(np.linalg.norm(error) / np.linalg.norm(exact))]


def seconds_per_row(model: CostSpanClassifier, X: pd.DataFrame, new: pd.DataFrame) -> list[float]:
    import shap

    numbers = AsNumbers(model, pd.concat([X, new]))
    rival = shap.KernelExplainer(numbers.log_odds, numbers.of(X[:RIVALS_BACKGROUND]))
    model.decide(new[:1], reasons=3)
    start = time.perf_counter()
    model.decide(new[:TIMED], reasons=3)
    middle = time.perf_counter()
    rival.shap_values(numbers.of(new[:TIMED_FOR_RIVAL]), silent=True)
    ours, theirs = (middle - start) / len(new[:TIMED]), time.perf_counter() - middle
    return [ours, theirs / TIMED_FOR_RIVAL, theirs / TIMED_FOR_RIVAL / ours]


def main() -> None:
    args = options(__doc__, ["stroke", "give-me-some-credit", "amazon-access", "telco-churn"])
    warnings.simplefilter("ignore")
    for name in args.sets if args.data else ["generated"]:
        if args.data is None:
            X, y = customers(args.rows)
            new = customers(args.rows + TIMED)[0][-TIMED:]
        else:
            X, new, y, _ = halves(next(args.data.glob(f"{name}.csv*")), seed=0)
        odds = (1 - y.mean()) / y.mean()
        model = CostSpanClassifier(fn_cost=odds, n_jobs=args.jobs).fit(X, y)
        if X.shape[1] <= MOST_COLUMNS:
            header = ["first reason agrees", "relative error"]
            print(table(name, header, [agreement(model, X, new)]), flush=True)
        else:
            header = ["ours, s a row", "KernelExplainer", "ratio"]
            print(table(name, header, [seconds_per_row(model, X, new)]), flush=True)


if __name__ == "__main__":
    main()
