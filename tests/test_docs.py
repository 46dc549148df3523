"""Runs the Python blocks and the ``costspan`` commands of every page, in order."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import typer

from costspan.cli.app import app
from tests.oracles import orders

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), ROOT / "studies/README.md"]
CLIENTS = "fastapi|mlflow|pyspark"  # Their recipes are run only where they are installed.


def stand_ins():
    """Generated tables with the columns and labels that the pages name."""
    table = orders(150)
    is_ok, amount = table["outcome"] == "ok", table["amount"]

    def labelled(labels, **columns):
        return table.drop("outcome", "amount").with_columns(**columns, **{"class": labels})

    loans = labelled(
        np.where(is_ok, "good", "bad"), credit_amount=amount, duration=amount.rank() // 9
    )
    states = np.select([is_ok, np.arange(150) % 2 == 0], ["normal", "suspect"], "pathologic")
    return {
        "credit-g.csv": loans,
        "applicants.csv": loans,
        "telco-churn.csv": labelled(
            np.where(is_ok, 0, 1), MonthlyCharges=amount, tenure=amount.rank() % 9
        ),
        "cardiotocography.csv": labelled(states, LB=amount),
    }


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run_and_links_lead_somewhere(page, cli, light_recipe):
    text = page.read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"

    for name, table in stand_ins().items():
        table.write_csv(name)
    namespace = {}
    blocks = re.findall(r"(?ms)(?:`([\w.-]+)`:\n\n)?^```(\w+)\n(.*?)^```", text)
    for name, language, block in blocks:
        if language in ("csv", "toml"):
            Path(name).write_text(block)
        elif language == "python":
            code = compile(block, page.name, "exec")
            if all(map(find_spec, re.findall(f"(?m)^(?:from|import) ({CLIENTS})", block))):
                exec(code, namespace)
        elif language == "sh":
            for line in re.findall(r"(?m)^costspan (.*)", block.replace("\\\n", "")):
                status = (0, 3) if "--only-if-better" in line else 0
                cli("", *shlex.split(line, comments=True), status=status)


def test_every_flag_is_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    commands = typer.main.get_command(app).commands.values()
    flags = {
        flag for command in commands for parameter in command.params for flag in parameter.opts
    }
    assert [flag for flag in flags if flag.startswith("--") and flag not in manual] == []
