"""Convert between objects and the JSON tree of a model file, by a table of records."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import UnionType
from typing import Any, TypeAlias

import numpy as np

from costspan.arrays import Array, require
from costspan.exceptions import InputError

Node: TypeAlias = bool | int | float | str | list["Node"] | dict[str, "Node"] | None
Types: TypeAlias = type | UnionType
TAG = "record"
ARRAY_KINDS = "biufU"
"""NumPy's letters for truth values, numbers and text, which are stored without pickle."""


@dataclass(frozen=True)
class Record:
    """One kind of object in the file. ``name`` and ``fields`` are the format; the rest is not."""

    name: str
    fields: Mapping[str, Types]
    matches: Callable[[Any], bool]
    to_fields: Callable[[Any], Mapping[str, object]]
    build: Callable[..., object]


class Unsavable(InputError):
    """No record can store the value."""

    def __init__(self, value: object) -> None:
        wrapped = getattr(value, "estimator", None)
        around = "" if wrapped is None else f" around {type(wrapped).__name__}"
        super().__init__(
            f"A model file cannot store a {type(value).__name__}{around} as plain arrays. "
            "Save the model with joblib.dump instead, and load only files that you trust."
        )


class Writer:
    """Turns objects into a tree. Arrays go into ``arrays``, and the tree names their files."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.records = list(records)
        self.arrays: dict[str, Array] = {}

    def write(self, value: object) -> Node:
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {TAG: "float", "text": repr(value)}
        if isinstance(value, list):
            return [self.write(item) for item in value]
        if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
            file = f"arrays/{len(self.arrays)}.npy"
            self.arrays[file] = np.ascontiguousarray(value)
            return {TAG: "array", "file": file}
        for record in self.records:
            if record.matches(value):
                fields = record.to_fields(value)
                children = {name: self.write(fields[name]) for name in record.fields}
                return {TAG: record.name} | children
        raise Unsavable(value)


class Reader:
    """Turns a tree into objects. It builds only what the records list, so no file can run code."""

    def __init__(self, records: Iterable[Record], arrays: Mapping[str, Array]) -> None:
        self.records = {record.name: record for record in records}
        self.arrays = arrays
        self.built: dict[int, object] = {}
        self.used_files: set[str] = set()

    def read(self, node: Node) -> Any:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        if not isinstance(node, dict):
            require(not isinstance(node, float) or math.isfinite(node), "numbers")
            return node
        if id(node) not in self.built:  # A migration may put one node in two places.
            self.built[id(node)] = self._build(node)
        return self.built[id(node)]

    def _build(self, node: dict[str, Node]) -> object:
        fields = {name: self.read(child) for name, child in node.items()}
        name = fields.pop(TAG)
        if name == "float":
            return float(fields["text"])
        if name == "array":
            array = self.arrays[fields["file"]]
            # Naming an array again could multiply a file's memory.
            require(fields["file"] not in self.used_files, "arrays")
            self.used_files.add(fields["file"])
            require(array.dtype.kind != "f" or np.isfinite(array).all(), "numbers")
            return array
        record = self.records[name]
        require(fields.keys() == record.fields.keys(), f"fields of {name}")
        for field, types in record.fields.items():
            require(_is_a(fields[field], types), f"{field} of {name}")
        return record.build(**fields)


def _is_a(value: object, types: Types) -> bool:
    if isinstance(value, float) and not math.isfinite(value):
        return False
    whole_for_float = type(value) is int and isinstance(0.0, types)
    return whole_for_float or isinstance(value, types)
