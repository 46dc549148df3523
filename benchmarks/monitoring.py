"""False alarms of ``monitor``, the planted changes that it finds, and its estimates' errors."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from benchmarks.binary import labelled
from benchmarks.timing import options
from costspan import CostSpanClassifier, CostThresholdClassifier, TableEncoder, evaluate
from studies.harness import table

HALVINGS = 100
FITS, MOST_ROWS, BATCHES, CHOSEN_COLUMNS = 5, 8000, (200, 1000, 8000), 6
GROUPS = ((50, 40), (8, 250), (500, 4))
AMOUNT_FROM = 50  # Different values.
TRAINING_ROWS, NEW_ROWS, SETS = 10_000, 10_000, 20
SHARES = {
    "30% to 10%": ([0.7, 0.3], [0.9, 0.1]),
    "30% to 50%": ([0.7, 0.3], [0.5, 0.5]),
    "10% to 20%": ([0.9, 0.1], [0.8, 0.2]),
    "three classes": ([0.6, 0.3, 0.1], [0.3, 0.4, 0.3]),
}


def watcher(X: pd.DataFrame, y: np.ndarray) -> CostThresholdClassifier:
    """Which columns shift does not depend on the classifier, so the quickest one will do."""
    return CostThresholdClassifier(DummyClassifier(), encoder=TableEncoder(), cv=2).fit(X, y)


def planted(new: pd.DataFrame, used: list[str]) -> dict[str, dict[str, pd.Series]]:
    """For each kind of change, every column that it can be made in, changed."""
    numbers = [name for name in used if pd.api.types.is_numeric_dtype(new[name])]
    amounts = [n for n in numbers if new[n].nunique() >= AMOUNT_FROM and new[n].median() >= 0]
    every_fifth = np.arange(len(new)) % 5 == 0
    return {
        "doubled": {name: 2 * new[name] for name in amounts},
        "new category": {n: new[n].mask(every_fifth, "new") for n in used if n not in numbers},
        "emptied": {name: new[name].where(np.zeros(len(new), bool)) for name in used},
    }


def on_table(path: Path) -> list[str]:
    X, y = labelled(path)
    quiet = 0
    for seed in range(HALVINGS):
        is_new = np.random.default_rng(seed).permutation(len(X)) % 2 == 0
        model, new = watcher(X[~is_new], y[~is_new]), X[is_new]
        quiet += not model.monitor(new).shifted
    line = [path.name.partition(".")[0], f"{quiet / HALVINGS:.0%}"]
    missed = []
    for kind, changes in planted(new, model.encoder_.features_).items():
        found = [n for n in changes if n in model.monitor(new.assign(**{n: changes[n]})).shifted]
        line.append(f"{len(found)} of {len(changes)}")
        missed += [f"{name} ({kind})" for name in changes if name not in found]
    return [*line, ", ".join(missed)]


def chosen_by(column: pd.Series) -> list[pd.Series]:
    """Masks of the rows on each side of a column's median, or of its commonest category."""
    if pd.api.types.is_numeric_dtype(column):
        return [column > column.median(), column <= column.median()]
    return [is_common := column == column.mode()[0], ~is_common]


