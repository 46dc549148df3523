"""Name the columns that push each row most towards its action, with their values as written."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta

import numpy as np

from costspan.arrays import Array, Features, Matrix, blocks
from costspan.exceptions import InputError
from costspan.inspection.shapley import Shapley
from costspan.model_selection.rows import take
from costspan.policy.base import Policy, ScoredRows
from costspan.policy.policy import DecisionPolicy, sample_in_use
from costspan.preprocessing.cells.text import find_column
from costspan.preprocessing.reference_profile import ReferenceProfile
from costspan.validation import is_missing
from costspan.wording import MISSING

_IN_FULL = 10_000  # From here on, six digits would round an amount's cents away.
_EPOCH, _DAY = datetime(1970, 1, 1), 86_400

THROUGH_COSTS = "(through the costs)"
_CELLS = 2**21  # Bounds the memory for the contributions of a block of rows.


@dataclass(frozen=True)
class ColumnHeadings:
    """The columns' names, and what turns the model's number for a cell back into the user's."""

    names: Sequence[str]
    scale: Array
    offset: Array
    is_date: Array

    def shown(self, column: int, value: float) -> str:
        """Write the model's number for a cell as the user would."""
        scaled, offset = value * self.scale[column], self.offset[column]
        own = 0.0 if np.isclose(scaled, -offset, rtol=1e-9, atol=0) else float(scaled + offset)
        if self.is_date[column]:
            with suppress(OverflowError):
                return shown_cell(_EPOCH + timedelta(seconds=round(own * _DAY)))
        return shown_cell(own)


@dataclass(frozen=True)
class DisplayRows:
    """Rows as a model has read them, beside their cells as the user wrote them."""

    headings: ColumnHeadings
    columns: Features
    """The rows, in the form of the model's background rows."""
    values: Matrix
    """The rows as the reference profile counts them, with NaN where a value is missing."""
    written: Mapping[int, Sequence[object]]
    """The cells, by column index, that the user would not recognise by their numbers."""

    def __len__(self) -> int:
        return self.values.shape[0]

    def part(self, rows: slice) -> Features:
        return take(self.columns, np.arange(len(self))[rows])

    def shown(self, row: int, column: int) -> str:
        """Write one cell as the user would recognise it."""
        if np.isnan(value := self.values[row, column]):
            return MISSING
        if column in self.written:
            return shown_cell(self.written[column][row])
        return self.headings.shown(column, value)


def shown_cell(cell: object) -> str:
    """Write a cell for a reason: a date without midnight, and a number without noise."""
    if is_missing(cell):
        return MISSING
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    if not isinstance(cell, float | np.floating):
        return str(cell).strip()
    if _IN_FULL <= abs(float(cell)) < 1e15:
        return f"{cell:.2f}".rstrip("0").rstrip(".")
    return f"{cell:z.6g}"


def typical_row(
    policy: Policy, profile: ReferenceProfile, names: Sequence[str]
) -> tuple[Array, dict[str, float]]:
    """Return what is known of a row before its own cells are.

    That is the class shares, and the medians of the formulas' columns where they are known.
    ``names`` are those of the model's columns. For an SVM the classes count as equally common.
    """
    columns = zip(profile.columns, profile.usual[:, 1], profile.is_category, strict=True)
    medians = {names[j]: float(median) for j, median, is_category in columns if not is_category}
    found = {name: find_column(name, medians) for name in policy.table.stated.columns}
    typical = {name: medians[column] for name, column in found.items() if column}
    if not isinstance(policy, DecisionPolicy):
        return np.full(2, 0.5), typical
    sample = sample_in_use(policy)
    for name, values in sample.columns.items():
        typical[name] = float(np.quantile(values, 0.5, weights=sample.size, method="inverted_cdf"))
    return sample.class_shares, typical


def reasons_for(
    shown: DisplayRows,
    scored: ScoredRows,
    shapley: Shapley,
    class_shares: Array,
    typical: Mapping[str, float],
    count: int,
) -> Array:
    """Return the reasons as texts, in shape (n_rows, count), with None where a row has no more."""
    names, reasons = shown.headings.names, np.full((len(shown), count), None, object)
    by_cost = _deciding_columns(scored, typical)
    favoured = _favoured_classes(scored, class_shares)
    has_sides = np.ptp(favoured.astype(int), axis=1) > 0
    favoured[~has_sides] = np.arange(favoured.shape[1]) == 0  # Any would do: it is not used.
    for rows in blocks(len(shown), _CELLS // len(names)):
        contributions = shapley.contributions(shown.part(rows), favoured[rows])
        pushes = contributions.columns * has_sides[rows, None]
        strongest = np.argsort(-pushes, axis=1, kind="stable")[:, :count]
        for row, push, columns in zip(range(len(shown))[rows], pushes, strongest, strict=True):
            found = {
                find_column(name, names) or name: (
                    f"{shown_cell(scored.columns[name][row])} {THROUGH_COSTS}"
                )
                for name, decides in by_cost.items()
                if decides[row]
            }
            for j in columns[push[columns] > 0].tolist():
                found.setdefault(names[j], shown.shown(row, j))
            texts = [f"{name} = {value}" for name, value in found.items()][:count]
            reasons[row, : len(texts)] = texts
    return reasons


def _favoured_classes(scored: ScoredRows, class_shares: Array) -> Array:
    """Mark the classes whose odds speak for each row's action, in shape (n_rows, n_classes).

    They are those for which that action is the best. An action that hedges, such as a referral, is
    the best for none. It takes the classes for which it beats what a typical row would get instead.
    """
    table, actions, rows = scored.policy.table, scored.actions, np.arange(len(scored.actions))
    terms = table.uncertainty.central_terms
    costs = np.stack(  # By action, row and class.
        [
            table.action_costs(np.tile(known, (len(rows), 1)), scored.columns).at(terms)
            for known in np.eye(len(table.classes))
        ],
        axis=-1,
    )
    own = costs[actions, rows]
    is_best = own <= costs.min(axis=0)
    hedges = ~is_best.any(axis=1)
    if not hedges.any():
        return is_best
    for_usual_row = costs @ class_shares
    for_usual_row[actions, rows] = np.inf
    beats_usual = own < costs[for_usual_row.argmin(axis=0), rows]
    return np.where(hedges[:, None], beats_usual, is_best)


def _deciding_columns(scored: ScoredRows, typical: Mapping[str, float]) -> dict[str, Array]:
    """Mark, for each of the formulas' columns, the rows whose action a typical value changes.

    A row is marked in the columns that would do that alone or, if none would, in all that are not
    typical.
    """
    names = [name for name in scored.columns if name in typical]
    if not names:
        return {}

    def changes_without(dropped: list[str]) -> Array:
        usual = {name: np.full(len(scored.actions), typical[name]) for name in dropped}
        try:
            return replace(scored, columns={**scored.columns, **usual}).actions != scored.actions
        except InputError:  # A formula would divide by zero.
            return np.zeros(len(scored.actions), bool)

    together = changes_without(names)
    alone = {name: together & changes_without([name]) for name in names}
    only_together = together & ~np.any(list(alone.values()), axis=0)
    is_unusual = {name: scored.columns[name] != typical[name] for name in names}
    return {name: alone[name] | (only_together & is_unusual[name]) for name in names}
