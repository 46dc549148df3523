"""Share out the limits for which rows compete."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from costspan.allocation.allocator import Allocator, allocate
from costspan.allocation.problem import Block, Constraints, Infeasible, Usage
from costspan.arrays import Array, blocks
from costspan.exceptions import notify, option_name
from costspan.model_selection.held_out import Columns, concatenate_columns
from costspan.policy.base import ControlRows, Policy, RowAllocation, ScoredRows
from costspan.policy.charges import Charges
from costspan.policy.conflicts import cannot_hold, name_held_out, name_position, smallest_conflict
from costspan.policy.constraints import ConstraintBuilder, amounts_of, linear_limits
from costspan.policy.limits.base import InfeasibleLimits, LinearLimit, group_name
from costspan.policy.limits.rules import HardRule
from costspan.policy.periods import Periods
from costspan.runtime.partitions import Partitions, in_memory

_FEW_ROWS = 50  # So few are shared out exactly at every corner.
_LEAST_SLOTS = 10  # With fewer, a part of a group does not choose as the whole would.
_NUDGE = 1 + 1e-9  # A row that ties at a learned price does without the action.


class StoredRows(NamedTuple):
    """A batch of scored rows as it waits on disk or on a worker: without a policy or any caches."""

    log_proba: Array
    columns: Columns
    control: ControlRows | None

    @classmethod
    def from_rows(cls, rows: ScoredRows) -> Self:
        return cls(rows.log_proba, rows.columns, rows.control)

    def to_rows(self, policy: Policy) -> ScoredRows:
        rows = ScoredRows.from_policy(policy, self.log_proba, self.columns)
        return replace(rows, control=self.control)


@dataclass
class Competition:
    """Rows that compete under the linear limits of their policy.

    The batches are cut and joined to blocks of one size, so that no sum depends on how the rows
    came. Whatever is worked out for the rows stays where the batches are.
    """

    batches: Partitions[ScoredRows]
    periods: Periods
    with_priced: bool = False
    """Whether the limits that hold on average take part too, as they do before they have prices."""
    where: Callable[[int], str] | None = name_position
    """Names a row for an error. None is for rows that the user cannot look up."""
    of_several_fits: bool = False
    """Whether each batch may come from another fit of the model, with the same limits."""

    def __post_init__(self) -> None:
        first = self.batches.map(partial(ScoredRows.take, rows=slice(0))).first()
        self.policy = policy = first.policy
        self._batch_lengths = list(self.batches.map(len))
        runs = self._batch_lengths if self.of_several_fits else [sum(self._batch_lengths)]
        cuts = [rows for count in runs for rows in blocks(count, first.block_rows) or [slice(0, 0)]]
        self._block_lengths = [rows.stop - rows.start for rows in cuts]
        lengths = self._batch_lengths, self._block_lengths
        self._blocks = self.batches.recut(*lengths, ScoredRows.take, _joined)
        limits = linear_limits(policy.limits, priced=None if self.with_priced else False)
        builder = ConstraintBuilder(limits, policy.table, self.periods)
        self._usages, self.builder = self._blocks.scan(_add, builder)
        self.constraints = self.builder.with_room_for_totals()
        if first.control is not None:
            used = sum(self._blocks.map(partial(_used_by_control, self.constraints), self._usages))
            self.constraints = less_control_group(self.constraints, np.asarray(used), policy)

    def share_out(self, in_detail: bool, exact: bool = True) -> Partitions[ScoredRows]:
        """Return the batches, ready to be decided. ``exact`` is as for the allocator."""
        actions, prices = self.solve(exact)
        rates = self.constraints.rates(prices)
        by_block = [actions, self._usages.map(attrgetter("usage.cell"))]
        by_block += [self._depends_on_cost(actions)] if in_detail else []
        give = partial(_allocated, self.builder.limits, rates, self.builder.mean_charges(rates))
        return self.batches.map(give, *map(self._by_batch, by_block))

    def actions_without_control(self) -> Partitions[Array]:
        """Return the actions that each batch would get if no row were in a control group."""
        return self._by_batch(self._changed(partial(replace, control=None)).solve()[0])

    def report(self) -> None:
        """Tell the user how the limits apply to these rows, where that is not plain."""
        for notice in self.builder.notices:
            notify(notice)
        stated = self.builder.constraints
        for index in np.unique(stated.limit[self.constraints.bounds > stated.bounds]).tolist():
            notify(
                f"In some periods, hard rules or promises need more than the "
                f"{self.policy.limits[index]} allows. The estimate lets those rows through, but "
                "predict will refuse such a period. Raise the bound."
            )

    def check(self) -> None:
        """Refuse limits that cannot all hold. They can if no row needs a limited action."""
        unlimited = np.setdiff1d(self.policy.table.preference, self.constraints.actions)
        may_do_without = len(unlimited) and all(self.batches.map(partial(_may_have, unlimited)))
        if not (may_do_without and (self.constraints.bounds >= 0).all()):
            self.solve(exact=False)

    def solve(self, exact: bool = True) -> tuple[Partitions[Array], Array]:
        """Return each block's actions and the prices, or name the limits that conflict."""
        try:
            return self._solve_at(0, exact)
        except Infeasible:
            raise self._conflict(exact) from None

    def _solve_at(self, point: int, exact: bool) -> tuple[Partitions[Array], Array]:
        costs = self._blocks.map(partial(_costs, point=point)).stored()
        problem, preference = costs.map(_block, self._usages), self.policy.table.preference
        given, prices = allocate(self.constraints, problem, preference, exact)
        return given.map(attrgetter("actions")).stored(), prices

    def _by_batch(self, by_block: Partitions[Array]) -> Partitions[Array]:
        lengths = self._block_lengths, self._batch_lengths
        return by_block.recut(*lengths, lambda values, rows: values[rows], np.concatenate)

    def _depends_on_cost(self, actions: Partitions[Array]) -> Partitions[Array]:
        """Mark the rows whose action differs among the centre and the corners."""
        depends: Partitions[Array] = actions.map(partial(np.zeros_like, dtype=bool))
        terms, exact = self.policy.compared_terms, sum(self._block_lengths) <= _FEW_ROWS
        _, corners = np.unique(terms[2:], axis=0, return_index=True)
        central = None
        for point in (2 + k for k in corners.tolist() if (terms[2 + k] != terms[1]).any()):
            central = self._solve_at(1, exact)[0] if central is None else central
            differs = central.map(np.not_equal, self._solve_at(point, exact)[0])
            depends = depends.map(np.logical_or, differs).stored()
        return depends

    def _with_only(self, some: Sequence[int]) -> "Competition | None":
        """Return the same rows under some of the limits, or None if they do not compete then."""
        if not self.builder.limits.keys() & set(some):
            return None
        return self._changed(partial(_under_limits, some))

    def _changed(self, change: Callable[[ScoredRows], ScoredRows]) -> "Competition":
        """Return the competition among the batches after a change."""
        return replace(self, batches=self.batches.map(change))

    def _conflict(self, exact: bool) -> InfeasibleLimits:
        def can_hold(some: Sequence[int]) -> bool:
            with suppress(Infeasible):
                if fewer := self._with_only(some):
                    fewer._solve_at(0, exact)  # noqa: SLF001
                return True
            return False

        policy, unused = self.policy, linear_limits(self.policy.limits).keys() - self.builder.limits
        some = smallest_conflict(
            [k for k in range(len(policy.limits)) if k not in unused], can_hold
        )
        names = [policy.limit_params.quote(policy.limits[k], policy.table) for k in some]
        cause = (self._with_only(some) or self)._cause()  # noqa: SLF001
        volume = self.periods.volume
        if volume is None or policy.limit_params.volume:
            return InfeasibleLimits(f"{cannot_hold(names)}: {cause}. Ease one of them.")
        return InfeasibleLimits(
            f"{cannot_hold(names)}: {cause}. Ease one of them or, if a period has fewer than "
            f"{volume:,.0f} rows, give {option_name('volume')}."
        )

    def _cause(self) -> str:
        """Say why the limits conflict, as a clause."""
        builder, constraints = self.builder, self.constraints
        needed = builder.used
        is_short = constraints.are_ceilings & (needed > constraints.room)
        example = self._forced_row(int(is_short.argmax()) if is_short.any() else None)
        if not is_short.any():
            return f"no choice of actions was found that keeps to them all{example}"
        k = int(is_short.argmax())
        limit, periods = builder.limits[int(constraints.limit[k])], constraints.periods[k]
        name = group_name(limit.group_columns, builder.keys_of(k)) if limit.group_columns else ""
        group = name and f" for {name}"
        return (
            f"the rows that may have no other action need {needed[k] / periods:,.6g}{group}, and "
            f"there is room for {constraints.bounds[k] / periods:,.6g}{example}"
        )

    def _forced_row(self, constraint: int | None) -> str:
        """Name the first row that a hard rule binds, among those that add to the constraint."""
        if self.where is None:
            return ""
        found = self._blocks.map(partial(_first_bound, self.constraints, constraint), self._usages)
        first = next((position for position in found if position is not None), None)
        if first is None:
            return ""
        return f". The first such row that a hard rule binds is {self.where(first)}"


