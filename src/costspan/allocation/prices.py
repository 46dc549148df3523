"""Find the prices at which the rows, each choosing for itself, keep to the constraints.

At prices λ ≥ 0, each row takes the action with the least cost plus charge for its amounts. The best
prices maximise the concave dual function

    g(λ) = Σᵢ min_a (costᵢₐ + λ · usageᵢₐ) − λ · bounds.

The minimum is replaced by a soft one, which makes g smooth, and Newton's method follows the maximum
while the temperature falls. A step needs only sums over the rows, so they can stay on disk, or on
the workers of a cluster.
"""

from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import bsr_array, csc_array, diags_array
from scipy.sparse.linalg import splu

from costspan.allocation.loops import FAR, add_moments
from costspan.allocation.problem import Block, Blocks, Constraints, Infeasible
from costspan.arrays import Array, is_sparse
from costspan.runtime.parallel import checkpoint

_COOLING = 0.2
_MOST_STAGES, _MOST_STEPS, _MOST_HALVINGS = 17, 40, 12
_FIRST_RADIUS = 2.0  # In temperatures: how far one step may move a typical row's charge.
_NOISE = 1e-10  # The rounding in a sum over many rows, as a share of it.
_MOST_DENSE = 30_000  # Entries. A smaller matrix is quicker to use as a dense one.
_ON_THE_WAY, _AT_THE_END = (0.02, 0.1), (1e-4, 1e-7)
"""How far a constraint may be off: a number of rows, plus a share of its undecided rows."""


class SoftPrices(NamedTuple):
    """The constraints' prices, and the temperature at which the rows' shares keep to them."""

    prices: Array
    temperature: float

    def priced(self, constraints: Constraints, block: Block) -> Array:
        """Return the costs with their charges, in shape (n_actions, n_rows)."""
        rates = constraints.rates(self.prices)
        return block.costs + constraints.charges(rates, block.usage, len(block.costs))

    def shares(self, constraints: Constraints, block: Block) -> Array:
        """Return each row's chance of each action, in shape (n_actions, n_rows)."""
        priced = self.priced(constraints, block)
        gaps = (priced - priced.min(axis=0)) / self.temperature
        odds = np.exp(-gaps, where=gaps < FAR, out=np.zeros_like(gaps))
        return odds / odds.sum(axis=0)


class _Point(NamedTuple):
    """The smoothed dual function at some prices. A constraint's unit is here a typical row."""

    prices: Array
    value: float
    gradient: Array
    """By how much each constraint is exceeded."""
    curvature: Array | csc_array
    """Minus the Hessian, times the temperature."""
    softness: float
    """What the rows' shares cost beyond their cheapest actions, at these prices."""
    stake: float
    """What the amounts in use are worth at these prices."""

    def is_optimal(self, rows: float, share: float) -> bool:
        off = np.where(self.prices > 0, np.abs(self.gradient), self.gradient)
        return bool((off <= rows + share * self.curvature.diagonal()).all())


@dataclass(frozen=True)
class _Dual:
    constraints: Constraints
    blocks: Blocks

    def at(self, prices: Array, temperature: float) -> _Point:
        """Go through the rows once. Raise ``Infeasible`` if the prices prove that."""
        constraints, matrix, bounds = self.constraints, self._matrix, self._bounds
        rates = (prices @ matrix).reshape(constraints.n_cells, -1)
        checkpoint()
        parts = self.blocks.map(partial(_moments, constraints.actions, rates, temperature))
        sums, means, covariances = reduce(_added, parts)
        value, softness, least_charge = sums
        if least_charge - prices @ bounds > 1e-9 * prices @ (np.abs(bounds) + 1):
            raise Infeasible
        gradient, stake = matrix @ means.ravel() - bounds, np.abs(rates * means).sum()
        curvature = self._curvature(covariances)
        return _Point(prices, value - prices @ bounds, gradient, curvature, softness, stake)

    def maximise(self, point: _Point, temperature: float, within: tuple[float, float]) -> _Point:
        """Take Newton steps, in which each price has a trust radius of its own."""
        radius = np.full(len(point.prices), _FIRST_RADIUS)
        for _ in range(_MOST_STEPS):
            if point.is_optimal(*within):
                break
            for _ in range(_MOST_HALVINGS):
                step = temperature * _newton_step(point, radius, point.prices / temperature)
                trial = self.at((point.prices + step).clip(0), temperature)
                has_turned = trial.gradient * point.gradient <= 0
                if trial.value >= point.value - _NOISE * (abs(point.value) + point.stake):
                    break
                radius = np.minimum(radius, np.abs(step).max() / temperature) / 4
            else:
                break
            point, radius = trial, np.where(has_turned, np.maximum(radius / 3, 1), radius * 3)
        return point

    @cached_property
    def _matrix(self) -> Array | csc_array:
        scaled = diags_array(1 / self.constraints.units) @ self.constraints.matrix
        return scaled.toarray() if np.prod(scaled.shape) <= _MOST_DENSE else scaled

    @cached_property
    def _bounds(self) -> Array:
        return self.constraints.bounds / self.constraints.units

    def _curvature(self, covariances: Array) -> Array | csc_array:
        matrix, cells = self._matrix, len(covariances)
        if is_sparse(matrix):
            by_cell = bsr_array((covariances, np.arange(cells), np.arange(cells + 1)))
            return (matrix @ by_cell.tocsr() @ matrix.T).tocsc()
        rows = matrix.reshape(len(matrix), cells, -1).swapaxes(0, 1)
        return (rows @ covariances).swapaxes(0, 1).reshape(matrix.shape) @ matrix.T


