"""What ranking by value earns under a capacity."""

import warnings

import numpy as np
import pandas as pd

from benchmarks.timing import options
from costspan import CostSpanClassifier, estimate_cost
from studies.harness import mean_and_margin, table

PLACES = 150
CHURN = {
    "cost_table": {
        "call": {1: "offer + (1 - works) * 12 * MonthlyCharges", 0: "offer"},
        "skip": {1: "12 * MonthlyCharges", 0: 0},
    },
    "unknowns": {"offer": (20, 40), "works": (0.2, 0.4)},
    "capacity": {"call": PLACES},
}


def customers(count: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(count, 9)).round(3)).add_prefix("x")
    X["MonthlyCharges"] = rng.uniform(20, 120, count).round(2)
    return X, (X["x0"] + rng.logistic(size=count) > 1.5).to_numpy(int)


def earnings(X: pd.DataFrame, y: np.ndarray, seed: int) -> tuple[float, float]:
    """On held-out rows at the central costs: from our calls, and from calling the likeliest."""
    model = CostSpanClassifier(**CHURN, random_state=seed)
    held_out = estimate_cost(model, X, y, random_state=seed).predictions
    earned = 0.3 * 12 * X["MonthlyCharges"] * y - 30
    likeliest = held_out["probability"].nlargest(PLACES).index
    return earned[held_out["prediction"] == "call"].sum(), earned[likeliest].sum()


def main() -> None:
    args = options(__doc__, ["telco-churn"])
    warnings.simplefilter("ignore")
    if args.data is None:
        X, y = customers(args.rows)
    else:
        X = pd.read_csv(args.data / f"{args.sets[0]}.csv")
        y = X.pop("class").to_numpy()
    ours, likeliest = np.transpose([earnings(X, y, seed) for seed in range(args.repeats)])
    line = [*(mean_and_margin(v, 0) for v in (ours, likeliest)), mean_and_margin(ours / likeliest)]
    print(table(f"Earned by {PLACES} calls", ["by value", "the likeliest", "ratio"], [line]))


if __name__ == "__main__":
    main()
