import json
from functools import partial

import matplotlib
import pytest
from hypothesis import settings
from typer.testing import CliRunner

from costspan.cli.app import app
from costspan.estimators.blend import recipe

matplotlib.use("Agg")
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.register_profile("long", max_examples=1500, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def light_recipe(monkeypatch):
    """The default method with few trees, for tests that fit it many times."""
    small = dict(recipe.RECIPES["small"])
    for name, change in [
        ("random forest", {"size": 12}),
        ("extra trees", {"size": 12}),
        ("boosted trees", {"rounds": 15}),
    ]:
        small[name] = partial(small[name][0], **change), small[name][1]
    monkeypatch.setitem(recipe.RECIPES, "small", small)
    monkeypatch.setattr(recipe, "REPEAT_UP_TO", 0)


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
