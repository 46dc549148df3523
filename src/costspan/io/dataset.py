"""Turn a file's table into labelled rows, given the roles that its columns play."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from costspan.arrays import Array, Label
from costspan.costs.arithmetic import is_absent
from costspan.exceptions import InputError, notify, option, option_name
from costspan.io.history import PastActions, got_action, read_history
from costspan.io.readers import Table
from costspan.model_selection.history import History
from costspan.model_selection.rows import Rows
from costspan.preprocessing.cells.column_type import NOT_A_SCORE, ColumnType, ignored_columns
from costspan.preprocessing.cells.guessing import GivenTypes, guess_type, guess_types, written_kind
from costspan.preprocessing.cells.reading import DAY, Cells, as_floats
from costspan.preprocessing.cells.text import find_column, find_columns
from costspan.preprocessing.cells.text_column import categories
from costspan.preprocessing.labels import LabelOptions, LabelSet, spellings
from costspan.validation import missing_mask
from costspan.wording import parse_number

if TYPE_CHECKING:  # These need scikit-learn, which reading and checking a file does not.
    from costspan.preprocessing.encoder import SparseEncoder, TableEncoder

GROUP_COLUMN = "group column"
"""Why the column of the groups is not a feature."""
_FROM_PREDICT = re.compile(
    r"prediction|recommended|chance|score|probability(_.+)?|break_even_ratio|depends_on_cost"
    r"|expected_cost|gain|limited_by|reason_\d+|rather_than"
)


@dataclass(frozen=True)
class Roles:
    """The columns that are more than features, each by name, by position or as ``last``."""

    target: str | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    against: Sequence[str] = ()
    """Other systems' decisions or scores."""
    taken: str | None = None
    chance: str | float | None = None
    """A column or, for a plain experiment, one chance for all rows."""
    recommended: str | None = None
    observed_under: Label | None = None
    """The action in the column ``taken`` after which a label shows the true class."""

    @property
    def columns(self) -> Sequence[str | None]:
        return self.target, self.weight, self.group, self.time, *self.against, *self.of_history

    @property
    def of_history(self) -> list[str]:
        """The columns that say what was done with the rows."""
        given = self.taken, self.chance, self.recommended
        return [name for name in given if name and isinstance(name, str)]

    @property
    def no_features(self) -> dict[str, str]:
        """The columns whose role keeps them from being features, each with the reason."""
        reasons = [
            (self.group, GROUP_COLUMN),
            (self.time, "time column"),
            *((name, "the other system's column") for name in self.against),
            *((name, "record of the actions") for name in self.of_history),
        ]
        return {name: reason for name, reason in reasons if name}


