"""Find the files that some names of files, folders and patterns stand for."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from costspan.exceptions import InputError

_WILDCARD = re.compile(r"[*?[]")
_BOOKKEEPING = re.compile(r"_[^=]*|~\$.*")  # Such as Spark's _SUCCESS, and Excel's lock files.
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


class DataFile(NamedTuple):
    """One of the files of a table."""

    name: str
    partition: dict[str, str | None]
    """The columns that the folders above it give, with names such as ``month=2025-01``."""


def find_files(data: Sequence[str]) -> list[DataFile]:
    """List the files in the order of the names, and by their paths within a folder or a pattern.

    A name that is neither a folder nor a pattern is listed as it is, even if there is no such file.
    """
    if not data:
        raise InputError("No data are given. Name a file, a folder or a pattern.")
    folders, lists = zip(*map(_expand, data), strict=True)
    names = [name for own in lists for name in own]
    seen: set[Path] = set()
    for name in names:
        if (path := Path(name).resolve()) in seen:
            raise InputError(f"{name} is among the data twice. Name each file once.")
        seen.add(path)
    top = os.path.commonpath([os.path.abspath(folder) for folder in folders])  # noqa: PTH100
    return [DataFile(name, _partition(Path(os.path.relpath(name, top)))) for name in names]


def file_names(data: Sequence[str]) -> list[str]:
    """List just the names of those files."""
    return [file.name for file in find_files(data)]


def name_of(data: Sequence[str], with_folder: bool = False) -> str:
    """Name the data as a whole, for a title or a message."""
    first = data[0] if with_folder else Path(data[0]).name or data[0]
    return f"{first} and {len(data) - 1:,} more" if len(data) > 1 else first


def _expand(name: str) -> tuple[Path, list[str]]:
    """Return the folder in which a name starts to look, and the files that it finds."""
    path = Path(name)
    if not path.is_dir() and (path.exists() or not _WILDCARD.search(name)):
        return path.parent, [name]
    folder = next(own for own in (path, *path.parents) if own.is_dir())
    for log, kind in _LOGS.items():
        if (folder / log).is_dir():
            raise InputError(
                f"{folder} is a {kind} table, whose files may hold rows that were deleted or "
                "replaced. Export its current rows as Parquet."
            )
    pattern = path.relative_to(folder)
    patterns = [pattern, pattern / "**"]
    found = {
        Path(match)
        for own in patterns
        for match in glob.glob(str(own), root_dir=folder, recursive=True)  # noqa: PTH207
    }
    kept = (own for own in found if not any(map(_BOOKKEEPING.fullmatch, own.parts)))
    if not (files := [folder / own for own in kept if (folder / own).is_file()]):
        what = f"The folder {name} has no files" if folder == path else f"No file matches {name}"
        raise InputError(f"{what}. Check the path. Names that start with . or _ are left out.")
    return folder, sorted(map(str, files), key=_in_natural_order)


def _in_natural_order(name: str) -> tuple[list[str | int], str]:
    """Make a key under which ``part-2`` comes before ``part-10``."""
    pieces = re.split("([0-9]+)", name)
    return [int(piece) if k % 2 else piece for k, piece in enumerate(pieces)], name


def _partition(path: Path) -> dict[str, str | None]:
    pairs = (map(unquote, part.split("=", 1)) for part in path.parent.parts if "=" in part[1:])
    return {key: None if value == _NO_VALUE else value for key, value in pairs}
