"""A file on disk, read as bytes or as text in the encoding that chardet detects."""

import codecs
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TextIO

import polars as pl

from costspan.exceptions import InputError, given_option, notify, option
from costspan.preprocessing.cells.input_warnings import InputWarnings
from costspan.runtime import size_limits

_UNICODE = [
    *("utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be"),
    *("utf-32", "utf-32-le", "utf-32-be"),
]
CODE_PAGES = ["cp1252", "cp1251", "cp1253", "cp932", "cp949", "gb18030"]
_SAMPLE, _CHUNK = 1 << 16, 1 << 17
# Part of a letter. A lone €, £ or dash belongs to no language, and would mislead.
_LETTER_BYTES = re.compile(rb"[\xc0-\xff]|[\x81-\x9f][\x40-\xbf]")

_BLOCK = 1 << 16  # Larger blocks are slower to decode, because they outgrow the cache.
_TOP_LINES, _TOP_SIZE = 300, 1 << 18
_PADDING = "\0\x1a"  # What fixed-size exports, and DOS, leave at the end of a file.
_FOREIGN_WORD = re.compile(r"[^\W_]{0,20}[^\x00-\x7f]+[^\W_]{0,20}")


def detect(path: Path) -> str:
    """Return the file's encoding, which chardet guesses from the lines that are not ASCII."""
    sample, is_ascii = bytearray(), True
    with path.open("rb") as stream:
        for chunk in iter(partial(stream.read, _CHUNK), b""):
            chunk += stream.readline(_CHUNK)
            if b"\0" in chunk.rstrip(b"\0"):  # UTF-16 cannot be cut into lines before decoding.
                sample += chunk
            elif not chunk.isascii():
                is_ascii = False
                sample += b"".join(filter(_LETTER_BYTES.search, chunk.splitlines(keepends=True)))
            if len(sample) >= _SAMPLE:
                break

    import chardet

    guess = chardet.detect(
        sample,
        max_bytes=_SAMPLE,
        include_encodings=_UNICODE + CODE_PAGES,
        empty_input_encoding="utf-8" if is_ascii else "cp1252",
        compat_names=False,
    )
    return guess["encoding"] or "utf-8"  # It is not text, and decoding it will name the line.


@dataclass(frozen=True)
class ReadOptions:
    """How the user wants a file to be read. Whatever is None is guessed."""

    format: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_lines: int | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    expected: Sequence[str] = ()
    """Column names that the header probably holds."""
    verbose: bool = False
    """Whether a large file gets a progress bar."""