class _BlockUsage(NamedTuple):
    """What a block's rows would use, and the position of the first among all the rows."""

    usage: Usage
    start: int


def _add(builder: ConstraintBuilder, rows: ScoredRows) -> _BlockUsage:
    forced, start = None if rows.allowed is None else Allocator.forced(rows.allowed), builder.n_rows
    usage = builder.add(rows.limited, rows.size, forced)
    return _BlockUsage(usage if rows.control is None else rows.control.competing(usage), start)


def _block(costs: Array, own: _BlockUsage) -> Block:
    return Block(costs, *own)


def _used_by_control(constraints: Constraints, rows: ScoredRows, own: _BlockUsage) -> Array:
    assert rows.control is not None
    usage = own.usage._replace(size=rows.size)
    return rows.control.used(constraints, usage, len(rows.policy.table.actions))


def _may_have(actions: Array, rows: ScoredRows) -> bool:
    """Tell whether every row is allowed one of these actions."""
    return rows.allowed is None or bool(rows.allowed[actions].any(axis=0).all())


def _first_bound(
    constraints: Constraints, constraint: int | None, rows: ScoredRows, own: _BlockUsage
) -> int | None:
    """Return the position of a block's first row that a hard rule binds, if there is one."""
    masks = [m for k, m in rows.masks.items() if isinstance(rows.policy.limits[k], HardRule)]
    is_bound = ~np.all(masks, axis=(0, 1)) if masks else np.zeros(len(rows), bool)
    if rows.allowed is not None and constraint is not None:
        adds = constraints.by_row(own.usage, rows.allowed.argmax(axis=0))[[constraint]]
        is_bound &= (rows.allowed.sum(axis=0) == 1) & (adds.toarray()[0] > 0)
    return own.start + int(is_bound.argmax()) if is_bound.any() else None


