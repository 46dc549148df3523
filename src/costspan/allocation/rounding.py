"""Turn the rows' shares at the best prices into one action each, with every constraint kept.

At those prices nearly every row has a clear choice. The rest are rounded in turn, each so as to
undo the error of those before it, which leaves every constraint within a row or two of its bound.

What any decisions cost beyond the dual bound is the sum of two parts, neither of them negative: the
rows' *reduced costs*, which are their priced costs beyond the least, and the constraints' slack at
its price. So only rows with a small reduced cost are worth changing. For each constraint that is
exceeded or has slack, a dynamic programme finds the best changes among such rows. Where a
constraint stays exceeded, or small groups divide badly, SciPy's slower ``milp`` has the last word.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csc_array, diags_array, eye_array, hstack
from scipy.sparse.csgraph import connected_components

from costspan.allocation.loops import diffuse
from costspan.allocation.prices import SoftPrices
from costspan.allocation.problem import (
    Block,
    BlockActions,
    Blocks,
    Constraints,
    Infeasible,
    Usage,
    of_actions,
    with_changes,
)
from costspan.allocation.queue import Entries, Queues
from costspan.arrays import Array, one_hot
from costspan.runtime.forks import in_helper
from costspan.runtime.parallel import checkpoint
from costspan.runtime.partitions import Partitions

_FEW_ROWS, _FEW_ROWS_STATES = 50, 10_000  # So few rows are searched all together in the end.
_FEW_CONSTRAINTS, _FEW_CANDIDATES = 50, 2000  # With more, milp is too slow merely to save cost.
_MUCH = 1e-3  # A loss, as a share of the stakes.
_DEPTH, _DEEPER = 8, 60  # Candidates for each way of changing a total, and after a failure.
_STATES = (40, 1000)  # The least and the most that one search keeps after each row.
_STRIDE = 3  # Rows by which one search repairs a constraint that is far exceeded.
_GAP = 1e-5  # Slack that is worth less than this share of the stakes is left.
_NODES = 200  # For milp. A limit on time would give other results on another machine.


def round_roughly(
    constraints: Constraints, blocks: Blocks, preference: Sequence[int], soft: SoftPrices
) -> Partitions[BlockActions]:
    """Return actions that keep to each constraint within a row or two."""
    # A constraint on few cells has few rows in which to undo an error, so it counts for more.
    widths = np.diff(constraints.matrix.indptr).clip(1)
    matrix = (diags_array(widths**-0.25 / constraints.units) @ constraints.matrix).tocsc()
    shared = constraints.actions, np.array(preference), matrix.indptr, matrix.indices, matrix.data
    step = partial(_round_block, constraints, soft, shared)
    return blocks.scan(step, np.zeros(len(constraints.bounds)))[0]


def _round_block(
    constraints: Constraints,
    soft: SoftPrices,
    shared: tuple[Array, Array, Array, Array, Array],
    errors: Array,
    block: Block,
) -> BlockActions:
    shares = soft.shares(constraints, block).T.copy()
    return BlockActions(diffuse(shares, *block.usage, *shared, errors), block.start)


def repair(
    constraints: Constraints, blocks: Blocks, soft: SoftPrices, actions: Partitions[BlockActions]
) -> Partitions[BlockActions]:
    """Change a few actions, so that no constraint is exceeded and little is lost."""
    for depth, step in ((_DEPTH, _Core.improve), (_DEEPER, _Core.improve), (_DEEPER, _Core.solve)):
        core = _Core.gather(constraints, blocks, soft, actions, depth)
        step(core)
        actions = with_changes(actions, core.positions, core.actions)
        if (core.slack >= 0).all() and not core.is_worth_solving:
            break
    if (core.slack < 0).any():
        raise Infeasible
    return actions


def _line_up(
    constraints: Constraints, soft: SoftPrices, queues: Queues, block: Block, given: BlockActions
) -> int:
    """Add a block's rows to a queue for each cell and way of changing a total, and count them."""
    limited, usage = np.unique(constraints.actions), block.usage
    ways, extra = _changes(soft.priced(constraints, block), given.actions, limited)
    extra[:, usage.size == 0] = np.inf
    queue, positions = usage.cell * 2 * len(limited) + ways, np.tile(block.positions, len(ways))
    queues.add(Entries(queue.ravel(), -extra.ravel(), np.ones(ways.size), positions))
    return len(given.actions)


