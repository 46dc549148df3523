"""How training and testing asymmetries part ways as the training asymmetry nears 0 or 1."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from costspan.arrays import Array
from costspan.exceptions import InputError
from costspan.theory.population import CLOSED_FORMS, Population
from costspan.validation import check_choice, check_share


@dataclass(frozen=True)
class Extreme:
    """The behaviour at one end of the asymmetries, as :func:`extreme` finds it.

    Parameters
    ----------
    A : float
        The constant of the expansion.
    regime : {"consistent", "inconsistent", "neutral"}
        For A > 0, β reaches the end faster than γ. For A < 0, the extreme classifiers fall below
        the ROC envelope.
    direction : ndarray
        The limit of w's direction.
    loss : {"square", "erf"}
        The loss that is minimised.
    end : {0, 1}
        The limit of the training asymmetry.
    odds : float
        The share of the class that is favoured at this end, over that of the other.

    Examples
    --------
    >>> from costspan.theory import Population, gaussian
    >>> population = Population(gaussian([1], [[2]]), gaussian([0], [[1]]))
    >>> round(extreme(population, "square").log_slope(0.01))
    625
    """

    A: float
    regime: str
    direction: Array
    loss: str
    end: int
    odds: float

    def log_slope(self, asymmetry: float) -> float:
        """Return the leading term of :meth:`Population.log_slope`.

        Parameters
        ----------
        asymmetry : float
            The training asymmetry, near ``end``.

        Returns
        -------
        float
        """
        distance = abs(check_share(asymmetry, "asymmetry") - self.end)
        if self.loss == "square":
            size = (self.odds / distance) ** 2 / 8
        else:
            size = 2 * np.log(distance) ** 2  # The slides omit this square.
        return float((1 - 2 * self.end) * self.A * size)


def extreme(population: Population, loss: str = "erf", end: int = 0) -> Extreme:
    """Find the constant A and its regime, as the training asymmetry tends to 0 or 1.

    Parameters
    ----------
    population : Population
        The two classes.
    loss : {"square", "erf"}
        The loss that is minimised.
    end : {0, 1}
        The limit of the training asymmetry.

    Returns
    -------
    Extreme

    Examples
    --------
    >>> from costspan.theory import Population, gaussian
    >>> population = Population(gaussian([1], [[2]]), gaussian([0], [[1]]))
    >>> extreme(population, end=0).regime, extreme(population, end=1).regime
    ('consistent', 'inconsistent')
    """
    check_choice(loss, "loss", CLOSED_FORMS)
    if end not in (0, 1):
        raise InputError(f"end={end!r} is not an end of the asymmetries. Give 0 or 1.")
    view = population.swapped() if end else population
    if loss == "square":
        d = np.linalg.solve(view.negative.covariance, view.positive.mean - view.negative.mean)
    else:
        d = _erf_direction(view)
    if not d.any():
        raise InputError("The classes have the same mean, so w = 0 and A is undefined.")
    # Far out in the tail, each class is its widest component.
    negative, positive = (1 / c.variances_along(d).max() for c in (view.negative, view.positive))
    A = float(negative - positive) if abs(negative - positive) > 1e-10 * negative else 0.0
    regime = "consistent" if A > 0 else "inconsistent" if A < 0 else "neutral"
    return Extreme(A, regime, -d if end else d, loss, end, (1 - view.prevalence) / view.prevalence)


def _erf_direction(population: Population) -> Array:
    """−S⁻¹μ for the mix ξ of negative components that minimises KL(ξ‖π) + ½ μᵀS⁻¹μ."""
    negative = population.negative
    means = negative.means - population.positive.mean

    def direction(mix: Array) -> Array:
        return -np.linalg.solve(np.tensordot(mix, negative.covariances, 1), mix @ means)

    def objective(logits: Array) -> tuple[float, Array]:
        surprise, mix = log_softmax(logits) - np.log(negative.weights), np.exp(log_softmax(logits))
        d = direction(mix)
        slope = surprise - means @ d - negative.variances_along(d) / 2
        return mix @ slope, mix * (slope - mix @ slope)

    best = minimize(objective, np.log(negative.weights), jac=True, options={"gtol": 1e-10})
    return direction(np.exp(log_softmax(best.x)))
