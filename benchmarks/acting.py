"""Effects, costs and calibration after acting with a control group, where the truth is known."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from benchmarks.simulated import settings
from costspan import (
    Budget,
    Capacity,
    CostSpanClassifier,
    CostThresholdClassifier,
    ScoreClassifier,
    estimate_cost,
    evaluate,
)
from studies import harness

MONTH = 4000
LATER_MONTHS = 10
CALLS = {
    "skip": {1: "12 * fee", 0: 0},
    "call": {1: "60 + (1 - works) * 12 * fee", 0: 60},
}
TWO_OFFERS = CALLS | {"mail": {1: "8 + 0.9 * 12 * fee", 0: 8}}
LOANS = {"approve": {1: "0.6 * 30 * fee", 0: 0}, "refuse": {1: 0, 0: "0.15 * 30 * fee"}}


@dataclass(frozen=True)
class World:
    """A job, and the share of the rows of class 1 that each action turns into class 0."""

    table: dict
    keeps: dict = field(default_factory=dict)
    limits: list | None = None
    control: float = 0.1

    @property
    def observed_under(self):
        return next(iter(self.table))

    def model(self, kind):
        unknowns = {"works": (0.2, 0.4)} if "call" in self.table else None
        terms = {"cost_table": self.table, "unknowns": unknowns, "limits": self.limits}
        terms |= {"volume": MONTH, "observed_under": self.observed_under, "n_jobs": 1}
        if kind == "default":
            return CostSpanClassifier(**terms)
        if kind == "officer":
            return ScoreClassifier("judgement", calibrate=False, **terms)
        return CostThresholdClassifier(LogisticRegression(max_iter=500), **terms)

    def true_cost(self, model):
        """The expected cost per row of the model's decisions, month by month, on new rows."""
        costs = []
        for month in range(LATER_MONTHS):
            X, _, chances = customers([9, month])
            taken, fee = model.predict(X), X["fee"].to_numpy()
            kept = sum((taken == action) * share for action, share in self.keeps.items())
            spent = 60 * (taken == "call") + 8 * (taken == "mail")
            of_loans = 30 * fee * np.where(taken == "approve", 0.6 * chances, 0.15 * (1 - chances))
            costs.append(spent + 12 * fee * chances * (1 - kept) if self.keeps else of_loans)
        return np.mean(costs)


SPENDING = {"call": 60, "mail": 8}
WORLDS = {
    f"{name}, {keeps:.0%}": World(table, {"call": keeps} | others, limits)
    for name, table, others, limits in (
        ("one offer", CALLS, {}, None),
        ("a capacity", CALLS, {}, [Capacity("call", 400)]),
        ("two offers", TWO_OFFERS, {"mail": 0.1}, None),
        ("two offers and a budget", TWO_OFFERS, {"mail": 0.1}, [Budget(30_000, SPENDING)]),
    )
    for keeps in (0.0, 0.3, 0.6)
}
WORLDS["a capacity of 3 per team, 30%"] = World(
    CALLS, {"call": 0.3}, [Capacity("call", 3, per="team")]
)
WORLDS["approved loans"] = World(LOANS, control=0.05)
WITH_DEFAULT = ("one offer, 60%", "a capacity, 30%", "two offers, 0%", "approved loans")


def customers(seed):
    """Features, labels and true probabilities. Those also depend on a column that is not given."""
    rng = np.random.default_rng(seed)
    a, b, unrecorded = rng.normal(size=(3, MONTH))
    X = pl.DataFrame({"a": a, "b": b, "fee": rng.uniform(20, 110, MONTH).round(2)})
    X = X.with_columns(team=rng.integers(100, size=MONTH))
    chances = expit(-1.5 + 1.2 * a - 0.7 * b + 0.8 * unrecorded)
    return X, (rng.random(MONTH) < chances).astype(int), chances


def one_month(name, kind, seed):
    """Train, decide with a control group, act, evaluate, and train again on that month alone."""
    world, rng = WORLDS[name], np.random.default_rng([2, seed])
    model = world.model(kind).fit(*customers([0, seed])[:2])
    X, y, chances = customers([1, seed])
    if world.keeps:
        decided = model.decide(X, control=world.control, random_state=seed)
        kept = sum((decided["prediction"] == k).to_numpy() * v for k, v in world.keeps.items())
        labels = np.where(rng.random(MONTH) < kept, 0, y)
    else:  # Loan officers decide, who see more than is recorded.
        seen = X.with_columns(judgement=chances)
        decided = (
            world.model("officer").fit(seen).decide(seen, control=world.control, random_state=seed)
        )
        labels = np.where(decided["prediction"] == "approve", y, np.nan)
    past = {name: decided[name] for name in ("chance", "recommended")}
    past["taken"] = decided["prediction"]

    def covers(estimate, fitted):
        at = estimate.at({"works": world.keeps["call"]} if world.keeps else {})
        return bool(at.ci[0] <= world.true_cost(fitted) <= at.ci[1])

    estimate = evaluate(model, X, labels, **past)
    retrained = world.model(kind).fit(X, labels, **past)
    is_labelled = labels == labels
    naive = world.model(kind).fit(X.filter(is_labelled), labels[is_labelled])
    later, _, truth = customers([9, 0])
    effects = [own for own in estimate.basis.effects if own.label == 1 and own.low is not None]
    return {
        "effect": [bool(own.low <= world.keeps[own.action] <= own.high) for own in effects],
        "differs": [own.differs for own in effects if own.differs is not None],
        "cost": covers(estimate, model),
        "cost after refitting": covers(estimate_cost(retrained, X, labels, **past), retrained),
        "share": retrained.predict_proba(later)[:, 1].mean() / truth.mean(),
        "naive share": naive.predict_proba(later)[:, 1].mean() / truth.mean(),
    }


def main() -> None:
    args = harness.parse(harness.parser(__doc__, list(WORLDS), repetitions=120))
    lines = []
    for name, kind, count in settings(args, WITH_DEFAULT, fewer_by=4):
        found = harness.run_all(one_month, [(name, kind, seed) for seed in range(count)], args)
        pooled = [np.hstack([run[key] for run in found]) for key in found[0]]
        lines.append([name, kind, count, *(own.mean() if len(own) else "" for own in pooled)])
    header = ["world", "model", "months", *found[0]]
    harness.publish(args, "acting", harness.table("Coverage and calibration", header, lines))


if __name__ == "__main__":
    main()
