"""Reading the labelled file that a command names, and saying how it was read."""

from collections.abc import Sequence
from typing import Any

from costspan.cli.console import tell
from costspan.cli.flags import Features, Labels, Reading
from costspan.exceptions import InputError
from costspan.io.cells.guessing import Given
from costspan.io.dataset import Dataset, Roles
from costspan.io.inspection import unusual_conventions, unusual_guesses
from costspan.io.readers import Table, read_file
from costspan.validation import check_choice


def roles_of(labels: Labels, time: str | None = None) -> Roles:
    return Roles(target=labels.target, weight=labels.weight, group=labels.group, time=time)


def read_cells(name: str, reading: Reading, expected: Sequence[str | None]) -> Table:
    table = read_file(name, reading.options(expected))
    tell(*unusual_guesses(table))
    return table


def read_dataset(name: str, reading: Reading, labels: Labels, features: Features) -> Dataset:
    roles = roles_of(labels, features.time)
    table = read_cells(name, reading, [*roles.columns, *(features.ignore or [])])
    dataset = Dataset.of(table, roles, labels.positive, labels.one_vs_rest)
    dataset = dataset.with_features(given_types(table, features))
    tell(*unusual_conventions(dataset.types))
    return dataset


def given_types(table: Table, features: Features) -> Given:
    given = {table.column(name, "use"): "use" for name in features.use or []}
    for pair in features.types or []:
        name, _, kind = pair.rpartition("=")
        if not name:
            raise InputError(
                f"--type {pair!r} lacks a column or a type. Write it like --type zip=category."
            )
        given[table.column(name, "type")] = check_choice(
            kind, "--type", ("number", "date", "category")
        )
    return given | {table.column(name, "ignore"): "ignore" for name in features.ignore or []}


def rows_sentence(dataset: Dataset) -> str:
    rows = dataset.rows
    weighted = f", weighted by {dataset.roles.weight}" if dataset.roles.weight else ""
    return (
        f"{len(rows):,} rows, of which {rows.positive.sum():,} are "
        f"{dataset.labels.positive!r}{weighted}."
    )


def columns_sentence(dataset: Dataset) -> str:
    used = f"Columns used: {len(dataset.features):,}."
    left_out = ", ".join(f"{name} ({why})" for name, why in dataset.ignored.items())
    return f"{used} Left out: {left_out}." if left_out else used


def rows_json(dataset: Dataset) -> dict[str, Any]:
    return {
        "rows": len(dataset.rows),
        "positives": int(dataset.rows.positive.sum()),
        "positive_label": dataset.labels.positive,
        "weight": dataset.roles.weight or None,
    }