@dataclass(frozen=True)
class Dataset:
    """A file's labelled ``rows``, with an account of where they came from."""

    rows: Rows
    table: Table
    """The same rows, as the file's cells."""
    labels: LabelSet
    target: str
    roles: Roles
    """The roles, under the columns' own names."""
    types: dict[str, ColumnType] = field(default_factory=dict)

    @classmethod
    def from_table(cls, table: Table, roles: Roles, requested: LabelOptions) -> "Dataset":
        """Take the rows that have a label, as yet without features."""
        target = table.column(roles.target or _usual_target(table), "target")
        roles = Roles(
            target=target,
            weight=roles.weight and table.column(roles.weight, "weight"),
            group=roles.group and table.column(roles.group, "group"),
            time=roles.time and table.column(roles.time, "time"),
            against=[table.column(name, "against") for name in roles.against],
            taken=roles.taken and table.column(roles.taken, "taken"),
            chance=_column_or_chance(table, roles.chance),
            recommended=roles.recommended and table.column(roles.recommended, "recommended"),
            observed_under=roles.observed_under,
        )
        if target in roles.of_history:
            raise InputError(
                f"Column {target!r} is the target, so it cannot say what was done with the rows "
                f"too. Check {option_name('taken')}, {option_name('chance')} and "
                f"{option_name('recommended')}."
            )
        if target in (roles.weight, roles.group):
            raise InputError(
                f"Column {target!r} is the target, so it cannot be the weight or the group too."
            )
        if target in roles.against:
            raise InputError(
                f"Column {target!r} is the target. Give {option('against')} the column that holds "
                "the other system's decisions or scores."
            )
        labelled = _find_labelled(table, target, roles)
        table = table.rows(labelled)
        column, weight = table.frame[target], read_weights(table, roles.weight)
        sources, history = _read_history(table, column, roles, weight)
        labels = LabelSet.find(
            column.filter(history.has_true_label) if history else column, requested
        )
        by_row = labels.row_labels(column)
        rows = Rows.from_arrays(
            None,
            by_row[sources],
            labels.values[0],
            weight,
            _group_numbers(table.frame[roles.group]) if roles.group else None,
            complete_column(table, roles.time, "time", or_dates=True) if roles.time else None,
            several=True,
        ).with_history(history and replace(history, outcome=by_row[history.outcome]))
        return cls(replace(rows, numbers=np.flatnonzero(labelled)), table, labels, target, roles)

    def with_features(self, given: GivenTypes, with_text: bool = False) -> "Dataset":
        """Type the other columns and parse the usable ones. Encoding is left to each fit.

        A column that a formula or a limit names stays beside them, even if it is not a feature.
        ``with_text`` is as in ``guess_types``.
        """
        if self.is_sparse:
            return replace(self, rows=self.rows.with_features(self.table.sparse))
        requested = dict(given)
        for column, reason in self.roles.no_features.items():
            if not (column == self.roles.time and given.get(column) == "use"):
                requested[column] = ColumnType("ignore", reason)
        for column in self._from_predict:
            requested.setdefault(column, ColumnType("ignore", "written by predict"))
        requested.pop(self.target, None)
        cells = self.table.without(self.target).cells
        types = guess_types(cells, requested, with_text)
        used = [cells.read(name, type_) for name, type_ in types.items() if type_.kind != "ignore"]
        if not used:
            raise InputError(
                f"No column is left to learn from: {ignored_columns(types)}. "
                f"Keep one with {option('use')}."
            )
        spare = [
            self._as_read(*names)
            for names in self._named.items()
            if types[names[0]].kind == "ignore"
        ]
        return replace(self, rows=self.rows.with_features(pl.DataFrame(used + spare)), types=types)

    def with_scores(self, names: Collection[str]) -> "Dataset":
        """Take these columns of scores, and those that the formulas name, as the only features."""
        if taken := set(names) & set(self.roles.columns) - {self.roles.weight}:
            raise InputError(
                f"Column {taken.pop()!r} is given as {option('score')} and in another role too. "
                "Give each flag a column of its own."
            )
        columns = self.table.without(self.target).frame.columns
        given: dict[str, str | ColumnType] = dict.fromkeys(columns, NOT_A_SCORE)
        given |= dict.fromkeys(self._named, "use") | dict.fromkeys(names, "number")
        return self.with_features(given)

    @property
    def _from_predict(self) -> list[str]:
        """The results of ``costspan predict``, if the file holds those beside the actions taken."""
        names = self.table.frame.columns if self.roles.taken else []
        if {"expected_cost", "depends_on_cost"} <= set(names):
            return list(filter(_FROM_PREDICT.fullmatch, names))
        return [name for name in names if name == "recommended" and "chance" in names]

    @property
    def _named(self) -> dict[str, str]:
        """The columns that formulas and limits read, each with the name by which they do."""
        found = find_columns(
            list(self.rows.cost_columns), self.table.without(self.target).frame.columns
        )
        return {column: name for name, column in found.items()}

    def _as_read(self, column: str, name: str) -> pl.Series:
        values = self.rows.cost_columns[name]
        return pl.Series(column, values).scatter(np.flatnonzero(is_absent(values)), None)

    @property
    def inputs(self) -> Cells | None:
        """The cells that are known when deciding. A LIBSVM file has none with names."""
        return None if self.is_sparse else self.table.without(self.target).cells

    @property
    def is_sparse(self) -> bool:
        return self.table.sparse is not None

    @property
    def features(self) -> list[str]:
        if self.is_sparse:
            return np.unique(self.rows.X.indices).astype(str).tolist()
        return [name for name, type_ in self.types.items() if type_.kind != "ignore"]

    @property
    def ignored(self) -> dict[str, str]:
        return ignored_columns(self.types)

    def encoder(self) -> "TableEncoder | SparseEncoder":
        """Return an unfitted encoder that keeps to the types that were found here."""
        from costspan.preprocessing.encoder import SparseEncoder, TableEncoder

        if self.is_sparse:
            return SparseEncoder()
        return TableEncoder(types={name: self.types[name] for name in self.rows.X.columns})


def complete_column(table: Table, name: str, role: str, or_dates: bool = False) -> Array:
    """Read a column of numbers in which every row must have a value.

    With ``or_dates``, dates count as days, and ordered categories as their ranks.
    """
    cells = table.cells
    if or_dates and (column := cells.columns[name]).dtype == pl.Enum:
        values = column.to_physical().cast(pl.Float64)
    elif or_dates:
        kind = "number" if written_kind(cells, name) == "number" else "date"
        values = as_floats(cells.read(name, guess_type(cells, name, kind)))
    else:
        values = cells.numbers(name)
    check_complete(table, values.to_numpy(), name, role)
    return values.to_numpy()


