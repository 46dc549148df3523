"""Linear classifiers trained on infinitely many rows, after Bach, Heckerman and Horvitz.

At training asymmetry γ, the classifier θ = (w, b) minimises γ·p₊·E₊φ(f) + (1 − γ)·p₋·E₋φ(−f).
Under a Gaussian, f is normal, so both losses have closed forms.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp, ndtr, ndtri
from sklearn import mixture

from costspan.arrays import Array, Features, Label, Seed, Values, dense
from costspan.docstrings import with_shared_parameters
from costspan.exceptions import InputError
from costspan.model_selection.rows import Rows
from costspan.solver.kernels import check_matrix
from costspan.solver.newton import Derivatives, minimise
from costspan.theory.densities import GaussianMixture
from costspan.validation import check_choice, check_count, check_share


@dataclass(frozen=True)
class Population:
    """Two class densities, and the share of positives.

    Parameters
    ----------
    positive, negative : GaussianMixture
        The density of each class.
    prevalence : float
        The share of positives.

    Examples
    --------
    >>> from costspan.theory import gaussian
    >>> population = Population(gaussian([1], [[2]]), gaussian([0], [[1]]))
    >>> w, b = population.classifier(0.5, "square")
    >>> [round(rate, 2) for rate in population.rates(w, b)]
    [0.31, 0.64]
    """

    positive: GaussianMixture
    negative: GaussianMixture
    prevalence: float = 0.5

    def __post_init__(self) -> None:
        check_share(self.prevalence, "prevalence")
        widths = len(self.positive.mean), len(self.negative.mean)
        if widths[0] != widths[1]:
            raise InputError(f"The classes have {widths} features. Give both the same number.")

    @classmethod
    @with_shared_parameters
    def fit(
        cls,
        X: Features,
        y: Values,
        *,
        n_components: int = 1,
        pos_label: Label | None = None,
        random_state: Seed = 0,
    ) -> "Population":
        """Fit a mixture of Gaussians to each class of a data set.

        Parameters
        ----------
        n_components : int
            The Gaussians in each mixture.
        $shared_parameters

        Returns
        -------
        Population
        """
        X = dense(check_matrix(X))
        positive = Rows.from_arrays(X, y, pos_label).positive
        centre, scale = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)

        def density(rows: Array) -> GaussianMixture:
            k = check_count(n_components, "n_components")
            model = mixture.GaussianMixture(k, random_state=random_state)
            model.fit((rows - centre) / scale)
            covariances = model.covariances_ * np.outer(scale, scale)
            return GaussianMixture(model.means_ * scale + centre, covariances, model.weights_)

        return cls(density(X[positive]), density(X[~positive]), float(positive.mean()))

    def swapped(self) -> "Population":
        """Return the same population with the other class as positive.

        Returns
        -------
        Population
        """
        return Population(self.negative, self.positive, 1 - self.prevalence)

    def sample(
        self, n: int, random_state: int | np.random.Generator | None = 0
    ) -> tuple[Array, Array]:
        """Draw labelled rows.

        Parameters
        ----------
        n : int
            How many.
        random_state : int, Generator or None
            The seed.

        Returns
        -------
        X, y : ndarray
            The rows, and labels that are 1 for positives.
        """
        rng = np.random.default_rng(random_state)
        y = rng.random(n) < self.prevalence
        X = np.empty((n, len(self.positive.mean)))
        X[y], X[~y] = self.positive.sample(y.sum(), rng), self.negative.sample(n - y.sum(), rng)
        return X, y.astype(int)

    def classifier(self, asymmetry: float, loss: str = "erf") -> tuple[Array, float]:
        """Find the linear classifier that infinitely many rows would give.

        Parameters
        ----------
        asymmetry : float
            The training asymmetry γ, between 0 and 1.
        loss : {"square", "erf"}
            The loss that is minimised.

        Returns
        -------
        w : ndarray
            The slope.
        b : float
            The intercept.
        """
        theta, _ = self._solve(asymmetry, loss)
        return theta[:-1], float(theta[-1])

    def rates(self, w: Array, b: float) -> tuple[float, float]:
        """Compute the error rates of any linear classifier.

        Parameters
        ----------
        w : ndarray of shape (n_features,)
            The slope.
        b : float
            The intercept.

        Returns
        -------
        fpr, tpr : float
            The false and true positive rates.
        """
        fpr, tpr = (
            float(c.weights @ ndtr((c.means @ w + b) / np.sqrt(c.variances_along(w))))
            for c in (self.negative, self.positive)
        )
        return fpr, tpr

    def roc(self, asymmetries: Iterable[float], loss: str = "erf") -> tuple[Array, Array]:
        """Compute the ROC curve that varying the training asymmetry traces.

        Parameters
        ----------
        asymmetries : iterable of float
            The training asymmetries, between 0 and 1.
        loss : {"square", "erf"}
            The loss that is minimised.

        Returns
        -------
        fpr, tpr : ndarray
            The false and true positive rates.
        """
        fpr, tpr = np.array([self.rates(*self.classifier(a, loss)) for a in asymmetries]).T
        return fpr, tpr

    def log_slope(self, asymmetry: float, loss: str = "erf") -> float:
        """L = log(dv/du) on the curve of :meth:`roc`.

        Parameters
        ----------
        asymmetry : float
            The training asymmetry γ, between 0 and 1.
        loss : {"square", "erf"}
            The loss that is minimised.

        Returns
        -------
        float
            NaN where the curve slopes downwards.
        """
        theta, velocity = self._solve(asymmetry, loss)
        rise, rise_sign = _log_rate_change(self.positive, theta, velocity)
        run, run_sign = _log_rate_change(self.negative, theta, velocity)
        return rise - run if rise_sign == run_sign else np.nan

    def testing_asymmetry(self, asymmetry: float, loss: str = "erf") -> float:
        """β(γ): the testing asymmetry whose lines of equal cost touch the ROC curve at γ.

        Parameters
        ----------
        asymmetry : float
            The training asymmetry γ, between 0 and 1.
        loss : {"square", "erf"}
            The loss that is minimised.

        Returns
        -------
        float
        """
        odds = self.prevalence / (1 - self.prevalence)
        return float(expit(-np.log(odds) - self.log_slope(asymmetry, loss)))

    def _solve(self, asymmetry: float, loss: str) -> tuple[Array, Array]:
        """θ, and dθ/dγ by implicit differentiation."""
        asymmetry = check_share(asymmetry, "asymmetry")
        expected = CLOSED_FORMS[check_choice(loss, "loss", CLOSED_FORMS)]
        up, down = asymmetry * self.prevalence, (1 - asymmetry) * (1 - self.prevalence)

        def risk(theta: Array, up: float = up, down: float = down) -> Derivatives:
            terms = []
            for mass, sign, density in ((up, 1, self.positive), (down, -1, self.negative)):
                for weight, mean, covariance in density:
                    # A constant feature of 1 carries the intercept.
                    parts = expected(theta, sign * np.r_[mean, 1], np.pad(covariance, (0, 1)))
                    terms.append([mass * weight * part for part in parts])
            value, gradient, hessian = (np.sum(parts, axis=0) for parts in zip(*terms, strict=True))
            return value, gradient, hessian

        start = np.zeros(len(self.positive.mean) + 1)
        if loss == "erf":  # The best b when w = 0, which spares a long walk into the tail.
            start[-1] = 2 * ndtri(min(up, down) / (up + down)) * np.sign(down - up)
        theta = minimise(risk, start)
        drift = risk(theta, self.prevalence, self.prevalence - 1)[1]
        return theta, -np.linalg.solve(risk(theta)[2], drift)


def _square(theta: Array, mean: Array, covariance: Array) -> Derivatives:
    shortfall, spread = theta @ mean - 1, covariance @ theta
    value = (shortfall**2 + theta @ spread) / 2
    return value, shortfall * mean + spread, np.outer(mean, mean) + covariance


def _erf(theta: Array, mean: Array, covariance: Array) -> Derivatives:
    margin, scale = theta @ mean, np.sqrt(4 + theta @ covariance @ theta)
    z, scale_gradient = margin / scale, covariance @ theta / scale
    density, tail = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), ndtr(-z)
    lean = mean - z * scale_gradient
    shape = np.outer(lean, lean) + covariance - np.outer(scale_gradient, scale_gradient)
    gradient = density * scale_gradient - tail * mean
    return scale * density - margin * tail, gradient, density / scale * shape


CLOSED_FORMS = {"square": _square, "erf": _erf}
"""The losses whose mean under a Gaussian is known."""


def _log_rate_change(
    density: GaussianMixture, theta: Array, velocity: Array
) -> tuple[float, float]:
    """Return the log size and sign of d P(f > 0)/dγ, up to a constant, since it underflows."""
    w, dw = theta[:-1], velocity[:-1]
    deviation = np.sqrt(density.variances_along(w))
    z = (density.means @ w + theta[-1]) / deviation
    dz = (
        density.means @ dw + velocity[-1] - z * (density.covariances @ w @ dw) / deviation
    ) / deviation
    size, sign = logsumexp(-(z**2) / 2, b=density.weights * dz, return_sign=True)
    return float(size), float(sign)
