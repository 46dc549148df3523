"""How often held-out decisions go wrong, with 95% intervals."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array, Label
from costspan.evaluation.basis import EstimateBasis
from costspan.metrics.intervals import Measurement

_ROUNDING = 1e-9


class ErrorRate(NamedTuple):
    """One row of an estimate's ``errors``, which explains the fields."""

    label: Label
    action: Label
    rows: float
    class_rows: float
    rate: float
    low: float
    high: float
    cost: float


def measure_rate(
    basis: EstimateBasis, masks: Callable[[Array], tuple[Array, Array]]
) -> Measurement | None:
    """Measure a rate, or return None if no row counts towards it.

    ``masks`` takes the index of each row's action, and marks the hits and the rows that count. The
    interval also allows for the other decisions that the final model might make.
    """

    def rate(actions: Array) -> Measurement | None:
        hits, among = masks(actions)
        return basis.sampling.within(among).share(hits[among])

    if (found := rate(basis.realised.actions)) is None:
        return None
    other_flags = basis.other_flags if basis.table.has_flag else []
    other_actions = (np.take(basis.table.preference, flagged) for flagged in other_flags)
    if not (others := list(filter(None, map(rate, other_actions)))):
        return found
    moves = [0.0, *(other.value - found.value for other in others)]
    below, above = np.hypot(np.subtract(found[1:], found.value), [min(moves), max(moves)])
    low, high = max(found.value - float(below), 0.0), min(found.value + float(above), 1.0)
    return Measurement(found.value, low, high)


def error_rates(basis: EstimateBasis) -> list[ErrorRate]:
    """List the errors, starting with the one that costs most each time that it happens.

    An action is an error for a class if, on average over the class, its cost is nearer to that of
    the costliest action than to that of the cheapest.
    """
    realised, codes = basis.realised, range(len(basis.table.classes))
    costs = realised.outcomes.at(basis.table.uncertainty.central_terms) * realised.rows.weight
    found = (own for code in codes for own in _errors_in(basis, code, costs))
    return [error for _, error in sorted(found, key=lambda own: -own[0])]


def _errors_in(basis: EstimateBasis, code: int, costs: Array) -> Iterator[tuple[float, ErrorRate]]:
    """Yield the errors of one class, each with its mean cost beyond the cheapest action.

    ``costs`` has the weighted cost of each action on every row, in shape (n_actions, n_rows).
    """
    realised, table = basis.realised, basis.table
    members = realised.rows.codes == code
    if not (size := basis.size[members].sum()):
        return
    costs = costs[:, members]
    excess = costs - costs[costs.sum(axis=1).argmin()]
    means, class_rows = excess.sum(axis=1) / size, float(basis.volume * size / basis.size.sum())

    def describe(action: int) -> ErrorRate:
        found = measure_rate(basis, lambda actions: (actions == action, members))
        assert found is not None
        cost = excess[action] @ (realised.actions[members] == action) / len(members)
        names = table.classes.tolist()[code], table.actions.tolist()[action]
        return ErrorRate(*names, found.value * class_rows, class_rows, *found, float(cost))

    for action in np.flatnonzero(means > means.max() * (0.5 + _ROUNDING)).tolist():
        yield float(means[action]), describe(action)
