"""Bach, Heckerman and Horvitz's table of discrepancies between one asymmetry and all of them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from costspan import CSSVM, AsymmetryPathClassifier, asymmetry_roc, svm_path
from studies import data, harness
from studies.harness import errors, mean_and_margin, table
from studies.populations import population_figure


class Printed(NamedTuple):
    asymmetry: float
    one: float
    all: float


SLIDES = {
    "diabetes": Printed(0.68, 41, 22),
    "breast-w": Printed(0.99, 0.9, 0.09),
    "ionosphere": Printed(0.82, 10, 4),
    "liver": Printed(0.32, 27, 23.8),
    "ringnorm": Printed(0.94, 6.3, 4.3),
    "twonorm": Printed(0.16, 15, 1.2),
    "adult": Printed(0.70, 12.8, 11.5),
}
GRID = np.arange(1, 100) / 100
UNIT = 200  # Costs are per 100 rows, with the two costs of error summing to 2.
LARGE, LARGE_REPETITIONS = 20_000, 3


class Validation:
    """Ten-fold costs at each asymmetry of the grid, with the total that is best for equal costs."""

    def __init__(self, X: np.ndarray, y: np.ndarray, seed: int) -> None:
        self.settings = {"random_state": seed, "n_jobs": 1}
        self.total = 2 * CSSVM(kernel="linear", **self.settings).fit(X, y).C_
        roc = asymmetry_roc(X, y, total=self.total, asymmetries=GRID, cv=10, **self.settings)
        self.choices = [roc.best_training(asymmetry) for asymmetry in GRID]
        curve = roc.asymmetry_curve
        self.one = UNIT * (GRID * curve.misses + (1 - GRID) * curve.alarms)
        self.all = UNIT * np.array([choice.cost for choice in self.choices])
        self.constant = UNIT * np.minimum(GRID * y.mean(), (1 - GRID) * (1 - y.mean()))


def whole_set(name: str, folder: Path | None, seed: int, most: int | None) -> list[list[float]]:
    """The slides' protocol: for each asymmetry, the costs of one, of all and of a constant rule."""
    dataset = data.load(name, folder)
    rows = dataset.subset(most, seed)
    X = dataset.encoder().fit_transform(dataset.frame[rows])
    costs = Validation(X, dataset.second[rows], seed)
    return np.column_stack([costs.one, costs.all, costs.constant]).tolist()


def discrepancy(name: str, folder: Path | None, seed: int, most: int | None) -> list[float]:
    """Where validation gains most: that asymmetry, two validation costs and three test costs."""
    dataset = data.load(name, folder)
    X, y, X_test, y_test = dataset.hold_out(dataset.second, dataset.subset(most, seed), seed)
    costs = Validation(X, y, seed)
    k = int(np.argmax(costs.one - costs.all))
    own, best, path = GRID[k], costs.choices[k], svm_path(X, y, total=costs.total, n_jobs=1)
    guarded = AsymmetryPathClassifier(
        fn_cost=own, fp_cost=1 - own, C=costs.total * min(own, 1 - own), cv=10, **costs.settings
    )
    decisions = [
        path.decision_function(X_test, own) > 0,
        path.decision_function(X_test, best.asymmetry).round(6) + best.shift >= 0,
        guarded.fit(X, y).predict(X_test),
    ]
    tested = [UNIT * np.dot(errors(y_test, flagged), [own, 1 - own]) for flagged in decisions]
    return [own, costs.one[k], costs.all[k], *tested]


def slides_table(results: dict[str, np.ndarray], folder: Path | None) -> str:
    """The slides do not say which class is positive, so each has its turn."""
    rows = []
    for name, costs in results.items():
        printed, labels = SLIDES[name], data.load(name, folder).labels
        for label, asymmetry in zip(
            labels, (1 - printed.asymmetry, printed.asymmetry), strict=True
        ):
            one, best, constant = costs[:, np.abs(GRID - asymmetry).argmin()].T
            ours = mean_and_margin(one, 2), mean_and_margin(best, 2), f"{constant.mean():.2f}"
            rows.append([name, len(costs), label, *(f"{value:g}" for value in printed), *ours])
    header = ["set", "repetitions", "positive", "asymmetry", "slides, one", "slides, all"]
    return table(
        "At the slides' asymmetries: ten-fold cost on the whole set",
        [*header, "one", "all", "constant rule"],
        rows,
    )


def held_out_table(results: dict[str, np.ndarray]) -> str:
    rows = [
        [
            name,
            f"{np.median(runs[:, 0]):.2f}",
            *(f"{cost:.1f}" for cost in runs[:, 1:].mean(axis=0)),
            mean_and_margin(runs[:, 3] - runs[:, 4], 1),
        ]
        for name, runs in results.items()
    ]
    costs = ["validation, one", "validation, all", "test, one", "test, all", "test, guarded"]
    return table(
        "At our most favourable asymmetry: chosen on two thirds, and tested on the rest",
        ["set", "median asymmetry", *costs, "test gain of all"],
        rows,
    )


def main() -> None:
    parser = harness.parser(__doc__, list(SLIDES))
    parser.add_argument("--rows", type=int, help="the most rows of each set, for a trial")
    args = harness.parse(parser)

    def repetitions(name: str) -> int:
        is_large = len(data.load(name, args.data).subset(args.rows, 0)) > LARGE
        return min(args.repetitions, LARGE_REPETITIONS) if is_large else args.repetitions

    calls = [
        (name, args.data, seed, args.rows)
        for name in args.sets
        for seed in range(repetitions(name))
    ]
    names = np.array([call[0] for call in calls])

    def by_set(results: list) -> dict[str, np.ndarray]:
        return {name: np.array(results)[names == name] for name in args.sets}

    harness.publish(
        args,
        "asymmetry",
        "Costs are per 100 rows, with the two costs of error summing to 2. Margins are 95% "
        "intervals over the repetitions.\n",
        slides_table(by_set(harness.run_all(whole_set, calls, args)), args.data),
        held_out_table(by_set(harness.run_all(discrepancy, calls, args))),
    )
    population_figure(args.out / "asymmetry.png")


if __name__ == "__main__":
    main()
