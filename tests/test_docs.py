"""Runs the examples of every page in order, and compares what a page quotes with the output."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest
import typer

import costspan as cs
from costspan.cli.app import app
from costspan.cli.demo import job_files

ROOT = Path(__file__).parents[1]
MANUAL = sorted(path for path in ROOT.glob("docs/**/*.md") if path.parent.name != "generated")
PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8") for path in [ROOT / "README.md", *MANUAL]
}
QUOTING = [name for name, text in PAGES.items() if "```text" in text]
# The recipes for these are run only where they are installed.
CLIENTS = "fastapi|mlflow|onnxruntime|pyspark"
BLOCK = re.compile(
    r"(?:`(?P<file>[\w-]+\.\w+)`:\n\n)?(?:^```(?P<language>\w+)\n(?P<code>.*?)^```|^(?P<rows>\|.*?\|)\n$)",
    re.MULTILINE | re.DOTALL,
)
NUMBER = re.compile(r"(?<![\w.])-?\d[\d,]*(?:\.\d+)?(?:e-?\d+)?")


def is_like(quoted, printed):
    """The words must be the same. The numbers may move with the versions of the libraries."""
    (words, numbers), (their_words, their_numbers) = (
        (
            NUMBER.sub("#", text).split(),
            [float(own.replace(",", "")) for own in NUMBER.findall(text)],
        )
        for text in (quoted, printed)
    )
    return words == their_words and numbers == pytest.approx(their_numbers, rel=0.1, abs=0.02)


def assert_has_rows(path, table):
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in table.split("\n")
    )
    written = pl.read_csv(path, infer_schema=False).select(header).fill_null("")
    for row in rows:
        candidates = written.filter(pl.col(header[0]) == row[0]).rows()
        assert any(is_like(" | ".join(row), " | ".join(own)) for own in candidates), (
            row,
            candidates,
        )


def run_examples(name, cli):
    text, namespace, printed = PAGES[name], {}, []
    for demo in re.findall(r"`costspan\s+demo\s+([a-z]+)`\s+writes", text):
        for path, content in job_files(demo).items():
            path.write_bytes(content)
    for file, language, code, rows in BLOCK.findall(text):
        if rows and file:
            assert_has_rows(file, rows)
        elif language == "toml" and Path(file).exists():
            assert set(code.splitlines()) <= set(Path(file).read_text("utf-8").splitlines())
        elif language in ("csv", "toml"):
            Path(file).write_text(code, "utf-8")
        elif language == "python":
            compiled = compile(code, name, "exec")
            if all(map(find_spec, re.findall(f"(?m)^(?:from|import) ({CLIENTS})", code))):
                exec(compiled, namespace)
        elif language == "sh":
            printed = []
            for line in re.findall(r"(?m)^costspan (.*)", code.replace("\\\n", "")):
                status = (0, 3) if "--only-if-better" in line else 0
                result = cli("", *shlex.split(line, comments=True), status=status)
                printed += (result.stdout + result.stderr).splitlines()
        elif language == "text":
            for line in filter(None, code.splitlines()):
                assert any(is_like(line, own) for own in printed), "\n".join([line, "", *printed])


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in PAGES if name not in QUOTING])
def test_a_pages_examples_run(name, cli, light_recipe, small_demos):
    run_examples(name, cli)


@pytest.mark.slow
@pytest.mark.parametrize("name", QUOTING)
def test_a_job_prints_and_writes_what_its_page_quotes(name, cli):
    run_examples(name, cli)


def test_a_quoted_line_may_differ_only_a_little_and_only_in_its_numbers():
    assert is_like("It saves $1,000 (5%).", "  It saves $1,040  (5%).")
    for other in ("It saves $1,200 (5%).", "It loses $1,000 (5%).", "It saves $1,000."):
        assert not is_like("It saves $1,000 (5%).", other)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[name]):
        target = (ROOT / name).parent / file if file else ROOT / name
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            anchors = [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings]
            assert anchor in anchors, f"{file}#{anchor}"


def test_every_flag_is_documented():
    manual, commands = "".join(PAGES.values()), typer.main.get_command(app).commands.values()
    flags = {flag for own in commands for parameter in own.params for flag in parameter.opts}
    assert [flag for flag in flags if flag.startswith("--") and flag not in manual] == []


def test_the_reference_lists_every_public_name():
    listed = set((ROOT / "docs/reference.rst").read_text("utf-8").split())
    public = {*cs.__all__} - {"plot", "theory"}
    public |= {f"{own}.{name}" for own in ("plot", "theory") for name in getattr(cs, own).__all__}
    assert public - listed == set()
