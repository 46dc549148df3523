import numpy as np
import pytest
from matplotlib.figure import Figure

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
