"""The page in a real browser."""

import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from sklearn.linear_model import LogisticRegression

import costspan as cs
from tests.costs.tables import Job, taken
from tests.oracles import logistic_rows

X, Y, _ = logistic_rows(300)
MARKUP = "</script><img src=x onerror='document.title=1'>{{7*7}}"
BROWSER = os.environ.get("COSTSPAN_BROWSER") or next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
PHONE = {"width": 390, "height": 844}
JOBS = {
    "a formula": Job(4, classes=2, actions=2, unknowns=2, rows=400),
    "three classes": Job(2, classes=3, actions=4, unknowns=3, rows=400),
}

pytestmark = pytest.mark.skipif(BROWSER is None, reason="no Chromium on this machine")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a result's page on a phone. It must raise no error and ask for nothing."""
    page, faults = browser.new_page(offline=True, viewport=PHONE), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda asked: re.match("file:|data:", asked.url) or faults.append(asked))

    def open_page(result, **words):
        result.to_html(tmp_path / "r.html", **words)
        page.goto((tmp_path / "r.html").as_uri())
        return page

    yield open_page
    page.close()
    assert faults == []


def numbers(page, selector):
    found = re.findall(r"(?<![\w.])-?\$?\d[\d,]*(?:\.\d+)?", page.inner_text(selector))
    return [float(re.sub("[$,]", "", text)) for text in found]


def shown(value):
    """Three significant digits at least."""
    return pytest.approx(value, rel=5e-3, abs=1e-9)


def slide(page, ranges, shares):
    """Moves each slider to that share of its way, and returns the unknowns' values there."""
    point = {}
    for (name, (low, high)), share in zip(ranges.items(), shares, strict=True):
        slider = page.get_by_role("slider", name=name, exact=True)
        stop = round(share * (last := int(slider.get_attribute("max"))))
        slider.fill(str(stop))
        point[name] = low + (high - low) * stop / last
        assert float(slider.get_attribute("aria-valuetext")) == shown(point[name])
    return point


def job_estimate(job, **settings):
    return cs.estimate_cost(job.model(**settings), job.X, job.y, volume=5000)


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_the_sliders_agree_with_the_library_and_with_brute_force(job, opened):
    estimate = job_estimate(job)
    page, table = opened(estimate, unit="$"), estimate.predictions
    own = job.places(table["prediction"])
    assert page.get_by_role("slider").count() == len(job.ranges) > 1
    if len(job.classes) == 2:
        proba = np.c_[1 - table["probability"], table["probability"]]
    else:
        proba = table.filter(like="probability_").to_numpy()
    for shares in np.random.default_rng(0).choice([0, 0.2, 0.5, 0.9, 1], (5, len(job.ranges))):
        point = slide(page, job.ranges, shares)
        costs, anew = job.actual(point), job.expected(proba, point).argmin(axis=1)
        expected = {
            "model": (taken(costs, own).mean(), estimate.at(point).cost),
            "anew": (taken(costs, anew).mean(), estimate.what_if(point).cost),
            "constant": (costs.mean(axis=0).min(), estimate.at(point).constant_cost),
            "nothing": (costs[:, job.places([estimate.doing_nothing.action])].mean(),),
        }
        for line, answers in expected.items():
            for cost in answers:
                assert numbers(page, f"#{line}-each") == [shown(cost)]
                assert numbers(page, f"#{line}-total") == [shown(5000 * cost)]
        assert page.inner_text("#constant-name") == estimate.at(point).constant_rule
        counts = np.bincount(anew, minlength=len(job.table)) * 5000 / len(anew)
        assert numbers(page, "#anew-counts") == pytest.approx(counts, abs=1)


def test_sliders_for_two_plain_errors_show_the_threshold(opened):
    model = cs.CostThresholdClassifier(LogisticRegression(), fn_cost=(2, 10), fp_cost=(1, 2))
    estimate = cs.estimate_cost(model, X, Y, sample_weight=1 + np.arange(300) % 3)
    page, rows = opened(estimate), estimate.held_out
    ranges = {"the cost of a miss": (2, 10), "the cost of a false alarm": (1, 2)}
    for shares in ((0, 1), (0.5, 0.5), (0.9, 0)):
        fn, fp = slide(page, ranges, shares).values()
        flagged = rows.probability > fp / (fn + fp)
        errors = fn * (rows.positive & ~flagged) + fp * (~rows.positive & flagged)
        assert numbers(page, "#threshold") == [shown(fp / (fn + fp))]
        assert numbers(page, "#anew-each") == [shown(np.mean(errors * rows.weight))]
        assert numbers(page, "#anew-counts") == [1, flagged.sum(), (~flagged).sum()]
    assert page.eval_on_selector_all("img", "all => all.map(i => i.naturalWidth && i.alt)") == [
        "As the cost of a miss varies",
        "As the cost of a false alarm varies",
        "ROC envelope",
        "Calibration for class 1",
        "Decision curve",
    ]


