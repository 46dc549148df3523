"""Read the columns of X that cost formulas and limits name."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from costspan.arrays import Array
from costspan.costs.arithmetic import Arithmetic, is_absent, is_text
from costspan.costs.formula import Formula, Reading
from costspan.costs.named_columns import NamedColumns
from costspan.costs.stated import StatedCosts
from costspan.costs.table import CostTable
from costspan.exceptions import InputError, by_interface, closest, listing, notify
from costspan.io.history import check_actions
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
_NEEDS_VALUES = "A limit needs a value there in every row. Fill the cell, or drop the row."
_COMPARED = "A formula or a condition takes it for one. Correct the cell, or compare with text."


def check_names(costs: StatedCosts, columns: Collection[str]) -> None:
    """Refuse an unknown that has the name of a column."""
    for name in costs.named.keys() & set(columns):
        raise InputError(
            f"{name!r} is both a column and an unknown, so a formula could mean either. Rename the "
            "unknown, or leave it out to use the column."
        )


def find_cost_columns(named: NamedColumns, columns: Collection[str]) -> dict[str, str]:
    """Find the column for each name in the formulas that is not an unknown."""
    found = {}
    for name in named.readings:
        if (column := find_column(name, columns)) is None:
            raise _not_a_column(name, named, columns)
        found[name] = column
    return found


def _not_a_column(name: str, named: NamedColumns, columns: Collection[str]) -> InputError:
    formula = next(formula for formula in named.formulas if name in formula.names)
    if formula.noun == "column":
        return formula.fault("is not among those known when deciding", closest(name, columns))
    if formula.noun == "condition":
        what = f"names {name!r}, which is not a column that is known when deciding"
        return formula.fault(what, f"{closest(name, columns)} If it is text, put it in quotes.")
    declare = by_interface(
        python=f"unknowns={{{name!r}: (low, high)}}", command_line=f"--unknown {name}=LOW:HIGH"
    )
    unknowns = [unknown for unknown in named.unknowns if not unknown.startswith("[")]
    return formula.fault(
        f"names {name!r}, which is neither an unknown nor a column that is known when deciding",
        f"{closest(name, [*unknowns, *columns])} To declare it, give {declare}.",
    )


def match_costs(
    rows: Rows,
    costs: StatedCosts,
    X: Input | None,
    reader: ColumnReader | None = None,
    others: Iterable[Formula] = (),
) -> tuple[Rows, CostTable]:
    """Add the formulas' columns of X to the rows, and match the costs with the rows' classes.

    ``others`` are the formulas of any limits.
    """
    if costs.named:
        check_names(costs, column_names(X))
    columns = read_cost_columns(costs.named_columns(others), X, reader)
    for values in columns.values():
        check_length(values, len(rows), "X")
    rows = replace(rows, cost_columns=columns)
    table = CostTable.from_rows(costs, rows)
    if rows.history is not None:
        check_actions(rows.history, table, partial(name_row, X))
    return rows, table


def with_cost_columns(reader: ColumnReader, rows: Rows) -> ColumnReader:
    """Return a reader that also knows the formulas' amounts, even if they are no features."""
    columns = amounts_among(rows.cost_columns).items()
    return reader.with_amounts({find_column(n, reader.types) or n: cells for n, cells in columns})


def amounts_among(columns: Mapping[str, Array]) -> dict[str, Array]:
    """Keep those of the formulas' columns that hold numbers."""
    return {name: values for name, values in columns.items() if not is_text(values)}


def read_cost_columns(
    named: NamedColumns, X: Input | None, reader: ColumnReader | None = None
) -> dict[str, Array]:
    """Read the formulas' columns. ``reader`` is the model's, if it has one."""
    if not named.readings:
        return {}
    reader = reader or ColumnReader({})
    are_known = all(find_column(name, reader.types) for name in named.readings)
    names = reader.types if are_known and has_named_columns(X) else column_names(X)
    if X is None or not names:
        raise InputError(
            f"The cost formulas or the limits name {listing(named.names)}, but these are not "
            f"unknowns, and no columns with names came with the rows. Give X as a data frame. "
            f"{OWN_UNITS}"
        )
    found = find_cost_columns(named, names)
    columns = {
        name: _read_column(X, found[name], reader, reading, name in named.complete)
        for name, reading in named.readings.items()
    }
    arithmetic = Arithmetic(named.unknowns, columns, partial(name_row, X))
    for formula in named.formulas:  # Finds a division by zero while its line can still be named.
        if formula.noun == "formula" and len(formula.steps) > 1:
            arithmetic.expand(formula)
        elif formula.noun == "condition":
            arithmetic.holds(formula)
    return columns


def _read_column(
    X: Input, name: str, reader: ColumnReader, reading: Reading, is_complete: bool
) -> Array:
    kind = reader.kind_of(X, name) if reading in ("ordered", "any") else reading
    if kind != "number":
        values = reader.dates(X, name) if kind == "date" else reader.keys(X, name)
        return _complete(values, X, name, _NEEDS_VALUES) if is_complete else values
    values = reader.amounts(X, [name], _NEEDS_NUMBERS if is_complete else _COMPARED)[:, 0]
    if not reader.types.get(name, NUMBER).has_negatives and (is_negative := values < 0).any():
        row = int(is_negative.argmax())
        with counting_warnings(X, 0) as input_warnings:
            input_warnings.negative.setdefault(name, f"{values[row]:g} in {name_row(X, row)}")
    return _complete(values, X, name, _NEEDS_NUMBERS) if is_complete else values


def _complete(values: Array, X: Input, name: str, remedy: str) -> Array:
    if (is_missing := is_absent(values)).any():
        row = name_row(X, int(is_missing.argmax()))
        raise InputError(f"In {row}, column {name!r} is empty. {remedy}")
    return values


def read_complete_columns(
    X: Input, names: Sequence[str], reader: ColumnReader | None, remedy: str
) -> Array:
    """Read columns that need a number in every row, in shape (n_rows, n_columns)."""
    amounts = (reader or ColumnReader({})).amounts(X, names, remedy)
    for name, values in zip(names, amounts.T, strict=True):
        _complete(values, X, name, remedy)
    return amounts


def name_row(X: Input, row: int) -> str:
    """Name a row for a message: by its line if it came from a file, and otherwise by its index."""
    return (X.conventions if isinstance(X, Cells) else Conventions()).where(row)


def check_unscaled(columns: Mapping[str, Array]) -> None:
    """Refuse a formula's column that looks as if a scaler before the classifier had changed it."""
    for name, values in amounts_among(columns).items():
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


def check_unchanged(named: NamedColumns, X: Input, transformed: Input) -> None:
    """Refuse a pipeline whose steps change a formula's column. They may create one."""
    names = column_names(X) if named.readings else []
    if not names or not all(find_column(name, names) for name in named.readings):
        return
    before, after = read_cost_columns(named, X), read_cost_columns(named, transformed)
    if changed := [name for name in before if not _are_same(before[name], after[name])]:
        raise InputError(
            f"A cost formula or a limit names {listing(changed)}, which the pipeline changes. "
            f"{OWN_UNITS}"
        )


def _are_same(before: Array, after: Array) -> bool:
    if is_text(before) or is_text(after):
        return before.tolist() == after.tolist()
    return np.allclose(before, after, atol=0, equal_nan=True)
