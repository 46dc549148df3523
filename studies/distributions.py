"""Liu and Zhou's experiment with cost distributions: their section 6.3."""

from pathlib import Path

import numpy as np
from scipy import stats

from costspan import CISVM, CODIS, CSSVM, CostSpan
from costspan.metrics.comparison import Tally, verdict
from studies import data, harness
from studies.fits import SharedFits
from studies.harness import mean_and_margin, table

UNIFORM = [(1, 3), (1, 6), (1, 11), (5, 7), (5, 10), (5, 15)]
NORMAL = [(5, 0.5), (5, 1), (5, 2), (10, 1), (10, 2), (10, 4), (20, 1), (20, 2), (20, 4)]
DISTRIBUTIONS = {f"U({a}, {b})": stats.uniform(a, b - a) for a, b in UNIFORM} | {
    f"N({a}, {b})": stats.norm(a, b) for a, b in NORMAL
}


def distribution_task(name: str, folder: Path | None, seed: int, most: int | None) -> dict:
    """Cost per row at the expected cost: SVM, CSSVM and CODIS by distribution, and CISVM once."""
    dataset = data.load(name, folder)
    fits = SharedFits(
        dataset.hold_out(dataset.second, dataset.balanced_subset(most, seed), seed), seed
    )
    costs = []
    for distribution in DISTRIBUTIONS.values():
        mean = round(CostSpan(distribution).fn.centre, 4)
        codis = fits.of(CODIS(fn_cost=distribution, **fits.settings))
        found = [fits.cost_blind(mean), fits.errors(CSSVM, mean, mean), codis]
        costs.append(np.dot(found, [mean, 1]).tolist())
    return {"costs": costs, "CISVM": np.dot(fits.errors(CISVM, 15, 10), [10, 1])}


def summary(costs: np.ndarray, cisvm: np.ndarray) -> list[str]:
    """``costs`` is indexed by method, distribution, task and repetition."""
    _, cssvm, codis = costs

    def line(label: str, k: int | slice) -> list:
        a, b, c = (method[k].mean() for method in costs)
        cases = [method[k].reshape(-1, costs.shape[-1]) for method in costs]
        tallies = [Tally.of(map(verdict, cases[2], other)) for other in (cases[1], cases[0])]
        return [label, a, b, c, c / b, (a - c) / (a - b) - 1 if a != b else "undefined", *tallies]

    ratios = codis.mean(axis=(0, 2)) / cssvm.mean(axis=(0, 2))
    totals = costs.mean(axis=(1, 3))
    resampled = totals[
        :, np.random.default_rng(0).integers(len(ratios), size=(2000, len(ratios)))
    ].mean(axis=2)
    extra = np.quantile(
        (resampled[0] - resampled[2]) / (resampled[0] - resampled[1]) - 1, [0.025, 0.975]
    )
    normal = codis[list(DISTRIBUTIONS).index("N(10, 2)")]
    return [
        table(
            "Table 6: cost per row; extra is (SVM - CODIS)/(SVM - CSSVM) - 1; "
            "wins/ties/losses of CODIS",
            [
                "distribution",
                "SVM",
                "CSSVM",
                "CODIS",
                "CODIS/CSSVM",
                "extra",
                "against CSSVM",
                "against SVM",
            ],
            [*(line(label, k) for k, label in enumerate(DISTRIBUTIONS)), line("all", slice(None))],
        ),
        table(
            "Uncertainty over data sets (95%), and CODIS at N(10, 2) against CISVM at 5 to 15",
            ["figure", "value"],
            [
                ["CODIS/CSSVM", mean_and_margin(np.resize(ratios, max(len(ratios), 2)))],
                ["extra, by bootstrap", f"{extra[0]:.3f} to {extra[1]:.3f}"],
                ["CODIS, CISVM: cost per row", f"{normal.mean():.3f}, {cisvm.mean():.3f}"],
                ["CODIS against CISVM", Tally.of(map(verdict, normal, cisvm))],
            ],
        ),
    ]


def main() -> None:
    parser = harness.parser(__doc__, data.LIU_ZHOU)
    parser.add_argument("--per-class", type=int, help="the most rows of each class, for a trial")
    args = harness.parse(parser)
    calls = [
        (n, args.data, seed, args.per_class) for seed in range(args.repetitions) for n in args.sets
    ]
    results, shape = (
        harness.run_all(distribution_task, calls, args),
        (args.repetitions, len(args.sets)),
    )
    costs = np.reshape([r["costs"] for r in results], (*shape, len(DISTRIBUTIONS), 3)).T
    cisvm = np.reshape([r["CISVM"] for r in results], shape).T
    harness.publish(args, "distributions", *summary(costs, cisvm))


if __name__ == "__main__":
    main()
