"""Exported graphs, run in onnxruntime, against the library's own decisions."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import costspan as cs
from benchmarks.onnx_rows import feed_for, run, spoiled
from costspan.export import onnx_file, probabilities
from costspan.probability.blending import Member, binary_blends
from costspan.probability.tree_ensemble import Trees
from tests.oracles import logistic_rows

TABLE = {
    "skip": {"left": "value", "stayed": 0},
    "mail": {"left": "2 + 0.9 * value", "stayed": 2},
    "call": {"left": "offer + (1 - works) * value", "stayed": "offer"},
}
COSTS = {"cost_table": TABLE, "unknowns": {"works": (0.1, 0.6)}, "pos_label": "left"}
FLAG_COSTS = {"fn_cost": "share * value", "fp_cost": "offer", "unknowns": {"share": (0.05, 0.3)}}


@cache
def customers(n=500, seed=0):
    rng = np.random.default_rng(seed)
    joined = np.datetime64("1968-01-01T00") + rng.integers(0, 24 * 365 * 40, n)
    X = pl.DataFrame({
        "p": rng.integers(1, 20, n) / 20,
        "value": rng.lognormal(5, 0.7, n).round(),
        "offer": rng.integers(5, 40, n),
        "age": pl.Series(rng.normal(45, 12, n)).scatter(range(0, n, 9), None),
        "city": rng.choice(["Köln", "Évry", "New York", "Санкт-Петербург", None], n).tolist(),
        "home": rng.choice(["köln", "New York", "Oslo"], n),
        "shop": np.char.add("S", rng.integers(0, 40, n).astype(str)),
        "agent": np.char.add("A", rng.integers(0, 25, n).astype(str)),
        "team": rng.integers(1, 4, n),
        "online": rng.random(n) < 0.4,
        "joined": joined.astype("M8[ms]"),
        "seen": (joined + rng.integers(0, 24 * 900, n)).astype("M8[D]"),
    })  # fmt: skip
    return X, np.where(rng.random(n) < X["p"].to_numpy(), "left", "stayed")


X, Y = customers()
NEW = customers(600, seed=1)[0]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.onnx"


def check_suits_older_runtimes(file):
    """Some fail on text tensors as attributes, and misread a root whose children share a number."""
    for node in onnx.load(file).graph.node:
        assert all(own.t.data_type != onnx.TensorProto.STRING for own in node.attribute)
        if node.op_type == "TreeEnsemble":
            ids = {own.name: np.array(own.ints) for own in node.attribute}
            assert (ids["nodes_truenodeids"] != ids["nodes_falsenodeids"])[ids["tree_roots"]].all()


def agree(model, rows, file, given=None):
    """Export the model, check the graph against it on the rows, and return the notices."""
    cs.to_onnx(model, file)
    onnx.checker.check_model(file, full_check=True)
    check_suits_older_runtimes(file)
    actions, proba, notices = run(file, rows)
    given = rows if given is None else given
    assert actions.tolist() == model.predict(given).astype(str).tolist()
    assert proba == pytest.approx(model.predict_proba(given), abs=1e-9)
    return notices


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_default_reads_dates_missing_values_and_unseen_categories(
    n_classes, light_recipe, file
):
    y = np.where((X["age"].fill_null(0) > 50) & (n_classes > 2), "old", Y)
    shares = dict(
        zip(np.unique(y), np.arange(1, n_classes + 1) / sum(range(n_classes + 1)), strict=True)
    )
    model = cs.CostSpanClassifier(prevalence=shares, pos_label="left").fit(X, y)
    feature_map = binary_blends(model.blend_)[0].feature_map
    assert feature_map.target_encoding and {-4, -5, -6, -7} <= set(feature_map.levels)
    assert set(agree(model, NEW, file)) == {""}
    rows = spoiled(NEW, NEW.columns, 0.05)
    notices = agree(model, rows, file)
    for name in ("city", "home", "shop", "agent"):
        assert [repr(name) in text for text in notices] == rows[name].eq_missing(
            "never seen"
        ).to_list()
    assert [len(own) for own in run(file, NEW[:0])] == [0, 0, 0]


def test_every_member_and_a_lone_leaf_are_exported(light_recipe, monkeypatch, file):
    from costspan.probability import blending
    from costspan.probability.members import svm

    monkeypatch.setattr(blending, "_NEGLIGIBLE", 0)
    monkeypatch.setattr(svm, "_gain", lambda *_: 2.0)
    model = cs.CostSpanClassifier(fn_cost=2, pos_label="left").fit(X[:200], Y[:200])
    assert len(model.member_weights_) == len(list(blending.all_learners())) - 1  # But for sparse X.
    leaf = np.array([0], np.int32), np.array([-1], np.int32), np.ones(1), np.zeros((1, 2), np.int32)
    lone, first = Trees(*leaf, votes=False), model.blend_.members[0]
    more = [
        Member("", trees, first.sigmoid, 0.2) for trees in (lone, Trees.mean([lone, first.model]))
    ]
    model.blend_ = replace(model.blend_, members=[*model.blend_.members, *more])
    agree(model, spoiled(NEW, NEW.columns, 0.1), file)


def test_models_of_matrices_and_of_earlier_releases(light_recipe, file):
    matrix, y, _ = logistic_rows(150)
    frame = pl.DataFrame(matrix, [f"x{j}" for j in range(matrix.shape[1])])
    default = cs.CostSpanClassifier(fn_cost=3)
    agree(default.fit(frame, y), spoiled(frame, frame.columns, 0.1), file)
    agree(make_pipeline(StandardScaler(), default).fit(matrix, y), frame, file, matrix)
    assert run(file, spoiled(frame, ["x0"], 1))[0].tolist() == [""] * len(y)
    agree(default.fit(csr_array(matrix), y), frame, file, matrix)  # So full a matrix is made dense.
    agree(default.fit(0 * matrix, y), frame, file, matrix)  # It has no members.
    encoded = make_pipeline(cs.TableEncoder(max_categories=5), default.set_params(pos_label="left"))
    agree(encoded.fit(X, Y), spoiled(NEW, NEW.columns, 0.1), file)
    for version, name in ((1, "auto"), (2, "promise"), (2, "classes")):
        folder = Path(__file__).parents[1] / f"io/version_{version}"
        agree(cs.load(folder / f"{name}.costspan"), cs.read_table(folder / "rows.csv"), file)


@pytest.mark.parametrize("calibrate", [True, False])
def test_scores_of_two_classes_and_of_three(calibrate, file):
    points = X.with_columns(p=600 - 90 * X["p"]) if calibrate else X
    model = cs.ScoreClassifier("p", calibrate=calibrate, fn_cost=2, pos_label="left").fit(points, Y)
    agree(
        model,
        points.with_columns(p=points["p"] * (np.linspace(0, 2, 500) if calibrate else 1)),
        file,
    )
    proba = np.random.default_rng(0).dirichlet(np.ones(3), 300)
    scores = pl.DataFrame(proba, ["prediction", "notice", "prediction_input"])
    model = cs.ScoreClassifier(calibrate=calibrate).fit(scores, (proba**2).argmax(axis=1))
    agree(model, scores, file)
    assert ("" in run(file, scores * 2)[0]) != calibrate
    assert run(file, spoiled(scores, ["notice"], 1))[2][0].startswith("Column 'notice' is missing")


LIMITS = {
    "none": [],
    "rules": [
        cs.Require("call", "value > 400 and city in ('KÖLN', 'évry') and not missing(city)"),
        cs.Forbid(["mail"], "missing(age) or age < 30 or joined >= '2001-06-01' or online == 'no'"),
    ],
    "columns": [
        cs.Forbid("call", "not missing(city) and city == home or seen > joined and team == '2'"),
        cs.Forbid("mail", "online == 1 and offer / value > 0.1 and shop != 'S3'"),
    ],
    "promise": [cs.Promise("skip", label="left", at_most=0.08), cs.Forbid("mail", "offer < 9")],
    "share": [cs.Capacity(["call", "mail"], 0.1)],
    "groups": [
        cs.Capacity("call", 9, per=["team", "home"], on_average=True),
        cs.Budget(1500, {"mail": 2, "call": "works * 3 * offer"}, on_average=True),
        cs.Parity("mail", by="city", min_ratio=0.95, on_average=True),
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LIMITS)
def test_any_criterion_under_each_kind_of_limit(name, light_recipe, file):
    limits, criteria = LIMITS[name], ["expected", "worst", "regret"]
    scores = cs.ScoreClassifier("p", **COSTS, limits=limits, prevalence=0.3).fit(X, Y)
    default = cs.CostSpanClassifier(**COSTS, limits=limits).fit(X, Y)
    for model in (default, *(scores.with_costs(criterion=own) for own in criteria)):
        assert set(agree(model, NEW, file)) == {""}
        assert (model.predict(NEW) != model.with_costs(limits=[]).predict(NEW)).any() == bool(
            limits
        )


@pytest.mark.parametrize("costs", [{"fn_cost": (2, 4)}, FLAG_COSTS], ids=["threshold", "formulas"])
@pytest.mark.parametrize(
    "limits",
    [{}, {"capacity": 0.2}, {"min_recall": 0.95}, {"max_false_alarm_rate": 0.1, "prevalence": 0.2}],
    ids=str,
)
def test_flags_also_where_scores_tie_with_a_cut(costs, limits, file):
    for calibrate in (True, False):
        model = cs.ScoreClassifier("p", calibrate=calibrate, pos_label="left", **costs, **limits)
        agree(model.fit(X, Y), NEW, file)


def test_a_tie_is_not_flagged_whatever_the_rounding(file):
    rows = pl.DataFrame({"p": np.arange(1, 100) / 100, "miss": np.arange(99.0, 0, -1)})
    model = cs.ScoreClassifier("p", calibrate=False, fn_cost="miss", fp_cost="100 - miss").fit(rows)
    agree(model, rows, file)
    assert not model.predict(rows).any()
    assert model.with_costs(3, 1).predict({"p": 0.25, "miss": 1}) == 0


def test_no_spelling_of_a_category_is_misread_in_silence(light_recipe, file):
    usual = ["New York", " NEW YORK  ", "köln", "KÖLN", "ÉVRY", "САНКТ-ПЕТЕРБУРГ", "", " ", "N/A"]
    odd = ["New  York", "New\tYork", "Ko\u0308ln", "Ｎｅｗ York", "Évry\u200b", "NA\xa0"]
    rows = NEW[: len(usual + odd)].with_columns(city=pl.Series(usual + odd))
    rule = cs.Require("left", "missing(city) or city in ('New York', 'Köln', 'Évry')")
    for model in (cs.CostSpanClassifier(), cs.ScoreClassifier("p")):
        model.set_params(limits=[rule], pos_label="left").fit(X, Y)
        assert set(agree(model, rows[: len(usual)], file)) == {""}
        assert all("'city'" in notice for notice in run(file, rows[len(usual) :])[2])


def test_declared_categories_keep_their_case(light_recipe, file):
    letters = pl.Series(np.where(Y == "left", "a", "A"), dtype=pl.Enum(["a", "A"]))
    rows, rule = (
        X.select("value", grade=letters),
        cs.Require("left", "grade == 'A' and value > 200"),
    )
    agree(cs.CostSpanClassifier(pos_label="left", limits=[rule]).fit(rows, Y), rows, file)


@pytest.mark.parametrize(
    ("change", "notice"),
    [
        ({"value": None}, "Column 'value' is missing"),
        ({"p": None}, "Column 'p' is missing"),
        ({"value": np.inf}, "Column 'value' is too large"),
        ({"offer": 0}, "divides by zero"),
        ({"age": None}, "'age < 18' needs a value that is missing"),
        ({"age": 3, "team": 9}, "leave this row no action"),
    ],
)
def test_a_row_that_the_library_refuses_gets_a_notice_and_no_action(change, notice, file):
    limits = [cs.Forbid(1, "age < 18"), cs.Require(1, "team > 5")]
    model = cs.ScoreClassifier("p", calibrate=False, fn_cost="value / offer", limits=limits)
    good = {"p": 0.5, "value": 90.0, "offer": 9, "age": 40, "team": 1}
    cs.to_onnx(model.fit([good, good]), file)
    with pytest.raises(cs.InputError):
        model.predict(good | change)
    actions, proba, notices = run(file, pl.DataFrame([good, good | change]))
    assert actions.tolist() == ["1", ""] and np.isnan(proba).all(axis=1).tolist() == [False, True]
    assert notices[0] == "" and notice in notices[1]


def test_unseen_groups_negative_amounts_and_seconds_for_days_are_visible(file):
    limits = [
        cs.Capacity("call", 9, per="team", on_average=True),
        cs.Forbid("mail", "seen > joined"),
    ]
    model = cs.ScoreClassifier("p", **COSTS, limits=limits).fit(X, Y)
    notices = agree(model, NEW.with_columns(team=7, offer=-1), file)
    assert all("no price" in text and "'offer' goes into the costs" in text for text in notices)
    session = onnxruntime.InferenceSession(file)
    feed = feed_for(session, NEW[-1])
    actions, _, notices = session.run(None, feed | {"seen": np.array([1.7e9])})
    assert actions[0] == "" and "days since 1970" in notices[0]


def test_what_cannot_be_exported_is_refused_by_name(light_recipe, file):
    matrix, y, _ = logistic_rows(80)
    words = np.random.default_rng(0).choice(list("abcdefghijkl"), (80, 7))
    texts = pl.DataFrame({"review": [" ".join(f"{w}ed" for w in row) for row in words]})
    texts = texts.with_columns(reply=texts["review"].reverse())
    default = cs.CostSpanClassifier
    refused = {
        "it is a CSSVM": cs.CSSVM(C=1, gamma=1).fit(matrix, y),
        "a CostThresholdClassifier": cs.CostThresholdClassifier(LogisticRegression()).fit(
            matrix, y
        ),
        "free text in .*{'review': 'ignore', 'reply': 'ignore'}": default().fit(texts, y),
        "sparse matrix": default().fit(csr_array(np.eye(80)), y),
        "MinMaxScaler": make_pipeline(MinMaxScaler(), default()).fit(matrix, y),
        "capacity of 5 for 1 .* on_average=True": cs.ScoreClassifier(0, capacity=5).fit(matrix, y),
    }
    for reason, model in refused.items():
        with pytest.raises(cs.InputError, match=reason):
            cs.to_onnx(model, file)
    assert not file.exists()


def test_a_graph_that_differs_from_the_model_is_not_written(monkeypatch, file):
    model = cs.ScoreClassifier("p", pos_label="left").fit(X, Y)
    file.write_text("the old one")
    monkeypatch.setattr(probabilities, "log_expit", lambda x: np.log(expit(x + 1e-4)))
    with pytest.raises(cs.InputError, match="probabilities are off by up to 2e-05"):
        cs.to_onnx(model, file)
    assert file.read_text() == "the old one"
    monkeypatch.setattr(onnx_file, "find_spec", {"onnx": True}.get)
    with pytest.warns(cs.CostSpanWarning, match="not checked"):
        cs.to_onnx(model, file)
    monkeypatch.setattr(onnx_file, "find_spec", {}.get)
    with pytest.raises(cs.InputError, match="'onnx' extra"):
        cs.to_onnx(model, file)


ALONE = """
import json, sys, numpy, onnxruntime
session = onnxruntime.InferenceSession("m.onnx")
feed = {k: numpy.array(v) for k, v in json.loads(sys.argv[1]).items()}
print(json.dumps(session.run(["prediction"], feed)[0].tolist()))
assert not {"costspan", "onnx"} & sys.modules.keys()
"""


def test_the_command_takes_limits_and_its_file_runs_without_costspan(cli, light_recipe):
    X.with_columns(y=Y).write_csv("train.csv")
    cli("fit train.csv --target y --positive left --capacity 40 --no-estimate --model m")
    assert "'on average' after its bound" in cli("export m --out m.onnx", status=2).stderr
    assert "End the name in .onnx" in cli("export m --out m", status=2).stderr
    flags = "--volume 500 --fn-cost 3 --capacity", "left=40 on average"
    done = cli(f"export m --out m.onnx {flags[0]}", flags[1])
    assert "days since 1970" in done.stdout and "for 1,000 made-up rows" in done.stderr
    NEW.write_csv("new.csv")
    cli(f"predict m new.csv --out out.csv {flags[0]}", flags[1])
    feed = feed_for(onnxruntime.InferenceSession("m.onnx"), NEW)
    given = json.dumps({name: values.tolist() for name, values in feed.items()})
    found = subprocess.run([sys.executable, "-c", ALONE, given], capture_output=True, check=True)
    assert json.loads(found.stdout) == pl.read_csv("out.csv")["prediction"].to_list()
