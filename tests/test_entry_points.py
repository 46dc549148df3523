"""One job through every entry point: Python and the command line, before and after saving."""

from io import StringIO

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.pipeline import make_pipeline

import costspan as cs
from tests.oracles import logistic_rows

pytestmark = pytest.mark.usefixtures("light_recipe")
COSTS = {"fn_cost": (2, 6), "pos_label": "fraud"}
FLAGS = "--target outcome --positive fraud --fn-cost 2:6 --weight amount --prevalence 0.15"


def orders(seed):
    X, y, chance = logistic_rows(240, seed)
    return pl.DataFrame({
        "risk": chance.round(6),
        "amount": np.exp(3 + X[:, 3] / 2).round(2),
        "channel": np.where(X[:, 2] > 0, "web", "shop"),
        "hint": (y + X[:, 1]).round(3),
        "outcome": np.where(y, "fraud", "ok"),
    })  # fmt: skip


TRAINING, NEW = orders(0), orders(1)
X, Y = TRAINING.drop("outcome", "hint"), TRAINING["outcome"].to_numpy()
JOBS = {
    "default": (
        "fit --ignore hint --capacity 30",
        cs.CostSpanClassifier(capacity=30, prevalence=0.15, **COSTS),
    ),
    "scores": (
        "scores --score risk --min-recall 0.7",
        cs.ScoreClassifier("risk", min_recall=0.7, prevalence=0.15, **COSTS),
    ),
    "svm": (
        "fit --ignore hint --method cssvm --C 0.05 --gamma 0.2",
        make_pipeline(cs.TableEncoder(), cs.CSSVM(C=0.05, gamma=0.2, **COSTS)),
    ),
}


def realised_cost(predictions, rows):
    """By the definition: the weighted cost of the errors, with the classes at their prevalence."""
    is_fraud, amount = (rows["outcome"] == "fraud").to_numpy(), rows["amount"].to_numpy()
    errors = amount * ((np.asarray(predictions) == "fraud") != is_fraud)
    return 0.15 * 4 * errors[is_fraud].mean() + 0.85 * errors[~is_fraud].mean()


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_every_entry_point_agrees(job, cli, batches_of):
    command, unfitted = JOBS[job]
    TRAINING.write_csv("training.csv")
    NEW.write_csv("new.csv")
    printed = cli(f"{command} training.csv {FLAGS} --model m.costspan --json")["estimate"]
    saved = cs.load("m.costspan")
    cs.save(saved, "again.costspan")
    in_use = {"sample_weight": X["amount"], "prevalence": 0.15}

    # Refitting. The saved model is told nothing, and gets the file's columns as they are.
    estimated = printed["central"]["cost"]
    assert cs.estimate_cost(unfitted, X, Y, **in_use).central.cost == pytest.approx(estimated)
    estimate = cs.estimate_cost(saved, TRAINING, Y)
    assert estimate.central.cost == pytest.approx(estimated)
    assert cs.importance(saved, TRAINING, Y).equals(estimate.importance)
    splits = [(np.arange(120), np.arange(120, 240)), (np.arange(120, 240), np.arange(120))]
    compared = [
        cs.compare({"model": model}, rows, Y, cv=splits, **given).costs["model"]
        for model, rows, given in ((saved, TRAINING, {}), (unfitted, X, in_use))
    ]
    assert compared[0] == pytest.approx(compared[1])

    # Deciding.
    batches_of(50)
    decided = pl.read_csv(StringIO(cli("predict m.costspan new.csv").stdout))
    models = [saved, cs.load("again.costspan")]
    if job != "svm":  # An SVM is trained for a prevalence through its weights.
        models.append(unfitted.fit(X, Y, sample_weight=X["amount"]))
    for model in models:
        assert_frame_equal(model.decide(NEW), decided)
        assert model.predict(NEW).tolist() == decided["prediction"].to_list()
        if job != "svm":
            assert_frame_equal(model.policy_.decide(model.predict_proba(NEW)), decided)
    monitored = cli("monitor m.costspan new.csv --json")
    assert monitored["action_shares"]["fraud"] == (decided["prediction"] == "fraud").mean()
    assert saved.monitor(NEW).expected_cost == pytest.approx(monitored["expected_cost"])
    assert saved.monitor(NEW).training.class_shares["fraud"] == pytest.approx(0.15)

    # Judging the decisions.
    cost, labels = realised_cost(decided["prediction"], NEW), NEW["outcome"]
    assert -cs.make_cost_scorer()(saved, NEW, labels) == pytest.approx(cost)
    display = cs.plot.CostDisplay.from_estimator(saved, NEW, labels)
    assert display.profile.central.cost == pytest.approx(cost)
    # Where rows compete, evaluating shares out the capacity among rows at the prevalence in use.
    evaluated = cli("evaluate m.costspan new.csv --json")["estimate"]["central"]["cost"]
    assert job == "default" or evaluated == pytest.approx(cost)
    for model in models:
        weight = None if hasattr(model, "metadata_") else NEW["amount"]
        found = cs.evaluate(model, NEW, labels, sample_weight=weight)
        assert found.central.cost == pytest.approx(evaluated)


def test_labels_are_merged_and_spelled_as_the_command_line_did(cli):
    graded = TRAINING.with_columns(outcome=np.where(Y == "fraud", 2, np.arange(240) % 2))
    graded.write_csv("training.csv")
    line = "scores training.csv --score risk --target outcome --positive 2 --one-vs-rest"
    printed = cli(f"{line} --model m.costspan --json")
    saved, labels = cs.load("m.costspan"), graded["outcome"]
    cost = printed["estimate"]["central"]["cost"]
    assert cs.estimate_cost(saved, graded, labels).central.cost == cost
    assert -cs.make_cost_scorer()(saved, graded, labels) == pytest.approx(
        printed["in_sample"]["cost"]
    )


def test_a_missing_weight_column_is_named_with_the_remedy(cli):
    TRAINING.write_csv("training.csv")
    cli(f"scores training.csv --score risk {FLAGS} --model m.costspan")
    with pytest.raises(cs.InputError, match=r"'amount'.*sample_weight=1"):
        cs.estimate_cost(cs.load("m.costspan"), X.drop("amount"), Y)
