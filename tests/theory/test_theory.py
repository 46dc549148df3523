import numpy as np
import pytest

from costspan import InputError, linear_path, theory
from costspan.theory import GaussianMixture, Population, extreme, gaussian

REFERENCE = Population(
    gaussian([1, 0.5], [[2, 0.3], [0.3, 1]]), gaussian([0, 0], np.diag([1, 0.5])), 0.4
)
MIXED = Population(
    GaussianMixture([[1, 0.5], [2, -1]], [np.diag([2, 1]), np.eye(2) / 2], [0.3, 0.7]),
    GaussianMixture([[0, 0], [-1, 1]], [np.diag([1, 0.5]), np.diag([0.4, 1.2])], [0.6, 0.4]),
    0.4,
)


@pytest.mark.parametrize(
    ("loss", "values"),
    [
        ("square", {0.1: 15.411503, 0.01: 1144.724, 0.001: 109890.2}),
        ("erf", {0.01: 13.080329, 1e-4: 52.471962, 1e-8: 227.78181}),
    ],
)
def test_reference_values(loss, values):
    assert {a: REFERENCE.log_slope(a, loss) for a in values} == pytest.approx(values, rel=1e-6)
    assert pytest.approx(7 / 18) == extreme(REFERENCE, loss).A


def test_the_erf_expansion_needs_its_square():
    ratios = [REFERENCE.log_slope(a) / extreme(REFERENCE).log_slope(a) for a in (1e-8, 1e-64)]
    assert ratios == pytest.approx([0.863, 0.969], abs=1e-3)


@pytest.mark.parametrize("population", [REFERENCE, MIXED, MIXED.swapped()])
@pytest.mark.parametrize(
    ("loss", "asymmetries", "error"),
    [("square", (1e-2, 1e-4, 1e-6), 1e-3), ("erf", (1e-16, 1e-64, 1e-250), 0.04)],
)
def test_each_expansion_approaches_the_exact_value(population, loss, asymmetries, error):
    errors = [
        abs(population.log_slope(a, loss) / extreme(population, loss).log_slope(a) - 1)
        for a in asymmetries
    ]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < error


def test_the_other_end():
    far = extreme(REFERENCE, "square", end=1)
    assert (extreme(REFERENCE).regime, far.regime) == ("consistent", "inconsistent")
    assert far.log_slope(1 - 1e-4) == pytest.approx(
        REFERENCE.log_slope(1 - 1e-4, "square"), rel=1e-2
    )


@pytest.mark.parametrize("population", [REFERENCE, MIXED])
@pytest.mark.parametrize("loss", ["square", "erf"])
def test_a_large_sample_agrees(population, loss):
    X, y = population.sample(200_000)
    path = linear_path(X, y, loss=loss, total=100)
    for asymmetry in (0.3, 0.8):
        w, b = population.classifier(asymmetry, loss)
        assert np.r_[path.coef(asymmetry), path.intercept(asymmetry)] == pytest.approx(
            np.r_[w, b], abs=0.04
        )
        flagged = X @ w + b > 0
        assert population.rates(w, b) == pytest.approx(
            (flagged[y == 0].mean(), flagged[y == 1].mean()), abs=0.005
        )


def test_beta_is_the_slope_of_the_roc_curve():
    fpr, tpr = MIXED.roc([0.3 - 1e-5, 0.3 + 1e-5])
    slope = np.diff(tpr)[0] / np.diff(fpr)[0]
    assert MIXED.testing_asymmetry(0.3) == pytest.approx(1 / (1 + slope * 0.4 / 0.6), rel=1e-5)


def test_a_negative_constant_puts_extreme_classifiers_under_the_diagonal():
    population = REFERENCE.swapped()
    fpr, tpr = population.roc([0.05], "square")
    assert extreme(population, "square").A < 0
    assert tpr[0] < fpr[0]


def test_densities_fitted_to_data_give_the_same_regime():
    assert pytest.approx(7 / 18, rel=0.1) == extreme(Population.fit(*REFERENCE.sample(50_000))).A


def test_a_bad_density_is_refused():
    with pytest.raises(InputError, match="positive definite"):
        gaussian([0, 0], [[1, 2], [2, 1]])


@pytest.mark.parametrize(
    ("loss", "at", "expected"),
    [
        (theory.interval_loss, 15, 0.5),
        (theory.interval_loss, 10, 1),
        (theory.weighted_hinge_loss, 10, 0.5),
        (theory.weighted_hinge_loss, 5, 0.25),
        (theory.weighted_hinge_loss, 15, 0.25),
    ],
)
def test_robustness(loss, at, expected):
    assert theory.robustness(loss, at, (5, 15)) == pytest.approx(expected)


def test_only_the_weighted_hinge_depends_on_the_margin_range():
    assert theory.distortion(theory.weighted_hinge_loss, 15, (5, 15), margins=(-3, 2)) == 40
    assert theory.distortion(theory.interval_loss, 15, (5, 15), margins=(-3, 2)) == pytest.approx(
        10
    )
    assert theory.robustness(theory.interval_loss, 5, 5) == np.inf


def test_risks():
    y, scores = [1, 1, 0], [-1, 6, 0.5]
    assert theory.risks(theory.zero_c_loss, y, scores, (5, 15)) == (6, 11, 16)
    assert theory.risks(theory.interval_loss, y, scores, (5, 15)) == (7.5, 16.5, 26.5)
    assert theory.risks(theory.weighted_hinge_loss, y, scores, (5, 15)) == (11.5, 21.5, 31.5)
