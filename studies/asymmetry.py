"""Bach, Heckerman and Horvitz's table of discrepancies, and their population figures."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from costspan import CSSVM, AsymmetryPathClassifier, asymmetry_roc, svm_path
from costspan.theory import GaussianMixture, Population, extreme, gaussian
from studies import data, harness
from studies.harness import errors, mean_and_margin, table

SETS = ["diabetes", "breast-w", "ionosphere", "liver", "ringnorm", "twonorm", "adult"]
GRID = np.arange(1, 100) / 100
POPULATIONS = {
    "wider positives": Population(
        gaussian([1, 0.5], [[2, 0.3], [0.3, 1]]), gaussian([0, 0], np.diag([1, 0.5])), 0.4
    ),
    "crossed covariances": Population(
        gaussian([1.5, 1.5], np.diag([3, 0.2])), gaussian([0, 0], np.diag([0.2, 3]))
    ),
    "mixtures": Population(
        GaussianMixture([[1, 0.5], [2, -1]], [[[2, 0.3], [0.3, 1]], np.eye(2) / 2], [0.3, 0.7]),
        GaussianMixture([[0, 0], [-1, 1]], [np.diag([1, 0.5]), np.diag([0.4, 1.2])], [0.6, 0.4]),
        0.4,
    ),
}


def discrepancy(name: str, folder: Path | None, seed: int, most: int) -> list[float]:
    """At the asymmetry where varying everything gains most in 10-fold validation: that asymmetry,
    two validation costs and three test costs, in the slides' unit."""
    dataset = data.load(name, folder)
    X, y, X_test, y_test = dataset.hold_out(dataset.second, dataset.subset(most, seed), seed)
    settings = {"random_state": seed, "n_jobs": 1}
    total = 2 * CSSVM(kernel="linear", **settings).fit(X, y).C_
    roc = asymmetry_roc(X, y, total=total, asymmetries=GRID, cv=10, **settings)
    one = GRID * roc.asymmetry_curve.misses + (1 - GRID) * roc.asymmetry_curve.alarms
    choices = [roc.best_training(asymmetry) for asymmetry in GRID]
    k = int(np.argmax(one - [choice.cost for choice in choices]))
    own, best, path = GRID[k], choices[k], svm_path(X, y, total=total, n_jobs=1)
    guarded = AsymmetryPathClassifier(
        fn_cost=own, fp_cost=1 - own, C=total * min(own, 1 - own), cv=10, **settings
    )
    tested = [
        path.decision_function(X_test, own) > 0,
        path.decision_function(X_test, best.asymmetry).round(6) + best.shift >= 0,
        guarded.fit(X, y).predict(X_test),
    ]
    costs = [one[k], best.cost, *(np.dot(errors(y_test, f), [own, 1 - own]) for f in tested)]
    return [own, *(200 * cost for cost in costs)]


def population_figure(path: Path) -> None:
    asymmetries = 1 / (1 + np.exp(np.linspace(7, -7, 141)))
    figure = Figure(figsize=(12, 7), layout="constrained")
    for (top, bottom), (name, population) in zip(
        figure.subplots(2, 3).T, POPULATIONS.items(), strict=True
    ):
        w, b = population.classifier(0.5, "erf")
        top.plot(
            *np.transpose([population.rates(w, b + s) for s in np.linspace(-15, 15, 200)]),
            "k:",
            label="intercept varied",
        )
        for loss in ("square", "erf"):
            ends = ", ".join(f"{extreme(population, loss, end).A:.2f}" for end in (0, 1))
            top.plot(*population.roc(asymmetries, loss), label=f"{loss} loss (A = {ends})")
            bottom.plot(asymmetries, [population.testing_asymmetry(a, loss) for a in asymmetries])
        bottom.plot([0, 1], [0, 1], "k:")
        top.set(title=name, xlabel="false positive rate", ylabel="true positive rate")
        bottom.set(xlabel="training asymmetry", ylabel="testing asymmetry")
        top.legend(fontsize="small", loc="lower right")
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = harness.parser(__doc__, SETS)
    parser.add_argument("--rows", type=int, default=3000, help="the most rows of each set")
    args = harness.parse(parser)
    calls = [(n, args.data, seed, args.rows) for n in args.sets for seed in range(args.repetitions)]
    results = np.reshape(harness.run_all(discrepancy, calls, args), (len(args.sets), -1, 6))
    header = [
        "set",
        "median asymmetry",
        "validation, one",
        "validation, all",
        "test, one",
        "test, all",
        "test, guarded",
        "test gain of all",
    ]
    rows = [
        [
            name,
            f"{np.median(r[:, 0]):.2f}",
            *(f"{c:.1f}" for c in r[:, 1:].mean(axis=0)),
            mean_and_margin(r[:, 3] - r[:, 4], 1),
        ]
        for name, r in zip(args.sets, results, strict=True)
    ]
    harness.publish(
        args,
        "asymmetry",
        table("Cost times 100, with C+ + C- = 2 (95% interval over repetitions)", header, rows),
    )
    population_figure(args.out / "asymmetry.png")


if __name__ == "__main__":
    main()
