"""Liu and Zhou's experiment with cost intervals: their Tables 2 to 5 and Figure 4."""

from itertools import combinations
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from costspan import CISVM, CSSVM, CostSpanClassifier
from costspan.metrics.comparison import Tally, significantly_best, verdict
from studies import data, harness
from studies.fits import SharedFits
from studies.harness import errors, mean_and_margin, table

# Table 1, by the widths that Table 5 gives its groups.
WIDTHS = {
    3: [(low, low + 2) for low in range(1, 29, 3)],
    5: [(low, low + 4) for low in range(1, 27, 5)],
    10: [(1, 11), (5, 15), (10, 20), (15, 25), (20, 30)],
    15: [(1, 16), (5, 20), (10, 25), (15, 30)],
}
INTERVALS = [interval for group in WIDTHS.values() for interval in group]
PAPERS = ["SVM", "CSMIN", "CSMEAN", "CSMAX", "CISVM"]
METHODS = [*PAPERS, "flag-all", "default"]
POINTS = ["P1", "P2", "P3", "P4", "P5"]


def interval_task(
    name: str, folder: Path | None, variant: int, seed: int, most: int | None
) -> list:
    """Misses and false alarms by interval and method. Variant 1 has the first class negative."""
    dataset = data.load(name, folder)
    y = dataset.second if variant == 1 else ~dataset.second
    fits = SharedFits(dataset.hold_out(y, dataset.balanced_subset(most, seed), seed), seed)
    default = CostSpanClassifier(random_state=seed, n_jobs=1).fit(fits.X, fits.y)
    break_even = default.break_even_ratio(fits.X_test)
    return [
        [
            fits.cost_blind(mean),
            *(fits.errors(CSSVM, cost, mean) for cost in (low, mean, high)),
            fits.errors(CISVM, high, mean),
            errors(fits.y_test, np.ones_like(fits.y_test)),
            errors(fits.y_test, mean > break_even),
        ]
        for low, high in INTERVALS
        for mean in [(low + high) / 2]
    ]


def costs_of(results: np.ndarray) -> dict[str, np.ndarray]:
    """For each method, cost per row by task, interval, test point and repetition."""
    true_costs = np.linspace(*np.transpose(INTERVALS), 5, axis=1)
    misses, alarms = results.transpose(4, 3, 1, 2, 0)[:, :, :, :, None]
    return dict(zip(METHODS, true_costs[..., None] * misses + alarms, strict=True))


def verdicts(costs: dict, first: str, second: str) -> np.ndarray:
    shape = costs[first].shape[:-1]
    return np.reshape(
        [verdict(costs[first][k], costs[second][k]) for k in np.ndindex(shape)], shape
    )


def marked(outcomes: np.ndarray) -> str:
    tally = Tally.of(outcomes.ravel())
    return f"{tally}" + (
        "" if tally.sign_test >= 0.05 else " +" if tally.wins > tally.losses else " -"
    )


def summary(costs: dict, tasks: list[str]) -> list[str]:
    pairs = [(b, a) for a, b in combinations(PAPERS, 2)] + [("default", m) for m in METHODS[:-1]]
    tests = {pair: verdicts(costs, *pair) for pair in pairs}
    best = np.zeros((*costs["SVM"].shape[:-1], len(PAPERS)), int)
    for k in np.ndindex(best.shape[:-1]):
        best[k] = np.isin(PAPERS, significantly_best({m: costs[m][k] for m in PAPERS}))
    middle = {m: costs[m][:, :, 2].mean(axis=(1, 2)) for m in METHODS}
    means, widths = (
        np.mean(INTERVALS, axis=1),
        np.repeat(list(WIDTHS), [*map(len, WIDTHS.values())]),
    )
    example = INTERVALS.index((5, 15))
    return [
        table(
            "Cost per row, and at P3 over CSMEAN's (95% interval over data sets)",
            ["method", *POINTS, "over CSMEAN"],
            [
                [m, *costs[m].mean(axis=(0, 1, 3)).tolist(), _over(middle[m], middle["CSMEAN"])]
                for m in METHODS
            ],
        ),
        table(
            "Table 2: wins, ties and losses by t-test; + and - mark a significant sign test",
            ["method", "against", *POINTS, "all"],
            [
                [*pair, *(marked(v[..., p]) for p in range(5)), marked(v)]
                for pair, v in tests.items()
            ],
        ),
        table(
            "Table 3: cost per row for the interval 5 to 15 at P3",
            ["task", *METHODS],
            [
                [task, *(costs[m][t, example, 2].mean() for m in METHODS)]
                for t, task in enumerate(tasks)
                if t % 2 == 0
            ],
        ),
        table(
            "Table 4: significantly best performances among the paper's methods",
            ["cases", *PAPERS],
            [
                *([point, *best[:, :, p].sum(axis=(0, 1))] for p, point in enumerate(POINTS)),
                *(
                    [f"{a} to {b}", *best[:, i].sum(axis=(0, 1))]
                    for i, (a, b) in enumerate(INTERVALS)
                ),
                ["all", *best.sum(axis=(0, 1, 2))],
            ],
        ),
        table(
            "Table 5: CISVM's wins, ties and losses by the interval's mean and width",
            ["mean", "against", *(f"width {width}" for width in WIDTHS)],
            [
                [f"{low} to {low + 10}", other]
                + [
                    marked(
                        tests["CISVM", other][
                            :, (low < means) & (means <= low + 10) & (widths == w)
                        ]
                    )
                    for w in WIDTHS
                ]
                for low in (0, 10, 20)
                for other in PAPERS[1:4]
            ],
        ),
    ]


def _over(costs: np.ndarray, reference: np.ndarray) -> str:
    """The ratio of the means. A set's two tasks share rows, so the set is the unit."""
    by_task = 1 + (costs - reference) / reference.mean()
    by_set = by_task.reshape(-1, 2).mean(axis=1)
    return mean_and_margin(by_set if len(by_set) > 1 else by_task)


def figure_4(costs: dict, tasks: list[str], path: Path) -> None:
    shown = [task for task in ("heart-statlog1", "spect1", "spambase2") if task in tasks] or tasks[
        :1
    ]
    figure = Figure(figsize=(12, 3 * len(shown)), layout="constrained")
    for row, task in zip(
        figure.subplots(len(shown), 3, squeeze=False, sharey="row"), shown, strict=True
    ):
        for ax, point in zip(row, (0, 2, 4), strict=True):
            mean = {m: costs[m][tasks.index(task), :, point].mean(axis=-1) for m in METHODS}
            for method in METHODS[1:]:
                ax.plot(mean[method] / mean["SVM"], ".-", label=method, linewidth=1)
            ax.set_xticks(range(25), [f"{a}-{b}" for a, b in INTERVALS], rotation=90, size=7)
            ax.set(title=f"{task}, {POINTS[point]}", ylabel=None if point else "cost over SVM's")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = harness.parser(__doc__, data.LIU_ZHOU)
    parser.add_argument("--per-class", type=int, help="the most rows of each class, for a trial")
    args = harness.parse(parser)
    tasks = [(name, variant) for name in args.sets for variant in (1, 2)]
    calls = [
        (n, args.data, v, seed, args.per_class)
        for seed in range(args.repetitions)
        for n, v in tasks
    ]
    results = np.array(harness.run_all(interval_task, calls, args))
    costs = costs_of(results.reshape(args.repetitions, len(tasks), *results.shape[1:]))
    names = [f"{name}{variant}" for name, variant in tasks]
    harness.publish(args, "intervals", *summary(costs, names))
    figure_4(costs, names, args.out / "intervals.png")


if __name__ == "__main__":
    main()
