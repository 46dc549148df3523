"""How often the first reason is that of exact Shapley values, and the time beside SHAP's.

The exact values are against many real training rows that get the other action, which the model's
own background stands for. Generated jobs show whether the cause of a middle action is named first.
"""

import time
import warnings
from math import comb

import numpy as np
import pandas as pd
from scipy.special import logit, softmax

from benchmarks.binary import halves
from benchmarks.capacity import customers
from benchmarks.timing import options
from costspan import CostSpanClassifier
from studies.harness import table

MOST_COLUMNS = 10
EXPLAINED, BACKGROUND, OTHERS = 100, 1000, 100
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


def agreement(model: CostSpanClassifier, X: pd.DataFrame, new: pd.DataFrame) -> float:
    """The share of first reasons that agree."""
    numbers, new = AsNumbers(model, pd.concat([X, new])), new[:EXPLAINED]
    decided, actions = model.decide(new, reasons=1), model.predict(X)
    others = [numbers.of(X[actions == action][:OTHERS]) for action in (0, 1)]
    pairs = zip(numbers.of(new), decided["rather_than"], strict=True)
    pushes = np.array([exact_values(numbers, row, others[k]) * (1 - 2 * k) for row, k in pairs])
    first = np.where(pushes.max(axis=1) > 0, X.columns[pushes.argmax(axis=1)], "")
    return float((decided["reason_1"].fillna("").str.partition(" = ")[0] == first).mean())


def relative_error(model: CostSpanClassifier, X: pd.DataFrame, new: pd.DataFrame) -> float:
    """That of the contributions, which are measured from all of training."""
    numbers, new = AsNumbers(model, pd.concat([X, new])), new[:EXPLAINED]
    background = numbers.of(X[:BACKGROUND])
    exact = np.array([exact_values(numbers, row, background) for row in numbers.of(new)])
    error = model.explain(new)[X.columns].to_numpy() - exact
    return float(np.linalg.norm(error) / np.linalg.norm(exact))


def middle_action_reasons(classes: int, rows: int, seed: int) -> tuple[float, int]:
    """Of the rows that are watched only because of a rare sign, the share that have it named first.

    With three classes the sign points to the worst, and the other columns to the middle one.
    """
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows + 1000, 5)), columns=list("abcde"))
    X["sign"] = 1.0 * (rng.random(len(X)) < 0.15)
    usual = 1.2 * X["a"] + 0.6 * X["b"] - 2.5
    odds = [usual + 2 * X["sign"]] if classes == 2 else [usual, 3.5 * X["sign"] - 5]
    chances = softmax(np.column_stack([0 * usual, *odds]), axis=1)
    y = (rng.random((len(X), 1)) > chances.cumsum(axis=1)).sum(axis=1)
    costs = {"discharge": [0, 6, 12], "watch": [1, 1.5, 2], "admit": [4, 0, 0]}
    table = {action: dict(enumerate(line[:classes])) for action, line in costs.items()}
    model, new = CostSpanClassifier(cost_table=table).fit(X[:rows], y[:rows]), X[rows:]
    otherwise = model.predict(new.assign(sign=0.0))
    watched = new[(model.predict(new) == "watch") & (otherwise == "discharge")]
    first = model.decide(watched, reasons=1, rather_than="discharge")["reason_1"]
    return float((first == "sign = 1").mean()), len(watched)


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
    lines = []
    for classes in (2, 3):
        shares, counts = np.transpose([middle_action_reasons(classes, 4000, k) for k in range(5)])
        lines.append([classes, int(counts.sum()), np.average(shares, weights=counts)])
    print(table("A middle action", ["classes", "rows", "its cause comes first"], lines), flush=True)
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
            line = [agreement(model, X, new), relative_error(model, X, new)]
            print(table(name, header, [line]), flush=True)
        else:
            header = ["ours, s a row", "KernelExplainer", "ratio"]
            print(table(name, header, [seconds_per_row(model, X, new)]), flush=True)


if __name__ == "__main__":
    main()