def _core_of_block(
    constraints: Constraints, soft: SoftPrices, wanted: Array, block: Block, given: BlockActions
) -> tuple[Array, float, list[Array]]:
    """Return what a block uses, its stake, and its rows at the ``wanted`` positions."""
    usage, actions, priced = block.usage, given.actions, soft.priced(constraints, block)
    used = constraints.used(usage, one_hot(actions, len(priced)))
    charges = of_actions(priced, actions) - of_actions(block.costs, actions)
    # Changing a row of no size would repair nothing.
    is_kept = np.isin(block.positions, wanted) & (usage.size > 0)
    kept = [values[..., is_kept] for values in (block.positions, priced, actions, *usage)]
    return used, usage.size @ np.abs(charges), kept


def _changes(priced: Array, actions: Array, limited: Array) -> tuple[Array, Array]:
    """List the ways in which each row can change the totals, each of shape (n_limited, n_rows).

    A row can take a limited action or, if it has that, give it up. Return the number of that way,
    below ``2 * n_limited``, and what it adds to the priced cost.
    """
    extra = priced - of_actions(priced, actions)
    extra[actions, np.arange(len(actions))] = np.inf
    has_it = limited[:, None] == actions
    ways = 2 * np.arange(len(limited))[:, None] + has_it
    return ways, np.where(has_it, extra.min(axis=0), extra[limited])


class _Options(NamedTuple):
    """What some rows' actions would change, measured from those that they have."""

    rows: Array
    touched: Array
    """The constraints that the rows bear on."""
    extra: Array
    """What an action adds to the priced cost, of shape (n_rows, n_actions)."""
    effects: Array
    """What it adds to those constraints, of shape (n_rows, n_actions, n_touched)."""


