"""Writing files so that a failure leaves the old one intact."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from costspan.exceptions import InputError

_unfinished: set[Path] = set()


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream whose content replaces ``path`` only once it is complete and on disk."""
    if _is_stream(Path(path)):
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    with _temporary(_beside(target)) as draft:
        with draft.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with _temporary(Path(tempfile.mkdtemp(prefix="costspan-"))) as folder:
        yield folder


def discard_unfinished() -> None:
    """Remove every draft and scratch folder. For a process that is about to exit abruptly."""
    for path in list(_unfinished):
        _remove(path)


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
        if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
            raise InputError(f"{path} is a folder or is read-only. Choose another file name.")
        try:
            with _temporary(_beside(path.resolve())) as probe:
                probe.touch()
        except OSError as error:
            raise InputError(
                f"{path} cannot be written: {error.strerror}. "
                "Choose a folder that exists and is writable."
            ) from None
        taken.append(path)


def _same(first: Path, second: Path) -> bool:
    both_exist = first.exists() and second.exists()
    return first.samefile(second) if both_exist else first.resolve() == second.resolve()


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


def _beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")


@contextmanager
def _temporary(path: Path) -> Iterator[Path]:
    _unfinished.add(path)
    try:
        yield path
    finally:
        _remove(path)
        _unfinished.discard(path)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