def _allocated(
    limits: Mapping[int, LinearLimit],
    rates: Array,
    typical: Array,
    batch: ScoredRows,
    actions: Array,
    cell: Array,
    depends_on_cost: Array | None = None,
) -> ScoredRows:
    """Return a batch with its actions, and with what the limits charge its rows."""
    owners, limited, amounts = amounts_of(limits, batch.limited)
    charges = Charges(owners, limited, rates[cell].T * amounts)
    given = RowAllocation(actions.astype(int), charges, typical, depends_on_cost)
    return replace(batch, allocation=given)


def less_control_group(constraints: Constraints, used: Array, policy: Policy) -> Constraints:
    """Return the constraints without what a control group has ``used``, if they have that room."""
    if (is_short := constraints.are_ceilings & (used > constraints.room)).any():
        limit = policy.limits[constraints.limit[is_short.argmax()]]
        raise InfeasibleLimits(
            f"The control group alone needs more than the {limit} allows. Give a smaller "
            f"{option_name('control')}, or raise the bound."
        )
    return replace(constraints, bounds=constraints.bounds - used)


def allocate_sample(sample: ScoredRows, periods: Periods) -> ScoredRows | None:
    """Share the limits out roughly among a policy's held-out sample, or raise if they conflict.

    The result is None if the sample cannot show what the limits do: it lacks one of their columns,
    or it has only a few slots' worth of each group's rows.
    """
    if sample.missing_columns:
        return None
    if not sample.check(name_held_out).policy.needs_all_rows:
        return sample
    competition = Competition(in_memory([sample]), periods, where=None)
    constraints, limits = competition.constraints, competition.builder.limits
    is_grouped = np.isin(constraints.limit, [k for k in limits if limits[k].group_columns])
    is_few = (constraints.bounds > 0) & (constraints.bounds < _LEAST_SLOTS * constraints.units)
    if (is_grouped & is_few & ~np.isclose(constraints.periods, 1)).any():
        return None
    return competition.share_out(in_detail=False, exact=False).first()


def _under_limits(kept: Sequence[int], rows: ScoredRows) -> ScoredRows:
    """Return the rows with only some of their policy's limits, and no learned prices."""
    limits = [rows.policy.limits[k] for k in kept]
    return replace(rows, policy=replace(rows.policy, limits=limits, prices=()))


def _costs(rows: ScoredRows, point: int) -> Array:
    """Return the costs at one of the ``compared_terms``, with the learned charges."""
    costs = rows.action_costs.allowed_at(rows.policy.compared_terms[point])
    charges = rows.charges(point)
    return costs if charges is None else costs + _NUDGE * charges.by_action(len(costs))


def _joined(batches: Sequence[ScoredRows]) -> ScoredRows:
    if len(batches) == 1:
        return batches[0]
    log_proba, size = (
        np.concatenate(own) for own in zip(*((b.log_proba, b.size) for b in batches), strict=True)
    )
    columns = concatenate_columns([batch.columns for batch in batches])
    control = batches[0].control
    if control is not None:
        shares = [batch.control.share for batch in batches if batch.control]
        control = control._replace(share=np.concatenate(shares))
    return ScoredRows(batches[0].policy, log_proba, columns, size, control=control)
