"""Temporary files, and writing a file so that a failure leaves the old one intact."""

import os
import pickle
import re
import secrets
import shutil
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, Generic, TypeVar

from costspan.exceptions import InputError

_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/(\d+)")
_STANDARD = {"/dev/stdout": 1, "/dev/stderr": 2}
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

Item = TypeVar("Item")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a folder for temporary files, which is removed however the block ends."""
    with TemporaryDirectory(prefix="costspan-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces ``path`` only once it is complete and on disk.

    A pipe, a device, or a file that the shell has opened is written to directly.
    """
    if not is_replaceable(Path(path)):
        descriptor = _descriptor(Path(path))
        with (
            Path(path).open("wb")
            if descriptor is None
            else os.fdopen(os.dup(descriptor), "wb") as stream
        ):
            yield stream
        return
    target = Path(path).resolve()
    with _draft_beside(target) as draft:
        with draft.open("wb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)


def is_replaceable(path: Path) -> bool:
    """Tell whether :func:`atomic` replaces what is at the path, and does not add to a stream."""
    return _descriptor(path) is None and not _is_stream(path)


@contextmanager
def _draft_beside(target: Path) -> Iterator[Path]:
    """Yield a new file in the target's folder, and remove it unless it has been moved.

    One from a temporary folder would keep that folder's owner-only permissions on Windows.
    """
    draft = target.with_name(f".costspan-{secrets.token_hex(8)}")
    try:
        draft.touch(exist_ok=False)
        yield draft
    finally:
        with suppress(OSError):
            draft.unlink()


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    """Find out before the work starts whether its results can be written."""
    taken = [Path("/dev/stdin" if str(path) == "-" else path) for path in inputs]
    for path in outputs:
        if path is None or _is_stream(path):
            continue
        if any(_same(path, other) for other in taken):
            raise InputError(
                f"{path} is also an input or another output. Choose a new name for it."
            )
        if _descriptor(path) is None:
            _check_writable(path)
        taken.append(path)


def for_terminal(text: str) -> str:
    """Spell out the control characters in a text, which could otherwise steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _check_writable(path: Path) -> None:
    if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"{path} is a folder or is read-only. Choose another file name.")
    try:
        with _draft_beside(path.resolve()):
            pass
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}. "
            "Choose a folder that exists and is writable."
        ) from None


def _same(first: Path, second: Path) -> bool:
    both_exist = first.exists() and second.exists()
    return first.samefile(second) if both_exist else first.resolve() == second.resolve()


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


def _descriptor(path: Path) -> int | None:
    """Return the open descriptor that a path such as /dev/stdout, or a link to one, stands for."""
    if found := _DESCRIPTOR.fullmatch(str(path)):
        return int(found[1])
    if str(path) not in _STANDARD and path.is_symlink() and path.exists():
        return _descriptor(path.parent / path.readlink())
    return _STANDARD.get(str(path))


class Spool(Generic[Item]):
    """A list that is kept on disk, and can be iterated many times with one item in memory.

    It unpickles its file, so no one else may be able to write to the folder. The file is removed
    when the list is no longer used.
    """

    def __init__(self, folder: Path, items: Iterable[Item] = ()) -> None:
        self._path, self._count = folder / secrets.token_hex(8), 0
        weakref.finalize(self, self._path.unlink, missing_ok=True)
        for item in items:
            self.append(item)

    def append(self, item: Item) -> None:
        with self._path.open("ab") as stream:
            pickle.dump(item, stream, pickle.HIGHEST_PROTOCOL)
        self._count += 1

    def __iter__(self) -> Iterator[Item]:
        with self._path.open("rb") as stream:
            for _ in range(self._count):
                yield pickle.load(stream)
