"""Turn linear limits and some rows into the constraints that the allocator takes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, vstack

from costspan.allocation.allocator import Allocator
from costspan.allocation.problem import Constraints, Usage
from costspan.arrays import Array
from costspan.costs import CostTable
from costspan.policy.limits.base import (
    GroupKey,
    Groups,
    Limit,
    LimitConstraints,
    LimitedRows,
    LinearLimit,
    group_name,
)
from costspan.policy.limits.ceiling import Ceiling
from costspan.policy.periods import Periods


def number_groups(columns: Sequence[Array], count: int) -> tuple[list[GroupKey], Array]:
    """Return the distinct combinations of these columns' values, and the index of each row's."""
    codes = np.zeros(count, int)
    first = np.arange(min(count, 1))
    for values in columns if count > 1 else ():
        distinct, own = np.unique(values, return_inverse=True)
        _, first, codes = np.unique(codes * len(distinct) + own, True, True)
    cells = [list(map(_as_key, values[first].tolist())) for values in columns]
    return list(zip(*cells, strict=True)) if columns else [()] * len(first), codes


def _as_key(value: str | float) -> str:
    """Write a number as it would be read as a category, in case a formula has it read as one."""
    if isinstance(value, str):
        return value
    return "" if value != value else repr(value).removesuffix(".0")


def linear_limits(limits: Sequence[Limit], priced: bool | None = None) -> dict[int, LinearLimit]:
    """Keep the linear limits, under their indices: all, or those that are or are not ``priced``."""
    linear = {k: limit for k, limit in enumerate(limits) if isinstance(limit, LinearLimit)}
    return {k: limit for k, limit in linear.items() if priced in (None, limit.is_priced)}


def amounts_of(limits: Mapping[int, LinearLimit], rows: LimitedRows) -> tuple[Array, Array, Array]:
    """Return each amount's limit, its action, and its values of shape (n_amounts, n_rows)."""
    found = [(k, *amount) for k, limit in limits.items() for amount in limit.amounts(rows)]
    values = np.empty((len(found), rows.n_rows))
    for own, (_, _, amount) in zip(values, found, strict=True):
        own[:] = amount
    return np.array([own[0] for own in found]), np.array([own[1] for own in found]), values


