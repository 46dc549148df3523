"""Our parsers end in a result or an InputError. ``--hypothesis-profile long`` runs more."""

import json
import re
import zipfile
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from costspan import CostSpan, InputError, load, save
from costspan.io.cost_text import parse_cost
from costspan.preprocessing.cells.column_type import ColumnType
from costspan.preprocessing.cells.conventions import Conventions
from costspan.preprocessing.cells.reading import Cells
from tests.io.test_readers import VARIANTS, read
from tests.model_file.test_model_file import FIXTURES

PIECES = [
    *"0159.,;:-+e%$() \t\n\r\"'\\|{}[]/?é\0",
    "1e999",
    "nan",
    "12/01/24",
    "normal:",
    "uniform:",
    "triangular:",
]
fragments = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def share_accepted(cases, parse, check):
    """Fuzz ``parse``, and ``check`` what it accepts. Refusing everything would show as 0."""
    accepted = []

    @given(cases)
    def run(case):
        try:
            result = parse(*case)
        except InputError:
            accepted.append(False)
        else:
            accepted.append(True)
            check(result, *case)

    run()
    return np.mean(accepted)


PLAIN = r"[0-9]{1,6}(?:\.[0-9]{1,2})?"
plain_numbers = st.from_regex(PLAIN, fullmatch=True)


@given(fragments | plain_numbers | st.tuples(plain_numbers, plain_numbers).map(":".join))
def test_costs(text):
    try:
        cost = CostSpan(parse_cost(text, "--fn-cost")).fn
    except InputError:
        cost = None
    if re.fullmatch(f"{PLAIN}(:{PLAIN})?", text):
        low, high = (Fraction(text.split(":")[end]) for end in (0, -1))
        expected = (float(low), float(high)) if 0 < low <= high else None
        assert (cost and (cost.low, cost.high)) == expected
    else:
        assert cost is None or (cost.low > 0 and np.isfinite(cost.high))


@pytest.mark.parametrize(
    ("kind", "sound"),
    [("number", plain_numbers), ("date", st.dates().map(str)), ("category", fragments)],
)
def test_cells(kind, sound):
    def parse(texts):
        return Cells(pl.DataFrame({"x": texts}), Conventions()).read("x", ColumnType(kind))

    def check(values, texts):
        assert len(values) == len(texts)
        assert kind != "number" or values.is_finite().all()
        for value, text in zip(values, texts, strict=True):
            assert value is not None or not re.search("[0-9]", text)

    cases = st.tuples(st.lists(sound | fragments, min_size=1, max_size=3))
    assert share_accepted(cases, parse, check) > (0.99 if kind == "category" else 0)


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([",.", ".,", " ,", "'."])
)
def test_money_is_read_back_exactly(cents, marks):
    texts = [f"{c / 100:,.2f}".translate(str.maketrans(",.", marks)) for c in cents]
    values = Cells(pl.DataFrame({"x": texts}), Conventions()).read("x", ColumnType("number"))
    assert values.to_list() == [c / 100 for c in cents]


def test_files(tmp_path):
    def parse(variant, edits, length):
        content = VARIANTS[variant]
        content = bytearray(content if isinstance(content, bytes) else content.encode())[:length]
        for start, size, text in edits:
            content[start : start + size] = text.encode()
        (tmp_path / "data").write_bytes(content)
        dataset = read(str(tmp_path / "data"))
        return dataset.encoder().fit_transform(dataset.rows.X)

    def check(matrix, variant, edits, length):
        assert np.isfinite(matrix.sum())
        assert edits or length or matrix.shape == (120, 7)

    cases = st.tuples(
        st.sampled_from(sorted(VARIANTS)),
        st.lists(st.tuples(st.integers(0, 900), st.integers(0, 30), fragments), max_size=4),
        st.sampled_from([None, 60, 400]),
    )
    assert 0 < share_accepted(cases, parse, check) < 1


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("current", [False, True], ids=["version 1", "current version"])
def test_model_files(tmp_path, current):
    files = [FIXTURES / f"{method}.costspan" for method in ("auto", "codis", "path")]
    if current:
        for file in files:
            save(load(file), tmp_path / file.name)
        files = [tmp_path / file.name for file in files]

    def parse(file, place, value):
        with zipfile.ZipFile(file) as source, zipfile.ZipFile(tmp_path / "changed", "w") as target:
            manifest = json.loads(source.read("model.json"))
            everywhere = list(places(manifest))
            node, key = everywhere[place % len(everywhere)]
            node[key] = value
            for name in source.namelist():
                target.writestr(
                    name, json.dumps(manifest) if name == "model.json" else source.read(name)
                )
        return load(tmp_path / "changed").predict(pl.read_csv(FIXTURES / "rows.csv"))

    def check(predictions, *_):
        assert predictions.shape == (12,) and set(predictions) <= {"fraud", "ok"}

    values = [None, -1, 0, 1, 10**12, 0.5, "", "linear", "arrays/3.npy", True, [], {}]
    cases = st.tuples(st.sampled_from(files), st.integers(0, 10**6), st.sampled_from(values))
    assert 0 < share_accepted(cases, parse, check) < 1
