"""From a file's name to plain bytes on disk."""

import bz2
import gzip
import lzma
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

from costspan.exceptions import InputError, closest
from costspan.io import limits
from costspan.io.output import scratch_folder
from costspan.io.readers.source import ReadOptions, Source
from costspan.runtime.progress import progress_by_share

Unpacker = Callable[[BinaryIO], BufferedIOBase]
_CHUNK = 1 << 20
_LARGE = 8 << 20  # Smaller files are read before a progress bar could be.
_PACKED: dict[bytes, Unpacker] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}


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
        source = Source(shown, path, options)
        start = source.start(10)
        if unpacker := next((u for magic, u in _PACKED.items() if re.match(magic, start)), None):
            path = stack.enter_context(scratch_folder()) / "unpacked"
            _unpack(source, unpacker, path)
        reached = stack.enter_context(_progress("Reading the rows", path, options))
        yield Source(shown, path, options, reached)


def _progress(
    title: str, path: Path, options: ReadOptions
) -> AbstractContextManager[Callable[[float], None]]:
    return progress_by_share(title, options.verbose and path.stat().st_size >= _LARGE)


def _unpack(source: Source, unpacker: Unpacker, target: Path) -> None:
    size = source.path.stat().st_size
    with (
        _progress("Unpacking", source.path, source.options) as reached,
        source.path.open("rb") as packed,
        unpacker(packed) as stream,
        target.open("wb") as copy,
    ):
        while True:
            try:
                chunk = stream.read(_CHUNK)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise InputError(
                    f"{source.name} is damaged or cut short ({error}). Copy it again."
                ) from None
            if not copy.write(chunk):
                return
            limits.check_unpacked(copy.tell(), size, limits.MAX_UNPACKED, source.name)
            reached(packed.tell() / size)
