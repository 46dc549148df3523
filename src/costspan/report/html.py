"""Fill in the templates. All text is escaped, and a page refers to nothing outside itself."""

import os

from jinja2 import Environment, PackageLoader, StrictUndefined

from costspan.io.output import atomic
from costspan.version import __version__


def rendered(template: str, **values: object) -> str:
    pages = Environment(
        loader=PackageLoader("costspan.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return pages.get_template(template).render(version=__version__, **values)


def write_page(path: str | os.PathLike[str], template: str, **values: object) -> None:
    page = rendered(template, **values)
    with atomic(path) as stream:
        stream.write(page.encode(errors="replace"))
