"""From a file and column flags to labels, weights and typed features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from costspan.arrays import Array
from costspan.cli.console import tell
from costspan.cli.flags import Features, Labels, Reading
from costspan.exceptions import InputError, notify
from costspan.io.cells.guessing import guess_type, guess_types
from costspan.io.cells.reading import ColumnType, as_floats
from costspan.io.cells.text import categories, first_row
from costspan.io.labels import LabelPair, key_of
from costspan.io.readers import Table, read_table
from costspan.validation import check_choice, check_target

if TYPE_CHECKING:
    from costspan.assessment.sample import Sample

_USUAL = {"format": "csv", "encoding": "utf-8", "separator": ",", "header": "line 1"}


@dataclass(frozen=True)
class Labelled:
    """The rows that have a label. ``roles`` maps target, weight and group to their columns."""

    table: Table
    roles: dict[str, str]
    labels: LabelPair
    positive: Array
    weight: Array | None
    groups: Array | None

    @classmethod
    def of(cls, table: Table, flags: Labels, known: LabelPair | None = None) -> "Labelled":
        roles = {"target": table.column(flags.target or _usual_target(table), "--target")}
        roles |= {
            role: table.column(c, f"--{role}")
            for role in ("weight", "group")
            if (c := getattr(flags, role))
        }
        if list(roles.values()).count(roles["target"]) > 1:
            raise InputError(
                f"Column {roles['target']!r} is the target, so it cannot be the weight or the "
                "group too."
            )
        unlabelled = categories(table.frame[roles["target"]]).is_null().to_numpy()
        if unlabelled.all():
            raise InputError(
                f"Column {roles['target']!r} is empty. Name the label's column with --target."
            )
        if unlabelled.any():
            notify(
                "Rows without a label are left out: "
                f"{unlabelled.sum():,}, from {table.where(int(unlabelled.argmax()))}."
            )
            table = table.rows(~unlabelled)
        column = table.frame[roles["target"]]
        labels, keys = LabelPair.find(column, flags.positive, flags.one_vs_rest), categories(column)
        if (
            known
            and key_of(labels.positive) != key_of(known.positive)
            and key_of(known.positive) in keys
        ):
            raise InputError(
                f"--positive is {labels.positive!r}, but the model flags {known.positive!r}. "
                "Leave it out."
            )
        renamed = known and key_of(labels.positive) != key_of(known.positive)
        if (
            known
            and not renamed
            and not flags.one_vs_rest
            and key_of(labels.negative) != key_of(known.negative)
        ):
            raise InputError(
                f"Column {column.name!r} has the label {labels.negative!r}, but the model knows "
                f"{known.positive!r} and {known.negative!r}. "
                "Add --one-vs-rest to count it as negative."
            )
        weight = complete(table, roles["weight"], "--weight") if "weight" in roles else None
        if weight is not None and (weight < 0).any():
            raise InputError(
                f"In {table.where(int(weight.argmin()))}, the weight {roles['weight']!r} is "
                f"{weight.min():g}. A weight multiplies costs, so use zero or more."
            )
        groups = _group_numbers(table.frame[roles["group"]]) if "group" in roles else None
        found = cls(
            table, roles, labels, (keys == key_of(labels.positive)).to_numpy(), weight, groups
        )
        check_target(found.y, labels.values[0], weight)
        return found

    @property
    def y(self) -> Array:
        return np.where(self.positive, *self.labels.values)

    def sample(self, X: Any, prevalence: float | None, time: Array | None = None) -> "Sample":
        from costspan.assessment.sample import Sample

        return Sample.of(
            X, self.y, self.labels.values[0], self.weight, self.groups, time, prevalence
        )

    def describe(self) -> str:
        weighted = f", weighted by {self.roles['weight']}" if "weight" in self.roles else ""
        return (
            f"{len(self.positive):,} rows, of which {self.positive.sum():,} are "
            f"{self.labels.positive!r}{weighted}."
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "rows": len(self.positive),
            "positives": int(self.positive.sum()),
            "positive_label": self.labels.positive,
            "weight": self.roles.get("weight"),
        }


@dataclass(frozen=True)
class Dataset:
    """Labelled rows with their features, parsed but not yet encoded."""

    rows: Labelled
    X: Any
    types: dict[str, ColumnType]
    time: Array | None

    @classmethod
    def read(cls, name: str, reading: Reading, labels: Labels, features: Features) -> "Dataset":
        table = read_labelled(name, reading, labels, [features.time, *(features.ignore or [])])
        rows = Labelled.of(table, labels)
        table, given = rows.table, given_types(rows.table, features)
        aside = {rows.roles.get("group"): "group column"}
        time = None
        if features.time:
            column = table.column(features.time, "--time")
            aside[column], time = "time column", complete(table, column, "--time", "date")
        if table.sparse is not None:
            return cls(rows, table.sparse, {}, time)
        given |= {name: ColumnType("ignore", why) for name, why in aside.items() if name}
        given.pop(rows.roles["target"], None)
        cells = table.without(rows.roles["target"]).cells
        types = guess_types(cells, given)
        used = [cells.read(name, type_) for name, type_ in types.items() if type_.kind != "ignore"]
        if not used:
            raise InputError(
                f"No column is left to learn from: {cls(rows, None, types, time).ignored}. "
                "Keep one with --use."
            )
        show_conventions(types)
        for values in used:
            if _separates(as_floats(values), rows.positive):
                notify(
                    f"Column {values.name!r} alone separates the classes, which usually means "
                    "that it "
                    "leaks the label. If it is not known when deciding, leave it out with --ignore."
                )
        return cls(rows, pl.DataFrame(used), types, time)

    @property
    def is_sparse(self) -> bool:
        return self.rows.table.sparse is not None

    @property
    def features(self) -> list[str]:
        return np.unique(self.X.indices).astype(str).tolist() if self.is_sparse else self.X.columns

    @property
    def ignored(self) -> dict[str, str]:
        return {name: t.detail for name, t in self.types.items() if t.kind == "ignore"}

    def encoder(self) -> Any:
        from costspan.io.encoder import SparseEncoder, TableEncoder

        return (
            SparseEncoder()
            if self.is_sparse
            else TableEncoder(types={n: self.types[n] for n in self.features})
        )

    def describe(self) -> list[str]:
        left_out = ", ".join(f"{name} ({why})" for name, why in self.ignored.items())
        return [
            self.rows.describe(),
            f"Columns used: {len(self.features):,}." + f" Left out: {left_out}." * bool(left_out),
        ]


def read_labelled(
    name: str, reading: Reading, labels: Labels, more: Sequence[str | None] = ()
) -> Table:
    table = read_table(name, reading.options([labels.target, labels.weight, labels.group, *more]))
    show_guesses(table)
    return table


def show_guesses(table: Table) -> None:
    unusual = {
        key: value for key, value in table.source.guesses.items() if _USUAL.get(key) != value
    }
    if unusual:
        said = ", ".join(
            f"{key} {value!r}" if key == "separator" else f"{key} {value}"
            for key, value in unusual.items()
        )
        tell(f"Reading {table.source.name} with {said}.")


def show_conventions(types: dict[str, ColumnType]) -> None:
    for detail, meaning in (
        (",", "a decimal comma"),
        ("dmy", "the day first"),
        ("mdy", "the month first"),
    ):
        if names := [name for name, type_ in types.items() if type_.detail == detail]:
            tell(f"Read with {meaning}: {', '.join(names)}.")


def given_types(table: Table, features: Features) -> dict[str, str | ColumnType]:
    given: dict[str, str | ColumnType] = {
        table.column(c, "--use"): "use" for c in features.use or []
    }
    for pair in features.types or []:
        name, _, kind = pair.rpartition("=")
        if not name:
            raise InputError(
                f"--type {pair!r} lacks a column or a type. Write it like --type zip=category."
            )
        given[table.column(name, "--type")] = check_choice(
            kind, "--type", ("number", "date", "category")
        )
    return given | {table.column(c, "--ignore"): "ignore" for c in features.ignore or []}


def complete(table: Table, name: str, flag: str, *also: str) -> Array:
    """A column of numbers, or of a kind in ``also``, in which every row must have a value."""
    kind = guess_type(table.cells, name, "use").kind
    kind = kind if kind in ("number", *also) else (*also, "number")[0]
    values = as_floats(table.cells.read(name, ColumnType(kind)))
    if values.has_nulls():
        raise InputError(
            f"In {table.where(first_row(values.is_null()))}, column {name!r} is empty, and {flag} "
            "needs a value in every row. Fill the cell or remove the row."
        )
    return values.to_numpy()


def _usual_target(table: Table) -> str:
    if table.source.guesses["format"] not in ("arff", "libsvm"):
        raise InputError(
            f"Name the label's column with --target. The last one is {table.frame.columns[-1]!r}."
        )
    return table.frame.columns[-1]


def _group_numbers(column: pl.Series) -> Array:
    """A row without a group is a group of its own."""
    numbers = categories(column).rank("dense").cast(pl.Int64).fill_null(0).to_numpy()
    return np.where(numbers > 0, numbers, -1 - np.arange(len(numbers)))


def _separates(values: pl.Series, positive: Array) -> bool:
    if min(positive.sum(), (~positive).sum()) < 5:
        return False
    first, second = values.filter(positive), values.filter(~positive)
    if 5 * values.n_unique() <= len(values) and not set(first.unique()) & set(second.unique()):
        return True
    if values.dtype == pl.String:
        return False
    if not first.count() or not second.count():
        return not first.has_nulls() or not second.has_nulls()
    low, high = sorted((part.drop_nulls().to_numpy() for part in (first, second)), key=np.min)
    return bool(low.max() < high.min()) and min(len(low), len(high)) >= 5
