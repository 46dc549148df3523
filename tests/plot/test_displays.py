import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

import costspan as cs
from tests.oracles import logistic_rows

X, Y, _ = logistic_rows(300)


def test_displays_draw_the_profiles_numbers():
    model, axes = cs.CSSVM(fn_cost=(2, 10)).fit(X, Y), Figure().subplots(1, 4)
    profile = cs.cost_profile(
        Y, model.predict(X), scores=model.decision_function(X), fn_cost=(2, 10)
    )
    kinds = cs.plot.CostDisplay, cs.plot.RegretDisplay, cs.plot.RocEnvelopeDisplay
    cost, regret, roc = (
        kind.from_estimator(model, X, Y, ax=ax).ax_ for kind, ax in zip(kinds, axes, strict=False)
    )
    assert cost.lines[0].get_ydata()[::25] == pytest.approx(
        [point.cost for point in profile.points]
    )
    assert max(regret.lines[0].get_ydata()) == pytest.approx(profile.max_regret)
    assert np.array_equal(roc.lines[1].get_ydata(), profile.envelope.tpr)
    calibration = cs.plot.CalibrationDisplay.from_predictions(
        Y, np.full(300, 0.1), prevalence=0.1, ax=axes[3]
    )
    assert calibration.observed == pytest.approx([0.1])


def test_the_cost_rises_as_misses_get_costlier_when_both_costs_are_ranges():
    flagged = X[:, 0] > -1
    profile = cs.cost_profile(Y, flagged, fn_cost=(2, 4), fp_cost=(1, 9))
    ratio, cost = cs.plot.CostDisplay(profile).plot(Figure().subplots()).ax_.lines[0].get_data()
    misses, alarms = np.mean(Y & ~flagged), np.mean((Y == 0) & flagged)
    assert cost == pytest.approx(np.linspace(2, 4, len(cost)) * misses + 5 * alarms)
    assert (np.diff(ratio) > 0).all()


def test_every_display_of_decisions_draws_an_estimate():
    model = cs.CostThresholdClassifier(LogisticRegression(), fn_cost=(2, 10), fp_cost=(1, 2))
    estimate, axes = cs.estimate_cost(model, X, Y), iter(Figure().subplots(1, 5))
    rows = estimate.predictions
    flagged, is_positive = rows["prediction"].to_numpy() == 1, rows["label"].to_numpy() == 1
    misses, alarms = np.mean(is_positive & ~flagged), np.mean(~is_positive & flagged)

    shown = cs.plot.CostDisplay.from_estimate(estimate, unknown="[fp_cost]", ax=next(axes))
    fp_cost, cost = shown.ax_.lines[0].get_data()
    assert fp_cost[[0, -1]].tolist() == [1, 2]
    assert cost == pytest.approx(6 * misses + fp_cost * alarms)
    shown = cs.plot.RegretDisplay.from_estimate(estimate, ax=next(axes))
    assert max(shown.ax_.lines[0].get_ydata()) == pytest.approx(estimate.profile.max_regret)
    shown = cs.plot.RocEnvelopeDisplay.from_estimate(estimate, ax=next(axes))
    rates = flagged[~is_positive].mean(), flagged[is_positive].mean()
    assert shown.ax_.lines[-1].get_xydata()[0] == pytest.approx(rates)
    shown = cs.plot.CalibrationDisplay.from_estimate(estimate, n_bins=4, ax=next(axes))
    expected = calibration_curve(is_positive, rows["probability"], n_bins=4, strategy="quantile")
    assert np.allclose([shown.observed, shown.predicted], expected)


def test_the_calibration_of_an_estimate_needs_probabilities_and_one_class():
    y, ax = np.where(X[:, 1] > 0.5, "c", np.where(Y, "a", "b")), Figure().subplots()
    estimate = cs.estimate_cost(cs.CostThresholdClassifier(LogisticRegression()), X, y)
    shown = cs.plot.CalibrationDisplay.from_estimate(estimate, label="c", n_bins=1, ax=ax)
    assert shown.observed == pytest.approx([np.mean(y == "c")])
    assert shown.predicted == pytest.approx([estimate.predictions["probability_c"].mean()])
    with pytest.raises(cs.InputError, match="Name the one to draw, of 'a', 'b'"):
        cs.plot.CalibrationDisplay.from_estimate(estimate, ax=ax)
    with pytest.raises(cs.InputError, match="needs probabilities"):
        cs.plot.CalibrationDisplay.from_estimate(cs.estimate_cost(cs.CSSVM(C=1, gamma=1), X, Y))
