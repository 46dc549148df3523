"""What a release promised: its interface, its model files and its joblib dumps."""

from functools import partial
from pathlib import Path

import joblib
import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

import costspan as cs
from tests.release.surface import pinned, surface

FIXTURES = Path(__file__).parents[1] / "io/version_1"
ROWS = pl.read_csv(FIXTURES / "rows.csv")
NUMBERS = ROWS.select(pl.col("amount").log(), pl.col("age").fill_null(40)).to_numpy()

# The dumps hold scikit-learn's own objects, which warn when its version has moved on.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def test_every_released_name_flag_and_key_still_exists(light_recipe):
    assert len(pinned()) > 3000
    assert sorted(pinned() - surface()) == []


def assert_predicts_as_recorded(model, X, name):
    recorded = pl.read_csv(FIXTURES / f"{name}.csv")
    assert model.predict(X).tolist() == recorded["prediction"].to_list()
    assert model.decision_function(X) == pytest.approx(recorded["decision"].to_numpy(), abs=1e-9)
    if "probability" in recorded:
        assert model.predict_proba(X)[:, 0] == pytest.approx(recorded["probability"].to_numpy())


@pytest.mark.parametrize("name", ["threshold", "codis-around", "default-in-pipeline", "search"])
def test_released_dumps_predict_as_they_did(name):
    assert_predicts_as_recorded(joblib.load(FIXTURES / f"{name}.joblib"), ROWS, name)


@pytest.mark.parametrize(
    ("name", "X"),
    [
        ("scaled", NUMBERS),
        ("regret", NUMBERS),
        ("sparse", sp.csr_array(NUMBERS)),
        ("libsvm", sp.csr_array(NUMBERS)),
    ],
)
def test_released_files_predict_as_they_did(name, X):
    assert_predicts_as_recorded(cs.load(FIXTURES / f"{name}.costspan"), X, name)


def test_a_released_dump_still_changes_its_costs_and_refits():
    model = joblib.load(FIXTURES / "threshold.joblib")
    X = model[:-1].transform(ROWS)
    dearer = model[-1].with_costs(fn_cost=30, criterion="expected")
    assert np.array_equal(dearer.predict(X) == "fraud", model[-1].break_even_ratio(X) < 30)
    labels = ["fraud", "ok"] * 6
    assert set(model.fit(ROWS, labels).predict(ROWS)) <= set(labels)


def test_a_released_default_refits_with_the_settings_that_it_lacked():
    default = joblib.load(FIXTURES / "default-in-pipeline.joblib")[-1]
    assert default.get_params()["monotone"] is None
    labels = list(default.classes_) * 6
    assert default.set_params(monotone={0: 1}).fit(NUMBERS, labels).blend_.scaling.squashed


def test_the_scorer_in_a_released_search_still_scores():
    model = joblib.load(FIXTURES / "search.joblib")
    assert model.score(ROWS, list(model.classes_) * 6) == pytest.approx(-0.5833333333333334)


def test_a_released_regret_threshold_becomes_the_costs_that_break_even_there():
    model = cs.load(FIXTURES / "regret.costspan")
    decided = model.decide(NUMBERS)
    alarm = decided["gain"] / (decided["probability"] / model.threshold_ - 1).abs()
    assert np.ptp(alarm.to_numpy()) < 1e-9
    assert model.span_.fp.low - 1e-9 <= alarm[0] + model.span_.tn <= model.span_.fp.high + 1e-9


def test_released_models_say_that_they_lack_the_summaries(cli):
    dumped = joblib.load(FIXTURES / "threshold.joblib")
    for model, X in (
        (cs.load(FIXTURES / "regret.costspan"), NUMBERS),
        (cs.load(FIXTURES / "scaled.costspan"), NUMBERS),
        (dumped[-1], dumped[:-1].transform(ROWS)),
    ):
        for ask in (model.explain, model.monitor, partial(model.decide, reasons=1)):
            with pytest.raises(cs.InputError, match="older release, so it lacks the summaries"):
                ask(X)
    files = str(FIXTURES / "auto.costspan"), str(FIXTURES / "rows.csv")
    for command in ("monitor", "predict --reasons 1"):
        assert "Run costspan fit again" in cli(command, *files, status=2).stderr
