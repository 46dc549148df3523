import json
from dataclasses import replace

import matplotlib
import pytest
from hypothesis import settings
from typer.testing import CliRunner

from costspan.cli import demo_tables
from costspan.cli.app import app
from costspan.estimators import default
from costspan.io.readers import source, table
from costspan.probability import blending, task
from costspan.probability.members import boosting, forests, regression

matplotlib.use("Agg")
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.register_profile("long", max_examples=1500, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def light_recipe(monkeypatch):
    """The default method with few trees and small kernels, for tests that fit it many times."""
    monkeypatch.setattr(regression, "_TUNING_RANK", 50)
    for module, change in ((forests, {"size": 15}), (boosting, {"most_rounds": 15})):
        monkeypatch.setattr(module, "LEARNERS", [replace(m, **change) for m in module.LEARNERS])


@pytest.fixture
def all_cores(monkeypatch):
    """Makes all the cores the default, as for a user, for tests that compare that with one job."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.fixture
def small_demos(monkeypatch):
    """Gives the demos' tables a few hundred rows."""
    small = {name: (draw, count // 10) for name, (draw, count) in demo_tables._TABLES.items()}
    monkeypatch.setattr(demo_tables, "_TABLES", small)
    monkeypatch.setattr(demo_tables, "_PAYMENTS_A_DAY", demo_tables._PAYMENTS_A_DAY // 10)


@pytest.fixture
def treat_as(monkeypatch):
    """Makes the default take a few hundred rows for "small", "large" or "huge" data."""

    def set_size(strategy):
        if strategy != "small":
            monkeypatch.setattr(default, "_FEW_ROWS", 100)
            monkeypatch.setattr(regression, "_TUNING_ROWS", 200)
            monkeypatch.setattr(boosting, "_ROWS_FOR_LARGE_TREES", 200)
        if strategy == "huge":
            for module in (default, blending, task):
                monkeypatch.setattr(module, "MANY_ROWS", 200)
            monkeypatch.setattr(task, "_ENOUGH_FOR_ONE_FOLD", 20)

    return set_size


@pytest.fixture
def batches_of(monkeypatch):
    """Makes files come in batches of about so many rows."""

    def set_rows(rows):
        monkeypatch.setattr(source, "_BLOCK", 20)
        monkeypatch.setattr(table, "_BATCH_CELLS", 1)
        monkeypatch.setattr(table, "_LEAST_ROWS", rows)

    return set_rows


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command line in a scratch folder. With --json, returns the parsed output."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0, stdin=None):
        result = CliRunner().invoke(
            app, [*line.split(), *more], input=stdin, catch_exceptions=False
        )
        assert result.exit_code in (status if isinstance(status, tuple) else [status]), (
            result.stderr
        )
        return json.loads(result.stdout) if "--json" in line and status == 0 else result

    return run


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "no-telling-name"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return save
