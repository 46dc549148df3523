import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import costspan as cs
from costspan.io import output
from tests.oracles import logistic_rows, orders

FIXTURES = Path(__file__).parent / "version_1"
X, Y, _ = logistic_rows(60)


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
            orders(60).drop("outcome"),
        ),
    ],
)
def test_a_round_trip_is_exact(tmp_path, light_recipe, model, rows):
    cs.save(model.fit(rows, np.where(Y, "yes", "no").astype(object)), tmp_path / "first")
    loaded = cs.load(tmp_path / "first")
    assert np.array_equal(loaded.decision_function(rows), model.decision_function(rows))
    assert np.array_equal(loaded.predict(rows), model.predict(rows))
    cs.save(loaded, tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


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
        (lambda m, t, a: m.update(version=2), "upgrade costspan"),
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
