"""Small models that between them hold every record of the model file, and dumps of the others.

With a release installed, ``python -m tests.release.specimens tests/io/version_N`` writes them, each
with its decisions for the rows in ``rows.csv``.
"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import polars as pl
import scipy.sparse as sp
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import costspan as cs
from costspan.cli.app import app
from costspan.preprocessing.encoder import SparseEncoder
from costspan.probability.members import boosting, forests
from tests.oracles import orders

COMMAND = "fit - --target outcome --positive fraud --fn-cost 2:6 --prevalence 0.1 --unit $"
COMMAND += " --row-name order --label-name ok=honest"
FRAUD = {"pos_label": "fraud"}
BY_AMOUNT = {"fn_cost": "loss * amount", "fp_cost": 100, "unknowns": {"loss": (0.4, 0.8)}, **FRAUD}
SIZES, THINGS = (
    ("big", "small", "new", "old", "red"),
    ("box", "bag", "lamp", "desk", "rug", "cup", "pen"),
)
GRADES = {
    "block": {"fraud": 0, "doubtful": 2, "ok": (3, 5)},
    "ask": {"fraud": 1, "doubtful": 1, "ok": 1},
    "accept": {"fraud": (5, 15), "doubtful": 2, "ok": 0},
}


def as_input(name, table):
    """The form in which the model of this name takes the rows."""
    numbers = table.select(pl.col("amount").log(), pl.col("age").fill_null(40)).to_numpy()
    return {"scaled": numbers, "sparse": sp.csr_array(numbers)}.get(name, table)


def models():
    """By the names of their files."""
    costs, wrapped = {"fn_cost": (2, 6), **FRAUD}, LogisticRegression()
    encoder = cs.TableEncoder(types={"shop": "ignore"})
    around = cs.CostThresholdClassifier(wrapped, encoder=encoder, min_recall=0.8, **BY_AMOUNT)
    limits = [
        cs.Budget(30_000, spend={"fraud": "amount"}),
        cs.Capacity("fraud", 20, per="channel"),
        cs.Parity("fraud", by="channel", min_ratio=0.7, on_average=True),
        cs.Require("fraud", when="missing(age) and amount > 500"),
        cs.Forbid("fraud", when="channel == 'shop' and amount < 400"),
    ]
    return {
        "capacity.costspan": cs.CostSpanClassifier(capacity=0.2, criterion="regret", **BY_AMOUNT),
        "promise.costspan": cs.CostSpanClassifier(min_recall=0.8, monotone={"age": 1}, **costs),
        "classes.costspan": cs.CostSpanClassifier(cost_table=GRADES, encoder=encoder),
        "cisvm.costspan": cs.CISVM(encoder=encoder, cv=KFold(3), **costs),
        "path.costspan": cs.AsymmetryPathClassifier(encoder=encoder, **costs),
        "scaled.costspan": make_pipeline(
            StandardScaler(), cs.CODIS(fn_cost=stats.norm(4, 1), **FRAUD)
        ),
        "sparse.costspan": make_pipeline(
            SparseEncoder(), cs.CSSVM(fn_cost=cs.CostSamples([2, 3, 7]), **FRAUD)
        ),
        "scores.costspan": cs.ScoreClassifier("amount", **costs),
        "limits.costspan": cs.ScoreClassifier("amount", limits=limits, **costs),
        "threshold.joblib": around,
        "codis-around.joblib": cs.CODIS(wrapped, encoder=encoder, n_rounds=3, **costs),
        "search.joblib": GridSearchCV(
            cs.CostSpanClassifier(**costs),
            {"criterion": ["worst"]},
            scoring=cs.make_cost_scorer(**costs),
            cv=2,
        ),
    }


def write(folder):
    for module, change in ((forests, {"size": 3}), (boosting, {"most_rounds": 3})):
        module.LEARNERS = [replace(learner, **change) for learner in module.LEARNERS]
    table = orders(212).drop("order_id", "note")
    table = table.with_columns(shop=pl.format("shop {}", pl.int_range(len(table)) % 40))
    remarks = ["{} was late again", "please call about {}", "thanks for {}", "where is {} now?"]
    things = [f"the {size} {thing}" for size in SIZES for thing in THINGS]
    remark = [remarks[k % 4].format(things[k % len(things)]) for k in range(len(table))]
    paid = pl.col("placed").str.to_date() + pl.duration(days=pl.int_range(len(table)) % 9)
    table = table.with_columns(remark=pl.Series(remark), paid=paid.cast(pl.String))
    labels = table.drop_in_place("outcome").to_numpy()[:200]
    training, new = table[:200], table[200:]
    graded = np.where(training["channel"].to_numpy() == "web", "doubtful", labels)
    folder.mkdir()
    new.write_csv(folder / "rows.csv")
    for file, model in models().items():
        path = folder / file
        model.fit(as_input(path.stem, training), graded if path.stem == "classes" else labels)
        if path.suffix == ".joblib":
            joblib.dump(model, path, compress=9)
        else:
            cs.save(model, path)
    CliRunner().invoke(
        app,
        [*COMMAND.split(), "--model", str(folder / "command.costspan")],
        input=training.with_columns(outcome=labels.astype(str)).write_csv(),
    )
    for path in saved_in(folder):
        reopened(path).decide(as_input(path.stem, new)).write_csv(path.with_suffix(".csv"))


def saved_in(folder):
    return sorted(path for path in folder.iterdir() if path.suffix != ".csv")


def reopened(path):
    """The model in a file or a dump. Of a search, its choice."""
    model = joblib.load(path) if path.suffix == ".joblib" else cs.load(path)
    return getattr(model, "best_estimator_", model)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write(Path(sys.argv[1]))
