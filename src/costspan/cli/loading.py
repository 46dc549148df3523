"""Read the labelled file that a command names, and say how it was read."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from costspan.cli.console import tell
from costspan.cli.flags import FeatureFlags, LabelFlags, ReadingFlags
from costspan.costs import StatedCosts
from costspan.exceptions import InputError
from costspan.io.cost_columns import match_costs
from costspan.io.dataset import Dataset, Roles
from costspan.io.history import observed_index
from costspan.io.readers import Table, read_file
from costspan.io.typed_table import unusual_conventions, unusual_guesses
from costspan.policy.params import LimitParams
from costspan.preprocessing.cells.guessing import GivenTypes
from costspan.preprocessing.labels import LabelOptions, class_names
from costspan.validation import check_choice
from costspan.wording import OF_A_FILE, Wording

_TYPES = ("number", "date", "category", "text")
_DIRECTIONS = {"+": 1, "+1": 1, "1": 1, "-": -1, "-1": -1}

ColumnFinder = Callable[[str, str], str]
"""Takes a column as it was given and the name of its flag, and returns the column's own name."""


def roles_of(labels: LabelFlags, time: str | None, against: Sequence[str] | None) -> Roles:
    history = labels.taken, labels.chance, labels.recommended, labels.observed_under
    return Roles(labels.target, labels.weight, labels.group, time, against or (), *history)


def read_cells(data: list[str], reading: ReadingFlags, expected: Sequence[str | None]) -> Table:
    """Read all the rows, and tell the user of anything unusual in how they were read."""
    table = read_file(data, reading.options(expected))
    tell(*unusual_guesses(table))
    return table


def read_labelled(
    table: Table, roles: Roles, labels: LabelFlags, costs: StatedCosts, limits: LimitParams
) -> Dataset:
    """Read the labels, and the columns of the formulas and limits, naming any fault by its line."""
    requested = LabelOptions(labels.positive, labels.one_vs_rest, by_table=costs.is_table)
    dataset = Dataset.from_table(table, roles, requested)
    rows, cost_table = match_costs(dataset.rows, costs, dataset.inputs, others=limits.formulas)
    if labels.observed_under is not None:
        observed_index(labels.observed_under, cost_table)
    if limits.limits:  # Training checks them too, but knows no lines.
        from costspan.policy.fitting import check_before_training

        check_before_training(rows, cost_table, limits, dataset.table.where)
    return replace(dataset, rows=rows)


def read_dataset(
    data: list[str],
    reading: ReadingFlags,
    labels: LabelFlags,
    features: FeatureFlags,
    costs: StatedCosts | None = None,
    limits: LimitParams | None = None,
    against: Sequence[str] | None = None,
    methods: Sequence[str] = (),
) -> Dataset:
    """Read a file's labels and features, ready for training. Only the default uses free text."""
    costs, limits = costs or StatedCosts({}), limits or LimitParams()
    named = costs.named_columns(limits.formulas).names
    roles = roles_of(labels, features.time, against)
    table = read_cells(data, reading, [*roles.columns, *(features.ignore or []), *named])
    table = table.without_blanks()
    dataset = read_labelled(table, roles, labels, costs, limits)
    dataset = dataset.with_features(
        given_types(features, table.column), with_text="auto" in methods
    )
    tell(*unusual_conventions(dataset.types))
    return dataset


def given_types(features: FeatureFlags, find: ColumnFinder) -> GivenTypes:
    """Return the types that the flags ask for, under the columns' own names."""
    given = {find(name, "use"): "use" for name in features.use or []}
    for pair in features.types or []:
        name, _, kind = pair.rpartition("=")
        if not name:
            raise InputError(
                f"--type {pair!r} lacks a column or a type. Write it like --type zip=category."
            )
        given[find(name, "type")] = check_choice(kind, "--type", _TYPES)
    return given | {find(name, "ignore"): "ignore" for name in features.ignore or []}


def given_directions(pairs: Sequence[str], find: ColumnFinder) -> dict[str, int]:
    """Parse the values of ``--monotone`` into the default's parameter."""
    directions: dict[str, int] = {}
    for pair in pairs:
        name, _, sign = pair.rpartition("=")
        if not name or sign not in _DIRECTIONS:
            raise InputError(
                f"--monotone {pair!r} lacks a column or a direction. Write it like --monotone "
                "income=- if the probability may only fall with income, or with + for a rise."
            )
        column, direction = find(name, "monotone"), _DIRECTIONS[sign]
        if directions.setdefault(column, direction) != direction:
            raise InputError(f"--monotone gives {column!r} both directions. Keep one.")
    return directions


def rows_sentence(dataset: Dataset, wording: Wording = OF_A_FILE) -> str:
    weighted = f", weighted by {dataset.roles.weight}" if dataset.roles.weight else ""
    names = class_names(dataset.rows.classes, wording) if wording.label_names else None
    return f"{dataset.rows.describe(wording.rows, names)}{weighted}."


def columns_sentence(dataset: Dataset) -> str:
    used = f"Columns used: {len(dataset.features):,}."
    left_out = ", ".join(f"{name} ({why})" for name, why in dataset.ignored.items())
    return f"{used} Left out: {left_out}." if left_out else used


def rows_json(dataset: Dataset) -> dict[str, Any]:
    """Count the rows, and the classes of those whose labels count."""
    rows = dataset.rows.with_features(None).without_history()
    return {
        "rows": len(dataset.rows),
        "positives": int(rows.positive.sum()) if rows.is_binary else None,
        "positive_label": dataset.labels.positive if rows.is_binary else None,
        "classes": dict(zip(rows.classes.tolist(), np.bincount(rows.codes).tolist(), strict=True)),
        "weight": dataset.roles.weight or None,
    }
