"""How well and how fast limits are shared out, and how true their estimates are."""

import io
import tempfile
import time
import warnings
from argparse import Namespace
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import costspan as cs
from benchmarks import campaigns
from benchmarks.campaigns import COSTS, SPEND, customers, labels, programme, usual_limits
from benchmarks.timing import in_turns, isolated, options
from costspan.cli.app import app
from costspan.estimators.fitted_model import FittedModel
from studies.harness import table


def allocation(args: Namespace) -> str:
    """Rows that have been scored, against ``linprog`` on a programme that has been written out."""
    lines = []
    for count, teams in ((5000, 4), (50_000, 96), (500_000, 96), (300_000, 3000)):
        rows, limits = customers(count, teams=teams), usual_limits(count, teams)
        model = campaigns.model(limits, volume=count).fit(rows[:5000])
        scored = FittedModel.from_estimator(model).score(rows)
        runs, loss = [scored.allocated], ""
        if count <= 50_000:
            whole = programme(rows, limits)
            best, actions = whole.relaxed(), whole.indices(model.predict(rows))
            assert whole.holds(actions)
            loss = f"{(whole.cost(actions) - best) / (whole.costs[0].sum() - best):.1e}"
            runs.append(whole.relaxed)
        ours, *theirs = in_turns(runs, args.repeats)
        lines.append([f"{count:,}", teams + 4, ours, theirs[0] / ours if theirs else "", loss])
    header = ["rows", "constraints", "seconds", "times faster than linprog", "loss, of the saving"]
    return table("Allocating", header, lines)


def streaming(args: Namespace) -> str:
    lines = []
    with tempfile.TemporaryDirectory() as name:
        model, source, out = (Path(name, file) for file in ("model", "rows.csv", "out.parquet"))
        for count in (500_000, 5_000_000):
            budget, *_, by_team = usual_limits(count, 100)
            rows = customers(count, teams=100)
            cs.save(campaigns.model([budget, by_team], volume=count).fit(rows[:5000]), model)
            rows.to_csv(source, index=False)
            peak, seconds = isolated(_predict, model, source, out)
            action = pd.read_parquet(out, columns=["prediction"])["prediction"]
            spent = campaigns.spent(rows, action)
            assert (action == "call").groupby(rows["team"]).sum().max() <= by_team.bound
            lines.append([f"{count:,}", seconds, round(peak), f"{spent / budget.bound:.7f}"])
    return table("costspan predict", ["rows", "seconds", "peak MB", "share of budget spent"], lines)


def _predict(model: Path, source: Path, out: Path) -> float:
    start = time.perf_counter()
    with redirect_stderr(io.StringIO()):
        app(["predict", str(model), str(source), "--out", str(out)], standalone_mode=False)
    return time.perf_counter() - start