@dataclass
class _Core:
    """The rows that are closest to a tie, whose actions may still change."""

    constraints: Constraints
    prices: Array
    positions: Array
    usage: Usage
    priced: Array
    actions: Array
    slack: Array
    """What all the rows leave of each bound."""
    stake: float
    is_complete: bool = True
    """Whether the last search kept all its promising states."""

    @classmethod
    def gather(
        cls,
        constraints: Constraints,
        blocks: Blocks,
        soft: SoftPrices,
        actions: Partitions[BlockActions],
        depth: int,
    ) -> "_Core":
        """Keep, for each cell and each way of changing a total, the ``depth`` cheapest rows."""
        slots = np.full(constraints.n_cells * 2 * len(np.unique(constraints.actions)), depth)
        counts, queues = blocks.scan(partial(_line_up, constraints, soft), Queues(slots), actions)
        wanted = np.arange(count) if (count := sum(counts)) <= _FEW_ROWS else queues.served
        slack, stake, parts = constraints.room, 0.0, []
        pick = partial(_core_of_block, constraints, soft, wanted)
        for used, own_stake, kept in blocks.map(pick, actions):
            slack, stake = slack - used, stake + own_stake
            parts.append(kept)
        joined = (np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
        positions, priced, chosen, *usage = joined
        return cls(constraints, soft.prices, positions, Usage(*usage), priced, chosen, slack, stake)

    def improve(self) -> None:
        """Search around each constraint that is exceeded, and then each that has much slack."""
        constraints, everyone = self.constraints, np.arange(len(self.slack))
        enough = _GAP * self.stake / max(int(np.count_nonzero(self.prices)), 1)
        pending = int(np.sum((self.slack < 0) | (self.prices * self.slack > enough)))
        states = max(_STATES[1] // max(pending, 1), _STATES[0])
        # A constraint on many cells comes last, to take up what the others have left.
        turns = np.argsort(np.diff(constraints.matrix.indptr), kind="stable")
        for k in turns[self.slack[turns] < 0].tolist():
            while self.slack[k] < 0 and self._search(self._candidates(k), everyone == k, states):
                pass
        for _ in range(len(self.actions)):
            if (self.slack >= 0).all() or not self._withdraw(int(self.slack.argmin())):
                break
        for k in turns.tolist():
            worth = enough
            while self.prices[k] * self.slack[k] > worth:
                if not self._search(self._candidates(k), everyone == k, states):
                    break
                worth = max(enough, self.prices[k] * constraints.units[k] / 2)
        if len(self.actions) <= _FEW_ROWS:
            self._search(np.arange(len(self.actions)), self.slack < 0, _FEW_ROWS_STATES, np.inf)

    @property
    def loss(self) -> float:
        """What the actions cost beyond the dual bound, if they keep to the constraints."""
        reduced = of_actions(self.priced, self.actions) - self.priced.min(axis=0)
        return reduced @ self.usage.size + self.prices @ self.slack

    @property
    def is_worth_solving(self) -> bool:
        """Whether much is lost on a small problem of a kind that ``milp`` does better.

        Those are dividing rows among a few groups, and a few rows with too many states to search.
        """
        is_small = len(self.slack) <= _FEW_CONSTRAINTS and len(self.actions) <= _FEW_CANDIDATES
        compares = not self.constraints.are_ceilings.all()
        was_cut_short = len(self.actions) <= _FEW_ROWS and not self.is_complete
        return is_small and (compares or was_cut_short) and self.loss > _MUCH * self.stake

    def solve(self) -> None:
        """Let ``milp`` choose the actions. Keep its choice if that repairs or improves them.

        While constraints are exceeded, it gets only the rows that are joined with those.
        """
        count, n_actions = len(self.actions), len(self.priced)
        choices = hstack([eye_array(count)] * n_actions, format="csc")
        touches = abs(self._effects) @ choices.T
        _, parts = connected_components(touches @ touches.T, directed=False)
        is_kept = bool((self.slack >= 0).all())
        is_joined = np.isin(parts, parts[self.slack < 0]) | is_kept
        if not len(rows := np.flatnonzero(is_joined @ touches)):
            return
        columns = (rows + count * np.arange(n_actions)[:, None]).ravel()
        effects, before = self._effects[:, columns], one_hot(self.actions[rows], n_actions).ravel()
        size = self.usage.size[rows].clip(1e-300)
        reduced = ((self.priced - self.priced.min(axis=0))[:, rows] * size).ravel()
        is_allowed = (reduced < (self.loss if is_kept else np.inf)) | (before > 0)
        costs = np.where(is_allowed, reduced, 0.0) - self.prices @ effects
        scale = 1 / self.constraints.units
        within = LinearConstraint(
            diags_array(scale) @ effects, ub=scale * (self.slack + effects @ before)
        )
        found = in_helper(  # HiGHS prints to standard output, where the decisions may be going.
            partial(
                milp,
                costs / (np.abs(costs).max() or 1.0),
                constraints=[within, LinearConstraint(choices[rows][:, columns], 1, 1)],
                integrality=1,
                bounds=Bounds(0, is_allowed),
                options={"node_limit": _NODES, "mip_rel_gap": 1e-3},
            )
        )
        if found.x is None:
            return
        actions = found.x.reshape(n_actions, -1).argmax(axis=0)
        change = one_hot(actions, n_actions).ravel() - before
        slack = self.slack - effects @ change
        if (slack >= 0).all() and (costs @ change < 0 or not is_kept):
            self.actions[rows], self.slack = actions, slack

    def _candidates(self, k: int) -> Array:
        """Choose the cheapest rows for each way of moving constraint k, in either direction."""
        matrix, (order, starts) = self.constraints.matrix, self._by_cell
        entries = slice(*matrix.indptr[k : k + 2])
        cells = matrix.indices[entries] // len(self.constraints.actions)
        cells, first = np.unique(cells, return_index=True)
        counts = starts[cells + 1] - starts[cells]
        rows = order[np.arange(counts.sum()) + (starts[cells + 1] - counts.cumsum()).repeat(counts)]
        limited = np.unique(self.constraints.actions)
        ways, extra = _changes(self.priced[:, rows], self.actions[rows], limited)
        queues = (2 * ways + (matrix.data[entries][first] > 0).repeat(counts)).ravel()
        found = Entries(queues, -extra.ravel(), np.ones(ways.size), np.tile(rows, len(ways)))
        return np.unique(Queues(np.full(4 * len(limited), _DEPTH)).add(found).served)

    @cached_property
    def _by_cell(self) -> tuple[Array, Array]:
        """The rows in order of their cells, and where each cell starts."""
        order = np.argsort(self.usage.cell, kind="stable")
        return order, np.searchsorted(self.usage.cell[order], range(self.constraints.n_cells + 1))

    @cached_property
    def _effects(self) -> csc_array:
        """What each action of each row adds to the constraints. Columns go action by action."""
        everyone = np.ones(len(self.actions), int)
        by_action = [
            self.constraints.by_row(self.usage, a * everyone) for a in range(len(self.priced))
        ]
        return hstack(by_action, format="csc")

    def _options(self, rows: Array) -> _Options:
        columns = rows[:, None] + len(self.actions) * np.arange(len(self.priced))
        found = self._effects[:, columns.ravel()]
        touched, local = np.unique(found.indices, return_inverse=True)
        effects = np.zeros((columns.size, len(touched)))
        effects[np.arange(columns.size).repeat(np.diff(found.indptr)), local] = found.data
        effects, priced = effects.reshape(*columns.shape, len(touched)), self.priced[:, rows].T
        own = np.arange(len(rows)), self.actions[rows]
        extra = priced - priced[own][:, None]
        np.multiply(extra, self.usage.size[rows, None], out=extra, where=extra < np.inf)
        return _Options(rows, touched, extra, effects - effects[own][:, None])

    def _take(self, options: _Options, actions: Array) -> None:
        self.actions[options.rows] = actions
        self.slack[options.touched] -= options.effects[np.arange(len(actions)), actions].sum(axis=0)

    def _search(self, rows: Array, is_target: Array, states: int, stride: float = _STRIDE) -> bool:
        """Give these rows their best actions, and return whether any has changed.

        No constraint may become exceeded, and the targets must be repaired by up to ``stride``
        rows.
        """
        checkpoint()
        _, touched, extra, effects = options = self._options(rows)
        units = self.constraints.units[touched]
        room = np.maximum(self.slack[touched] / units, np.where(is_target[touched], -stride, 0))
        prices = self.prices[touched] * units
        best, self.is_complete = _best_changes(
            extra, effects / units, self.actions[rows], room, prices, states
        )
        if best is not None:
            self._take(options, best)
        return best is not None

    def _withdraw(self, k: int) -> bool:
        """Change the cheapest row that adds to constraint k. Return False if none can change.

        This may exceed another constraint that compares groups, but no ceiling. It serves where
        the groups are so small that only fewer rows can be divided evenly enough among them.
        """
        rows, touched, extra, effects = options = self._options(self._candidates(k))
        ceilings = self.constraints.are_ceilings[touched]
        fits = (effects[..., ceilings] <= self.slack[touched][ceilings].clip(0)).all(axis=2)
        adds = self._effects[[k]][:, rows + len(self.actions) * self.actions[rows].astype(int)]
        helps = (effects[..., touched == k] < 0).any(axis=2) & (adds.toarray().T > 0)
        losses = np.where(fits & helps, extra, np.inf)
        if not (losses < np.inf).any():
            return False
        row, action = np.unravel_index(losses.argmin(), losses.shape)
        self._take(options, np.where(np.arange(len(rows)) == row, action, self.actions[rows]))
        return True


def _best_changes(
    extra: Array, effects: Array, actions: Array, room: Array, prices: Array, states: int
) -> tuple[Array | None, bool]:
    """Return the cheapest actions whose effects fit the room, or None if the present ones are.

    ``extra`` and ``effects`` are as in ``_Options``. The rows are taken up one by one, with those
    closest to a tie first. A *state* is a choice for the rows so far, with the others unchanged.
    The second result says whether the first is exact, as it is unless there are more promising
    states than ``states``.
    """
    is_change = np.arange(extra.shape[1]) != actions[:, None]
    margins = np.where(is_change, extra, np.inf).min(axis=1)
    order = np.argsort(margins, kind="stable")
    # What the later rows could still take off the cost, and off or onto each constraint.
    possible = np.where(extra[..., None] < np.inf, effects, 0.0)[order]
    rebate, release, uptake = (
        values[::-1].cumsum(axis=0)[::-1] - values
        for values in (margins[order].clip(max=0), possible.min(axis=1), possible.max(axis=1))
    )
    mixer = np.random.default_rng(0).random(len(room))
    urgency = prices + np.median(np.abs(extra[is_change & (extra < np.inf)]).tolist() or 1.0)

    cost, slack, chosen = np.zeros(1), room[None], actions[None]
    is_complete = True
    best, least = None, room @ prices - 1e-9 * prices.sum() if (room >= 0).all() else np.inf
    for turn, row in enumerate(order.tolist()):
        if cost.min() + margins[row] + rebate[turn] >= least:
            break
        totals = cost[:, None] + extra[row]
        parent, action = np.nonzero(totals + rebate[turn] < least)
        cost, slack = totals[parent, action], slack[parent] - effects[row, action]
        losses = np.where((slack >= 0).all(axis=1), cost + slack @ prices, np.inf)
        if losses.min() < least:
            found = losses.argmin()
            best, least = chosen[parent[found]].copy(), losses[found]
            best[row] = action[found]
        bound = cost + rebate[turn] + np.maximum(slack - uptake[turn], 0) @ prices
        kept = np.flatnonzero((bound < least) & (slack >= release[turn]).all(axis=1))
        rank = cost + np.maximum(slack, 0) @ prices - np.minimum(slack, 0) @ urgency
        kept = kept[np.argsort(rank[kept], kind="stable")]
        _, distinct = np.unique((slack[kept] @ mixer).round(10), return_index=True)
        is_complete &= len(distinct) <= states
        if not len(kept := kept[np.sort(distinct)[:states]]):
            break
        cost, slack, chosen = cost[kept], slack[kept], chosen[parent[kept]]
        chosen[:, row] = action[kept]
    return best, is_complete
