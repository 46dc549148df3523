"""The compiled passes over a block of rows, at given prices.

In all of them ``rates`` are the amounts' prices, of shape (n_cells, n_amounts), and ``actions`` is
the action that each amount belongs to. A row's *shares* are the softmax of minus its priced costs
over the temperature.
"""

import numpy as np

from costspan.arrays import Array
from costspan.runtime.jit import compiled

FAR = 24.0
"""An action that is costlier than the row's cheapest by so many temperatures gets no share."""
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@compiled
def add_moments(
    costs: Array,
    amounts: Array,
    cell: Array,
    size: Array,
    actions: Array,
    rates: Array,
    temperature: float,
    means: Array,
    covariances: Array,
) -> tuple[float, float, float]:
    """Add the rows to the totals' ``means`` and to each cell's ``covariances``. Return three sums.

    They are of the rows' soft minima, of what the shares cost beyond the true minima, and of the
    least that each row could be charged.
    """
    n_actions, n_amounts = len(costs), len(actions)
    charges, shares = np.zeros(n_actions), np.empty(n_actions)
    value = softness = least_charge = 0.0
    for row in range(len(cell)):
        own, weight = cell[row], size[row]
        for j in range(n_amounts):
            charges[actions[j]] += rates[own, j] * amounts[j, row]
        least = unpriced = lowest = np.inf
        for action in range(n_actions):
            cost = costs[action, row]
            shares[action] = cost + charges[action]
            least, unpriced = min(least, shares[action]), min(unpriced, cost)
            lowest = min(lowest, charges[action] if cost < np.inf else np.inf)
            charges[action] = 0.0
        total = excess = 0.0
        for action in range(n_actions):
            gap = (shares[action] - least) / temperature
            shares[action] = gap == 0
            if (gap > 0) & (gap < FAR):
                shares[action] = np.exp(-gap)
                excess += gap * shares[action]
            total += shares[action]
        value += weight * (least - unpriced)  # The constant is taken out, to keep more digits.
        least_charge += weight * lowest
        if total > 1:
            value -= weight * temperature * np.log(total)
            softness += weight * temperature * excess / total
            for action in range(n_actions):
                shares[action] /= total
        for j in range(n_amounts):
            mean = weight * amounts[j, row] * shares[actions[j]]
            means[own, j] += mean
            for k in range(n_amounts if total > 1 else 0):
                together = (actions[j] == actions[k]) - shares[actions[k]]
                covariances[own, j, k] += mean * amounts[k, row] * together
    return value, softness, least_charge


@compiled
def diffuse(
    shares: Array,
    amounts: Array,
    cell: Array,
    size: Array,
    actions: Array,
    preference: Array,
    starts: Array,
    constraints: Array,
    coefficients: Array,
    errors: Array,
) -> Array:
    """Round each row's shares to the action that keeps the constraints' running ``errors`` least.

    ``starts``, ``constraints`` and ``coefficients`` are the matrix in compressed columns.
    """
    chosen = np.empty(len(cell), np.int16)
    steps = np.zeros((shares.shape[1], len(errors)))
    growth = np.empty(shares.shape[1])
    for row in range(len(cell)):
        chosen[row] = best = shares[row].argmax()
        if shares[row, best] == 1:
            continue
        if size[row] == 0:  # It makes no error, so lots are drawn, at evenly spread points.
            point = (row * _GOLDEN_RATIO) % 1 * shares[row].sum()
            chosen[row] = (shares[row].cumsum() > point).argmax()
            continue
        first = cell[row] * len(actions)
        for j in range(len(actions)):
            for action in preference:
                change = (action == actions[j]) - shares[row, actions[j]]
                change *= size[row] * amounts[j, row]
                for at in range(starts[first + j], starts[first + j + 1]):
                    steps[action, constraints[at]] += coefficients[at] * change
        touched = constraints[starts[first] : starts[first + len(actions)]]
        for action in preference:
            growth[action] = 0.0
            for k in touched:
                growth[action] += steps[action, k] * (2 * errors[k] + steps[action, k])
        for action in preference[::-1]:
            if shares[row, action] > 0 and growth[action] <= growth[best]:
                best = action
        chosen[row] = best
        for k in touched:
            errors[k] += steps[best, k]
            steps[:, k] = 0.0
    return chosen
