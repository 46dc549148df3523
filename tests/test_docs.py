"""Runs the Python blocks and the ``costspan`` commands of every page, in order."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import typer

from costspan.cli.app import app
from tests.oracles import orders

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "studies/README.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run_and_links_lead_somewhere(page, cli, light_recipe):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists()

    # A generated stand-in with the columns that the pages name.
    table = orders(150).rename({"amount": "credit_amount", "outcome": "class"})
    table = table.with_columns(**{"class": np.where(table["class"] == "ok", "good", "bad")})
    for name in ("credit-g.csv", "applicants.csv"):
        table.with_columns(duration=table["credit_amount"].rank() // 9).write_csv(name)
    namespace = {}
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text):
        if language == "python":
            exec(block, namespace)
        elif language == "sh":
            for line in re.findall(r"(?m)^costspan (.*)", block.replace("\\\n", "")):
                cli("", *shlex.split(line, comments=True))


def test_every_flag_is_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    commands = typer.main.get_command(app).commands.values()
    flags = {
        flag for command in commands for parameter in command.params for flag in parameter.opts
    }
    assert [flag for flag in flags if flag.startswith("--") and flag not in manual] == []
