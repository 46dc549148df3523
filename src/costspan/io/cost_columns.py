"""Read the columns of X that cost formulas name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from costspan.arrays import Array
from costspan.costs.formula import Arithmetic
from costspan.costs.stated import StatedCosts
from costspan.costs.table import CostTable
from costspan.exceptions import InputError, by_interface, closest, listing, notify
from costspan.model_selection.rows import Rows
from costspan.preprocessing.cells.column_type import NUMBER
from costspan.preprocessing.cells.conventions import Conventions
from costspan.preprocessing.cells.reading import Cells
from costspan.preprocessing.cells.text import find_column
from costspan.preprocessing.column_reader import ColumnReader
from costspan.preprocessing.frames import Input, column_names, counting_warnings, has_named_columns
from costspan.validation import check_length

OWN_UNITS = (
    "Columns must reach the classifier in their own units, so give it encoder=TableEncoder() in "
    "place of earlier steps in a pipeline."
)
_NEEDS_NUMBERS = (
    "A cost formula needs a number there in every row. Correct the cell, or drop the row."
)


def check_names(costs: StatedCosts, columns: Collection[str]) -> None:
    """Refuse an unknown that has the name of a column."""
    for name in costs.named.keys() & set(columns):
        raise InputError(
            f"{name!r} is both a column and an unknown, so a formula could mean either. Rename the "
            "unknown, or leave it out to use the column."
        )


def find_cost_columns(costs: StatedCosts, columns: Collection[str]) -> dict[str, str]:
    """Find the column for each name in the formulas that is not an unknown."""
    found = {}
    for formula in costs.formulas():
        for name in (name for name in formula.names if name not in costs.unknowns):
            if (column := find_column(name, columns)) is None:
                declare = by_interface(
                    python=f"unknowns={{{name!r}: (low, high)}}",
                    command_line=f"--unknown {name}=LOW:HIGH",
                )
                raise formula.fault(
                    f"names {name!r}, which is neither an unknown nor a column that is known when "
                    "deciding",
                    f"{closest(name, [*costs.named, *columns])} To declare it, give {declare}.",
                )
            found[name] = column
    return found


def match_costs(
    rows: Rows, costs: StatedCosts, X: Input | None, reader: ColumnReader | None = None
) -> tuple[Rows, CostTable]:
    """Add the formulas' columns of X to the rows, and match the costs with the rows' classes."""
    if costs.named:
        check_names(costs, column_names(X))
    columns = read_cost_columns(costs, X, reader)
    for values in columns.values():
        check_length(values, len(rows), "X")
    rows = replace(rows, cost_columns=columns)
    return rows, CostTable.from_rows(costs, rows)


def with_cost_columns(reader: ColumnReader, rows: Rows) -> ColumnReader:
    """Return a reader that also knows the formulas' columns, even if they are no features."""
    columns = rows.cost_columns.items()
    return reader.with_amounts({find_column(n, reader.types) or n: cells for n, cells in columns})


def read_cost_columns(
    costs: StatedCosts, X: Input | None, reader: ColumnReader | None = None
) -> dict[str, Array]:
    """Read the formulas' columns as numbers. ``reader`` is the model's, if it has one."""
    if not costs.columns:
        return {}
    trained = reader.types if reader else {}
    are_known = all(find_column(name, trained) for name in costs.columns)
    names = trained if are_known and has_named_columns(X) else column_names(X)
    if X is None or not names:
        raise InputError(
            f"The cost formulas name {listing(costs.columns)}, but these are not unknowns, and no "
            f"columns with names came with the rows. Give X as a data frame. {OWN_UNITS}"
        )
    found = find_cost_columns(costs, names)
    needed = list(dict.fromkeys(found.values()))
    amounts = read_complete_columns(X, needed, reader, _NEEDS_NUMBERS)
    for name, values in zip(needed, amounts.T, strict=True):
        if not trained.get(name, NUMBER).has_negatives and (is_negative := values < 0).any():
            row = int(is_negative.argmax())
            with counting_warnings(X, 0) as input_warnings:
                input_warnings.negative.setdefault(name, f"{values[row]:g} in {name_row(X, row)}")
    columns = {name: amounts[:, needed.index(column)] for name, column in found.items()}
    arithmetic = Arithmetic(costs.unknowns, columns, partial(name_row, X))
    for formula in costs.formulas():  # Finds a division by zero while its line can still be named.
        arithmetic.expand(formula)
    return columns


def read_complete_columns(
    X: Input, names: Sequence[str], reader: ColumnReader | None, remedy: str
) -> Array:
    """Read columns that need a number in every row, in shape (n_rows, n_columns)."""
    amounts = (reader or ColumnReader({})).amounts(X, names, remedy)
    for name, is_missing in zip(names, np.isnan(amounts.T), strict=True):
        if is_missing.any():
            row = name_row(X, int(is_missing.argmax()))
            raise InputError(f"In {row}, column {name!r} is empty. {remedy}")
    return amounts


def name_row(X: Input, row: int) -> str:
    """Name a row for a message: by its line if it came from a file, and otherwise by its index."""
    return (X.conventions if isinstance(X, Cells) else Conventions()).where(row)


def check_unscaled(columns: Mapping[str, Array]) -> None:
    """Refuse a formula's column that looks as if a scaler before the classifier had changed it."""
    for name, values in columns.items():
        if len(np.unique(values)) <= 2:
            continue
        if abs(values.std() - 1) < 1e-7:
            raise InputError(
                f"A cost formula names {name!r}, which has been standardised. {OWN_UNITS}"
            )
        if values.min() == 0 and abs(values.max() - 1) < 1e-12:
            notify(
                f"A cost formula names {name!r}, which runs from exactly 0 to 1, as if it had been "
                f"scaled. {OWN_UNITS}"
            )


def check_unchanged(costs: StatedCosts, X: Input, transformed: Input) -> None:
    """Refuse a pipeline whose steps change a formula's column. They may create one."""
    names = column_names(X) if costs.columns else []
    if not names or not all(find_column(name, names) for name in costs.columns):
        return
    before, after = read_cost_columns(costs, X), read_cost_columns(costs, transformed)
    if changed := [name for name in before if not np.allclose(before[name], after[name], atol=0)]:
        raise InputError(
            f"A cost formula names {listing(changed)}, which the pipeline changes. {OWN_UNITS}"
        )