def _moments(actions: Array, rates: Array, temperature: float, block: Block) -> list[Array]:
    """Return the three sums of ``add_moments`` for one block, its means and its covariances."""
    means, covariances = np.zeros(rates.shape), np.zeros((*rates.shape, rates.shape[1]))
    sums = add_moments(block.costs, *block.usage, actions, rates, temperature, means, covariances)
    return [np.array(sums), means, covariances]


def _added(first: list[Array], second: list[Array]) -> list[Array]:
    checkpoint()
    return list(map(np.add, first, second))


def _newton_step(point: _Point, radius: Array, most_back: Array) -> Array:
    """Return the damped step, in temperatures. No price goes back by more than ``most_back``."""
    gradient, curvature = point.gradient, point.curvature
    damping = np.abs(gradient) / radius + 1e-9 * (curvature.diagonal() + 1)
    step, is_free = np.zeros(len(gradient)), (most_back > 0) | (gradient > 0)
    while len(free := np.flatnonzero(is_free)):
        step[free] = 0.0
        system, wanted = curvature[free][:, free], (gradient - curvature @ step)[free]
        if is_sparse(system):
            damped = (system + diags_array(damping[free])).tocsc()
            step[free] = splu(damped, permc_spec="COLAMD", diag_pivot_thresh=0.0).solve(wanted)
        else:
            step[free] = np.linalg.solve(system + np.diag(damping[free]), wanted)
        if not (goes_below := step < -most_back).any():
            break
        step[goes_below], is_free[goes_below] = -most_back[goes_below], False
    return step


def find_prices(constraints: Constraints, blocks: Blocks, tolerance: float) -> SoftPrices:
    """Return prices whose shares cost at most ``tolerance`` of the stakes more than the optimum."""
    dual, temperature = _Dual(constraints, blocks), _typical_gap(blocks)
    start = earlier = np.zeros(len(constraints.bounds))
    for stage in range(_MOST_STAGES):
        point = dual.maximise(dual.at(start, temperature), temperature, _ON_THE_WAY)
        is_sharp = point.softness <= max(tolerance * point.stake, 1e-3 * temperature)
        if is_sharp or stage == _MOST_STAGES - 1:
            break
        # Near the end, the best prices move in a straight line as the temperature falls.
        start = (point.prices + bool(stage) * _COOLING * (point.prices - earlier)).clip(0)
        earlier, temperature = point.prices, temperature * _COOLING
    point = dual.maximise(point, temperature, _AT_THE_END)
    return SoftPrices(point.prices / constraints.units, temperature)


def _typical_gap(blocks: Blocks) -> float:
    """Return the mean amount by which an allowed action costs more than the row's cheapest."""
    total, count = np.sum(list(blocks.map(_gaps)), axis=0)
    return total / count / 2 if count else 1.0


def _gaps(block: Block) -> tuple[float, int]:
    """Add up and count those amounts for one block."""
    gaps = block.costs - block.costs.min(axis=0)
    counted = gaps[(gaps > 0) & (gaps < np.inf)]
    return counted.sum(), len(counted)
