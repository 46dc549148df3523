"""Fill in the templates. All text is escaped, and a page refers to nothing outside itself."""

import os
import re
from collections.abc import Sequence
from datetime import date
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from costspan.io.output import atomic
from costspan.version import __version__

_RIGHT_TO_LEFT = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_KEPT_TOGETHER = re.compile(
    rf"""(
        (?<=')[^']*[{_RIGHT_TO_LEFT}][^']*(?=')(?!'\w)  # A quoted name with right-to-left letters,
        | [{_RIGHT_TO_LEFT}](?:[\w /-]*[{_RIGHT_TO_LEFT}])?  # a run of such letters,
        | (?<![^\s(])-[^\s\d]{{0,3}}\d  # or a minus sign, up to the first digit of its amount.
    )""",
    re.VERBOSE,
)


def rendered(template: str, **values: object) -> str:
    found = _templates().get_template(template)
    return found.render(version=__version__, today=date.today(), **values)


def write_page(path: str | os.PathLike[str], **values: object) -> None:
    page = rendered("page.html", **values)
    with atomic(path) as stream:
        stream.write(page.encode(errors="replace"))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("costspan.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_isolated,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["with_bold"] = _with_bold
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates


def _isolated(value: object) -> object:
    """Keep a right-to-left name from reordering its neighbours, and a minus sign with its amount.

    Text that a template has escaped itself, as it must in an attribute, is left alone.
    """
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    parts = _KEPT_TOGETHER.split(value)
    for index, part in list(enumerate(parts))[1::2]:
        wrapper = '<span class="figure">%s</span>' if part[0] == "-" else "<bdi>%s</bdi>"
        parts[index] = Markup(wrapper) % part
    return Markup().join(parts)


def _with_bold(sentence: str, phrases: Sequence[str]) -> Markup:
    """Put in bold the first of the phrases that stands in the sentence, and then any later ones."""
    for index, phrase in enumerate(phrases):
        before, found, after = sentence.partition(f" {phrase} ")
        if found:
            parts = _isolated(before), _isolated(phrase), _with_bold(after, phrases[index + 1 :])
            return Markup("%s <strong>%s</strong> %s") % parts
    return Markup("%s") % _isolated(sentence)
