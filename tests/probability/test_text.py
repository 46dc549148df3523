import pickle
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path
from zlib import crc32

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import costspan as cs
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import cover_rows, plan_splits
from costspan.preprocessing.encoder import ColumnEncoder
from costspan.preprocessing.free_text import TextCode, Words
from costspan.probability import text_scores
from costspan.probability.members import boosting, forests

FILLERS = [f"{a}{b}{c}" for a in "bdfgklmnprst" for b in ("a", "ee", "o", "ui") for c in "lmnrstx"]
BAD, GOOD = [f"{word}ish" for word in FILLERS[:15]], [f"{word}ful" for word in FILLERS[:15]]


def reviews(n, seed=0, telling=0.8):
    """Two words of each review lean towards its class, and the others follow Zipf's law."""
    rng, y = np.random.default_rng(seed), np.random.default_rng(seed + 1).random(n) < 0.3
    usual = 1 / np.arange(1, len(FILLERS) + 1)
    texts = []
    for label in y:
        leaning = [rng.choice(BAD if (rng.random() < telling) == label else GOOD) for _ in range(2)]
        words = [*rng.choice(FILLERS, rng.integers(5, 15), p=usual / usual.sum()), *leaning]
        texts.append(" ".join(rng.permutation(words)).capitalize() + ".")
    return pl.DataFrame({"age": rng.integers(18, 80, n), "review": texts}), y


X, Y = reviews(1200)
FRESH, FRESH_Y = reviews(1000, seed=5)


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as patch:
        for module, change in ((forests, {"size": 15}), (boosting, {"most_rounds": 15})):
            patch.setattr(module, "LEARNERS", [replace(m, **change) for m in module.LEARNERS])
        return cs.CostSpanClassifier(fn_cost=2).fit(X, Y)


def notices_of(run):
    with warnings.catch_warnings(record=True, action="always") as caught:
        run()
    return [str(warning.message) for warning in caught]


def test_weights_and_scores_equal_scikit_learns(monkeypatch):
    monkeypatch.setattr(text_scores, "_CS", [3.0])
    monkeypatch.setattr(text_scores, "_TOLERANCE", 1e-6)
    oracle = TfidfVectorizer(token_pattern=r"\w+|\S", min_df=2, sublinear_tf=True, smooth_idf=False)
    weights = oracle.fit_transform(X["review"])
    encoder = ColumnEncoder().fit(X)
    columns, fresh = encoder.transform(X), encoder.transform(FRESH)
    order = np.argsort([crc32(word.encode()) for word in oracle.get_feature_names_out()])
    assert abs(columns.texts[1].weights_of(columns.values[:, 1]) - weights[:, order]).max() < 1e-9

    rows = Rows.from_arrays(columns, Y, True, None, None, None)
    found, held_out = text_scores.fit_text_model(rows, 1, splits := plan_splits(rows, 3, 0))
    for train, scores, tested in (
        (slice(None), found.scores(fresh), oracle.transform(FRESH["review"])),
        (splits[0].train, held_out[splits[0].test], weights[splits[0].test]),
    ):
        regression = LogisticRegression(C=3, tol=1e-8, max_iter=1000).fit(weights[train], Y[train])
        prior = np.log(Y[train].mean() / (1 - Y[train].mean()))
        assert scores == pytest.approx(regression.decision_function(tested) - prior, abs=0.02)


def test_the_hashes_of_texts_and_words_never_change():
    found = Words.from_cells(["Ｃafé, café 東京?"])
    words = ["café", ",", "東", "京", "?"]
    expected = {crc32(word.encode()): 1 + (word == "café") for word in words}
    assert dict(zip(found.hashes.tolist(), found.repeats.tolist(), strict=True)) == expected
    assert found.ids.tolist() == [311676951909696]


@pytest.mark.parametrize("groups", [False, True])
@pytest.mark.parametrize("time", [False, True])
def test_a_score_knows_no_label_of_its_own_row_or_group_or_of_a_later_time(
    monkeypatch, groups, time
):
    monkeypatch.setattr(text_scores, "_CS", [3.0])
    monkeypatch.setattr(text_scores, "_TOLERANCE", 1e-7)
    rng, columns = np.random.default_rng(0), ColumnEncoder().fit_transform(X[:200])
    units = rng.integers(150, size=200) if groups else None
    rows = Rows.from_arrays(columns, Y[:200], True, None, units, np.arange(200) if time else None)
    splits = cover_rows(rows, plan_splits(rows, 3, 0), 0)

    def score(row, flipped):
        return text_scores.fit_text_model(replace(rows, y=rows.y ^ flipped), 1, splits)[1][row]

    for row in (70, 120, 190):
        secret = units == units[row] if groups else np.arange(200) == row
        secret |= time & (np.arange(200) >= row)
        assert score(row, secret) == pytest.approx(score(row, False), abs=0.01)
        assert score(row, ~secret) != pytest.approx(score(row, False), abs=0.01)


