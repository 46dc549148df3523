"""Share out the limits for which rows compete."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from costspan.allocation.allocator import Allocator, allocate
from costspan.allocation.problem import Allocation, Block, Constraints, Infeasible, Usage
from costspan.arrays import Array
from costspan.exceptions import notify, option_name
from costspan.io.output import Spool
from costspan.model_selection.held_out import Columns, concatenate_columns
from costspan.policy.base import ControlRows, Policy, RowAllocation, ScoredRows
from costspan.policy.charges import Charges
from costspan.policy.conflicts import cannot_hold, name_held_out, name_position, smallest_conflict
from costspan.policy.constraints import ConstraintBuilder, amounts_of, linear_limits
from costspan.policy.limits.base import InfeasibleLimits, group_name
from costspan.policy.limits.rules import HardRule
from costspan.policy.periods import Periods

_FEW_ROWS = 50  # So few are shared out exactly at every corner.
_LEAST_SLOTS = 10  # With fewer, a part of a group does not choose as the whole would.
_NUDGE = 1 + 1e-9  # A row that ties at a learned price does without the action.


class SpooledRows:
    """Scored batches of one policy, which wait on disk and can be read many times."""

    def __init__(self, policy: Policy, path: Path) -> None:
        self._policy, self._spool = policy, Spool[tuple[Array, Columns, ControlRows | None]](path)

    def append(self, rows: ScoredRows) -> None:
        self._spool.append((rows.log_proba, rows.columns, rows.control))

    def __iter__(self) -> Iterator[ScoredRows]:
        for log_proba, columns, control in self._spool:
            yield replace(ScoredRows.from_policy(self._policy, log_proba, columns), control=control)


@dataclass
class Competition:
    """Rows that compete under the linear limits of their policy.

    The batches are read several times, so they cannot be a generator. They may come from different
    fits of a model, provided that those have the same limits.
    """

    batches: Iterable[ScoredRows]
    periods: Periods
    folder: Path | None = None
    """Where to keep what is worked out for the rows, if not in memory."""
    with_priced: bool = False
    """Whether the limits that hold on average take part too, as they do before they have prices."""
    where: Callable[[int], str] | None = name_position
    """Names a row for an error. None is for rows that the user cannot look up."""

    def __post_init__(self) -> None:
        first = next(iter(self.batches))
        self.policy = policy = first.policy
        limits = linear_limits(policy.limits, priced=None if self.with_priced else False)
        self.builder = ConstraintBuilder(limits, policy.table, self.periods)
        self._usages = self._stored("usages", map(self._add, _in_blocks(self.batches)))
        self.constraints = self.builder.with_room_for_totals()
        if first.control is not None:
            self._make_room_for_control()

    def share_out(self, in_detail: bool, exact: bool = True) -> Iterator[ScoredRows]:
        """Yield the batches, ready to be decided. ``exact`` is as for the allocator."""
        actions, prices = self.solve(exact)
        depends = self._depends_on_cost(actions) if in_detail else None
        cell = np.concatenate([own.cell for own in self._usages])
        rates = self.constraints.rates(prices)
        typical, start = self.builder.mean_charges(rates), 0
        for batch in self.batches:
            own = slice(start, start := start + len(batch))
            owners, limited, amounts = amounts_of(self.builder.limits, batch.limited)
            charges = Charges(owners, limited, rates[cell[own]].T * amounts)
            differs = None if depends is None else depends[own]
            given = RowAllocation(actions[own].astype(int), charges, typical, differs)
            yield replace(batch, allocation=given)

    def actions_without_control(self) -> Array:
        """Return the actions that all the rows would get if none were in a control group."""
        return self._changed(lambda rows: replace(rows, control=None)).solve().actions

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
        may_do_without = (
            len(unlimited) and (rows.allowed is None or rows.allowed[unlimited].any(axis=0).all())
            for rows in self.batches
        )
        if not (all(may_do_without) and (self.constraints.bounds >= 0).all()):
            self.solve(exact=False)

    def solve(self, exact: bool = True) -> Allocation:
        """Allocate at the policy's own terms, or name the limits that conflict."""
        try:
            return self._solve_at(0, exact)
        except Infeasible:
            raise self._conflict(exact) from None

    def _add(self, rows: ScoredRows) -> Usage:
        forced = None if rows.allowed is None else Allocator.forced(rows.allowed)
        usage = self.builder.add(rows.limited, rows.size, forced)
        return usage if rows.control is None else rows.control.competing(usage)

    def _make_room_for_control(self) -> None:
        """Take what the control group uses out of the bounds."""
        n_actions, used = len(self.policy.table.actions), np.zeros(len(self.constraints.bounds))
        for rows, usage in zip(_in_blocks(self.batches), self._usages, strict=True):
            assert rows.control is not None
            used += rows.control.used(self.constraints, usage._replace(size=rows.size), n_actions)
        self.constraints = less_control_group(self.constraints, used, self.policy)

    def _stored(self, name: str, items: Iterable[Any]) -> Iterable[Any]:
        if self.folder is None:
            return list(items)
        (self.folder / name).unlink(missing_ok=True)
        spool = Spool[Any](self.folder / name)
        for item in items:
            spool.append(item)
        return spool

    def _solve_at(self, point: int, exact: bool) -> Allocation:
        costs = self._stored("costs", (_costs(rows, point) for rows in _in_blocks(self.batches)))
        preference = self.policy.table.preference
        return allocate(
            self.constraints, lambda: map(Block, costs, self._usages), preference, exact
        )

    def _depends_on_cost(self, actions: Array) -> Array:
        """Mark the rows whose action differs among the centre and the corners."""
        depends, terms = np.zeros(len(actions), bool), self.policy.compared_terms
        exact = len(actions) <= _FEW_ROWS
        _, corners = np.unique(terms[2:], axis=0, return_index=True)
        central = None
        for point in (2 + k for k in corners.tolist() if (terms[2 + k] != terms[1]).any()):
            central = self._solve_at(1, exact).actions if central is None else central
            depends |= self._solve_at(point, exact).actions != central
        return depends

    def _with_only(self, some: Sequence[int]) -> "Competition | None":
        """Return the same rows under some of the limits, or None if they do not compete then."""
        if not self.builder.limits.keys() & set(some):
            return None
        return self._changed(partial(_under_limits, some))

    def _changed(self, change: Callable[[ScoredRows], ScoredRows]) -> "Competition":
        """Return the competition among the batches after a change, with a folder of its own."""
        folder = self.folder and self.folder / "changed"
        if folder:
            folder.mkdir(exist_ok=True)
        return replace(self, batches=_Changed(self.batches, change), folder=folder)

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
        start = 0
        for rows, usage in zip(_in_blocks(self.batches), self._usages, strict=True):
            masks = [
                m for k, m in rows.masks.items() if isinstance(rows.policy.limits[k], HardRule)
            ]
            is_bound = ~np.all(masks, axis=(0, 1)) if masks else np.zeros(len(rows), bool)
            if rows.allowed is not None and constraint is not None:
                adds = self.constraints.by_row(usage, rows.allowed.argmax(axis=0))[[constraint]]
                is_bound &= (rows.allowed.sum(axis=0) == 1) & (adds.toarray()[0] > 0)
            if is_bound.any():
                first = self.where(start + int(is_bound.argmax()))
                return f". The first such row that a hard rule binds is {first}"
            start += len(rows)
        return ""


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
    competition = Competition([sample], periods, where=None)
    constraints, limits = competition.constraints, competition.builder.limits
    is_grouped = np.isin(constraints.limit, [k for k in limits if limits[k].group_columns])
    is_few = (constraints.bounds > 0) & (constraints.bounds < _LEAST_SLOTS * constraints.units)
    if (is_grouped & is_few & ~np.isclose(constraints.periods, 1)).any():
        return None
    return next(competition.share_out(in_detail=False, exact=False))


