import os
import shutil

import numpy as np
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from sklearn.linear_model import LogisticRegression

import costspan as cs
from costspan.report.page import write_report
from tests.oracles import logistic_rows

X, Y, _ = logistic_rows(300)
MARKUP = "</script><img src=x onerror='document.title=1'>{{ 7 * 7 }}"
BROWSER = os.environ.get("COSTSPAN_BROWSER") or next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)


@pytest.mark.skipif(BROWSER is None, reason="no Chromium on this machine")
def test_the_sliders_show_the_librarys_numbers(tmp_path):
    model = cs.CostThresholdClassifier(LogisticRegression(), fn_cost=(2, 10), fp_cost=(1, 2))
    weight = 1 + np.arange(300) % 3
    estimate = cs.estimate_cost(model, X, Y, sample_weight=weight)
    write_report(
        tmp_path / "r.html", estimate, title=MARKUP, features=[MARKUP], ignored={MARKUP: MARKUP}
    )
    rows, requests = estimate.held_out, []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "r.html").as_uri())
        for fn_stop, fp_stop, fn, fp in ((0, 20, 2, 2), (20, 10, 6, 1.5), (35, 0, 9, 1)):
            page.fill("#fn-slider", str(fn_stop))
            page.fill("#fp-slider", str(fp_stop))
            flagged = rows.probability > fp / (fn + fp)
            cost = cs.cost_profile(
                rows.positive, flagged, fn_cost=fn, fp_cost=fp, sample_weight=rows.weight
            ).central.cost
            expected = {"miss": fn, "threshold": fp / (fn + fp), "cost": cost}
            expected |= {
                "fn": (rows.positive & ~flagged).sum(),
                "fp": (~rows.positive & flagged).sum(),
            }
            assert {name: float(page.inner_text(f"#{name}")) for name in expected} == pytest.approx(
                expected, rel=5e-3
            )
        assert page.title() == page.inner_text("h1") == MARKUP
        drawn = page.eval_on_selector_all("img", "all => all.map(i => i.naturalWidth && i.alt)")
        assert drawn == [
            "Cost across the range",
            "Regret against the best threshold",
            "ROC envelope",
            "Calibration",
            "Decision curve",
        ]
    assert all(url.startswith(("file:", "data:")) for url in requests)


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
