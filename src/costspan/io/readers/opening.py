"""Open a file, an archive or standard input, and refuse formats that are not supported."""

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
from costspan.io.output import scratch_folder
from costspan.io.readers.source import ReadOptions, Source
from costspan.runtime import size_limits
from costspan.runtime.progress import progress_by_share

Unpacker = Callable[[BinaryIO], BufferedIOBase]
_CHUNK = 1 << 20
LARGE = 8 << 20  # Smaller files are read before a progress bar could be.

_SIGNATURES = {
    "an SPSS file": rb"\$FL[23]@|(?s:.{0,60})SPSS PORT FILE",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}|\*\*COMPRESSED\*\*",
    "a Stata file": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
    "an R data file": rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]",
    "an Arrow or Feather file": rb"ARROW1\0|FEA1\0",
    "an ORC file": rb"ORC[\0-\x08\x11]",
    "an Avro file": rb"Obj\x01",
    "an HDF5 file": rb"\x89HDF",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "an SQLite database": rb"SQLite format 3\0",
    "an Access database": rb"\0\x01\0\0Standard (Jet|ACE) DB",
    "a Python pickle": rb"\x80[\x04\x05]\x95",
    "a PDF document": rb"%PDF-\d",
    "an HTML or XML document": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)[\s>]",
    "packed with Zstandard": rb"\x28\xb5\x2f\xfd",
    "a 7-Zip, RAR or tar archive": rb"7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar(\0|  \0)",
}
_PACKED: dict[bytes, Unpacker] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}


def check_exists(name: str) -> None:
    """Refuse the name of a folder, or of a file that does not exist."""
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
    """Yield a seekable file. A pipe or a compressed file is first copied to a scratch file."""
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
    return progress_by_share(title, options.verbose and path.stat().st_size >= LARGE)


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
            size_limits.check_unpacked(copy.tell(), size, size_limits.MAX_UNPACKED, source.name)
            reached(packed.tell() / size)


def refuse_foreign(source: Source) -> None:
    """Refuse a file of a known format that is not supported, and name that format."""
    start = source.start(512)
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, start):
            raise InputError(
                f"{source.name} is {kind}, which costspan does not read. Give the table as CSV, "
                "Excel or Parquet."
            )
