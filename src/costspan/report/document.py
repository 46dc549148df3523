"""The parts of a report, which the page, a notebook and the terminal each lay out in their way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

TextTable: TypeAlias = list[list[str]]
"""Rows of cells. The first row is the header, and the first cell of each row names it."""


class Bar(NamedTuple):
    """A bar of a bar chart, whose length is a share of the full width."""

    name: str
    length: float
    text: str


@dataclass(frozen=True)
class Section:
    """A heading, with the sentences and tables under it. An empty section is left out."""

    key: str
    """The section's id on the page, by which it is also given its charts."""
    heading: str
    sentences: Sequence[str] = ()
    tables: Sequence[TextTable] = ()
    note: str = ""
    """How to read the tables and charts. The terminal leaves this out, and the bars too."""
    bars: Sequence[Bar] = ()
    key_phrases: Sequence[str] = ()
    """The parts of the sentences that a page prints in bold."""

    def __bool__(self) -> bool:
        return bool(self.sentences or any(self.tables))


@dataclass(frozen=True)
class Document:
    """A report: the advice and its reason, the rest of the first screen, and then the details."""

    advice: str
    reason: str
    is_warning: bool
    summary: Sequence[Section]
    details: Sequence[Section]
    notices: Section | None = None
    """The terminal leaves these out, since it has printed each as it arose."""