@dataclass(frozen=True)
class _Changed:
    """Batches that can be read many times, each of them changed by a function."""

    batches: Iterable[ScoredRows]
    change: Callable[[ScoredRows], ScoredRows]

    def __iter__(self) -> Iterator[ScoredRows]:
        return map(self.change, self.batches)


def _under_limits(kept: Sequence[int], rows: ScoredRows) -> ScoredRows:
    """Return the rows with only some of their policy's limits, and no learned prices."""
    limits = [rows.policy.limits[k] for k in kept]
    return replace(rows, policy=replace(rows.policy, limits=limits, prices=()))


def _costs(rows: ScoredRows, point: int) -> Array:
    """Return the costs at one of the ``compared_terms``, with the learned charges."""
    costs = rows.action_costs.allowed_at(rows.policy.compared_terms[point])
    charges = rows.charges(point)
    return costs if charges is None else costs + _NUDGE * charges.by_action(len(costs))


def _in_blocks(batches: Iterable[ScoredRows]) -> Iterator[ScoredRows]:
    """Cut and join each policy's batches to blocks of one size, so that no sum depends on them."""
    waiting: list[ScoredRows] = []
    for batch in batches:
        if waiting and batch.policy is not waiting[0].policy:
            yield _joined(waiting)
            waiting = []
        waiting.append(batch)
        if sum(map(len, waiting)) > batch.block_rows:
            *full, rest = _joined(waiting).blocks()
            yield from full
            waiting = [rest]
    yield _joined(waiting)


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
