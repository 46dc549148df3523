"""From a file's name to bytes on disk, and from those to text."""

import bz2
import codecs
import gzip
import lzma
import shutil
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, TextIO

from costspan.exceptions import InputError, closest, given_option, option
from costspan.io import limits
from costspan.io.output import scratch_folder

_CHUNK = 1 << 20
_PACKED: dict[bytes, Callable[[Path], IO[bytes] | gzip.GzipFile]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


@dataclass(frozen=True)
class ReadOptions:
    """The user's word on how to read a file. None leaves a matter to be guessed."""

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


@dataclass(frozen=True)
class Source:
    """A plain, seekable file. ``guesses`` collects how it is being read, to show to the user."""

    name: str
    path: Path
    options: ReadOptions
    guesses: dict[str, str] = field(default_factory=dict)
    settled: dict[str, str] = field(default_factory=dict)
    unseen: Counter[str] = field(default_factory=Counter)

    def start(self, size: int) -> bytes:
        with self.path.open("rb") as stream:
            return stream.read(size)

    def text(self) -> TextIO:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        return self.path.open(encoding=encoding, newline="")

    @cached_property
    def first_lines(self) -> list[str]:
        """A few lines that are neither blank nor comments, by which to recognise a text format."""
        with self.text() as stream:
            lines = [line.strip() for line in stream.read(1 << 18).splitlines()]
        return [line for line in lines if line and not line.startswith(("%", "#"))][:20] or [""]

    @cached_property
    def encoding(self) -> str:
        """An encoding that decodes the whole file, so that no reader fails halfway."""
        start = self.start(1 << 16)
        known = self.options.encoding or next(
            (e for m, e in _MARKS.items() if start.startswith(m)), None
        )
        if known is None and start.count(0) > len(start) // 4:
            known = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
        encoding = known or "utf-8"
        try:
            fault = self._first_fault(encoding)
        except LookupError:
            raise InputError(
                f"{given_option('encoding', known)} is unknown. Try utf-8, utf-16 or cp1252."
            ) from None
        if fault and not known:
            fault = self._first_fault(encoding := _legacy_encoding(fault[1]))
        if fault:
            raise InputError(
                f"Line {fault[0]} of {self.name} holds NUL or bytes that are not {encoding} text. "
                f"If the file is a table, name its encoding with {option('encoding')}, or remove "
                "those bytes."
            )
        return self.guesses.setdefault("encoding", codecs.lookup(encoding).name)

    def _first_fault(self, encoding: str) -> tuple[int, bytes] | None:
        """The line and chunk of the first bytes that are not text. Also limits line length."""
        "".encode(encoding)  # Raises LookupError for codecs that are not text encodings.
        decoder, line, run = codecs.getincrementaldecoder(encoding)(), 1, 0
        with self.path.open("rb") as stream:
            while True:
                chunk = stream.read(_CHUNK)
                try:
                    text = decoder.decode(chunk, final=not chunk)
                except UnicodeError as error:
                    return line + chunk.count(b"\n", 0, getattr(error, "start", 0)), chunk
                if "\0" in text.rstrip("\0"):
                    return line + text.count("\n", 0, text.index("\0")), chunk
                last_break = max(text.rfind("\n"), text.rfind("\r"))
                run = len(text) - last_break if last_break >= 0 else run + len(text)
                line += text.count("\n")
                if run > limits.MAX_LINE:
                    raise InputError(
                        f"Line {line} of {self.name} is longer than the limit of "
                        f"{limits.MAX_LINE >> 20} MB. Save the table with one row on each line."
                    )
                if not chunk:
                    return None


def _legacy_encoding(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    # Most such files are Windows-1252, which a few accents cannot tell from its neighbours.
    matches = from_bytes(b"\n".join(line for line in sample.splitlines() if not line.isascii()))
    best = matches.best()
    western = any(
        "cp1252" in match.could_be_from_charset
        for match in matches
        if best and match.chaos <= best.chaos + 0.05
    )
    return "cp1252" if best is None or western else best.encoding


def check_exists(name: str) -> None:
    path = Path(name)
    if path.is_dir():
        raise InputError(f"{name} is a folder. Name a file in it.")
    if name != "-" and not path.exists():
        siblings = [entry.name for entry in path.parent.glob("*") if entry.is_file()]
        raise InputError(
            f"There is no file {name}. "
            f"{closest(path.name, siblings) if siblings else 'Check the path.'}"
        )


@contextmanager
def open_source(name: str, options: ReadOptions) -> Iterator[Source]:
    """Pipes and packed files are first copied to a scratch file, so that they can be reread."""
    check_exists(name)
    path, shown = Path(name), "standard input" if name == "-" else name
    with ExitStack() as stack:
        if name == "-" or not path.is_file():
            stream = sys.stdin.buffer if name == "-" else stack.enter_context(path.open("rb"))
            path = stack.enter_context(scratch_folder()) / "piped"
            with path.open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        start = Source(shown, path, options).start(5)
        if opener := next((o for magic, o in _PACKED.items() if start.startswith(magic)), None):
            packed, path = path, stack.enter_context(scratch_folder()) / "unpacked"
            _unpack(opener, packed, path, shown)
        yield Source(shown, path, options)


def _unpack(
    opener: Callable[[Path], IO[bytes] | gzip.GzipFile], packed: Path, path: Path, name: str
) -> None:
    with opener(packed) as stream, path.open("wb") as copy:
        while True:
            try:
                chunk = stream.read(_CHUNK)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise InputError(
                    f"{name} is damaged or cut short ({error}). Copy it again."
                ) from None
            if not copy.write(chunk):
                return
            limits.check_unpacked(copy.tell(), packed.stat().st_size, limits.MAX_UNPACKED, name)