def with_the_default(path: Path) -> list[object]:
    """The status of unchanged rows, and each estimate's error on rows chosen by one column."""
    X, y = labelled(path)
    steady, errors, holds = [], [], []
    for seed in range(FITS):
        rng = np.random.default_rng(seed)
        old, new = (half[:MOST_ROWS] for half in np.array_split(rng.permutation(len(X)), 2))
        model = CostSpanClassifier(fn_cost=(1 - y.mean()) / y.mean()).fit(X.iloc[old], y[old])
        for size in BATCHES:
            batches = np.array_split(new, max(len(new) // size, 1))[:4]
            steady += [model.monitor(X.iloc[own]).status == "steady" for own in batches]
        for name in rng.permutation(X.columns)[:CHOSEN_COLUMNS]:
            for own in (new[mask] for mask in chosen_by(X[name].iloc[new])):
                if min(len(own), len(new) - len(own)) >= len(new) / 5:
                    found, true = model.monitor(X.iloc[own]).estimates, y[own].mean()
                    errors.append((found["share_1"] - true).abs())
                    holds.append(found["share_1_low"][0] <= true <= found["share_1_high"][0])
    within = (np.array(errors) <= 0.03).mean(axis=0)
    name = path.name.partition(".")[0]
    return [name, len(steady), np.mean(steady), len(errors), within[0], np.mean(holds), within[1]]


def in_groups(groups: int, size: int, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Customers, with columns that are fixed for each, that vary around its own mean, or freely."""
    rng, customer = np.random.default_rng(seed), np.arange(groups).repeat(size)
    own, free = rng.normal(size=(3, groups))[:, customer], rng.normal(size=(2, len(customer)))
    region = rng.choice(list("abcde"), groups)[customer]
    X = pd.DataFrame({"age": own[0], "amount": own[1] + free[0], "hour": free[1], "region": region})
    return X, (X["age"] + X["amount"] + own[2] + rng.logistic(size=len(X)) > 2).to_numpy(), customer


def steady_in_groups(groups: int, size: int, seed: int) -> list[bool]:
    """Whether unchanged rows are steady with their groups and without, and a change is found."""
    X, y, customer = in_groups(groups, size, 2 * seed)
    model = CostThresholdClassifier(LogisticRegression(), fn_cost=3, encoder=TableEncoder())
    model.fit(X, y, groups=customer)
    new, _, customer = in_groups(groups, size, 2 * seed + 1)
    later = model.monitor(new.assign(hour=new["hour"] + 0.5), groups=customer)
    steady = [model.monitor(new, groups=given).status == "steady" for given in (customer, None)]
    return [*steady, "hour" in later.shifted]


def drawn(count: int, shares: list[float], rng: np.random.Generator) -> tuple:
    """Each class is normal around a corner of its own, two deviations from the others."""
    y = rng.choice(len(shares), count, p=shares)
    return rng.normal(size=(count, 5)) + np.sqrt(2) * np.eye(5)[y], y


def errors(before: list[float], after: list[float], seed: int) -> list[float]:
    """The worst class's relative error, that of the cost, and whether the intervals hold."""
    rng, classes = np.random.default_rng(seed), range(len(before))
    costs = {k: {y: (y != k) * (1 + 4 * (y > k)) for y in classes} for k in classes}
    model = CostSpanClassifier(cost_table=costs).fit(*drawn(TRAINING_ROWS, before, rng))
    X, y = drawn(NEW_ROWS, after, rng)
    found, true = model.monitor(X), np.bincount(y) / len(y)
    low, high = np.transpose(list(found.class_shares_ci.values()))
    return [
        np.abs(list(found.class_shares.values()) / true - 1).max(),
        abs(found.expected_cost / evaluate(model, X, y).central.cost - 1),
        np.mean((low <= true) & (true <= high)),
    ]


def main() -> None:
    args = options(__doc__, [])
    warnings.simplefilter("ignore")
    if args.data:
        header = ["table", "no alarm", "doubled", "new category", "emptied", "missed"]
        paths = sorted(args.data.glob("*.csv*"))
        print(table("Columns", header, map(on_table, paths)), flush=True)
        header = ["table", "batches", "steady", "selections", "within 3 points", "interval holds"]
        lines = map(with_the_default, paths)
        print(table("The default", [*header, "classes: within 3 points"], lines), flush=True)
    header = ["groups", "rows in each", "steady", "without giving groups", "change found"]
    runs = {own: [steady_in_groups(*own, seed) for seed in range(2 * HALVINGS)] for own in GROUPS}
    print(table("Groups", header, [[*own, *np.mean(runs[own], axis=0)] for own in GROUPS]))
    lines = []
    for name, (before, after) in SHARES.items():
        shares, cost, holds = np.transpose([errors(before, after, seed) for seed in range(SETS)])
        lines.append([name, shares.mean(), shares.max(), cost.mean(), cost.max(), holds.mean()])
    header = ["shares", "their mean error", "worst", "cost's mean error", "worst", "intervals hold"]
    print(table("Relative errors when only the class shares change", header, lines))


if __name__ == "__main__":
    main()
