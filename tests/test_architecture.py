"""The claims of docs/architecture.md."""

import re
import sys
import tomllib
from contextlib import ExitStack
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar
from unittest.mock import patch

import grimp
import numpy as np
import polars as pl
import pytest
from scipy.sparse import eye_array
from sklearn.linear_model import LogisticRegression

import costspan as cs
from costspan import catalogue
from costspan.costs.criteria import Criterion, Judgement
from costspan.io.readers.table import Format, Table
from costspan.policy.limits.base import Amount, LimitConstraints, LinearLimit
from costspan.probability.task import Learner, TrainedMember
from tests.oracles import logistic_rows

ROOT = Path(__file__).parents[1]
X, Y, _ = logistic_rows(200)


def test_no_import_cycle_even_inside_functions_or_for_types():
    graph = grimp.build_graph("costspan", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 100


def test_probabilities_and_decisions_know_nothing_of_each_other():
    graph = grimp.build_graph("costspan", cache_dir=None)
    for importer, imported in (("probability", "costs"), ("policy", "probability")):
        assert not graph.chain_exists(
            f"costspan.{importer}", f"costspan.{imported}", as_packages=True
        )


def test_the_page_lists_the_layers_in_order_and_names_only_what_exists():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    layout = page.partition("## Layout")[2].partition("## Adding")[0]
    listed = re.findall(r"`(\w+)", "".join(re.findall(r"^\| (`.*?) \|", layout, re.MULTILINE)))
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    depth = {name: k for k, layer in enumerate(layers) for name in layer.split(" | ")}
    assert set(listed) == set(depth) and listed == sorted(listed, key=depth.get, reverse=True)

    source = ROOT / "src/costspan"
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", page)
    assert [p for p in paths if not (source / p).exists() and not (ROOT / p).exists()] == []
    code = "".join(file.read_text("utf-8") for file in source.rglob("*.py"))
    classes = set(re.findall(r"`([A-Z][a-z]\w+)`", page)) - {"KeyboardInterrupt"}
    assert classes - set(re.findall(r"^class (\w+)", code, re.MULTILINE)) == set()


@pytest.fixture
def register(monkeypatch):
    """Stands for a new file that holds ``value``, and a first line in a table of the catalogue."""
    with ExitStack() as stack:

        def add(table, name, value):
            monkeypatch.setitem(sys.modules, "new_file", SimpleNamespace(VALUE=value))
            stack.enter_context(patch.dict(table, {name: "new_file:VALUE"} | table, clear=True))

        yield add


@dataclass(frozen=True)
class Direction:
    stored_as: ClassVar[str] = "direction"

    slope: np.ndarray

    def fits(self, width):
        return self.slope.shape == (width,)

    def scores(self, standard, ranked):
        return standard @ self.slope


@dataclass(frozen=True, kw_only=True)
class MeanDifference(Learner):
    model_type = Direction

    def train(self, task):
        X, positive = task.view(ranked=False), task.rows.positive

        def fit(rows):
            return Direction(X[rows][positive[rows]].mean(0) - X[rows][~positive[rows]].mean(0))

        scores = [fit(train).scores(X[test], None) for train, test in task.splits]
        return TrainedMember(fit(slice(None)), task.pool(scores))


def test_a_new_member_is_trained_and_saved(register, light_recipe, tmp_path):
    register(catalogue.MEMBERS, "means", [MeanDifference(name="means")])
    model = cs.CostSpanClassifier().fit(X, Y)
    cs.save(model, tmp_path / "model")
    assert model.member_weights_["means"] > 0.1
    assert np.array_equal(cs.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


class BestCase(Criterion):
    def judge(self, rules):
        return Judgement(
            np.tile(self.uncertainty.low, (len(rules), 1)),
            rules @ self.uncertainty.terms(self.uncertainty.low),
        )


def test_a_new_criterion_works_everywhere(register, cli):
    register(catalogue.CRITERIA, "best", BestCase)
    model = cs.CostThresholdClassifier(LogisticRegression(), fn_cost=(2, 20), criterion="best")
    assert model.fit(X, Y).threshold_ == pytest.approx(1 / 3, abs=0.02)
    pl.DataFrame({"score": X[:, 0], "y": Y}).write_csv("scores.csv")
    found = cli("scores scores.csv --target y --score score --fn-cost 2:20 --criterion best --json")
    at_low_end = cs.ScoreClassifier(fn_cost=2).fit(X[:, :1], Y)
    assert found["threshold"] == pytest.approx(at_low_end.score_threshold_, abs=0.1)


@dataclass(frozen=True)
class AtLeast(LinearLimit):
    action: int
    count: int
    on_average: bool = False

    def __str__(self):
        return f"floor of {self.count}"

    @property
    def actions(self):
        return [self.action]

    def amounts(self, rows):
        return [Amount(self.action, 1.0)]

    def constrain(self, groups):
        matrix = -eye_array(len(groups.size), format="csr")
        return LimitConstraints(matrix, -self.count * groups.periods, groups.periods)

    def measure(self, groups, totals):
        return totals.sum() / groups.periods.sum(), self.count


def test_a_new_limit_is_obeyed_saved_estimated_and_monitored(register, tmp_path):
    register(catalogue.LIMITS, "floor", AtLeast)
    model = cs.ScoreClassifier(0, limits=[AtLeast(1, 150)]).fit(X, Y)
    cs.save(model, tmp_path / "model")
    decided = cs.load(tmp_path / "model").decide(X)
    assert np.array_equal(decided["prediction"], X[:, 0] >= np.sort(X[:, 0])[-150])
    assert set(decided["limited_by"]) == {None, "floor of 150"}
    estimate = cs.estimate_cost(model, X, Y)
    assert estimate.limit_usage.row(0)[:3] == ("floor of 150", 150, 150)
    assert estimate.alternatives["keeps_limits"].to_list()[::2] == [False, True]
    assert model.monitor(X).action_shares[1] == 0.75


def test_a_new_format_is_recognised(register, cli):
    def read(source):
        frame = pl.DataFrame(np.load(source.path))
        yield Table(frame, 1 + np.arange(len(frame)), source, unit="row")

    register(catalogue.FORMATS, "npy", Format(lambda source: source.start(6) == b"\x93NUMPY", read))
    np.save("rows.npy", X)
    assert np.array_equal(cs.read_table(Path("rows.npy")).to_numpy(), X)
    assert cli("inspect rows.npy --json")["read_with"] == {"format": "npy"}
