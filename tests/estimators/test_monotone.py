import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.special import expit

import costspan as cs
from costspan.probability import blending
from tests.oracles import logistic_rows, orders

pytestmark = pytest.mark.usefixtures("light_recipe")
GRID = np.r_[-1e6, np.linspace(-4, 4, 81), 1e6]


def waves(seed, n=300):
    """The truth rises and falls with the first two columns, and they interact with the third."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    odds = 2 * np.sin(2 * X[:, 0]) + X[:, 0] + 2 * X[:, 1] * X[:, 2] - X[:, 1] - 1
    return X, (rng.random(n) < expit(odds)).astype(int)


def steps(model, X, column, form=np.asarray):
    """How the probability of pos_label moves as one column of each row sweeps the grid."""
    swept = X[:25].repeat(len(GRID), axis=0)
    swept[:, column] = np.tile(GRID, 25)
    chance = model.predict_proba(form(swept))[:, list(model.classes_).index(model.pos_label_)]
    return np.diff(chance.reshape(25, -1))


def as_sparse(X):
    """With enough empty columns to stay sparse in training."""
    return sp.hstack([sp.csr_array(X), sp.csr_array((len(X), 60))], format="csr")


def as_frame(X):
    return pl.DataFrame(X, schema=["a", "b", "c"])


@pytest.mark.parametrize("seed", range(8))
def test_the_probability_never_moves_the_other_way(seed):
    rng, (X, y) = np.random.default_rng(seed), waves(seed)
    form = [np.asarray, as_sparse, as_frame, as_frame][seed % 4]
    if form is as_frame:
        X[rng.random(X.shape) < 0.1] = np.nan
    monotone = dict(enumerate(rng.choice([-1, 1], 2 + seed % 2).tolist()))
    model = cs.CostSpanClassifier(monotone=monotone, pos_label=seed // 4, random_state=seed)
    model.fit(form(X), y, rng.exponential(size=len(y)))
    for column, direction in monotone.items():
        assert (direction * steps(model, X, column, form)).min() > -1e-12


def test_each_member_alone_keeps_the_directions(monkeypatch):
    X, y = waves(0)
    for learner in (own for own in blending.all_learners() if not own.follows_others):
        monkeypatch.setattr(blending, "all_learners", lambda only=learner: [only])
        form = as_sparse if learner.name == "linear" else np.asarray
        model = cs.CostSpanClassifier(monotone={0: 1, 1: -1}).fit(form(X), y)
        rises, falls = (steps(model, X, column, form) for column in (0, 1))
        assert rises.min() > -1e-12 and falls.max() < 1e-12 and rises.max() > 0.01, learner.name


@pytest.mark.parametrize("pos_label", [0, 1])
def test_the_blend_follows_the_column_where_the_data_agree(pos_label):
    X, y = waves(0, 1000)
    sign = 1 if pos_label else -1
    free = cs.CostSpanClassifier(pos_label=pos_label).fit(X, y)
    bound = cs.CostSpanClassifier(monotone={0: sign}, pos_label=pos_label).fit(X, y)
    assert (sign * steps(free, X, 0)).min() < -0.02
    assert sign * steps(bound, X, 0).sum(axis=1).mean() > 0.4


def test_it_is_saved_and_works_by_name_from_the_command_line(cli):
    table = orders()
    table.write_csv("orders.csv")
    fit = "fit orders.csv --target outcome --positive fraud --no-estimate --model m --json"
    shown = cli(fit, "--monotone", "Amount=-", "--monotone", "2=+")
    model = cs.load("m")
    assert shown["monotone"] == model[-1].monotone == {"amount": -1, "placed": 1}
    dearer = table.with_columns(pl.col("amount") * 3)
    assert (model.decide(dearer)["probability"] <= model.decide(table)["probability"]).all()


def test_positions_are_saved_as_positions(tmp_path):
    X, y, _ = logistic_rows(80)
    cs.save(cs.CostSpanClassifier(monotone={np.int64(1): 1}).fit(X, y), tmp_path / "m")
    assert cs.load(tmp_path / "m").monotone == {1: 1}


@pytest.mark.parametrize(
    ("monotone", "message"),
    [
        (["amount"], "is not a dict"),
        ({"amount": "+"}, "Give 1 if"),
        ({"amout": 1}, "Did you mean 'amount'"),
        ({"note": 1}, "not among the features"),
        ({"channel": 1}, "holds categories"),
        ({"amount": 1, "AMOUNT": -1}, "both directions"),
    ],
)
def test_bad_settings_are_named(monotone, message):
    table = orders()
    with pytest.raises(cs.InputError, match=message):
        cs.CostSpanClassifier(monotone=monotone).fit(table.drop("outcome"), table["outcome"])


def test_it_needs_two_classes_and_names_that_exist():
    X, y, _ = logistic_rows(60)
    with pytest.raises(cs.InputError, match="needs two classes"):
        cs.CostSpanClassifier(monotone={0: 1}).fit(X, np.arange(60) % 3)
    with pytest.raises(cs.InputError, match="position from 0 to 3"):
        cs.CostSpanClassifier(monotone={"age": 1}).fit(X, y)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--monotone amount", "like --monotone income=-"),
        ("--monotone amount=up", "like --monotone income=-"),
        ("--monotone amount=+ --monotone 3=-", "both directions"),
        ("--monotone amout=+", "Did you mean 'amount'"),
        ("--monotone channel=+", "holds categories"),
        ("--monotone outcome=+", "not among the features"),
        ("--monotone amount=+ --method cisvm", "does not apply"),
    ],
)
def test_bad_flags_are_named(cli, flags, message):
    orders().write_csv("orders.csv")
    result = cli(f"fit orders.csv --target outcome --positive fraud {flags}", status=2)
    assert message in " ".join(result.stderr.split())
