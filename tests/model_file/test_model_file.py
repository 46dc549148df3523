import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import costspan as cs
from costspan.catalogue import METHODS
from costspan.io import output
from costspan.model_file.migrations import VERSION
from costspan.model_file.records import Reader
from costspan.model_file.schema import records
from tests.oracles import logistic_rows, orders

FIXTURES = Path(__file__).parents[1] / "io/version_1"
X, Y, _ = logistic_rows(60)
FRAME = orders(60).drop("outcome")


@pytest.mark.parametrize("method", ["auto", "cisvm", "cssvm", "codis", "path"])
def test_version_1_files_still_predict_the_same(method):
    model, expected = (
        cs.load(FIXTURES / f"{method}.costspan"),
        pl.read_csv(FIXTURES / f"{method}.csv"),
    )
    rows = pl.read_csv(FIXTURES / "rows.csv")
    assert model.predict(rows).tolist() == expected["prediction"].to_list()
    assert -model.decision_function(rows) == pytest.approx(expected["score"].to_numpy(), abs=1e-9)
    assert model.metadata_["target"] == "outcome"


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (cs.CISVM(fn_cost=(2, 4), cv=KFold(3), C=np.array([1.0, 2])), X),
        (cs.CSSVM(kernel="precomputed", fp_cost=cs.CostSamples([1, 2])), X @ X.T),
        (cs.CODIS(fn_cost=stats.norm(4, scale=1), kernel="poly", C=1), sp.csr_array(X)),
        (cs.AsymmetryPathClassifier(loss="erf"), pd.DataFrame(X, columns=list("abcd"))),
        (cs.CostSpanClassifier(fn_cost=(1, 9), criterion="regret", prevalence=0.1), X),
        (cs.CostSpanClassifier(), sp.csr_array(np.pad(X, [(0, 0), (0, 99)]))),
        (make_pipeline(StandardScaler(), cs.CSSVM()), X),
        (
            make_pipeline(cs.TableEncoder(types={"age": "category"}), cs.CSSVM()),
            FRAME,
        ),
        (cs.CostSpanClassifier(fn_cost=(2, 4)), FRAME),
        (cs.CISVM(encoder=cs.TableEncoder(types={"age": "ignore"}, decimal=".")), FRAME),
        (make_pipeline("passthrough", StandardScaler(), None, cs.CSSVM()), X),
        (
            make_pipeline(
                make_pipeline(cs.TableEncoder(), StandardScaler()), make_pipeline(cs.CSSVM())
            ),
            FRAME,
        ),
        (
            make_pipeline(cs.TableEncoder(), StandardScaler(), cs.CSSVM()).set_output(
                transform="pandas"
            ),
            FRAME,
        ),
    ],
)
def test_a_round_trip_is_exact(tmp_path, light_recipe, model, rows):
    cs.save(model.fit(rows, np.where(Y, "yes", "no").astype(object)), tmp_path / "first")
    loaded = cs.load(tmp_path / "first")
    assert np.array_equal(loaded.decision_function(rows), model.decision_function(rows))
    assert np.array_equal(loaded.predict(rows), model.predict(rows))
    if isinstance(model, Pipeline):
        assert type(loaded[:-1].transform(rows)) is type(model[:-1].transform(rows))
    cs.save(loaded, tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.parametrize("method", [cs.CostSpanClassifier, cs.CSSVM])
def test_settings_changed_after_fitting_load_as_they_were_saved(tmp_path, light_recipe, method):
    model = method(fn_cost=(2, 4)).fit(X, Y).set_params(fn_cost=(20, 40), pos_label=0)
    cs.save(model, tmp_path / "model")
    loaded = cs.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert loaded.span_.corners == model.span_.corners == cs.CostSpan((2, 4)).corners
    assert loaded.decide(X).equals(model.decide(X))


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    model = cs.CSSVM().fit(X, Y).set_params(n_jobs=0)
    with pytest.raises(cs.InputError, match=r"n_jobs=0.*not saved"):
        cs.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("method", ["auto", "cisvm", "cssvm", "codis", "path"])
def test_a_loaded_pipeline_has_all_that_its_classifier_has(method):
    model, rows = cs.load(FIXTURES / f"{method}.costspan"), pl.read_csv(FIXTURES / "rows.csv")
    classifier, encoded = model[-1], model[:-1].transform(rows)
    methods = [n for n in dir(classifier) if n[0] != "_" and callable(getattr(classifier, n, None))]
    assert [name for name in methods if not hasattr(model, name)] == ["set_fit_request"]
    assert isinstance(model, Pipeline) and model.span_ is classifier.span_
    assert hasattr(model, "with_costs") == hasattr(model, "depends_on_cost") == (method == "auto")
    assert_frame_equal(model.decide(rows), classifier.decide(encoded))
    recorded = pl.read_csv(FIXTURES / f"{method}.csv")
    assert_frame_equal(model.decide(rows.to_dicts())[:, : recorded.width], recorded)
    if method == "auto":
        dear = model.with_costs(fn_cost=30)
        assert np.array_equal(dear.predict(rows) == "fraud", model.break_even_ratio(rows) < 30)
        assert dear.metadata_ == model.metadata_ and model.threshold_ != dear.threshold_


def test_a_loaded_pipeline_of_numbers_takes_a_dict(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = make_pipeline(StandardScaler(), cs.CSSVM()).fit(frame, Y)
    cs.save(model, tmp_path / "model")
    loaded, row = cs.load(tmp_path / "model"), frame.iloc[4, ::-1].to_dict()
    assert loaded.decision_function(row) == pytest.approx(model.decision_function(frame)[4:5])
    assert loaded.decide(row)["prediction"].to_list() == [model.predict(frame)[4]]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.costspan")), ids=lambda path: path.stem)
def test_an_old_file_saves_again_without_a_class_name(tmp_path, path):
    cs.save(cs.load(path), tmp_path / "model")
    manifest = zipfile.ZipFile(tmp_path / "model").read("model.json").decode()
    assert json.loads(manifest)["version"] == VERSION
    assert re.findall(r'"(?:[A-Z][a-z]+)+"|"[A-Z]{3,}"', manifest.replace('"SVMs', '"')) == []
    cs.save(cs.load(tmp_path / "model"), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


def test_the_manual_sets_out_every_record_with_its_fields():
    manual = (FIXTURES.parents[2] / "docs/model-file.md").read_text(encoding="utf-8")
    written = {
        name: set(re.findall(r"`(\w+)`", fields))
        for names, fields in re.findall(
            r"(?m)^\| (`.*?`) \| (.*?) \|", manual.partition("## Records")[2]
        )
        for name in re.findall(r"`(.*?)`", names)
    }
    fitted, classifier, svm = (written.pop(f"*{part}") for part in ("fitted", "classifier", "svm"))
    for name in ("table encoder", "column encoder", "sparse encoder", "standardiser", *METHODS):
        written[name] |= fitted
    for name in METHODS:
        written[name] |= classifier if name == "auto" else classifier | svm
    written["scores"] |= fitted | classifier
    built_in = {"array": {"file"}, "float": {"text"}}
    assert written == {record.name: set(record.fields) for record in records()} | built_in


@pytest.mark.parametrize("wrapper", [cs.CODIS, cs.CostThresholdClassifier])
def test_a_foreign_estimator_is_refused(tmp_path, wrapper):
    with pytest.raises(cs.InputError, match=r"LogisticRegression.*joblib"):
        cs.save(wrapper(LogisticRegression()).fit(X, Y), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def tampered(path, change):
    """The default method's fixture, after ``change(manifest, first trees, arrays)``."""
    with zipfile.ZipFile(FIXTURES / "auto.costspan") as source:
        found = []
        manifest = json.loads(
            source.read("model.json"), object_hook=lambda node: found.append(node) or node
        )
        arrays = {
            n: np.load(io.BytesIO(source.read(n))) for n in source.namelist() if n.endswith(".npy")
        }
    trees = next(node for node in found if node.get("type") == "Trees")
    change(
        manifest,
        {name: node["file"] for name, node in trees.items() if isinstance(node, dict)},
        arrays,
    )
    with zipfile.ZipFile(path, "w") as target:
        target.writestr("model.json", json.dumps(manifest))
        for name, array in arrays.items():
            with target.open(name, "w") as entry:
                np.save(entry, array)
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, t, a: m["model"].update(steps=[]), "pipeline"),
        (lambda m, t, a: m.update(version=VERSION + 1), "upgrade costspan"),
        (lambda m, t, a: m["model"].update(type="os.system"), "damaged"),
        (lambda m, t, a: a[t["children"]].fill(0), "tree links"),
        (lambda m, t, a: a[t["children"]].fill(10**9), "tree links"),
        (lambda m, t, a: a[t["roots"]].fill(-1), "tree roots"),
        (
            lambda m, t, a: np.multiply(
                a[t["feature"]], 999, out=a[t["feature"]], where=a[t["feature"]] > 0
            ),
            "widths",
        ),
        (lambda m, t, a: a[t["value"]].fill(np.nan), "numbers"),
        (lambda m, t, a: a.update({t["value"]: a[t["value"]][:-1]}), "tree nodes"),
        (lambda m, t, a: a.update({t["value"]: np.array([print], dtype=object)}), "array type"),
    ],
)
def test_a_tampered_file_is_refused(tmp_path, change, message):
    with pytest.raises(cs.InputError, match=message):
        cs.load(tampered(tmp_path / "model", change))


def test_a_file_may_name_each_array_only_once():
    text = json.dumps([{"record": "array", "file": "arrays/0.npy"}] * 2)
    with pytest.raises(ValueError, match="arrays"):
        Reader([], {"arrays/0.npy": np.ones(3)}).read(json.loads(text))


@pytest.mark.parametrize(
    "content", [b"", b"x,y\n1,2\n", (FIXTURES / "cssvm.costspan").read_bytes()[:-40]], ids=len
)
def test_a_foreign_or_truncated_file_is_refused(tmp_path, content):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(cs.InputError, match="damaged or is not a costspan model"):
        cs.load(tmp_path / "model")


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch, fault):
    def fail(_):
        raise fault

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(output.os, "fsync", fail)
    with pytest.raises(type(fault)):
        cs.save(cs.CSSVM().fit(X, Y), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