def check_complete(table: Table, values: Array, name: str, role: str) -> None:
    """Refuse a missing value in the column that has this role, and name its line."""
    if (missing := missing_mask(values)).any():
        raise InputError(
            f"In {table.where(int(missing.argmax()))}, column {name!r} is empty, and "
            f"{option(role)} needs a value in every row. Fill the cell or remove the row."
        )


def plain_values(table: Table, name: str) -> Array:
    """Read a column as numbers with NaN where missing, or else as texts with None."""
    cells, column = table.cells, table.frame[name]
    if written_kind(cells, name) == "number":
        return cells.numbers(name).to_numpy()
    texts = {key: spelling.text for key, spelling in spellings(column).items()}
    return np.array([texts.get(key) for key in categories(column).to_list()], object)


def date_values(table: Table, name: str) -> Array | None:
    """Read a column as NumPy's dates, or return None if it holds something else."""
    cells = table.cells
    if written_kind(cells, name) != "date":
        return None
    days = as_floats(cells.read(name, guess_type(cells, name, "date"))).to_numpy()
    return (days * DAY).round().astype("M8[ms]")


def _usual_target(table: Table) -> str:
    last = table.frame.columns[-1]
    if not table.label_is_last:
        raise InputError(
            f"Name the label's column with {option('target')}. The last one is {last!r}."
        )
    return last


def _find_labelled(table: Table, target: str, roles: Roles) -> Array:
    """Mark the rows that have a label, or that got an action after which they need none."""
    unlabelled = categories(table.frame[target]).is_null().to_numpy()
    if unlabelled.all():
        raise InputError(
            f"Column {target!r} is empty. Name the label's column with {option('target')}."
        )
    if roles.taken:
        taken = plain_values(table, roles.taken)
        unlabelled = unlabelled & (missing_mask(taken) | got_action(taken, roles.observed_under))
    if unlabelled.any():
        notify(
            "Rows without a label are left out: "
            f"{unlabelled.sum():,}, from {table.where(int(unlabelled.argmax()))}."
        )
    return ~unlabelled


def _column_or_chance(table: Table, given: str | float | None) -> str | float | None:
    """Find the column of the chances, unless one chance is given, as 0.5 or 50%."""
    if not given or not isinstance(given, str):
        return given or None
    is_column = given.isdecimal() or find_column(given, table.frame.columns) is not None
    chance = None if is_column else parse_number(given)
    return table.column(given, "chance") if chance is None else chance


def _read_history(
    table: Table, labels: pl.Series, roles: Roles, weight: Array | None
) -> tuple[Array | slice, History | None]:
    """Read what was done with the rows, and return from which row each one takes its label.

    The history's ``outcome`` holds such indices too, as the labels' meaning is not yet known.
    """
    chance = roles.chance
    past = PastActions(
        plain_values(table, roles.taken) if roles.taken else None,
        table.cells.numbers(chance).to_numpy() if isinstance(chance, str) else chance,
        plain_values(table, roles.recommended) if roles.recommended else None,
    )
    if all(own is None for own in past):
        return slice(None), None
    keys = pl.DataFrame({"key": categories(labels)}).with_row_index()
    first = keys.select(pl.when(pl.col("key").is_not_null()).then(pl.min("index").over("key")))
    sources, history = read_history(
        first.to_series().to_list(), past, roles.observed_under, weight, table.where
    )
    return np.asarray(sources), history


def read_weights(table: Table, name: str | None) -> Array | None:
    """Read the named column of weights, or else the file's own. An empty name asks for none."""
    if name is None and table.weights is not None:
        notify(f"The weights that {table.source.name} gives its rows multiply their costs.")
        return table.weights
    if not name:
        return None
    weight = complete_column(table, name, "weight")
    if (weight < 0).any():
        raise InputError(
            f"In {table.where(int(weight.argmin()))}, the weight {name!r} is {weight.min():g}. "
            "A weight multiplies costs, so use zero or more."
        )
    return weight


def group_keys(table: Table, name: str) -> Array:
    """Return a number for each row's group that is the same in every batch of a file."""
    keys = categories(table.frame[name])
    return np.where(keys.is_null(), np.asarray(table.lines, np.uint64), keys.hash(seed=0))


def _group_numbers(column: pl.Series) -> Array:
    """Number the groups. A row without a group is a group of its own."""
    numbers = categories(column).rank("dense").cast(pl.Int64).fill_null(0).to_numpy()
    return np.where(numbers > 0, numbers, -1 - np.arange(len(numbers)))
