"""The settings for building the manual as a site, with ``sphinx-build docs site``."""

import subprocess
import sys
from pathlib import Path

from pygments.lexers import TextLexer

import costspan

project, release = "costspan", costspan.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
templates_path = ["templates"]
exclude_patterns = ["templates"]
html_theme, html_title, html_show_copyright = "furo", f"costspan {release}", False
myst_heading_anchors = 3
smartquotes = False  # Flags and formulas must keep their dashes and quotes.

autodoc_typehints = "none"  # The docstrings give each parameter's type in words.
numpydoc_show_class_members = False  # The template for classes lists them.
default_role = "literal"


def write_command_reference(app):
    """Have Typer write the page of commands from their own help texts."""
    page = Path(app.srcdir, "generated", "commands.md")
    page.parent.mkdir(exist_ok=True)
    command = ["typer", "costspan.cli.app", "utils", "docs", "--name", "costspan"]
    options = ["--title", "Commands", "--output", page]
    subprocess.run(
        [sys.executable, "-m", *command, *options], check=True, stdout=subprocess.DEVNULL
    )


def skip_inherited_from_others(app, what, name, member, skip, options):
    """Leave out the methods that a class has from scikit-learn or from Python."""
    owner = getattr(member, "__module__", None) or ""
    return skip or (callable(member) and not owner.startswith("costspan"))


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("autodoc-skip-member", skip_inherited_from_others)
    app.connect("builder-inited", write_command_reference)
