"""On generated data whose truth is known: the distance from the Bayes rule, and regret."""

import numpy as np
from scipy.special import expit

from costspan import CostSpan, CostSpanClassifier
from studies import harness
from studies.harness import table

SPAN = CostSpan((2, 30))
CRITERIA = ("expected", "worst", "regret")


def population(rows, seed):
    """Rows, labels, and each row's true chance of being positive."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 6))
    chance = expit(1.5 * X[:, 0] + X[:, 1] * X[:, 2] - np.abs(X[:, 3]) - 0.7)
    return X, rng.random(rows) < chance, chance


def true_errors(flagged, chance):
    return np.array([np.mean(chance * ~flagged), np.mean((1 - chance) * flagged)])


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
    args = harness.parse(harness.parser(__doc__, [], repetitions=3))
    sizes = (300,) if args.quick else (300, 1000, 4000, 20_000, 100_000)
    growth = np.reshape(
        harness.run_all(growth_run, [(n, s) for n in sizes for s in range(args.repetitions)], args),
        (len(sizes), -1, 4),
    )
    harness.publish(
        args,
        "honesty",
        table(
            "fn_cost from 2 to 30, mean of the runs",
            ["rows", "cost over Bayes", *(f"worst regret, {c}" for c in CRITERIA)],
            [[n, *found] for n, found in zip(sizes, growth.mean(axis=1), strict=True)],
        ),
    )


if __name__ == "__main__":
    main()
