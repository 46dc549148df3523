import numpy as np
import pytest
from scipy import stats

from costspan import CostSamples, CostSpan, InputError


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (5, (5, 5, 5)),
        ((5, 15), (5, 10, 15)),
        (CostSamples([4, 9, 14, 1]), (1, 7, 14)),
        (stats.uniform(5, 10), (5, 10, 15)),
        (stats.triang(0.3, 5, 10), (5, 28 / 3, 15)),
        (stats.uniform(0, 10), (0.25, 5, 9.75)),
        (stats.poisson(3), (1, 3 / (1 - np.exp(-3)), 7)),
    ],
)
def test_range_and_centre(given, expected):
    cost = CostSpan(given).fn
    assert (cost.low, cost.centre, cost.high) == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_normal_is_truncated_at_zero(unit):
    cost = CostSpan(stats.norm(unit, 2 * unit)).fn
    truncated = stats.truncnorm(-0.5, np.inf, unit, 2 * unit)
    expected = truncated.ppf(0.025), truncated.mean(), truncated.ppf(0.975)
    assert (cost.low, cost.centre, cost.high) == pytest.approx(expected, rel=1e-8)
    assert cost.quantile(np.array([0.0]))[0] >= 0


@pytest.mark.parametrize(
    "bad",
    [
        (15, 5),
        0,
        -1,
        np.nan,
        np.inf,
        (1, 2, 3),
        [5, 15],
        np.array([5.0, 15]),
        "5",
        True,
        None,
        (0, 1),
    ],
)
def test_a_bad_cost_names_the_argument_the_value_and_the_forms(bad):
    with pytest.raises(InputError, match="interval such as") as caught:
        CostSpan(fp_cost=bad)
    assert f"fp_cost={bad!r}" in str(caught.value)


@pytest.mark.parametrize(
    "bad", [stats.cauchy(5), stats.norm(-50), stats.norm(5, -1), stats.norm([1, 2])]
)
def test_an_unusable_distribution_is_refused(bad):
    with pytest.raises(InputError, match="fn_cost="):
        CostSpan(bad)


@pytest.mark.parametrize("bad", [[], [1, 0], [1, np.nan], [[1, 2]], ["a"]])
def test_bad_samples_are_refused(bad):
    with pytest.raises(InputError, match="CostSamples"):
        CostSamples(bad)


def test_a_correct_decision_must_cost_less_than_an_error():
    assert CostSpan((5, 15), 2, tp_cost=1, tn_cost=-1).central.ratio == 3
    with pytest.raises(InputError, match="tp_cost=5"):
        CostSpan((5, 15), tp_cost=5)


def test_draws_follow_each_class_over_the_smaller_centre():
    positive, uniform = np.arange(4000) < 2000, np.tile(np.linspace(0, 1, 2000), 2)
    drawn = CostSpan((10, 30), CostSamples([1, 3])).draw(positive, uniform)
    assert (drawn[positive].min(), drawn[positive].max()) == (5, 15)
    assert set(drawn[~positive]) == {0.5, 1.5}
    assert drawn[~positive].mean() == pytest.approx(1)


def test_regret_can_peak_at_the_high_corner():
    span = CostSpan((5, 15), (1, 2))
    regrets = span.regrets(np.array([0.02, 0.01, 0, 0.4]), np.array([0.3, 0.1, 0.6, 0]))[:, 0]
    assert regrets.max() == pytest.approx(0.55)
    assert span.corners[regrets.argmax()][:2] == (15, 2)