def test_the_default_learns_from_words_in_any_form_of_input(model, tmp_path):
    found = model.predict_proba(FRESH)
    lean = [
        sum((w in BAD) - (w in GOOD) for w in text.lower()[:-1].split()) for text in FRESH["review"]
    ]
    assert roc_auc_score(FRESH_Y, found[:, 1]) > roc_auc_score(FRESH_Y, lean) - 0.04
    cs.save(model, tmp_path / "m")
    shouted = FRESH.with_columns(pl.col("review").str.to_uppercase())
    for rows in (FRESH.to_pandas(), FRESH.to_dicts(), shouted):
        assert cs.load(tmp_path / "m").predict_proba(rows) == pytest.approx(found)
    assert model.predict_proba(FRESH.row(3, named=True)) == pytest.approx(found[3:4])
    odd = [{"age": 30, "review": cell} for cell in (None, "", 17, "\ud800", "never seen")]
    assert np.isfinite(model.predict_proba(odd)).all()


def test_text_of_noise_gives_no_confidence(light_recipe):
    noise, y = reviews(900, telling=0.5)
    assert cs.CostSpanClassifier().fit(noise, y).predict_proba(FRESH)[:, 1].std() < 0.05


def test_several_classes_are_learned_from_text_alone(light_recipe, tmp_path):
    def labelled(table):
        counts = [
            table["review"].str.count_matches(f"{end}\\b").to_numpy() for end in ("ish", "ful")
        ]
        return table.select("review"), np.sign(counts[0].astype(int) - counts[1])

    cs.save(cs.CostSpanClassifier().fit(*labelled(X)), tmp_path / "m")
    model = cs.load(tmp_path / "m")
    assert model.score(*labelled(FRESH)) > 0.85
    with pytest.raises(cs.InputError, match="needs the column 'review'"):
        model.predict(FRESH.drop("review"))