def test_with_many_unknowns_the_page_stays_small_and_says_what_it_lacks(opened, tmp_path):
    job = Job(3, classes=5, actions=6, rows=300, intervals=True)
    estimate = job_estimate(job)
    page = opened(estimate)
    assert page.get_by_role("slider").count() == len(job.ranges) == 25
    assert (tmp_path / "r.html").stat().st_size < 400_000
    point = {}
    for action, label in (("a0", "c1"), ("a5", "c0")):
        name = f"[{action}, {label}]"
        ranges = {f"the cost of {action!r} for class {label!r}": job.ranges[name]}
        (point[name],) = slide(page, ranges, [1]).values()
        assert numbers(page, "#model-each") == [shown(estimate.at(point).cost)]
        alone = len(point) == 1
        assert numbers(page, "#anew-each") == [shown(estimate.what_if(point).cost)] * alone
        assert page.is_visible("#anew-lacking") != alone


def test_the_brief_fills_a_phones_first_screen_with_the_figures_of_the_json(opened):
    estimate = job_estimate(JOBS["three classes"], capacity={"a2": 400})
    page, figures = opened(estimate, unit="$", row_name="patient"), estimate.as_dict()
    (best,) = (own for own in figures["alternatives"] if own["name"] == figures["best_alternative"])
    saving, low, high = (shown(5000 * best[key]) for key in ("saving", "low", "high"))
    assert numbers(page, "#savings")[:5] == [5000, saving, 95, low, high]
    counts = 5000 * np.array(list(figures["action_shares"].values()))
    assert numbers(page, "#plan .bars")[::2] == pytest.approx(counts, abs=1)
    assert numbers(page, "#plan p") == [shown(figures["value_of_one_more"])]
    first = figures["value_of_information"][0]
    assert f"finding out is {first['unknown']}" in page.inner_text("#finding-out")
    assert numbers(page, "#finding-out")[2] == shown(5000 * first["expected"])
    changed = [round(5000 * share) for share in estimate.decisions_changed.values()]
    assert numbers(page, "#drivers .bars") == changed[:4]
    assert not re.search("rows?|regret|flag-", page.inner_text("#brief"))

    cards = page.locator("#brief .cards").bounding_box()
    assert cards["y"] + cards["height"] <= PHONE["height"]
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_the_keyboard_moves_the_sliders(opened):
    job = JOBS["a formula"]
    estimate = job_estimate(job)
    page = opened(estimate)
    for key in ("Tab", "End", "Tab", "Home"):
        page.keyboard.press(key)
    first, second = estimate.value_of_information["unknown"]
    point = {first: job.ranges[first][1], second: job.ranges[second][0]}
    assert numbers(page, "#model-each") == [shown(estimate.at(point).cost)]


def test_users_text_stays_text_and_within_the_screen(opened):
    long = "x" * 200
    frame = pd.DataFrame({MARKUP: X[:, 0], long: X[:, 1], "kind": np.where(Y, MARKUP, "$a_$")})
    frame.loc[::2, "kind"] = "other"
    labels = np.where(Y, MARKUP, "fine")
    table = {f"{MARKUP}!": {MARKUP: 0, "fine": (1, 2)}, "$_$": {MARKUP: (3, 9), "fine": 0}}
    model = cs.CostThresholdClassifier(
        LogisticRegression(), cost_table=table, encoder=cs.TableEncoder(), capacity=0.3
    )
    estimate = cs.estimate_cost(model, frame, labels)
    words = dict.fromkeys(["title", "unit"], MARKUP) | {"row_name": "<b>one"}
    segments = {MARKUP: estimate.by(frame["kind"])}
    found = model.fit(frame, labels).monitor(frame.assign(kind="<i>new", **{MARKUP: X[:, 0] + 3}))
    for result, more in ((estimate, {"segments": segments}), (found, {})):
        page = opened(result, **words, **more)
        assert page.title() == page.inner_text("h1") == MARKUP
        assert page.locator("img[onerror], b, i").count() == 0
        assert page.eval_on_selector_all("img", "all => all.every(i => i.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert "<i>new" in page.inner_text("main")
