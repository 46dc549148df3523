import json
from dataclasses import replace

import matplotlib
import pytest
from hypothesis import settings
from typer.testing import CliRunner

from costspan.cli.app import app
from costspan.io.readers import source, table
from costspan.probability import blending
from costspan.probability.members import boosting, forests

matplotlib.use("Agg")
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.register_profile("long", max_examples=1500, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def light_recipe(monkeypatch):
    """The default method with few trees, for tests that fit it many times."""
    for module, change in ((forests, {"size": 12}), (boosting, {"rounds": 15})):
        lighter = [replace(m, **change) if "small" in m.strategies else m for m in module.LEARNERS]
        monkeypatch.setattr(module, "LEARNERS", lighter)
    monkeypatch.setattr(blending, "REPEAT_UP_TO", 0)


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
        assert result.exit_code == status, result.stderr
        return json.loads(result.stdout) if "--json" in line and status == 0 else result

    return run
