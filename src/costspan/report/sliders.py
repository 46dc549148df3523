"""Work out the data behind the report's sliders. It holds nothing about any one row.

What fixed decisions cost is a sum of products of the unknowns, which the page evaluates exactly at
any values. Adjusting the decisions needs the rows, so that is done here, at the points of a grid.
Between those points the page takes the best of the neighbouring rules, and interpolates their
counts.
"""

from itertools import product
from typing import Any

import numpy as np

from costspan.arrays import Array, one_hot
from costspan.costs import CostTable
from costspan.costs.action_costs import ActionCosts
from costspan.report.view import EstimateView

_GRID_SIZES = (41, 21, 11, 9, 7, 5, 3)
_SIZE_ALONE = 5  # For sliders that are too many for a grid of all their combinations.
_MOST_POINTS, _LEAST_POINTS = 1400, 250
# Deciding is far slower where it needs prices.
_POINTS_BY_PRICES, _ROWS_BY_PRICES = (9, 50), 100_000
_MOST_ROWS_DECIDED = 20_000_000


def slider_data(view: EstimateView) -> dict[str, Any] | None:
    """Return the data for the page's script, with amounts for one period, or None if no slider."""
    basis, table = view.basis, view.basis.table
    uncertainty, ranges = table.uncertainty, _ranges(table)
    if not ranges:
        return None
    names = [own.unknown for own in basis.unknowns] or list(ranges)
    indices = [uncertainty.names.index(name) for name in names]
    size, points = _grid(len(names), basis.realised.outcomes)
    axes = np.array([_axis(*ranges[name], size) for name in names])

    def terms_at(values: Array | float) -> Array:
        point = uncertainty.centre.copy()
        point[indices] = values
        return uncertainty.terms(point)

    # The terms that have the same sliders as factors are added up, with all the rest as constants.
    factors, which = np.unique(uncertainty.holds[:, indices], axis=0, return_inverse=True)
    to_page = one_hot(which.ravel(), len(factors)) * terms_at(1.0)
    for_period = to_page * view.estimate.volume
    has_threshold = basis.realised.proba is not None and not basis.limits.bind_decisions
    error_costs = None
    if has_threshold and table.threshold(uncertainty.central_terms) is not None:
        error_costs = [(to_page @ own[:, 0]).tolist() for own in table.error_costs({})]
    adjusted = {}
    for at in points if basis.information.can_adjust else []:
        terms = terms_at(axes[np.arange(len(at)), at])
        adjusted[",".join(map(str, at))] = _adjusted(view, terms, for_period)
    return {
        "sliders": [
            {"label": view.names.unknown(name, in_sentence=False), "grid": axis.tolist()}
            for name, axis in zip(names, axes, strict=True)
        ],
        "factors": [np.flatnonzero(own).tolist() for own in factors],
        "model": (for_period @ basis.realised.own).tolist(),
        "alternatives": [(k, (for_period @ own).tolist()) for k, own in view.allowed_rules.items()],
        "errorCosts": error_costs,
        "adjusted": adjusted,
        "actions": list(view.names.actions.values()),
        "period": view.period,
        "isCalibrated": basis.realised.proba is not None,
        "affixes": view.wording.affixes,
    }


def _ranges(table: CostTable) -> dict[str, tuple[float, float, float]]:
    """Return each slider's low end, centre and high end. Exact costs get a slider for a miss."""
    if table.uncertainty.is_exact and table.span is not None:
        explored = table.span.explored().fn
        return {table.four_names[0]: (explored.low, table.span.fn.centre, explored.high)}
    costs = {name: table.unknowns[name] for name in table.uncertainty.varying_names}
    return {name: (cost.low, cost.centre, cost.high) for name, cost in costs.items()}


def _axis(low: float, centre: float, high: float, size: int) -> Array:
    """Return so many values from low to high, with the centre in the middle."""
    half = size // 2 + 1
    return np.r_[np.linspace(low, centre, half), np.linspace(centre, high, half)[1:]]


def _grid(sliders: int, costs: ActionCosts) -> tuple[int, list[tuple[int, ...]]]:
    """Return the number of values on each axis, and the indices of the points to decide for."""
    most = np.clip(_MOST_ROWS_DECIDED // len(costs), _LEAST_POINTS, _MOST_POINTS)
    if costs.needs_prices:
        most = np.clip(_ROWS_BY_PRICES // len(costs), *_POINTS_BY_PRICES)
    for size in _GRID_SIZES:
        if size**sliders <= most:
            return size, list(product(range(size), repeat=sliders))
    middle = (_SIZE_ALONE // 2,) * sliders
    moved_axes = range(min(sliders, _LEAST_POINTS // _SIZE_ALONE))
    moved = (
        (*middle[:k], at, *middle[k + 1 :]) for k, at in product(moved_axes, range(_SIZE_ALONE))
    )
    return _SIZE_ALONE, list(dict.fromkeys(moved))


def _adjusted(view: EstimateView, terms: Array, for_period: Array) -> list[list[float]]:
    """Decide for exact costs. Return what that gains over the model, and each action's count.

    The gain goes by the probabilities if there are any, as the value of information does.
    """
    realised, (_, shares) = view.basis.realised, view.basis.decide_for(terms)
    costs = realised.outcomes if realised.expectations is None else realised.expectations
    gain = for_period @ (costs.total(realised.actions) - costs.total_of_shares(shares))
    counts = np.average(shares, axis=1, weights=view.basis.limit_size) * view.estimate.volume
    in_order = counts[list(view.names.actions)]
    return [[float(f"{figure:.7g}") for figure in own] for own in (gain, in_order)]