def one_dict(args: Namespace) -> str:
    rows = customers(args.rows)
    limits = [
        cs.Budget(4.0 * args.rows, spend=SPEND, on_average=True),
        cs.Capacity("call", args.rows // 64, per="team", on_average=True),
        cs.Parity("call", by="sex", min_ratio=0.9, on_average=True),
    ]
    limited = cs.CostSpanClassifier(**COSTS, limits=limits).fit(rows, labels(rows))
    models, row = (limited.with_costs(limits=None), limited), rows.iloc[0].to_dict()
    lines = []
    for method in ("predict", "decide"):
        runs = [partial(getattr(model, method), row) for model in models]
        without, within = in_turns(runs, 10 * args.repeats, burst=50)
        lines.append([method, 1000 * without, 1000 * within, within / without])
    return table("One dict", ["", "ms without limits", "with three on average", "ratio"], lines)


def estimates(args: Namespace) -> str:
    def report(rows: pd.DataFrame, limits: list | None, criterion: str, folder: str) -> None:
        model = cs.CostSpanClassifier(**COSTS, limits=limits, criterion=criterion)
        cs.estimate_cost(model, rows, labels(rows)).to_html(Path(folder, "report.html"))

    lines = []
    with tempfile.TemporaryDirectory() as folder:
        for count, criterion in ((2000, "expected"), (2000, "regret"), (20_000, "expected")):
            rows, limits = customers(count), usual_limits(count, 4)
            runs = [
                partial(report, rows, own, criterion, folder) for own in (None, limits[:1], limits)
            ]
            without, *within = in_turns(runs, args.repeats)
            lines.append([f"{count:,}", criterion, without, *(own / without for own in within)])
    header = [
        "rows",
        "criterion",
        "seconds without limits",
        "a budget",
        "four limits, one per team",
    ]
    return table("An estimate with its report, as ratios", header, lines)


def saving_by_period(seed: int, how: str, days: int = 100) -> tuple:
    """The estimate against doing nothing, and the saving per row on later days, one at a time."""
    rows, later = campaigns.busy_and_quiet(seed), campaigns.busy_and_quiet(seed + 1000, days)
    per = "day" if how == "per" else None
    limits = [cs.Capacity("visit", 8, per=per), cs.Budget(900, spend=SPEND, per=per)]
    model = campaigns.model(limits, volume=None if how == "pooled" else 200)
    if how == "pooled":
        model.set_params(limits=[cs.Capacity("visit", 8 * 60), cs.Budget(900 * 60, spend=SPEND)])
    times = rows["day"] if how == "time" else None
    estimate = cs.estimate_cost(model, rows, labels(rows, seed), time=times)
    fitted = campaigns.model(limits, volume=200).fit(rows)
    decided = np.concatenate([fitted.predict(day) for _, day in later.groupby("day")])
    whole = programme(later, [])
    delivered = (whole.costs[0].sum() - whole.cost(whole.indices(decided))) / len(later)
    return estimate.doing_nothing, delivered


def periods(args: Namespace) -> str:
    lines = []
    for how in ("per", "time", "pooled"):
        runs = [saving_by_period(seed, how, days=300) for seed in range(20)]
        ratios = np.array([found.saving_per_row / delivered for found, delivered in runs])
        covered = [
            found.saving_ci[0] <= delivered <= found.saving_ci[1] for found, delivered in runs
        ]
        lines.append([how, ratios.mean(), ratios.min(), ratios.max(), np.mean(covered)])
    header = ["periods", "mean", "least", "most", "interval covers"]
    return table("Estimated over delivered saving", header, lines)


def share_discharged(seed: int, confidence: float, rows: int = 1000) -> float:
    """The share of all the sick that one training set's triage will discharge."""
    promise = cs.Promise("discharge", label="sick", at_most=0.1)
    params = {"cost_table": campaigns.TRIAGE, "limits": [promise], "confidence": confidence}
    X, y, _ = campaigns.patients(rows, seed)
    model = cs.CostThresholdClassifier(LogisticRegression(), **params, cv=2).fit(X, y)
    fresh, _, chance = campaigns.patients(20_000, 10**6)
    return np.average(model.predict(fresh) == "discharge", weights=chance)


def promise(args: Namespace) -> str:
    lines = []
    for confidence in (0.8, 0.95):
        shares = np.array([share_discharged(seed, confidence) for seed in range(1000)])
        lines.append([confidence, np.mean(shares > 0.1), shares.mean()])
    return table(
        "At most 10% of the sick, of three actions", ["confidence", "broken", "mean"], lines
    )


def parity(args: Namespace) -> str:
    """On a table of loans with the columns of hmeq."""
    if args.data is None:
        return "Parity needs --data, with hmeq.csv."
    loans = pd.read_csv(args.data / "hmeq.csv")
    y, costs = (
        loans.pop("class"),
        {"approve": {1: "0.75 * Loan", 0: 0}, "refuse": {1: 0, 0: "0.15 * Loan"}},
    )
    loans["years"] = pd.cut(loans["YOJ"], [-1, 3, 10, 50]).astype(str).replace("nan", None)
    model = cs.CostSpanClassifier(cost_table=costs).fit(loans[::2], y[::2])
    rows = loans[1::2]
    p = model.predict_proba(rows)[:, 1]
    expected = np.array([0.75 * p, 0.15 * (1 - p)]) * rows["Loan"].to_numpy()
    lines = []
    for by, ratio in (("Reason", 0.99), ("years", 0.98), ("Job", 0.8), ("Job", 0.95)):
        limits = [cs.Parity("approve", by=by, min_ratio=ratio)]
        whole = campaigns.Programme(rows, expected, list(costs), limits)
        actions, best = whole.indices(model.with_costs(limits=limits).predict(rows)), whole.whole()
        assert whole.holds(actions)
        saving = expected.sum(axis=1).min() - best
        price, loss = (
            (best - expected.min(axis=0).sum()) / saving,
            (whole.cost(actions) - best) / saving,
        )
        lines.append([by, ratio, f"{price:.1e}", f"{loss:.1e}"])
    return table(
        "Parity, as shares of milp's saving", ["by", "ratio", "its price", "our loss"], lines
    )


PARTS = [allocation, streaming, one_dict, estimates, periods, promise, parity]


def main() -> None:
    args = options(__doc__, [part.__name__ for part in PARTS])
    warnings.simplefilter("ignore")
    for part in PARTS:
        if part.__name__ in args.sets:
            print(part(args), flush=True)


if __name__ == "__main__":
    main()
