"""Print results to standard output, and everything else to standard error."""

import json
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from textwrap import indent
from typing import TextIO

from costspan.exceptions import Audience, addressing
from costspan.io.output import for_terminal
from costspan.report.document import Document, Section


def show(*paragraphs: str) -> None:
    """Print the paragraphs of a result to standard output."""
    _write("\n\n".join(filter(None, paragraphs)), sys.stdout)


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """Lay out rows of cells as text in columns."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def paragraphs_of(document: Document) -> list[str]:
    """Lay out a report as text, with each sentence on its own line below its heading."""

    def paragraph(section: Section) -> str:
        parts = ["\n".join(section.sentences), *map(aligned, section.tables)]
        return f"{section.heading}\n" + indent("\n\n".join(filter(None, parts)), "  ")

    sections = filter(None, [*document.summary, *document.details])
    return [f"{document.advice} {document.reason}", *map(paragraph, sections)]


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def tell(*lines: str) -> None:
    """Print remarks on the work to standard error."""
    for line in lines:
        _write(line, sys.stderr)


def _write(text: str, stream: TextIO) -> None:
    """Write text so that nothing of the user's can steer the terminal or fail to encode."""
    text = for_terminal(text).replace("\t", "\\t")
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


@contextmanager
def notices() -> Iterator[None]:
    """Print each warning and log message once, as a plain line that names flags."""
    told: set[str] = set()

    def notice(message: object, *_: object, **__: object) -> None:
        if str(message) not in told:
            told.add(str(message))
            tell(f"Notice: {message}")

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            notice(record.getMessage())

    logger, handler = logging.getLogger("costspan"), Handler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        every_warning = warnings.catch_warnings(action="always", category=UserWarning)
        with addressing(Audience(on_command_line=True, record=[])), every_warning:
            warnings.showwarning = notice
            yield
    finally:
        logger.removeHandler(handler)