def test_no_word_of_training_can_be_read_in_a_saved_model(model, tmp_path):
    cs.save(model, tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        stored = b"".join(map(archive.read, archive.namelist())) + pickle.dumps(model)
    assert not any(
        word.encode(form) in stored for word in BAD + GOOD for form in ("utf-8", "utf-32-le")
    )
    code = model.encoder_.codes_["review"]
    assert isinstance(code, TextCode) and code.counts[code.background.indices].min() >= 10


def test_rows_without_the_column_are_decided_with_a_notice(light_recipe):
    """An empty review means trouble here, but a column that was left out must not."""
    table = X.with_columns(review=X["review"].scatter(np.flatnonzero(Y)[:80], None))
    model, lacking = cs.CostSpanClassifier().fit(table, Y), FRESH.drop("review")
    assert model.predict_proba({"age": 40, "review": None})[0, 1] > 0.7
    for rows in (lacking, lacking.to_pandas(), lacking.to_dicts(), {"age": 40}):
        [notice] = notices_of(lambda rows=rows: model.predict(rows))
        assert notice.startswith("The data lack the free text in 'review'")
    assert model.predict_proba(lacking)[:, 1].mean() < 0.35
    assert len(model.decide(lacking[:3], reasons=1)) == 3
    assert model.monitor(lacking).shifted == ["review"]


def test_reasons_and_importance_name_the_text(model):
    text = " ".join(BAD[:12]) + "\n"
    reason = model.decide({"age": 40, "review": text}, reasons=1)["reason_1"][0]
    assert reason == f'review = "{text[:50].rstrip()}..."'
    parts = model.explain(FRESH[:5])
    proba = model.predict_proba(FRESH[:5])
    assert parts.sum_horizontal().to_numpy() == pytest.approx(np.log(proba[:, 1] / proba[:, 0]))
    first = cs.importance(model, FRESH, FRESH_Y).row(0, named=True)
    assert first["column"] == "review" and first["low"] > 0


@pytest.mark.parametrize(
    ("change", "what"),
    [
        (pl.col("review").str.reverse(), "common in training"),
        (pl.col("review").str.slice(0, 12), "common in training"),
        (pl.lit(None, pl.String).alias("review"), "empty"),
    ],
)
def test_monitoring_finds_text_that_has_changed(model, change, what):
    assert model.monitor(FRESH).status == model.monitor(X).status == "steady"
    [shift] = model.monitor(FRESH.with_columns(change)).as_dict()["shifts"]
    assert shift["column"] == "review" and what in shift["what"]


def test_a_few_words_that_give_the_label_away_are_a_leak(light_recipe):
    endings = np.random.default_rng(0).choice([" refunded", " chargeback", " blocked"], len(Y))
    leaky = X.with_columns(pl.col("review") + pl.Series(np.where(Y, endings, "")))
    found = notices_of(lambda: cs.CostSpanClassifier().fit(leaky, Y))
    assert any("'review' alone separates the classes" in notice for notice in found)
    assert cs.estimate_cost(cs.CostSpanClassifier(), leaky[:400], Y[:400]).verdict == "suspect"
    assert not any(
        "separates" in own for own in notices_of(lambda: cs.CostSpanClassifier().fit(X, Y))
    )


@pytest.mark.parametrize(
    ("name", "write", "kind"),
    [
        ("a", lambda k, words: f"DE{k % 97:02d} 3704 0044 {k:04d} 0130 00", "ignore"),
        ("a", lambda k, words: f"Order number {k} of this year", "ignore"),
        ("a", lambda k, words: f"{words[0]}.{k}@example.org", "ignore"),
        ("Customer name", lambda k, words: " ".join(words[:3]), "ignore"),
        ("home_address", lambda k, words: f"{k} {words[0]} street, {words[1]} town", "ignore"),
        ("product_name", lambda k, words: " ".join(words[:3]), "text"),
        (
            "a",
            lambda k, words: "".join(chr(0x4E00 + FILLERS.index(word)) for word in words),
            "text",
        ),
        ("a", lambda k, words: "nothing to add" if k % 3 else " ".join(words), "text"),
        ("a", lambda k, words: f"the customer gave reason {k % 20} for leaving", "category"),
    ],
)
def test_identifiers_stay_out_and_a_few_phrases_stay_categories(name, write, kind):
    words = np.random.default_rng(0).choice(FILLERS, (300, 6)).tolist()
    table = pl.DataFrame({"age": X["age"][:300], name: [write(*own) for own in enumerate(words)]})
    assert ColumnEncoder().fit(table).types_[name].kind == kind


def test_other_methods_and_the_encoded_matrix_leave_text_out(model):
    plain = cs.TableEncoder().fit(X)
    assert plain.ignored_ == {"review": "free text"}
    assert np.array_equal(model.encoder_.transform(FRESH), plain.transform(FRESH))
    svm = cs.CSSVM(C=1, gamma=1, encoder=cs.TableEncoder(types={"review": "text"})).fit(X, Y)
    assert svm.encoder_.features_ == ["age"]
    with pytest.raises(cs.InputError, match="'review', which holds free texts"):
        cs.CostSpanClassifier(monotone={"review": 1}).fit(X, Y)


def test_a_comparison_lets_the_default_read_the_text(light_recipe):
    found = cs.compare(["auto"], X[:500], Y[:500], fn_cost=2.5, n_splits=2)
    assert found.costs["auto"].mean() < 0.85 * found.costs["svm"].mean()


def test_the_command_line_learns_from_text_and_does_without_it(cli, light_recipe):
    X[:500].with_columns(bad=Y[:500].astype(int)).write_csv("reviews.csv")
    fitted = cli("fit reviews.csv --target bad --model m --json")
    assert fitted["features"] == ["age", "review"] and fitted["estimate"]["verdict"] == "use"
    assert cli("inspect reviews.csv --json")["columns"][1]["type"] == "text"
    assert cli("fit reviews.csv --target bad --method cssvm --no-estimate --json")["features"] == [
        "age"
    ]

    FRESH[:50].write_csv("new.csv")
    cli("predict m new.csv --out decided.csv --reasons 1")
    expected = cs.load("m").predict_proba(FRESH[:50])[:, 1]
    assert pl.read_csv("decided.csv")["probability"].to_numpy() == pytest.approx(expected, abs=1e-5)
    FRESH[:50].drop("review").write_csv("new.csv")
    assert "lack the free text in 'review'" in cli("predict m new.csv --out decided.csv").stderr
    assert len(Path("decided.csv").read_text().splitlines()) == 51