@dataclass(frozen=True)
class Source:
    """A plain, seekable file. ``guesses`` collects how it is being read, to show to the user."""

    name: str
    path: Path
    options: ReadOptions
    reached: Callable[[float], None] = field(default=lambda share: None)
    """Is called with the share of the file that has been read, for a progress bar."""
    guesses: dict[str, str] = field(default_factory=dict)
    chosen: dict[str, str] = field(default_factory=dict)
    """The decimal mark or date order under which each column has been read so far."""
    input_warnings: InputWarnings = field(default_factory=InputWarnings)
    files: Sequence[tuple[str, str]] = ()
    """If it stands for several files: the name of each, and what its rows' numbers count."""

    def start(self, size: int) -> bytes:
        """Return the first bytes of the file."""
        with self.path.open("rb") as stream:
            return stream.read(size)

    def blocks(self, skip_lines: int = 0) -> Iterator[str]:
        """Yield the text a block at a time, in whole lines that end in a line feed."""
        length = self.path.stat().st_size
        try:
            with self._open(self.encoding) as stream:
                while skip_lines and (line := stream.readline(size_limits.MAX_LINE)):
                    skip_lines -= line.endswith("\n")
                while block := stream.read(_BLOCK) + stream.readline(size_limits.MAX_LINE):
                    self.reached(stream.buffer.tell() / length)
                    yield self._checked(block)
        except UnicodeError:
            raise self._not_text() from None

    def lines(self, skip_lines: int = 0) -> Iterator[str]:
        for block in self.blocks(skip_lines):
            yield from lines_of(block)

    def top(self, skip_lines: int = 0) -> list[str]:
        """Return the first few hundred lines, or fewer if they are long."""
        lines, size = [], 0
        for line in islice(self.lines(skip_lines), _TOP_LINES):
            lines.append(line)
            if (size := size + len(line)) > _TOP_SIZE:
                break
        return lines

    @cached_property
    def first_lines(self) -> list[str]:
        """A few lines that are neither blank nor comments, by which to recognise a text format."""
        lines = (line.strip() for line in self.lines())
        informative = (line for line in lines if line and not line.startswith(("%", "#")))
        return list(islice(informative, 20)) or [""]

    @cached_property
    def encoding(self) -> str:
        given = self.options.encoding
        try:
            "".encode(given or "utf-8")
        except LookupError:
            raise InputError(
                f"{given_option('encoding', given)} is unknown. Try utf-8, utf-16 or cp1252."
            ) from None
        encoding = codecs.lookup(given or detect(self.path)).name.removesuffix("-sig")
        if not given and encoding in CODE_PAGES:
            self._show_a_word(encoding)
        return self.guesses.setdefault("encoding", encoding)

    def _open(self, encoding: str, errors: str = "strict") -> TextIO:
        codec = "utf-8-sig" if encoding == "utf-8" else encoding
        return self.path.open(encoding=codec, errors=errors)

    def _show_a_word(self, encoding: str) -> None:
        """Quote a word in a notice, since only a reader of the language can check a code page."""
        with self._open(encoding, errors="replace") as stream:
            line = next((line for line in stream if not line.isascii()), "")
        if word := _FOREIGN_WORD.search(line):
            notify(
                f"{self.name} is not Unicode, and is read as {encoding}: it holds "
                f"{word[0][:40]!r}. If that looks wrong, give {option('encoding')}."
            )

    def _checked(self, block: str) -> str:
        if len(block) - block.rfind("\n", 0, -1) > size_limits.MAX_LINE:
            line = self._first_line_that(lambda text: len(text) >= size_limits.MAX_LINE)
            raise InputError(
                f"Line {line} of {self.name} is longer than the limit of "
                f"{size_limits.MAX_LINE >> 20} MB. Save the table with one row on each line."
            )
        block = block.rstrip(_PADDING)
        if "\0" in block:
            raise self._not_text()
        return block if block.endswith("\n") else block + "\n"

    def _not_text(self) -> InputError:
        line = self._first_line_that(lambda text: "\0" in text or "\ufffd" in text)
        return InputError(
            f"Line {line} of {self.name} holds NUL or bytes that are not {self.encoding} text. "
            f"If the file is a table, name its encoding with {option('encoding')}, or remove "
            "those bytes."
        )

    def _first_line_that(self, is_faulty: Callable[[str], bool]) -> int:
        # UTF-16 that lacks its byte-order mark fails even with replacement, on its first line.
        with suppress(UnicodeError), self._open(self.encoding, errors="replace") as stream:
            lines = iter(partial(stream.readline, size_limits.MAX_LINE), "")
            return next((k for k, text in enumerate(lines, 1) if is_faulty(text)), 1)
        return 1


def lines_of(block: str) -> Iterator[str]:
    """Iterate over the lines. Unlike ``str.splitlines``, this breaks at line feeds alone."""
    return io.StringIO(block)


@contextmanager
def refusing_damage(source: Source, kind: str, *errors: type[BaseException]) -> Iterator[None]:
    """Turn the errors that a binary file's parser raises into one that names the file."""
    errors += (pl.exceptions.PolarsError, pl.exceptions.PanicException)
    try:
        yield
    except errors as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{source.name} cannot be read as {kind} ({cause}). "
            "Export it again, or save it as CSV; if it is an archive, unpack it."
        ) from None