class ConstraintBuilder:
    """Sorts rows into cells, block by block, and then states the limits as constraints on those.

    Once anything but :meth:`add` has been used, no more rows may be added.
    """

    def __init__(
        self, limits: Mapping[int, LinearLimit], table: CostTable, periods: Periods
    ) -> None:
        self.limits, self.table, self.periods = limits, table, periods
        self._columns = list(dict.fromkeys(n for own in limits.values() for n in own.group_columns))
        self._cells: dict[GroupKey, int] = {}
        """Each cell's number, under its block and its value in each of the columns."""
        self.n_rows = 0
        """How many rows have been added."""
        self._sums: Array = np.zeros((0, 0))
        """For each cell, its size, its total of each amount, and the squares behind those."""
        self._magnitudes: Array = np.array(0.0)
        """For each amount, the sum of its absolute values over the rows."""
        self._has_negatives, self._are_counts = np.array(False), np.array(True)

    def add(self, rows: LimitedRows, size: Array, shares: Array | None = None) -> Usage:
        """Return what the rows would use. Any ``shares`` of the actions add to ``totals``."""
        self.owners, self.actions, amounts = amounts_of(self.limits, rows)
        block, start = self.periods.block, self.n_rows
        block = np.zeros(rows.n_rows) if block is None else block[start : start + rows.n_rows]
        columns = [block, *(rows.columns[name] for name in self._columns)]
        keys, codes = number_groups(columns, rows.n_rows)
        cells = [self._cells.setdefault(key, len(self._cells)) for key in keys]
        cell = np.array(cells, np.int32)[codes]
        taken = 0 * amounts if shares is None else amounts * shares[self.actions] * size
        by_row = [size, *taken, *np.square(taken)]
        sums = np.column_stack([np.bincount(cell, own, len(self._cells)) for own in by_row])
        if start:
            sums[: len(self._sums)] += self._sums
        self._sums, self.n_rows = sums, start + rows.n_rows
        self._magnitudes = self._magnitudes + np.abs(amounts).sum(axis=1)
        self._has_negatives = self._has_negatives | (amounts < 0).any(axis=1)
        self._are_counts = self._are_counts & (amounts == 1).all(axis=1)
        return Usage(amounts, cell, np.ascontiguousarray(size, float))

    @property
    def totals(self) -> Array:
        """What the shares that were added come to, of shape (n_cells, n_amounts)."""
        return self._sums[:, 1 : 1 + len(self.actions)]

    @cached_property
    def groups(self) -> dict[int, tuple[Groups, Array]]:
        """For each limit, its groups and the index of each cell's group."""
        return {index: self._groups_of(index) for index in self.limits}

    @cached_property
    def constraints(self) -> Constraints:
        """The constraints as the limits state them."""
        matrices, bounds, width = [], [], len(self.actions)
        for index, stated in self._stated.items():
            (groups, group), own = self.groups[index], np.flatnonzero(self.owners == index)
            # A limit speaks of its groups' totals, each of which is a sum of some cells' totals.
            source = (group[:, None] * len(own) + np.arange(len(own))).ravel()
            target = (np.arange(len(group))[:, None] * width + own).ravel()
            shape = len(groups.size) * len(own), len(group) * width
            matrices.append(
                stated.matrix @ csr_array((np.ones(len(source)), (source, target)), shape)
            )
            is_count = self._are_counts[own].all() and (stated.matrix.data == 1).all()
            is_rounded = is_count and self.periods.is_rounded and not self.limits[index].is_priced
            bounds.append(_rounded(stated.bounds, stated.periods) if is_rounded else stated.bounds)
        return Constraints(
            actions=self.actions,
            typical=self._magnitudes / max(self.n_rows, 1),
            are_counts=bool(self._are_counts.all()),
            matrix=vstack(matrices, format="csr"),
            bounds=np.concatenate(bounds),
            limit=np.repeat(list(self.limits), list(map(len, bounds))),
            periods=np.concatenate([stated.periods for stated in self._stated.values()]),
        )

    @cached_property
    def used(self) -> Array:
        """What ``totals`` use of each constraint's bound."""
        return self.constraints.matrix @ self.totals.ravel()

    @property
    def notices(self) -> list[str]:
        """What the limits have to say of how they apply to these rows."""
        return [stated.notice for stated in self._stated.values() if stated.notice]

    def with_room_for_totals(self) -> Constraints:
        """Return the constraints, with room for ``totals`` in periods that are not real ones.

        Rows that may have only one action can crowd into a random block, or into a thinned sample
        of a group, although they fit into the periods as a whole.
        """
        constraints, periods = self.constraints, self.periods
        needed, bounds = self.used, constraints.bounds.copy()
        for index, limit in self.limits.items():
            own = (constraints.limit == index) & constraints.are_ceilings
            is_sampled = periods.coverage != 1 and bool(limit.group_columns)
            fits_in_all = needed[own].sum() <= bounds[own].sum()
            if fits_in_all and (is_sampled or periods.are_blocks_for(limit)):
                bounds[own] = np.maximum(bounds, needed)[own]
        return replace(constraints, bounds=bounds)

    def mean_charges(self, rates: Array) -> Array:
        """Return what a typical row pays for each action, at these rates for each cell."""
        sizes = self._sums[:, 0]
        by_amount = sizes @ rates / (sizes.sum() or 1.0) * self.constraints.typical
        return np.bincount(self.actions, by_amount, len(self.table.actions))

    def measure(self, index: int, totals: Array | None = None) -> tuple[float, float]:
        """Return what some totals, by default ``totals``, use of one limit, and its bound."""
        groups, group = self.groups[index]
        own = (self.totals if totals is None else totals)[:, self.owners == index]
        by_group = np.column_stack(
            [np.bincount(group, values, len(groups.size)) for values in own.T]
        )
        return self.limits[index].measure(groups, by_group)

    def exceeded(self, deviations: float) -> list[int]:
        """List the limits that ``totals`` exceed, by more than so many standard errors."""
        constraints, width = self.constraints, len(self.actions)
        matrix, sizes, used = constraints.matrix, self._sums[:, 0], self.used
        squares = matrix.power(2) @ self._sums[:, 1 + width :].ravel()
        entries = matrix.tocoo()
        cells = csr_array(
            (np.ones(entries.nnz), (entries.row, entries.col // width)), (len(used), len(sizes))
        )
        errors = np.sqrt((squares - used**2 / ((cells > 0) @ sizes).clip(1)).clip(0))
        return np.unique(constraints.limit[used > constraints.room + deviations * errors]).tolist()

    def describe_excess(self, index: int) -> str:
        """Say in a clause what ``totals`` come to, for a limit that they exceed."""
        limit, constraints = self.limits[index], self.constraints
        if not (isinstance(limit, Ceiling) and limit.per_columns):
            used, bound = self.measure(index)
            return f"it comes to {limit.format_figure(used)}, against {limit.format_figure(bound)}"
        excess = self.used - constraints.bounds
        worst = int(np.where(constraints.limit == index, excess, -np.inf).argmax())
        return f"it is exceeded most for {group_name(limit.per_columns, self.keys_of(worst))}"

    def keys_of(self, constraint: int) -> GroupKey:
        """Return the values of the first group that a constraint is about."""
        constraints = self.constraints
        groups, group = self.groups[int(constraints.limit[constraint])]
        total = constraints.matrix.indices[constraints.matrix.indptr[constraint]]
        return groups.keys[group[total // len(self.actions)]]

    @cached_property
    def _stated(self) -> dict[int, LimitConstraints]:
        return {k: limit.constrain(self.groups[k][0]) for k, limit in self.limits.items()}

    def _groups_of(self, index: int) -> tuple[Groups, Array]:
        limit, periods, sizes = self.limits[index], self.periods, self._sums[:, 0]
        positions = [1 + self._columns.index(name) for name in limit.group_columns]
        has_blocks = periods.are_blocks_for(limit)
        found: dict[tuple[int, GroupKey], int] = {}
        keys = (
            (int(cell[0]) * has_blocks, tuple(cell[k] for k in positions)) for cell in self._cells
        )
        group = np.array([found.setdefault(key, len(found)) for key in keys], int)
        block = np.array([own for own, _ in found], int)
        if (volume := periods.volume_for(limit)) is None:
            covered = np.full(len(found), periods.coverage)
        else:
            covered = np.bincount(block[group], sizes)[block] / volume
        size, is_signed = np.bincount(group, sizes), self._has_negatives[self.owners == index]
        return Groups(self.table, [key for _, key in found], block, size, covered, is_signed), group


def _rounded(bounds: Array, periods: Array) -> Array:
    """Round counts that were scaled to part of a period, in such a way that their sum is kept."""
    is_scaled = periods != 1
    return np.where(is_scaled, np.diff(np.round((bounds * is_scaled).cumsum()), prepend=0), bounds)


def build_allocator(
    builder: ConstraintBuilder, rows: LimitedRows, size: Array, allowed: Array | None
) -> Allocator:
    """Add rows that are in memory, with their ``allowed`` actions, and return the allocator."""
    usage = builder.add(rows, size, None if allowed is None else Allocator.forced(allowed))
    return Allocator(builder.with_room_for_totals(), usage, rows.table.preference)
