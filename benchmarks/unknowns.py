"""What uncertain costs add to the time of a fit and its estimate, and to the memory of deciding."""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from benchmarks.timing import isolated, options
from costspan import CostSpanClassifier, estimate_cost
from studies.harness import table

ROWS = 1_000_000
CHURN = {
    "call": {1: "offer + (1 - works) * months * charges", 0: "offer"},
    "write": {1: "stamp + (1 - reads * works) * months * charges", 0: "stamp"},
    "skip": {1: "months * charges", 0: 0},
}
UNKNOWNS = {
    "offer": (20, 40),
    "works": (0.2, 0.4),
    "months": (8, 16),
    "stamp": (4, 8),
    "reads": (0.2, 0.5),
}


def class_table(classes: np.ndarray, spread: float) -> dict:
    """An action for each class and one more, with a range in every cell that is an error."""
    rng = np.random.default_rng(0)

    def around(centre: float) -> tuple[float, float]:
        return centre * (1 - spread), centre * (1 + spread)

    costs = {
        action: {label: 0 if label == action else around(rng.uniform(2, 10)) for label in classes}
        for action in classes
    }
    return costs | {"refer": {label: around(rng.uniform(1, 2)) for label in classes}}


def seconds_for(model: CostSpanClassifier, X: pd.DataFrame, y: np.ndarray) -> float:
    start = time.perf_counter()
    estimate_cost(model.fit(X, y), X, y, n_jobs=model.n_jobs).as_dict()
    return time.perf_counter() - start


def decide_many(criterion: str) -> float:
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(ROWS, 9))).add_prefix("x")
    X["charges"] = rng.uniform(20, 120, ROWS)
    y = (X["x0"][:2000] + rng.logistic(size=2000) > 1.5).astype(int)
    model = CostSpanClassifier(cost_table=CHURN, unknowns=UNKNOWNS, criterion=criterion)
    return float(model.fit(X[:2000], y).decide(X)["depends_on_cost"].mean())


def main() -> None:
    args = options(__doc__, ["steel-plates"])
    warnings.simplefilter("ignore")
    if args.data is None:
        X, y = make_classification(args.rows, n_informative=6, n_classes=7, random_state=0)
    else:
        X = pd.read_csv(args.data / f"{args.sets[0]}.csv")
        y = X.pop("class").to_numpy()

    def model(spread: float, criterion: str = "expected") -> CostSpanClassifier:
        costs = class_table(np.unique(y), spread)
        return CostSpanClassifier(cost_table=costs, criterion=criterion, n_jobs=args.jobs)

    model(0).fit(X, y)  # Compiles.
    exact = seconds_for(model(0), X, y)
    times = {c: seconds_for(model(0.5, c), X, y) for c in ("expected", "worst", "regret")}
    lines = [
        [name, f"{t:.0f}", f"{t / exact:.2f}"] for name, t in ({"exact": exact} | times).items()
    ]
    print(table("Fit and estimate", ["costs", "seconds", "times exact"], lines))
    peak, depending = isolated(decide_many, "regret")
    print(f"Deciding {ROWS:,} rows peaks at {peak:.0f} MB; {depending:.0%} depend on the cost.")


if __name__ == "__main__":
    main()
