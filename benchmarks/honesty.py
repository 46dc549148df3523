"""On generated data whose truth is known: interval coverage, the Bayes rule, and regret."""

import numpy as np
from scipy.special import expit

from costspan import CostSpan, CostSpanClassifier, estimate_cost
from studies import harness
from studies.harness import table

SPAN = CostSpan((2, 30))
CRITERIA = ("expected", "worst", "regret")


def population(rows, seed, signal=1.0):
    """Rows, labels, and each row's true chance of being positive."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 6))
    chance = expit(signal * (1.5 * X[:, 0] + X[:, 1] * X[:, 2] - np.abs(X[:, 3]) + 0.8) - 1.5)
    return X, rng.random(rows) < chance, chance


def true_errors(flagged, chance):
    return np.array([np.mean(chance * ~flagged), np.mean((1 - chance) * flagged)])


def coverage_run(signal, cost, seed):
    X, y, _ = population(300, seed, signal)
    model = CostSpanClassifier(fn_cost=cost, n_jobs=1)
    estimate = estimate_cost(model, X, y, n_jobs=1)
    fresh, _, chance = population(10_000, 10**6 + seed, signal)
    truth = true_errors(model.fit(X, y).predict(fresh), chance) @ [cost, 1]
    rows, (low, high) = estimate.held_out, estimate.central.ci
    plain = (
        2
        * 1.96
        * estimate.span.central.per_row(rows.positive, rows.flagged).std(ddof=1)
        / np.sqrt(len(y))
    )
    return [float(low <= truth <= high), (high - low) / plain, float(estimate.beats_constant)]


def growth_run(rows, seed):
    """Central cost over the Bayes rule's, then the worst regret under each criterion."""
    model = CostSpanClassifier(fn_cost=(2, 30), n_jobs=1).fit(*population(rows, seed)[:2])
    fresh, _, chance = population(30_000, 10**6 + seed)

    def cost(flagged, costs):
        return costs.of_errors(*true_errors(flagged, chance))

    decided = [model.with_costs(criterion=criterion).predict(fresh) for criterion in CRITERIA]
    regrets = [
        max(cost(f, c) - cost(chance > c.threshold, c) for c in SPAN.corners) for f in decided
    ]
    return [
        cost(decided[0], SPAN.central) / cost(chance > SPAN.central.threshold, SPAN.central),
        *regrets,
    ]


def main() -> None:
    args = harness.parse(harness.parser(__doc__, [], repetitions=30))
    rows = []
    for signal, cost in ((0.0, 4), (0.0, 10), (1.0, 10)):
        runs = np.array(
            harness.run_all(
                coverage_run, [(signal, cost, s) for s in range(args.repetitions)], args
            )
        )
        rows.append(
            [
                "signal" if signal else "noise",
                cost,
                runs[:, 0].mean(),
                runs[:, 1].mean(),
                runs[:, 1].max(),
                runs[:, 2].mean(),
            ]
        )
    header = [
        "labels",
        "fn_cost",
        "coverage",
        "mean width over normal",
        "widest",
        "claims a saving",
    ]
    sizes = (300,) if args.quick else (300, 1000, 4000, 20_000, 100_000)
    growth = np.reshape(
        harness.run_all(growth_run, [(n, s) for n in sizes for s in range(3)], args), (-1, 3, 4)
    )
    harness.publish(
        args,
        "honesty",
        table("The 95% interval, on 300 rows", header, rows),
        table(
            "fn_cost from 2 to 30, mean of 3 runs",
            ["rows", "cost over Bayes", *(f"worst regret, {c}" for c in CRITERIA)],
            [[n, *found] for n, found in zip(sizes, growth.mean(axis=1), strict=True)],
        ),
    )


if __name__ == "__main__":
    main()
