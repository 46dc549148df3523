"""The page in a real browser."""

import base64
import os
import re
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from sklearn.linear_model import LogisticRegression

import costspan as cs
from costspan.cli.demo import JOBS as DEMOS
from costspan.cli.demo import job_files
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

FIND_CUTS = Path(__file__).with_name("find_cuts.js").read_text()
COUNTS = "all => all.map(cell => Number(cell.textContent.replaceAll(',', '')))"
LEFT_EDGES_OF_NUMBERS = r"""(sentence) => {
  sentence.style.whiteSpace = "nowrap";
  const texts = document.createTreeWalker(sentence, NodeFilter.SHOW_TEXT), edges = [];
  while (texts.nextNode()) {
    for (const { index } of texts.currentNode.data.matchAll(/\d+/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + 1);
      edges.push(range.getBoundingClientRect().left);
    }
  }
  return edges;
}"""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(BROWSER is None, reason="no Chromium on this machine"),
]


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

    def open_page(result=None, **words):
        if result is not None:
            result.to_html(tmp_path / "r.html", **words)
        page.goto((tmp_path / "r.html").as_uri())
        return page

    yield open_page
    page.close()
    assert faults == []


def numbers(page, selector):
    found = re.findall(r"(?<![\w.'])-?[$€]?\d[\d,]*(?:\.\d+)?", page.inner_text(selector))
    return [float(re.sub("[$€,]", "", text)) for text in found]


def shown(value):
    """Three significant digits at least."""
    return pytest.approx(value, rel=5e-3, abs=1e-9)


def enter(page, values):
    """Types each value into the box with that label."""
    for label, value in values.items():
        page.get_by_role("spinbutton", name=label, exact=True).fill(str(value))


def job_estimate(job, **settings):
    return cs.estimate_cost(job.model(**settings), job.X, job.y, volume=5000)


def expected_gain(job, estimate, point):
    """What the best decisions at a point are expected to save, and their counts, by brute force."""
    table = estimate.predictions
    if len(job.classes) == 2:
        proba = np.c_[1 - table["probability"], table["probability"]]
    else:
        proba = table.filter(like="probability_").to_numpy()
    costs = job.expected(proba, point)
    gain = taken(costs, job.places(table["prediction"])) - costs.min(axis=1)
    counts = np.bincount(costs.argmin(axis=1), minlength=len(job.table))
    return 5000 * gain.mean(), 5000 * counts / len(costs)


def gain_on(page):
    return numbers(page, "#gain")[0] if page.is_visible("#gain") else 0


def assert_nothing_is_cut(page):
    """Checks a phone, a desktop, that at 200% by zoom and by font size, and the width of A4."""
    for width, media, font in (
        (390, "screen", ""),
        (1280, "screen", ""),
        (640, "screen", ""),
        (1280, "screen", "200%"),
        (680, "print", ""),
    ):
        page.set_viewport_size({"width": width, "height": 720})
        page.emulate_media(media=media)
        page.evaluate("size => document.documentElement.style.fontSize = size", font)
        assert page.evaluate(FIND_CUTS) == [], (width, media, font)


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_any_typed_values_agree_with_the_library_and_with_brute_force(job, opened):
    estimate = job_estimate(job)
    page, own = opened(estimate, unit="$"), job.places(estimate.predictions["prediction"])
    assert page.get_by_role("slider").count() == len(job.ranges) > 1
    low, high = np.transpose(list(job.ranges.values()))
    rng, shape = np.random.default_rng(0), (4, len(job.ranges))
    for shares in [*rng.choice([0, 0.2, 0.5, 0.9, 1], shape), *rng.random(shape)]:
        point = dict(zip(job.ranges, (low + (high - low) * shares).tolist(), strict=True))
        enter(page, point)
        costs = job.actual(point)
        for cost in (taken(costs, own).mean(), estimate.at(point).cost):
            assert numbers(page, "#model-cost") == [shown(5000 * cost)]
        no_model = job.expected(
            np.tile(np.unique(job.y, return_counts=True)[1] / len(own), (len(own), 1)), job.centre
        )
        least = min(costs.mean(axis=0).min(), taken(costs, no_model.argmin(axis=1)).mean())
        assert numbers(page, "#alternative-cost") == [pytest.approx(5000 * least, rel=0.03)]
        (ours,), (theirs,) = numbers(page, "#model-cost"), numbers(page, "#alternative-cost")
        assert numbers(page, "#difference") == [pytest.approx(abs(theirs - ours), abs=1.5)]
        assert page.inner_text("#verb") == ("saves" if ours <= theirs else "loses")
        gain, counts = expected_gain(job, estimate, point)
        assert 0.9 * gain - 1e-3 * abs(ours) <= gain_on(page) <= 1.005 * gain
        assert list(map(float, page.locator(".count").evaluate_all(COUNTS))) == pytest.approx(
            counts, abs=75
        )


