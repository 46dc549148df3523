"""The data behind the page's sliders. It holds nothing about any one row.

What fixed decisions cost is a sum of products of the unknowns, which the page works out. Deciding
anew needs the rows, so that is done here, for every position of the sliders that there is room for.
"""

from itertools import product
from typing import Any

import numpy as np

from costspan.arrays import Array
from costspan.costs import CostTable
from costspan.evaluation.figures import EstimateFigures
from costspan.report.words import action_names, rule_phrase, unknown_phrase
from costspan.wording import Wording, whole_rows

_STOPS = (41, 21, 11, 9, 7, 5, 3)
_STOPS_ALONE = 5  # Where there are too many sliders to be moved together.
_MOST_POSITIONS, _LEAST_POSITIONS = 3200, 250
_MOST_ROWS_DECIDED = 20_000_000


def slider_data(estimate: EstimateFigures, wording: Wording) -> dict[str, Any] | None:
    """Amounts are for one period. None if there is nothing to slide."""
    table, realised, volume = estimate.basis.table, estimate.basis.realised, estimate.volume
    uncertainty, ranges = table.uncertainty, _ranges(table)
    if not ranges:
        return None
    first = [name for name in estimate.price_by_unknown if name in ranges]
    names = list(dict.fromkeys([*first, *ranges]))
    places = [uncertainty.names.index(name) for name in names]
    count, positions = _positions(len(names), len(realised.rows))
    stops = np.array([_stops(*ranges[name], count) for name in names])

    def point_at(values: Array | float) -> Array:
        point = uncertainty.centre.copy()
        point[places] = values
        return point

    fixed = uncertainty.terms(point_at(1.0)) * volume
    constants = realised.outcomes.constants * fixed
    return {
        "sliders": [
            {"label": unknown_phrase(name, table.stated), "stops": own.tolist()}
            for name, own in zip(names, stops, strict=True)
        ],
        "products": [np.flatnonzero(holds).tolist() for holds in uncertainty.holds[:, places]],
        "model": (realised.own * fixed).tolist(),
        "nothing": constants[realised.idle_action].tolist(),
        "constants": [
            {
                "name": rule_phrase(realised.rule_name(action), table, wording),
                "cost": constants[action].tolist(),
            }
            for action in table.preference
        ],
        "actions": list(action_names(table).values()),
        "anew": {
            ",".join(map(str, at)): _anew(estimate, point_at(stops[np.arange(len(names)), at]))
            for at in positions
        },
        "volume": volume,
        "affixes": wording.affixes,
    }


def _ranges(table: CostTable) -> dict[str, tuple[float, float, float]]:
    """Each slider's low end, centre and high end. Exact costs get one, for a miss."""
    if table.uncertainty.is_exact and table.span is not None:
        explored = table.span.explored().fn
        return {table.four_names[0]: (explored.low, table.span.fn.centre, explored.high)}
    costs = {name: table.unknowns[name] for name in table.uncertainty.varying_names}
    return {name: (cost.low, cost.centre, cost.high) for name, cost in costs.items()}


def _stops(low: float, centre: float, high: float, count: int) -> Array:
    half = count // 2 + 1
    return np.r_[np.linspace(low, centre, half), np.linspace(centre, high, half)[1:]]


def _positions(sliders: int, rows: int) -> tuple[int, list[tuple[int, ...]]]:
    """The stops of each slider, and the positions to decide for."""
    most = np.clip(_MOST_ROWS_DECIDED // rows, _LEAST_POSITIONS, _MOST_POSITIONS)
    for count in _STOPS:
        if count**sliders <= most and (sliders == 1 or count < _STOPS[0]):
            return count, list(product(range(count), repeat=sliders))
    middle = (_STOPS_ALONE // 2,) * sliders
    alone = product(range(min(sliders, most // _STOPS_ALONE)), range(_STOPS_ALONE))
    moved = ((*middle[:k], stop, *middle[k + 1 :]) for k, stop in alone)
    return _STOPS_ALONE, list(dict.fromkeys(moved))


def _anew(estimate: EstimateFigures, point: Array) -> list[float | str | None]:
    """The cost, any threshold, and the rows that get each action."""
    table, volume = estimate.basis.table, estimate.volume
    terms = table.uncertainty.terms(point)
    threshold, actions = estimate.basis.decide_for(terms)
    cost = float(estimate.basis.realised.outcomes.total(actions) @ terms) * volume
    shares = table.action_shares(actions, estimate.row_weight)
    shown = None if threshold is None or threshold == np.inf else f"{threshold:.4g}"
    counts = whole_rows([shares[action] for action in action_names(table)], volume)
    return [float(f"{cost:.12g}"), shown, *counts]
