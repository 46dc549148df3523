"""The container of a model file: a zip of ``model.json`` and numbered ``.npy`` arrays."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from costspan.arrays import Array, require
from costspan.exceptions import InputError
from costspan.io.output import atomic
from costspan.model_file.migrations import VERSION, upgraded
from costspan.model_file.records import ARRAY_KINDS, Node
from costspan.runtime.size_limits import MAX_IN_MEMORY, check_unpacked
from costspan.version import __version__

FORMAT = "costspan-model"
_MANIFEST = "model.json"


@dataclass(frozen=True)
class Archive:
    """The content of a model file, in the current version."""

    model: Node
    metadata: dict[str, Any]
    arrays: dict[str, Array]


def write_archive(archive: Archive, path: str | os.PathLike[str]) -> None:
    """Write the file, which replaces an old one only once it is complete."""
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    manifest = header | {"metadata": archive.metadata, "model": archive.model}
    with atomic(path) as stream, zipfile.ZipFile(stream, "w") as packed:
        packed.writestr(_entry(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for name, array in archive.arrays.items():
            with packed.open(_entry(name), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # Its date is fixed, so equal models give equal files.
    entry.compress_type = zipfile.ZIP_DEFLATED
    return entry


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Tell a model file from a table, which may be a zip archive too."""
    if not (Path(path).is_file() and zipfile.is_zipfile(path)):
        return False
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as packed:
        return _MANIFEST in packed.namelist()
    return False


def read_archive(path: str | os.PathLike[str]) -> Archive:
    """Read a file, and migrate its model to the current version."""
    with Path(path).open("rb") as stream, refusing(path), zipfile.ZipFile(stream) as packed:
        unpacked = sum(entry.file_size for entry in packed.infolist())
        check_unpacked(unpacked, Path(path).stat().st_size, MAX_IN_MEMORY, str(path))
        manifest = json.loads(packed.read(_MANIFEST))
        require(manifest["format"] == FORMAT and type(manifest["version"]) is int, "format")
        if manifest["version"] > VERSION:
            raise _Refusal(
                f"{path} has format version {manifest['version']}, and this costspan reads up to "
                f"{VERSION}. It is from a newer release: upgrade costspan."
            )
        require(manifest["version"] >= 1 and isinstance(manifest["metadata"], dict), "format")
        names = [name for name in packed.namelist() if name != _MANIFEST]
        arrays = {name: _read_array(packed, name) for name in names}
        model = upgraded(manifest["model"], manifest["version"])
        return Archive(model, manifest["metadata"], arrays)


def _read_array(packed: zipfile.ZipFile, name: str) -> Array:
    with packed.open(name) as entry:
        require(np.lib.format.read_magic(entry) == (1, 0), "array format")
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(entry)
        require(dtype.kind in ARRAY_KINDS, "array type")
        # Reading the bytes that are there, not the shape that is claimed, bounds the memory.
        flat = np.frombuffer(bytearray(entry.read()), dtype)
        array = flat.reshape(shape, order="F" if fortran else "C")
    return array.astype(dtype.newbyteorder("="), order="C", copy=False)


class _Refusal(InputError):
    """A refusal that already says what to do."""


@contextmanager
def refusing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Report any error while a model is read as a damaged file."""
    try:
        yield
    except _Refusal:
        raise
    except Exception as error:
        raise _Refusal(
            f"{path} is damaged or is not a costspan model file ({str(error)[:200].rstrip('.')}). "
            "Copy it again, or fit and save the model again."
        ) from error