def test_sliders_for_two_plain_errors_show_the_threshold(opened):
    model = cs.CostThresholdClassifier(LogisticRegression(), fn_cost=(2, 10), fp_cost=(1, 2))
    estimate = cs.estimate_cost(model, X, Y, sample_weight=1 + np.arange(300) % 3)
    page, rows = opened(estimate), estimate.held_out
    for fn, fp in ((2, 2), (6, 1.5), (9.2, 1)):
        enter(page, {"the cost of a miss": fn, "the cost of a false alarm": fp})
        flagged = rows.probability > fp / (fn + fp)
        passing, flagging = fn * rows.probability, fp * (1 - rows.probability)
        gains = np.where(rows.flagged, flagging, passing) - np.minimum(passing, flagging)
        assert numbers(page, "#threshold") == [shown(fp / (fn + fp))]
        assert gain_on(page) == shown(gains @ rows.weight)
        assert page.locator(".count").evaluate_all(COUNTS) == [flagged.sum(), (~flagged).sum()]
    titles = page.eval_on_selector_all("img", "all => all.map(i => i.naturalWidth && i.alt)")
    assert [title.partition(":")[0] for title in titles] == [
        "The model is cheaper across the range of the cost of a miss",
        "The model is cheaper across the range of the cost of a false alarm",
        *("ROC curve", "Calibration for '1'", "Decision curve"),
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
        point[name] = job.ranges[name][1]
        enter(page, {f"the cost of {action!r} for {label!r}": point[name]})
        assert numbers(page, "#model-cost") == [shown(5000 * estimate.at(point).cost)]
        is_alone = len(point) == 1
        assert page.is_visible("#adjusted") == is_alone != page.is_visible("#not-adjusted")
        if is_alone:
            assert gain_on(page) == shown(expected_gain(job, estimate, job.centre | point)[0])
    assert_nothing_is_cut(page)


def test_the_keyboard_moves_a_slider_and_the_button_brings_it_back(opened):
    job = JOBS["a formula"]
    estimate = job_estimate(job)
    page = opened(estimate)
    for key in ("Tab", "Tab", "End", "Tab", "Tab", "Home"):
        page.keyboard.press(key)
    first, second = estimate.value_of_information["unknown"]
    point = {first: job.ranges[first][1], second: job.ranges[second][0]}
    assert numbers(page, "#model-cost") == [shown(5000 * estimate.at(point).cost)]
    enter(page, {first: (beyond := 2 * point[first])})
    assert numbers(page, "#model-cost") == [shown(5000 * estimate.at(point | {first: beyond}).cost)]
    assert page.is_visible("#not-adjusted")
    enter(page, {first: ""})
    assert page.is_visible("#not-a-number") and not page.is_visible("#model-cost")
    page.get_by_role("button").click()
    page.wait_for_selector("#model-cost")
    assert numbers(page, "#difference") == numbers(page, "#saving")[:1]


@pytest.mark.parametrize("name", DEMOS)
def test_a_demos_first_screen_fits_and_has_the_figures_of_the_json(name, opened, cli, light_recipe):
    for path, content in job_files(name).items():
        path.write_bytes(content)
    figures = cli(f"fit --job {name}-demo.toml --report r.html --json")["estimate"]
    page, volume = opened(), figures["volume"]
    (best,) = (own for own in figures["alternatives"] if own["name"] == figures["best_alternative"])
    saving, low, high, cost = (
        shown(volume * best[key]) for key in ("saving", "low", "high", "cost")
    )
    assert numbers(page, "#saving")[:4] == [saving, volume, shown(figures["totals"]["cost"]), cost]
    assert numbers(page, "#certainty")[:3] == [low, high, 95]
    counts = volume * np.array(list(figures["action_shares"].values()))
    assert sorted(numbers(page, "#plan p")[1:]) == pytest.approx(sorted(counts), abs=1)
    bold = page.locator("#errors strong").all_inner_texts()
    errors = [float(text.split()[-1].replace(",", "")) for text in bold]
    assert sorted(errors) == pytest.approx(
        sorted(own["rows"] for own in figures["errors"]), abs=0.5
    )
    if value := figures["value_of_one_more"]:
        assert numbers(page, "#more")[0] == shown(value)
    if name == "credit":
        first = figures["value_of_information"][0]
        assert f"finding out is '{first['unknown']}'" in page.inner_text("#more")
        assert numbers(page, "#more") == [shown(volume * first["expected"])]
    jargon = r"\brows?\b|regret|flag-|central|anew|constant rule|place|[Cc]lass|recall"
    assert not re.search(jargon, page.inner_text("#summary"))

    for size in (PHONE, {"width": 1280, "height": 800}):
        page.set_viewport_size(size)
        last_answer = page.locator("#more").bounding_box()
        assert last_answer["y"] + last_answer["height"] <= size["height"]
    assert_nothing_is_cut(page)


@pytest.mark.parametrize(
    "word",
    [
        "Donaudampfschifffahrtsgesellschaftskapitän",
        "解約しそうな長期契約のお客様",
        "לקוח עסקי ותיק",
    ],
)
def test_long_and_non_latin_names_are_whole_and_in_order(word, opened, browser):
    frame = pd.DataFrame({f"{word} {k}": X[:, k] for k in range(3)})
    labels, stop, go = np.where(Y, f"{word}1", f"{word}0"), f"{word} A", f"{word} B"
    table = {
        stop: {f"{word}1": 0, f"{word}0": (1e6, 2e6)},
        go: {f"{word}1": (3e6, 9e6), f"{word}0": 0},
    }
    model = cs.CostThresholdClassifier(LogisticRegression(), cost_table=table, capacity=0.3)
    estimate = cs.estimate_cost(model, frame, labels)
    words = dict.fromkeys(["title", "unit", "row_name"], word)
    segments = {word: estimate.by(np.where(X[:, 0] > 0, word, "x"))}
    with matplotlib.rc_context({"axes.formatter.use_mathtext": True, "font.size": 30}):
        page = opened(estimate, segments=segments, **words)
    assert f"'{stop}'" in page.inner_text("#plan") and page.inner_text("h1") == word
    assert_nothing_is_cut(page)
    chart = browser.new_page()
    for source in page.eval_on_selector_all("img", "all => all.map(i => i.src)"):
        chart.set_content(base64.b64decode(source.partition(",")[2]).decode())
        texts, box = chart.locator("text").all(), chart.locator("svg").bounding_box()
        for text, own in ((text.text_content(), text.bounding_box()) for text in texts):
            assert re.fullmatch(r"-?[\d,.]+", text)
            assert box["x"] <= own["x"] <= box["x"] + box["width"] - own["width"]
    chart.close()
    assert_nothing_is_cut(opened(model.fit(frame, labels).monitor(frame + 1), **words))
    edges = page.locator("#advice").evaluate(LEFT_EDGES_OF_NUMBERS)
    assert len(edges) == 3 and edges == sorted(edges)


def test_the_search_for_cuts_finds_them(opened):
    page = opened(job_estimate(JOBS["a formula"]))
    for style in ("td, th {white-space: nowrap} table {width: 900px}", "#saving p {width: 1em}"):
        page.reload()
        page.add_style_tag(content=style)
        assert page.evaluate(FIND_CUTS)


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
